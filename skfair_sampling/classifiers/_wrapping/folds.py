"""The inner folds that the wrappers tune on, and what happens when there are none."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs.containers import count_rows, take_rows
from skfair_sampling._core.inputs.parameters import is_int, is_real
from skfair_sampling._core.inputs.per_row import follow_rows
from skfair_sampling._core.inputs.related import read_related
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._wrapping.kernels import rows_for
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.model_selection import MultilabelStratifiedGroupKFold
from skfair_sampling.model_selection._inner import Split

_TUNING_FOLDS = 3


def is_prefit(cv: Any, estimator: Any) -> bool:
    """Tell whether the estimator is to be used as it is."""
    return (isinstance(cv, str) and cv == "prefit") or isinstance(estimator, FrozenEstimator)


def check_jobs(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that is no number of processes."""
    if n_jobs is not None and not (is_int(n_jobs) and n_jobs):
        raise InputError(f"n_jobs must be None, or an int other than 0; got {n_jobs!r}.")


def check_prefit_arguments(estimator: Any, params: dict[str, Any]) -> None:
    """Answer for fit arguments that have nowhere to go, since nothing is split or fitted.

    One that a fit would have taken warns. Any other is a mistake.
    """
    model = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    steps = [step[0] for step in getattr(model, "steps", [])]
    unused = [name for name in params if not name.endswith("__sample_weight")]
    for name in unused:
        taken = name.partition("__")[0] in steps or has_fit_parameter(model, name)
        if name != "groups" and not taken:
            raise InputTypeError(
                f"fit got the argument {name!r}, which nothing takes: the estimator is "
                "already fitted. Check its spelling, or leave it out."
            )
    if unused:
        warn(
            f"The estimator is already fitted, so fit has no use for {listed(unused)}. "
            "Leave that out, or set cv to a number of folds.",
            UserWarning,
        )


def splitter_to_route_to(cv: Any) -> Any:
    """Return the object whose metadata requests stand for those of `cv`.

    The splits that we make ourselves take ``groups``, as a group splitter does.
    """
    return MultilabelStratifiedGroupKFold() if cv is None or is_real(cv) else cv


def tuning_folds(rows: IntArray, weights: FloatArray, groups: Any, seed: int) -> list[Split]:
    """Split `rows`, which may repeat, into three. Copies and related rows stay together."""
    units = rows
    if groups is not None:
        units = read_related(groups, count_rows(groups, "groups")).codes[rows]
    weighted = np.unique(units[weights > 0])
    if len(weighted) < _TUNING_FOLDS:
        raise InputError(
            f"There are {len(weighted)} {'rows' if groups is None else 'groups'} to tune on, but "
            f"a rule is judged on {_TUNING_FOLDS} folds of them. Pass more."
        )
    fold_of_unit = np.zeros(units.max() + 1, dtype=np.intp)
    fold_of_unit[weighted] = np.random.default_rng(seed).permutation(len(weighted)) % _TUNING_FOLDS
    fold = fold_of_unit[units]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_TUNING_FOLDS)]


def fit_on(estimator: Any, X: Any, y: Any, rows: IntArray, params: dict[str, Any]) -> Any:
    """Fit a clone of the estimator on some rows, with its per-row arguments cut to match."""
    params = follow_rows(params, rows, count_rows(X, "X"))
    return clone(estimator).fit(rows_for(estimator, X, rows, rows), take_rows(y, rows), **params)
