"""The control that switches the pretrained network on."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from klgui.model.network.download import FILE_MEGABYTES, REPOSITORY
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.dialogs.prompts import prompt_existing_path
from klgui.ui.widgets.canvas import create_tool_button
from klgui.ui.widgets.controls import create_hbox


class NetworkSwitch(QWidget):
    """A check box that states the size of the download, and a button that chooses local weights instead."""

    value_changed = Signal(object)
    """The user chose True, False or the path of a directory. The owner then calls `show_value`."""

    def __init__(self) -> None:
        super().__init__()
        self.check_box = QCheckBox()
        self.check_box.clicked.connect(self._emit_checked)
        self.directory_button = create_tool_button(
            "folder-open-outline", tr("Use network weights from a folder, without a download"), self
        )
        self.directory_button.clicked.connect(self._choose_directory)
        create_hbox((self.check_box, 1), self.directory_button, parent=self, spacing=0)
        self.show_value(False)

    def show_value(self, network: bool | str | None) -> None:
        """Show a value of the setting `network`."""
        self.check_box.setChecked(bool(network))
        if isinstance(network, str):
            text, tooltip = tr("Pretrained network (local weights)"), network
        else:
            text = tr("Pretrained network ({size} MB download)", size=FILE_MEGABYTES)
            tooltip = tr(
                "Also describes each image with the neural network {repository}, which is often more accurate and "
                "much slower. It is downloaded once from Hugging Face. Your images stay on this "
                "computer.",
                repository=REPOSITORY,
            )
        self.check_box.setText(text)
        theme.set_plain_tooltip(self.check_box, tooltip)

    def _emit_checked(self) -> None:
        self.value_changed.emit(self.check_box.isChecked())

    def _choose_directory(self) -> None:
        if directory := prompt_existing_path(self, tr("Choose the folder of the network's weights"), True):
            self.value_changed.emit(str(directory))
