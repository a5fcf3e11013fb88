"""The table with a row for each outlined defect."""

from collections.abc import Sequence

import numpy as np

from klgui.core.defects.heat_map import HeatMap
from klgui.export.table import ColumnBlock, ExportTable, make_text_array
from klgui.model.defects.defect_model import DefectModel, get_unit_suffixes
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress


def build_defect_table(
    model: DefectModel, names: Sequence[str], heat_maps: Sequence[HeatMap], progress: Progress = NULL_PROGRESS
) -> ExportTable:
    """List the regions of `heat_maps` that exceed the model's limit, with sizes in µm if the images are calibrated."""
    row_names, rows = [], []
    for name, heat_map in zip(names, heat_maps, strict=True):
        progress.check_cancelled()
        size = model.get_pixel_size(heat_map)
        for number, defect in enumerate(heat_map.find_defects(model.limit), 1):
            row_names.append(name)
            sizes = defect.area * size**2, defect.length * size, defect.width * size
            rows.append((number, defect.score, defect.x, defect.y, *sizes))
    length_unit, area_unit = get_unit_suffixes(model.schema)
    descriptions = {
        "defect": tr("The defect's number within its image, by descending score."),
        "score": tr("The highest score within its outline."),
        "x_px": tr("The distance of that point from the image's left edge."),
        "y_px": tr("The distance of that point from the image's top edge."),
        f"area_{area_unit}": tr("The area within the outline."),
        f"length_{length_unit}": tr("The outline's maximum Feret diameter."),
        f"width_{length_unit}": tr("The outline's minimum Feret diameter."),
    }
    columns = np.array(rows, float).reshape(len(rows), len(descriptions)).T
    blocks = [
        ColumnBlock(name, column, description, has_integers=name == "defect")
        for (name, description), column in zip(descriptions.items(), columns, strict=True)
    ]
    name_block = ColumnBlock("name", make_text_array(row_names), tr("The sample's name, or its number."))
    return ExportTable(tr("Defects"), (name_block, *blocks), (tr("Limit: {limit:g}", limit=model.limit),))
