"""Estimates a channel's background, polarity, noise and object contrast from a subsampled overview."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy import ndimage

from klgui.runtime.arrays import Array, BoolArray

EDGE_SIGMAS = 6.0
"""An object must stand this many standard deviations of the noise above its surroundings."""
_MIN_EDGE_FRACTION = 0.15
_MAD_TO_SIGMA = 1.4826
_DECISIVE_SKEWNESS = 1.5
_SHADING_ERROR = 0.005
"""The error of the background, as a fraction of its range."""
_MAX_FIT_SIZE = 48
_TRIMMED_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class ChannelBackground:
    """The contrast of a pixel is sign · (value − background)."""

    background: Array
    """On the grid of the overview."""
    sign: int
    """1 for bright objects, −1 for dark ones."""
    noise: float
    """The standard deviation of the contrast outside objects."""
    level: float
    """The median contrast inside objects; 0 if there are none."""


def estimate_background(overview: Array, sign: int | None, window: int, min_noise: float) -> ChannelBackground:
    """Alternate between masking the objects and interpolating the background beneath them.

    Parameters
    ----------
    overview : ndarray of shape (h, w)
    sign : {1, −1} or None
        None infers whether the objects are bright or dark.
    window : int
        The scale of the finest variation in illumination, in pixels of `overview`.
    min_noise : float
        The resolution of the values.
    """
    residuals = overview - _fit_trimmed_polynomial(overview)
    sign = sign or _infer_sign(residuals)
    values, contrast, is_background = sign * overview, sign * residuals, np.ones(overview.shape, bool)
    for _ in range(4):  # descends to the lower envelope, which holds even where objects cover most of the field
        is_background = contrast <= max(contrast[is_background].std() * 0.5, np.quantile(contrast, 0.05))
        contrast = values - _fit_polynomial(values, is_background, 2)
    level = 0.0
    for _ in range(3):
        trend = _fit_polynomial(values, is_background, 2)
        background = trend + interpolate_masked(values - trend, is_background, window)
        contrast = values - background
        deviation = _MAD_TO_SIGMA * float(np.median(np.abs(contrast[is_background])))
        noise = max(deviation, min_noise, _SHADING_ERROR * float(np.ptp(trend)))
        is_object = _select_components(contrast > max(3 * noise, 0.15 * level), find_edges(contrast, noise, window))
        level = estimate_level(contrast[is_object])
        is_object &= contrast > 0.15 * level
        if not (is_outside := ~ndimage.binary_dilation(is_object)).any():
            break
        is_background = is_outside
    return ChannelBackground(sign * background, sign, noise, level)


def estimate_level(contrasts: Array) -> float:
    """Return the least m that is the median of the `contrasts` above m / 2, or 0 if there are none."""
    values, start = np.sort(contrasts), 0
    while len(values):
        level = float(values[(start + len(values)) // 2])
        if (next_start := int(np.searchsorted(values, level / 2))) <= start or level <= 0:
            return level
        start = next_start
    return 0.0


def find_edges(contrast: Array, noise: float, window: int) -> BoolArray:
    """Mark the pixels that exceed their `window` by more than noise or a smooth illumination can."""
    margin = window // 2
    padded = np.pad(contrast, margin, "reflect", reflect_type="odd")  # continues a slope past the border
    detail = contrast - ndimage.uniform_filter(padded, 2 * margin + 1)[margin:-margin, margin:-margin]
    return np.asarray(detail > np.maximum(EDGE_SIGMAS * noise, _MIN_EDGE_FRACTION * contrast))


def interpolate_masked(values: Array, mask: BoolArray, window: int) -> Array:
    """Return the local mean of the `values` in `mask`. Larger windows fill in where `window` holds few of them."""
    weights, estimate = mask.astype(np.float32), np.full_like(values, np.median(values[mask]))
    for size in (4 * window + 1, window | 1):
        total, weight = (
            ndimage.uniform_filter(ndimage.uniform_filter(plane, size), size) for plane in (values * weights, weights)
        )
        estimate = (total + 0.01 * estimate) / (weight + 0.01)
    return estimate


def _select_components(mask: BoolArray, markers: BoolArray) -> BoolArray:
    labels, count = ndimage.label(mask)
    return np.asarray((np.bincount(labels[markers & mask], minlength=count + 1) > 0)[labels])


def _fit_polynomial(values: Array, mask: BoolArray, degree: int) -> Array:
    """Return the least-squares polynomial surface of the `values` in `mask`."""
    y_basis, x_basis = (legvander(np.linspace(-1, 1, size), degree) for size in values.shape)
    y_step, x_step = (-(-size // _MAX_FIT_SIZE) for size in values.shape)
    grid = np.s_[::y_step, ::x_step]
    weights, y_grid, x_grid = mask[grid].astype(float), y_basis[::y_step], x_basis[::x_step]
    # The basis is separable, so the normal equations need no design matrix.
    y_pairs, x_pairs = ((basis[:, :, None] * basis[:, None]).reshape(len(basis), -1) for basis in (y_grid, x_grid))
    gram = (y_pairs.T @ weights @ x_pairs).reshape(4 * [degree + 1]).swapaxes(1, 2).reshape(2 * [(degree + 1) ** 2])
    moments = y_grid.T @ (weights * values[grid]) @ x_grid
    coefficients = np.linalg.lstsq(gram, moments.ravel(), rcond=1e-12)[0].reshape(degree + 1, -1)
    return np.asarray(y_basis @ coefficients @ x_basis.T, np.float32)


def _fit_trimmed_polynomial(values: Array) -> Array:
    """Return the quadratic surface with the least trimmed error, which one large object cannot pull towards it.

    Each start is refined by the concentration steps of Rousseeuw and Van Driessen's FAST-LTS.
    """
    y_step, x_step = (-(-size // _MAX_FIT_SIZE) for size in values.shape)
    grid = values[::y_step, ::x_step]
    is_border = np.ones(grid.shape, bool)
    is_border[4:-4, 4:-4] = False
    candidates = []
    for mask in (is_border, np.ones(grid.shape, bool), grid <= np.median(grid), grid >= np.median(grid)):
        for degree in (1, 2, 2, 2, 2):
            errors = np.abs(grid - _fit_polynomial(grid, mask, degree))
            mask = errors <= np.quantile(errors, _TRIMMED_FRACTION)
        candidates.append((float(np.mean(errors[mask], dtype=float)), mask))
    is_inlier = np.zeros(values.shape, bool)
    is_inlier[::y_step, ::x_step] = min(candidates, key=lambda candidate: candidate[0])[1]
    return _fit_polynomial(values, is_inlier, 2)


def _infer_sign(residuals: Array) -> int:
    """Sparse objects skew the histogram. Among dense ones, the background is the phase that connects the borders."""
    centered = residuals.astype(float) - residuals.mean()
    skewness = np.mean(centered**3) / max(np.mean(centered**2) ** 1.5, 1e-300)
    if abs(skewness) > _DECISIVE_SKEWNESS:
        return 1 if skewness > 0 else -1
    threshold = 0.0
    for _ in range(5):  # Ridler and Calvard's threshold
        if (is_bright := centered > threshold).any() and not is_bright.all():
            threshold = (np.median(centered[is_bright]) + np.median(centered[~is_bright])) / 2

    def measure_border(mask: BoolArray) -> float:
        labels = ndimage.label(mask)[0]
        border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        return float(np.bincount(border)[1:].max(initial=0) / len(border))

    return 1 if measure_border(~is_bright) - measure_border(is_bright) + 0.3 * skewness >= 0 else -1
