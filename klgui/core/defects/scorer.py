"""The distances of cells from those of good images, and their limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import stdtrit

from klgui.core.defects.positions import GridIndices, PositionMoments, estimate_position_statistics
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.parallel import make_slices

FALSE_ALARM_RATE = 0.02
"""The nominal fraction of good images above the limit. Real scores have heavier tails than the normal model."""
_POOLING_SIGMA, POOLING_RADIUS = 2, 6
"""In cells."""
_POSITION_RIDGE, _BANK_RIDGE = 0.01, 0.1
_BANK_ROUND_COUNT, _BANK_ROUND_SIZE = 8, 64
_DISTANCE_BLOCK_SIZE = 512
_MAX_ROBUST_DEVIATION, _MIN_LOG_DEVIATION = 5, 0.03
_MAD_TO_STD = 1.4826


@dataclass(frozen=True, eq=False)
class WhiteningTransform:
    """A K-L transform of standardized features whose axes are scaled to unit variance: y = (x − mean) · axes."""

    mean: FloatArray
    axes: FloatArray
    eigenvalues: FloatArray
    """Of the correlation matrix, in descending order."""

    @classmethod
    def from_samples(cls, x: FloatArray, ridge: float) -> WhiteningTransform:
        """Fit to `x`, of shape (n, n_features). `ridge` is added to each eigenvalue before it scales its axis."""
        mean = x.mean(axis=0, dtype=float)
        covariance = (centered := x - mean).T @ centered / len(x)
        deviations = np.sqrt(covariance.diagonal() + 1e-10 * mean**2)
        deviations[deviations == 0] = 1
        eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(deviations, deviations))
        eigenvalues, vectors = eigenvalues[::-1].clip(0), vectors[:, ::-1]
        axes = vectors / np.sqrt(eigenvalues + ridge) / deviations[:, None]
        return cls(mean.astype(np.float32), axes.astype(np.float32), eigenvalues)

    def project_features(self, x: FloatArray) -> FloatArray:
        """Transform `x`, of shape (n, n_features)."""
        return (x - self.mean) @ self.axes


@dataclass(frozen=True, eq=False)
class CellScorer:
    """Measures each cell by several distances, each in standard deviations.

    The first is the Mahalanobis distance from the good cells at the same position, as in PaDiM [1]_. The second is
    pooled over neighbouring cells, which finds faint but large defects. For aligned parts it is the first again, and
    otherwise the distance from the nearest of a bank of good cells from any position, as in PatchCore [2]_. The
    others are the largest standardized value in each group of peak features.

    References
    ----------
    .. [2] K. Roth et al., "Towards total recall in industrial anomaly detection", CVPR 2022.
    .. [1] T. Defard et al., "PaDiM: a patch distribution modeling framework", ICPR Workshops 2021.
    """

    position_mean: FloatArray
    position_inverse_std: FloatArray
    residual_transform: WhiteningTransform
    bank_transform: WhiteningTransform | None = None
    bank: FloatArray | None = None
    """(n_prototypes, texture_count), in the coordinates of `bank_transform`. None for aligned parts."""

    @classmethod
    def from_cells(
        cls, moments: PositionMoments, textures: FloatArray, positions: IntArray, is_aligned: bool
    ) -> CellScorer:
        """Fit to the `moments` of all good cells, and to the `textures` of a sample at flat grid `positions`."""
        mean, inverse_std = estimate_position_statistics(moments)
        centers, scales = (a.reshape(len(a), -1)[: textures.shape[1]].T[positions] for a in (mean, inverse_std))
        residual_transform = WhiteningTransform.from_samples((textures - centers) * scales, _POSITION_RIDGE)
        if is_aligned:
            return cls(mean, inverse_std, residual_transform)
        bank_transform = WhiteningTransform.from_samples(textures, _BANK_RIDGE)
        bank = select_prototypes(bank_transform.project_features(textures))
        return cls(mean, inverse_std, residual_transform, bank_transform, bank)

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return self.position_mean.shape[1:]

    def standardize_cells(self, values: FloatArray, indices: GridIndices) -> FloatArray:
        """Return the (n_features, rows, columns) `values` in standard deviations from their positions' means."""

        def select_positions(statistic: FloatArray) -> FloatArray:
            for axis, index in enumerate(indices, 1):
                if not np.array_equal(index, np.arange(statistic.shape[axis])):
                    statistic = statistic.take(index, axis)
            return statistic

        return (values - select_positions(self.position_mean)) * select_positions(self.position_inverse_std)

    def compute_distances(self, values: FloatArray, indices: GridIndices, groups: Sequence[IntArray]) -> FloatArray:
        """Compute the (2 + len(groups), rows, columns) distances of `values`, of shape (n_features, rows, columns)."""
        standardized, count = self.standardize_cells(values, indices), len(self.residual_transform.mean)
        residuals = self.residual_transform.project_features(standardized[:count].reshape(count, -1).T)
        squares = pooled = np.vecdot(residuals, residuals)
        if self.bank_transform and self.bank is not None:
            textures = self.bank_transform.project_features(values[:count].reshape(count, -1).T)
            pooled = compute_nearest_squares(textures, self.bank)
        pooled = ndimage.gaussian_filter(pooled.reshape(values.shape[1:]), _POOLING_SIGMA, radius=POOLING_RADIUS)
        peaks = [standardized[group].max(axis=0, initial=0) for group in groups]
        return np.stack([np.sqrt(squares).reshape(pooled.shape), np.sqrt(pooled), *peaks])


def has_aligned_parts(moments: PositionMoments, texture_count: int) -> bool:
    """Return whether, on average, the texture features vary more between positions than between images."""
    mean, inverse_std = (statistic[:texture_count] for statistic in estimate_position_statistics(moments))
    return bool(np.mean(mean.var(axis=(1, 2)) / (inverse_std.astype(float) ** -2).mean(axis=(1, 2))) > 1)


def estimate_limits(maxima: FloatArray, group_count: int) -> FloatArray:
    """Estimate, for each distance, its typical maximum over a new good image, and the limit that it rarely exceeds.

    Parameters
    ----------
    maxima : ndarray of shape (n_images, n_distances)
        Of held-out good images.
    group_count : int
        The number of independent groups among those images.

    Returns
    -------
    ndarray of shape (2, n_distances)

    Notes
    -----
    The limit is the one-sided prediction bound exp(m + t · s · √(1 + 1/n)) of a log-normal distribution, where
    FALSE_ALARM_RATE is divided among the distances. Extreme values are winsorized first, so that a defective part
    among the good ones does not raise the limit far.
    """
    logs = np.log(np.maximum(maxima, 1))
    median = np.median(logs, axis=0)
    robust_deviation = np.maximum(_MAD_TO_STD * np.median(np.abs(logs - median), axis=0), _MIN_LOG_DEVIATION)
    logs = np.minimum(logs, median + _MAX_ROBUST_DEVIATION * robust_deviation)
    quantile = stdtrit(len(logs) - 1, 1 - FALSE_ALARM_RATE / logs.shape[1]) * (1 + 1 / group_count) ** 0.5
    return np.asarray(
        np.exp(logs.mean(axis=0) + np.outer((0, quantile), logs.std(axis=0, ddof=1).clip(_MIN_LOG_DEVIATION)))
    )


def combine_distances(distances: FloatArray, limits: FloatArray) -> FloatArray:
    """Put the `distances`, of shape (n_distances, ...), on one scale, and return their maximum in float32.

    The scale is linear: a typical maximum in `limits` gives 0.5, and a limit gives 1. It is clipped at 0.
    """
    typical, limit = limits.astype(np.float32)
    return np.asarray((1 + (distances.T - limit) / (2 * (limit - typical))).T.max(axis=0, initial=0), np.float32)


def select_prototypes(x: FloatArray, round_size: int = _BANK_ROUND_SIZE) -> FloatArray:
    """Sample rows in rounds, with a probability that grows with the distance from those already chosen."""
    rng, rounds = np.random.default_rng(0), []
    squares, weights = np.full(len(x), np.inf, np.float32), np.ones(len(x))
    for _ in range(_BANK_ROUND_COUNT):
        rounds.append(x[rng.choice(len(x), min(round_size, len(x)), False, weights / weights.sum())])
        squares = np.minimum(squares, compute_nearest_squares(x, rounds[-1]))
        weights = squares.astype(float) ** 2 + 1e-12
    return np.vstack(rounds)


def compute_nearest_squares(x: FloatArray, prototypes: FloatArray) -> FloatArray:
    """Return the squared distance from each row of `x` to the nearest row of `prototypes`."""
    squares, norms = np.vecdot(x, x), np.vecdot(prototypes, prototypes)[:, None]
    for rows in make_slices(len(x), _DISTANCE_BLOCK_SIZE):
        squares[rows] += (norms - 2 * prototypes @ x[rows].T).min(axis=0)
    return np.asarray(np.maximum(squares, 0))
