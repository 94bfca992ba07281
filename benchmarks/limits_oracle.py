"""Seeded small requests with limits, and their answers by enumeration over the rows.

Nothing here shares code with the sampler. The tests use it too.
"""

import itertools
import math
import warnings
from fractions import Fraction

import numpy as np

from benchmarks import oracles
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.exceptions import InfeasibleCoverageError

OBJECTIVES = ("unfairness", "proportional", "representative")


def limited_case(seed):
    """Return y, the sampler's parameters and the arguments of its fit.

    Each option is on in about a third of the cases, so they come alone and combined.
    """
    rng = np.random.default_rng(seed)

    def sometimes(share=0.3):
        return rng.random() < share

    def pick(*values):
        return values[rng.integers(len(values))]

    copies = pick(1, 1, 1, 2, 3)
    n, n_labels = (11, 7, 6)[copies - 1], int(rng.integers(2, 5))
    y = rng.random((n, n_labels)) < 0.45
    if sometimes(0.2):
        y = np.eye(n_labels, dtype=bool)[rng.integers(n_labels, size=n)]
    y[:2, :2] = np.eye(2)
    params = {"objective": OBJECTIVES[seed % 3], "max_copies": copies, "random_state": seed}
    params["k"] = "min" if sometimes(0.25) else int(rng.integers(2, n + 1 + 3 * (copies > 1)))
    params["s"] = pick("auto", "auto", 0, 4, *([] if params["k"] == "min" else [0.3, 1.0]))
    if sometimes(0.45) or params["k"] == "min":
        params["min_count"] = pick(1, 2, 0.3, 0.5, {0: 2}, {0: 1, 1: 0.6}, {1: 3})
    if sometimes():
        params["max_count"] = pick(2, 3, 4, 0.7, {0: 1}, {0: 0, 1: 0.9})
    if sometimes(0.25):
        params["unlabelled"] = pick(0, 0, 1, 0.2)
    if sometimes(0.2):
        params["random_share"] = pick(0.3, 0.6, 1.0)
    arguments = {}
    if sometimes():
        params["max_per_group"], arguments["groups"] = pick(1, 2, 3), rng.integers(6, size=n)
    if sometimes():
        arguments["keep"] = np.arange(n) == rng.integers(n)
    if sometimes(0.2):
        arguments["sensitive_features"] = rng.integers(2, size=n)
    if sometimes(0.2):
        arguments["priority"] = rng.random(n)
    return y.astype(int), params, arguments


def allowed(times, y, params, arguments):
    """Tell which rows of `times`, the copies of each data row, meet all the limits but s."""
    k, sex = times.sum(axis=1), arguments.get("sensitive_features", np.zeros(len(y)))
    fits = np.all(times >= arguments.get("keep", 0), axis=1)
    fits &= np.all(times <= params["max_copies"], axis=1)
    fits &= (k <= len(y)) | np.all(times > 0, axis=1)
    fits &= k > 0 if params["k"] == "min" else k == params["k"]
    for name, sign in (("min_count", 1), ("max_count", -1)):
        for label, group in itertools.product(range(y.shape[1]), set(sex)):
            limit = params.get(name)
            limit = limit.get(label) if isinstance(limit, dict) else limit
            has = y[:, label] * (sex == group)
            if isinstance(limit, float):
                limit = sign * math.ceil(sign * Fraction(str(limit)) * int(has.sum()))
            fits &= limit is None or sign * (times @ has - limit) >= 0
    blank, wanted = times @ ~y.any(axis=1), params.get("unlabelled")
    if wanted is not None:
        fits &= blank == (wanted if isinstance(wanted, int) else np.rint(wanted * k))
    for group in set(arguments.get("groups", ())):
        fits &= times @ (arguments["groups"] == group) <= params["max_per_group"]
    return fits


def values(times, y, sex, objective, start):
    """Return the objective for each row of `times`. `start` places the even draw."""
    if objective != "representative":
        pairs = np.hstack([y * (sex == group)[:, None] for group in set(sex)])
        return oracles.OBJECTIVES[objective](times @ pairs[:, pairs.any(axis=0)])
    keys = [(group, sum(row), tuple(row[::-1])) for group, row in zip(sex, y, strict=True)]
    k, n, total = int(times[0].sum()), len(y), np.zeros(len(times))
    pick = Fraction(2 * start + 1, 2 * n)  # how far away the next pick is
    for key in sorted(set(keys)):
        has = np.array([own == key for own in keys])
        share = Fraction(k * int(has.sum()), n)
        running = np.cumsum([0, *(math.log((j + pick) / share) for j in range(k + 1))])
        total += running[times @ has] - running.min()
        pick = (pick - share) % 1
    return total


def check(seed):
    """Return the case's status, and what is false about the result, if anything."""
    y, params, arguments = limited_case(seed)
    every = np.indices([params["max_copies"] + 1] * len(y)).reshape(len(y), -1).T
    choices = every[allowed(every, y, params, arguments)]
    carried, s = choices @ y.sum(axis=1), params["s"]
    if s == "auto":
        s = 0.5 if params["objective"] == "unfairness" and params["k"] != "min" else 0
    if isinstance(s, float) and len(choices):
        s = carried.min() + math.ceil(Fraction(str(s)) * int(np.ptp(carried)))
    choices = choices[carried >= s]
    is_drawn = "random_share" in params  # then all holds only given the draw

    sampler = FairerCoverageSampler(**params)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            result = sampler.fit(y, y, **arguments).result_
    except InfeasibleCoverageError:
        excused = is_drawn and (params["k"] == "min" or params["s"] == 4)
        return "infeasible", ["false refusal"] * (len(choices) > 0 and not excused)
    if not len(choices) and not is_drawn:
        return result.status, ["no refusal"]
    times = np.bincount(sampler.sample_indices_, minlength=len(y))[None]
    faults = {
        "missed limit": not allowed(times, y, params, arguments)[0],
        "missed s": (times @ y).sum() < (sampler.s_ if is_drawn else s),
        "wrong counts": (times @ y)[0].tolist() != result.label_counts.tolist(),
        "no proof": result.status != "optimal",
    }
    if params["k"] == "min":
        fewest = sampler.k_ if is_drawn else choices.sum(axis=1).min()
        faults["not the fewest"] = (
            not sampler.k_ == result.objective_value == result.bound == fewest
        )
    else:
        sex = arguments.get("sensitive_features", np.zeros(len(y)))
        both = np.vstack([times, choices[: 0 if is_drawn else None]])
        starts = range(len(y) if params["objective"] == "representative" else 1)
        tables = (values(both, y, sex, params["objective"], start) for start in starts)
        faults["not the best"] = not any(
            np.allclose([table[0], table.min(), result.bound], result.objective_value)
            for table in tables
        )
    return result.status, [fault for fault, found in faults.items() if found]
