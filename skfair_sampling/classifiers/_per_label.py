"""A decision threshold for each label of any classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import check_target, count_rows, read_weights, take_rows
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.parameters import check_number, is_int, is_real, make_rng
from skfair_sampling._core.split import hold_out
from skfair_sampling.classifiers._follow import follow_rows
from skfair_sampling.classifiers._thresholds import read_candidates, search_thresholds
from skfair_sampling.classifiers._wrapper import Wrapper


class PerLabelThresholdClassifier(Wrapper):
    """Tune each label's decision threshold for the best F1.

    Wrap the whole pipeline, sampler included. As a pipeline's last step this would tune
    on resampled rows, where rare labels look common and rows may have copies.

    A label is predicted where its score is at least its threshold. The scores are those
    of ``predict_proba``, in either of its multi-label shapes, or else those of
    ``decision_function``. Among equally good thresholds the middle one is taken.

    Parameters
    ----------
    estimator : classifier
        A multi-label or binary classifier, or a pipeline that ends in one.
    cv : int, splitter, iterable, float or "prefit", default=5
        Where the scores for tuning come from. An int, splitter or iterable gives
        out-of-fold scores, as in ``cross_val_score``. A float holds out that share of
        the rows, keeping rare labels on both sides. Then the estimator is fitted on all
        rows. ``"prefit"`` takes an estimator that is already fitted, and tunes on all
        rows, which must be new to it. So does a ``FrozenEstimator``.
    thresholds : "auto", "all" or array-like, default="auto"
        The values to try. ``"all"`` is one for every distinct score. ``"auto"`` is 0.01
        to 1.00 in steps of 0.01 for probabilities, and ``"all"`` for other scores.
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

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        thresholds: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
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
            A 0/1 matrix of labels, or a vector of two classes.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the estimator, and for the F1 scores.
        **params : dict
            ``groups`` goes to the splitter, and the rest to the estimator.

        Returns
        -------
        self
            The fitted classifier.
        """
        n_rows = check_target(X, y)
        labels = _read_target(y)
        weights = read_weights(sample_weight, n_rows)
        probabilities = _response_of(self.estimator) == "predict_proba"
        candidates = read_candidates(self.thresholds, probabilities)
        if self._is_prefit():
            estimator, rows = self.estimator, np.arange(n_rows)
            scores = _label_scores(estimator, X, labels.is_matrix)
        else:
            routed = self._route(sample_weight, params, splitter=["groups"])
            splits = self._splits(X, y, labels, routed.get("splitter", {}))
            parts = Parallel(self.n_jobs)(
                delayed(_held_out_scores)(
                    self.estimator, X, y, split, routed["estimator"], labels.is_matrix
                )
                for split in splits
            )
            rows, scores = np.concatenate([t for _, t in splits]), np.vstack(parts)
            estimator = clone(self.estimator).fit(X, y, **routed["estimator"])
        first = 0 if labels.is_matrix else 1
        truth = labels.per_row()[rows][:, first:].toarray()
        if truth.shape != scores.shape:
            raise ValueError(
                f"y has {truth.shape[1]} labels, but the estimator scores "
                f"{scores.shape[1]}. Pass the columns that it was fitted on."
            )
        self.thresholds_ = search_thresholds(
            truth,
            scores,
            candidates,
            labels.names[first:],
            weights[rows],
            default=0.5 if probabilities else 0.0,
        )
        self.estimator_ = estimator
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
        is_matrix = len(self.thresholds_) > 1
        reached = (_label_scores(estimator, X, is_matrix) >= self.thresholds_).astype(int)
        return reached if is_matrix else np.asarray(self.classes_)[reached[:, 0]]

    def _is_prefit(self) -> bool:
        named = isinstance(self.cv, str) and self.cv == "prefit"
        return named or isinstance(self.estimator, FrozenEstimator)

    def _splits(
        self, X: Any, y: Any, labels: Labels, params: dict[str, Any]
    ) -> list[tuple[IntArray, IntArray]]:
        if is_real(self.cv) and not is_int(self.cv):
            check_number("A float cv", self.cv, 0, 1, exclusive=True)
            return [hold_out(labels, self.cv, make_rng(self.random_state))]
        return list(check_cv(self.cv, y, classifier=True).split(X, y, **params))

    def _helpers(self) -> dict[str, tuple[Any, str]]:
        return {"splitter": (self.cv, "split")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _read_target(y: Any) -> Labels:
    labels = read_labels(y)
    if not labels.is_matrix and len(labels.names) != 2:
        raise ValueError(
            f"Only binary classification is supported, or multi-label; y is a vector "
            f"of {len(labels.names)} classes. For one threshold a class, pass y one-hot."
        )
    return labels


def _response_of(estimator: Any) -> str:
    for method in ("predict_proba", "decision_function"):
        if hasattr(estimator, method):
            return method
    raise TypeError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, "
        "so it has no score to threshold. Use a classifier that has one."
    )


def _held_out_scores(
    estimator: Any,
    X: Any,
    y: Any,
    split: tuple[IntArray, IntArray],
    params: dict[str, Any],
    is_matrix: bool,
) -> FloatArray:
    train, test = map(np.asarray, split)
    params = follow_rows(params, train, count_rows(X, "X"))
    model = clone(estimator).fit(take_rows(X, train), take_rows(y, train), **params)
    return _label_scores(model, take_rows(X, test), is_matrix)


def _label_scores(estimator: Any, X: Any, is_matrix: bool) -> FloatArray:
    """Return one column of scores for each label, whatever shape the estimator gives."""
    method = _response_of(estimator)
    scores = getattr(estimator, method)(X)
    if isinstance(scores, list):
        # One array a label. It has one column if that label was constant in training.
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.column_stack([p @ (np.asarray(c) == 1) for p, c in pairs])
    scores = np.asarray(scores, dtype=float).reshape(len(scores), -1)
    if method == "decision_function":
        # A decision of exactly 0, as for a label never seen, is a no.
        scores = np.nextafter(scores, -np.inf)
    return scores if is_matrix else scores[:, 1:] if scores.shape[1] > 1 else scores
