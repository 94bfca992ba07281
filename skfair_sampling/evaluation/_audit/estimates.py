"""Estimate a share for each sensitive group, and how many independent rows it is worth.

With plain rows that *effective size* is the share's denominator. Weights and related rows
change it. Every interval and test then treats the share as a count out of that size, as
Korn and Graubard (1998) do for surveys, and so holds where positives are few.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from skfair_sampling._core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    ratio,
    representatives,
    sum_by,
)
from skfair_sampling._core.factorize import combine
from skfair_sampling._core.stored import Stored

# The variance is measured from the data, which takes draws of the rarer outcome. With this
# many, the measurement counts as much as the assumption that related rows are all alike.
HALF_TRUSTED_DRAWS = 10


@dataclass(frozen=True)
class Estimate(Stored):
    """One metric of one label. Each array has an entry for each sensitive group."""

    value: FloatArray  # NaN where it is undefined
    n: IntArray  # the rows in its denominator
    size: FloatArray  # the effective size
    influence: Any = None  # sparse (n_groups, n_draws): what each draw adds to the error
    # A mean has a `standard_error`, and Student's interval. A calibration gap is a mean score
    # minus a share. Its interval is that share's, mirrored, or wider if its error says so.
    subtracted_share: FloatArray | None = None
    standard_error: FloatArray | None = None

    def interval(self, alpha: Any) -> FloatArray:
        """Return the low and high ends of intervals that each miss with chance `alpha`."""
        if self.standard_error is None:
            return clopper_pearson(self.value, self.size, alpha)
        if self.subtracted_share is None:
            arm = -special.stdtrit(np.maximum(self.size - 1, 1), alpha / 2) * self.standard_error
            return np.array([self.value - arm, self.value + arm])
        share = self.subtracted_share
        low, high = clopper_pearson(share, self.size, alpha)
        least = -special.ndtri(alpha / 2) * self.standard_error
        below, above = np.maximum(high - share, least), np.maximum(share - low, least)
        return np.clip([self.value - below, self.value + above], -1, 1)

    def take(self, groups: Any, inflation: Any = 1.0) -> "Estimate":
        """Return the entries of some `groups`, with the variance multiplied by `inflation`."""
        share, error = self.subtracted_share, self.standard_error
        return Estimate(
            self.value[groups],
            self.n[groups],
            self.size[groups] / inflation,
            subtracted_share=None if share is None else share[groups],
            standard_error=None if error is None else error[groups] * np.sqrt(inflation),
        )


def clopper_pearson(share: FloatArray, size: FloatArray, alpha: Any) -> FloatArray:
    """Return the ends of the exact binomial interval. `size` need not be whole."""
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits == 0, 0, special.betaincinv(hits, misses + 1, alpha / 2))
    high = np.where(misses == 0, 1, special.betainccinv(hits + 1, misses, alpha / 2))
    return np.array([low, high])


class Sample:
    """The rows of an audit, as one attribute divides them.

    A *draw* is what was sampled independently: a set of related rows, or else one row.
    A *unit* is the rows of one draw that are in one sensitive group.

    Parameters
    ----------
    group : ndarray of shape (n_rows,)
        Each row's sensitive group, from 0 to `n_groups` - 1.
    weights, draw : ndarray of shape (n_rows,) or None
        Each row's weight, and the number of its set of related rows.
    """

    def __init__(
        self, group: IntArray, n_groups: int, weights: FloatArray | None, draw: IntArray | None
    ) -> None:
        self.group, self.n_groups, self.weights = group.astype(np.intp), n_groups, weights
        self.draw, self.is_plain = draw, weights is None and draw is None
        self._unit, self._unit_group, self._unit_draw = None, self.group, None
        self._n_draws: int = 0 if draw is None else int(draw.max(initial=0)) + 1
        if draw is not None:
            unit, n_units = combine([group, draw], [n_groups, self._n_draws])
            rows = representatives(unit, n_units)
            self._unit = unit.astype(np.intp)
            self._unit_group, self._unit_draw = self.group[rows], draw[rows]

    def only(self, rows: BoolArray | None) -> "Sample":
        """Return the sample of the marked `rows`, or of all for None. Draws keep their numbers."""
        if rows is None:
            return self
        weights = None if self.weights is None else self.weights[rows]
        draw = None if self.draw is None else self.draw[rows]
        sample = Sample(self.group[rows], self.n_groups, weights, draw)
        sample._n_draws = self._n_draws
        return sample

    def by_unit(self, values: Any) -> FloatArray:
        """Sum the rows' weighted `values` within each unit."""
        weighted = np.asarray(values, dtype=float) * (1 if self.weights is None else self.weights)
        return weighted if self._unit is None else sum_by(self._unit, weighted)

    def by_group(self, of_units: FloatArray) -> FloatArray:
        """Sum the units' values within each sensitive group."""
        return sum_by(self._unit_group, of_units, self.n_groups)

    def spread(self, of_groups: FloatArray) -> FloatArray:
        """Give each unit the value of its sensitive group."""
        return of_groups[self._unit_group]

    def count(self, marked: Any) -> IntArray:
        """Count each sensitive group's marked rows."""
        return np.bincount(self.group[marked], minlength=self.n_groups)

    def draws(self, of_units: FloatArray) -> FloatArray:
        """Return how many equal draws each group's units are worth (Kish's formula)."""
        return np.nan_to_num(ratio(self.by_group(of_units) ** 2, self.by_group(of_units**2)))

    def by_draw(self, of_units: FloatArray) -> Any:
        """Lay the units' values out as (n_groups, n_draws), if a draw can span groups."""
        if self._unit_draw is None:
            return None
        entries = np.nan_to_num(of_units), (self._unit_group, self._unit_draw)
        return sparse.csr_array(entries, (self.n_groups, self._n_draws))

    def mean(self, tops: FloatArray, bottoms: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each group's sum of `tops` over that of `bottoms`, and each unit's influence."""
        total = self.by_group(bottoms)
        mean = ratio(self.by_group(tops), total)
        return mean, ratio(tops - self.spread(mean) * bottoms, self.spread(total))


def effective_size(
    share: FloatArray,
    variance: FloatArray,
    draws: FloatArray,
    rarer: FloatArray,
    most: Any,
    half_trusted: float = HALF_TRUSTED_DRAWS,
) -> FloatArray:
    """Return the size of a plain sample in which `share` would be as uncertain.

    Parameters
    ----------
    variance : ndarray
        That of the estimate, as the data shows it.
    draws : ndarray
        The size if related rows were all alike, which is assumed until the data says more.
    rarer : ndarray
        The draws of the rarer outcome, which say how far `variance` can be trusted.
    most : ndarray
        What the size never passes, such as the number of rows.
    half_trusted : float
        The value of `rarer` at which `variance` counts as much as `draws`.
    """
    trust = rarer / (rarer + half_trusted)
    measured = np.where(rarer > 0, ratio(variance, share * (1 - share)), 0)
    with np.errstate(invalid="ignore"):
        size = ratio(np.ones(len(share)), trust * measured + ratio(1 - trust, draws))
    return np.fmin(size, most)
