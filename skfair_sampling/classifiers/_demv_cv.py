"""`DEMVClassifierCV`: try strengths of DEMV out of fold, and fit at the fairest one in budget."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.interpolate import make_interp_spline
from sklearn import metrics
from sklearn.base import clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.chains import check_no_tuner
from skfair_sampling._core.containers import check_target, has_rows, read_weights, take_rows
from skfair_sampling._core.labels import Labels, is_plain_binary, read_labels
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling._core.rates import row_kinds
from skfair_sampling._core.scores import check_has_scores, scores_of, select_class, top_threshold
from skfair_sampling._core.sensitive import check_cells, read_groups
from skfair_sampling._core.statistics import Sample, independence_p_value, kish_size
from skfair_sampling.classifiers._criteria import (
    NEGLIGIBLE,
    NOISE,
    ROUNDING,
    Criterion,
    KnownGroups,
    Rates,
    constrained_columns,
    read_criterion,
    sensitive_columns_of,
    shrink,
)
from skfair_sampling.classifiers._fitting import check_kernel, rows_for
from skfair_sampling.classifiers._held_out import Folds, Tuner, decisions_of
from skfair_sampling.classifiers._resampled import fit_on_draw, fit_resampled
from skfair_sampling.classifiers._wrapper import ScoresMixin
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.demv._sampler import MAX_STRENGTH
from skfair_sampling.exceptions import (
    EmptyCellWarning,
    InputError,
    ParityWarning,
    SmallGroupsWarning,
)
from skfair_sampling.metrics._decisions import CachedModel
from skfair_sampling.model_selection._inner import check_folds

# The final model is another than those of the folds, and learns from other copies. So a rate on
# new rows has this multiple of its sampling variance, as measured on simulated data.
_VARIANCE = 2.0
_STRONGEST = 5.0
_MOST_TRIALS = 8
_FINEST = 0.045  # no strength is tried that is nearer than this to another
_SMALL_GAP, _LOW_RATIO = 0.05, 0.5  # a gap that looks harmless, and a ratio that it can hide
# The scorers of scikit-learn that count the class 1, unless they are told another.
_OF_ONE_CLASS = "f1", "precision", "recall", "jaccard", "average_precision"


class Trial(NamedTuple):
    """Pooled out-of-fold results at one strength."""

    strength: float
    score: float  # what the budget is set in
    rates: Rates  # those that the criterion compares
    criterion: Criterion
    bound: float  # the disparity that new rows stay within, with the criterion's confidence
    accuracy: float = np.nan
    threshold: float | None = None  # the score from which the top share is selected

    @property
    def disparity(self) -> float:
        """The widest gap in a rate, or 1 minus the smallest ratio; NaN if no rate counts."""
        return self.criterion.disparity(self.rates)

    @property
    def meets_target(self) -> bool:
        """Whether there is a target, and no reason to think that new rows will miss it."""
        has_target = self.criterion.target is not None
        return has_target and not self.bound > self.criterion.limit + ROUNDING

    @property
    def falls_short(self) -> bool:
        """Whether it misses the target or, if there is none, is biased."""
        if self.criterion.target is None:
            return self.criterion.is_biased(self.rates)
        return not self.meets_target


class DEMVClassifierCV(ScoresMixin, Tuner):
    """Fit a classifier after DEMV, at a strength that is chosen by cross-validation.

    Each strength is judged on pooled out-of-fold predictions. Among those that cost at most
    `max_accuracy_drop`, it takes the cheapest that meets `target`, or else the one with the
    least disparity. The strength is 0 if the classes do not depend on the groups, if the target is
    already met or, with no target, if the disparity is at most 0.01 or could be chance.

    A :class:`~skfair_sampling.exceptions.ParityWarning` says when a disparity is left, and
    why. If there is a favourable class, it also says when a gap of at most 0.05 hides a ratio
    under a half, in the rate that `fairness` compares.

    The estimator gets the resampled rows as it does from :class:`ResampledClassifier`.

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
        at the target itself, which new rows then miss about half the time. It applies only to
        a `target`.
    scoring : str or callable, default=None
        The score that the budget is set in, such as ``"roc_auc"``, averaged over the inner
        folds. None is accuracy, which says little if a class is rare. A name such as
        ``"f1"`` scores the class `pos_label`.
    selection_rate : float, default=None
        Judge fairness on this top share of the rows, by their score for the favourable
        class. `predict` then selects about that share, by `threshold_`.
    pos_label : class, default=None
        The favourable class. None means 1 for 0/1, -1/1 or boolean classes, and otherwise
        every class. Other classes need it in the same cases as for
        :class:`FairThresholdClassifier`.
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
            of every inner split, and count as one observation. The rest goes to the estimator.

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
        labels = read_labels(y)
        if labels.is_matrix:
            raise InputError(
                f"y has {len(labels.names)} columns, but DEMV needs one class for each "
                "row. Pass a vector of classes."
            )
        groups = read_groups(
            sensitive_columns_of(self, X, self.sensitive_columns, sensitive_features)
        )
        check_cells(len(groups.values), len(labels.names))
        check_classification_targets(y)
        constrained = constrained_columns(labels, criterion, self.pos_label, self.selection_rate)
        known = KnownGroups.of(groups, self.unprivileged)
        folds = self._folds(X, y, labels, params, seed, sensitive_features=sensitive_features)
        weights = folds.learner.weights  # the sampler balances what the model will see
        weights = None if weights is None else read_weights(weights, n_rows)
        rows, group = folds.rows, known.codes(groups)
        measured_by = folds.weights[rows] if np.any(folds.weights != 1) else None
        sample = Sample(group[rows], len(known.labels), measured_by, folds.clusters)
        truth, scorer = labels.codes[rows], self._scorer()

        def evaluate(strength: float) -> Trial:
            sampler = DEMVSampler(strength=strength, random_state=seed)
            decisions, score, threshold = self._out_of_fold(
                sampler, X, y, groups.codes, weights, folds, labels.names, constrained[0], scorer
            )
            accuracy = float(np.average(decisions == truth, weights=measured_by))
            kinds = [row_kinds(truth == column, decisions == column) for column in constrained]
            rates = Rates.measure(sample, kinds, criterion.rates, known.attributes)
            score, bound = accuracy if scorer is None else score, criterion.bound(rates, _VARIANCE)
            return Trial(strength, score, rates, criterion, bound, accuracy, threshold)

        untreated = evaluate(0.0)
        floor = untreated.score - self.max_accuracy_drop
        # DEMV works on the labels' dependence on the groups. It needs one to undo.
        groupings = [groups.codes, *(codes[group] for codes in known.attributes)]
        treat = untreated.falls_short and any(_depends(labels, own, weights) for own in groupings)
        trials = [untreated, *map(evaluate, grid)]
        if treat and isinstance(self.strengths, str):
            trials += explore(evaluate, untreated, floor)
        chosen = fairest(trials, floor) if treat else untreated

        sampler = DEMVSampler(self.sensitive_columns, strength=chosen.strength, random_state=seed)
        given = {"sensitive_features": sensitive_features, "sample_weight": weights}
        self.estimator_, self._kernel = fit_resampled(folds.learner, sampler, X, y, given)
        self.sampler_, self.strength_, self.threshold_ = sampler, chosen.strength, chosen.threshold
        self._selected_class = labels.names[constrained[0]]
        scores = np.array([trial.score for trial in trials])
        self.cv_results_ = criterion.curve([trial.strength for trial in trials], trials)
        self.cv_results_["within_budget"] = scores >= floor - ROUNDING
        if scorer is not None:
            self.cv_results_["score"] = scores

        compared = [
            (labels.names[column], rate) for column in constrained for rate in criterion.rates
        ]
        known.warn_of_small(chosen.rates, compared)
        if chosen.falls_short:
            warn(self._shortfall(chosen, trials, known.labels, n_rows, treat), ParityWarning)
        elif self.pos_label is not None or is_plain_binary(labels.names):
            _warn_of_hidden_ratio(chosen, known.labels, self._selected_class)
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

    def _scorer(self) -> Any:
        """Return the scorer that the budget is set in, or None for accuracy."""
        if self.pos_label is None or self.scoring not in _OF_ONE_CLASS:
            return metrics.get_scorer(self.scoring)
        ranks = self.scoring == "average_precision"
        return metrics.make_scorer(
            getattr(metrics, f"{self.scoring}_score"),
            response_method=("decision_function", "predict_proba") if ranks else "predict",
            pos_label=self.pos_label,
        )

    def _out_of_fold(
        self,
        sampler: DEMVSampler,
        X: Any,
        y: Any,
        group: IntArray,
        weights: FloatArray | None,
        folds: Folds,
        classes: list[Any],
        favourable: int,
        scorer: Any,
    ) -> tuple[IntArray, float, float | None]:
        """Resample and fit each fold, and predict its test rows once.

        The `sampler` gets each row's sensitive `group` and its weight. `favourable` is the position
        among the `classes` of the one that `selection_rate` selects.

        Returns
        -------
        decisions : ndarray
            Positions among the classes, for the test rows of each fold in turn.
        score : float
            The mean of what `scorer` gives, or 0 if that is None.
        threshold : float or None
            The mean score from which `selection_rate` is selected, if that is set.
        """
        rate, is_weighted = self.selection_rate, np.any(folds.weights != 1)

        def run(train: IntArray, test: IntArray) -> tuple[IntArray, float, float]:
            with warnings.catch_warnings():  # the last fit, on all rows, warns of these once
                for category in (EmptyCellWarning, SmallGroupsWarning):
                    warnings.simplefilter("ignore", category)
                drawn, _ = clone(sampler).fit_resample(
                    train,
                    take_rows(y, train),
                    sensitive_features=group[train],
                    sample_weight=None if weights is None else weights[train],
                )
            fitted, rows = fit_on_draw(folds.learner, sampler, X, y, drawn)
            tested = rows_for(fitted, X, test, rows)
            model, score, threshold = CachedModel(fitted, tested), 0.0, 0.0
            if rate is not None:
                scores = scores_of(model, tested, classes)
                threshold = top_threshold(scores[:, favourable], rate, folds.weights[test])
                selected = select_class(scores, favourable, threshold)
                model.answers["predict"] = np.array(classes)[selected]
            if scorer is not None:
                weighted = {"sample_weight": folds.weights[test]} if is_weighted else {}
                score = scorer(model, tested, take_rows(y, test), **weighted)
            return decisions_of(model, tested, classes), score, threshold

        results = Parallel(self.n_jobs)(delayed(run)(*split) for split in folds.splits)
        shares = [folds.weights[test].sum() for _, test in folds.splits]
        score, threshold = np.average([own[1:] for own in results], axis=0, weights=shares).tolist()
        if not np.isfinite(score):
            raise InputError(
                f"scoring gave {score} on an inner fold, so no budget can be kept. Use fewer "
                "folds, so that each has every class, or another scorer."
            )
        return (
            np.concatenate([own[0] for own in results]),
            score,
            None if rate is None else threshold,
        )

    def _shortfall(
        self, chosen: Trial, trials: list[Trial], groups: list[Any], n_rows: int, is_treated: bool
    ) -> str:
        """Say why `chosen`, which is one of the `trials`, misses the target or cannot promise it.

        `is_treated` says whether there was a bias in the labels, for resampling to undo.
        """
        criterion = chosen.criterion
        is_missed = chosen.disparity > criterion.limit and criterion.is_biased(chosen.rates)
        is_over_budget = any(trial.meets_target for trial in trials)
        if criterion.confidence is not None and not (is_missed or is_over_budget):
            return criterion.too_few_rows(chosen.rates, _VARIANCE, groups, n_rows)
        left = f"Strength {chosen.strength:g} leaves {criterion.describe(chosen.disparity)}"
        if chosen.disparity <= criterion.limit:
            left += f", and on new rows perhaps {criterion.describe(chosen.bound)}"
        if criterion.target is not None:
            left += f", short of target={criterion.target}"
        best = fairest(trials, -np.inf)
        if is_treated and best is not chosen:
            units = "accuracy" if self.scoring is None else "score"
            return (
                f"{left}. max_accuracy_drop={self.max_accuracy_drop} stops it short: strength "
                f"{best.strength:g} leaves {criterion.describe(best.disparity)}, but costs "
                f"{trials[0].score - best.score:.3f} in {units}. Raise the budget to allow that."
            )
        cause = "The labels do not depend on the groups, so resampling has nothing to undo."
        if is_treated:
            cause = (
                f"No strength that was tried, up to {trials[-1].strength:g}, does better. Pass "
                "strengths to try others. Resampling is weak if the model does not read the "
                "sensitive columns, or if the groups need different strengths."
            )
        return f"{left}. {cause} FairThresholdClassifier moves each group's decisions on their own."

    def _self_request(self) -> Any:
        request = super()._self_request()
        if self.sensitive_columns is not None:  # routed groups are then meant for the scorers
            request.fit.add_request(param="sensitive_features", alias=False)
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = False
        return tags


def _depends(labels: Labels, group: IntArray, weights: FloatArray | None) -> bool:
    """Test whether the classes depend on each row's sensitive `group`."""
    cells = np.zeros((int(group.max()) + 1, len(labels.names)))
    np.add.at(cells, (group, labels.codes), 1 if weights is None else weights)
    if weights is not None:  # uneven weights are worth fewer rows
        cells *= kish_size(weights.sum(), weights @ weights) / weights.sum()
    return independence_p_value(cells) < NOISE


def _warn_of_hidden_ratio(chosen: Trial, groups: list[Any], favourable: Any) -> None:
    """Warn if the gap is small only because so few rows get the `favourable` class.

    It looks at the criterion's first rate: the selection rate, or the true positive rate.
    """
    rates, criterion = chosen.rates.reliable[:, 0], chosen.criterion
    ratio = 1 - Criterion("disparate_impact").disparities(rates)
    is_hidden = not criterion.is_ratio and chosen.disparity <= _SMALL_GAP and ratio < _LOW_RATIO
    if is_hidden and chosen.rates.differ_beyond_noise:
        among, advice = "", 'To aim at that ratio, set fairness="disparate_impact" and target=0.8.'
        if criterion.rates[0] == "true_positive_rate":
            among = ", among rows that are of it"
            advice = "Set selection_rate to the share of rows that you would select."
        warn(
            f"The gap is small, but the group {groups[np.nanargmin(rates)]!r} gets the class "
            f"{favourable!r} only {ratio:.2f} times as often as {groups[np.nanargmax(rates)]!r}"
            f"{among}. {advice}",
            ParityWarning,
        )


# The search over strengths


def explore(evaluate: Callable[[float], Trial], untreated: Trial, floor: float) -> list[Trial]:
    """Try strength 1, then whichever strength the trials so far make most promising.

    Disparity is not monotonic in the strength, so no step assumes that it is. Group
    rates and the score vary smoothly, so they are what is interpolated.
    """
    trials = [untreated, evaluate(1.0)]
    while len(trials) < _MOST_TRIALS and (guess := _next_strength(trials, floor)) is not None:
        trials = sorted([*trials, evaluate(guess)], key=lambda trial: trial.strength)
    return trials[1:]


def fairest(trials: list[Trial], floor: float) -> Trial:
    """Return the cheapest trial that meets the target, or else the one that comes nearest.

    The first of the `trials` is at strength 0. Only those with a score of at least `floor` count.
    """
    allowed = [at for at, trial in enumerate(trials) if trial.score >= floor - ROUNDING]
    if meeting := [trials[at] for at in allowed if trials[at].meets_target]:
        return max(meeting, key=lambda trial: (trial.score, -trial.strength))
    unfairness = _disparities(trials[0].criterion, _steady_rates(trials))
    return trials[min(allowed, key=lambda at: (unfairness[at], trials[at].strength))]


def _next_strength(trials: list[Trial], floor: float) -> float | None:
    """Return the strength to try after `trials`, which rise in strength, or None to stop."""
    criterion, last, best = trials[0].criterion, trials[-1], fairest(trials, floor)
    steady, reach = _steady_rates(trials), last.strength
    leans = np.ma.masked_invalid(steady).anom(axis=1).filled(0)  # from the mean of the groups
    if last.score >= floor and np.sum(leans[0] * leans[-1]) > 0:  # the bias is not yet reversed
        reach = min(2 * reach, _STRONGEST)
    strengths = np.array([trial.strength for trial in trials])
    grid = np.arange(round(100 * reach) + 1) / 100

    def along_grid(values: Any) -> FloatArray:
        line = make_interp_spline(strengths, np.nan_to_num(values), k=1)
        return np.where(np.isnan(values[0]), np.nan, line(grid))

    is_open = along_grid([trial.score for trial in trials]) >= floor - ROUNDING
    is_open &= np.abs(grid[:, None] - strengths).min(axis=1) >= _FINEST
    if criterion.target is not None:
        bounds = _disparities(criterion, along_grid([trial.rates.reliable for trial in trials]))
        bounds += along_grid([trial.bound - trial.disparity for trial in trials])
        met_at = min((trial.strength for trial in trials if trial.meets_target), default=np.inf)
        weaker = grid[is_open & (bounds <= criterion.limit) & (grid < met_at)]
        if len(weaker):
            return float(weaker[0])
        if best.meets_target:
            return None
    expected = np.where(is_open, _disparities(criterion, along_grid(steady)), np.inf)
    so_far = _disparities(criterion, steady)[strengths == best.strength]
    if expected.min() <= so_far - NEGLIGIBLE:
        return float(grid[np.argmin(expected)])
    # No gain is in sight, but one may lie beyond a rise.
    return reach if reach > last.strength and best.falls_short else None


def _steady_rates(trials: list[Trial]) -> FloatArray:
    """Return the rates to steer by, of shape (n_trials, n_groups, n_rates), with NaN for none.

    The combinations of several columns can be so small that chance hides a gap in one column. So
    they are pulled together, as far as their differences at strength 0 could be chance.
    """
    first = trials[0].rates
    if not first.attributes:
        return np.array([trial.rates.reliable for trial in trials])
    values, trust = np.nan_to_num([trial.rates.values for trial in trials]), first.trust()
    for rate in np.flatnonzero(first.sizes.any(axis=0)):
        values[..., rate] = shrink(
            values[..., rate].T, first.sizes[:, rate], first.levels, trust[..., rate]
        ).T
    return np.where(first.sizes > 0, values, np.nan)


def _disparities(criterion: Criterion, rates: FloatArray) -> FloatArray:
    """Return the worst disparity in each table of `rates`: (n_tables, n_groups, n_rates)."""
    return np.fmax.reduce(criterion.disparities(rates, axis=1), axis=1)
