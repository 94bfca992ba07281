"""A classifier whose decisions are moved until they are fair."""

from typing import Any, ClassVar, Self

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.cells import check_cells
from skfair_sampling._core.containers import check_index_order, check_target
from skfair_sampling._core.labels import Labels, is_plain_binary
from skfair_sampling._core.parameters import make_rng
from skfair_sampling._core.scores import check_finite, check_has_scores, scores_of
from skfair_sampling._core.sensitive import (
    Columns,
    find_columns,
    locate_columns,
    no_groups_error,
    read_groups,
)
from skfair_sampling.classifiers._fair import report
from skfair_sampling.classifiers._fair.blindfold import Blindfold, find_in
from skfair_sampling.classifiers._fair.group_model import (
    attributes_to_infer,
    choose_learner,
    fit_group_model,
)
from skfair_sampling.classifiers._fair.rules.decider import Readings
from skfair_sampling.classifiers._fair.rules.rows import TuningRows
from skfair_sampling.classifiers._fair.rules.tuning import check_size, tune_rules
from skfair_sampling.classifiers._fitting import check_kernel, takes_kernel
from skfair_sampling.classifiers._held_out import Scored, Tuner, decisions_of, read_target
from skfair_sampling.classifiers._parity.criterion import held_columns, read_criterion
from skfair_sampling.classifiers._parity.known_groups import find_again, know_groups
from skfair_sampling.classifiers._parity.shortfalls import warn_of_small_groups
from skfair_sampling.classifiers._wrapper import ScoresMixin
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import check_folds


class FairThresholdClassifier(ScoresMixin, Tuner):
    """Move a classifier's decisions to a fairness target, at the least cost in accuracy.

    Each sensitive group gets a threshold of its own, tuned on out-of-fold scores. A blind
    rule cannot look the group up, so it shifts each row's score by how likely a second
    model finds each group [1]_. The scores of ``predict_proba`` stay as the model gave
    them, and equal rows always get equal decisions.

    If the groups differ no more than by chance, or the target is already met, the model's own
    ``predict`` is kept. A :class:`~skfair_sampling.exceptions.ParityWarning` says when the
    target is missed or cannot be promised, and why.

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
    confidence : float or None, default=0.9
        The chance that `target` holds on new rows, for all sensitive groups at once. The rule
        aims as far inside the target as that takes. None aims at the target itself, which new
        rows then miss about half the time.
    blind : bool, default=False
        If True, the estimator never sees the sensitive columns of X, and `predict` needs no
        groups. The columns are taken out or, if the estimator needs them in their places, are
        given one value for all rows.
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
        X. None takes logistic regression or boosted trees, on what the estimator's last step gets.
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
        ``n`` (the rate's rows), ``untreated``, ``treated`` and ``standard_error``. On new
        rows each rate is off by about that error.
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
        confidence: float | None = 0.9,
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
        self.confidence = confidence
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
            Classes, a 0/1 matrix of labels, or a list of labels for each row. NaN in a matrix
            is an unknown label: the row counts in that label's selection rate, and in no other.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator, and for accuracy and the rates. A pipeline's
            ``step__sample_weight`` counts in those too.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form the sensitive groups, if `sensitive_columns` is None.
        **params : dict
            ``groups`` marks related rows, such as one patient's. They stay on one side
            of every inner split, and count as one draw. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        criterion = read_criterion(self.fairness, self.target, self.confidence, self.selection_rate)
        self._check_parameters()
        seed = int(make_rng(self.random_state, type(self).__name__).integers(2**32))
        params["sample_weight"] = sample_weight
        n_rows = check_target(X, y, sensitive_features=sensitive_features, **params)
        if not self._is_prefit:
            check_kernel(self.estimator, X, self.sensitive_columns)
        y, labels = read_target(y)
        aim = criterion, self.pos_label, self.selection_rate
        n_held = len(held_columns(labels.names, labels.is_matrix, *aim))
        columns = self._sensitive(X, self.sensitive_columns, sensitive_features)
        groups = read_groups(columns)
        check_cells(len(groups.values), len(labels.names), "classes or labels")
        known, group, pooled = know_groups(groups, self.unprivileged)
        n_groups = len(known.labels)
        check_size(n_groups, 1 if labels.is_matrix else n_held, criterion, blind=self.blind)
        keys = self.sensitive_columns
        located = [] if keys is None else locate_columns(X, keys)

        blindfolds = self._blindfolds(X, columns, located, groups.codes)
        scored, blindfold = self._score(X, y, labels, params, seed, columns, blindfolds)
        X = blindfold(X) if blindfold else X
        rows = TuningRows.of(scored, X, group, n_groups, seed)
        group_model = None
        if self.blind:
            learner = choose_learner(X, self.group_estimator, scored.estimator, labels.is_matrix)
            attributes = attributes_to_infer(groups, None if self.unprivileged is None else group)
            group_model, inferred = fit_group_model(learner, attributes, rows.splits)
            rows = rows.made_blind(inferred, lambda: group_model(X))
        held = held_columns(scored.names, scored.is_matrix, *aim)  # in the estimator's order
        tuned = tune_rules(rows, held, criterion, self.selection_rate)
        decider, points, chosen, _ = tuned

        self.estimator_, self.label_names_ = scored.estimator, scored.label_names
        self._decider, self._group_model, self._blindfold = decider, group_model, blindfold
        self._known, self._located = None if self.blind else known, located
        self.sensitive_groups_ = known.labels
        is_priced = self.blind or (len(held) > 1 and not scored.is_matrix)
        self.thresholds_ = None if is_priced else decider.thresholds(n_groups)
        self.disparity_ = chosen.disparity
        self.strength_ = report.strength_of(chosen, points[0])
        self.cv_results_ = report.curve(points, criterion)
        compared = [(scored.names[column], rate) for column in held for rate in criterion.rates]
        self.rates_ = report.rates_table(points[0], chosen, known.labels, compared)

        warn_of_small_groups(chosen.rates, known.labels, compared, pooled)
        cause = report.likely_cause(chosen, criterion, scored.scores[:, held], blind=self.blind)
        report.warn_of_miss(tuned, criterion, known.labels, n_rows, cause)
        selected = [(scored.names[c], 1 if scored.is_matrix else c) for c in held]
        report.warn_of_shares(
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
        readings = self._read(X, sensitive_features)
        decisions = self._decider.decide(readings)
        return decisions if self._decider.is_matrix else np.asarray(self.classes_)[decisions]

    def decision_margin(self, X: Any, *, sensitive_features: Any = None) -> FloatArray:
        """Return how far each row is above or below the rule's cut-off.

        A row gets the favourable class, or a label, exactly where its margin is at least 0. So
        margins rank rows as the rule does, which the model's scores do not.

        Parameters
        ----------
        X, sensitive_features
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_rows,), (n_rows, n_labels) or (n_rows, n_classes)
            There is a column for each of ``classes_`` if none is the favourable one. Under
            `thresholds_`, a margin is the score minus the threshold. Other rules measure it
            in calibrated probability.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LogisticRegression
        >>> from skfair_sampling import FairThresholdClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
        >>> y = X @ [0.5, 1] + rng.normal(size=2000) > 0
        >>> model = FairThresholdClassifier(LogisticRegression(), 0, random_state=0).fit(X, y)
        >>> np.array_equal(model.decision_margin(X) >= 0, model.predict(X))
        True
        """
        readings = self._read(X, sensitive_features)
        if self._decider.is_matrix:
            return self._decider.margins(readings, [])
        classes = np.asarray(self.classes_).tolist()
        if self.pos_label is None and not is_plain_binary(classes):
            return self._decider.margins(readings, list(range(len(classes))))
        return self._decider.margins(readings, [classes.index(self.rates_["label"][0])])[:, 0]

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the accuracy. With several labels, a row is right if all known ones are.

        Parameters
        ----------
        X, sensitive_features
            As in :meth:`predict`.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            The truth. Named label columns are matched by name, and unknown labels left out.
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
    def _passes_rows_on(self) -> bool:
        return not self._blindfold

    def _check_parameters(self) -> None:
        check_has_scores(self.estimator)
        check_folds(self.cv, share=True, prefit=True)
        self._check_tuner()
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

    def _blindfolds(
        self, X: Any, columns: Columns, located: list[tuple[Any, int]], group: IntArray
    ) -> list[Blindfold]:
        """Return the ways to hide the sensitive `columns`, if the rule is blind and X has them.

        `located` has those of `sensitive_columns`, and `group` is each row's sensitive group.
        """
        if not self.blind or takes_kernel(self.estimator):
            return []
        positions = [position for _, position in located] or find_in(X, columns)
        return Blindfold.both_ways(X, positions, group, self.estimator) if positions else []

    def _score(
        self,
        X: Any,
        y: Any,
        labels: Labels,
        params: dict[str, Any],
        seed: int,
        columns: Columns,
        blindfolds: list[Blindfold],
    ) -> tuple[Scored, Blindfold | None]:
        """Score held-out rows, under the first of the `blindfolds` that the estimator accepts.

        A part of the estimator that asks for sensitive features gets the `columns`. The other
        arguments are those of `_score_held_out`.
        """
        blindfold = blindfolds[0] if blindfolds else None
        seen, given = (blindfold(X), blindfold.fit_arguments(params)) if blindfold else (X, params)
        features = {at if name is None else name: c for at, (name, c) in enumerate(columns)}
        try:
            scored = self._score_held_out(
                seen, y, labels, given, seed, decide=True, sensitive_features=features
            )
        except Exception as error:  # each library has its own for a wrong number of columns
            if len(blindfolds) < 2 or isinstance(error, InputError):
                raise
            return self._score(X, y, labels, params, seed, columns, blindfolds[1:])
        return scored, blindfold

    def _read(self, X: Any, sensitive_features: Any) -> Readings:
        """Gather what the rules read of new rows."""
        estimator, seen = self._fitted(), self._inputs(X)
        classes = None if self._decider.is_matrix else np.asarray(self.classes_).tolist()
        scores = scores_of(estimator, seen, classes)
        check_finite(scores)
        check_index_order(X=X, sensitive_features=sensitive_features)
        group = decisions = None
        if self._known:
            keys = find_again(self._located, X) or None
            if keys is None and sensitive_features is None:
                raise InputError(
                    "predict got no groups, but this rule was fitted with sensitive_features and "
                    "needs them too. cross_val_predict, a search's predict and scikit-learn's "
                    "scorers never pass them, even with metadata routing. Score with "
                    "make_fairness_scorer, or put them in X and set sensitive_columns."
                )
            group = self._known.codes(self._sensitive(X, keys, sensitive_features))
        if self._decider.reads_decisions:
            decisions = decisions_of(estimator, seen, classes)
        inferred = self._group_model(seen) if self._group_model else None
        return Readings(scores, decisions, group, inferred)

    def _inputs(self, X: Any) -> Any:
        return self._blindfold(X) if self._blindfold else X

    def _self_request(self) -> Any:
        # Sensitive features that are routed, but not needed here, are meant for the scorers.
        request = super()._self_request()
        if self.sensitive_columns is not None:
            request.fit.add_request(param="sensitive_features", alias=False)
        if self.sensitive_columns is not None or self.blind:
            for method in (request.predict, request.score):
                method.add_request(param="sensitive_features", alias=False)
        return request
