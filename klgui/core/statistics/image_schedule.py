"""Evaluates a list of image statistics: pools each patch, and turns the sums into values."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from klgui.core.statistics import image_pooling
from klgui.core.statistics.image_measures import INTENSITY_MEASURES, STANDARD_DEVIATION, ImageMeasure, divide_or_zero
from klgui.core.statistics.image_planes import ENVELOPE_SOURCE_INDICES, PlaneStack
from klgui.core.statistics.image_pyramid import PyramidPatch
from klgui.core.statistics.image_regions import compute_tile_boxes, get_box_indices
from klgui.core.statistics.image_specs import ImagePoolSpec, ImageStatisticSpec
from klgui.runtime.arrays import FloatArray, IntArray

_SIGNIFICANT_BITS = 14
_NO_PLANES = ENVELOPE_SOURCE_INDICES[:0]


@dataclass(frozen=True)
class PoolingBatch:
    """A stack of responses with the jobs and boxes that `accumulate_pooled_sums` takes."""

    responses: PlaneStack
    jobs: IntArray
    boxes: IntArray


@dataclass(frozen=True)
class MeasureGroup:
    """The statistics that share a formula."""

    measure: ImageMeasure
    feature_indices: IntArray
    channel_indices: IntArray
    pool_indices: IntArray
    reference_pool_indices: IntArray
    """(references of each, statistics)."""


class PoolingSchedule:
    """The pooling jobs and the formulas that evaluate a list of statistics."""

    def __init__(self, specs: Sequence[ImageStatisticSpec], wavelet: str) -> None:
        self._wavelet, self._statistic_count = wavelet, len(specs)
        pool_flags: dict[ImagePoolSpec, int] = defaultdict(int)
        for spec in specs:
            formula = spec.measure.formula  # intensities have none, and their attribution follows the squares
            pool_flags[spec.pool] |= formula.required_flags if formula else image_pooling.SQUARES_FLAG
            for pool in spec.reference_pools:
                pool_flags[pool] |= spec.measure.reference_formula.required_flags
        pool_indices = {pool: index for index, pool in enumerate(pool_flags)}
        self._pool_count = len(pool_flags)

        jobs = defaultdict(list)
        for pool in pool_flags:
            for box in get_box_indices(pool.region):
                job = pool_indices[pool], pool.plane_index, pool.weight_plane_index, box, pool_flags[pool]
                jobs[pool.level, pool.is_second_order].append(job)
        # Jobs on one box run together, and those on one plane while it is in the processor's cache.
        self._jobs = {stack: np.array(sorted(rows, key=itemgetter(3, 1))) for stack, rows in jobs.items()}

        members = defaultdict(list)
        for feature_index, spec in enumerate(specs):
            used_pools = (pool_indices[pool] for pool in (spec.pool, *spec.reference_pools))
            members[spec.measure, len(spec.reference_pools)].append((feature_index, spec.channel_index, *used_pools))
        tables = ((measure, np.array(rows).T) for (measure, _), rows in members.items())
        self.measure_groups = [
            MeasureGroup(measure, table[0], table[1], table[2], table[3:]) for measure, table in tables
        ]

    def allocate_sums(self, image_count: int) -> FloatArray:
        """Allocate zeroed sums of shape (image_count, pools, 7)."""
        return np.zeros((image_count, self._pool_count, image_pooling.NEGATIVE_MAX + 1))

    def pool_patch(self, patch: PyramidPatch, sums: FloatArray) -> list[PoolingBatch]:
        """Add a patch to `sums`. The returned stacks are complete only for a patch of one image."""

        def pool_planes(planes: PlaneStack, second_order: bool, rectified: IntArray) -> tuple[PoolingBatch, PlaneStack]:
            jobs, boxes = self._jobs[patch.level, second_order], compute_tile_boxes(patch.tile, planes.shape)
            stack, magnitudes = planes.pool_responses(self._wavelet, jobs, boxes, sums, rectified)
            return PoolingBatch(stack, jobs, boxes), magnitudes

        if (patch.level, True) not in self._jobs:
            return [pool_planes(patch.planes, False, _NO_PLANES)[0]]
        first_order, magnitudes = pool_planes(patch.planes, False, ENVELOPE_SOURCE_INDICES)
        return [first_order, pool_planes(magnitudes.compute_envelopes(), True, _NO_PLANES)[0]]

    def compute_statistics(self, sums: FloatArray, intensities: FloatArray) -> FloatArray:
        """Return (images, statistics). The first statistics are `intensities`, of shape (images, planes, measures)."""
        statistics = np.empty((len(sums), self._statistic_count))
        statistics[:, : intensities[0].size] = intensities.reshape(len(sums), -1)
        sums, deviations = sums.transpose(2, 0, 1), intensities[..., INTENSITY_MEASURES.index(STANDARD_DEVIATION)]
        for group in self.measure_groups:
            measure = group.measure
            if measure.formula is None:
                continue
            values = measure.formula.compute_values(sums[..., group.pool_indices])
            for pools in group.reference_pool_indices:
                values = divide_or_zero(values, measure.reference_formula.compute_values(sums[..., pools]))
            if measure.has_unit:
                values *= deviations[:, group.channel_indices]
            statistics[:, group.feature_indices] = _round_values(values, relative=measure.is_logarithmic)
        return statistics


def _round_values(values: FloatArray, *, relative: bool) -> FloatArray:
    """Drop the bits that are rounding errors, so that a constant is not standardised into noise."""
    fractions, exponents = np.frexp(values) if relative else (values, 0)
    return np.asarray(np.ldexp(np.rint(fractions * 2**_SIGNIFICANT_BITS), exponents - _SIGNIFICANT_BITS))
