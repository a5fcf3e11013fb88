"""The projection, the packet tree and the eigenvalues of a model of local statistics."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import cycle

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter

from klgui.core.local.filters import LocalFeature, list_local_nodes
from klgui.data.schema import InputSchema
from klgui.model.features.naming import format_band
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr
from klgui.ui.widgets.color_mapping import ColorMapping
from klgui.ui.widgets.eigenvalue_plot import EigenvaluePlot
from klgui.ui.widgets.figures import FigureWidget
from klgui.ui.widgets.frequency_tiling import ScoredNode
from klgui.ui.widgets.packet_tree import PacketTreeWidget
from klgui.ui.widgets.scatter_plot import ScatterPlot


class ExplanationPanel(QSplitter):
    """Three read-only views, one above the other."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Vertical)
        self.scatter_plot, self.packet_tree, self.eigenvalue_plot = ScatterPlot(), PacketTreeWidget(), EigenvaluePlot()
        self.scatter_plot.set_tool("pan")
        self.packet_tree.tiling_plot.hide()  # the bands of the local filters overlap
        self.eigenvalue_plot.setEnabled(False)
        for widget in (self.scatter_plot, self.packet_tree, self.eigenvalue_plot):
            self.addWidget(widget)
        self.setSizes([420, 320, 260])

    def set_projection(self, scores: FloatArray, colors: ColorMapping | None = None) -> None:
        """Plot the first two axes of the (n, axes) `scores`."""
        y = scores[:, 1] if scores.shape[1] > 1 else None
        self.scatter_plot.set_points(scores[:, 0], y, colors, ("KL1", "KL2"))

    def set_feature_scores(self, features: Sequence[LocalFeature], scores: FloatArray, schema: InputSchema) -> None:
        """Give each node the best of its features' `scores`, which are indexed as in `LocalStatistics`."""
        scores_by_path = defaultdict(list)
        for feature, score in zip(cycle(features), scores.tolist(), strict=False):
            scores_by_path[feature.node_path].append(score)
        nodes = [
            ScoredNode(node, max(values), len(values), True)
            if (values := scores_by_path[node.path])
            else ScoredNode(node)
            for node in list_local_nodes(features)
        ]
        self.packet_tree.set_nodes(nodes, (0, float(scores.max())), partial(format_band, schema=schema))

    def set_eigenvalues(self, eigenvalues: FloatArray, kept_count: int) -> None:
        """Show the eigenvalues, of which the model uses the first `kept_count`."""
        self.eigenvalue_plot.set_eigenvalues(eigenvalues, kept_count)

    def clear_data(self) -> None:
        """Remove the model."""
        for widget in (self.scatter_plot, self.packet_tree, self.eigenvalue_plot):
            widget.clear_data()

    def get_figures(self) -> dict[str, FigureWidget]:
        """Return the exportable plots by title."""
        return {tr("Local projection"): self.scatter_plot, tr("Local eigenvalues"): self.eigenvalue_plot}
