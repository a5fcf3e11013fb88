"""The fitted step from samples to their selected features."""

from dataclasses import dataclass

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.features.coefficients import CoefficientFeatureSet
from klgui.model.features.fourier import FourierFeatureSet
from klgui.model.features.network import NetworkFeatureSet
from klgui.model.features.objects import ObjectFeatureSet
from klgui.model.features.pretreated import PretreatedFeatureSet
from klgui.model.features.raw import RawFeatureSet
from klgui.model.features.statistics import StatisticsFeatureSet
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import Progress

AnyFeatureSet = (
    RawFeatureSet
    | PretreatedFeatureSet
    | CoefficientFeatureSet
    | StatisticsFeatureSet
    | FourierFeatureSet
    | NetworkFeatureSet
    | ObjectFeatureSet
)


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """A feature set, with the selection and the preprocessing that were fitted on the training samples."""

    feature_set: AnyFeatureSet
    feature_indices: IntArray
    """The selected features of `feature_set`, ascending."""
    log_floors: FloatArray | None = None
    """The offset inside each logarithm; 0 for a feature that takes none."""
    fill_values: FloatArray | None = None
    """The replacement for a missing value of a table: the column's mean in training."""

    def extract_features(self, data: Dataset, sample_indices: IntArray, progress: Progress) -> Array:
        """Return the selected features (samples, features), after imputation and logarithms."""
        values = self.feature_set.compute_features(data, sample_indices, self.feature_indices, progress)
        if self.fill_values is not None and has_missing_values(values, data, sample_indices, self.feature_indices):
            values = self.fill_missing(values)
        return self.apply_logarithms(values)

    def fill_missing(self, values: Array) -> Array:
        """Return a copy of `values` with `fill_values` in place of NaN."""
        assert self.fill_values is not None
        return np.where(np.isnan(values), self.fill_values, values)

    def apply_logarithms(self, values: Array) -> Array:
        """Replace each logarithmic feature by log(|value| + floor), in place."""
        if self.log_floors is not None:
            floors = np.maximum(self.log_floors, np.finfo(values.dtype).tiny).astype(values.dtype)
            is_logarithmic = self.log_floors > 0

            def transform_chunk(chunk: slice) -> None:
                logarithms = np.log(np.abs(values[chunk]) + np.where(is_logarithmic, floors, 1))
                np.copyto(values[chunk], logarithms, where=is_logarithmic)

            map_parallel(transform_chunk, make_slices(len(values), 2**18 // values.shape[1]))
        return values


def has_missing_values(values: Array, data: Dataset, sample_indices: IntArray, feature_indices: IntArray) -> bool:
    """Return whether a table's `values` include NaN. Raise InputError for an infinite or overflowing value."""
    if values.dtype.kind != "f":
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        chunks = make_slices(len(values), 2**21 // len(feature_indices))
        squares = map_parallel(lambda chunk: np.vdot(values[chunk], values[chunk]), chunks)
    if np.isfinite(squares).all():
        return False
    for row, column in np.argwhere(np.abs(values.astype(float, copy=False)) > 1e150)[:1]:
        raise InputError(
            "Column {column!r} holds {value:g} in sample {name}. Replace it with a usable number, "
            "or leave the cell empty.",
            code="table_value_out_of_range",
            column=data.columns[feature_indices[column]],
            value=values[row, column],
            name=data.get_sample_name(sample_indices[row]),
        )
    return bool(np.isnan(values).any())
