"""Time this release beside another release: python -m benchmarks.releases DATA --against FOLDER.

Each release runs in a process of its own, and the two take turns, so that the machine's load
falls on both alike.
"""

import math
import multiprocessing
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse

import skfair_sampling
from benchmarks import datasets, harness, solver
from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling._solver import cbc
from skfair_sampling.evaluation import audit


@contextmanager
def process_with(package):
    """Start a process that imports the library from the folder `package`, and yield a caller."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        Path(folder, "skfair_sampling").symlink_to(package.resolve(strict=True))
        sys.path.insert(0, folder)  # a spawned process starts with its parent's path
        imported = pool.submit(_start).result()
        sys.path.remove(folder)
        assert imported.samefile(package), imported
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def _start():
    warnings.simplefilter("ignore", UserWarning)
    return Path(skfair_sampling.__file__).parent


def wide_labels(n_rows, n_labels, seed):
    """Draw five labels for each row, with chances that fall as 1/rank."""
    chances = 1 / np.arange(1, n_labels + 1)
    labels = np.random.default_rng(seed).choice(n_labels, 5 * n_rows, p=chances / chances.sum())
    rows = np.repeat(np.arange(n_rows), 5)
    return sparse.csr_array((np.ones(len(rows)), (rows, labels)), (n_rows, n_labels)) > 0


def _solve_wide(n_rows, n_labels, seed):
    y = wide_labels(n_rows, n_labels, seed)
    sampler, seconds = harness.cpu_timed(FairerCoverageSampler(0.2, random_state=0).fit, y, y)
    result = sampler.result_
    return {"seconds": seconds, "unfairness": result.unfairness, "gap": f"{result.gap:.5%}"}


def wide(releases, folder, quick):
    shape, rows = (2000, 20) if quick else (500_000, 5000), []
    for seed in range(1 if quick else 3):
        for name, call in releases.items():
            rows.append({"seed": seed, "release": name} | call(_solve_wide, *shape, seed))
        rows[-1]["ratio"] = rows[-1]["seconds"] / rows[-2]["seconds"]
    harness.show("A fifth of {:,} rows with {:,} sparse labels".format(*shape), rows)


@cache
def _long_data(folder, n_rows):
    """Return X, label sets drawn from HPA, and classes drawn, with X's groups, from Adult."""
    rng = np.random.default_rng(0)
    labels, adult = datasets.hpa_instance(folder), datasets.tabular(folder, "adult")
    X, drawn = rng.random((n_rows, 4), dtype=np.float32), rng.integers(len(adult.y), size=n_rows)
    X[:, :2] = adult.X[adult.sensitive].to_numpy()[drawn]
    return X, labels[rng.integers(len(labels), size=n_rows)], adult.y.to_numpy()[drawn]


def _time_long(folder, n_rows, name):
    """Return the seconds of a sampler, and of reading y once and copying the rows it chose."""
    X, labels, classes = _long_data(folder, n_rows)
    sampler, y = (
        (DEMVSampler([0, 1]), classes) if name == "DEMV" else (FairerCoverageSampler(0.2), labels)
    )
    seconds = harness.cpu_seconds(sampler.fit_resample, X, y)
    rows = sampler.sample_indices_
    return seconds, harness.cpu_seconds(lambda: (y.max(), X.take(rows, 0), y.take(rows, 0)))


def long(releases, folder, quick):
    n_rows, n_trials, rows = *((10**4, 1) if quick else (10**7, 7)), []
    for sampler in ("DEMV", "coverage"):
        timers = [partial(call, _time_long, folder, n_rows, sampler) for call in releases.values()]
        trials = np.array([[timer() for timer in timers] for _ in range(n_trials)])
        floor = trials[:, :, 1].min()
        for name, seconds in zip(releases, trials[:, :, 0].min(axis=0), strict=True):
            rows.append({"sampler": sampler, "release": name, "seconds": seconds, "floor": floor})
            rows[-1]["times the floor"] = seconds / floor
        rows[-1]["ratio"] = rows[-1]["seconds"] / rows[-2]["seconds"]
    harness.show(f"{n_rows:,} rows, best of {n_trials}; the floor reads y and copies rows", rows)


def _solve_seeded(seed):
    y, sampler = solver.random_problem(seed)
    seconds = harness.cpu_seconds(sampler.fit, y, y)
    result, n_pairs = sampler.result_, math.comb(np.count_nonzero(y.any(axis=0)), 2)
    return seconds, result.objective_value, result.gap, (result.unfairness - result.bound) / n_pairs


def survey(releases, folder, quick, first=0):
    seeds = range(first, first + (2 if quick else 200))
    runs = np.array([[call(_solve_seeded, seed) for call in releases.values()] for seed in seeds])
    rows, best = [], runs[:, :, 1].min(axis=1)
    for name, (seconds, values, gaps, pairs) in zip(releases, runs.transpose(1, 2, 0), strict=True):
        row = {"release": name, "seconds": seconds.sum(), "median": np.median(seconds)}
        row |= {"slowest": seconds.max(), "proven": int(np.sum(gaps == 0))}
        for excess in (1e-9, 0.1):
            row[f"worse by {excess:.0%}"] = int(np.sum(values > best + excess * np.abs(best)))
        wide = pairs[gaps > 0.01] if np.any(gaps > 0.01) else [0.0]
        row |= {"above 1%": int(np.sum(gaps > 0.01)), "their median, rows a pair": np.median(wide)}
        rows.append(row | {"their most": np.max(wide)})
    rows[-1]["ratio"] = rows[-1]["seconds"] / rows[-2]["seconds"]
    harness.show(f"Seeded problems {seeds[0]} to {seeds[-1]}", rows)


def fresh_survey(releases, folder, quick):
    """Do as `survey`, on seeds that the solver was not tuned on."""
    survey(releases, folder, quick, first=1000)


def _time_hpa(folder):
    cbc.close_helpers()  # so that each trial pays for starting CBC
    y = datasets.hpa_instance(folder)
    return sum(harness.cpu_seconds(FairerCoverageSampler(k).fit, y, y) for k in datasets.HPA_SIZES)


def hpa(releases, folder, quick):
    trials = [
        [call(_time_hpa, folder) for call in releases.values()] for _ in range(1 if quick else 5)
    ]
    seconds = np.median(trials, axis=0)
    row = dict(zip(releases, seconds, strict=True)) | {"ratio": seconds[1] / seconds[0]}
    harness.show(f"Seconds of the six HPA proofs, median of {len(trials)}", [row])


OPTIONS = {
    "": {},
    "proportional": {"objective": "proportional"},
    "representative": {"k": 0.1, "objective": "representative", "min_count": 0.15},
    "limits": {"min_count": 0.1, "max_count": 0.8},
    "fewest": {"k": "min", "min_count": 0.1},
    "copies": {"k": 1.5, "max_copies": 5},
    "keep": {},
    "related rows": {"k": 0.1, "max_per_group": 1},
}


def _solve_named(folder, name, option, seed):
    y, rng = solver.labels(folder, name, seed), np.random.default_rng(seed)
    per_row = {
        "keep": {"keep": rng.random(len(y)) < 0.03},
        "related rows": {"groups": rng.integers(len(y) // 3, size=len(y))},
    }
    sampler = FairerCoverageSampler(**{"k": len(y) // 5} | OPTIONS[option], random_state=seed)
    seconds = harness.cpu_seconds(sampler.fit, y, y, **per_row.get(option, {}))
    return seconds, sampler.result_.objective_value, sampler.result_.gap


def _compare(title, releases, folder, cases):
    rows = []
    for case in cases:
        row = dict(zip(["data", "options", "seed"], case, strict=True))
        runs = [call(_solve_named, folder, *case) for call in releases.values()]
        for name, (seconds, value, gap) in zip(releases, runs, strict=True):
            row |= {f"{name}: s": seconds, f"{name}: value": f"{value:,.9g} ({gap:.4%})"}
        rows.append(row | {"ratio": runs[1][0] / runs[0][0]})
    harness.show(title, rows)


def many_labels(releases, folder, quick):
    cases = [(name, "", 0) for name in ("bibtex", "coco", "delicious")]
    cases += [(name, "", seed) for name in solver.GENERATED for seed in (101, 102)]
    _compare("A fifth of the rows, with gaps", releases, folder, cases[: 1 if quick else None])


def options(releases, folder, quick):
    names = "bibtex", "1,000 labels, long tail"
    cases = [(name, option, 101) for name in names for option in OPTIONS if option]
    _compare("The sampler's options, with gaps", releases, folder, cases[: 1 if quick else None])


def _time_audit(n_rows):
    """Audit three attributes and their intersection, with a verdict if the release gives one."""
    rng = np.random.default_rng(0)
    values = {"sex": 2, "race": 5, "age": 4}
    features = {name: rng.integers(k, size=n_rows) for name, k in values.items()}

    def work(y, predicted):
        result = audit(y, predicted, sensitive_features=features, intersections=True)
        assert result.findings
        if hasattr(result, "check"):
            result.check(min_disparate_impact=0.8, max_equalized_odds=0.1)

    return harness.cpu_seconds(work, *rng.integers(2, size=(2, n_rows)))


def audits(releases, folder, quick):
    n_rows, n_trials = (10**4, 1) if quick else (10**6, 5)
    trials = [[call(_time_audit, n_rows) for call in releases.values()] for _ in range(n_trials)]
    seconds = np.min(trials, axis=0)
    row = dict(zip(releases, seconds, strict=True)) | {"ratio": seconds[1] / seconds[0]}
    harness.show(f"Seconds of an audit of {n_rows:,} rows, best of {n_trials}", [row])


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--against", type=Path, required=True, help="the other release's source")
    arguments, parts = harness.choose(
        parser, [audits, wide, long, survey, fresh_survey, hpa, many_labels, options]
    )
    with (
        process_with(arguments.against / "skfair_sampling") as other,
        process_with(Path(skfair_sampling.__file__).parent) as ours,
    ):
        for part in parts:
            part({"the other": other, "this one": ours}, arguments.data, arguments.quick)


if __name__ == "__main__":
    main()
