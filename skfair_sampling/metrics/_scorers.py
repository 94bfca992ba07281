"""Scorers for cross-validation and searches. Greater is always better."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from skfair_sampling._core.borrowed import ScorerInternals
from skfair_sampling._core.containers import check_index_order, count_rows, read_weights
from skfair_sampling._core.messages import suggest
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.predictions import Outcomes, read_outcomes
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.scores import with_label_names
from skfair_sampling._core.sensitive import (
    Groups,
    find_columns,
    no_groups_error,
    read_groups,
)
from skfair_sampling._core.stored import Stored
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._by_label import report_outcomes
from skfair_sampling.metrics._decisions import predict, predict_top_share, selects_for_itself
from skfair_sampling.metrics._disparities import as_score, measure
from skfair_sampling.metrics._table import tabulate

_BY_GROUP = {metric.scorer: metric for metric in GROUP_METRICS.values()}
_OVERALL: dict[str, Callable[[Outcomes], Any]] = {
    "neg_zero_one_loss": lambda rows: 0 - np.average(rows.wrong, weights=rows.checked_weights),
    "macro_f1": lambda rows: report_outcomes(rows).macro_f1,
    "accuracy": lambda rows: np.average(~rows.wrong, weights=rows.checked_weights),
}
SCORER_NAMES = (*_BY_GROUP, *_OVERALL)


@dataclass(eq=False)
class Scorer(Stored, ScorerInternals):
    """What `make_fairness_scorer` returns.

    It is no subclass of scikit-learn's scorers: in a dict, those are not called with X.
    """

    name: str
    sensitive_columns: Any = None
    pos_label: Any = None
    unprivileged: Any = None
    selection_rate: float | None = None
    _requests: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def by_group(self) -> bool:
        """Whether the score compares groups."""
        return self.name in _BY_GROUP

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Predict X with `estimator`, and score that against y."""
        check_index_order(X=X, y=y, sensitive_features=sensitive_features)
        groups = self.groups_in(X, sensitive_features) if self.by_group else None
        decisions = self.decide(estimator, X, sensitive_features, sample_weight)
        classes = _classes_of(estimator, decisions)
        decisions = with_label_names(decisions, estimator, y)
        return self.score(y, decisions, groups, sample_weight, classes)

    def decide(self, estimator: Any, X: Any, sensitive_features: Any, sample_weight: Any) -> Any:
        """Return the estimator's predictions, or its top share if that is asked for."""
        if self.selection_rate is None or selects_for_itself(estimator, self.selection_rate):
            return predict(estimator, X, sensitive_features)
        weights = read_weights(sample_weight, count_rows(X, "X"))
        return predict_top_share(estimator, X, self.pos_label, self.selection_rate, weights)

    def groups_in(self, X: Any, sensitive_features: Any) -> Groups:
        """Return the groups, from X or from the metadata."""
        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(f"The scorer {self.name!r}")
        return read_groups(columns)

    def score(self, y: Any, y_pred: Any, groups: Any, sample_weight: Any, classes: Any) -> float:
        """Score predictions that are already made."""
        if not self.by_group:
            outcomes = read_outcomes(y, y_pred, sample_weight, classes=classes)
            return float(_OVERALL[self.name](outcomes))
        metric = _BY_GROUP[self.name]
        pos_label, unprivileged = (
            (self.pos_label, self.unprivileged) if metric.by_class else (None, None)
        )
        table = tabulate(y, y_pred, groups, pos_label, unprivileged, sample_weight, classes)
        return float(as_score(metric, np.array(measure(metric.name, table, keep_sign=False))))

    def score_decisions(
        self, y: Any, y_pred: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        """Score with no X and no estimator, as ``TunedThresholdClassifierCV`` asks."""
        if self.selection_rate is not None:
            raise InputError(
                f"{self!r} sets its own threshold, so there is none to tune. Leave "
                "selection_rate out."
            )
        if self.by_group and sensitive_features is None:
            raise InputError(
                f"{self!r} got no groups: TunedThresholdClassifierCV does not show X to its "
                "scorer. Leave sensitive_columns out, call sklearn.set_config("
                "enable_metadata_routing=True), and pass sensitive_features to fit."
            )
        return self.score(y, y_pred, sensitive_features, sample_weight, ())

    def set_score_request(
        self, *, sensitive_features: Any = UNCHANGED, sample_weight: Any = UNCHANGED
    ) -> Self:
        """Change what metadata is routed here: True, False, None or another name."""
        given = {"sensitive_features": sensitive_features, "sample_weight": sample_weight}
        self._requests |= {k: v for k, v in given.items() if v != UNCHANGED}
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Request weights, and the groups if they are needed and not in X."""
        requests = {"sample_weight": True}
        if self.by_group and self.sensitive_columns is None:
            requests["sensitive_features"] = True
        routing = MetadataRequest(owner=repr(self))
        for name, alias in (requests | self._requests).items():
            routing.score.add_request(param=name, alias=alias)
        return routing

    def requested(self, name: str, metadata: dict[str, Any]) -> Any:
        """Return the entry of `metadata` that routing would pass as `name`."""
        alias = self.get_metadata_routing().score.requests.get(name)
        return metadata.get(name if alias is True else alias)

    def __repr__(self) -> str:
        names = ("sensitive_columns", "pos_label", "unprivileged", "selection_rate")
        given = [f", {n}={getattr(self, n)!r}" for n in names if getattr(self, n) is not None]
        return f"make_fairness_scorer({self.name!r}{''.join(given)})"


def _classes_of(estimator: Any, decisions: Any) -> list[Any]:
    # Multi-label estimators give classes_ other meanings.
    is_matrix = len(getattr(decisions, "shape", ())) > 1 and decisions.shape[1] > 1
    return [] if is_matrix else list(getattr(estimator, "classes_", ()))


def make_fairness_scorer(
    name: str,
    sensitive_columns: Any = None,
    *,
    pos_label: Any = None,
    unprivileged: Any = None,
    selection_rate: float | None = None,
) -> Scorer:
    """Make a scorer for ``scoring=``, for which greater is better.

    Classes are taken from ``estimator.classes_``, so every fold means the same thing.
    A scorer's error becomes NaN in a search unless you set ``error_score="raise"``.

    Parameters
    ----------
    name : str
        Scores that compare groups: ``"neg_statistical_parity"``,
        ``"neg_equal_opportunity"`` and ``"neg_equalized_odds"`` (minus the absolute
        value), ``"disparate_impact"`` (folded, as ``min(r, 1 / r)``) and
        ``"neg_zero_one_loss_difference"``. Scores that never ask for groups:
        ``"neg_zero_one_loss"``, ``"macro_f1"`` and ``"accuracy"``.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns in the raw X. With None, the scorer
        requests ``sensitive_features`` as metadata.
    pos_label, unprivileged : default=None
        As in :func:`statistical_parity`.
    selection_rate : float, default=None
        Score the decision to select this share of the rows, those with the highest
        scores for `pos_label`, in place of ``predict``. A ``FairThresholdClassifier``
        needs the same `selection_rate`, and is scored on its own decisions.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, *, sensitive_features=None, sample_weight=None)``.
        With metadata routing on it requests ``sample_weight``; its method
        ``set_score_request`` changes that.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from skfair_sampling.metrics import make_fairness_scorer
    >>> X, y = [[0, 1], [0, 2], [1, 3], [1, 4]], [0, 1, 1, 1]
    >>> scorer = make_fairness_scorer("neg_statistical_parity", sensitive_columns=0)
    >>> scorer(DecisionTreeClassifier().fit(X, y), X, y)
    -0.5
    """
    if name not in SCORER_NAMES:
        raise InputError(f"There is no scorer {name!r}. {suggest(name, SCORER_NAMES)}")
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)
    return Scorer(name, sensitive_columns, pos_label, unprivileged, selection_rate)


def fairness_scorers(
    sensitive_columns: Any = None,
    *,
    pos_label: Any = None,
    unprivileged: Any = None,
    selection_rate: float | None = None,
) -> dict[str, Scorer]:
    """Make the six scorers of the two papers, as a dict for ``scoring=``.

    Parameters
    ----------
    sensitive_columns, pos_label, unprivileged, selection_rate : default=None
        As in :func:`make_fairness_scorer`.

    Returns
    -------
    dict of callable
        The scorers, by name. Add others with :func:`make_fairness_scorer`.

    Examples
    --------
    >>> from skfair_sampling.metrics import fairness_scorers
    >>> list(fairness_scorers("sex"))
    ['neg_statistical_parity', 'disparate_impact', 'neg_zero_one_loss_difference',
     'neg_zero_one_loss', 'macro_f1', 'accuracy']
    """
    names = ("neg_statistical_parity", "disparate_impact", "neg_zero_one_loss_difference")
    scorers = {
        name: make_fairness_scorer(
            name,
            sensitive_columns,
            pos_label=pos_label,
            unprivileged=unprivileged,
            selection_rate=selection_rate,
        )
        for name in (*names, *_OVERALL)
    }
    if sensitive_columns is None:  # a model that decides by group needs them for every score
        for name in _OVERALL:
            scorers[name].set_score_request(sensitive_features=True)
    return scorers
