"""Seeded requests with limits, and their answers: by enumeration, or for larger ones by HiGHS.

Nothing here shares code with the sampler. The tests use it too.
"""

import itertools
import math
import warnings
from fractions import Fraction

import numpy as np
from scipy import optimize

from benchmarks import oracles
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.exceptions import InfeasibleCoverageError, WorkLimitError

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
        has = np.array([other == key for other in keys])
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
        return "infeasible", ["false refusal"] if len(choices) else []
    if not len(choices):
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


def tight_case(seed):
    """Do as `limited_case`, with 200 to 2,000 rows and limits that are barely met, if at all.

    The limits lie at or around the counts of a hidden choice, which favours rare labels.
    """
    rng = np.random.default_rng(seed)
    n, n_labels = np.exp(rng.uniform(np.log([200, 4]), np.log([2000, 40]))).astype(int)
    y = rng.random((n, n_labels)) < rng.uniform(0.15, 0.6) / np.arange(1, n_labels + 1) ** 0.8
    y[:n_labels] |= np.eye(n_labels, dtype=bool)
    chances = (0.02 + y @ (1 / y.sum(axis=0))) ** rng.choice([1, 4])
    k = int(n * rng.uniform(0.03, 0.25))
    hidden = rng.choice(n, k, replace=False, p=chances / chances.sum())
    counts, slack = y[hidden].sum(axis=0), rng.choice([0, 1, 3])
    params = {"objective": OBJECTIVES[seed % 3], "max_copies": 1, "random_state": seed}
    params["k"] = "min" if rng.random() < 0.5 else round(k * rng.choice([1, 1, 0.6]))
    params["min_count"] = dict(enumerate(np.maximum(counts - slack, 0).tolist()))
    params["random_share"] = rng.choice([0.0, 0.3, 0.7, 1.0])
    if rng.random() < 0.8:
        params["max_count"] = dict(enumerate((counts + slack).tolist()))
    if rng.random() < 0.25:
        params["unlabelled"] = int(np.sum(~y[hidden].any(axis=1)))
    if rng.random() < 0.25:
        params["s"] = int(counts.sum())
    arguments = {}
    if rng.random() < 0.25:
        groups = rng.integers(k, size=n)
        groups[hidden] = np.arange(k)
        params["max_per_group"], arguments["groups"] = 1, groups
    if rng.random() < 0.2:
        arguments["keep"] = np.isin(np.arange(n), hidden[: k // 10])
    return y.astype(int), params, arguments


def highs_rows(y, params, arguments):
    """Ask HiGHS for any rows that meet the limits of a `tight_case`. Returns SciPy's result."""
    most = list(params["max_count"].values()) if "max_count" in params else np.inf
    limits = [(y.T, list(params["min_count"].values()), most), (y.sum(axis=1), params.get("s", 0))]
    if params["k"] != "min":
        limits.append((np.ones(len(y)), params["k"], params["k"]))
    if "unlabelled" in params:
        limits.append((~y.any(axis=1), params["unlabelled"], params["unlabelled"]))
    if "groups" in arguments:
        limits.append((arguments["groups"] == np.unique(arguments["groups"])[:, None], 0, 1))
    return optimize.milp(
        np.zeros(len(y)),
        constraints=[optimize.LinearConstraint(*limit) for limit in limits],
        integrality=np.ones(len(y)),
        bounds=(arguments.get("keep", 0), 1),
        options={"node_limit": 2000},
    )


def check_tight(seed, work_limit=0.1):
    """Do as `check` for a `tight_case`. HiGHS is the judge of a refusal."""
    y, params, arguments = tight_case(seed)
    sampler = FairerCoverageSampler(**params, work_limit=work_limit)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            sampler.fit(y, y, **arguments)
    except (InfeasibleCoverageError, WorkLimitError) as error:
        status = "infeasible" if isinstance(error, InfeasibleCoverageError) else "out of work"
        return status, [] if highs_rows(y, params, arguments).x is None else ["false refusal"]
    times = np.bincount(sampler.sample_indices_, minlength=len(y))[None]
    meets = allowed(times, y, params, arguments)[0] and (times @ y).sum() >= params.get("s", 0)
    return "rows", [] if meets else ["missed limit"]
