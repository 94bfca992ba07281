"""Read one image, from a file or an array, as RGB in [0, 1] at the network's size."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.parameters import check_choice, check_number

_CHANNELS = {None: slice(0, 3), "red": slice(0, 1), "green": slice(1, 2), "blue": slice(2, 3)}
_AS_THEY_ARE = ("L", "LA", "RGB", "RGBA", "I", "F")


def is_path(item: Any) -> bool:
    """Tell whether `item` names a file."""
    return isinstance(item, str | os.PathLike)


@dataclass(frozen=True)
class Reader:
    """How images become input."""

    image_size: int
    channel: str | None
    bit_depth: int | None

    def __post_init__(self) -> None:
        check_number("image_size", self.image_size, 1, 8192, integer=True)
        check_choice("channel", self.channel, _CHANNELS)
        if self.bit_depth is not None:
            check_number("bit_depth", self.bit_depth, 1, 32, integer=True)

    def read(self, item: Any, row: int) -> FloatArray:
        """Return the image with one or three channels. An error names its source."""
        try:
            if is_path(item):
                with Image.open(item) as image:
                    return self._prepare(_pixels(image))
            is_image = isinstance(item, Image.Image)
            return self._prepare(_pixels(item) if is_image else np.asarray(item))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            source = repr(os.fspath(item)) if is_path(item) else f"in row {row}"
            raise ValueError(
                f"Cannot use the image {source}: {error}. Fix it, or drop its row."
            ) from error

    def _prepare(self, pixels: NDArray[Any]) -> FloatArray:
        if pixels.ndim == 2:
            pixels = pixels[..., None]
        if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.dtype.kind not in "biuf":
            raise ValueError(
                f"it is {pixels.dtype} of shape {pixels.shape}, but must be numbers of "
                "shape (height, width) or (height, width, 1 to 4 channels)"
            )
        # A second or a fourth channel is alpha. Grey stands for whichever is asked for.
        pixels = pixels[..., _CHANNELS[self.channel] if pixels.shape[2] > 2 else slice(1)]
        white = self._white(pixels)
        size = (self.image_size, self.image_size)
        if pixels.shape[:2] != size:
            kind = np.uint8 if pixels.dtype == np.uint8 else np.float32
            planes = (Image.fromarray(p.astype(kind)) for p in np.moveaxis(pixels, 2, 0))
            pixels = np.dstack(
                [np.asarray(p.resize(size, Image.Resampling.BILINEAR)) for p in planes]
            )
        return np.divide(pixels, white, dtype=np.float32)

    def _white(self, pixels: NDArray[Any]) -> int:
        """Return the value that stands for full brightness."""
        if pixels.dtype == np.uint8:
            return 255
        white = 1
        if self.bit_depth is not None and pixels.dtype != bool:
            white = 2**self.bit_depth - 1
        elif pixels.dtype.kind in "iu":
            white = 65535 if pixels.dtype.itemsize == 2 else 255
        if not 0 <= pixels.min() <= pixels.max() <= white * (1 + 1e-5):
            raise ValueError(
                f"its {pixels.dtype} values run from {pixels.min()} to {pixels.max()}, "
                f"outside 0 to {white}; set bit_depth to fit, such as 8 for 0 to 255"
            )
        return white


def _pixels(image: Image.Image) -> NDArray[Any]:
    """Decode without ``convert("RGB")``, which saturates 16-bit images."""
    # Pillow keeps only the high byte of 16-bit colour. Widen it, so bit_depth applies.
    narrowed = image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))
    image = ImageOps.exif_transpose(image)
    if image.mode not in _AS_THEY_ARE and not image.mode.startswith("I;16"):
        image = image.convert("RGBA")
    return np.asarray(image) * np.uint16(257) if narrowed else np.asarray(image)
