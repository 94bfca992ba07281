"""The reproductions run in their quick mode, and resume."""

import sys
from importlib import import_module

import pandas as pd
import pytest

from benchmarks import reproduce_coverage

pytestmark = pytest.mark.filterwarnings(
    "ignore::UserWarning",
    "ignore:::fairlearn.*",  # its reductions use what pandas deprecates
)


@pytest.fixture
def quick(data, tmp_path, capsys, monkeypatch):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name, str(data), "--quick", "--out", str(tmp_path)])
        import_module(f"benchmarks.{name}").main()
        return capsys.readouterr().out

    return run


def test_the_demv_reproduction(quick, tmp_path):
    first = quick("reproduce_demv")
    assert "| cmc | none | -0.12" in first
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "finished").iterdir()}
    assert quick("reproduce_demv") == first
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert (tmp_path / "demv_curves.png").exists()


@pytest.mark.usefixtures("imagenet")
def test_the_coverage_reproduction(quick, tmp_path):
    printed = quick("reproduce_coverage")
    assert "| 1,000 | 3,128 | 1,000 | 2,064 |" in printed
    assert "| 80 | fair |" in printed
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "coverage_counts.png",
        "coverage_f1_ucmerced.png",
    }


def test_the_kaggle_layout_is_read(tmp_path):
    pd.DataFrame({"ID": list("abc"), "Label": ["0|3|3", "18", "3"]}).to_csv(tmp_path / "train.csv")
    paths, y = reproduce_coverage.read_images(tmp_path, tmp_path / "train.csv")
    assert list(paths) == [str(tmp_path / f"{name}_green.png") for name in "ac"]
    assert y.to_numpy().tolist() == [[1, 1], [0, 1]]


def test_the_comparisons_of_methods(quick):
    assert "| yeast | 108 |" in quick("subsets")
    assert "| logistic | german |" in quick("parity")
    assert "| chestxray14 | 100 | 378 | optimal |" in quick("limits")
