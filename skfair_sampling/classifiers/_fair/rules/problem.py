"""One decision to make fair: the rows to tune on, and the rates to hold together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.stats import chi2

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.classifiers._criterion import Criterion

FEWEST_ROWS = 20  # a rate from fewer rows than this is mostly chance
_CHANCE = 0.05  # how often groups that are alike may be taken to differ


class Evidence(NamedTuple):
    """All that a rule may read of some rows."""

    scores: FloatArray  # (n_rows, n_classes), as the model gives them
    group: IntArray | None  # (n_rows,); None for a blind rule
    # What a rule of prices reads: see `beliefs.Beliefs`.
    chances: Any = None
    memberships: Any = None

    def take(self, rows: IntArray) -> "Evidence":
        """Return the evidence of some of the rows."""
        group, chances = (None if own is None else own[rows] for own in (self.group, self.chances))
        memberships = self.memberships and [own[rows] for own in self.memberships]
        return Evidence(self.scores[rows], group, chances, memberships)


class Rule(Protocol):
    """A way to decide. Each row's decision depends on that row's evidence alone."""

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class, as a column of the scores."""


class Rates(NamedTuple):
    """Each group's rates, both of shape (n_groups, n_rates)."""

    values: FloatArray  # NaN where the rate has no row
    sizes: FloatArray  # the rows behind each. Uneven weights count as fewer rows.

    @property
    def reliable(self) -> FloatArray:
        """The rates, with NaN for those that have too few rows, or none to compare with."""
        enough = self.sizes >= FEWEST_ROWS - 1e-9
        return np.where(enough & (enough.sum(axis=0) > 1), self.values, np.nan)


@dataclass(frozen=True)
class Problem:
    """Rows with known classes and groups. One label is a problem of two classes."""

    evidence: Evidence
    truth: IntArray  # (n_rows,): the column of each row's class
    group: IntArray  # (n_rows,): known in tuning, even if the rule is blind
    weights: FloatArray  # (n_rows,)
    n_groups: int
    held: list[int]  # the classes whose rates must agree: the favourable one, or all
    criterion: Criterion

    def take(self, rows: IntArray) -> "Problem":
        """Return the same problem on some of its rows."""
        own: dict[str, Any] = {n: getattr(self, n)[rows] for n in ("truth", "group", "weights")}
        return replace(self, evidence=self.evidence.take(rows), **own)

    @property
    def compared(self) -> list[tuple[int, str]]:
        """The class and the name of each rate that is compared between groups."""
        return [(column, name) for column in self.held for name in self.criterion.rates]

    @cached_property
    def counted(self) -> list[FloatArray]:
        """For each rate, the weight of every row in its denominator."""
        return [self.weights * counts_in(name, self.truth == c) for c, name in self.compared]

    @cached_property
    def totals(self) -> FloatArray:
        """The denominators, of shape (n_groups, n_rates)."""
        return self.by_group(self.counted)

    @cached_property
    def sizes(self) -> FloatArray:
        """Kish's effective number of rows in each denominator."""
        squares = self.by_group([weights**2 for weights in self.counted])
        return self.totals**2 / np.where(squares > 0, squares, 1)

    def by_group(self, columns: list[FloatArray]) -> FloatArray:
        """Sum each of some per-row columns by group, into (n_groups, n_columns)."""
        return np.column_stack([np.bincount(self.group, own, self.n_groups) for own in columns])

    def rates(self, decisions: IntArray) -> Rates:
        """Measure the rates that some decisions give."""
        pairs = zip(self.compared, self.counted, strict=True)
        selected = self.by_group([weights * (decisions == c) for (c, _), weights in pairs])
        return Rates(selected / np.where(self.totals > 0, self.totals, np.nan), self.sizes)


def counts_in(rate: str, is_of_class: BoolArray) -> BoolArray:
    """Mark the rows that are in a rate's denominator."""
    if rate == "selection_rate":
        return np.ones_like(is_of_class)
    return is_of_class if rate == "true_positive_rate" else ~is_of_class


def trust(untreated: Rates) -> FloatArray:
    """Return how far each rate is the group's own and not chance, from 0 to 1.

    This is the weight of empirical Bayes: the variance of the groups' true rates, as a
    share of that plus the rate's sampling variance. A small group's rate is trusted
    little, and no rate is trusted if the groups differ no more than chance would make them.
    Variances are in units of one row's, r * (1 - r), so a rate of n rows has 1 / n.
    """
    between = np.zeros(len(untreated.sizes))
    for values, n in zip(np.nan_to_num(untreated.values).T, untreated.sizes.T, strict=True):
        n_groups, total = np.count_nonzero(n), n.sum()
        mean = n @ values / (total or 1)
        if n_groups < 2 or not 0 < mean < 1:
            continue
        squares = (values - mean) ** 2 / (mean * (1 - mean))
        # DerSimonian and Laird's (1986) estimate, counting only what is beyond chance.
        common = (n @ squares - chi2.isf(_CHANCE, n_groups - 1)) / (total - n @ n / total)
        # One group that stands far from many like ones must not be taken for one of them.
        own = (n * squares - chi2.isf(_CHANCE / n_groups, 1)) / np.where(n > 0, n, 1)
        between = np.maximum(between, np.maximum(common, own))
    ratio = between[:, None] * untreated.sizes
    return ratio / (1 + ratio)
