import numpy as np
import pytest
from PIL import Image

import klgui
from klgui.export.routine.corrections import apply_labels, read_corrections, write_corrections
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.log import PredictionLog
from klgui.export.routine.sample_reader import LoggedSampleReader
from klgui.export.routine.summary import find_doubtful_rows
from klgui.export.routine.training_copies import copy_training_files, find_file_samples, plan_training_copies
from klgui.export.routine.training_table import plan_training_table, write_training_table
from klgui.export.routine.watcher import append_batch
from klgui.runtime.errors import InputError
from tests.export.test_routine import make_record, write_image


def save_model(data_path, **options):
    path = data_path.with_name("model.klgui")
    klgui.save_model(klgui.fit(klgui.load(data_path, **options), klgui.Recipe(features="raw")), path)
    return path


def log_batch(model, path):
    with PredictionLog(model.get_default_log_path(), model.model_id) as log:
        return append_batch(model, path, log)


@pytest.fixture
def model(tmp_path):
    for seed in range(12):
        write_image(tmp_path / f"training/{('dark', 'light')[seed % 2]}/{seed}.png", (60, 180)[seed % 2], seed + 100)
    return LockedModel.from_path(save_model(tmp_path / "training"))


@pytest.fixture
def records(model, tmp_path):
    write_image(tmp_path / "new/0.png", 60)
    return log_batch(model, tmp_path / "new")


def test_corrections_round_trip_for_rows_of_equal_name(tmp_path):
    records, labels = [make_record(1, 3)] * 3, {1: '=1+1, "x"', 2: "007"}
    write_corrections(tmp_path / "log.csv", records, labels)
    assert read_corrections(tmp_path / "log.csv", records) == labels


def test_corrections_of_absent_rows_are_kept(tmp_path):
    records = [make_record(1), make_record(2)]
    write_corrections(tmp_path / "log.csv", records, {0: "b"})
    write_corrections(tmp_path / "log.csv", records[1:], {0: "c"})
    assert read_corrections(tmp_path / "log.csv", records) == {0: "b", 1: "c"}


def test_reviewed_rows_are_not_doubtful():
    assert find_doubtful_rows(apply_labels([make_record(number) for number in range(3)], {0: "a", 1: "b"}), 1) == [2]


def test_copy_replaces_no_file_and_is_not_repeated(model, records, tmp_path):
    original_bytes = (tmp_path / "training/dark/0.png").read_bytes()
    copy_training_files(plan := plan_training_copies(model, records, {0: "dark"}))
    assert plan.copies[0].target.read_bytes() == records[0].path.read_bytes()
    assert (tmp_path / "training/dark/0.png").read_bytes() == original_bytes
    assert plan_training_copies(model, records, {0: "light"}).existing_count == 1


def test_changed_file_is_neither_copied_nor_displayed(model, records):
    write_image(records[0].path, 180, size=20)
    assert plan_training_copies(model, records, {0: "dark"}).changed_count == 1
    with pytest.raises(InputError, match="changed or removed"):
        LoggedSampleReader(model, records).read_sample(0)


def test_label_with_separator_is_refused(model, records):
    with pytest.raises(InputError, match="cannot name a folder"):
        plan_training_copies(model, records, {0: "dark/grey"})


def test_all_tiles_of_all_pages_belong_to_their_file(tmp_path):
    pages = [Image.fromarray(page) for page in np.random.default_rng(0).integers(0, 255, (3, 8, 16), np.uint8)]
    pages[0].save(tmp_path / "a.tif")
    pages[1].save(tmp_path / "b.tif", save_all=True, append_images=pages[2:])
    assert find_file_samples(klgui.load(tmp_path, tile=8), {"b.tif", "c.tif"}) == {"b.tif": [2, 3, 4, 5]}


def test_file_with_decomposed_name_is_found(tmp_path):
    write_image(tmp_path / "a.png", 60)
    write_image(tmp_path / (name := "e\u0301.png"), 180)
    assert find_file_samples(klgui.load(tmp_path), {name}) == {name: [1]}


def test_rows_are_added_to_copy_of_table_in_its_dialect(tmp_path):
    rows = [f"{number * 7 % 11},5;{('red', 'blue')[number % 3 == 0]};{'ab'[number % 2]}" for number in range(20)]
    (source := tmp_path / "table.csv").write_text(content := "\n".join(["mass;paint;label", *rows]))
    (tmp_path / "batch.csv").write_text("paint;mass\nred;1,25\nblue;2,75\n")
    model = LockedModel.from_path(save_model(source, separator=";", feature_columns="paint"))
    write_training_table(plan := plan_training_table(model, log_batch(model, tmp_path / "batch.csv"), {1: "a"}))
    assert plan.target.read_text() == f"{content}\n2,75;blue;a\n" and source.read_text() == content


def test_model_with_channel_files_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    for label in ("a", "b"):
        (directory := tmp_path / "training" / label).mkdir(parents=True)
        for name in (f"field{number}_{channel}.png" for number in range(4) for channel in ("DAPI", "GFP")):
            Image.fromarray(rng.integers(0, 255, (8, 8), np.uint8)).save(directory / name)
    with pytest.raises(InputError, match="joins several files"):
        LockedModel.from_path(save_model(tmp_path / "training"))
