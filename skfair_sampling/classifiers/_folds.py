"""The inner folds that the wrappers tune on, and what happens when there are none."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import count_rows, take_rows
from skfair_sampling._core.parameters import check_number, is_int, is_real, listed
from skfair_sampling._core.warn import warn
from skfair_sampling.classifiers._follow import follow_rows
from skfair_sampling.classifiers._kernels import rows_for

Split = tuple[IntArray, IntArray]  # the positions of the training rows and of the test rows


def is_prefit(cv: Any, estimator: Any) -> bool:
    """Tell whether the estimator is to be used as it is."""
    return (isinstance(cv, str) and cv == "prefit") or isinstance(estimator, FrozenEstimator)


def is_share(cv: Any) -> bool:
    """Tell whether `cv` is a share of the rows to hold out."""
    return is_real(cv) and not is_int(cv)


def check_folds(cv: Any, *, share: bool = False, prefit: bool = False) -> None:
    """Refuse a `cv` that gives no folds. The flags allow a float and "prefit"."""
    if is_int(cv):
        check_number("An int cv", cv, 2, integer=True)
    elif share and is_share(cv):
        check_number("A float cv", cv, 0, 1, exclusive=True)
    elif not (
        prefit and cv == "prefit"
        if isinstance(cv, str)
        else cv is None or hasattr(cv, "split") or isinstance(cv, Iterable)
    ):
        others = ", a share to hold out" * share + ', "prefit"' * prefit
        raise ValueError(
            f"cv must be a number of folds{others}, a splitter or a list of splits; got {cv!r}."
        )


def check_jobs(n_jobs: Any) -> None:
    """Refuse an `n_jobs` that is no number of processes."""
    if n_jobs is not None and not (is_int(n_jobs) and n_jobs):
        raise ValueError(f"n_jobs must be None, or an int other than 0; got {n_jobs!r}.")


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
            raise TypeError(
                f"fit got the argument {name!r}, which nothing takes: the estimator is "
                "already fitted. Check its spelling, or leave it out."
            )
    if unused:
        warn(
            f"The estimator is already fitted, so fit has no use for {listed(unused)}. "
            "Leave that out, or set cv to a number of folds.",
            UserWarning,
        )


def as_splits(splits: Iterable[Any]) -> list[Split]:
    """List a splitter's splits, as arrays of positions."""
    found = [(np.asarray(train), np.asarray(test)) for train, test in splits]
    if not found:
        raise ValueError(
            "cv gave no splits. If it is a generator, it is used up: pass a list or a splitter."
        )
    return [(_positions(train), _positions(test)) for train, test in found]


def _positions(rows: Any) -> IntArray:
    return np.flatnonzero(rows) if rows.dtype == bool else rows


def fit_on(estimator: Any, X: Any, y: Any, rows: IntArray, params: dict[str, Any]) -> Any:
    """Fit a clone of the estimator on some rows, with its per-row arguments cut to match."""
    params = follow_rows(params, rows, count_rows(X, "X"))
    return clone(estimator).fit(rows_for(estimator, X, rows, rows), take_rows(y, rows), **params)
