"""One editor for each type of setting. An editor that is left to Automatic shows the resolved value."""

import math
from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QAbstractSpinBox, QWidget

from klgui.model.recipes.setting_table import Setting
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.widgets.controls import ValueComboBox, WheelGuardMixin, create_hbox, create_wrapping_label

ChangeCallback = Callable[[Any], None]
_LOG_STEPS = tuple(mantissa * 10.0**power for power in range(-4, 7) for mantissa in (1, 3))


class ChoiceEditor(ValueComboBox):
    """Edit a method or a boolean setting."""

    def __init__(self, setting: Setting, on_change: ChangeCallback) -> None:
        super().__init__(setting.tooltip, lambda: on_change(self.current_value), min_character_count=6)
        self._setting = setting

    def show_value(self, explicit: Any, resolved: Any, choices: dict[str, Any]) -> None:
        """Show the `explicit` value among `choices` or, if it is None, the `resolved` value as Automatic."""
        titles: dict[Any, str] = {value: method.title for value, method in choices.items()}
        titles = titles or {True: tr("Yes"), False: tr("No")}
        self.preferred_value = explicit
        auto_title = (
            tr("Auto: {value}", value=titles[resolved]) if resolved in titles and explicit is None else tr("Auto")
        )
        self.set_options({None: auto_title, **titles})
        for index, method in enumerate(choices.values(), 1):
            self.setItemData(index, theme.escape_tooltip(method.description), Qt.ItemDataRole.ToolTipRole)


class NumberEditor(WheelGuardMixin, QAbstractSpinBox):
    """Edit a number. Empty text means Automatic, and steps start from the value in use."""

    def __init__(self, setting: Setting, on_change: ChangeCallback) -> None:
        super().__init__()
        theme.set_plain_tooltip(self, tr("{tooltip}\nLeave it empty for Automatic.", tooltip=setting.tooltip))
        self._setting, self._on_change = setting, on_change
        self._explicit: Any = None
        self._resolved: Any = None
        self._is_typing = False
        """Qt's own flag for this is cleared by Enter, before the text is read."""
        self.lineEdit().textEdited.connect(self._start_typing)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName(setting.title)
        self.editingFinished.connect(self._commit_text)

    def show_value(self, explicit: Any, resolved: Any, choices: dict[str, Any]) -> None:
        """Show the `explicit` value, and the `resolved` value as the placeholder or as the available count."""
        self._explicit, self._resolved = explicit, resolved
        self.lineEdit().setPlaceholderText(
            tr("Auto") if resolved is None else tr("Auto: {value}", value=_format_value(resolved))
        )
        if not self._is_typing:  # a result must not overwrite what is being typed
            text = "" if explicit is None else _format_value(explicit)
            if (
                self._setting.value_type is int
                and explicit is not None
                and resolved is not None
                and resolved < explicit
            ):
                # The parentheses stay outside the template, since `_commit_text` splits at them in any language.
                text += " (" + tr_plural("{count} exists", "{count} exist", resolved) + ")"
            self.lineEdit().setText(text)

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        return QValidator.State.Acceptable, text, position

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        flags = QAbstractSpinBox.StepEnabledFlag
        return flags.StepUpEnabled | flags.StepDownEnabled

    def stepBy(self, steps: int) -> None:
        setting = self._setting
        value = next(
            (candidate for candidate in (self._explicit, self._resolved) if candidate is not None), setting.minimum
        )
        for _ in range(abs(steps)):
            value = _step_value(setting, value, 1 if steps > 0 else -1)
        self._is_typing = False
        self._on_change(min(max(value, setting.minimum), setting.maximum))

    def _start_typing(self) -> None:
        self._is_typing = True

    def _commit_text(self) -> None:
        if self._is_typing:
            self._is_typing = False
            text = self.lineEdit().text().partition("(")[0].strip()
            text = text.replace(",", "" if self._setting.value_type is int else ".")
            self.show_value(self._explicit, self._resolved, {})
            self._on_change(text or None)


def _step_value(setting: Setting, value: float, direction: int) -> float:
    if setting.value_type is int:
        next_value = value + direction
        return next_value if next_value <= 100 else value + direction * int(10 ** int(math.log10(next_value) - 1))
    if setting.maximum <= 100:
        return round(value + direction * (0.01 if setting.maximum <= 1 else 0.25), 2)
    candidates = [step for step in _LOG_STEPS[::direction] if (step - value) * direction > 1e-9]
    return float(f"{candidates[0]:g}") if candidates else 0 if direction < 0 else value


def _format_value(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"


class ManualSelectionEditor(QWidget):
    """Count the items that were picked by hand. They are edited in the plots."""

    def __init__(self, setting: Setting, on_change: ChangeCallback) -> None:
        super().__init__(toolTip=theme.escape_tooltip(setting.tooltip))
        self._count_label = create_wrapping_label("")
        create_hbox((self._count_label, 1), parent=self)

    def show_value(self, explicit: Any, resolved: Any, choices: dict[str, Any]) -> None:
        """Show the length of `explicit`."""
        self._count_label.setText(tr("{count:,} by hand", count=len(explicit or ())))


SettingEditor = ChoiceEditor | NumberEditor | ManualSelectionEditor
EDITORS_BY_TYPE: dict[type, type[SettingEditor]] = {
    str: ChoiceEditor,
    bool: ChoiceEditor,
    int: NumberEditor,
    float: NumberEditor,
    tuple: ManualSelectionEditor,
}
