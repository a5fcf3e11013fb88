"""The Edit menu: undo, selection and sample edits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtWidgets import QMenu, QWidget

from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.dialogs import prompts
from klgui.ui.pages.menu_command import MenuCommand, StandardKey
from klgui.ui.pages.page_mode import ModeHistory
from klgui.ui.state.workspace import Workspace

_MAX_CLASS_ENTRIES = 60
_NEW_DATA_TOOLTIP = tr("The displayed sample is new data, which cannot be edited. Select a training sample.")

type _IndexGetter = Callable[[], IntArray]


def create_edit_commands(
    window: QWidget, workspace: Workspace, get_mode_history: Callable[[], ModeHistory | None]
) -> dict[str, MenuCommand]:
    """Create the commands of the Edit menu, by name.

    While `get_mode_history` returns a history, Undo and Redo act on it, and the other commands are disabled.
    """
    selection = workspace.selection

    def create_history_command(direction: int, icon_name: str, shortcut: StandardKey) -> MenuCommand:
        def get_title() -> str | None:
            history = get_mode_history() or workspace.undo_stack
            return history.get_action_title(direction) if history else None

        def get_text() -> str:
            if direction < 0:
                return tr("&Undo: {action}", action=get_title()) if get_title() else tr("&Undo")
            return tr("&Redo: {action}", action=get_title()) if get_title() else tr("&Redo")

        def move_in_history() -> None:
            (get_mode_history() or workspace).move_in_history(direction)

        return MenuCommand(
            get_text, lambda: get_text().replace("&", ""), move_in_history, icon_name, shortcut, get_title
        )

    def disable_while_hidden(command: MenuCommand) -> MenuCommand:
        return replace(command, is_enabled=lambda: get_mode_history() is None and command.is_enabled())

    sample_commands = {
        "select all": MenuCommand(
            tr("Select &all"), tr("Select every sample"), selection.select_all,
            shortcut=StandardKey.SelectAll, is_enabled=lambda: workspace.context,
        ),
        "select none": MenuCommand(
            tr("Select &none"), tr("Clear the selection"), selection.clear_selection,
            shortcut="Ctrl+Shift+A", is_enabled=lambda: len(selection.sample_indices),
        ),
    } | _create_sample_commands(window, workspace)  # fmt: skip
    return {
        "undo": create_history_command(-1, "undo", StandardKey.Undo),
        "redo": create_history_command(1, "redo", StandardKey.Redo),
    } | {name: disable_while_hidden(command) for name, command in sample_commands.items()}


def _populate_label_menu(window: QWidget, workspace: Workspace, get_indices: _IndexGetter, menu: QMenu) -> None:
    context, indices = workspace.loaded_context, get_indices()

    def assign_label(label: str) -> None:
        # A background job can replace the data or the selection while the menu or the dialog is open.
        if workspace.loaded_context is context and np.array_equal(indices, get_indices()):
            workspace.relabel_samples(indices, label)
        else:
            text = tr("The selection changed. Select the samples again.")
            prompts.show_message(window, tr("Nothing was relabelled"), text)

    def prompt_new_class() -> None:
        text = tr_plural("The new class of {count:,} sample:", "The new class of {count:,} samples:", len(indices))
        if label := prompts.ask_text(window, tr("New class"), text):
            assign_label(label)

    menu.addAction(theme.get_icon("plus"), tr("New class…"), prompt_new_class)
    menu.addAction(tr("No label"), partial(assign_label, ""))
    menu.addSeparator()
    for code, label in enumerate(state.edits.classes[:_MAX_CLASS_ENTRIES] if (state := workspace.undo_state) else ()):
        menu.addAction(theme.get_class_icon(code), theme.escape_menu_text(label), partial(assign_label, label))


def _create_sample_commands(window: QWidget, workspace: Workspace) -> dict[str, MenuCommand]:
    """Derive each command's text, enabled state and effect from one function that returns its target samples."""
    selection, populate_labels = workspace.selection, partial(_populate_label_menu, window, workspace)

    def get_selected() -> IntArray:
        return selection.sample_indices

    def filter_selected(included: bool) -> IntArray:
        indices = selection.sample_indices
        return indices[workspace.context.included[indices] == included] if workspace.context else indices

    def get_displayed() -> IntArray:
        return np.array([] if selection.current_loaded_index is None else [selection.current_loaded_index], np.intp)

    def is_displayed_included() -> bool:
        return workspace.context is None or bool(workspace.context.included[get_displayed()].all())

    def get_common_class() -> str | None:
        """Return the class of the selected samples, if they all have the same one."""
        if (state := workspace.undo_state) is None or not len(codes := state.edits.codes[get_selected()]):
            return None
        return state.edits.classes[codes[0]] if codes[0] >= 0 and np.all(codes == codes[0]) else None

    def bind_text(text: str, get_indices: _IndexGetter, format_text: Callable[[int], str]) -> Callable[[], str]:
        return lambda: format_text(count) if (count := len(get_indices())) else text

    def bind_tooltip(tooltip: str) -> Callable[[], str]:
        return lambda: _NEW_DATA_TOOLTIP if selection.is_current_new else tooltip

    def get_reference_text() -> str:
        if not get_common_class():
            return tr("Use class as re&ference")
        count = len(get_selected())
        return tr_plural(
            "Use class of {count:,} sample as re&ference", "Use class of {count:,} samples as re&ference", count
        )

    def has_classes() -> bool:
        return not workspace.is_regression

    get_included, get_excluded = partial(filter_selected, True), partial(filter_selected, False)
    return {
        "relabel": MenuCommand(
            bind_text(tr("Re&label"), get_selected,
                      lambda count: tr_plural("Re&label {count:,} sample", "Re&label {count:,} samples", count)),
            bind_tooltip(tr("Give the selected samples another class. Their files stay as they are.")),
            icon_name="label-outline", is_enabled=lambda: len(get_selected()),
            populate_menu=partial(populate_labels, get_selected), is_visible=has_classes,
        ),
        # The key that macOS calls "delete" is Backspace.
        "exclude": MenuCommand(
            bind_text(tr("E&xclude"), get_included,
                      lambda count: tr_plural("E&xclude {count:,} sample", "E&xclude {count:,} samples", count)),
            bind_tooltip(tr("Leave the selected samples out of the analysis")),
            lambda: workspace.set_excluded(get_included(), True), "eye-off-outline", "Del; Backspace",
            lambda: len(get_included()),
        ),
        "restore": MenuCommand(
            bind_text(tr("Re&store"), get_excluded,
                      lambda count: tr_plural("Re&store {count:,} sample", "Re&store {count:,} samples", count)),
            bind_tooltip(tr("Bring the selected samples back")),
            lambda: workspace.set_excluded(get_excluded(), False), "eye-outline", "Shift+Del; Shift+Backspace",
            lambda: len(get_excluded()),
        ),
        "reference": MenuCommand(
            get_reference_text, bind_tooltip(tr("Rank every other sample by its distance from this class")),
            lambda: workspace.set_reference_class(get_common_class()), "bullseye", is_enabled=get_common_class,
            is_visible=has_classes,
        ),
        "relabel current": MenuCommand(
            tr("Relabel &this sample"), bind_tooltip(tr("Give only the displayed sample another class")),
            is_enabled=lambda: len(get_displayed()), populate_menu=partial(populate_labels, get_displayed),
            is_visible=has_classes,
        ),
        "exclude current": MenuCommand(
            lambda: tr("Exclude t&his sample") if is_displayed_included() else tr("Restore t&his sample"),
            bind_tooltip(tr("Exclude or restore only the displayed sample")),
            lambda: workspace.set_excluded(get_displayed(), is_displayed_included()),
            is_enabled=lambda: len(get_displayed()),
        ),
    }  # fmt: skip
