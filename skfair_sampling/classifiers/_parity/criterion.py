"""What a fairness criterion compares between groups, and whether its target is met."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.labels import counted_columns
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_choice, check_number
from skfair_sampling._core.rates import compare_groups
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.classifiers._parity.rates import Rates
from skfair_sampling.exceptions import InputError

NEGLIGIBLE = 0.01  # a disparity, or a gain in it, that is too small to pursue
ROUNDING = 1e-12

_CRITERIA = [name for name, metric in GROUP_METRICS.items() if metric.by_class]
_DEFAULT_CONFIDENCE = 0.9
_SLIP = 0.75  # a limit on the disparity from here is a ratio given for a gap, or the reverse
_SIMULATED_RATES = 2_000_000  # in all the samples from which a bound is read
_MOST_SAMPLES = 10_000
_MORE_ROWS = 1.1 ** np.arange(1, 100)  # the factors tried, to say how many rows a target takes


class Criterion(NamedTuple):
    """A meaning of fairness, and the user's target for it."""

    name: str = "statistical_parity"
    target: float | None = None
    confidence: float | None = None  # None if the aim is the target itself, or parity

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
        found = compare_groups(rates, is_ratio=self.is_ratio, axis=axis, skip_undefined=True)
        if not self.is_ratio:
            return found
        return np.where(np.fmax.reduce(rates, axis) == 0, 0, 1 - found)

    def disparity(self, rates: Rates) -> float:
        """Return the worst disparity in any reliable rate, or NaN if there is none."""
        return float(np.fmax.reduce(self.disparities(rates.reliable)))

    def is_biased(self, rates: Rates) -> bool:
        """Tell whether the disparity is both large enough to matter and beyond noise."""
        return self.disparity(rates) > NEGLIGIBLE and rates.differ_beyond_noise

    def bound(self, rates: Rates, variance: float = 1.0) -> float:
        """Return the disparity that new rows stay within, with the criterion's confidence.

        It holds for all groups at once: every rate is given a random sampling error, many times
        over, and a quantile of the resulting disparities is taken.

        Parameters
        ----------
        rates : Rates
            What was measured.
        variance : float
            The variance of a rate on new rows, as a multiple of its sampling variance. It is
            above 1 where the final model is not the one that was measured.
        """
        values, n = rates.reliable, rates.independent
        if self.confidence is None or np.isnan(values).all():
            return self.disparity(rates)
        smoothed = (values * n + 1) / (n + 2)  # a rate of 0 or 1 is not certain either
        errors = np.sqrt(variance * smoothed * (1 - smoothed) / n)
        n_samples = np.clip(_SIMULATED_RATES // values.size, 500, _MOST_SAMPLES)
        noise = np.random.default_rng(0).standard_normal((*values.shape, n_samples))
        samples = np.clip(values[..., None] + errors[..., None] * noise, 0, 1)
        return float(np.quantile(np.fmax.reduce(self.disparities(samples)), self.confidence))

    def more_rows_needed(self, rates: Rates, variance: float) -> float | None:
        """Return how many times the rows would bring `bound` within the target, if any would."""

        def is_enough(factor: float) -> bool:
            return self.bound(rates, variance / factor) <= self.limit

        if not is_enough(_MORE_ROWS[-1]):
            return None
        return float(_MORE_ROWS[bisect_left(_MORE_ROWS, True, key=is_enough)])

    def describe(self, disparity: float) -> str:
        """Write a disparity as the user would set it as a target."""
        if self.is_ratio:
            return f"a ratio of {1 - disparity:.3f}"
        return f"a disparity of {disparity:.3f}"


def read_criterion(fairness: Any, target: Any, confidence: Any, selection_rate: Any) -> Criterion:
    """Check the parameters of these names, which say what to aim at."""
    check_choice("fairness", fairness, _CRITERIA)
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)
    if confidence is not None:
        check_number("confidence, unless None,", confidence, 0, 1, exclusive=True)
    if target is not None:
        check_number("target", target, 0, 1)
    criterion = Criterion(fairness, target)
    if _SLIP <= criterion.limit < 1:
        meaning = (
            'the smallest ratio that will do. For a gap, set fairness="statistical_parity"'
            if criterion.is_ratio
            else 'the largest gap that will do. For a ratio, set fairness="disparate_impact"'
        )
        raise InputError(f"target={target} asks for next to nothing, since it is {meaning}.")
    if criterion.limit > 0:
        return criterion._replace(confidence=confidence)
    if confidence not in (None, _DEFAULT_CONFIDENCE):
        raise InputError(
            f"confidence={confidence} needs a target with some room, since no number of rows can "
            "promise exact parity. Set target, or leave confidence out."
        )
    return criterion


def held_columns(
    names: list[Any],
    is_matrix: bool,
    criterion: Criterion,
    pos_label: Any,
    selection_rate: float | None,
) -> list[int]:
    """Return the positions of the classes, or of the labels, whose rates must agree.

    Parameters
    ----------
    names : list
        The classes or labels of y.
    is_matrix : bool
        Whether they are labels.
    criterion, pos_label, selection_rate
        What the user aims at.
    """
    if len(names) < 2:
        raise InputError(f"y has only one class, {listed(names)}. Pass two or more.")
    columns = counted_columns(names, pos_label, is_matrix=is_matrix)
    if is_matrix or len(columns) == 1:
        return columns
    if selection_rate is not None:
        needs = "selection_rate"
    elif GROUP_METRICS[criterion.name].needs_class(len(names)):
        needs = f"fairness={criterion.name!r}"
    else:
        # Two classes have equal and opposite gaps, so either stands for both.
        return columns if len(columns) > 2 else columns[1:]
    raise InputError(
        f"{needs} needs the favourable class. Set pos_label to one of {listed(names)}."
    )
