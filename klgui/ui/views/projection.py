"""The scatter of the projected samples."""

from functools import partial
from typing import Any

import numpy as np
from PySide6.QtWidgets import QButtonGroup

from klgui.core.classifiers.decision_rules import THRESHOLD_METHODS
from klgui.model import explanation
from klgui.model.evaluation import diagnostics
from klgui.model.evaluation.checks import AnyEvaluation
from klgui.model.evaluation.cross_validation import Evaluation
from klgui.model.evaluation.metrics import format_percent
from klgui.model.fitting.pipeline import Pipeline
from klgui.model.model import Model
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.formatting import format_target_value, get_class_label
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.views.color_options import build_color_mapping, is_color_precomputed, list_color_options
from klgui.ui.views.sample_scatter import SampleScatterPlot
from klgui.ui.widgets.canvas import create_tool_button
from klgui.ui.widgets.color_mapping import ColorMapping
from klgui.ui.widgets.controls import ValueComboBox, create_hbox, create_vbox
from klgui.ui.widgets.drawing import format_number
from klgui.ui.widgets.figures import FigureWidget
from klgui.ui.widgets.plot import GuideLine
from klgui.ui.widgets.scatter_scene import NewDataPoints
from klgui.ui.widgets.thumbnail_cache import ThumbnailCache

# These values, and the keys of `_LAYERS` and of `ProjectionView.combos`, are part of the saved format.
_DISTRIBUTIONS, _RESIDUAL = -1, -2
_HELD_OUT, _FITTED = "held-out", "fitted"
_MAX_AXIS_COUNT = 500
_POSITIONS_TOOLTIP = tr(
    "Held-out positions come from models that had not seen the sample. Fitted ones are optimistically biased."
)
_TOOLS = {
    "lasso": ("lasso", tr("Drag to select with a lasso. Shift adds.")),
    "rectangle": ("selection-drag", tr("Drag to select a rectangle. Shift adds.")),
    "pan": ("hand-back-right-outline", tr("Drag to move the view. The wheel zooms, and Home shows everything.")),
}
_LAYERS = {
    "ellipses": ("ellipse-outline", tr("Show each class's ellipse")),
    "thumbnails": ("image-multiple-outline", tr("Show samples as thumbnails")),
    "errors": ("close-circle-outline", tr("Mark the samples that were misclassified when held out")),
}


class ProjectionView(WorkspaceView):
    """Plot the held-out or fitted scores of the samples, and new data over them."""

    def __init__(self, workspace: Workspace, thumbnails: ThumbnailCache) -> None:
        super().__init__(workspace)
        self.scatter, self._thumbnails = SampleScatterPlot(workspace, self._describe_sample), thumbnails
        self._caption_text = self._error_text = ""
        self._is_plotted = False
        self._held_out_eigenvalues: FloatArray | None = None
        """While held-out points are plotted: the eigenvalues of their model."""
        self.combos = {
            "across": ValueComboBox(tr("The horizontal axis"), self._refresh_view, 4),
            "up": ValueComboBox(tr("The vertical axis"), self._refresh_view, 9),
            "colour": ValueComboBox(tr("What the colours show"), self._refresh_view, 9),
            "positions": ValueComboBox(_POSITIONS_TOOLTIP, self._refresh_view),
        }
        self.tool_buttons = {name: create_tool_button(*entry, self, True) for name, entry in _TOOLS.items()}
        self.layer_buttons = {name: create_tool_button(*entry, self, True) for name, entry in _LAYERS.items()}
        tool_group = QButtonGroup(self)
        for name, button in self.tool_buttons.items():
            tool_group.addButton(button)
            button.clicked.connect(lambda _, name=name: self.scatter.set_tool(name))
        self.tool_buttons["lasso"].setChecked(True)
        for button in self.layer_buttons.values():
            button.toggled.connect(self._show_layers)
        thumbnails.thumbnails_loaded.connect(self._show_thumbnails)
        self.scatter.new_point_clicked.connect(lambda index: self.selection.set_current_index(index, is_new=True))
        buttons = *self.layer_buttons.values(), None, *self.tool_buttons.values()
        controls = create_hbox(*self.combos.values(), None, *buttons, spacing=3)
        create_vbox(controls, (self.scatter, 1), parent=self, margin=4)
        signals = workspace.result_changed, workspace.new_data_changed, workspace.status_changed
        self.connect_refresh(self._refresh_view, *signals)

    def get_figures(self) -> dict[str, FigureWidget]:
        return {tr("Projection"): self.scatter}

    def plot_synchronously(self) -> None:
        """Plot without a worker, for an export that cannot wait for the color mapping."""
        self.flush_refreshes()
        if (model := self.workspace.model) and not self._is_plotted:
            self.update_inputs("points")
            self._update_points(model, is_synchronous=True)

    def get_view_state(self) -> dict[str, Any]:
        values = {name: combo.preferred_value for name, combo in self.combos.items()}
        return values | {name: button.isChecked() for name, button in self.layer_buttons.items()}

    def restore_view_state(self, state: dict[str, Any]) -> None:
        for name, combo in self.combos.items():
            combo.preferred_value = state.get(name)
        for name, button in self.layer_buttons.items():
            button.setChecked(bool(state.get(name)))

    @property
    def _plotted_evaluation(self) -> AnyEvaluation | None:
        """The evaluation whose positions are plotted."""
        return self.workspace.any_evaluation if self.combos["positions"].current_value == _HELD_OUT else None

    def _refresh_view(self) -> None:
        model = self.workspace.model
        self._update_controls()
        if model is None:
            self._show_no_samples()
        elif not self._should_keep_points(model):
            self._update_points(model)
            if self._is_plotted:  # otherwise the caption must still describe the previous points
                self._caption_text = self._get_caption(model)
        self._show_caption()
        self._show_new_points()

    def _show_caption(self) -> None:
        workspace = self.workspace
        is_outdated = workspace.model is not None and workspace.stop_reason and not workspace.is_up_to_date
        texts = (tr("Out of date") if is_outdated else "", self._caption_text, self._error_text)
        self.scatter.set_caption(" · ".join(filter(None, texts)))

    def _show_error(self, reason: str) -> None:
        self._error_text = reason
        self._show_caption()

    def _show_no_samples(self) -> None:
        workspace, is_distribution = self.workspace, self.combos["up"].current_value == _DISTRIBUTIONS
        self._caption_text, self._error_text, self._held_out_eigenvalues = "", "", None
        if self.update_inputs("points", is_distribution):
            self.scatter.set_points(np.empty(0), None if is_distribution else np.empty(0))
            self.scatter.set_guides([])
        if workspace.context is None:
            self.scatter.set_empty_text(tr("Choose Apply to new data to see samples on these axes"))
        else:
            self.scatter.set_empty_text(tr("Nothing to plot") if workspace.stop_reason else tr("Working…"))

    def _update_controls(self) -> None:
        pipeline, model = self.workspace.pipeline, self.workspace.model
        axes = dict(enumerate(pipeline.axis_names[:_MAX_AXIS_COUNT])) if pipeline else {}
        y_options: dict[int, str] = (axes if len(axes) > 1 else {}) | {_DISTRIBUTIONS: tr("distributions")}
        if model:
            y_options[_RESIDUAL] = tr("remaining variance")
        x_axis, y_axis = explanation.choose_plot_axes(model) if model else (0, 1)
        self.combos["across"].set_options(axes, x_axis)
        self.combos["up"].set_options(y_options, y_axis)
        self.combos["colour"].set_options(list_color_options(model.data, model.is_supervised) if model else {})
        positions: dict[str, str] = {_HELD_OUT: tr("Held out"), _FITTED: tr("Fitted")}
        is_supervised = bool(model and model.uses_labels)
        self.combos["positions"].set_options(positions if is_supervised else {})
        self.combos["positions"].setVisible(is_supervised)
        self.combos["colour"].setVisible(model is not None)
        self.layer_buttons["errors"].setEnabled(self.workspace.evaluation is not None)
        has_y_axis = self.combos["up"].current_value != _DISTRIBUTIONS
        self.layer_buttons["ellipses"].setEnabled(model is not None and has_y_axis)
        for name in ("ellipses", "errors"):
            self.layer_buttons[name].setVisible(not self.workspace.is_regression)
        self.layer_buttons["thumbnails"].setEnabled(model is not None)

    def _should_keep_points(self, model: Model) -> bool:
        """Return whether only the cutoff changed, so that the held-out points can stay until the new ones arrive."""
        workspace = self.workspace
        is_evaluating = not (workspace.is_result_final or workspace.stop_reason or workspace.any_evaluation)
        has_same_axes = self._held_out_eigenvalues is model.eigenvalues
        return is_evaluating and has_same_axes and self.combos["positions"].current_value == _HELD_OUT

    def _get_caption(self, model: Model) -> str:
        result = self.workspace.result
        if not model.uses_labels or result is None:
            return tr("Unsupervised: no label shaped these positions") if model.is_supervised else ""
        if self._plotted_evaluation:
            return tr("Held-out positions")
        if self.combos["positions"].current_value == _FITTED:
            return tr("Fitted positions: optimistically biased")
        if result.evaluation_error or self.workspace.stop_reason:
            return tr("Fitted positions: optimistically biased, and there are no held-out ones")
        return tr("Fitted positions: optimistically biased. Held-out ones are being computed…")

    def _update_points(self, model: Model, is_synchronous: bool = False) -> None:
        held_out, evaluation = self._plotted_evaluation, self.workspace.any_evaluation
        x_axis, y_axis, color_option = (self.combos[name].current_value for name in ("across", "up", "colour"))
        if not self.update_inputs("points", model, held_out, evaluation, x_axis, y_axis, color_option):
            return
        self._error_text = ""
        plot = partial(self._plot_points, model, held_out, self.workspace.evaluation, x_axis, y_axis)
        self._is_plotted = False
        build_colors = partial(build_color_mapping, color_option, model, evaluation)
        if is_synchronous or is_color_precomputed(color_option, evaluation):
            plot(build_colors())
        else:
            self.submit_job("points", lambda _: build_colors(), plot, self._show_error)

    def _plot_points(
        self,
        model: Model,
        held_out: AnyEvaluation | None,
        evaluation: Evaluation | None,
        x_axis: int,
        y_axis: int,
        colors: ColorMapping,
    ) -> None:
        scores = held_out.scores if held_out else model.scores
        self._held_out_eigenvalues = model.eigenvalues if held_out else None
        self._is_plotted, self._caption_text = True, self._get_caption(model)
        self._show_caption()

        def show_points(y: Array | None, title: str) -> None:
            titles = (_format_axis_title(model.pipeline, x_axis), title)
            self.scatter.show_samples(model.context, scores[:, x_axis], y, titles, colors)
            guides = _build_threshold_guides(model, evaluation) if x_axis == 0 else []
            self.scatter.set_guides(guides, tr("Thresholds"))
            self._show_layers()

        def compute_residual(progress: Progress) -> FloatArray:
            if held_out:
                return diagnostics.compute_heldout_residual_component(held_out, progress)
            return diagnostics.compute_residual_component(model, progress)

        if y_axis >= 0:
            show_points(scores[:, y_axis], _format_axis_title(model.pipeline, y_axis))
            return
        show_points(None, "")
        if y_axis == _RESIDUAL:
            title = tr("Largest remaining variance (not a K-L axis)")
            self.submit_job("points", compute_residual, lambda y: show_points(y, title), self._show_error)

    def _show_thumbnails(self) -> None:
        if self.layer_buttons["thumbnails"].isChecked():
            self.scatter.request_repaint()

    def _show_layers(self) -> None:
        evaluation = self.workspace.evaluation
        is_checked = {name: button.isChecked() for name, button in self.layer_buttons.items()}
        self.scatter.set_ellipses_visible(is_checked["ellipses"])
        self.scatter.set_thumbnail_provider(self._thumbnails.request_thumbnail if is_checked["thumbnails"] else None)
        self.scatter.set_marked_points(evaluation.is_misclassified if evaluation and is_checked["errors"] else None)

    def _show_new_points(self) -> None:
        new_result = self.workspace.new_data_result
        predictions = new_result.predictions if new_result and self.workspace.is_new_data_up_to_date else None
        x_axis, y_axis = self.combos["across"].current_value, self.combos["up"].current_value
        if not self.update_inputs("new points", predictions, x_axis, y_axis):
            return
        if predictions is None or y_axis == _RESIDUAL:
            self.scatter.set_new_points(None)
            return
        model, count = self.workspace.model, len(predictions.scores)
        codes = np.full(count, -1) if predictions.codes is None else predictions.codes
        if model and predictions.codes is not None:
            codes = model.training_set.class_codes[predictions.codes]
        is_outlier = np.zeros(count, dtype=bool) if predictions.is_outlier is None else predictions.is_outlier
        if model is None:
            y_title = _format_axis_title(predictions.pipeline, y_axis) if y_axis >= 0 else ""
            self.scatter.set_axis_titles(_format_axis_title(predictions.pipeline, x_axis), y_title)
        y = predictions.scores[:, y_axis] if y_axis >= 0 else None
        points = NewDataPoints(predictions.scores[:, x_axis], y, codes, is_outlier, predictions.pipeline.class_names)
        template = tr("{name} (new)")
        self.scatter.set_new_points(points, lambda index: template.format(name=predictions.data.get_sample_name(index)))

    def _describe_sample(self, index: int) -> str:
        if (data := self.workspace.data) is None:
            return ""
        name, target = data.get_sample_name(index), data.class_target
        if data.targets is not None:
            return f"{name} · {format_target_value(data, index)}"
        return f"{name} · {get_class_label(data, int(target.codes[index]))}" if target.names else name


def _format_axis_title(pipeline: Pipeline, axis: int) -> str:
    return f"{pipeline.axis_names[axis]} ({format_percent(float(pipeline.projection.eigenvalue_fractions[axis]))})"


def _build_threshold_guides(model: Model, evaluation: Evaluation | None) -> list[GuideLine]:
    if not model.thresholds:
        return []
    errors = evaluation.threshold_errors if evaluation else {}
    # Rounded relative to the scores, so that a threshold at their mean reads 0 and not 1e-16.
    decimals, guides = 3 - int(np.floor(np.log10(np.ptp(model.scores[:, 0]) or 1))), []
    for name, value in model.thresholds.items():
        label = f"{THRESHOLD_METHODS[name].title}: {format_number(round(value, decimals) + 0.0)}"
        note = tr("{error:.1%} held-out error", error=errors[name]) if name in errors else ""
        guides.append(GuideLine(value, label, note=note))
    return guides
