import re
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import pywt

from klgui.core.statistics import signal_cascade
from klgui.core.statistics.base import compute_log_floors
from klgui.core.statistics.signal import (
    MAX_STATISTIC_COUNT,
    POOLING_MODES,
    SEARCH_VARIANTS,
    configure_signal_statistics,
)
from klgui.runtime.errors import InputError


def configure_statistics(length, channels=1, **settings):
    names = tuple(f"lead {k}" for k in range(channels)) if channels > 1 else ()
    defaults = {"wavelet": None, "levels": None, "pooling": None, "invariant": False}
    return configure_signal_statistics(np.array([[length]]), names, **defaults | settings)


def make_noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


def compute_log_features(definition, batch):
    values = definition.compute_features(batch).astype(np.float64)
    logarithmic = [statistic.is_logarithmic for statistic in definition.statistics]
    values[:, logarithmic] = np.log(values[:, logarithmic] + compute_log_floors(values[:, logarithmic].mean(axis=0)))
    return values


def compute_reference_node(signal, path, wavelet):
    """The node at each position of the signal, and one beyond."""
    filters = pywt.Wavelet(wavelet)
    margin = filters.dec_len * 2 ** len(path)
    values, spacing, delay = np.pad(signal - signal.mean(), margin, "edge"), 1, 0.0
    for letter in path:
        if letter == "e":
            values = np.abs(values)
            continue
        taps = np.array(filters.dec_lo if letter == "a" else filters.dec_hi) / np.sqrt(2)
        spaced = np.zeros((len(taps) - 1) * spacing + 1)
        spaced[::spacing] = taps
        values = np.convolve(values, spaced, "valid")
        delay += np.average(np.arange(len(spaced)), weights=spaced[::-1] ** 2)
        spacing *= 2
    return values[margin - int(delay + 0.25) :][: len(signal) + 1]


def compute_reference_statistic(name, node, signal):
    node = np.where(np.abs(node) > 2e-6 * np.ptp(signal), node, 0)
    measure, _, segment_title = name.partition(", ")
    segment_count, segment_number = {"": 1, "q": 4, "e": 8}[segment_title[:1]], int(segment_title[-1:] or 1)
    segment = np.arange(
        (segment_number - 1) * len(signal) // segment_count, int(np.ceil(segment_number * len(signal) / segment_count))
    )
    values = node[segment]
    if threshold_match := re.fullmatch(r"share (above |below −)(\S+) × (.*)", measure):
        unit = np.abs(node[:-1] if threshold_match[3] == "mean magnitude" else signal - signal.mean()).mean()
        signed = values if threshold_match[1] == "above " else -values
        return np.mean(signed > 1.001 * float(Fraction(threshold_match[2])) * unit)
    return {
        "mean magnitude": np.abs(values).mean(),
        "RMS": np.sqrt(np.mean(values**2)),
        "zero-crossing rate": np.mean((values > 0) != (node[segment + 1] > 0)),
        "highest peak": max(values.max(), 0),
        "deepest trough": max(-values.min(), 0),
        "positive share": np.mean(values > 0),
        "mean positive part": np.maximum(values, 0).mean(),
        "mean negative part": np.maximum(-values, 0).mean(),
        "upper level": np.maximum(signal[segment], signal.mean()).mean(),
        "lower level": np.minimum(signal[segment], signal.mean()).mean(),
    }[measure]


@pytest.mark.parametrize(
    ("length", "wavelet"), [(1, "haar"), (3, "haar"), (37, "bior2.2"), (130, "db4"), (601, "haar")]
)
def test_statistics_match_reference(length, wavelet):
    definition, batch = configure_statistics(length, wavelet=wavelet), 5 + 3 * make_noise(2, length, 1)
    signal = batch[1, :, 0]
    nodes = {node.path: compute_reference_node(signal, node.path, wavelet) for node in definition.nodes}
    expected = [
        compute_reference_statistic(info.title, nodes[info.node_path], signal) for info in definition.statistics
    ]
    np.testing.assert_allclose(definition.compute_features(batch)[1], expected, rtol=1e-4, atol=1e-5)
    for path in list(nodes)[::7]:
        expected_response = nodes[path][:-1] + (0 if "d" in path else signal.mean())
        np.testing.assert_allclose(definition.compute_node_response(batch[1], path), expected_response, atol=1e-4)


def test_chunking_preserves_results(monkeypatch):
    definition, batch, weights = (
        configure_statistics(3001, levels=5, wavelet="db2"),
        make_noise(1, 3001, 1),
        make_noise(4000),
    )
    exact = np.array(["×" not in statistic.title for statistic in definition.statistics])

    def compute_results():
        attribution = definition.compute_attribution(batch[0], weights[: len(exact)] * exact)
        return (
            definition.compute_features(batch)[0, exact],
            definition.compute_node_response(batch[0], "adead"),
            attribution,
        )

    unchunked = compute_results()
    monkeypatch.setattr(signal_cascade, "CHUNK_LENGTH", 700)
    for chunked, expected in zip(compute_results(), unchunked, strict=True):
        np.testing.assert_allclose(chunked, expected, rtol=1e-4, atol=1e-5)


def test_long_signal_memory_is_bounded():
    batch = make_noise(1, 2_000_000, 1).astype(np.float32)
    definition = configure_statistics(batch.shape[1])
    definition.compute_features(batch[:, :10])
    tracemalloc.start()
    definition.compute_features(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < batch.nbytes


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e9, 0), (0.37, 0), (1, 1e9)])
def test_unit_and_offset_invariance(unit, offset):
    definition, counts = configure_statistics(200), np.round(2 * make_noise(12, 200, 1))
    original, changed = (
        compute_log_features(definition, counts),
        compute_log_features(definition, counts * unit + offset),
    )
    for index, statistic in enumerate(definition.statistics):
        if "level" in statistic.title:
            changed[:, index] = original[:, index] if offset else changed[:, index] / unit
    np.testing.assert_allclose(changed - changed.mean(axis=0), original - original.mean(axis=0), atol=2e-3)


@pytest.mark.parametrize("spread", [np.std, np.ptp])
def test_normalization_leaves_no_rounding_noise(spread):
    batch = make_noise(30, 128, 1).cumsum(axis=1)
    origin = (np.mean if spread is np.std else np.min)(batch, axis=1, keepdims=True)
    normalized = ((batch - origin) / spread(batch, axis=1, keepdims=True)).round(6)
    variation = np.ptp(compute_log_features(configure_statistics(128), normalized), axis=0)
    assert ((variation == 0) | (variation > 1e-3)).all()


def test_batch_independence():
    definition, batch = configure_statistics(90, 2), make_noise(150, 90, 2) * np.logspace(-6, 9, 150)[:, None, None]
    alone = [definition.compute_features(sample[None])[0] for sample in batch]
    np.testing.assert_allclose(definition.compute_features(batch), alone, rtol=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int8, np.int64, np.float16, ">f4"])
def test_dtype_invariance(dtype):
    definition, batch = configure_statistics(50), np.random.default_rng(0).integers(-128, 128, (3, 50, 1)).astype(dtype)
    np.testing.assert_allclose(
        definition.compute_features(batch), definition.compute_features(batch.astype(np.float64)), rtol=1e-6
    )


@pytest.mark.parametrize("length", [1, 2, 7, 5000])
def test_any_length_gives_finite_values(length):
    definition = configure_statistics(300)
    values = definition.compute_features(make_noise(2, length, 1))
    assert values.shape == (2, len(definition.statistics))
    assert values.dtype == np.float32
    assert np.isfinite(values).all()
    assert (values[:, [statistic.is_logarithmic for statistic in definition.statistics]] >= 0).all()


def test_constant_signal_has_only_levels():
    definition = configure_statistics(77)
    expected = [0.1 * ("level" in statistic.title) for statistic in definition.statistics]
    np.testing.assert_allclose(definition.compute_features(np.full((1, 77, 1), 0.1))[0], expected, rtol=1e-6)


def test_channels_are_independent():
    definition, batch = configure_statistics(64, 3, pooling="grid"), make_noise(1, 64, 3)
    changed = batch * [1, 1000, 1]
    differing = np.flatnonzero(definition.compute_features(batch)[0] != definition.compute_features(changed)[0])
    assert {definition.statistics[index].channel_title for index in differing} == {"lead 1"}


@pytest.mark.parametrize("channels", [1, 2, 3, 12, 64])
@pytest.mark.parametrize("length", [100, 10_000_000])
def test_channels_share_statistic_budget(length, channels):
    statistics = configure_statistics(length, channels, pooling="grid").statistics
    assert 1000 < len(set(statistics)) == len(statistics) <= MAX_STATISTIC_COUNT


@pytest.mark.parametrize("wavelet", ["haar", "db3"])
def test_time_reversal_invariance(wavelet):
    batch = make_noise(2, 101, 1)
    invariant, default = (
        configure_statistics(101, wavelet=wavelet, invariant=True),
        configure_statistics(101, wavelet=wavelet),
    )
    np.testing.assert_allclose(invariant.compute_features(batch), invariant.compute_features(batch[:, ::-1]), rtol=1e-6)
    assert not np.allclose(default.compute_features(batch), default.compute_features(batch[:, ::-1]), rtol=0.1)


def test_default_settings():
    assert (
        configure_statistics(4097).wavelet,
        configure_statistics(4097).levels,
        configure_statistics(4097).pooling,
    ) == ("haar", 9, POOLING_MODES[0])


def test_explicit_settings():
    assert configure_statistics(100, levels=12).levels == 6
    definition = configure_statistics(1000, wavelet="sym5", levels=3, pooling="whole")
    assert definition.wavelet == "sym5"
    assert max(len(node.path.replace("e", "")) for node in definition.nodes) == 3
    assert not any("," in statistic.title for statistic in definition.statistics)
    assert all(configure_statistics(1000, **variant) != configure_statistics(1000) for variant in SEARCH_VARIANTS)


def test_image_pooling_is_rejected():
    with pytest.raises(InputError, match="grid, whole"):
        configure_statistics(100, pooling="centre")


def test_nodes_form_tree():
    definition, seen_paths = configure_statistics(1000), {None}
    for node in definition.nodes:
        assert node.parent_path in seen_paths
        assert node.path not in seen_paths
        seen_paths.add(node.path)
    assert {statistic.node_path for statistic in definition.statistics} <= seen_paths
    assert len({(node.title, node.band) for node in definition.nodes}) == len(definition.nodes)


@pytest.mark.parametrize("wavelet", ["haar", "db8"])
@pytest.mark.parametrize("frequency", [0.021, 0.107, 0.303, 0.443])
def test_tone_peaks_in_its_band(wavelet, frequency):
    definition = configure_statistics(8000, wavelet=wavelet)
    values = definition.compute_features(np.sin(2 * np.pi * frequency * np.arange(8000))[None, :, None])[0]
    pairs = zip(definition.statistics, values, strict=True)
    sizes = {
        info.node_path: value
        for info, value in pairs
        if info.title == "RMS" and len(info.node_path) == 7 and "e" not in info.node_path
    }
    strongest = max(sizes, key=sizes.get)
    ((low, high),) = next(node.band for node in definition.nodes if node.path == strongest)
    assert len(sizes) == 128
    assert low <= frequency <= high


@pytest.mark.parametrize("settings", [{}, {"wavelet": "db4"}, {"pooling": "whole"}, {"invariant": True}])
def test_attribution_locates_burst(settings):
    definition, batch = configure_statistics(2000, 2, **settings), make_noise(41, 2000, 2)
    batch[0, 1300:1400, 1] += 5 * np.sin(0.9 * np.arange(100))
    values = compute_log_features(definition, batch)
    z_scores = (values[0] - values[1:].mean(axis=0)) / (values[1:].std(axis=0) + 0.01)
    contributions = np.maximum(z_scores, 0) ** 2
    attribution = definition.compute_attribution(batch[0], contributions)
    assert attribution.sum() == pytest.approx(contributions.sum(), rel=1e-5)
    assert 1300 <= attribution.argmax() < 1400
    assert attribution[1280:1420].sum() > 0.6 * attribution.sum()


@pytest.mark.parametrize("sample", [np.ones((40, 1)), np.ones((1, 1)), np.eye(40, 1), make_noise(9, 1)])
def test_attribution_sum_with_zero_terms(sample):
    definition = configure_statistics(40)
    contributions = 1e-20 * make_noise(len(definition.statistics))
    attribution = definition.compute_attribution(sample, contributions)
    assert attribution.shape == (len(sample),)
    assert attribution.sum() == pytest.approx(contributions.sum(), rel=1e-4, abs=0)
    assert not definition.compute_attribution(sample, 0 * contributions).any()
