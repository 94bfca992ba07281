"""A figure with an interval, and sums of such figures that come from the same rows.

A *draw* is what was sampled independently: a set of related rows, or else one row. A figure's
*influence* says what each draw adds to its error, and so how the errors of two figures go
together. That gives means over labels, and paired differences, without a bootstrap.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.rates import FALSE_NEGATIVE, FALSE_POSITIVE, TRUE_POSITIVE, Rate
from skfair_sampling.evaluation._audit.estimates import Estimate

# A correlation that is measured from few draws is too near 1. So this many draws' share of each
# error is taken to be independent, much as in Newcombe's (1998) correction for paired shares.
_INDEPENDENT_DRAWS = 2
# F1 is no share of rows, but this one decides it.
OVERLAP = Rate([TRUE_POSITIVE], [TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE])


@dataclass(frozen=True)
class Measure:
    """One figure. Its interval reaches `below` and `above` it, and further by any `bias`."""

    value: float
    below: float
    above: float
    influence: FloatArray  # (n_draws,)
    bias: tuple[float, float] = (0.0, 0.0)  # the least and most by which `value` runs too high

    @property
    def is_defined(self) -> bool:
        """Whether there is a value."""
        return not math.isnan(self.value)

    def ends(self, lowest: float = 0.0, highest: float = 1.0) -> tuple[float, float]:
        """Return the interval. It holds the value, and stays in the range that is possible."""
        low, high = self.value - self.bias[1] - self.below, self.value - self.bias[0] + self.above
        return max(min(low, self.value), lowest), min(max(high, self.value), highest)

    def subtracted_from(self, number: float) -> "Measure":
        """Return the measure of `number` minus this figure."""
        bias = -self.bias[1], -self.bias[0]
        return Measure(number - self.value, self.above, self.below, -self.influence, bias)

    def p_value(self, alpha: float) -> float:
        """Test whether the figure is 0. Its interval was made to miss with chance `alpha`."""
        if not self.is_defined:
            return math.nan
        positive = self if self.value >= 0 else self.subtracted_from(0)
        distance = positive.value - positive.bias[1]
        if positive.value == 0 or distance <= 0 or positive.below <= 0:
            return 1.0
        return float(2 * special.ndtr(-normal_reach(alpha) * distance / positive.below))


UNDEFINED = Measure(math.nan, math.nan, math.nan, np.zeros(0))


def normal_reach(alpha: float) -> float:
    """Return the standard errors on each side of a normal interval that misses with `alpha`."""
    return float(-special.ndtri(alpha / 2))


def measure_of(estimate: Estimate, alpha: float) -> Measure:
    """Return the measure of an audit's estimate, made for all rows as one sensitive group."""
    value, (low, high) = float(estimate.value[0]), estimate.interval(alpha)[:, 0]
    return Measure(value, value - low, high - value, estimate.influence.toarray()[0])


def f1_from_overlap(overlap: Measure) -> Measure:
    """Turn the measure of `OVERLAP`, J, into that of F1, which is 2 J / (1 + J)."""
    low, value, high = (2 * j / (1 + j) for j in np.insert(overlap.ends(), 1, overlap.value))
    slope = 2 / (1 + overlap.value) ** 2
    return Measure(value, value - low, high - value, slope * overlap.influence)


def zero_if_undefined(measure: Measure) -> Measure:
    """Give a share of no rows the value 0, as scikit-learn does, and an interval up to 1."""
    return measure if measure.is_defined else Measure(0.0, 0.0, 1.0, measure.influence)


class RunningSum:
    """Adds measures up one at a time, so that memory does not grow with their number.

    Each side of the sum's interval combines the same side of its terms' intervals, allowing for
    their correlation. That is the method of variance estimates recovery (Zou and Donner, 2008).
    A sum of many lopsided terms is nearly normal, so no side is shorter than the normal one.
    """

    def __init__(self, alpha: float) -> None:
        self.alpha, self.n_terms, self._value = alpha, 0, 0.0
        self._bias, self._independent = np.zeros(2), np.zeros(2)
        self._influence: Any = 0.0
        self._correlated: Any = 0.0  # (2, n_draws): the influence, scaled to each side's reach

    def add(self, term: Measure) -> None:
        """Add a term, unless it is undefined."""
        if not term.is_defined:
            return
        reaches, independent = np.array([term.below, term.above]), independent_share(term.influence)
        error = np.linalg.norm(term.influence) or 1.0
        self._correlated += np.outer(reaches * math.sqrt(1 - independent) / error, term.influence)
        self._independent += independent * reaches**2
        self._influence += term.influence
        self._value += term.value
        self._bias += term.bias
        self.n_terms += 1

    def divided_by(self, divisor: int) -> Measure:
        """Return the sum so far, over `divisor`."""
        if not self.n_terms:
            return UNDEFINED
        recovered = np.sqrt((self._correlated**2).sum(axis=1) + self._independent)
        normal = normal_reach(self.alpha) * np.linalg.norm(self._influence)
        below, above = np.maximum(recovered, normal) / divisor
        least, most = self._bias / divisor
        return Measure(
            self._value / divisor, below, above, self._influence / divisor, (least, most)
        )

    def mean(self) -> Measure:
        """Return the mean of the terms."""
        return self.divided_by(self.n_terms)


def independent_share(influence: FloatArray) -> float:
    """Return the share of a figure's variance that is not trusted to follow other figures."""
    squares = influence**2
    total = squares.sum()
    # Rounding leaves a trace of influence where there is none.
    return min(1.0, _INDEPENDENT_DRAWS * (squares @ squares) / total**2) if total > 1e-24 else 1.0


def difference(first: Measure, second: Measure, alpha: float) -> Measure:
    """Return the paired difference `first` minus `second`."""
    if not (first.is_defined and second.is_defined):
        return UNDEFINED
    total = RunningSum(alpha)
    total.add(first)
    total.add(second.subtracted_from(0))
    return total.divided_by(1)


def widened(measure: Measure, reach: float) -> Measure:
    """Add an independent error, whose own interval reaches this far."""
    below, above = np.hypot([measure.below, measure.above], reach)
    return replace(measure, below=below, above=above)
