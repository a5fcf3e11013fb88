"""Tests whether the members of a grouping are more similar than other samples of their class."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from klgui.data.related.descriptors import FINGERPRINT_VIEWS
from klgui.runtime.arrays import Array

SEED = 738_214_907
"""An uncommon value, so that the dither is not correlated with simulated data."""
_REFERENCE_PAIR_COUNT = 2000


@dataclass(frozen=True)
class SimilarityResult:
    """The result of a test on one view.

    Attributes
    ----------
    view : str
        Name of the descriptor view.
    similarity : float
        Intraclass correlation: 0 for unrelated samples of one class, 1 for copies.
    variance_ratio : float
        Mean square between groups over mean square within groups; about 1 under the null hypothesis.
    p_value : float
        Probability of such a result for independent samples.
    """

    view: str
    similarity: float
    variance_ratio: float
    p_value: float


class SimilarityTest:
    """Nested analysis of variance on the direction of each sample from its class mean.

    Parameters
    ----------
    view : str
        Name of the descriptor view.
    values : ndarray of shape (n, columns)
        Standardized descriptors.
    class_codes : ndarray of shape (n,)
        Consecutive codes from 0.
    """

    def __init__(self, view: str, values: Array, class_codes: Array) -> None:
        directions = values - average_by_group(values, class_codes)[class_codes]
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-4)
        directions -= average_by_group(directions, class_codes)[class_codes]
        class_sizes = np.bincount(class_codes)
        self.view, self.directions, self._class_count = view, directions, len(class_sizes)
        self._sum_of_squares = float(multiply_rows(directions, directions).sum(dtype=np.float64))
        self.variance = self._sum_of_squares / max(len(values) - self._class_count, 1)
        # Box's correction: correlated columns count as 1 / Var(cosine of a random pair in one class).
        rng = np.random.default_rng(SEED)
        order = np.argsort(class_codes, kind="stable")
        positions = rng.integers(len(values), size=min(_REFERENCE_PAIR_COUNT, 8 * len(values)))
        codes = class_codes[order[positions]]
        sizes, starts = class_sizes[codes], (np.cumsum(class_sizes) - class_sizes)[codes]
        partners = starts + (positions - starts + rng.integers(1, np.maximum(sizes, 2))) % sizes
        products = multiply_rows(directions[order[positions]], directions[order[partners]])
        # Centering on the class mean gives each pair the expected product -variance / size.
        deviations = (products + self.variance / sizes) ** 2 * sizes / np.maximum(sizes - 3, 1)
        pair_variance = float(deviations[sizes > 3].mean()) if (sizes > 3).any() else np.inf
        self.dimension = float(np.clip(self.variance**2 / (pair_variance + 1e-30), 1, values.shape[1]))

    def test_groups(self, group_ids: Array) -> SimilarityResult:
        """Test consecutive `group_ids` that are nested in the classes.

        The p-value is valid only if `group_ids` was not derived from the descriptors.
        """
        sizes = np.bincount(group_ids)
        between_df, within_df = len(sizes) - self._class_count, len(group_ids) - len(sizes)
        if min(between_df, within_df) < 1 or self.variance < 1e-6:
            return SimilarityResult(self.view, 0.0, 1.0, 1.0)
        means = average_by_group(self.directions, group_ids)
        between = float(multiply_rows(means, means) @ sizes)
        within = max(self._sum_of_squares - between, 1e-6 * within_df * self.variance)
        ratio = between / between_df / (within / within_df)
        p_value = special.fdtrc(between_df * self.dimension, within_df * self.dimension, ratio)
        return SimilarityResult(self.view, 1 - within / within_df / self.variance, ratio, float(p_value))


def standardize_view(view: str, values: Array) -> Array:
    """Return centered float32 descriptors. Columns in arbitrary units get equal scales and shorter tails."""
    if view in FINGERPRINT_VIEWS:
        values = values.astype(np.float32)
        return np.asarray(values - values.mean(axis=0))
    is_finite = np.isfinite(values)
    centered = np.where(is_finite, values, np.float64(0))
    centered -= centered.sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
    centered *= is_finite
    if view == "columns":
        # Dithering by each column's median step turns a lattice of discrete values into a continuous density.
        steps = np.diff(np.sort(centered[:: -(-len(values) // 4096)], axis=0), axis=0, prepend=np.inf)
        steps = np.sort(steps.clip(0), axis=0)
        resolutions = steps[-1 - (steps > 0).sum(axis=0) // 2, np.arange(steps.shape[1])]
        centered += resolutions * (np.random.default_rng(SEED).random(values.shape, np.float32) - 0.5)
    scales = centered.std(axis=0)
    centered /= np.where(scales > 0, 2 * scales, np.inf)
    return np.asarray(np.arcsinh(centered.astype(np.float32)))


def multiply_rows(left: Array, right: Array) -> Array:
    """Return the dot product of each row of `left` with the same row of `right`."""
    return np.asarray(np.einsum("ij,ij->i", left, right))


def encode_keys(*keys: Array) -> Array:
    """Return consecutive codes for the distinct combinations of `keys`."""
    codes = np.unique(keys[0], return_inverse=True)[1]
    for key in keys[1:]:
        codes = np.unique(codes * len(codes) + encode_keys(key), return_inverse=True)[1]
    return codes


def average_by_group(values: Array, group_ids: Array) -> Array:
    """Return the mean row of `values` for each of the consecutive `group_ids`."""
    weights = (1 / np.bincount(group_ids))[group_ids].astype(values.dtype)
    return np.asarray(sparse.csc_array((weights, group_ids, np.arange(len(values) + 1))) @ values)
