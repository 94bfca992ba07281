"""Look behind the samplers of a pipeline, so that the classifier validates on the true rows."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.borrowed import resampled_before
from skfair_sampling._core.containers import count_rows
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._fitting.sampling import no_indices_error


def before_sampling(X: Any, y: Any) -> tuple[Any, Any, IntArray | None]:
    """Return X and y as they were before a running pipeline resampled them, and the rows chosen.

    The pipeline's transformers are applied, as they are for ``predict``. Where no sampler has
    run, X and y come back as they are, with None.
    """
    pipeline = resampled_before()
    if pipeline is None:
        return X, y, None
    if pipeline.X_now is not X or pipeline.y_now is not y:
        raise InputError(
            f"{type(pipeline.samplers[0]).__name__} has resampled the images in a pipeline, and "
            "another step stands around ResNet50Classifier, so it cannot validate on the true "
            "rows. Pass the sampler as ResNet50Classifier(sampler=...), or make the classifier "
            "itself the pipeline's last step."
        )
    X, drawn = pipeline.X, np.arange(count_rows(pipeline.X, "X"))
    for step in pipeline.steps:
        if hasattr(step, "fit_resample"):
            if not hasattr(step, "sample_indices_"):
                raise no_indices_error(step)
            drawn = drawn[step.sample_indices_]
        elif hasattr(step, "transform"):  # and is not "passthrough"
            X = step.transform(X)
    return X, pipeline.y, drawn
