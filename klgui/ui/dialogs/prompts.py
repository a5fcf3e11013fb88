"""Questions, messages and file choosers. All text is shown as plain text."""

import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog, QMessageBox, QWidget

from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.state import preferences


def _create_message_box(parent: QWidget, icon: QMessageBox.Icon, title: str, text: str) -> QMessageBox:
    """`title` is the first line of the text, since macOS does not display a message box's window title."""
    box = QMessageBox(icon, "klgui", f"{title}\n\n{text}", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return box


def show_message(parent: QWidget, title: str, text: str, icon: QMessageBox.Icon = QMessageBox.Icon.Warning) -> None:
    """Open a message box, and return without waiting for it."""
    box = _create_message_box(parent, icon, title, text)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def ask_question(parent: QWidget, title: str, text: str, answers: Sequence[str]) -> str:
    """Return the chosen item of `answers`. The first is the default, and Escape gives the last."""
    box = _create_message_box(parent, QMessageBox.Icon.Question, title, text)
    buttons = [box.addButton(answer, QMessageBox.ButtonRole.ActionRole) for answer in answers]
    box.setDefaultButton(buttons[0])
    box.setEscapeButton(buttons[-1])
    box.exec()
    clicked = box.clickedButton()
    box.deleteLater()
    return next((answer for answer, button in zip(answers, buttons, strict=True) if button is clicked), answers[-1])


def ask_text(parent: QWidget, title: str, question: str) -> str:
    """Return the entered text, or an empty string if the user cancels."""
    text, accepted = QInputDialog.getText(parent, title, question)
    return text.strip() if accepted else ""


def show_exception(parent: QWidget, error: BaseException) -> None:
    """Report an unexpected error with its traceback, unless such a report is already open."""
    details = "".join(traceback.format_exception(error))
    if parent.findChild(QMessageBox, "exception"):  # an error in a paint event would otherwise open boxes endlessly
        return
    text = tr("Something went wrong inside klgui. Your work is unchanged, and can be saved.\n\n{error!r}", error=error)
    box = _create_message_box(parent, QMessageBox.Icon.Critical, tr("Unexpected error"), text)
    box.setObjectName("exception")
    box.setDetailedText(details)
    box.addButton(QMessageBox.StandardButton.Close)
    copy_button = box.addButton(tr("Copy details"), QMessageBox.ButtonRole.ActionRole)
    copy_button.setIcon(theme.get_icon("content-copy"))
    copy_button.clicked.connect(lambda: QApplication.clipboard().setText(details))
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def prompt_existing_path(parent: QWidget, title: str, is_directory: bool) -> Path | None:
    """Return the chosen file or directory, or None if the user cancels."""
    dialog = QFileDialog(parent, title, preferences.read_preference("open folder", str(Path.home())))
    dialog.setFileMode(QFileDialog.FileMode.Directory if is_directory else QFileDialog.FileMode.ExistingFile)
    return _run_file_dialog(dialog, "open folder")


def prompt_save_path(parent: QWidget, title: str, name: str, formats: Mapping[str, str]) -> Path | None:
    """Return the path to write, or None if the user cancels.

    `formats` maps suffixes to titles. A name without one of these suffixes gets that of the chosen format.
    """
    filters = {f"{description} (*{suffix})": suffix for suffix, description in formats.items()}
    dialog = QFileDialog(parent, title, preferences.read_preference("save folder", str(Path.home())))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(filters))
    dialog.setDefaultSuffix(next(iter(formats)))
    dialog.filterSelected.connect(lambda name_filter: dialog.setDefaultSuffix(filters[name_filter]))
    dialog.selectFile(name + next(iter(formats)))
    path = _run_file_dialog(dialog, "save folder")
    if path is None or path.suffix.lower() in formats:
        return path
    path = path.with_name(f"{path.name}.{dialog.defaultSuffix()}")
    question, answers = tr("{name} exists already.", name=path.name), (tr("Replace"), tr("Cancel"))
    return path if not path.exists() or ask_question(parent, title, question, answers) == answers[0] else None


def _run_file_dialog(dialog: QFileDialog, preference_key: str) -> Path | None:
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    if path:
        preferences.write_preference(preference_key, str(path.parent))
    return path
