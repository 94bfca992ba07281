"""Run the classifier's sampler on the training part, with the data that it needs."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import check_rows, follow_rows, take_rows
from skfair_sampling._core.messages import suggest
from skfair_sampling.classifiers._fitting import check_sampler, sampler_arguments
from skfair_sampling.coverage._sampler import _read_keep
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._fitting.data import FitArguments

_PER_ROW = ("sensitive_features", "priority", "features")
_OF_FIT = ("groups", "sample_weight", "X_val", "y_val", "sample_weight_val")


def check_image_sampler(sampler: Any) -> None:
    """Refuse a sampler that cannot work on images, or whose parameters are wrong."""
    check_sampler(sampler)
    getattr(sampler, "_check_parameters", lambda: None)()
    if getattr(sampler, "sensitive_columns", None) is not None:
        raise InputError(
            f"The sampler has sensitive_columns={sampler.sensitive_columns!r}, but images have "
            "no columns. Leave it out, and call fit(X, y, sensitive_features=values)."
        )
    if _makes_new_rows(sampler):
        raise no_indices_error(sampler)


def check_arguments(sampler: Any, params: dict[str, Any], n_rows: int) -> None:
    """Refuse arguments that the sampler does not take, or that do not fit the rows of X."""
    if not params:
        return
    if sampler is None:
        raise InputTypeError(
            f"fit got {', '.join(params)}, but there is no sampler to take it. Check the "
            "spelling, or set sampler."
        )
    _check_names(sampler, params)
    for name in _PER_ROW:
        if params.get(name) is not None:
            check_rows(params[name], name, n_rows)


def _makes_new_rows(sampler: Any) -> bool:
    """Spot SMOTE and its kind. Users' own samplers seldom set the tag, and show by running."""
    is_imblearns = type(sampler).__module__.startswith("imblearn.")
    return is_imblearns and not get_tags(sampler).sampler_tags.sample_indices


def _check_names(sampler: Any, params: dict[str, Any]) -> None:
    declared = signature(sampler.fit_resample).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in declared):
        return
    known = sampler_arguments(sampler)
    for name in params:
        if name not in known:
            raise InputTypeError(
                f"fit got {name}, which {type(sampler).__name__} does not take. "
                f"{suggest(name, [*known, *_OF_FIT])}"
            )


def no_indices_error(sampler: Any) -> InputError:
    """Return the error for a sampler that makes up rows, or does not say which it chose."""
    return InputError(
        f"{type(sampler).__name__} does not say, in sample_indices_, which images to train on. "
        "Use a sampler that picks rows and makes no new ones, such as RandomOverSampler."
    )


def requests_of(sampler: Any) -> dict[str, Any]:
    """Return what the sampler asks metadata routing for: True or an alias, by argument."""
    request = getattr(get_routing_for_object(sampler), "fit_resample", None)
    return {name: alias for name, alias in getattr(request, "requests", {}).items() if alias}


def _takes_groups(sampler: Any) -> bool:
    """Tell whether the sampler has a use for ``groups``."""
    named = "groups" in sampler_arguments(sampler)
    return named and getattr(sampler, "max_per_group", True) is not None


def needs_features(sampler: Any, params: dict[str, Any]) -> bool:
    """Tell whether the sampler looks at the images, and not just at the labels."""
    if sampler is None:
        return False
    if "features" in sampler_arguments(sampler):
        return params.get("features") is None
    # A sampler that accepts text only indexes X.
    only_indexes = hasattr(sampler, "__sklearn_tags__") and get_tags(sampler).input_tags.string
    return callable(getattr(sampler, "priority", None)) or not only_indexes


def resample(
    sampler: Any,
    given: FitArguments,
    train: IntArray,
    n_rows: int,
    seed: int,
    features_of: Callable[[IntArray], FloatArray],
) -> tuple[Any, IntArray]:
    """Return a fitted clone of the sampler, and the rows that it picks.

    Parameters
    ----------
    sampler : sampler
        One that sets ``sample_indices_``.
    given : FitArguments
        The arguments of ``fit``, which have `n_rows` rows.
    train : ndarray
        The rows to pick from.
    n_rows : int
        The number of rows of X.
    seed : int
        For a sampler that has none.
    features_of : callable
        Computes the features of some rows, which stand in for their images.
    """
    params = given.sampler_params
    if given.groups is not None and _takes_groups(sampler):
        params = params | {"groups": given.groups}
    sampler = clone(sampler)
    if sampler.get_params().get("random_state", 0) is None:
        sampler.set_params(random_state=seed)
    if params.get("keep") is not None:
        # Positions count the rows of X, and would name other rows of the training part.
        params = params | {"keep": _read_keep(params["keep"], n_rows)}
    params = follow_rows(params, train, n_rows)
    X: Any = np.full((len(train), 1), "samplers do not see the images", dtype=object)
    if needs_features(sampler, params):
        X = features_of(train)
        if "features" in sampler_arguments(sampler):
            params["features"] = X
    sampler.fit_resample(X, take_rows(given.y, train), **params)
    if not hasattr(sampler, "sample_indices_"):
        raise no_indices_error(sampler)
    return sampler, train[sampler.sample_indices_]
