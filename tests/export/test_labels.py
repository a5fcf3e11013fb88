import numpy as np
import pytest
import tifffile
from PIL import Image

import klgui
from klgui.export.labels import copy_to_class_directories, export_label_table
from klgui.model.edits import Edits
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import Progress


def load_images(directory, names, **options):
    for seed, name in enumerate(names):
        (path := directory / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 16), np.uint8)).save(path)
    return klgui.load(directory / "data", **options)


def make_edits(data, labels):
    edits = Edits.from_dataset(data)
    for index, label in enumerate(labels):
        edits = edits.with_label([index], label or "")
    return edits


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("labels", [["=1+1", 'a,"b";', None, "007", "é"], ["1", "2", "1", None, None]])
def test_table_round_trip(tmp_path, suffix, labels):
    data = load_images(tmp_path, ["-a.png", "b.png", "c.png", "x/b.png", "y/b.png"])
    export_label_table(path := tmp_path / f"out{suffix}", data, make_edits(data, labels))
    loaded = klgui.load(data.path, labels=path)
    assert (loaded.labels, loaded.ambiguities) == (labels, ())


def test_array_round_trip(tmp_path):
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).normal(size=(5, 200)))
    data, labels = klgui.load(path, kind="signals"), [None, "a", "b", "a", None]
    export_label_table(tmp_path / "out.csv", data, make_edits(data, labels))
    assert klgui.load(path, kind="signals", labels=tmp_path / "out.csv").labels == labels


def test_tiles_export_by_file(tmp_path):
    data, labels = load_images(tmp_path, ["a.png", "b.png"], tile=8), ["x"] * 4 + ["y"] * 4
    export_label_table(tmp_path / "out.csv", data, make_edits(data, labels))
    assert klgui.load(data.path, tile=8, labels=tmp_path / "out.csv").labels == labels


def test_mixed_tiles(tmp_path):
    data = load_images(tmp_path, ["a.png", "b.png"], tile=8)
    edits = make_edits(data, "xy" * 4)
    table = export_label_table(tmp_path / "out.csv", data, edits)
    assert (len(table), table.warning.code) == (8, "labels_differ_within_file")
    with pytest.raises(klgui.InputError, match="differ in label"):
        copy_to_class_directories(tmp_path / "out", data, edits)


def test_pages_are_copied_once(tmp_path):
    (tmp_path / "data").mkdir()
    for name in "ab":
        tifffile.imwrite(tmp_path / f"data/{name}.tif", np.random.default_rng(0).integers(0, 99, (5, 16, 16), np.uint8))
    data = klgui.load(tmp_path / "data")
    copy_to_class_directories(tmp_path / "out", data, make_edits(data, [name[0] for name in data.names]))
    assert list_files(tmp_path / "out") == ["a/a.tif", "b/b.tif"]


def test_channel_files_are_copied_together(tmp_path):
    names = [f"{field}_{channel}.png" for field in ("a", "b") for channel in ("DAPI", "GFP")]
    data = load_images(tmp_path, names, join_channels=True)
    copy_to_class_directories(tmp_path / "out", data, make_edits(data, "xy"))
    assert list_files(tmp_path / "out") == ["x/a_DAPI.png", "x/a_GFP.png", "y/b_DAPI.png", "y/b_GFP.png"]


def test_copy_numbers_colliding_names(tmp_path):
    data = load_images(tmp_path, ["a/i.png", "b/I.png", "c/i.png", "d/i.png"])
    (tmp_path / "out").mkdir()
    summary = copy_to_class_directories(
        tmp_path / "out", data, make_edits(data, ["x", "x", None, "x"]).with_excluded([3], True)
    )
    assert list_files(tmp_path / "out") == ["x/I (2).png", "x/i.png"]
    assert (tmp_path / "out/x/I (2).png").read_bytes() == (data.path / "b/I.png").read_bytes()
    assert (summary.copied_count, summary.unlabeled_count) == (2, 2)


def test_any_label_gets_its_own_directory(tmp_path):
    labels = ["..", "../up", "a/b", "a\\b", "CON", "Aa", "aa", ".hidden", "end. ", "é" * 300, "\n", "__MACOSX"]
    data = load_images(tmp_path, [f"{index}.png" for index in range(len(labels))])
    summary = copy_to_class_directories(tmp_path / "out", data, make_edits(data, labels))
    assert len({name.casefold() for name in summary.directory_by_label.values()}) == len(labels)
    assert summary.directory_by_label["CON"] == "_CON"
    assert len(set(klgui.load(tmp_path / "out").labels)) == len(labels)


@pytest.mark.parametrize(
    ("name", "code"),
    [(".", "output_directory_not_empty"), ("data/sorted", "output_inside_data"), ("no/parent", "copy_failed")],
)
def test_copy_refuses_destination(tmp_path, name, code):
    data = load_images(tmp_path, ["a.png", "b.png"])
    with pytest.raises(klgui.InputError) as error:
        copy_to_class_directories(tmp_path / name, data, make_edits(data, "xy"))
    assert (error.value.code, list_files(tmp_path)) == (code, ["data/a.png", "data/b.png"])


def test_failed_copy_leaves_nothing(tmp_path):
    data = load_images(tmp_path, ["a.png", "b.png"])
    (data.path / "b.png").unlink()
    with pytest.raises(klgui.InputError, match="Nothing was changed"):
        copy_to_class_directories(tmp_path / "out", data, make_edits(data, "xy"))
    assert list(tmp_path.iterdir()) == [data.path]


def test_cancelled_copy_leaves_nothing(tmp_path):
    data = load_images(tmp_path, ["a.png", "b.png"])
    progress = Progress(lambda *_: progress.request_cancellation())
    with pytest.raises(JobCancelledError):
        copy_to_class_directories(tmp_path / "out", data, make_edits(data, "xy"), progress)
    assert list(tmp_path.iterdir()) == [data.path]


def test_arrays_cannot_be_copied(tmp_path):
    data = klgui.Dataset.from_arrays(np.eye(2), kind="table")
    with pytest.raises(klgui.InputError, match="not files"):
        copy_to_class_directories(tmp_path / "out", data, make_edits(data, "xy"))
