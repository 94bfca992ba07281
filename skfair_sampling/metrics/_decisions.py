"""Get decisions from scores or from a model, and let several scorers share them."""

import copy
from collections.abc import Sequence
from functools import wraps
from inspect import signature
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.containers import take_rows
from skfair_sampling._core.estimators import final_estimator, routing_is_on
from skfair_sampling._core.labels import positive_class
from skfair_sampling._core.messages import warn
from skfair_sampling._core.scores import scores_of, select_class, top_threshold
from skfair_sampling.exceptions import InputError, InputTypeError

_SHARE_TOLERANCE = 0.2  # of a selection rate: ties may move the share this far without a warning
_PREDICTIONS = ("predict", "predict_proba", "decision_function")


def top_thresholds(
    scores: Sequence[FloatArray], selection_rate: float, weights: FloatArray
) -> list[float]:
    """Return `top_threshold` for each label's scores, and warn if ties spoil the share."""
    thresholds = [top_threshold(own, selection_rate, weights) for own in scores]
    selected = [own >= cut for own, cut in zip(scores, thresholds, strict=True)]
    shares = np.array([np.average(own, weights=weights) for own in selected])
    worst = shares[np.abs(shares - selection_rate).argmax()]
    one_row = weights.max() / weights.sum()
    if abs(worst - selection_rate) > max(_SHARE_TOLERANCE * selection_rate, one_row):
        warn(
            f"`selection_rate={selection_rate!r}` selects {worst:.1%} of the rows"
            f"{' for one label' * (len(scores) > 1)}, because equal scores get equal decisions. "
            "Use finer scores, or a share that falls between two of them.",
            UserWarning,
        )
    return thresholds


def predict(estimator: Any, X: Any, sensitive_features: Any = None) -> Any:
    """Call ``predict``, with the groups if the estimator decides by them."""
    if sensitive_features is None or not decides_by_group(estimator):
        return estimator.predict(X)
    return estimator.predict(X, sensitive_features=sensitive_features)


def decides_by_group(estimator: Any) -> bool:
    """Tell whether ``predict`` takes groups, and cannot find them in X."""
    if hasattr(estimator, "steps") and routing_is_on():
        return decides_by_group(estimator.steps[-1][1])
    return (
        hasattr(estimator, "predict")
        and "sensitive_features" in signature(estimator.predict).parameters
        and getattr(estimator, "sensitive_columns", None) is None
    )


def selects_for_itself(estimator: Any, selection_rate: float) -> bool:
    """Tell whether the estimator's own decisions are to stand for its top share.

    One that moves decisions by group leaves its scores as they were, so their top share would
    be that of the model inside it.
    """
    final = final_estimator(estimator)
    if "sensitive_features" not in signature(final.predict).parameters:
        return False
    if getattr(final, "selection_rate", None) != selection_rate:
        raise InputError(
            f"The scorer's selection_rate={selection_rate} ranks rows by their scores, but "
            f"{type(final).__name__} moves only its decisions, so its work would not be seen. "
            "Give it the same selection_rate, or leave the scorer's out."
        )
    return True


def predict_top_share(
    estimator: Any, X: Any, pos_label: Any, selection_rate: float, weights: FloatArray
) -> Any:
    """Give `pos_label`, or each label of a multi-label model, to the top share of rows.

    Every other row gets its most likely other class.
    """
    if not (hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")):
        raise InputTypeError(
            f"selection_rate needs scores, but {type(estimator).__name__} has neither "
            "predict_proba nor decision_function. Leave selection_rate out."
        )
    if len(np.shape(estimator.predict(take_rows(X, np.arange(1))))) == 2:  # several labels a row
        scores = scores_of(estimator, X, None)
        return scores >= top_thresholds(list(scores.T), selection_rate, weights)
    classes = np.asarray(estimator.classes_).tolist()
    column = classes.index(positive_class(classes, pos_label, "selection_rate"))
    scores = scores_of(estimator, X, classes)
    (threshold,) = top_thresholds([scores[:, column]], selection_rate, weights)
    return np.asarray(estimator.classes_)[select_class(scores, column, threshold)]


class CachedModel:
    """Stands for a fitted model, and asks it only once about the rows `X`.

    Parameters
    ----------
    model : estimator
        The fitted model, which is left as it is.
    X : array-like
        The rows whose answers are kept. They are recognised by identity.
    **predict_params
        What the model's ``predict`` needs for those rows, such as ``sensitive_features``.

    Attributes
    ----------
    answers : dict
        The answers so far, by method. Setting ``answers["predict"]`` overrules the decisions.
    """

    def __init__(self, model: Any, X: Any, **predict_params: Any) -> None:
        self._model, self._X, self._predict_params = model, X, predict_params
        self.answers: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name not in _PREDICTIONS:
            return found

        @wraps(found)  # scorers read the method's name and signature
        def answer(X: Any, **params: Any) -> Any:
            if X is not self._X:
                return found(X, **params)
            if name not in self.answers:
                needed = self._predict_params if name == "predict" else {}
                self.answers[name] = found(X, **needed | params)
            return copy.copy(self.answers[name])

        return answer

    def __getitem__(self, step: Any) -> Any:
        return self._model[step]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)
