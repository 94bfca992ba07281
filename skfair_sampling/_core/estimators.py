"""Look inside pipelines, searches and other estimators that hold further ones."""

from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.multioutput import ClassifierChain

_EARLY_STOPPING_ROWS = 10_000  # above this, early_stopping="auto" means True in scikit-learn


def parts_of(estimator: Any) -> Iterator[Any]:
    """Yield an estimator and every estimator inside it, the outer ones first."""
    if isinstance(estimator, list | tuple):  # such as the steps of a pipeline
        inside = [item for item in estimator if not isinstance(item, str | int | float)]
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        yield estimator
        inside = list(estimator.get_params(deep=False).values())
        inside.append(vars(estimator).get("best_estimator_"))
    else:
        return
    for item in inside:
        yield from parts_of(item)


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is a search over parameters, such as ``GridSearchCV``."""
    return not {"param_grid", "param_distributions"}.isdisjoint(getattr(estimator, "__dict__", {}))


def is_tuner(estimator: Any) -> bool:
    """Tell whether an estimator tunes thresholds or a strength to the mix of its rows."""
    return isinstance(estimator, TunedThresholdClassifierCV) or hasattr(type(estimator), "_tunes")


def has_folds(estimator: Any) -> bool:
    """Tell whether a model cross-validates on the rows that it is fitted on."""
    if isinstance(estimator, ClassifierChain):
        return estimator.cv is not None
    return hasattr(estimator, "predict") and "cv" in getattr(estimator, "__dict__", {})


def stops_early(estimator: Any, n_rows: int) -> bool:
    """Tell whether a model of scikit-learn holds out some of its rows, to know when to stop."""
    if getattr(estimator, "validation_fraction", None) is None:
        return False
    stops = getattr(estimator, "early_stopping", getattr(estimator, "n_iter_no_change", None))
    return n_rows > _EARLY_STOPPING_ROWS if stops == "auto" else bool(stops)


def unwrap(fitted: Any) -> tuple[list[Any], Any]:
    """Return the fitted transformers that new rows pass through, and the model that scores them.

    It looks through pipelines, searches, frozen models and this package's wrappers.
    """
    if isinstance(fitted, FrozenEstimator):
        return unwrap(fitted.estimator)
    if hasattr(fitted, "steps"):
        first = [step for _, step in fitted.steps[:-1] if hasattr(step, "transform")]
        later, model = unwrap(fitted.steps[-1][1])
        return first + later, model
    if hasattr(fitted, "best_estimator_"):
        return unwrap(fitted.best_estimator_)
    return unwrap(fitted.estimator_) if getattr(fitted, "_passes_rows_on", False) else ([], fitted)


def transformed(X: Any, transformers: list[Any]) -> Any:
    """Pass X through fitted transformers, in order."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X
