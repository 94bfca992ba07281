"""Scorers for cross-validation and searches. Greater is always better."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.metrics import accuracy_score, zero_one_loss
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from skfair_sampling._core.groups import Groups, find_columns, no_groups_error, read_groups
from skfair_sampling._core.parameters import suggest
from skfair_sampling.metrics import _disparities
from skfair_sampling.metrics._by_label import macro_f1
from skfair_sampling.metrics._table import Table, tabulate

_BY_GROUP: dict[str, Callable[[Table], float]] = {
    "neg_statistical_parity": lambda table: 0 - abs(_disparities.parity(table)),
    "disparate_impact": lambda table: float(
        _disparities.fold(np.array(_disparities.impact(table)))
    ),
    "neg_zero_one_loss_difference": lambda table: 0 - _disparities.error_gap(table),
    "neg_equal_opportunity": lambda table: 0 - abs(_disparities.opportunity(table)),
    "neg_equalized_odds": lambda table: 0 - _disparities.odds(table),
}
_OVERALL: dict[str, Callable[..., float]] = {
    "neg_zero_one_loss": lambda *y, **weight: 0 - zero_one_loss(*y, **weight),
    "macro_f1": macro_f1,
    "accuracy": accuracy_score,
}
SCORER_NAMES = (*_BY_GROUP, *_OVERALL)


@dataclass(eq=False)
class Scorer:
    """What `make_fairness_scorer` returns.

    It is no subclass of scikit-learn's scorers: in a dict, those are not called with X.
    """

    name: str
    sensitive_columns: Any = None
    pos_label: Any = None
    unprivileged: Any = None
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
        groups = self.groups_in(X, sensitive_features) if self.by_group else None
        # Multi-label estimators give classes_ other meanings, and they are not used.
        classes = getattr(estimator, "classes_", ())
        return self.score(y, estimator.predict(X), groups, sample_weight, classes)

    def groups_in(self, X: Any, sensitive_features: Any) -> Groups:
        """Return the groups, from X or from the metadata."""
        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(f"The scorer {self.name!r}")
        return read_groups(columns)

    def score(self, y: Any, y_pred: Any, groups: Any, sample_weight: Any, classes: Any) -> float:
        """Score predictions that are already made."""
        if not self.by_group:
            return float(_OVERALL[self.name](y, y_pred, sample_weight=sample_weight))
        by_error = self.name == "neg_zero_one_loss_difference"
        focus: tuple[Any, Any] = (None, None) if by_error else (self.pos_label, self.unprivileged)
        table = tabulate(y, y_pred, groups, *focus, sample_weight, classes)
        return _BY_GROUP[self.name](table)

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

    def _accept_sample_weight(self) -> bool:
        # GridSearchCV asks this of each scorer in a dict.
        return True

    def __repr__(self) -> str:
        names = ("sensitive_columns", "pos_label", "unprivileged")
        given = [f", {n}={getattr(self, n)!r}" for n in names if getattr(self, n) is not None]
        return f"make_fairness_scorer({self.name!r}{''.join(given)})"


def make_fairness_scorer(
    name: str, sensitive_columns: Any = None, *, pos_label: Any = None, unprivileged: Any = None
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
        raise ValueError(f"There is no scorer {name!r}. {suggest(name, SCORER_NAMES)}")
    return Scorer(name, sensitive_columns, pos_label, unprivileged)


def fairness_scorers(
    sensitive_columns: Any = None, *, pos_label: Any = None, unprivileged: Any = None
) -> dict[str, Scorer]:
    """Make the six scorers of the two papers, as a dict for ``scoring=``.

    Parameters
    ----------
    sensitive_columns, pos_label, unprivileged : default=None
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
    return {
        name: Scorer(name, sensitive_columns, pos_label, unprivileged)
        for name in (*names, *_OVERALL)
    }
