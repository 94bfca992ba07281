"""Lower bounds from prices. They hold for any prices, however they were found."""

from dataclasses import dataclass

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._objective import Convex
from skfair_sampling.coverage._problem import Problem, cheapest, dot

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Certificate:
    """A bound, and what it costs to depart from the rows that attain it."""

    bound: float
    reduced: FloatArray  # the cost of one more row of each set; negative if all are in

    def confine(self, capacity: IntArray, target: float) -> tuple[IntArray, IntArray]:
        """Return limits on `take` that hold for every solution of value <= `target`."""
        room = max(target - self.bound, 0.0)
        rows = np.floor(room / np.maximum(np.abs(self.reduced), 1e-100) * (1 + 1e-9))
        reach = np.where(self.reduced == 0, capacity, np.minimum(rows, capacity))
        reach = reach.astype(np.int64)
        low = np.where(self.reduced < 0, capacity - reach, 0)
        return low, np.where(self.reduced > 0, reach, capacity)


def certify(problem: Problem, objective: Convex, prices: FloatArray, reward: float) -> Certificate:
    """Bound the objective, given a price for each label and a `reward` >= 0 for s.

    The objective is at least ``prices @ counts`` plus the objective's slack.
    """
    linear = certify_linear(problem, prices, reward)
    slack = objective.slack(prices, problem.ceiling)
    return Certificate(linear.bound + slack, linear.reduced)


def certify_linear(problem: Problem, prices: FloatArray, reward: float) -> Certificate:
    """Bound ``prices @ counts``: no k rows cost less than the k cheapest."""
    reward = max(reward, 0.0)
    costs = problem.sets @ (prices - reward)
    take = cheapest(costs, problem.capacity, problem.k)
    bound = dot(prices, problem.base) + reward * problem.s + dot(costs, take)
    threshold = costs[take > 0].max(initial=costs.min())
    return Certificate(bound - _rounding_error(problem, prices, reward), costs - threshold)


def _rounding_error(problem: Problem, prices: FloatArray, reward: float) -> float:
    """Overestimate the floating-point error of a bound, so none rounds up too far.

    A sum of m terms is off by at most m eps times the sum of their magnitudes. A row's
    cost has as many terms as the row has labels, and NumPy adds vectors pairwise,
    under 200 terms deep.
    """
    depth = 200 + int(problem.widths.max())
    magnitude = dot(np.abs(prices) + reward, problem.ceiling) + reward * abs(problem.s)
    return 2 * _EPS * depth * magnitude
