"""Calibrated chances of each class, and of counting in each group's rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.rates import RATES
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.problem import Evidence, RuleProblem

_FLOOR = 1e-3  # added to a probability before its logarithm is taken, since trees give 0


def as_inputs(scores: FloatArray, are_probabilities: bool) -> FloatArray:
    """Return scores as a calibration takes them: on an open scale, and on one from 0 to 1.

    With the second, the calibration can discount the extreme scores of an overfitted model.
    """
    if are_probabilities:
        return np.hstack([np.log(np.maximum(scores, 0) + _FLOOR), scores])
    return np.hstack([scores, expit(scores)])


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


@dataclass(frozen=True)
class Beliefs(Stored):
    """Adds to the evidence what a rule of prices reads.

    ``chances`` has the probability of each class. ``memberships`` has a matrix of shape
    (n_rows, n_groups) for each rate: the probability that the row is in the denominator
    of that group's rate. For a true positive rate, that is the probability of being both
    in the group and of the class.
    """

    are_probabilities: bool
    n_groups: int
    compared: list[tuple[int, str]]
    of_class: Calibration
    # For a blind rule: one of the group, or for each held class, of (is of it, group).
    of_group: dict[int | None, Calibration]

    @classmethod
    def fit(cls, problem: RuleProblem, are_probabilities: bool, inferred: Any) -> Self:
        """Calibrate. `inferred` is the output of a model of the group, if the rule is blind."""
        scores, weights = problem.evidence.scores, problem.known_weights
        group, n_groups = problem.population[:2]
        inputs = as_inputs(scores, are_probabilities)
        of_class = Calibration.fit(inputs, problem.truth, scores.shape[1], weights)
        of_group: dict[int | None, Calibration] = {}
        if inferred is not None:
            both = np.hstack([inputs, inferred])
            if problem.criterion.rates == ("selection_rate",):
                of_group[None] = Calibration.fit(both, group, n_groups, problem.weights)
            else:
                for column in problem.held:
                    cells = n_groups * (problem.truth == column) + group
                    of_group[column] = Calibration.fit(both, cells, 2 * n_groups, weights)
        return cls(are_probabilities, n_groups, problem.compared, of_class, of_group)

    def add_to(self, evidence: Evidence, inferred: Any) -> Evidence:
        """Return the evidence with its chances and memberships."""
        inputs = as_inputs(evidence.scores, self.are_probabilities)
        chances = self.of_class(inputs)
        if evidence.group is None:
            memberships = self._blind(np.hstack([inputs, inferred]))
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
