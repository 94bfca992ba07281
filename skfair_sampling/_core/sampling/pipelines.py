"""Refuse what imbalanced-learn's pipeline would get wrong in silence around a sampler."""

from typing import Any

import numpy as np
from sklearn.model_selection import TunedThresholdClassifierCV

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.borrowed import pipeline_around
from skfair_sampling._core.inputs.containers import as_array
from skfair_sampling._core.inputs.per_row import per_row_names
from skfair_sampling.exceptions import InputError

_EARLY_STOPPING_ROWS = 10_000  # above this, early_stopping="auto" means True in scikit-learn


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
    if np.array_equal(rows, np.arange(n_rows)):
        return
    has_copies, name = len(np.unique(rows)) < len(rows), type(sampler).__name__
    for step_name, step, arguments in pipeline_around(sampler).later:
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
        if isinstance(step, TunedThresholdClassifierCV) or (has_copies and _has_folds(step)):
            raise InputError(
                f"The step {step_name!r} would tune on rows that {name} has resampled, so its "
                "result would not hold on new rows. Put the sampler inside it: "
                f"{type(step).__name__}(make_pipeline(sampler, model), ...). If it wraps no "
                "model, fit it with sample_weight=sampler.fit(X, y).sample_weights_."
            )
        if has_copies and _stops_early(step, len(rows)) and "X_val" not in arguments:
            raise InputError(
                f"The step {step_name!r} stops early on rows that it holds out, but {name} has "
                "copied rows, so it would validate on its own training rows. Use "
                "ResampledClassifier(sampler, model), which gives weights in place of copies, "
                "or turn early stopping off."
            )


def _has_folds(step: Any) -> bool:
    return hasattr(step, "predict") and "cv" in getattr(step, "__dict__", {})


def _stops_early(step: Any, n_rows: int) -> bool:
    """Tell whether a model of scikit-learn holds out some of its rows, to know when to stop."""
    if getattr(step, "validation_fraction", None) is None:
        return False
    stops = getattr(step, "early_stopping", getattr(step, "n_iter_no_change", None))
    return n_rows > _EARLY_STOPPING_ROWS if stops == "auto" else bool(stops)
