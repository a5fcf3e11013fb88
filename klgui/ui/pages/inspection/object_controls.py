"""The settings that define the objects."""

from dataclasses import replace
from math import log2
from pathlib import Path
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QFormLayout, QSlider, QSpinBox, QWidget

from klgui.data.options import SEGMENT, Preparation
from klgui.runtime.messages import tr
from klgui.ui import theme
from klgui.ui.dialogs import prompts
from klgui.ui.widgets.controls import ValueComboBox, WheelGuardMixin

_CHOOSE_DIRECTORY = ""
_STEPS_PER_OCTAVE, _SPLITTING_STEPS = 10, 20


class _SettingSlider(WheelGuardMixin, QSlider):
    pass


class _AreaSpinBox(WheelGuardMixin, QSpinBox):
    pass


class ObjectControls(QWidget):
    """Edit the object settings of `preparation`."""

    preparation_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.preparation = Preparation(objects=SEGMENT)
        self._channels: tuple[str, ...] = ()
        self.source_combo = ValueComboBox(
            tr("Segment the images, or use masks from Cellpose or Fiji"), self._handle_source
        )
        self.channel_combo = ValueComboBox(
            tr("The channel that shows the objects"),
            lambda: self._update_settings(object_channel=self.channel_combo.current_value),
        )
        self.polarity_combo = ValueComboBox(
            tr("Whether the objects are brighter or darker than the background"),
            lambda: self._update_settings(object_polarity=self.polarity_combo.current_value),
        )
        self.threshold_slider = _create_slider(
            -2 * _STEPS_PER_OCTAVE, 2 * _STEPS_PER_OCTAVE, tr("Left includes dimmer objects. The middle is automatic.")
        )
        self.splitting_slider = _create_slider(0, _SPLITTING_STEPS, tr("Right splits touching objects more readily."))
        self.area_spin = _AreaSpinBox(maximum=10**8, singleStep=10, suffix=" " + tr("px²"))
        self.area_spin.setKeyboardTracking(False)
        self.area_spin.setSpecialValueText(tr("Automatic"))
        theme.set_plain_tooltip(self.area_spin, tr("Smaller objects are left out"))
        self.threshold_slider.valueChanged.connect(
            lambda value: self._update_settings(object_threshold=round(2 ** (value / _STEPS_PER_OCTAVE), 2))
        )
        self.splitting_slider.valueChanged.connect(
            lambda value: self._update_settings(object_splitting=value / _SPLITTING_STEPS)
        )
        self.area_spin.valueChanged.connect(lambda value: self._update_settings(object_min_area=value or None))
        self._form = QFormLayout(self)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow(tr("Outlines"), self.source_combo)
        self._form.addRow(tr("Channel"), self.channel_combo)
        self._form.addRow(tr("Polarity"), self.polarity_combo)
        self._form.addRow(tr("Threshold"), self.threshold_slider)
        self._form.addRow(tr("Splitting"), self.splitting_slider)
        self._form.addRow(tr("Minimum area"), self.area_spin)

    def set_preparation(self, preparation: Preparation, channels: tuple[str, ...]) -> None:
        """Show `preparation` for fields with `channels`, without a signal. Tiles and a size of whole images go."""
        if not preparation.objects:
            preparation = replace(preparation, objects=SEGMENT, tile=None, size=None)
        self.preparation, self._channels = preparation, channels
        self._show_settings()

    def _handle_source(self) -> None:
        source = self.source_combo.current_value
        if source == _CHOOSE_DIRECTORY:
            source = prompts.prompt_existing_path(self, tr("Choose the folder of masks"), True)
        self._update_settings(objects=source or self.preparation.objects)

    def _update_settings(self, **settings: Any) -> None:
        self.preparation = replace(self.preparation, **settings)
        self._show_settings()
        self.preparation_changed.emit()

    def _show_settings(self) -> None:
        steps = self.preparation
        sources: dict[str, str] = {SEGMENT: tr("Segment")}
        if directory := steps.mask_directory:
            sources[directory] = tr("Masks in {name}", name=Path(directory).name)
        channels = {name: name for name in (*self._channels, steps.object_channel) if name}
        polarities = {"automatic": tr("Automatic"), "bright": tr("Bright objects"), "dark": tr("Dark objects")}
        _select_option(self.source_combo, sources | {_CHOOSE_DIRECTORY: tr("Masks in a folder…")}, steps.objects)
        _select_option(self.channel_combo, {None: tr("All"), **channels}, steps.object_channel)
        _select_option(self.polarity_combo, polarities, steps.object_polarity)
        for editor, value in (
            (self.threshold_slider, _STEPS_PER_OCTAVE * log2(steps.object_threshold)),
            (self.splitting_slider, _SPLITTING_STEPS * steps.object_splitting),
            (self.area_spin, min(steps.object_min_area or 0, self.area_spin.maximum())),
        ):
            with QSignalBlocker(editor):
                editor.setValue(round(value))
        for row in range(1, self._form.rowCount()):
            self._form.setRowVisible(row, not directory)
        self._form.setRowVisible(self.channel_combo, bool(channels) and not directory)


def _select_option(combo: ValueComboBox, options: dict[Any, Any], value: Any) -> None:
    combo.preferred_value = value
    combo.set_options(options)


def _create_slider(minimum: int, maximum: int, tooltip: str) -> QSlider:
    slider = _SettingSlider(Qt.Orientation.Horizontal)
    slider.setRange(minimum, maximum)
    slider.setPageStep(2)
    slider.setTickPosition(QSlider.TickPosition.TicksBelow)
    slider.setTickInterval((maximum - minimum) // 2)
    slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    slider.setAccessibleName(tooltip)
    return theme.set_plain_tooltip(slider, tooltip)
