import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import klgui

DIRECTORY = Path(__file__).parent


def encode_lif(stack_by_name):
    """Return a LIF file of 8-bit (Z, Y, X) stacks with 0.5 µm pixels."""
    elements, blocks = "", b""
    for name, stack in stack_by_name.items():
        dimensions = "".join(
            f'<DimensionDescription DimID="{number}" NumberOfElements="{size}" Origin="0" '
            f'Length="{(size - 1) * 5e-7}" Unit="m" BytesInc="{stride}" BitInc="0"/>'
            for number, size, stride in zip((3, 2, 1), stack.shape, stack.strides, strict=True)
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels><ChannelDescription DataType="0" '
            'ChannelTag="0" Resolution="8" NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="Gray" '
            f'IsLUTInverted="0" BytesInc="0" BitInc="0"/></Channels><Dimensions>{dimensions}</Dimensions>'
            f'</ImageDescription></Image></Data><Memory Size="{stack.size}" MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, stack.size, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + stack.tobytes()
    xml = f'<Header Version="2"><Element Name="all"><Children>{elements}</Children></Element></Header>'
    return struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks


def test_lif_reads_most_frequent_layout(write_file, stack_samples, make_image):
    stacks = {"overview": make_image(1, 30, 30), "cell 1": make_image(3, 12, 20), "cell 2": make_image(4, 12, 20)}
    path = write_file("a.lif", encode_lif(stacks))
    data = klgui.load(path, stack="max")
    np.testing.assert_array_equal(stack_samples(data), [stacks[name].max(axis=0) for name in ("cell 1", "cell 2")])
    assert data.spacing == pytest.approx(0.5) and data.ambiguities[0].code == "blocks_omitted"
    np.testing.assert_array_equal(stack_samples(klgui.load(path, variable="overview")), stacks["overview"])


def test_czi_scenes_in_class_directories(tmp_path, write_file, stack_samples):
    for label in "ab":
        write_file(f"{label}/1.czi", (DIRECTORY / "scenes.czi").read_bytes())
    data = klgui.load(tmp_path, stack=2)
    expected = np.arange(2 * 3 * 2 * 8 * 12).reshape(2, 3, 2, 8, 12)[:, 1].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(stack_samples(data)[:2], expected)
    assert (data.labels, data.channels, data.spacing) == (list("aabb"), ("DAPI", "EGFP"), pytest.approx(0.25))


def test_czi_mosaic_is_stitched_as_rgb():
    data = klgui.load(DIRECTORY / "rgb_mosaic.czi")
    np.testing.assert_array_equal(data.sample(0), np.arange(6 * 12 * 3).reshape(6, 12, 3))
    assert data.channels == ("red", "green", "blue")


def test_truncated_files_are_rejected(write_file, assert_truncation_rejected, make_image):
    assert_truncation_rejected(DIRECTORY / "scenes.czi", "CZI")
    assert_truncation_rejected(write_file("a.lif", encode_lif({"cell": make_image(9, 30, 30)})), "LIF")
    assert_truncation_rejected(write_file("a.nd2", b"\xda\xce\xbe\x0a" + bytes(500)), "ND2")


@pytest.mark.parametrize("name", ["", "a/1.nd2"])
def test_missing_extra_names_install_command(tmp_path, write_file, monkeypatch, name):
    monkeypatch.setitem(sys.modules, "nd2", None)
    for label in "ab":
        write_file(f"{label}/1.nd2", b"\xda\xce\xbe\x0a")
    with pytest.raises(klgui.InputError, match=r"ND2.*uv tool install.*klgui\[instruments\]"):
        klgui.load(tmp_path / name)
