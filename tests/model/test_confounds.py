import os
import time
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from klgui import Dataset, Recipe, evaluate, load
from klgui.model.evaluation import checks
from klgui.model.evaluation.diagnostics import run_permutation_test
from klgui.runtime.messages import get_message_code

pytestmark = pytest.mark.filterwarnings("error")
RECIPE = Recipe(features="raw", selection="none", shrinkage=1.0, classifier="nearest-mean")
Y = np.repeat([0, 1], 24)
WELLS = [(row, column) for column in range(1, 7) for row in "ABCDEFGH"]
DAY_S = 86_400


def make_table(y=Y, gap=3, **fields):
    x = np.random.default_rng(0).normal(size=(len(y), 4)) + gap * y[:, None]
    return replace(Dataset.from_arrays(x, y, kind="table"), **fields)


def make_discs(level=0, noise=0, growth=0):
    """Return noisy images of a disc. The arguments are what the second class adds."""
    distances, y = np.hypot(*(np.indices((36, 36)) - 17.5)), Y[:, None, None]
    background = level * y + (3 + noise * y) * np.random.default_rng(0).normal(size=(len(Y), 36, 36))
    return Dataset.from_arrays(np.where(distances < 7 + growth * y, 80 + 20 * y, background), Y, kind="images")


def list_confounds(data):
    codes = map(get_message_code, evaluate(data, RECIPE).notes)
    return [code.removeprefix("confound_") for code in codes if code.startswith("confound_")]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("format", ["png", "jpeg"], "file format"),
        ("dtype", ["uint8", "uint16"], "bit depth"),
        ("date", ["2024-03-01", "2024-03-08"], "date"),
    ],
)
def test_headline_names_file_attribute(name, values, expected):
    evaluation = evaluate(make_table(file_attributes={name: np.array(values, dtype=object)[Y]}), RECIPE)
    assert evaluation.headline.endswith(f", but {expected} alone gives 100.0%")


def test_balanced_attribute_is_not_confound():
    assert not list_confounds(make_table(file_attributes={"format": np.array(["png", "jpeg"] * 24)}))


def test_small_significant_effect_is_not_confound():
    y = np.repeat([0, 1], 300)
    formats = np.where(np.arange(600) % 100 < 42 + 16 * y, "png", "jpeg")
    assert not list_confounds(make_table(y, file_attributes={"format": formats}))


def test_significance_counts_groups():
    data = make_table(file_attributes={"format": np.array(["png", "jpeg"])[Y]}, group_ids=np.arange(48) // 12)
    assert not list_confounds(data)


def test_chance_accuracy_gets_note_without_qualifier():
    y = np.repeat([0, 1], 200)
    evaluation = evaluate(make_table(y, gap=0, file_attributes={"format": np.array(["png", "jpeg"])[y]}), RECIPE)
    assert not evaluation.qualifier and get_message_code(evaluation.notes[0]) == "confound_file_format"


@pytest.mark.parametrize("is_test_set_confounded", [False, True])
def test_confound_is_scored_on_test_set(is_test_set_confounded):
    test_mask = np.arange(48) % 2 == 0
    formats = np.where(test_mask & (not is_test_set_confounded), 0, Y)
    data = make_table(file_attributes={"format": formats}, test_mask=test_mask)
    assert list_confounds(data) == ["file_format"] * is_test_set_confounded


@pytest.mark.parametrize(("kind", "expected"), [("images", "image_size"), ("signals", "signal_length")])
def test_size_confound(kind, expected):
    rng = np.random.default_rng(0)
    x = [rng.normal(size=rng.integers(10, 20, 1 + (kind == "images")) + 10 * code) for code in Y]
    assert list_confounds(Dataset.from_arrays(x, Y, kind=kind)) == [expected]


@pytest.mark.parametrize("template", ["p1_{}{:02}_s1.tif", "{1:02}{0}.tif", "Well{}{}.png", "{} - {}(fld 1).tif"])
def test_plate_position_in_names(template):
    names = [template.format(*well) for well in WELLS]
    assert list_confounds(make_table(source_names=names)) == ["plate_position"]
    assert not list_confounds(make_table(source_names=np.random.default_rng(0).permutation(names).tolist()))


@pytest.mark.parametrize(
    "metadata",
    [
        {"Well": [f"{'AB'[code]}{index % 24 + 1}" for index, code in enumerate(Y)]},
        {"Metadata_Row": [row for row, _ in WELLS], "Metadata_Col": [column for _, column in WELLS]},
        {"id": [f"r{index // 12 + 1:02}c{index % 12 + 1:02}f01" for index in range(48)]},
    ],
)
def test_plate_position_in_metadata(metadata):
    data = make_table(metadata={name: np.array(values) for name, values in metadata.items()})
    assert list_confounds(data) == ["plate_position"]


def test_class_prefix_is_not_plate_row():
    assert not list_confounds(make_table(source_names=[f"{letter}{n:02}" for letter in "CP" for n in range(1, 25)]))


@pytest.mark.parametrize("template", ["2024-03-{:02} 10:30", "run_202403{:02}_x", "{}.3.2024"])
def test_date_in_metadata(template):
    dates = np.array([template.format(1 + index // 6) for index in range(48)])
    assert list_confounds(make_table(metadata={"measured": dates})) == ["date"]


@pytest.mark.parametrize(("interval_s", "expected"), [(0.01, []), (60, ["date"])])
def test_modification_date_is_ignored_after_bulk_copy(tmp_path, interval_s, expected):
    paths = tuple(tmp_path / f"{index}.txt" for index in range(48))
    times = 19_800.5 * DAY_S + 7 * DAY_S * Y + interval_s * np.arange(48)
    for path, timestamp in zip(paths, times, strict=True):
        path.touch()
        os.utime(path, (timestamp, timestamp))
    dates = np.array([time.strftime("%Y-%m-%d", time.localtime(timestamp)) for timestamp in times])
    assert list_confounds(make_table(file_attributes={"date": dates}, input_paths=paths)) == expected


def test_acquisition_date_in_tiff_tag(tmp_path):
    for index, (code, pixels) in enumerate(zip(Y, np.random.default_rng(0).integers(0, 200, (48, 8, 8)), strict=True)):
        (directory := tmp_path / "ab"[code]).mkdir(exist_ok=True)
        tifffile.imwrite(directory / f"{index}.tif", pixels.astype(np.uint8), datetime=f"2024:03:1{code} 10:00:00")
    assert list_confounds(load(tmp_path)) == ["date"]


@pytest.mark.parametrize("difference", [{"level": 2}, {"noise": 1}])
def test_background_confound(difference):
    assert list_confounds(make_discs(**difference)) == ["background"]


def test_object_size_is_not_background():
    assert not list_confounds(make_discs(growth=4))


def test_full_frame_texture_is_not_background():
    x = np.random.default_rng(0).normal(size=(48, 36, 36)) * (1 + Y[:, None, None]) + Y[:, None, None]
    assert not list_confounds(Dataset.from_arrays(x, Y, kind="images"))


def test_permutation_test_skips_checks(monkeypatch):
    evaluation = evaluate(make_table(), RECIPE)
    monkeypatch.delattr(checks, "find_confounds")
    monkeypatch.delattr(checks, "describe_selection_bias")
    assert len(run_permutation_test(evaluation, 2).permuted_accuracies) == 2
