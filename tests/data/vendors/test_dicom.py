import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

import klgui


@pytest.fixture
def pixels(rng):
    return rng.integers(0, 4096, (3, 20, 24), dtype=np.uint16)


def make_dataset(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def write_dicom(path, pixels, interpretation="MONOCHROME2", **attributes):
    dataset = make_dataset(SOPClassUID=uid.CTImageStorage, **attributes)
    dataset.set_pixel_data(pixels, interpretation, 12 if pixels.itemsize == 2 else 8)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def test_class_directories_without_suffixes(tmp_path, stack_samples, pixels):
    for index, name in enumerate(["a/IM1", "a/IM.002", "b/1.2.840.3"]):
        write_dicom(tmp_path / name, pixels[index], PixelSpacing=[0.5, 0.5])
    data = klgui.load(tmp_path)
    assert (data.labels, data.spacing, data.unit) == (list("aab"), 500, "µm")
    np.testing.assert_array_equal(stack_samples(data)[2], pixels[2])


def test_rescale_is_applied(tmp_path, pixels):
    path = write_dicom(tmp_path / "a.dcm", pixels[0], RescaleSlope=0.5, RescaleIntercept=-1024)
    np.testing.assert_array_equal(klgui.load(path).sample(0), pixels[0] / 2 - 1024)


def test_monochrome1_is_inverted(tmp_path, pixels):
    path = write_dicom(tmp_path / "a.dcm", pixels[0], "MONOCHROME1")
    np.testing.assert_array_equal(klgui.load(path).sample(0), 4095 - pixels[0])


def test_rgb_is_one_sample(tmp_path, make_image):
    rgb = make_image(20, 24, 3)
    data = klgui.load(write_dicom(tmp_path / "a.dcm", rgb, "RGB"))
    assert data.channels == ("red", "green", "blue") and (data.sample(0) == rgb).all()


def test_enhanced_frames_use_functional_groups(tmp_path, stack_samples, pixels):
    rescales = [make_dataset(RescaleSlope=slope, RescaleIntercept=0) for slope in (1, 2, 3)]
    path = write_dicom(
        tmp_path / "a.dcm",
        pixels,
        SharedFunctionalGroupsSequence=[make_dataset(PixelMeasuresSequence=[make_dataset(PixelSpacing=[2, 2])])],
        PerFrameFunctionalGroupsSequence=[make_dataset(PixelValueTransformationSequence=[item]) for item in rescales],
    )
    expected = pixels * np.array([1, 2, 3])[:, None, None]
    np.testing.assert_array_equal(stack_samples(klgui.load(path, stack="planes")), expected)
    data = klgui.load(path, stack="max")
    assert data.spacing == 2000 and (data.sample(0) == expected.max(axis=0)).all()


@pytest.mark.filterwarnings("ignore:End of file reached")
@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEGLosslessSV1])
def test_lossless_jpeg(tmp_path, pixels, assert_truncation_rejected, syntax):
    dataset = pydicom.dcmread(path := write_dicom(tmp_path / "a.dcm", pixels[0]))
    encode = imagecodecs.jpegls_encode if syntax == uid.JPEGLSLossless else imagecodecs.ljpeg_encode
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([encode(pixels[0])]), syntax
    dataset.save_as(path)
    np.testing.assert_array_equal(klgui.load(path).sample(0), pixels[0])
    assert_truncation_rejected(path, "DICOM")


def test_truncated_file_is_rejected(tmp_path, assert_truncation_rejected, pixels):
    assert_truncation_rejected(write_dicom(tmp_path / "a.dcm", pixels), "DICOM")


def test_slices_of_one_series_share_a_group(tmp_path, pixels):
    for index, series in enumerate(["1.2.3", "1.2.4", "1.2.3"]):
        write_dicom(tmp_path / f"{index}.dcm", pixels[index], SeriesInstanceUID=series)
    assert klgui.load(tmp_path).group_ids.tolist() == [0, 1, 0]


def test_rescaled_and_plain_slices_keep_their_values(tmp_path, pixels):
    write_dicom(tmp_path / "1.dcm", pixels[0])
    write_dicom(tmp_path / "2.dcm", pixels[1], RescaleSlope=2, RescaleIntercept=-10)
    batch = klgui.load(tmp_path).get_batch(np.arange(2))[..., 0]
    np.testing.assert_array_equal(batch, [pixels[0], 2.0 * pixels[1] - 10])
