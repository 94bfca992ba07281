"""Ask a fitted model for its scores, and for the names of its labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.outcomes.labels import is_label_lists, read_labels
from skfair_sampling._core.outcomes.scores import from_list_form, is_list_form
from skfair_sampling.exceptions import InputError, InputTypeError


def final_estimator(estimator: Any) -> Any:
    """Return the model that predicts for a pipeline or a fitted search, or else `estimator`."""
    if hasattr(estimator, "steps"):
        return final_estimator(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return final_estimator(estimator.best_estimator_)
    return estimator


def learnt_labels(estimator: Any) -> list[Any] | None:
    """Return the names of the labels that a fitted model predicts, if it kept them."""
    names = getattr(final_estimator(estimator), "label_names_", None)
    return None if names is None else np.asarray(names, dtype=object).tolist()


def with_label_names(predicted: Any, estimator: Any, y: Any) -> Any:
    """Return a model's predictions of `y` in a form that has its labels' names, if it kept them."""
    names = learnt_labels(estimator)
    if names is None:
        return predicted
    labels = read_labels(predicted, "y_pred", trusted=True)
    if not labels.is_matrix:
        return predicted
    # A model that learnt from lists knows only the labels of its training rows.
    return replace(labels, names=names, is_named=True, is_lists=is_label_lists(y))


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
    are_probabilities = gives_probabilities(estimator)
    if are_probabilities:
        scores = estimator.predict_proba(X)
        scores = from_list_form(scores, estimator.classes_) if is_list_form(scores) else scores
    else:
        # A decision of exactly 0, as for a label never seen, is a no.
        scores = np.nextafter(np.asarray(estimator.decision_function(X), dtype=float), -np.inf)
    scores = np.asarray(scores, dtype=float).reshape(len(scores), -1)
    if classes is None:
        return scores
    known = np.asarray(estimator.classes_).tolist()
    if len(known) == 2 and scores.shape[1] == 1:
        scores = np.column_stack([are_probabilities - scores, scores])
    if scores.shape[1] != len(known):
        raise InputError(
            f"The estimator has {len(known)} classes, but gives {scores.shape[1]} scores a "
            'row. Make it give one for each class, as decision_function_shape="ovr" does.'
        )
    # A class that the estimator never saw, as in a fold, scores no higher than any other.
    lowest = 0.0 if are_probabilities else scores.min() - 1
    full = np.full((len(scores), len(classes)), lowest)
    full[:, [classes.index(name) for name in known]] = scores
    return full


def check_finite(scores: FloatArray) -> None:
    """Refuse scores that no threshold can be compared with."""
    if not np.isfinite(scores).all():
        raise InputError(
            "The model gave a NaN or infinite score, which no threshold can be compared "
            "with. Check the data, or lower the learning rate."
        )


def select_class(scores: FloatArray, column: int, threshold: float) -> IntArray:
    """Give the class `column` to rows that reach the threshold, and others their next best."""
    check_finite(scores)
    others = np.where(np.arange(scores.shape[1]) == column, -np.inf, scores)
    return np.where(scores[:, column] >= threshold, column, others.argmax(axis=1))
