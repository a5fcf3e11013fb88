import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from klgui import InputError, load
from klgui.data.directories import sample_files
from klgui.data.directories.listing import is_system_file
from klgui.data.directories.path_labels import suggest_label_pattern
from klgui.data.validation import collect_data_warnings
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import Progress


@pytest.fixture
def make_directory(tmp_path, write_file, make_image):
    def write_images(*names):
        for name in names:
            write_file(f"data/{name}", make_image())
        return tmp_path / "data"

    return write_images


@pytest.mark.skipif(sys.platform == "win32", reason="creating a symbolic link needs a privilege on Windows")
def test_directory_labels_and_skipped_files(make_directory, write_file):
    root = make_directory("s10/1.png", "s2/10.png", "s2/9.PNG", "loose.png")
    for name in ("s2/Thumbs.db", "s2/._9.png", "__MACOSX/a.png", "s2/cut.png", "README", "s2/9.txt"):
        write_file(f"data/{name}", b"\x89PNG")
    (root / "s2/loop").symlink_to(root)
    data = load(root)
    assert data.names == ["loose.png", "s2/9.PNG", "s2/10.png", "s10/1.png"]
    assert (data.labels, data.ambiguities) == ([None, "s2", "s2", "s10"], ())
    assert {name for name, _ in data.skipped} == {"s2/cut.png", "README", "s2/9.txt", "s2/loop/"}
    assert data.input_paths == tuple(root / name for name in data.names)


@pytest.mark.parametrize(("name", "expected"), [("Thumbs.db", True), ("~$a.xlsx", True), ("a.png", False)])
def test_system_file_names(name, expected):
    assert is_system_file(name) is expected


def test_empty_directory_raises(tmp_path):
    with pytest.raises(InputError, match="It is empty"):
        load(tmp_path)


def test_missing_path_raises(tmp_path):
    with pytest.raises(InputError, match="gone does not exist"):
        load(tmp_path / "gone")


def test_split_directories_set_test_mask(make_directory):
    data = load(make_directory("set/train/a/1.png", "set/train/b/1.png", "set/Test/a/1.png"))
    assert (data.labels, data.test_mask.tolist()) == (["a", "a", "b"], [True, False, False])


def test_class_named_test(make_directory):
    data = load(make_directory("control/1.png", "test/1.png"))
    assert (data.labels, data.test_mask) == (["control", "test"], None)


def test_subdirectories_are_groups(make_directory):
    data = load(make_directory("a/m1/1.png", "a/m1/2.png", "a/m2/1.png", "b/m3/1.png"))
    assert (data.labels, data.group_ids.tolist()) == (list("aaab"), [0, 0, 1, 2])
    assert "two levels" in data.ambiguities[0]


def test_label_and_group_patterns(make_directory):
    root = make_directory(*(f"{label}_m{i // 2}_{i}.png" for label in ("ko", "wt") for i in range(4)))
    unlabeled = load(root)
    assert unlabeled.labels is None
    assert suggest_label_pattern(unlabeled.names) in unlabeled.ambiguities[0]
    data = load(root, label_pattern=suggest_label_pattern(unlabeled.names), group_pattern=r"_(m\d)")
    assert (data.labels, data.group_ids.tolist()) == (["ko"] * 4 + ["wt"] * 4, [0, 0, 1, 1] * 2)
    with pytest.raises(InputError, match="label_pattern x matches none"):
        load(root, label_pattern="x")


@pytest.mark.parametrize(
    "text",
    [
        "file,class\n003.png,b\n001.png,a\n002.png,a\n",
        "003.png,b\n001.png,a\n002.png,a\n",
        "id;grade\n3;b\n1;a\n2;a\n",
        "path,class\nC:\\data\\003.PNG,b\nC:\\data\\001.PNG,a\nC:\\data\\002.PNG,a\n",
        "answer\na\na\nb\n",
        "a\na\nb\n",
    ],
)
def test_label_file_join(text, make_directory, write_file):
    data = load(make_directory("001.png", "002.png", "003.png"), labels=write_file("l.csv", text))
    assert (data.labels, data.input_paths[-1].name) == (["a", "a", "b"], "l.csv")


def test_label_file_detection(make_directory, write_file):
    write_file("data/key.csv", "image,patient,class\n1.png,p,a\n2.png,p,b\n3.png,q,a\n")
    data = load(make_directory("1.png", "2.png", "3.png", "4.png"))
    assert (data.labels, data.skipped) == (["a", "b", "a", None], ())
    assert data.group_ids[0] == data.group_ids[1] != data.group_ids[2] != data.group_ids[3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("class\na\nb\n", "2 rows for 3 samples"),
        ("file,class\nx.png,a\ny.png,b\nz.png,a\n", "none of its names"),
        ("file,class\n1.png,a\n2.png,b\n1.png,b\n", "line 4 gives '1.png' a second"),
    ],
)
def test_mismatched_label_file_raises(text, message, make_directory, write_file):
    with pytest.raises(InputError, match=message):
        load(make_directory("1.png", "2.png", "3.png"), labels=write_file("l.csv", text))


def test_mixed_bit_depths_use_one_scale(tmp_path, write_file, make_image):
    gray, rgb = make_image(), make_image(12, 20, 3)
    write_file("a.png", gray), write_file("b.png", gray.astype(np.uint16) * 257), write_file("c.png", rgb)
    data = load(tmp_path)
    batch = data.get_batch(np.arange(3))
    assert_array_equal(batch[0], batch[1])
    assert_array_equal(batch[2], rgb.astype(int) * 257)
    assert_array_equal(data.sample(0), gray)
    warnings = " ".join(collect_data_warnings(data))
    assert "Bit depths are mixed" in warnings
    assert "Exact duplicates: 1, such as b.png and a.png" in warnings


def test_large_directory_is_streamed(make_directory, write_file, make_image, monkeypatch):
    root = make_directory(*(f"{label}/{i}.png" for label in "ab" for i in range(5)))
    in_memory = load(root, tile=6)
    monkeypatch.setattr(sample_files, "get_available_memory", lambda: 2000)
    streamed = load(root, tile=6)
    assert_array_equal(streamed.get_batch(np.arange(60)), in_memory.get_batch(np.arange(60)))
    write_file("data/a/0.png", make_image(5, 5))
    with pytest.raises(InputError, match=r"0\.png: it has changed"):
        streamed.sample(0)


def test_loading_can_be_cancelled(make_directory):
    progress = Progress(lambda task, _: task == "Reading the files" and progress.request_cancellation())
    with pytest.raises(JobCancelledError):
        load(make_directory(*(f"{i}.png" for i in range(9))), progress=progress)


def test_train_and_test_tables_are_concatenated(tmp_path, write_file):
    write_file("d_TEST.csv", "y2,x,class\n5.5,6,a\n7,8.5,c\n")
    write_file("d_TRAIN.csv", "x,y2,class\n1.5,2,a\n3,4.5,b\n")
    data = load(tmp_path)
    assert (data.labels, data.test_mask.tolist()) == (list("abac"), [False, False, True, True])
    assert_array_equal(data.sample(2), [6, 5.5])


def test_one_table_per_class(tmp_path, write_file):
    write_file("sick.csv", "area,mass\n1.5,2.5\n3,4.5\n2,1.5\n")
    write_file("well.csv", "area,mass\n5.5,6.5\n7,8.5\n6,1.5\n")
    assert load(tmp_path, kind="table").labels == ["sick"] * 3 + ["well"] * 3


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("orl", {}, ("images", 400, 40)),
        ("cwru", {"window": 2048, "variable": "DE"}, ("signals", 355, 3)),
        ("coffee_ftir", {}, ("signals", 60, 3)),
        ("ucr/Beef", {}, ("signals", 60, 5)),
        ("uci/horse-colic/horse-colic.csv", {}, ("table", 300, 2)),
        ("mat_fea_gnd/ORL_32x32_v73.mat", {"image_shape": (32, 32)}, ("images", 400, 40)),
    ],
)
def test_public_data(name, options, expected, datasets):
    data = load(datasets / name, **options)
    assert (data.kind, len(data), len(data.class_target.names)) == expected
