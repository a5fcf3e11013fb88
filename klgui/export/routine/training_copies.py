"""Copies reviewed files into a model's training data: its class directories, or its one flat directory."""

import filecmp
import ntpath
import shutil
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from klgui.data.dataset import Dataset
from klgui.data.directories.listing import is_system_file, normalize_file_name, strip_page_suffix
from klgui.data.options import LoadOptions
from klgui.export.routine.corrections import Labels
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.records import LogRecord
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress


class FileCopy(NamedTuple):
    source: Path
    target: Path


@dataclass(frozen=True)
class CopyPlan:
    """The files to copy below `directory`, and the number of reviewed files that are left out for each reason."""

    data_path: Path
    """Of the whole training data."""
    directory: Path
    copies: list[FileCopy]
    existing_count: int
    """Are in the training data already, in any class."""
    changed_count: int
    """Were changed or removed after they were logged."""
    mixed_count: int
    """Hold samples that are unreviewed, or that differ in class."""
    label_by_file_name: dict[str, str] | None
    """For a flat `directory`, the labels of the copied and the existing files, to be applied as edits. Else None."""


def plan_training_copies(
    model: LockedModel, records: Sequence[LogRecord], labels: Labels, progress: Progress = NULL_PROGRESS
) -> CopyPlan:
    """Choose an unused path for each reviewed file, and write nothing.

    Raises InputError unless the training data has a directory for each class, or is one flat unlabeled directory.
    """
    reference, data_path = model.require_training_data()
    is_flat = _is_flat_directory(data_path, reference.options)
    directory = data_path if is_flat else _find_class_root(data_path, reference.options, model.pipeline.class_names)
    parents = [directory] if is_flat else [path for path in directory.iterdir() if path.is_dir()]
    indices_by_file = defaultdict(list)
    for index in sorted(labels):
        indices_by_file[records[index].file_id].append(index)
    copies, used_paths, label_by_file_name = [], set(), {}
    existing_count = changed_count = mixed_count = 0
    for number, indices in enumerate(indices_by_file.values()):
        progress.report_progress(tr("Checking the files"), number / len(indices_by_file))
        record, label = records[indices[0]], labels[indices[0]]
        names = record.path.name, f"{record.path.stem}_{record.file_id[:9]}{record.path.suffix}"
        if len(indices) < record.file_rows or any(labels[index] != label for index in indices):
            mixed_count += 1
        elif not record.is_file_unchanged():
            changed_count += 1
        elif existing_name := _find_existing_name(record.path, parents, names):
            existing_count += 1
            label_by_file_name[existing_name] = label
        else:
            if not is_flat:
                _validate_directory_name(label)
            targets = [(directory if is_flat else directory / label) / name for name in names]
            unused = (path for path in targets if str(path).casefold() not in used_paths and not path.exists())
            copies.append(FileCopy(record.path, next(unused, targets[-1])))
            used_paths.add(str(copies[-1].target).casefold())
            label_by_file_name[copies[-1].target.name] = label
    counts = existing_count, changed_count, mixed_count
    return CopyPlan(data_path, directory, copies, *counts, label_by_file_name if is_flat else None)


def copy_training_files(plan: CopyPlan, progress: Progress = NULL_PROGRESS) -> None:
    """Copy each file atomically, and replace none. After an error, a new plan holds the remaining files."""
    for number, (source, target) in enumerate(plan.copies):
        progress.report_progress(tr("Copying the files"), number / len(plan.copies))
        try:
            target.parent.mkdir(exist_ok=True)
            if target.exists(follow_symlinks=False):
                raise FileExistsError(target)
            with source.open("rb") as source_file, open_atomic_writer(target) as target_file:
                shutil.copyfileobj(source_file, target_file)
        except OSError as error:
            raise InputError(
                "{source} could not be copied to {path}: {reason!r}. Files copied before it: {count:,}.",
                code="training_copy_failed",
                source=source,
                path=target,
                reason=error,
                count=number,
            ) from error


def find_file_samples(data: Dataset, file_names: Collection[str]) -> dict[str, list[int]]:
    """Return the indices of the pages, tiles or windows of each file in `file_names` that flat `data` contains."""
    file_name_by_key = {normalize_file_name(name): name for name in file_names}
    parent_names, indices_by_name = data.get_parent().names, defaultdict(list)
    for index, parent_index in enumerate(data.get_parent_indices().tolist()):
        name = parent_names[parent_index]
        if file_name := file_name_by_key.get(name) or file_name_by_key.get(strip_page_suffix(name)):
            indices_by_name[file_name].append(index)
    return dict(indices_by_name)


def _is_flat_directory(path: Path, options: LoadOptions) -> bool:
    """Return whether `path` has no subdirectory of data and `options` give no labels, so that all labels are edits."""
    if not path.is_dir() or options.labels or options.label_pattern:
        return False
    return not any(entry.is_dir() and not is_system_file(entry.name) for entry in path.iterdir())


def _find_class_root(path: Path, options: LoadOptions, names: Sequence[str]) -> Path:
    """Return the training data's directory, or its train/ subdirectory, whichever holds the class directories."""
    if names and path.is_dir() and not options.labels and not options.label_pattern:
        for directory in (path, path / "train"):
            if all((directory / name).is_dir() for name in names):
                return directory
    raise InputError(
        "Files can be added only to training data with one folder for each class, or to one folder without "
        "sub-folders that was labelled in klgui, and {path} is neither. "
        "The reviewed classes are in the file of corrections beside the log.",
        code="training_data_not_class_directories",
        path=path,
    )


def _validate_directory_name(label: str) -> None:
    if ntpath.isreserved(label) or is_system_file(label) or label.startswith(".") or {*label} & {*"/\\:"}:
        raise InputError(
            "The class {label!r} cannot name a folder. Give its samples another class.",
            code="label_not_directory_name",
            label=label,
        )


def _find_existing_name(source: Path, directories: Sequence[Path], names: Sequence[str]) -> str | None:
    """Return the first of `names` under which one of `directories` contains the bytes of `source`."""
    paths = (directory / name for directory in directories for name in names)
    return next((path.name for path in paths if path.is_file() and filecmp.cmp(source, path, shallow=False)), None)
