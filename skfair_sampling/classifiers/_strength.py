"""The search for DEMV's strength, given a way to evaluate one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.stats import chi2_contingency

from skfair_sampling._core.arrays import FloatArray

NOISE = 0.01  # the p-value above which a difference between groups is put down to chance
_NEGLIGIBLE = 0.01  # a disparity, or a gain in it, that is too small to pursue
_MOST_TRIALS = 8
_STRONGEST = 5.0
_FINEST = 0.045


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
        # Chance enters twice, through the rows scored and through the rows trained on.
        # Halving the counts allows for that.
        p_values = [
            p_value(np.column_stack([rates, 1 - rates]) * self.sizes / 2) for rates in self.rates.T
        ]
        return self.disparity > _NEGLIGIBLE and min(p_values) * len(p_values) < NOISE


def p_value(counts: FloatArray) -> float:
    """Test whether the rows and columns of a table of counts are independent."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    return float(chi2_contingency(counts, correction=False).pvalue)


def fairest(trials: list[Trial], floor: float) -> Trial:
    """Return the trial of least disparity whose accuracy is at least `floor`."""
    allowed = [trial for trial in trials if trial.accuracy >= floor - 1e-12]
    return min(allowed, key=lambda trial: (trial.disparity, trial.strength))


def explore(evaluate: Callable[[float], Trial], untreated: Trial, floor: float) -> list[Trial]:
    """Try strength 1, then whichever strength the trials so far make most promising.

    Disparity is not monotonic in the strength, so no step assumes that it is. Group
    rates and accuracy vary smoothly, so they are what is interpolated.
    """
    trials = [untreated, evaluate(1.0)]
    lean = untreated.rates - untreated.rates.mean(axis=0)
    while len(trials) < _MOST_TRIALS:
        last, best = trials[-1], fairest(trials, floor)
        reach = last.strength
        if last.accuracy >= floor and np.sum(lean * last.rates) > 0:  # not yet reversed
            reach = min(2 * reach, _STRONGEST)
        guess, promised = _most_promising(trials, floor, reach)
        if promised > best.disparity - _NEGLIGIBLE:
            if reach == last.strength or not best.is_biased:
                break
            guess = reach  # no gain is in sight, but one may lie beyond a rise
        trials = sorted([*trials, evaluate(guess)], key=lambda trial: trial.strength)
    return trials[1:]


def _most_promising(trials: list[Trial], floor: float, reach: float) -> tuple[float, float]:
    """Return the best untried strength up to `reach`, and its expected disparity."""
    strengths, accuracies, rates, _ = zip(*trials, strict=True)
    grid = np.arange(round(100 * reach) + 1) / 100
    spread = np.ptp(make_interp_spline(strengths, rates, k=1)(grid), axis=1).max(axis=1)
    spread[make_interp_spline(strengths, accuracies, k=1)(grid) < floor - 1e-12] = np.inf
    for trial in trials:
        spread[np.abs(grid - trial.strength) < _FINEST] = np.inf
    return float(grid[np.argmin(spread)]), float(spread.min())
