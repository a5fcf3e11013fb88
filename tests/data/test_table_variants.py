import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui

AXIS = np.arange(400, 700, 2.5)
PEAK = np.exp(-(((AXIS - 520) / 40) ** 2)).round(4)


def format_columns(header, *columns):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("y,position", (PEAK, AXIS)),
        ("Energy (eV),Wavelength (nm),PL", ((1239.84 / AXIS).round(4), AXIS, PEAK)),
        ("Wavelength (nm),E (eV),PL", (AXIS, (1239.84 / AXIS).round(4), PEAK)),
    ],
)
def test_axis_columns_are_no_signals(header, columns, write_file, stack_samples):
    data = klgui.load(write_file("a.csv", format_columns(header, *columns)))
    assert_allclose(stack_samples(data), [PEAK])
    assert_allclose(data.axis, AXIS)


@pytest.mark.parametrize("heading", ["Długość fali [nm]", "Lunghezza d'onda", "Длина волны", "파장"])
def test_short_spectra_with_translated_heading(heading, write_file):
    data = klgui.load(write_file("a.csv", format_columns(f"{heading},A,B", AXIS[::5], PEAK[::5], 2 * PEAK[::5])))
    assert (data.kind, data.names) == ("signals", ["A", "B"])


@pytest.mark.parametrize("prefix", ["", "P"])
@pytest.mark.parametrize("heading", ["Sujet", "Proband", "Paciente", "SUBJID", "患者"])
def test_translated_subject_heading_gives_groups(heading, prefix, rng, write_file):
    subjects = [f"{prefix}{number}" for number in rng.permutation(40) // 4]
    text = format_columns(f"{heading},a,b,label", subjects, *rng.normal(size=(2, 40)), "xy" * 20)
    data = klgui.load(write_file("a.csv", text))
    assert (data.columns, len(set(data.group_ids))) == (("a", "b"), 10)


def test_serial_dates_in_row_order_are_metadata(rng, write_file):
    dates = 45_000 + rng.random(40).cumsum()
    text = format_columns("Acquired,a,b,label", dates, *rng.normal(size=(2, 40)), "xy" * 20)
    assert klgui.load(write_file("a.csv", text)).columns == ("a", "b")


def test_absorbance_among_transmittance_is_reported(write_file, tmp_path):
    write_file("1.csv", format_columns("nm,Absorbance", AXIS, PEAK))
    write_file("2.csv", format_columns("nm,%T", AXIS, 100 * 10**-PEAK))
    assert "units_differ" in [ambiguity.code for ambiguity in klgui.load(tmp_path).ambiguities]


def test_units_in_full_width_brackets(write_file, tmp_path):
    write_file("1.csv", format_columns("时间（ms）,电压（V）", AXIS, PEAK))
    write_file("2.csv", format_columns("时间（ms）,电压（mV）", AXIS, 1000 * PEAK))
    data = klgui.load(tmp_path)
    assert_allclose(data.sample(1), PEAK)
    assert data.spacing == pytest.approx(0.0025)
