"""A decision threshold for each label of any classifier."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from skfair_sampling._core.inputs.containers import check_target, read_weights
from skfair_sampling._core.outcomes.models import (
    check_has_scores,
    gives_probabilities,
    own_threshold,
    scores_of,
)
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._thresholds.search import (
    check_objective,
    read_candidates,
    search_thresholds,
    warn_if_all_flagged,
)
from skfair_sampling.classifiers._wrapping.base import Wrapper
from skfair_sampling.classifiers._wrapping.deciders import own_decider
from skfair_sampling.classifiers._wrapping.fit_arguments import row_weights
from skfair_sampling.classifiers._wrapping.folds import (
    check_jobs,
    check_prefit_arguments,
    is_prefit,
    splitter_to_route_to,
)
from skfair_sampling.classifiers._wrapping.held_out import (
    read_target,
    score_out_of_fold,
    score_prefit,
)
from skfair_sampling.classifiers._wrapping.kernels import check_kernel
from skfair_sampling.exceptions import InputError, ParityWarning
from skfair_sampling.model_selection._inner import check_folds, inner_splits


class PerLabelThresholdClassifier(Wrapper):
    """Tune each label's decision threshold, by default for the best F1.

    Wrap the whole pipeline, sampler included. As a pipeline's last step this would tune
    on resampled rows, where rare labels look common and rows may have copies.

    A label is predicted where its score is at least its threshold. The scores are those
    of ``predict_proba``, in either of its multi-label shapes, or else those of
    ``decision_function``. Among equally good thresholds the middle one is taken. A
    threshold that flags every row, or misses its target, warns.

    Parameters
    ----------
    estimator : classifier
        A multi-label or binary classifier, or a pipeline that ends in one.
    objective : {"f1", "youden", "recall", "precision"}, default="f1"
        What to tune for, as in :func:`tune_thresholds`.
    target : float, default=None
        The recall or precision to reach, with those two objectives.
    cv : int, splitter, iterable, float or "prefit", default=5
        Where the scores for tuning come from. An int, splitter or iterable gives
        out-of-fold scores, as in ``cross_val_score``. A float holds out that share of
        the rows, keeping rare labels on both sides. Then the estimator is fitted on all
        rows. ``"prefit"`` takes an estimator that is already fitted, and tunes on all
        rows, which must be new to it. So does a ``FrozenEstimator``.
    thresholds : "auto", "all" or array-like, default="auto"
        The values to try. ``"all"`` is one for every distinct score. ``"auto"`` is 0.01
        to 1.00 in steps of 0.01 for the F1 of probabilities, and otherwise ``"all"``.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, RandomState instance or None, default=None
        Decides the held-out rows, if `cv` is a float.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_labels,)
        A label with no positive row to tune on keeps 0.5 (0 for a decision function),
        with a warning. Two classes have one threshold, that of ``classes_[1]``.
    estimator_ : classifier
        The fitted estimator.
    label_names_ : list or None
        The names of the labels, in the order of `thresholds_` and of the predictions, if
        they have any. Where a fitted estimator has this attribute too, the columns of y
        are matched to it by name.

    See Also
    --------
    tune_thresholds : The same search, for scores from any model.

    Examples
    --------
    >>> from sklearn.datasets import make_multilabel_classification
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from skfair_sampling import PerLabelThresholdClassifier
    >>> X, y = make_multilabel_classification(n_classes=3, random_state=0)
    >>> model = PerLabelThresholdClassifier(KNeighborsClassifier()).fit(X, y)
    >>> model.thresholds_.shape, model.predict(X).shape
    ((3,), (100, 3))
    """

    _added_attributes: ClassVar = {"label_names_": None}

    def __init__(
        self,
        estimator: Any,
        *,
        objective: str = "f1",
        target: float | None = None,
        cv: Any = 5,
        thresholds: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.objective = objective
        self.target = target
        self.cv = cv
        self.thresholds = thresholds
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Tune the thresholds, and fit the estimator.

        Parameters
        ----------
        X : array-like of n_rows rows
            The training data.
        y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
            A 0/1 matrix of labels, a list of labels for each row, or a vector of two classes.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator, and for tuning. A pipeline's
            ``step__sample_weight`` counts in tuning too.
        **params : dict
            ``groups`` marks related rows, such as one patient's. They stay on one side
            of every inner split. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_has_scores(self.estimator)
        check_folds(self.cv, share=True, prefit=True)
        check_jobs(self.n_jobs)
        check_objective(self.objective, self.target)
        read_candidates(self.thresholds)
        if not isinstance(self.random_state, np.random.Generator):
            check_random_state(self.random_state)
        n_rows = check_target(X, y, sample_weight=sample_weight, groups=params.get("groups"))
        y, labels = read_target(y)
        _check_binary(labels.names, labels.is_matrix, "y is a vector of")
        weights = read_weights(row_weights(sample_weight, params), n_rows)
        if is_prefit(self.cv, self.estimator):
            check_prefit_arguments(self.estimator, params)
            scored = score_prefit(self.estimator, X, labels)
            _check_binary(scored.names, labels.is_matrix, "the estimator has")
        else:
            check_kernel(self.estimator, X)
            routed = self._route(sample_weight, params, splitter=["groups"])
            splits = inner_splits(
                self.cv, labels, random_state=self.random_state, X=X, y=y, **routed["splitter"]
            )
            scored = score_out_of_fold(
                self.estimator, X, y, labels, splits, routed["estimator"], self.n_jobs
            )
        tuned = slice(0 if labels.is_matrix else 1, None)  # of two classes, the second
        scores, names, weights = scored.scores[:, tuned], scored.names[tuned], weights[scored.rows]
        on_grid = self.objective == "f1" and gives_probabilities(scored.estimator)
        self.thresholds_ = search_thresholds(
            scored.truth[:, tuned],
            scores,
            read_candidates(self.thresholds, on_grid),
            names,
            weights,
            own_threshold(scored.estimator),
            self.objective,
            self.target,
        )
        warn_if_all_flagged(self.thresholds_, scores, names, weights)
        if hasattr(own_decider(scored.estimator), "disparity_"):
            warn(
                "These thresholds are tuned on the model's scores, so the rule of the "
                "FairThresholdClassifier inside is lost. Use that alone, with selection_rate.",
                ParityWarning,
            )
        self.estimator_, self.label_names_ = scored.estimator, scored.label_names
        return self

    def predict(self, X: Any) -> Any:
        """Predict the labels whose scores reach their thresholds.

        Parameters
        ----------
        X : array-like of n_rows rows
            As for the estimator.

        Returns
        -------
        ndarray of shape (n_rows, n_labels) or (n_rows,)
            A 0/1 matrix of labels, or classes.
        """
        estimator = self._fitted()
        if len(self.thresholds_) > 1:
            return (scores_of(estimator, X, None) >= self.thresholds_).astype(int)
        classes = np.asarray(self.classes_)
        reached = scores_of(estimator, X, classes.tolist())[:, 1] >= self.thresholds_[0]
        return classes[reached.astype(int)]

    @property
    def _moves_decisions(self) -> bool:
        return True

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        if is_prefit(self.cv, self.estimator):
            return {}
        return {"splitter": (splitter_to_route_to(self.cv), "split")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _check_binary(names: list[Any], is_matrix: bool, whose: str) -> None:
    if not is_matrix and len(names) != 2:
        raise InputError(
            f"Only binary classification is supported, or multi-label; {whose} "
            f"{len(names)} classes. For one threshold a class, pass y one-hot."
        )
