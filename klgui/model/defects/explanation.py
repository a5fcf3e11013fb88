"""Why a defect model gives an image its score, in terms of the packet tree and the K-L axes."""

from dataclasses import dataclass

import numpy as np

from klgui.core.defects.features import CELL_LEVEL, CELL_SIZE, LINE_BANKS, PacketCellFeatures
from klgui.core.defects.heat_map import HeatMap
from klgui.core.local.filters import LocalFeature, LocalFilter, create_packet_filters
from klgui.core.local.tiles import PixelBox
from klgui.model.defects.defect_model import DefectModel, locate_tile
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import tr

_MARGIN = 320
"""In pixels, around the highest score."""


@dataclass(frozen=True, eq=False)
class DefectExplanation:
    """The cells around an image's highest score."""

    coordinates: FloatArray
    """(n_cells, n_axes), on the K-L axes of the good cells, in their standard deviations."""
    cell_scores: FloatArray
    cell_centers: FloatArray
    """(n_cells, 2), as the row and the column of a pixel."""
    features: list[LocalFeature]
    deviations: FloatArray
    """For each of `features` at the highest score, in standard deviations from the good images."""


def explain_heat_map(model: DefectModel, image: Array, heat_map: HeatMap) -> DefectExplanation:
    """Explain the `heat_map` of a conformed `image` of shape (height, width, channels)."""
    row, column = map(int, np.unravel_index(heat_map.cell_scores.argmax(), heat_map.cell_scores.shape))
    top, left = row * CELL_SIZE, column * CELL_SIZE
    box = PixelBox(top, left, top, left).add_margin(_MARGIN, PixelBox(0, 0, *image.shape[:2]))
    cells, scorer, count = box.to_level(CELL_LEVEL), model.scorer, model.features.texture_count
    values = model.features.compute_cells(image, box)
    standardized = scorer.standardize_cells(values, locate_tile(box, image, scorer.grid_shape))
    deviations = standardized[:, row - cells.top, column - cells.left]
    return DefectExplanation(
        scorer.residual_transform.project_features(standardized[:count].reshape(count, -1).T),
        heat_map.cell_scores[cells.get_slices()].ravel(),
        (np.indices(cells.shape).reshape(2, -1).T + cells[:2] + 0.5) * CELL_SIZE,
        _list_features(model.features),
        np.concatenate([np.abs(deviations[:count]), deviations[count:].clip(0)]),
    )


def _list_features(source: PacketCellFeatures) -> list[LocalFeature]:
    """Name each feature of `source` by its node. The line filters are only described here, and have no kernels."""
    peaks, band = [], create_packet_filters()["lines"].band
    for bank in LINE_BANKS:
        titles = (tr("bright spots"), tr("dark spots"))
        if bank.angle_count > 1:
            titles = (tr("long bright lines"), tr("long dark lines"))
        for sign, title in zip("+-", titles, strict=True):
            peaks += [
                LocalFeature(LocalFilter(f"{sign}{bank.angle_count}", title, band, ()), bank.level)
            ] * bank.angle_count
    channel_count = len(source.envelope_floors)
    return list(source.statistics.features) * channel_count + peaks * channel_count
