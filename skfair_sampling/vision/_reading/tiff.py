"""Decode TIFF at full depth, with any number of bands."""

import math
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.picture import Picture, clear_band_axis, upright

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # classic and BigTIFF, in both byte orders
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SIGNS_OF_DAMAGE = tifffile.TiffFileError, RuntimeError, LookupError, TypeError, struct.error
_UNMARKED = ("QYX", "IYX")  # tifffile's letters for pages of which the file says nothing


def read_tiff(
    file: IO[bytes],
    page: int | None,
    all_bands: bool,
    channel_axis: int | None,
    convert: Callable[[IO[bytes], int], Picture],
) -> Picture:
    """Decode one image of a TIFF file.

    Parameters
    ----------
    file : binary file
        Open, and at its start.
    page : int or None
        The one page to read, or None for the main image.
    all_bands : bool
        Whether the caller picks bands by number. Bands that are stored as pages, as
        microscopes store them, are then gathered too.
    channel_axis : {0, -1} or None
        Where the bands are, if the file does not say. None tells from the shape.
    convert : callable
        Reads a page of the file that has a palette, CMYK or another colour space.
    """
    try:
        with tifffile.TiffFile(file) as tiff:
            series = _full_size_series(tiff) if page is None else []
            first: Any = series[0].keyframe if series else tiff.pages[page or 0]
            _check_page(first, tiff.filehandle.size)
            if first.photometric in (*_GREY, PHOTOMETRIC.RGB):
                return _described(first, *_bands(first, series, all_bands, channel_axis))
            number, left_out = first.index, _unread_pages(first, series)
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(f"it is a damaged or unsupported TIFF file ({error})") from error
    return replace(convert(file, number), left_out=left_out)


def _full_size_series(tiff: Any) -> list[Any]:
    """Return the file's series of pages, without masks, thumbnails and overviews."""
    images = [series for series in tiff.series if not series.keyframe.is_mask]
    images = [series for series in images if not series.keyframe.is_reduced] or images
    widest = max((series.keyframe.imagewidth for series in images), default=0)
    are_previews = [2 * series.keyframe.imagewidth <= widest for series in images]
    return [
        series for series, is_preview in zip(images, are_previews, strict=True) if not is_preview
    ]


def _check_page(page: Any, file_size: int) -> None:
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends, default=math.inf) > file_size:
        raise InputError("the file is truncated")
    is_deep_planar = page.bitspersample != 8 and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE
    if is_deep_planar and page.photometric not in (*_GREY, PHOTOMETRIC.RGB):
        raise InputError(
            f"it is planar {page.bitspersample}-bit {PHOTOMETRIC(page.photometric).name}, "
            "which is read only as grey or RGB"
        )
    most = 2 * (Image.MAX_IMAGE_PIXELS or math.inf)  # the limit that Pillow puts on other files
    if page.imagelength * page.imagewidth > most:
        raise InputError(
            f"it has {page.imagelength:,} by {page.imagewidth:,} pixels, which is over {most:,}; "
            "cut it into tiles, or raise PIL.Image.MAX_IMAGE_PIXELS"
        )


def _described(page: Any, pixels: NDArray[Any], left_out: str | None) -> Picture:
    """Add what the page's tags say of its pixels."""
    packed = page.dtype.kind == "u" and page.bitspersample < 8 * page.dtype.itemsize
    return Picture(
        upright(pixels, page.tags.valueof("Orientation")),
        bits=page.bitspersample if packed else None,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
        no_data=float(page.tags.valueof("GDAL_NODATA")) if "GDAL_NODATA" in page.tags else None,
        has_alpha=any(sample in _ALPHA for sample in page.extrasamples[-1:]),
        left_out=left_out,
    )


def _bands(
    page: Any, series: list[Any], all_bands: bool, channel_axis: int | None
) -> tuple[NDArray[Any], str | None]:
    """Return pixels of shape (height, width, bands), and words for what is left out.

    `series` are the file's series of pages, and `page` is the first page of the first.
    """
    if page.samplesperpixel == 1 and series:
        main = series[0]
        if len(series) == 1 and main.axes in _UNMARKED and _is_bands_last(main, channel_axis):
            return main.asarray(maxworkers=1), None
        if all_bands and len(series) > 1 and all(part.shape == page.shape for part in series):
            return np.dstack([part.asarray(maxworkers=1) for part in series]), None
        if all_bands and main.size > page.size:
            axis = "C" if "C" in main.axes else main.axes[-3]
            pixels = _first_plane(main.asarray(maxworkers=1), main.axes, axis)
            n_slices = math.ceil(sum(part.size for part in series) / pixels.size)
            slices = f"it has {n_slices} slices or times; pass one, or a projection, as an array"
            return pixels, slices if n_slices > 1 else None
    pixels = _first_plane(page.asarray(maxworkers=1), page.axes, "S")
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        pixels = _undarkened(pixels, pixels.shape[2] - len(page.extrasamples))
    return pixels, _unread_pages(page, series)


def _unread_pages(page: Any, series: list[Any]) -> str | None:
    """Return words for an error, if `page` is not all that `series` hold."""
    n_pages = page.imagedepth * (sum(part.size // part.keyframe.size for part in series) or 1)
    if n_pages == 1:
        return None
    words = f'it has {n_pages} pages; set channel="first" to read only the first'
    if page.samplesperpixel == 1 and page.photometric in _GREY:
        return f"{words}, or choose among them as bands, as in channel=1 or channel=(2, 1, 0)"
    return words


def _is_bands_last(series: Any, channel_axis: int | None) -> bool:
    """Tell whether an array of shape (height, width, bands) was written as `height` pages.

    ``tifffile.imwrite`` does that, unless it is told which axis has the bands.
    """
    if channel_axis is None:
        channel_axis = 0 if series.shape[0] == 1 else clear_band_axis(series.shape)
    if channel_axis is None:
        raise InputError(
            f"it has shape {series.shape}, and does not say which axis has the bands; set "
            "channel_axis=0 if they come first, or channel_axis=-1 if they come last"
        )
    return channel_axis == -1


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
