"""The search for DEMV's strength, given a way to evaluate one."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.interpolate import make_interp_spline

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.classifiers._parity.criterion import NEGLIGIBLE, ROUNDING, Criterion
from skfair_sampling.classifiers._parity.rates import Rates

# The final model is another than those of the folds, and learns from another draw. So a rate on
# new rows has this multiple of its sampling variance, as measured on simulated data.
VARIANCE = 2.0
STRONGEST = 5.0
_MOST_TRIALS = 8
_FINEST = 0.045  # no strength is tried that is nearer than this to another


class Trial(NamedTuple):
    """Pooled out-of-fold results at one strength."""

    strength: float
    score: float  # what the budget is set in
    rates: Rates  # those that the criterion compares
    criterion: Criterion
    disparity: float  # the widest gap in a rate, or 1 minus the smallest ratio; NaN if none counts
    bound: float  # what that stays within on new rows, with the criterion's confidence
    accuracy: float = np.nan
    threshold: float | None = None  # the score from which the top share is selected

    @classmethod
    def of(cls, strength: float, score: float, rates: Rates, criterion: Criterion) -> Self:
        """Make a trial from its first four fields, which give the disparity and its bound."""
        disparities = criterion.disparity(rates), criterion.bound(rates, VARIANCE)
        return cls(strength, score, rates, criterion, *disparities)

    @property
    def meets_target(self) -> bool:
        """Whether there is a target, and no reason to think that new rows will miss it."""
        has_target = self.criterion.target is not None
        return has_target and not self.bound > self.criterion.limit + ROUNDING

    @property
    def falls_short(self) -> bool:
        """Whether it misses the target or, if there is none, is biased."""
        if self.criterion.target is None:
            return self.criterion.is_biased(self.rates)
        return not self.meets_target


def fairest(trials: list[Trial], floor: float) -> Trial:
    """Return the cheapest trial that meets the target, or else the one that comes nearest.

    Only trials with a score of at least `floor` count.
    """
    allowed = [trial for trial in trials if trial.score >= floor - ROUNDING]
    if meeting := [trial for trial in allowed if trial.meets_target]:
        return max(meeting, key=lambda trial: (trial.score, -trial.strength))
    return min(allowed, key=lambda trial: (trial.bound, trial.strength))


def explore(evaluate: Callable[[float], Trial], untreated: Trial, floor: float) -> list[Trial]:
    """Try strength 1, then whichever strength the trials so far make most promising.

    Disparity is not monotonic in the strength, so no step assumes that it is. Group
    rates and the score vary smoothly, so they are what is interpolated.
    """
    trials = [untreated, evaluate(1.0)]
    while len(trials) < _MOST_TRIALS and (guess := _next_strength(trials, floor)) is not None:
        trials = sorted([*trials, evaluate(guess)], key=lambda trial: trial.strength)
    return trials[1:]


def _next_strength(trials: list[Trial], floor: float) -> float | None:
    """Return the strength to try after `trials`, which rise in strength, or None to stop."""
    untreated, last, best = trials[0], trials[-1], fairest(trials, floor)
    lean = _centred(untreated.rates)
    reach = last.strength
    if last.score >= floor and np.sum(lean * _centred(last.rates)) > 0:  # not yet reversed
        reach = min(2 * reach, STRONGEST)
    grid, promised = _promises(trials, floor, reach)
    if best.criterion.target is not None:
        met_at = min((trial.strength for trial in trials if trial.meets_target), default=np.inf)
        weaker = grid[(promised <= best.criterion.limit) & (grid < met_at)]
        if len(weaker):
            return float(weaker[0])
        if best.meets_target:
            return None
    if promised.min() <= best.bound - NEGLIGIBLE:
        return float(grid[np.argmin(promised)])
    # No gain is in sight, but one may lie beyond a rise.
    return reach if reach > last.strength and best.falls_short else None


def _centred(rates: Rates) -> FloatArray:
    """Return each reliable rate's distance from the mean over the groups, and 0 for the others."""
    return np.ma.masked_invalid(rates.reliable).anom(axis=0).filled(0)


def _promises(trials: list[Trial], floor: float, reach: float) -> tuple[FloatArray, FloatArray]:
    """Return strengths up to `reach`, and the bound on the disparity to expect of each.

    That is infinite for one that is over the budget, or too near to one that was tried.
    """
    strengths = [trial.strength for trial in trials]
    grid = np.arange(round(100 * reach) + 1) / 100

    def between(values: list[Any]) -> FloatArray:
        return make_interp_spline(strengths, np.nan_to_num(values), k=1)(grid)

    rates = between([trial.rates.values for trial in trials])
    rates[:, np.isnan(trials[0].rates.reliable)] = np.nan
    scores = between([trial.score for trial in trials])
    promised = np.fmax.reduce(trials[0].criterion.disparities(rates, axis=1), axis=1)
    promised += between([trial.bound - trial.disparity for trial in trials])
    promised[scores < floor - ROUNDING] = np.inf
    for strength in strengths:
        promised[np.abs(grid - strength) < _FINEST] = np.inf
    return grid, promised
