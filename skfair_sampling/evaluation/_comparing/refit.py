"""Choose a search's candidate by fairness as well as by score."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.messages import suggest
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError


def fairest_within(
    max_drop: float = 0.02, *, score: str = "accuracy", fairness: str = "neg_statistical_parity"
) -> Callable[[Mapping[str, Any]], int]:
    """Make a ``refit=`` rule: the fairest candidate that scores nearly the best.

    Ties go to the higher score, and a candidate with a NaN is never chosen. The fitted search's
    method ``score`` uses the scorer `score`.

    Parameters
    ----------
    max_drop : float, default=0.02
        How far below the best mean `score` the candidate may be.
    score, fairness : str
        Two keys of the search's dict of scorers. Greater is better for both.

    Returns
    -------
    callable
        It takes ``cv_results_`` and returns the position of a candidate.

    Examples
    --------
    >>> from skfair_sampling.evaluation import fairest_within
    >>> results = {
    ...     "mean_test_accuracy": [0.83, 0.82, 0.70],
    ...     "mean_test_neg_statistical_parity": [-0.17, -0.05, 0.0],
    ... }
    >>> fairest_within(0.02)(results)
    1
    """
    check_number("max_drop", max_drop, 0)
    return FairestWithin(max_drop, score, fairness)


@dataclass(frozen=True, eq=False)
class FairestWithin(Stored):
    """What `fairest_within` returns. Unlike a closure, it pickles with the search."""

    max_drop: float
    score: str
    fairness: str

    # A search's ``score`` looks its ``refit`` up among the names of its scorers, even if that is
    # a rule. So the rule equals the name of its score.
    def __eq__(self, other: object) -> bool:
        return (
            vars(self) == vars(other) if isinstance(other, FairestWithin) else self.score == other
        )

    def __hash__(self) -> int:
        return hash(self.score)

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        """Return the position of the chosen candidate."""
        scores, fairness = (mean_scores(cv_results, n) for n in (self.score, self.fairness))
        floor = np.fmax.reduce(scores) - self.max_drop - 1e-12
        allowed = np.flatnonzero((scores >= floor) & ~np.isnan(fairness))
        if not len(allowed):
            raise InputError(
                f"No candidate within {self.max_drop} of the best {self.score} has a "
                f'{self.fairness} that is not NaN. Set error_score="raise" to see errors, '
                "or use fewer folds so that each has every group."
            )
        return int(max(allowed, key=lambda i: (fairness[i], scores[i])))


def mean_scores(cv_results: Mapping[str, Any], name: str) -> FloatArray:
    """Return each candidate's mean test score for one scorer."""
    prefix = "mean_test_"
    if prefix + name not in cv_results:
        known = [key.removeprefix(prefix) for key in cv_results if key.startswith(prefix)]
        raise InputError(
            f"The search has no scorer {name!r}. {suggest(name, known)} For several, "
            "search with a dict such as scoring=fairness_scorers(...)."
        )
    return np.asarray(cv_results[prefix + name], dtype=float)
