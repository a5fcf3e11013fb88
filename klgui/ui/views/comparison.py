"""Pinned results, for comparing recipes."""

import numpy as np

from klgui.model.evaluation.metrics import format_percent
from klgui.model.recipes.recipe import Recipe
from klgui.runtime.messages import join_messages, tr
from klgui.ui.formatting import format_recipe_summary, list_preparation_steps
from klgui.ui.state.history import PinnedResult
from klgui.ui.state.workspace import Workspace
from klgui.ui.views.base import WorkspaceView
from klgui.ui.widgets.array_table import ArrayColumn, ArrayTable
from klgui.ui.widgets.controls import create_button, create_hbox, create_vbox, create_wrapping_label

_RECIPE_TOOLTIP = tr("The preparation and the recipe. “Use recipe” does not change the preparation.")


class ComparisonView(WorkspaceView):
    """List the pinned results, and restore the recipe of the selected one."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.table = ArrayTable()
        self.table.setToolTip(tr("The pinned results. Select one to use its recipe again."))
        self.table.set_empty_text(tr("Pin a result, change the recipe, and pin again"))
        self.table.current_changed.connect(self._set_current_index)
        self.use_button = create_button(tr("Use recipe"), tr("Restore this result's recipe"), self._use_recipe)
        self.remove_button = create_button(tr("Remove"), tr("Remove this result from the table"), self._remove_pin)
        note = tr("The best of many tries is optimistically biased. Confirm it on a test set.")
        footer = create_hbox((create_wrapping_label(text=note), 1), self.use_button, self.remove_button)
        create_vbox((self.table, 1), footer, parent=self, margin=2)
        self._set_current_index(None)
        self.connect_refresh(self._refresh_view, workspace.undo_state_changed)

    @property
    def _pins(self) -> tuple[PinnedResult, ...]:
        return self.workspace.undo_state.pinned_results if self.workspace.undo_state else ()

    def pin_result(self) -> None:
        """Add the current held-out result to the table, as one undo step."""
        model, evaluation, state = self.workspace.model, self.workspace.evaluation, self.workspace.undo_state
        if model is None or evaluation is None or state is None:
            return
        low, high = evaluation.interval
        summary, settings = format_recipe_summary(model.recipe), state.recipe.get_explicit_settings()
        summary = summary if settings else tr("Automatic: {summary}", summary=summary)
        if model.data.kind.is_sampled:
            steps = list_preparation_steps(model.data.preparation, model.data.kind)
            summary = join_messages(" → ", (join_messages(", ", steps) or tr("No preparation"), summary))
        remarks = (
            tr("on the test set") if evaluation.on_test_set else "",
            evaluation.qualifier,
            tr("tuned on all data") if state.is_tuned else "",
        )
        pin = PinnedResult(
            settings=settings,
            tuned=state.is_tuned,
            summary=summary,
            accuracy=evaluation.balanced_accuracy,
            interval=tr("{low:.1%} to {high}", low=low, high=format_percent(high)),
            samples=len(evaluation.sample_indices),
            remarks=join_messages(", ", filter(None, remarks)),
        )
        self.workspace.set_pinned_results(tr("Pin a result"), (*state.pinned_results, pin))

    def _refresh_view(self) -> None:
        pins = self._pins
        if not self.update_inputs("pins", pins):
            return
        accuracies = np.array([pin.accuracy for pin in pins])
        texts = [format_percent(pin.accuracy) for pin in pins]
        columns = [
            ArrayColumn(tr("Held out"), accuracies, texts.__getitem__, has_bars=True, tooltip=tr("Balanced accuracy")),
            ArrayColumn(tr("95% interval"), np.array([pin.interval for pin in pins])),
            ArrayColumn(tr("Samples"), np.array([pin.samples for pin in pins])),
            ArrayColumn(tr("Remarks"), np.array([_format_remarks(pin) for pin in pins])),
            ArrayColumn(tr("Recipe"), np.array([pin.summary for pin in pins]), tooltip=_RECIPE_TOOLTIP),
        ]
        self.table.set_columns([])  # clears the selected row, and fits the widths again
        self.table.set_columns(columns if pins else [])
        self._set_current_index(None)

    def _set_current_index(self, index: int | None) -> None:
        self._current_index = index
        self.use_button.setEnabled(index is not None)
        self.remove_button.setEnabled(index is not None)

    def _use_recipe(self) -> None:
        if self._current_index is not None:
            pin = self._pins[self._current_index]
            self.workspace.set_recipe(tr("Use a pinned recipe"), Recipe(**pin.settings), pin.tuned)

    def _remove_pin(self) -> None:
        if self._current_index is not None:
            remaining = tuple(pin for index, pin in enumerate(self._pins) if index != self._current_index)
            self.workspace.set_pinned_results(tr("Remove a pinned result"), remaining)


def _format_remarks(pin: PinnedResult) -> str:
    preparation = tr("earlier preparation") if pin.has_earlier_preparation else ""
    return ", ".join(filter(None, (preparation, pin.remarks)))
