"""The Sample mode of the Inspect page."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtGui import QAction

from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.views.sample import SampleView
from klgui.ui.widgets.controls import create_hbox, create_vbox
from klgui.ui.widgets.figures import FigureWidget

_PANEL_WIDTH = 320


class SampleModeView(WorkspaceView):
    """Show the current sample with its evidence map."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__(workspace)
        self.sample_view = SampleView(workspace, actions["relabel current"], actions["exclude current"])
        # The viewer leaves the sample view, whose remaining controls form the side panel.
        self.sample_view.setFixedWidth(_PANEL_WIDTH)
        create_hbox((self.sample_view.viewer, 1), create_vbox(self.sample_view, None), parent=self, margin=4)

    def get_figures(self) -> dict[str, FigureWidget]:
        return self.sample_view.get_figures()

    def get_view_state(self) -> dict[str, Any]:
        return self.sample_view.get_view_state()

    def restore_view_state(self, state: dict[str, Any]) -> None:
        self.sample_view.restore_view_state(state)
