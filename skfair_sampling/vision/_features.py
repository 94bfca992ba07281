"""The features of images under fixed weights, and the folder that keeps them between fits."""

import multiprocessing
import os
import uuid
import zlib
from collections.abc import Callable
from dataclasses import astuple
from functools import cached_property
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, chunks
from skfair_sampling._core.messages import warn
from skfair_sampling._core.parameters import check_number
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._backend import dtype_policy, import_keras
from skfair_sampling.vision._decoding import is_path
from skfair_sampling.vision._digests import array_digest, digest
from skfair_sampling.vision._images import Images, Reader, progress_bar, read_images, stack
from skfair_sampling.vision._weights import Weights, backbone_weights, feature_width

N_FLIPS = 4  # none, top to bottom, left to right, both
_BATCHES_AT_ONCE = 8  # go through Keras's own loop together, while threads decode as many more
_ROUNDS = 16  # how often a pass stores its work, and looks for what other processes have done
_STORED_TYPE = "<f4"
_CHECKSUM_BYTES = 4


def resnet50_features(
    X: Any,
    *,
    image_size: int | tuple[int, int] = 512,
    weights: Any = "imagenet",
    channel: Any = None,
    channel_axis: int | None = None,
    bit_depth: int | None = None,
    value_range: tuple[float, float] | None = None,
    batch_size: int = 16,
    memory: Any = None,
    verbose: bool | str = "auto",
) -> FloatArray:
    """Compute the pooled ResNet50 features of images.

    A search over many subsets can compute these once and fit any scikit-learn model on
    them. They also let :func:`~skfair_sampling.herding` score images.

    Parameters
    ----------
    X : sequence of images, or array of shape (n_images, height, width[, channels])
        The images, as in :meth:`ResNet50Classifier.fit`.
    image_size, weights, channel, channel_axis, bit_depth, value_range, batch_size, memory, verbose
        As in :class:`ResNet50Classifier`.

    Returns
    -------
    ndarray of shape (n_images, 2048)
        The mean of the last convolutional stage over the image. Wider `weights` give more.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.vision import resnet50_features
    >>> images = np.zeros((2, 40, 30), dtype=np.uint8)
    >>> resnet50_features(images, image_size=32, weights=None).shape
    (2, 2048)
    """
    check_number("batch_size", batch_size, 1, integer=True)
    reader = Reader(image_size, channel, bit_depth, value_range, channel_axis)
    folder, images = memory_folder(memory), read_images(X, reader)
    images.check_bit_depth()
    backbone = Backbone(backbone_weights(weights, np.random.default_rng(0)))
    return backbone.features(images, batch_size, folder, verbose)


class Backbone:
    """The network without its last layer. Its graph is built only when an image needs it."""

    # The fits of a search share one graph, which may take longer to build than they to train.
    _latest: ClassVar[dict[Any, Any]] = {}

    def __init__(self, weights: Weights) -> None:
        self.weights = {name: a for name, a in weights.items() if not name.startswith("fc.")}
        self._own: dict[Any, Any] = {}

    def features(
        self,
        images: Images,
        batch_size: int,
        folder: Path | None,
        verbose: bool | str,
        *,
        flip: int = 0,
        may_mix: bool = True,
    ) -> FloatArray:
        """Return features of shape (n_images, width), through the cache in `folder` if given.

        `flip` is 1 for top to bottom, 2 for left to right, and 3 for both. `may_mix` allows mixed
        precision on an accelerator.
        """
        shape, policy = images.reader.shape, dtype_policy(may_mix=may_mix)
        found = np.empty((len(images), feature_width(self.weights)), dtype=np.float32)
        with progress_bar("Features", len(images), verbose) as bar:

            def compute(some: Images) -> FloatArray:
                return outputs_of(self._network(shape, policy), some, batch_size, flip, bar.update)

            if folder is None:
                return compute(images)
            release = import_module("skfair_sampling").__version__  # which may read images anew
            arithmetic = import_keras().backend.backend(), policy
            recipe = digest([release, self._digest, arithmetic, astuple(images.reader), flip])
            entries = folder / "resnet50_features" / recipe
            _fill_through_cache(found, images, entries, batch_size, compute, bar.update)
        return found

    @cached_property
    def _digest(self) -> str:
        return digest({name: array_digest(array) for name, array in self.weights.items()})

    def _network(self, shape: tuple[int, int], policy: str) -> Any:
        from skfair_sampling.vision._network import Network

        key = self._digest, shape, policy
        network = (self._latest | self._own).get(key) or Network(self.weights, shape, policy)
        self._own = Backbone._latest = {key: network}
        return network


def outputs_of(
    network: Any, images: Images, batch_size: int, flip: int = 0, report: Callable[[int], Any] = int
) -> FloatArray:
    """Run a `Network` on images, and `report` how many are done as it goes."""
    at_once, outputs = _BATCHES_AT_ONCE * batch_size, []
    stream = images.stream(ahead=at_once)
    while some := list(islice(stream, at_once)):
        pixels = stack(
            [image[:: -1 if flip & 1 else 1, :: -1 if flip & 2 else 1] for image in some]
        )
        outputs.append(network.predict(pixels, batch_size))
        report(len(some))
    return np.concatenate(outputs)


# The cache has one small file for each image, named by the image's content. An entry appears whole
# or not at all, and processes that write the same one write the same numbers, so none needs a lock.


def memory_folder(memory: Any, name: str = "memory") -> Path | None:
    """Return the folder that the parameter `name` stands for, unless a file is in the way."""
    location = getattr(memory, "location", memory)  # of a joblib.Memory
    if location is None:
        return None
    if not is_path(location):
        raise InputTypeError(f"{name} must be the path of a folder, or None; got {location!r}.")
    folder = Path(location).expanduser()
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{name} must be a folder, but {existing} is a file. Pass another path.")
    return folder


def _fill_through_cache(
    found: FloatArray,
    images: Images,
    folder: Path,
    batch_size: int,
    compute: Callable[[Images], FloatArray],
    report: Callable[[int], Any],
) -> None:
    """Fill `found` with the features in `folder`. Compute the others, and store them there."""
    keys = images.digests()
    paths = [folder.joinpath(key[:2], key[2:]) for key in keys]  # so that no folder grows huge

    def not_stored(positions: IntArray) -> IntArray:
        missing = positions[[not _read_entry(paths[i], found[i]) for i in positions]]
        report(len(positions) - len(missing))
        return missing

    is_writable = True
    for part in _rounds(not_stored(np.arange(len(images))), batch_size):
        if not len(missing := not_stored(part)):
            continue
        found[missing] = compute(images.take(missing))
        try:
            for i in missing if is_writable else ():
                # A file that has changed meanwhile may not be the one that its key names.
                if images.digest_now(int(images.rows[i])) == keys[i]:
                    _write_entry(paths[i], found[i])
        except OSError as error:  # a full or read-only disk costs only time
            is_writable = False
            warn(
                f"Cannot cache features in {folder.parents[1]}: {error}. They will be computed "
                "again each time. Point memory to a folder that can be written, or set it to None.",
                UserWarning,
            )


def _rounds(positions: IntArray, batch_size: int) -> list[IntArray]:
    """Cut `positions` into rounds of whole batches.

    The workers of a search all start on the same images. Each takes its rounds in an
    order of its own, so that they share the work and do not repeat it.
    """
    size = batch_size * (len(positions) // (batch_size * _ROUNDS) + 1)
    rounds = [positions[part] for part in chunks(len(positions), size)]
    if multiprocessing.parent_process() is None:
        return rounds
    return [rounds[i] for i in np.random.default_rng(os.getpid()).permutation(len(rounds))]


def _read_entry(path: Path, out: FloatArray) -> bool:
    """Fill `out` and return True, unless the entry is missing or damaged."""
    try:
        entry = path.read_bytes()
    except OSError:
        return False
    numbers = entry[:-_CHECKSUM_BYTES]
    if len(numbers) != out.nbytes or entry[-_CHECKSUM_BYTES:] != _checksum(numbers):
        return False
    out[:] = np.frombuffer(numbers, _STORED_TYPE)
    return True


def _write_entry(path: Path, features: FloatArray) -> None:
    """Store one image's features. Unlike `atomic`, it waits for no disk: the checksum tells."""
    numbers = features.astype(_STORED_TYPE).tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        scratch.write_bytes(numbers + _checksum(numbers))
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")
