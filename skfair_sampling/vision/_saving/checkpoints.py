"""Write a fit's progress after each epoch, and find it again. docs/formats.md has the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._network.weights import Weights
from skfair_sampling.vision._saving.storage import VERSIONS, damage_named, read_arrays, write_arrays

History = dict[str, list[float]]

_KIND = "checkpoint"
_WAY_OUT = "Delete it to start afresh."


class Progress(NamedTuple):
    """What a fit needs to go on after an epoch."""

    history: History
    last: Weights
    best: Weights
    optimiser: list[NDArray[Any]]


class Start(NamedTuple):
    """What a fit drew at random before its first epoch.

    The rows are stored, since an upgrade may draw others from the same seed. They are
    None until they are drawn, and in a version 1 file.
    """

    seed: int
    first_version: int = VERSIONS[_KIND]  # the format of the fit's first checkpoint
    train: IntArray | None = None
    validation: IntArray | None = None


@dataclass(frozen=True)
class Checkpoint:
    """Where a fit writes, and the file, if any, that it resumes from."""

    path: Path
    found: Path | None
    start: Start

    def write(self, progress: Progress) -> None:
        """Replace the checkpoint, atomically."""
        groups: dict[str, Any] = {
            "last": progress.last,
            "best": progress.best,
            "adam": dict(enumerate(progress.optimiser)),
            "rows": {"train": self.start.train, "validation": self.start.validation},
        }
        arrays = {f"{g}/{name}": a for g, named in groups.items() for name, a in named.items()}
        about = {
            "history": progress.history,
            "seed": self.start.seed,
            "first_version": self.start.first_version,
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_arrays(self.path, _KIND, arrays, about)

    def restore(self, tuner: Any) -> tuple[History, Weights]:
        """Put the file's state into a `FineTuner`. Return the history and the best weights."""
        assert self.found is not None
        arrays, about = read_arrays(self.found, _KIND, _WAY_OUT)
        with damage_named(self.found, _KIND, _WAY_OUT):
            last, best, adam = (_group(arrays, name) for name in ("last", "best", "adam"))
            if not _shapes(last) == _shapes(best) == _shapes(tuner.dump()):
                raise InputError("its weights are those of another network")
            tuner.load(last)
            tuner.load_optimiser([adam[str(i)] for i in range(len(adam))])
            names = ("loss", "val_loss", "learning_rate")
            return {name: list(map(float, about["history"][name])) for name in names}, best


def read_start(path: Path) -> Start:
    """Return how the fit in a checkpoint began."""
    arrays, about = read_arrays(path, _KIND, _WAY_OUT)
    with damage_named(path, _KIND, _WAY_OUT):
        rows = _group(arrays, "rows")
        seed, first_version = int(about["seed"]), about.get("first_version", 1)
        return Start(seed, first_version, rows.get("train"), rows.get("validation"))


def _group(arrays: Weights, name: str) -> Weights:
    return {n.removeprefix(f"{name}/"): a for n, a in arrays.items() if n.startswith(f"{name}/")}


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: np.shape(array) for name, array in weights.items()}
