"""Each sensitive group's rates on held-out rows, and how much of their spread could be chance."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.stats import chi2_contingency

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.rates import RATES, count_kinds

FEWEST_ROWS = 20  # a rate from fewer rows than this is mostly chance
NOISE = 0.01  # the p-value above which a difference between groups is put down to chance


class Rates(NamedTuple):
    """Each group's rates. All three fields have the shape (n_groups, n_rates)."""

    values: FloatArray  # NaN where the rate has no row
    sizes: FloatArray  # the rows behind each. Uneven weights count as fewer rows.
    independent: FloatArray  # the unrelated rows that would tell as much

    @classmethod
    def side_by_side(cls, parts: list[Self]) -> Self:
        """Join the columns of several sets of rates."""
        return cls(*map(np.hstack, zip(*parts, strict=True)))

    @property
    def reliable(self) -> FloatArray:
        """The rates, with NaN for those that have too few rows, or none to compare with."""
        enough = self.sizes >= FEWEST_ROWS - 1e-9
        return np.where(enough & (enough.sum(axis=0) > 1), self.values, np.nan)

    @property
    def differ_beyond_noise(self) -> bool:
        """Whether the groups differ in some reliable rate by more than chance would make them."""
        # Chance enters twice, through the rows scored and through the rows trained on.
        # Halving the counts allows for that.
        counts = np.where(np.isnan(self.reliable), 0, self.independent / 2)
        p_values = [
            p_value(np.column_stack([rate, 1 - rate]) * n[:, None])
            for rate, n in zip(np.nan_to_num(self.values).T, counts.T, strict=True)
        ]
        return min(p_values) * len(p_values) < NOISE


class Population(NamedTuple):
    """The held-out rows, as far as their rates need to know them."""

    group: IntArray  # (n_rows,): each row's sensitive group
    n_groups: int
    weights: FloatArray  # (n_rows,)
    draws: IntArray | None = None  # (n_rows,): related rows have the same code

    def take(self, rows: IntArray) -> "Population":
        """Return some of the rows."""
        draws = None if self.draws is None else self.draws[rows]
        return Population(self.group[rows], self.n_groups, self.weights[rows], draws)

    def rates(self, kinds: IntArray, names: tuple[str, ...]) -> Rates:
        """Measure the rates called `names`, given each row's kind from `row_kinds`."""
        counts = squares = count_kinds(kinds, self.group, self.n_groups, self.weights)
        is_weighted = np.any(self.weights != 1)
        if is_weighted:
            squares = count_kinds(kinds, self.group, self.n_groups, self.weights**2)
        columns = []
        for name in names:
            values, totals = counts.rate(name), counts.denominator(name)
            sizes = np.nan_to_num(ratio(totals**2, squares.denominator(name)))  # Kish's
            effect: FloatArray | float = 1.0
            if is_weighted or self.draws is not None:
                effect = self._design_effect(kinds, name, np.nan_to_num(values), totals, sizes)
            columns.append(Rates(values[:, None], sizes[:, None], (sizes / effect)[:, None]))
        return Rates.side_by_side(columns)

    def _design_effect(
        self, kinds: IntArray, name: str, values: FloatArray, totals: FloatArray, sizes: FloatArray
    ) -> FloatArray:
        """Return how many times more each group's rate varies than that of unrelated rows would.

        The rows of one draw count as one observation. What is measured is each rate's distance
        from the overall rate, since a draw that moves all groups alike, as a hospital does, opens
        no gap.

        Parameters
        ----------
        kinds : ndarray of shape (n_rows,)
            Each row's kind.
        name : str
            The rate.
        values, totals, sizes : ndarray of shape (n_groups,)
            The rate in each group, the weight in its denominator, and Kish's number of rows.
        """
        rows = np.flatnonzero(np.isin(kinds, RATES[name].among) & (self.weights > 0))
        if not len(rows):
            return np.ones(self.n_groups)
        group, shares = self.group[rows], totals / totals.sum()
        residuals = np.isin(kinds[rows], RATES[name].counted) - values[group]
        draws = rows if self.draws is None else self.draws[rows]
        errors = sparse.csr_array(
            (residuals * self.weights[rows] / totals[group], (draws, group)),
            shape=(draws.max() + 1, self.n_groups),
        )
        overall = errors @ shares
        found = np.ravel((errors**2).sum(axis=0)) - 2 * overall @ errors + overall @ overall
        alone = values * (1 - values) / np.where(sizes > 0, sizes, 1)
        expected = alone * (1 - 2 * shares) + shares**2 @ alone
        effect = np.where(expected > 1e-15, ratio(found, expected), 1)
        # A small group's own estimate is rough, so it is not believed to be below the others'.
        return np.maximum(effect, max(shares @ effect, 1))


def p_value(counts: FloatArray) -> float:
    """Test whether the rows and columns of a table of counts are independent (chi-squared)."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    return float(chi2_contingency(counts, correction=False).pvalue)
