"""The dialog that lists a reader's notes and skipped files."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QWidget

from klgui.runtime.messages import tr
from klgui.ui.widgets.controls import create_vbox


def show_reader_notes(parent: QWidget, title: str, notes: Sequence[str], skipped: Sequence[tuple[str, str]]) -> None:
    """Open the dialog without waiting for it. `skipped` holds pairs of a name and a reason."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    lines = [*notes, *(f"{name}: {reason}" for name, reason in skipped)]
    text = QPlainTextEdit("\n".join(lines), readOnly=True)
    text.setToolTip(tr("Notes first, then each skipped file and why"))
    buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    buttons.rejected.connect(dialog.reject)
    create_vbox(text, buttons, parent=dialog, margin=11, spacing=6)
    dialog.resize(640, 320)
    dialog.open()
