"""Look inside pipelines, searches and other estimators that hold further ones."""

from collections.abc import Iterator
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator

_FITTED_PARTS = "sampler_", "best_estimator_", "estimator_"


def parts_of(estimator: Any, *, fitted: bool = False) -> Iterator[Any]:
    """Yield an estimator and every estimator inside it, the outer ones first.

    By default these are the ones that its ``fit`` may fit. So the candidates in a search's grid
    are among them, and a frozen model is not. With `fitted`, they are the ones that it has fitted
    or frozen or, where it keeps none of those, the ones that it was given.
    """
    inside: Any = []
    if isinstance(estimator, list | tuple):  # such as the steps of a pipeline
        inside = estimator
    elif isinstance(estimator, dict):
        inside = estimator.values()
    elif isinstance(estimator, FrozenEstimator):
        inside = [estimator.estimator] if fitted else []
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        yield estimator
        kept = [vars(estimator)[name] for name in _FITTED_PARTS if name in vars(estimator)]
        inside = kept if fitted and kept else estimator.get_params(deep=False).values()
    for item in inside:
        if not isinstance(item, str | int | float):
            yield from parts_of(item, fitted=fitted)


def final_estimator(estimator: Any) -> Any:
    """Return the model that predicts for a pipeline, a search or a frozen model."""
    return unwrap(estimator, wrappers=False)[1]


def unwrap(fitted: Any, *, wrappers: bool = True) -> tuple[list[Any], Any]:
    """Return the fitted transformers that new rows pass through, and the model that scores them.

    With `wrappers`, and unlike `final_estimator`, it looks through this package's wrappers too.
    """
    transformers = []
    if isinstance(fitted, FrozenEstimator):
        inner = fitted.estimator
    elif hasattr(fitted, "steps"):
        transformers = [step for _, step in fitted.steps[:-1] if hasattr(step, "transform")]
        inner = fitted.steps[-1][1]
    elif hasattr(fitted, "best_estimator_"):
        inner = fitted.best_estimator_
    elif is_search(fitted):  # which is not fitted yet
        inner = fitted.estimator
    elif wrappers and getattr(fitted, "_passes_rows_on", False):
        inner = fitted.estimator_
    else:
        return [], fitted
    later, model = unwrap(inner, wrappers=wrappers)
    return transformers + later, model


def transformed(X: Any, transformers: list[Any]) -> Any:
    """Pass X through fitted transformers, in order."""
    for transformer in transformers:
        X = transformer.transform(X)
    return X


def is_search(estimator: Any) -> bool:
    """Tell whether an estimator is a search over parameters, such as ``GridSearchCV``."""
    return not {"param_grid", "param_distributions"}.isdisjoint(getattr(estimator, "__dict__", {}))


def is_wrapper(estimator: Any) -> bool:
    """Tell whether an estimator is one of this package's classifiers that wrap another."""
    return hasattr(type(estimator), "_passes_rows_on")


def is_tuner(estimator: Any) -> bool:
    """Tell whether an estimator is one of our wrappers that tune on held-out rows."""
    return hasattr(type(estimator), "_tunes")


def routing_is_on() -> bool:
    """Tell whether scikit-learn's metadata routing is enabled."""
    return get_config()["enable_metadata_routing"]
