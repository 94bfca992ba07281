"""A price on each group's rates: the fair rule that is blind, or constrains several classes.

The most accurate fair decisions solve a linear program. Its dual gives each group's rate
a price, and each row then takes the class whose chance, less the price that the row
expects to pay, is highest (Xian and Zhao, "A Unified Post-Processing Framework for Group
Fairness in Classification", arXiv 2405.04025).

The dual has few variables. It is smoothed by a softmax, and solved by Newton's method. The
chances, and the probabilities of the groups, are calibrated at the end of this module.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.rates import RATES
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._criteria import FEWEST_ROWS
from skfair_sampling.classifiers._group_thresholds import Evidence, RuleProblem

_SOFTNESS = 0.01  # the softmax's temperature, as a probability
_TOLERANCE = 5e-4  # a step that would move no rate by more than this is not taken
_MOST_STEPS = 40
_PATIENCE = 6  # steps that may pass without coming nearer to the solution
_MOST_HALVINGS = 20
# How far a rate is taken to move for a unit of price. It sets how firmly a rate that is
# little trusted has its price held to 0.
_RESPONSE = 0.1
_LEAST_RIDGE = 1e-5
_FLOOR = 1e-3  # added to a probability before its logarithm is taken, since trees give 0


@dataclass(frozen=True)
class Prices(Stored):
    """Give each row the class whose chance, less its expected price, is highest."""

    columns: list[int]  # for each rate, the class that pays its prices
    prices: FloatArray  # (n_rates, n_groups)
    common: dict[int, float]  # what every row pays for a class, to set that class's share

    def __setstate__(self, state: dict[str, Any]) -> None:
        if not isinstance(state["common"], dict):  # before 3.0.0, only one class had a share
            state = state | {"common": {state["columns"][0]: state["common"]}}
        super().__setstate__(state)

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
        for column, price in self.common.items():
            values[column] -= price
        for column, members, prices in zip(
            self.columns, evidence.memberships, self.prices, strict=True
        ):
            values[column] -= members @ prices
        return values


class PriceSearch:
    """Finds the most accurate `Prices` for any limit on the disparity.

    All groups' rates form one vector, rate by rate, and the classes' shares of all rows come
    last. The limits are ``matrix @ rates <= bounds``. Each has a multiplier of 0 or more, and
    ``matrix.T @ multipliers`` are the *duals*: a rate's price, times the share of all rows that
    is in its denominator.

    Parameters
    ----------
    problem : RuleProblem
        Its evidence has chances and memberships.
    levels, trust
        As `Rates` gives them. The less a rate is trusted, the more firmly a ridge holds its price
        to that of like groups, or to 0.
    """

    def __init__(self, problem: RuleProblem, levels: list[IntArray], trust: FloatArray) -> None:
        self.problem, self.weights = problem, problem.weights / problem.weights.sum()
        self.columns = [column for column, _ in problem.compared]
        n_classes = problem.evidence.chances.shape[1]
        # The classes whose shares can be set. Of two classes, one stands for both.
        self.settable = problem.constrained if n_classes == 2 else list(range(n_classes))
        everyone = [np.ones((len(self.weights), 1))] * len(self.settable)
        self.memberships = [*problem.evidence.memberships, *everyone]
        self.paying = [*self.columns, *self.settable]
        masses = [np.maximum(self.weights @ members, 1e-12) for members in self.memberships]
        self.masses = np.concatenate(masses)  # the share of all rows in each denominator
        self.totals = np.maximum(problem.by_group(problem.counted), np.finfo(float).tiny)
        # A small group still pays a price if it has enough like ones, such as those of its sex.
        sizes, coarsest = problem.rates(problem.truth).sizes.T, levels[0]
        alike = np.array([np.bincount(coarsest, of_rate)[coarsest] for of_rate in sizes])
        self.priced = (sizes > 0) & (alike >= FEWEST_ROWS)  # (n_rates, n_groups)
        ridges = [_ridge(masses[rate], levels, trust[..., rate]) for rate in range(len(sizes))]
        self.ridge = linalg.block_diag(*ridges, _LEAST_RIDGE * np.eye(len(self.settable)))
        self.start: dict[int, FloatArray] = {}  # the last multipliers, by the number of limits

    def solve(self, limit: float, shares: dict[int, float], *, is_firm: bool = True) -> Prices:
        """Return the best rule whose disparity is within `limit`, or else near it.

        `shares` is as in `CutoffSearch.solve`. Prices can always meet it, so it is always firm.
        """
        matrix, bounds = self._limits(limit, shares)
        multipliers = self.start.get(len(bounds), np.zeros(len(bounds)))
        duals = matrix.T @ multipliers
        value, picks = self._soft_choice(duals)
        best, nearest, idle = multipliers, np.inf, 0
        for _ in range(_MOST_STEPS if len(bounds) else 0):
            rates, curvature = self._measured(picks), self._curvature(picks)
            hessian = curvature + self.ridge
            wanted = _newton_point(matrix, bounds, rates + curvature @ duals, hessian)
            distance = np.abs(hessian @ (matrix.T @ wanted - duals)).max()
            if distance < nearest:
                best, nearest, idle = multipliers, distance, 0
            idle += 1
            if distance < _TOLERANCE or idle > _PATIENCE:
                break
            # The rule pays by the groups that it infers, but is judged by the true ones.
            # Their difference is taken as fixed for the length of one step.
            bias = rates - self._expected(picks)
            before = value + bounds @ multipliers + duals @ (self.ridge @ duals / 2 - bias)
            for halvings in range(_MOST_HALVINGS):
                tried = multipliers + (wanted - multipliers) / 2**halvings
                duals = matrix.T @ tried
                value, picks = self._soft_choice(duals)
                if value + bounds @ tried + duals @ (self.ridge @ duals / 2 - bias) < before:
                    break
            multipliers = tried
        self.start[len(bounds)] = best
        return self._rule(matrix.T @ best)

    def _limits(self, limit: float, shares: dict[int, float]) -> tuple[FloatArray, FloatArray]:
        """Return a row for each ordered pair of groups in each rate, and two for each share."""
        places = np.arange(self.priced.size).reshape(self.priced.shape)
        pairs = [
            pair
            for of_rate, priced in zip(places, self.priced, strict=True)
            for pair in permutations(of_rate[priced], 2)
        ]
        high, low = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        unit = np.eye(len(self.masses))
        if self.problem.criterion.is_ratio:
            matrix, bounds = (1 - limit) * unit[high] - unit[low], np.zeros(len(pairs))
        else:
            matrix, bounds = unit[high] - unit[low], np.full(len(pairs), limit)
        for column, row in zip(self.settable, unit[self.priced.size :], strict=True):
            if column in shares:
                matrix = np.vstack([matrix, row, -row])
                bounds = np.append(bounds, [shares[column], -shares[column]])
        return matrix, bounds

    def _rule(self, duals: FloatArray) -> Prices:
        of_groups, of_all = np.split(duals / self.masses, [self.priced.size])
        common = dict(zip(self.settable, of_all.tolist(), strict=True))
        return Prices(self.columns, of_groups.reshape(self.priced.shape), common)

    def _soft_choice(self, duals: FloatArray) -> tuple[float, FloatArray]:
        """Return the mean of the rows' best values, and the softmax: (n_classes, n_rows)."""
        values = self._rule(duals).values(self.problem.evidence)
        best = values.max(axis=0)
        odds = np.exp(np.maximum((values - best) / _SOFTNESS, -50))
        total = odds.sum(axis=0)
        return float(self.weights @ (best + _SOFTNESS * np.log(total))), odds / total

    def _expected(self, picks: FloatArray) -> FloatArray:
        """Return the rates by the memberships that the rule believes in."""
        pairs = zip(self.paying, self.memberships, strict=True)
        selected = [(self.weights * picks[column]) @ members for column, members in pairs]
        return np.concatenate(selected) / self.masses

    def _measured(self, picks: FloatArray) -> FloatArray:
        """Return the rates by the rows' true groups and classes."""
        pairs = zip(self.columns, self.problem.counted, strict=True)
        selected = self.problem.by_group([weights * picks[column] for column, weights in pairs])
        return np.append(selected / self.totals, picks[self.settable] @ self.weights)

    def _curvature(self, picks: FloatArray) -> FloatArray:
        """Return how fast each expected rate falls with each dual."""
        # Only the rows that are in doubt between two classes respond.
        rows = np.flatnonzero(picks.max(axis=0) < 1 - 1e-6)
        picks, weights = picks[:, rows], self.weights[rows] / _SOFTNESS
        parts: list[Any] = [matrix[rows] for matrix in self.memberships]
        members = np.hstack([p.toarray() if sparse.issparse(p) else p for p in parts]) / self.masses
        paying = np.repeat(self.paying, [matrix.shape[1] for matrix in parts])
        picked = members * picks[paying].T
        # The softmax's derivative is diag(p) - p p'.
        same_class = paying[:, None] == paying
        return same_class * (picked.T * weights @ members) - picked.T * weights @ picked


def _ridge(masses: FloatArray, levels: list[IntArray], trust: FloatArray) -> FloatArray:
    """Return the matrix of the quadratic penalty on one rate's duals.

    A group's price is a sum of one term for each of the `levels`, such as one for its sex and one
    of its own. Each term may vary as much as its level is trusted. The penalty is the inverse of
    the covariance that results, which is worked out in units of the square roots of the `masses`.
    """
    scale, covariance = np.sqrt(np.outer(masses, masses)), np.zeros((len(masses), len(masses)))
    for codes, trusted in zip(levels, trust, strict=True):
        firmness = _RESPONSE * (1 - trusted) / np.maximum(trusted, 1e-6) + _LEAST_RIDGE
        covariance += (codes[:, None] == codes) / (firmness * np.bincount(codes, masses)[codes])
    inverse = np.linalg.inv(covariance * scale) / scale
    return (inverse + inverse.T) / 2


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


@dataclass(frozen=True)
class Beliefs(Stored):
    """Adds to the evidence the calibrated probabilities that a rule of prices reads.

    ``chances`` has the probability of each class. ``memberships`` has a matrix of shape
    (n_rows, n_groups) for each rate: the probability that the row is in the denominator
    of that group's rate. For a true positive rate, that is the probability of being both
    in the group and of the class.
    """

    are_probabilities: bool
    n_groups: int
    compared: list[tuple[int, str]]
    of_class: "Calibration"
    # For a blind rule: one of the group, or for each constrained class, of (is of it, group).
    of_group: dict[int | None, "Calibration"]

    @classmethod
    def fit(cls, problem: RuleProblem, are_probabilities: bool) -> Self:
        """Calibrate on the rows of a problem."""
        evidence, weights = problem.evidence, problem.known_weights
        group, n_groups = problem.sample.group, problem.sample.n_groups
        inputs = as_inputs(evidence.scores, are_probabilities)
        of_class = Calibration.fit(inputs, problem.truth, evidence.scores.shape[1], weights)
        of_group: dict[int | None, Calibration] = {}
        if evidence.group is None:
            both = np.hstack([inputs, evidence.inferred])
            if problem.criterion.rates == ("selection_rate",):
                of_group[None] = Calibration.fit(both, group, n_groups, problem.weights)
            else:
                for column in problem.constrained:
                    cells = n_groups * (problem.truth == column) + group
                    of_group[column] = Calibration.fit(both, cells, 2 * n_groups, weights)
        return cls(are_probabilities, n_groups, problem.compared, of_class, of_group)

    def add_to(self, evidence: Evidence) -> Evidence:
        """Return the evidence with its chances and memberships."""
        inputs = as_inputs(evidence.scores, self.are_probabilities)
        chances = self.of_class(inputs)
        if evidence.group is None:
            memberships = self._blind(np.hstack([inputs, evidence.inferred]))
        else:
            memberships = self._known(evidence.group, chances)
        return evidence._replace(chances=chances, memberships=memberships)

    def _blind(self, inputs: FloatArray) -> list[Any]:
        found = {key: calibration(inputs) for key, calibration in self.of_group.items()}
        if None in found:
            return [found[None]] * len(self.compared)
        return [np.hsplit(found[c], 2)[name == "true_positive_rate"] for c, name in self.compared]

    def _known(self, group: IntArray, chances: FloatArray) -> list[Any]:
        places, shape = (group, np.arange(len(group) + 1)), (len(group), self.n_groups)
        memberships = []
        for column, name in self.compared:
            if_not, if_so = RATES[name].takes(np.array([False, True]))
            counts = if_so * chances[:, column] + if_not * (1 - chances[:, column])
            memberships.append(sparse.csr_array((counts, *places), shape))
        return memberships


@dataclass(frozen=True)
class Calibration(Stored):
    """A multinomial logistic regression on a few scores."""

    slopes: FloatArray  # (n_scores, n_classes)
    intercepts: FloatArray  # (n_classes,); -inf for a class that no row has

    @classmethod
    def fit(cls, inputs: FloatArray, truth: IntArray, n_classes: int, weights: FloatArray) -> Self:
        """Fit to `inputs` of shape (n_rows, n_scores), and the classes `truth`, below `n_classes`.

        Rows whose `weights` are 0 are left out.
        """
        slopes, intercepts = np.zeros((inputs.shape[1], n_classes)), np.full(n_classes, -np.inf)
        present = np.unique(truth[weights > 0])
        intercepts[present if len(present) else 0] = 0
        if len(present) > 1:
            mean, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
            model = LogisticRegression(max_iter=1000)
            rows = weights > 0
            model.fit(
                (inputs[rows] - mean) / scale, truth[rows], weights[rows] / weights[rows].mean()
            )
            fitted = present[-len(model.coef_) :]  # of two classes, only the second has slopes
            slopes[:, fitted] = (model.coef_ / scale).T
            intercepts[fitted] = model.intercept_ - mean @ slopes[:, fitted]
        return cls(slopes, intercepts)

    def __call__(self, inputs: FloatArray) -> FloatArray:
        """Return the probabilities, of shape (n_rows, n_classes)."""
        return softmax(inputs @ self.slopes + self.intercepts, axis=1)


def as_inputs(scores: FloatArray, are_probabilities: bool) -> FloatArray:
    """Return scores as a calibration takes them: on an open scale, and on one from 0 to 1.

    With the second, the calibration can discount the extreme scores of an overfitted model.
    """
    if are_probabilities:
        return np.hstack([np.log(np.maximum(scores, 0) + _FLOOR), scores])
    return np.hstack([scores, expit(scores)])
