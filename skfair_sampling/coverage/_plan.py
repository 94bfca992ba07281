"""Coverage's plan: from cells to the folded problem, and back to quotas."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.cells import Cells
from skfair_sampling._core.draw import proportional_quotas, random_quotas
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.problem import Limits, Problem, cheapest
from skfair_sampling._solver.proportional import Proportional
from skfair_sampling._solver.solve import solve
from skfair_sampling._solver.unfairness import Unfairness
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.coverage._sizes import resolve_s, share_of

OBJECTIVES = {"unfairness": 0.5, "proportional": 0.0}  # with what s="auto" stands for
MAX_LABELS = 20_000
MAX_SETS = 2_000_000


class Coverage(NamedTuple):
    """A plan, the s that it meets, and how good it is."""

    quotas: IntArray
    s: int
    result: CoverageResult


def plan_coverage(
    cells: Cells,
    k: int,
    s: Any,
    objective_name: str,
    random_share: float,
    budget: Budget,
    rng: np.random.Generator,
) -> Coverage:
    """Take the kept rows, then the random share, and solve for the rest of k."""
    targets = _targets(cells)
    _check_limits(targets, bool(cells.groups))
    kept = cells.sizes * cells.kept
    if kept.sum() > k:
        raise ValueError(
            f"keep marks {kept.sum()} rows, but only k={k} are chosen, those included. "
            "Raise k or keep fewer."
        )
    n_random = round(share_of(random_share, k - int(kept.sum())))
    # A priority picks the rows anyway, so chance in their label sets would be pure noise.
    allot = proportional_quotas if cells.ranked else random_quotas
    quotas = kept + allot(cells.sizes - kept, n_random, rng)

    # Unlabelled rows are alike in every group, so the solver sees them as one set.
    spare = cells.sizes - quotas
    blank = np.flatnonzero(np.diff(targets.indptr) == 0)
    capacity = spare.copy()
    capacity[blank] = 0
    capacity[blank[:1]] = spare[blank].sum()
    free = np.flatnonzero(capacity)
    base = (targets.T @ quotas).astype(np.int64)
    widths, carried = np.diff(targets.indptr)[free], int(base.sum())
    rest = k - int(quotas.sum())
    low, high = (
        carried + int(widths @ cheapest(w, capacity[free], rest)) for w in (widths, -widths)
    )
    objective = Unfairness(len(base)) if objective_name == "unfairness" else Proportional()
    s = resolve_s(s, k, low, high, OBJECTIVES[objective_name])
    limits = Limits.on(widths, low=s - carried) if s > low else Limits.none(len(free))
    problem = Problem(targets[free], capacity[free], base, rest, limits, np.zeros(len(free)))
    solution = solve(problem, objective, budget)
    take, bound, proven = solution.take, solution.bound, solution.status == "optimal"

    solved = np.zeros_like(quotas)
    solved[free] = take
    solved[blank] = random_quotas(spare[blank], int(solved[blank].sum()), rng)
    quotas = quotas + solved
    counts = problem.counts(take)
    value = objective.value(counts).item()
    result = CoverageResult(
        status="optimal" if proven else "feasible",
        objective_value=value,
        bound=value if proven else type(value)(bound),
        unfairness=int(Unfairness(len(counts)).value(counts)),
        label_counts=cells.label_counts(quotas),
        available_counts=cells.label_counts(cells.sizes),
        labels=tuple(cells.labels),
        group_counts=_group_counts(cells, quotas),
        stopped_by=None if proven else budget.stopped_by,
    )
    return Coverage(quotas, s, result)


def _targets(cells: Cells) -> sparse.csr_array:
    """Return what each cell adds to the counts: those of labels, or of pairs."""
    sets = cells.sets
    group = np.repeat(cells.group, np.diff(sets.indptr))
    keys = sets.indices.astype(np.int64) * max(len(cells.groups), 1) + group
    present, columns = np.unique(keys, return_inverse=True)
    return sparse.csr_array(
        (np.ones(sets.nnz), columns.astype(sets.indices.dtype), sets.indptr),
        shape=(sets.shape[0], len(present)),
    )


def _check_limits(targets: sparse.csr_array, grouped: bool) -> None:
    if np.all(np.diff(targets.indptr) == 1):  # classes need no search
        return
    n_sets, n_labels = targets.shape
    if n_labels > MAX_LABELS:
        raise ValueError(
            f"y has {n_labels:,} {'(label, group) pairs' if grouped else 'labels'}, "
            f"which is over the limit of {MAX_LABELS:,}. Drop or merge the rarest."
        )
    if n_sets > MAX_SETS:
        raise ValueError(
            f"y has {n_sets:,} distinct label sets, which is over the limit of "
            f"{MAX_SETS:,}. Use fewer labels, or sample parts of the rows separately."
        )


def _group_counts(cells: Cells, quotas: IntArray) -> dict[Any, IntArray]:
    if not cells.groups:
        return {}
    members = sparse.csr_array((quotas, (cells.group, np.arange(len(quotas)))))
    return dict(zip(cells.groups, (members @ cells.sets).toarray(), strict=True))
