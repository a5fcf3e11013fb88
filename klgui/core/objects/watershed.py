"""A watershed that merges shallow basins as it floods."""

import numpy as np

from klgui.runtime.arrays import Array, BoolArray
from klgui.runtime.jit import kernel


def split_by_dynamics(heights: Array, mask: BoolArray, min_depth: float, min_depth_ratio: float) -> tuple[Array, int]:
    """Label `mask` with one object for each prominent maximum of `heights`.

    Pixels are visited in descending order. Where two regions meet at the height s, the one with the lower peak p
    stays separate if its dynamic p − s exceeds min_depth + min_depth_ratio · p.

    Parameters
    ----------
    heights : ndarray of shape (H, W)
    mask : ndarray of shape (H, W)
    min_depth, min_depth_ratio : float

    Returns
    -------
    labels : ndarray of shape (H, W)
        0 outside `mask`.
    count : int

    References
    ----------
    M. Grimaud, "A new measure of contrast: the dynamics", Proc. SPIE 1769, 1992.
    """
    padded_mask, values = np.pad(mask, 1), np.pad(heights.astype(np.float32, copy=False), 1).ravel()
    pixels = np.flatnonzero(padded_mask)
    order = pixels[np.argsort(-values[pixels], kind="stable")]
    parents, labels = np.full(len(values), -1, np.int32), np.zeros(padded_mask.shape, np.int32)
    count = _flood_pixels(values, order, labels.shape[1], min_depth, min_depth_ratio, parents, labels.ravel())
    return labels[1:-1, 1:-1], int(count)


@kernel
def _flood_pixels(
    values: Array, order: Array, width: int, min_depth: float, min_depth_ratio: float, parents: Array, labels: Array
) -> int:
    """Build a union-find forest in `parents`, whose roots are the peaks, and number its trees in `labels`."""
    for pixel in order:
        root, steepest = -1, -1
        for neighbor in (pixel - width, pixel - 1, pixel + 1, pixel + width):
            if parents[neighbor] >= 0 and (steepest < 0 or values[neighbor] > values[steepest]):
                steepest = neighbor
        if steepest < 0:
            parents[pixel] = pixel
            continue
        for neighbor in (steepest, pixel - width, pixel - 1, pixel + 1, pixel + width):
            other = parents[neighbor]
            if other < 0:
                continue
            while parents[other] != other:
                parents[other] = parents[parents[other]]
                other = parents[other]
            if root < 0:
                root = other
            elif other != root:
                low, high = (other, root) if values[other] <= values[root] else (root, other)
                if values[low] - values[pixel] <= min_depth + min_depth_ratio * values[low]:
                    parents[low] = root = high
        parents[pixel] = root
    count = 0
    for pixel in order:
        root = pixel
        while parents[root] != root:
            root = parents[root]
        if labels[root] == 0:
            count += 1
            labels[root] = count
        labels[pixel] = labels[root]
    return count
