"""Find one problem's most accurate rule for any limit on the disparity."""

from functools import cached_property

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.classifiers._fair.rules.cutoffs import CutoffSearch, top_cutoff
from skfair_sampling.classifiers._fair.rules.prices import PriceSearch
from skfair_sampling.classifiers._fair.rules.problem import Rule, RuleProblem, trust
from skfair_sampling.classifiers._fair.rules.untreated import ModelDecisions
from skfair_sampling.classifiers._parity.criterion import ROUNDING
from skfair_sampling.classifiers._parity.rates import Rates

# A rule is hollow if it sets fewer rows apart than this share of what the model does.
_HOLLOW = 0.25


class RuleFinder:
    """The rules of one problem.

    Parameters
    ----------
    problem : RuleProblem
        The held-out rows.
    selection_rate : float or None
        The share of the rows to select.
    joined : RuleProblem or None
        The rows to tune on instead, which are those of `problem` with a second set of scores.
    is_trusting : bool
        Whether to take every reliable rate as it is. That is needed for a promise. Otherwise
        a group's rate is held near the common one, as far as its gap could be chance.
    """

    def __init__(
        self,
        problem: RuleProblem,
        selection_rate: float | None,
        joined: RuleProblem | None = None,
        *,
        is_trusting: bool = False,
    ) -> None:
        self.problem, self.tuned_on = problem, joined or problem
        self.selection_rate = selection_rate
        self.untreated: Rule = (
            ModelDecisions.of(self.tuned_on)
            if selection_rate is None
            else top_cutoff(self.tuned_on, selection_rate)
        )
        rates = self.rates(self.untreated)
        self.disparity = problem.criterion.disparity(rates)
        self.trust = np.maximum(trust(rates), is_trusting & ~np.isnan(rates.reliable))

    def rates(self, rule: Rule) -> Rates:
        """Measure a rule on the rows that it is tuned on."""
        rates = self.problem.rates(rule.decide(self.problem.evidence))
        if self.tuned_on is self.problem:
            return rates
        # Two scores of one row tell no more than one row does, so only the values change.
        joined = self.tuned_on.rates(rule.decide(self.tuned_on.evidence))
        return rates._replace(values=joined.values)

    def _shares(self, rule: Rule) -> FloatArray:
        return self.tuned_on.shares(rule.decide(self.tuned_on.evidence))

    @cached_property
    def _search(self) -> CutoffSearch | PriceSearch:
        problem = self.tuned_on
        # If the model selects few rows, its decisions hide how much the groups differ.
        weights = problem.known_weights
        base_rate = weights @ (problem.truth == problem.held[0]) / (weights.sum() or 1)
        wider = trust(self.rates(top_cutoff(problem, base_rate)))
        search = CutoffSearch if problem.evidence.chances is None else PriceSearch
        return search(problem, np.maximum(self.trust, wider))

    def rule(self, limit: float) -> Rule:
        """Return the most accurate rule within `limit`, or the model's own if that will do."""
        if not (self.disparity > limit and self.trust.any()):
            return self.untreated
        rule = self._search.solve(limit, self.selection_rate)
        if self.selection_rate is None and len(self.problem.held) == 1:
            # Turning nearly everyone down is fair, and accurate if the class is rare, but
            # of no use. Select as many as the model does instead.
            before = self._shares(self.untreated)
            if is_hollow(self._shares(rule), before):
                return self._search.solve(limit, before[self.problem.held[0]])
        return rule


def is_hollow(shares: FloatArray, untreated: FloatArray) -> bool:
    """Tell whether decisions with these shares of the classes are all, or nearly all, alike."""
    return bool(1 - shares.max() <= _HOLLOW * (1 - untreated.max()) + ROUNDING)
