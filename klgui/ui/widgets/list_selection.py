"""Selection in long lists. It is a boolean mask, because Qt's ranges are slow for a large, scattered selection."""

from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent

from klgui.runtime.arrays import BoolArray, IntArray
from klgui.ui.widgets.canvas import ContentMixin

if TYPE_CHECKING:
    from PySide6.QtWidgets import QAbstractScrollArea as _MixinBase
else:
    _MixinBase = object  # PySide allows only one QObject base


class ListSelection:
    """The selected items and the current item of a list.

    An item has an *index* in the data, and a *position* in `display_order`, which holds the indices as displayed.
    """

    def __init__(self, display_order: IntArray, count: int) -> None:
        self.display_order = display_order
        self.selected_mask: BoolArray = np.zeros(count, bool)
        self.current_position: int | None = None

        self._anchor_position = 0

    def get_selected_indices(self) -> IntArray:
        """Return the selected indices in ascending order."""
        return np.flatnonzero(self.selected_mask)

    def select_indices(self, indices: IntArray) -> None:
        """Replace the selection."""
        self.selected_mask[:] = False
        self.selected_mask[np.asarray(indices, np.intp)] = True

    def get_current_index(self) -> int | None:
        """Return the index of the current item, or None."""
        return None if self.current_position is None else int(self.display_order[self.current_position])

    def set_current_index(self, index: int | None) -> None:
        """Make an item current, and the anchor of range selections. An index that is not displayed acts as None."""
        if index != self.get_current_index():
            positions = np.flatnonzero(self.display_order == (-1 if index is None else index))
            self.current_position = int(positions[0]) if len(positions) else None
            self._anchor_position = self.current_position or 0

    def set_display_order(self, display_order: IntArray) -> None:
        """Reorder the items, keeping the selection and the current item."""
        current_index = self.get_current_index()
        self.display_order, self.current_position, self._anchor_position = display_order, None, 0
        self.set_current_index(current_index)

    def select_position(self, position: int, modifiers: Qt.KeyboardModifier) -> None:
        """Apply a click at `position`: Ctrl toggles the item, and Shift selects the range from the anchor."""
        self.current_position = position
        if not modifiers & Qt.KeyboardModifier.ControlModifier:
            self.selected_mask[:] = False
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            first, last = sorted((position, self._anchor_position))
            self.selected_mask[self.display_order[first : last + 1]] = True
        else:
            self.selected_mask[self.display_order[position]] ^= True
            self._anchor_position = position

    def get_position_after_key(self, key: int, column_count: int, page_row_count: int) -> int | None:
        """Return the position that a navigation key moves to, or None for any other key."""
        count, page_size = len(self.display_order), column_count * page_row_count
        steps: dict[int, int] = {Qt.Key.Key_Up: -column_count, Qt.Key.Key_Down: column_count}
        steps |= {Qt.Key.Key_PageUp: -page_size, Qt.Key.Key_PageDown: page_size}
        steps |= {Qt.Key.Key_Home: -count, Qt.Key.Key_End: count}
        if column_count > 1:
            steps |= {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}
        if key not in steps or not count:
            return None
        if self.current_position is None:
            return count - 1 if key == Qt.Key.Key_End else 0
        return min(max(self.current_position + steps[key], 0), count - 1)


class ListSelectionMixin(ContentMixin, _MixinBase):
    """Mouse and keyboard selection for a scroll area. Arguments and signals hold indices, never display positions."""

    selection_changed = Signal(object)
    """The selected indices, after the user changed them."""
    current_changed = Signal(int)

    _list_selection: ListSelection

    def is_empty(self) -> bool:
        return not len(self._list_selection.display_order)

    def set_selection(self, indices: IntArray) -> None:
        """Replace the selection without emitting a signal."""
        self._list_selection.select_indices(indices)
        self.request_repaint()

    def set_current_index(self, index: int | None, scroll_to_current: bool = True) -> None:
        """Set the current item without emitting a signal."""
        self._list_selection.set_current_index(index)
        if scroll_to_current and self._list_selection.current_position is not None:
            self._scroll_to_position(self._list_selection.current_position)
        self.request_repaint()

    def event(self, event: QEvent) -> bool:
        # Claim Ctrl+A for the focused list; the window's shortcut would consume it otherwise.
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            event.setAccepted(event.matches(QKeySequence.StandardKey.SelectAll))
            if event.isAccepted():
                return True
        return super().event(event)

    def _scroll_to_position(self, position: int) -> None:
        raise NotImplementedError

    def _select_position(self, position: int, modifiers: Qt.KeyboardModifier) -> None:
        self._list_selection.select_position(position, modifiers)
        self._scroll_to_position(position)
        self.request_repaint()
        index = self._list_selection.get_current_index()  # read first: a slot may replace the items
        self.selection_changed.emit(self._list_selection.get_selected_indices())
        self.current_changed.emit(index)

    def _handle_selection_click(self, position: int, event: QMouseEvent) -> None:
        """A right click on a selected item keeps the selection, for the context menu."""
        is_selected = self._list_selection.selected_mask[self._list_selection.display_order[position]]
        if event.button() == Qt.MouseButton.LeftButton or not is_selected:
            self._select_position(position, event.modifiers())

    def _handle_selection_key(self, event: QKeyEvent, column_count: int, row_height: int) -> None:
        """Handle the navigation keys and Select All, and pass any other key to the parent."""
        page_row_count = max(1, self.viewport().height() // row_height)
        if (
            position := self._list_selection.get_position_after_key(event.key(), column_count, page_row_count)
        ) is not None:
            self._select_position(position, event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.set_selection(self._list_selection.display_order)
            self.selection_changed.emit(self._list_selection.get_selected_indices())
        else:
            event.ignore()
