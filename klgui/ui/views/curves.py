"""Held-out accuracy against the number of features and of axes, and the ROC curve."""

import numpy as np

from klgui.model.evaluation import diagnostics
from klgui.model.evaluation.cross_validation import Evaluation
from klgui.runtime.messages import tr
from klgui.ui.formatting import describe_sample_source
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.controls import create_hbox, create_vbox, create_wrapping_label
from klgui.ui.widgets.figures import FigureWidget
from klgui.ui.widgets.line_plot import LinePlot, PlotCurve
from klgui.ui.widgets.plot import GuideLine

_CURVES = {
    "features": (diagnostics.compute_accuracy_by_features, tr("Features"), tr("Accuracy by features")),
    "axes": (diagnostics.compute_accuracy_by_axes, tr("Axes"), tr("Accuracy by axes")),
}
"""The function, the title of the x axis and the title of the figure, by topic."""


class CurvesView(WorkspaceView):
    """Plot held-out accuracy against the feature and axis counts, and the ROC curve of two classes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.accuracy_plots, self.roc_plot = {topic: LinePlot() for topic in _CURVES}, LinePlot()
        note = tr("Each point is held out, but the highest of them is optimistically biased.")
        plots = create_hbox(*self.accuracy_plots.values(), self.roc_plot)
        create_vbox((plots, 1), create_wrapping_label(text=note), parent=self, margin=2)
        self.connect_refresh(self._refresh_view, workspace.result_changed)

    def get_figures(self) -> dict[str, FigureWidget]:
        figures: dict[str, FigureWidget] = {_CURVES[topic][2]: plot for topic, plot in self.accuracy_plots.items()}
        return figures | {tr("ROC curve"): self.roc_plot}

    def _refresh_view(self) -> None:
        evaluation = self.workspace.evaluation
        self.roc_plot.setVisible(bool(evaluation and evaluation.roc))
        self.roc_plot.clear_data()
        if evaluation and evaluation.roc:
            false_positive_rates, true_positive_rates, area = evaluation.roc
            diagonal = PlotCurve(np.array([0, 1]), np.array([0, 1]), class_code=-1, is_dashed=True)
            positive_class = evaluation.classes[evaluation.y_true.max()]
            titles = (tr("False positive rate"), tr("True positive rate ({label})", label=positive_class))
            self.roc_plot.set_curves([PlotCurve(false_positive_rates, true_positive_rates), diagonal], titles, (0, 1.1))
            source = describe_sample_source(evaluation, as_title=True)
            self.roc_plot.set_caption(tr("{source}: area {area:.3f}", source=source, area=area))
        for topic in _CURVES:
            if self.update_inputs(topic, evaluation):
                self._request_curve(topic, evaluation)

    def _request_curve(self, topic: str, evaluation: Evaluation | None) -> None:
        plot, (compute_curve, x_title, _) = self.accuracy_plots[topic], _CURVES[topic]
        plot.clear_data()
        plot.set_empty_text(tr("Testing…") if evaluation else tr("No held-out result yet"))
        if evaluation is None:
            return

        def show_curve(curve: diagnostics.AccuracyCurve) -> None:
            line = PlotCurve(curve[0], 100 * curve[1], has_markers=True)
            plot.set_curves([line], (x_title, tr("Held-out balanced accuracy, %")), (0, 104), log_x=True)
            plot.set_guides([GuideLine(100 * evaluation.chance, tr("chance"), is_vertical=False)])

        self.submit_job(topic, lambda progress: compute_curve(evaluation, progress), show_curve, plot.set_empty_text)
