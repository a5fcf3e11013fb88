"""A fitted K-L transform."""

from dataclasses import dataclass

import numpy as np

from klgui.core.transforms.kernel import KernelExpansion
from klgui.core.transforms.scatter_matrix import compute_centered_product
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.deferred_array import DeferredArray
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True, eq=False)
class Projection:
    """Project features by y = Wᵀ((x − mean) · inverse_std), where W is `axes`, of shape (D, d)."""

    spectrum: FloatArray | DeferredArray
    axis_numbers: tuple[int, ...]
    """The 1-based index in `eigenvalues` of each retained axis."""
    mean: FloatArray
    inverse_std: FloatArray
    axes: FloatArray
    training_mean: FloatArray
    """The plain mean of the features, which `mean` need not be."""
    kernel: KernelExpansion | None = None
    """If set, it gives the scores, and `axes` holds their slopes at the training mean."""

    @property
    def eigenvalues(self) -> FloatArray:
        return np.asarray(self.spectrum)

    @property
    def eigenvalue_fractions(self) -> FloatArray:
        return np.asarray(self.eigenvalues[np.array(self.axis_numbers) - 1] / self.eigenvalues.sum())

    @property
    def weights(self) -> FloatArray:
        """W in the original units of the features."""
        return self.axes * self.inverse_std[:, None]

    def project_features(self, x: Array, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Map features (N, D) to scores (N, d)."""
        if self.kernel:
            return self.kernel.project_features(x, progress)
        return compute_centered_product(x, self.mean, self.weights, progress)

    def linearize_coordinate(self, features: FloatArray, direction: FloatArray) -> tuple[FloatArray, float]:
        """Return w (D,) and b, such that the coordinate along `direction` is w · (features − mean) + b."""
        if self.kernel is None:
            return self.weights @ direction, 0.0
        deviations, contributions = features - self.mean, self.kernel.compute_contributions(features, direction)
        weights = np.divide(contributions, deviations, out=np.zeros(len(features)), where=deviations != 0)
        return weights, float(self.project_features(features[None])[0] @ direction - contributions.sum())

    def reconstruct_features(self, scores: FloatArray) -> FloatArray:
        """Map scores (N, d) back to features (N, D). This inverts `project_features` for orthogonal axes."""
        std = np.divide(1, self.inverse_std, out=np.zeros_like(self.inverse_std), where=self.inverse_std > 0)
        return np.asarray(self.mean + scores @ self.axes.T * std)
