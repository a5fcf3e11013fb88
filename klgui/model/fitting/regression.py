"""The projection and the predictor of a numeric response."""

from dataclasses import dataclass

import numpy as np

from klgui.core.regression import kernel
from klgui.core.regression.linear import compute_pls_axes
from klgui.core.transforms.kl import EigenSolution, ScatterMatrices, solve_kl_transform
from klgui.model.recipes.resolved import ResolvedRecipe
from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_PLS_COMPONENT_COUNT = 30


@dataclass(frozen=True, eq=False)
class RegressionPredictor:
    """The last step of a pipeline: from projected coordinates to a numeric response."""

    target_name: str
    calibrated_range: tuple[float, float]
    """The minimum and the maximum of the training targets."""
    intercept: float
    weights: FloatArray
    """The slope along each axis. For a kernel, it is the mean over the centers, and takes no part in predictions."""
    centers: FloatArray | None = None
    """(n_centers, n_axes). None for a linear model."""
    dual_weights: FloatArray | None = None
    length_scale: float = 1.0

    def predict_values(self, scores: FloatArray, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return the response of each row of `scores`, which has shape (n_samples, n_axes)."""
        if self.centers is None or self.dual_weights is None:
            return self.intercept + scores @ self.weights
        arguments = self.centers, self.dual_weights, self.length_scale, progress
        return self.intercept + kernel.predict_kernel_ridge(scores, *arguments)


def solve_regression_transform(recipe: ResolvedRecipe, scatter: ScatterMatrices, targets: FloatArray) -> EigenSolution:
    """Solve for the principal or the PLS axes. A PLS axis's eigenvalue is the variance of `targets` it explains."""
    if recipe.regressor != "pls" or not scatter.moments.inverse_std.any():  # this call refuses constant features
        return solve_kl_transform("covariance", scatter)
    x = np.subtract(scatter.x, scatter.moments.mean, dtype=float)
    x *= scatter.inverse_std
    count = max(MAX_PLS_COMPONENT_COUNT, recipe.min_axis_count, *recipe.picked_axes)
    axes, variances = compute_pls_axes(x, targets - targets.mean(), count, scatter.progress)
    if not len(variances):
        raise InputError("No feature covaries with the target. Try regressor=kernel.", code="no_pls_axis")
    return EigenSolution(variances, scatter.moments.mean, lambda count: axes[:, :count])


def fit_regression_predictor(
    recipe: ResolvedRecipe, scores: FloatArray, targets: FloatArray, target_name: str, progress: Progress
) -> RegressionPredictor:
    """Fit the recipe's regressor to `scores`, whose columns must be centered and uncorrelated."""
    mean, limits = float(targets.mean()), (float(targets.min()), float(targets.max()))
    if recipe.regressor != "kernel":
        norms = np.linalg.norm(scores, axis=0)
        weights = np.linalg.lstsq(scores / norms, targets - mean)[0] / norms
        return RegressionPredictor(target_name, limits, mean, weights)
    terms = kernel.fit_kernel_ridge(scores, targets - mean, recipe.kernel_width, recipe.penalty, progress)
    return RegressionPredictor(target_name, limits, mean, kernel.compute_mean_gradient(*terms), *terms)
