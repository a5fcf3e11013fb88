import os
import time

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import klgui
from klgui import load
from klgui.data.directories.listing import FileEntry
from klgui.data.directories.sample_files import read_sample_files
from klgui.data.file_samples import FileSamples
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.readers.formats import FileFamily, FileFormat
from klgui.data.sample_operations import infer_full_scale
from klgui.runtime.progress import NULL_PROGRESS

AXIS = np.arange(400, 800, 4.0)
TIMES = np.arange(100) / 250
WAVE = np.sin(40 * TIMES)


@pytest.fixture
def write_columns(write_file):
    def write_table(name, header, *columns):
        rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
        return write_file(name, "\n".join([header, *rows] if header else rows))

    return write_table


def get_codes(messages):
    return [message.code for message in messages]


@pytest.mark.parametrize("odd_name", ["0.csv", "9.csv"])
@pytest.mark.parametrize("odd_columns", [(AXIS[:35], AXIS[:35] / 9), (AXIS + 2000, AXIS / 9), (np.cos(AXIS / 50),)])
def test_odd_spectrum_is_skipped(odd_name, odd_columns, write_columns, tmp_path):
    for index in range(1, 6):
        write_columns(f"{index}.csv", "", AXIS, np.sin(AXIS / 50 + index))
    write_columns(odd_name, "", *odd_columns)
    data = load(tmp_path)
    assert_array_equal(data.axis, AXIS)
    assert (len(data), [name for name, _ in data.skipped], len(data.input_paths)) == (5, [odd_name], 5)


def test_file_without_times_keeps_sample_rate(write_columns, tmp_path):
    write_columns("0.csv", "", WAVE)
    for index in (1, 2):
        write_columns(f"{index}.csv", "time (s),ECG", TIMES, WAVE)
    data = load(tmp_path)
    assert (len(data), data.spacing) == (3, pytest.approx(0.004))
    assert "sample_rate_assumed" in get_codes(data.ambiguities)


def test_loose_file_keeps_classes_and_groups(write_file, make_image, tmp_path):
    for name in ("overview", "set/a/m1/1", "set/a/m2/1", "set/b/m3/1", "set/b/m3/2"):
        write_file(f"{name}.png", make_image())
    data = load(tmp_path)
    assert (data.labels, data.group_ids.tolist()) == ([None, *"aabb"], [3, 0, 1, 2, 2])


def test_only_directory_groups_are_inferred(write_file, make_image, tmp_path):
    for name in ("a/m1/1", "a/m2/2", "b/m3/3"):
        write_file(f"{name}.png", make_image())
    assert load(tmp_path).has_inferred_groups
    assert not load(tmp_path, group_pattern=r"(\d)").has_inferred_groups


@pytest.mark.parametrize(("header", "gain"), [("ECG (µV)", 1000), ("ECG [V]", 0.001), ("ecg_uV", 1000)])
def test_value_units_are_converted(header, gain, write_columns, tmp_path):
    write_columns("1.csv", "time (s),ECG (mV)", TIMES, WAVE)
    write_columns("2.csv", f"time (s),{header}", TIMES, gain * WAVE)
    data = load(tmp_path)
    assert_allclose(data.sample(1), WAVE)
    assert "units_converted" in get_codes(data.notes)


def test_units_follow_reordered_channels(write_columns, tmp_path):
    write_columns("1.csv", "time (s),Fz (mV),load (N)", TIMES, WAVE, WAVE**2)
    write_columns("2.csv", "time (s),load (kN),Fz (uV)", TIMES, WAVE**2 / 1000, WAVE * 1000)
    assert_allclose(load(tmp_path).sample(1), np.c_[WAVE, WAVE**2])


def test_different_channel_names_are_noted(write_columns, tmp_path):
    write_columns("1.csv", "time (s),Fz,Cz", TIMES, WAVE, WAVE**2)
    write_columns("2.csv", "time (s),Fz,Oz", TIMES, WAVE, WAVE**2)
    assert "channel_names_differ" in get_codes(load(tmp_path).notes)


def test_inconvertible_units_are_reported(write_columns, tmp_path):
    write_columns("1.csv", "time (s),ECG (mV)", TIMES, WAVE)
    write_columns("2.csv", "time (s),ECG (counts)", TIMES, WAVE)
    assert "units_differ" in get_codes(load(tmp_path).ambiguities)


def test_files_of_many_spectra_are_aligned(write_file):
    def read_spectra(path, _):
        axis = AXIS + 5 * int(path.stem)
        return FileSamples(DataKind.SIGNALS, [2 * axis] * 3, axis=axis)

    file_format = FileFormat(FileFamily.RECORDINGS, "bin", read_spectra)
    entries = [FileEntry(name, write_file(name, ""), file_format) for name in ("0.bin", "1.bin")]
    data, _, _ = read_sample_files(entries, LoadOptions(), NULL_PROGRESS)
    assert data.group_ids.tolist() == [0, 0, 0, 1, 1, 1]
    assert_allclose(data.get_batch(np.arange(6))[..., 0], [2 * AXIS[2:]] * 6)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_own_export_is_skipped(suffix, write_columns, rng, tmp_path):
    for index in range(6):
        write_columns(f"{'ab'[index % 2]}/{index}.csv", "", rng.normal(size=40))
    model = klgui.fit(load(tmp_path), klgui.Recipe(features="raw", transform="covariance"))
    klgui.export_table(tmp_path / f"a/scores.{suffix}", model)
    data = load(tmp_path)
    assert (len(data), [reason.code for _, reason in data.skipped]) == (6, ["own_export"])


def test_file_attributes(write_file, make_image, tmp_path):
    timestamp = time.mktime((2020, 5, 6, 12, 0, 0, 0, 0, -1))
    os.utime(write_file("a.png", make_image()), (timestamp, timestamp))
    tifffile.imwrite(tmp_path / "b.tiff", make_image().astype(np.uint16), datetime="2019:01:02 03:04:05")
    (exif := Image.Exif())[0x0132] = "2018:07:08 09:10:11"
    Image.fromarray(make_image()).save(tmp_path / "c.JPG", exif=exif)
    assert {name: values.tolist() for name, values in load(tmp_path).file_attributes.items()} == {
        "format": ["png", "tiff", "jpeg"],
        "dtype": ["uint8", "uint16", "uint8"],
        "date": ["2020-05-06", "2019-01-02", "2018-07-08"],
    }


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_mixed_depths_scale_by_significant_bits(bits, write_file, make_image, tmp_path):
    expected = np.rint((image := make_image()) * ((2**bits - 1) / 255)).astype(np.uint16)
    write_file("a.png", image)
    for index in range(12):  # only the last file is bright
        write_file(f"b{index}.png", expected if index == 11 else expected // 64)
    assert_array_equal(load(tmp_path).get_batch(np.array([0, 12]))[..., 0], [expected] * 2)


def test_declared_bits_override_dark_data(write_file, tmp_path):
    write_file("a.png", np.full((12, 20), 255, np.uint8))
    tifffile.imwrite(tmp_path / "b.tif", np.full((12, 20), 300, np.uint16), extratags=[(281, "H", 1, 4095)])
    assert load(tmp_path).get_batch(np.arange(2))[:, 0, 0, 0].tolist() == [4095, 300]


@pytest.mark.parametrize(
    ("maximum", "declared_bits", "expected"), [(900, None, 1023), (900, 16, 1023), (900, 11, 2047), (5000, 12, 16383)]
)
def test_full_scale(maximum, declared_bits, expected):
    assert infer_full_scale(np.dtype(np.uint16), [np.uint16([0, maximum])], declared_bits) == expected
