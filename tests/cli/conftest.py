import json
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skfair_sampling.cli import main


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0):
        found = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(
            out=out, err=err, json=json.loads(out) if "--json" in line and out else None
        )

    return call


@pytest.fixture
def people(tmp_path):
    """A table of text, also saved as people.csv."""
    rng = np.random.default_rng(0)
    male = rng.integers(2, size=120)
    frame = pd.DataFrame(
        {
            "zip": [f"{i:05}" for i in range(120)],
            "note": ["NA", 'a "b", c; d', "two\nlines", "=1+1", " é ", "", "1.50", "null"] * 15,
            "sex": np.array(["female", "male"])[male],
            "hired": (rng.random(120) < 0.3 + 0.4 * male).astype(int).astype(str),
            "predicted": (rng.random(120) < 0.2 + 0.5 * male).astype(int).astype(str),
            "Label": rng.choice(["0", "0|1", "2|0|2", "10|1", "2", ""], 120, p=[0.5] + [0.1] * 5),
        }
    )
    frame.to_csv(tmp_path / "people.csv", index=False)
    return frame


@pytest.fixture
def cases(tmp_path):
    """Small files of the kinds that are easy to misread, in the working folder."""
    shutil.copytree(Path(__file__).with_name("cases"), tmp_path, dirs_exist_ok=True)


@pytest.fixture
def counts(run):
    """Return the rows of each label, as `select` reads them."""

    def call(arguments):
        labels = run(f"select {arguments} --k 1.0 --json").json["labels"]
        return {row["label"]: row["before"] for row in labels}

    return call
