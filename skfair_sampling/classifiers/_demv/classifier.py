"""DEMV with its strength chosen by cross-validation."""

from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils.multiclass import check_classification_targets

from skfair_sampling._core.inputs.containers import check_target, has_rows, read_weights
from skfair_sampling._core.inputs.parameters import check_number, make_rng
from skfair_sampling._core.inputs.sensitive import find_columns, no_groups_error, read_groups
from skfair_sampling._core.outcomes.classes import positive_class
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling._core.outcomes.models import check_has_scores, scores_of, select_class
from skfair_sampling._core.sampling.cells import check_cells
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._criterion import NOISE, Criterion, p_value, read_criterion
from skfair_sampling.classifiers._demv import report as _demv_report
from skfair_sampling.classifiers._demv.strength import Trial, explore, fairest
from skfair_sampling.classifiers._demv.trials import Trials, as_counts
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.fit_arguments import model_weights
from skfair_sampling.classifiers._wrapping.folds import check_jobs, splitter_to_route_to
from skfair_sampling.classifiers._wrapping.kernels import check_kernel
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.demv._sampler import MAX_STRENGTH
from skfair_sampling.exceptions import InputError, InputTypeError, ParityWarning
from skfair_sampling.model_selection._inner import check_folds, inner_splits


class DEMVClassifierCV(Wrapper):
    """Fit a classifier after DEMV, at a strength that is chosen by cross-validation.

    Each strength is judged on pooled out-of-fold predictions. Among those that cost at most
    `max_accuracy_drop`, it takes the cheapest that meets `target`, or else the one with the
    least disparity. Where there is no bias beyond noise, or the target is already met, the
    strength is 0.

    A :class:`~skfair_sampling.exceptions.ParityWarning` says when a disparity is left, and
    why. Whatever the criterion, it also says when one group is selected under 0.8 times as
    often as another, beyond noise.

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
    scoring : str or callable, default=None
        The score that the budget is set in, such as ``"roc_auc"``, averaged over the inner
        folds. None is accuracy, which says little if a class is rare. A scorer such as
        ``"f1"`` has a ``pos_label`` of its own, which ``make_scorer`` sets.
    selection_rate : float, default=None
        Judge fairness on this top share of the rows, by their score for the favourable
        class. `predict` then selects about that share, by `threshold_`.
    pos_label : class, default=None
        The favourable class. None means 1 for 0/1, -1/1 or boolean labels, and
        otherwise whichever class has the worst disparity.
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
        ``"disparate_impact"``, and ``score`` with `scoring`.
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
            of every inner split. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        criterion = read_criterion(self.fairness, self.target, self.selection_rate)
        grid = self._grid()
        self._check_parameters()
        seed = int(make_rng(self.random_state).integers(2**32))
        per_row = {"sample_weight": sample_weight, "groups": params.get("groups")}
        check_target(X, y, sensitive_features=sensitive_features, **per_row)
        check_kernel(self.estimator, X, self.sensitive_columns)
        routed = self._route(sample_weight, params, splitter=["groups"])
        evaluate, dependent = self._trials(
            X, y, sensitive_features, sample_weight, criterion, routed, seed
        )

        untreated = evaluate(0.0)
        floor = untreated.score - self.max_accuracy_drop
        # DEMV works on the labels' dependence on the groups. It needs one to undo.
        treat = untreated.falls_short and dependent
        trials = [untreated, *map(evaluate, grid)]
        if treat and isinstance(self.strengths, str):
            trials += explore(evaluate, untreated, floor)
        chosen = fairest(trials, floor) if treat else untreated

        sampler = DEMVSampler(self.sensitive_columns, strength=chosen.strength, random_state=seed)
        own = {"sensitive_features": sensitive_features, "sample_weight": evaluate.sampler_weights}
        self._fit_resampled(sampler, X, y, own, routed["estimator"])
        self.sampler_, self.strength_, self.threshold_ = sampler, chosen.strength, chosen.threshold
        self._selected_class = evaluate.pos_label
        self.cv_results_ = _demv_report.curve(trials, floor, scored=self.scoring is not None)
        self._warn_of_disparity(X, chosen, trials, treat)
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

    @property
    def _moves_decisions(self) -> bool:
        return self.threshold_ is not None

    def _check_parameters(self) -> None:
        check_number(
            "max_accuracy_drop", self.max_accuracy_drop, 0, 1 if self.scoring is None else np.inf
        )
        check_folds(self.cv)
        check_jobs(self.n_jobs)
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

    def _trials(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any,
        sample_weight: Any,
        criterion: Criterion,
        routed: dict[str, dict[str, Any]],
        seed: int,
    ) -> tuple[Trials, bool]:
        """Check the data. Return a way to try a strength, and whether y depends on the groups."""
        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(type(self).__name__)
        labels, groups = read_labels(y), read_groups(columns)
        _check_classes(y, labels, len(groups.values))
        pos_label = self.pos_label
        if self.selection_rate is not None:
            pos_label = positive_class(labels.names, pos_label, "selection_rate")
        elif criterion.is_ratio and len(labels.names) > 2:
            pos_label = positive_class(labels.names, pos_label, 'fairness="disparate_impact"')
        of_model = model_weights(routed["estimator"])
        weights, sampler_weights = (
            None if own is None else read_weights(own, len(labels.codes))
            for own in (of_model if sample_weight is None else sample_weight, of_model)
        )
        trials = Trials(
            estimator=self.estimator,
            X=X,
            y=y,
            params=routed["estimator"],
            sampler_weights=sampler_weights,
            seed=seed,
            scorer=self._scorer(weights is not None),
            splits=inner_splits(self.cv, labels, random_state=seed, X=X, y=y, **routed["splitter"]),
            n_jobs=self.n_jobs,
            classes=labels.names,
            groups=groups,
            weights=weights,
            criterion=criterion,
            pos_label=pos_label,
            unprivileged=self.unprivileged,
            selection_rate=self.selection_rate,
        )
        trials.check_defined()
        cells = np.zeros((len(groups.values), len(labels.names)))
        counts = 1 if sampler_weights is None else as_counts(sampler_weights)
        np.add.at(cells, (groups.codes, labels.codes), counts)
        return trials, p_value(cells) < NOISE

    def _scorer(self, weighted: bool) -> Any:
        scorer = get_scorer(self.scoring)
        if scorer is not None and weighted:
            try:
                signature(scorer).bind_partial(sample_weight=None)
            except TypeError as error:
                raise InputTypeError(
                    f"The rows have weights, but scoring={self.scoring!r} takes no "
                    "sample_weight. Give it that argument."
                ) from error
        return scorer

    def _warn_of_disparity(self, X: Any, chosen: Trial, trials: list[Trial], treated: bool) -> None:
        criterion, findings = chosen.criterion, [_demv_report.adverse_impact(chosen)]
        if chosen.falls_short:
            missed = "" if self.target is None else f", short of target={self.target}"
            left = criterion.describe(chosen.disparity)
            findings[:0] = [
                f"Strength {chosen.strength:g} leaves {left}{missed}.",
                _demv_report.cause_of_shortfall(self, X, chosen, trials, treated),
            ]
        elif findings[0]:
            findings.append('To aim at that, set fairness="disparate_impact" and target=0.8.')
        if any(findings):
            warn(" ".join(findings).strip(), ParityWarning)

    def _own_request(self) -> Any:
        request = super()._own_request()
        if self.sensitive_columns is not None:  # routed groups are then meant for the scorers
            request.fit.add_request(param="sensitive_features", alias=False)
        return request

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        return {"splitter": (splitter_to_route_to(self.cv), "split")}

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
    if len(labels.names) < 2:
        raise InputError(f"y has only one class, {labels.names}. Pass two or more.")
