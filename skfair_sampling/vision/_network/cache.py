"""A folder of frozen features, which several processes may fill at once."""

import uuid
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._reading.decode import is_path

_STORED_TYPE = "<f4"
_CHECKSUM_BYTES = 4


def memory_folder(memory: Any) -> Path | None:
    """Return the folder that the parameter `memory` stands for, if there is one."""
    location = getattr(memory, "location", memory)  # of a joblib.Memory
    if location is None:
        return None
    return usable_folder("memory", location)


def usable_folder(name: str, location: Any) -> Path:
    """Return the path in the parameter `name`, unless a file is in the way."""
    if not is_path(location):
        raise InputTypeError(f"{name} must be the path of a folder, or None; got {location!r}.")
    folder = Path(location).expanduser()
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{name} must be a folder, but {existing} is a file. Pass another path.")
    return folder


class Cache:
    """One small file for each image, named by the image's content.

    `recipe` names all else that the features depend on. An entry appears whole or not at
    all, and processes that write the same one write the same numbers, so none needs a lock.
    """

    def __init__(self, folder: Path, recipe: str) -> None:
        self._folder = folder / "resnet50_features" / recipe

    def read(self, key: str, out: FloatArray) -> bool:
        """Fill `out` and return True, unless the entry is missing or damaged."""
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return False
        numbers = entry[:-_CHECKSUM_BYTES]
        if len(numbers) != out.nbytes or entry[-_CHECKSUM_BYTES:] != _checksum(numbers):
            return False
        out[:] = np.frombuffer(numbers, _STORED_TYPE)
        return True

    def write(self, key: str, features: FloatArray) -> None:
        """Store one image's features."""
        path, numbers = self._path(key), features.astype(_STORED_TYPE).tobytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = path.with_name(f".partial-{uuid.uuid4().hex}")
        try:
            scratch.write_bytes(numbers + _checksum(numbers))
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self._folder.joinpath(key[:2], key[2:])  # so that no folder grows huge


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")
