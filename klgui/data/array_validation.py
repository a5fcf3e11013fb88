"""Validation of the arrays, lists and data frames passed to `Dataset.from_arrays`."""

from typing import Any

import numpy as np

from klgui.data.kinds import DataKind
from klgui.data.sources import ArraySource, SampleSource, build_list_source
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

_EXPECTED_SHAPES = {
    DataKind.IMAGES: tr("(samples, height, width) or (samples, height, width, channels)"),
    DataKind.SIGNALS: tr("(samples, length) or (samples, length, channels)"),
    DataKind.TABLE: tr("(samples, columns)"),
}


def validate_kind(kind: str) -> DataKind:
    """Return the DataKind that `kind` names."""
    if kind not in DataKind:
        choices = ", ".join(map(repr, DataKind))
        raise InputError(
            "kind cannot be {kind!r}. It must be one of {choices}.", code="invalid_kind", kind=kind, choices=choices
        )
    return DataKind(str(kind))


def build_validated_source(x: Any, kind: DataKind) -> SampleSource:
    """Build a source of the samples in `x`, whose shape must suit `kind`."""
    is_list = isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.dtype == object and x.ndim == 1)
    if is_list and kind.is_sampled and len(x):
        samples = [_convert_to_real_array(sample) for sample in x]
        for shape in {sample.shape for sample in samples}:
            _check_shape((len(samples), *shape), kind)
        return build_list_source(samples, kind.ndim)
    values = _convert_data_frame(x) if hasattr(x, "columns") else _convert_to_real_array(x)
    _check_shape(values.shape, kind)
    return ArraySource(values, kind.ndim)


def validate_sample_vector(values: Any, count: int, name: str) -> Array:
    """Return `values` with the shape (count,). `name` is the argument's name, for the error message."""
    vector = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if vector.shape not in ((count,), (count, 1)):
        raise InputError(
            "{name} has the shape {shape}. Give one value for each of {count} samples.",
            code="invalid_vector_shape",
            name=name,
            shape=vector.shape,
            count=count,
        )
    return vector.reshape(count)


def validate_numeric_targets(targets: Any, count: int) -> FloatArray:
    """Return a copy of `targets` as float64 of shape (count,), with NaN for missing values."""
    values = _convert_to_real_array(targets, "targets")
    if np.isinf(values).any():
        raise InputError("targets holds an infinite value. Use NaN for a missing one.", code="infinite_target")
    return validate_sample_vector(values, count, "targets").astype(float)


def _check_shape(shape: tuple[int, ...], kind: DataKind) -> None:
    has_channel_axis = kind.is_sampled and len(shape) == kind.ndim + 2
    if (len(shape) != kind.ndim + 1 and not has_channel_axis) or 0 in shape:
        raise InputError(
            "x has the shape {shape}. For {kind}, it must be {expected}, with none of them 0.",
            code="invalid_array_shape",
            shape=shape,
            kind=kind.description,
            expected=_EXPECTED_SHAPES[kind],
        )


def _convert_data_frame(frame: Any) -> Array:
    values = np.asarray(frame)
    if values.dtype.kind in "biuf":
        return values
    columns = []
    for name, column in frame.items():
        try:
            columns.append(column.to_numpy(dtype=float, na_value=np.nan))
        except ValueError, TypeError:
            raise InputError(
                "Column {name!r} of x is not numeric. Drop it, or pass it as y.", code="column_not_numeric", name=name
            ) from None
    return np.column_stack(columns)


def _convert_to_real_array(x: Any, name: str = "x") -> Array:
    try:
        if np.ma.isMaskedArray(x):
            x = np.ma.filled(x.astype(float), np.nan)
        values = np.asarray(x.toarray() if hasattr(x, "toarray") else x)
        if values.dtype.kind in "OUS":
            values = values.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(
            "{name} must hold numbers, in rows of one length: {error}",
            code="array_not_numeric",
            name=name,
            error=str(error),
        ) from None
    if values.dtype.kind not in "biuf":
        raise InputError(
            "{name} holds values of type {dtype}. Convert them to real numbers.",
            code="array_not_real",
            name=name,
            dtype=values.dtype,
        )
    return values
