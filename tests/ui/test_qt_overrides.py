import pytest
from PySide6.QtWidgets import QWidget


def test_builtin_error_in_override_propagates(qtbot):
    class FailingWidget(QWidget):
        def showEvent(self, event):
            [].pop()

    widget = FailingWidget()
    qtbot.addWidget(widget)
    with pytest.raises(IndexError):
        widget.show()
