"""Round in stages, solving the relaxation again to make up for each stage's errors."""

import math
from dataclasses import replace

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._problem import Problem, label_range
from skfair_sampling.coverage._relaxation import Relaxation, relax

_STAGES = 40
_SHARE = 0.2  # of the fractional rows, rounded up in each stage


def dive(
    problem: Problem, relaxation: Relaxation, budget: Budget, rng: np.random.Generator, work: float
) -> FloatArray:
    """Return a solution with few fractions left."""
    objective, relaxed, _ = relaxation
    stages = min(_STAGES, math.ceil(work / (50 * problem.sets.nnz)))
    fixed = np.zeros_like(problem.capacity)
    take = relaxed.take.copy()
    for _ in range(stages):
        whole = np.maximum(np.floor(take + 1e-2).astype(np.int64), fixed)
        parts = take - whole
        if parts.max() < 0.05 or budget.expired():
            break
        room = np.ceil(relaxed.counts - 0.1) - problem.counts(whole)
        chosen = _commit(problem, parts, room, rng)
        # Whole rows mostly stay free, so that later stages have something to trade.
        trial = np.where(whole > fixed + 3, whole - 2, fixed)
        trial[chosen] = whole[chosen] + 1
        rest, free = problem.between(trial, problem.capacity)
        if rest.k <= 0 or label_range(rest.widths, rest.capacity, rest.k)[1] < rest.s:
            break
        fixed = trial
        start = replace(relaxed, take=np.maximum(take - fixed, 0)[free])
        relaxed = relax(rest, objective, budget, work / stages, start).point
        take = fixed.astype(float)
        take[free] += relaxed.take
        budget.report("round", throttle=True, fixed=int(fixed.sum()))
    return take


def _commit(
    problem: Problem, parts: FloatArray, room: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Choose sets to round up: the larger fractions, as far as their labels have room."""
    candidates = np.flatnonzero(parts > 1e-3)
    noise = rng.gumbel(size=len(candidates))  # so that each dive is another
    keys = -20 * np.log(parts[candidates]) - noise
    chosen = candidates[np.argsort(keys)[: int(_SHARE * parts.sum()) + 1]]
    by_label = problem.sets[chosen].tocsc()
    labels = np.repeat(np.arange(problem.n_labels), np.diff(by_label.indptr))
    place = np.arange(by_label.nnz) - by_label.indptr[labels]
    fits = np.ones(len(chosen), dtype=bool)
    fits[by_label.indices[place >= np.maximum(room[labels], 1)]] = False
    return chosen[fits]
