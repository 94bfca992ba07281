"""Read one image, from a file or an array, as RGB in [0, 1] at the network's size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.parameters import check_number, is_int, is_real
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.decode import decode, is_path
from skfair_sampling.vision._reading.picture import Picture

_COLOURS = {"red": slice(0, 1), "green": slice(1, 2), "blue": slice(2, 3)}
_ROUNDING = 1e-5  # how far past white, as a share of it, a float may stray
_OPAQUE_SHARE = 0.1  # at least this share of what is visible is opaque, if a band is transparency


@dataclass(frozen=True)
class Reader:
    """How images become input. The fields are parameters of `ResNet50Classifier`."""

    image_size: int
    channel: Any = None
    bit_depth: int | None = None
    value_range: Any = None
    channel_axis: int | None = None
    drops_the_rest: bool = False  # of the bands and pages, as models of releases 1.x were trained

    def __post_init__(self) -> None:
        check_number("image_size", self.image_size, 1, 8192, integer=True)
        if self.channel_axis is not None and self.channel_axis not in (0, -1):
            raise InputError(f"channel_axis must be 0, -1 or None; got {self.channel_axis!r}.")
        _check_channel(self.channel)
        if self.bit_depth is not None:
            check_number("bit_depth", self.bit_depth, 1, 32, integer=True)
        if self.value_range is not None:
            _check_range(self.value_range, self.bit_depth)

    @property
    def picks_bands(self) -> bool:
        """Whether `channel` holds numbers, and not the name of a colour."""
        return not isinstance(self.channel, str | None)

    def read(self, item: Any, row: int) -> FloatArray:
        """Return the image with one or three channels. `row` is its place in X, for errors."""
        with naming_the_image(item, row):
            return self._prepare(self._decode(item))

    def brightest_of_16_bits(self, item: Any, row: int) -> int | None:
        """Return the highest value of a 16-bit image that does not say how many bits it uses."""
        with naming_the_image(item, row):
            picture = self._decode(item)
            pixels = self._bands(picture)
        if pixels.dtype.kind not in "iu" or pixels.dtype.itemsize != 2 or picture.bits:
            return None
        return int(pixels.max(initial=0, where=pixels != picture.no_data))

    def _decode(self, item: Any) -> Picture:
        return decode(item, all_bands=self.picks_bands, channel_axis=self.channel_axis)

    def _prepare(self, picture: Picture) -> FloatArray:
        pixels = self._bands(picture)
        black, white = self.value_range or (0, self._white(pixels.dtype, picture.bits))
        if picture.no_data is not None and not black <= picture.no_data <= white:
            unmeasured = np.isnan(pixels) | (pixels == picture.no_data)
            pixels = np.where(unmeasured, np.float32(black), pixels)
        if self.value_range is None:
            _check_values(pixels, white)
        elif np.isnan(pixels).any():
            raise InputError("it has NaN values, and its file does not mark them as no data")
        else:
            pixels, white = np.clip(pixels.astype(np.float32), black, white) - black, white - black
        image = np.divide(self._resized(pixels, white), white, dtype=np.float32)
        return 1 - image if picture.white_is_zero else image

    def _bands(self, picture: Picture) -> NDArray[Any]:
        """Return the one or three bands to use, as (height, width, bands)."""
        pixels = picture.pixels
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
            raise InputError(
                f"it is {pixels.dtype} of shape {pixels.shape}, but must be numbers of "
                "shape (height, width) or (height, width, channels)"
            )
        pixels = np.atleast_3d(pixels)
        n_bands = pixels.shape[2]
        if not (self.drops_the_rest or self.channel == "first"):
            self._check_nothing_is_lost(picture, n_bands)
        if not self.picks_bands:
            # Grey stands for whichever colour is asked for.
            return pixels[..., _COLOURS.get(self.channel, slice(3)) if n_bands > 2 else slice(1)]
        if np.max(self.channel) >= n_bands:
            raise InputError(
                f"it has {n_bands} bands, numbered from 0, but channel is {self.channel!r}"
            )
        return pixels[..., np.atleast_1d(self.channel)]

    def _check_nothing_is_lost(self, picture: Picture, n_bands: int) -> None:
        """Refuse an image with pages or bands that the user has not chosen to leave out."""
        if picture.left_out:
            raise InputError(picture.left_out)
        if self.picks_bands or n_bands in (1, 3) or (n_bands == 4 and self.channel):
            return
        if n_bands in (2, 4) and _is_transparency(picture.pixels[..., -1], picture.has_alpha):
            return
        raise InputError(
            f"it has {n_bands} bands, and the network takes one or three; choose by number, as in "
            f'channel={1 if n_bands == 2 else (n_bands - 1, 1, 0)}, or set channel="first" to read '
            f"the first{'' if n_bands == 2 else ' three'}"
        )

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

    def _resized(self, pixels: NDArray[Any], white: float) -> NDArray[Any]:
        size = (self.image_size, self.image_size)
        if pixels.shape[:2] == size:
            return pixels
        kind = np.uint8 if pixels.dtype == np.uint8 and white == 255 else np.float32
        planes = (Image.fromarray(plane.astype(kind)) for plane in np.moveaxis(pixels, 2, 0))
        resized = [np.asarray(p.resize(size, Image.Resampling.BILINEAR)) for p in planes]
        return np.dstack(resized).clip(0, white)


@contextmanager
def naming_the_image(item: Any, row: int) -> Iterator[None]:
    """Add the image's name to what goes wrong in reading it."""
    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        source = repr(os.fspath(item)) if is_path(item) else f"in row {row}"
        raise InputError(
            f"Cannot use the image {source}: {error}. If the image is at fault, drop its row."
        ) from error


def _is_transparency(band: NDArray[Any], is_marked: bool) -> bool:
    """Tell whether an image's last band can be dropped.

    A file's mark is not enough, since writers give it to any fourth band, such as a stain.
    Unlike a stain, transparency has its highest value over much of what is visible.
    """
    n_opaque = int(np.count_nonzero(band == band.max()))
    return n_opaque == band.size or (
        is_marked and n_opaque >= _OPAQUE_SHARE * int(np.count_nonzero(band))
    )


def _check_channel(channel: Any) -> None:
    numbers = channel if isinstance(channel, list | tuple) and len(channel) == 3 else [channel]
    named = isinstance(channel, str | None) and channel in (None, "first", *_COLOURS)
    if not (named or all(is_int(number) and number >= 0 for number in numbers)):
        raise InputError(
            'channel must be None, "red", "green", "blue", "first", the number of a band from 0, '
            f"or a tuple of three numbers; got {channel!r}."
        )


def _check_range(limits: Any, bit_depth: int | None) -> None:
    is_pair = isinstance(limits, list | tuple) and len(limits) == 2 and all(map(is_real, limits))
    if not (is_pair and limits[0] < limits[1]):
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
        raise InputError(
            f"its {pixels.dtype} values run from {lowest} to {highest}, outside 0 to {white}; "
            "set bit_depth to fit, such as 8 for 0 to 255, or value_range=(black, white)"
        )
