"""Independent answers to the coverage problem: enumeration, and the paper's own ILP.

Nothing here shares code with the solver. The tests use these too.
"""

import itertools
import math
from fractions import Fraction

import numpy as np


def unfairness(counts):
    """Sum the differences over pairs, along the last axis, as the paper defines it."""
    counts = np.asarray(counts, dtype=np.int64)
    return np.abs(counts[..., :, None] - counts[..., None, :]).sum(axis=(-1, -2)) // 2


OBJECTIVES = {
    "unfairness": unfairness,
    "proportional": lambda counts: -np.log1p(counts).sum(axis=-1),
}


def floor_of(y, k, share=0.5):
    """Return the s at a share of its range, by the paper's greedy rule."""
    widths = np.sort(y.sum(axis=1, dtype=int))
    low, high = int(widths[:k].sum()), int(widths[-k:].sum())
    return math.ceil(low + Fraction(str(share)) * (high - low))


def enumerate_best(y, k, s, objective="unfairness", keep=()):
    """Return the least objective value over every choice of k rows."""
    y = np.asarray(y, dtype=np.int64)
    y = y[:, y.any(axis=0)]
    keep = list(keep)
    others = [row for row in range(len(y)) if row not in keep]
    choices = np.array(list(itertools.combinations(others, k - len(keep))), dtype=int)
    counts = y[choices].sum(axis=1) + y[keep].sum(axis=0)
    return OBJECTIVES[objective](counts[counts.sum(axis=1) >= s]).min()


def enumerate_covers(subsets, colors, k, s):
    """Return the least unfairness of a k-cover of s elements, or None if there is none."""
    palette = list({colors[element] for subset in subsets for element in subset})
    values = []
    for chosen in itertools.combinations(subsets, k):
        covered = [colors[element] for element in set().union(*chosen)]
        if len(covered) >= s:
            values.append(unfairness([covered.count(color) for color in palette]))
    return min(values, default=None)


def small_case(seed):
    """Return y, k and s for a seeded problem that enumeration can solve.

    Rows repeat, some are empty, labels tie or are absent, k may be 1 or n, and s is
    often at an end of its range.
    """
    rng = np.random.default_rng(seed)
    n, n_labels = rng.integers(2, 15), rng.integers(2, 9)
    while True:
        density = rng.uniform(0.05, 0.8, size=n_labels if rng.random() < 0.6 else 1)
        y = rng.random((n, n_labels)) < density
        if rng.random() < 0.4:
            y = y[rng.integers(max(2, n // 2), size=n)]
        if rng.random() < 0.2:
            y[:, 0] = y[:, -1]
        if y.any(axis=0).sum() > 1 or (y.any() and not y.any(axis=1).all()):
            break
    k = int(n if rng.random() < 0.05 else rng.integers(1, n + 1))
    return y.astype(np.uint8), k, float(rng.choice([0, 1, 0.5, round(rng.random(), 2)]))


def literal_model(y, k, s, seconds=60):
    """Solve equations (1a) to (1g) of the paper in CBC. Returns the value, and if proven."""
    import mip
    from mip import cbc

    model = mip.Model(solver_name=mip.CBC)
    model.verbose, model.threads = 0, 1
    cbc.cbc_set_parameter(model.solver, "timeMode", "cpu")
    model.max_mip_gap, model.max_mip_gap_abs = 0, 0.99
    chosen = [model.add_var(var_type=mip.BINARY) for _ in y]
    by_color = {}
    for row, label in np.argwhere(y).tolist():
        covered = model.add_var(var_type=mip.BINARY)
        model += covered <= chosen[row]  # (1b): each element is in one subset
        model += covered >= chosen[row]  # (1c)
        by_color.setdefault(label, []).append(covered)
    counts = [mip.xsum(elements) for elements in by_color.values()]
    model += mip.xsum(chosen) == k
    model += mip.xsum(counts) >= s
    excesses = []
    for c, d in itertools.permutations(counts, 2):
        excesses.append(model.add_var())
        model += excesses[-1] >= c - d
    model.objective = mip.minimize(mip.xsum(excesses))
    status = model.optimize(max_seconds=seconds)
    value = round(model.objective_value) if model.num_solutions else None
    return value, status == mip.OptimizationStatus.OPTIMAL
