"""Time each command on a small and a large file, beside a plain script and another release.

Each run has a process of its own, and its time is the CPU seconds of all its threads. On a small
file that is the whole process, which is mostly imports. On a large one the imports are left out.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import harness

SMALL_ROWS, SHEET_ROWS, TEXT_ROWS, QUICK_SHARE, REPEATS = 1000, 50_000, 500_000, 0.02, 3
HERE = Path(__file__).parents[1]

TIMED = """
import sys, time
source, target, command, *flags = sys.argv[1:]
def work(source):
{}
started = 0
if source.startswith("large"):  # a few rows first, which loads all that the work imports
    work(source.replace("large", "small"))
    started = time.process_time()
work(source)
print(time.process_time() - started)
"""
COMMAND = """
    from skfair_sampling.cli import main
    writing = [] if command == "audit" else ["--seed", "0", "--force", "-o", target]
    assert main([command, source, *flags, *writing]) == 0
"""
# What someone would write without this package. None of these does the command's whole job.
READ = """
    import pandas as pd
    table = pd.read_excel(source) if source.endswith("xlsx") else pd.read_csv(source)
"""
WRITE = """
    (table.to_excel if target.endswith("xlsx") else table.to_csv)(target, index=False)
"""
PLAIN = {
    "split": f"""{READ}
    from sklearn.model_selection import train_test_split
    test = train_test_split(table.index, test_size=0.2)[1]
    table["split"] = table.index.isin(test){WRITE}""",
    "select": f"""{READ}
    from sklearn.utils import resample
    table = resample(table, n_samples=len(table) // 10, replace=False){WRITE}""",
    "debias": f"""{READ}
    from imblearn.over_sampling import RandomOverSampler
    sampler = RandomOverSampler()
    sampler.fit_resample(table[[flags[1]]], table.groupby(flags[1::2]).ngroup())
    table = table.iloc[sampler.sample_indices_[-len(table):]]{WRITE}""",
    "audit": f"""{READ}
    from scipy.stats import chi2_contingency
    chi2_contingency(pd.crosstab(table[flags[1]], table[flags[3]]))""",
}


def tasks(folder):
    """Yield a name, a real table, a command, and the suffixes of its input and its output."""
    xrays = pd.read_csv(folder / "multilabel" / "chestxray14_labels.csv.gz")
    cells = pd.read_csv(folder / "multilabel" / "hpa_2021_labels.csv.gz")
    law = pd.read_csv(folder / "tabular" / "law.csv.gz")
    comments = pd.read_csv(folder / "multilabel" / "goemotions.csv.gz")
    comments["short"] = (comments["text"].str.len() < 40).astype(int)
    comments = comments.rename(columns={"split": "source"})
    yield "HPA", cells, "split --labels Label --sizes 0.8 0.2", "csv", "csv"
    for suffixes in ("csv", "csv"), ("xlsx", "csv"), ("xlsx", "xlsx"):
        line = "split --labels labels --group patient_id --sizes 0.8 0.2"
        yield "ChestX-ray14", xrays, line, *suffixes
    yield "HPA", cells, "select --labels Label --k 0.1", "csv", "csv"
    yield "Law", law, "debias --label gpa --sensitive race", "csv", "csv"
    yield "GoEmotions", comments, "debias --label short --sensitive source", "csv", "csv"
    yield "Law", law, "audit --label pass_bar --sensitive race --prediction parttime", "csv", ""


def drawn(table, n_rows):
    """Draw rows at random. A column of names gets new ones, so that none repeats."""
    rows = table.iloc[np.random.default_rng(0).integers(len(table), size=n_rows)]
    names = [f"{number:07}.png" for number in range(n_rows)]
    return rows.assign(**{name: names for name in ("ID", "image") if name in table})


def cpu_seconds(code, checkout, scratch, arguments):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", TIMED.format(code), *arguments],
        cwd=scratch,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        capture_output=True,
        check=True,
    )
    return float(done.stdout.split()[-1])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout of another release")
    arguments = parser.parse_args()
    harness.start(arguments)
    share, repeats = (QUICK_SHARE, 1) if arguments.quick else (1, REPEATS)
    results, timed_small = [], set()
    for name, table, line, read, written in tasks(arguments.data):
        command, *flags = line.split()
        rivals = {"now": (COMMAND, HERE), "plain": (PLAIN[command], HERE)}
        if arguments.baseline:
            rivals["baseline"] = COMMAND, arguments.baseline
        sizes = {
            "small": SMALL_ROWS,
            "large": int(share * (SHEET_ROWS if read == "xlsx" else TEXT_ROWS)),
        }
        save = pd.DataFrame.to_excel if read == "xlsx" else pd.DataFrame.to_csv
        with tempfile.TemporaryDirectory() as scratch:
            for size, n_rows in sizes.items():
                save(drawn(table, n_rows), Path(scratch, f"{size}.{read}"), index=False)
                if size == "small" and command in timed_small:
                    continue
                timed_small.add(command)
                words = [f"{size}.{read}", f"out.{written}", command, *flags]
                runs = [
                    [cpu_seconds(*rival, scratch, words) for rival in rivals.values()]
                    for _ in range(repeats)
                ]
                best = dict(zip(rivals, np.min(runs, axis=0), strict=True))
                row = {"command": command, "from": name, "rows": n_rows, "in": read, "out": written}
                results.append(row | best | {"ratio": best["now"] / best["plain"]})
    harness.show(f"CPU seconds, best of {repeats}", results)


if __name__ == "__main__":
    main()
