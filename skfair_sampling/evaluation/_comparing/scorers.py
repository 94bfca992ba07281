"""What a comparison knows of each scorer: its name, its range, and how a report shows it."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from sklearn.base import ClassifierMixin, RegressorMixin

from skfair_sampling._core.estimators import final_estimator
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._report.text import meaning_of, plain_name
from skfair_sampling.classifiers._wrapper import Wrapper
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._scorers import SCORER_NAMES, Scorer

# How the names of scikit-learn's scorers begin. Many have an ending, such as _macro.
_SHARES = (
    *("accuracy", "balanced_accuracy", "top_k_accuracy", "average_precision", "roc_auc"),
    *("f1", "precision", "recall", "jaccard"),
)
_AT_MOST_ONE = ("r2", "d2_", "explained_variance", "matthews_corrcoef")


def read_scoring(scoring: Any) -> dict[str, Any]:
    """Turn any form of ``scoring`` into a dict by name."""
    if isinstance(scoring, Mapping):
        named = dict(scoring)
    else:
        several = scoring if isinstance(scoring, list | tuple | set) else [scoring]
        named = {_known_name(scorer) or "score": scorer for scorer in several}
        if len(named) < len(several):
            raise InputError(f"scoring has two scorers of one name: {scoring!r}. Pass a dict.")
    if not named:
        raise InputError("scoring is empty. Pass a scorer, or None for the estimators' own score.")
    return named


def _known_name(scorer: Any) -> str:
    if isinstance(scorer, Scorer):
        return scorer.name
    return scorer if isinstance(scorer, str) else ""


def known_names(scoring: dict[str, Any], estimators: Iterable[Any]) -> dict[str, str]:
    """Say which known scorer each key stands for. An unknown one is ""."""
    defaults = set(map(_default_score, estimators))
    default = defaults.pop() if len(defaults) == 1 else ""
    return {key: default if given is None else _known_name(given) for key, given in scoring.items()}


def _default_score(estimator: Any) -> str:
    final = final_estimator(estimator)
    method = getattr(type(final), "score", None)
    if method is ClassifierMixin.score or isinstance(final, Wrapper):
        return "accuracy"
    return "r2" if method is RegressorMixin.score else ""


class ScoreKind(NamedTuple):
    """A key of ``scoring``, and the name of the known scorer that it stands for, or ""."""

    key: str
    scorer: str

    @property
    def _metric(self) -> str:
        return self.scorer.removeprefix("neg_")

    @property
    def is_negated(self) -> bool:
        """Whether it is minus a loss or a gap, which reports show without the sign."""
        return self._metric != self.scorer

    @property
    def is_disparity(self) -> bool:
        """Whether it compares sensitive groups."""
        return self._metric in GROUP_METRICS

    @property
    def name(self) -> str:
        """What a report calls it. A name that the user chose stays."""
        is_given_name = self.scorer and self.key in (self.scorer, "score")
        return plain_name(self._metric) if is_given_name else self.key

    @property
    def meaning(self) -> str:
        """What a report says of it."""
        return f"{meaning_of(self._metric)} {'Lower' if self.is_negated else 'Higher'} is better."

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and highest score that is possible."""
        if self.scorer in SCORER_NAMES or self.scorer.startswith(_SHARES):
            return (-1, 0) if self.is_negated else (0, 1)
        if self.is_negated:
            return -math.inf, 0
        return -math.inf, 1 if self.scorer.startswith(_AT_MOST_ONE) else math.inf
