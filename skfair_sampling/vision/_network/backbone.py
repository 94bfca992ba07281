"""The network without its last layer, which turns images into features."""

import multiprocessing
import os
from dataclasses import astuple, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import numpy as np
from tqdm import tqdm

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.messages import warn
from skfair_sampling.vision._digests import array_digest, digest, image_digest
from skfair_sampling.vision._network.backend import import_keras
from skfair_sampling.vision._network.cache import Cache
from skfair_sampling.vision._network.resnet import Network
from skfair_sampling.vision._network.weights import Weights, feature_width
from skfair_sampling.vision._reading.stream import Images, in_order

_ROUNDS = 16  # how often a pass stores its work, and looks for what other processes have done


class Backbone:
    """Fixed weights at one image size. The graph is built only when an image needs it."""

    # The fits of a search share one graph, which takes longer to build than they to train.
    _shared: ClassVar[dict[str, Network]] = {}

    def __init__(self, weights: Weights, image_size: int) -> None:
        self.weights = {name: a for name, a in weights.items() if not name.startswith("fc.")}
        self._image_size = image_size
        self._network: Network | None = None

    def features(
        self, images: Images, memory: Path | None, *, flip: int = 0, verbose: bool = False
    ) -> FloatArray:
        """Return features of shape (n_images, width), through the folder `memory` if given."""
        with tqdm(total=len(images), unit="image", leave=False, disable=not verbose) as bar:
            if memory is not None:
                return self._through_cache(images, memory, flip, bar)
            self._network = self._network or Network(self.weights, self._image_size)
            return self._network.predict(in_order(images, flip), len(images), bar.update)

    def _through_cache(self, images: Images, memory: Path, flip: int, bar: tqdm) -> FloatArray:
        graph = self._graph_name()
        release = import_module("skfair_sampling").__version__  # which may read images anew
        cache = Cache(memory, digest([release, graph, astuple(images.reader), flip]))
        rows = images.rows.tolist()
        keys = [image_digest(images, row) for row in rows]
        found = np.empty((len(rows), feature_width(self.weights)), dtype=np.float32)

        def not_stored(positions: IntArray) -> IntArray:
            missing = positions[[not cache.read(keys[i], found[i]) for i in positions]]
            bar.update(len(positions) - len(missing))
            return missing

        writable = True
        for part in _rounds(not_stored(np.arange(len(rows))), images.batch_size):
            if not len(missing := not_stored(part)):
                continue
            batches = in_order(replace(images, rows=images.rows[missing]), flip)
            found[missing] = self._shared_network(graph).predict(batches, len(missing), bar.update)
            # A file that changed while it was read may not be the one that its key names.
            settled = (i for i in missing if image_digest(images, rows[i]) == keys[i])
            writable = writable and _store(cache, {keys[i]: found[i] for i in settled}, memory)
        return found

    @cached_property
    def _weights_digest(self) -> str:
        return digest({name: array_digest(array) for name, array in self.weights.items()})

    def _graph_name(self) -> str:
        keras = import_keras()
        arithmetic = keras.backend.backend(), keras.config.dtype_policy().name
        return digest([self._weights_digest, self._image_size, arithmetic])

    def _shared_network(self, graph: str) -> Network:
        network = self._shared.get(graph) or Network(self.weights, self._image_size)
        Backbone._shared = {graph: network}
        return network


def _rounds(positions: IntArray, batch_size: int) -> list[IntArray]:
    """Cut `positions` into rounds of whole batches.

    The workers of a search all start on the same images. Each takes its rounds in an
    order of its own, so that they share the work and do not repeat it.
    """
    size = batch_size * (len(positions) // (batch_size * _ROUNDS) + 1)
    rounds = [positions[start : start + size] for start in range(0, len(positions), size)]
    if multiprocessing.parent_process() is None:
        return rounds
    return [rounds[i] for i in np.random.default_rng(os.getpid()).permutation(len(rounds))]


def _store(cache: Cache, entries: dict[str, FloatArray], memory: Path) -> bool:
    """Write the entries. A full or read-only disk costs time, and so only warns."""
    try:
        for key, features in entries.items():
            cache.write(key, features)
    except OSError as error:
        warn(
            f"Cannot cache features in {memory}: {error}. They will be computed again each "
            "time. Point memory to a folder that can be written, or set it to None.",
            UserWarning,
        )
        return False
    return True
