import io
import struct
import zlib

import datasets
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw

from skfair_sampling import FairerCoverageSampler
from skfair_sampling.vision import ResNet50Classifier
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


def test_a_rectangle_is_height_by_width():
    expected = np.asarray(GREY.resize((6, 4), Image.Resampling.BILINEAR)) / 255
    assert_allclose(read(GREY, (4, 6))[..., 0], expected)


def drawings(ink, mode="RGBA"):
    """Squares and circles on a clear ground of the ink's own colour, as encoded files."""
    for number in range(20):
        alpha, file = Image.new("L", (48, 48)), io.BytesIO()
        pen = ImageDraw.Draw(alpha)
        shape = pen.ellipse if number % 2 else pen.rectangle
        shape((number // 2, 4, 36, 40), outline=255, width=3)
        image = Image.new("RGB", alpha.size, ink)
        image.putalpha(alpha)
        image.convert(mode).save(file, "png")
        yield file.getvalue()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "ground"), [("black", 1), ("grey", 1), ("white", 0)])
def test_any_ink_stays_visible_on_a_clear_ground(ink, ground, mode):
    content = next(drawings(ink, mode))
    with Image.open(io.BytesIO(content)) as image:
        below = Image.new("RGBA", image.size, "white" if ground else "black")
        expected = np.asarray(Image.alpha_composite(below, image.convert("RGBA")))[..., :3] / 255
    assert np.ptp(expected) > 0.45
    for channel in (None, "first", "green"):
        assert_allclose(read(content, 48, channel=channel), expected)


def test_black_and_white_ink_together_get_a_grey_ground():
    pixels = np.zeros((8, 8, 2), np.uint8)
    pixels[0], pixels[1] = (0, 255), (255, 255)
    assert_allclose(255 * read(Image.fromarray(pixels))[:3, 0, 0], [0, 255, 128])


def test_soft_strokes_of_one_ink_are_transparency_and_no_stain():
    pixels = np.dstack([np.zeros((8, 8, 3), np.uint8), GREY])
    assert_allclose(read(Image.fromarray(pixels))[..., 0], 1 - RAMP, atol=0.01)


def test_drawings_on_a_clear_ground_are_told_apart(imagenet):
    X, y = list(drawings("black")), np.arange(20) % 2
    model = ResNet50Classifier(image_size=32, fine_tune=False, random_state=0)
    assert model.fit(X[:14], y[:14]).score(X, y) >= 0.9


def test_bytes_and_hugging_faces_images_read_as_their_files(frozen, colours, paths):
    files, contents = list(map(str, paths)), [path.read_bytes() for path in paths]
    dataset = datasets.Dataset.from_dict({"image": files}).cast_column("image", datasets.Image())
    model = frozen().fit(files, colours[1])
    expected = model.predict_proba(files)
    for X in (
        contents,
        list(map(bytearray, contents)),
        pd.Series(contents),
        [{"bytes": content, "path": "gone.png"} for content in contents],
        [{"bytes": None, "path": file} for file in files],
        dataset,
        dataset["image"],
    ):
        assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    with pytest.raises(ValueError, match="in row 1: cannot identify"):
        model.predict([contents[0], b"no image"])
    with pytest.raises(FileNotFoundError, match="gone.png"):
        model.predict([{"bytes": None, "path": "gone.png"}])


def test_a_sampler_returns_a_lazy_view_of_a_lazy_data_set(frozen, colours):
    class Photos:
        def __len__(self):
            return 80

        def __getitem__(self, row):
            reads.append(row)
            return colours[0][row]

    reads, sampler = [], FairerCoverageSampler(50, random_state=0)
    chosen, y = sampler.fit_resample(Photos(), colours[1])
    assert (len(chosen), len(chosen[10:30])) == (50, 20)
    assert len(reads) <= 1
    assert_allclose(list(chosen), colours[0][sampler.sample_indices_])
    assert {type(row) for row in reads} == {int}
    assert frozen().fit(chosen, y).score(Photos(), colours[1]) > 0.9
