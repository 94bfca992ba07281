"""Improve the plan for a small batch of new units with an integer program.

A few hundred units leave few trades open, and the search then often stops at twice the best
deviation. A program of that size is solved in a moment.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.model_selection._problem import ROWS, SplitProblem

# The limits count work, and not seconds, so that results repeat.
MOST_QUOTAS = 2000
MOST_COUNTS = 250
MOST_NODES = 100
# A quota may change by this much. Unchecked, the solver would lump each kind into one part.
MOST_CHANGE = 2


def is_small(problem: SplitProblem) -> bool:
    """Tell whether `solve_near` can take on the problem."""
    n_parts = len(problem.shares)
    return (
        n_parts * len(problem.supply) <= MOST_QUOTAS
        and n_parts * problem.stratified.stop <= MOST_COUNTS
    )


def solve_near(problem: SplitProblem, quotas: IntArray) -> IntArray:
    """Return the quotas near the given ones whose counts miss their targets by the least.

    No part loses a label that it has, and the extras are left out. The solver works in floats,
    so its answer is a candidate to be rated, and never a proof.
    """
    n_kinds, n_parts = quotas.shape
    columns = slice(problem.stratified.stop)
    counts = problem.counts(quotas)[:, columns]
    low, high = (target[:, columns] - counts for target in problem.targets)
    least, most = np.full(counts.shape, -np.inf), np.full(counts.shape, np.inf)
    kept = slice(problem.labels.stop)
    least[:, kept] = np.minimum(1 - counts[:, kept], 0)
    if not problem.is_grouped:  # sizes come before counts, and the search has settled them
        least[:, ROWS] = most[:, ROWS] = 0

    # The variables are the change in each quota, then each count's shortage, then its excess.
    change = sparse.kron(sparse.eye(n_parts), problem.amounts[:, columns].T)
    errors = sparse.hstack([sparse.eye(counts.size), -sparse.eye(counts.size)])
    by_kind = sparse.kron(np.ones((1, n_parts)), sparse.eye(n_kinds))
    rules = LinearConstraint(
        sparse.bmat([[change, errors], [change, None], [by_kind, None]], format="csr"),
        np.concatenate([low.ravel(), least.ravel(), np.zeros(n_kinds)]),
        np.concatenate([high.ravel(), most.ravel(), np.zeros(n_kinds)]),
    )
    is_error = np.arange(quotas.size + 2 * counts.size) >= quotas.size
    lowest = np.append(-np.minimum(quotas.T, MOST_CHANGE), np.zeros(2 * counts.size))
    solution = milp(
        is_error.astype(float),
        integrality=1,
        bounds=Bounds(lowest, np.where(is_error, np.inf, MOST_CHANGE)),
        constraints=rules,
        options={"node_limit": MOST_NODES},
    ).x
    if solution is None:
        return quotas
    return quotas + np.rint(solution[~is_error]).astype(np.int64).reshape(n_parts, n_kinds).T
