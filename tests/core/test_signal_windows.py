import numpy as np
import pytest

from klgui.core.statistics.signal import configure_signal_statistics
from klgui.core.statistics.signal_windows import MAX_WINDOW_COUNT, choose_window_length, list_window_spans
from tests.core.test_signal_statistics import compute_log_features, configure_statistics, make_noise


def configure_for_lengths(lengths, **settings):
    defaults = {"wavelet": None, "levels": None, "pooling": None, "invariant": False}
    return configure_signal_statistics(np.array(lengths)[:, None], ("x", "y"), **defaults | settings)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([301, 301], 301),
        ([1000, 1002], 1024),
        ([200, 300, 900], 192),
        ([10, *[1000] * 40], 1000),
        ([*[1000] * 40, 3000], 1000),
    ],
)
def test_window_length(lengths, expected):
    assert choose_window_length(np.array(lengths)) == expected


@pytest.mark.parametrize("length", [5, 64, 65, 200, 5000])
def test_windows_cover_signal(length):
    positions = np.arange(length)
    windows = [positions[span] for span in list_window_spans(length, 64)]
    assert {len(window) for window in windows} == {min(length, 64)}
    np.testing.assert_array_equal(np.unique(windows), positions)


def test_window_count_is_bounded():
    assert len(list_window_spans(10**8, 64)) == MAX_WINDOW_COUNT


def test_unequal_lengths_default_to_windows():
    assert configure_for_lengths([100, 300]).pooling == "windows"
    assert configure_for_lengths([100, 101]).pooling == "pairs"
    assert configure_for_lengths([100, 300], pooling="grid").window_length is None


@pytest.mark.parametrize("definition", [configure_for_lengths([128, 512]), configure_statistics(128, 2)])
def test_peaks_do_not_grow_with_length(definition):
    is_peak = [info.key in ("max", "min") for info in definition.statistics]
    short, long = (definition.compute_features(make_noise(40, length, 2))[:, is_peak] for length in (128, 512))
    assert np.median(np.median(long, axis=0) / np.median(short, axis=0)) == pytest.approx(1, abs=0.02)


def test_segments_keep_their_position():
    definition, batch = configure_for_lengths([128, 512]), make_noise(2, 512, 2)
    batch[1] = batch[0]
    batch[1, -100:] *= 10
    difference = np.diff(compute_log_features(definition, batch), axis=0)[0]
    pairs = zip(definition.statistics, difference, strict=True)
    by_key = {info.key: value for info, value in pairs if info.node_path == "d"}
    assert by_key["max:1of4"] == pytest.approx(0, abs=1e-4)
    assert by_key["max:4of4"] > 1


def test_time_reversal_invariance():
    definition, batch = configure_for_lengths([64, 300], invariant=True), make_noise(2, 201, 2)
    np.testing.assert_array_equal(definition.compute_features(batch), definition.compute_features(batch[:, ::-1]))


@pytest.mark.parametrize("sample", [np.ones((150, 2)), make_noise(150, 2), make_noise(9, 2)])
def test_attribution_sum(sample):
    definition = configure_for_lengths([64, 300])
    contributions = make_noise(len(definition.statistics))
    assert definition.compute_attribution(sample, contributions).sum() == pytest.approx(contributions.sum(), abs=1e-3)
