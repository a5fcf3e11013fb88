"""A scatter plot that is linked to the workspace's selection."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from klgui.model.fitting.context import FitContext
from klgui.runtime.arrays import Array
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.color_options import build_target_mapping
from klgui.ui.widgets.color_mapping import CategoricalColors, ColorMapping
from klgui.ui.widgets.scatter_plot import ScatterPlot


class SampleScatterPlot(ScatterPlot):
    """Plot one point for each loaded sample, and keep the selection in sync with the other views."""

    def __init__(self, workspace: Workspace, describe_sample: Callable[[int], str] | None = None) -> None:
        super().__init__()
        self._workspace, self._sample_selection = workspace, workspace.selection
        self.set_name_provider(
            describe_sample or (lambda index: workspace.data.get_sample_name(index) if workspace.data else "")
        )
        self.selection_changed.connect(lambda indices: self._sample_selection.select_samples(indices, source_view=self))
        self.point_clicked.connect(self._sample_selection.set_current_index)
        self.step_requested.connect(self._sample_selection.move_current)
        self._sample_selection.selection_changed.connect(self._sync_selection)
        self._sample_selection.current_changed.connect(self._sync_selection)
        workspace.document_loaded.connect(self.clear_data)

    def show_samples(
        self,
        context: FitContext,
        x: Array,
        y: Array | None,
        titles: tuple[str, str],
        colors: ColorMapping | None = None,
    ) -> None:
        """Plot the samples, by default colored by target. Excluded ones keep their indices, but are not drawn."""
        if colors is None:
            colors = build_target_mapping(context.data)
        if not context.included.all():
            x = np.where(context.included, x, np.nan)
            if isinstance(colors, CategoricalColors):
                colors = replace(colors, visible_mask=context.included)
        self.set_points(x, y, colors, titles)
        self._sync_selection()

    def _sync_selection(self) -> None:
        if len(self._scene.points):
            # bincount sorts in linear time.
            self.set_selection(np.flatnonzero(np.bincount(self._sample_selection.sample_indices)))
            self.set_current_index(self._sample_selection.current_loaded_index)
