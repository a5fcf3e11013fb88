"""Correlation, phase lag and coherence between the channels of a signal, by octave."""

from collections.abc import Iterator

import numpy as np

from klgui.core.statistics.base import StatisticInfo, make_channel_key
from klgui.core.statistics.signal_cascade import FilterCascade, SignalBatch
from klgui.core.statistics.signal_kernels import NOISE_FLOOR
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import fill_template, tr
from klgui.runtime.parallel import make_slices

MAX_PAIR_STATISTIC_COUNT = 5000
CHUNK_VALUE_COUNT = 2**17
_DECIMALS = 5  # duplicate channels must give constants, since standardising would amplify rounding error
_TITLE_TEMPLATES = {
    "correlation": tr("correlation with {other}"),
    "lag": tr("sine of the phase lag behind {other}"),
    "coherence": tr("coherence with {other}"),
}


def choose_max_channel_offset(channel_count: int, levels: int) -> int:
    """Return the largest index difference of a pair that MAX_PAIR_STATISTIC_COUNT allows; at least 1 for any pair."""
    pair_counts = np.arange(channel_count - 1, 0, -1).cumsum()
    is_allowed = pair_counts * (1 + len(_TITLE_TEMPLATES) * levels) <= MAX_PAIR_STATISTIC_COUNT
    return max(int(is_allowed.sum()), 1) if channel_count > 1 else 0


class ChannelPairs:
    """Measure the pairs of channels whose indices differ by 1 to `max_offset`, at the root and in `levels` octaves.

    Notes
    -----
    Let u and v be one node of two channels, and u' and v' their central differences, which shift every frequency
    of the octave by a quarter period. Then

    - correlation = ⟨u, v⟩ / (‖u‖ ‖v‖),
    - lag = (⟨u, v'⟩ − ⟨u', v⟩) / (‖u‖ ‖v'‖ + ‖u'‖ ‖v‖),
    - coherence = √(correlation² + lag²).

    If v is a tone that lags u by the phase φ, these are cos φ, sin φ and 1. The angle itself is no feature, since
    it is discontinuous at ±π. The root has a correlation only.
    """

    def __init__(self, channel_names: tuple[str, ...], wavelet: str, levels: int, max_offset: int) -> None:
        self._channel_names, self._offsets = channel_names, range(1, max_offset + 1)
        self._paths = ["", *("a" * octave + "d" for octave in range(levels))]
        self._cascade = FilterCascade(wavelet, self._paths)
        self._margin = self._cascade.margin + 2**levels // 4 + 1
        pairs = [(index, index + offset) for offset in self._offsets for index in range(len(channel_names) - offset)]
        self._first, self._second = np.array(pairs).T
        # The mask of the (node, measure) entries that are statistics.
        self._is_listed = np.ones((len(self._paths), len(_TITLE_TEMPLATES)), dtype=bool)
        self._is_listed[0, 1:] = False

    def list_statistics(self) -> list[StatisticInfo]:
        """List the statistics by node, then measure, then pair. Each belongs to the second channel of its pair."""
        names, measures = self._channel_names, list(_TITLE_TEMPLATES)
        keys = [make_channel_key(index, len(names)) for index in range(len(names))]
        titles = {key: [fill_template(_TITLE_TEMPLATES[key], other=name) for name in names] for key in measures}
        return [
            StatisticInfo(
                self._paths[node], f"{measures[measure]}:{keys[first]}", titles[measures[measure]][first],
                keys[second], names[second], is_logarithmic=False,
            )
            for node, measure in np.argwhere(self._is_listed).tolist()
            for first, second in zip(self._first.tolist(), self._second.tolist(), strict=True)
        ]  # fmt: skip

    def compute_statistics(self, batch: Array) -> FloatArray:
        """Map signals (n, L, C) to values (n, statistics) between −1 and 1."""
        sample_size = (batch.shape[1] + 2 * self._margin) * batch.shape[2]
        chunks = make_slices(len(batch), CHUNK_VALUE_COUNT // sample_size)
        values = np.concatenate([self._compute_measures(batch[chunk])[0] for chunk in chunks])
        return values[:, self._is_listed].reshape(len(batch), -1).clip(-1, 1).round(_DECIMALS)

    def add_attribution(self, sample: Array, contributions: FloatArray, attribution: FloatArray) -> None:
        """Add each contribution to `attribution` in proportion to the products that have the sign of its statistic.

        A statistic without such products is distributed uniformly.
        """
        amounts = np.zeros((*self._is_listed.shape, len(self._first)))
        amounts[self._is_listed] = contributions.reshape(-1, len(self._first))
        values, scales = (array[0] for array in self._compute_measures(sample[None]))

        def iter_terms() -> Iterator[tuple[slice, int, FloatArray]]:
            for span, node, responses, differences in self._iter_responses(sample[None]):
                first, second = responses[0, self._first], responses[0, self._second]
                quadrature = first * differences[0, self._second] - differences[0, self._first] * second
                terms = np.stack([first * second, quadrature]) * (values[node, :2] * scales[node])[..., None]
                yield span, node, np.maximum([*terms, terms.sum(axis=0)], 0)

        totals = np.zeros_like(amounts)
        for _, node, terms in iter_terms():
            totals[node] += terms.sum(axis=-1)
        weights = amounts / np.where(totals > 0, totals, np.inf)
        for span, node, terms in iter_terms():
            attribution[span] += np.tensordot(weights[node], terms, 2)
        attribution += amounts[totals == 0].sum() / len(attribution)

    def _compute_measures(self, batch: Array) -> tuple[FloatArray, FloatArray]:
        """Return the measures (n, nodes, 3, pairs), and the reciprocal denominators of the first two."""
        products = np.zeros((len(batch), len(self._paths), 2, len(self._first)))
        energies = np.zeros((2, len(batch), len(self._paths), batch.shape[2]))
        for _, node, responses, differences in self._iter_responses(batch):
            energies[:, :, node] += np.vecdot(responses, responses), np.vecdot(differences, differences)
            products[:, node, 0] += self._multiply_pairs(responses, responses)
            products[:, node, 1] += self._multiply_pairs(responses, differences)
            products[:, node, 1] -= self._multiply_pairs(differences, responses)
        first, second = np.sqrt(energies)[..., self._first], np.sqrt(energies)[..., self._second]
        denominators = np.stack([first[0] * second[0], first[0] * second[1] + first[1] * second[0]], axis=2)
        scales = 1 / np.where(denominators > 0, denominators, np.inf)
        ratios = products * scales
        return np.concatenate([ratios, np.hypot(ratios[:, :, :1], ratios[:, :, 1:])], axis=2), scales

    def _multiply_pairs(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """Map two arrays (n, C, L) to the inner products (n, pairs)."""
        return np.hstack([np.vecdot(first[:, :-offset], second[:, offset:]) for offset in self._offsets])

    def _iter_responses(self, batch: Array) -> Iterator[tuple[slice, int, FloatArray, FloatArray]]:
        """Yield a span of positions, a node's index, and its values and central differences (n, C, span)."""
        sample_count, length, channel_count = batch.shape
        signals, margin = SignalBatch(batch.transpose(0, 2, 1).reshape(-1, length)), self._margin
        low_pass, high_pass = self._cascade.filters
        for span in make_slices(length, max(CHUNK_VALUE_COUNT // channel_count, 2 * margin)):
            count = span.stop - span.start
            trend = signals.extract_normalized_windows(span.start - margin, span.stop + margin)
            values = trend = trend.reshape(sample_count, channel_count, -1)
            for node, path in enumerate(self._paths):
                dilation = 2**node // 2
                if node > 1:
                    trend = _apply_filter(trend, low_pass, dilation // 2)
                if node:
                    values = _apply_filter(trend, high_pass, dilation)
                start, step = margin - self._cascade.delays[path], max(dilation // 2, 1)
                padded = values[..., start - step : start + count + step]
                padded = padded * (np.abs(padded) > NOISE_FLOOR)
                yield span, node, padded[..., step:-step], padded[..., 2 * step :] - padded[..., :count]


def _apply_filter(values: FloatArray, taps: FloatArray, dilation: int) -> FloatArray:
    """Correlate the last axis of `values` with `taps` that are `dilation` apart, without padding."""
    count = values.shape[-1] - (len(taps) - 1) * dilation
    filtered: FloatArray = taps[0] * values[..., :count]
    for index in range(1, len(taps)):
        filtered += taps[index] * values[..., index * dilation :][..., :count]
    return filtered
