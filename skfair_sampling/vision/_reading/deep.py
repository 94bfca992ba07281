"""Decode the PNG, JPEG 2000 and PPM files of which Pillow would keep only eight bits."""

from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from skfair_sampling._core.messages import require
from skfair_sampling.exceptions import InputError
from skfair_sampling.vision._reading.picture import Picture, upright

FORMATS = ("PNG", "JPEG2000", "PPM")
# A JPEG 2000 codestream opens with its SIZ marker, which has the first band's depth, less one.
_CODESTREAM, _DEPTH_OFFSET = b"\xff\x4f\xff\x51", 42


def loses_depth(image: Image.Image) -> bool:
    """Tell whether Pillow will keep only the high bytes. Loading clears the evidence."""
    return image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))


def read_deep(image: Any, file: IO[bytes]) -> Picture | None:
    """Decode `file`, which Pillow has opened as `image`, or return None if Pillow can."""
    if image.format == "PNG" and loses_depth(image):
        return _png(image, file)
    if image.format == "JPEG2000":
        return _jpeg_2000(image, file)
    return _ppm(image, file) if image.format == "PPM" and image.mode in ("RGB", "I") else None


def _png(image: Image.Image, file: IO[bytes]) -> Picture:
    require("vision", "A 16-bit colour PNG", "imagecodecs")
    from imagecodecs import png_decode

    image.load()  # which names any damage in Pillow's words
    file.seek(0)
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    return Picture(upright(png_decode(file.read()), orientation), has_alpha="A" in image.mode)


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
