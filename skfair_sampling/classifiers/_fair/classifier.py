"""A classifier whose decisions are moved until they are fair."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import check_rows, check_target, read_weights
from skfair_sampling._core.inputs.parameters import make_rng
from skfair_sampling._core.inputs.sensitive import (
    Columns,
    find_columns,
    locate_columns,
    no_groups_error,
    read_groups,
)
from skfair_sampling._core.outcomes.labels import Labels
from skfair_sampling._core.outcomes.models import check_finite, check_has_scores, scores_of
from skfair_sampling._core.sampling.cells import check_cells
from skfair_sampling.classifiers._criterion import read_criterion
from skfair_sampling.classifiers._fair import report as _fair_report
from skfair_sampling.classifiers._fair.blind import (
    Blindfold,
    attributes_to_infer,
    fit_group_model,
    warn_if_seen,
)
from skfair_sampling.classifiers._fair.known_groups import find_again, know_groups
from skfair_sampling.classifiers._fair.rules.decider import (
    Rows,
    check_size,
    fit_decider,
    held_columns,
)
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.fit_arguments import row_weights
from skfair_sampling.classifiers._wrapping.folds import (
    check_jobs,
    check_prefit_arguments,
    is_prefit,
    splitter_to_route_to,
    tuning_folds,
)
from skfair_sampling.classifiers._wrapping.held_out import (
    Scored,
    read_target,
    score_out_of_fold,
    score_prefit,
)
from skfair_sampling.classifiers._wrapping.kernels import check_kernel
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split, check_folds, inner_splits


class FairThresholdClassifier(Wrapper):
    """Move a classifier's decisions to a fairness target, at the least cost in accuracy.

    Each sensitive group gets a threshold of its own, tuned on out-of-fold scores. A blind
    rule cannot look the group up, so it shifts each row's score by how likely a second
    model finds each group [1]_. The scores of ``predict_proba`` stay as the model gave
    them, and equal rows always get equal decisions.

    A small group's threshold is held near the common one, as far as its gap could be
    chance. If the groups differ no more than by chance, or the target is already met, the
    model's own decisions are kept. A :class:`~skfair_sampling.exceptions.ParityWarning`
    says when the target is missed, and why.

    Parameters
    ----------
    estimator : classifier
        A binary, multi-class or multi-label classifier, or a pipeline that ends in one. It
        needs ``predict_proba`` or ``decision_function``, which need not be calibrated.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns of X. With None, pass
        ``sensitive_features`` to `fit`, and unless `blind`, to `predict`.
    fairness : str, default="statistical_parity"
        What must agree between the groups. ``"statistical_parity"`` takes the gap in
        selection rates, and ``"disparate_impact"`` their ratio. ``"equal_opportunity"``
        takes the gap in true positive rates, and ``"equalized_odds"`` the larger of that
        and the gap in false positive rates.
    target : float, default=None
        The largest gap, or the smallest ratio, that will do. None aims at parity. With
        several labels it holds for each.
    blind : bool, default=False
        If True, `sensitive_columns` are taken out of X before the estimator gets it, and
        `predict` needs no groups. A pipeline should then pick its columns by name, since
        their positions shift.
    pos_label : class or label, default=None
        The favourable class, or the one label to treat. None means 1 for 0/1, -1/1 or
        boolean classes, and otherwise every class or label. Name it if there are two other
        classes and the criterion treats them differently.
    unprivileged : dict, tuple or plain value, default=None
        The group to bring level with everyone else. None brings all groups together.
    selection_rate : float, default=None
        The share of rows to give the favourable class, or each label. None takes the most
        accurate share. It sets the thresholds, so a batch of new rows may differ from it.
    group_estimator : classifier, default=None
        With `blind`, the model that infers each sensitive column from the other columns of
        X. None takes a clone of `estimator`.
    cv : int, splitter, iterable, float or "prefit", default=3
        Where the scores for tuning come from. An int gives shuffled, stratified folds, and a
        float holds out that share; the estimator is then fitted on all rows. ``"prefit"``,
        or a ``FrozenEstimator``, takes a fitted model, to which the rows must be new.
    n_jobs : int, default=None
        The number of the estimator's folds to fit at once.
    random_state : int, RandomState instance or None, default=None
        Decides the folds. Predictions involve no chance.

    Attributes
    ----------
    disparity_ : float
        What was reached out of fold: the gap, or for ``"disparate_impact"`` 1 minus the
        ratio. It leaves out rates with fewer than 20 rows, and is NaN if no two are left.
        If the final model does clearly worse on its training rows, as an unsteady one can,
        this and `rates_` give those figures instead.
    rates_ : dict of ndarray
        The out-of-fold rates behind that, in the columns ``group``, ``label``, ``metric``,
        ``n`` (the rate's rows), ``untreated``, ``treated`` and ``standard_error``. The rule
        fits the rows that it was given, so on new rows each rate is off by about that error.
    cv_results_ : dict of ndarray
        The out-of-fold trade-off curve, in the columns ``strength``, ``disparity``,
        ``accuracy`` and, for ``"disparate_impact"``, ``ratio``. With several labels, the
        disparity is the worst label's, and the accuracy is their mean.
    strength_ : float
        The chosen point of the curve: the share of the model's own disparity that the rule
        aims to remove.
    sensitive_groups_ : list
        The groups that the rule tells apart. Those of fewer than 20 rows count as one.
    thresholds_ : ndarray of shape (n_groups,) or (n_groups, n_labels), or None
        The score from which each group gets a label, or the favourable class: of two classes
        with none named, the second. With more than two, the best other class's score is
        taken off first. None if the rule is blind, or holds every one of several classes.
    estimator_ : classifier
        The fitted estimator.
    label_names_ : list or None
        The names of the labels, in the order of the predictions, if they have any.

    See Also
    --------
    DEMVClassifierCV : Changes the training rows, and so the scores themselves.

    References
    ----------
    .. [1] R. Xian and H. Zhao, "A Unified Post-Processing Framework for Group Fairness in
       Classification", arXiv:2405.04025.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skfair_sampling import FairThresholdClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    >>> y = X @ [0.5, 1] + rng.normal(size=2000) > 0
    >>> model = FairThresholdClassifier(LogisticRegression(), 0, random_state=0).fit(X, y)
    >>> print(f"from {model.cv_results_['disparity'][0]:.1f} to {model.disparity_:.1f}")
    from 0.2 to 0.0
    >>> bool(model.thresholds_[0] < model.thresholds_[1])
    True
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        sensitive_columns: Any = None,
        *,
        fairness: str = "statistical_parity",
        target: float | None = None,
        blind: bool = False,
        pos_label: Any = None,
        unprivileged: Any = None,
        selection_rate: float | None = None,
        group_estimator: Any = None,
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive_columns = sensitive_columns
        self.fairness = fairness
        self.target = target
        self.blind = blind
        self.pos_label = pos_label
        self.unprivileged = unprivileged
        self.selection_rate = selection_rate
        self.group_estimator = group_estimator
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        **params: Any,
    ) -> Self:
        """Fit the estimator, and tune the rule.

        Parameters
        ----------
        X : array-like of n_rows rows
            The training data.
        y : array-like or sparse matrix of shape (n_rows,) or (n_rows, n_labels)
            Classes, a 0/1 matrix of labels, or a list of labels for each row.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator, and for accuracy and the rates. A pipeline's
            ``step__sample_weight`` counts in those too.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form the sensitive groups, if `sensitive_columns` is None.
        **params : dict
            ``groups`` marks related rows, such as one patient's. They stay on one side
            of every inner split. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        criterion = read_criterion(self.fairness, self.target, self.selection_rate)
        self._check_parameters()
        seed = int(make_rng(self.random_state).integers(2**32))
        n_rows = check_target(
            X,
            y,
            sample_weight=sample_weight,
            groups=params.get("groups"),
            sensitive_features=sensitive_features,
        )
        y, labels = read_target(y)
        weights = read_weights(row_weights(sample_weight, params), n_rows)
        aim = criterion, self.pos_label, self.selection_rate
        held = held_columns(labels.names, labels.is_matrix, *aim)
        groups = read_groups(self._sensitive(X, self.sensitive_columns, sensitive_features))
        located = (
            [] if self.sensitive_columns is None else locate_columns(X, self.sensitive_columns)
        )
        check_cells(len(groups.values), len(labels.names), "classes or labels")
        known, group, pooled = know_groups(groups, self.unprivileged)
        check_size(len(known.labels), 1 if labels.is_matrix else len(held), criterion, self.blind)
        blindfold = Blindfold.of(X, self.sensitive_columns) if self.blind and located else None

        X = blindfold(X) if blindfold else X
        with _explaining(blindfold):
            scored, splits, related = self._score(X, y, labels, sample_weight, params, seed)
        group_model, inferred = None, None
        if self.blind:
            warn_if_seen(X, groups)
            attributes = attributes_to_infer(groups, None if self.unprivileged is None else group)
            one_hot = labels.is_matrix and self.group_estimator is None
            group_model, inferred = fit_group_model(
                self._inferrer(), X, attributes, splits, one_hot
            )
        held = held_columns(scored.names, scored.is_matrix, *aim)  # in the estimator's order
        infer_anew = (lambda: group_model(X)[scored.rows]) if group_model else None
        rows = Rows(
            group[scored.rows], len(known.labels), weights[scored.rows], inferred, infer_anew
        )
        folds = tuning_folds(scored.rows, rows.weights, related, seed)
        decider, points, chosen = fit_decider(
            scored, rows, held, criterion, self.selection_rate, folds
        )

        self.estimator_, self.label_names_ = scored.estimator, scored.label_names
        self._decider, self._group_model, self._blindfold = decider, group_model, blindfold
        self._known, self._located = None if self.blind else known, located
        self.sensitive_groups_ = known.labels
        priced = self.blind or (len(held) > 1 and not scored.is_matrix)
        self.thresholds_ = None if priced else decider.thresholds(len(known.labels))
        self.disparity_ = chosen.disparity
        self.strength_ = _fair_report.strength_of(chosen, points[0])
        self.cv_results_ = _fair_report.curve(points, criterion)
        compared = [(scored.names[column], rate) for column in held for rate in criterion.rates]
        self.rates_ = _fair_report.rates_table(points[0], chosen, known.labels, compared)

        _fair_report.warn_of_lax_target(criterion)
        _fair_report.warn_of_lost_thresholds(self.estimator_)
        if self.strength_ > 0 and is_prefit(self.cv, self.estimator):
            _fair_report.warn_if_memorised(scored)
        _fair_report.warn_of_small_groups(pooled, self.rates_)
        _fair_report.warn_of_miss(
            chosen, criterion, scored.scores[:, held], treated=self.strength_ > 0, blind=self.blind
        )
        selected = [(scored.names[c], 1 if scored.is_matrix else c) for c in held]
        _fair_report.warn_of_shares(
            points[0], chosen, selected[: len(chosen.shares)], self.selection_rate
        )
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> Any:
        """Decide by the tuned rule.

        Parameters
        ----------
        X : array-like of n_rows rows
            As in `fit`. For a blind rule it may lack the sensitive columns.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The rows' sensitive values, if `sensitive_columns` is None. Each group must have
            been seen in `fit`. A blind rule does not read them.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
            Classes, or a 0/1 matrix of labels.
        """
        estimator, seen = self._fitted(), self._inputs(X)
        classes = None if self._decider.is_matrix else np.asarray(self.classes_)
        scores = scores_of(estimator, seen, None if classes is None else classes.tolist())
        check_finite(scores)
        check_index_order(X=X, sensitive_features=sensitive_features)
        group = None
        if self._known:
            keys = find_again(self._located, X) or None
            group = self._known.codes(self._sensitive(X, keys, sensitive_features))
        inferred = self._group_model(seen) if self._group_model else None
        decisions = self._decider.decide(scores, group, inferred)
        return decisions if classes is None else classes[decisions]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the accuracy. With several labels, a row is right if all of them are.

        Parameters
        ----------
        X, sensitive_features
            As in :meth:`predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            The truth. Named label columns are matched by name.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row.

        Returns
        -------
        float
            The share of rows that are decided rightly.
        """
        predicted = self.predict(X, sensitive_features=sensitive_features)
        return self._accuracy(y, predicted, sample_weight)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that `fit` was given."""
        estimator = self._fitted()
        return self._blindfold.width if self._blindfold else estimator.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        """The names of the columns that `fit` was given, if all are strings."""
        names = self._fitted().feature_names_in_
        return np.array(self._blindfold.names, dtype=object) if self._blindfold else names

    @property
    def _moves_decisions(self) -> bool:
        return True

    def _check_parameters(self) -> None:
        check_has_scores(self.estimator)
        check_folds(self.cv, share=True, prefit=True)
        check_jobs(self.n_jobs)
        if not isinstance(self.blind, bool | np.bool_):
            raise InputError(f"blind must be True or False; got {self.blind!r}.")
        if self.group_estimator is not None:
            check_has_scores(self.group_estimator)
            if not self.blind:
                raise InputError(
                    "group_estimator is used only by a blind rule. Set blind=True, or leave it out."
                )

    def _sensitive(self, X: Any, keys: Any, sensitive_features: Any) -> Columns:
        columns = find_columns(X, keys, sensitive_features)
        if not columns:
            raise no_groups_error(type(self).__name__)
        return columns

    def _score(
        self, X: Any, y: Any, labels: Labels, sample_weight: Any, params: dict[str, Any], seed: int
    ) -> tuple[Scored, list[Split], Any]:
        """Return the scores to tune on, the splits whose test rows they are, and ``groups``."""
        if is_prefit(self.cv, self.estimator):
            related = params.pop("groups", None)
            if related is not None:
                check_rows(related, "groups", len(labels.codes))
            check_prefit_arguments(self.estimator, params)
            if self.blind:
                check_kernel(self._inferrer(), X)
            scored = score_prefit(self.estimator, X, labels)
            splits = tuning_folds(scored.rows, np.ones(len(scored.rows)), related, seed)
            rows = np.concatenate([test for _, test in splits])
            return (
                scored._replace(rows=rows, truth=scored.truth[rows], scores=scored.scores[rows]),
                splits,
                related,
            )
        check_kernel(self.estimator, X, self.sensitive_columns)
        routed = self._route(sample_weight, params, splitter=["groups"])
        splits = inner_splits(self.cv, labels, random_state=seed, X=X, y=y, **routed["splitter"])
        scored = score_out_of_fold(
            self.estimator, X, y, labels, splits, routed["estimator"], self.n_jobs
        )
        return scored.with_refit_scores(X), splits, routed["splitter"].get("groups")

    def _inferrer(self) -> Any:
        """Return the estimator whose clones infer the groups."""
        chosen = self.estimator if self.group_estimator is None else self.group_estimator
        return chosen.estimator if isinstance(chosen, FrozenEstimator) else chosen

    def _inputs(self, X: Any) -> Any:
        return self._blindfold(X) if self._blindfold else X

    def _own_request(self) -> Any:
        # Sensitive features that are routed, but not needed here, are meant for the scorers.
        request = super()._own_request()
        in_X = self.sensitive_columns is not None
        for method in [request.fit] * in_X + [request.predict, request.score] * bool(
            in_X or self.blind
        ):
            method.add_request(param="sensitive_features", alias=False)
        return request

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        cv = None if is_prefit(self.cv, self.estimator) else self.cv
        return {"splitter": (splitter_to_route_to(cv), "split")}


@contextmanager
def _explaining(blindfold: Blindfold | None) -> Iterator[None]:
    """Add to an error of the estimator that it was given fewer columns."""
    try:
        yield
    except (ValueError, KeyError, IndexError) as error:
        if blindfold:
            error.add_note(
                "With blind=True, the estimator gets X without its sensitive columns. It must "
                "not name them, nor have been fitted on them."
            )
        raise
