"""Every form of TIFF, and 16-bit PNG, as GDAL writes them. It shares no code with our reader."""

import io
import itertools

import numpy as np
import pytest
import rasterio
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from skfair_sampling.vision._images import Images, Reader

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SIDE = 40
BANDS = np.random.default_rng(0).random((SIDE, SIDE, 13))
RGB, GREY = BANDS[..., :3], BANDS[..., :1]
CUT_OUT = (4 * BANDS[..., 12:] - 2).clip(0, 1)  # clear, opaque, and some of it between
WHITE = {"uint8": 255, "uint16": 65535, "float32": 1, "float64": 1}


def read(item, size=SIDE, **options):
    """Return what the network is shown, as RGB from 0 to 1."""
    (pixels,) = Images([item], np.arange(1), Reader(size, **options)).stream()
    return np.broadcast_to(pixels / 255, (*pixels.shape[:2], 3))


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
def test_extra_bands_must_be_chosen_among(write, interleave, n_bands):
    bands = BANDS[..., :n_bands].astype("float32")
    path, last = write(bands, interleave=interleave), n_bands - 1
    for item in (path, bands):
        assert_shows(read(item, channel=last), bands[..., [last]])
        assert_shows(read(item, channel=(last, 0, 1)), bands[..., [last, 0, 1]])
        with pytest.raises(ValueError, match=f"it has {n_bands} bands.*channel="):
            read(item)
        assert_shows(read(item, channel="first"), GREY if n_bands == 2 else RGB)
    with pytest.raises(ValueError, match=f"{n_bands} bands, numbered from 0"):
        read(path, channel=n_bands)


@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
@pytest.mark.parametrize("n_bands", [2, 4])
def test_16_bit_alpha_is_laid_over_a_ground(write, driver, n_bands):
    options = {"alpha": "yes", "photometric": "rgb" if n_bands == 4 else "minisblack"}
    pixels = np.dstack([BANDS[..., : n_bands - 1], CUT_OUT])
    path = write(whole(pixels), driver, **(options if driver == "GTiff" else {}))
    colours, ground = BANDS[..., : n_bands - 1], read(path)[CUT_OUT[..., 0] == 0].mean()
    assert ground in (0, 1)
    assert_shows(read(path), CUT_OUT * colours + (1 - CUT_OUT) * ground, 1e-4)
    assert_shows(read(path, predates_3_0=True), colours, 1e-5)


def test_a_fourth_stain_is_not_taken_for_alpha(tmp_path):
    stains = whole(BANDS[..., :4], 255, "uint8")
    tifffile.imwrite(tmp_path / "a.tif", stains)  # which marks it as alpha, unasked
    Image.fromarray(stains).save(tmp_path / "a.png")
    for item in (stains, tmp_path / "a.tif", tmp_path / "a.png", Image.fromarray(stains)):
        with pytest.raises(ValueError, match=r"4 bands.*channel=\(3, 1, 0\)"):
            read(item)
        assert_shows(read(item, channel=(3, 1, 0)), stains[..., [3, 1, 0]] / 255)
        assert_shows(read(item, channel="green"), stains[..., [1]] / 255)


def test_an_arrays_fourth_channel_is_dropped_only_if_it_holds_nothing():
    assert_shows(read(np.dstack([RGB, np.ones_like(GREY)])), RGB)
    with pytest.raises(ValueError, match="4 bands"):
        read(np.dstack([RGB, CUT_OUT]))


def test_premultiplied_alpha_is_undone(write):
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
    with pytest.raises(ValueError, match="5 pages.*channel=1"):
        read(path)
    assert_shows(read(path, channel="first"), GREY, 1e-5)
    assert_shows(read(path, channel=(4, 2, 0)), BANDS[..., [4, 2, 0]], 1e-5)
    with Image.open(path) as image:
        image.seek(3)
        assert_shows(read(image), BANDS[..., [3]], 1e-5)


def test_pages_that_were_appended_one_by_one_are_bands_too(tmp_path):
    for band in range(3):
        tifffile.imwrite(tmp_path / "a.tif", BANDS[..., band], append=True)
    with pytest.raises(ValueError, match="3 pages"):
        read(tmp_path / "a.tif")
    assert_shows(read(tmp_path / "a.tif", channel=(0, 1, 2)), RGB)


@pytest.mark.parametrize("suffix", ["gif", "png", "tif"])
def test_further_frames_in_colour_are_not_dropped(tmp_path, suffix):
    frames = [Image.new("RGB", (SIDE, SIDE), colour).convert("P") for colour in ("red", "blue")]
    frames[0].save(tmp_path / f"a.{suffix}", save_all=True, append_images=frames[1:])
    with pytest.raises(ValueError, match='it has 2 (frames|pages); set channel="first"'):
        read(tmp_path / f"a.{suffix}")
    assert_shows(read(tmp_path / f"a.{suffix}", channel="first"), [1, 0, 0])


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_a_microscopes_channels_are_read_and_its_slices_refused(tmp_path, flavour):
    stack = np.moveaxis(whole(BANDS[..., :10]), 2, 0).reshape(2, 5, SIDE, SIDE)
    tifffile.imwrite(tmp_path / "a.tif", stack[0], metadata={"axes": "CYX"}, **{flavour: True})
    assert_shows(read(tmp_path / "a.tif", channel=4), BANDS[..., [4]], 1e-5)
    tifffile.imwrite(tmp_path / "b.tif", stack, metadata={"axes": "ZCYX"}, **{flavour: True})
    with pytest.raises(ValueError, match="2 slices.*projection"):
        read(tmp_path / "b.tif", channel=4)


@pytest.mark.parametrize("metadata", [{}, None])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(("side", "n_bands"), [(40, 13), (64, 12), (64, 33), (12, 13), (12, 12)])
def test_rows_are_never_taken_for_bands(tmp_path, side, n_bands, axis, metadata):
    """tifffile writes an array as pages, whichever of its axes has the bands."""
    bands = np.random.default_rng(0).random((side, side, n_bands))
    path, options = tmp_path / "a.tif", {"size": side, "channel": (11, 1, 0)}
    tifffile.imwrite(path, np.moveaxis(bands, 2, axis), metadata=metadata)
    assert_shows(read(path, **options, channel_axis=axis), bands[..., [11, 1, 0]])
    if n_bands < side:
        assert_shows(read(path, **options), bands[..., [11, 1, 0]])
    else:
        with pytest.raises(ValueError, match="which axis has the bands; set channel_axis=0"):
            read(path, **options)
    with pytest.raises(ValueError, match="channel(_axis)?="):
        read(path)


@pytest.mark.parametrize("n_bands", [3, 13])
def test_an_array_with_its_channels_first_needs_channel_axis(n_bands):
    array = np.moveaxis(BANDS[..., :n_bands], 2, 0)
    with pytest.raises(ValueError, match="seem to come first; set channel_axis=0"):
        read(array, channel=(0, 1, 2))
    assert_shows(read(array, channel=(0, 1, 2), channel_axis=0), RGB)


@pytest.mark.parametrize(("step", "subfiletype"), [(4, 1), (4, 0), (1, 1)])
def test_a_thumbnail_on_the_first_page_is_passed_over(tmp_path, step, subfiletype):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(whole(1 - RGB[::step, ::step]), photometric="rgb", subfiletype=subfiletype)
        file.write(whole(RGB), photometric="rgb")
    assert_shows(read(tmp_path / "a.tif"), RGB, 1e-5)
    with Image.open(tmp_path / "a.tif") as image:
        assert_shows(read(image), RGB, 1e-5)


@pytest.mark.parametrize("values", [RGB, GREY], ids=["colour", "grey"])
@pytest.mark.parametrize(("stored", "bit_depth"), [(16, 12), (12, None)])
def test_deep_jpeg_2000(write, values, stored, bit_depth):
    pixels = whole(values, 4095)
    path = write(pixels, "JP2OpenJPEG", reversible="yes", quality=100, nbits=stored)
    assert_shows(read(path, bit_depth=bit_depth), pixels / 4095)
    with Image.open(path) as image:
        assert_shows(read(image, bit_depth=bit_depth), pixels / 4095)


@pytest.mark.parametrize("magic", ["P6", "P5", "P3"])
@pytest.mark.parametrize(("stated", "bit_depth"), [(65535, 12), (4095, None), (1000, None)])
def test_deep_ppm(tmp_path, magic, stated, bit_depth):
    white = min(stated, 4095)
    pixels = whole(GREY if magic == "P5" else RGB, white, ">u2")
    body = " ".join(map(str, pixels.flat)).encode() if magic == "P3" else pixels.tobytes()
    (tmp_path / "a.ppm").write_bytes(f"{magic}\n{SIDE} {SIDE}\n{stated}\n".encode() + body)
    assert_shows(read(tmp_path / "a.ppm", bit_depth=bit_depth), pixels / white, 1e-5)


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
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(ValueError, match="40 by 40 pixels.*MAX_IMAGE_PIXELS"):
        read(write(GREY))


@pytest.mark.parametrize(
    "options",
    [
        {"channel": (0, 1)},
        {"channel": -1},
        {"channel": True},
        {"channel_axis": 1},
        {"value_range": (1, 0)},
        {"value_range": 255},
        {"value_range": (0, 1), "bit_depth": 8},
    ],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Reader(8, **options)
