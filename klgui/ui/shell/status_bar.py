"""The status bar."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QProgressBar, QSizePolicy, QStatusBar, QToolButton

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.background.refresh_scheduler import REFRESH_JOB
from klgui.ui.pages.labeling.workspace import LabelingWorkspace
from klgui.ui.shell.recovery import RECOVERY_JOB

WARM_UP_JOB = "warm-up"
_PROGRESS_DELAY_MS = 200
_MESSAGE_TIMEOUT_MS = 6000


class _ResultLabel(QLabel):
    """A label that paints a shorter text where the full one does not fit, so that qualifiers are not clipped."""

    def __init__(self) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self._short_text = ""

    def set_texts(self, full_text: str, short_text: str) -> None:
        """Set the text, and its replacement for a narrow label."""
        self._short_text = short_text
        self.setText(full_text)

    def get_visible_text(self) -> str:
        """Return the text that is painted at the current width."""
        metrics, width = self.fontMetrics(), self.contentsRect().width()
        if metrics.horizontalAdvance(self.text()) <= width:
            return self.text()
        return metrics.elidedText(self._short_text, Qt.TextElideMode.ElideRight, width)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawText(self.contentsRect(), self.alignment(), self.get_visible_text())


class AnalysisStatusBar(QStatusBar):
    """A summary of the result, the progress of the oldest job, and a Cancel button."""

    def __init__(self, workspace: LabelingWorkspace) -> None:
        super().__init__(sizeGripEnabled=False)
        self._workspace = workspace
        self._progress_by_job: dict[str, tuple[str, float]] = {}
        self.result_label, self.task_label = _ResultLabel(), theme.create_plain_label(role="muted")
        self.result_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.result_label.setContentsMargins(6, 4, 0, 4)
        self.setContentsMargins(0, 0, 6, 0)
        self.progress_bar = QProgressBar(textVisible=False)
        theme.set_plain_tooltip(self.progress_bar, tr("How far the current step has come"))
        self.progress_bar.setMaximumWidth(120)
        self.cancel_button = theme.set_plain_tooltip(QToolButton(), tr("Cancel the work (Ctrl+.)"))
        self.cancel_button.setIcon(theme.get_icon("close"))
        self.cancel_button.clicked.connect(workspace.cancel_jobs)
        self.addWidget(self.result_label, 1)
        for widget in (self.task_label, self.progress_bar, self.cancel_button):
            self.addPermanentWidget(widget)
        self._message = ""
        # The progress bar appears after a delay, so that short jobs do not make it flicker.
        self._delay_timer, self._message_timer = QTimer(self, singleShot=True), QTimer(self, singleShot=True)
        self._delay_timer.timeout.connect(self._refresh_progress)
        self._message_timer.timeout.connect(lambda: self.show_temporary_message(""))
        workspace.job_runner.busy_changed.connect(self._track_job)
        workspace.job_runner.progress_changed.connect(self._record_progress)
        workspace.status_changed.connect(self._refresh_result)
        workspace.undo_state_changed.connect(self._refresh_result)
        self._refresh_progress()

    def show_temporary_message(self, message: str) -> None:
        """Show `message` in place of the task description for a few seconds."""
        self._message = message
        if message:
            self._message_timer.start(_MESSAGE_TIMEOUT_MS)
        self._refresh_progress()

    def _track_job(self, job_key: str, is_busy: bool) -> None:
        if is_busy and job_key not in (REFRESH_JOB, RECOVERY_JOB, WARM_UP_JOB):
            self._progress_by_job[job_key] = (tr("Working"), 0)
            if not self._delay_timer.isActive():
                self._delay_timer.start(_PROGRESS_DELAY_MS)
        elif self._progress_by_job.pop(job_key, None):
            self._refresh_progress()

    def _record_progress(self, job_key: str, task: str, fraction: float) -> None:
        if job_key in self._progress_by_job:
            self._progress_by_job[job_key] = (task, fraction)
            self._refresh_progress()

    def _refresh_progress(self) -> None:
        is_visible = bool(self._progress_by_job) and (self.progress_bar.isVisible() or not self._delay_timer.isActive())
        task, fraction = next(iter(self._progress_by_job.values()), ("", 0))
        self.task_label.setText(self._message or (tr("{task}…", task=task) if is_visible else ""))
        self.progress_bar.setRange(0, 100 if fraction else 0)
        self.progress_bar.setValue(round(100 * fraction))
        self.progress_bar.setVisible(is_visible)
        self.cancel_button.setVisible(is_visible)

    def _qualify_headline(self, headline: str) -> str:
        """The provenance of the labels comes first, so that eliding the text cannot remove it."""
        state, record = self._workspace.undo_state, self._workspace.labeling_record
        if state and state.is_tuned:
            headline = tr("{headline}, tuned on all data", headline=headline)
        if record.has_confirmed_labels:
            return tr("Biased by confirmed predictions: {headline}", headline=headline)
        if record.has_suggested_labels:
            return tr("Biased by suggested labels: {headline}", headline=headline)
        return headline

    def _refresh_result(self) -> None:
        workspace, result = self._workspace, self._workspace.result
        if result is None:
            self.result_label.set_texts("", "")
            self.result_label.setToolTip("")
            return
        from klgui.ui.formatting import format_pipeline_summary  # slow to import, but loaded with the result

        summaries, notes = [format_pipeline_summary(result.model)], [result.evaluation_error, *workspace.bias_warnings]
        if evaluation := result.any_evaluation:
            summaries.append(self._qualify_headline(evaluation.headline))
            meaning = tr("The balanced accuracy on samples that the model had not seen.")
            if result.model.is_regression:
                meaning = tr("The root mean square error on samples that the model had not seen.")
            notes[:0] = meaning, *evaluation.notes
        elif not result.is_complete and not workspace.stop_reason:
            summaries.append(tr("preview, being refined") if result.is_preview else tr("held-out result to follow"))
        elif result.model.is_supervised:
            summaries.append(tr("no held-out result"))
        texts = [" · ".join(summaries), summaries[-1]]
        if not workspace.is_up_to_date:
            texts = [tr("Out of date: {summary}", summary=text) for text in texts]
        self.result_label.set_texts(*texts)
        self.result_label.setToolTip(theme.escape_tooltip("\n".join(filter(None, [texts[0], *notes]))))
