import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui import Dataset, InputError
from klgui.data.options import Preparation
from klgui.data.preparing import prepare_dataset


def prepare_arrays(x, kind, groups=None, **steps):
    return prepare_dataset(Dataset.from_arrays(x, kind=kind, groups=groups), Preparation(**steps))


def test_tiles_of_cropped_images(make_image):
    large = make_image(30, 40)
    data = prepare_arrays([large, make_image(8, 9), large], "images", crop=(5, 2, 25, 21), tile=10)
    assert (data.group_ids.tolist(), data.names[3]) == ([0] * 4 + [2] * 4, "1 @ y10 x10")
    assert data.source_extents[1].tolist() == [[0, 10], [10, 20]]
    assert data.skipped == (("2", "smaller than one tile"),)
    assert_array_equal(data.sample(1), large[2:12, 15:25])


def test_window_extents_within_group(stack_samples):
    data = prepare_arrays(np.arange(20).reshape(2, 10), "signals", groups=[0, 0], window=6, window_step=4)
    assert stack_samples(data)[:, 0].tolist() == [0, 4, 10, 14]
    assert data.source_extents[..., 0].tolist() == [[0, 6], [4, 10], [10, 16], [14, 20]]


def test_channel_selection(make_image):
    rgb = make_image(1, 8, 8, 3)
    assert_array_equal(prepare_arrays(rgb, "images", channels="blue,1").sample(0), rgb[0][..., [2, 0]])


def test_gray_is_luminance(make_image):
    rgb = make_image(1, 8, 8, 3)
    assert_allclose(prepare_arrays(rgb, "images", grey=True).sample(0), rgb[0] @ [0.299, 0.587, 0.114], atol=0.51)


def test_resize(make_image):
    assert prepare_arrays(make_image(1, 8, 8, 3), "images", size=(4, 6)).sample(0).shape == (4, 6, 3)


@pytest.mark.parametrize("method", ["standard", "range"])
def test_normalize_removes_offset_and_gain(method, make_image):
    first = make_image().astype(float)
    data = prepare_arrays([first, 3 * first + 7, 0 * first + 0.1], "images", normalize=method)
    assert_allclose(data.sample(0), data.sample(1), atol=1e-6)
    assert not data.sample(2).any()


def test_length_truncates_and_pads():
    data = prepare_arrays([[1, 2, 3, 4], [5, 6]], "signals", length=3)
    assert data.get_batch(np.arange(2)).ravel().tolist() == [1, 2, 3, 5, 6, 6]


def test_axis_range():
    assert prepare_arrays([[5, 6, 7, 8]], "signals", axis_range=(2, 1)).sample(0).tolist() == [6, 7]


X = np.arange(200.0)
PEAK = 5 * np.exp(-(((X - 80) / 4) ** 2))


def test_baseline_removal():
    assert_allclose(prepare_arrays([PEAK + 3 + X**2 / 9000], "signals", baseline=2).sample(0), PEAK, atol=0.02)


def test_derivative():
    assert_allclose(prepare_arrays([X**2], "signals", derivative=1).sample(0), 2 * X, atol=1e-3)


def test_standard_normal_variate():
    expected = (PEAK - PEAK.mean()) / PEAK.std(ddof=1)
    assert_allclose(prepare_arrays([PEAK], "signals", snv=True).sample(0), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "steps", "message"),
    [
        ("images", {"tile": 99}, "smaller than tile"),
        ("images", {"crop": (50, 0, 5, 5)}, "outside the crop"),
        ("images", {"channels": "GFP"}, "no channel 'GFP'"),
        ("images", {"size": 10**6}, "at most"),
        ("signals", {"axis_range": (50, 60)}, "runs from 0 to 7"),
        ("signals", {"derivative": 1}, "only 8"),
    ],
)
def test_invalid_steps_raise(kind, steps, message):
    with pytest.raises(InputError, match=message):
        prepare_arrays(np.ones((2, 8, 8)), kind, **steps)
