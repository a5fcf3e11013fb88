import numpy as np
import pytest

from klgui.core.statistics import signal_pairs
from klgui.core.statistics.signal_pairs import MAX_PAIR_STATISTIC_COUNT, ChannelPairs, choose_max_channel_offset
from tests.core.test_signal_statistics import compute_reference_node, configure_statistics, make_noise


def make_pairs(channel_count=2, wavelet="haar", levels=5):
    names = tuple(f"lead {index}" for index in range(channel_count))
    return ChannelPairs(names, wavelet, levels, choose_max_channel_offset(channel_count, levels))


def compute_values_by_id(pairs, sample):
    ids = [f"{info.node_path}:{info.key}:{info.channel_key}" for info in pairs.list_statistics()]
    return dict(zip(ids, pairs.compute_statistics(sample[None])[0], strict=True))


@pytest.mark.parametrize("wavelet", ["haar", "db4"])
@pytest.mark.parametrize("phase", [0, 0.5, -np.pi / 2, 3])
@pytest.mark.parametrize(("path", "frequency"), [("d", 0.3), ("ad", 0.14), ("aaad", 0.06)])
def test_tone_gives_phase(wavelet, phase, path, frequency):
    angles = 2 * np.pi * frequency * np.arange(4000)
    sample = np.column_stack([np.sin(angles), 7 + 100 * np.sin(angles - phase)])
    values = compute_values_by_id(make_pairs(wavelet=wavelet), sample)
    actual = [values[f"{path}:{key}:c1:c2"] for key in ("correlation", "lag", "coherence")]
    np.testing.assert_allclose(actual, [np.cos(phase), np.sin(phase), 1], atol=0.02)


@pytest.mark.parametrize("path", ["", "d", "aad", "aaaad"])
def test_correlation_matches_reference(path):
    sample = make_noise(150, 4).cumsum(axis=0)
    first, second = (compute_reference_node(sample[:, index], path, "db2")[:-1] for index in (1, 3))
    expected = first @ second / np.linalg.norm(first) / np.linalg.norm(second)
    values = compute_values_by_id(make_pairs(4, "db2"), sample)
    assert values[f"{path}:correlation:c2:c4"] == pytest.approx(expected, abs=1e-4)


def test_duplicate_channels_give_constants():
    values = make_pairs().compute_statistics(make_noise(20, 300, 1) * [1, 0.37])
    assert set(np.unique(values)) == {0, 1}


def test_constant_channel_gives_zeros():
    assert not make_pairs().compute_statistics(make_noise(2, 50, 2) * [1, 0] + 0.1).any()


@pytest.mark.parametrize("length", [1, 2, 9])
def test_short_signal_gives_finite_values(length):
    assert np.isfinite(make_pairs().compute_statistics(make_noise(2, length, 2))).all()


def test_chunking_preserves_results(monkeypatch):
    pairs, batch = make_pairs(3, "db2"), make_noise(2, 1001, 3)

    def compute_results():
        attribution = np.zeros(1001)
        pairs.add_attribution(batch[0], make_noise(len(pairs.list_statistics())), attribution)
        return pairs.compute_statistics(batch), attribution

    unchunked = compute_results()
    monkeypatch.setattr(signal_pairs, "CHUNK_VALUE_COUNT", 700)
    for chunked, expected in zip(compute_results(), unchunked, strict=True):
        np.testing.assert_allclose(chunked, expected, atol=2e-5)


@pytest.mark.parametrize("channel_count", [2, 12, 64, 170])
def test_pairs_are_bounded_and_cover_all_channels(channel_count):
    statistics = make_pairs(channel_count, levels=9).list_statistics()
    assert len(set(statistics)) == len(statistics) <= MAX_PAIR_STATISTIC_COUNT
    assert len({info.channel_key for info in statistics}) == channel_count - 1


def test_pairs_preserve_channel_statistics():
    definition, batch = configure_statistics(100, 3), make_noise(2, 100, 3)
    expected = configure_statistics(100, 3, pooling="grid").compute_features(batch)
    np.testing.assert_array_equal(definition.compute_features(batch)[:, : expected.shape[1]], expected)


@pytest.mark.parametrize("invariant", [False, True])
@pytest.mark.parametrize("measure", ["correlation", "lag", "coherence"])
def test_attribution_locates_coupled_interval(measure, invariant):
    definition, sample = configure_statistics(2000, 2, invariant=invariant), make_noise(2000, 2)
    sample[1300:1500] += 4 * np.sin(0.5 * np.arange(200)[:, None] - [0, 0.8])
    contributions = np.array([(info.node_path, info.key) == ("aad", f"{measure}:c1") for info in definition.statistics])
    attribution = definition.compute_attribution(sample, contributions.astype(float))
    assert attribution.sum() == pytest.approx(1)
    assert attribution[1300:1500].sum() > 0.7
