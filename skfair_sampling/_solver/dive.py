"""Round in stages, solving the relaxation again to make up for each stage's errors."""

import math
from dataclasses import replace

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.problem import ChoiceProblem
from skfair_sampling._solver.relaxation import Relaxation, relax

_MOST_STAGES = 40
_STAGE_WORK, _PASSES_PER_STAGE = 3e6, 20  # the least that is worth a stage: a sum, and passes
_SHARE = 0.2  # of the fractional rows, rounded up in each stage
_NEARLY_WHOLE = 0.01  # a fraction this far below a whole number is taken for it
_LEAST_FRACTION = 0.05  # the dive ends when no fraction is above this
_COUNT_NOISE = 0.1  # a count this far above a whole number leaves no room for another row
_LOOSE_ROWS = 2  # of a set's whole rows stay undecided, for later stages to trade
_PREFERENCE = 20  # how strongly chance favours the larger fractions


def dive(
    problem: ChoiceProblem,
    relaxation: Relaxation,
    budget: Budget,
    rng: np.random.Generator,
    work: float,
    cutoff: float = math.inf,
) -> FloatArray:
    """Return rows of each set with few fractions left, for `round_take` to finish.

    Each stage fixes a least number of rows for some sets, and relaxes what is left. The
    dive ends early when `work` is spent, or when what is fixed leads above `cutoff`.

    Parameters
    ----------
    problem : ChoiceProblem
    relaxation : Relaxation
        Where to start. Its objective is the one that each stage relaxes.
    budget : Budget
    rng : Generator
        Chooses the sets to round up.
    work : float
        For all the stages, in matrix entries touched.
    cutoff : float
        A value that is not worth reaching.
    """
    objective, iterate = relaxation.objective, relaxation.iterate
    stages = int(min(_MOST_STAGES, work / (_STAGE_WORK + _PASSES_PER_STAGE * problem.effects.nnz)))
    fixed = np.zeros_like(problem.capacity)
    take = iterate.take
    for _ in range(stages):
        whole = np.maximum(np.floor(take + _NEARLY_WHOLE).astype(np.int64), fixed)
        fractions = take - whole
        if fractions.max() < _LEAST_FRACTION or budget.expired():
            break
        tops = np.append(np.ceil(iterate.counts - _COUNT_NOISE) - problem.base, problem.limits.high)
        raised = _choose(problem, fractions, tops - problem.effects.T @ whole, rng)
        fixed = np.where(whole > fixed + _LOOSE_ROWS + 1, whole - _LOOSE_ROWS, fixed)
        fixed[raised] = whole[raised] + 1
        rest, undecided = problem.between(fixed, problem.capacity)
        if rest.k <= 0:
            break
        start = replace(iterate, take=np.maximum(take - fixed, 0)[undecided])
        relaxed = relax(rest, objective, budget, work / stages, start, cutoff)
        if relaxed.certificate.bound >= cutoff:
            break
        iterate = relaxed.iterate
        take = fixed.astype(float)
        take[undecided] += iterate.take
        budget.report("dive", throttle=True, fixed=int(fixed.sum()))
    return take


def _choose(
    problem: ChoiceProblem, fractions: FloatArray, room: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Choose sets to round up: the larger fractions, as far as their labels have room.

    `room` says how many more rows fit in each column of the problem's effects.
    """
    candidates = np.flatnonzero(fractions > _NEARLY_WHOLE / 10)
    keys = -_PREFERENCE * np.log(fractions[candidates]) - rng.gumbel(size=len(candidates))
    chosen = candidates[np.argsort(keys)[: int(_SHARE * fractions.sum()) + 1]]
    by_column = problem.effects[chosen].tocsc()
    columns = np.repeat(np.arange(len(room)), np.diff(by_column.indptr))
    place = np.arange(by_column.nnz) - by_column.indptr[columns]  # in its column's queue
    fits = np.ones(len(chosen), dtype=bool)
    fits[by_column.indices[place >= np.maximum(room[columns], 1)]] = False
    return chosen[fits]
