"""Let several scorers share one model's predictions."""

import copy
from functools import wraps
from typing import Any

from sklearn.utils import get_tags

_PREDICTIONS = ("predict", "predict_proba", "decision_function")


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
