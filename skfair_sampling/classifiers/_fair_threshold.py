"""`FairThresholdClassifier`, with its tables and warnings. `_fair_rules` does its tuning."""

from typing import Any, ClassVar, Self

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import check_index_order, check_target, column_names
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.labels import Labels, is_plain_binary, read_labels
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.parameters import make_rng
from skfair_sampling._core.scores import (
    check_finite,
    check_has_scores,
    gives_probabilities,
    scores_of,
)
from skfair_sampling._core.sensitive import (
    Columns,
    check_cells,
    locate_columns,
    read_groups,
)
from skfair_sampling._core.statistics import Sample
from skfair_sampling.classifiers._blind import Blindfold, find_in, fit_group_model
from skfair_sampling.classifiers._criteria import (
    ROUNDING,
    Criterion,
    KnownGroups,
    constrained_columns,
    read_criterion,
    sensitive_columns_of,
)
from skfair_sampling.classifiers._fair_rules import (
    Point,
    Promise,
    is_degenerate,
    judge_final_model,
    pose_problems,
    tune_rules,
)
from skfair_sampling.classifiers._fitting import check_kernel, takes_kernel
from skfair_sampling.classifiers._group_thresholds import Evidence, RuleProblem
from skfair_sampling.classifiers._held_out import Scored, Tuner, decisions_of, read_target
from skfair_sampling.exceptions import InputError, ParityWarning
from skfair_sampling.model_selection._inner import Split, check_folds, inner_splits

MAX_THRESHOLDS = 1000
MAX_PRICES = 64
_TUNING_FOLDS = 3
_FEW_SCORES = 50  # with no more distinct scores than this, ties stand in the way
# How far the share selected may be from `selection_rate`, and from a model's own operating point.
_RATE_MISSED, _OWN_SHARE_MISSED = 0.02, 0.05


class FairThresholdClassifier(Tuner):
    """Move a classifier's decisions to a fairness target, at the least cost in accuracy.

    Each sensitive group gets a threshold of its own, tuned on out-of-fold scores. A blind
    rule cannot look the group up, so it shifts each row's score by how likely a second
    model finds each group [1]_. Equal rows always get equal decisions.

    There is no ``predict_proba`` or ``decision_function``, since an outer estimator would read
    those in place of the fair decisions. `unadjusted_scores` has the model's own.

    A group's threshold stays near the common one, as far as its gap could be chance. The model's
    own ``predict`` is kept if it already meets the target, with `confidence`. With no target, it
    is kept if the groups differ no more than by chance. A `selection_rate` always replaces it.

    A :class:`~skfair_sampling.exceptions.ParityWarning` says when the target is missed or cannot
    be promised, and why. It also says when nearly all rows get the same decision.

    Parameters
    ----------
    estimator : classifier
        A binary, multi-class or multi-label classifier, or a pipeline that ends in one. It
        needs ``predict_proba`` or ``decision_function``, which need not be calibrated.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns of X. With None, pass
        ``sensitive_features`` to `fit`, and unless `blind`, to `predict`. With several columns,
        each combination of values is a group, and each column is also compared on its own.
    fairness : str, default="statistical_parity"
        What must agree between the groups. ``"statistical_parity"`` takes the gap in
        selection rates, and ``"disparate_impact"`` their ratio. ``"equal_opportunity"``
        takes the gap in true positive rates, and ``"equalized_odds"`` the larger of that
        and the gap in false positive rates. One threshold for each group cannot always match
        both of those, and then comes as near as it can.
    target : float, default=None
        The largest gap, or the smallest ratio, that will do. None aims at parity. With
        several labels it holds for each. A gap of 0.75 or more, or a ratio of 0.25 or less, is
        refused as a mix-up of the two, unless it is the gap 1 or the ratio 0.
    confidence : float or None, default=0.9
        The chance that `target` holds on new rows, for all sensitive groups at once. The rule
        aims as far inside the target as that takes. None aims at the target itself, which new
        rows then miss about half the time. It applies only to a `target`.
    blind : bool, default=False
        If True, the estimator never sees the sensitive columns of X, and `predict` needs no
        groups. The columns are taken out of X. They get one value for all rows instead if the
        estimator counts on their places: if it was fitted with them, names them, picks columns
        by position, has a setting for each column, or has a transformer from neither
        scikit-learn nor imbalanced-learn. Columns of X that repeat ``sensitive_features``, by
        name or under any coding, are hidden too.
    pos_label : class or label, default=None
        The favourable class, or the one label to treat. None means 1 for 0/1, -1/1 or
        boolean classes, and otherwise every class or label. Other classes need it for
        ``"disparate_impact"``, for `selection_rate` and, if they are two, for
        ``"equal_opportunity"``.
    unprivileged : dict, tuple or plain value, default=None
        The group to bring level with everyone else. None brings all groups together.
    selection_rate : float, default=None
        The share of rows to give the favourable class, or each label. It sets the thresholds, so a
        batch of new rows may differ from it. None keeps the model's own share, if class weights,
        resampling or a threshold have moved that, and otherwise takes the most accurate one.
    group_estimator : classifier, default=None
        With `blind`, the model that infers each sensitive column from the other columns of
        X. None takes logistic regression or boosted trees, on what the estimator's last step gets.
        If that is no table, as with images, it takes a clone of that step.
    cv : int, splitter, iterable, float or "prefit", default=3
        Where the scores for tuning come from. An int gives shuffled, stratified folds, and a
        float holds out that share; the estimator is then fitted on all rows. ``"prefit"``,
        or a ``FrozenEstimator``, takes a fitted model, to which the rows must be new. A search
        clones its estimator, so there only a ``FrozenEstimator`` stays fitted.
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
        The groups that the rule tells apart. Those of fewer than 20 rows are pooled: with
        several columns, first with others that agree in the columns that have fewer values.
        With `unprivileged`, they are that group and ``"everyone else"``.
    thresholds_ : ndarray of shape (n_groups,) or (n_groups, n_labels), or None
        The score from which each group gets a label, or the favourable class: of two classes
        with none named, the second. With more than two, the best other class's score is
        taken off first. None if the rule is blind, or if y has more than two classes and
        `pos_label` is None.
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
            of every inner split, and count as one observation. The rest goes to the estimator.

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
        n_constrained = len(
            constrained_columns(labels, criterion, self.pos_label, self.selection_rate)
        )
        columns = sensitive_columns_of(self, X, self.sensitive_columns, sensitive_features)
        groups = read_groups(columns)
        check_cells(len(groups.values), len(labels.names), "classes or labels")
        known = KnownGroups.of(groups, self.unprivileged)
        group, n_classes = known.codes(groups), 1 if labels.is_matrix else n_constrained
        self._check_size(len(known.labels), n_classes, criterion)

        # Score every row by a model that did not learn from it, and by the final one.
        located = (
            [] if self.sensitive_columns is None else locate_columns(X, self.sensitive_columns)
        )
        blindfold = self._hide(X, [at for _, at in located], columns, groups.codes, params)
        X = blindfold(X) if blindfold else X
        scored = self._score(X, y, labels, params, seed, columns, blindfold)
        rows, names = scored.rows, scored.labels.names  # in the estimator's order
        weights = scored.weights if np.any(scored.weights != 1) else None
        sample = Sample(group[rows], len(known.labels), weights, scored.clusters)
        folds = _tuning_folds(sample, scored.weights, seed)
        held_out, group_model = Evidence(scored.scores, sample.group, scored.decisions), None
        if self.blind:
            attributes = [factorize(values)[0] for _, values in columns]
            attributes = attributes if self.unprivileged is None else [group]
            group_model, inferred = fit_group_model(
                self.group_estimator, X, attributes, scored, folds
            )
            held_out = held_out._replace(group=None, inferred=inferred)
        final = None
        if scored.splits:
            classes = None if labels.is_matrix else names
            final = held_out._replace(
                scores=scores_of(scored.estimator, X, classes)[rows],
                decisions=decisions_of(scored.estimator, X, classes)[rows],
            )

        # Tune a rule for the classes, or for each label.
        constrained = constrained_columns(
            scored.labels, criterion, self.pos_label, self.selection_rate
        )
        decider, problems = pose_problems(
            scored, held_out, sample, known.attributes, constrained, criterion
        )
        points, chosen, promise = tune_rules(decider, problems, folds, self.selection_rate, final)
        if final is not None:
            infer = None if group_model is None else lambda: group_model(X)[rows]
            reached = judge_final_model(decider, problems, chosen, held_out, final, infer)
            points, chosen = [reached if point is chosen else point for point in points], reached

        self.estimator_, self.label_names_ = scored.estimator, scored.label_names
        self._decider, self._group_model, self._blindfold = decider, group_model, blindfold
        self._known, self._located = None if self.blind else known, located
        self.sensitive_groups_ = known.labels
        is_priced = self.blind or n_classes > 1
        self.thresholds_ = None if is_priced else decider.thresholds(len(known.labels))
        # A point's strength is the share of the model's own disparity that it aims to remove.
        strengths = [0.0, *(round(1 - own.limit / points[0].disparity, 4) for own in points[1:])]
        self.strength_ = strengths[[own.limit for own in points].index(chosen.limit)]
        self.disparity_, self.cv_results_ = chosen.disparity, criterion.curve(strengths, points)
        compared = [(names[column], rate) for column in constrained for rate in criterion.rates]
        self.rates_ = _rates_table(points[0], chosen, known.labels, compared)

        known.warn_of_small(chosen.rates, compared)
        cause = self._likely_cause(chosen, criterion, scored.scores[:, constrained])
        _warn_of_miss(chosen, promise, criterion, known.labels, n_rows, cause)
        self._warn_of_shares(
            [names[column] for column in constrained], list(problems.values()), points[0], chosen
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
            been seen in `fit`. A blind rule does not read them. In a search, they take metadata
            routing and this package's scorers.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
            Classes, or a 0/1 matrix of labels.
        """
        evidence = self._read(X, sensitive_features)
        decisions = self._decider.decide(evidence)
        return decisions if self._decider.is_matrix else np.asarray(self.classes_)[decisions[:, 0]]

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
        evidence = self._read(X, sensitive_features)
        if self._decider.is_matrix:
            return self._decider.margins(evidence, [1])
        classes = np.asarray(self.classes_).tolist()
        if self.pos_label is None and not is_plain_binary(classes):
            return self._decider.margins(evidence, list(range(len(classes))))
        return self._decider.margins(evidence, [classes.index(self.rates_["label"][0])])[:, 0]

    def unadjusted_scores(self, X: Any) -> Any:
        """Return the estimator's own scores, which know nothing of fairness.

        Use them for ranking metrics such as ROC AUC. A cut-off on them brings back the whole gap,
        so decide by :meth:`predict`, and rank rows for selection by :meth:`decision_margin`.

        Parameters
        ----------
        X : array-like of n_rows rows
            As in :meth:`predict`.

        Returns
        -------
        ndarray or list of ndarray
            What the estimator's ``predict_proba`` gives or, if it has none, its
            ``decision_function``.

        Examples
        --------
        >>> import numpy as np
        >>> from sklearn.linear_model import LogisticRegression
        >>> from sklearn.metrics import roc_auc_score
        >>> from skfair_sampling import FairThresholdClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
        >>> y = X @ [0.5, 1] + rng.normal(size=2000) > 0
        >>> model = FairThresholdClassifier(LogisticRegression(), 0, random_state=0).fit(X, y)
        >>> bool(roc_auc_score(y, model.unadjusted_scores(X)[:, 1]) > 0.8)
        True
        """
        model = self._fitted()
        score = model.predict_proba if gives_probabilities(model) else model.decision_function
        return score(self._inputs(X))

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

    def _check_size(self, n_groups: int, n_classes: int, criterion: Criterion) -> None:
        """Refuse more groups than a rule can be tuned for, if it constrains `n_classes`."""
        most = MAX_THRESHOLDS
        if self.blind or n_classes > 1:
            most = MAX_PRICES // (n_classes * len(criterion.rates))
        if n_groups > max(most, 1):
            raise InputError(
                f"{n_groups:,} sensitive groups are over the limit of {most:,} for this rule. Bin "
                "the sensitive columns, or set unprivileged or, with several classes, pos_label."
            )

    def _hide(
        self, X: Any, positions: list[int], columns: Columns, group: IntArray, params: Any
    ) -> Blindfold | None:
        """Return the way to hide the sensitive `columns`, if the rule is blind and X has them.

        They are at `positions`, or else are looked for. The rest is as in `Blindfold.of`.
        """
        if not self.blind or takes_kernel(self.estimator):
            return None
        positions, params = positions or find_in(X, columns), None if self._is_prefit else params
        return Blindfold.of(X, positions, group, self.estimator, params) if positions else None

    def _score(
        self,
        X: Any,
        y: Any,
        labels: Labels,
        params: dict[str, Any],
        seed: int,
        columns: Columns,
        blindfold: Blindfold | None,
    ) -> Scored:
        """Score held-out rows. A part of the estimator that asks for the groups gets `columns`."""
        features = {at if name is None else name: c for at, (name, c) in enumerate(columns)}
        params = blindfold.fit_arguments(params) if blindfold else params
        try:
            return self._score_held_out(
                X, y, labels, params, seed, decide=True, sensitive_features=features
            )
        except (ValueError, LookupError) as error:
            if blindfold and not isinstance(error, InputError):
                error.add_note(blindfold.note)
            raise

    def _likely_cause(self, chosen: Point, criterion: Criterion, scores: FloatArray) -> str:
        """Say what would keep the `chosen` rule from its aim, given the scores that it reads."""
        if min(len(np.unique(column)) for column in scores.T) <= _FEW_SCORES:
            return (
                "Rows with equal scores get equal decisions, and the model gives too many rows the "
                "same score. Use a model with finer scores, such as a forest in place of a tree."
            )
        if chosen.is_final:
            return (
                "The rule was tuned on the folds' models, and the final one scores rows very "
                'differently. Use a steadier model, or fit it first and set cv="prefit".'
            )
        if self.blind:
            return (
                "A blind rule infers the groups from the other columns, and could not do so well "
                "enough. Try another group_estimator, or blind=False."
            )
        if len(criterion.rates) > 1:
            return (
                "One threshold for each group cannot match two rates if the model ranks some "
                'groups better than others. Try fairness="equal_opportunity", or loosen the target.'
            )
        return "No rule that was tried does better. rates_ shows which groups are left apart."

    def _warn_of_shares(
        self, labels: list[Any], problems: list[RuleProblem], untreated: Point, chosen: Point
    ) -> None:
        """Warn of decisions that are all alike, or that miss the share which they were to keep."""
        degenerate, missed, moved = [], [], []
        for at, problem in enumerate(problems):
            before, after, column = untreated.shares[at], chosen.shares[at], problem.constrained[0]
            share, rate = round(float(after[column]), 3), self.selection_rate
            if rate is not None and abs(share - rate) > _RATE_MISSED:
                missed.append((labels[at], share))
            elif is_degenerate(after, before):
                degenerate.append(labels[at])
            elif problem.keeps_shares and abs(share - before[column]) > _OWN_SHARE_MISSED:
                moved.append(f"from {before[column]:.0%} to {share:.0%} for {labels[at]!r}")
        if missed:
            warn(
                f"selection_rate={self.selection_rate} is missed, because too few rows have a "
                f"score of their own. The labels and their shares are {listed(missed)}.",
                ParityWarning,
            )
        if degenerate:
            warn(
                f"All rows, or nearly all, get the same decision for {listed(degenerate)}, so "
                "parity there says little. Set selection_rate to the share of rows that you would "
                "select.",
                ParityWarning,
            )
        if moved:
            warn(
                f"The rule could not be as fair at the model's own operating point, so the share "
                f"selected goes {moved[0]}. To put the share first, set selection_rate.",
                ParityWarning,
            )

    def _read(self, X: Any, sensitive_features: Any) -> Evidence:
        """Gather what the rules read of new rows."""
        estimator, seen = self._fitted(), self._inputs(X)
        classes = None if self._decider.is_matrix else np.asarray(self.classes_).tolist()
        scores = scores_of(estimator, seen, classes)
        check_finite(scores)
        check_index_order(X=X, sensitive_features=sensitive_features)
        group = self._groups_of(X, sensitive_features, self._known) if self._known else None
        decisions = (
            decisions_of(estimator, seen, classes) if self._decider.reads_decisions else None
        )
        inferred = self._group_model(seen) if self._group_model else None
        return Evidence(scores, group, decisions, inferred)

    def _groups_of(self, X: Any, sensitive_features: Any, known: KnownGroups) -> IntArray:
        """Return the group of each new row."""
        if not self._located and sensitive_features is None:
            raise InputError(
                "predict got no groups, but this rule was fitted with sensitive_features and "
                "needs them too. cross_val_predict, a search's predict and scikit-learn's "
                "scorers never pass them, even with metadata routing. Score with "
                "make_fairness_scorer, or put them in X and set sensitive_columns."
            )
        # A name counts before a position, so that a frame's columns may come in another order.
        names = [name for name in column_names(X) or [] if isinstance(name, str)]
        keys = [
            key if names and isinstance(key, str) and names.count(key) < 2 else position
            for key, position in self._located
        ]
        return known.codes(
            known.read(sensitive_columns_of(self, X, keys or None, sensitive_features))
        )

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


def _tuning_folds(sample: Sample, weights: FloatArray, seed: int) -> list[Split]:
    """Split the held-out rows into folds that each have their share of every sensitive group."""
    related = sample.cluster
    n_units = np.count_nonzero(weights if related is None else np.bincount(related, weights))
    if n_units < _TUNING_FOLDS:
        raise InputError(
            f"There are {n_units} {'rows' if related is None else 'groups'} to tune on, but a rule "
            f"is judged on {_TUNING_FOLDS} folds of them. Pass more."
        )
    strata = read_labels(np.where(weights > 0, sample.group, sample.n_groups), trusted=True)
    return inner_splits(_TUNING_FOLDS, strata, groups=related, random_state=seed)


def _rates_table(
    untreated: Point, chosen: Point, groups: list[Any], compared: list[tuple[Any, str]]
) -> dict[str, Any]:
    """Return ``rates_``. `compared` has the label and the name of each column of rates."""
    treated, sizes, independent = (table.T.ravel() for table in chosen.rates[:3])
    labels, metrics = zip(*compared, strict=True)
    return {
        "group": np.tile(np.fromiter(groups, object), len(compared)),
        "label": np.repeat(np.fromiter(labels, object), len(groups)),
        "metric": np.repeat(metrics, len(groups)),
        "n": sizes,
        "untreated": untreated.rates.values.T.ravel(),
        "treated": treated,
        "standard_error": np.sqrt(np.abs(treated * (1 - treated)) / independent),
    }


def _warn_of_miss(
    chosen: Point,
    promise: Promise | None,
    criterion: Criterion,
    groups: list[Any],
    n_rows: int,
    cause: str,
) -> None:
    """Say so, and why, if the target was missed or cannot be promised.

    With no target, a disparity that could be chance is no miss. A real one is blamed on `cause`.
    `groups` are the sensitive groups, and `n_rows` is the number of rows that ``fit`` was given.
    """
    is_missed = chosen.disparity > criterion.limit + ROUNDING
    if not (is_missed and criterion.is_biased(chosen.rates)):
        if promise is not None and not promise.is_kept:
            message = criterion.too_few_rows(promise.rates, promise.variance, groups, n_rows)
            warn(message, ParityWarning)
            return
        if criterion.target is None or not is_missed:
            return
        _, fewest = chosen.rates.least_certain()
        cause = (
            f"Chance alone can give that, with as few as {fewest:,.0f} rows behind a rate. "
            "Pass more rows, or loosen the target."
        )
    aim = "parity" if criterion.target is None else f"target={criterion.target}"
    where = "With the final model" if chosen.is_final else "Out of fold"
    warn(
        f"{where}, the rule leaves {criterion.describe(chosen.disparity)} in "
        f"{criterion.name}, short of {aim}. {cause}",
        ParityWarning,
    )
