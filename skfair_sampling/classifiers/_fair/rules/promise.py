"""Find how far inside a target to aim, so that it holds on new rows with the confidence asked."""

from typing import NamedTuple

import numpy as np

from skfair_sampling.classifiers._fair.rules.finder import RuleFinder
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._parity.rates import Rates

_MOST_STEPS = 20


class Promise(NamedTuple):
    """A limit to tune for, and what it promises for the label that is least certain."""

    limit: float  # infinity for the model's own decisions
    bound: float  # the disparity that new rows stay within
    rates: Rates  # what that rests on
    variance: float  # as in `Criterion.bound`

    def is_kept(self, criterion: Criterion) -> bool:
        """Tell whether the bound is within the target, or there is no rate to hold to it."""
        return not self.bound > criterion.limit + ROUNDING


def promise_at(limit: float, finders: list[RuleFinder], variances: list[float]) -> Promise:
    """Tune each label's rule for `limit`, and bound its disparity on new rows.

    `variances` has one for each of the `finders`, as `Criterion.bound` takes it.
    """
    promises = []
    for finder, variance in zip(finders, variances, strict=True):
        rates = finder.rates(finder.rule(limit))
        bound = finder.problem.criterion.bound(rates, variance)
        promises.append(Promise(limit, bound, rates, variance))
    return max(promises, key=lambda promise: np.nan_to_num(promise.bound))


def loosest_promise(finders: list[RuleFinder], variances: list[float]) -> Promise:
    """Tighten the limit until its bound is within the target. If none is, return the nearest."""
    criterion = finders[0].problem.criterion
    start = min(criterion.limit, np.fmax.reduce([finder.disparity for finder in finders]))
    tried = [promise_at(start, finders, variances)]
    while not tried[-1].is_kept(criterion) and tried[-1].limit > 0:
        # The bound falls about as fast as the limit does, and no faster.
        step = max(tried[-1].bound - criterion.limit, start / _MOST_STEPS)
        tried.append(promise_at(max(tried[-1].limit - step, 0), finders, variances))
    return min(tried, key=lambda promise: promise.bound)
