"""Tables of the loaded samples, and of the new data that the model was applied to."""

from collections.abc import Callable
from functools import partial

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.evaluation.checks import AnyEvaluation
from klgui.model.evaluation.cross_validation import Evaluation
from klgui.model.evaluation.prediction import Predictions
from klgui.model.evaluation.regression import RegressionEvaluation
from klgui.model.fitting.context import FitContext
from klgui.model.model import Model
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.messages import tr, tr_plural
from klgui.ui.formatting import get_class_label
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.array_table import ArrayColumn, ArrayTable
from klgui.ui.widgets.controls import create_button, create_hbox, create_vbox, create_wrapping_label

_MAX_AXIS_COUNT = 10


class LinkedSampleTable(ArrayTable):
    """Show one row for each loaded sample, and keep the selection in sync with the other views."""

    def __init__(self, workspace: Workspace, is_ranked: bool = False) -> None:
        """If `is_ranked`, the table opens at its top instead of at the current sample."""
        super().__init__()
        self._sample_selection, self._is_ranked = workspace.selection, is_ranked
        self.selection_changed.connect(self._select_in_display_order)
        self.current_changed.connect(self._sample_selection.set_current_index)
        self._sample_selection.selection_changed.connect(self.sync_selection)
        self._sample_selection.current_changed.connect(self.sync_selection)
        workspace.document_loaded.connect(lambda: self.set_columns([]))

    def sync_selection(self, scroll_to_current: bool = True) -> None:
        """Copy the workspace's selection and current sample, if the table is visible."""
        if self.model().rowCount() and self.isVisible():
            self.set_selection(self._sample_selection.sample_indices)
            self.set_current_index(self._sample_selection.current_loaded_index, scroll_to_current)

    def showEvent(self, event: object) -> None:
        self.sync_selection(scroll_to_current=not self._is_ranked)

    def _select_in_display_order(self, sample_indices: IntArray) -> None:
        order = self.get_display_order()
        self._sample_selection.select_samples(order[np.isin(order, sample_indices)], source_view=self)


def build_name_columns(data: Dataset, has_markers: bool = True) -> list[ArrayColumn]:
    """Build the Name column and, for labeled data, the Label column, with class markers if `has_markers`."""
    columns = [ArrayColumn(tr("Name"), np.arange(len(data)), data.get_sample_name)]
    if data.targets is not None:
        columns.append(ArrayColumn(data.target_name, data.targets))
    if data.class_target.names:
        columns.append(_build_class_column(tr("Label"), data, data.class_target.codes, has_markers))
    return columns


def _build_class_column(title: str, data: Dataset, codes: Array, has_markers: bool = True) -> ArrayColumn:
    return ArrayColumn(
        title, codes, lambda index: get_class_label(data, int(codes[index])), has_class_codes=has_markers
    )


def _build_confidence_column(confidence: FloatArray) -> ArrayColumn:
    tooltip = tr("The fuzzy membership of the predicted class. It is not a probability.")
    return ArrayColumn(tr("Confidence"), confidence, has_bars=True, tooltip=tooltip)


def _build_value_columns(predicted: FloatArray, data: Dataset) -> list[ArrayColumn]:
    columns = [ArrayColumn(tr("Predicted"), predicted)]
    if data.targets is not None:
        columns.append(ArrayColumn(tr("Residual"), predicted - data.targets, tooltip=tr("Predicted minus measured")))
    return columns


def _build_flag_column(title: str, mask: Array, tooltip: str) -> ArrayColumn:
    return ArrayColumn(title, mask.astype(int), lambda index: tr("yes") if mask[index] else "", tooltip=tooltip)


def _build_score_columns(names: list[str], scores: FloatArray) -> list[ArrayColumn]:
    tooltip = tr("The sample's position on this axis")
    return [ArrayColumn(name, scores[:, axis], tooltip=tooltip) for axis, name in enumerate(names[:_MAX_AXIS_COUNT])]


class SampleTableView(WorkspaceView):
    """Tabulate the loaded samples with their predictions, scores and metadata."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table, self._source_label = LinkedSampleTable(workspace), create_wrapping_label()
        self.table.setToolTip(tr("Every sample. Click a heading to sort, and right-click to exclude or relabel."))
        create_vbox(self._source_label, (self.table, 1), parent=self, margin=4)
        self.connect_refresh(self._refresh_view, workspace.result_changed, workspace.undo_state_changed)

    def _refresh_view(self) -> None:
        context, model, evaluation = self.workspace.context, self.workspace.model, self.workspace.any_evaluation
        if not self.update_inputs("rows", context, model, evaluation) or context is None:
            return

        def show_columns(columns: list[ArrayColumn]) -> None:
            self._source_label.setText(_describe_columns(model, evaluation is not None))
            self.table.set_columns(columns)
            self.table.sync_selection()

        task = partial(_build_sample_columns, context, model, evaluation)
        self.submit_job("rows", lambda _: task(), show_columns, self._show_error)

    def _show_error(self, reason: str) -> None:
        self._source_label.setText(reason)
        self.table.set_columns([])


def _build_sample_columns(
    context: FitContext, model: Model | None, evaluation: AnyEvaluation | None
) -> list[ArrayColumn]:
    """Build the columns. This needs a worker, since in-sample predictions are computed on first access."""
    data, columns = context.data, build_name_columns(context.data)
    if model and model.is_regression:
        values = evaluation.predicted if isinstance(evaluation, RegressionEvaluation) else model.in_sample_values
        columns += _build_value_columns(values, data)
    if model and model.has_classes:
        codes = evaluation.predicted_codes if isinstance(evaluation, Evaluation) else model.in_sample_codes
        confidence = evaluation.confidence if isinstance(evaluation, Evaluation) else model.in_sample_confidence
        columns += [_build_class_column(tr("Predicted"), model.data, codes), _build_confidence_column(confidence)]
    if isinstance(evaluation, Evaluation):
        columns.append(_build_flag_column(tr("Wrong"), evaluation.is_misclassified, tr("Misclassified when held out")))
    if not context.included.all():
        tooltip = tr("Takes no part in fitting or evaluation")
        columns.append(_build_flag_column(tr("Excluded"), ~context.included, tooltip))
    if model:
        scores = evaluation.scores if evaluation and model.uses_labels else model.scores
        columns += _build_score_columns(model.pipeline.axis_names, scores)
    return columns + [ArrayColumn(name, values) for name, values in data.annotations.items()]


def _describe_columns(model: Model | None, is_held_out: bool) -> str:
    if model is None or not model.is_supervised:
        return ""
    if not is_held_out and model.uses_labels:
        return tr("Fitted predictions and positions, which are optimistically biased.")
    if not is_held_out:
        return tr("Fitted predictions, which are optimistically biased.")
    return tr("Held-out predictions and positions.") if model.uses_labels else tr("Held-out predictions.")


class NewDataView(WorkspaceView):
    """Tabulate the predictions for the new data."""

    def __init__(self, workspace: Workspace, export_table: Callable[[], None]) -> None:
        super().__init__(workspace)
        self.table, self.summary_label = ArrayTable(), create_wrapping_label("")
        self.table.setToolTip(tr("The new samples with their predictions. Click one to see it."))
        self.table.selection_changed.connect(
            lambda: self.selection.set_current_index(self.table.get_current_index() or 0, is_new=True)
        )
        self.export_button = create_button(
            tr("Export…"), tr("Write this table as a spreadsheet"), export_table, "export-variant"
        )
        self.close_button = create_button(tr("Close"), tr("Take the new data off the screen"), workspace.clear_new_data)
        header = create_hbox((self.summary_label, 1), self.export_button, self.close_button)
        create_vbox(header, (self.table, 1), parent=self, margin=4)
        self.connect_refresh(self._refresh_view, workspace.new_data_changed, workspace.result_changed)
        self.connect_refresh(self._sync_current_index, self.selection.current_changed)
        self.connect_refresh(
            lambda: self.table.set_selection(self.selection.new_data_indices), self.selection.new_data_selected
        )

    def _refresh_view(self) -> None:
        new_result = self.workspace.new_data_result
        if new_result is None:
            self.table.set_columns([])
            return
        predictions = new_result.predictions
        data = predictions.data
        texts = [] if self.workspace.is_new_data_up_to_date else [tr("Out of date: predicted by an earlier model")]
        samples = tr_plural("{count:,} sample", "{count:,} samples", len(data))
        texts.append(tr("{samples} from {name}", samples=samples, name=data.path.name) if data.path else samples)
        if predictions.is_outlier is not None:
            texts.append(tr("{count:,} unlike any training sample", count=predictions.is_outlier.sum()))
        if predictions.is_out_of_range is not None:
            texts.append(tr("{count:,} outside the calibrated range", count=predictions.is_out_of_range.sum()))
        if data.skipped:
            files = tr_plural("{count:,} file", "{count:,} files", len(data.skipped))
            texts.append(tr("{files} skipped, such as {example}", files=files, example=": ".join(data.skipped[0])))
        if metrics := new_result.any_metrics:
            texts.append(tr("as a test set {metrics}", metrics=metrics.headline))
        summary = " · ".join(filter(None, [*texts, new_result.evaluation_error]))
        self.summary_label.setText(
            "\n".join(dict.fromkeys([summary, *data.notes, *(metrics.notes if metrics else ())]))
        )
        color_indices = self.workspace.get_class_color_indices(predictions.pipeline)
        self.table.set_columns(_build_new_data_columns(predictions, color_indices))

    def _sync_current_index(self) -> None:
        self.table.set_current_index(self.selection.current_index if self.selection.is_current_new else None)
        if not self.selection.is_current_new:
            self.table.set_selection(np.empty(0, np.intp))


def _build_new_data_columns(predictions: Predictions, color_indices: IntArray) -> list[ArrayColumn]:
    names, codes = predictions.pipeline.class_names, predictions.codes
    # The new data has its own class codes, which do not match the legend.
    columns = build_name_columns(predictions.data, has_markers=False)
    if codes is not None and predictions.confidence is not None:
        colors = color_indices[codes]
        columns.append(ArrayColumn(tr("Predicted"), colors, lambda index: names[codes[index]], has_class_codes=True))
        columns.append(_build_confidence_column(predictions.confidence))
    if predictions.values is not None and predictions.is_out_of_range is not None:
        tooltip = tr("The prediction is outside the range of the training targets")
        columns += _build_value_columns(predictions.values, predictions.data)
        columns.append(_build_flag_column(tr("Out of range"), predictions.is_out_of_range, tooltip))
    if predictions.is_outlier is not None and predictions.outlier_distances is not None:
        tooltip = tr("Unlike any training sample: distrust its prediction")
        columns.append(_build_flag_column(tr("Unusual"), predictions.is_outlier, tooltip))
        tooltip = tr(
            "From the training samples of the predicted class, as a multiple of the limit. Above 1 is unusual."
        )
        if codes is None:
            tooltip = tr("From the training samples, as a multiple of the limit. Above 1 is unusual.")
        columns.append(ArrayColumn(tr("Distance"), predictions.outlier_distances, tooltip=tooltip))
    return columns + _build_score_columns(predictions.pipeline.axis_names, predictions.scores)
