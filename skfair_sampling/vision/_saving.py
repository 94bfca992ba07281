"""Saved models and checkpoints, as safetensors files. docs/formats.md describes both."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from sklearn.base import BaseEstimator

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import PathLike, atomic
from skfair_sampling._core.messages import warn
from skfair_sampling.coverage import herding
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._weights import Weights

History = dict[str, list[float]]

_MODEL, _CHECKPOINT = "ResNet50Classifier", "checkpoint"  # the kinds of file
_VERSIONS = {_MODEL: 4, _CHECKPOINT: 3}  # the newest
_WAYS_OUT = {_MODEL: "Use another copy.", _CHECKPOINT: "Delete it to start afresh."}
_PREFIX = "skfair_sampling."
_SIGNS_OF_DAMAGE = SafetensorError, ValueError, LookupError, TypeError, AttributeError, ImportError
_HISTORY = ("loss", "val_loss", "learning_rate")
_TRUSTED = ("skfair_sampling", "imblearn")  # whose samplers a file may name
_NO_MEMORY = {"memory": None}  # one machine's folder means nothing on another


# Models


def write_model(model: Any, path: PathLike) -> None:
    """Write the parameters and the fitted attributes of a ResNet50Classifier."""
    about = {
        "params": _encode(model.get_params(deep=False) | _NO_MEMORY),
        "classes": _encode(model.classes_),
        "classes_dtype": model.classes_.dtype.str,
        "label_names": _encode(model.label_names_),
        "thresholds": _encode(model.thresholds_),
        "history": model.history_,
        "fine_tuned": model.fine_tuned_,
        "unchecked": model._unchecked,
        "predates_3_0": model._predates_3_0,
    }
    rows = {
        "train_indices": model.train_indices_,
        "validation_indices": model.validation_indices_,
        "seen_images": model._seen_images,
        "seen_probabilities": model._seen_probabilities,
    }
    _write_arrays(path, _MODEL, model.weights_ | rows, about)


def read_model(cls: Any, path: PathLike) -> Any:
    """Return a fitted instance of `cls`. What an old file lacks, it gains as an old pickle does."""
    arrays, about = _read_arrays(path, _MODEL)
    old = cls._added_attributes
    with _damage_named(path, _MODEL):
        model = cls(**cls._migrated(_decode(about["params"])) | _NO_MEMORY)
        model.train_indices_ = arrays.pop("train_indices")
        model.validation_indices_ = arrays.pop("validation_indices")
        model._seen_images = arrays.pop("seen_images", old["_seen_images"])
        model._seen_probabilities = arrays.pop("seen_probabilities", old["_seen_probabilities"])
        model.weights_, model.history_, model.sampler_ = arrays, about["history"], None
        model.classes_ = np.array(about["classes"], dtype=about["classes_dtype"])
        model.label_names_ = _decode(about.get("label_names"))
        model.thresholds_ = about["thresholds"] and np.array(about["thresholds"])
        model.fine_tuned_ = about.get("fine_tuned", model.fine_tune)
        model._unchecked = about.get("unchecked", old["_unchecked"])
        model._predates_3_0 = about.get("predates_3_0", True)
    return model


def _encode(value: Any) -> Any:
    """Write a parameter as JSON. What has no such form becomes None, with a warning."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | range):
        return [_encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value))}
    if isinstance(value, dict):
        return {"items": [[_encode(key), _encode(item)] for key, item in value.items()]}
    if value is herding:  # the one function of ours that a sampler's parameter may hold
        return {"function": "herding"}
    package = type(value).__module__.partition("._")[0]
    if isinstance(value, BaseEstimator) and package.partition(".")[0] in _TRUSTED:
        params = {name: _encode(v) for name, v in value.get_params(deep=False).items()}
        if hasattr(value, "fit_resample"):
            return {"module": package, "class": type(value).__name__, "params": params}
    warn(
        f"{value!r} cannot be stored without pickle, so it is saved as None. Predictions "
        "do not need it; set it again before you refit the loaded model.",
        UserWarning,
    )
    return None


def _decode(value: Any) -> Any:
    """Undo `_encode`."""
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "items" in value:  # version 1 wrote a key that is a tuple as a list
        return {tuple(k) if isinstance(k, list) else k: v for k, v in _decode(value["items"])}
    if "tuple" in value:
        return tuple(_decode(value["tuple"]))
    if value == {"function": "herding"}:
        return herding
    parts = value["module"].split(".")
    public = parts[0] in _TRUSTED and not any(part.startswith("_") for part in parts)
    found = getattr(import_module(value["module"]), value["class"]) if public else None
    if not (isinstance(found, type) and hasattr(found, "fit_resample")):
        raise InputError(
            f"it names {value['module']}.{value['class']}, which is no sampler of "
            f"{' or '.join(_TRUSTED)}"
        )
    return found(**{name: _decode(v) for name, v in value["params"].items()})


# Checkpoints


@dataclass
class Checkpoint:
    """How far a fine-tuning fit has come, and all that it needs to go on.

    The rows are stored, since an upgrade may draw others from the same seed. They are None until
    they are drawn, and in a version 1 file.
    """

    seed: int
    first_version: int = _VERSIONS[_CHECKPOINT]  # the format of the fit's first checkpoint
    train: IntArray | None = None
    validation: IntArray | None = None
    history: History = field(default_factory=lambda: {name: [] for name in _HISTORY})
    last: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)  # only under the paper's recipe
    optimiser: list[NDArray[Any]] = field(default_factory=list)


def write_checkpoint(path: Path, state: Checkpoint) -> None:
    """Write or replace a checkpoint."""
    groups: dict[str, Any] = {
        "last": state.last,
        "best": state.best,
        "adam": dict(enumerate(state.optimiser)),
        "rows": {"train": state.train, "validation": state.validation},
    }
    arrays = {f"{group}/{name}": a for group, named in groups.items() for name, a in named.items()}
    about = {"history": state.history, "seed": state.seed, "first_version": state.first_version}
    path.parent.mkdir(parents=True, exist_ok=True)
    _write_arrays(path, _CHECKPOINT, arrays, about)


def read_checkpoint(path: Path) -> Checkpoint:
    """Return what a checkpoint holds."""
    arrays, about = _read_arrays(path, _CHECKPOINT)
    groups: dict[str, Weights] = {"last": {}, "best": {}, "adam": {}, "rows": {}}
    with _damage_named(path, _CHECKPOINT):
        for name, array in arrays.items():
            group, _, own_name = name.partition("/")
            groups[group][own_name] = array
        return Checkpoint(
            seed=int(about["seed"]),
            first_version=about.get("first_version", 1),
            train=groups["rows"].get("train"),
            validation=groups["rows"].get("validation"),
            history={name: list(map(float, about["history"][name])) for name in _HISTORY},
            last=groups["last"],
            best=groups["best"],
            optimiser=[groups["adam"][str(i)] for i in range(len(groups["adam"]))],
        )


# The container of both


def _write_arrays(path: PathLike, kind: str, arrays: Weights, about: Any) -> None:
    """Write arrays, and a JSON record `about` them, as one safetensors file."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"format": _PREFIX + kind, "version": str(_VERSIONS[kind]), "about": json.dumps(about)}
    header["checksum"] = _checksum(arrays, header["about"])
    with atomic(path) as scratch:
        scratch.write_bytes(save(arrays, header))


def _read_arrays(path: PathLike, kind: str) -> tuple[Weights, Any]:
    """Return what `_write_arrays` wrote, in this version or an earlier one."""
    if Path(path).expanduser().is_dir():
        raise IsADirectoryError(f"{path} is a folder, and a saved {kind} is a file. Name the file.")
    with _damage_named(path, kind), safe_open(Path(path).expanduser(), "numpy") as file:
        header = file.metadata() or {}
        names = file.keys() if header.get("format") == _PREFIX + kind else []
        arrays = {name: file.get_tensor(name) for name in names}
    if (found := header.get("format", "")) != _PREFIX + kind:
        advice = "If it holds ResNet50 weights, pass it as weights."
        if found.startswith(_PREFIX):
            advice = f"It is a {found.removeprefix(_PREFIX)}."
        raise InputError(f"{path} is no saved {kind}. {advice} {_WAYS_OUT[kind]}")
    with _damage_named(path, kind):
        version = int(header["version"])
    if version > _VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"version {_VERSIONS[kind]}. Upgrade skfair_sampling."
        )
    with _damage_named(path, kind):
        if version != 1 and header["checksum"] != _checksum(arrays, header["about"]):
            raise InputError("its content does not match its checksum")
        return arrays, json.loads(header["about"])


@contextmanager
def _damage_named(path: PathLike, kind: str) -> Iterator[None]:
    """Turn what goes wrong in reading a file's content into an error that names the file."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged, or is no saved {kind}: {cause}. {_WAYS_OUT[kind]}"
        ) from error


def _checksum(arrays: Weights, about: str) -> str:
    running = zlib.crc32(about.encode())
    for name in sorted(arrays):
        running = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), running))
    return f"{running:08x}"
