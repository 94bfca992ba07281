"""Turn a file, a Pillow image or an array into pixels, losing none of their depth."""

import io
import os
import threading
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from skfair_sampling._core.extras import require
from skfair_sampling._core.inputs.factorize import is_missing
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.picture import Picture
from skfair_sampling.vision._reading.tiff import SIGNATURES, read_tiff, upright

_AS_THEY_ARE = ("L", "LA", "RGB", "RGBA", "I", "F")
_BYTE_TO_WORD = np.uint16(257)  # takes 255 to 65,535
_PILLOW_OBJECTS = threading.Lock()  # one object may stand in several rows, and has one file


def is_path(item: Any) -> bool:
    """Tell whether `item` names a file."""
    return isinstance(item, str | os.PathLike)


def decode(item: Any, *, all_bands: bool) -> Picture:
    """Return the pixels of a path, a Pillow image or an array.

    `all_bands` says that the caller picks bands by number, and so needs no advice on them.
    """
    if is_path(item):
        with Path(item).open("rb") as file:
            return _from_file(file, 0, all_bands)
    if not isinstance(item, Image.Image):
        if not np.ndim(item) and is_missing(item):
            raise InputError(f"it is {item}, a missing value")
        return Picture(_checked_array(np.asarray(item), all_bands))
    with _PILLOW_OBJECTS:
        source = _source_of(item)
        if source is None:
            return _from_loaded(item)
    return _from_file(io.BytesIO(source), item.tell(), all_bands)


def _checked_array(pixels: Any, all_bands: bool) -> Any:
    """Refuse more than four channels, unless the user picks among them and they come last."""
    if pixels.ndim == 3 and pixels.shape[2] > 4 and (pixels.shape[0] <= 4 or not all_bands):
        raise InputError(
            f"it has shape {pixels.shape}, which is {pixels.shape[2]} channels; put channels "
            "last, and of more than four choose by number, as in channel=(2, 1, 0)"
        )
    return pixels


def _from_file(file: IO[bytes], page: int, all_bands: bool) -> Picture:
    is_tiff = file.read(4) in SIGNATURES
    file.seek(0)
    if is_tiff and (picture := read_tiff(file, page, all_bands=all_bands)):
        return picture
    with Image.open(file) as image:
        image.seek(page)
        if image.format == "PNG" and _loses_depth(image):
            return _deep_png(image, file)
        return _from_pillow(image)


def _loses_depth(image: Image.Image) -> bool:
    """Tell whether Pillow will keep only the high bytes. Loading clears the evidence."""
    return image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))


def _deep_png(image: Image.Image, file: IO[bytes]) -> Picture:
    require("vision", "A 16-bit colour PNG", "imagecodecs")
    from imagecodecs import png_decode

    image.load()  # which names any damage in Pillow's words
    file.seek(0)
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return Picture(upright(png_decode(file.read()), orientation))


def _from_pillow(image: Image.Image) -> Picture:
    """Decode without ``convert("RGB")``, which saturates 16-bit images."""
    narrowed = _loses_depth(image)
    image = ImageOps.exif_transpose(image)
    if image.mode not in _AS_THEY_ARE and not image.mode.startswith("I;16"):
        image = image.convert("RGBA")
    return Picture(np.asarray(image) * _BYTE_TO_WORD if narrowed else np.asarray(image))


def _source_of(image: Any) -> bytes | None:
    """Return the TIFF or PNG file behind a Pillow image, if it is the better source.

    It is while the image is not loaded. After that, it is only if Pillow may have misread
    the file, and the user has not changed the pixels since.
    """
    if image.format not in ("TIFF", "PNG"):
        return None
    unloaded = bool(getattr(image, "tile", None))
    if unloaded and image.fp is not None:
        position = image.fp.tell()
        image.fp.seek(0)
        source = image.fp.read()
        image.fp.seek(position)
        return source
    path = Path(os.fsdecode(getattr(image, "filename", "")))
    if not path.is_file():
        return None
    if not unloaded:
        with Image.open(path) as fresh:
            fresh.seek(image.tell())
            if not (_loses_depth(fresh) or _is_deep_tiff(fresh)):
                return None
            if not np.array_equal(np.asarray(fresh), np.asarray(image)):
                return None
    return path.read_bytes()


def _is_deep_tiff(image: Any) -> bool:
    tags = getattr(image, "tag_v2", {})
    return max(tags.get(ExifTags.Base.BitsPerSample, (1,))) > 8


def _from_loaded(image: Any) -> Picture:
    """Take the pixels that Pillow holds, and mend what a TIFF's tags show it got wrong."""
    pixels = _from_pillow(image).pixels
    if not _is_deep_tiff(image):
        return Picture(pixels)
    tags, names = image.tag_v2, ExifTags.Base
    if pixels.ndim == 3 and tags.get(names.PlanarConfiguration) == 2:
        raise InputError("Pillow has loaded it, and misreads planar 16-bit TIFF; pass its path")
    if pixels.dtype == np.uint8:
        return Picture(pixels * _BYTE_TO_WORD)
    bits = max(tags[names.BitsPerSample])
    return Picture(
        pixels,
        bits=bits if bits <= 16 else None,  # Pillow widens signed 16-bit to 32
        white_is_zero=tags.get(names.PhotometricInterpretation) == 0,
    )
