"""Warn of the two faults that imbalanced-learn's pipeline makes in silence."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.borrowed import pipeline_arguments
from skfair_sampling._core.inputs.containers import as_array, count_rows, has_rows
from skfair_sampling._core.warn import warn
from skfair_sampling.exceptions import AlignmentWarning


def check_pipeline(sampler: Any, rows: IntArray, n_rows: int) -> None:
    """Warn if a pipeline dropped an argument, or will give weights to the wrong rows.

    `rows` are the positions that `sampler` chose, of `n_rows`.
    """
    dropped, later = pipeline_arguments(sampler)
    if dropped:
        warn(
            f"The pipeline did not pass {', '.join(dropped)} to {type(sampler).__name__}, "
            "which ran without. Use ResampledClassifier in place of the pipeline, or call "
            "sklearn.set_config(enable_metadata_routing=True).",
            UserWarning,
        )
    for step, arguments in later.items():
        weights = arguments.get("sample_weight")
        if has_rows(weights) and count_rows(weights, "sample_weight") == n_rows:
            weights = as_array(weights)
            if not np.array_equal(weights[rows], weights):
                warn(
                    f"The pipeline hands sample_weight to the step {step!r} as it came, but "
                    f"{type(sampler).__name__} has changed the rows, so the weights belong "
                    "to other rows. Use ResampledClassifier, which resamples them too.",
                    AlignmentWarning,
                )
