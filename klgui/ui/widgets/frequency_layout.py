"""Non-overlapping rectangles in the unit square, one for each node of a frequency tiling."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import log2, prod

from PySide6.QtCore import QRectF

from klgui.core.packets.nodes import FrequencyBand, PacketNode
from klgui.runtime.messages import tr

NYQUIST = 0.5
_ROOT_ROW_HEIGHT = 0.45
"""The height of the root's row in the hierarchical layout, relative to the other rows."""
_HEAD_FRACTION = 0.66
"""The fraction of a cell's height that its first node takes when the cell holds several."""

RectsByPath = dict[str, QRectF]


@dataclass(frozen=True)
class FrequencyLayout:
    """The rectangle of each displayed node."""

    rects: RectsByPath
    axis_caption: str = ""
    """Explains the horizontal and vertical directions."""
    is_square: bool = False
    has_frequency_axis: bool = False
    """Whether the horizontal position is a signal's frequency, from 0 to the Nyquist frequency."""


def compute_frequency_layout(
    nodes: Sequence[PacketNode], basis_nodes: Sequence[PacketNode], scored_nodes: Sequence[PacketNode]
) -> FrequencyLayout:
    """Lay out signals by level, and images in the frequency plane or, if their bands overlap, by hierarchy.

    Parameters
    ----------
    nodes : sequence of PacketNode
        The whole tree, parents first.
    basis_nodes : sequence of PacketNode
        The nodes that are in the basis or disabled.
    scored_nodes : sequence of PacketNode
        The nodes that have a score.
    """
    if not nodes:
        return FrequencyLayout({})
    if len(nodes[0].band) == 1:
        nodes_by_path = {node.path: node for node in (*scored_nodes, *basis_nodes)}
        return FrequencyLayout(_arrange_by_level(list(nodes_by_path.values()) or nodes), has_frequency_axis=True)
    if sum(_compute_band_area(node.band) for node in basis_nodes) <= 1 + 1e-9:
        rects = {node.path: compute_band_rect(node.band) for node in basis_nodes}
        return FrequencyLayout(rects, tr("frequency → ↓"), is_square=True)
    return FrequencyLayout(_arrange_by_hierarchy(nodes), tr("kind of detail →  finer ↓"))


def compute_band_rect(band: FrequencyBand) -> QRectF:
    """Map a band to the unit square. A one-dimensional band spans the full height."""
    (top, bottom), (left, right) = band if len(band) == 2 else ((0, NYQUIST), *band)
    return QRectF(left / NYQUIST, top / NYQUIST, (right - left) / NYQUIST, (bottom - top) / NYQUIST)


def _compute_band_area(band: FrequencyBand) -> float:
    return prod((high - low) / NYQUIST for low, high in band)


def _arrange_by_level(nodes: Sequence[PacketNode]) -> RectsByPath:
    """Use one row per bandwidth. Nodes with the same band, such as a signal and its envelope, share a cell."""
    nodes_by_band: dict[FrequencyBand, list[PacketNode]] = defaultdict(list)
    for node in nodes:
        nodes_by_band[node.band].append(node)
    level_by_band = {band: round(-log2(_compute_band_area(band) or 1)) for band in nodes_by_band}
    row_levels = sorted(set(level_by_band.values()))
    rects: RectsByPath = {}
    for band, band_nodes in nodes_by_band.items():
        band_rect = compute_band_rect(band)
        top = row_levels.index(level_by_band[band]) / len(row_levels)
        rects |= _split_cell(band_nodes, QRectF(band_rect.left(), top, band_rect.width(), 1 / len(row_levels)))
    return rects


def _arrange_by_hierarchy(nodes: Sequence[PacketNode]) -> RectsByPath:
    """Use one row per child of the root, and one cell per grandchild with its descendants."""
    children: dict[str | None, list[PacketNode]] = defaultdict(list)
    for node in nodes:
        children[node.parent_path].append(node)

    def list_subtree(node: PacketNode) -> list[PacketNode]:
        return [node, *(descendant for child in children[node.path] for descendant in list_subtree(child))]

    row_nodes = sorted(children[nodes[0].path], key=lambda node: _compute_band_area(node.band))
    height = 1 / (len(row_nodes) + _ROOT_ROW_HEIGHT)
    rects = {nodes[0].path: QRectF(0, 0, 1, _ROOT_ROW_HEIGHT * height)}
    for row_index, row_node in enumerate(row_nodes):
        heads = children[row_node.path] or [row_node]
        for index, head in enumerate(heads):
            cell = QRectF(index / len(heads), (row_index + _ROOT_ROW_HEIGHT) * height, 1 / len(heads), height)
            rects |= _split_cell(list_subtree(head), cell)
    return rects


def _split_cell(nodes: Sequence[PacketNode], rect: QRectF) -> RectsByPath:
    """Put the first node at the top of `rect`, and the others side by side below it."""
    head, *tail = nodes
    if not tail:
        return {head.path: rect}
    top, width = _HEAD_FRACTION * rect.height(), rect.width() / len(tail)
    return {head.path: QRectF(rect.left(), rect.top(), rect.width(), top)} | {
        node.path: QRectF(rect.left() + index * width, rect.top() + top, width, rect.height() - top)
        for index, node in enumerate(tail)
    }
