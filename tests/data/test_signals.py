import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import wavfile

from klgui import InputError, load

AXIS = np.arange(1800, 1000, -10)
SPECTRA = np.round(np.sin(AXIS / 90 + np.arange(4)[:, None]), 4)


def format_rows(rows, sep=","):
    return "".join(sep.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("heading", ["{}", "{} cm-1", "X{}"])
def test_numeric_header_is_axis(heading, write_file, stack_samples):
    rows = [["class", *map(heading.format, AXIS)], *([i % 2, *row] for i, row in enumerate(SPECTRA))]
    data = load(write_file("s.csv", format_rows(rows)))
    assert (data.kind, data.labels, data.spacing) == ("signals", list("0101"), 10)
    assert_array_equal(data.axis, AXIS)
    assert_array_equal(stack_samples(data), SPECTRA)


def test_all_numeric_header(write_file, stack_samples):
    assert_array_equal(stack_samples(load(write_file("s.csv", format_rows([AXIS, *SPECTRA])))), SPECTRA)


def test_monotonic_rows_are_data(write_file, rng):
    assert len(load(write_file("s.csv", format_rows(rng.random((6, 40)).cumsum(axis=1))))) == 6


def test_spectra_in_columns(write_file, stack_samples):
    text = format_rows([["Wavenumber (cm-1)", "a1", "a2", "b1", "b2"], *np.c_[AXIS, SPECTRA.T]])
    data = load(write_file("s.csv", text), label_pattern="[ab]")
    assert (data.labels, data.unit, data.ambiguities) == (list("aabb"), "cm-1", ())
    assert_array_equal(stack_samples(data), SPECTRA)


def test_rows_of_differing_lengths(write_file):
    rows = [["ab"[i % 2], *row[: 50 + 9 * i]] for i, row in enumerate(SPECTRA)]
    assert load(write_file("s.csv", format_rows(rows))).shapes[:, 0].tolist() == [50, 59, 68, 77]


def test_spectrum_files_with_preamble(tmp_path, write_file, stack_samples):
    for i, row in enumerate(SPECTRA):
        text = "Instrument\tFT 100\nPoints\t80\nXYDATA\n" + format_rows(np.c_[AXIS, row], "\t").replace(".", ",")
        write_file(f"{'ab'[i // 2]}/{i}.txt", text)
    data = load(tmp_path)
    assert_array_equal(data.axis, AXIS)
    assert_array_equal(stack_samples(data), SPECTRA)


def test_one_column_of_decimal_commas(write_file):
    assert_array_equal(load(write_file("s.txt", format_rows(SPECTRA.T[:, :1]).replace(".", ","))).sample(0), SPECTRA[0])


def test_axes_are_interpolated_to_overlap(tmp_path, write_file):
    write_file("a.csv", format_rows(np.c_[AXIS, 2 * AXIS]))
    write_file("b.csv", format_rows(np.c_[AXIS + 25, 3 * (AXIS + 25)][::-1]))
    data = load(tmp_path)
    assert_array_equal(data.axis, AXIS[:-3])
    assert_allclose(data.sample(1), 3 * data.axis)


def test_time_column_and_channels(tmp_path, write_file, rng):
    first, second = rng.random((50, 2)), rng.random((70, 2))
    write_file("a.csv", "time (ms),x,z\n" + format_rows(np.c_[np.arange(50) * 2, first]))
    write_file("b.csv", "time (ms),z,x\n" + format_rows(np.c_[np.arange(70) * 2 + 500, second]))
    data = load(tmp_path)
    assert (data.channels, data.spacing, data.unit, data.axis) == (("x", "z"), 0.002, "s", None)
    assert_allclose(data.sample(1), second[:, ::-1])


@pytest.mark.parametrize(("value", "dtype"), [(192, "u1"), (2**14, "i2"), (2**30, "i4"), (0.5, "f4")])
def test_wav_scaling(value, dtype, tmp_path):
    wavfile.write(tmp_path / "a.wav", 8000, np.full(64, value, dtype))
    assert_allclose(load(tmp_path / "a.wav").sample(0), 0.5)
    with pytest.raises(InputError, match="cannot be read as images"):
        load(tmp_path / "a.wav", kind="images")


def test_resampling_to_lowest_rate(tmp_path):
    for rate in (8000, 12000):
        wavfile.write(tmp_path / f"{rate}.wav", rate, np.sin(np.arange(rate) / rate * 600).astype("f4"))
    data = load(tmp_path)
    assert data.spacing == 1 / 8000
    assert_allclose(data.sample(1)[20:-20], data.sample(0)[20:-20], atol=0.01)


def test_label_row_above_column_spectra(write_file, stack_samples):
    data = load(write_file("s.csv", format_rows([["nm", *"pqrs"], ["class", *"abab"], *np.c_[AXIS, SPECTRA.T]])))
    assert (data.names, data.labels) == (list("pqrs"), list("abab"))
    assert_array_equal(stack_samples(data), SPECTRA)


def test_reference_values_are_metadata(write_file, stack_samples):
    data = load(write_file("s.csv", format_rows([["protein", *AXIS], *np.c_[[9.5, 8.1, 7.2, 9.9], SPECTRA]])))
    assert (data.kind, list(data.metadata)) == ("signals", ["protein"])
    assert_array_equal(stack_samples(data), SPECTRA)
