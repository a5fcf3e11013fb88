"""The measures of a pooled response, as formulas over the pool's sums."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from klgui.core.statistics.image_pooling import (
    NEGATIVE_MAX,
    NEGATIVE_SQUARE_SUM,
    NEGATIVE_SUM,
    PEAKS_FLAG,
    PIXEL_COUNT,
    POSITIVE_MAX,
    POSITIVE_SQUARE_SUM,
    POSITIVE_SUM,
    SIGNS_FLAG,
    SQUARES_FLAG,
)
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr


@dataclass(frozen=True)
class MeasureFormula:
    """A function of a pool's sums."""

    compute_values: Callable[[FloatArray], FloatArray]
    """From sums (7, ...) to values (...)."""
    required_flags: int = 0
    """The flags of the sums that it needs."""


def divide_or_zero(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """Divide elementwise, with 0 where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _compute_mean(sums: FloatArray) -> FloatArray:
    return np.asarray((sums[POSITIVE_SUM] - sums[NEGATIVE_SUM]) / sums[PIXEL_COUNT])


def _compute_magnitude(sums: FloatArray) -> FloatArray:
    return np.asarray((sums[POSITIVE_SUM] + sums[NEGATIVE_SUM]) / sums[PIXEL_COUNT])


def _compute_rms(sums: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt((sums[POSITIVE_SQUARE_SUM] + sums[NEGATIVE_SQUARE_SUM]) / sums[PIXEL_COUNT]))


def _compute_skew(sums: FloatArray) -> FloatArray:
    positive, negative = sums[POSITIVE_SQUARE_SUM], sums[NEGATIVE_SQUARE_SUM]
    return divide_or_zero(positive - negative, positive + negative)


_MEAN = MeasureFormula(_compute_mean, SIGNS_FLAG)
_MAGNITUDE = MeasureFormula(_compute_magnitude)
_RMS = MeasureFormula(_compute_rms, SQUARES_FLAG)
_SPARSENESS = MeasureFormula(lambda sums: divide_or_zero(_compute_rms(sums), _compute_magnitude(sums)), SQUARES_FLAG)


@dataclass(frozen=True)
class ImageMeasure:
    """A formula, with its identifier, its title and the rules for scaling and attributing its value."""

    key: str
    title: str
    formula: MeasureFormula | None
    """None for the intensity statistics, which are not pooled."""
    attribution_sum_indices: tuple[int, ...]
    """The sums over whose terms its contribution is distributed."""
    is_logarithmic: bool = True
    has_unit: bool = False
    """It is expressed in the image's unit, and not in its standard deviations."""
    reference_formula: MeasureFormula = _MAGNITUDE
    """The divisor, evaluated on each reference pool."""


_VALUE_SUMS, _SQUARE_SUMS = (POSITIVE_SUM, NEGATIVE_SUM), (POSITIVE_SQUARE_SUM, NEGATIVE_SQUARE_SUM)

MEAN_MAGNITUDE = ImageMeasure("magnitude", tr("mean magnitude"), _MAGNITUDE, _VALUE_SUMS, has_unit=True)
RELATIVE_MAGNITUDE = ImageMeasure("relative-magnitude", tr("relative magnitude"), _MAGNITUDE, _VALUE_SUMS)
RELATIVE_MEAN = ImageMeasure("relative-mean", tr("relative mean"), _MEAN, _VALUE_SUMS, is_logarithmic=False)
CONTRAST_FRACTION = ImageMeasure("fraction", tr("share"), _MAGNITUDE, _VALUE_SUMS, is_logarithmic=False)
SPARSENESS = ImageMeasure("sparseness", tr("sparseness"), _SPARSENESS, _SQUARE_SUMS)
SKEW = ImageMeasure("skew", tr("skew"), MeasureFormula(_compute_skew, SQUARES_FLAG), _SQUARE_SUMS, is_logarithmic=False)
POSITIVE_PEAK = ImageMeasure(
    "max", tr("highest peak"), MeasureFormula(itemgetter(POSITIVE_MAX), PEAKS_FLAG), (POSITIVE_MAX,)
)
NEGATIVE_PEAK = ImageMeasure(
    "min", tr("deepest dip"), MeasureFormula(itemgetter(NEGATIVE_MAX), PEAKS_FLAG), (NEGATIVE_MAX,)
)
CORRELATION = ImageMeasure(
    "correlation", tr("correlation"), _MEAN, _VALUE_SUMS, is_logarithmic=False, reference_formula=_RMS
)

SIGNED_ONLY_MEASURES = (SKEW, NEGATIVE_PEAK)

PERCENTILES = (0.1, 1, 5, 10, 25, 50, 75, 90, 95, 99, 99.9)


def _make_percentile_measure(rank: float) -> ImageMeasure:
    sum_index = PIXEL_COUNT if rank == 50 else POSITIVE_SQUARE_SUM if rank > 50 else NEGATIVE_SQUARE_SUM
    title = tr("percentile {rank:g}", rank=rank)
    return ImageMeasure(f"p{rank:g}", title, None, (sum_index,), is_logarithmic=False, has_unit=True)


STANDARD_DEVIATION = ImageMeasure("std", tr("standard deviation"), None, _SQUARE_SUMS, has_unit=True)
INTENSITY_MEASURES = (
    ImageMeasure("mean", tr("mean"), None, (PIXEL_COUNT,), is_logarithmic=False, has_unit=True),
    STANDARD_DEVIATION,
    *map(_make_percentile_measure, PERCENTILES),
)
