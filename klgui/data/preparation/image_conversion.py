"""Converts new images to the pixel size and bit depth of reference images."""

from dataclasses import replace
from typing import Any

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.preparation.steps import append_note, map_samples
from klgui.data.sample_operations import MAX_SAMPLE_VALUE_COUNT, infer_full_scale
from klgui.runtime.arrays import Array, subsample_evenly
from klgui.runtime.errors import InputError
from klgui.runtime.messages import Message, get_message_code, tr

_PIXEL_SIZE_TOLERANCE = 0.02
_MAX_PIXEL_SIZE_RATIO = 8
_MAX_SCALE_ERROR = 1.25
"""The factor by which an uncorrected scale may be wrong. It exceeds the rounding of a model's common size."""
_INSPECTED_IMAGE_COUNT = 64
_MIN_OVERFLOW_FACTOR = 4


def is_same_pixel_size(first: float, second: float) -> bool:
    """Return whether two pixel sizes differ by no more than a calibration does."""
    return abs(first / second - 1) <= _PIXEL_SIZE_TOLERANCE


def match_pixel_size(data: Dataset, pixel_size: float) -> Dataset:
    """Resample images to `pixel_size`, in µm. Uncalibrated images are assumed to have it, with a note."""
    if data.spacing is None:
        _check_mixed_pixel_sizes(data, pixel_size)
        note = tr(
            "The images have no common pixel size, so the analysis's {expected:.4g} µm is assumed.",
            code="pixel_size_assumed",
            expected=pixel_size,
        )
        return replace(append_note(data, note), spacing=pixel_size, unit="µm")
    if is_same_pixel_size(data.spacing, pixel_size):
        return data
    ratio, dtype = data.spacing / pixel_size, data.source.dtype
    if max(ratio, 1 / ratio) > _MAX_PIXEL_SIZE_RATIO or (data.shapes * ratio).prod(1).max() > MAX_SAMPLE_VALUE_COUNT:
        raise InputError(
            "{source} has pixels of {actual:.4g} µm, too far from the analysis's {expected:.4g} µm to convert. If "
            "the files' calibration is wrong, set {option}.",
            code="pixel_size_ratio_too_large",
            source=data.path or tr("The data"),
            actual=data.spacing,
            expected=pixel_size,
            option="pixel_size",
        )

    def scale_shapes(shapes: Any) -> Array:
        return np.asarray(np.rint(np.multiply(shapes, ratio)).clip(1), dtype=np.intp)

    def resample_image(image: Array) -> Array:
        resampled = _resample_lanczos(image, *scale_shapes(image.shape[:2]).tolist())
        return resampled if dtype.kind == "f" else resampled.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)

    note = tr(
        "The images were resampled from a pixel size of {actual:.4g} µm to the analysis's {expected:.4g} µm.",
        code="pixel_size_converted",
        actual=data.spacing,
        expected=pixel_size,
    )
    data = append_note(data, note)
    if ratio > _MAX_SCALE_ERROR:
        data = append_note(data, tr("They lack the training images' finest detail.", code="images_upsampled"))
    return replace(map_samples(data, resample_image, shapes=scale_shapes(data.shapes)), spacing=pixel_size)


def check_field_of_view(data: Dataset, pixel_size: float | None, sample_shape: tuple[int, ...] | None) -> None:
    """Raise InputError if a later change of size undoes `match_pixel_size`.

    `pixel_size` is that of the prepared training images, and `sample_shape` the size that the features require.
    """
    if "pixel_size_converted" not in map(get_message_code, data.notes) or not len(data):
        return
    ratios = np.median(data.shapes, axis=0) / sample_shape if sample_shape else np.ones(1)
    ratios *= data.spacing / pixel_size if data.spacing and pixel_size else 1
    if (ratio := np.exp(np.log(ratios).mean())) > _MAX_SCALE_ERROR or ratio < 1 / _MAX_SCALE_ERROR:
        raise InputError(
            "{source} has another pixel size, and a field of view {ratio:.2g} times as wide as in training. The "
            "analysis needs the same field of view. Crop the images, or refit with {option} set.",
            code="field_of_view_mismatch",
            source=data.path or tr("The data"),
            ratio=ratio,
            option="tile",
        )


def infer_dataset_full_scale(data: Dataset) -> float | None:
    """Return the value of white, or None unless the samples are unnormalized images with a known range.

    The whole images are inspected, so that the result does not depend on a crop or a subset.
    """
    if data.kind is not DataKind.IMAGES or data.preparation.normalize != "none":
        return None
    source = data.get_parent().source
    indices = subsample_evenly(np.arange(len(source.shapes)), _INSPECTED_IMAGE_COUNT)
    return infer_full_scale(source.dtype, map(source.get_sample, indices.tolist()))


def match_bit_depth(data: Dataset, dtype: np.dtype[Any], full_scale: float | None) -> Dataset:
    """Rescale images to `dtype` and `full_scale`, if both full scales are known.

    Images that already have `dtype` may be dim or bright in their own right. They are rescaled only if most of
    them far exceed `full_scale`, as 16-bit images exceed 12 bits.
    """
    if full_scale is None or (data.source.dtype == dtype and not _exceeds_full_scale(data, full_scale)):
        return data
    if (source_scale := infer_dataset_full_scale(data)) is None or source_scale == full_scale:
        return data
    gain, maximum = np.float32(full_scale / source_scale), full_scale if dtype.kind == "f" else np.iinfo(dtype).max
    note = tr(
        "The bit depth was converted: white was {actual:,.0f} in these images, and is {expected:,.0f} in the analysis.",
        code="bit_depth_converted",
        actual=source_scale,
        expected=full_scale,
    )
    return append_note(map_samples(data, lambda image: (image * gain).clip(0, maximum), dtype=dtype), note)


def _exceeds_full_scale(data: Dataset, full_scale: float) -> bool:
    limit, source = _MIN_OVERFLOW_FACTOR * full_scale, data.source
    if source.dtype.kind != "u" or limit >= np.iinfo(source.dtype).max or not len(source.shapes):
        return False
    indices = subsample_evenly(np.arange(len(source.shapes)), _INSPECTED_IMAGE_COUNT // 8)
    # A percentile of a sparse grid of pixels, so that hot pixels do not count.
    levels = [np.percentile(source.get_sample(index)[::4, ::4], 99) for index in indices.tolist()]
    return bool(np.median(levels) > limit)


def _check_mixed_pixel_sizes(data: Dataset, pixel_size: float) -> None:
    for note in data.notes:
        if isinstance(note, Message) and note.code == "pixel_sizes_differ":
            ratios = np.array([note.parameters["low"], note.parameters["high"]]) / pixel_size
            if np.maximum(ratios, 1 / ratios).max() > _MAX_SCALE_ERROR:
                raise InputError(
                    "{reason} The analysis was made at {expected:.4g} µm. Apply it to each pixel size separately.",
                    code="pixel_sizes_mixed",
                    reason=note,
                    expected=pixel_size,
                )


def _resample_lanczos(image: Array, height: int, width: int) -> Array:
    """Resample (height, width, channels). Bilinear weights would blur the texture that the features measure."""
    from PIL import Image

    planes = (Image.fromarray(np.ascontiguousarray(plane, dtype=np.float32)) for plane in np.moveaxis(image, -1, 0))
    return np.dstack([np.asarray(plane.resize((width, height), Image.Resampling.LANCZOS)) for plane in planes])
