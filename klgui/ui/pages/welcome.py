"""The start page."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QCommandLinkButton, QGridLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from klgui.data.examples import EXAMPLE_DATASETS
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.documents import DocumentController
from klgui.ui.state import preferences

_MAX_CONTENT_WIDTH = 1140
_COLUMN_COUNT = 3
_MAX_RECENT_LINKS = _COLUMN_COUNT


class WelcomePage(QWidget):
    """A drop hint, with links to the examples and to recent paths."""

    def __init__(self, documents: DocumentController, table_action: QAction) -> None:
        super().__init__()
        self._documents = documents
        logo = QLabel()
        logo.setPixmap(theme.get_application_icon().pixmap(48))
        title = theme.create_plain_label(tr("Drop a folder or a file here"), "heading")
        title.setStyleSheet("font-size: 20pt")
        hint = theme.create_plain_label(
            tr(
                "A folder of images or signals with one sub-folder for each class, or with none to sort them,\n"
                "a table (CSV, Excel, MAT, ARFF), or a saved analysis."
            ),
            "muted",
        )
        hint.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._recent_title, self._recent_grid = theme.create_plain_label(tr("Recent"), "heading"), _create_grid()
        content = QWidget()
        content.setMaximumWidth(_MAX_CONTENT_WIDTH)
        content_layout = QVBoxLayout(content)
        content_layout.setSpacing(8)
        for widget in (logo, title, hint, self._create_open_buttons(table_action)):
            content_layout.addWidget(widget, alignment=Qt.AlignmentFlag.AlignHCenter)
        content_layout.addSpacing(12)
        content_layout.addWidget(theme.create_plain_label(tr("Or try an example"), "heading"))
        content_layout.addLayout(self._create_example_grid())
        content_layout.addWidget(self._recent_title)
        content_layout.addLayout(self._recent_grid)
        page_layout = QGridLayout(self)
        page_layout.addWidget(content, 1, 1)
        for index, stretch in enumerate((1, 0, 1)):
            page_layout.setRowStretch(index, stretch)
            page_layout.setColumnStretch(index, stretch or 20)

    def showEvent(self, event: QShowEvent) -> None:
        while (item := self._recent_grid.takeAt(0)) and (old_link := item.widget()):
            old_link.deleteLater()
        entries = preferences.get_recent_paths()[:_MAX_RECENT_LINKS]
        self._recent_title.setVisible(bool(entries))
        for index, (path, options) in enumerate(entries):
            directory = self.fontMetrics().elidedText(str(path.parent), Qt.TextElideMode.ElideMiddle, 280)
            on_clicked = partial(self._documents.open_path, path, options)
            link = _create_link("history", path.name, directory, tr("Open {path}", path=path), on_clicked)
            self._recent_grid.addWidget(link, *divmod(index, _COLUMN_COUNT))

    def _create_open_buttons(self, table_action: QAction) -> QWidget:
        container = QWidget()
        layout = QGridLayout(container)
        for is_directory, text, tooltip in (
            (True, tr("Open a folder…"), tr("Choose a folder to analyse")),
            (False, tr("Open a file…"), tr("Choose a file to analyse")),
        ):
            button = theme.set_plain_tooltip(QPushButton(text), tooltip)
            button.setProperty("role", "primary" if is_directory else "")
            button.clicked.connect(lambda _, value=is_directory: self._documents.prompt_open_path(value))
            layout.addWidget(button, 0, 0 if is_directory else 1)
        self.table_button = theme.set_plain_tooltip(QPushButton(tr("Enter a table…")), table_action.toolTip())
        self.table_button.clicked.connect(table_action.trigger)
        layout.addWidget(self.table_button, 0, 2)
        return container

    def _create_example_grid(self) -> QGridLayout:
        grid = _create_grid()
        for index, example in enumerate(EXAMPLE_DATASETS):
            on_clicked = partial(self._documents.open_example, example)
            link = _create_link(
                example.icon_name, example.title, example.description, tr("Open this example"), on_clicked
            )
            grid.addWidget(link, *divmod(index, _COLUMN_COUNT))
        return grid


def _create_grid() -> QGridLayout:
    grid = QGridLayout()
    grid.setSpacing(4)
    for column in range(_COLUMN_COUNT):
        grid.setColumnStretch(column, 1)
    return grid


def _create_link(
    icon_name: str, title: str, description: str, tooltip: str, on_clicked: Callable[[], None]
) -> QCommandLinkButton:
    link = QCommandLinkButton(theme.escape_menu_text(title), theme.escape_menu_text(description))
    link.setIcon(theme.get_icon(icon_name))
    link.setToolTip(theme.escape_tooltip(tooltip))
    link.clicked.connect(lambda: on_clicked())
    return link
