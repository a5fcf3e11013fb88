"""The pixels, samples or columns themselves."""

from dataclasses import dataclass
from math import prod

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.schema import InputSchema
from klgui.data.sources import ArraySource
from klgui.model.features.feature_set import FeatureSet, append_channel_name, make_grid_id, require_feature_memory
from klgui.model.features.naming import format_position
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import Progress

_BATCH_VALUE_COUNT = 2**20


@dataclass(frozen=True)
class RawFeatureSet(FeatureSet):
    """The values of a sample, resampled to `shape`, in row-major order."""

    shape: tuple[int, ...]
    channel_count: int

    @property
    def feature_count(self) -> int:
        return prod(self.shape) * self.channel_count

    @property
    def sample_shape(self) -> tuple[int, ...]:
        return self.shape

    def compute_features(
        self, data: Dataset, sample_indices: IntArray, feature_indices: IntArray, progress: Progress
    ) -> Array:
        def read_chunk(chunk: slice) -> Array:
            values = data.get_batch(sample_indices[chunk], self.shape).reshape(-1, self.feature_count)
            return values if len(feature_indices) == self.feature_count else values.take(feature_indices, axis=1)

        if isinstance(data.source, ArraySource) and len(feature_indices) == self.feature_count:
            require_feature_memory(len(sample_indices), self.feature_count, data.source.dtype.itemsize)
            return read_chunk(slice(None))  # often a view
        is_resampled = (data.shapes[sample_indices] != self.shape).any()
        dtype = np.result_type(data.source.dtype, np.float32) if is_resampled else data.source.dtype
        require_feature_memory(len(sample_indices), len(feature_indices), dtype.itemsize)
        features = np.empty((len(sample_indices), len(feature_indices)), dtype)
        chunks = make_slices(len(sample_indices), _BATCH_VALUE_COUNT // self.feature_count)
        map_parallel(lambda chunk: np.copyto(features[chunk], read_chunk(chunk)), chunks, progress)
        return features

    def get_names(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        if schema.kind is DataKind.TABLE:
            return [schema.columns[index] for index in feature_indices]
        template = tr("value {position}")
        return [
            append_channel_name(template.format(position=format_position(position, schema)), channel, schema)
            for *position, channel in self._get_coordinates(feature_indices)
        ]

    def get_ids(self, feature_indices: IntArray, schema: InputSchema) -> list[str]:
        """Return a table's column names, and otherwise ids such as "raw:12"."""
        if schema.kind is DataKind.TABLE:
            return self.get_names(feature_indices, schema)
        coordinates = self._get_coordinates(feature_indices)
        return [make_grid_id("raw", position, channel, self.channel_count) for *position, channel in coordinates]

    def _get_coordinates(self, feature_indices: IntArray) -> list[list[int]]:
        return list(np.transpose(np.unravel_index(feature_indices, (*self.shape, self.channel_count))).tolist())

    def compute_attribution(
        self, sample: Array, feature_indices: IntArray, weights: FloatArray, values: FloatArray, mean: FloatArray
    ) -> FloatArray:
        return np.asarray(self.synthesize_sample(feature_indices, weights * (values - mean)).sum(axis=-1))

    def synthesize_sample(self, feature_indices: IntArray, values: FloatArray) -> FloatArray:
        return self.scatter_values(feature_indices, values).reshape(*self.shape, self.channel_count)
