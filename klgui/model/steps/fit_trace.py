"""The intermediate matrices of a fitted model.

W, the eigenvalues and the scores are read from the model. A model does not keep the rest, so those come from the
functions that the fit calls, on the same inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.core.transforms import kl
from klgui.core.transforms.scatter_matrix import ScatterMatrix, compute_centered_product
from klgui.model.features.display_names import list_feature_labels
from klgui.model.fitting.context import build_scatter_matrices, get_fitted_features
from klgui.model.model import Model
from klgui.model.propagation import propagate_labels
from klgui.runtime.arrays import Array, FloatArray, IntArray, subsample_evenly
from klgui.runtime.progress import Progress

MAX_DISPLAYED_ORDER = 1000
"""Of a longer row or column, this many evenly spaced entries are displayed."""
_MAX_SOLVED_ORDER = 2000
_MAX_SOLVED_VALUES = 2 * 10**7  # of the eigenvectors


@dataclass(frozen=True, eq=False)
class Whitening:
    """The eigenpairs of Sw + ridge · I, and the eigenvectors V that follow from the model's W = BV."""

    unit_vectors: FloatArray
    variances: FloatArray
    between_factor: FloatArray
    """M, such that Sb = MᵀM."""
    axes: FloatArray
    """W, in the coordinates of Sw."""

    @cached_property
    def matrix(self) -> FloatArray:
        """B = UΛ^(−½)."""
        return np.asarray(self.unit_vectors / np.sqrt(self.variances))

    @property
    def rotation(self) -> FloatArray:
        """V = Λ^½ UᵀW."""
        return np.asarray(np.sqrt(self.variances)[:, None] * (self.unit_vectors.T @ self.axes))


class FitTrace:
    """Compute each intermediate value of `model` on first use."""

    def __init__(self, model: Model, sample_index: int | None, progress: Progress) -> None:
        self.model, self.progress = model, progress
        self.sample_index = int(model.training_set.sample_indices[0]) if sample_index is None else sample_index
        self.recipe, self.projection = model.resolved_recipe, model.pipeline.projection
        self.method = kl.TRANSFORM_METHODS[self.recipe.transform]
        self.feature_count = len(self.projection.mean)
        self.displayed_columns = select_displayed(self.feature_count)

    @cached_property
    def feature_names(self) -> list[str]:
        """The names of `displayed_columns`."""
        return self.get_feature_names(self.displayed_columns)

    def get_feature_names(self, columns: IntArray) -> list[str]:
        """Return the names of the selected features with these indices."""
        pipeline = self.model.pipeline
        return list_feature_labels(self.model.feature_set, pipeline.extractor.feature_indices[columns], pipeline.schema)

    def get_sample_names(self, sample_indices: IntArray) -> list[str]:
        """Return the name of each sample, followed by its class if it has one."""
        data, names = self.model.data, []
        for index in sample_indices.tolist():
            name, code = data.get_sample_name(index), data.class_target.codes[index]
            names.append(f"{name} ({data.class_target.names[code]})" if code >= 0 else name)
        return names

    @cached_property
    def displayed_samples(self) -> IntArray:
        return subsample_evenly(self.model.training_set.sample_indices, MAX_DISPLAYED_ORDER)

    @cached_property
    def scatter(self) -> kl.ScatterMatrices:
        """The input of the fit's eigenproblem."""
        model, progress = self.model, self.progress
        training_set = propagate_labels(model.context, model.search_result.recipe, model.training_set, progress)
        features = get_fitted_features(model.selected_features, training_set, progress)
        return build_scatter_matrices(self.recipe, features, model.selected_features, training_set, progress)

    @cached_property
    def class_scatter(self) -> kl.ScatterMatrices:
        """`scatter`, or its labeled samples by class if the transform is unsupervised. It is not standardized."""
        if self.method.is_supervised:
            return self.select_columns(self.scatter)
        labels = self.model.training_set.get_class_labels(self.recipe.priors)
        return self.select_columns(kl.ScatterMatrices(self.scatter.x[: len(labels.codes)], labels, False))

    def select_columns(self, scatter: kl.ScatterMatrices) -> kl.ScatterMatrices:
        """Return the unstandardized scatter of `displayed_columns`, which holds a submatrix of each matrix."""
        is_complete = len(self.displayed_columns) == self.feature_count
        features = scatter.x if is_complete else scatter.x[:, self.displayed_columns]
        return kl.ScatterMatrices(features, scatter.labels, False, self.progress)

    @property
    def displayed_scales(self) -> FloatArray:
        return self.projection.inverse_std[self.displayed_columns]

    def standardize_matrix(self, matrix: FloatArray) -> FloatArray:
        """Convert a scatter matrix of `displayed_columns` to the units of the transform."""
        return np.asarray(matrix * np.outer(self.displayed_scales, self.displayed_scales))

    @property
    def is_solvable(self) -> bool:
        """Whether all eigenvectors take seconds at most, and fit in memory."""
        order = min(len(self.model.data), self.feature_count)
        return order <= _MAX_SOLVED_ORDER and order * self.feature_count <= _MAX_SOLVED_VALUES

    @cached_property
    def principal_components(self) -> tuple[FloatArray, kl.ScatterMatrices]:
        """The axes P of EFM's first stage, and the scatter of the samples on them."""
        axes, reduced = kl.reduce_to_principal_components(self.scatter, self.recipe.components)
        signs = kl.compute_axis_signs(axes)
        return axes * signs, kl.ScatterMatrices(reduced.x * signs, reduced.labels, False, self.progress)

    @property
    def discriminant_scatter(self) -> kl.ScatterMatrices:
        """The scatter whose Sw a supervised transform decomposes."""
        return self.principal_components[1] if self.method.uses_components else self.scatter

    @cached_property
    def whitening(self) -> Whitening:
        scatter, axes = self.discriminant_scatter, self.projection.axes
        vectors, variances = kl.compute_within_eigenpairs(scatter, self.recipe.shrinkage)
        axes = self.principal_components[0].T @ axes if self.method.uses_components else axes
        return Whitening(vectors * kl.compute_axis_signs(vectors), variances, scatter.between_factor, axes)

    def compute_leading_axes(self, count: int) -> FloatArray:
        """Return up to `count` leading axes of the transform, whether the model keeps them or not."""
        numbers = tuple(range(1, min(count, len(self.solution.eigenvalues)) + 1))
        return kl.truncate_components(self.solution, self.scatter, numbers)[0].axes

    @cached_property
    def solution(self) -> kl.EigenSolution:
        recipe = self.recipe
        return kl.solve_kl_transform(recipe.transform, self.scatter, recipe.shrinkage, recipe.components)

    def project_samples(self, features: Array, axes: FloatArray) -> FloatArray:
        """Project `features` like the model, but on other `axes`."""
        weights = axes * self.projection.inverse_std[:, None]
        return compute_centered_product(features, self.projection.mean, weights, self.progress)


def select_displayed(count: int) -> IntArray:
    """Return the indices of the displayed entries of a row or column of length `count`."""
    return subsample_evenly(np.arange(count), MAX_DISPLAYED_ORDER)


def list_symbols(symbol: str, indices: Sequence[int] | IntArray) -> list[str]:
    """Number a symbol from 1, as in "u1" for the index 0."""
    return [f"{symbol}{index + 1}" for index in indices]


def expand_matrix(matrix: ScatterMatrix, order: int) -> FloatArray:
    """Return the `order` × `order` values of a matrix that may be held as its dual."""
    return np.array([matrix.compute_column(index) for index in range(order)])
