"""DEMV with its strength chosen by cross-validation."""

from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import metrics
from sklearn.utils.multiclass import check_classification_targets

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.cells import check_cells
from skfair_sampling._core.chains import check_no_tuner
from skfair_sampling._core.containers import check_target, has_rows, read_weights
from skfair_sampling._core.labels import Labels, is_plain_binary, read_labels
from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling._core.scores import check_has_scores, scores_of, select_class
from skfair_sampling._core.sensitive import find_columns, no_groups_error, read_groups
from skfair_sampling.classifiers._demv import report
from skfair_sampling.classifiers._demv.strength import explore, fairest
from skfair_sampling.classifiers._demv.trials import Trials
from skfair_sampling.classifiers._fitting import check_kernel
from skfair_sampling.classifiers._held_out import Tuner
from skfair_sampling.classifiers._parity.criterion import held_columns, read_criterion
from skfair_sampling.classifiers._parity.known_groups import know_groups
from skfair_sampling.classifiers._parity.rates import NOISE, Population, p_value
from skfair_sampling.classifiers._parity.shortfalls import warn_of_small_groups
from skfair_sampling.classifiers._resampled import fit_resampled
from skfair_sampling.classifiers._wrapper import ScoresMixin
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.demv._sampler import MAX_STRENGTH
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection._inner import check_folds

# The scorers of scikit-learn that count the class 1, unless they are told another.
_OF_ONE_CLASS = "f1", "precision", "recall", "jaccard", "average_precision"


class DEMVClassifierCV(ScoresMixin, Tuner):
    """Fit a classifier after DEMV, at a strength that is chosen by cross-validation.

    Each strength is judged on pooled out-of-fold predictions. Among those that cost at most
    `max_accuracy_drop`, it takes the cheapest that meets `target`, or else the one with the
    least disparity. Where there is no bias beyond noise, or the target is already met, the
    strength is 0.

    A :class:`~skfair_sampling.exceptions.ParityWarning` says when a disparity is left, and
    why. The estimator gets the draw as it does from :class:`ResampledClassifier`.

    Parameters
    ----------
    estimator : classifier
        The classifier or pipeline. It should see the sensitive columns: without them,
        resampling has much less effect.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns of X. With None, pass
        ``sensitive_features`` when fitting.
    fairness : str, default="statistical_parity"
        What must agree between the groups: ``"statistical_parity"``, ``"disparate_impact"``,
        ``"equal_opportunity"`` or ``"equalized_odds"``, as in
        :class:`FairThresholdClassifier`.
    target : float, default=None
        The largest gap, or the smallest ratio, that will do. None aims at parity.
    confidence : float or None, default=0.9
        The chance that `target` holds on new rows, for all sensitive groups at once. None aims
        at the target itself, which new rows then miss about half the time.
    scoring : str or callable, default=None
        The score that the budget is set in, such as ``"roc_auc"``, averaged over the inner
        folds. None is accuracy, which says little if a class is rare. A name such as
        ``"f1"`` scores the class `pos_label`.
    selection_rate : float, default=None
        Judge fairness on this top share of the rows, by their score for the favourable
        class. `predict` then selects about that share, by `threshold_`.
    pos_label : class, default=None
        The favourable class. None means 1 for 0/1, -1/1 or boolean classes, and otherwise
        every class. It is needed where the criterion treats other classes differently.
    unprivileged : dict, tuple or plain value, default=None
        The group to bring to parity with everyone else. None narrows the spread over
        all groups.
    max_accuracy_drop : float, default=0.02
        What fairness may cost, in the units of `scoring`.
    strengths : "auto" or array-like, default="auto"
        The strengths to try besides 0. ``"auto"`` tries 1, then up to six more, as
        high as 5, where the results so far promise a gain of at least 0.01, or the
        target at a lower strength.
    cv : int, splitter or iterable, default=3
        The inner folds. An int gives shuffled, stratified ones.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, RandomState instance or None, default=None
        Decides the folds and the resampling.

    Attributes
    ----------
    strength_ : float
        The chosen strength.
    cv_results_ : dict of ndarray
        The curve, by rising strength: ``strength``, ``disparity`` (the criterion's gap, or
        1 minus its ratio), ``accuracy`` and ``within_budget``. There is also ``ratio`` with
        ``"disparate_impact"``, and ``score`` with `scoring`. Rates with fewer than 20 rows
        are left out.
    threshold_ : float or None
        With a `selection_rate`, the score that selected that share out of fold.
    sampler_ : DEMVSampler
        The sampler, fitted on all rows at `strength_`.
    estimator_ : classifier
        The estimator, fitted on its output.

    See Also
    --------
    FairThresholdClassifier : Moves the decisions, and leaves the scores as they are.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skfair_sampling import DEMVClassifierCV
    >>> rng = np.random.default_rng(0)
    >>> X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    >>> y = X @ [0.5, 1] + rng.normal(size=2000) > 0
    >>> model = DEMVClassifierCV(LogisticRegression(), 0, random_state=0).fit(X, y)
    >>> disparity = model.cv_results_["disparity"]
    >>> print(f"from {disparity[0]:.1f} to {disparity.min():.1f}")
    from 0.2 to 0.0
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    _added_attributes: ClassVar = {"threshold_": None}

    def __init__(
        self,
        estimator: Any,
        sensitive_columns: Any = None,
        *,
        fairness: str = "statistical_parity",
        target: float | None = None,
        confidence: float | None = 0.9,
        scoring: Any = None,
        selection_rate: float | None = None,
        pos_label: Any = None,
        unprivileged: Any = None,
        max_accuracy_drop: float = 0.02,
        strengths: Any = "auto",
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive_columns = sensitive_columns
        self.fairness = fairness
        self.target = target
        self.confidence = confidence
        self.scoring = scoring
        self.selection_rate = selection_rate
        self.pos_label = pos_label
        self.unprivileged = unprivileged
        self.max_accuracy_drop = max_accuracy_drop
        self.strengths = strengths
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
        """Choose the strength, then resample all rows and fit the estimator.

        Parameters
        ----------
        X : array-like of n_rows rows
            The training data.
        y : array-like of shape (n_rows,)
            The classes.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the sampler, the estimator, the score and the disparity. A
            pipeline's ``step__sample_weight`` counts in the same way.
        sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
            The values that form the groups, if `sensitive_columns` is None.
        **params : dict
            ``groups`` marks related rows, such as one patient's. They stay on one side
            of every inner split, and count as one draw. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        criterion = read_criterion(self.fairness, self.target, self.confidence, self.selection_rate)
        grid = self._grid()
        self._check_parameters()
        seed = int(make_rng(self.random_state, type(self).__name__).integers(2**32))
        params["sample_weight"] = sample_weight
        n_rows = check_target(X, y, sensitive_features=sensitive_features, **params)
        check_kernel(self.estimator, X, self.sensitive_columns)
        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(type(self).__name__)
        labels, groups = read_labels(y), read_groups(columns)
        _check_classes(y, labels, len(groups.values))
        held = held_columns(labels.names, False, criterion, self.pos_label, self.selection_rate)
        known, group, pooled = know_groups(groups, self.unprivileged)
        folds = self._folds(X, y, labels, params, seed, sensitive_features=sensitive_features)
        weights = folds.learner.weights
        is_weighted = bool(np.any(folds.weights != 1))
        evaluate = Trials(
            estimator=self.estimator,
            X=X,
            y=y,
            labels=labels,
            folds=folds,
            n_jobs=self.n_jobs,
            sampler_groups=groups.codes,
            sampler_weights=None if weights is None else read_weights(weights, n_rows),
            seed=seed,
            population=Population(
                group[folds.rows], len(known.labels), folds.weights[folds.rows], folds.draws
            ),
            criterion=criterion,
            held=held,
            selection_rate=self.selection_rate,
            scorer=self._scorer(is_weighted),
            is_weighted=is_weighted,
        )

        untreated = evaluate(0.0)
        floor = untreated.score - self.max_accuracy_drop
        # DEMV works on the labels' dependence on the groups. It needs one to undo.
        treat = untreated.falls_short and _depends(labels, groups.codes, evaluate.sampler_weights)
        trials = [untreated, *map(evaluate, grid)]
        if treat and isinstance(self.strengths, str):
            trials += explore(evaluate, untreated, floor)
        chosen = fairest(trials, floor) if treat else untreated

        sampler = DEMVSampler(self.sensitive_columns, strength=chosen.strength, random_state=seed)
        of_sampler = {"sensitive_features": sensitive_features, "sample_weight": weights}
        self.estimator_, self._kernel = fit_resampled(folds.learner, sampler, X, y, of_sampler)
        self.sampler_, self.strength_, self.threshold_ = sampler, chosen.strength, chosen.threshold
        self._selected_class = labels.names[held[0]]
        self.cv_results_ = report.curve(trials, floor, scored=self.scoring is not None)

        compared = [(labels.names[column], rate) for column in held for rate in criterion.rates]
        warn_of_small_groups(chosen.rates, known.labels, compared, pooled)
        report.warn_of_shortfall(self, X, chosen, trials, known.labels, treated=treat)
        has_favourable = self.pos_label is not None or is_plain_binary(labels.names)
        if self.fairness == "statistical_parity" and has_favourable and not chosen.falls_short:
            report.warn_of_hidden_ratio(chosen, known.labels, self._selected_class)
        return self

    def predict(self, X: Any) -> Any:
        """Predict with the fitted estimator or, with a `selection_rate`, by `threshold_`.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.

        Returns
        -------
        ndarray of shape (n_rows,)
            The classes.
        """
        estimator = self._fitted()
        if self.threshold_ is None:
            return super().predict(X)
        classes = np.asarray(self.classes_)
        scores = scores_of(estimator, self._inputs(X), classes.tolist())
        return classes[
            select_class(scores, classes.tolist().index(self._selected_class), self.threshold_)
        ]

    def _check_parameters(self) -> None:
        check_number(
            "max_accuracy_drop", self.max_accuracy_drop, 0, 1 if self.scoring is None else np.inf
        )
        check_folds(self.cv)
        self._check_tuner()
        check_no_tuner(self.estimator, self)
        if not (isinstance(self.scoring, str | None) or callable(self.scoring)):
            raise InputError(
                f"scoring must be the name of one scorer, a callable or None; got {self.scoring!r}."
            )
        if self.selection_rate is not None:
            check_has_scores(self.estimator)

    def _grid(self) -> list[float]:
        """Return the strengths that the user asks for, without 0."""
        if isinstance(self.strengths, str) and self.strengths == "auto":
            return []
        if not has_rows(self.strengths):
            raise InputError(
                f'strengths must be "auto" or a list of numbers; got {self.strengths!r}.'
            )
        for strength in self.strengths:
            check_number("Each of strengths", strength, 0, MAX_STRENGTH)
        return sorted(set(map(float, self.strengths)) - {0.0})

    def _scorer(self, weighted: bool) -> Any:
        """Return the scorer that the budget is set in, or None for accuracy."""
        scorer = metrics.get_scorer(self.scoring)
        if self.scoring in _OF_ONE_CLASS and self.pos_label is not None:
            ranks = self.scoring == "average_precision"
            scorer = metrics.make_scorer(
                getattr(metrics, f"{self.scoring}_score"),
                response_method=("decision_function", "predict_proba") if ranks else "predict",
                pos_label=self.pos_label,
            )
        if scorer is not None and weighted:
            try:
                signature(scorer).bind_partial(sample_weight=None)
            except TypeError as error:
                raise InputTypeError(
                    f"The rows have weights, but scoring={self.scoring!r} takes no "
                    "sample_weight. Give it that argument."
                ) from error
        return scorer

    def _self_request(self) -> Any:
        request = super()._self_request()
        if self.sensitive_columns is not None:  # routed groups are then meant for the scorers
            request.fit.add_request(param="sensitive_features", alias=False)
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags


def _check_classes(y: Any, labels: Labels, n_groups: int) -> None:
    if labels.is_matrix:
        raise InputError(
            f"y has {len(labels.names)} columns, but DEMV needs one class for each "
            "row. Pass a vector of classes."
        )
    check_cells(n_groups, len(labels.names))
    check_classification_targets(y)


def _depends(labels: Labels, group: IntArray, weights: FloatArray | None) -> bool:
    """Test whether the classes depend on each row's sensitive `group`."""
    cells = np.zeros((int(group.max()) + 1, len(labels.names)))
    # Uneven weights are scaled to add up to Kish's effective number of rows.
    counts = 1 if weights is None else weights * weights.sum() / np.sum(weights**2)
    np.add.at(cells, (group, labels.codes), counts)
    return p_value(cells) < NOISE
