"""Thumbnails of the selection, or of every sample."""

from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr
from klgui.ui.formatting import DATA_REQUIRED_MESSAGE
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.canvas import create_tool_button
from klgui.ui.widgets.controls import create_hbox, create_vbox, create_wrapping_label
from klgui.ui.widgets.thumbnail_cache import ThumbnailCache
from klgui.ui.widgets.thumbnail_grid import ThumbnailGrid


class GalleryView(WorkspaceView):
    """Show thumbnails of a selection made in another view, or else of every sample."""

    def __init__(self, workspace: Workspace, thumbnails: ThumbnailCache) -> None:
        super().__init__(workspace)
        self.gallery, self.title_label = ThumbnailGrid(thumbnails), create_wrapping_label("heading")
        self.show_all_button = create_tool_button("select-off", tr("Clear the selection, and show every sample"), self)
        self.gallery.setToolTip(tr("Click a thumbnail to see its sample. Pale ones are excluded."))
        self.show_all_button.clicked.connect(self.selection.clear_selection)
        self.gallery.selection_changed.connect(lambda indices: self.selection.select_samples(indices, source_view=self))
        self.gallery.current_changed.connect(self.selection.set_current_index)
        self.gallery.set_empty_text(DATA_REQUIRED_MESSAGE)
        self._subset: tuple[IntArray | None, str] = (None, "")
        header = create_hbox((self.title_label, 1), self.show_all_button)
        create_vbox(header, (self.gallery, 1), parent=self, margin=4, spacing=2)
        selection_signals = self.selection.selection_changed, self.selection.current_changed
        self.connect_refresh(self._refresh_view, workspace.undo_state_changed, *selection_signals)

    def _refresh_view(self) -> None:
        data, selection = self.workspace.data, self.selection
        # A selection made in the gallery must not hide the other thumbnails.
        if selection.source_view is not self:
            is_subset = len(selection.sample_indices) > 1 or (len(selection.sample_indices) and selection.title)
            self._subset = (selection.sample_indices, selection.title or tr("selected")) if is_subset else (None, "")
        indices, title = self._subset
        if self.update_inputs("subset", data, indices):
            self.gallery.set_samples(data, indices)
        self.title_label.setText(
            tr("All samples") if indices is None else tr("{count:,} {title}", count=len(indices), title=title)
        )
        self.show_all_button.setEnabled(bool(len(selection.sample_indices)) or indices is not None)
        self.gallery.set_dimmed_mask(self.workspace.context.excluded if self.workspace.context else None)
        self.gallery.set_selection(selection.sample_indices)
        self.gallery.set_current_index(selection.current_loaded_index)
