"""Every form of TIFF, and 16-bit PNG, as GDAL writes them. It shares no code with our reader."""

import io
import itertools

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from skfair_sampling.vision._reading.images import Reader
from skfair_sampling.vision._reading.stream import Images, in_order

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SIDE = 40
BANDS = np.random.default_rng(0).random((SIDE, SIDE, 13))
RGB, GREY = BANDS[..., :3], BANDS[..., :1]
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}


def read(item, size=SIDE, **options):
    return next(in_order(Images([item], np.arange(1), Reader(size, **options), 1)))[0]


def assert_shows(image, expected, atol=1e-6):
    assert_allclose(image, np.broadcast_to(expected, image.shape), atol=atol, rtol=0)


def whole(values, white=65535, dtype="uint16"):
    return np.rint(values * white).astype(dtype)


@pytest.fixture
def write(tmp_path):
    names = itertools.count()

    def write(pixels, driver="GTiff", **options):
        path = tmp_path / f"{next(names)}.image"  # the content decides, not the suffix
        shape = dict(zip(("height", "width", "count"), pixels.shape, strict=True))
        with rasterio.open(path, "w", driver, dtype=pixels.dtype, **shape, **options) as file:
            file.write(np.moveaxis(pixels, 2, 0))
        return path

    return write


@pytest.mark.parametrize("dtype", WHITE)
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb"},
        {"photometric": "minisblack", "compress": "packbits"},
        {"photometric": "rgb", "compress": "lzw", "endianness": "big"},
        {"compress": "zstd", "bigtiff": "yes"},
        {"compress": "deflate", "predictor": 2, "tiled": True, "blockxsize": 16, "blockysize": 16},
    ],
    ids=str,
)
def test_colour_is_read_at_full_depth(write, dtype, interleave, options):
    white = WHITE[dtype]
    pixels = RGB.astype(dtype) if white == 1 else whole(RGB, white, dtype)
    assert_shows(read(write(pixels, interleave=interleave, **options)), pixels / white)


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 12, 16])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_grey_follows_the_files_depth_and_polarity(write, bits, photometric):
    white = 2**bits - 1
    pixels = whole(GREY, white, "uint8" if bits <= 8 else "uint16")
    path = write(pixels, nbits=bits, photometric=photometric)
    expected = pixels / white if photometric == "minisblack" else 1 - pixels / white
    assert_shows(read(path), expected)
    assert read(path, 10).mean() == pytest.approx(expected.mean(), abs=0.01)


def test_white_is_zero_with_a_12_bit_camera(write):
    path = write(whole(GREY, 4095), photometric="miniswhite")
    assert_shows(read(path, bit_depth=12), 1 - GREY, 1 / 4095)


def test_signed_files_are_scaled_as_signed_arrays_are(write):
    for top in (200, 32767):
        pixels = whole(GREY, top, "int16")
        assert_shows(read(write(pixels)), pixels / 65535)
        assert_array_equal(read(write(pixels)), read(pixels))


def test_a_value_range_sets_black_and_white(write):
    pixels = whole(GREY - 0.5, 4000, "int16")
    with pytest.raises(ValueError, match="from -.*value_range"):
        read(write(pixels))
    assert_shows(read(write(pixels), value_range=(-1000, 400)), ((pixels + 1000) / 1400).clip(0, 1))


@pytest.mark.parametrize(("dtype", "no_data"), [("float32", np.nan), ("int16", -9999)])
def test_unmeasured_pixels_are_black(write, dtype, no_data):
    pixels = np.where(GREY < 0.2, no_data, 1).astype(dtype)
    assert_shows(read(write(pixels, nodata=no_data), value_range=(0, 1)), GREY >= 0.2)
    assert_shows(read(write(pixels, nodata=no_data), bit_depth=1), GREY >= 0.2)


def test_nan_is_refused_where_the_file_does_not_declare_it(write):
    with pytest.raises(ValueError, match="NaN"):
        read(write(GREY * np.nan), value_range=(0, 1))


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("n_bands", [2, 4, 13])
def test_bands_are_chosen_by_number_or_with_a_warning(write, interleave, n_bands):
    bands = BANDS[..., :n_bands].astype("float32")
    path, last = write(bands, interleave=interleave), n_bands - 1
    for item in (path, bands):
        assert_shows(read(item, channel=last), bands[..., [last]])
        assert_shows(read(item, channel=(last, 0, 1)), bands[..., [last, 0, 1]])
    with pytest.warns(UserWarning, match=f"0.image' has {n_bands} bands.*channel=") as caught:
        assert_shows(read(path), GREY if n_bands == 2 else RGB)
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match=f"{n_bands} bands, numbered from 0"):
        read(path, channel=n_bands)


@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
@pytest.mark.parametrize("n_bands", [2, 4])
def test_16_bit_alpha_is_ignored(write, driver, n_bands):
    options = {"alpha": "yes", "photometric": "rgb" if n_bands == 4 else "minisblack"}
    path = write(whole(BANDS[..., :n_bands]), driver, **(options if driver == "GTiff" else {}))
    assert_shows(read(path), BANDS[..., : n_bands - 1], 1e-5)


def test_premultiplied_alpha_is_ignored_too(write):
    pixels = whole(np.dstack([RGB / 2, 0 * GREY + 0.5]))
    assert_shows(read(write(pixels, photometric="rgb", alpha="premultiplied")), RGB, 1e-4)


def test_jpeg_inside_a_tiff(write):
    smooth = np.broadcast_to([0.8, 0.4, 0.1], RGB.shape)
    for photometric in ("ycbcr", "rgb"):
        path = write(whole(smooth, 255, "uint8"), compress="jpeg", photometric=photometric)
        assert_shows(read(path), smooth, 0.01)


def test_overviews_are_not_taken_for_pages(write):
    path = write(whole(RGB))
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    assert_shows(read(path), RGB, 1e-5)


def test_pages_are_bands_only_when_they_are_asked_for(tmp_path):
    path, pages = tmp_path / "a.tif", [Image.fromarray(whole(BANDS[..., i])) for i in range(5)]
    pages[0].save(path, save_all=True, append_images=pages[1:])
    with pytest.warns(UserWarning, match="5 pages, and only the first"):
        assert_shows(read(path), GREY, 1e-5)
    assert_shows(read(path, channel=(4, 2, 0)), BANDS[..., [4, 2, 0]], 1e-5)
    with Image.open(path) as image:
        image.seek(3)
        assert_shows(read(image), BANDS[..., [3]], 1e-5)


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_a_microscopes_stack_gives_the_channels_of_its_first_slice(tmp_path, flavour):
    stack = np.moveaxis(whole(BANDS[..., :10]), 2, 0).reshape(2, 5, SIDE, SIDE)
    tifffile.imwrite(tmp_path / "a.tif", stack, metadata={"axes": "ZCYX"}, **{flavour: True})
    with pytest.warns(UserWarning, match="2 slices"):
        assert_shows(read(tmp_path / "a.tif", channel=4), BANDS[..., [4]], 1e-5)


def test_bands_last_as_tifffile_writes_them_unasked(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BANDS, photometric="minisblack")
    assert_shows(read(tmp_path / "a.tif", channel=(12, 1, 0)), BANDS[..., [12, 1, 0]])
    with pytest.warns(UserWarning, match="13 bands"):
        assert_shows(read(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_as_pillow_reads_it(tmp_path, orientation):
    image = Image.fromarray(whole(RGB, 255, "uint8"))
    image.getexif()[274] = orientation
    image.save(tmp_path / "a.tif", exif=image.getexif())
    assert_shows(read(tmp_path / "a.tif"), np.asarray(ImageOps.exif_transpose(image)) / 255)


FORMS = {
    "png": (whole(RGB, 4095), {"driver": "PNG"}),
    "rgb": (whole(RGB, 4095), {"photometric": "rgb"}),
    "planar": (whole(RGB, 4095), {"photometric": "rgb", "interleave": "band"}),
    "white is zero": (whole(GREY, 4095), {"photometric": "miniswhite"}),
    "signed": (whole(GREY, 200, "int16"), {}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bit_depth", [None, 12])
def test_a_pillow_object_reads_as_its_file_every_time(write, form, bit_depth):
    path = write(FORMS[form][0], **FORMS[form][1])
    expected = read(path, bit_depth=bit_depth)
    with Image.open(path) as named, Image.open(io.BytesIO(path.read_bytes())) as nameless:
        for image in (named, named, nameless, nameless):
            assert_array_equal(read(image, bit_depth=bit_depth), expected)
        named.load()
        assert_array_equal(read(named, bit_depth=bit_depth), expected)


@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_pillow_object_without_its_file_is_mended_or_refused(write, form):
    path = write(FORMS[form][0], **FORMS[form][1])
    image = Image.open(io.BytesIO(path.read_bytes()))
    image.load()
    if form == "planar":
        with pytest.raises(ValueError, match="planar.*pass its path"):
            read(image)
    else:
        assert_shows(read(image), read(path), 1 / 255 if image.mode == "RGB" else 1e-6)


def test_a_pillow_object_that_was_painted_on_is_read_as_painted(write):
    with Image.open(write(whole(RGB), "PNG")) as image:
        image.paste((255, 0, 0), (0, 0, SIDE, SIDE))
        assert_shows(read(image), [1, 0, 0])


@pytest.mark.parametrize("options", [{}, {"compress": "lzw"}, {"driver": "PNG"}], ids=str)
def test_a_file_that_is_cut_short_is_named(write, options):
    path = write(whole(RGB), **options)
    content = path.read_bytes()
    for length in (0, 5, 8, 60, len(content) // 2, len(content) - 40):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"Cannot use the image .*0\.image"):
            read(path)


def test_forms_that_cannot_be_read_right_are_refused(write, monkeypatch):
    with pytest.raises(ValueError, match="planar 16-bit SEPARATED"):
        read(write(whole(BANDS[..., :4]), photometric="cmyk", interleave="band"))
    with pytest.raises(ValueError, match="complex64"):
        read(write(GREY.astype("complex64")))
    with pytest.raises(ValueError, match="put channels last"):
        read(np.moveaxis(RGB, 2, 0), channel=0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match="40 by 40 pixels.*MAX_IMAGE_PIXELS"):
        read(write(GREY))


@pytest.mark.parametrize(
    "options",
    [
        {"channel": (0, 1)},
        {"channel": -1},
        {"channel": True},
        {"value_range": (1, 0)},
        {"value_range": 255},
        {"value_range": (0, 1), "bit_depth": 8},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Reader(8, **options)
