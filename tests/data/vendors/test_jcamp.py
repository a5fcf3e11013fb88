from itertools import groupby

import numpy as np
import pytest

import klgui


def encode_number(value, positive_digits, negative_digits):
    digits = str(abs(value))
    return (positive_digits if value >= 0 else negative_digits)[int(digits[0])] + digits[1:]


def encode_line(values, form):
    if form in ("AFFN", "PAC", "exponent"):
        return "".join({"AFFN": " {}", "PAC": "{:+}", "exponent": " {:.5E}"}[form].format(value) for value in values)
    tokens = [encode_number(value, "@ABCDEFGHI", "@abcdefghi") for value in values]
    if "DIF" in form:
        tokens[1:] = [encode_number(step, "%JKLMNOPQR", "%jklmnopqr") for step in np.diff(values)]
    if "DUP" not in form:
        return "".join(tokens)
    runs = [(token, len(list(run))) for token, run in groupby(tokens)]
    return "".join(token + (encode_number(count, " STUVWXYZs", "") if count > 1 else "") for token, count in runs)


def make_block(values, form="AFFN", title="film", y_unit="ABSORBANCE"):
    overlap = "DIF" in form
    lines = [
        f"{400 + 2 * start}{encode_line(values[start : start + 20 + overlap], form)} $$ comment"
        for start in range(0, len(values), 20)
    ]
    header = f"##TITLE={title}\n##JCAMP-DX=5.01\n##XUNITS=1/CM\n##YUNITS={y_unit}\n##Y_FACTOR=0.5\n##FIRSTX=400\n"
    header += f"##LASTX={398 + 2 * len(values)}\n##NPOINTS={len(values)}\n##XYDATA=(X++(Y..Y))\n"
    return header + "\n".join(lines) + "\n##END=\n"


@pytest.mark.parametrize("form", ["AFFN", "PAC", "exponent", "SQZ", "SQZDUP", "DIF", "DIFDUP"])
@pytest.mark.parametrize("seed", range(3))
def test_compression_forms_round_trip(write_file, form, seed):
    rng = np.random.default_rng(seed)
    steps = np.repeat(rng.integers(-60, 60, 30) * rng.integers(0, 2, 30), rng.integers(1, 15, 30))
    values = steps.cumsum()[: 80 + seed]
    data = klgui.load(write_file("a.jdx", make_block(values, form)))
    np.testing.assert_array_equal(data.sample(0), values / 2)
    assert (data.axis[0], data.spacing, data.unit, data.ambiguities) == (400, 2, "cm-1", ())


def test_sqz_value_after_dif_value(write_file):
    text = make_block([10, 20, 20, 0]).replace("400 10 20 20 0", "400A0J0B0@")
    assert klgui.load(write_file("a.dx", text)).sample(0).tolist() == [5, 10, 10, 0]


def test_compound_file_selects_blocks(write_file):
    blocks = [make_block([9, 9, 8], title="blank", y_unit="TRANSMITTANCE")]
    blocks += [make_block([2, 4, index], title=f"run {index}") for index in (6, 8)]
    path = write_file("a.jdx", "##TITLE=all\n##DATA TYPE=LINK\n" + "".join(blocks) + "##END=\n")
    data = klgui.load(path)
    assert [data.sample(index)[2] for index in range(len(data))] == [3, 4]
    assert [item.code for item in data.ambiguities] == ["blocks_omitted"]
    assert klgui.load(path, variable="blank").sample(0).tolist() == [4.5, 4.5, 4]


def test_ntuples_reads_real_page(write_file):
    text = "##TITLE=t\n##NTUPLES=NMR SPECTRUM\n##VAR_NAME=FREQUENCY, REAL, IMAG\n##SYMBOL=X, R, I\n##VAR_DIM=3, 3, 3\n"
    text += "##UNITS=HZ,,\n##FIRST=30, 1, 4\n##LAST=10,\n3, 6\n##FACTOR=1, 2, 3\n"
    text += "##PAGE=N=1\n##DATA TABLE=(X++(R..R)), XYDATA\n30ABC\n##PAGE=N=2\n##DATA TABLE=(X++(I..I)), XYDATA\n30DEF\n"
    path = write_file("a.dx", text + "##END NTUPLES=NMR SPECTRUM\n##END=\n")
    data = klgui.load(path)
    assert (data.sample(0).tolist(), data.axis.tolist(), data.unit) == ([2, 4, 6], [30, 20, 10], "Hz")
    assert klgui.load(path, variable="imag").sample(0).tolist() == [12, 15, 18]


def test_xy_points_with_text_suffix(write_file):
    text = "##TITLE=t\n##JCAMP-DX=4.24\n##XFACTOR=10\n##XYPOINTS=(XY..XY)\n1, 5; 2, 6\n4, 7e1\n##END="
    data = klgui.load(write_file("a.txt", text))
    assert (data.axis.tolist(), data.sample(0).tolist()) == ([10, 20, 40], [5, 6, 70])


@pytest.mark.parametrize(
    ("old", "new", "code", "text"),
    [
        ("440B0", "440B5", "check_value_mismatch", "line 11"),
        ("440B0", "440B0*", "invalid_number", "line 11"),
        ("NPOINTS=50", "NPOINTS=51", "point_count_mismatch", "line 9"),
        ("##FIRSTX=400\n", "", "file_damaged", "FIRSTX"),
    ],
)
def test_damage_is_located(write_file, get_load_error, old, new, code, text):
    error = get_load_error(write_file("a.jdx", make_block(np.arange(50), "DIF").replace(old, new)))
    assert error.code == code and text in str(error)


def test_truncated_file_is_rejected(write_file, assert_truncation_rejected):
    assert_truncation_rejected(write_file("a.jdx", make_block(np.arange(200))), "JCAMP-DX")


def test_selected_blocks_share_one_axis(write_file):
    data = klgui.load(write_file("a.jdx", make_block([2, 4, 6, 8]) + make_block([4, 6, 8])), variable="*")
    assert (data.axis.tolist(), data.sample(0).tolist(), len(data)) == ([400, 402, 404], [1, 2, 3], 2)
