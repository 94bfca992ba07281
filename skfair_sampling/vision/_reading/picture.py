"""An image as its file holds it, before bands are chosen and values are scaled."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

_FEW_BANDS = 32


@dataclass(frozen=True)
class Picture:
    """Decoded pixels, upright, and what their file says of them."""

    pixels: NDArray[Any]  # (height, width) or (height, width, bands)
    bits: int | None = None  # in a sample, where that is fewer than its type holds
    white_is_zero: bool = False
    no_data: float | None = None  # the value of a pixel that was not measured
    has_alpha: bool = False  # whether the file calls the last band transparency
    left_out: str | None = None  # words for an error, if the file holds more than these pixels


def clear_band_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis of a three-dimensional shape that clearly has the bands: 0, -1 or None.

    It is the shortest, and either the image is square, or the bands are few beside its sides.
    """
    for axis, sides in ((-1, shape[:2]), (0, shape[1:])):
        are_few = shape[axis] <= min(_FEW_BANDS, min(sides) / 2)
        if shape[axis] < min(sides) and (are_few or sides[0] == sides[1]):
            return axis
    return None


def upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """Turn pixels as the TIFF or Exif tag Orientation says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels
