"""The decomposition tree beside its frequency tiling."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import inf

from PySide6.QtCore import QPoint, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QFrame, QHeaderView, QSplitter, QTreeWidget, QTreeWidgetItem, QWidget

from klgui.core.packets.nodes import FrequencyBand
from klgui.runtime.messages import Message, tr
from klgui.ui import theme
from klgui.ui.widgets.drawing import ALIGN_RIGHT, create_pen, format_number
from klgui.ui.widgets.frequency_tiling import FrequencyTilingPlot, ScoredNode

PATH_ROLE = Qt.ItemDataRole.UserRole
HEADER_TOOLTIPS: dict[str, str] = {
    tr("Subband"): tr("Each node of the tree is a frequency band. A filled square marks those of the basis."),
    tr("Score"): tr("How well the band separates the training classes. In grey: the best of those below it."),
    tr("Kept"): tr("The number of features that it and those below it contribute"),
}


class PacketTreeWidget(QSplitter):
    """Rows are created when their parent is first expanded, so the cost does not depend on the depth of the tree."""

    node_selected = Signal(str)
    node_activated = Signal(str)
    """A double click or Enter."""
    menu_requested = Signal(str, QPoint)
    """The path, and a position on the screen."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._nodes: dict[str, ScoredNode] = {}
        self._children: dict[str | None, list[ScoredNode]] = {}
        self._rows: dict[str, QTreeWidgetItem] = {}
        self._score_range = (0.0, 1.0)
        self._format_band: Callable[[FrequencyBand], str] = str
        self._is_updating = False
        self.tree, self.tiling_plot = _create_tree(self), FrequencyTilingPlot(self)
        self.setChildrenCollapsible(False)
        self.setSizes([620, 380])
        self.tree.itemExpanded.connect(self._populate_row)
        self.tree.currentItemChanged.connect(self._handle_row_change)
        self.tree.itemActivated.connect(self._activate_row)
        self.tree.customContextMenuRequested.connect(self._request_menu)
        self.tiling_plot.node_clicked.connect(self._handle_tile_click)
        self.tiling_plot.node_activated.connect(self.node_activated)
        self.tiling_plot.menu_requested.connect(self.menu_requested)
        self.set_empty_text(tr("The decomposition appears after a fit"))
        self.clear_data()

    def set_nodes(
        self, nodes: Sequence[ScoredNode], score_range: tuple[float, float], format_band: Callable[[FrequencyBand], str]
    ) -> None:
        """Show a tree, keeping the expanded rows and the current row.

        `score_range` holds the scores at the dark and the bright end of the colormap.
        """
        current_path, scroll_value = self.get_current_path(), self.tree.verticalScrollBar().value()
        expanded_paths = [path for path, row in self._rows.items() if row.isExpanded()]
        previous_paths = set(self._rows)
        self._nodes = {item.node.path: item for item in nodes}
        self._score_range, self._format_band = score_range, format_band
        self._children = defaultdict(list)
        for item in nodes:
            self._children[item.node.parent_path if item.node.parent_path in self._nodes else None].append(item)
        with QSignalBlocker(self.tree):
            self.tree.clear()
            self._rows = {}
            self._add_rows(self.tree.invisibleRootItem(), None)
            if len(self._rows) == 1 and set(self._rows) - previous_paths:
                expanded_paths += self._list_initially_expanded()
            for path in expanded_paths:
                if row := self._get_or_create_row(path):
                    self._populate_row(row)
                    row.setExpanded(True)
        self.tiling_plot.set_nodes(nodes, score_range, format_band)
        self.tree.setVisible(bool(nodes))
        self.tree.setAutoScroll(False)  # scrolling to a row would expand its ancestors
        self.set_current_path(current_path)
        self.tree.setAutoScroll(True)
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(scroll_value)

    def clear_data(self) -> None:
        """Remove the nodes."""
        self.set_nodes((), (0, 1), str)

    def set_empty_text(self, text: str) -> None:
        """Set the placeholder text."""
        self.tiling_plot.set_empty_text(text)

    def get_current_path(self) -> str | None:
        """Return the path of the current node, or None."""
        row = self.tree.currentItem()
        return str(row.data(0, PATH_ROLE)) if row else None

    def set_current_path(self, path: str | None) -> None:
        """Set the current node without emitting a signal."""
        row = None if path is None else self._get_or_create_row(path)
        self._is_updating = True
        self.tree.setCurrentItem(row)  # type: ignore[arg-type]
        self._is_updating = False
        self.tiling_plot.set_current_node(self._nodes[path] if row and path is not None else None)

    def _get_or_create_row(self, path: str) -> QTreeWidgetItem | None:
        """Return the row of `path`, creating it and its ancestors if necessary, or None for an unknown path."""
        is_missing = path in self._nodes and path not in self._rows
        if is_missing and (parent := self._get_or_create_row(self._nodes[path].node.parent_path or "")):
            self._populate_row(parent)
        return self._rows.get(path)

    def _populate_row(self, row: QTreeWidgetItem) -> None:
        if not row.childCount():
            self._add_rows(row, row.data(0, PATH_ROLE))

    def _add_rows(self, parent: QTreeWidgetItem, path: str | None) -> None:
        children = self._children.get(path, [])
        for item in sorted(children, key=lambda item: (sum(map(sum, item.node.band)), item.node.band)):
            self._rows[item.node.path] = row = self._create_row(item)
            parent.addChild(row)

    def _list_initially_expanded(self) -> list[str]:
        """Return the paths of the root and of the child whose subtree has the highest score."""
        root = self._children[None][0].node.path
        best_child = max(self._children.get(root, ()), key=self._find_max_subtree_score, default=None)
        return [root] if best_child is None else [root, best_child.node.path]

    def _count_subtree_features(self, item: ScoredNode) -> int:
        return item.feature_count + sum(map(self._count_subtree_features, self._children.get(item.node.path, ())))

    def _find_max_subtree_score(self, item: ScoredNode) -> float:
        child_scores = map(self._find_max_subtree_score, self._children.get(item.node.path, ()))
        return max([item.score if item.has_score else -inf, *child_scores])

    def _format_title(self, item: ScoredNode) -> str:
        """Return the title of a row, omitting what its parent's row already states."""
        node = item.node
        parent = self._nodes[node.parent_path].node if node.parent_path in self._nodes else None
        if parent is None:
            return node.title
        if parent.band != node.band:
            return item.label or f"{node.title}, {self._format_band(node.band)}"
        # The title of a filter applied to an envelope names that envelope's source in a parameter.
        parameters = node.title.parameters if isinstance(node.title, Message) else {}
        if "pattern" in parameters and parameters.get("source") == parent.title:
            return tr("{pattern} in their strength", pattern=parameters["pattern"])
        return item.label or node.title

    def _create_row(self, item: ScoredNode) -> QTreeWidgetItem:
        feature_count = self._count_subtree_features(item)
        score = item.score if item.has_score else self._find_max_subtree_score(item)
        score_text = format_number(score) if score > -inf else ""
        count_text = f"{feature_count:,}" if feature_count else ""
        row = QTreeWidgetItem([self._format_title(item), score_text, count_text])
        if not item.has_score:
            row.setForeground(1, QColor(theme.NEUTRAL_COLOR))
        row.setData(0, PATH_ROLE, item.node.path)
        if item.has_score or item.is_in_basis:
            row.setIcon(0, _create_swatch_icon(item.get_color(self._score_range), item.is_active))
        font = self.tree.font()
        font.setStrikeOut(item.is_disabled)
        row.setFont(0, font)
        for column in range(len(HEADER_TOOLTIPS)):
            row.setToolTip(column, theme.escape_tooltip(item.format_tooltip(self._format_band)))
        row.setTextAlignment(1, ALIGN_RIGHT)
        row.setTextAlignment(2, ALIGN_RIGHT)
        if item.node.path in self._children:
            row.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        return row

    def _handle_row_change(self, row: QTreeWidgetItem | None) -> None:
        if row and not self._is_updating:
            self.tiling_plot.set_current_node(self._nodes[row.data(0, PATH_ROLE)])
            self.node_selected.emit(row.data(0, PATH_ROLE))

    def _handle_tile_click(self, path: str) -> None:
        self.set_current_path(path)
        self.node_selected.emit(path)

    def _activate_row(self, row: QTreeWidgetItem) -> None:
        self.node_activated.emit(row.data(0, PATH_ROLE))

    def _request_menu(self, position: QPoint) -> None:
        if (path := self.get_current_path()) is not None:
            self.menu_requested.emit(path, self.tree.viewport().mapToGlobal(position))


def _create_tree(parent: QWidget) -> QTreeWidget:
    tree = QTreeWidget(parent)
    tree.setAccessibleName(tr("Decomposition tree"))
    tree.setToolTip(tr("Click a node to see it. A double click splits, merges or switches it."))
    tree.setIconSize(QSize(12, 12))
    tree.setHeaderLabels(list(HEADER_TOOLTIPS))
    tree.setFrameShape(QFrame.Shape.NoFrame)
    tree.setUniformRowHeights(True)
    tree.setIndentation(10)
    tree.setExpandsOnDoubleClick(False)
    tree.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
    tree.header().setStretchLastSection(False)
    for column, tooltip in enumerate(HEADER_TOOLTIPS.values()):
        tree.headerItem().setToolTip(column, tooltip)
        modes = QHeaderView.ResizeMode
        tree.header().setSectionResizeMode(column, modes.ResizeToContents if column else modes.Stretch)
    return tree


def _create_swatch_icon(color: QColor, is_filled: bool) -> QIcon:
    pixmap = QPixmap(32, 32)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(create_pen(color, 4))
        painter.setBrush(color if is_filled else Qt.GlobalColor.transparent)
        painter.drawRoundedRect(6, 6, 20, 20, 3, 3)
    return QIcon(pixmap)
