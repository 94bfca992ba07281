"""Time every call, the samplers on many rows, and start-up: python -m benchmarks.speed DATA."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
from imblearn.under_sampling import RandomUnderSampler

from benchmarks import datasets, harness
from benchmarks.calls import every_call
from skfair_sampling import DEMVSampler, FairerCoverageSampler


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
    arguments, parts = harness.choose(harness.parser(__doc__), [every_call, many_rows, start_up])
    for part in parts:
        part(arguments.data, arguments.quick)


if __name__ == "__main__":
    main()
