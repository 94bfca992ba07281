"""Carry a rule over from the folds' models, which it is tuned on, to the final model.

The final model's scores are spread a little differently from theirs, and a tree's take
other values altogether. Its scores of its own training rows show that, but are flattered
by its having seen the rows. So they count for as much as the model is free of overfitting.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.classifiers._fair.rules.cutoffs import lead_of
from skfair_sampling.classifiers._fair.rules.problem import Evidence, RuleProblem
from skfair_sampling.classifiers._parity.criterion import Criterion

# The scores count for nothing if seeing the rows takes away this share of the ranking errors.
# Rates that depend on the rows' classes are flattered sooner than selection rates.
_OVERFITTED, _OVERFITTED_BY_CLASS = 0.8, 0.4
_LARGE_TIE = 0.05  # the share of rows with one score, from which the scores are coarse
# A real shift in a rate is at least this large, and this many standard errors.
_DRIFT, _DRIFT_ERRORS = 0.03, 3


class Refit(NamedTuple):
    """The final model's scores of the rows of a problem."""

    evidence: Evidence
    weight: float  # from 0 to 1; the out-of-fold scores have the rest
    is_coarse: bool

    @classmethod
    def of(cls, problem: RuleProblem, evidence: Evidence) -> Self:
        """Weigh the scores against the out-of-fold ones of `problem`."""
        column, weights = problem.held[0], problem.known_weights
        positive, (lead, _) = problem.truth == column, lead_of(evidence.scores, column)
        held_out, _ = _ranking(lead_of(problem.evidence.scores, column)[0], positive, weights)
        errors, largest_tie = _ranking(lead, positive, weights)
        flattery = 1 - errors / held_out if held_out else 0.0
        by_class = problem.criterion.rates != ("selection_rate",)
        limit = _OVERFITTED_BY_CLASS if by_class else _OVERFITTED
        weight = 1 - float(np.clip(flattery / limit, 0, 1)) ** 2
        return cls(evidence, weight, held_out > 0 and largest_tie > _LARGE_TIE)

    @property
    def is_telling(self) -> bool:
        """Whether the model decides its own training rows much as it will new ones."""
        return self.weight > 0.5

    def joined_to(self, problem: RuleProblem) -> RuleProblem:
        """Return the problem with each row twice: once with each of its two sets of scores."""
        twice = problem.take(np.tile(np.arange(len(problem.truth)), 2))
        evidence = twice.evidence._replace(
            scores=np.vstack([problem.evidence.scores, self.evidence.scores]),
            decisions=np.append(problem.evidence.decisions, self.evidence.decisions),
        )
        weights = np.outer([1 - self.weight, self.weight], problem.weights).ravel()
        population = twice.population._replace(weights=weights)
        joined = replace(twice, evidence=evidence, population=population)
        return joined.take(np.flatnonzero(weights))


def has_drifted(problem: RuleProblem, held_out: IntArray, final: IntArray) -> bool:
    """Tell whether one rule selects from some group very differently with two sets of scores.

    `held_out` are its decisions from the folds' models, and `final` from the final one.
    Selection rates are compared whatever the criterion, since overfitting moves them least.
    """
    selection = replace(problem, criterion=Criterion("statistical_parity"))
    (before, _, sizes), after = selection.rates(held_out), selection.rates(final).values
    mean = (before + after) / 2
    error = np.sqrt(np.abs(mean * (1 - mean)) / sizes)
    return bool(np.any(np.abs(after - before) > np.maximum(_DRIFT, _DRIFT_ERRORS * error)))


def _ranking(lead: FloatArray, positive: BoolArray, weights: FloatArray) -> tuple[float, float]:
    """Return the weight of the pairs in the wrong order, and the largest share of equal scores.

    A pair is a positive row and a negative one, and a tie counts half, as in 1 - AUC.
    """
    _, level = np.unique(lead, return_inverse=True)
    hits, misses = np.bincount(level, weights * positive), np.bincount(level, weights * ~positive)
    total = weights.sum() or 1
    return float(misses @ (hits.cumsum() - hits / 2)), float((hits + misses).max() / total)
