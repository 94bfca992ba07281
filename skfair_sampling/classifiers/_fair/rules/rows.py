"""The rows that fair rules are tuned on, and the folds of them that judge the rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.scores import scores_of
from skfair_sampling.classifiers._fair.rules.decider import Readings
from skfair_sampling.classifiers._held_out import Scored, decisions_of
from skfair_sampling.classifiers._parity.rates import Population
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split, inner_splits

_TUNING_FOLDS = 3


@dataclass(frozen=True)
class TuningRows:
    """The held-out rows of `scored`, with all that is known of them."""

    scored: Scored
    population: Population
    held_out: Readings  # from models that did not learn from the row
    final: Readings | None  # from the final model, which did; None if it came fitted
    folds: list[Split]  # of these rows, to judge the rules on
    infer_anew: Callable[[], FloatArray] | None = None  # gives `inferred` as ``predict`` would

    @classmethod
    def of(cls, scored: Scored, X: Any, group: IntArray, n_groups: int, seed: int) -> Self:
        """Gather the rows.

        Parameters
        ----------
        scored : Scored
            Their scores, and the model's own decisions.
        X : array-like of n_rows rows
            What the model got.
        group : ndarray of shape (n_rows,)
            The sensitive group of each row of X, below `n_groups`.
        seed : int
            Decides the folds.
        """
        rows, group, final = scored.rows, group[scored.rows], None
        if scored.splits:
            asked = scored.estimator, X, None if scored.is_matrix else scored.names
            final = Readings(scores_of(*asked)[rows], decisions_of(*asked)[rows], group, None)
        population = Population(group, n_groups, scored.weights, scored.draws)
        held_out = Readings(scored.scores, scored.decisions, group, None)
        return cls(scored, population, held_out, final, _tuning_folds(population, seed))

    @property
    def splits(self) -> list[Split]:
        """Splits of X whose test rows are these rows, for a model of the groups."""
        return self.scored.splits or self.folds

    def made_blind(self, inferred: FloatArray, infer_anew: Callable[[], FloatArray]) -> Self:
        """Return the rows with what a model infers of their groups, in place of the groups.

        `inferred` is for the test rows of each of `splits` in turn, and `infer_anew` gives the
        same for all rows of X.
        """
        if not self.scored.splits:
            inferred = inferred[np.argsort(np.concatenate([test for _, test in self.folds]))]
        blind: dict[str, Any] = {"group": None, "inferred": inferred}
        return replace(
            self,
            held_out=self.held_out._replace(**blind),
            final=self.final and self.final._replace(**blind),
            infer_anew=lambda: infer_anew()[self.scored.rows],
        )


def _tuning_folds(population: Population, seed: int) -> list[Split]:
    """Split the rows into folds that each have their share of every sensitive group."""
    group, n_groups, weights, draws = population
    n_draws = np.count_nonzero(weights if draws is None else np.bincount(draws, weights))
    if n_draws < _TUNING_FOLDS:
        raise InputError(
            f"There are {n_draws} {'rows' if draws is None else 'groups'} to tune on, but a rule "
            f"is judged on {_TUNING_FOLDS} folds of them. Pass more."
        )
    strata = read_labels(np.where(weights > 0, group, n_groups), trusted=True)
    return inner_splits(_TUNING_FOLDS, strata, groups=draws, random_state=seed)
