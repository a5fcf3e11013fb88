"""The exports of labels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from klgui.export.labels import copy_to_class_directories, export_label_table
from klgui.runtime.messages import tr, tr_plural
from klgui.runtime.progress import Progress
from klgui.ui.dialogs import prompts
from klgui.ui.documents import EXPORT_JOB, DocumentController
from klgui.ui.state.workspace import Workspace


class LabelExportMenu(QMenu):
    """Ask for a path, and export the labels as they were when the entry was chosen."""

    def __init__(self, parent: QWidget, workspace: Workspace, documents: DocumentController) -> None:
        super().__init__(parent)
        self._parent, self._workspace, self._documents = parent, workspace, documents
        self.addAction(tr("As a table…"), self._export_table)
        self.addAction(tr("As a copy in class folders…"), self._copy_files)

    def _export_table(self) -> None:
        state, name = self._workspace.undo_state, tr("{name} labels", name=self._documents.display_name)
        formats: dict[str, str] = {".csv": tr("CSV"), ".xlsx": tr("Excel")}
        if state is None or not (path := prompts.prompt_save_path(self._parent, tr("Export labels"), name, formats)):
            return

        def write_table(progress: Progress) -> tuple[str, str]:
            return tr("Exported {name}", name=path.name), export_label_table(
                path, state.data, state.edits, progress
            ).warning

        self._submit_export(path, write_table)

    def _copy_files(self) -> None:
        state, name = self._workspace.undo_state, tr("{name} sorted", name=self._documents.display_name)
        title = tr("Choose where to create the class folders")
        if state is None or not (parent := prompts.prompt_existing_path(self._parent, title, True)):
            return

        def copy_files(progress: Progress) -> tuple[str, str]:
            directory = parent / name if any(parent.glob("*")) else parent
            summary = copy_to_class_directories(directory, state.data, state.edits, progress)
            message = tr_plural(
                "Copied {count:,} file to {path}",
                "Copied {count:,} files to {path}",
                summary.copied_count,
                path=directory,
            )
            warning = tr_plural(
                "{count:,} unlabelled or excluded file was not copied.",
                "{count:,} unlabelled or excluded files were not copied.",
                summary.unlabeled_count,
                code="files_not_copied",
            )
            return message, warning if summary.unlabeled_count else ""

        self._submit_export(parent, copy_files)

    def _submit_export(self, path: Path, task: Callable[[Progress], tuple[str, str]]) -> None:
        """Run `task`, which returns a status message and a warning, on a worker."""

        def report_success(texts: tuple[str, str]) -> None:
            self._documents.message_posted.emit(texts[0])
            if texts[1]:
                self._workspace.set_notice(texts[1])

        on_error = partial(self._workspace.report_input_error, tr("Nothing was exported"))
        self._workspace.job_runner.submit_job(f"{EXPORT_JOB} {path}", task, report_success, on_error)
