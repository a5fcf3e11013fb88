import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import Dataset, InputError
from klgui.data.options import LoadOptions, Preparation
from klgui.data.preparing import prepare_dataset
from klgui.data.validation import collect_data_warnings


def test_label_encoding():
    data = Dataset.from_arrays(np.ones((7, 2)), ["s10", "s2", None, np.nan, "", 1.0, 1], kind="table")
    assert data.class_target.names == ("1", "s2", "s10")
    assert data.labels == ["s10", "s2", None, None, None, "1", "1"]


def test_arrays_are_not_copied(make_image):
    values = make_image(5, 4, 4)
    assert np.shares_memory(Dataset.from_arrays(values, kind="images").get_batch(np.arange(1, 4)), values)


@pytest.mark.parametrize(("dtype", "expected"), [("?", "u1"), ("f2", "f4"), (">u2", "u2")])
def test_batches_have_native_types(dtype, expected):
    assert Dataset.from_arrays(np.ones((2, 4), dtype), kind="signals").get_batch(np.arange(2)).dtype == expected


def test_data_frame_columns():
    frame = pd.DataFrame({"a": pd.array([1, None], dtype="Int64"), "b": [True, False]})
    data = Dataset.from_arrays(frame, pd.Series(["x", None]), kind="table")
    assert (data.columns, data.labels) == (("a", "b"), ["x", None])
    assert_array_equal(data.sample(1), [np.nan, 0])


@pytest.mark.parametrize(
    ("x", "y", "kind", "message"),
    [
        (np.ones((3, 2)), None, "photos", "kind cannot be"),
        (np.ones((3, 2)), None, "images", r"shape \(3, 2\)"),
        (np.ones((0, 2)), None, "table", "none of them 0"),
        (np.ones((3, 2)), [1, 2], "table", "each of 3 samples"),
        ([["a"]], None, "table", "must hold numbers"),
        (np.ones((3, 2), complex), None, "table", "real numbers"),
    ],
)
def test_invalid_arrays_raise(x, y, kind, message):
    with pytest.raises(InputError, match=message):
        Dataset.from_arrays(x, y, kind=kind)


def test_resampling_is_antialiased():
    stripes = np.tile([0, 255], (60, 30)).astype(np.uint8)
    batch = Dataset.from_arrays([stripes, stripes[:9, :9]], kind="images").get_batch(np.arange(2), (9, 9))
    assert_allclose(batch[0, 1:-1, 1:-1], 127.5, atol=4)
    assert_array_equal(batch[1, ..., 0], stripes[:9, :9])


def test_non_finite_signal_values():
    values = np.array([[0, np.nan, 4, np.inf], [np.nan] * 4])
    data = Dataset.from_arrays(values, kind="signals")
    assert_array_equal(data.get_batch(np.array([0])).ravel(), [0, 2, 4, 4])
    assert np.isnan(values[0, 1])
    with pytest.raises(InputError, match="Sample 2 holds no finite value"):
        data.get_batch(np.array([1]))


def test_subset_keeps_names_and_groups():
    data = Dataset.from_arrays(np.eye(3), list("abc"), kind="table", groups=["p", None, "p"])
    assert (data.subset([2, 1]).names, data.subset([2, 1]).group_ids.tolist()) == (["3", "2"], [0, 1])


def test_empty_subset():
    empty = Dataset.from_arrays(np.eye(3), list("abc"), kind="table", groups=["p", None, "p"]).subset([])
    assert (empty.labels, empty.get_batch(np.arange(0)).shape, len(empty.compute_hashes())) == (
        None,
        (0, 3, 1),
        0,
    )


def test_content_hashes_identify_exact_duplicates(rng):
    row = rng.normal(size=5)
    hashes = Dataset.from_arrays([row, row * [-1, -1, 1, 1, 1], row[::-1], row], kind="table").compute_hashes()
    assert hashes[0] == hashes[3]
    assert len(set(hashes)) == 3


def test_label_leakage_warning(rng):
    data = Dataset.from_arrays(np.c_[rng.random(30), np.arange(30)], np.arange(30) // 10, kind="table")
    assert [text for text in collect_data_warnings(data) if "'column 2' alone" in text and "column 1" not in text]


def test_numeric_targets_follow_subset():
    data = Dataset.from_arrays(np.eye(3), kind="table", targets=[1, None, 2.5])
    assert_array_equal(data.subset([2, 1]).targets, [2.5, np.nan])


def test_numeric_targets_follow_tiles(make_image):
    data = Dataset.from_arrays(make_image(2, 4, 8), kind="images", targets=pd.Series([0.5, 7]))
    assert prepare_dataset(data, Preparation(tile=4)).targets.tolist() == [0.5, 0.5, 7, 7]


def test_labels_and_targets_are_distinct():
    assert Dataset.from_arrays(np.eye(2), [1, 2], kind="table").targets is None
    assert Dataset.from_arrays(np.eye(2), kind="table", targets=[1, 2]).labels is None


@pytest.mark.parametrize(
    ("y", "targets", "code"),
    [
        ([1, 2], [1, 2], "labels_and_targets"),
        (None, [1, 2, 3], "invalid_vector_shape"),
        (None, ["a", "b"], "array_not_numeric"),
        (None, [1j, 2], "array_not_real"),
        (None, [1, np.inf], "infinite_target"),
    ],
)
def test_invalid_targets_raise(y, targets, code):
    with pytest.raises(InputError, match="targets") as error:
        Dataset.from_arrays(np.eye(2), y, kind="table", targets=targets)
    assert error.value.code == code


def test_options_parse_from_text():
    options = LoadOptions.from_keywords(window="2048", snv="true", axis_range="-5,1e3", separator="tab")
    assert options.to_keywords() == {"window": 2048, "snv": True, "axis_range": (-5, 1000), "separator": "\t"}
    assert {options} == {LoadOptions.from_keywords(**options.to_keywords())}


@pytest.mark.parametrize("keywords", [{"windw": 2}, {"tile": 0}, {"crop": "1,2"}, {"label_pattern": "("}, {"kind": 1}])
def test_invalid_option_is_named(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        LoadOptions.from_keywords(**keywords)


def test_startup_imports_no_heavy_library():
    code = "import sys, klgui.data.examples, klgui.data.schema, klgui.data.validation; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "pandas", "scipy", "tifffile", "PIL"} & set(loaded.split())
