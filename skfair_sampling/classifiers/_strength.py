"""The search for DEMV's strength, given a way to evaluate one."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.stats import chi2_contingency

from skfair_sampling._core.arrays import FloatArray

PARITY = 0.005  # a disparity, or a gain in it, that is too small to pursue
NOISE = (
    0.01  # the p-value above which a difference between groups is put down to chance
)
_OUTWARD = (1.0, 2.0, 3.0, 5.0)
_REFINEMENTS = 4
_FINEST = 0.02


class Trial(NamedTuple):
    """Pooled out-of-fold results at one strength."""

    strength: float
    accuracy: float
    rates: FloatArray  # (n_groups, n_classes): selection rates
    sizes: FloatArray  # (n_groups, 1)

    @property
    def disparity(self) -> float:
        """The widest spread of a class's selection rates."""
        return float(np.ptp(self.rates, axis=0).max())

    @property
    def is_biased(self) -> bool:
        """Whether the disparity is both large enough to matter and beyond noise."""
        p_values = [
            p_value(np.column_stack([rates, 1 - rates]) * self.sizes)
            for rates in self.rates.T
        ]
        return self.disparity > 2 * PARITY and min(p_values) * len(p_values) < NOISE


def p_value(counts: FloatArray) -> float:
    """Test whether the rows and columns of a table of counts are independent."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    return float(chi2_contingency(counts, correction=False).pvalue)


def fairest(trials: list[Trial], floor: float) -> Trial:
    """Return the trial of least disparity whose accuracy is at least `floor`."""
    allowed = [trial for trial in trials if trial.accuracy >= floor - 1e-12]
    return min(allowed, key=lambda trial: (trial.disparity, trial.strength))


def explore(
    evaluate: Callable[[float], Trial], untreated: Trial, floor: float
) -> Iterator[Trial]:
    """Step outwards until the bias reverses or the budget is spent, then refine.

    Disparity is not monotonic in the strength, so no step assumes that it is. Group
    rates and accuracy vary smoothly, so they are what is interpolated.
    """
    trials = [untreated]
    lean = untreated.rates - untreated.rates.mean(axis=0)
    for strength in _OUTWARD:
        trials.append(last := evaluate(strength))
        yield last
        reversed_ = np.sum(lean * last.rates) < 0
        if reversed_ or last.accuracy < floor or last.disparity < PARITY:
            break
    for _ in range(_REFINEMENTS):
        guess, promised = _interpolate(trials, floor)
        if (
            promised > fairest(trials, floor).disparity - 2 * PARITY
            or min(abs(guess - trial.strength) for trial in trials) < _FINEST
        ):
            return
        trials.append(last := evaluate(guess))
        yield last


def _interpolate(trials: list[Trial], floor: float) -> tuple[float, float]:
    """Return the most promising strength, and the disparity expected of it."""
    strengths, accuracies, rates, _ = zip(
        *sorted(trials, key=lambda t: t.strength), strict=True
    )
    grid = np.arange(round(100 * strengths[-1]) + 1) / 100
    disparity = np.ptp(make_interp_spline(strengths, rates, k=1)(grid), axis=1).max(
        axis=1
    )
    disparity[np.interp(grid, strengths, accuracies) < floor - 1e-12] = np.inf
    best = np.argmin(disparity)
    return float(grid[best]), float(disparity[best])
