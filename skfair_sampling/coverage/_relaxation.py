"""The linear relaxation, by a restarted primal-dual iteration.

The step is Chambolle and Pock's (2011). The reflection, the Halpern averaging and the
restarts follow Lu and Yang (2024, arXiv:2407.16144). Between restarts only a working
set of label sets moves, which makes each step both cheaper and longer.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._bound import Certificate, certify
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._objective import Convex
from skfair_sampling.coverage._problem import Problem, dot

_STEP_OVERHEAD = 25_000  # a step's fixed cost, in matrix entries


@dataclass(frozen=True)
class Relaxed:
    """A fractional solution and its prices."""

    take: FloatArray
    counts: FloatArray  # as the objective sees them, with exact ties
    prices: FloatArray
    reward: float  # the price of the constraint s
    weight: float  # the scale of prices relative to that of `take`


class Relaxation(NamedTuple):
    """The last iterate for an objective, and the best certificate met on the way."""

    objective: Convex
    point: Relaxed
    certificate: Certificate


def relax(
    problem: Problem,
    objective: Convex,
    budget: Budget,
    work: float,
    start: Relaxed | None = None,
    cutoff: float = math.inf,
) -> Relaxation:
    """Iterate until the bound converges or passes `cutoff`, or `work` is spent."""
    state = start or _initial(problem, objective)
    best = latest = certify(problem, objective, state.prices, state.reward)
    steps_done = 0
    while work > 0 and not budget.expired():
        working = _working_set(problem, state.take, latest.reduced)
        previous = state
        longest = min(1000, max(40, steps_done // 2))
        state, steps, entries = _iterate(problem, objective, state, working, longest)
        state = _reweigh(problem, previous, state)
        steps_done += steps
        work -= (steps + 20) * (entries + _STEP_OVERHEAD) + 10 * problem.sets.nnz
        latest = certify(problem, objective, state.prices, state.reward)
        best = max(best, latest, key=lambda certificate: certificate.bound)
        budget.report("relax", throttle=True, bound=best.bound)
        missing = max(problem.s - dot(problem.widths, state.take), 0)
        value = objective.value(problem.base + problem.sets.T @ state.take)
        error = abs(value - best.bound) + state.reward * missing
        if best.bound > cutoff or (missing < 0.01 and error < objective.precision(value)):
            break
    return Relaxation(objective, state, best)


def _initial(problem: Problem, objective: Convex) -> Relaxed:
    """Start from a share of every set, priced by the objective's slopes there."""
    take = problem.capacity * (problem.k / problem.capacity.sum())
    counts = problem.base + problem.sets.T @ take
    up, down = objective.marginals(np.rint(counts).astype(np.int64))
    prices = (up - down) / 2
    size = dot(take, take / _step_sizes(problem))
    weight = math.sqrt(max(dot(up, up), dot(down, down)) / size)
    return Relaxed(take, counts, prices, 0.0, weight)


def _step_sizes(problem: Problem) -> FloatArray:
    """Let large sets of rows move faster, and sets of many labels slower."""
    return np.sqrt(problem.capacity) / np.maximum(problem.widths, 1)


def _working_set(problem: Problem, take: FloatArray, reduced: FloatArray) -> IntArray:
    """Return the sets that are part taken or mispriced, and those nearest to it."""
    margin = np.where(take <= 0, reduced, np.where(take >= problem.capacity, -reduced, 0))
    size = np.count_nonzero(margin <= 0) + 400 + 2 * problem.n_labels
    if size >= len(take):
        return np.arange(len(take))
    return np.flatnonzero(margin <= np.partition(margin, size)[size])


def _iterate(
    problem: Problem, objective: Convex, state: Relaxed, working: IntArray, longest: int
) -> tuple[Relaxed, int, int]:
    """Run until a restart is due. Also returns the steps, and the cost of each."""
    take = state.take.copy()
    take[working] = 0
    base = problem.base + problem.sets.T @ take
    k = problem.k - take.sum()
    capacity = problem.capacity[working].astype(float)
    sizes = _step_sizes(problem)[working]
    sets = problem.sets[working]

    # s is one more column, centred (the rows sum to k) and as strong as the rest.
    widths = problem.widths[working]
    mean = dot(widths, sizes) / sizes.sum()
    norm = _operator_norm(sets, sizes)
    gain = 0.5 * norm / max(math.sqrt(dot(sizes, (widths - mean) ** 2)), 0.1)
    s = gain * (problem.s - dot(problem.widths, take) - mean * k)
    side = gain * (widths - mean)
    transposed = sets.T.tocsr()
    step = 0.95 / (norm * math.sqrt(1.25))
    tau, sigma = sizes * step / state.weight, step * state.weight

    t = t0 = state.take[working]
    w = w0 = state.prices
    mu = mu0 = state.reward / gain
    shift = first = 0.0
    previous = math.inf
    for done in range(1, longest + 1):
        t1, shift = _project(t - tau * (sets @ w - mu * side), tau, capacity, k, shift)
        ahead = 2 * t1 - t
        point = w / sigma + base + transposed @ ahead
        counts = objective.prox(point, 1 / sigma)
        w1 = sigma * (point - counts)
        mu1 = max(mu + sigma * (s - dot(side, ahead)), 0.0)
        if done == 1 or done % 10 == 0:
            moved = dot(t1 - t, (t1 - t) / tau) + (dot(w1 - w, w1 - w) + (mu1 - mu) ** 2) / sigma
            first = first or moved
            if done > 10 and (moved <= 0.04 * first or previous < moved <= 0.64 * first):
                break
            previous = moved
        pull = 1 / (done + 1)
        t = ahead + pull * (t0 - ahead)
        w = (1 - pull) * (2 * w1 - w) + pull * w0
        mu = (1 - pull) * (2 * mu1 - mu) + pull * mu0
    take[working] = t1
    entries = sets.nnz + 8 * len(working) + 20 * problem.n_labels
    return Relaxed(take, counts, w1, mu1 * gain, state.weight), done, entries


def _project(
    point: FloatArray, rates: FloatArray, capacity: FloatArray, k: float, shift: float
) -> tuple[FloatArray, float]:
    """Shift `point` until, clipped to the capacities, it sums to k.

    Newton's method from the last step's shift, kept inside a shrinking bracket.
    """
    low, high = -math.inf, math.inf
    for _ in range(100):
        shifted = point + shift * rates
        clipped = np.minimum(np.maximum(shifted, 0), capacity)
        missing = k - np.add.reduce(clipped)
        if abs(missing) <= 1e-9 + 1e-13 * k:
            break
        low, high = (shift, high) if missing > 0 else (low, shift)
        slope = dot(rates, clipped == shifted)
        shift = shift + missing / slope if slope else math.nan
        if not low < shift < high:
            low = max(low, float((-point / rates).min()))
            high = min(high, float(((capacity - point) / rates).max()))
            shift = (low + high) / 2
    return clipped, shift


def _operator_norm(sets: sparse.csr_array, sizes: FloatArray) -> float:
    """Estimate how far counts move for a unit move that keeps the number of rows."""
    vector = np.random.default_rng(0).random(sets.shape[1]) - 0.5
    transposed, total = sets.T, sizes.sum()
    length = 1.0
    for _ in range(15):
        costs = sets @ vector
        vector = transposed @ (sizes * (costs - dot(sizes, costs) / total))
        length = math.sqrt(dot(vector, vector))
        if length < 1e-9:
            return 1.0
        vector /= length
    return 1.03 * math.sqrt(length)


def _reweigh(problem: Problem, before: Relaxed, after: Relaxed) -> Relaxed:
    """Rescale the steps so that prices and rows have equally far to go."""
    rows, prices = after.take - before.take, after.prices - before.prices
    by_rows = dot(rows, rows / _step_sizes(problem))
    by_prices = dot(prices, prices) + (after.reward - before.reward) ** 2
    ratio = math.sqrt((by_prices + 1e-30) / (by_rows + 1e-30)) / after.weight
    return replace(after, weight=after.weight * min(max(math.sqrt(ratio), 0.3), 3))
