"""The magnitude spectrum."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.schema import InputSchema
from klgui.model.features.feature_set import FeatureSet, append_channel_name, make_grid_id
from klgui.model.features.naming import format_magnitude_name
from klgui.model.features.statistics import compute_in_batches
from klgui.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_RELATIVE_BANDWIDTH = 1 / 64
_MAX_BANDWIDTH_BINS = 16


@dataclass(frozen=True)
class FourierFeatureSet(FeatureSet):
    """Samples are cropped or padded to `shape`, since resampling them would move their frequencies."""

    shape: tuple[int, ...]
    channel_count: int

    @property
    def _spectrum_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self.shape[-1] // 2 + 1, self.channel_count)

    @property
    def feature_count(self) -> int:
        return prod(self._spectrum_shape)

    def is_logarithmic(self, feature_indices: IntArray) -> BoolArray:
        return np.ones(len(feature_indices), dtype=bool)

    def compute_features(
        self, data: Dataset, sample_indices: IntArray, feature_indices: IntArray, progress: Progress
    ) -> Array:
        title = tr("Taking spectra")
        return compute_in_batches(data, sample_indices, feature_indices, self._compute_magnitudes, progress, title)

    def get_names(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        *positions, channels = np.unravel_index(feature_indices, self._spectrum_shape)
        frequencies = [np.fft.fftfreq(size)[position] for size, position in zip(self.shape, positions, strict=True)]
        frequencies[-1] = np.abs(frequencies[-1])
        return [
            append_channel_name(format_magnitude_name(frequency, schema), channel, schema)
            for *frequency, channel in zip(*frequencies, channels, strict=True)
        ]

    def get_ids(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        """Return ids such as "fft:12", from the index of the frequency bin."""
        bins = np.transpose(np.unravel_index(feature_indices, self._spectrum_shape)).tolist()
        return [make_grid_id("fft", position, channel, self.channel_count) for *position, channel in bins]

    def compute_attribution(
        self, sample: Array, feature_indices: IntArray, weights: FloatArray, values: FloatArray, mean: FloatArray
    ) -> FloatArray:
        """Distribute the positive and the negative contributions by the local energy of their frequency bands.

        The sample is filtered with a smooth gain. Single bins would beat against each other, and so give a steady
        tone a position.
        """
        from scipy.ndimage import gaussian_filter  # start-up must not import SciPy

        contributions = self.scatter_values(feature_indices, weights * (values - mean)).reshape(self._spectrum_shape)
        spectrum = self._compute_spectra(sample[None])[0]
        spectrum[(0,) * len(self.shape)] = 0  # the mean has no position, and would dominate its band
        sigmas = [float(np.clip(size * _RELATIVE_BANDWIDTH, 1, _MAX_BANDWIDTH_BINS)) for size in self.shape]
        modes = [*["wrap"] * (len(self.shape) - 1), "mirror"]
        smooth_bins = partial(gaussian_filter, sigma=sigmas, mode=modes, axes=tuple(range(len(self.shape))))
        band_powers = smooth_bins(np.abs(spectrum) ** 2)
        overlap, attribution = self._get_overlap(sample.shape[:-1]), np.zeros(sample.shape[:-1])
        for sign in (1, -1):
            amounts = np.maximum(sign * contributions, 0)
            gains = np.sqrt(smooth_bins(amounts)) / np.sqrt(band_powers + 1e-12 * band_powers.max() + 1e-300)
            waves = np.fft.irfftn(gains * spectrum, self.shape, range(len(self.shape)))
            energy = (waves[overlap] ** 2).sum(axis=-1) + 1e-300
            attribution[overlap] += sign * amounts.sum() * energy / energy.sum()
        return attribution

    def _get_overlap(self, shape: tuple[int, ...]) -> tuple[slice, ...]:
        return tuple(slice(min(sizes)) for sizes in zip(shape, self.shape, strict=True))

    def _compute_spectra(self, batch: Array) -> Array:
        axes = tuple(range(1, batch.ndim - 1))
        values = batch[(slice(None), *self._get_overlap(batch.shape[1:-1]))].astype(float)
        offset = values.mean(axis=axes, keepdims=True)  # subtracted, so that padding creates no step
        spectra = np.fft.rfftn(values - offset, self.shape, axes)
        spectra[(slice(None), *[slice(1)] * len(axes))] = offset * prod(self.shape)
        return spectra

    def _compute_magnitudes(self, batch: Array) -> FloatArray:
        magnitudes = np.abs(self._compute_spectra(batch)).reshape(len(batch), -1)
        # Rounding error, such as the mean of a centred signal, must not become a feature.
        noise = 1e-7 * np.sqrt((magnitudes[:, self.channel_count :] ** 2).sum(axis=1, keepdims=True))
        return np.where(magnitudes > noise, magnitudes, 0)
