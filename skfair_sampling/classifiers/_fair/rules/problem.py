"""One decision to make fair: the rows to tune on, and the rates to hold together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.stats import chi2

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling.classifiers._parity.criterion import Criterion
from skfair_sampling.classifiers._parity.rates import Population, Rates

UNKNOWN = -1  # in place of the class of a row whose label is not known
_CHANCE = 0.05  # how often groups that are alike may be taken to differ


class Evidence(NamedTuple):
    """All that a rule may read of some rows."""

    scores: FloatArray  # (n_rows, n_classes), as the model gives them
    group: IntArray | None  # (n_rows,); None for a blind rule
    decisions: Any = None  # (n_rows,): the class that the model itself predicts
    # What a rule of prices reads: see `beliefs.Beliefs`.
    chances: Any = None
    memberships: Any = None

    def take(self, rows: IntArray) -> "Evidence":
        """Return the evidence of some of the rows."""
        group, decisions, chances = (
            None if values is None else values[rows]
            for values in (self.group, self.decisions, self.chances)
        )
        memberships = self.memberships and [matrix[rows] for matrix in self.memberships]
        return Evidence(self.scores[rows], group, decisions, chances, memberships)


class Rule(Protocol):
    """A way to decide. Each row's decision depends on that row's evidence alone."""

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class, as a column of the scores."""

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return how far each row is above the cut-off from which it gets the class `column`."""


@dataclass(frozen=True)
class RuleProblem:
    """Rows with their classes and groups. One label is a problem of two classes."""

    evidence: Evidence
    truth: IntArray  # (n_rows,): the column of each row's class, or UNKNOWN
    population: Population  # its groups are known in tuning, even if the rule is blind
    held: list[int]  # the classes whose rates must agree: the favourable one, or all
    criterion: Criterion

    def take(self, rows: IntArray) -> "RuleProblem":
        """Return the same problem on some of its rows."""
        evidence, population = self.evidence.take(rows), self.population.take(rows)
        return replace(self, evidence=evidence, truth=self.truth[rows], population=population)

    @property
    def weights(self) -> FloatArray:
        """The weight of each row."""
        return self.population.weights

    @cached_property
    def known_weights(self) -> FloatArray:
        """The weights, with 0 for each row whose class is not known."""
        return self.weights * (self.truth != UNKNOWN)

    @property
    def compared(self) -> list[tuple[int, str]]:
        """The class and the name of each rate that is compared between groups."""
        return [(column, name) for column in self.held for name in self.criterion.rates]

    @cached_property
    def counted(self) -> list[FloatArray]:
        """For each rate, the weight of every row in its denominator."""
        return [
            self.weights * np.isin(self._kinds(column, np.False_), RATES[name].among)
            for column, name in self.compared
        ]

    def _kinds(self, column: int, selected: BoolArray | np.bool_) -> IntArray:
        return row_kinds(self.truth == column, selected, self.truth == UNKNOWN)

    def rates(self, decisions: IntArray) -> Rates:
        """Measure the rates that some decisions give, with a column for each of `compared`."""
        kinds = (self._kinds(column, decisions == column) for column in self.held)
        return Rates.side_by_side([self.population.rates(k, self.criterion.rates) for k in kinds])

    def shares(self, decisions: IntArray) -> FloatArray:
        """Return the share of the rows that gets each class."""
        n_classes = self.evidence.scores.shape[1]
        return np.bincount(decisions, self.weights, n_classes) / self.weights.sum()


def trust(untreated: Rates) -> FloatArray:
    """Return how far each rate is the group's own and not chance, from 0 to 1.

    This is the weight of empirical Bayes: the variance of the groups' true rates, as a
    share of that plus the rate's sampling variance. A small group's rate is trusted
    little, and no rate is trusted if the groups differ no more than chance would make them.
    Variances are in units of one row's, r * (1 - r), so a rate of n rows has 1 / n.
    """
    sizes = untreated.independent
    between = np.zeros(len(sizes))
    for values, n in zip(np.nan_to_num(untreated.values).T, sizes.T, strict=True):
        n_groups, total = np.count_nonzero(n), n.sum()
        mean = n @ values / (total or 1)
        if n_groups < 2 or not 0 < mean < 1:
            continue
        squares = (values - mean) ** 2 / (mean * (1 - mean))
        # DerSimonian and Laird's (1986) estimate, counting only what is beyond chance.
        common = (n @ squares - chi2.isf(_CHANCE, n_groups - 1)) / (total - n @ n / total)
        # One group that stands far from many like ones must not be taken for one of them.
        alone = (n * squares - chi2.isf(_CHANCE / n_groups, 1)) / np.where(n > 0, n, 1)
        between = np.maximum(between, np.maximum(common, alone))
    ratio = between[:, None] * sizes
    return ratio / (1 + ratio)
