"""The base of every panel that shows the workspace."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import SignalInstance
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from klgui.model.fitting.context import FEATURE_SETTINGS
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.background.refresh_scheduler import drain_queue
from klgui.ui.state.workspace import Workspace, get_error_message
from klgui.ui.widgets.figures import FigureWidget


class WorkspaceView(QWidget):
    """Refresh when a connected signal fires or, while hidden, when next shown.

    Slow work runs on workers. A topic names one piece of the view's content, and has at most one running job.
    """

    refreshes_while_hidden = False
    """True for views whose figures a report needs, whichever tab is in front."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace, self.selection = workspace, workspace.selection
        self._pending_refreshes: dict[Callable[[], None], None] = {}
        self._inputs_by_topic: dict[str, tuple[object, ...]] = {}
        self._running_jobs: dict[str, Callable[[str], object]] = {}
        """The error callback of each topic that has a running job."""
        self._refresh_requests: list[Callable[[], None]] = []
        workspace.jobs_cancelled.connect(self._report_cancellation)
        workspace.jobs_resumed.connect(self._request_all_refreshes)
        workspace.document_loaded.connect(self._reset_topics)

    def connect_refresh(self, refresh: Callable[[], None], *signals: SignalInstance) -> None:
        """Schedule `refresh` now, and whenever one of `signals` fires."""

        def request_refresh() -> None:
            self._pending_refreshes[refresh] = None
            if self.isVisible() or self.refreshes_while_hidden:
                self.workspace.refresh_scheduler.schedule_refresh(self.flush_refreshes)

        self._pending_refreshes[refresh] = None
        self._refresh_requests.append(request_refresh)
        for signal in signals:
            signal.connect(request_refresh)

    def flush_refreshes(self) -> None:
        """Run the pending refreshes, even if the view is hidden."""
        drain_queue(self._pending_refreshes)

    def showEvent(self, event: QShowEvent) -> None:
        self.workspace.refresh_scheduler.schedule_refresh(self.flush_refreshes)

    def update_inputs(self, topic: str, *inputs: object) -> bool:
        """Record the inputs of `topic`, and return whether they changed. If so, cancel its job."""
        previous, self._inputs_by_topic[topic] = self._inputs_by_topic.get(topic), inputs
        if previous is not None and len(previous) == len(inputs) and all(map(_is_same, previous, inputs, strict=True)):
            return False
        self._running_jobs.pop(topic, None)
        self.workspace.job_runner.cancel_jobs(self._get_job_key(topic))
        return True

    def submit_job[Value](
        self,
        topic: str,
        task: Callable[[Progress], Value],
        on_result: Callable[[Value], object],
        on_error: Callable[[str], object],
    ) -> None:
        """Run `task` on a worker. `on_error` receives the message if it fails or the user cancels it."""

        def handle_result(value: Value) -> None:
            del self._running_jobs[topic]
            on_result(value)

        def handle_error(error: Exception) -> None:
            del self._running_jobs[topic]
            on_error(get_error_message(error))

        self._running_jobs[topic] = on_error
        self.workspace.job_runner.submit_job(self._get_job_key(topic), task, handle_result, handle_error)

    def is_job_running(self, topic: str) -> bool:
        """Return whether the job of `topic` has yet to deliver its result."""
        return topic in self._running_jobs

    @property
    def is_up_to_date(self) -> bool:
        """Whether the content belongs to the workspace's current result."""
        return not self._pending_refreshes and not self._running_jobs

    def update_feature_inputs(self, topic: str, *inputs: object) -> bool:
        """Call `update_inputs` for content that depends on the selected features and labels, but not on the axes."""
        if (model := self.workspace.model) is None:
            return self.update_inputs(topic, (), *inputs)
        settings = model.recipe.select_settings(*FEATURE_SETTINGS)
        return self.update_inputs(topic, (model.context, model.selected_features, settings), *inputs)

    def get_figures(self) -> dict[str, FigureWidget]:
        """Return the exportable plots by title."""
        return {}

    def get_view_state(self) -> dict[str, Any]:
        """Return plain values to save with the analysis. Keys and values are part of the saved format."""
        return {}

    def restore_view_state(self, state: dict[str, Any]) -> None:
        """Apply a result of `get_view_state`. An empty `state` restores the defaults."""

    def _get_job_key(self, topic: str) -> str:
        return f"{type(self).__name__} {topic}"

    def _reset_topics(self) -> None:
        self._inputs_by_topic.clear()
        while self._running_jobs:
            self.workspace.job_runner.cancel_jobs(self._get_job_key(self._running_jobs.popitem()[0]))

    def _report_cancellation(self) -> None:
        while self._running_jobs:
            topic, on_error = self._running_jobs.popitem()
            self._inputs_by_topic.pop(topic, None)
            on_error(tr("Cancelled. Analysis ▸ Resume goes on."))

    def _request_all_refreshes(self) -> None:
        for request_refresh in self._refresh_requests:
            request_refresh()


def _is_same(first: object, second: object) -> bool:
    return first is second or (isinstance(first, int | str | tuple) and first == second)
