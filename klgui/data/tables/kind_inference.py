"""Decides whether rows of numbers are a table, signals or images, and builds the data set."""

import re
from dataclasses import replace
from math import isqrt, prod

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.sources import ArraySource, SampleSource, build_list_source
from klgui.data.tables.axes import SPECTRAL_HEADING_PATTERN, TIME_HEADING_PATTERN, is_consecutive, parse_axis
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

MIN_SIGNAL_LENGTH = 32
_MIN_SPECTRUM_LENGTH = 16
_PROBE_ROW_COUNT = 200
_POSITION_PATTERN = re.compile(
    r"(\D*?)([+-]?\d+(?:[.,' ]\d{3})*(?:[.,．]\d+)?(?:[eE][+-]?\d+)?) ?(\D*?|[ _(\[]*cm.{0,2}[1¹][)\]]?)(?: \(\d+\))?"
)
"""A prefix, a position and a unit, and the number that makes a repeated name unique."""
_BAND_PREFIX_PATTERN = re.compile(r"(wl|wn|wave\w*|lambda|nm|band|abs\w*|refl\w*|nir|spec\w*)[ _.]?", re.IGNORECASE)
_UNIT_PATTERN = re.compile(
    r"[(\[（]([^)\]）]+)[)\]）]\s*$|[ _/](nm|ppm|hz|cm.{0,2}[1¹]|s|ms|us|µs|min)$", re.IGNORECASE
)
_SECONDS_BY_UNIT = {
    "": 1.0,
    "s": 1.0,
    "sec": 1.0,
    "second": 1.0,
    "ns": 1e-9,
    "ms": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "min": 60.0,
}


def is_monotonic(values: Array) -> bool:
    """Return whether `values` strictly increase or strictly decrease."""
    steps = np.diff(values.astype(float))
    return bool(len(steps) and ((steps > 0).all() or (steps < 0).all()))


def is_evenly_spaced(axis: FloatArray) -> bool:
    """Return whether every position is within half a step of a uniform grid."""
    return bool(np.abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max() <= compute_axis_spacing(axis) / 2)


def compute_axis_spacing(axis: FloatArray) -> float:
    """Return the mean absolute step of a monotonic axis."""
    return float(abs(axis[-1] - axis[0]) / (len(axis) - 1))


def infer_axis_properties(axis: FloatArray, name: str) -> tuple[FloatArray | None, float, str]:
    """Return (positions, spacing, unit). A uniform time axis gives no positions, since recordings start anywhere."""
    match = _UNIT_PATTERN.search(name)
    unit = (match[1] or match[2]) if match else ""
    if TIME_HEADING_PATTERN.fullmatch(name) and unit.lower() in _SECONDS_BY_UNIT and is_evenly_spaced(axis):
        return None, compute_axis_spacing(axis) * _SECONDS_BY_UNIT[unit.lower()], "s"
    return axis, compute_axis_spacing(axis), unit


def compute_median_autocorrelation(rows: Array, lag: int = 1) -> float:
    """Return the median over rows of the autocorrelation at `lag`, ignoring non-finite values."""
    rows = np.asarray(rows[:_PROBE_ROW_COUNT, :20_000], dtype=float)
    is_finite = np.isfinite(rows)
    rows = np.where(is_finite, rows, 0)
    centered = (rows - rows.sum(axis=1, keepdims=True) / is_finite.sum(axis=1, keepdims=True).clip(1)) * is_finite
    power = (centered**2).sum(axis=1)
    return float(np.median((centered[:, lag:] * centered[:, :-lag]).sum(axis=1) / np.where(power, power, 1)))


def get_name_affixes(name: str) -> tuple[str, str] | None:
    """Return the text before and after the number in a name such as "wl400" or "400 nm", or None without one."""
    match = _POSITION_PATTERN.fullmatch(name)
    return match and (match[1], match[3])


def parse_header_axis(names: tuple[str, ...], decimal: str | None = None) -> tuple[FloatArray | None, str]:
    """Return the positions and the unit in names such as "400", "400 nm" or "X400".

    Column numbers are no axis, unless their prefix names spectral bands, as in "wl1".
    """
    if len(names) < 3 or not (affixes := get_name_affixes(names[0])) or affixes[0] == "column ":
        return None, ""
    matches = [match for name in names if (match := _POSITION_PATTERN.fullmatch(name))]
    if len(matches) < len(names) or any((match[1], match[3]) != affixes for match in matches):
        return None, ""
    is_hyphenated = affixes[0].isalpha() and all(match[2][0] == "-" for match in matches)  # "band-400"
    axis = parse_axis([match[2].lstrip("-" * is_hyphenated) for match in matches], decimal)
    if axis is None or (0 <= axis[0] <= 3 and is_consecutive(axis) and not _BAND_PREFIX_PATTERN.fullmatch(affixes[0])):
        return None, ""
    return axis, affixes[1].strip("_ ()[]")


def are_band_names(names: tuple[str, ...]) -> bool:
    """Return whether `names` state ordered spectral positions, as "410", "410 nm" or "wl410" do."""
    if parse_header_axis(names)[0] is None or not (affixes := get_name_affixes(names[0])):
        return False
    prefix, suffix = affixes
    return bool(
        not any(affixes)
        or _BAND_PREFIX_PATTERN.fullmatch(prefix)
        or SPECTRAL_HEADING_PATTERN.fullmatch(suffix.strip("_"))
    )


def are_rows_signals(values: Array, names: tuple[str, ...]) -> bool:
    """Return whether the rows of `values`, whose columns have these `names`, are signals without any option."""
    return _infer_kind(values, names, parse_header_axis(names)[0], LoadOptions())[0] is DataKind.SIGNALS


def build_dataset_from_rows(
    values: Array, names: tuple[str, ...], options: LoadOptions, decimal: str | None = None
) -> Dataset:
    """Build a data set with a sample for each row of `values`. `names` may hold an axis, with the mark `decimal`."""
    axis, unit = parse_header_axis(names, decimal)
    kind = options.kind or (DataKind.IMAGES if options.image_shape else None)
    kind, ambiguities = (kind, ()) if kind else _infer_kind(values, names, axis, options)
    if kind is DataKind.IMAGES:
        return Dataset.from_source(kind, ArraySource(_reshape_to_images(values, options), 2))
    if kind is DataKind.TABLE:
        return replace(Dataset.from_source(kind, ArraySource(values, 1)), columns=names, ambiguities=ambiguities)
    data = Dataset.from_source(kind, build_signal_source(values, trim_trailing_nan=axis is None))
    return data if axis is None else replace(data, axis=axis, spacing=compute_axis_spacing(axis), unit=unit)


def _infer_kind(
    values: Array, names: tuple[str, ...], axis: FloatArray | None, options: LoadOptions
) -> tuple[DataKind, tuple[str, ...]]:
    width, steps = values.shape[1], options.preparation
    if steps.window or steps.axis_range or steps.snv or steps.derivative or options.sample_rate:
        return DataKind.SIGNALS, ()
    if axis is not None and width >= _MIN_SPECTRUM_LENGTH:
        # Gene numbers and lists of peaks increase too, but irregularly.
        intervals = np.abs(np.diff(axis))
        is_regular = np.mean(np.abs(np.diff(intervals)) <= intervals[1:] / 2) > 0.6
        if (is_regular and not names[0][0].isalpha()) or _is_smooth(values):
            return DataKind.SIGNALS, ()
    if width < MIN_SIGNAL_LENGTH or len({re.sub(r"\d+", "", name) for name in names}) > 1:
        return DataKind.TABLE, ()
    side = isqrt(width)
    # In an image the value a row further on is a neighbour again.
    if side**2 == width:
        threshold = max(0.3, compute_median_autocorrelation(values, side // 2) + 0.1)
        if compute_median_autocorrelation(values, side) > threshold:
            ambiguity = tr(
                "The rows could be {side} × {side} images. Set {option} and {option_order} if so.",
                code="rows_may_be_images",
                side=side,
                option="image_shape",
                option_order="image_order",
            )
            return DataKind.TABLE, (ambiguity,)
    return DataKind.SIGNALS if _is_smooth(values) else DataKind.TABLE, ()


def _is_smooth(values: Array) -> bool:
    """Return whether adjacent columns are correlated, along each row or across rows."""
    rows = np.nan_to_num(np.asarray(values[:: max(1, len(values) // _PROBE_ROW_COUNT)], dtype=float))
    centered = rows - rows.mean(axis=0)
    std = centered.std(axis=0)
    is_correlated = (centered[:, 1:] * centered[:, :-1]).mean(axis=0) > 0.4 * std[1:] * std[:-1]
    autocorrelation = compute_median_autocorrelation(rows)
    return autocorrelation > 0.8 or (is_correlated.mean() > 0.7 and autocorrelation > 0.1)


def _reshape_to_images(values: Array, options: LoadOptions) -> Array:
    width = values.shape[1]
    shape = options.image_shape or (isqrt(width),) * 2
    if prod(shape) != width:
        raise InputError(
            "its rows have {count:,} values, which do not make {shape} images. Set {option} to their "
            "height,width, and check the label column.",
            code="image_shape_mismatch",
            count=width,
            shape=" × ".join(map(str, shape)),
            option="image_shape",
        )
    if options.image_order == "rows":
        return values.reshape(-1, *shape)
    return np.ascontiguousarray(values.reshape(-1, *shape[::-1]).transpose(0, *range(len(shape), 0, -1)))


def build_signal_source(values: Array, trim_trailing_nan: bool) -> SampleSource:
    """Build a source with a signal for each row. With `trim_trailing_nan`, trailing NaN shortens a signal."""
    if values.shape[1] < 2:
        raise InputError(
            "its rows hold one value each, which makes no signal. Set {option} to 'columns'.",
            code="single_value_rows",
            option="samples_in",
        )
    if not trim_trailing_nan or values.dtype.kind != "f" or not np.isnan(values[:, -1]).any():
        return ArraySource(values, 1)
    lengths = values.shape[1] - np.isfinite(values[:, ::-1]).argmax(axis=1)
    return build_list_source([row[: max(2, length)] for row, length in zip(values, lengths, strict=True)], 1)
