"""Get decisions from scores, or from a model."""

from inspect import signature
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling.metrics._outcomes import favourable_class


def top_threshold(
    scores: FloatArray, selection_rate: float, weights: FloatArray | None = None
) -> float:
    """Return the t at which the share of rows with ``score >= t`` is nearest the rate.

    Equal scores get equal decisions, so ties can keep the share from being exact. The
    highest score is always selected.
    """
    levels, level_of_row = np.unique(scores, return_inverse=True)
    at_or_above = np.bincount(level_of_row, weights)[::-1].cumsum()[::-1]
    return float(levels[np.argmin(np.abs(at_or_above - selection_rate * at_or_above[0]))])


def top_share(
    scores: FloatArray, selection_rate: float, weights: FloatArray | None = None
) -> BoolArray:
    """Mark the highest-scoring share of the rows, as `top_threshold` cuts it."""
    return scores >= top_threshold(scores, selection_rate, weights)


def predict(estimator: Any, X: Any, sensitive_features: Any = None) -> Any:
    """Call ``predict``, with the groups if the estimator decides by them."""
    if sensitive_features is None or not decides_by_group(estimator):
        return estimator.predict(X)
    return estimator.predict(X, sensitive_features=sensitive_features)


def decides_by_group(estimator: Any) -> bool:
    """Tell whether ``predict`` takes groups, and cannot find them in X."""
    return (
        hasattr(estimator, "predict")
        and "sensitive_features" in signature(estimator.predict).parameters
        and getattr(estimator, "sensitive_columns", None) is None
    )


def predict_top_share(
    estimator: Any, X: Any, pos_label: Any, selection_rate: float, weights: FloatArray | None
) -> Any:
    """Give `pos_label`, or each label of a multi-label model, to the top share of rows.

    Every other row gets its most likely other class.
    """
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    if not methods:
        raise TypeError(
            f"selection_rate needs scores, but {type(estimator).__name__} has neither "
            "predict_proba nor decision_function. Leave selection_rate out."
        )
    scores = getattr(estimator, methods[0])(X)
    if isinstance(scores, list):  # an array for each label, with a column for each of its values
        pairs = zip(scores, estimator.classes_, strict=True)
        scores = np.column_stack([own @ (np.asarray(values) == 1) for own, values in pairs])
    elif np.ndim(scores) == 1:
        scores = np.column_stack([-scores, scores])
    if len(np.shape(estimator.predict(X))) == 2:
        return np.column_stack([top_share(own, selection_rate, weights) for own in scores.T])
    classes = np.asarray(estimator.classes_)
    favourable = favourable_class(classes.tolist(), pos_label, "selection_rate")
    is_favourable = classes == favourable
    selected = top_share(scores[:, is_favourable.argmax()], selection_rate, weights)
    others = np.where(is_favourable, -np.inf, scores).argmax(axis=1)
    return classes[np.where(selected, is_favourable.argmax(), others)]
