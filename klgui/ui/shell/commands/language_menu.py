"""The Language menu, and the restart that applies a choice."""

import os
import sys
from functools import partial
from pathlib import Path

from PySide6.QtCore import QCoreApplication, QProcess, QTimer
from PySide6.QtWidgets import QMenu, QWidget

from klgui.runtime import language
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.messages import LANGUAGE, tr
from klgui.ui.dialogs import prompts
from klgui.ui.documents import DocumentController
from klgui.ui.pages.menu_command import MenuCommand
from klgui.ui.state.workspace import Workspace


def schedule_restart(path: Path | None) -> None:
    """Start another process, with `path` open, when this one quits."""
    application = QCoreApplication.instance()
    assert application is not None
    arguments = [] if getattr(sys, "frozen", False) else ["-m", "klgui"]
    arguments += [str(path.absolute())] if path else []
    # Otherwise PyInstaller's bootloader treats the new process as a worker that ends before this one.
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"
    application.aboutToQuit.connect(lambda: QProcess.startDetached(sys.executable, arguments))


def create_language_command(window: QWidget, workspace: Workspace, documents: DocumentController) -> MenuCommand:
    """Create the submenu of the languages. It is disabled while the environment variable overrides the choice."""

    def restart_application() -> None:
        schedule_restart(documents.path)
        QTimer.singleShot(0, window, window.close)

    def set_language(code: str) -> None:
        try:
            path = language.get_language_preference_path()
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic_writer(path) as file:
                file.write(code.encode())
        except (OSError, InputError) as error:
            prompts.show_message(window, tr("The language was not changed"), str(error))
            return
        if language.select_language() == LANGUAGE:
            return
        # Saving also keeps the load options and the view state, which do not count as unsaved changes.
        has_document = workspace.context is not None
        restart = tr("Save and restart") if has_document else tr("Restart now")
        question = tr("The language changes when klgui starts again.")
        if prompts.ask_question(window, tr("Change the language"), question, (restart, tr("Later"))) != restart:
            return
        if has_document:
            documents.save_analysis(on_saved=restart_application)
        else:
            restart_application()

    def populate_languages(menu: QMenu) -> None:
        titles = {"": tr("As the system")} | {code: language.LANGUAGE_NAMES[code] for code in language.list_languages()}
        for code, title in titles.items():
            action = menu.addAction(title, partial(set_language, code))
            action.setCheckable(True)
            action.setChecked(code == language.read_language_preference())

    is_overridden = bool(os.environ.get(language.LANGUAGE_VARIABLE))
    tooltip = tr("The language of the window, the figures and the report")
    if is_overridden:
        tooltip = tr("The environment variable {name} sets the language", name=language.LANGUAGE_VARIABLE)
    return MenuCommand(tr("&Language"), tooltip, is_enabled=lambda: not is_overridden, populate_menu=populate_languages)
