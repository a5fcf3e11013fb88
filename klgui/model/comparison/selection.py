"""Chooses a few distinct quantities to report, among the many correlated ones that differ."""

import numpy as np

from klgui.model.comparison.permutation import MaxTResult
from klgui.model.comparison.quantity import QuantityKind
from klgui.model.comparison.units import MeasuredUnits
from klgui.runtime.arrays import BoolArray, FloatArray

_MIN_BAND_FRACTION, _MIN_FLANK_FRACTION = 0.8, 0.3
_MIN_STATISTIC_FRACTION, _MIN_PEAK_STATISTIC_FRACTION = 0.5, 0.75
_MIN_CAUSE_CORRELATION, _MIN_DUPLICATE_CORRELATION = 0.5, 0.8
_PEAK_KINDS = (QuantityKind.PEAK_HEIGHT, QuantityKind.PEAK_POSITION)
_WINDOW_KINDS = (QuantityKind.LEVEL, QuantityKind.LOCAL_CONTRAST)
_PRIMARY_KINDS = (
    QuantityKind.OBJECT_AREA,
    QuantityKind.OBJECT_COUNT,
    QuantityKind.OBJECT_SHAPE,
    QuantityKind.BRIGHTNESS,
    QuantityKind.OFFSET,
    *_PEAK_KINDS,
)
_SECONDARY_KINDS = (
    QuantityKind.FRAGMENT_COUNT,
    QuantityKind.BACKGROUND,
    QuantityKind.CHANNEL_CORRELATION,
    QuantityKind.TEXTURE,
    QuantityKind.ORIENTATION,
)
"""These change with the primary kinds: larger objects have more coarse texture, and brighter ones correlate better."""
_SECONDARY_WEIGHT = 0.6


class QuantitySelector:
    """Selects among the quantities of `units`, for any number of tests."""

    def __init__(self, units: MeasuredUnits) -> None:
        quantities, self._is_logarithmic = units.quantities, units.is_logarithmic
        self._kinds = np.array([quantity.kind.value for quantity in quantities])
        self._channels = np.array([quantity.channel_index or 0 for quantity in quantities])
        self._lows, self._highs = np.array([quantity.interval or (np.nan, np.nan) for quantity in quantities]).T
        self._centers, self._widths = np.array([quantity.window or (0, 0) for quantity in quantities]).T
        self._is_primary = np.isin(self._kinds, _PRIMARY_KINDS)
        self._is_secondary = np.isin(self._kinds, _SECONDARY_KINDS)
        self._domains = np.where(np.isin(self._kinds, _PEAK_KINDS + _WINDOW_KINDS), "position", self._kinds)

    def select_quantities(self, test: MaxTResult, is_candidate: BoolArray, max_count: int) -> list[int]:
        """Return the indices of up to `max_count` candidates, strongest first.

        The strongest remaining candidate is moved to where the class means differ most, and then replaced by a
        primary quantity that accounts for it. Candidates that repeat it are dropped.
        """
        strengths, is_candidate = np.abs(test.statistics), is_candidate.copy()
        priorities = strengths * np.where(self._is_secondary, _SECONDARY_WEIGHT, 1)
        means = np.array([test.means, test.control_means])
        differences = np.subtract(*np.exp(means, out=means, where=self._is_logarithmic))
        if (is_confirmed := is_candidate & ~self._find_side_lobes(differences)).any():
            is_candidate = is_confirmed
        selected: list[int] = []
        while is_candidate.any() and len(selected) < max_count:
            strongest = _find_maximum(priorities, is_candidate)
            is_comparable = is_candidate & (strengths >= _MIN_STATISTIC_FRACTION * strengths[strongest])
            index = strongest
            if self._kinds[index] == QuantityKind.BAND_POWER:
                index = self._narrow_band(index, differences, is_candidate)
            elif self._kinds[index] in _WINDOW_KINDS:
                is_nearby = is_comparable & (self._kinds == self._kinds[index])
                is_nearby &= self._find_overlapping(index) | (_correlate_with(test, index) > _MIN_DUPLICATE_CORRELATION)
                index = _find_maximum(np.abs(differences), is_nearby & (self._channels == self._channels[index]))
            if self._domains[index] == "position":
                is_cause = self._find_overlapping(index) & (
                    strengths >= _MIN_PEAK_STATISTIC_FRACTION * strengths[index]
                )
            else:
                is_cause = _correlate_with(test, index) > _MIN_CAUSE_CORRELATION
            if not self._is_primary[index] and (is_cause := is_cause & is_comparable & self._is_primary).any():
                index = _find_maximum(strengths, is_cause)
            selected.append(index)
            for other in {strongest, index}:
                is_candidate &= ~self._find_duplicates(test, other)
        return selected

    def _find_side_lobes(self, differences: FloatArray) -> BoolArray:
        """Return a mask of the local contrasts at which the difference of the mean spectra has no extremum.

        A higher peak lowers the local contrast on both of its sides, where nothing has changed.
        """
        is_side_lobe = self._kinds == QuantityKind.LOCAL_CONTRAST
        for channel, width in np.unique(np.c_[self._channels, self._widths][is_side_lobe], axis=0):
            is_member = (self._channels == channel) & (self._widths == width)
            levels, contrasts = (is_member & (self._kinds == kind) for kind in _WINDOW_KINDS)
            positions = self._centers[contrasts] + np.array([[0], [-width], [width]])
            values = np.interp(positions, self._centers[levels], differences[levels]) * np.sign(differences[contrasts])
            limits = _MIN_FLANK_FRACTION * np.abs(differences[contrasts])
            is_side_lobe[contrasts] = values[0] - values[1:].max(axis=0) < limits
        return np.asarray(is_side_lobe)

    def _find_overlapping(self, index: int) -> BoolArray:
        """Return a mask of the quantities of the same channel whose interval touches that of `index`."""
        is_related = (self._domains == self._domains[index]) & (self._channels == self._channels[index])
        return np.asarray(is_related & (self._lows <= self._highs[index]) & (self._highs >= self._lows[index]))

    def _find_duplicates(self, test: MaxTResult, index: int) -> BoolArray:
        limits = np.where(self._is_secondary, _MIN_CAUSE_CORRELATION, _MIN_DUPLICATE_CORRELATION)
        is_duplicate = self._find_overlapping(index) | (_correlate_with(test, index) > limits)
        if self._kinds[index] == QuantityKind.TEXTURE:
            is_same_sign = test.statistics * test.statistics[index] > 0
            is_duplicate |= (self._kinds == QuantityKind.TEXTURE) & is_same_sign
        is_duplicate[index] = True
        return is_duplicate

    def _narrow_band(self, index: int, differences: FloatArray, is_candidate: BoolArray) -> int:
        """Return the narrowest band within `index` that holds most of its difference in power.

        The logarithm of a wide band's power varies less, so a strong tone has its highest t in a wide band.
        """
        is_inside = (self._lows >= self._lows[index]) & (self._highs <= self._highs[index])
        fractions, widths = differences / (differences[index] or np.inf), self._highs - self._lows
        is_sufficient = is_candidate & self._find_overlapping(index) & is_inside & (fractions >= _MIN_BAND_FRACTION)
        is_sufficient[index] = True
        return _find_maximum(fractions, is_sufficient & (widths < 1.4 * widths[is_sufficient].min()))


def _find_maximum(values: FloatArray, mask: BoolArray) -> int:
    return int(np.where(mask, values, -np.inf).argmax())


def _correlate_with(test: MaxTResult, index: int) -> FloatArray:
    """Return each quantity's correlation with `index` within the classes. It is positive if it fits both changes."""
    signs = np.sign(test.statistics)
    return np.asarray(test.residuals[:, index] @ test.residuals * signs * signs[index])
