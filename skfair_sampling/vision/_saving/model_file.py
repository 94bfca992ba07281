"""Write a fitted classifier to a file without pickle, and read it back."""

import os
from importlib import import_module
from inspect import isfunction
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skfair_sampling._core.files import PathLike
from skfair_sampling._core.messages import warn
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._last_layer.layer import check_last_layer
from skfair_sampling.vision._network.weights import check_layout
from skfair_sampling.vision._saving.storage import damage_named, read_arrays, write_arrays

_KIND = "ResNet50Classifier"
_WAY_OUT = "Use another copy."
_TRUSTED = ("skfair_sampling", "imblearn")  # whose samplers a file may name
_NO_MEMORY = {"memory": None}  # one machine's folder means nothing on another
_FUNCTIONS = ("herding",)  # of ours, which a sampler's parameter may hold


def write_model(model: Any, path: PathLike) -> None:
    """Write the parameters and the fitted attributes of a ResNet50Classifier."""
    about = {
        "params": _encode(model.get_params(deep=False) | _NO_MEMORY),
        "classes": _encode(model.classes_),
        "classes_dtype": model.classes_.dtype.str,
        "label_names": _encode(model.label_names_),
        "thresholds": _encode(model.thresholds_),
        "history": model.history_,
        "unchecked": model._unchecked,
    }
    rows = {"train_indices": model.train_indices_, "validation_indices": model.validation_indices_}
    write_arrays(path, _KIND, model.weights_ | rows, about)


def read_model(cls: type, path: PathLike) -> Any:
    """Return a fitted instance of `cls`. A parameter that the file lacks has its default."""
    arrays, about = read_arrays(path, _KIND, _WAY_OUT)
    with damage_named(path, _KIND, _WAY_OUT):
        model = cls(**_decode(about["params"]) | _NO_MEMORY)
        model.train_indices_ = arrays.pop("train_indices")
        model.validation_indices_ = arrays.pop("validation_indices")
        model.weights_, model.history_, model.sampler_ = arrays, about["history"], None
        model.classes_ = np.array(about["classes"], dtype=about["classes_dtype"])
        model.label_names_ = _decode(about.get("label_names"))
        model.thresholds_ = about["thresholds"] and np.array(about["thresholds"])
        model._unchecked = list(about.get("unchecked", model._added_attributes["_unchecked"]))
        _check_whole(model)
    return model


def _check_whole(model: Any) -> None:
    check_layout({name: a for name, a in model.weights_.items() if not name.startswith("fc.")})
    check_last_layer(model.weights_, len(model.classes_))
    for values in (model.thresholds_, model.label_names_):
        if values is not None and len(values) != len(model.classes_):
            raise InputError("its list of thresholds or of names does not fit its labels")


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
    if isfunction(value) and value is _our_function(value.__name__):
        return {"function": value.__name__}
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
    if "function" in value:
        if (function := _our_function(value["function"])) is None:
            raise InputError(f"it names {value['function']}, which is no function that it may")
        return function
    parts = value["module"].split(".")
    public = parts[0] in _TRUSTED and not any(part.startswith("_") for part in parts)
    found = getattr(import_module(value["module"]), value["class"]) if public else None
    if not (isinstance(found, type) and hasattr(found, "fit_resample")):
        raise InputError(
            f"it names {value['module']}.{value['class']}, which is no sampler of "
            f"{' or '.join(_TRUSTED)}"
        )
    return found(**{name: _decode(v) for name, v in value["params"].items()})


def _our_function(name: str) -> Any:
    return getattr(import_module("skfair_sampling"), name) if name in _FUNCTIONS else None
