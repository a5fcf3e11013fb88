"""Spectra in the layouts that instruments write. The property tests write a random layout and read it back."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import InputError, load
from klgui.data.schema import InputSchema

AXIS_HEADINGS = ("Wavelength (nm)", "Raman shift", "Wavenumber", "波长")


@dataclass
class Spectra:
    axis: np.ndarray
    values: np.ndarray
    heading: str

    @property
    def names(self):
        return [f"leaf_{chr(ord('a') + index)}" for index in range(len(self.values))]

    @property
    def labels(self):
        return [("oak", "pine")[index % 2] for index in range(len(self.values))]


def make_spectra(rng):
    """Return spectra on an axis that may descend, change its step and repeat a value."""
    length, count = rng.integers(60, 140), rng.integers(4, 10)
    steps = rng.uniform(0.5, 4) * np.linspace(1, rng.choice([1, 1.3]), length)
    steps[length // 2 :] *= rng.choice([1, 3])
    steps[length // 3] *= rng.choice([0, 1])
    axis = (rng.uniform(200, 1500) + steps.cumsum()).round(2)[:: rng.choice([1, -1])]
    peaks = np.exp(-(((np.arange(length) - rng.uniform(15, length - 15, (count, 1))) / 12) ** 2))
    values = (rng.choice([1, 30]) * (peaks + rng.normal(0, 0.01, peaks.shape))).round(4)
    return Spectra(axis, values, str(rng.choice(AXIS_HEADINGS)))


def iter_long_rows(spectra):
    for name, label, values in zip(spectra.names, spectra.labels, spectra.values, strict=True):
        for position, value in zip(spectra.axis, values, strict=True):
            yield [name, label, position, value]


def make_blocks(spectra):
    return [
        row
        for name, values in zip(spectra.names, spectra.values, strict=True)
        for row in (["[Scan]"], [f"Name = {name}"], [spectra.heading, "Counts"], *np.c_[spectra.axis, values], [])
    ]


def make_pairs(spectra):
    columns = [column for values in spectra.values for column in (spectra.axis, values)]
    names = [cell for name in spectra.names for cell in (name, "")]
    return [names, [spectra.heading, "%T"] * len(spectra.values), *np.transpose(columns)]


def make_labeled_rows(spectra):
    return [[label, *values] for label, values in zip(spectra.labels, spectra.values, strict=True)]


# name: (builder of the rows, whether it writes names, whether it writes labels)
LAYOUTS = {
    "columns": (lambda s: [[s.heading, *s.names], *np.c_[s.axis, s.values.T]], True, False),
    "headerless columns": (lambda s: np.c_[s.axis, s.values.T], False, False),
    "index and columns": (
        lambda s: [["", s.heading, *s.names], *([i, *row] for i, row in enumerate(np.c_[s.axis, s.values.T]))],
        True,
        False,
    ),
    "units and classes": (
        lambda s: [
            [s.heading, *s.names],
            ["class", *s.labels],
            ["[nm]", *["[counts]"] * len(s.values)],
            *np.c_[s.axis, s.values.T],
        ],
        True,
        True,
    ),
    "pairs": (make_pairs, True, False),
    "blocks": (make_blocks, True, False),
    "long": (lambda s: [["sample", "class", s.heading, "intensity"], *iter_long_rows(s)], True, True),
    "rows": (lambda s: [["class", *s.axis], *make_labeled_rows(s)], False, True),
    "two axis rows": (
        lambda s: [["class", *s.axis], ["cm-1", *(1e7 / s.axis).round(1)], *make_labeled_rows(s)],
        False,
        True,
    ),
    "declared roles": (
        lambda s: [["tree", *s.axis], ["discrete", *["continuous"] * len(s.axis)], ["class"], *make_labeled_rows(s)],
        False,
        True,
    ),
    "prefix and reference": (
        lambda s: [
            ["class", *(f"X{position}" for position in s.axis), "protein"],
            *([*row, 9.5 + index * 7 % 5] for index, row in enumerate(make_labeled_rows(s))),
        ],
        False,
        True,
    ),
}


def format_rows(rows, separator=",", decimal=".", newline="\n"):
    return "".join(separator.join(str(cell).replace(".", decimal) for cell in row) + newline for row in rows)


def format_random_dialect(rows, rng):
    separator, decimal = [(",", "."), ("\t", "."), (";", ","), ("\t", ",")][rng.integers(4)]
    preamble = str(rng.choice(["", "Spectrometer export\nOperator: AB\0\0\0\0\n\n"]))
    return preamble + format_rows(rows, separator, decimal, str(rng.choice(["\n", "\r\n"])))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_layout_round_trip(layout, seed, write_file, stack_samples):
    rng = np.random.default_rng([seed, len(layout)])
    spectra, (make_rows, has_names, has_labels) = make_spectra(rng), LAYOUTS[layout]
    data = load(write_file("s.txt", format_random_dialect(make_rows(spectra), rng)))
    assert data.kind == "signals"
    assert_array_equal(stack_samples(data), spectra.values)
    assert_array_equal(data.axis, spectra.axis)
    assert data.labels == (spectra.labels if has_labels else None)
    assert not has_names or data.names == spectra.names


@pytest.mark.parametrize("layout", LAYOUTS)
def test_directory_agrees_with_file(layout, write_file, tmp_path, rng):
    spectra = make_spectra(rng)
    for name in ("a/1.txt", "b/2.txt"):
        write_file(name, format_rows(LAYOUTS[layout][0](spectra)))
    data = load(tmp_path)
    assert_array_equal(data.axis, spectra.axis)
    assert_array_equal(np.column_stack([data.sample(i) for i in range(len(data))]).T, np.tile(spectra.values, (2, 1)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_schema_reads_same_layout(layout, write_file, rng, stack_samples):
    spectra = make_spectra(rng)
    path = write_file("s.txt", format_rows(LAYOUTS[layout][0](spectra)))
    assert_array_equal(stack_samples(InputSchema.from_dataset(load(path)).load_dataset(path)), spectra.values)


def test_shuffled_long_format(write_file, rng, stack_samples):
    axis, values = np.arange(400, 480, 2), rng.random((3, 40)).round(3)
    rows = [[f"s{index}", *pair] for index, row in enumerate(values) for pair in zip(axis, row, strict=True)]
    data = load(write_file("s.csv", format_rows([["id", "nm", "abs"], *rng.permutation(rows)])))
    assert_array_equal(stack_samples(data)[np.argsort(data.names)], values)


def test_map_coordinates_are_metadata(write_file, rng):
    spectra = make_spectra(rng)
    rows = [
        [index // 2, index % 2, *pair]
        for index, row in enumerate(spectra.values)
        for pair in zip(spectra.axis, row, strict=True)
    ]
    data = load(write_file("map.txt", format_rows(rows, "\t")))
    assert (len(data), data.labels, len(data.metadata)) == (len(spectra.values), None, 2)


def test_differing_axes_are_interpolated(write_file):
    first, second = np.arange(400.0, 500, 2), np.arange(405.0, 505, 2)
    data = load(
        write_file("s.csv", format_rows([["nm", "a", "nm", "b"], *np.c_[first, 2 * first, second, 3 * second]]))
    )
    assert_allclose(data.sample(1), 3 * first[3:])
    assert data.notes[0].code == "signal_axes_interpolated"


def test_close_layouts_are_reported(write_file, rng):
    path = write_file("s.csv", format_rows(np.c_[0.5 + 2.5 * np.arange(50), rng.normal(size=(50, 3)).round(3)]))
    [ambiguity] = load(path).ambiguities
    assert (ambiguity.code, ambiguity.parameters["option"], ambiguity.parameters["value"]) == (
        "layout_ambiguous",
        "samples_in",
        "rows",
    )
    assert (len(load(path)), len(load(path, samples_in="rows"))) == (3, 50)
    with pytest.raises(InputError, match="no repeated axis"):
        load(path, samples_in="blocks")


def test_repeated_measurements_stay_rows(write_file, rng):
    rows = [[f"p{i // 20}", i % 20 * 5, *rng.normal(size=3).round(3), "ab"[i // 20 % 2]] for i in range(120)]
    data = load(write_file("t.csv", format_rows([["patient", "time", "u", "v", "w", "class"], *rows])))
    assert (data.kind, len(data)) == ("table", 120)


def test_sorted_table_stays_rows(write_file, rng):
    length = np.sort(rng.normal(50, 8, 80))
    values = np.c_[length, length[:, None] * [2, 3] + rng.normal(size=(80, 2))].round(3)
    data = load(write_file("t.csv", format_rows([["beak", "wing", "tail"], *values])))
    assert data.columns == ("beak", "wing", "tail")


def test_oscilloscope_increment(write_file, rng, stack_samples):
    values = rng.normal(size=(2, 80)).round(2)
    header = "X,CH1,CH2,Start,Increment\nSequence,Volt,Volt,-1e-3,2e-6\n"
    data = load(write_file("s.csv", header + format_rows([i, *row] for i, row in enumerate(values.T))))
    assert (data.names, data.spacing, data.unit) == (["CH1", "CH2"], 2e-6, "s")
    assert_array_equal(stack_samples(data), values)


def test_settings_left_of_trace(write_file, rng):
    values = rng.normal(size=200).round(2)
    settings = [["Record Length", 200], ["Source", "CH1"], *[["", ""]] * 198]
    rows = [
        [*cells, "", round(i * 1e-3 - 0.05, 5), value]
        for i, (cells, value) in enumerate(zip(settings, values, strict=True))
    ]
    assert_array_equal(load(write_file("s.csv", format_rows(rows))).sample(0), values)


@pytest.mark.parametrize("convert", [lambda axis: 1239.84 / axis, lambda axis: axis / 1000])
def test_converted_axis_row_is_not_a_sample(convert, write_file, rng, stack_samples):
    axis, values = np.arange(400.0, 600, 2), rng.uniform(0, 5, (5, 100)).round(3)
    axis_rows = [["nm", *axis], ["other", *convert(axis).round(4)], ["cm-1", *(1e7 / axis).round(1)]]
    data = load(write_file("s.csv", format_rows([*axis_rows, *([f"s{i}", *row] for i, row in enumerate(values))])))
    assert_array_equal(stack_samples(data), values)


def test_space_separated_blocks(write_file, rng, stack_samples):
    spectra = make_spectra(rng)
    blocks = [
        [[f"Title = Particle {index}"], ["Gain = 2"], [], *np.c_[spectra.axis, values]]
        for index, values in enumerate(spectra.values)
    ]
    data = load(write_file("s.txt", "".join(format_rows(block, " ") for block in blocks)))
    assert data.names[1] == "Particle 1"
    assert_array_equal(stack_samples(data), spectra.values)


def test_unit_row_converts_directory(write_file, tmp_path, rng):
    times, values = np.arange(50) / 100, rng.random(50)
    for unit, gain in (("V", 1), ("mV", 1000)):
        write_file(f"{gain}.csv", f"X,CH1\nsecond,{unit}\n" + format_rows(np.c_[times, gain * values]))
    assert_allclose(load(tmp_path).sample(1), values)


@pytest.mark.parametrize(
    ("header", "make_row"),
    [
        ("a,b,nm", lambda position, values: [*values, position]),
        ("nm,a,b\n-,-,-", lambda position, values: [position, *values]),
        ("nm,a,b,remark", lambda position, values: [position, *values, "checked"]),
        ("nm,a,b\n,0.5,0.5", lambda position, values: [position, *values]),
    ],
)
def test_named_axis_among_other_cells(header, make_row, write_file, rng, stack_samples):
    axis, values = np.arange(400, 500, 2), rng.random((2, 50)).round(3)
    data = load(write_file("s.csv", f"{header}\n" + format_rows(map(make_row, axis, values.T, strict=True))))
    assert_array_equal(data.axis, axis)
    assert_array_equal(stack_samples(data), values)


def test_time_unit_in_unit_row(write_file, rng):
    data = load(write_file("s.csv", "Time,Force\nms,N\n" + format_rows(np.c_[2 * np.arange(50), rng.random(50)])))
    assert (data.names, data.spacing, data.unit) == (["Force"], 0.002, "s")


@pytest.mark.parametrize(
    ("template", "start"), [("wl{}", 1), ("{:,}", 980), ("{:,.1f}", 990), ("band-{}", 400), ("{} (nm)", 400)]
)
def test_header_notations(template, start, write_file, stack_samples):
    axis, values = start + np.arange(40), np.sin(np.arange(40) / 9 + np.arange(4)[:, None]).round(4)
    rows = [['"sample\nname"', *map(template.format, axis)], *([f"s{i}", *row] for i, row in enumerate(values))]
    data = load(write_file("s.txt", format_rows(rows, "\t")))
    assert_array_equal(data.axis, axis)
    assert_array_equal(stack_samples(data), values)


def test_sparse_signal_is_reported(write_file, rng):
    rows = [[f"s{index}", *rng.random(60).round(3)] for index in range(4)]
    rows[2][10:55] = [""] * 45
    [ambiguity] = load(write_file("s.csv", format_rows([["id", *range(400, 520, 2)], *rows]))).ambiguities
    assert (ambiguity.code, ambiguity.parameters["names"]) == ("sparse_signals", "'s2'")
