from itertools import product

import pytest
from PySide6.QtCore import Qt

from klgui.core.packets.nodes import PacketNode
from klgui.runtime.messages import tr
from klgui.ui.widgets.frequency_tiling import ScoredNode
from klgui.ui.widgets.packet_tree import PacketTreeWidget


def generate_nodes(band, depth, path="", parent=None):
    """Children are numbered from high frequencies to low."""
    yield ScoredNode(PacketNode(path, parent, f"node {path}", band), 0.5, 3 * (len(path) == 2), len(path) == 2)
    if len(path) < depth:
        halves = [(((low + high) / 2, high), (low, (low + high) / 2)) for low, high in band]
        for digit, child in enumerate(product(*halves)):
            yield from generate_nodes(child, depth, f"{path}{digit}", path)


@pytest.fixture
def tree_widget(show_widget):
    return show_widget(PacketTreeWidget(), 440, 220)


def test_rows_are_lazy_and_frequency_ordered(tree_widget):
    tree_widget.set_nodes(list(generate_nodes(((0, 0.5),) * 2, 6)), (0, 1), str)
    root = tree_widget.tree.topLevelItem(0)
    assert [root.child(i).text(0)[:6] for i in range(4)] == ["node 3", "node 2", "node 1", "node 0"]
    assert root.text(2) == "48" and root.child(0).childCount() == 0 and root.child(3).isExpanded()
    root.child(0).setExpanded(True)
    assert root.child(0).childCount() == 4


@pytest.mark.parametrize("ndim", [1, 2])
def test_shared_selection_survives_refresh(tree_widget, qtbot, drag_mouse, record_signal, ndim):
    nodes = {item.node.path: item for item in generate_nodes(((0, 0.5),) * ndim, 3)}
    tree_widget.set_nodes(list(nodes.values()), (0, 1), str)
    qtbot.wait(1)
    paths = record_signal(tree_widget.node_selected)
    drag_mouse(tree_widget.tiling_plot, tree_widget.tiling_plot.get_tile_rect(nodes["01"]).center())
    tree_widget.set_nodes(list(nodes.values()), (1, 0), str)
    assert tree_widget.get_current_path() == "01" and tree_widget.tree.currentItem().parent().isExpanded()
    qtbot.keyClick(tree_widget.tree, Qt.Key_Down)
    tree_widget.grab()
    assert paths == ["01", "00"]
    with qtbot.waitSignal(tree_widget.node_activated, check_params_cb=lambda path: path == "00"):
        qtbot.keyClick(tree_widget.tree, Qt.Key_Return)


def test_overlapping_bands_and_groups(tree_widget, qtbot):
    full_band, low_band = ((0, 0.5), (0, 0.5)), ((0, 0.1), (0, 0.1))
    nodes = [
        ScoredNode(PacketNode("", None, "group", full_band)),
        ScoredNode(PacketNode("n", "", "narrow", low_band), 0.2, 1, True),
        ScoredNode(PacketNode("w", "", "wide", full_band), 0.9, is_disabled=True),
    ]
    tree_widget.set_nodes(nodes, (0, 1), lambda band: f"to {band[0][1]}")
    qtbot.wait(1)
    tree_widget.grab()
    assert tree_widget.tree.topLevelItem(0).text(1) == "0.9"
    tiling = tree_widget.tiling_plot
    narrow, wide = map(tiling.get_tile_rect, nodes[1:])
    assert tiling.get_tooltip_at(narrow.center()).startswith("narrow\nto 0.1")
    assert "switched off" in tiling.get_tooltip_at(wide.center())
    assert (narrow & wide).height() < 0.01


def test_envelope_row_omits_parent_title(tree_widget):
    band = ((0, 0.5), (0, 0.5))
    title = tr("{pattern} in the strength of {source}", pattern="spots", source="edges")
    nodes = [PacketNode("", None, "edges", band), PacketNode("s", "", title, band)]
    tree_widget.set_nodes(list(map(ScoredNode, nodes)), (0, 1), str)
    assert tree_widget.tree.topLevelItem(0).child(0).text(0) == "spots in their strength"
