"""The selected node of the packet tree."""

from functools import partial

from klgui.model import explanation
from klgui.model.features.display_names import format_node_label
from klgui.model.model import Model
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.formatting import NODE_PATH_TOOLTIP
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.canvas import create_scroll_area
from klgui.ui.widgets.controls import create_vbox, create_wrapping_label
from klgui.ui.widgets.figures import FigureWidget
from klgui.ui.widgets.image_grid import ImageGrid, ImageGridItem

_MAX_CLASS_COUNT = 60


class NodeView(WorkspaceView):
    """Show the node's frequency band, and its response to the current sample and to each class."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.band_label, self.image_grid = create_wrapping_label(""), ImageGrid(min_cell_size=80)
        self.band_label.setToolTip(NODE_PATH_TOOLTIP)
        create_vbox(self.band_label, (create_scroll_area(self.image_grid), 1), parent=self, margin=4)
        self.connect_refresh(
            self._refresh_view, workspace.node_changed, workspace.result_changed, self.selection.current_changed
        )

    def get_figures(self) -> dict[str, FigureWidget]:
        return {tr("Subband response"): self.image_grid}

    def _refresh_view(self) -> None:
        model, path = self.workspace.model, self.workspace.selected_node_path
        index = self.selection.current_loaded_index
        if not self.update_feature_inputs("node", path, index):
            return
        node = next((node for node in model.feature_set.nodes if node.path == path), None) if model else None
        self.image_grid.clear_data()
        if model is None or node is None:
            self.band_label.setText("")
            self.image_grid.set_empty_text(tr("Click a node of the packet tree"))
            return
        name = f"[{node.path}] {format_node_label(node, model.pipeline.schema)}" if node.path else node.title
        self.band_label.setText(name)
        self.image_grid.set_empty_text(tr("Filtering…"))
        task = partial(_build_response_images, model, node.path, index)
        self.submit_job("node", task, self.image_grid.set_items, self.image_grid.set_empty_text)


def _build_response_images(model: Model, path: str, index: int | None, progress: Progress) -> list[ImageGridItem]:
    items = []
    if index is not None:
        response = explanation.compute_node_response(model.pipeline, model.data, index, path)
        items.append(ImageGridItem(tr("this sample"), response, None, bool(response.min() < 0)))
    for code in model.training_set.class_codes[:_MAX_CLASS_COUNT].tolist():
        response = explanation.compute_class_response(model, code, path, progress)
        items.append(ImageGridItem(model.data.class_target.names[code], response, code, bool(response.min() < 0)))
    return items
