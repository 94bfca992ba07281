"""Try to refute the coverage solver's bounds: python -m benchmarks.exactness."""

import argparse
import sys
import warnings
from collections import Counter

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse

from benchmarks import limits_oracle, oracles, peers
from skfair_sampling import FairerCoverageSampler
from skfair_sampling._core.cells import Cells


def check(seed):
    """Return the case's status, and what is false about the result, if anything.

    A quarter of the cases have the proportional objective. A third have almost no work
    to spend, so that bounds from an unconverged relaxation are checked too.
    """
    y, k, share = oracles.small_case(seed)
    objective = "proportional" if seed % 4 == 3 else "unfairness"
    work = (1.0, 1.0, 1e-5)[seed % 3]
    sampler = FairerCoverageSampler(
        k if k > 1 else 1 / len(y), share, objective=objective, work_limit=work, random_state=seed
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


def plan(sampler, sets, sizes):
    """Fit `sampler` on label sets and their sizes, without making the rows. Returns its plan."""
    zeros = np.zeros(len(sizes), dtype=int)
    matrix = sparse.csr_array(sets.astype(bool))
    cells = Cells(sizes, matrix, zeros, zeros > 0, list(range(sets.shape[1])), [])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return sampler._plan(cells, np.random.default_rng(0))


def check_large(seed):
    """Do as `check` on label sets of up to 10**9 rows, with HiGHS's choices as the witnesses.

    HiGHS searches around our rows, and around its own relaxation. Its choices are checked
    in integers, so they refute any bound above them whatever its tolerances are.
    """
    rng = np.random.default_rng(seed)
    sets = rng.random((rng.integers(8, 40), rng.integers(3, 10))) < rng.uniform(0.2, 0.5)
    sets = np.unique(np.vstack([sets, np.eye(sets.shape[1])[:2]]), axis=0).astype(np.int64)
    sets = sets[:, sets.any(axis=0)]
    sizes = np.ceil(10 ** rng.uniform(0, 3 + seed % 7, len(sets))).astype(np.int64)
    k = max(2, int(sizes.sum() * rng.uniform(0.05, 0.9)))
    objective = "proportional" if seed % 4 == 3 else "unfairness"
    sampler = FairerCoverageSampler(k, round(rng.random(), 2), objective=objective)
    ours = plan(sampler, sets, sizes)
    result, s, measure = sampler.result_, sampler.s_, oracles.OBJECTIVES[objective]

    def allowed(take):
        fits = np.all((take >= 0) & (take <= sizes))
        return fits and take.sum() == k and (take @ sets).sum() >= s

    centres = [ours, peers.highs_relaxed(sets, sizes, k, s) if objective == "unfairness" else None]
    found = [peers.highs_near(sets, sizes, k, s, c, objective) for c in centres if c is not None]
    values = [measure(take @ sets) for take in found if take is not None and allowed(take)]
    tolerance = 0 if objective == "unfairness" else 1e-9 * abs(result.bound)
    faults = {
        "infeasible rows": not allowed(ours),
        "wrong value": abs(measure(ours @ sets) - result.objective_value) > tolerance,
        "false bound": result.bound > min(values, default=np.inf) + tolerance,
    }
    status = result.stopped_by or result.status
    return status + ("" if values else ", no witness"), [f for f, hit in faults.items() if hit]


CHECKS = {
    "small": (check, 20_000),
    "large": (check_large, 1000),
    "limited": (limits_oracle.check, 5000),
    "tight": (limits_oracle.check_tight, 200),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CHECKS, nargs="+", default=list(CHECKS))
    parser.add_argument("--cases", type=int, help="how many of each kind")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    sound = True
    for name in arguments.only:
        function, n_cases = CHECKS[name]
        seeds = range(arguments.cases or n_cases)
        results = Parallel(arguments.jobs)(map(delayed(function), seeds))
        faulty = {seed: faults for seed, (_, faults) in enumerate(results) if faults}
        print(f"{len(results):,} {name} cases: {dict(Counter(status for status, _ in results))}")
        print(f"Faults by seed: {faulty or 'none'}", flush=True)
        sound = sound and not faulty
    sys.exit(not sound)


if __name__ == "__main__":
    main()
