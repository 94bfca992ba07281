"""Time the coverage solver beside other solvers: python -m benchmarks.solver DATA."""

import multiprocessing
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks import datasets, harness, oracles, peers
from skfair_sampling import FairerCoverageSampler

SMALL = ("yeast", "chestxray14", "planet", "tmc2007", "goemotions", "enron")
GENERATED = {  # the rows, and the share of them that has each label
    "500 labels, flat": (50_000, np.full(500, 0.008)),
    "500 labels, long tail": (50_000, 0.3 / np.arange(1, 501) ** 0.9),
    "1,000 labels, flat": (5000, np.full(1000, 0.005)),
    "1,000 labels, long tail": (20_000, 0.3 / np.arange(1, 1001) ** 0.9),
}
LARGE = ("coco", "bibtex", "delicious", *GENERATED)


def ours(y, k, s, seconds=None):
    result = FairerCoverageSampler(k, s, random_state=0).fit(y, y).result_
    return result.unfairness, result.status == "optimal"


SOLVERS = {
    "skfair_sampling": ours,
    "folded, HiGHS": peers.highs,
    "literal, CBC": oracles.literal_model,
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
    return [harness.cpu_timed(SOLVERS[name], y, k, oracles.floor_of(y, k), cap) for k in sizes]


def hpa(folder, quick, alone):
    sizes, cap = (datasets.HPA_SIZES[-1:], 2) if quick else (datasets.HPA_SIZES, 60)
    rows = []
    for name in list(SOLVERS)[: 1 if alone else None]:
        # Half a second is too short to time once.
        n_trials = 5 if SOLVERS[name] is ours and not quick else 1
        trials = [isolated(_solve_hpa, folder, name, sizes, cap) for _ in range(n_trials)]
        totals = [sum(seconds for _, seconds in runs) for runs, _ in trials]
        median = np.argsort(totals)[n_trials // 2]
        (runs, peak), total = trials[median], totals[median]
        row = {"solver": name}
        for k, ((_, proven), seconds) in zip(sizes, runs, strict=True):
            row[f"k={k:,}"] = f"{seconds:.2f}" + "*" * (not proven)
        row |= {"total": f"{total:.2f}", "peak MB": peak}
        row["times ours"] = f"{total / float((rows or [row])[0]['total']):.0f}"
        row["values"] = " ".join(str(value) for (value, _), _ in runs)
        rows.append(row)
    harness.show(f"HPA, in CPU seconds; * is not proven in {cap} s", rows)


def labels(folder, name, seed=0):
    """Return a public set's label matrix, or a generated one."""
    if name not in GENERATED:
        return datasets.label_matrix(folder, name)
    (n_rows, shares), rng = GENERATED[name], np.random.default_rng(seed)
    return np.vstack([rng.random((1000, len(shares))) < shares for _ in range(n_rows // 1000)])


def _solve_ours(folder, name):
    y = labels(folder, name)
    sampler, seconds = harness.cpu_timed(FairerCoverageSampler(len(y) // 5).fit, y, y)
    return y.shape[1], sampler.result_, seconds


def _solve_highs(folder, name, cap):
    y = labels(folder, name)
    k = len(y) // 5
    return harness.cpu_timed(peers.highs, y, k, oracles.floor_of(y, k), cap)


def label_sets(folder, quick, alone):
    rows, cap = [], 2 if quick else 10
    for name in SMALL[:1] if quick else SMALL + LARGE:
        (n_labels, result, seconds), peak = isolated(_solve_ours, folder, name)
        row = {"data": name, "labels": n_labels, "value": result.unfairness}
        row["gap"] = "proven" if result.status == "optimal" else f"{result.gap:.3%}"
        row |= {"seconds": f"{seconds:.2f}", "peak MB": peak, "HiGHS value": "not run"}
        row["HiGHS seconds"] = ""
        if n_labels < 60 and not alone:  # beyond that, it finds no rows within the cap
            ((value, proven), seconds), _ = isolated(_solve_highs, folder, name, cap)
            row["HiGHS value"] = "none" if value is None else f"{value:,}"
            row["HiGHS seconds"] = f"{seconds:.2f}" + "*" * (not proven)
        rows.append(row)
    harness.show(f"Other label sets, k = rows // 5; * is not proven in {cap} s", rows)


def _hard_cases():
    rng = np.random.default_rng(0)
    yield rng.random((300, 30)) < rng.uniform(0.02, 0.3, 30), 40
    yield np.random.default_rng(0).random((600, 241)) < np.geomspace(0.2, 0.01, 241), 300


def hard(folder, quick, alone):
    rows = []
    for y, k in _hard_cases():
        sampler = FairerCoverageSampler(k, work_limit=0.01 if quick else 1)
        result, seconds = _fit(sampler, y)
        row = {"rows": len(y), "labels": y.shape[1], "k": k, "value": result.unfairness}
        rows.append(row | {"bound": result.bound, "seconds": f"{seconds:.2f}"})
    harness.show("Dense problems of few rows", rows)


def random_problem(seed):
    """Return y and a sampler: 100 to 5,000 rows and 5 to 300 labels, sparse or dense."""
    rng = np.random.default_rng(seed)
    n_rows, n_labels = np.rint(np.exp(rng.uniform(np.log([100, 5]), np.log([5000, 300]))))
    top = rng.uniform(0.1, 0.6) if seed % 2 else min(rng.uniform(2, 12) / n_labels, 0.6)
    shares = top * np.geomspace(1, rng.choice([1, 0.2, 0.02]), int(n_labels))
    y = rng.random((int(n_rows), int(n_labels))) < shares
    objective = "proportional" if seed % 5 == 4 else "unfairness"
    return y, FairerCoverageSampler(round(rng.uniform(0.05, 0.7), 2), objective=objective)


def _fit(sampler, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fitted, seconds = harness.cpu_timed(sampler.fit, y, y)
    return fitted.result_, seconds


def survey(folder, quick, alone):
    rows = []
    for seed in range(2 if quick else 200):
        y, sampler = random_problem(seed)
        result, seconds = _fit(sampler, y)
        row = {"seed": seed, "rows": len(y), "labels": y.shape[1], "objective": sampler.objective}
        row |= {"gap": result.gap, "rows a pair": result.gap_per_pair or 0.0}
        rows.append(row | {"CPU seconds": seconds})
    seconds, gaps = (np.array([row[name] for row in rows]) for name in ("CPU seconds", "gap"))
    wide = [row["rows a pair"] for row in rows if row["gap"] >= 0.01] or [0]
    harness.show(
        f"The slowest of {len(rows)} seeded problems. The median takes {np.median(seconds):.2f} s. "
        f"{np.sum(gaps == 0)} are proven, {np.sum(gaps < 0.01)} within 1%. The others are within "
        f"a median of {np.median(wide):.2f} rows a pair, and at most {max(wide):.2f}",
        [rows[i] for i in np.argsort(-seconds)[:5]],
    )


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the other solvers out")
    arguments, parts = harness.choose(parser, [hpa, label_sets, hard, survey])
    for part in parts:
        part(arguments.data, arguments.quick, arguments.alone)


if __name__ == "__main__":
    main()
