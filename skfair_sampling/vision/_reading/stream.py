"""Stream batches of images, decoding the next few while the network works."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from skfair_sampling._core.arrays import FloatArray, IntArray, chunks
from skfair_sampling._core.containers import (
    as_array,
    as_series,
    column_at,
    column_names,
    count_rows,
    is_dataset,
)
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_number
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._reading.decode import is_path
from skfair_sampling.vision._reading.images import Reader

_MOST_THREADS = 12
N_FLIPS = 4  # none, top to bottom, left to right, both
_DEPTH_SAMPLE = 32  # this many images are looked at, to see whether they use all 16 bits
_MOST_CAMERA_BITS = 14


def read_items(X: Any, name: str = "X") -> Any:
    """Return X as a sequence of images or paths, having checked that files exist."""
    if is_path(X):
        raise InputTypeError(
            f"{name} must be a sequence of images or paths; got the one path {X!r}. "
            "List the files, in the order of the labels."
        )
    if not count_rows(X, name):
        raise InputError(f"{name} is empty. Pass at least one image.")
    if (columns := column_names(X)) is not None:
        if len(columns) != 1:
            raise InputError(
                f"{name} has the columns {listed(columns)}. Pass the one with the images or paths."
            )
        X = X[columns[0]] if is_dataset(X) else column_at(X, 0)
    if as_series(X) is not None:
        X = as_array(X)
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,):
        X = X[:, 0]
    if len(getattr(X, "shape", ())) < 3:
        missing = [os.fspath(i) for i in X if is_path(i) and not Path(i).is_file()]
        if missing:
            raise FileNotFoundError(
                f"{len(missing)} of the images in {name} do not exist: {listed(missing)}."
                f" Relative paths start from {Path.cwd()}. Fix them, or drop their rows."
            )
    return X


@dataclass(frozen=True)
class Images:
    """Some rows of a sequence of images or paths."""

    items: Any
    rows: IntArray
    reader: Reader
    batch_size: int

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, order: IntArray, flips: IntArray) -> Iterator[FloatArray]:
        """Yield the rows at the positions in `order`, each with its flip."""
        threads = min(cpu_count(), _MOST_THREADS)
        ahead: deque[Future[FloatArray]] = deque()
        pool = ThreadPoolExecutor(threads)
        try:
            for part in chunks(len(order), self.batch_size):
                ahead.append(pool.submit(self._load, order[part], flips[part]))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def _load(self, positions: IntArray, flips: IntArray) -> FloatArray:
        size = self.reader.image_size
        batch = np.empty((len(positions), size, size, 3), dtype=np.float32)
        for slot, row, flip in zip(batch, self.rows[positions].tolist(), flips, strict=True):
            image = self.reader.read(self.items[row], row)
            slot[:] = image[:: -1 if flip & 1 else 1, :: -1 if flip & 2 else 1]
        return batch


def all_images(X: Any, reader: Reader, batch_size: int, name: str = "X") -> Images:
    """Check X, and return a stream of all its rows."""
    check_number("batch_size", batch_size, 1, integer=True)
    items = read_items(X, name)
    return Images(items, np.arange(len(items)), reader, batch_size)


def check_bit_depth(images: Images, *, may_be_dark: bool = False) -> bool:
    """Refuse 16-bit images that are all so dark that they may have fewer bits.

    Return whether 16-bit images were seen and accepted, which settles it for later ones.
    """
    reader, brightest = images.reader, 0
    if reader.bit_depth is not None or reader.value_range is not None:
        return False
    spread = np.linspace(0, len(images) - 1, min(len(images), _DEPTH_SAMPLE), dtype=int)
    for row in images.rows[spread].tolist():
        brightest = max(brightest, reader.brightest_of_16_bits(images.items[row], row) or 0)
        if brightest.bit_length() > (0 if may_be_dark else _MOST_CAMERA_BITS):
            return True
    if brightest:
        raise InputError(
            f"The images are stored with 16 bits, but the highest value in {len(spread)} of them "
            f"is {brightest:,} of 65,535, so they would be read as nearly black. Set bit_depth to "
            f"the bits in use, such as bit_depth={max(8, 2 * -(-brightest.bit_length() // 2))}, or "
            "set value_range=(black, white). If they really are so dark, set bit_depth=16."
        )
    return False


def in_order(images: Images, flip: int = 0) -> Iterator[FloatArray]:
    """Yield every row once."""
    return images.batches(np.arange(len(images)), np.full(len(images), flip))
