"""The size, shape and intensity of one object."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from klgui.runtime.arrays import Array, BoolArray, FloatArray


def measure_shape(mask: BoolArray) -> dict[str, float]:
    """Measure the pixels of `mask`, in pixels.

    The axes are those of the ellipse with the same second moments. The perimeter is Crofton's estimate from the
    boundary crossings n in four directions, π/8 · (n₀ + n₉₀ + (n₄₅ + n₁₃₅) / √2). The convex hull passes through
    the midpoints of the pixels' edges.
    """
    points = np.argwhere(mask)
    area, centered = len(points), points - points.mean(axis=0)
    minor, major = 4 * np.sqrt(np.linalg.eigvalsh(centered.T @ centered / area) + 1 / 12)  # 1/12: a pixel's own
    padded = np.pad(mask, 1)
    crossings = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    diagonal_crossings = np.count_nonzero([padded[1:, 1:] != padded[:-1, :-1], padded[1:, :-1] != padded[:-1, 1:]])
    perimeter = np.pi / 8 * (crossings + diagonal_crossings / np.sqrt(2))
    is_row_start = np.diff(points[:, 0], prepend=-1) > 0
    row_ends = points[is_row_start | np.roll(is_row_start, -1)]
    hull = ConvexHull((row_ends[:, None] + [(0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)]).reshape(-1, 2))
    return {
        "area": area,
        "perimeter": perimeter,
        "equivalent_diameter": 2 * np.sqrt(area / np.pi),
        "feret_diameter": pdist(hull.points[hull.vertices]).max(),
        "major_axis": major,
        "minor_axis": minor,
        "eccentricity": np.sqrt(1 - (minor / major) ** 2),
        "circularity": min(4 * np.pi * area / perimeter**2, 1),
        "solidity": min(area / hull.volume, 1),
    }


def measure_intensity(pixels: Array) -> dict[str, FloatArray]:
    """Measure an object's `pixels` (n, channels). Each value has the shape (channels,)."""
    values = pixels.astype(float)
    return {
        "mean_intensity": values.mean(axis=0),
        "intensity_sd": values.std(axis=0),
        "min_intensity": values.min(axis=0),
        "max_intensity": values.max(axis=0),
        "integrated_intensity": values.sum(axis=0),
    }
