"""What a fairness criterion compares between groups, and how far apart that is."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import chi2_contingency

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.inputs.parameters import check_choice, check_number
from skfair_sampling._core.registry import GROUP_METRICS

NOISE = 0.01  # the p-value above which a difference between groups is put down to chance
NEGLIGIBLE = 0.01  # a disparity, or a gain in it, that is too small to pursue
ROUNDING = 1e-12

_CRITERIA = [name for name, metric in GROUP_METRICS.items() if metric.by_class]


class Criterion(NamedTuple):
    """A meaning of fairness, and the user's target for it."""

    name: str = "statistical_parity"
    target: float | None = None

    @property
    def rates(self) -> tuple[str, ...]:
        """The names of the rates that should be the same in every group."""
        return GROUP_METRICS[self.name].rates

    @property
    def is_ratio(self) -> bool:
        """Whether rates are compared by dividing, and not by subtracting."""
        return GROUP_METRICS[self.name].is_ratio

    @property
    def limit(self) -> float:
        """The largest disparity that meets the target."""
        if self.target is None:
            return 0.0
        return 1 - self.target if self.is_ratio else self.target

    def disparities(self, rates: FloatArray, axis: int = 0) -> FloatArray:
        """Compare the groups along `axis`: the widest gap, or 1 minus the smallest ratio.

        It is 0 at parity either way. NaN rates are passed over.
        """
        low, high = np.fmin.reduce(rates, axis), np.fmax.reduce(rates, axis)
        return (high - low) / np.where(high > 0, high, 1) if self.is_ratio else high - low

    def describe(self, disparity: float) -> str:
        """Write a disparity as the user would set it as a target."""
        return (
            f"a ratio of {1 - disparity:.3f}"
            if self.is_ratio
            else f"a disparity of {disparity:.3f}"
        )


def read_criterion(fairness: Any, target: Any, selection_rate: Any) -> Criterion:
    """Check the three parameters that say what to aim at."""
    check_choice("fairness", fairness, _CRITERIA)
    if target is not None:
        check_number("target", target, 0, 1)
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)
    return Criterion(fairness, target)


def differ_beyond_noise(rates: FloatArray, sizes: FloatArray) -> bool:
    """Test whether any column of out-of-fold `rates` differs between its rows, the groups.

    `sizes` has the number of rows behind each rate, or behind each group's rates.
    """
    # Chance enters twice, through the rows scored and through the rows trained on.
    # Halving the counts allows for that.
    counts = np.where(np.isnan(rates), 0, sizes / 2)
    p_values = [
        p_value(np.column_stack([own, 1 - own]) * n[:, None])
        for own, n in zip(np.nan_to_num(rates).T, counts.T, strict=True)
    ]
    return min(p_values) * len(p_values) < NOISE


def p_value(counts: FloatArray) -> float:
    """Test whether the rows and columns of a table of counts are independent (chi-squared)."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    return float(chi2_contingency(counts, correction=False).pvalue)
