"""A decision threshold for each label of any classifier."""

from typing import Any, ClassVar, Self

import numpy as np

from skfair_sampling._core.containers import check_target
from skfair_sampling._core.estimators import final_estimator
from skfair_sampling._core.parameters import make_rng
from skfair_sampling._core.scores import check_has_scores, gives_probabilities, scores_of
from skfair_sampling.classifiers._held_out import Tuner, known_labels, read_target
from skfair_sampling.classifiers._threshold_search import Objective
from skfair_sampling.classifiers._thresholds import (
    check_objective,
    check_thresholds,
    find_thresholds,
    tuned_columns,
)
from skfair_sampling.classifiers._wrapper import ScoresMixin
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import check_folds


class PerLabelThresholdClassifier(ScoresMixin, Tuner):
    """Tune each label's decision threshold, by default for the best F1.

    A label is predicted where its score is at least its threshold. The scores are those
    of ``predict_proba``, or else those of ``decision_function``. Wrap the whole pipeline,
    sampler included, so that the thresholds are tuned on rows that were not resampled.

    Parameters
    ----------
    estimator : classifier
        A classifier, or a pipeline that ends in one. One that takes no matrix of labels, such
        as ``LogisticRegression``, is fitted for each label.
    objective : {"f1", "youden", "recall", "precision"} or callable, default="f1"
        What to tune for, as in :func:`tune_thresholds`.
    target : float, default=None
        The recall or precision to reach, with the objectives of those names.
    confidence : float or None, default=0.9
        The chance that a label meets `target` on new rows. None aims at the target itself,
        and so misses it about half the time.
    pos_label : scalar, default=None
        Which of two classes to tune for. It is required unless the classes are 0/1, -1/1
        or booleans.
    cv : int, splitter, iterable, float or "prefit", default=5
        Where the scores for tuning come from. An int, splitter or iterable gives
        out-of-fold scores, and a float holds out that share of the rows. Then the
        estimator is fitted on all rows. ``"prefit"`` takes an estimator that is already
        fitted, and tunes on all rows, which must be new to it. So does a ``FrozenEstimator``.
    thresholds : "auto", "paper", "all" or array-like, default="auto"
        How to choose, as in :func:`tune_thresholds`.
    n_jobs : int, default=None
        The number of folds to fit at once.
    random_state : int, RandomState instance or None, default=None
        Decides the shuffled, stratified folds that an int or a float `cv` makes.

    Attributes
    ----------
    thresholds_ : ndarray of shape (n_labels,)
        Two classes have one threshold, on the score of `pos_label_`.
    pos_label_ : scalar or None
        The class that was tuned for, or None for a matrix of labels.
    estimator_ : classifier
        The fitted estimator. If its classifier takes no matrix of labels, or y has unknown ones,
        it is fitted once for each label, on the rows where that label is known.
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

    _added_attributes: ClassVar = {"label_names_": None, "pos_label_": None}

    def __init__(
        self,
        estimator: Any,
        *,
        objective: Objective = "f1",
        target: float | None = None,
        confidence: float | None = 0.9,
        pos_label: Any = None,
        cv: Any = 5,
        thresholds: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.objective = objective
        self.target = target
        self.confidence = confidence
        self.pos_label = pos_label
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
            In a matrix, NaN means that the label is not known for that row.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator, and for tuning. A pipeline's
            ``step__sample_weight`` counts in tuning too.
        **params : dict
            ``groups`` marks related rows, such as one patient's. They stay on one side
            of every inner split, and count as one observation. The rest goes to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_has_scores(self.estimator)
        check_folds(self.cv, share=True, prefit=True)
        self._check_tuner()
        if hasattr(rule := final_estimator(self.estimator), "decision_margin"):
            raise InputError(
                f"New thresholds would undo the fair ones of the {type(rule).__name__} inside. "
                f"Swap the two: {type(rule).__name__}({type(self).__name__}(model), ...) keeps the "
                "share of rows that the tuned thresholds flag."
            )
        check_objective(self.objective, self.target, self.confidence)
        check_thresholds(self.thresholds)
        params["sample_weight"] = sample_weight
        check_target(X, y, **params)
        y, labels = read_target(y)
        learnt = None
        if not self._is_prefit:
            tuned_columns(labels, self.pos_label, type(self).__name__)  # refuse before any fit
            learnt = np.ravel(labels.sets.sum(axis=0)) > 0 if labels.is_matrix else None
        rng = make_rng(self.random_state, type(self).__name__)
        scored = self._score_held_out(X, y, labels, params, rng)
        tuned = tuned_columns(scored.labels, self.pos_label, type(self).__name__, "the estimator")
        names = [scored.labels.names[column] for column in tuned]
        self.thresholds_ = find_thresholds(
            scored.truth[:, tuned],
            scored.scores[:, tuned],
            names,
            thresholds=self.thresholds,
            weights=scored.weights,
            known=known_labels(scored.labels),
            groups=scored.clusters,
            learnt=learnt,
            probabilities=gives_probabilities(scored.estimator),
            objective=self.objective,
            target=self.target,
            confidence=self.confidence,
        )
        self.estimator_, self.label_names_ = scored.estimator, scored.label_names
        self.pos_label_ = None if labels.is_matrix else names[0]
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
        # Release 1 stored no pos_label_, and tuned the second class.
        positive = 1 if self.pos_label_ is None else classes.tolist().index(self.pos_label_)
        reached = scores_of(estimator, X, classes.tolist())[:, positive] >= self.thresholds_[0]
        return classes[np.where(reached, positive, 1 - positive)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
