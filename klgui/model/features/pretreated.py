"""Spectra after scatter correction and differentiation."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import savgol_filter

from klgui.core.method_info import MethodInfo
from klgui.data.dataset import Dataset
from klgui.model.features.raw import RawFeatureSet
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

MIN_PRETREATED_LENGTH = 16
_WINDOW_LENGTH = 15
_POLYNOMIAL_ORDER = 2


@dataclass(frozen=True)
class Pretreatment(MethodInfo):
    """One value of the setting `pretreatment`."""

    snv: bool = False
    derivative: int = 0


PRETREATMENTS = {
    "none": Pretreatment(tr("None"), tr("The values as they were loaded and prepared.")),
    "snv": Pretreatment(tr("SNV"), tr("Standard normal variate: removes each spectrum's offset and gain."), True),
    "d1": Pretreatment(tr("1st derivative"), tr("A Savitzky-Golay derivative, which removes an offset."), False, 1),
    "snv-d1": Pretreatment(tr("SNV + 1st derivative"), tr("SNV, and then the 1st derivative."), True, 1),
    "d2": Pretreatment(tr("2nd derivative"), tr("A Savitzky-Golay derivative, which removes a slope too."), False, 2),
    "snv-d2": Pretreatment(tr("SNV + 2nd derivative"), tr("SNV, and then the 2nd derivative."), True, 2),
}


@dataclass(frozen=True)
class PretreatedFeatureSet(RawFeatureSet):
    """The values of a signal after the standard normal variate, a Savitzky-Golay derivative, or both in that order."""

    snv: bool
    derivative: int
    window_length: int

    @classmethod
    def from_name(cls, name: str, length: int, channel_count: int) -> PretreatedFeatureSet:
        """Configure PRETREATMENTS[name]. The window spans at most a quarter, and at least 1%, of `length`."""
        window_length = max(min(_WINDOW_LENGTH, length // 4), length // 100) | 1
        return cls((length,), channel_count, PRETREATMENTS[name].snv, PRETREATMENTS[name].derivative, window_length)

    def compute_features(
        self, data: Dataset, sample_indices: IntArray, feature_indices: IntArray, progress: Progress
    ) -> Array:
        values = super().compute_features(data, sample_indices, np.arange(self.feature_count), progress)
        values = values.reshape(len(values), *self.shape, self.channel_count).astype(float)
        if self.snv:
            scales = np.where(np.ptp(values, axis=1) > 0, values.std(axis=1, ddof=1), np.inf)
            values = (values - values.mean(axis=1, keepdims=True)) / scales[:, None]
        if self.derivative and len(values):
            values = savgol_filter(values, self.window_length, _POLYNOMIAL_ORDER, self.derivative, axis=1)
        return values.reshape(len(values), self.feature_count).take(feature_indices, axis=1)
