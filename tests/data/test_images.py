import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from klgui import InputError, load

RGB16 = np.random.default_rng(0).integers(0, 65536, (12, 20, 3), dtype=np.uint16)
RGB8 = (RGB16 >> 8).astype(np.uint8)
GRAY8, GRAY12 = RGB8[..., 0].copy(), RGB16[..., 0] >> 4
OPACITY = 255 * (GRAY8 > 99).astype(np.uint8)
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 3), dtype=np.uint8)


def make_tiff_writer(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def make_pillow_writer(values, file_format, mode=None):
    return lambda path: Image.fromarray(values).convert(mode).save(path, file_format)


def make_palette_writer(file_format):
    def write_image(path):
        pillow_image = Image.fromarray(GRAY8)
        pillow_image.putpalette(PALETTE.tobytes())
        pillow_image.save(path, file_format)

    return write_image


IMAGE_CASES = {
    "16-bit colour PNG": (lambda path: path.write_bytes(imagecodecs.png_encode(RGB16)), RGB16),
    "opaque alpha": (make_pillow_writer(RGB8, "PNG", "RGBA"), RGB8),
    "transparency": (make_pillow_writer(np.dstack([GRAY8, OPACITY]), "PNG"), np.where(GRAY8 > 99, GRAY8, 255)),
    "grey as colour": (make_pillow_writer(GRAY8, "BMP", "RGB"), GRAY8),
    "colour BMP": (make_pillow_writer(RGB8[:, :19], "BMP"), RGB8[:, :19]),
    "palette PNG": (make_palette_writer("PNG"), PALETTE[GRAY8]),
    "palette GIF": (make_palette_writer("GIF"), PALETTE[GRAY8]),
    "palette TIFF": (make_palette_writer("TIFF"), PALETTE[GRAY8]),
    "12-bit PGM": (lambda path: path.write_bytes(b"P5\n# c\n20 12\n4095\n" + GRAY12.astype(">u2").tobytes()), GRAY12),
    "LZW tiles": (make_tiff_writer(GRAY12, compression="lzw", tile=(16, 16)), GRAY12),
    "big-endian float": (make_tiff_writer(GRAY12 / 8 - 99, byteorder=">"), GRAY12 / 8 - 99),
    "planar": (make_tiff_writer(RGB16.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), RGB16),
    "white is zero": (make_tiff_writer(GRAY8, photometric="miniswhite"), 255 - GRAY8),
    "turned TIFF": (make_tiff_writer(GRAY8, extratags=[(274, "H", 1, 6)]), np.rot90(GRAY8, -1)),
    "CMYK": (make_pillow_writer(RGB8, "TIFF", "CMYK"), RGB8),
}  # fmt: skip


@pytest.mark.parametrize("name", IMAGE_CASES)
def test_image_values_without_suffix(name, tmp_path):
    write_image, expected = IMAGE_CASES[name]
    write_image(tmp_path / "image")
    sample = load(tmp_path / "image").sample(0)
    assert_array_equal(sample, expected)
    assert sample.dtype == expected.dtype


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB8).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as pillow_image:
        assert_allclose(load(tmp_path / "a.jpg").sample(0), np.asarray(ImageOps.exif_transpose(pillow_image)), atol=2)


def test_tiff_pages_form_one_group(tmp_path):
    for page in (*RGB16.transpose(2, 0, 1), RGB16[::2, ::2, 0]):
        tifffile.imwrite(tmp_path / "s.tif", page, append=True, metadata=None)
    data = load(tmp_path / "s.tif")
    assert (data.names[3], data.group_ids.tolist()) == ("s.tif #4", [0] * 4)
    assert_array_equal(data.sample(2), RGB16[..., 2])


def test_imagej_channels_and_pixel_size(tmp_path, rng):
    stack = rng.integers(0, 4096, (3, 2, 12, 20), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "s.tif", stack, imagej=True, resolution=(4, 4), metadata={"axes": "ZCYX", "unit": "um"})
    data = load(tmp_path / "s.tif")
    assert (len(data), data.spacing, data.unit) == (3, 0.25, "µm")
    assert_array_equal(data.sample(1), stack[1].transpose(1, 2, 0))


def test_ome_channel_names_and_pixel_size(tmp_path):
    metadata = {"axes": "CYX", "PhysicalSizeX": 300, "PhysicalSizeXUnit": "nm", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "s.ome.tif", RGB16.transpose(2, 0, 1)[:2], metadata=metadata)
    assert load(tmp_path / "s.ome.tif").spacing == pytest.approx(0.3)
    assert_array_equal(load(tmp_path / "s.ome.tif", channels="gfp").sample(0), RGB16[..., 1])


def test_malformed_ome_xml_keeps_metadata(tmp_path):
    path, metadata = tmp_path / "s.ome.tif", {"axes": "CYX", "PhysicalSizeX": 0.5, "Channel": {"Name": ["A_B", "GFP"]}}
    tifffile.imwrite(path, RGB16.transpose(2, 0, 1)[:2], metadata=metadata)
    path.write_bytes(path.read_bytes().replace(b'"A_B"', b'"A&B"'))
    data = load(path)
    assert data.spacing == 0.5


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp", "pgm"])
def test_truncated_image_raises(suffix, write_file, make_image):
    path = write_file(f"a.{suffix}", make_image(64, 64))
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match=f"a.{suffix}: it is damaged"):
        load(path)


def test_oversized_image_raises_before_decoding(write_file):
    raw = write_file("a.png", GRAY8).read_bytes()
    with pytest.raises(InputError, match="past the limit"):
        load(write_file("a.png", raw[:16] + struct.pack(">II", 90_000, 90_000) + raw[24:]))
