"""Identifiers are text and never features, and labels are classes."""

import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import klgui
from klgui import InputError, load
from klgui.data.schema import InputSchema

ROW_COUNT = 60
INDICES = np.arange(ROW_COUNT)
SERIAL_NUMBERS = np.sort(np.random.default_rng(1).choice(900, ROW_COUNT, replace=False)) + 2000


@pytest.fixture
def write_table(tmp_path, rng):
    """Write the given columns, three noise features and, unless the columns have one, a sorted class."""

    def write_columns(columns, name="t.csv"):
        count = len(next(iter(columns.values())))
        columns = {**columns, **dict(zip("uvw", rng.normal(size=(3, count)).round(3), strict=True))}
        columns.setdefault("class", ["AB"[2 * index >= count] for index in range(count)])
        (tmp_path / name).parent.mkdir(exist_ok=True)
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            rows = zip(*filter(lambda cells: cells is not None, columns.values()), strict=True)
            csv.writer(file).writerows([[key for key, cells in columns.items() if cells is not None], *rows])
        return tmp_path / name

    return write_columns


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("ear_tag", SERIAL_NUMBERS[::-1]),
        ("Tiernummer", SERIAL_NUMBERS[::-1]),
        ("örnek", SERIAL_NUMBERS),
        ("näyte", INDICES * 7 % ROW_COUNT + 500),
        ("ref", 20240000 + INDICES * 7 % ROW_COUNT * 131),
        ("ref", [f"{index * 7 % ROW_COUNT * 13:05}" for index in INDICES]),
        ("ref", [f"{index // 30 + 1}.{index % 30 + 1}" for index in INDICES]),
        ("specimen_id", [f"{index % 7}.{index}" for index in INDICES]),
        ("djur", SERIAL_NUMBERS[INDICES // 3]),
        ("Zeit (min)", SERIAL_NUMBERS / 7),
        ("aika", INDICES * 0.25),
        ("Metadata_Site", INDICES % 4 + 1),
    ],
)
def test_identifier_is_metadata(heading, cells, write_table):
    data = load(write_table({heading: cells}))
    assert (data.columns, list(data.metadata)) == (("u", "v", "w"), [heading])
    assert heading in data.notes[0]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("weight", SERIAL_NUMBERS),
        ("stem (mm)", SERIAL_NUMBERS),
        ("reaction_time", SERIAL_NUMBERS / 7),
        ("time", np.random.default_rng(2).normal(9, 1, ROW_COUNT).round(2)),
        ("glucose", np.sort(np.random.default_rng(2).normal(100, 9, ROW_COUNT).round())),
        ("glucose", np.sort(np.random.default_rng(2).normal(5, 1, ROW_COUNT).round(2))),
        ("colonies", np.sort(np.random.default_rng(2).lognormal(10, 1, ROW_COUNT).round())),
        ("voltage", INDICES // 5 * 10),
        ("parent_education", INDICES % 7),
        ("copy_number", INDICES * 7 % 5),
    ],
)
def test_measurement_is_feature(heading, cells, write_table):
    assert load(write_table({heading: cells})).columns == (heading, "u", "v", "w")


def test_object_references_are_metadata(write_table):
    references = {"Parent_Cells": INDICES % 7, "Closest_ObjectNumber_5": INDICES % 4}
    data = load(write_table({"ImageNumber": INDICES // 10, "ObjectNumber": INDICES % 10, **references}))
    assert data.columns == ("u", "v", "w")


def test_correlated_sorted_column_is_feature(write_table, rng):
    path = write_table({"beak": SERIAL_NUMBERS, "wing": SERIAL_NUMBERS + rng.normal(0, 90, ROW_COUNT)})
    assert load(path).columns[:2] == ("beak", "wing")


def test_model_with_identifier_feature_applies(write_table):
    path = write_table({"ear_tag": SERIAL_NUMBERS})
    schema = InputSchema.from_dataset(load(path, feature_columns="ear_tag"))
    for data in (schema.load_dataset(path), schema.conform_dataset(load(path))):
        assert (data.columns[0], data.sample(0)[0]) == ("ear_tag", SERIAL_NUMBERS[0])


@pytest.mark.parametrize("option", ["name_column", "group_column", "label_column", "metadata_columns"])
@pytest.mark.parametrize(
    "cells", [("0007", "07"), ("123456789012345678", "123456789012345679"), ("3E3", "30E2"), ("-/-", "+/-")]
)
def test_identifier_stays_text(option, cells, write_table):
    data = load(write_table({"key": cells * 5}), **{option: "key"})
    actual = {"name_column": data.names, "label_column": data.labels}.get(option) or data.metadata["key"]
    assert tuple(actual[:2]) == cells


def test_long_ids_form_separate_groups(write_table):
    path = write_table({"patient": [10**17 + index // 2 for index in range(20)]})
    assert_array_equal(load(path).group_ids, np.arange(20) // 2)
    assert (load(path).has_inferred_groups, load(path, group_column="patient").has_inferred_groups) == (True, False)


def test_ids_with_gap_are_names(write_table):
    data = load(write_table({"sample_id": ["s1", "", "s3", "s4", "s5", "s6"]}))
    assert (data.names[:2], data.group_ids) == (["s1", "row 2"], None)


def test_group_numbers_beside_label(write_table):
    assert_array_equal(load(write_table({"group": INDICES // 4})).group_ids, INDICES // 4)


def test_well_codes_are_text(write_table):
    assert load(write_table({"spot": ["1E1", "2E3", "3E3", "4E5", "3D3"]})).names[2] == "3E3"


@pytest.mark.parametrize("decimals", [0, 1])
def test_continuous_label_becomes_target(decimals, write_table, write_file, rng):
    values = rng.normal(60, 12, ROW_COUNT).round(decimals)
    path = write_table({"fat": values})
    labels = write_file("labels.csv", "\n".join(map(str, ["fat", *values])))
    for options in ({"label_column": "fat"}, {"labels": labels}):
        data = load(path, **options)
        assert (data.labels, data.target.name, data.targets.tolist()) == (None, "fat", values.tolist())
    assert len(load(path, label_column="fat", force_classes=True).class_target.names) == len(set(values))


def test_continuous_column_named_target_is_target(write_table, rng):
    data = load(write_table({"target": rng.integers(20, 300, ROW_COUNT), "class": None}))
    assert (data.labels, data.columns, data.target.name) == (None, ("u", "v", "w"), "target")


@pytest.mark.parametrize("levels", [[0, 0.1, 2.5], 0.5 * 2.0 ** np.arange(-3, 9), range(101, 131)])
def test_numeric_classes_are_accepted(levels, write_table):
    data = load(write_table({"dose": np.resize(levels, ROW_COUNT)}), label_column="dose")
    assert len(data.class_target.names) == len(levels)


@pytest.mark.parametrize("heading", ["Diagnosis (0 = benign, 1 = malignant)", "Geschlecht m=1 w=0"])
def test_label_heading_with_legend(heading, write_table):
    data = load(write_table({heading: INDICES % 2, "colour": list("rgb") * 20, "class": None}))
    assert data.class_target.names == ("0", "1")


@pytest.mark.parametrize("start", [100, 100.5])
def test_mixed_units_are_reported(start, write_table):
    data = load(write_table({"volume": ["0.2 l" if index == 9 else f"{index + start} ml" for index in range(20)]}))
    assert [(item.code, item.parameters["line"]) for item in data.ambiguities] == [("mixed_units", 11)]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_export_round_trip(suffix, write_table, tmp_path):
    labels = ["-/-", "=a", "'b", "@c"] * 5
    data = load(write_table({"+ve": np.arange(20) * 7 % 11 / 3, "class": labels}))
    klgui.export_table(tmp_path / f"out.{suffix}", klgui.fit(data), table="unprojected")
    reloaded = load(tmp_path / f"out.{suffix}")
    assert (reloaded.labels, sorted(reloaded.columns)) == (labels, sorted(data.columns))


def test_unmatched_label_names_are_refused(write_table, write_file):
    labels = write_file("labels.csv", "animal,class\n" + "".join(f"rat{i},{'ab'[i % 2]}\n" for i in range(6)))
    with pytest.raises(InputError, match=r"none of the names in 'animal'.*'m0'"):
        load(write_table({"id": [f"m{index}" for index in range(6)]}), labels=labels)
    assert load(write_table({"x": [0.5, 0.1, 0.3] * 2}), labels=labels).ambiguities[0].code == "labels_joined_by_row"


def test_label_names_match_across_punctuation(write_table, write_file):
    labels = write_file("labels.csv", "id,class\nm-2,b\nm-0,a\nm-1,a\n")
    assert load(write_table({"id": ["m.0", "m.1", "m.2"]}), labels=labels).labels == ["a", "a", "b"]


def test_labels_join_by_group(write_table, write_file):
    labels = write_file("labels.csv", "patient,class\np2,b\np0,a\np1,a\n")
    data = load(write_table({"patient": ["p0", "p0", "p1", "p1", "p2", "p2"], "class": None}), labels=labels)
    assert data.labels == list("aaaabb")


@pytest.mark.parametrize("grouped_name", ["a.csv", "c.csv"])
def test_ungrouped_table_keeps_other_groups(grouped_name, write_table, tmp_path):
    write_table({"class": list("ABAB")}, "b.csv")
    write_table({"patient": ["07", "07", "7", "7"]}, grouped_name)
    data = load(tmp_path)
    assert sorted(np.bincount(data.group_ids)) == [1, 1, 1, 1, 2, 2]
    assert "group_column_missing" in [note.code for note in data.notes]


def test_unlike_tables_are_named(write_table, tmp_path):
    write_table({"mass": [1.5, 0.5, 2.5, 0.7]}, "a.csv")
    write_table({"speed": [1.5, 0.5, 2.5, 0.7]}, "b.csv")
    with pytest.raises(InputError, match=r"b\.csv lacks 'mass' of a\.csv.*'speed'"):
        load(tmp_path)
