"""Scorers for cross-validation and searches. Greater is always better."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from skfair_sampling._core.borrowed import ScorerInternals
from skfair_sampling._core.containers import check_index_order, count_rows, read_weights, take_rows
from skfair_sampling._core.labels import Labels
from skfair_sampling._core.messages import listed, suggest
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
from skfair_sampling.metrics._by_group import (
    as_score,
    compared_groups,
    measure,
    tabulate,
    undefined,
)
from skfair_sampling.metrics._by_label import report_outcomes
from skfair_sampling.metrics._decisions import predict, predict_top_share, selects_for_itself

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
    function: Callable[..., float] | None = None  # the user's own metric, if `name` is none of ours
    _requests: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def by_group(self) -> bool:
        """Whether the score compares groups."""
        return self.name not in _OVERALL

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
        if self.function is not None:
            return 0 - self._widest_gap(self.function, y, y_pred, groups, sample_weight)
        if not self.by_group:
            outcomes = read_outcomes(y, y_pred, sample_weight, classes=classes)
            return float(_OVERALL[self.name](outcomes))
        metric = _BY_GROUP[self.name]
        pos_label, unprivileged = (
            (self.pos_label, self.unprivileged) if metric.by_class else (None, None)
        )
        table = tabulate(y, y_pred, groups, pos_label, unprivileged, sample_weight, classes)
        return float(as_score(metric, np.array(measure(metric.name, table, keep_sign=False))))

    def _widest_gap(
        self, function: Callable[..., float], y: Any, y_pred: Any, groups: Any, sample_weight: Any
    ) -> float:
        """Apply `function` to each sensitive group, and return the highest minus the lowest."""
        n_rows = count_rows(y, "y")
        weights = read_weights(sample_weight, n_rows, "y")
        names, group, defect = compared_groups(groups, weights, self.unprivileged, all_rows=False)
        if defect is not None:
            return undefined(self.name, defect)
        if isinstance(y, Labels) or isinstance(y_pred, Labels):  # the function needs plain arrays
            outcomes = read_outcomes(y, y_pred, None)
            y, y_pred = (
                outcomes.true.toarray().astype(int),
                outcomes.predicted.toarray().astype(int),
            )
            if outcomes.unknown is not None:
                y = np.where(outcomes.unknown.toarray(), np.nan, y)
        values, options = [], {} if self.pos_label is None else {"pos_label": self.pos_label}
        # scikit-learn takes 0/0 for 0, so the precisions of a model that selects nobody are equal.
        # An average over classes is left alone, since NaN would change which classes it counts.
        defaults = {name: own.default for name, own in signature(function).parameters.items()}
        if defaults.get("zero_division") == "warn" and defaults.get("average") == "binary":
            options["zero_division"] = np.nan
        for position, name in enumerate(names):
            rows = np.flatnonzero((group == position) & (weights > 0))
            if sample_weight is not None:
                options["sample_weight"] = weights[rows]
            values.append(function(take_rows(y, rows), take_rows(y_pred, rows), **options))
            if np.ndim(values[-1]):
                raise InputError(
                    f"The function of {self!r} must return one number; got {values[-1]!r}. Fix "
                    "its options with functools.partial, as in partial(f1_score, average='macro')."
                )
            if np.isnan(values[-1]):
                return undefined(self.name, f"the function gave NaN for the group {name!r}")
        return float(np.ptp(np.array(values, dtype=float)))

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

    def __repr__(self) -> str:
        names = ("sensitive_columns", "pos_label", "unprivileged", "selection_rate")
        given = [f", {n}={getattr(self, n)!r}" for n in names if getattr(self, n) is not None]
        metric = repr(self.name) if self.function is None else _name_of(self.function)
        return f"make_fairness_scorer({metric}{''.join(given)})"


def _name_of(function: Any) -> str:
    """Name a function, looking through ``functools.partial``."""
    return getattr(getattr(function, "func", function), "__name__", "function")


def _classes_of(estimator: Any, decisions: Any) -> list[Any]:
    # Multi-label estimators give classes_ other meanings.
    is_matrix = len(getattr(decisions, "shape", ())) > 1 and decisions.shape[1] > 1
    return [] if is_matrix else list(getattr(estimator, "classes_", ()))


def make_fairness_scorer(
    name: str | Callable[..., float],
    sensitive_columns: Any = None,
    *,
    pos_label: Any = None,
    unprivileged: Any = None,
    selection_rate: float | None = None,
) -> Scorer:
    """Make a scorer for ``scoring=``, for which greater is better.

    Classes are taken from ``estimator.classes_``, so every fold means the same thing.
    A scorer's error becomes NaN in a search unless you set ``error_score="raise"``.
    ``TunedThresholdClassifierCV`` does not show X to a scorer, so there one that compares groups
    needs metadata routing and ``sensitive_features``.

    Parameters
    ----------
    name : str or callable
        Scores that compare groups: ``"neg_statistical_parity"``,
        ``"neg_equal_opportunity"`` and ``"neg_equalized_odds"`` (minus the absolute
        value), ``"disparate_impact"`` (folded, as ``min(r, 1 / r)``) and
        ``"neg_zero_one_loss_difference"``. Scores that never ask for groups:
        ``"neg_zero_one_loss"``, ``"macro_f1"`` and ``"accuracy"``.

        Any ``function(y_true, y_pred)``, such as ``precision_score``, is applied to each
        group, and the score is minus the widest gap between them. The function also
        gets ``pos_label`` and ``sample_weight``, where those are given. It must return one
        number. Where a binary metric of scikit-learn is 0/0 for a group, the score is NaN,
        unless you set its ``zero_division``.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns in the raw X. With None, the scorer
        requests ``sensitive_features`` as metadata.
    pos_label, unprivileged : default=None
        As in :func:`statistical_parity`. The scores that never ask for groups, and
        ``"neg_zero_one_loss_difference"``, use `pos_label` only for `selection_rate`, and
        `unprivileged` not at all.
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
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.metrics import precision_score
    >>> make_fairness_scorer(precision_score, 0)(DummyClassifier().fit(X, y), X, y)
    -0.5
    """
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)
    options = sensitive_columns, pos_label, unprivileged, selection_rate
    if callable(name):
        _check_takes_decisions(name)
        return Scorer(f"neg_{_name_of(name)}_difference", *options, function=name)
    if name not in SCORER_NAMES:
        raise InputError(f"There is no scorer {name!r}. {suggest(name, SCORER_NAMES)}")
    return Scorer(name, *options)


def _check_takes_decisions(function: Callable[..., float]) -> None:
    """Refuse a function that the scorer would call wrongly. In a search, that would only be NaN."""
    parameters = signature(function).parameters
    if not parameters.keys().isdisjoint({"y_score", "y_prob", "y_proba"}):
        raise InputError(
            f"{_name_of(function)} takes scores, but a fairness scorer passes predicted classes. "
            "Choose a metric of those, such as recall_score. To compare the ranking of groups, use "
            "audit(y_true, y_score=scores, ...)."
        )
    if "sensitive_features" in parameters:
        raise InputError(
            f"{_name_of(function)} compares the groups itself. Pass a metric of one group's rows, "
            f"such as recall_score, or one of the names {listed(list(_BY_GROUP))}."
        )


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
