"""Decode TIFF at full depth, with any number of bands."""

import math
import struct
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.picture import Picture

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # classic and BigTIFF, in both byte orders
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SIGNS_OF_DAMAGE = tifffile.TiffFileError, RuntimeError, LookupError, TypeError, struct.error
_MOST_UNMARKED_BANDS = 32
# What each value of the tag Orientation asks: s to swap the axes, then r and c to reverse the
# rows and the columns.
_TURNS = {2: "c", 3: "rc", 4: "r", 5: "s", 6: "sc", 7: "src", 8: "sr"}


def read_tiff(file: IO[bytes], page: int, *, all_bands: bool) -> Picture | None:
    """Decode one image of a TIFF file.

    Parameters
    ----------
    file : binary file
        Open, and at its start.
    page : int
        Which page to read.
    all_bands : bool
        Whether the caller picks bands by number. Bands that are stored as pages, as
        microscopes store them, are then gathered too.

    Returns
    -------
    Picture or None
        None for a palette, CMYK or another colour space, which Pillow must convert.
    """
    try:
        with tifffile.TiffFile(file) as tiff:
            return _read(tiff, page, all_bands)
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(f"it is a damaged or unsupported TIFF file ({error})") from error


def _read(tiff: Any, number: int, all_bands: bool) -> Picture | None:
    page = tiff.pages[number]
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends, default=math.inf) > tiff.filehandle.size:
        raise InputError("the file is truncated")
    if page.photometric not in (*_GREY, PHOTOMETRIC.RGB):
        if page.bitspersample != 8 and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
            raise InputError(
                f"it is planar {page.bitspersample}-bit {PHOTOMETRIC(page.photometric).name}, "
                "which is read only as grey or RGB"
            )
        return None
    most = 2 * (Image.MAX_IMAGE_PIXELS or math.inf)  # the limit that Pillow puts on other files
    if page.imagelength * page.imagewidth > most:
        raise InputError(
            f"it has {page.imagelength:,} by {page.imagewidth:,} pixels, which is over {most:,}; "
            "cut it into tiles, or raise PIL.Image.MAX_IMAGE_PIXELS"
        )
    pixels, left_out = _bands(tiff, page, all_bands)
    packed = page.dtype.kind == "u" and page.bitspersample < 8 * page.dtype.itemsize
    return Picture(
        upright(pixels, page.tags.valueof("Orientation")),
        bits=page.bitspersample if packed else None,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=float(page.tags.valueof("GDAL_NODATA")) if "GDAL_NODATA" in page.tags else None,
        left_out=left_out,
    )


def _bands(tiff: Any, page: Any, all_bands: bool) -> tuple[NDArray[Any], str | None]:
    """Return pixels of shape (height, width, bands), and words for what is left out."""
    series = tiff.series[0]
    n_planes = series.size // page.size if page.index == 0 else 1
    if page.samplesperpixel == 1 and n_planes > 1:
        if _is_bands_last(series):
            pixels = series.asarray(maxworkers=1)
            return pixels, None if all_bands else _unused_bands(pixels.shape[2])
        if all_bands:
            return _pages_as_bands(series)
    pixels = _first_plane(page.asarray(maxworkers=1), page.axes, "S")
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        pixels = _undarkened(pixels, pixels.shape[2] - len(page.extrasamples))
    n_planes *= page.imagedepth
    if n_planes > 1:
        return pixels, (
            f"has {n_planes} pages, and only the first is read. If they are bands, choose "
            "among them by number, as in channel=1 or channel=(2, 1, 0)"
        )
    if all_bands or page.photometric == PHOTOMETRIC.RGB:
        return pixels, None
    n_bands = pixels.shape[2] - sum(sample in _ALPHA for sample in page.extrasamples)
    return pixels[..., :n_bands], _unused_bands(n_bands)


def _unused_bands(n_bands: int) -> str | None:
    if n_bands in (1, 3):
        return None
    used = "the first is read" if n_bands == 2 else "the first three are read, as RGB"
    return (
        f"has {n_bands} bands, and only {used}. Choose by number, as in channel=1 or "
        "channel=(2, 1, 0)"
    )


def _is_bands_last(series: Any) -> bool:
    """Spot an array of shape (height, width, bands) that was written as `height` pages.

    ``tifffile.imwrite`` does that, unless it is told which axis has the bands.
    """
    *sides, last = series.shape
    return series.axes == "QYX" and last < min(sides) and last <= _MOST_UNMARKED_BANDS


def _pages_as_bands(series: Any) -> tuple[NDArray[Any], str | None]:
    """Take the axis marked C for the bands, or else the last before the rows."""
    axis = "C" if "C" in series.axes else series.axes[-3]
    pixels = _first_plane(series.asarray(maxworkers=1), series.axes, axis)
    n_planes = series.size // pixels.size
    left_out = f"has {n_planes} slices or times, and only the first is read"
    return pixels, left_out if n_planes > 1 else None


def _first_plane(array: NDArray[Any], axes: str, band_axis: str) -> NDArray[Any]:
    """Return (rows, columns, bands) of `array`, whose axes have tifffile's letters."""
    if band_axis not in axes:
        array, axes = array[..., None], axes + band_axis
    array = np.moveaxis(array, [axes.rindex(letter) for letter in f"YX{band_axis}"], [-3, -2, -1])
    return array[(0,) * (array.ndim - 3)]


def _undarkened(pixels: NDArray[Any], n_colours: int) -> NDArray[Any]:
    """Undo the multiplication of colours by alpha, so that alpha is ignored as elsewhere."""
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = pixels[..., n_colours, None] / opaque
    colours = pixels[..., :n_colours] / np.where(alpha > 0, alpha, 1)
    pixels[..., :n_colours] = np.minimum(colours, opaque)
    return pixels


def upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """Turn pixels as the TIFF or Exif tag Orientation says."""
    turn = _TURNS.get(orientation or 1, "")
    if "s" in turn:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if "r" in turn else 1, :: -1 if "c" in turn else 1]
