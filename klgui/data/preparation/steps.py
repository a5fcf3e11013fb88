"""The steps of a Preparation. Samples are computed on demand, so the tiles of a mosaic take no memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import Preparation
from klgui.data.preparation.filters import build_sample_filters
from klgui.data.sample_operations import (
    MAX_SAMPLE_VALUE_COUNT,
    fill_non_finite,
    find_channel_indices,
    get_float_dtype,
    list_selectable_channels,
    resample_batch,
    to_grey,
)
from klgui.data.sources import CallbackSource
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.memory import get_available_memory
from klgui.runtime.messages import tr
from klgui.runtime.parallel import CPU_COUNT

MAX_PATCH_COUNT = 5_000_000


def cut_samples(data: Dataset, steps: Preparation) -> Dataset:
    """Select the channels of images or signals, then cut their crop or range, and their tiles or windows."""
    if not steps.filters_use_axis and _has_band_numbers(data):
        data = replace(data, axis=None, spacing=None)
    if steps.channels:
        data = select_channels(data, steps.channels)
    if steps.grey and data.kind is DataKind.IMAGES and data.channel_count > 1:
        data = convert_to_grey(data)
    return _cut_images(data, steps) if data.kind is DataKind.IMAGES else _cut_signals(data, steps)


def _has_band_numbers(data: Dataset) -> bool:
    """Return whether the axis is from headings such as "wl1", "wl2", which gave none in format version 1."""
    axis, info = data.axis, data.parse_info
    is_header_axis = bool(info.header) and info.samples_in == "rows"
    return axis is not None and is_header_axis and bool(0 <= axis[0] <= 3 and (np.diff(axis) == 1).all())


def apply_value_steps(data: Dataset, steps: Preparation) -> Dataset:
    """Apply the steps that follow `apply_shape_steps`: baseline, derivatives and normalization."""
    if filters := build_sample_filters(data, steps):
        original, dtype = data, get_float_dtype(data.source.dtype)

        def filter_sample(index: int) -> Array:
            values = original.get_batch(np.array([index]))[0].astype(float)
            for apply_filter in filters:
                values = apply_filter(values)
            return _drop_single_channel(values.astype(dtype))

        byte_count = int(data.shapes.prod(axis=1).sum()) * data.channel_count * dtype.itemsize
        fetch_sample: Callable[[int], Array] = (
            cache(filter_sample) if byte_count < get_available_memory() / 4 else filter_sample
        )
        data = data.replace_source(CallbackSource(fetch_sample, data.shapes, data.channel_count, dtype))
    return data if steps == data.preparation else replace(data, preparation=steps)


def map_samples(
    data: Dataset,
    transform: Callable[[Array], Array],
    *,
    shapes: Any = None,
    dtype: np.dtype[Any] | None = None,
    channels: tuple[str, ...] | None = None,
) -> Dataset:
    """Apply `transform`, which takes and returns (*size, channels), lazily to each sample.

    `shapes`, `dtype` and `channels` describe the results, and default to those of `data`.
    """
    dtype = dtype or data.source.dtype

    def fetch_sample(index: int) -> Array:
        sample = transform(fill_non_finite(_get_sample_with_channels(data, index), data.kind.ndim))
        rounded = np.rint(sample) if sample.dtype.kind == "f" and dtype.kind != "f" else sample
        return _drop_single_channel(rounded.astype(dtype, copy=False))

    sizes = data.shapes if shapes is None else np.broadcast_to(shapes, data.shapes.shape)
    channels = data.channels if channels is None else channels
    return replace(
        data.replace_source(CallbackSource(fetch_sample, sizes, len(channels) or 1, dtype)), channels=channels
    )


def append_note(data: Dataset, note: str) -> Dataset:
    """Return `data` with `note` among its notes, once."""
    return data if note in data.notes else replace(data, notes=(*data.notes, note))


def convert_to_grey(data: Dataset) -> Dataset:
    """Reduce the channels to one, by `to_grey`."""
    return map_samples(data, lambda sample: to_grey(sample)[..., None], channels=())


def select_channels(data: Dataset, requested: tuple[str, ...]) -> Dataset:
    """Keep the `requested` channels, given by name or by number from 1."""
    indices = find_channel_indices(data.channels, data.kind is DataKind.IMAGES, requested)
    names = list_selectable_channels(data.channels, data.kind is DataKind.IMAGES)
    channels = tuple(names[index] for index in indices) if len(indices) > 1 else ()
    source_indices = np.minimum(indices, data.channel_count - 1)
    return map_samples(data, lambda sample: sample[..., source_indices], channels=channels)


def _get_sample_with_channels(data: Dataset, index: int) -> Array:
    """Return one sample with a channel axis, in the data's common type; a view where that is possible."""
    sample = data.sample(index).reshape(*data.shapes[index], -1)
    if sample.dtype == data.source.dtype and sample.shape[-1] == data.channel_count:
        return sample
    return np.asarray(data.source.get_batch(data.source_indices[[index]])[0])


def _drop_single_channel(sample: Array) -> Array:
    return sample[..., 0] if sample.shape[-1] == 1 else sample


def _cut_images(data: Dataset, steps: Preparation) -> Dataset:
    if steps.crop:
        left, top, width, height = steps.crop
        stops = np.minimum(data.shapes, (top + height, left + width))
        if (name := _find_first_name(data, (stops - (top, left)).min(axis=1) <= 0)) is not None:
            raise InputError("{name} lies outside the crop. Move the crop.", code="outside_crop", name=name)
        data = map_samples(data, lambda image: image[top:, left:][:height, :width], shapes=stops - (top, left))
    return _cut_patches(data, "tile", steps.tile, steps.tile) if steps.tile else data


def _cut_signals(data: Dataset, steps: Preparation) -> Dataset:
    if steps.axis_range:
        data = _crop_to_axis_range(data, min(steps.axis_range), max(steps.axis_range))
    if length := steps.length:
        indices = np.arange(_validate_shape((length,))[0])
        axis = None if data.axis is None or len(data.axis) < length else data.axis[:length]
        data = replace(map_samples(data, lambda signal: signal.take(indices, 0, mode="clip"), shapes=length), axis=axis)
    return _cut_patches(data, "window", steps.window, steps.window_step or steps.window) if steps.window else data


def _crop_to_axis_range(data: Dataset, low: float, high: float) -> Dataset:
    axis = np.arange(data.shapes.max()) * (data.spacing or 1.0) if data.axis is None else data.axis
    indices = np.flatnonzero((axis >= low) & (axis <= high))
    if len(indices) < 2:
        raise InputError(
            "{option} {low:g} to {high:g} leaves under two values. The axis runs from {minimum:g} to {maximum:g}.",
            code="axis_range_empty",
            option="axis_range",
            low=low,
            high=high,
            minimum=axis.min(),
            maximum=axis.max(),
        )
    span = slice(indices[0], indices[-1] + 1)
    lengths = np.minimum(data.shapes, span.stop) - span.start
    if (name := _find_first_name(data, lengths[:, 0] < 2)) is not None:
        raise InputError(
            "{name} ends before {option}. Widen the range.", code="signal_before_range", name=name, option="axis_range"
        )
    cropped_axis = axis[span] if data.unit != "s" and (data.shapes == len(axis)).all() else None
    return replace(map_samples(data, lambda signal: signal[span], shapes=lengths), axis=cropped_axis)


def resize_samples(data: Dataset, size: tuple[int, ...]) -> Dataset:
    """Resample every sample to `size`."""
    shape = _validate_shape((size[0], size[-1]) if data.kind is DataKind.IMAGES else size[-1:])
    factors = np.unique(data.shapes / shape)
    spacing = float(data.spacing * factors[0]) if data.spacing and len(factors) == 1 else None
    axis = None if data.axis is None else resample_batch(data.axis[None, :, None], shape).ravel()
    # 8- and 16-bit images keep their type, since it tells which value is white.
    dtype = data.source.dtype if data.kind is DataKind.IMAGES else get_float_dtype(data.source.dtype)
    data = map_samples(data, lambda sample: resample_batch(sample[None], shape)[0], shapes=shape, dtype=dtype)
    return replace(data, spacing=spacing, axis=axis)


def _cut_patches(data: Dataset, option: str, size: int, step: int) -> Dataset:
    """Cut tiles or windows, grouped by their parent sample. The remainder at the far edges is dropped."""
    grid_shapes = np.maximum(
        (data.shapes - min(size, MAX_SAMPLE_VALUE_COUNT)) // min(step, MAX_SAMPLE_VALUE_COUNT) + 1, 0
    )
    counts = grid_shapes.prod(axis=1)
    if not counts.any():
        raise InputError(
            "Every sample is smaller than {option}={size}. Choose a smaller {option}.",
            code="patch_too_large",
            option=option,
            size=size,
        )
    if counts.sum() > MAX_PATCH_COUNT:
        raise InputError(
            "{option} gives {count:,} samples, past the limit of {limit:,}. Make it larger.",
            code="too_many_patches",
            option=option,
            count=counts.sum(),
            limit=MAX_PATCH_COUNT,
        )
    parent_indices = np.repeat(np.arange(len(data)), counts)
    ranks = np.arange(len(parent_indices)) - np.repeat(counts.cumsum() - counts, counts)
    starts = np.column_stack(np.divmod(ranks, grid_shapes[parent_indices, -1]))[:, -grid_shapes.shape[1] :] * step
    get_parent_sample = lru_cache(2 * CPU_COUNT)(lambda index: _get_sample_with_channels(data, index))

    def fetch_sample(index: int) -> Array:
        return _drop_single_channel(
            get_parent_sample(int(parent_indices[index]))[tuple(slice(start, start + size) for start in starts[index])]
        )

    shapes = np.broadcast_to(size, starts.shape)
    if data.kind is DataKind.IMAGES:
        name_format, reason = "{} @ y{} x{}", tr("smaller than one tile", code="smaller_than_tile")
    else:
        name_format, reason = "{} @ {}", tr("smaller than one window", code="smaller_than_window")
    too_small = [(data.get_sample_name(int(index)), reason) for index in np.flatnonzero(counts == 0)]
    names = [
        name_format.format(data.names[i], *start) for i, start in zip(parent_indices, starts.tolist(), strict=True)
    ]
    return replace(
        data.subset(parent_indices),
        source=CallbackSource(fetch_sample, shapes, data.channel_count, data.source.dtype),
        source_indices=np.arange(len(parent_indices)),
        source_names=names,
        group_ids=parent_indices if data.group_ids is None else data.group_ids[parent_indices],
        source_extents=_compute_extents(data, parent_indices, starts, size),
        parent_offsets=starts,
        axis=None,
        skipped=(*data.skipped, *too_small),
    )


def _compute_extents(data: Dataset, parent_indices: IntArray, starts: IntArray, size: int) -> IntArray:
    """Return each patch's start and stop. A group's samples are stacked, so that their patches never overlap."""
    offsets = np.zeros(data.shapes.shape, dtype=np.intp)
    if data.group_ids is not None:
        group_ends: dict[int, int] = {}
        for index, group in enumerate(data.group_ids.tolist()):
            offsets[index, 0] = group_ends.get(group, 0)
            group_ends[group] = offsets[index, 0] + data.shapes[index, 0]
    group_starts = starts + offsets[parent_indices]
    return np.stack([group_starts, group_starts + size], axis=1)


def _validate_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    if np.prod(shape, dtype=float) > MAX_SAMPLE_VALUE_COUNT:
        raise InputError(
            "A sample may hold {limit:,} values at most. Lower {option} or {option_length}.",
            code="sample_too_large",
            limit=MAX_SAMPLE_VALUE_COUNT,
            option="size",
            option_length="length",
        )
    return shape


def _find_first_name(data: Dataset, mask: Array) -> str | None:
    return data.get_sample_name(int(mask.argmax())) if mask.any() else None
