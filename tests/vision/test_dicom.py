"""DICOM files, against the formulas of the standard and pydicom's own sample files."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels

from skfair_sampling.vision._images import Reader, read_images

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"  # these come with pydicom
RAMP = np.linspace(0, 1, 48).reshape(6, 8)


def read(item, size=(6, 8), **options):
    images = read_images([item], Reader(size, **options))
    images.check_bit_depth()
    return images.pixels(0).squeeze() / 255


def described(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


@pytest.fixture
def write(tmp_path):
    def write(pixels, bits, photometric="MONOCHROME2", **elements):
        dataset = described(SOPClassUID=pydicom.uid.SecondaryCaptureImageStorage, **elements)
        dataset.file_meta = FileMetaDataset()
        dataset.set_pixel_data(pixels, photometric, bits)
        dataset.save_as(tmp_path / "IM0001", enforce_file_format=True)
        return tmp_path / "IM0001"

    return write


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_the_stored_depth_and_polarity_are_followed(write, bits, photometric):
    white = 2**bits - 1
    pixels = np.rint(RAMP * white).astype("u1" if bits == 8 else "u2")
    path = write(pixels, bits, photometric, RescaleSlope=1, RescaleIntercept=0)
    expected = 1 - pixels / white if photometric == "MONOCHROME1" else pixels / white
    for item in (path, path.read_bytes()):
        assert_allclose(read(item), expected, atol=1e-6)
    assert Reader(4).read(path).dtype == ("u1" if bits == 8 else "f4")


@pytest.mark.parametrize("is_enhanced", [False, True])
@pytest.mark.parametrize(
    ("dtype", "slope", "intercept"), [("u2", 1, -1024), ("i2", 1, 0), ("u2", 2, -2000)]
)
def test_one_window_shows_the_same_tissue_from_any_scanner(
    write, dtype, slope, intercept, is_enhanced
):
    hounsfield = 2 * np.rint(1000 * RAMP - 512)
    elements = {"RescaleSlope": slope, "RescaleIntercept": intercept}
    if is_enhanced:
        shared = described(PixelValueTransformationSequence=[described(**elements)])
        elements = {"SharedFunctionalGroupsSequence": [shared]}
    path = write(((hounsfield - intercept) / slope).astype(dtype), 16, **elements)
    with pytest.raises(ValueError, match=r"from -1024.*set value_range=.*\(-1000, 400\)"):
        read(path)
    assert_allclose(
        read(path, value_range=(-1000, 400)), ((hounsfield + 1000) / 1400).clip(0, 1), atol=1e-6
    )


def test_small_rescaled_values_are_not_read_as_black(write):
    path = write(np.rint(RAMP * 65535).astype("u2"), 16, RescaleSlope="1e-5", RescaleIntercept=0)
    with pytest.raises(ValueError, match="nearly black.*value_range"):
        read(path)
    assert_allclose(read(path, value_range=(0, 0.65535)), RAMP, atol=1e-4)


def test_a_modality_table_is_applied(write):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [48, 0, 16])
    table.add_new("LUTData", "US", np.rint(65535 * RAMP.ravel() ** 2).astype(int).tolist())
    path = write(np.arange(48, dtype="u1").reshape(6, 8), 8, ModalityLUTSequence=[table])
    assert_allclose(read(path), RAMP**2, atol=1e-4)


def test_several_frames_are_refused_with_two_ways_out(write):
    path = write(np.rint(255 * np.stack([RAMP, 1 - RAMP])).astype("u1"), 8)
    with pytest.raises(ValueError, match='2 frames; set channel="first".*iter_pixels'):
        read(path)
    assert_allclose(read(path, channel="first"), RAMP, atol=0.01)
    assert_allclose([read(frame) for frame in iter_pixels(path)], [RAMP, 1 - RAMP], atol=0.01)


@pytest.mark.parametrize(
    ("name", "window"),
    [
        ("CT_small.dcm", (-1000, 400)),
        ("MR_small.dcm", (0, 1600)),
        ("MR_small_RLE.dcm", (0, 1600)),
        ("MR_small_bigendian.dcm", (0, 1600)),
        ("MR_small_jp2klossless.dcm", (0, 1600)),
        ("SC_ybr_full_422_uncompressed.dcm", (0, 255)),
        ("examples_palette.dcm", (0, 65535)),
    ],
)
def test_pydicoms_samples_are_read_as_its_guide_reads_them(name, window):
    dataset = pydicom.dcmread(SAMPLES / name)
    convert = apply_color_lut if "palette" in name else apply_modality_lut
    expected = np.interp(convert(dataset.pixel_array, dataset), window, (0, 1))
    found = read(SAMPLES / name, (dataset.Rows, dataset.Columns), value_range=window)
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["MR_truncated.dcm", "rtplan.dcm"])
def test_a_file_without_whole_pixels_is_named(name):
    with pytest.raises(ValueError, match=f"Cannot use the image .*{name}"):
        read(SAMPLES / name, value_range=(0, 1600))
