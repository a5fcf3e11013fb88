import uuid

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

import klgui
from klgui import load
from klgui.data.directories import sample_files


@pytest.fixture
def write_fields(write_file, make_image, rng):
    """Write six fields of noise in two classes, and return them as (6, height, width, channels)."""

    def write_channels(template, markers, images=None):
        images = make_image(6, 12, 20, len(markers)) if images is None else images
        for index, image in enumerate(images):
            for channel, marker in enumerate(markers):
                guid = str(uuid.UUID(bytes=rng.bytes(16))).upper()
                name = template.format(label="ab"[index // 3], field=index + 1, marker=marker, guid=guid)
                write_file(name, np.ascontiguousarray(image[..., channel]))
        return images

    return write_channels


def get_codes(messages):
    return [message.code for message in messages]


@pytest.mark.parametrize(
    ("template", "markers", "is_certain"),
    [
        ("{label}/IXM_B0{field}_s1_{marker}{guid}.tif", ["w1", "w2"], True),
        ("{label}/run_{marker}_s{field}_t1.tif", ["w1DAPI", "w2Conf488"], True),
        ("{label}/Series00{field}_{marker}.tif", ["ch00", "ch01", "ch02"], True),
        ("{label}/r01c0{field}f01p01-{marker}sk1fk1fl1.tiff", ["ch1", "ch2"], True),
        ("{label}/AS_0501_D0{field}f00{marker}.tif", ["d0", "d1", "d2"], True),
        ("{label}/cell{field}-{marker}.png", ["Cy5", "DAPI", "GFP"], True),
        ("{label}/{marker}_{field}.png", ["DAPI", "mCherry"], True),
        ("{label}/{marker}/{field}.png", ["DAPI", "GFP"], True),
        ("{label}/{marker}/{field}_{marker}.png", ["DAPI", "GFP"], True),
        ("{label}/A - {field}(fld 1 wv {marker} - {marker}).tif", ["DAPI", "FITC"], True),
        ("{label}/scan_xy0{field}{marker}.tif", ["c1", "c2"], True),
        ("{marker}/{label}/{field}.png", ["DAPI", "GFP"], False),
        ("{label}/{field}_{marker}.png", ["CD3", "DAPI"], False),
        ("{label}/{field}_{marker}.png", ["red", "green", "blue"], False),
        ("{label}/{field}_{marker}.png", ["488nm", "561nm"], False),
        ("{label}/img{field}_{marker}.png", ["w1", "w2"], False),
        ("{label}/{marker}-img{field}.tif", ["C1", "C2"], False),
    ],
)
def test_channel_files_are_joined(template, markers, is_certain, write_fields, tmp_path, stack_samples):
    expected = write_fields(template, markers)
    data = load(tmp_path)
    assert_array_equal(stack_samples(data), expected)
    assert (data.channels, data.labels, data.group_ids) == (tuple(markers), list("aaabbb"), None)
    assert get_codes(data.notes) == ["channel_files_joined"]
    assert get_codes(data.ambiguities) == ([] if is_certain else ["channel_files_assumed"])
    assert len(data.input_paths) == 6 * len(markers)


@pytest.mark.parametrize(
    ("template", "markers", "is_ambiguous"),
    [
        ("{label}/img{field}_{marker}.png", ["t1", "t2", "t3"], False),
        ("{label}/img{field}_{marker}.png", ["rep1", "rep2"], False),
        ("{label}/img{field}_{marker}.png", ["d1", "d3", "d7"], False),
        ("{label}/img{field}_{marker}.png", ["GFP", "control"], False),
        ("{label}/tile_r{field}_{marker}.png", ["c1", "c2"], False),
        ("{label}/plate{field}_{marker}.png", ["B01", "B02", "C01", "C02"], False),
        ("{label}/{marker}/{field}.png", ["w1", "w2"], False),
        ("{marker}/{field}.png", ["c1", "c2"], False),
        ("{marker}/{field}.png", ["red", "green"], False),
        ("{marker}_{field}.png", ["d0", "d1"], False),
        ("{marker}/{field}.png", ["GFP", "RFP"], True),
        ("{label}/mouse{field}_{marker}.png", ["w1", "w2"], True),
        ("{label}/dish{field}_{marker}.png", ["d0", "d1", "d2"], True),
    ],
)
def test_classes_replicates_and_times_stay_apart(template, markers, is_ambiguous, write_fields, tmp_path):
    write_fields(template, markers)
    data = load(tmp_path)
    assert (len(data), data.channel_count) == (6 * len(markers), 1)
    assert ("channel_files_possible" in get_codes(data.ambiguities)) == is_ambiguous


def test_aligned_images_in_top_level_directories_are_joined(write_fields, tmp_path, rng):
    cells = gaussian_filter(rng.normal(size=(6, 32, 32, 1)), (0, 2, 2, 0))
    write_fields("{marker}/{field}.png", ["DAPI", "GFP"], (128 + cells * [150, 60]).astype(np.uint8))
    data = load(tmp_path)
    assert (data.names[0], data.channels, data.labels) == ("1.png", ("DAPI", "GFP"), None)


def test_classes_below_split_directories_stay_apart(write_fields, tmp_path):
    for split in ("train", "test"):
        write_fields(split + "/{marker}/{field}.png", ["actin", "tubulin"])
    assert load(tmp_path).class_target.names == ("actin", "tubulin")


def test_option_overrides_inference(write_fields, tmp_path):
    write_fields("known/{field}_{marker}.png", ["ch1", "ch2"])
    write_fields("unknown/{field}_{marker}.png", ["keratin", "lamin"])
    assert len(load(tmp_path / "known", join_channels=False)) == 12
    assert load(tmp_path / "unknown", join_channels=True).channels == ("keratin", "lamin")


def test_label_pattern_on_marker_prevents_joining(write_fields, tmp_path):
    write_fields("{field}_{marker}.png", ["GFP", "RFP"])
    assert load(tmp_path, label_pattern=r"_(\w+)").labels == ["GFP", "RFP"] * 6


def test_incomplete_fields_and_overlays_are_skipped(write_fields, write_file, make_image, tmp_path):
    write_fields("{field}_{marker}.png", ["DAPI", "GFP"])
    overlays = [write_file(f"{index}_merged.png", make_image(12, 20, 3)).name for index in range(1, 7)]
    (tmp_path / "2_GFP.png").unlink()
    write_file("1_GFP.png", make_image(5, 5))
    data = load(tmp_path)
    assert (len(data), {name for name, _ in data.skipped}) == (4, {"1_DAPI.png", "2_DAPI.png", *overlays})


def test_tinted_exports_are_joined(write_file, make_image, tmp_path):
    expected = make_image(12, 20, 2)
    write_file("a_ch00.png", expected[..., :1] * np.uint8([0, 0, 1]))
    write_file("a_ch01.png", expected[..., 1:] * np.uint8([1, 0, 1]))
    assert_array_equal(load(tmp_path).sample(0), expected)


def test_color_photographs_stay_apart(write_fields, make_image, tmp_path):
    write_fields("{field}_{marker}.png", ["red", "green"], make_image(6, 12, 20, 3, 2))
    assert len(load(tmp_path)) == 12


def test_streamed_field_detects_changed_channel(write_fields, write_file, make_image, tmp_path, monkeypatch):
    expected = write_fields("{field}_{marker}.png", ["ch1", "ch2"])
    monkeypatch.setattr(sample_files, "get_available_memory", lambda: 0)
    data = load(tmp_path)
    assert_array_equal(data.sample(3), expected[3])
    write_file("1_ch2.png", make_image(5, 5))
    with pytest.raises(klgui.InputError, match=r"1_ch2\.png: it has changed"):
        data.sample(0)
