"""Exports of labels: a table that the load option `labels` reads, and a copy of the files in class directories."""

import ntpath
import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.directories.listing import is_system_file, normalize_file_name, strip_page_suffix
from klgui.export.formats import write_table
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.model.edits import Edits
from klgui.runtime.errors import InputError
from klgui.runtime.messages import get_message_code, tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

_RESERVED_CHARACTER_PATTERN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f]')
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class CopySummary:
    """The result of `copy_to_class_directories`."""

    copied_count: int
    unlabeled_count: int
    """Files that were not copied, because they are unlabeled or excluded."""
    directory_by_label: dict[str, str]


def export_label_table(path: Path, data: Dataset, edits: Edits, progress: Progress = NULL_PROGRESS) -> ExportTable:
    """Write the columns `index`, `name` and `label` to a .csv or .xlsx file, and return the table.

    There is a row for each file or, if the samples came from one table or array, for each of its samples. Excluded
    samples have no label. If the tiles or pages of one file differ in label, there is a row for each sample
    instead, and the table's `warning` says that it cannot be read back.
    """
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(
            "{path} cannot name a table of labels. End the name with .csv or .xlsx.", code="label_suffix", path=path
        )
    label_sets, warning = _collect_labels(data, edits, _map_source_files(data)), ""
    rows = {name: min(labels, default="") for name, labels in label_sets.items()}
    if mixed_name := _find_mixed_name(label_sets):
        rows = dict(zip(data.names, _list_labels(edits), strict=True))
        warning = tr(
            "The samples of {name} differ in label, so the table has a row for each sample, and {option} cannot read "
            "it back. Save the analysis to keep these labels.",
            code="labels_differ_within_file",
            name=mixed_name,
            option="labels",
        )
    elif (parent := data.get_parent()).source_names is None:  # joined by row, in which skipped rows count too
        rows = {str(number): rows.get(str(number), "") for number in range(1, parent.source_indices.max() + 2)}
    blocks = (
        # The reader recognizes this export by the index column, and so does not load it as a sample.
        ColumnBlock("index", np.arange(1, len(rows) + 1), tr("The number of the row.")),
        ColumnBlock("name", make_text_array(list(rows)), tr("The file or the sample.")),
        ColumnBlock("label", make_text_array(list(rows.values())), tr("Its class; empty if it has none.")),
    )
    table = ExportTable(tr("Labels"), blocks, warning=warning)
    write_table(table, path, data.input_paths, progress)
    return table


def copy_to_class_directories(
    directory: Path, data: Dataset, edits: Edits, progress: Progress = NULL_PROGRESS
) -> CopySummary:
    """Copy each labeled file to `directory`/class/, completely or not at all.

    `directory` must be new or empty, and outside the data. Names that collide, in any letter case, get a number.
    """
    directory, files = directory.resolve(), _map_source_files(data)
    label_sets = _collect_labels(data, edits, files)
    if not label_sets.keys() <= files.keys():
        raise InputError(
            "These samples are not files of their own. Export the labels as a table.", code="samples_not_files"
        )
    if mixed_name := _find_mixed_name(label_sets):
        raise InputError(
            "The samples of {name} differ in label, so it belongs in no one folder. Export the labels as a table.",
            code="labels_differ_within_file",
            name=mixed_name,
        )
    label_by_name = {name: label for name, labels in label_sets.items() for label in labels if label}
    if not label_by_name:
        raise InputError("No sample has a label yet. Label some first.", code="no_labels")
    used_names: set[str] = set()
    directory_by_label = {
        label: _reserve_name("", label, "", used_names) for label in dict.fromkeys(label_by_name.values())
    }
    copies = []
    for name, label in label_by_name.items():
        for source in files[name]:
            file_name = PurePosixPath(normalize_file_name(source.name))
            target = _reserve_name(f"{directory_by_label[label]}/", file_name.stem, file_name.suffix, used_names)
            copies.append((source, target))
    _copy_atomically(copies, directory, data.path, progress)
    return CopySummary(len(copies), len(label_sets) - len(label_by_name), directory_by_label)


def _list_labels(edits: Edits) -> list[str]:
    labels = (*edits.classes, "")
    return [labels[code] for code in np.where(edits.excluded, -1, edits.codes).tolist()]


def _map_source_files(data: Dataset) -> dict[str, Sequence[Path]]:
    """Map the name that the loader gave each file, or each set of channel files, to its paths."""
    if data.path is None:
        return {}
    root, parent = data.path if data.path.is_dir() else data.path.parent, data.get_parent()
    prefix = str(root).removesuffix(os.sep) + os.sep
    paths = [path for path in data.input_paths if str(path).startswith(prefix)]
    files: dict[str, Sequence[Path]] = {
        normalize_file_name(str(path).removeprefix(prefix).replace(os.sep, "/")): [path] for path in paths
    }
    if "channel_files_joined" not in map(get_message_code, parent.notes):
        return files
    # The channel files of one sample are consecutive among the inputs.
    names = dict.fromkeys(strip_page_suffix(name) for name in parent.source_names or ())
    size = parent.channel_count
    if len(paths) // size != len(names):
        return {}
    return {name: paths[size * index : size * (index + 1)] for index, name in enumerate(names)}


def _collect_labels(data: Dataset, edits: Edits, files: dict[str, Sequence[Path]]) -> dict[str, set[str]]:
    """Return the labels of the included samples of each file, or of each unprepared sample that is no file."""
    parent_names = data.get_parent().names
    label_sets: dict[str, set[str]] = {}
    samples = zip(data.get_parent_indices().tolist(), _list_labels(edits), edits.excluded.tolist(), strict=True)
    for index, label, is_excluded in samples:
        name = parent_names[index]
        if name not in files and (file_name := strip_page_suffix(name)) in files:
            name = file_name
        label_sets.setdefault(name, set()).update(() if is_excluded else (label,))
    return label_sets


def _find_mixed_name(label_sets: dict[str, set[str]]) -> str | None:
    return next((name for name, labels in label_sets.items() if len(labels) > 1), None)


def _reserve_name(prefix: str, stem: str, suffix: str, used_names: set[str]) -> str:
    """Return a relative path that is valid and distinct on every file system, and that the loader does not skip."""
    stem = _RESERVED_CHARACTER_PATTERN.sub("_", unicodedata.normalize("NFC", stem))
    stem = stem.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore").replace("?", "_").rstrip(". ")
    suffix = _RESERVED_CHARACTER_PATTERN.sub("_", suffix)
    if not stem or ntpath.isreserved(stem + suffix) or is_system_file(stem + suffix):
        stem = f"_{stem}"
    candidates = (f"{prefix}{stem}{f' ({number})' if number > 1 else ''}{suffix}" for number in count(1))
    name = next(name for name in candidates if name.casefold() not in used_names)
    used_names.add(name.casefold())
    return name


def _copy_atomically(
    copies: Sequence[tuple[Path, str]], directory: Path, data_path: Path | None, progress: Progress
) -> None:
    if data_path and directory.is_relative_to(data_path.resolve()):
        raise InputError(
            "{path} is inside the data, where the copies would be read as further samples. Choose another folder.",
            code="output_inside_data",
            path=directory,
        )
    temporary_directory = directory.parent / f".klgui-{secrets.token_hex(6)}.part"
    try:
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise InputError(
                "{path} exists, and will not be changed. Choose a new or empty folder.",
                code="output_directory_not_empty",
                path=directory,
            )
        temporary_directory.mkdir()
        for index, (source, name) in enumerate(copies):
            progress.report_progress(tr("Copying the files"), index / len(copies))
            (target := temporary_directory / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, target)
            status = source.stat()
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        if directory.exists():
            directory.rmdir()
        temporary_directory.rename(directory)
    except OSError as error:
        raise InputError(
            "The files could not be copied to {path}: {reason}. Nothing was changed.",
            code="copy_failed",
            path=directory,
            reason=error,
        ) from error
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
