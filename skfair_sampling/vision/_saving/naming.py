"""Name a checkpoint by what its fit depends on, so that folds and candidates share a folder."""

import copy
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._saving.checkpoints import Checkpoint, Start, read_start
from skfair_sampling.vision._saving.digests import (
    changed_parameters,
    digest,
    file_digest,
    image_digest,
)

_FREE_TO_CHANGE = ("checkpoint", "epochs", "memory", "patience", "thresholds", "verbose")
_VERSION_1_FILES = "?" * 32 + ".safetensors"
_VERSION_1_PARAMETERS: dict[type, set[str]] = {
    DEMVSampler: {"strength", "random_state", "sensitive_columns"},
    FairerCoverageSampler: {
        *("k", "s", "objective", "random_share", "priority", "sensitive_columns"),
        *("work_limit", "time_limit", "verbose", "random_state"),
    },
}


def find_checkpoint(model: Any, data: FitData, seed: int) -> Checkpoint:
    """Return the checkpoint of this fit of a ResNet50Classifier, written yet or not."""
    folder = Path(model.checkpoint).expanduser()
    found = path = folder / f"{_name(model, data)}.safetensors"
    if not path.exists() and any(folder.glob(_VERSION_1_FILES)):
        found = folder / f"{version_1_name(model, data)}.safetensors"
    if found.exists():
        return Checkpoint(path, found, read_start(found))
    return Checkpoint(path, None, Start(seed))


def _fixed_parameters(model: Any) -> dict[str, Any]:
    return {n: value for n, value in changed_parameters(model).items() if n not in _FREE_TO_CHANGE}


def _name(model: Any, data: FitData) -> str:
    """Hash content alone: no path, and no pickle of a library's objects."""
    parameters = _fixed_parameters(model)
    if parameters.get("weights") is not None:  # a path, since "imagenet" is the default
        parameters["weights"] = file_digest(Path(parameters["weights"]).expanduser())
    training = data.rows(data.images.rows)
    content = [
        [[image_digest(rows.source.items[row]) for row in range(len(rows.source))], *rows[1:]]
        for rows in (training, data.validation)
        if rows is not None
    ]
    return digest([parameters, content, data.labels.is_matrix, data.groups, data.sampler_params])


def version_1_name(model: Any, data: FitData) -> str:
    """Hash the very objects that release 1.0.0 hashed. Any change here loses its checkpoints."""
    parameters = _fixed_parameters(model)
    if "sampler" in parameters:
        parameters["sampler"] = _as_in_version_1(parameters["sampler"])
    to_sampler = data.sampler_params | ({} if data.groups is None else {"groups": data.groups})
    y = sparse.csr_array(data.labels.per_row().toarray())[np.arange(len(data.images))]
    arguments = data.images.items, y, data.weights, data.X_val, data.y_val, to_sampler
    return str(joblib.hash((parameters, arguments), coerce_mmap=True))


def _as_in_version_1(sampler: Any) -> Any:
    """Return a copy without the parameters that have been added, unless they are in use."""
    if type(sampler) not in _VERSION_1_PARAMETERS:
        return sampler
    added = set(sampler.get_params(deep=False)) - _VERSION_1_PARAMETERS[type(sampler)]
    old = copy.copy(sampler)
    for name in added - set(changed_parameters(sampler)):
        delattr(old, name)
    return old
