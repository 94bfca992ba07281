import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from skfair_sampling.vision._images import Images, Reader

RAMP = np.linspace(0, 1, 64).reshape(8, 8)
GREY = Image.fromarray(np.rint(255 * RAMP).astype(np.uint8))


def read(item, size=8, **options):
    """Return what the network is shown, as RGB from 0 to 1."""
    (pixels,) = Images([item], np.arange(1), Reader(size, **options)).stream()
    return np.broadcast_to(pixels / 255, (*pixels.shape[:2], 3))


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [(mode, suffix) for mode in ("L", "LA", "RGB", "RGBA", "P") for suffix in ("png", "tiff")]
    + [("L", "jpg"), ("RGB", "jpg"), ("CMYK", "jpg")],
)
def test_every_mode_gives_the_same_grey(tmp_path, mode, suffix):
    GREY.convert(mode).save(
        tmp_path / f"a.{suffix}", **({"quality": 100} if suffix == "jpg" else {})
    )
    assert_allclose(read(tmp_path / f"a.{suffix}"), np.dstack([RAMP] * 3), atol=0.01)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize(("bits", "bit_depth"), [(16, None), (12, 12)])
def test_deep_images_are_scaled_and_not_saturated(tmp_path, suffix, bits, bit_depth):
    Image.fromarray((RAMP * (2**bits - 1)).astype(np.uint16)).save(tmp_path / f"a.{suffix}")
    assert_allclose(read(tmp_path / f"a.{suffix}", bit_depth=bit_depth)[..., 0], RAMP, atol=1e-3)
    assert read(tmp_path / f"a.{suffix}", 5, bit_depth=bit_depth).mean() == pytest.approx(
        0.5, abs=0.01
    )


@pytest.mark.parametrize("bits", [16, 12])
def test_16_bit_colour_follows_the_bit_depth(tmp_path, bits):
    pixels = (np.dstack([RAMP] * 3) * (2**bits - 1)).astype(">u2")
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels)),
        b"IEND",
    ]
    body = b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    assert_allclose(read(tmp_path / "a.png", bit_depth=bits)[..., 1], RAMP, atol=2.0 ** (1 - bits))


@pytest.mark.parametrize(
    "array", [RAMP, RAMP[..., None], np.asarray(GREY), np.asarray(GREY, int), GREY]
)
def test_arrays_are_read_like_files(array):
    assert_allclose(read(array), np.dstack([RAMP] * 3), atol=0.01)


def test_one_channel_is_shown_as_grey():
    colour = np.dstack([0 * RAMP, RAMP, 1 - RAMP])
    for image in (colour, RAMP):
        assert_allclose(read(image, channel="green"), np.dstack([RAMP] * 3), atol=1e-6)


def test_resizing_equals_pillows():
    image = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(21, 13, 3), dtype=np.uint8)
    )
    assert_allclose(255 * read(image), image.resize((8, 8), Image.Resampling.BILINEAR), atol=1e-4)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (255 * RAMP, "row 0.*set bit_depth"),
        (RAMP * np.nan, "nan"),
        (np.zeros((3, 8, 8)), r"shape \(3, 8, 8\)"),
    ],
)
def test_values_that_are_no_image_are_named(array, message):
    with pytest.raises(ValueError, match=message):
        read(array)


def test_only_a_few_batches_are_read_ahead():
    seen = []

    class Endless:
        def __getitem__(self, row):
            seen.append(row)
            return RAMP

    stream = Images(Endless(), np.arange(100_000), Reader(8)).stream(ahead=32)
    next(stream)
    stream.close()
    assert 2 <= len(seen) < 200
