"""The sample selection that all views share."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from klgui.runtime.arrays import IntArray


class SampleSelection(QObject):
    """The selected samples, and the current sample that is displayed.

    `sample_indices` is the target of the edit commands, and every view highlights it. It is empty while
    `is_current_new` is true, so no training sample can be edited while a new sample is displayed.
    """

    selection_changed = Signal()
    current_changed = Signal()
    new_data_selected = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.reset_state(0)

    def reset_state(self, sample_count: int) -> None:
        """Reset for another data set. No signal is emitted, since the workspace notifies the views."""
        self._sample_count = sample_count
        self.sample_indices: IntArray = np.empty(0, dtype=np.intp)
        """In navigation order, such as nearest first."""
        self.title = ""
        self.source_view: object = None
        """The view in which the selection was made."""
        self.current_index: int | None = None
        self.is_current_new = False
        """Whether `current_index` refers to the new data that the model was applied to."""
        self.new_data_indices: IntArray = self.sample_indices
        """The selected samples of the new data."""

    def select_samples(self, indices: IntArray, title: str = "", source_view: object = None) -> None:
        """Select training samples. With a `title`, as for the errors, the first one always becomes current."""
        self.sample_indices, self.title, self.source_view = np.asarray(indices, dtype=np.intp), title, source_view
        self.selection_changed.emit()
        if len(indices) and (title or self.is_current_new or self.current_index not in self.sample_indices):
            self.set_current_index(int(indices[0]))

    def select_new_samples(self, indices: IntArray) -> None:
        """Select samples of the new data, and make the first one current."""
        if len(indices):
            self.new_data_indices = indices
            self.set_current_index(int(indices[0]), is_new=True)
            self.new_data_selected.emit()

    def select_all(self) -> None:
        """Select every training sample."""
        self.select_samples(np.arange(self._sample_count))

    def clear_selection(self) -> None:
        """Deselect every training sample."""
        self.select_samples(self.sample_indices[:0])

    def set_current_index(self, index: int | None, is_new: bool = False) -> None:
        """Display a training sample or, with `is_new`, a sample of the new data."""
        if (index, is_new) != (self.current_index, self.is_current_new):
            self.current_index, self.is_current_new = index, is_new
            if is_new:
                self.clear_selection()
            else:
                self.new_data_indices = self.new_data_indices[:0]
            self.current_changed.emit()

    def clear_new_selection(self) -> None:
        """Clear the current sample if it belongs to the new data."""
        if self.is_current_new:
            self.set_current_index(None)

    @property
    def current_loaded_index(self) -> int | None:
        """`current_index`, or None if it refers to the new data."""
        return None if self.is_current_new else self.current_index

    def move_current(self, direction: int) -> None:
        """Step cyclically through the selection or, if it has at most one sample, through all samples."""
        is_multiple = len(self.sample_indices) > 1
        indices = self.sample_indices if is_multiple else np.arange(self._sample_count)
        if len(indices):
            matches = np.flatnonzero(indices == self.current_loaded_index)
            index = int(indices[(matches[0] + direction) % len(indices) if len(matches) else 0])
            if is_multiple:
                self.set_current_index(index)
            else:
                self.select_samples(np.array([index]))
