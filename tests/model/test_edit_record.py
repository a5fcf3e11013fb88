"""Edits follow their samples when files or the preparation change."""

import shutil

import numpy as np
import pytest
from PIL import Image

import klgui
from klgui.data.options import Preparation
from klgui.data.preparing import prepare_dataset
from klgui.model.edit_record import EditRecord, get_tiling, restore_named_edits
from klgui.model.edits import Edits, NamedEdits
from klgui.model.fitting.context import FitContext
from klgui.model.storage.analysis import Analysis
from klgui.model.storage.files import open_analysis, save_analysis
from klgui.runtime.progress import NULL_PROGRESS

ROWS = [f"{index}.5,{index * index % 7}.25,{'ab'[index % 2]}" for index in range(10)]


def load_table(path, rows):
    path.write_text("\n".join(["x,y,label", *rows]))
    return klgui.load(path)


def write_image(path, seed):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 16), np.uint8)).save(path)


@pytest.fixture
def directory(tmp_path):
    for index in range(6):
        write_image(tmp_path / "ab"[index // 3] / f"{index}.png", index)
    return tmp_path


def create_record(data, excluded=(), labels=()):
    return EditRecord().merge_edits(
        FitContext(data), Edits.from_saved(data, NamedEdits(excluded, labels)), NULL_PROGRESS
    )


def rebase_edits(record, data):
    record, notice = record.rebase_edits(FitContext(data), False, NULL_PROGRESS)
    return record.get_edits(data).to_saved(data), notice


@pytest.mark.parametrize(("rows", "expected"), [(ROWS[1:], "3"), (ROWS[::-1], "7"), (["9.75,9.75,a", *ROWS], "5")])
def test_edits_follow_rows(rows, expected, tmp_path):
    record = create_record(load_table(tmp_path / "t.csv", ROWS), ("4",))
    assert rebase_edits(record, load_table(tmp_path / "t.csv", rows)) == (NamedEdits((expected,)), "")


@pytest.mark.parametrize("replacement", [[], ["9.75,9.75,b"], [ROWS[3], ROWS[3]]])
def test_deleted_replaced_or_ambiguous_row_is_reported(replacement, tmp_path):
    record = create_record(load_table(tmp_path / "t.csv", ROWS), ("4",))
    edits, notice = rebase_edits(record, load_table(tmp_path / "t.csv", [*ROWS[:3], *replacement, *ROWS[4:]]))
    assert edits == NamedEdits() and "not applied: '4'" in notice


def test_duplicate_rows_are_distinguished_by_label(tmp_path):
    rows = [*ROWS, "0.5,0.25,b"]
    record = create_record(load_table(tmp_path / "t.csv", rows), ("11",))
    assert rebase_edits(record, load_table(tmp_path / "t.csv", rows[::-1])) == (NamedEdits(("1",)), "")


def test_edits_and_labels_follow_a_renamed_class(directory):
    record = create_record(klgui.load(directory), ("a/1.png",), (("b/4.png", "a"),))
    (directory / "a").rename(directory / "z")
    assert rebase_edits(record, klgui.load(directory)) == (NamedEdits(("z/1.png",), (("b/4.png", "z"),)), "")


def test_content_takes_precedence_over_a_reused_name(directory):
    record = create_record(klgui.load(directory), ("a/1.png",))
    (directory / "a/1.png").rename(directory / "a/9.png")
    write_image(directory / "a/1.png", 99)
    assert rebase_edits(record, klgui.load(directory)) == (NamedEdits(("a/9.png",)), "")


def test_modified_file_keeps_its_edit_with_a_notice(directory):
    record = create_record(klgui.load(directory), ("a/1.png",))
    write_image(directory / "a/1.png", 99)
    edits, notice = rebase_edits(record, klgui.load(directory))
    assert edits == NamedEdits(("a/1.png",)) and "by name alone" in notice and "a/1.png" in notice


@pytest.mark.parametrize("source", ["a/0.png", "a/2.png"])
def test_edit_of_a_deleted_file_moves_to_no_other(source, directory):
    shutil.copy(directory / "a/1.png", directory / "a/0.png")
    record = create_record(klgui.load(directory), ("a/1.png",))
    (directory / "a/1.png").unlink()
    if source == "a/2.png":
        (directory / source).rename(directory / "a/1.png")
    edits, notice = rebase_edits(record, klgui.load(directory))
    assert edits == NamedEdits() and "not applied: 'a/1.png'" in notice


def test_ids_ignore_the_preparation(directory):
    record = create_record(klgui.load(directory, normalize="range"), ("a/1.png",))
    (directory / "a/1.png").rename(directory / "a/9.png")
    assert rebase_edits(record, klgui.load(directory, size=8)) == (NamedEdits(("a/9.png",)), "")


def test_tiles_know_their_parent(directory):
    tiles = klgui.load(directory, tile=8, size=4).subset([3, 4, 23])
    assert [tiles.parent.get_sample_name(index) for index in tiles.parent_indices] == ["a/0.png", "a/1.png", "b/5.png"]


def test_edit_of_all_tiles_moves_to_the_parent(directory):
    tiles = klgui.load(directory, tile=8)
    record = create_record(tiles, tuple(tiles.names[4:9]))
    assert rebase_edits(record, klgui.load(directory))[0] == NamedEdits(("a/1.png",))
    assert "'a/2.png'" in record.describe_inactive(klgui.load(directory), get_tiling(tiles))


def test_windows_inherit_and_override():
    signals = klgui.Dataset.from_arrays(np.random.default_rng(0).normal(size=(3, 32)), kind="signals")
    windows, record = prepare_dataset(signals, Preparation(window=16)), create_record(signals, ("2",))
    edits = record.get_edits(windows).with_excluded(np.array([3]), False)
    record = record.merge_edits(FitContext(windows), edits, NULL_PROGRESS)
    assert np.flatnonzero(record.get_edits(windows).excluded).tolist() == [2]
    assert np.flatnonzero(record.get_edits(signals).excluded).tolist() == [1]


def test_saved_row_numbers_are_not_applied_to_changed_data(tmp_path):
    edits, notice = restore_named_edits(load_table(tmp_path / "t.csv", ROWS), NamedEdits(("4",)), False)
    assert not edits.excluded.any() and "'4'" in notice


def test_many_edits_are_saved_as_arrays(tmp_path):
    data = klgui.Dataset.from_arrays(np.random.default_rng(0).normal(size=(20_000, 2)), kind="table")
    record = create_record(data, labels=tuple((name, "new") for name in data.names))
    save_analysis(Analysis(klgui.Recipe(), edit_record=record), tmp_path / "a.klgui")
    assert (tmp_path / "a.klgui").stat().st_size < 16 * len(data)
    assert open_analysis(tmp_path / "a.klgui").edit_record.get_edits(data).codes.tolist() == [0] * len(data)


def test_group_corrections_follow_rows(tmp_path):
    data = klgui.edit(load_table(tmp_path / "t.csv", ROWS), groups={"1": "jar", "2": "jar", "4": None})
    klgui.save_model(klgui.fit(data), tmp_path / "a.klgui")
    record = open_analysis(tmp_path / "a.klgui").edit_record
    named, notice = rebase_edits(record, load_table(tmp_path / "t.csv", ROWS[::-1]))
    assert (named.groups, notice) == ((("7", ""), ("9", "1"), ("10", "1")), "")
    assert "'1'" in rebase_edits(record, load_table(tmp_path / "t.csv", ROWS[1:]))[1]


def test_group_correction_covers_all_tiles(directory):
    tiles = klgui.load(directory, tile=8)
    edits = Edits.from_dataset(tiles).with_groups(tiles, np.array([0, 5]), None)
    assert [name for name, _ in edits.to_saved(tiles).groups] == tiles.names[:8]
    record = EditRecord().merge_edits(FitContext(tiles), edits, NULL_PROGRESS)
    assert rebase_edits(record, klgui.load(directory))[0].groups == (("a/0.png", "1"), ("a/1.png", "1"))
