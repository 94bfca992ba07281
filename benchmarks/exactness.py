"""Check the coverage solver against enumeration: python -m benchmarks.exactness."""

import argparse
import sys
import warnings
from collections import Counter

from joblib import Parallel, delayed

from benchmarks import oracles
from skfair_sampling import FairerCoverageSampler


def check(seed):
    """Return the case's status, and what is false about the result, if anything.

    A quarter of the cases have the proportional objective. A third have almost no work
    to spend, so that bounds from an unconverged relaxation are checked too.
    """
    y, k, share = oracles.small_case(seed)
    objective = "proportional" if seed % 4 == 3 else "unfairness"
    work = (1.0, 1.0, 1e-5)[seed % 3]
    sampler = FairerCoverageSampler(
        k, share, objective=objective, work_limit=work, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        result = sampler.fit(y, y).result_
    s = oracles.floor_of(y, k, share)
    best = oracles.enumerate_best(y, k, s, objective)
    counts = y[sampler.sample_indices_].sum(axis=0, dtype=int)
    value = oracles.OBJECTIVES[objective](counts[y.any(axis=0)])
    faults = {
        "infeasible rows": len(set(sampler.sample_indices_)) != k or counts.sum() < s,
        "wrong value": abs(value - result.objective_value) > 1e-12,
        "false bound": result.bound > best + 1e-12,
        "false optimal": result.status == "optimal" and value > best + 1e-12,
        "no proof": work == 1 and result.status != "optimal",
    }
    return result.status, [fault for fault, found in faults.items() if found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    results = Parallel(arguments.jobs)(map(delayed(check), range(arguments.cases)))
    faulty = {seed: faults for seed, (_, faults) in enumerate(results) if faults}
    print(f"{len(results):,} cases: {dict(Counter(status for status, _ in results))}")
    print(f"Faults by seed: {faulty or 'none'}")
    sys.exit(bool(faulty))


if __name__ == "__main__":
    main()
