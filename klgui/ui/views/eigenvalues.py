"""The eigenvalues, and the cutoff that sets how many axes are kept."""

from PySide6.QtWidgets import QToolButton

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.state.history import UndoState
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.controls import create_hbox, create_vbox, create_wrapping_label
from klgui.ui.widgets.eigenvalue_plot import EigenvaluePlot
from klgui.ui.widgets.figures import FigureWidget


class EigenvalueView(WorkspaceView):
    """Plot the eigenvalues, and let the user drag the cutoff or pick axes."""

    refreshes_while_hidden = True

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.plot, self._hint_label = EigenvaluePlot(), create_wrapping_label()
        self._drag_state: UndoState | None = None
        """The undo state of the drag in progress, which its next move replaces."""
        self.plot.setToolTip(tr("Drag the line, or use the arrow keys, to keep more or fewer axes"))
        self.plot.cutoff_moved.connect(self._move_cutoff)
        self.plot.cutoff_committed.connect(self._finish_drag)
        self.plot.axis_toggled.connect(self._toggle_axis)
        tooltip = tr("Keep any axes by clicking their bars. The accuracy may then be optimistically biased.")
        self.pick_axes_button = theme.set_plain_tooltip(QToolButton(), tooltip)
        self.pick_axes_button.setText(tr("Pick axes"))
        self.pick_axes_button.setCheckable(True)
        self.pick_axes_button.clicked.connect(self._set_manual_axes)
        title_label = theme.create_plain_label(tr("Eigenvalues"), "heading")
        heading = create_hbox(title_label, (self._hint_label, 1), self.pick_axes_button)
        create_vbox(heading, (self.plot, 1), parent=self, margin=4)
        self.connect_refresh(self._refresh_view, workspace.result_changed, workspace.undo_state_changed)

    def get_figures(self) -> dict[str, FigureWidget]:
        return {tr("Eigenvalues"): self.plot}

    def _refresh_view(self) -> None:
        pipeline, recipe = self.workspace.pipeline, self.workspace.recipe
        is_editable = self.workspace.model is not None
        self.plot.setEnabled(is_editable)
        self.pick_axes_button.setEnabled(is_editable)
        self.pick_axes_button.setChecked(bool(recipe.picked_axes))
        hint = tr("click the bars") if recipe.picked_axes else tr("drag the line")
        self._hint_label.setText(hint if is_editable else "")
        if pipeline is None:
            self.update_inputs("eigenvalues")
            self.plot.clear_data()
            return
        cutoff = min(recipe.dimensions or max(pipeline.projection.axis_numbers), len(pipeline.eigenvalues))
        if self.update_inputs("eigenvalues", pipeline.eigenvalues):
            self.plot.set_eigenvalues(pipeline.eigenvalues, cutoff)
        self.plot.set_cutoff(cutoff)
        self.plot.set_picked_axes([number - 1 for number in recipe.picked_axes] if recipe.picked_axes else None)

    def _move_cutoff(self, count: int) -> None:
        previous_state = self.workspace.undo_state
        self.workspace.update_settings(tr("Move the cut"), previous_state is self._drag_state, dimensions=count)
        if self.workspace.undo_state is not previous_state:
            self._drag_state = self.workspace.undo_state

    def _finish_drag(self) -> None:
        self._drag_state = None

    def _set_manual_axes(self, is_manual: bool) -> None:
        if is_manual and (pipeline := self.workspace.pipeline):
            self.workspace.apply_manual_selection(tr("Pick axes"), picked_axes=pipeline.projection.axis_numbers)
        else:
            self.workspace.update_settings(tr("Return to the cut"), picked_axes=None)

    def _toggle_axis(self, axis: int) -> None:
        if model := self.workspace.model:
            picked = set(self.workspace.recipe.picked_axes or model.pipeline.projection.axis_numbers) ^ {axis + 1}
            self.workspace.apply_manual_selection(tr("Pick axes"), picked_axes=tuple(sorted(picked)))
