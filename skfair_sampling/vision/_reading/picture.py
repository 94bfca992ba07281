"""An image as its file holds it, before bands are chosen and values are scaled."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Picture:
    """Decoded pixels, upright, and what their file says of them."""

    pixels: NDArray[Any]  # (height, width) or (height, width, bands)
    bits: int | None = None  # in a sample, where that is fewer than its type holds
    white_is_zero: bool = False
    no_data: float | None = None  # the value of a pixel that was not measured
    left_out: str | None = None  # words for a warning, if the user may miss some part
