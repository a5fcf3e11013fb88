"""Assigns a column or a variable as the numeric response."""

from dataclasses import replace

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.labels import format_value, parse_measurements
from klgui.data.tables.column_text import get_column_labels
from klgui.data.tables.parsing import ParsedTable
from klgui.data.target import NumericTarget
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_names, tr


def get_target_cells(table: ParsedTable, column: int) -> Array:
    """Return a column as numbers or, if it has text, with the text in the cells that the parser read no number from."""
    values = table.values[:, column]
    if not table.text_column_mask[column]:
        return values
    return np.where(table.text_mask[:, column], get_column_labels(table, column), values.astype(object))


def assign_numeric_target(data: Dataset, cells: Array, name: str) -> Dataset:
    """Assign `cells`, one for each sample, as the response. Text that is no number is reported, and is missing."""
    values = parse_measurements(cells)
    texts = list(filter(None, map(format_value, cells[np.isnan(values)])))
    if len(texts) > np.isfinite(values).sum():
        raise InputError(
            "{name!r} holds text such as {cell!r}, and a target must hold numbers. For classes, set {option}.",
            code="target_not_numeric",
            name=name,
            cell=texts[0],
            option="label_column",
        )
    data = replace(data, target=NumericTarget(values, name), edit_origin=None)
    if not texts:
        return data
    ambiguity = tr(
        "These values of {name!r} are not numbers, so their samples are predicted but not learned from: {cells}.",
        code="target_values_missing",
        name=name,
        cells=format_names(list(dict.fromkeys(texts))),
    )
    return replace(data, ambiguities=(*data.ambiguities, ambiguity))
