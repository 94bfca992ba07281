"""Turn a file, a Pillow image or an array into pixels, losing none of their depth."""

import io
import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from skfair_sampling._core.factorize import is_missing
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.deep import FORMATS, loses_depth, read_deep
from skfair_sampling.vision._reading.picture import Picture, clear_band_axis
from skfair_sampling.vision._reading.tiff import SIGNATURES, read_tiff

_AS_THEY_ARE = ("L", "LA", "RGB", "RGBA", "I", "F")
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # a camera's JPEG has further frames too, as previews
_BYTE_TO_WORD = np.uint16(257)  # takes 255 to 65,535
_PILLOW_OBJECTS = threading.Lock()  # one object may stand in several rows, and has one file


def is_path(item: Any) -> bool:
    """Tell whether `item` names a file."""
    return isinstance(item, str | os.PathLike)


def decode(item: Any, *, all_bands: bool, channel_axis: int | None = None) -> Picture:
    """Return the pixels of one image.

    Parameters
    ----------
    item : path, Pillow image or array
        The image.
    all_bands : bool
        Whether the caller picks bands by number, so that a TIFF's pages count as bands.
    channel_axis : {0, -1} or None
        Where an array, or a TIFF that does not say, has its bands. None tells from the shape.
    """
    if is_path(item):
        with Path(item).open("rb") as file:
            return _from_file(file, None, all_bands, channel_axis)
    if not isinstance(item, Image.Image):
        if not np.ndim(item) and is_missing(item):
            raise InputError(f"it is {item}, a missing value")
        return Picture(_bands_last(np.asarray(item), channel_axis))
    with _PILLOW_OBJECTS:
        source = _source_of(item)
        if source is None:
            return _from_loaded(item)
    return _from_file(io.BytesIO(source), item.tell() or None, all_bands, channel_axis)


def _bands_last(pixels: Any, channel_axis: int | None) -> Any:
    """Move an array's bands to its last axis, where they are unless `channel_axis` says not."""
    if pixels.ndim != 3:
        return pixels
    seems_first = pixels.shape[0] <= 4 or clear_band_axis(pixels.shape) == 0
    if channel_axis is None and pixels.shape[2] > 4 and seems_first:
        raise InputError(
            f"it has shape {pixels.shape}, and its channels seem to come first; set "
            "channel_axis=0 if they do, or channel_axis=-1 if they come last"
        )
    return np.moveaxis(pixels, 0, 2) if channel_axis == 0 else pixels


def _from_file(
    file: IO[bytes], page: int | None, all_bands: bool, channel_axis: int | None
) -> Picture:
    """Decode one page of a file, or with None its main image."""
    is_tiff = file.read(4) in SIGNATURES
    file.seek(0)
    if is_tiff:
        return read_tiff(file, page, all_bands, channel_axis, _page_by_pillow)
    with Image.open(file) as image:
        n_frames = getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1
        image.seek(page or 0)
        picture = read_deep(image, file) or _from_pillow(image)
    if page is None and n_frames > 1:
        return replace(picture, left_out=f'it has {n_frames} frames; set channel="first" for one')
    return picture


def _page_by_pillow(file: IO[bytes], page: int) -> Picture:
    with Image.open(file) as image:
        image.seek(page)
        return _from_pillow(image)


def _from_pillow(image: Image.Image) -> Picture:
    """Decode without ``convert("RGB")``, which saturates 16-bit images."""
    narrowed = loses_depth(image)
    image = ImageOps.exif_transpose(image)
    if image.mode not in _AS_THEY_ARE and not image.mode.startswith("I;16"):
        image = image.convert("RGBA")
    pixels = np.asarray(image) * _BYTE_TO_WORD if narrowed else np.asarray(image)
    return Picture(pixels, has_alpha="A" in image.mode)


def _source_of(image: Any) -> bytes | None:
    """Return the file behind a Pillow image, if it may hold more than Pillow reads.

    Once the image is loaded, the file counts only if the user has not changed the pixels.
    """
    if image.format not in ("TIFF", *FORMATS):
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
            if fresh.format in ("TIFF", "PNG") and not (loses_depth(fresh) or _is_deep_tiff(fresh)):
                return None
            if not np.array_equal(np.asarray(fresh), np.asarray(image)):
                return None
    return path.read_bytes()


def _is_deep_tiff(image: Any) -> bool:
    tags = getattr(image, "tag_v2", {})
    return max(tags.get(ExifTags.Base.BitsPerSample, (1,))) > 8


def _from_loaded(image: Any) -> Picture:
    """Take the pixels that Pillow holds, and mend what a TIFF's tags show it got wrong."""
    picture = _from_pillow(image)
    if not _is_deep_tiff(image):
        return picture
    pixels, tags, names = picture.pixels, image.tag_v2, ExifTags.Base
    if pixels.ndim == 3 and tags.get(names.PlanarConfiguration) == 2:
        raise InputError("Pillow has loaded it, and misreads planar 16-bit TIFF; pass its path")
    if pixels.dtype == np.uint8:
        return replace(picture, pixels=pixels * _BYTE_TO_WORD)
    bits = max(tags[names.BitsPerSample])
    return Picture(
        pixels,
        bits=bits if bits <= 16 else None,  # Pillow widens signed 16-bit to 32
        white_is_zero=tags.get(names.PhotometricInterpretation) == 0,
    )
