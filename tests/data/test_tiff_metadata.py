import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms
from scipy.ndimage import gaussian_filter

from klgui import InputError, load
from klgui.data.readers.tiff import read_tiff

GREY12 = np.random.default_rng(0).integers(100, 4000, (32, 48), dtype=np.uint16)
GREY8 = (GREY12 >> 4).astype(np.uint8)
RGB8 = np.random.default_rng(1).integers(40, 216, (32, 48, 3), dtype=np.uint8)
STACK = np.random.default_rng(2).integers(0, 4096, (2, 5, 12, 20), dtype=np.uint16)


@pytest.fixture
def write_tiff(tmp_path):
    def write_page(values, name="a.tif", **options):
        tifffile.imwrite(tmp_path / name, values, **{"metadata": None, **options})
        return tmp_path / name

    return write_page


def get_codes(messages):
    return [message.code for message in messages]


def make_fei_tags(scan_height):
    text = f"[User]\r\nDate=06/13/2016\r\n[Scan]\r\nPixelWidth=4e-008\r\n[Image]\r\nResolutionY={scan_height}\r\n"
    return [(34682, "s", 0, text + "[PrivateFei]\r\nDatabarHeight=6\r\n", True)]


@pytest.mark.parametrize(
    ("calibration", "expected"),
    [
        ("cf=0\nc0=-32768.0\nc1=1.0\n", GREY12 - 32768.0),
        ("cf=0\nc0=-3.5\nc1=0.25\n", GREY12 / 4 - 3.5),
        ("cf=1\nc0=1\nc1=0\nc2=0.001\n", 1 + 0.001 * GREY12.astype(float) ** 2),
        ("cf=5\nc0=2\nc1=0.5\n", 2 * GREY12**0.5),
    ],
)
def test_imagej_calibration(calibration, expected, write_tiff):
    assert_allclose(load(write_tiff(GREY12, description="ImageJ=1.54f\n" + calibration)).sample(0), expected, rtol=1e-6)


def test_unknown_calibration_is_noted(write_tiff):
    data = load(write_tiff(GREY12, description="ImageJ=1.54f\ncf=17\nc0=1\nc1=2\n"))
    assert get_codes(data.notes) == ["calibration_not_supported"]


def test_imagej_inverted_lookup_table(write_tiff):
    path = write_tiff(GREY8, description="ImageJ=1.54f\n", photometric="miniswhite")
    assert_array_equal(load(path).sample(0), GREY8)
    assert_array_equal(read_tiff(path, None, use_metadata=False).samples[0], 255 - GREY8)


def test_16_bit_palette_keeps_values(write_tiff):
    colormap = np.outer([1, 0, 1], np.arange(65536)).astype(np.uint16)
    assert_array_equal(load(write_tiff(GREY12, photometric="palette", colormap=colormap)).sample(0), GREY12)


def test_fine_palette_keeps_levels(write_tiff):
    colormap = np.outer([16, 16, 16], np.arange(256)).astype(np.uint16)
    assert_array_equal(load(write_tiff(GREY8, photometric="palette", colormap=colormap)).sample(0), GREY12 & 0xFFF0)


def test_palette_with_overlay_colors_is_grey(write_tiff):
    colormap = np.outer([257, 257, 257], np.arange(256)).astype(np.uint16)
    colormap[0, ::10] = 65535
    assert_array_equal(load(write_tiff(GREY8, photometric="palette", colormap=colormap)).sample(0), GREY8)


@pytest.mark.parametrize(("dtype", "text"), [("i2", "-32768"), ("u2", "0"), ("f4", "-3.4028234663852886e+38")])
def test_no_data_pixels_are_missing(dtype, text, write_tiff):
    values = GREY12.astype(dtype)
    values[:3] = float(text)
    data = load(write_tiff(values, extratags=[(42113, "s", 0, text, True)]))
    assert np.isnan(data.sample(0)[:3]).all()
    assert_array_equal(data.sample(0)[3:], GREY12[3:])


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_ycbcr_becomes_rgb(compression, tmp_path):
    Image.fromarray(RGB8).convert("YCbCr").save(tmp_path / "a.tif", compression=compression)
    assert_allclose(load(tmp_path / "a.tif").sample(0).astype(int), RGB8, atol=3)


def test_jpeg_ycbcr_is_converted_once(write_tiff):
    rgb = np.broadcast_to(np.uint8([200, 90, 30]), (32, 48, 3))
    assert_allclose(load(write_tiff(rgb, compression="jpeg")).sample(0).astype(int), rgb, atol=3)


def test_cielab_becomes_rgb(tmp_path):
    profiles = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    ImageCms.profileToProfile(Image.fromarray(RGB8), *profiles, outputMode="LAB").save(tmp_path / "a.tif")
    assert np.abs(load(tmp_path / "a.tif").sample(0).astype(int) - RGB8).mean() < 1.5


def test_fourth_channel_tagged_as_alpha(write_tiff):
    values = np.dstack([RGB8, np.where(GREY8 > 200, GREY8, 0)])
    assert_array_equal(load(write_tiff(values, photometric="rgb", extrasamples=["unassalpha"])).sample(0), values)


def test_transparency_shows_white(write_tiff):
    is_opaque = GREY8[..., None] > 99
    path = write_tiff(np.dstack([RGB8, is_opaque * np.uint8(255)]), photometric="rgb", extrasamples=["unassalpha"])
    assert_array_equal(load(path).sample(0), np.where(is_opaque, RGB8, 255))


@pytest.mark.parametrize(("unit", "expected"), [("m", 2e6), ("Å", 2e-4), ("pm", 2e-6), ("mm", 2e3)])
def test_ome_pixel_size_units(unit, expected, write_tiff):
    path = write_tiff(GREY12, ome=True, metadata={"PhysicalSizeX": 2, "PhysicalSizeXUnit": unit})
    assert load(path).spacing == pytest.approx(expected)


@pytest.mark.parametrize(("unit", "expected"), [("\\u00C5", 5e-5), ("micrometer", 0.5), ("pixel", None)])
def test_imagej_pixel_size_units(unit, expected, write_tiff):
    path = write_tiff(GREY12, imagej=True, resolution=(2, 2), metadata={"unit": unit})
    assert load(path).spacing == pytest.approx(expected)


@pytest.mark.parametrize("scan_height", [26, 32])
def test_fei_scan_and_pixel_size(scan_height, write_tiff):
    data = load(write_tiff(GREY12, extratags=make_fei_tags(scan_height)))
    assert_array_equal(data.sample(0), GREY12[:scan_height])
    assert (data.spacing, data.file_attributes["date"][0]) == (pytest.approx(0.04), "2016-06-13")


def test_zeiss_pixel_size_and_bar(write_tiff):
    text = "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 1.0 nm\r\nAP_WIDTH\r\nWidth = 960.0 nm\r\n"
    values = GREY8.copy()
    values[28:] = 255
    data = load(write_tiff(values, extratags=[(34118, "s", 0, text, True)]))
    assert data.spacing == pytest.approx(0.02)
    assert data.ambiguities[0].parameters["crop"] == "0,0,48,28"


@pytest.mark.parametrize(
    ("other_page", "options"),
    [
        (np.dstack([GREY8] * 3), {}),
        (GREY8[::2, ::2], {}),
        (GREY12[::2, ::2], {}),
        (GREY12.reshape(8, 4, 12, 4).mean(axis=(1, 3)).astype(np.uint16), {}),
        (GREY8 > 99, {"subfiletype": 4, "photometric": "mask"}),
    ],
)
def test_copies_and_masks_are_skipped(other_page, options, write_tiff):
    write_tiff(GREY12)
    data = load(write_tiff(other_page, append=True, **options))
    assert len(data) == 1
    assert_array_equal(data.sample(0), GREY12)


def test_unrelated_smaller_page_is_a_sample(write_tiff, rng):
    write_tiff(gaussian_filter(rng.random((64, 64)), 2))
    assert len(load(write_tiff(gaussian_filter(rng.random((32, 32)), 1), append=True))) == 2


@pytest.mark.parametrize(
    ("stack", "expected"),
    [("max", STACK.max(axis=1)), ("mean", np.rint(STACK.mean(axis=1))), (2, STACK[:, 1]), ("planes", np.vstack(STACK))],
)
def test_stack_reduces_depth_axis(stack, expected, write_tiff, stack_samples):
    path = write_tiff(STACK, imagej=True, metadata={"axes": "TZYX"})
    assert_array_equal(stack_samples(load(path, stack=stack)), expected)


def test_projection_of_appended_pages(write_tiff, stack_samples):
    paths = [write_tiff(plane, append=True, metadata={}) for plane in STACK[0]]
    assert_array_equal(stack_samples(load(paths[0], stack="max")), STACK[:1].max(axis=1))


def test_projection_of_gif_frames(tmp_path):
    Image.fromarray(GREY8).save(tmp_path / "a.gif", save_all=True, append_images=[Image.fromarray(GREY8[::-1])])
    assert_array_equal(load(tmp_path / "a.gif", stack="max").sample(0), np.maximum(GREY8, GREY8[::-1]))


def test_plane_out_of_range_raises(write_tiff):
    with pytest.raises(InputError, match="it has 5 planes"):
        load(write_tiff(STACK[0]), stack=6)


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.8])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "lzw"},
        {"compression": "zlib", "tile": (16, 16)},
        {"imagej": True, "metadata": {}},
        {"imagej": True, "truncate": True, "metadata": {}},
        {"truncate": True, "metadata": {}},
        {"ome": True, "metadata": {}},
    ],
)
def test_truncated_stack_raises(options, fraction, write_tiff):
    path = write_tiff(np.stack([GREY12] * 6), **options)
    assert load(path).get_batch(np.array([0])).size >= GREY12.size
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="it is damaged"):
        load(path)


@pytest.mark.parametrize("has_companion", [False, True])
def test_files_of_one_ome_image_are_grouped(has_companion, write_tiff, tmp_path):
    namespace = 'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    images = "".join(
        f'<Image ID="Image:{image}"><Pixels DimensionOrder="XYZCT" Type="uint16" SizeX="48" SizeY="32" SizeZ="3" '
        'SizeC="1" SizeT="1" PhysicalSizeX="0.5">'
        + "".join(
            f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{image}{z}.ome.tif">urn:uuid:{image}{z}</UUID>'
            "</TiffData>"
            for z in range(3)
        )
        + "</Pixels></Image>"
        for image in "pq"
    )
    (tmp_path / "set.companion.ome").write_text(f"<OME {namespace}>{images}</OME>")
    body = '<BinaryOnly MetadataFile="set.companion.ome"/>' if has_companion else images
    for index, name in enumerate(["p0", "p1", "p2", "q0", "q1", "q2"]):
        xml = f'<?xml version="1.0"?><OME {namespace} UUID="urn:uuid:{name}">{body}</OME>'
        write_tiff(GREY12 + index, f"{name}.ome.tif", description=xml)
    data = load(tmp_path)
    assert data.group_ids.tolist() == [0, 0, 0, 1, 1, 1]
    assert_array_equal(data.sample(4), GREY12 + 4)
