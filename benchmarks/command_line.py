"""Time `debias` on a large CSV file, beside reading and writing that file with pandas.

Both run in this process, and times are CPU seconds of all its threads, so that neither
imports nor waits for the disk count.
"""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness
from skfair_sampling import cli

ROWS, QUICK_ROWS, REPEATS = 2_000_000, 20_000, 2


def tables(folder, n_rows):
    """Yield a name, a table drawn from real rows, its class and its sensitive column."""
    rng = np.random.default_rng(0)
    xrays = pd.read_csv(folder / "multilabel" / "chestxray14_labels.csv.gz")
    yield "ChestX-ray14", xrays.iloc[rng.integers(len(xrays), size=n_rows)], "view", "sex"
    comments = pd.read_csv(folder / "multilabel" / "goemotions.csv.gz")
    comments["short"] = (comments["text"].str.len() < 40).astype(int)
    yield "GoEmotions", comments.iloc[rng.integers(len(comments), size=n_rows)], "short", "split"
    law = pd.read_csv(folder / "tabular" / "law.csv.gz")
    yield "Law", law.iloc[rng.integers(len(law), size=n_rows)], "gpa", "race"


def with_pandas(source, target):
    pd.read_csv(source).to_csv(target, index=False)


def with_debias(source, target, label, sensitive):
    flags = ["--label", label, "--sensitive", sensitive, "--seed", "0", "--force"]
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main(["debias", str(source), *flags, "-o", str(target)]):
            raise RuntimeError("debias failed")


def cpu_seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def main():
    arguments = harness.parser(__doc__).parse_args()
    harness.start(arguments)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "in.csv"), Path(scratch, "out.csv")
        for name, table, *columns in tables(
            arguments.data, QUICK_ROWS if arguments.quick else ROWS
        ):
            table.to_csv(source, index=False)
            ours, baseline = np.min(
                [
                    (
                        cpu_seconds(with_debias, source, target, *columns),
                        cpu_seconds(with_pandas, source, target),
                    )
                    for _ in range(REPEATS)
                ],
                axis=0,
            )
            size = {"columns": table.shape[1], "MB": round(source.stat().st_size / 1e6)}
            rows.append(
                {
                    "rows from": name,
                    **size,
                    "debias": ours,
                    "pandas": baseline,
                    "ratio": ours / baseline,
                }
            )
    harness.show(f"CPU seconds for {len(table):,} rows, best of {REPEATS}", rows)


if __name__ == "__main__":
    main()
