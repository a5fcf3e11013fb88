"""Adds reviewed rows to a new copy of a model's training table."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from klgui.data.dataset import Dataset, format_one_hot_name
from klgui.data.file_samples import wrap_read_errors
from klgui.export.routine.corrections import Labels
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.records import LogRecord
from klgui.export.routine.sample_reader import LoggedSampleReader
from klgui.runtime.arrays import Array
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True)
class TablePlan:
    """The bytes of `source` with `row_count` more rows, to be written to the unused path `target`."""

    source: Path
    target: Path
    content: bytes
    row_count: int


def plan_training_table(
    model: LockedModel, records: Sequence[LogRecord], labels: Labels, progress: Progress = NULL_PROGRESS
) -> TablePlan:
    """Append the reviewed rows in the dialect of the training table, and verify that they read back.

    Raises InputError unless that is one text file with a label column, or if a reviewed row's file has changed.
    """
    reference, path = model.require_training_data()
    data = reference.load_data(path, model.path, progress)
    info, encoding = data.parse_info, reference.options.encoding or "utf-8"
    error = InputError(
        "Rows cannot be added to {path} in its own format. It must be one text table with a column of labels. The "
        "reviewed classes are in the file of corrections beside the log.",
        code="training_table_not_extendable",
        path=path,
    )
    if not (path.is_file() and info.separator and "label" in info.roles and info.samples_in in (None, "rows")):
        raise error
    with wrap_read_errors(path):
        content = path.read_bytes()
    indices, reader, samples, text = sorted(labels), LoggedSampleReader(model, records), [], StringIO()
    writer = csv.writer(text, delimiter=info.separator, lineterminator="\r\n" if b"\r\n" in content else "\n")
    for number, index in enumerate(indices):
        progress.report_progress(tr("Reading the reviewed rows"), number / len(indices))
        samples.append(reader.read_sample(index).ravel())
        writer.writerow(_format_cells(data, model.pipeline.schema.columns, samples[-1], records[index], labels[index]))
    content += b"\n" * (not content.endswith(b"\n")) + text.getvalue().encode(encoding, errors="replace")
    with TemporaryDirectory() as directory:
        (trial_path := Path(directory, path.name)).write_bytes(content)
        extended = reference.load_data(trial_path, model.path, progress)
        added = extended.subset(slice(len(data), None))
        is_same_layout = extended.columns == model.pipeline.schema.columns
        if not is_same_layout or added.labels != [labels[index] for index in indices]:
            raise error
        if not np.allclose(added.get_batch(np.arange(len(added)))[..., 0], samples, atol=0, equal_nan=True):
            raise error
    targets = (path.with_stem(f"{path.stem} + reviewed {number}") for number in count(1))
    return TablePlan(path, next(target for target in targets if not target.exists()), content, len(indices))


def write_training_table(plan: TablePlan) -> None:
    """Write the extended table. Raises InputError if its path has been taken since."""
    if plan.target.exists(follow_symlinks=False):
        raise InputError("{path} exists, and will not be replaced.", code="output_exists", path=plan.target)
    with open_atomic_writer(plan.target) as file:
        file.write(plan.content)


def _format_cells(data: Dataset, columns: Sequence[str], sample: Array, record: LogRecord, label: str) -> list[str]:
    """Return a cell for each column of the training file. The rows of one logged file form one group."""
    info, values = data.parse_info, dict(zip(columns, sample, strict=True))
    cells = {
        name: "" if np.isnan(value) else str(value).replace(".", info.decimal or ".") for name, value in values.items()
    }
    for column, categories in data.categorical_columns:
        cells[column] = next((name for name in categories if values.get(format_one_hot_name(column, name)) == 1), "")
    cell_by_role = {"label": label, "name": record.sample, "group": record.file_id}
    return [cell_by_role.get(role, cells.get(name, "")) for name, role in zip(info.columns, info.roles, strict=True)]
