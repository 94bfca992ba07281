"""Read the images of X as the network's input: chosen bands, from 0 to 255, at its size.

`Images` stands for some rows of X and streams them. `Reader` prepares one image.
"""

import os
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from skfair_sampling._core.arrays import IntArray, chunks
from skfair_sampling._core.containers import (
    as_array,
    as_series,
    column_at,
    column_names,
    count_rows,
    is_dataset,
)
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_number, is_int, is_real
from skfair_sampling.exceptions import InputError, InputTypeError
from skfair_sampling.vision._decoding import Picture, decode, is_path
from skfair_sampling.vision._digests import array_digest, bytes_digest, digest, file_digest

# (height, width, 1 or 3), from 0 to 255: uint8 where the source has 8 bits, and else float32.
Pixels = NDArray[Any]

_MOST_THREADS = 16
_ROWS_A_TASK = 8  # that a thread decodes at a time
# For each call of `Images.keep`. The limit is in bytes: a container may allow less than is free.
_MEMORY_SHARE, _MOST_IN_MEMORY = 0.25, 2e9
_QUIET_SECONDS = 3  # work that ends sooner shows no progress bar, unless one is asked for
_DEPTH_SAMPLE = 32  # this many images are looked at, to see whether they use all 16 bits
_MOST_CAMERA_BITS = 14

_COLOURS = {"red": 0, "green": 1, "blue": 2}
_ROUNDING = 1e-5  # how far past white, as a share of it, a float may stray
_OPAQUE_SHARE = 0.1  # at least this share of what is visible is opaque, if a band is transparency
_BACKGROUNDS = (255, 0, 128)  # for a transparent image, in order of preference
_LEAST_CONTRAST = 32  # a colour that is nearer to the background than this is lost on it
_MOST_LOST = 0.1  # the share of what is visible that a preferred background may hide


def read_images(X: Any, reader: "Reader", name: str = "X") -> "Images":
    """Check X, and that its files exist. Return all its rows, with none decoded yet."""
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
    if isinstance(X, list | tuple | np.ndarray):  # and no lazy data set, which would be loaded
        paths = filter(is_path, map(_source, X))
        if missing := [os.fspath(path) for path in paths if not Path(path).is_file()]:
            raise FileNotFoundError(
                f"{len(missing)} of the images in {name} do not exist: {listed(missing)}."
                f" Relative paths start from {Path.cwd()}. Fix them, or drop their rows."
            )
    return Images(X, np.arange(len(X)), reader)


def _source(item: Any) -> Any:
    """Return the bytes or the path in an image of Hugging Face, and any other item as it is."""
    if isinstance(item, Mapping) and item.keys() & {"bytes", "path"}:
        item = item.get("bytes") or item.get("path")
    return bytes(item) if isinstance(item, bytearray | memoryview) else item


@dataclass(frozen=True)
class Images:
    """Some rows of a sequence of images or paths.

    What is kept of a row, by its position in `items`, is shared with every `take` of these images.
    """

    items: Any
    rows: IntArray
    reader: "Reader"
    _pixels: dict[int, Pixels] = field(default_factory=dict)
    _digests: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: IntArray | slice) -> Self:
        """Return the images at these positions."""
        return replace(self, rows=self.rows[positions])

    def pixels(self, row: int) -> Pixels:
        """Return the image in a row of `items`."""
        if row in self._pixels:
            return self._pixels[row]
        item = _source(self.items[row])
        with _naming_the_image(item, row):
            return self.reader.read(item)

    def stream(self, ahead: int = 0) -> Iterator[Pixels]:
        """Yield every image, while threads decode the next few, and at least `ahead` of them."""
        threads = min(cpu_count(), _MOST_THREADS)
        tasks: deque[Future[list[Pixels]]] = deque()
        pool = ThreadPoolExecutor(threads)
        try:
            for part in chunks(len(self), _ROWS_A_TASK):
                tasks.append(pool.submit(list, map(self.pixels, self.rows[part].tolist())))
                if len(tasks) > threads + ahead // _ROWS_A_TASK:
                    yield from tasks.popleft().result()
            while tasks:
                yield from tasks.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def keep(self, verbose: bool | str) -> None:
        """Decode these rows now, and never again.

        What does not fit in a share of the free memory goes to a memory-mapped file. That file
        has no name, so it is removed with the last of its arrays, even if the process is killed.
        """
        room = min(_MEMORY_SHARE * psutil.virtual_memory().available, _MOST_IN_MEMORY)
        on_disk = {}
        with (
            _naming_a_full_disk(),
            tempfile.TemporaryFile() as file,
            progress_bar("Reading", len(self), verbose) as bar,
        ):
            for row, pixels in zip(self.rows.tolist(), self.stream(), strict=True):
                room -= pixels.nbytes
                if room >= 0:
                    self._pixels[row] = pixels
                else:
                    on_disk[row] = pixels.shape, pixels.dtype, file.tell()
                    file.write(pixels.tobytes())
                bar.update()
            file.flush()
            mapped = np.memmap(file, mode="r") if on_disk else None
        for row, (shape, dtype, offset) in on_disk.items():
            self._pixels[row] = np.ndarray(shape, dtype, mapped, offset)

    def digests(self) -> list[str]:
        """Hash what each row held when it was first asked for."""
        for row in set(self.rows.tolist()) - self._digests.keys():
            self._digests[row] = self.digest_now(row)
        return [self._digests[row] for row in self.rows.tolist()]

    def digest_now(self, row: int) -> str:
        """Hash what a row of `items` holds now. A file and its bytes have the same hash."""
        item = _source(self.items[row])
        with _naming_the_image(item, row):
            if is_path(item):
                return file_digest(item)
            if isinstance(item, bytes):
                return bytes_digest(item)
            if not isinstance(item, Image.Image):
                return array_digest(np.asarray(item))
            picture = decode(item, all_bands=True, channel_axis=self.reader.channel_axis)
        # Checkpoints are named by this list, so its entries must stay as they are.
        about = [np.empty(0), picture.bits, picture.white_is_zero, picture.no_data, None]
        return digest([array_digest(picture.pixels), about])

    def check_bit_depth(self, *, may_be_dark: bool = False) -> bool:
        """Refuse 16-bit images that are all so dark that they may have fewer bits.

        Return whether 16-bit images were seen and accepted, which settles it for later ones.
        """
        if self.reader.bit_depth is not None or self.reader.value_range is not None:
            return False
        brightest = 0
        spread = np.linspace(0, len(self) - 1, min(len(self), _DEPTH_SAMPLE), dtype=int)
        for row in self.rows[spread].tolist():
            item = _source(self.items[row])
            with _naming_the_image(item, row):
                brightest = max(brightest, self.reader.brightest_of_16_bits(item))
            if brightest.bit_length() > (0 if may_be_dark else _MOST_CAMERA_BITS):
                return True
        if brightest:
            likely_bits = max(8, 2 * -(-brightest.bit_length() // 2))
            raise InputError(
                f"The images are stored with 16 bits, but the highest value in {len(spread)} of "
                f"them is {brightest:,} of 65,535, so they would be read as nearly black. Set "
                f"bit_depth to the bits in use, such as bit_depth={likely_bits}, or set "
                "value_range=(black, white). If they really are so dark, set bit_depth=16."
            )
        return False


def stack(images: list[Pixels]) -> Pixels:
    """Return images as one array. It has one channel if all are grey, and 8 bits if all have."""
    return np.stack(np.broadcast_arrays(*images))


def progress_bar(title: str, n_images: int, verbose: bool | str, done: int = 0) -> tqdm:
    """Return a bar with the time left. With ``"auto"`` only long work on a terminal shows it."""
    if verbose == "auto":
        options: dict[str, Any] = {"disable": None, "delay": _QUIET_SECONDS}
    else:
        options = {"disable": not verbose}
    return tqdm(desc=title, total=n_images, initial=done, unit="image", leave=False, **options)


@contextmanager
def _naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot keep the decoded images in {tempfile.gettempdir()}: {error}. Set the "
            "environment variable TMPDIR to a folder with more room, or lower image_size."
        ) from error


@contextmanager
def _naming_the_image(item: Any, row: int) -> Iterator[None]:
    """Add the image's name to what goes wrong in reading it."""
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        source = repr(os.fspath(item)) if is_path(item) else f"in row {row}"
        raise InputError(
            f"Cannot use the image {source}: {error}. If the image is at fault, drop its row."
        ) from error


@dataclass(frozen=True)
class Reader:
    """How one image becomes input. The first five fields are parameters of `ResNet50Classifier`."""

    image_size: Any
    channel: Any = None
    bit_depth: int | None = None
    value_range: Any = None
    channel_axis: int | None = None
    # A stored model goes on reading images as it was trained to.
    drops_the_rest: bool = False  # of the bands and pages, as releases 1.x did
    predates_3_0: bool = False  # and so drops transparency

    def __post_init__(self) -> None:
        for side in self.shape:
            check_number("image_size, or each of (height, width),", side, 1, 8192, integer=True)
        if self.channel_axis is not None and self.channel_axis not in (0, -1):
            raise InputError(f"channel_axis must be 0, -1 or None; got {self.channel_axis!r}.")
        _check_channel(self.channel)
        if self.bit_depth is not None:
            check_number("bit_depth", self.bit_depth, 1, 32, integer=True)
        if self.value_range is not None:
            _check_range(self.value_range, self.bit_depth)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        size = self.image_size
        return (size[0], size[1]) if _is_pair(size) else (size, size)

    @property
    def picks_bands(self) -> bool:
        """Whether `channel` holds numbers, and not the name of a colour."""
        return not isinstance(self.channel, str | None)

    @property
    def bands(self) -> list[int]:
        """The one or three bands that are taken of a colour image."""
        if self.picks_bands:
            return np.atleast_1d(self.channel).tolist()
        return [_COLOURS[self.channel]] if self.channel in _COLOURS else [0, 1, 2]

    def read(self, item: Any) -> Pixels:
        """Decode an image, choose its bands, scale them, fill what is transparent, and resize."""
        picture = self._decode(item)
        values, alpha = self._bands_and_alpha(picture)
        pixels = self._scaled(values, picture)
        if alpha is not None and not self.predates_3_0:
            pixels = _on_a_background(pixels, alpha)
        if pixels.shape[:2] != self.shape:
            planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0))
            resized = (
                plane.resize(self.shape[::-1], Image.Resampling.BILINEAR) for plane in planes
            )
            pixels = np.dstack([np.asarray(plane) for plane in resized])
        return 255 - pixels if picture.white_is_zero else pixels

    def brightest_of_16_bits(self, item: Any) -> int:
        """Return the highest value of an image that is scaled from 16 bits, and else 0."""
        picture = self._decode(item)
        values, _ = self._bands_and_alpha(picture)
        if self._white(values.dtype, picture.bits) != 65535:
            return 0
        measured = values != picture.no_data
        if values.min(initial=0, where=measured) < 0:  # which `read` refuses, with better advice
            return 0
        return int(np.ceil(values.max(initial=0, where=measured)))

    def _decode(self, item: Any) -> Picture:
        return decode(
            item,
            all_bands=self.picks_bands,
            channel_axis=self.channel_axis,
            prefers_tiff=self.predates_3_0,
        )

    def _bands_and_alpha(self, picture: Picture) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """Return the bands to use, as (height, width, 1 or 3), and any transparency.

        Pages or bands that the user has not chosen to leave out are an error.
        """
        values = picture.pixels
        if values.ndim not in (2, 3) or values.dtype.kind not in "biuf" or not values.size:
            raise InputError(
                f"it is {values.dtype} of shape {values.shape}, but must be numbers of "
                "shape (height, width) or (height, width, channels)"
            )
        values = np.atleast_3d(values)
        n_bands, may_drop = values.shape[2], self.drops_the_rest or self.channel == "first"
        if picture.left_out and not may_drop:
            raise InputError(picture.left_out)
        if self.picks_bands:
            if max(self.bands) >= n_bands:
                raise InputError(
                    f"it has {n_bands} bands, numbered from 0, but channel is {self.channel!r}"
                )
            return values[..., self.bands], None
        has_alpha = n_bands in (2, 4) and _ends_in_transparency(values, picture.has_alpha)
        if not (may_drop or has_alpha or n_bands in (1, 3) or (n_bands == 4 and self.channel)):
            example, first = (1, "first") if n_bands == 2 else ((n_bands - 1, 1, 0), "first three")
            raise InputError(
                f"it has {n_bands} bands, and the network takes one or three; choose by number, "
                f'as in channel={example}, or set channel="first" to read the {first}'
            )
        # Grey stands for whichever colour is asked for.
        chosen = slice(self.bands[0], self.bands[-1] + 1) if n_bands > 2 else slice(1)
        return values[..., chosen], values[..., -1] if has_alpha else None

    def _scaled(self, values: NDArray[Any], picture: Picture) -> NDArray[Any]:
        """Return the values from 0 for black to 255 for white."""
        black, white = self.value_range or (0, self._white(values.dtype, picture.bits))
        if picture.no_data is not None and not black <= picture.no_data <= white:
            unmeasured = np.isnan(values) | (values == picture.no_data)
            values = np.where(unmeasured, np.float32(black), values)
        if self.value_range is None:
            if values.dtype == np.uint8 and white == 255:
                return values
            _check_values(values, white)
        elif np.isnan(values).any():
            raise InputError("it has NaN values, and its file does not mark them as no data")
        above_black = np.clip(values.astype(np.float32), black, white) - black
        return np.multiply(above_black, 255 / (white - black), dtype=np.float32)

    def _white(self, dtype: np.dtype[Any], file_bits: int | None) -> int:
        """Return the value that stands for full brightness."""
        if dtype.kind == "b":
            return 1
        if dtype == np.uint8:
            return 2 ** (file_bits or 8) - 1
        if bits := self.bit_depth or file_bits:
            return 2**bits - 1
        if dtype.kind == "f":
            return 1
        return 65535 if dtype.itemsize == 2 else 255


def _ends_in_transparency(values: NDArray[Any], is_marked: bool) -> bool:
    """Tell whether an image's last band is transparency, or holds nothing.

    A file's mark is not enough, since writers give it to any fourth band, such as a stain. Unlike
    a stain, transparency has its highest value over much of what is visible, or else it draws
    with ink of one colour.
    """
    last = values[..., -1]
    n_opaque, n_visible = int(np.count_nonzero(last == last.max())), int(np.count_nonzero(last))
    if n_opaque == last.size or not is_marked:
        return n_opaque == last.size
    return n_opaque >= _OPAQUE_SHARE * n_visible or not np.ptp(values[last != 0, :-1], axis=0).any()


def _on_a_background(pixels: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    """Lay an image over white or, where that would hide much of it, over black or grey."""
    if alpha.min() == alpha.max():
        return pixels
    opacity = (alpha / alpha.max()).astype(np.float32)[..., None]
    lost = []
    for background in _BACKGROUNDS:
        is_like = np.abs(pixels.astype(np.float32) - background) < _LEAST_CONTRAST
        lost.append(np.average(is_like.all(axis=2, keepdims=True), weights=opacity))
    background = _BACKGROUNDS[np.maximum(lost, _MOST_LOST).argmin()]
    laid = opacity * pixels + (1 - opacity) * background
    return np.rint(laid).astype(np.uint8) if pixels.dtype == np.uint8 else laid


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _check_channel(channel: Any) -> None:
    numbers = channel if isinstance(channel, list | tuple) and len(channel) == 3 else [channel]
    named = isinstance(channel, str | None) and channel in (None, "first", *_COLOURS)
    if not (named or all(is_int(number) and number >= 0 for number in numbers)):
        raise InputError(
            'channel must be None, "red", "green", "blue", "first", the number of a band from 0, '
            f"or a tuple of three numbers; got {channel!r}."
        )


def _check_range(limits: Any, bit_depth: int | None) -> None:
    if not (_is_pair(limits) and all(map(is_real, limits)) and limits[0] < limits[1]):
        raise InputError(
            f"value_range must be two rising numbers, such as (0, 10000); got {limits!r}."
        )
    if bit_depth is not None:
        raise InputError(
            f"bit_depth={bit_depth} and value_range={limits!r} both say what is white. "
            "Pass only one."
        )


def _check_values(pixels: NDArray[Any], white: float) -> None:
    lowest, highest = pixels.min(), pixels.max()
    if not 0 <= lowest <= highest <= white * (1 + _ROUNDING):
        advice = "set bit_depth to fit, such as 8 for 0 to 255, or value_range=(black, white)"
        if lowest < 0:
            advice = "set value_range=(black, white), such as (-1000, 400) for CT"
        raise InputError(
            f"its {pixels.dtype} values run from {lowest} to {highest}, outside 0 to {white}; "
            f"{advice}"
        )
