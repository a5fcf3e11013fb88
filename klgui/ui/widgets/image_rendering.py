"""Conversion of samples to images. Every function is safe on a worker."""

from math import ceil

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QImage

from klgui.data.kinds import DataKind
from klgui.runtime.arrays import Array
from klgui.ui import theme
from klgui.ui.widgets.channel_roles import ChannelRoles, infer_image_roles
from klgui.ui.widgets.drawing import compute_finite_range, to_qimage

DisplayLevels = tuple[float, float]

ATTRIBUTION_COLORS = np.array([[30, 120, 245], [235, 50, 35]], np.uint8)
_OVERLAY_COLORS = np.array([[0, 1, 0], [1, 0, 1], [0, 0, 1]], np.float32)


def decimate_image(image: Array, max_size: int) -> Array:
    """Return a strided view with at most `max_size` rows and columns. One stride keeps the aspect ratio."""
    stride = ceil(max(image.shape[:2]) / max_size)
    return image[::stride, ::stride]


def select_display_channels(image: Array, channel: int | None = None, roles: ChannelRoles | None = None) -> Array:
    """Return one channel as (height, width), or the composite as (height, width, 3).

    A bright-field channel is gray, with the next three others added in green, magenta and blue. Without one, two
    channels are magenta and green, and of more the first three are RGB. `roles` defaults to those
    inferred from `image`.
    """
    image = np.atleast_3d(image)
    if channel is not None or image.shape[2] == 1:
        return image[..., min(channel or 0, image.shape[2] - 1)]  # a color data set may include gray files
    roles = roles or infer_image_roles(image)
    if roles.bright_field_index is None or len(roles.backgrounds) != image.shape[2]:
        return image[..., [0, 1, 0]] if image.shape[2] == 2 else image[..., :3]
    indices = np.delete(np.arange(image.shape[2]), roles.bright_field_index)[: len(_OVERLAY_COLORS)]
    overlays = np.fmax(image[..., indices] - np.array(roles.backgrounds, np.float32)[indices], 0)
    return np.asarray(image[..., [roles.bright_field_index]] + overlays @ _OVERLAY_COLORS[: len(indices)])


def compute_image_levels(image: Array, channel: int | None = None, roles: ChannelRoles | None = None) -> DisplayLevels:
    """Return the automatic levels of one channel or of the composite.

    The black level of an RGB image is not raised above 0, since that would turn a slight tint into a strong color.
    """
    low, high = compute_display_levels(select_display_channels(decimate_image(image, 256), channel, roles))
    is_rgb = channel is None and image.shape[2:] == (3,) and (roles is None or roles.bright_field_index is None)
    return (min(low, 0.0) if is_rgb else low), high


def compute_display_levels(image: Array) -> DisplayLevels:
    """Return the 0.1 and 99.9 percentiles, so that neither a hot pixel nor unused bits darken the image."""
    values = decimate_image(image, 256).astype(float)
    values = values[np.isfinite(values)]
    low, high = np.percentile(values, [0.1, 99.9]) if values.size else (0, 0)
    return (float(low), float(high)) if high > low else compute_finite_range(values)


def _scale_to_uint8(values: Array, levels: DisplayLevels) -> Array:
    low, high = levels
    if low == high:
        low, high = low - 1, high + 1
    scaled = np.subtract(values, low, dtype=np.result_type(values, np.float32)) * (255 / (high - low)) + 0.5
    result: Array = np.minimum(np.fmax(scaled, 0), 255).astype(np.uint8)
    return result


def render_intensity_image(image: Array, levels: DisplayLevels) -> QImage:
    """Render a gray or RGB image, mapping `levels` to black and white."""
    return to_qimage(_scale_to_uint8(image, levels))


def render_signed_image(values: Array, limit: float) -> QImage:
    """Render a 2-D array with the diverging colormap, from −`limit` to `limit`."""
    return to_qimage(theme.DIVERGING_COLORMAP[_scale_to_uint8(values, (-limit, limit))])


def render_attribution_image(values: Array, opacity: float) -> QImage:
    """Render positive values in red and negative ones in blue, with an alpha proportional to the magnitude."""
    magnitudes = np.nan_to_num(np.abs(values))
    limit = float(np.percentile(magnitudes, 99.9) or magnitudes.max() or 1)
    colors = ATTRIBUTION_COLORS[(values > 0).astype(int)]
    return to_qimage(np.dstack([colors, _scale_to_uint8(magnitudes.clip(0, limit), (0, limit / opacity))]))


def downsample_by_sum(values: Array, max_size: int) -> Array:
    """Sum blocks until neither axis exceeds `max_size`. Unlike decimation, this preserves a single pixel."""
    for axis in (0, 1):
        if (step := ceil(values.shape[axis] / max_size)) > 1:
            values = np.add.reduceat(values, np.arange(0, values.shape[axis], step), axis)
    return values


def render_sparkline(values: Array, width: int, height: int, color: QColor) -> QImage:
    """Render the min/max envelope of the first channel."""
    values = values.reshape(len(values), -1)[:, 0].astype(float)
    if len(values) < 4 * width:
        values = np.interp(np.linspace(0, len(values) - 1, 4 * width), range(len(values)), values)
    low, high = compute_finite_range(values)
    starts = np.linspace(0, len(values), width, endpoint=False).astype(int)
    rows = (high - values) * ((height - 5) / (high - low)) + 2 if high > low else values * 0 + height / 2
    next_rows = np.r_[rows[starts[1:]], rows[-1]]  # extend each column to the next, to leave no gaps
    top = np.fmin(np.fmin.reduceat(rows, starts), next_rows)
    bottom = np.fmax(np.fmax.reduceat(rows, starts), next_rows)
    row = np.arange(height)[:, None]
    pixels = np.full((height, width, 4), (color.red(), color.green(), color.blue(), 0), np.uint8)
    pixels[..., 3] = _scale_to_uint8(np.minimum(row - top, bottom - row), (-1.4, -0.4))
    return to_qimage(pixels)


def render_thumbnail(sample: Array, kind: DataKind, max_size: int, roles: ChannelRoles | None = None) -> QImage:
    """Render an image, or the sparkline of a signal or table row, within `max_size` pixels."""
    if kind is not DataKind.IMAGES:
        return render_sparkline(sample, max_size, max_size * 3 // 4, theme.get_class_color(0))
    decimated = decimate_image(sample, 4 * max_size)
    # 8-bit images are not stretched unless they are dark, because brightness often distinguishes classes.
    is_full_range = decimated.dtype == np.uint8 and decimated.max() > 63
    levels = (0, 255) if is_full_range else compute_image_levels(decimated, None, roles)
    image = render_intensity_image(select_display_channels(decimated, None, roles), levels)
    is_enlarged = max(decimated.shape[:2]) < max_size
    mode = Qt.TransformationMode.FastTransformation if is_enlarged else Qt.TransformationMode.SmoothTransformation
    return image.scaled(max_size, max_size, Qt.AspectRatioMode.KeepAspectRatio, mode)
