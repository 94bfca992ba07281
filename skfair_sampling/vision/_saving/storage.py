"""The container that models and checkpoints are stored in. docs/formats.md describes it."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from skfair_sampling._core.files import PathLike, atomic
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._network.weights import Weights

VERSIONS = {"ResNet50Classifier": 3, "checkpoint": 2}  # the newest of each kind of file
_PREFIX = "skfair_sampling."
_SIGNS_OF_DAMAGE = SafetensorError, ValueError, LookupError, TypeError, AttributeError, ImportError


def write_arrays(path: PathLike, kind: str, arrays: Weights, about: Any) -> None:
    """Write arrays, and a JSON record `about` them, as one safetensors file."""
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    header = {"format": _PREFIX + kind, "version": str(VERSIONS[kind]), "about": json.dumps(about)}
    header["checksum"] = _checksum(arrays, header["about"])
    with atomic(path) as scratch:
        scratch.write_bytes(save(arrays, header))


def read_arrays(path: PathLike, kind: str, way_out: str) -> tuple[Weights, Any]:
    """Return what `write_arrays` wrote, in this version or an earlier one.

    `way_out` is the advice to give if the file is damaged.
    """
    if Path(path).expanduser().is_dir():
        raise IsADirectoryError(f"{path} is a folder, and a saved {kind} is a file. Name the file.")
    with damage_named(path, kind, way_out), safe_open(Path(path).expanduser(), "numpy") as file:
        header = file.metadata() or {}
        names = file.keys() if header.get("format") == _PREFIX + kind else []
        arrays = {name: file.get_tensor(name) for name in names}
    if (found := header.get("format", "")) != _PREFIX + kind:
        advice = "If it holds ResNet50 weights, pass it as weights."
        if found.startswith(_PREFIX):
            advice = f"It is a {found.removeprefix(_PREFIX)}."
        raise InputError(f"{path} is no saved {kind}. {advice} {way_out}")
    with damage_named(path, kind, way_out):
        version = int(header["version"])
    if version > VERSIONS[kind]:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"version {VERSIONS[kind]}. Upgrade skfair_sampling."
        )
    with damage_named(path, kind, way_out):
        if version != 1 and header["checksum"] != _checksum(arrays, header["about"]):
            raise InputError("its content does not match its checksum")
        return arrays, json.loads(header["about"])


@contextmanager
def damage_named(path: PathLike, kind: str, way_out: str) -> Iterator[None]:
    """Turn what goes wrong in reading a file's content into an error that names the file."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is no saved {kind}: {cause}. {way_out}") from error


def _checksum(arrays: Weights, about: str) -> str:
    running = zlib.crc32(about.encode())
    for name in sorted(arrays):
        running = zlib.crc32(arrays[name].tobytes(), zlib.crc32(name.encode(), running))
    return f"{running:08x}"
