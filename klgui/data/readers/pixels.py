"""Size checks and pixel conversions that all image formats use."""

import numpy as np

from klgui.data.sample_operations import MAX_SAMPLE_VALUE_COUNT, get_dtype_full_scale, resample_batch
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices

_STRIP_HEIGHT = 256
_COMPARISON_SIZE = 64
_MAX_COMPARED_SIZE = 2048
# By EXIF orientation: whether to swap the axes, and then the steps down and across.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def check_image_size(height: int, width: int, byte_count: int) -> None:
    """Check the limits before decoding `byte_count` bytes, since a small file can declare any size."""
    if height * width > MAX_SAMPLE_VALUE_COUNT:
        raise InputError(
            "at {width:,} × {height:,} it is past the limit of {limit:,} pixels. Split it into parts.",
            code="image_too_large",
            width=width,
            height=height,
            limit=MAX_SAMPLE_VALUE_COUNT,
        )
    require_memory(byte_count * 3 // 2, tr("Decoding the image"), tr("Split it into smaller files."))


def apply_exif_orientation(image: Array, orientation: int) -> Array:
    """Rotate or flip the image as the EXIF orientation, from 1 to 8, specifies."""
    if orientation not in _ORIENTATIONS:
        return image
    is_transposed, row_step, column_step = _ORIENTATIONS[orientation]
    return np.ascontiguousarray((image.swapaxes(0, 1) if is_transposed else image)[::row_step, ::column_step])


def composite_on_white(image: Array, premultiplied: bool = False) -> Array:
    """Remove the last channel, which is alpha, by compositing on white as a viewer does."""
    colors, alpha, full_scale = image[..., :-1].copy(), image[..., -1:], get_dtype_full_scale(image.dtype)
    # Cameras that pad pixels to four bytes leave the fourth at zero.
    if alpha.min() >= full_scale or not alpha.any():
        return colors
    for rows in make_slices(len(image), _STRIP_HEIGHT):
        opacity = alpha[rows] / full_scale
        blended = colors[rows] * (1 if premultiplied else opacity) + full_scale * (1 - opacity)
        colors[rows] = blended if image.dtype.kind == "f" else np.rint(blended).clip(0, full_scale)
    return colors


def collapse_grey_channels(image: Array) -> Array:
    """Reduce an image with one channel, or with three equal ones, to the shape (height, width)."""
    if image.ndim == 2 or image.shape[2] not in (1, 3):
        return image
    if image.shape[2] == 1:
        return image[..., 0]
    middle_row = image[len(image) // 2]
    if middle_row[:, 0].tobytes() != middle_row[:, 2].tobytes():
        return image
    gray = image[..., 0].copy()
    return gray if (gray == image[..., 1]).all() and (gray == image[..., 2]).all() else image


def correlate_images(first: Array, second: Array) -> float:
    """Return the absolute correlation of the brightness of two images, reduced to one small size. 0 if one is flat."""
    shape = tuple(min(_COMPARISON_SIZE, *sizes) for sizes in zip(first.shape[:2], second.shape[:2], strict=True))
    vectors = []
    for image in (first, second):
        step = -(-max(image.shape[:2]) // _MAX_COMPARED_SIZE)
        brightness = np.nan_to_num(
            np.atleast_3d(image[::step, ::step]).mean(axis=2, dtype=np.float32), posinf=0, neginf=0
        )
        vector = resample_batch(brightness[None, ..., None], shape).ravel().astype(float)
        vectors.append(vector - vector.mean())
    norm = np.linalg.norm(vectors[0]) * np.linalg.norm(vectors[1])
    return float(abs(vectors[0] @ vectors[1]) / norm) if norm else 0.0
