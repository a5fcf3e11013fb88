"""The banner above the views."""

from collections.abc import Mapping

from PySide6.QtGui import QAction

from klgui.runtime.messages import get_message_code, tr
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.controls import create_button, create_hbox, create_wrapping_label


class NoticeBanner(WorkspaceView):
    """Show why the analysis stopped and whether the result is out of date, or else the workspace's notice."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__(workspace)
        self.message_label = create_wrapping_label("warning")
        self.resume_button = create_button(tr("Resume"), tr("Go on with the current settings"), workspace.resume_jobs)
        self.undo_button = create_button(tr("Undo"), tr("Return to the settings before"), actions["undo"].trigger)
        self.prepare_button = create_button(
            tr("Prepare…"), tr("Change how the data is read and prepared"), actions["prepare"].trigger
        )
        self.dismiss_button = create_button(tr("OK"), tr("Hide this message"), workspace.set_notice)
        buttons = self.resume_button, self.undo_button, self.prepare_button, self.dismiss_button
        create_hbox((self.message_label, 1), *buttons, parent=self, margin=6)
        workspace.status_changed.connect(self._refresh_view)
        workspace.undo_state_changed.connect(self._refresh_view)
        self._refresh_view()

    def _refresh_view(self) -> None:
        workspace, reason = self.workspace, self.workspace.stop_reason
        is_cancelled, text = get_message_code(reason) == "cancelled", reason or workspace.notice
        if reason and workspace.result is not None and not workspace.is_up_to_date:
            text = tr("{reason} The result on screen is out of date.", reason=reason)
        self.message_label.setText(text)
        self.resume_button.setVisible(is_cancelled)
        self.undo_button.setVisible(bool(reason and workspace.undo_stack and workspace.undo_stack.get_action_title(-1)))
        self.prepare_button.setVisible(bool(reason) and not is_cancelled and workspace.result is None)
        self.dismiss_button.setVisible(not reason)
        self.setVisible(bool(text))
