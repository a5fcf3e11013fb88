"""Runs the kernels over signals of any length, in chunks of bounded size."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np
import pywt

from klgui.core.statistics import signal_kernels as kernels
from klgui.core.statistics.signal_kernels import PoolingTerm
from klgui.core.statistics.signal_specs import ENVELOPE_LETTER, SignalPoolSpec, include_ancestor_paths
from klgui.runtime.allocation import allocate_aligned_zeros
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.simd import LANES

CHUNK_LENGTH = 2**15
_OPERATIONS = {"a": kernels.LOW_PASS, "d": kernels.HIGH_PASS, ENVELOPE_LETTER: kernels.RECTIFY}
_NO_ATTRIBUTION = np.empty(0, np.float32)


class SignalBatch:
    """Rows of any real type. The kernels see each with mean 0 and range 1, so units and offsets cancel."""

    def __init__(self, rows: Array) -> None:
        self.values = rows
        self.mean = rows.mean(axis=1, keepdims=True, dtype=np.float64)
        self.value_range = np.subtract(rows.max(axis=1), rows.min(axis=1), dtype=np.float64)[:, None]

    def extract_normalized_windows(self, start: int, stop: int) -> FloatArray:
        """Return the normalised values in range(start, stop). The first and last value repeat beyond the ends."""
        indices = np.arange(start, stop).clip(0, self.values.shape[1] - 1)
        scaled = (self.values[:, indices] - self.mean) / np.where(self.value_range > 0, self.value_range, np.inf)
        return np.ascontiguousarray(scaled, np.float32)


class FilterCascade:
    """The filtering steps that compute the nodes at `paths`, and the pools over them, which are sorted by path."""

    def __init__(self, wavelet: str, paths: Sequence[str], pools: Sequence[SignalPoolSpec] = ()) -> None:
        taps = pywt.Wavelet(wavelet)
        self.filters = (np.array([taps.dec_lo[::-1], taps.dec_hi[::-1]]) / np.sqrt(2)).astype(np.float32)
        node_paths = include_ancestor_paths(paths)
        self._steps = _make_steps(node_paths, [pool.path for pool in pools], self.filters)
        self.delays: dict[str, int] = dict(zip(node_paths, self._steps[:, kernels.STEP_DELAY].tolist(), strict=True))
        self.margin = int(self._steps[0, [kernels.STEP_LEFT_MARGIN, kernels.STEP_RIGHT_MARGIN]].max())
        pool_rows = [_make_pool_row(pool) for pool in pools]
        self._pools = np.array(pool_rows, np.int64).reshape(-1, kernels.POOL_SEGMENT_COUNT + 1)
        measures = [pool.measure for pool in pools]
        self._rms_indices = np.flatnonzero([measure.term == PoolingTerm.SQUARE for measure in measures])
        self._level_indices = np.flatnonzero([measure.is_offset_from_mean for measure in measures])
        self._has_unit = np.array([measure.has_unit for measure in measures])

    def compute_statistics(self, signals: SignalBatch) -> FloatArray:
        """Return the statistics (rows, pools), in the signals' units."""
        values = self._pool_terms(signals, self._pools)
        values[:, self._rms_indices] = np.sqrt(values[:, self._rms_indices])
        values *= np.where(self._has_unit, signals.value_range, 1.0)
        signs = self._pools[self._level_indices, kernels.POOL_SIGN]
        values[:, self._level_indices] = signals.mean + signs * values[:, self._level_indices]
        return values

    def add_attribution(self, signal: SignalBatch, contributions: FloatArray, attribution: FloatArray) -> None:
        """Add each pool's contribution to `attribution` in proportion to its terms, or uniformly if all are zero."""
        scale = float(np.abs(contributions).max())
        if scale == 0:
            return
        pools = self._pools.copy()
        # A maximum has a single position; the map should show its flanks too.
        pools[pools[:, kernels.POOL_TERM] == PoolingTerm.PEAK, kernels.POOL_TERM] = PoolingTerm.SOFT_PEAK
        means = self._pool_terms(signal, pools)
        weights = contributions / scale / np.where(means > 0, means, np.inf)
        for chunk, _, chunk_map in self._iter_chunks(signal, pools, weights, is_attributing=True):
            attribution[chunk] += scale * chunk_map[: chunk.stop - chunk.start].astype(np.float64)
        uniform_amounts = np.where(means[0] > 0, 0.0, contributions)
        segments = pools[:, [kernels.POOL_SEGMENT_INDEX, kernels.POOL_SEGMENT_COUNT]]
        for segment in np.unique(segments[uniform_amounts != 0], axis=0):
            start, stop = kernels.get_segment_bounds(segment[0], segment[1], len(attribution))
            attribution[start:stop] += uniform_amounts[(segments == segment).all(axis=1)].sum() / (stop - start)

    def compute_last_response(self, signal: SignalBatch) -> FloatArray:
        """Return the values of the last path, in the signal's unit but without its mean."""
        depth, delay = self._steps[-1, [kernels.STEP_DEPTH, kernels.STEP_DELAY]]
        values = np.empty(signal.values.shape[1])
        for chunk, buffers, _ in self._iter_chunks(signal, self._pools, np.zeros((1, len(self._pools)))):
            values[chunk] = signal.value_range[0] * buffers[depth, self.margin - delay :][: chunk.stop - chunk.start]
        return values

    def _pool_terms(self, signals: SignalBatch, pools: IntArray) -> FloatArray:
        values = np.zeros((len(signals.values), len(pools)))
        for _ in self._iter_chunks(signals, pools, values):
            pass
        return values

    def _iter_chunks(
        self, signals: SignalBatch, pools: IntArray, pool_values: FloatArray, is_attributing: bool = False
    ) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Yield each chunk's slice, the latest node of each depth, and the chunk's attribution map."""
        length = signals.values.shape[1]
        chunk_count = -(-length // max(CHUNK_LENGTH, 2 * self.margin))
        pitch = ((length // chunk_count + 2 * self.margin) // LANES + 3) * LANES
        buffers = allocate_aligned_zeros(int(self._steps[:, kernels.STEP_DEPTH].max()) + 2, pitch)
        tables = self._steps, pools, self.filters
        for index in range(chunk_count):
            start, stop = index * length // chunk_count, (index + 1) * length // chunk_count
            windows = signals.extract_normalized_windows(start - self.margin, stop + self.margin)
            chunk_map = np.zeros(pitch, np.float32) if is_attributing else _NO_ATTRIBUTION
            bounds = (start, stop - start, length)
            kernels.run_filter_cascade(windows, bounds, *tables, buffers, pool_values, chunk_map)
            yield slice(start, stop), buffers, chunk_map


def _make_pool_row(pool: SignalPoolSpec) -> tuple[int, ...]:
    measure = pool.measure
    factor = round(measure.threshold_factor / kernels.THRESHOLD_FACTOR_UNIT)
    return measure.term, measure.sign, factor, measure.is_signal_relative, pool.segment_index, pool.segment_count


def _make_steps(paths: list[str], pool_paths: list[str], filters: FloatArray) -> IntArray:
    """Make the table of steps. Each node is delayed by its filters' energy centroid, to align it with the signal."""
    power = filters.astype(np.float64) ** 2
    span = filters.shape[1] - 1
    centers = (power @ np.arange(span + 1) / power.sum(axis=1)).tolist()
    steps = {}
    for path in paths:
        passes = [_OPERATIONS[letter] for letter in path if letter != ENVELOPE_LETTER]
        delay = int(sum(centers[side] * 2**level for level, side in enumerate(passes)) + 0.25)
        operation = _OPERATIONS[path[-1]] if path else kernels.LOW_PASS
        pools = bisect_left(pool_paths, path), bisect_right(pool_paths, path)
        # A zero crossing reads one value past the chunk.
        steps[path] = [operation, len(path), 2 ** len(passes) // 2, delay, 1 - delay, delay, *pools]
    for path in reversed(paths[1:]):
        step, parent = steps[path], steps[path[:-1]]
        support = 0 if path[-1] == ENVELOPE_LETTER else span * step[kernels.STEP_DILATION]
        left, right = kernels.STEP_LEFT_MARGIN, kernels.STEP_RIGHT_MARGIN
        parent[left], parent[right] = max(parent[left], step[left]), max(parent[right], step[right] + support)
    return np.array(list(steps.values()), np.int64)
