"""Find the names by which a fit argument reaches the parts of an estimator."""

from collections.abc import Iterable
from inspect import signature
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.estimators import is_search, is_tuner, parts_of
from skfair_sampling._core.parameters import is_int
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.metrics._decisions import routing_is_on
from skfair_sampling.model_selection._inner import takes_groups


def is_wrapper(estimator: Any) -> bool:
    """Tell whether an estimator is one of this package's wrappers."""
    return hasattr(type(estimator), "_reads")


def weight_name(estimator: Any) -> str:
    """Name the argument by which weights reach the model itself, with metadata routing off."""
    if isinstance(estimator, FrozenEstimator) or is_wrapper(estimator) or is_search(estimator):
        return weight_name(estimator.estimator)
    if hasattr(estimator, "steps"):
        name, model = estimator.steps[-1]
        return f"{name}__{weight_name(model)}"
    return "sample_weight"


def model_weights(estimator: Any, params: dict[str, Any]) -> Any:
    """Return the weights among an estimator's fit arguments that reach its model, or None."""
    return params.get("sample_weight", params.get(weight_name(estimator)))


def asks_for(consumer: Any, method: str, argument: str) -> bool:
    """Tell whether a method of an object requests an argument, by scikit-learn's routing."""
    return bool(get_routing_for_object(consumer).consumes(method, [argument]))


def names_for(estimator: Any, argument: str) -> list[str]:
    """Name the fit arguments by which ``groups`` or ``sensitive_features`` reach all their readers.

    These are the names with metadata routing off, such as ``["tuner__groups"]`` for a pipeline.
    The list is empty if no part of the estimator reads the argument.
    """
    if isinstance(estimator, FrozenEstimator) or not hasattr(estimator, "fit"):
        return []
    if hasattr(estimator, "steps"):
        return [
            f"{step}__{name}"
            for step, part in estimator.steps
            if not hasattr(part, "fit_resample")  # a pipeline passes a sampler nothing
            for name in names_for(part, argument)
        ]
    if is_wrapper(estimator):
        return [argument] if estimator._reads(argument) else []
    if is_search(estimator) and argument == "groups":
        _check_search(estimator)
        return ["groups", *(n for n in names_for(estimator.estimator, argument) if n != "groups")]
    if is_search(estimator):
        return names_for(estimator.estimator, argument)
    if argument == "groups":
        _check_no_hidden_tuner(estimator)
    return [argument] if has_fit_parameter(estimator, argument) else []


def _check_search(search: Any) -> None:
    """Refuse a search that would cut related rows, or keep them from the estimator inside it."""
    name, cv = type(search).__name__, search.cv
    if cv is None or is_int(cv) or (hasattr(cv, "split") and not takes_groups(cv)):
        raise InputError(
            f"groups marks related rows, but the {name} inside has cv={cv!r}, which would put "
            "them on both sides of a split. Give it a group splitter, such as GroupKFold()."
        )
    if "groups" in names_for(search.estimator, "groups") and not routing_is_on():
        raise _needs_routing_error(search, search.estimator)


def _check_no_hidden_tuner(estimator: Any) -> None:
    """Refuse a tuner of ours in an estimator that hands on ``groups`` only by routing."""
    for part in parts_of(estimator):
        if isinstance(part, FrozenEstimator):
            return
        if is_wrapper(part) and is_tuner(part) and not routing_is_on():
            raise _needs_routing_error(estimator, part)


def _needs_routing_error(outer: Any, inner: Any) -> InputError:
    return InputError(
        f"groups marks related rows, but {type(outer).__name__} would not pass them on to the "
        f"{type(inner).__name__} inside it, which makes folds of its own. Call "
        "sklearn.set_config(enable_metadata_routing=True) first."
    )


def check_unused(names: Iterable[str]) -> None:
    """Refuse fit arguments that were given with a fitted estimator, which cannot use them."""
    for name in names:
        raise InputTypeError(
            f"fit got the argument {name!r}, which nothing takes: the estimator is already "
            "fitted. Check its spelling, leave it out, or pass an unfitted estimator."
        )


def sampler_arguments(sampler: Any) -> list[str]:
    """Name the arguments that a sampler's ``fit_resample`` takes after X and y."""
    return list(signature(sampler.fit_resample).parameters)[2:]


def check_sampler(sampler: Any) -> None:
    """Refuse what is neither a sampler nor None."""
    if sampler is not None and not hasattr(sampler, "fit_resample"):
        raise InputTypeError(
            f"sampler must have a fit_resample method; got {sampler!r}. Pass a sampler "
            "such as FairerCoverageSampler(), or None."
        )
