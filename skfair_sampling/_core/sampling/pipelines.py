"""Refuse what imbalanced-learn's pipeline would get wrong in silence around a sampler."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.borrowed import pipeline_around
from skfair_sampling._core.estimators import has_folds, is_tuner, parts_of, stops_early
from skfair_sampling._core.inputs.containers import as_array
from skfair_sampling._core.inputs.per_row import per_row_names
from skfair_sampling.exceptions import InputError


def check_arguments_arrived(sampler: Any) -> None:
    """Refuse to run without an argument that was given to the pipeline for this sampler."""
    if dropped := pipeline_around(sampler).dropped:
        raise InputError(
            f"The pipeline did not pass {', '.join(dropped)} to {type(sampler).__name__}. Use "
            "ResampledClassifier(sampler, model) in place of the pipeline, or call "
            "sklearn.set_config(enable_metadata_routing=True) and leave out the step's prefix."
        )


def check_later_steps(sampler: Any, rows: IntArray, n_rows: int) -> None:
    """Refuse later steps of the pipeline that would go wrong on the chosen `rows`, of `n_rows`.

    A step whose class sets ``_sees_rows_before_sampling`` finds the chosen rows itself.
    """
    later = pipeline_around(sampler).later
    if not later or np.array_equal(rows, np.arange(n_rows)):
        return
    has_copies, name = np.bincount(rows).max() > 1, type(sampler).__name__
    for step_name, step, arguments in later:
        if getattr(step, "_sees_rows_before_sampling", False):
            continue
        for argument in per_row_names(arguments, n_rows):
            values = as_array(arguments[argument])
            if values.ndim == 0 or not np.array_equal(values[rows], values):
                raise InputError(
                    f"The pipeline hands {argument} to the step {step_name!r} as it came, but "
                    f"{name} has changed the rows, so it would belong to other rows. Use "
                    "ResampledClassifier(sampler, model), which resamples it too."
                )
        if has_copies:
            check_no_validation(step, sampler, len(rows), arguments)
        check_no_tuner(step, sampler)


def check_no_tuner(estimator: Any, sampler: Any) -> None:
    """Refuse an estimator that follows `sampler`, if it is a tuner or holds one."""
    for part in filter(is_tuner, parts_of(estimator)):
        raise _wrong_order_error(part, sampler)


def check_no_validation(
    estimator: Any, sampler: Any, n_rows: int, arguments: Iterable[str]
) -> None:
    """Refuse an estimator that would validate on copies of its training rows.

    Parameters
    ----------
    estimator : estimator
        It is about to be fitted on rows of which some are copies.
    sampler : sampler
        What made the copies.
    n_rows : int
        The number of rows, with the copies.
    arguments : iterable of str
        The names of the estimator's fit arguments.
    """
    has_own_rows = any(name.endswith("X_val") for name in arguments)
    for part in parts_of(estimator):
        if has_folds(part):
            raise _wrong_order_error(part, sampler)
        if stops_early(part, n_rows) and not has_own_rows:
            raise InputError(
                f"{type(part).__name__} stops early on rows that it holds out, but "
                f"{type(sampler).__name__} has copied rows, so it would validate on its own "
                "training rows. Turn early stopping off, or use ResampledClassifier(sampler, "
                "model) with a model that takes sample_weight, which gets weights in place of "
                "copies."
            )


def _wrong_order_error(tuner: Any, sampler: Any) -> InputError:
    name = type(tuner).__name__
    if not hasattr(tuner, "estimator"):
        advice = "Use ResampledClassifier(sampler, model), which gives it weights, not copies."
    elif hasattr(tuner, "strengths"):
        advice = f"{name} resamples by itself, so leave the sampler out."
    elif hasattr(sampler, "strengths"):
        advice = f"Swap the two: {name}({type(sampler).__name__}(model, ...), ...)."
    else:
        advice = f"Put the sampler inside it: {name}(ResampledClassifier(sampler, model), ...)."
    return InputError(
        f"{name} would tune on rows that {type(sampler).__name__} has resampled, so its result "
        f"would not hold on new rows. {advice}"
    )
