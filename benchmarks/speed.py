"""Time both samplers beside their baselines: python -m benchmarks.speed DATA."""

import multiprocessing
import re
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from imblearn.under_sampling import RandomUnderSampler

from benchmarks import datasets, harness, oracles, peers
from skfair_sampling import DEMVSampler, FairerCoverageSampler

SMALL = ("yeast", "chestxray14", "planet", "tmc2007", "goemotions", "enron")
LARGE = ("coco", "bibtex", "delicious", "500 labels, long tail", "500 labels, flat")


def ours(y, k, s, seconds=None):
    result = FairerCoverageSampler(k, s, random_state=0).fit(y, y).result_
    return result.unfairness, result.status == "optimal"


SOLVERS = {
    "skfair_sampling": ours,
    "literal, CBC": oracles.literal_model,
    "folded, HiGHS": peers.highs,
    "folded, CP-SAT": peers.cp_sat,
}


def isolated(function, *arguments):
    """Call in a new process. Also returns its peak megabytes, with any helper's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    warnings.simplefilter("ignore", UserWarning)
    result = function(*arguments)
    # Not getrusage, whose peak a child inherits from its parent.
    processes = [psutil.Process(), *psutil.Process().children()]
    status = "".join(Path(f"/proc/{own.pid}/status").read_text() for own in processes)
    return result, round(sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) * 1024 / 1e6)


def _solve_hpa(folder, name, sizes, cap):
    y = datasets.hpa_instance(folder)
    return [harness.timed(SOLVERS[name], y, k, oracles.floor_of(y, k), cap) for k in sizes]


def hpa(folder, quick):
    sizes, cap = (datasets.HPA_SIZES[-1:], 2) if quick else (datasets.HPA_SIZES, 60)
    rows = []
    for name in SOLVERS:
        runs, peak = isolated(_solve_hpa, folder, name, sizes, cap)
        total = sum(seconds for _, seconds in runs)
        row = {"solver": name}
        for k, ((_, proven), seconds) in zip(sizes, runs, strict=True):
            row[f"k={k:,}"] = f"{seconds:.2f}" + "*" * (not proven)
        row |= {"total": f"{total:.2f}", "peak MB": peak}
        row["times ours"] = f"{total / float((rows or [row])[0]['total']):.0f}"
        row["values"] = " ".join(str(value) for (value, _), _ in runs)
        rows.append(row)
    harness.show(f"HPA, in seconds; * is not proven in {cap} s", rows)


def _labels(folder, name):
    if not name.startswith("500"):
        return datasets.label_matrix(folder, name)
    shares = 0.008 if name.endswith("flat") else 0.3 / np.arange(1, 501) ** 0.9
    rng = np.random.default_rng(0)
    return np.vstack([rng.random((1000, 500)) < shares for _ in range(50)])


def _solve_ours(folder, name):
    y = _labels(folder, name)
    sampler, seconds = harness.timed(FairerCoverageSampler(len(y) // 5).fit, y, y)
    return y.shape[1], sampler.result_, seconds


def _solve_highs(folder, name, cap):
    y = _labels(folder, name)
    k = len(y) // 5
    return harness.timed(peers.highs, y, k, oracles.floor_of(y, k), cap)


def label_sets(folder, quick):
    rows, cap = [], 2 if quick else 10
    for name in SMALL[:1] if quick else SMALL + LARGE:
        (n_labels, result, seconds), peak = isolated(_solve_ours, folder, name)
        row = {"data": name, "labels": n_labels, "value": result.unfairness}
        row["gap"] = "proven" if result.status == "optimal" else f"{result.gap:.3%}"
        row |= {"seconds": f"{seconds:.2f}", "peak MB": peak, "HiGHS value": "not run"}
        row["HiGHS seconds"] = ""
        if n_labels < 200:  # beyond that, the pairs alone outlast the cap many times
            ((value, proven), seconds), _ = isolated(_solve_highs, folder, name, cap)
            row["HiGHS value"] = "none" if value is None else f"{value:,}"
            row["HiGHS seconds"] = f"{seconds:.2f}" + "*" * (not proven)
        rows.append(row)
    harness.show(f"Other label sets, k = rows // 5; * is not proven in {cap} s", rows)


def many_rows(folder, quick):
    rng, rows = np.random.default_rng(0), []
    labels, adult = datasets.hpa_instance(folder), datasets.tabular(folder, "adult")
    for n in (10**5,) if quick else (10**6, 10**7):
        X = rng.random((n, 4), dtype=np.float32)
        y = labels[rng.integers(len(labels), size=n)]
        # The baseline takes one class a row, so it gets each row's first label.
        classes = y.argmax(axis=1)
        fifth = dict(enumerate((np.bincount(classes) // 5).tolist()))
        baseline = RandomUnderSampler(sampling_strategy=fifth, random_state=0)
        rows.append(_race("coverage", FairerCoverageSampler(0.2), baseline, X, y, classes))
        drawn = rng.integers(len(adult.y), size=n)
        X[:, :2], y = (adult.X[adult.sensitive].to_numpy()[drawn], adult.y.to_numpy()[drawn])
        rows.append(_race("DEMV", DEMVSampler([0, 1]), RandomUnderSampler(), X, y, y))
    harness.show("Many rows, against RandomUnderSampler; CPU seconds, best of 3", rows)


def _race(name, sampler, baseline, X, y, classes):
    calls = (partial(sampler.fit_resample, X, y), partial(baseline.fit_resample, X, classes))
    own, theirs = (min(harness.cpu_seconds(call) for _ in range(3)) for call in calls)
    peak, their_peak = map(harness.peak_megabytes, calls)
    return {
        "sampler": name,
        "rows": len(X),
        "seconds": f"{own:.2f}",
        "baseline seconds": f"{theirs:.2f}",
        "ratio": f"{own / theirs:.2f}",
        "extra MB": round(peak),
        "baseline extra MB": round(their_peak),
        "extra / inputs": f"{peak * 1e6 / (X.nbytes + y.nbytes):.2f}",
    }


def start_up(folder, quick):
    commands = {
        "skfair-sampling --help": ["-m", "skfair_sampling", "--help"],
        "python -c 'import argparse'": ["-c", "import argparse"],
    }
    times = {}
    for name, command in commands.items():
        run = partial(subprocess.run, [sys.executable, *command], capture_output=True)
        times[name] = round(1000 * min(harness.timed(run)[1] for _ in range(20)))
    harness.show("Start-up, best of 20", pd.DataFrame(times.items(), columns=["command", "ms"]))


def main():
    parts = {part.__name__: part for part in (hpa, label_sets, many_rows, start_up)}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    arguments = parser.parse_args()
    harness.start(arguments)
    for name in arguments.only:
        parts[name](arguments.data, arguments.quick)


if __name__ == "__main__":
    main()
