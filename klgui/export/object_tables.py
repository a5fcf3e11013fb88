"""The tables of samples that are objects: a row for each object, and counts for each field."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from klgui.data.dataset import Dataset
from klgui.export.results import ExportResults
from klgui.export.sample_tables import build_predictions_table, build_projected_table
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.model.evaluation.outliers import find_outliers
from klgui.model.evaluation.prediction import Predictions
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_AXIS_BLOCK_NAMES = ("KL", "T2", "Q")


def build_object_table(results: ExportResults, progress: Progress) -> ExportTable:
    """Build the projected table without its axes, and with each object's distance as an outlier."""
    if results.outliers is None:
        with suppress(InputError):  # too few objects for a limit
            results = replace(results, outliers=find_outliers(results.model, progress=progress))
    table = build_projected_table(results, progress)
    blocks = (b for b in table.blocks if b.name not in _AXIS_BLOCK_NAMES and not b.name.startswith("heldout_"))
    return replace(table, title=tr("Objects"), blocks=tuple(blocks))


def build_field_table(results: ExportResults, progress: Progress) -> ExportTable:
    """Count the model's own objects in each field. The predicted classes of training objects are held out."""
    model, table = results.model, build_object_table(results, progress)
    return _count_objects(model.data, results.sample_indices, table, model.pipeline.class_names, progress)


def build_predicted_field_table(predictions: Predictions, progress: Progress) -> ExportTable:
    """Count the objects of new data in each field."""
    data, table = predictions.data, build_predictions_table(predictions, progress)
    return _count_objects(data, np.arange(len(data)), table, predictions.pipeline.class_names, progress)


def _count_objects(
    data: Dataset, indices: IntArray, table: ExportTable, class_names: tuple[str, ...], progress: Progress
) -> ExportTable:
    """Summarize `table`, whose first rows are the objects at `indices`. Fields without objects have the count 0."""
    if (objects := data.objects) is None:
        raise InputError(
            "Counts for each field need samples that are objects. Load the training data with {option} set.",
            code="samples_are_not_objects",
            option="objects",
        )
    fields, parent_indices = data.get_parent(), data.get_parent_indices()
    field_indices = np.union1d(parent_indices, np.array(objects.empty_field_indices, np.intp))
    rows = np.searchsorted(field_indices, parent_indices[indices])
    columns = {block.name: block.values[: len(indices)] for block in reversed(table.blocks)}

    def count_rows(mask: Array) -> Array:
        return np.bincount(rows[mask], minlength=len(field_indices))

    fields, counts = fields.subset(field_indices), count_rows(np.ones(len(rows), bool))
    labels = [label or "" for label in fields.labels or [""] * len(fields)]
    blocks = [
        ColumnBlock("field", make_text_array(fields.names), tr("The image.")),
        ColumnBlock("label", make_text_array(labels), tr("The class that it is known to have, if any.")),
        ColumnBlock("count", counts, tr("The number of its objects that are not excluded.")),
    ]
    if class_names:
        class_counts = np.column_stack([count_rows(columns["predicted"] == name) for name in class_names])
        headers = tuple(f"count_{name}" for name in class_names)
        blocks.append(ColumnBlock("class_counts", class_counts, tr("The objects of each predicted class."), headers))
    if "distance" in columns:
        description = tr("The objects whose distance exceeds the outlier limit.")
        blocks.append(ColumnBlock("unusual_count", count_rows(columns["distance"] > 1), description))
    total_areas = np.bincount(rows, objects.areas[indices], len(field_indices))
    mean_areas = total_areas / np.where(counts, counts, np.nan)
    blocks += [
        ColumnBlock(objects.format_column_name("total_area", 2), total_areas, tr("The sum of the objects' areas.")),
        ColumnBlock(objects.format_column_name("mean_area", 2), mean_areas, tr("The mean of the objects' areas.")),
    ]
    return ExportTable(tr("Counts per field"), tuple(blocks), table.notes, table.warning).append_user_columns(
        ColumnBlock.from_array(name, values, tr("The data's column “{name}”.", name=name), progress)
        for name, values in fields.metadata.items()
    )
