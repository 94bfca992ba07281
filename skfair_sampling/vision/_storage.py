"""The file format of models and checkpoints. docs/formats.md describes it."""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from sklearn.base import BaseEstimator

from skfair_sampling._core.files import PathLike, atomic
from skfair_sampling._core.warn import warn
from skfair_sampling.vision._weights import Weights

VERSION = 1
_TRUSTED = ("skfair_sampling", "imblearn")  # whose samplers a file may name


def write_arrays(path: PathLike, kind: str, arrays: Weights, about: Any) -> None:
    """Write arrays, and a JSON record `about` them, as one safetensors file."""
    header = {
        "format": f"skfair_sampling.{kind}",
        "version": str(VERSION),
        "about": json.dumps(about),
    }
    with atomic(path) as scratch:
        scratch.write_bytes(save({n: a.copy(order="C") for n, a in arrays.items()}, header))


def read_arrays(path: PathLike, kind: str, *, header_only: bool = False) -> tuple[Weights, Any]:
    """Return what `write_arrays` wrote."""
    try:
        with safe_open(Path(path).expanduser(), framework="numpy") as file:
            header = file.metadata() or {}
            names = [] if header_only else file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise ValueError(
            f"{path} is damaged, or is no saved {kind}: {error}. Use another copy."
        ) from error
    if header.get("format") != f"skfair_sampling.{kind}":
        raise ValueError(
            f"{path} is no saved {kind}. If it holds ResNet50 weights, pass it as weights."
        )
    if header["version"] != str(VERSION):
        raise ValueError(
            f"{path} has format version {header['version']}, and this release reads "
            f"version {VERSION}. Upgrade skfair_sampling."
        )
    return arrays, json.loads(header["about"])


def encode(value: Any) -> Any:
    """Write a parameter as JSON. What has no such form becomes None, with a warning."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {"items": encode(list(value.items()))}
    package = type(value).__module__.partition("._")[0]
    if isinstance(value, BaseEstimator) and package.partition(".")[0] in _TRUSTED:
        params = {name: encode(v) for name, v in value.get_params(deep=False).items()}
        return {"module": package, "class": type(value).__name__, "params": params}
    warn(
        f"{value!r} cannot be stored without pickle, so it is saved as None. Predictions "
        "do not need it; set it again before you refit the loaded model.",
        UserWarning,
    )
    return None


def decode(value: Any) -> Any:
    """Undo `encode`."""
    if isinstance(value, list):
        return [decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "items" in value:
        return dict(decode(value["items"]))
    parts = value["module"].split(".")
    public = parts[0] in _TRUSTED and not any(part.startswith("_") for part in parts)
    found = getattr(import_module(value["module"]), value["class"]) if public else None
    if not (isinstance(found, type) and hasattr(found, "fit_resample")):
        raise ValueError(
            f"The file names {value['module']}.{value['class']}, which is no sampler of "
            f"{' or '.join(_TRUSTED)}, so it is not loaded. Use another copy."
        )
    return found(**{name: decode(v) for name, v in value["params"].items()})
