"""The exact stage: integer programs for CBC, to find a better choice or to rule one out.

Every program is in *offsets* from a known choice, the origin, so that its numbers are
small however many rows there are.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.cbc import COST_TOLERANCE, affordable_nodes, optimize
from skfair_sampling._solver.objective import Objective
from skfair_sampling._solver.problem import ChoiceProblem, cheapest
from skfair_sampling._solver.program import Program
from skfair_sampling._solver.relaxation import Relaxation

_MOST_REWRITES = 6
_REWRITE_WORK = 0.7  # of the program's before it, so that all stay within a multiple of the first
_FEWEST_NODES = 40  # a program that cannot afford these is not started
_TRUSTED_ROWS = 1_000_000  # undecided rows, past which CBC's tolerances could hide a gain
_WINDOW = 1000  # the largest offset of a set, in a search that claims no proof
_POLISH_SETS = 300  # beside those on which the choice and the relaxation differ


def prove(
    problem: ChoiceProblem,
    objective: Objective,
    take: IntArray,
    root: Relaxation,
    budget: Budget,
    work: float,
) -> tuple[IntArray, float]:
    """Look for a better choice than `take`, among all that the prices leave possible.

    The program's costs never exceed the objective, and equal it near the relaxation's
    optimum. If its solution strays further, it is written again to be exact there too.

    Parameters
    ----------
    problem, objective
        What to solve.
    take : ndarray of shape (n_sets,)
        The best choice so far. If it misses a limit, any that meets them is better.
    root : Relaxation
        The relaxation of this very problem.
    budget : Budget
    work : float
        For the first program, as `cbc.affordable_nodes` counts it. Each rewrite gets less.

    Returns
    -------
    take : ndarray of shape (n_sets,)
        The best choice.
    bound : float
        A lower bound: minus infinity if nothing was learnt, infinity if there is no choice.
    """
    guesses, bound = [root.iterate.counts], -math.inf
    for _ in range(_MOST_REWRITES):
        origin_value = value_of(problem, objective, take)
        value = math.inf if problem.miss(take) else origin_value
        step = objective.resolution(origin_value)
        cutoff = value - step / 2
        low, high = root.certificate.confine(problem.capacity, cutoff)
        n_left, n_spare = problem.k - int(low.sum()), int(high.sum()) - problem.k
        if min(n_left, n_spare) <= 0 or np.count_nonzero(high > low) == 1:  # one candidate at most
            only = low + cheapest(np.zeros(len(low)), high - low, n_left)
            take = _better(problem, objective, take, only)
            return take, min(cutoff, _value_if_allowed(problem, objective, take))
        low, high = np.maximum(low, high - n_spare), np.minimum(high, low + n_left)

        # Each undecided row may hide a gain as large as CBC's tolerance on costs.
        trusted = (high - low).sum() <= min(
            _TRUSTED_ROWS, objective.scale * step / (10 * COST_TOLERANCE)
        )
        origin = np.clip(take, low, high)
        if not trusted:
            low, high = np.maximum(low, origin - _WINDOW), np.minimum(high, origin + _WINDOW)
        extra = objective.size(guesses[0])
        if _nodes(problem, np.flatnonzero(high > low), extra, work) < _FEWEST_NODES:
            break
        origin_value = value_of(problem, objective, origin)
        offsets = _Offsets(problem, origin, low, high, objective.scale)
        counts = offsets.add_counts()
        is_exact = objective.write(offsets.program, counts, problem.counts(origin), guesses)
        outcome = optimize(
            offsets.program,
            budget,
            work=work,
            gap=objective.scale * step / 4,
            cutoff=objective.scale * (cutoff - origin_value),
        )
        found = None if outcome.values is None else offsets.read(outcome.values)
        if found is not None and not problem.allows(found):
            break
        if found is not None:
            take = _better(problem, objective, take, found)
        settled = outcome.finished and (found is None or is_exact(problem.counts(found)))
        if not trusted:
            budget.past_precision |= settled
        elif settled:
            return take, _value_if_allowed(problem, objective, take) - step / 2
        else:
            bound = max(bound, origin_value + outcome.bound / objective.scale - step / 2)
        if found is None or settled or not outcome.finished:
            break
        guesses.append(problem.counts(found).astype(float))
        work *= _REWRITE_WORK
    return take, bound


def polish(
    problem: ChoiceProblem,
    objective: Objective,
    take: IntArray,
    guide: Relaxation,
    budget: Budget,
    work: float,
) -> IntArray:
    """Look near `take` for a choice with about the counts of the relaxation `guide`.

    Only the most promising sets may move, and each count is charged as if it alone had
    left its aim. That program is far smaller than a proof's, and proves nothing. Returns
    the better of its solution and `take`.
    """
    apart = np.abs(guide.iterate.take - take)
    margins = guide.certificate.margins(take, problem.capacity)
    order = np.lexsort((margins, -apart.round(1)))
    movable = order[: np.count_nonzero(apart.round(1)) + _POLISH_SETS]
    if _nodes(problem, movable, (0, 0), work) < _FEWEST_NODES:
        return take
    low, high = take.copy(), take.copy()
    low[movable] = np.maximum(take - _WINDOW, 0)[movable]
    high[movable] = np.minimum(take + _WINDOW, problem.capacity)[movable]

    offsets = _Offsets(problem, take, low, high, objective.scale)
    counts = np.rint(guide.iterate.counts).astype(np.int64)
    program, aims = offsets.program, counts - problem.counts(take)
    charges = objective.scale * np.column_stack(objective.marginals(counts))
    for label, aim in enumerate(aims):
        over, under = program.add(0, math.inf, charges[label])
        offsets.equate(label, (over, under), (1, -1), aim)
    step = objective.resolution(value_of(problem, objective, take))
    outcome = optimize(program, budget, work=work, gap=objective.scale * step / 2)
    if outcome.values is None:
        return take
    return _better(problem, objective, take, offsets.read(outcome.values))


def value_of(problem: ChoiceProblem, objective: Objective, take: IntArray) -> float:
    """Return the objective of the label counts, plus the costs of the rows."""
    return float(objective.value(problem.counts(take))) + problem.cost(take)


def _value_if_allowed(problem: ChoiceProblem, objective: Objective, take: IntArray) -> float:
    return value_of(problem, objective, take) if problem.allows(take) else math.inf


def _better(
    problem: ChoiceProblem, objective: Objective, take: IntArray, found: IntArray
) -> IntArray:
    return min(take, found, key=partial(_value_if_allowed, problem, objective))


def _nodes(problem: ChoiceProblem, movable: IntArray, extra: tuple[int, int], work: float) -> int:
    """Estimate the nodes that a program affords, before the cost of writing it.

    `extra` holds the rows and the coefficients that the objective adds.
    """
    n_entries = int(np.diff(problem.effects.indptr)[movable].sum())
    n_rows = 1 + problem.effects.shape[1] + extra[0]
    n_coefficients = n_entries + 2 * len(movable) + 2 * problem.n_labels + extra[1]
    return affordable_nodes(n_rows, n_coefficients, work)


class _Offsets:
    """The choices from `low` to `high`, as a program in offsets from `origin`.

    Attributes
    ----------
    program : Program
        Has the rows for k and the limits, and the costs of the sets times `scale`.
    """

    def __init__(
        self, problem: ChoiceProblem, origin: IntArray, low: IntArray, high: IntArray, scale: float
    ) -> None:
        self.origin, self.undecided = origin, np.flatnonzero(high > low)
        self.program = program = Program()
        below, above = (low - origin)[self.undecided], (high - origin)[self.undecided]
        rows = program.add(below, above, scale * problem.costs[self.undecided], integer=True)
        program.require(rows, np.ones(len(rows)), "=", problem.k - origin.sum())

        self._by_label = problem.sets[self.undecided].T.tocsr()
        self._count_spans = self._by_label @ below, self._by_label @ above

        limits, totals = problem.limits, problem.limits.totals(origin)
        by_limit = limits.matrix[self.undecided].T.tocsr()
        reach = abs(by_limit) @ np.maximum(-below, above)
        for limit, total in enumerate(totals):
            entries = slice(by_limit.indptr[limit], by_limit.indptr[limit + 1])
            sets, amounts = by_limit.indices[entries], by_limit.data[entries]
            if not len(sets):  # no undecided set can mend this limit, but CBC needs a term
                sets = amounts = np.zeros(1)
            if total - reach[limit] < limits.low[limit]:
                program.require(sets, amounts, ">", limits.low[limit] - total)
            if total + reach[limit] > limits.high[limit]:
                program.require(sets, amounts, "<", limits.high[limit] - total)

    def add_counts(self) -> range:
        """Add a variable for the offset of each label's count."""
        counts = self.program.add(*self._count_spans, integer=True)
        for label, count in enumerate(counts):
            self.equate(label, [count], [1], 0)
        return counts

    def equate(
        self, label: int, variables: Sequence[int], factors: Sequence[int], constant: int
    ) -> None:
        """Require the offset of a label's count to be ``factors @ variables + constant``."""
        holders = self._by_label.indices[slice(*self._by_label.indptr[label : label + 2])]
        self.program.require(
            (*variables, *holders), (*factors, *[-1] * len(holders)), "=", -constant
        )

    def read(self, values: FloatArray) -> IntArray:
        """Return the choice that a solution of the program stands for."""
        take = self.origin.copy()
        take[self.undecided] += np.rint(values[: len(self.undecided)]).astype(np.int64)
        return take
