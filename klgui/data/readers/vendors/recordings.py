"""Multichannel recordings: EDF, BDF and National Instruments TDMS."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from klgui.data.file_samples import FileSamples
from klgui.data.kinds import DataKind
from klgui.data.labels import make_unique_names
from klgui.data.options import LoadOptions
from klgui.data.readers.vendors.blocks import require_equal_layouts, select_blocks
from klgui.data.readers.vendors.errors import TruncatedFileError, require_file_size, require_read_memory
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

_EDF_HEADER_BYTES = 256
_BDF_TRIGGER_LABEL = "Status"
_TDMS_LEAD_IN_BYTES = 28
_TDMS_BIG_ENDIAN_FLAG = 1 << 6
_TIME_CHANNEL_PATTERN = re.compile(r"(?:time|zeit|t)(?:stamps?)?\W*(s|ms|us|µs)?\W*", re.IGNORECASE)
_SECONDS_BY_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6}


def read_edf(path: Path, options: LoadOptions) -> FileSamples:
    """Read an EDF or BDF file as one recording, in physical units.

    By default, the channels are those of the sample rate that holds the most values. `variable` selects channels by
    label or by rate, and slower channels are then interpolated to the highest rate among them.
    """
    recording = _open_edf(path)
    signals = [signal for signal in recording.signals if signal.samples_per_data_record]
    if not signals or not recording.num_data_records:
        raise InputError("this EDF or BDF file holds no signal.", code="no_signal")
    labels = make_unique_names(signal.label or f"channel {number}" for number, signal in enumerate(signals, 1))
    names = [f"{label} ({signal.sampling_frequency:g} Hz)" for label, signal in zip(labels, signals, strict=True)]
    signal_by_name, label_by_name = dict(zip(names, signals, strict=True)), dict(zip(names, labels, strict=True))
    names_by_rate: dict[float, list[str]] = {}
    for name, signal in signal_by_name.items():
        if signal.label != _BDF_TRIGGER_LABEL or len(signals) == 1:  # trigger codes would leak the class
            names_by_rate.setdefault(signal.sampling_frequency, []).append(name)
    default_rate = max(names_by_rate, key=lambda rate: rate * len(names_by_rate[rate]))
    selection = select_blocks(
        names, names_by_rate[default_rate], _resolve_edf_variable(options.variable, label_by_name)
    )
    selected = [signal_by_name[name] for name in selection.names]
    rate = max(signal.sampling_frequency for signal in selected)
    length = recording.num_data_records * max(signal.samples_per_data_record for signal in selected)
    require_read_memory(16 * length * len(selected))
    columns = [_interpolate_to_length(signal.data, length) for signal in selected]
    ambiguity = tr(
        "The recording is discontinuous (EDF+D), and its segments were joined without the gaps.",
        code="recording_discontinuous",
    )
    has_gaps = recording.reserved.endswith("+D") and not recording.is_continuous
    channels = tuple(label_by_name[name] for name in selection.names) if len(selected) > 1 else ()
    return selection.annotate_samples(
        FileSamples(
            DataKind.SIGNALS,
            [_stack_channels(columns)],
            channels,
            spacing=1 / rate,
            unit="s",
            ambiguities=(ambiguity,) if has_gaps else (),
            value_units=tuple(signal.physical_dimension for signal in selected),
        )
    )


def _open_edf(path: Path) -> Any:
    """Parse the file after checking its size, since edfio reads the complete records of a truncated file."""
    import edfio

    require_read_memory(8 * path.stat().st_size)
    content = path.read_bytes()
    is_bdf = content.startswith(b"\xffBIOSEMI")
    if not is_bdf and not content.startswith(b"0 "):
        raise ValueError("no EDF or BDF version at byte 0")
    require_file_size(path, _EDF_HEADER_BYTES)
    record_count, signal_count = int(content[236:244]), int(content[252:256])
    require_file_size(path, header_size := _EDF_HEADER_BYTES * (signal_count + 1))
    counts_offset = _EDF_HEADER_BYTES + 216 * signal_count
    record_length = int(np.frombuffer(content, "S8", signal_count, counts_offset).astype(int).sum())
    require_file_size(path, header_size + record_count * record_length * (3 if is_bdf else 2))
    return (edfio.read_bdf if is_bdf else edfio.read_edf)(content, header_encoding="latin-1")


def _resolve_edf_variable(variable: str | None, label_by_name: dict[str, str]) -> str | None:
    """Expand an exact label or rate, so that "C3" does not match "FC3", nor "1 Hz" match "0.1 Hz"."""
    if variable and re.fullmatch(r"[\d.]+ ?Hz", variable, re.IGNORECASE):
        return f"({variable[:-2].strip()} Hz)"
    return next((name for name, label in label_by_name.items() if label == variable), variable)


def _interpolate_to_length(values: Array, length: int) -> Array:
    if len(values) == length:
        return values
    return np.asarray(np.interp(np.arange(length) * (len(values) / length), np.arange(len(values)), values))


def _stack_channels(columns: list[Array]) -> Array:
    return np.column_stack(columns) if len(columns) > 1 else columns[0]


def read_tdms(path: Path, options: LoadOptions) -> FileSamples:
    """Read the largest set of TDMS channels of one group, length and rate. `variable` selects other groups."""
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)
    _validate_tdms_segments(path)
    require_read_memory(8 * path.stat().st_size)
    with path.open("rb") as stream:  # given a path, the library would trust a stale index file
        file = TdmsFile.read(stream)
    if not (blocks := _collect_tdms_blocks(file)):
        raise InputError("this TDMS file holds no numeric channel.", code="no_signal")
    default_name = max(blocks, key=lambda name: sum(map(len, blocks[name][0])))
    selection = select_blocks(list(blocks), [default_name], options.variable)
    layouts = {name: (tuple(item.name for item in channels), period) for name, (channels, period) in blocks.items()}
    require_equal_layouts(layouts, selection.names)
    channel_names, period = layouts[selection.names[0]]
    samples = [_stack_channels([channel[:] for channel in blocks[name][0]]) for name in selection.names]
    channel_names = channel_names if len(channel_names) > 1 else ()
    contents = FileSamples(DataKind.SIGNALS, samples, channel_names, spacing=period, unit="s" if period else "")
    value_units = tuple(str(channel.properties.get("unit_string", "")) for channel in blocks[selection.names[0]][0])
    return selection.annotate_samples(replace(contents, value_units=value_units))


def _validate_tdms_segments(path: Path) -> None:
    """Check the chain of segments, since the library reads a truncated file up to its end."""
    file_size, offset = path.stat().st_size, 0
    with path.open("rb") as stream:
        while offset < file_size:
            stream.seek(offset)
            lead_in = stream.read(_TDMS_LEAD_IN_BYTES)
            if not b"TDSm".startswith(lead_in[:4]):
                raise ValueError(f"no TDSm tag at byte {offset}")
            if len(lead_in) < _TDMS_LEAD_IN_BYTES:
                raise TruncatedFileError
            segment_size = int.from_bytes(lead_in[12:20], "big" if lead_in[4] & _TDMS_BIG_ENDIAN_FLAG else "little")
            offset += _TDMS_LEAD_IN_BYTES + segment_size
    require_file_size(path, offset)


def _collect_tdms_blocks(file: Any) -> dict[str, tuple[list[Any], float | None]]:
    """Return the channels and the sample period of each set of channels with one group, length and period."""
    blocks = {}
    for group in file.groups():
        channels = [channel for channel in group.channels() if len(channel) > 1]
        time_periods = {channel.name: period for channel in channels if (period := _infer_time_step(channel))}
        period_by_length = {len(group[name]): period for name, period in time_periods.items()}
        channels_by_layout: dict[tuple[int, float | None], list[Any]] = {}
        for channel in channels:
            if channel.dtype.kind in "biuf" and channel.name not in time_periods:
                period = period_by_length.get(len(channel)) or channel.properties.get("wf_increment") or None
                channels_by_layout.setdefault((len(channel), period), []).append(channel)
        for (_, period), members in channels_by_layout.items():
            name = group.name if len(channels_by_layout) == 1 else f"{group.name}/{members[0].name}"
            blocks[name] = (members, period)
    return blocks


def _infer_time_step(channel: Any) -> float | None:
    """Return the mean step in seconds if `channel` holds timestamps or increasing times, and otherwise None."""
    if channel.dtype.kind == "M":
        return float((channel[-1] - channel[0]) / np.timedelta64(1, "s")) / (len(channel) - 1)
    match = _TIME_CHANNEL_PATTERN.fullmatch(channel.name)
    if not match or channel.dtype.kind not in "iuf" or not (channel[1:] > channel[:-1]).all():
        return None
    unit = (match[1] or channel.properties.get("unit_string", "s")).lower()
    return float(channel[-1] - channel[0]) / (len(channel) - 1) * _SECONDS_BY_UNIT.get(unit, 1.0)
