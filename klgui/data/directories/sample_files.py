"""Reads one image or recording from each of many files, and streams them if they do not fit in memory."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from time import localtime, strftime
from typing import Any, cast

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.directories.channel_files import read_entry
from klgui.data.directories.listing import FileEntry, format_page_name
from klgui.data.directories.reconciliation import SampleReconciler, SampleRecord
from klgui.data.file_samples import AmbiguousInputError, FileSamples, wrap_read_errors
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.sample_operations import make_channel_names
from klgui.data.sources import build_mixed_source
from klgui.data.streaming import FileStamp, get_file_stamp, require_unchanged
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.memory import get_available_memory
from klgui.runtime.messages import get_message_code, tr
from klgui.runtime.parallel import CPU_COUNT, map_parallel
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_MEMORY_FRACTION = 0.4
"""The fraction of free memory that decoded samples may take. The analysis needs the rest."""


@dataclass(slots=True)
class _DecodedFile:
    entry: FileEntry
    contents: FileSamples
    """Without its samples, if the directory is streamed."""
    shapes: list[tuple[int, ...]]
    dtypes: list[np.dtype[Any]]
    stamps: list[FileStamp]
    """One for each of `entry.paths`."""


class _SampleFileReader:
    """Keeps decoded samples until the directory proves too large for memory, and from then on only their shapes."""

    def __init__(self, options: LoadOptions, count: int, progress: Progress) -> None:
        self._options, self._file_count, self._progress = options, count, progress
        self._max_bytes = MAX_MEMORY_FRACTION * get_available_memory()
        self._read_count = self._read_bytes = 0
        self._axes: dict[int, FloatArray] = {}
        self.is_streaming = False

    def __call__(self, entry: FileEntry) -> _DecodedFile | str:
        """Return the decoded file, or the reason for skipping it."""
        try:
            with wrap_read_errors(entry.path):
                stamps = list(map(get_file_stamp, entry.paths))
                contents = read_entry(entry, self._options, self._progress)
        except AmbiguousInputError:
            raise
        except InputError as error:
            return cast(str, error.message.parameters["reason"])
        samples = contents.samples
        if any(sample.dtype.kind == "f" and not np.isfinite(sample).any() for sample in samples):
            return tr("it holds no finite value.", code="sample_not_finite")
        if contents.axis is not None:  # spectra usually share one
            key = hash(np.asarray(contents.axis, dtype=float).tobytes())
            contents = replace(contents, axis=self._axes.setdefault(key, contents.axis))
        self._record_size(sum(sample.nbytes for sample in samples))
        retained = replace(contents, samples=[]) if self.is_streaming else contents
        shapes, dtypes = [sample.shape for sample in samples], [sample.dtype for sample in samples]
        return _DecodedFile(entry, retained, shapes, dtypes, stamps)

    def _record_size(self, size: int) -> None:
        self._read_count += 1
        self._read_bytes += size
        # Extrapolating the total saves the memory that the files up to the limit would take.
        scale = self._file_count / self._read_count if self._read_count >= 100 else 1
        self.is_streaming |= self._read_bytes * scale > self._max_bytes and self._file_count > 1


def read_sample_files(
    entries: list[FileEntry], options: LoadOptions, progress: Progress
) -> tuple[Dataset, list[FileEntry], IntArray]:
    """Return the data set, the files that were read, and each sample's index among those files."""
    options, first_contents = _resolve_variable(entries, options, progress)
    reader = _SampleFileReader(options, len(entries), progress if len(entries) == 1 else progress.make_silent_child())
    results = map_parallel(reader, entries, progress, tr("Reading the files"))
    skipped = [(entry.name, result) for entry, result in zip(entries, results, strict=True) if isinstance(result, str)]
    files = [result for result in results if isinstance(result, _DecodedFile)]
    if not files:
        path, reason = entries[0].path, skipped[0][1]
        if len(entries) == 1:
            raise InputError("{path}: {reason}", code=get_message_code(reason), path=path, reason=reason)
        raise InputError(
            "{path}: {reason} None of the other {count:,} files could be read either.",
            code="no_readable_files",
            path=path,
            reason=reason,
            count=len(entries) - 1,
        )
    reconciler = SampleReconciler([record for index, file in enumerate(files) for record in _make_records(file, index)])
    grid, records = reconciler.reconcile_samples(options), reconciler.records
    kind = records[0].contents.kind
    if options.kind and options.kind is not kind:
        raise InputError(
            "{path}: {kind} cannot be read as {requested}. Leave {option} unset.",
            code="kind_not_supported",
            path=entries[0].path,
            kind=kind.description,
            requested=options.kind.description,
            option="kind",
        )
    declared_bits = {record.contents.significant_bits for record in records if record.dtype == np.uint16}
    source = build_mixed_source(
        _build_fetcher(files, records, options, reader.is_streaming),
        [record.shape for record in records],
        [record.dtype for record in records],
        kind.ndim,
        max((bits for bits in declared_bits if bits and bits < 16), default=None),
        use_dtype_range=options.use_metadata is False,
    )
    used_indices, file_indices = np.unique([record.file_index for record in records], return_inverse=True)
    files = [files[index] for index in used_indices]
    attributes = {name: values[file_indices] for name, values in _collect_file_attributes(files).items()}
    notes = [*(note for file in files for note in file.contents.notes), *reconciler.notes]
    if kind is DataKind.IMAGES:
        notes += _describe_images(records, attributes["dtype"], options)
    if reader.is_streaming:
        notes.append(tr("The files are read from disk as needed.", code="files_streamed"))
    # Files that share an ambiguity word it with their own values, so the first of each code stands for all.
    ambiguities: dict[str, str] = {}
    for contents in [first_contents] if first_contents.ambiguities else [file.contents for file in files]:
        for ambiguity in contents.ambiguities:
            ambiguities.setdefault(get_message_code(ambiguity), ambiguity)
    data = replace(
        Dataset.from_source(kind, source),
        source_names=[record.name for record in records],
        group_ids=_group_by_stack(files, file_indices),
        file_attributes=attributes,
        channels=reconciler.channels or make_channel_names(source.channel_count, kind is DataKind.IMAGES),
        skipped=(*skipped, *reconciler.skipped),
        parse_info=first_contents.parse_info or files[0].contents.parse_info or ParseInfo(),
        ambiguities=(*ambiguities.values(), *reconciler.ambiguities),
        notes=tuple(dict.fromkeys(notes)),
        axis=grid.axis,
        spacing=grid.spacing,
        unit=grid.unit,
    )
    return data, [file.entry for file in files], file_indices


def _resolve_variable(
    entries: list[FileEntry], options: LoadOptions, progress: Progress
) -> tuple[LoadOptions, FileSamples]:
    """Take the variable from the first readable file, since every file must supply the same one."""
    for entry in entries[:3] if entries[0].format.variable_reader else ():
        try:
            with wrap_read_errors(entry.path):
                first = entry.format.read_samples(entry.path, options, progress)
        except InputError:
            continue
        if first.parse_info and len(first.parse_info.variable_names) > 1 and not options.variable:
            options = options.replace_options(variable=first.parse_info.variable)
        return options, first
    return options, FileSamples(DataKind.SIGNALS, [])


def _make_records(file: _DecodedFile, file_index: int) -> list[SampleRecord]:
    entry, contents, count = file.entry, file.contents, len(file.shapes)
    return [
        SampleRecord(
            entry.name if count == 1 else format_page_name(entry.name, page), entry, contents, file_index, page, *layout
        )
        for page, layout in enumerate(zip(file.shapes, file.dtypes, strict=True))
    ]


def _group_by_stack(files: list[_DecodedFile], file_indices: IntArray) -> IntArray | None:
    """Group the samples of one file, and of the files of one stack. None if every group would have one sample."""
    ids: dict[str | int, int] = {}
    file_ids = np.array([ids.setdefault(file.contents.stack_id or index, len(ids)) for index, file in enumerate(files)])
    return file_ids[file_indices] if len(ids) < len(file_indices) else None


def _collect_file_attributes(files: list[_DecodedFile]) -> dict[str, Array]:
    """Return each file's format, dtype and date. The defaults are its suffix, decoded dtype and modification day."""
    get_dtype_name = lru_cache(None)(lambda dtype: dtype.name)
    format_day = lru_cache(None)(lambda minutes: strftime("%Y-%m-%d", localtime(60 * max(0, minutes))))
    rows = [
        (
            known.get("format") or file.entry.format.name.lower() or file.entry.path.suffix[1:].lower(),
            known.get("dtype") or get_dtype_name(file.dtypes[0]),
            known.get("date") or format_day(file.stamps[0][1] // (60 * 10**9)),
        )
        for file in files
        for known in [file.contents.attributes]
    ]
    return dict(zip(("format", "dtype", "date"), np.array(rows, dtype=object).T, strict=True))


def _build_fetcher(
    files: list[_DecodedFile], records: list[SampleRecord], options: LoadOptions, is_streaming: bool
) -> Callable[[int], Array]:
    if not is_streaming:
        return [record.apply_transforms(record.contents.samples[record.page_index]) for record in records].__getitem__
    for file in files:
        file.contents.samples.clear()

    @lru_cache(CPU_COUNT)
    def decode_file(index: int) -> list[Array]:
        entry = files[index].entry
        with ExitStack() as guards:
            for path, stamp in zip(entry.paths, files[index].stamps, strict=True):
                guards.enter_context(require_unchanged(path, stamp))
            with wrap_read_errors(entry.path):
                return read_entry(entry, options, NULL_PROGRESS).samples

    def fetch_sample(index: int) -> Array:
        record = records[index]
        return record.apply_transforms(decode_file(record.file_index)[record.page_index])

    return fetch_sample


def _describe_images(records: list[SampleRecord], stored_dtypes: Array, options: LoadOptions) -> list[str]:
    notes: list[str] = []
    if len(depths := Counter(stored_dtypes.tolist())) > 1:
        counts = ", ".join(f"{count:,} {name}" for name, count in depths.most_common())
        notes.append(
            tr(
                "Bit depths are mixed ({counts}). Consider normalising each image.",
                code="mixed_bit_depths",
                counts=counts,
            )
        )
    if len({record.channel_count for record in records}) > 1:
        notes.append(
            tr("Grey and colour images are mixed, so the grey ones get three equal channels.", code="mixed_channels")
        )
    if options.stack is None and any(record.page_index for record in records):
        notes.append(
            tr(
                "Each plane of a stack is one sample. Set {option} to max, mean or a plane's number to get one image "
                "for each stack.",
                code="stack_planes_as_samples",
                option="stack",
            )
        )
    return notes
