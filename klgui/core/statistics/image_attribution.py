"""Attribution of image statistics to the pixels that produced them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from klgui.core.statistics.image_measures import divide_or_zero
from klgui.core.statistics.image_planes import upsample_attribution
from klgui.core.statistics.image_pooling import PIXEL_COUNT, POSITIVE_MAX, POSITIVE_SQUARE_SUM, POSITIVE_SUM, UNWEIGHTED
from klgui.core.statistics.image_pyramid import PyramidPatch, PyramidTile
from klgui.core.statistics.image_schedule import PoolingBatch, PoolingSchedule
from klgui.runtime.arrays import FloatArray

_PEAK_FRACTION = 0.7
"""A peak is attributed to the pixels where the response exceeds this fraction of it."""


def _compute_sum_weights(schedule: PoolingSchedule, sums: FloatArray, contributions: FloatArray) -> FloatArray:
    """Return the attribution per unit of each sum, (pools, 7). For an extremum, it is the whole contribution."""
    sum_weights = np.zeros_like(sums)
    for group in schedule.measure_groups:
        sum_indices, amounts = list(group.measure.attribution_sum_indices), contributions[group.feature_indices]
        total = sums[group.pool_indices][:, sum_indices].sum(axis=1)
        for sum_index in sum_indices:
            sum_weight = amounts * (total > 0) if sum_index >= POSITIVE_MAX else divide_or_zero(amounts, total)
            np.add.at(sum_weights[:, sum_index], group.pool_indices, sum_weight)
        # A response that is zero throughout its region is attributed uniformly.
        pixel_counts = sums[group.pool_indices, PIXEL_COUNT]
        np.add.at(sum_weights[:, PIXEL_COUNT], group.pool_indices, amounts * (total == 0) / pixel_counts)
    return sum_weights


def _iter_attribution_maps(response: FloatArray, sums: FloatArray, sum_weights: FloatArray) -> Iterator[FloatArray]:
    """Yield maps (h, w) that add up to the attribution of one pool, whose `sums` (7,) cover the whole image.

    `sum_weights` (7,) is modified in place: an extremum's weight becomes 0, so that no later tile counts it again.
    """
    positive = np.maximum(response, 0)
    for sign_offset, rectified in enumerate((positive, positive - response)):
        peak = float(rectified.max())
        sum_indices = [POSITIVE_SUM + sign_offset, POSITIVE_SQUARE_SUM + sign_offset, POSITIVE_MAX + sign_offset]
        linear_weight, square_weight, peak_weight = sum_weights[sum_indices]
        if peak == 0 or not (linear_weight or square_weight or peak_weight):
            continue
        # Normalised first, because the weight of a faint response is too large for float32.
        rectified = rectified / peak
        linear, square = float(linear_weight * peak), float(square_weight * peak * peak)
        yield rectified * (linear + square * rectified) if square else rectified * linear
        if peak_weight and peak >= sums[POSITIVE_MAX + sign_offset]:
            peak_excess = np.maximum(rectified - _PEAK_FRACTION, 0)
            yield peak_excess * float(peak_weight / peak_excess.sum(dtype=float))
            sum_weights[POSITIVE_MAX + sign_offset] = 0


def _compute_batch_attribution(batch: PoolingBatch, sums: FloatArray, sum_weights: FloatArray) -> FloatArray:
    planes, batch_map = batch.responses.values[0], np.zeros(batch.responses.shape, np.float32)
    for pool, plane, weight_plane, box, _ in batch.jobs[sum_weights[batch.jobs[:, 0]].any(axis=1)]:
        top, bottom, left, right = batch.boxes[box]
        window = slice(top, bottom), slice(left, right)
        values, target = planes[plane][window], batch_map[window]
        if values.size:
            values = values if weight_plane == UNWEIGHTED else values * planes[weight_plane][window]
            target += np.float32(sum_weights[pool, PIXEL_COUNT])
            for attribution in _iter_attribution_maps(values, sums[pool], sum_weights[pool]):
                target += attribution
    return batch_map


def compute_attribution_map(
    schedule: PoolingSchedule, patches: Iterable[PyramidPatch], sums: FloatArray, contributions: FloatArray
) -> FloatArray:
    """Distribute the statistics' contributions over one image, in proportion to each pixel's term in their sums.

    Parameters
    ----------
    schedule : PoolingSchedule
    patches : iterable of PyramidPatch
        The image's patches, finest scale first.
    sums : ndarray of shape (pools, 7)
        The pooled sums of `patches`.
    contributions : ndarray of shape (statistics,)

    Returns
    -------
    ndarray of shape (H, W)
    """
    sum_weights = _compute_sum_weights(schedule, sums, contributions)
    maps: list[FloatArray] = []
    tiles: dict[int, list[PyramidTile]] = defaultdict(list)
    for patch in patches:
        if patch.level == len(maps):
            maps.append(np.zeros(patch.tile.level_shape, np.float32))
        tiles[patch.level].append(patch.tile)
        for batch in schedule.pool_patch(patch, schedule.allocate_sums(1)):
            batch_map = _compute_batch_attribution(batch, sums, sum_weights)
            maps[-1][patch.tile.slices] += upsample_attribution(batch_map, patch.tile.shape)
    while len(maps) > 1:
        coarse = maps.pop()
        for tile in tiles[len(maps) - 1]:
            maps[-1][tile.slices] += upsample_attribution(coarse[tile.downsampled_slices], tile.shape)
    return maps[0]
