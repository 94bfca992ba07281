"""Hashes of content, which stay the same whichever versions of the libraries are installed.

Checkpoints are named by these hashes, so any change to them would lose the stored ones.
"""

import hashlib
import inspect
import json
import os
import pickle
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling.exceptions import InputError

_HEX_DIGITS = 40
_REMEMBERED_FILES = 2**17
_CLOCK_TICK = 2.0  # seconds; on the coarsest file systems, two writes this close share a time


def digest(value: Any) -> str:
    """Hash nested lists and dicts of plain values, arrays, frames and estimators."""
    return bytes_digest(json.dumps(_plain(value), sort_keys=True).encode())


def array_digest(array: NDArray[Any]) -> str:
    """Hash an array by its type, shape and bytes."""
    return bytes_digest(f"{array.dtype.str}{array.shape}".encode() + array.tobytes())


def bytes_digest(content: bytes) -> str:
    """Hash bytes as `file_digest` hashes a file that holds them."""
    return hashlib.sha256(content).hexdigest()[:_HEX_DIGITS]


def file_digest(path: Any) -> str:
    """Hash a file's bytes. A process reads it again only if it may have changed.

    On POSIX every write moves the time of last status change, which no program can set
    back. Windows has no such time, so there the file is always read.
    """
    status = Path(path).stat()
    if os.name != "posix" or time.time() - status.st_ctime < _CLOCK_TICK:
        return _hash_file(path)
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _remembered(os.fspath(path), stamp)


@lru_cache(_REMEMBERED_FILES)
def _remembered(path: str, stamp: tuple[int, ...]) -> str:
    return _hash_file(path)


def _hash_file(path: Any) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_HEX_DIGITS]


def changed_parameters(estimator: Any) -> dict[str, Any]:
    """Return the parameters that are not at their defaults, so that new ones change no name."""
    declared = inspect.signature(type(estimator)).parameters

    def is_default(name: str, value: Any) -> bool:
        default = declared[name].default if name in declared else inspect.Parameter.empty
        return isinstance(value, str | int | float | None) and value == default

    given = estimator.get_params(deep=False).items()
    return {name: value for name, value in given if not is_default(name, value)}


def _plain(value: Any) -> Any:
    """Describe `value` in the types of JSON."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {"unordered": sorted(map(digest, value.items()))}
    if isinstance(value, set | frozenset):
        return {"unordered": sorted(map(digest, value))}
    if sparse.issparse(value):
        table = sparse.csr_array(value).sorted_indices()
        return _plain([table.shape, table.indptr, table.indices, table.data])
    if hasattr(value, "__array__"):
        return _plain_array(np.asarray(value))
    return _plain_object(value)


def _plain_array(array: NDArray[Any]) -> Any:
    if array.dtype.kind in "biuf":
        return array_digest(array.astype("<f8" if array.dtype.kind == "f" else "<i8"))
    return [array.shape, [str(item) for item in array.ravel().tolist()]]


def _plain_object(value: Any) -> Any:
    if hasattr(value, "get_params"):
        return [type(value).__name__, _plain(changed_parameters(value))]
    if isinstance(value, np.random.RandomState):
        return _plain(value.get_state())
    if isinstance(value, np.random.Generator):
        return _plain(value.bit_generator.state)
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if inspect.isfunction(value) and value.__module__.startswith("skfair_sampling."):
        return value.__name__  # whichever private module holds it
    try:
        return joblib.hash(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"A checkpoint is named by its fit's parameters, but {value!r} has no lasting "
            "name. Define it with def, at the top level of a module."
        ) from error
