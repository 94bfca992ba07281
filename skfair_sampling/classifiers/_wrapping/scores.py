"""A classifier's scores as one matrix, whichever method and shape it gives them in."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.inputs.frames import column_names
from skfair_sampling._core.outcomes.label_names import final_estimator, match_labels
from skfair_sampling._core.outcomes.labels import Labels
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError, InputTypeError


def check_has_scores(estimator: Any) -> None:
    """Refuse an unfitted estimator that will have no scores.

    A classifier passes, since some, such as a stack, gain their methods by fitting.
    """
    if not is_classifier(estimator):
        gives_probabilities(estimator)


def gives_probabilities(estimator: Any) -> bool:
    """Tell whether a fitted estimator's scores are probabilities, or a decision function."""
    if hasattr(estimator, "predict_proba"):
        return True
    if hasattr(estimator, "decision_function"):
        return False
    raise InputTypeError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, "
        "so it has no score to threshold. Use a classifier that has one."
    )


def own_threshold(estimator: Any) -> float:
    """Return the score at which a fitted estimator itself predicts a label."""
    return 0.5 if gives_probabilities(estimator) else 0.0


def scores_of(estimator: Any, X: Any, classes: list[Any] | None) -> FloatArray:
    """Return a column of scores for each of `classes` or, with None, for each label."""
    return _label_scores(estimator, X) if classes is None else _class_scores(estimator, X, classes)


def _label_scores(estimator: Any, X: Any) -> FloatArray:
    scores = _response(estimator, X)
    if isinstance(scores, list):
        # One array a label. It has one column if that label was constant in training.
        pairs = zip(scores, estimator.classes_, strict=True)
        return np.column_stack([p @ (np.asarray(c) == 1) for p, c in pairs])
    return scores


def _class_scores(estimator: Any, X: Any, classes: list[Any]) -> FloatArray:
    known = np.asarray(estimator.classes_).tolist()
    scores, probabilities = _response(estimator, X), gives_probabilities(estimator)
    if len(known) == 2 and scores.shape[1] == 1:
        scores = np.column_stack([probabilities - scores, scores])
    if scores.shape[1] != len(known):
        raise InputError(
            f"The estimator has {len(known)} classes, but gives {scores.shape[1]} scores a "
            'row. Make it give one for each class, as decision_function_shape="ovr" does.'
        )
    # A class that the estimator never saw, as in a fold, scores no higher than any other.
    lowest = 0.0 if probabilities else scores.min() - 1
    full = np.full((len(scores), len(classes)), lowest)
    full[:, [classes.index(name) for name in known]] = scores
    return full


def _response(estimator: Any, X: Any) -> Any:
    if gives_probabilities(estimator):
        scores = estimator.predict_proba(X)
        if isinstance(scores, list) and np.ndim(scores[0]) == 2:
            return scores
    else:
        # A decision of exactly 0, as for a label never seen, is a no.
        scores = np.nextafter(np.asarray(estimator.decision_function(X), dtype=float), -np.inf)
    return np.asarray(scores, dtype=float).reshape(len(scores), -1)


def check_finite(scores: FloatArray) -> None:
    """Refuse scores that no threshold can be compared with."""
    if not np.isfinite(scores).all():
        raise InputError(
            "The model gave a NaN or infinite score, which no threshold can be compared "
            "with. Check the data, or lower the learning rate."
        )


def named_labels(y: Any) -> list[str] | None:
    """Return the names of the label columns of y, if it has several and all are strings."""
    names = column_names(y) or []
    return names if len(names) > 1 and all(isinstance(name, str) for name in names) else None


def label_matrix(labels: Labels, names: list[Any] | None, whose: str) -> BoolArray:
    """Return the labels of y as a matrix, with its columns in the order of `names`, if any.

    `whose` says what has those names, for an error.
    """
    if names is not None:
        no_rows = np.empty(0, dtype=np.intp), sparse.csr_array((0, len(names)), dtype=bool)
        _, labels = match_labels(Labels(*no_rows, names, True, is_named=True), labels, (whose, "y"))
    return labels.per_row().toarray()


def check_classes(labels: Labels, estimator: Any) -> None:
    """Refuse a class vector with a class that a fitted estimator does not know."""
    if not hasattr(estimator, "classes_"):
        raise NotFittedError(
            f'cv="prefit" needs a fitted classifier, but this {type(estimator).__name__} has no '
            "classes_. Fit it first, or set cv to a number of folds."
        )
    known = list(estimator.classes_)
    if any(np.ndim(name) for name in known) or not set(labels.names) <= set(known):
        raise InputError(
            f"y holds the classes {listed(labels.names)}, but the estimator was fitted on "
            f"{listed(known)}. Write the classes of both in the same way."
        )


def own_decider(estimator: Any) -> Any:
    """Return the part of a fitted model that decides by more than its highest score, or None."""
    if isinstance(estimator, FrozenEstimator):
        return own_decider(estimator.estimator)
    estimator = final_estimator(estimator)
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return estimator
    # Only this library's wrappers have the attribute.
    moves = getattr(estimator, "_moves_decisions", None)
    if moves is None:
        return None
    return estimator if moves else own_decider(estimator.estimator_)
