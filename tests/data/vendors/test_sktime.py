import numpy as np
import pytest

import klgui

HEADER = "# comment\n@problemName walk\n@classLabel true up 007\n@data\n"


def test_unequal_lengths_and_channels(write_file):
    data = klgui.load(write_file("a.ts", HEADER + "1,2,3:4,?,6:up\n\n1,2:3:007\n"))
    assert data.labels == ["up", "007"]
    np.testing.assert_array_equal(data.sample(0), [[1, 4], [2, np.nan], [3, 6]])
    np.testing.assert_array_equal(data.sample(1), [[1, 3], [2, np.nan]])


def test_directory_keeps_published_split(tmp_path, write_file):
    write_file("walk_TRAIN.ts", HEADER + "1,2:up\n3,4:007\n")
    write_file("walk_TEST.ts", HEADER + "5,6:007\n")
    data = klgui.load(tmp_path)
    assert (data.labels, data.test_mask.tolist()) == (["up", "007", "007"], [False, False, True])


def test_class_directories(tmp_path, write_file):
    for label in "ab":
        write_file(f"{label}/1.ts", "@classLabel false\n@data\n1,2,3\n4,5,6\n")
    assert klgui.load(tmp_path).labels == list("aabb")


def test_timestamps_and_numeric_targets(write_file):
    text = "@timeStamps true\n@targetLabel true\n@data\n(2020-01-01 10:00:00,1),(2020-01-01 10:00:01,2):0.5\n"
    data = klgui.load(write_file("a.ts", text))
    assert (data.sample(0).tolist(), data.targets.tolist()) == ([1, 2], [0.5])


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("1,2", "channel_count_mismatch"),
        ("1,2:u", "undeclared_label"),
        ("1,x:up", "invalid_number"),
        ("1:up", "series_length_mismatch"),
    ],
)
def test_invalid_case_is_located(write_file, get_load_error, line, code):
    error = get_load_error(write_file("a.ts", f"@equalLength true\n{HEADER}1,2:up\n{line}"))
    assert error.code == code and "line 7" in str(error)
