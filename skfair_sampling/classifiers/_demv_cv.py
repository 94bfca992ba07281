"""DEMV with its strength chosen by cross-validation."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import check_target, has_rows, read_weights, take_rows
from skfair_sampling._core.groups import find_columns, no_groups_error, read_groups
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._folds import (
    check_folds,
    check_jobs,
    fit_on,
    make_splits,
    splitter_to_route_to,
)
from skfair_sampling.classifiers._kernels import check_kernel, rows_for
from skfair_sampling.classifiers._strength import NOISE, Trial, explore, fairest, p_value
from skfair_sampling.classifiers._wrapper import Wrapper
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.demv._sampler import MAX_STRENGTH
from skfair_sampling.exceptions import EmptyCellWarning, ParityWarning, SmallGroupsWarning
from skfair_sampling.metrics._table import tabulate


class DEMVClassifierCV(Wrapper):
    """Fit a classifier after DEMV, at the fairest strength that accuracy allows.

    Each strength is judged on pooled out-of-fold predictions. The one chosen has the
    least statistical disparity among those whose accuracy is within
    `max_accuracy_drop` of no treatment. Where there is no bias beyond noise, it is 0.
    A :class:`~skfair_sampling.exceptions.ParityWarning` says when a disparity is left.

    Parameters
    ----------
    estimator : classifier
        The classifier or pipeline. It should see the sensitive columns: without them,
        resampling has much less effect.
    sensitive_columns : str, int or list of them, default=None
        Names or positions of the sensitive columns of X. With None, pass
        ``sensitive_features`` when fitting.
    pos_label : class, default=None
        The favourable class. None means 1 for 0/1, -1/1 or boolean labels, and
        otherwise whichever class has the worst disparity.
    unprivileged : dict, tuple or plain value, default=None
        The group to bring to parity with everyone else. None narrows the spread over
        all groups.
    max_accuracy_drop : float, default=0.02
        The accuracy that parity may cost.
    strengths : "auto" or array-like, default="auto"
        The strengths to try besides 0. ``"auto"`` tries 1, then up to six more, as
        high as 5, where the results so far promise a gain of at least 0.01.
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
        The curve, by rising strength: ``strength``, ``disparity`` (absolute statistical
        parity), ``accuracy`` and ``within_budget``.
    sampler_ : DEMVSampler
        The sampler, fitted on all rows at `strength_`.
    estimator_ : classifier
        The estimator, fitted on its output.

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

    def __init__(
        self,
        estimator: Any,
        sensitive_columns: Any = None,
        *,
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
            Weights for the estimator, and for accuracy and disparity.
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
        check_number("max_accuracy_drop", self.max_accuracy_drop, 0, 1)
        grid = self._grid()
        check_folds(self.cv)
        check_jobs(self.n_jobs)
        check_target(X, y)
        check_kernel(self.estimator, X, self.sensitive_columns)
        check_classification_targets(y)
        routed = self._route(sample_weight, params, splitter=["groups"])
        seed = int(make_rng(self.random_state).integers(2**32))
        evaluate, dependent = self._evaluator(X, y, sensitive_features, sample_weight, routed, seed)
        untreated = evaluate(0.0)
        floor = untreated.accuracy - self.max_accuracy_drop
        # DEMV works on the labels' dependence on the groups. It needs one to undo.
        treat = untreated.is_biased and dependent
        trials = [untreated, *map(evaluate, grid)]
        if treat and isinstance(self.strengths, str):
            trials += explore(evaluate, untreated, floor)
        chosen = fairest(trials, floor) if treat else untreated
        if chosen.is_biased:
            self._warn_of_disparity(chosen, trials, treat)

        sampler = DEMVSampler(self.sensitive_columns, strength=chosen.strength, random_state=seed)
        own = {"sensitive_features": sensitive_features}
        self._fit_resampled(sampler, X, y, own, routed["estimator"])
        self.sampler_, self.strength_ = sampler, chosen.strength
        trials.sort(key=lambda trial: trial.strength)
        self.cv_results_ = {
            name: np.array([getattr(trial, name) for trial in trials])
            for name in ("strength", "disparity", "accuracy")
        }
        self.cv_results_["within_budget"] = self.cv_results_["accuracy"] >= floor - 1e-12
        return self

    def _grid(self) -> list[float]:
        """Return the strengths that the user asks for, without 0."""
        if isinstance(self.strengths, str) and self.strengths == "auto":
            return []
        if not has_rows(self.strengths):
            raise ValueError(
                f'strengths must be "auto" or a list of numbers; got {self.strengths!r}.'
            )
        for strength in self.strengths:
            check_number("Each of strengths", strength, 0, MAX_STRENGTH)
        return sorted(set(map(float, self.strengths)) - {0.0})

    def _evaluator(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any,
        sample_weight: Any,
        routed: dict[str, dict[str, Any]],
        seed: int,
    ) -> tuple[Callable[[float], Trial], bool]:
        """Return a function that tries a strength, and whether y depends on groups."""
        columns = find_columns(X, self.sensitive_columns, sensitive_features)
        if not columns:
            raise no_groups_error(type(self).__name__)
        labels, groups = read_labels(y), read_groups(columns)
        if labels.is_matrix:
            raise ValueError(
                f"y has {len(labels.names)} columns, but DEMV needs one class for each "
                "row. Pass a vector of classes."
            )
        if len(labels.names) < 2:
            raise ValueError(f"y has only one class, {labels.names}. Pass two or more.")
        weights = read_weights(sample_weight, len(labels.codes))
        focus = self.pos_label, self.unprivileged
        given = tabulate(y, y, groups, *focus, weights)
        if given.defect:
            raise ValueError(
                f"Parity is undefined, because {given.defect}. Check the sensitive "
                "columns and unprivileged."
            )
        splits = make_splits(self.cv, X, y, labels, routed["splitter"], seed, shuffle=True)
        rows = np.concatenate([test for _, test in splits])
        truth, tested = take_rows(y, rows), groups.take(rows)
        # Scale the weights so that they sum to their effective number of rows.
        weights = weights[rows] * weights[rows].sum() / np.sum(weights[rows] ** 2)

        def evaluate(strength: float) -> Trial:
            sampler = DEMVSampler(strength=strength, random_state=seed)
            parts = Parallel(self.n_jobs)(
                delayed(_held_out_predictions)(
                    sampler, self.estimator, X, y, groups.codes, split, routed["estimator"]
                )
                for split in splits
            )
            table = tabulate(truth, np.concatenate(parts), tested, *focus, weights, labels.names)
            accuracy = 1 - table.errors.sum() / table.size.sum()
            return Trial(strength, accuracy, table.selection_rate, table.size)

        cells = np.zeros((len(groups.values), len(labels.names)))
        np.add.at(cells, (groups.codes, labels.codes), 1)
        return evaluate, p_value(cells) < NOISE

    def _warn_of_disparity(self, chosen: Trial, trials: list[Trial], treated: bool) -> None:
        best = min(trials, key=lambda trial: trial.disparity)
        cause = (
            "No strength that was tried does better. Resampling is weak when the model "
            "cannot see the sensitive columns."
        )
        if not treated:
            cause = "The labels do not depend on the groups, so resampling has nothing to undo."
        elif best.disparity < chosen.disparity:
            cause = (
                f"max_accuracy_drop={self.max_accuracy_drop} stops it short of parity: "
                f"strength {best.strength:g} leaves {best.disparity:.3f}, but costs "
                f"{trials[0].accuracy - best.accuracy:.3f} in accuracy. Raise the budget "
                "to allow that."
            )
        warn(
            f"Strength {chosen.strength:g} leaves a disparity of {chosen.disparity:.3f}. " + cause,
            ParityWarning,
        )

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


def _held_out_predictions(
    sampler: DEMVSampler,
    estimator: Any,
    X: Any,
    y: Any,
    groups: IntArray,
    split: tuple[IntArray, IntArray],
    params: dict[str, Any],
) -> Any:
    train, test = split
    with warnings.catch_warnings():
        # The last fit, on all rows, warns of these once.
        for category in (EmptyCellWarning, SmallGroupsWarning):
            warnings.simplefilter("ignore", category)
        rows, _ = clone(sampler).fit_resample(
            train, take_rows(y, train), sensitive_features=groups[train]
        )
    return fit_on(estimator, X, y, rows, params).predict(rows_for(estimator, X, test, rows))
