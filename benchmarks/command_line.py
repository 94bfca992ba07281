"""Time the commands on large files, beside pandas and beside another release of this package.

Each run has a process of its own. Its time is the CPU seconds of all threads after the imports,
so that waits for the disk and other work on the machine hardly count.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness

SHEET_ROWS, TEXT_ROWS, QUICK_SHARE, REPEATS = 50_000, 500_000, 0.02, 3
HERE = Path(__file__).parents[1]

# Each is run on a few rows first, which loads all that it imports.
COMMAND = """
from skfair_sampling.cli import main
def work(source):
    assert main([command, source, *flags, "--seed", "0", "--force", "-o", target]) == 0
"""
PANDAS = """
import pandas as pd
def work(source):
    table = pd.read_excel(source) if source.endswith("xlsx") else pd.read_csv(source)
    (table.to_excel if target.endswith("xlsx") else table.to_csv)(target, index=False)
"""
TIMED = """
import sys, time
source, target, command, *flags = sys.argv[1:]
%s
work(f"small-{source}")
started = time.process_time()
work(source)
print(time.process_time() - started)
"""


def tasks(folder):
    """Yield a name, a real table, a command, and the suffixes of its input and its output."""
    xrays = pd.read_csv(folder / "multilabel" / "chestxray14_labels.csv.gz")
    split = ["split", "--labels", "labels", "--sizes", "0.8", "0.2"]
    for suffixes in ("xlsx", "xlsx"), ("xlsx", "csv"), ("csv", "csv"):
        yield "ChestX-ray14", xrays, split, *suffixes
    comments = pd.read_csv(folder / "multilabel" / "goemotions.csv.gz")
    comments["short"] = (comments["text"].str.len() < 40).astype(int)
    comments = comments.rename(columns={"split": "source"})
    debias = ["debias", "--label", "short", "--sensitive", "source"]
    yield "GoEmotions", comments, debias, "csv", "csv"
    law = pd.read_csv(folder / "tabular" / "law.csv.gz")
    yield "Law", law, ["debias", "--label", "gpa", "--sensitive", "race"], "csv", "csv"


def cpu_seconds(code, checkout, scratch, arguments):
    done = subprocess.run(
        [sys.executable, "-c", TIMED % code, *arguments],
        cwd=scratch,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdout=subprocess.PIPE,
        check=True,
    )
    return float(done.stdout.split()[-1])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout of another release")
    arguments = parser.parse_args()
    harness.start(arguments)
    rivals = {"now": (COMMAND, HERE), "pandas": (PANDAS, HERE)}
    if arguments.baseline:
        rivals["baseline"] = COMMAND, arguments.baseline
    share, repeats = (QUICK_SHARE, 1) if arguments.quick else (1, REPEATS)
    results = []
    for name, table, command, read, written in tasks(arguments.data):
        n_rows = round(share * (SHEET_ROWS if read == "xlsx" else TEXT_ROWS))
        table = table.iloc[np.random.default_rng(0).integers(len(table), size=n_rows)]
        save = pd.DataFrame.to_excel if read == "xlsx" else pd.DataFrame.to_csv
        words = [f"in.{read}", f"out.{written}", *command]
        with tempfile.TemporaryDirectory() as scratch:
            save(table, Path(scratch, words[0]), index=False)
            save(table[:200], Path(scratch, f"small-{words[0]}"), index=False)
            runs = [
                [cpu_seconds(*rival, scratch, words) for rival in rivals.values()]
                for _ in range(repeats)
            ]
        row = {"rows from": name, "rows": n_rows, "command": command[0], "in": read, "out": written}
        results.append(row | dict(zip(rivals, np.min(runs, axis=0), strict=True)))
    harness.show(f"CPU seconds, best of {repeats}", results)


if __name__ == "__main__":
    main()
