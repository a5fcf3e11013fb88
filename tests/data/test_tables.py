import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from klgui import InputError, load

VALUES = np.round(np.random.default_rng(1).normal(0, 900, (12, 3)), 2)
LABELS = ["healthy", "sick"] * 6
NAMES = ("width", "height", "mass")


def format_table(sep=",", number="{:.2f}".format, header=(*NAMES, "class"), labels=LABELS, trail="", end="\n"):
    rows = [sep.join([*map(number, row), label]) + trail for row, label in zip(VALUES, labels, strict=True)]
    return end.join([sep.join(header), *rows] if header else rows) + end


def format_german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def format_full_width(value):
    return "".join(chr(ord(letter) + 0xFEE0) for letter in f"{value:.2f}")


def insert_line(text, index, line):
    lines = text.splitlines()
    return "\n".join([*lines[:index], line, *lines[index:]])


DIALECTS = {
    "clean": format_table(),
    "tabs": format_table("\t"),
    "bars": format_table("|"),
    "aligned": format_table("   "),
    "spaces and decimal commas": format_table(" ", lambda value: f"{value:.2f}".replace(".", ",")),
    "quoted throughout": format_table(number='"{:.2f}"'.format, labels=[f'"{label}"' for label in LABELS]),
    "spaces before quotes": format_table(", ", labels=[f'"{label}"' for label in LABELS]),
    "stray spaces": format_table(" , "),
    "decimal commas": format_table(";", lambda value: f"{value:.2f}".replace(".", ",")),
    "German thousands": format_table(";", format_german),
    "French thousands": format_table(";", lambda value: format_german(value).replace(".", "\u202f")),
    "quoted thousands": format_table(number='"{:,.2f}"'.format),
    "quoted decimal commas": format_table(number=lambda value: f'"{format_german(value)}"'),
    "typographic minus": format_table(number=lambda value: f"{value:.2f}".replace("-", "−")),
    "full width": format_table(number=format_full_width),
    "units": format_table(number="{:.2f} mm".format),
    "percent": format_table(number="{:.2f}%".format),
    "exponents": format_table(number="{:.6E}".format),
    "no header": format_table(header=None),
    "titles": "Batch 7, measured by Ann\nexported,3 March\n\n" + format_table(),
    "padded title": "Batch 7,,,\n,,,\n" + format_table(),
    "separator line": "sep=;\n" + format_table(";"),
    "comments": insert_line("# made by a script\n" + format_table(), 5, "# second day"),
    "commented header": "# " + format_table(" "),
    "units row": insert_line(format_table(), 1, "(mm),(mm),(g),"),
    "header repeated": insert_line(format_table(), 6, "width,height,mass,class"),
    "empty rows": insert_line(format_table(), 4, ",,,") + "\n\n",
    "totals": format_table() + "Total,1,2,\nEnd of report\n",
    "trailing separators": format_table(trail=","),
    "old Mac line ends": format_table(end="\r"),
    "byte order mark": "\ufeff" + format_table(end="\r\n"),
    "misspelled labels": format_table(labels=["healthy", "sick", "Healthy", "sick.", *LABELS[4:]]),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects_give_equal_tables(name, write_file, stack_samples):
    data = load(write_file("t.txt", DIALECTS[name]))
    assert_allclose(stack_samples(data), VALUES)
    assert (data.kind, data.labels, data.ambiguities) == ("table", LABELS, ())
    assert name == "no header" or data.columns == NAMES


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("gbk", ["健康", "患病"]),
        ("utf-8", ["Daë Vélô-Façlätî", "blue"]),
        ("utf-8", ["函皋凰剐", "grün"]),
        ("utf-8", ["α", "β"]),
        ("cp1252", ["grün", "weiß"]),
        ("utf-16", ["α", "β"]),
        ("utf-8", ["None", "#1"]),
        ("utf-8", ["é", "b"]),
        ("utf-8", ["null", "wt"]),
        ("cp1252", ["sain", "lésé"]),
    ],
)
def test_labels_keep_their_text(encoding, labels, write_file):
    assert load(write_file("t.csv", format_table(labels=labels * 6), encoding)).labels == labels * 6


def test_numeric_label_order(write_file):
    data = load(write_file("t.csv", format_table(labels=["10.0", "-1", "2", "NA"] * 3)))
    assert data.class_target.names == ("-1", "2", "10")
    assert data.labels[:4] == ["10", "-1", "2", None]


@pytest.mark.parametrize("marker", ["", "?", "NA", "n/a", "#DIV/0!", "inf"])
def test_missing_value_markers(marker, write_file):
    assert_array_equal(
        load(write_file("t.csv", insert_line(format_table(), 1, f"1,{marker},3,sick"))).sample(0), [1, np.nan, 3]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (insert_line(format_table(), 8, "1,2,3,4,sick"), "line 9 has 5 cells"),
        (insert_line(format_table(), 8, "1,2,sick"), "line 9 has 3 cells"),
        (insert_line(format_table(), 8, "1,<0.1,3,sick"), "line 9, '<0.1' in 'height'"),
        (insert_line(format_table(), 8, "1,1_2,3,sick"), "line 9, '1_2'"),
        (insert_line(format_table(), 1, "about 5,2.5,3.5,sick"), "line 2, 'about 5' in 'width'"),
        ("about 5,2.5,3.5,sick\n" + format_table(header=None), "line 1 could be a header"),
        (insert_line(format_table(), 3, '1,2,3,"sick'), "quotation mark on line 4"),
        ("a\tb\n1,234\t5\n2,345\t6\n", "'1,234' could be .* decimal"),
        ("a;b\n1.234;5\n987;6\n", "'1.234' could be .* decimal"),
        ("3,14\n3,25\n2,71\n", "one decimal or two"),
        ("a,b,class\n", "no rows of data"),
        ("", "no rows"),
    ],
)
def test_invalid_table_error_names_position(text, message, write_file):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        load(write_file("t.csv", text))


def test_read_error_keeps_option_parameters(write_file):
    with pytest.raises(InputError) as error:
        load(write_file("t.tsv", "a\tb\n1,234\t5\n2,345\t6\n"))
    reason = error.value.message.parameters["reason"]
    assert (error.value.code, reason.parameters["option"]) == ("ambiguous_decimal", "decimal")
    assert "Set Decimal mark to" in reason.template.format_map({**reason.parameters, "option": "Decimal mark"})


def test_decimal_option_resolves_ambiguity(write_file):
    path = write_file("t.tsv", "a\tb\n1,234\t5\n2,345\t6\n")
    assert [load(path, decimal=mark).sample(0)[0] for mark in ".,"] == [1234, 1.234]


def test_last_chunk_is_parsed(write_file):
    data = load(write_file("t.csv", "x,y,class\n" + "1,2,01\n3,4,02\n" * 15000 + "1.6,2,01\n"))
    assert (data.sample(30000)[0], data.class_target.names) == (1.6, ("01", "02"))


@pytest.fixture
def clinical_table(write_file, rng):
    rows = [
        f"{i},S{i:02},p{i // 2},2024-03-{i + 1:02},{'fm'[i % 3 > 0]},{rng.random():.3f},{20 + i * 7 % 9},"
        f"{i % 2},{'ab'[i % 2]}"
        for i in range(20)
    ]
    return write_file("t.csv", "\n".join([",sample,patientID,date,sex,refractive index,age,code,Diagnosis", *rows]))


def test_role_inference(clinical_table):
    data = load(clinical_table)
    assert data.columns == ("refractive index", "age")
    assert set(data.metadata) >= {"sex", "date", "code"}
    assert_array_equal(data.group_ids, np.arange(20) // 2)
    assert "'code' gives the label away" in data.ambiguities[0]


def test_role_options(clinical_table):
    data = load(
        clinical_table,
        label_column="code",
        group_column="",
        name_column="2",
        feature_columns="sex",
        ignored_columns="age",
    )
    assert data.columns == ("sex = f", "sex = m", "refractive index")
    assert (data.class_target.names, data.group_ids, data.names[1]) == (("0", "1"), None, "S01")
    assert_array_equal(data.sample(1)[:2], [0, 1])
    with pytest.raises(InputError, match=r"no column 'klass'.*'Diagnosis'"):
        load(clinical_table, label_column="klass")


def test_unnamed_id_is_excluded(write_file, rng):
    rows = [f"{rng.integers(1e5, 1e8)},{'MB'[i % 2]},{rng.random():.3f},{rng.random():.3f}" for i in range(30)]
    data = load(write_file("t.data", "\n".join(rows)))
    assert (len(data.columns), data.class_target.names, data.ambiguities) == (2, ("B", "M"), ())


def test_row_names_without_header_cell(write_file):
    data = load(write_file("t.txt", '"x" "y"\n"a 1" 1.5 2\n"b" 2.5 3.5\n"c" 0.5 1\n'))
    assert (data.names, data.columns) == (["a 1", "b", "c"], ("x", "y"))


def test_samples_in_columns(write_file, stack_samples):
    path = write_file("t.csv", "gene,s1,s2,s3,s4\nclass,a,b,a,b\nTP53,1.5,2,3,4\nMYC,5,6.5,7,8\nRB1,9,1,2.5,3\n")
    data = load(path, samples_in="columns")
    assert (data.names, data.labels, data.columns) == (["s1", "s2", "s3", "s4"], list("abab"), ("TP53", "MYC", "RB1"))
    assert_array_equal(stack_samples(data)[1], [2, 6.5, 1])


@pytest.mark.parametrize(("order", "expected"), [("rows", [[1, 2, 3], [4, 5, 6]]), ("columns", [[1, 3, 5], [2, 4, 6]])])
def test_rows_become_images(order, expected, write_file):
    data = load(write_file("t.csv", "1,2,3,4,5,6,a\n6,5,4,3,2,9,b\n" * 2), image_shape="2x3", image_order=order)
    assert_array_equal(data.sample(0), expected)


def test_workbook_with_offset_and_merged_cells(tmp_path, stack_samples):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Measured in 2024")
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Batch 7")
        sheet.write_row(2, 1, ["group", *NAMES])
        for index, row in enumerate(VALUES):
            sheet.write_row(3 + index, 2, row)
        sheet.write_string(4, 2, f"{VALUES[1, 0]}".replace(".", ","))
        sheet.merge_range(3, 1, 8, 1, "wild")
        sheet.merge_range(9, 1, 14, 1, "mutant")
    data = load(tmp_path / "t.xlsx")
    assert_allclose(stack_samples(data), VALUES)
    assert (data.labels, data.ambiguities) == (["wild"] * 6 + ["mutant"] * 6, ())
    with pytest.raises(InputError, match="no sheet 'Other'"):
        load(tmp_path / "t.xlsx", sheet="Other")


def test_arff_attribute_types(write_file, stack_samples):
    text = (
        "% note\n@relation r\n@attribute size integer\n@attribute 'the colour' {red, 'dark blue'}\n"
        '@attribute seen date "yyyy-MM-dd"\n@attribute\tanswer {1,2}\n@data\n'
        "1.5,red,2024-01-01,1\n?,'dark blue',2024-01-02,2\n3,?,2024-01-03,1\n"
    )
    data = load(write_file("t.arff", text))
    assert (data.columns, data.labels) == (("size", "the colour = dark blue", "the colour = red"), ["1", "2", "1"])
    assert_array_equal(stack_samples(data), [[1.5, 0, 1], [np.nan, 1, 0], [3, np.nan, np.nan]])


def test_imagej_source_images_are_groups(write_file, rng):
    rows = [f"{i + 1},a{i // 3}.tif,{rng.random():.2f},{rng.random():.2f}" for i in range(9)]
    data = load(write_file("Results.csv", "\n".join([" ,Label,Area,Mean", *rows])))
    assert (data.columns, data.labels, data.group_ids.tolist()) == (("Area", "Mean"), None, [0, 0, 0, 1, 1, 1, 2, 2, 2])


def test_zero_based_numeric_header(write_file):
    assert len(load(write_file("t.csv", "0,1\n1.5,2.5\n3.5,0.5\n"))) == 2


def test_doses_can_be_classes(write_file):
    assert load(write_file("t.csv", format_table(labels=["0.5", "2.5"] * 6))).class_target.names == ("0.5", "2.5")


def test_labels_are_unicode_normalized(write_file):
    data = load(write_file("t.csv", format_table(labels=["\u00e9", "e\u0301", "b"] * 4)))
    assert data.class_target.names == ("b", "\u00e9")
