"""The plots of a regression: predicted against measured, the residuals and the coefficients."""

import numpy as np
from PySide6.QtCore import QLineF
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QStackedWidget

from klgui.core.selection.feature_selection import select_top_indices
from klgui.data.kinds import DataKind
from klgui.export.methods_section import format_setting_value
from klgui.model.evaluation.regression import RegressionEvaluation
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.features.display_names import list_feature_labels
from klgui.model.features.raw import RawFeatureSet
from klgui.model.fitting.pipeline import Pipeline
from klgui.runtime.arrays import FloatArray
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.formatting import describe_sample_source
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.views.sample_scatter import SampleScatterPlot
from klgui.ui.widgets.bar_chart import BarChart
from klgui.ui.widgets.color_mapping import CategoricalColors
from klgui.ui.widgets.controls import create_hbox, create_vbox, create_wrapping_label
from klgui.ui.widgets.drawing import create_pen
from klgui.ui.widgets.figures import FigureWidget
from klgui.ui.widgets.line_plot import LinePlot, PlotCurve, is_reversed_axis
from klgui.ui.widgets.plot import PlotTransform
from klgui.ui.widgets.scatter_scene import NewDataPoints

_BAR_COUNT = 8


class _ReferenceScatterPlot(SampleScatterPlot):
    """A scatter plot over the dashed line y = slope · x."""

    def __init__(self, workspace: Workspace, slope: float) -> None:
        super().__init__(workspace)
        self._slope = slope

    def paint_content(self, painter: QPainter, transform: PlotTransform) -> None:
        super().paint_content(painter, transform)
        painter.setPen(create_pen(QColor(theme.get_class_color(-1)), 1.2, True))
        painter.drawLine(QLineF(*(transform.map_to_pixel(x, self._slope * x) for x in transform.x_range)))


class RegressionView(WorkspaceView):
    """Plot the held-out predictions, with those of a new test set over them, and the model's coefficients."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.prediction_plot, self.residual_plot = (_ReferenceScatterPlot(workspace, slope) for slope in (1, 0))
        self.prediction_plot.setToolTip(tr("A perfect prediction lies on the line. Click or drag to select samples."))
        self.residual_plot.setToolTip(tr("Predicted minus measured. A curve or a trend is a systematic error."))
        self.coefficient_plot, self.coefficient_chart = LinePlot(), BarChart()
        self._coefficient_label, self._coefficient_stack = create_wrapping_label(), QStackedWidget()
        self._coefficient_stack.addWidget(self.coefficient_plot)
        self._coefficient_stack.addWidget(self.coefficient_chart)
        plots = create_hbox((self.prediction_plot, 1), (self.residual_plot, 1))
        create_vbox((plots, 3), self._coefficient_label, (self._coefficient_stack, 2), parent=self, margin=2)

    def get_figures(self) -> dict[str, FigureWidget]:
        is_curve = self._coefficient_stack.currentWidget() is self.coefficient_plot
        return {
            tr("Predicted against measured"): self.prediction_plot,
            tr("Residuals"): self.residual_plot,
            tr("Coefficients"): self.coefficient_plot if is_curve else self.coefficient_chart,
        }

    def show_results(
        self, evaluation: RegressionEvaluation | None, test_metrics: RegressionMetrics | None, empty_text: str
    ) -> None:
        """Plot the workspace's results. `empty_text` is shown without an `evaluation`."""
        if self.update_inputs("coefficients", self.workspace.pipeline):
            self._show_coefficients(self.workspace.pipeline)
        for plot in (self.prediction_plot, self.residual_plot):
            plot.set_empty_text(empty_text)
        if not self.update_inputs("points", evaluation, test_metrics):
            return
        for plot in (self.prediction_plot, self.residual_plot):
            plot.clear_data()
        if evaluation:
            self._show_evaluation(evaluation)
        if test_metrics and (result := self.workspace.new_data_result):
            data, indices = result.predictions.data, test_metrics.sample_indices
            for plot, y in ((self.prediction_plot, test_metrics.y_pred), (self.residual_plot, test_metrics.residuals)):
                points = NewDataPoints(test_metrics.y_true, y, np.full(len(indices), -1), np.zeros(len(indices), bool))
                plot.set_new_points(points, lambda row: data.get_sample_name(indices[row]))

    def _show_evaluation(self, evaluation: RegressionEvaluation) -> None:
        context, name = evaluation.context, evaluation.target_name
        measured = np.full(len(context.data), np.nan)
        measured[evaluation.sample_indices] = evaluation.y_true
        colors = CategoricalColors(
            np.zeros(len(measured), np.intp), (describe_sample_source(evaluation, as_title=True),)
        )
        x_title = tr("Measured {name}", name=name)
        titles = x_title, tr("Predicted {name}", name=name)
        self.prediction_plot.show_samples(context, measured, evaluation.predicted, titles, colors)
        titles = x_title, tr("Predicted − measured")
        self.residual_plot.show_samples(context, measured, evaluation.predicted - measured, titles, colors)

    def _show_coefficients(self, pipeline: Pipeline | None) -> None:
        self.coefficient_plot.clear_data()
        self.coefficient_chart.clear_data()
        if pipeline is None or (coefficients := pipeline.coefficients) is None:
            self._coefficient_label.setText("")
            return
        is_curve = pipeline.schema.kind is DataKind.SIGNALS and isinstance(
            pipeline.extractor.feature_set, RawFeatureSet
        )
        self._coefficient_stack.setCurrentWidget(self.coefficient_plot if is_curve else self.coefficient_chart)
        texts = [tr("Regression coefficients") if is_curve else tr("The largest coefficients, per standard deviation")]
        if not is_curve and not pipeline.recipe.standardize:
            texts = [tr("The largest coefficients")]
        if pipeline.recipe.pretreatment not in (None, "none"):
            texts.append(tr("after {step}", step=format_setting_value("pretreatment", pipeline.recipe.pretreatment)))
        if pipeline.recipe.regressor == "kernel":
            texts.append(tr("mean slopes of a non-linear model"))
        self._coefficient_label.setText(" · ".join(texts))
        (self._show_curves if is_curve else self._show_bars)(pipeline, coefficients)

    def _show_curves(self, pipeline: Pipeline, coefficients: FloatArray) -> None:
        schema, extractor = pipeline.schema, pipeline.extractor
        values = extractor.feature_set.synthesize_sample(extractor.feature_indices, coefficients)
        assert values is not None
        x = schema.get_positions(len(values))
        names = schema.channels or ("",) * values.shape[1]
        curves = [PlotCurve(x, values[:, index], name, index) for index, name in enumerate(names)]
        zero = PlotCurve(x[[0, -1]], np.zeros(2), class_code=-1, is_dashed=True)
        self.coefficient_plot.set_curves(
            [zero, *curves],
            (schema.unit or tr("Position"), tr("Coefficient")),
            is_reversed=is_reversed_axis(x, schema.unit),
        )

    def _show_bars(self, pipeline: Pipeline, coefficients: FloatArray) -> None:
        extractor, inverse_std = pipeline.extractor, pipeline.projection.inverse_std
        scaled = np.divide(coefficients, inverse_std, out=np.zeros_like(coefficients), where=inverse_std > 0)
        top_indices = select_top_indices(np.abs(scaled), _BAR_COUNT)
        names = list_feature_labels(extractor.feature_set, extractor.feature_indices[top_indices], pipeline.schema)
        self.coefficient_chart.figure_title = self._coefficient_label.text()
        self.coefficient_chart.set_bars(names, scaled[top_indices], signed=True)
