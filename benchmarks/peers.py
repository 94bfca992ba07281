"""The folded coverage model in other solvers. Each returns its value, and if proven."""

import itertools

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


def cp_sat(y, k, s, seconds=60):
    from ortools.sat.python import cp_model

    sets, sizes = _folded(y)
    model, total = cp_model.CpModel(), cp_model.LinearExpr.weighted_sum
    take = [model.new_int_var(0, size, "") for size in sizes.tolist()]
    model.add(sum(take) == k)
    model.add(total(take, sets.sum(axis=1).tolist()) >= s)
    counts = [model.new_int_var(0, k, "") for _ in sets.T]
    for count, holders in zip(counts, sets.T.tolist(), strict=True):
        model.add(count == total(take, holders))
    differences = []
    for c, d in itertools.combinations(counts, 2):
        differences.append(model.new_int_var(0, k, ""))
        model.add(differences[-1] >= c - d)
        model.add(differences[-1] >= d - c)
    model.minimize(sum(differences))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = seconds
    # Its strength is a portfolio of searches, which needs eight workers to be whole.
    solver.parameters.num_workers = 8
    status = solver.solve(model)
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return round(solver.objective_value) if found else None, status == cp_model.OPTIMAL
