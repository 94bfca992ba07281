"""A price on each group's rates, for a rule that is blind or holds several classes.

The most accurate fair decisions solve a linear program. Its dual gives each group's rate
a price, and each row then takes the class whose chance, less the price that the row
expects to pay, is highest (Xian and Zhao, "A Unified Post-Processing Framework for Group
Fairness in Classification", arXiv 2405.04025).

The dual has few variables. It is smoothed by a softmax, and solved by Newton's method.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from scipy import linalg, optimize, sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.problem import Evidence, RuleProblem
from skfair_sampling.classifiers._parity.rates import FEWEST_ROWS

_SOFTNESS = 0.01  # the softmax's temperature, as a probability
_TOLERANCE = 5e-4  # a step that would move no rate by more than this is not taken
_MOST_STEPS = 40
_PATIENCE = 6  # steps that may pass without coming nearer to the solution
_MOST_HALVINGS = 20
# How far a rate is taken to move for a unit of price. It sets how firmly a rate that is
# little trusted has its price held to 0.
_RESPONSE = 0.1
_LEAST_RIDGE = 1e-5


@dataclass(frozen=True)
class Prices(Stored):
    """Give each row the class whose chance, less its expected price, is highest."""

    columns: list[int]  # for each rate, the class that pays its prices
    prices: FloatArray  # (n_rates, n_groups)
    common: float  # what every row pays for the first of `columns`, to set the selection rate

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return self.values(evidence).argmax(axis=0)

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return the chance that would have to pass to the best other class, for a tie."""
        values = self.values(evidence)
        return (values[column] - np.delete(values, column, axis=0).max(axis=0)) / 2

    def values(self, evidence: Evidence) -> FloatArray:
        """Return each class's chance less its price, of shape (n_classes, n_rows)."""
        values = evidence.chances.T.copy()
        values[self.columns[0]] -= self.common
        for column, members, prices in zip(
            self.columns, evidence.memberships, self.prices, strict=True
        ):
            values[column] -= members @ prices
        return values


class PriceSearch:
    """The most accurate `Prices` for any limit on the disparity.

    All groups' rates form one vector, rate by rate, and the share of all rows that is
    selected comes last. The limits are ``matrix @ rates <= bounds``. Each has a multiplier
    of 0 or more, and ``matrix.T @ multipliers`` are the *duals*: a rate's price, times the
    share of all rows that is in its denominator.

    Parameters
    ----------
    problem : RuleProblem
        Its evidence has chances and memberships.
    trust : ndarray of shape (n_groups, n_rates)
        The less a rate is trusted, the more firmly a ridge holds its price to 0.
    """

    def __init__(self, problem: RuleProblem, trust: FloatArray) -> None:
        self.problem, self.weights = problem, problem.weights / problem.weights.sum()
        self.columns = [column for column, _ in problem.compared]
        everyone = np.ones((len(self.weights), 1))
        self.memberships = [*problem.evidence.memberships, everyone]
        self.paying = [*self.columns, self.columns[0]]
        self.shares = np.maximum(
            np.concatenate([self.weights @ m for m in self.memberships]), 1e-12
        )
        sizes = problem.rates(problem.truth).sizes
        self.priced = (sizes >= FEWEST_ROWS).T  # (n_rates, n_groups)
        self.totals = np.maximum(self._by_group(problem.counted), np.finfo(float).tiny)
        doubt = np.append((1 - trust.T) / np.maximum(trust.T, 1e-6), 0)
        self.ridge = (_RESPONSE * doubt + _LEAST_RIDGE) / self.shares
        self.start: dict[bool, FloatArray] = {}  # the last multipliers, with and without a share

    def solve(self, limit: float, selection_rate: float | None = None) -> Prices:
        """Return the best rule whose disparity is within `limit`, or else near it."""
        matrix, bounds = self._limits(limit, selection_rate)
        multipliers = self.start.get(selection_rate is None, np.zeros(len(bounds)))
        duals = matrix.T @ multipliers
        value, picks = self._soft_choice(duals)
        best, nearest, idle = multipliers, np.inf, 0
        for _ in range(_MOST_STEPS if len(bounds) else 0):
            rates, curvature = self._measured(picks), self._curvature(picks)
            wanted = _newton_point(
                matrix, bounds, rates + curvature @ duals, curvature + np.diag(self.ridge)
            )
            move = matrix.T @ wanted - duals
            distance = np.abs(curvature @ move + self.ridge * move).max()
            if distance < nearest:
                best, nearest, idle = multipliers, distance, 0
            idle += 1
            if distance < _TOLERANCE or idle > _PATIENCE:
                break
            # The rule pays by the groups that it infers, but is judged by the true ones.
            # Their difference is taken as fixed for the length of one step.
            bias = rates - self._expected(picks)
            before = value + self._penalty(multipliers, duals, bounds, bias)
            for halvings in range(_MOST_HALVINGS):
                tried = multipliers + (wanted - multipliers) / 2**halvings
                value, picks = self._soft_choice(matrix.T @ tried)
                if value + self._penalty(tried, matrix.T @ tried, bounds, bias) < before:
                    break
            multipliers, duals = tried, matrix.T @ tried
        self.start[selection_rate is None] = best
        return self._rule(matrix.T @ best)

    def _limits(self, limit: float, share: float | None) -> tuple[FloatArray, FloatArray]:
        """Return a row for each ordered pair of groups in each rate, and two for the share."""
        places = np.arange(self.priced.size).reshape(self.priced.shape)
        pairs = [
            pair
            for of_rate, priced in zip(places, self.priced, strict=True)
            for pair in permutations(of_rate[priced], 2)
        ]
        high, low = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        unit = np.eye(len(self.shares))
        if self.problem.criterion.is_ratio:
            matrix, bounds = (1 - limit) * unit[high] - unit[low], np.zeros(len(pairs))
        else:
            matrix, bounds = unit[high] - unit[low], np.full(len(pairs), limit)
        if share is None:
            return matrix, bounds
        return np.vstack([matrix, unit[-1], -unit[-1]]), np.append(bounds, [share, -share])

    def _rule(self, duals: FloatArray) -> Prices:
        prices = duals / self.shares
        return Prices(self.columns, prices[:-1].reshape(self.priced.shape), prices[-1])

    def _soft_choice(self, duals: FloatArray) -> tuple[float, FloatArray]:
        """Return the mean of the rows' best values, and the softmax: (n_classes, n_rows)."""
        values = self._rule(duals).values(self.problem.evidence)
        best = values.max(axis=0)
        odds = np.exp(np.maximum((values - best) / _SOFTNESS, -50))
        total = odds.sum(axis=0)
        return float(self.weights @ (best + _SOFTNESS * np.log(total))), odds / total

    def _penalty(
        self, multipliers: FloatArray, duals: FloatArray, bounds: FloatArray, bias: FloatArray
    ) -> float:
        """Return the terms of the dual objective that do not depend on the rows.

        `bias` is how far the true rates are from those that the rule expects. The class explains
        the other arguments.
        """
        return float(bounds @ multipliers + duals @ (self.ridge * duals / 2 - bias))

    def _expected(self, picks: FloatArray) -> FloatArray:
        """Return the rates by the memberships that the rule believes in."""
        pairs = zip(self.paying, self.memberships, strict=True)
        selected = [(self.weights * picks[column]) @ members for column, members in pairs]
        return np.concatenate(selected) / self.shares

    def _measured(self, picks: FloatArray) -> FloatArray:
        """Return the rates by the rows' true groups and classes."""
        pairs = zip(self.columns, self.problem.counted, strict=True)
        selected = self._by_group([weights * picks[column] for column, weights in pairs])
        return np.append(selected / self.totals, self.weights @ picks[self.columns[0]])

    def _by_group(self, amounts: list[FloatArray]) -> FloatArray:
        """Sum each rate's amounts by the rows' true groups, into (n_rates, n_groups)."""
        group, n_groups = self.problem.population[:2]
        return np.array([np.bincount(group, of_rate, n_groups) for of_rate in amounts])

    def _curvature(self, picks: FloatArray) -> FloatArray:
        """Return how fast each expected rate falls with each dual."""
        # Only the rows that are in doubt between two classes respond.
        rows = np.flatnonzero(picks.max(axis=0) < 1 - 1e-6)
        picks, weights = picks[:, rows], self.weights[rows] / _SOFTNESS
        members = np.hstack([_dense(matrix[rows]) for matrix in self.memberships]) / self.shares
        paying = np.repeat(self.paying, [matrix.shape[1] for matrix in self.memberships])
        picked = members * picks[paying].T
        # The softmax's derivative is diag(p) - p p'.
        same_class = paying[:, None] == paying
        return same_class * (picked.T * weights @ members) - picked.T * weights @ picked


def _dense(matrix: Any) -> FloatArray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _newton_point(
    matrix: FloatArray, bounds: FloatArray, free: FloatArray, curvature: FloatArray
) -> FloatArray:
    """Return the best multipliers, were the rates ``free - curvature @ duals``.

    That is a problem of least distance, which one non-negative least squares solves
    (Lawson and Hanson, "Solving Least Squares Problems", chapter 23).
    """
    excess = matrix @ free - bounds
    system = np.vstack([linalg.cholesky(curvature) @ matrix.T, excess])
    found, _ = optimize.nnls(system, np.eye(len(system))[-1], maxiter=30 * len(excess))
    return found / (1 - excess @ found)
