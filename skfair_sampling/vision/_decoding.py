"""Turn a file, its bytes, a Pillow image or an array into pixels, losing none of their depth.

Pillow reads most formats. It would keep only eight bits of some PNG, JPEG 2000 and PPM files, so
those have decoders of their own here. tifffile reads TIFF, and pydicom reads DICOM.
"""

import io
import math
import os
import struct
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from skfair_sampling._core.factorize import is_missing
from skfair_sampling._core.messages import require
from skfair_sampling.exceptions import InputError

_FEW_BANDS = 32
_AS_THEY_ARE = ("L", "LA", "RGB", "RGBA", "I", "F")  # Pillow's modes that need no conversion
_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # a camera's JPEG has further frames too, as previews
_MAY_BE_DEEP = ("TIFF", "PNG", "JPEG2000", "PPM")
_BYTE_TO_WORD = np.uint16(257)  # takes 255 to 65,535
_PILLOW_OBJECTS = threading.Lock()  # one object may stand in several rows, and has one file
# A JPEG 2000 codestream opens with its SIZ marker, which has the first band's depth, less one.
_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42
_DICOM_PREAMBLE = 128  # bytes before the letters DICM

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # classic and BigTIFF, in both orders
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_SIGNS_OF_DAMAGE = tifffile.TiffFileError, RuntimeError, LookupError, TypeError, struct.error
_UNMARKED = ("QYX", "IYX")  # tifffile's letters for pages of which the file says nothing


@dataclass(frozen=True)
class Picture:
    """Decoded pixels, upright, and what their file says of them."""

    pixels: NDArray[Any]  # (height, width) or (height, width, bands)
    bits: int | None = None  # in a sample, where that is fewer than its type holds
    white_is_zero: bool = False
    no_data: float | None = None  # the value of a pixel that was not measured
    has_alpha: bool = False  # whether the file calls the last band transparency
    left_out: str | None = None  # words for an error, if the file holds more than these pixels


def decode(
    item: Any, *, all_bands: bool, channel_axis: int | None = None, prefers_tiff: bool = False
) -> Picture:
    """Return the pixels of one image.

    Parameters
    ----------
    item : path, bytes, Pillow image or array
        The image.
    all_bands : bool
        Whether the caller picks bands by number, so that a TIFF's pages count as bands.
    channel_axis : {0, -1} or None
        Where an array, or a TIFF that does not say, has its bands. None tells from the shape.
    prefers_tiff : bool
        Whether to read a DICOM file that also has a TIFF header as TIFF, as 2.0 did.
    """
    if is_path(item) or isinstance(item, bytes):
        with Path(item).open("rb") if is_path(item) else io.BytesIO(item) as file:
            start = file.read(_DICOM_PREAMBLE + 4)
            file.seek(0)
            as_tiff = prefers_tiff and start.startswith(_TIFF_SIGNATURES)
            if start[_DICOM_PREAMBLE:] == b"DICM" and not as_tiff:
                return _dicom(file)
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


def is_path(item: Any) -> bool:
    """Tell whether `item` names a file."""
    return isinstance(item, str | os.PathLike)


def _bands_last(pixels: Any, channel_axis: int | None) -> Any:
    """Move an array's bands to its last axis, where they are unless `channel_axis` says not."""
    if pixels.ndim != 3:
        return pixels
    seems_first = pixels.shape[0] <= 4 or _clear_band_axis(pixels.shape) == 0
    if channel_axis is None and pixels.shape[2] > 4 and seems_first:
        raise InputError(
            f"it has shape {pixels.shape}, and its channels seem to come first; set "
            "channel_axis=0 if they do, or channel_axis=-1 if they come last"
        )
    return np.moveaxis(pixels, 0, 2) if channel_axis == 0 else pixels


def _clear_band_axis(shape: tuple[int, ...]) -> int | None:
    """Return the axis of a three-dimensional shape that clearly has the bands: 0, -1 or None.

    It is the shortest, and either the image is square, or the bands are few beside its sides.
    """
    for axis, sides in ((-1, shape[:2]), (0, shape[1:])):
        are_few = shape[axis] <= min(_FEW_BANDS, min(sides) / 2)
        if shape[axis] < min(sides) and (are_few or sides[0] == sides[1]):
            return axis
    return None


def _upright(pixels: NDArray[Any], orientation: int | None) -> NDArray[Any]:
    """Turn pixels as the TIFF or Exif tag Orientation says."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def _from_file(
    file: IO[bytes], page: int | None, all_bands: bool, channel_axis: int | None
) -> Picture:
    """Decode one page of a file, or with None its main image. The content decides the format."""
    is_tiff = file.read(4) in _TIFF_SIGNATURES
    file.seek(0)
    if is_tiff:
        return _tiff(file, page, all_bands, channel_axis)
    with Image.open(file) as image:
        n_frames = getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1
        image.seek(page or 0)
        picture = _deeper_than_pillow(image, file) or _from_pillow(image)
    if page is None and n_frames > 1:
        return replace(picture, left_out=f'it has {n_frames} frames; set channel="first" for one')
    return picture


# Pillow's images


def _from_pillow(image: Image.Image) -> Picture:
    """Decode without ``convert("RGB")``, which saturates 16-bit images."""
    narrowed = _loses_depth(image)
    image = ImageOps.exif_transpose(image)
    if image.mode not in _AS_THEY_ARE and not image.mode.startswith("I;16"):
        image = image.convert("RGBA")
    pixels = np.asarray(image) * _BYTE_TO_WORD if narrowed else np.asarray(image)
    return Picture(pixels, has_alpha="A" in image.mode)


def _source_of(image: Any) -> bytes | None:
    """Return the file behind a Pillow image, if it may hold more than Pillow reads.

    Once the image is loaded, the file counts only if the user has not changed the pixels.
    """
    if image.format not in _MAY_BE_DEEP:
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
            if fresh.format in ("TIFF", "PNG") and not (
                _loses_depth(fresh) or _is_deep_tiff(fresh)
            ):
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


# Deep PNG, JPEG 2000 and PPM


def _deeper_than_pillow(image: Any, file: IO[bytes]) -> Picture | None:
    """Decode `file`, which Pillow has opened as `image`, or return None if Pillow can."""
    if image.format == "PNG" and _loses_depth(image):
        return _png(image, file)
    if image.format == "JPEG2000":
        return _jpeg_2000(image, file)
    return _ppm(image, file) if image.format == "PPM" and image.mode in ("RGB", "I") else None


def _loses_depth(image: Image.Image) -> bool:
    """Tell whether Pillow will keep only the high bytes. Loading clears the evidence."""
    return image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))


def _png(image: Image.Image, file: IO[bytes]) -> Picture:
    require("vision", "A 16-bit colour PNG", "imagecodecs")
    from imagecodecs import png_decode

    image.load()  # which names any damage in Pillow's words
    file.seek(0)
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return Picture(_upright(png_decode(file.read()), orientation), has_alpha="A" in image.mode)


def _jpeg_2000(image: Image.Image, file: IO[bytes]) -> Picture | None:
    file.seek(0)
    content = file.read()
    start = content.index(_CODESTREAM) + _DEPTH_OFFSET
    bits = (int.from_bytes(content[start : start + 1]) & 0x7F) + 1
    if bits <= 8:
        return None
    require("vision", "A deep JPEG 2000 file", "imagecodecs")
    from imagecodecs import Jpeg2kError, jpeg2k_decode

    try:
        pixels = jpeg2k_decode(content)
    except Jpeg2kError as error:
        raise InputError(f"it is a damaged JPEG 2000 file ({error})") from error
    return Picture(pixels, bits=None if bits == 16 else bits, has_alpha="A" in image.mode)


def _ppm(image: Any, file: IO[bytes]) -> Picture | None:
    decoder, _, offset, arguments = image.tile[0]
    usual_white = 255 if image.mode == "RGB" else 65535  # for which Pillow has the "raw" decoder
    white = usual_white if decoder == "raw" else arguments[-1]
    if white <= 255:
        return None
    file.seek(offset)
    shape = image.height, image.width, len(image.getbands())
    if decoder == "ppm_plain":
        values = np.array(file.read().split(), dtype=np.uint16)
    else:
        values = np.frombuffer(file.read(2 * int(np.prod(shape))), ">u2").astype(np.uint16)
    if len(values) != np.prod(shape):
        raise InputError("the file is truncated")
    pixels = values.reshape(shape)
    if white & (white + 1):  # white is not the highest value of some number of bits
        return Picture(np.rint(pixels.clip(0, white) * (65535 / white)).astype(np.uint16))
    return Picture(pixels, bits=None if white == 65535 else white.bit_length())


# DICOM


def _dicom(file: IO[bytes]) -> Picture:
    """Decode the first frame, in the units of its modality, such as Hounsfield units for CT.

    The file's own window is not applied, since it would scale each image in another way.
    """
    require("vision", "A DICOM file", "pydicom")
    from pydicom import dcmread
    from pydicom.errors import BytesLengthException, InvalidDicomError
    from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
    from pydicom.pixels.utils import pixel_array

    try:
        dataset = dcmread(file)
        stored = pixel_array(dataset, index=0)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            values, bits = apply_color_lut(stored, dataset), None
        else:
            rescaling = _dicom_rescaling(dataset)
            values, bits = apply_modality_lut(stored, rescaling), dataset.get("BitsStored")
            if table := rescaling.get("ModalityLUTSequence"):
                bits = table[0].LUTDescriptor[2]
            elif np.array_equal(values, stored):
                values = stored  # and not floats, so that eight bits stay eight bits
    except (InvalidDicomError, BytesLengthException, AttributeError, *_SIGNS_OF_DAMAGE) as error:
        raise InputError(f"it is a damaged or unsupported DICOM file ({error})") from error
    n_frames = int(dataset.get("NumberOfFrames") or 1)
    frames = (
        f'it has {n_frames} frames; set channel="first" for the first, or pass the frames of '
        "pydicom.pixels.iter_pixels(path) as arrays"
    )
    return Picture(
        values,
        bits=None if bits == 16 and values.dtype.kind != "f" else bits,
        white_is_zero=dataset.PhotometricInterpretation == "MONOCHROME1",
        left_out=frames if n_frames > 1 else None,
    )


def _dicom_rescaling(dataset: Any) -> Any:
    """Return the part of a file that has its slope and intercept. Enhanced files nest them."""
    for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        if (groups := dataset.get(name)) and "PixelValueTransformationSequence" in groups[0]:
            return groups[0].PixelValueTransformationSequence[0]
    return dataset


# TIFF


def _tiff(file: IO[bytes], page: int | None, all_bands: bool, channel_axis: int | None) -> Picture:
    """Decode one page of a TIFF file at full depth, or with None its main image.

    With `all_bands`, bands that are stored as pages, as microscopes store them, are gathered too.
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
    with Image.open(file) as image:  # which converts a palette, CMYK or another colour space
        image.seek(number)
        return replace(_from_pillow(image), left_out=left_out)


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
        _upright(pixels, page.tags.valueof("Orientation")),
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
        channel_axis = 0 if series.shape[0] == 1 else _clear_band_axis(series.shape)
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
    """Undo the multiplication of colours by alpha, which other formats do not make."""
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = pixels[..., n_colours, None] / opaque
    colours = pixels[..., :n_colours] / np.where(alpha > 0, alpha, 1)
    pixels[..., :n_colours] = np.minimum(colours, opaque)
    return pixels
