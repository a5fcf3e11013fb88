"""Reads a directory or a file, and assigns labels and groups to its samples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.directories.archives import read_archive
from klgui.data.directories.channel_files import join_channel_files
from klgui.data.directories.listing import DirectoryListing, FileEntry, list_directory, normalize_file_name
from klgui.data.directories.path_labels import (
    extract_pattern_matches,
    infer_path_labels,
    infer_test_flag,
    suggest_label_pattern,
)
from klgui.data.directories.sample_files import read_sample_files
from klgui.data.file_samples import AmbiguousInputError, wrap_read_errors
from klgui.data.hints import ReadHints
from klgui.data.label_files import has_sample_name_column, join_labels
from klgui.data.labels import encode_groups
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.preparation.concatenation import concatenate_datasets
from klgui.data.readers.formats import TEXT_FORMAT, FileFamily, detect_file_format
from klgui.runtime.arrays import IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr
from klgui.runtime.progress import Progress

_PROBE_FILE_COUNT = 3


def read_path(path: Path, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
    """Read an existing directory, ZIP archive or regular file."""
    if path.is_dir():
        return _read_directory(path, options, progress, hints)
    if path.suffix.lower() == ".zip":
        return read_archive(path, lambda root: _read_directory(root, options, progress, hints), progress)
    entry = FileEntry(normalize_file_name(path.name), path, detect_file_format(path) or TEXT_FORMAT)
    if entry.format.sample_reader or (hints and hints.has_one_sample_per_file and hints.channels):
        return _read_files_as_samples([entry], options, progress, hints)
    return _read_labeled_file(entry, options, progress, hints)


def preview_table(path: Path, options: LoadOptions, progress: Progress) -> ParseInfo:
    """Return a table's columns and first rows, for correcting a failed load. Empty if parsing fails too."""
    try:
        with wrap_read_errors(path):
            return (detect_file_format(path) or TEXT_FORMAT).read_table(path, options, progress).parse_info
    except InputError:
        return ParseInfo()


def _read_directory(root: Path, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
    listing = list_directory(root, options, progress)
    if listing.entries[0].format.family is FileFamily.IMAGES:
        listing = join_channel_files(listing, options, hints.channels if hints else (), progress)
    entries = listing.entries
    has_datasets = not entries[0].format.sample_reader and _contains_datasets(entries, options, progress, hints)
    label_file = _find_label_file(listing, has_datasets, options, progress)
    options = options.replace_options(labels=label_file.path) if label_file else options
    if not has_datasets:
        data = _read_files_as_samples(entries, options, progress, hints)
    elif len(entries) == 1:
        data = _read_labeled_file(entries[0], options, progress, hints)
    else:
        data = _read_tables(root, entries, options, progress, hints)
    skipped = [item for item in listing.skipped if not label_file or item[0] != label_file.name]
    notes = (tr("The labels come from {name}.", code="label_file_found", name=label_file.name),) if label_file else ()
    return replace(
        data,
        skipped=(*skipped, *data.skipped),
        notes=(*notes, *listing.notes, *data.notes),
        ambiguities=(*listing.ambiguities, *data.ambiguities),
    )


def _contains_datasets(
    entries: list[FileEntry], options: LoadOptions, progress: Progress, hints: ReadHints | None
) -> bool:
    if hints and hints.has_one_sample_per_file:
        return False
    if len(entries) == 1 and "/" not in entries[0].name:
        return True
    votes = []
    for entry in entries[:: max(1, len(entries) // _PROBE_FILE_COUNT)][:_PROBE_FILE_COUNT]:
        try:
            with wrap_read_errors(entry.path):
                votes.append(entry.format.contains_dataset(entry.path, options, progress.make_silent_child()))
        except InputError:
            continue  # the full read reports the error
    return 2 * sum(votes) > len(votes)


def _find_label_file(
    listing: DirectoryListing, has_datasets: bool, options: LoadOptions, progress: Progress
) -> FileEntry | None:
    """Return the one table that labels a directory which has no other labels."""
    names = [entry.name for entry in listing.entries]
    if options.labels or options.label_pattern is not None or len(listing.label_file_candidates) > _PROBE_FILE_COUNT:
        return None
    if has_datasets:
        candidates = [entry for entry in listing.label_file_candidates if "label" in entry.name.casefold()]
        return candidates[0] if len(candidates) == len(names) == 1 else None
    if not listing.label_file_candidates or len(set(infer_path_labels(names).labels)) > 1:
        return None
    matches = [entry for entry in listing.label_file_candidates if has_sample_name_column(entry.path, names, progress)]
    return matches[0] if len(matches) == 1 else None


def _read_files_as_samples(
    entries: list[FileEntry], options: LoadOptions, progress: Progress, hints: ReadHints | None
) -> Dataset:
    if hints and hints.parse_info.variable and len(hints.parse_info.variable_names) > 1 and not options.variable:
        options = options.replace_options(variable=hints.parse_info.variable)
    if hints and entries[0].format.sample_reader:
        options = options.replace_options(kind=None)  # the format determines it, and the schema checks it
    data, entries, name_indices = read_sample_files(entries, options, progress)
    names = [entry.name for entry in entries]
    data = replace(data, input_paths=tuple(path for entry in entries for path in entry.paths))
    data = _apply_path_labels(data, name_indices, names, options)
    data = _apply_patterns(data, name_indices, names, options, hints)
    if options.labels:
        return join_labels(data, name_indices, names, options, progress)
    is_unlabeled = data.labels is None and options.label_pattern is None
    if is_unlabeled and not hints and (pattern := suggest_label_pattern(names)):
        ambiguity = tr(
            "The files have no labels, but their names may hold them. Set {option} to {pattern}",
            code="labels_in_file_names",
            option="label_pattern",
            pattern=pattern,
        )
        data = replace(data, ambiguities=(*data.ambiguities, ambiguity))
    return data


def _apply_path_labels(data: Dataset, name_indices: IntArray, names: list[str], options: LoadOptions) -> Dataset:
    path_labels = infer_path_labels(names)
    if options.label_pattern != "":
        data = data.replace_labels(np.array(path_labels.labels, dtype=object)[name_indices])
    if path_labels.group_names and options.group_pattern is None:
        data = replace(_assign_groups(data, name_indices, path_labels.group_names), has_inferred_groups=True)
    is_explicit = options.label_pattern is not None or options.group_pattern is not None or options.labels
    ambiguities = () if is_explicit else path_labels.ambiguities
    test_mask = None if path_labels.test_flags is None else np.array(path_labels.test_flags)[name_indices]
    return replace(data, test_mask=test_mask, ambiguities=(*data.ambiguities, *ambiguities))


def _assign_groups(data: Dataset, name_indices: IntArray, groups: Sequence[str]) -> Dataset:
    values = np.array(groups, dtype=object)
    metadata = {**data.metadata, "group": values[name_indices]}
    return replace(data, group_ids=encode_groups(values)[name_indices], has_inferred_groups=False, metadata=metadata)


def _apply_patterns(
    data: Dataset, name_indices: IntArray, names: Sequence[str], options: LoadOptions, hints: ReadHints | None
) -> Dataset:
    for option in ("label_pattern", "group_pattern"):
        if not (pattern := getattr(options, option)):
            continue
        matches = extract_pattern_matches(pattern, names)
        if not any(matches) and hints:
            continue
        if not any(matches):
            raise InputError(
                "{option} {pattern} matches none of the names, such as {name!r}. Change it.",
                code="pattern_matches_nothing",
                option=option,
                pattern=pattern,
                name=names[0],
            )
        if option == "label_pattern":
            data = data.replace_labels(np.array(matches, dtype=object)[name_indices])
        else:
            data = _assign_groups(data, name_indices, matches)
        if unmatched_names := [name for name, value in zip(names, matches, strict=True) if not value]:
            note = tr(
                "{option} does not match {names}.",
                code="pattern_unmatched",
                option=option,
                names=format_names(unmatched_names, 3),
            )
            data = replace(data, notes=(*data.notes, note))
    return data


def _read_file(entry: FileEntry, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
    # With a file of labels, label_column, target_column and group_column refer to that file.
    columns = dict.fromkeys(("label_column", "target_column", "group_column"))
    file_options = options.replace_options(**columns) if options.labels else options
    with wrap_read_errors(entry.path):
        return replace(entry.format.read_dataset(entry.path, file_options, progress, hints), input_paths=(entry.path,))


def _read_labeled_file(entry: FileEntry, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
    return _label_by_sample_names(_read_file(entry, options, progress, hints), options, progress, hints)


def _label_by_sample_names(data: Dataset, options: LoadOptions, progress: Progress, hints: ReadHints | None) -> Dataset:
    if not (options.labels or options.label_pattern or options.group_pattern):
        return data
    data = _apply_patterns(data, np.arange(len(data)), data.names, options, hints)
    if not options.labels:
        return data
    if data.source_names is None:  # by row, and skipped rows still count
        return join_labels(data, data.source_indices, None, options, progress)
    return join_labels(data, np.arange(len(data)), data.names, options, progress)


def _drop_named_roles(options: LoadOptions, columns: Sequence[str]) -> LoadOptions:
    """Remove the roles of `columns`, which hints carry to further tables. A test set may lack those columns."""
    names = set(columns)
    keywords: dict[str, Any] = {
        option: tuple(name for name in getattr(options, option) if name not in names)
        for option in ("feature_columns", "metadata_columns", "ignored_columns")
    }
    single_options = ("name_column",) if options.labels else ("name_column", "label_column", "target_column")
    keywords |= {option: None for option in single_options if getattr(options, option) in names}
    return options.replace_options(**keywords)


def _read_tables(
    root: Path, entries: list[FileEntry], options: LoadOptions, progress: Progress, hints: ReadHints | None
) -> Dataset:
    """Concatenate tables of the same columns: a training and a test file, or a file for each class or specimen."""
    names = [entry.name for entry in entries]
    if len({Path(name).with_suffix("") for name in names}) < len(names):
        raise InputError(
            "{path} holds one table in several formats: {names}. Open one of them.",
            code="table_in_several_formats",
            path=root,
            names=format_names(names),
        )
    entries = sorted(entries, key=lambda entry: bool(infer_test_flag(entry.name)))
    first = _read_file(entries[0], options, progress, hints)
    first_hints = ReadHints(first.kind, first.columns, first.categorical_columns, first.channels, first.parse_info)
    table_hints = hints or first_hints
    file_options = options.replace_options(kind=table_hints.kind)
    if not hints and first.parse_info.roles and not first.parse_info.variable:
        file_options = _drop_named_roles(file_options, first.parse_info.columns)
    datasets = [first, *(_read_file(entry, file_options, progress, table_hints) for entry in entries[1:])]
    names = [entry.name for entry in entries]
    test_flags = [infer_test_flag(name) for name in names]
    is_split = None not in test_flags
    try:
        data = concatenate_datasets(datasets, names, list(map(bool, test_flags)) if is_split else None)
    except InputError as error:
        raise AmbiguousInputError(
            "{path} holds tables that differ, so open one of them. {reason}",
            code="tables_differ",
            path=root,
            reason=error.message,
        ) from None
    name_indices = np.repeat(np.arange(len(datasets)), [len(dataset) for dataset in datasets])
    data = replace(data, input_paths=tuple(entry.path for entry in entries))
    has_named_target = data.targets is not None and options.response_column
    if data.labels is None and not has_named_target and not options.labels and not is_split:
        path_labels = infer_path_labels(names)
        labels = path_labels.labels
        use_file_names = len(set(labels)) < 2
        labels = [Path(name).stem for name in names] if use_file_names else labels
        data = data.replace_labels(np.array(labels)[name_indices])
        if data.group_ids is None and not use_file_names:
            data = replace(data, group_ids=name_indices)
            if path_labels.group_names and options.group_pattern is None:
                data = replace(_assign_groups(data, name_indices, path_labels.group_names), has_inferred_groups=True)
        data = _apply_patterns(data, name_indices, names, options, hints)
        ambiguity = tr(
            "Each file was read as a table of samples. Set {option} to 'signals' if each is one recording.",
            code="files_read_as_tables",
            option="kind",
        )
        return replace(data, ambiguities=(*data.ambiguities, *([] if options.kind else [ambiguity])))
    if not is_split or test_flags.count(True) > 1:
        ambiguity = tr(
            "{count} tables were concatenated. Open one of them if they do not belong together.",
            code="tables_concatenated",
            count=len(names),
        )
        data = replace(data, ambiguities=(*data.ambiguities, ambiguity))
    return _label_by_sample_names(data, options, progress, hints)
