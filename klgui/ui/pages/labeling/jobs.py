"""The worker jobs of the Label mode."""

from functools import partial

from PySide6.QtCore import Signal

from klgui.model.fitting.context import FitContext
from klgui.model.labeling.clustering import Clusters
from klgui.model.labeling.engine import LabelingEngine
from klgui.model.recipes.recipe import Recipe, list_feature_set_settings
from klgui.runtime.arrays import IntArray
from klgui.runtime.progress import Progress
from klgui.ui.pages.labeling.status import (
    NO_INDICES,
    SUGGESTION_COUNT,
    LabelingStatus,
    PredictionResult,
    compute_predictions,
)
from klgui.ui.pages.labeling.workspace import LabelingWorkspace
from klgui.ui.views.base import WorkspaceView


class LabelingJobsView(WorkspaceView):
    """Keep the engine, the predictions and `status` up to date while the view is visible."""

    workspace: LabelingWorkspace
    status_changed = Signal()
    engine_changed = Signal()
    suggestions_changed = Signal()

    def __init__(self, workspace: LabelingWorkspace) -> None:
        super().__init__(workspace)
        self.status: LabelingStatus | None = None
        self.clusters: Clusters | None = None
        """None until the engine is ready."""
        self.error_message = ""
        self._engine: LabelingEngine | None = None
        self._result: PredictionResult | None = None
        self._suggested_indices = NO_INDICES
        workspace.document_loaded.connect(self._clear_results)
        self.connect_refresh(self._refresh_jobs, workspace.undo_state_changed)

    def request_suggestions(self) -> None:
        """Replace the suggested samples, given the current labels."""
        if (engine := self._engine) and (status := self.status):
            edits = status.record.get_manual_edits(status.edits)
            task = partial(engine.suggest_samples, edits, SUGGESTION_COUNT, status.record.audit)
            self.submit_job("suggestions", task, self._set_suggestions, self._set_error)
            self._update_status()

    def _clear_results(self) -> None:
        self._engine = self._result = self.clusters = self.status = None
        self._suggested_indices = NO_INDICES
        self.engine_changed.emit()

    def _refresh_jobs(self) -> None:
        context, state, record = (
            self.workspace.loaded_context,
            self.workspace.undo_state,
            self.workspace.labeling_record,
        )
        if context is None or state is None or not self.workspace.can_label:
            return
        recipe, self.error_message = state.recipe.select_settings(*list_feature_set_settings()), ""
        if self.update_inputs("engine", (context, recipe)):
            self._clear_results()
            self.submit_job("engine", partial(_build_engine, context, recipe), self._set_engine, self._set_error)
        if self.update_inputs("suggestions", self._engine):
            self._update_status()
            self.request_suggestions()
        if self.update_inputs("predictions", self._engine, state.edits, record) and self._engine:
            task = partial(compute_predictions, self._engine, state.edits, record)
            self.submit_job("predictions", task, self._set_result, self._set_error)
        self._update_status()

    def _update_status(self) -> None:
        if state := self.workspace.undo_state:
            record = self.workspace.labeling_record
            self.status = LabelingStatus(state.edits, record, self._result, self._suggested_indices)
            self.status_changed.emit()

    def _set_engine(self, result: tuple[LabelingEngine, Clusters]) -> None:
        self._engine, self.clusters = result
        self._refresh_jobs()

    def _set_suggestions(self, indices: IntArray) -> None:
        self._suggested_indices = indices
        self._update_status()
        self.suggestions_changed.emit()

    def _set_result(self, result: PredictionResult) -> None:
        self._result = result
        self._update_status()

    def _set_error(self, message: str) -> None:
        self.error_message = message
        self._update_status()


def _build_engine(context: FitContext, recipe: Recipe, progress: Progress) -> tuple[LabelingEngine, Clusters]:
    engine = LabelingEngine.from_context(context, recipe, progress)
    return engine, engine.find_clusters()
