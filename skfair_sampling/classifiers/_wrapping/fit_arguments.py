"""Make per-row fit arguments follow their rows."""

from inspect import signature
from typing import Any

import numpy as np

from skfair_sampling._core.inputs.containers import count_rows
from skfair_sampling._core.inputs.per_row import follow_rows, per_row_names
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError, InputTypeError


def row_weights(sample_weight: Any, params: dict[str, Any]) -> Any:
    """Return the weights to measure with: `sample_weight`, or else a pipeline step's."""
    names = [n for n in params if n.endswith("__sample_weight") and params[n] is not None]
    if sample_weight is not None or not names:
        return sample_weight
    if all(np.array_equal(params[names[0]], params[name]) for name in names[1:]):
        return params[names[0]]
    warn(
        f"The weights {listed(names)} differ, so they reach their steps but do not count "
        "in tuning or resampling. Give the steps the same weights.",
        UserWarning,
    )
    return None


def model_weights(params: dict[str, Any]) -> Any:
    """Return the weights among a model's fit arguments, for a sampler to balance."""
    return row_weights(params.get("sample_weight"), params)


def sampler_arguments(sampler: Any) -> list[str]:
    """Name the arguments that a sampler's ``fit_resample`` takes after X and y."""
    return list(signature(sampler.fit_resample).parameters)[2:]


def resample(
    sampler: Any, X: Any, y: Any, own: dict[str, Any], followers: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Fit `sampler` with its `own` arguments. Return X, y and `followers`, resampled."""
    n_rows = count_rows(X, "X")
    X, y = sampler.fit_resample(X, y, **own)
    names = per_row_names(followers, n_rows)
    if not names:
        return X, y, followers
    if not hasattr(sampler, "sample_indices_"):
        raise InputError(
            f"{', '.join(names)} cannot follow the rows, because "
            f"{type(sampler).__name__} has no sample_indices_. Use a sampler that picks "
            "rows and makes no new ones, or leave the argument out."
        )
    return X, y, follow_rows(followers, sampler.sample_indices_, n_rows)


def check_sampler(sampler: Any) -> None:
    """Refuse what is neither a sampler nor None."""
    if sampler is not None and not hasattr(sampler, "fit_resample"):
        raise InputTypeError(
            f"sampler must have a fit_resample method; got {sampler!r}. Pass a sampler "
            "such as FairerCoverageSampler(), or None."
        )
