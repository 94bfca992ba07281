"""The search for DEMV's strength, given a way to evaluate one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.classifiers._criterion import (
    NEGLIGIBLE,
    ROUNDING,
    Criterion,
    differ_beyond_noise,
)

STRONGEST = 5.0
_MOST_TRIALS = 8
_FINEST = 0.045  # no strength is tried that is nearer than this to another


class Trial(NamedTuple):
    """Pooled out-of-fold results at one strength."""

    strength: float
    score: float  # what the budget is set in
    rates: FloatArray  # (n_groups, n_rates): those that the criterion compares
    sizes: FloatArray  # the rows behind each rate, or each group's
    criterion: Criterion = Criterion()
    table: Any = None  # all the counts by group
    threshold: float | None = None  # the score from which the top share is selected

    @property
    def disparity(self) -> float:
        """The widest gap in a rate, or 1 minus the smallest ratio."""
        return float(self.criterion.disparities(self.rates).max())

    @property
    def is_biased(self) -> bool:
        """Whether the disparity is both large enough to matter and beyond noise."""
        return self.disparity > NEGLIGIBLE and differ_beyond_noise(self.rates, self.sizes)

    @property
    def meets_target(self) -> bool:
        """Whether there is a target, and the disparity is within it."""
        has_target = self.criterion.target is not None
        return has_target and self.disparity <= self.criterion.limit + ROUNDING

    @property
    def falls_short(self) -> bool:
        """Whether it misses the target or, if there is none, is biased."""
        return self.is_biased if self.criterion.target is None else not self.meets_target


def fairest(trials: list[Trial], floor: float) -> Trial:
    """Return the cheapest trial that meets the target, or else the one of least disparity.

    Only trials with a score of at least `floor` count.
    """
    allowed = [trial for trial in trials if trial.score >= floor - ROUNDING]
    if meeting := [trial for trial in allowed if trial.meets_target]:
        return max(meeting, key=lambda trial: (trial.score, -trial.strength))
    return min(allowed, key=lambda trial: (trial.disparity, trial.strength))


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
    lean = untreated.rates - untreated.rates.mean(axis=0)
    reach = last.strength
    if last.score >= floor and np.sum(lean * last.rates) > 0:  # not yet reversed
        reach = min(2 * reach, STRONGEST)
    grid, promised = _promises(trials, floor, reach)
    if best.criterion.target is not None:
        met_at = min((trial.strength for trial in trials if trial.meets_target), default=np.inf)
        weaker = grid[(promised <= best.criterion.limit) & (grid < met_at)]
        if len(weaker):
            return float(weaker[0])
        if best.meets_target:
            return None
    if promised.min() <= best.disparity - NEGLIGIBLE:
        return float(grid[np.argmin(promised)])
    # No gain is in sight, but one may lie beyond a rise.
    return reach if reach > last.strength and best.falls_short else None


def _promises(trials: list[Trial], floor: float, reach: float) -> tuple[FloatArray, FloatArray]:
    """Return strengths up to `reach`, and the disparity to expect of each.

    That is infinite for one that is over the budget, or too near to one that was tried.
    """
    strengths = [trial.strength for trial in trials]
    grid = np.arange(round(100 * reach) + 1) / 100
    rates = make_interp_spline(strengths, [trial.rates for trial in trials], k=1)(grid)
    scores = make_interp_spline(strengths, [trial.score for trial in trials], k=1)(grid)
    promised = trials[0].criterion.disparities(rates, axis=1).max(axis=1)
    promised[scores < floor - ROUNDING] = np.inf
    for strength in strengths:
        promised[np.abs(grid - strength) < _FINEST] = np.inf
    return grid, promised
