"""Lower bounds from prices. They hold for any prices, however they were found."""

from dataclasses import dataclass, replace

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.convex import Convex
from skfair_sampling._solver.problem import ChoiceProblem, cheapest, dot

EPS = float(np.finfo(float).eps)
_SUM_DEPTH = 200  # NumPy adds vectors pairwise, fewer than this many terms deep


@dataclass(frozen=True)
class Certificate:
    """A lower bound, and what it costs to depart from the rows that attain it.

    Attributes
    ----------
    bound : float
        No choice has a lower value. It is infinite if there is no choice at all.
    reduced : ndarray of shape (n_sets,)
        The *reduced cost* of each set. If positive, each of its rows that is taken
        lifts the value that far above the bound. If negative, each one left out does.
    prices : ndarray of shape (n_labels,)
        The prices of the labels, which the bound rests on.
    limit_prices : ndarray of shape (n_limits,)
        What each unit between a total and its limit adds: negative for a
        lower limit, positive for an upper one.
    """

    bound: float
    reduced: FloatArray
    prices: FloatArray
    limit_prices: FloatArray

    def confine(self, capacity: IntArray, target: float) -> tuple[IntArray, IntArray]:
        """Return the least and most rows of each set in any choice of value <= `target`."""
        room = max(target - self.bound, 0.0)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            affordable = np.floor(room / np.abs(self.reduced) * (1 + 1e-9))
        reach = np.fmin(affordable, capacity).astype(np.int64)
        low = np.where(self.reduced < 0, capacity - reach, 0)
        return low, np.where(self.reduced > 0, reach, capacity)

    def margins(self, take: IntArray | FloatArray, capacity: IntArray) -> FloatArray:
        """Return what it costs to move each set from `take`: minus infinity if part taken."""
        if_full = np.where(take >= capacity, -self.reduced, -np.inf)
        return np.where(take <= 0, self.reduced, if_full)


def certify(
    problem: ChoiceProblem, objective: Convex, prices: FloatArray, limit_prices: FloatArray
) -> Certificate:
    """Bound the value, given any price for each label and for each limit.

    The objective is at least ``prices @ counts`` plus its slack at those prices.
    """
    linear = certify_linear(problem, prices, limit_prices)
    slack = objective.slack(prices, problem.ceiling)
    return replace(linear, bound=linear.bound + slack)


def certify_linear(
    problem: ChoiceProblem, prices: FloatArray, limit_prices: FloatArray
) -> Certificate:
    """Bound ``prices @ counts`` plus the costs: no k rows cost less than the k cheapest.

    A choice that meets a limit is not made dearer by adding ``price * (total - limit)``,
    with the upper limit for a positive price and the lower one for a negative price.
    """
    sides = np.where(limit_prices > 0, problem.limits.high, problem.limits.low)
    is_open = np.isinf(sides)
    limit_prices, sides = np.where(is_open, 0, limit_prices), np.where(is_open, 0, sides)
    all_prices = np.concatenate([prices, limit_prices])
    row_costs = problem.effects @ all_prices + problem.costs
    take = cheapest(row_costs, problem.capacity, problem.k)
    terms = np.concatenate([prices * problem.base, -limit_prices * sides, [problem.base_cost]])
    bound = float(terms.sum()) + dot(row_costs, take)

    # A sum of m terms is off by at most m eps times the sum of their magnitudes.
    depth = _SUM_DEPTH + int(np.diff(problem.effects.indptr).max())
    magnitude = (
        float(np.abs(terms).sum())
        + dot(np.abs(all_prices), problem.reach)
        + float(np.abs(problem.costs).max()) * problem.k
    )
    dearest_taken = row_costs[take > 0].max(initial=row_costs.min())
    error = 2 * EPS * depth * magnitude
    return Certificate(bound - error, row_costs - dearest_taken, prices, limit_prices)


def refutes(problem: ChoiceProblem, limit_prices: FloatArray) -> bool:
    """Tell whether these prices prove that no choice meets the limits.

    With no costs every choice has the value 0, so a bound above 0 leaves none.
    """
    return certify_linear(problem.costless, np.zeros(0), limit_prices).bound > 0
