"""The .ts format of sktime and aeon: one case a line, with a colon between channels and before the label."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.readers.vendors.errors import require_read_memory
from klgui.data.sources import ArraySource, build_list_source
from klgui.data.target import NumericTarget
from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr

# Timestamps may contain colons.
_CHANNEL_SEPARATOR_PATTERN = re.compile(r":(?![^()]*\))")
_TIMESTAMPED_VALUE_PATTERN = re.compile(r"\(([^()]*),([^(),]*)\)")


def read_sktime(path: Path, options: LoadOptions) -> Dataset:
    """Read each case as a signal, with its class label or numeric target."""
    if options.kind not in (None, DataKind.SIGNALS):
        raise InputError(
            "a .ts file holds signals, and cannot be read as {requested}. Leave {option} unset.",
            code="kind_not_supported",
            requested=options.kind.description,
            option="kind",
        )
    require_read_memory(4 * path.stat().st_size)
    with path.open(encoding=options.encoding or "utf-8-sig", errors="replace") as file:
        lines = ((number, text) for number, line in enumerate(file, 1) if (text := line.strip())[:1] not in "#%")
        header = _parse_header(lines)
        cases = [_parse_case(line, number, header) for number, line in lines]
    if not cases:
        raise InputError("this .ts file has no case after @data.", code="no_signal")
    signals, labels = [signal for signal, _ in cases], [label for _, label in cases]
    is_rectangular = len({signal.shape for signal in signals}) == 1
    source = ArraySource(np.stack(signals), 1) if is_rectangular else build_list_source(signals, 1)
    data = replace(Dataset.from_source(DataKind.SIGNALS, source), parse_info=ParseInfo(samples_in="rows"))
    if _is_enabled(header, "timestamps"):
        ambiguity = tr("The timestamps were ignored, so the values count as evenly spaced.", code="timestamps_ignored")
        data = replace(data, ambiguities=(ambiguity,))
    if options.label_column == "":
        return data
    if _is_enabled(header, "targetlabel"):
        return replace(data, target=NumericTarget(np.array(labels, dtype=float)))
    return data.replace_labels(labels) if _is_enabled(header, "classlabel") else data


def _parse_header(lines: Iterator[tuple[int, str]]) -> dict[str, list[str]]:
    """Consume the lines up to "@data", and return the arguments of each lower-case tag."""
    header: dict[str, list[str]] = {}
    for line_number, line in lines:
        if not line.startswith("@"):
            raise InputError(
                "it is not in sktime's .ts format: line {line} precedes @data, and is neither a tag nor a comment.",
                code="invalid_header",
                line=line_number,
            )
        tag, *arguments = line.split()
        if tag.lower() == "@data":
            break
        header[tag[1:].lower()] = arguments
    return header


def _is_enabled(header: dict[str, list[str]], tag: str) -> bool:
    return "".join(header.get(tag, [])[:1]).lower() == "true"


def _parse_case(line: str, line_number: int, header: dict[str, list[str]]) -> tuple[FloatArray, str]:
    """Return the signal and the label text. The first case sets "dimensions" in `header`, if it is absent."""
    has_timestamps = _is_enabled(header, "timestamps")
    fields = _CHANNEL_SEPARATOR_PATTERN.split(line) if has_timestamps else line.split(":")
    has_label = _is_enabled(header, "classlabel") or _is_enabled(header, "targetlabel")
    label = fields.pop().strip() if has_label else ""
    expected_count = int(header.setdefault("dimensions", header.get("dimension", [str(len(fields) or 1)]))[0])
    if len(fields) != expected_count:
        raise InputError(
            "line {line} of this .ts file has {count} channels, where {expected_count} are expected. "
            "It is truncated, or lacks its label.",
            code="channel_count_mismatch",
            line=line_number,
            count=len(fields),
            expected_count=expected_count,
        )
    classes = header.get("classlabel", [])[1:]
    if classes and label not in classes and label != "?" and label.lower() not in map(str.lower, classes):
        raise InputError(
            "line {line} of this .ts file has the label {label!r}, which is not among {names} in @classLabel.",
            code="undeclared_label",
            line=line_number,
            label=label[:40],
            names=format_names(classes),
        )
    if has_timestamps:
        fields = [",".join(value for _, value in _TIMESTAMPED_VALUE_PATTERN.findall(field)) for field in fields]
    channels = [_parse_values(field, line_number) for field in fields]
    if _is_enabled(header, "targetlabel"):
        label = str(_parse_values(label, line_number)[0])
    lengths = set(map(len, channels))
    if _is_enabled(header, "equallength"):
        expected_length = int(header.setdefault("serieslength", [str(len(channels[0]))])[0])
        if lengths != {expected_length}:
            raise InputError(
                "line {line} of this .ts file has a series of {count:,} values, where {expected_count:,} are declared.",
                code="series_length_mismatch",
                line=line_number,
                count=min(lengths - {expected_length}),
                expected_count=expected_length,
            )
    signal = np.full((max(lengths), len(channels)), np.nan)  # the end of a shorter channel is missing
    for column, values in zip(signal.T, channels, strict=True):
        column[: len(values)] = values
    return signal if len(channels) > 1 else signal[:, 0], "" if label == "?" else label


def _parse_values(field: str, line_number: int) -> FloatArray:
    try:
        return np.array((field.replace("?", "nan") or "nan").split(","), dtype=float)
    except ValueError as error:
        raise InputError(
            "line {line} of this .ts file holds a value that is not a number ({error}).",
            code="invalid_number",
            line=line_number,
            error=str(error),
        ) from None
