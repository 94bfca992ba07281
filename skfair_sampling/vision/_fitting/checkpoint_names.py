"""Name a checkpoint by what its fit depends on, so that folds and candidates share a folder."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher
from scipy import sparse

from skfair_sampling.coverage import FairerCoverageSampler
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.vision._digests import (
    changed_parameters,
    digest,
    file_digest,
    image_digest,
)
from skfair_sampling.vision._fitting.data import FitData
from skfair_sampling.vision._saving.checkpoints import Checkpoint, Start, read_start

_FREE_TO_CHANGE = ("checkpoint", "epochs", "memory", "patience", "thresholds", "verbose")
_VERSION_1_FILES = "?" * 32 + ".safetensors"
_VERSION_1_PARAMETERS: dict[type, set[str]] = {
    DEMVSampler: {"strength", "random_state", "sensitive_columns"},
    FairerCoverageSampler: {
        *("k", "s", "objective", "random_share", "priority", "sensitive_columns"),
        *("work_limit", "time_limit", "verbose", "random_state"),
    },
}
# A version 1 name is the hash of a pickle, whose instructions name the modules of that release.
_VERSION_1_MODULES = {
    f"cskfair_sampling.{package}\n{name}\n".encode(): (
        f"cskfair_sampling.{package}.{module}\n{name}\n".encode()
    )
    for package, module, name in [
        ("coverage", "_sampler", "FairerCoverageSampler"),
        ("coverage", "_priorities", "herding"),
        ("demv", "_sampler", "DEMVSampler"),
    ]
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
    changed = changed_parameters(model)
    if changed.get("channel") == "first":  # which reads what None does, and refuses less
        del changed["channel"]
    return {name: value for name, value in changed.items() if name not in _FREE_TO_CHANGE}


def _name(model: Any, data: FitData) -> str:
    """Hash content alone: no path, and no pickle of a library's objects."""
    parameters = _fixed_parameters(model)
    if parameters.get("weights") is not None:  # a path, since "imagenet" is the default
        parameters["weights"] = file_digest(Path(parameters["weights"]).expanduser())
    parts = [(data.images, data.targets), *filter(None, [data.validation])]
    content = [
        [[image_digest(images, row) for row in range(len(images))], targets.truth, targets.weights]
        for images, targets in parts
    ]
    given = data.given
    named = [parameters, content, data.labels.is_matrix, given.groups, given.sampler_params]
    # These count only where they are in use, so that other fits keep the names that they had.
    rare: list[Any] = [None if targets.known.all() else targets.known for _, targets in parts]
    rare += [data.validation_weights, given.drawn]
    return digest(named if all(value is None for value in rare) else named + rare)


def version_1_name(model: Any, data: FitData) -> str:
    """Hash the very objects that release 1.0.0 hashed. Any change here loses its checkpoints."""
    parameters = _fixed_parameters(model)
    if "sampler" in parameters:
        parameters["sampler"] = _as_in_version_1(parameters["sampler"])
    given = data.given
    to_sampler = given.sampler_params | ({} if given.groups is None else {"groups": given.groups})
    y = sparse.csr_array(data.labels.per_row().toarray())[np.arange(len(data.images))]
    arguments = data.images.items, y, data.targets.weights, given.X_val, given.y_val, to_sampler
    hasher = NumpyHasher(coerce_mmap=True)
    write = hasher.write
    hasher.write = lambda piece: write(_VERSION_1_MODULES.get(bytes(piece), piece))
    return str(hasher.hash((parameters, arguments)))


def _as_in_version_1(sampler: Any) -> Any:
    """Return a copy without the parameters that have been added, unless they are in use."""
    if type(sampler) not in _VERSION_1_PARAMETERS:
        return sampler
    added = set(sampler.get_params(deep=False)) - _VERSION_1_PARAMETERS[type(sampler)]
    old = copy.copy(sampler)
    for name in added - set(changed_parameters(sampler)):
        delattr(old, name)
    return old
