"""The folded coverage model in other solvers. Each returns its value, and if proven."""

import numpy as np
from scipy import optimize, sparse


def _folded(y):
    sets, sizes = np.unique(y[:, y.any(axis=0)], axis=0, return_counts=True)
    return sets.astype(int), sizes


def highs(y, k, s, seconds=60):
    sets, sizes = _folded(y)
    n_sets, n_labels = sets.shape
    first, second = np.triu_indices(n_labels, 1)
    labels, pairs = np.eye(n_labels), sparse.eye_array(len(first))
    differences = labels[first] - labels[second]
    totals = np.array([np.ones(n_sets), sets.sum(axis=1)])
    blocks = [
        [totals, None, None],
        [sets.T, -labels, None],
        [None, differences, pairs],
        [None, -differences, pairs],
    ]
    low = np.concatenate([[k, s], np.zeros(n_labels + 2 * len(first))])
    high = np.concatenate([[k, np.inf], np.zeros(n_labels), np.full(2 * len(first), np.inf)])
    is_pair = np.arange(n_sets + n_labels + len(first)) >= n_sets + n_labels
    result = optimize.milp(
        is_pair.astype(float),
        constraints=(sparse.block_array(blocks), low, high),
        integrality=np.ones(len(is_pair)),
        bounds=(0, np.concatenate([sizes, np.full(len(is_pair) - n_sets, k)])),
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    return None if result.x is None else round(result.fun), result.status == 0


def highs_fewest(y, min_count, seconds=60):
    """Return the fewest rows that have `min_count` of each label, and if that is proven."""
    sets, sizes = _folded(y)
    result = optimize.milp(
        np.ones(len(sizes)),
        constraints=(sparse.csr_array(sets.T), min_count, np.inf),
        integrality=np.ones(len(sizes)),
        bounds=(0, sizes),
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    return None if result.x is None else round(result.fun), result.status == 0


def highs_near(sets, sizes, k, s, centre, objective, reach=300):
    """Return HiGHS's best rows of each set within `reach` of `centre`, or None.

    It works in offsets from `centre`, so it stays accurate at any size.
    """
    n_sets, n_labels = sets.shape
    counts, widths = centre @ sets, sets.sum(axis=1)
    if objective == "unfairness":
        first, second = np.triu_indices(n_labels, 1)
        gaps, moves = counts[first] - counts[second], (sets[:, first] - sets[:, second]).T
        # A pair this far apart keeps its order, so only the change of its gap matters.
        gaps = np.clip(gaps, -reach * n_sets, reach * n_sets)
        extra = np.eye(len(gaps))
        terms = np.block([[moves, extra], [-moves, extra]])
        low, high = np.concatenate([-gaps, gaps]), np.full(2 * len(gaps), np.inf)
        costs, extra_high = np.ones(len(gaps)), np.full(len(gaps), np.inf)
    else:
        lowest = np.maximum(counts - 8, 0)  # one variable for each of the next 16 rows
        terms = np.hstack([sets.T, -np.repeat(np.eye(n_labels), 16, axis=1)])
        low = high = lowest - counts
        costs = -1e7 * np.log1p(1 / (1 + lowest[:, None] + np.arange(16))).ravel()
        extra_high = np.ones(len(costs))
    totals = np.pad([np.ones(n_sets), widths], ((0, 0), (0, len(costs))))
    missing = k - centre.sum(), max(s - centre @ widths, -reach * n_sets * n_labels)
    result = optimize.milp(
        np.concatenate([np.zeros(n_sets), costs]),
        constraints=[(terms, low, high), (totals, missing, [missing[0], np.inf])],
        integrality=np.arange(n_sets + len(costs)) < n_sets,
        bounds=(
            np.concatenate([np.maximum(-centre, -reach), np.zeros(len(costs))]),
            np.concatenate([np.minimum(sizes - centre, reach), extra_high]),
        ),
        options={"node_limit": 60, "mip_rel_gap": 0},
    )
    return None if result.x is None else centre + np.rint(result.x[:n_sets]).astype(np.int64)


def highs_relaxed(sets, sizes, k, s):
    """Return the rows of each set that HiGHS's relaxation of unfairness takes, rounded."""
    n_sets, n_labels = sets.shape
    first, second = np.triu_indices(n_labels, 1)
    moves, extra = (sets[:, first] - sets[:, second]).T, np.eye(len(first))
    totals = np.pad([np.ones(n_sets), sets.sum(axis=1)], ((0, 0), (0, len(first))))
    unit = max(k / 1e5, 1)
    result = optimize.milp(
        np.concatenate([np.zeros(n_sets), np.ones(len(first))]),
        constraints=[
            (np.block([[moves, extra], [-moves, extra]]), 0, np.inf),
            (totals, [k / unit, s / unit], [k / unit, np.inf]),
        ],
        bounds=(0, np.concatenate([sizes / unit, np.full(len(first), np.inf)])),
    )
    if result.x is None:
        return None
    return np.clip(np.rint(unit * result.x[:n_sets]).astype(np.int64), 0, sizes)
