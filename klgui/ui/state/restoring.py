"""Worker tasks that transfer an undo state to data that was read again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.loading import read_raw_dataset
from klgui.model.edit_record import get_sample_ids, get_tiling, restore_named_edits
from klgui.model.fitting.context import FitContext
from klgui.model.labeling.record import LabelingRecord
from klgui.model.regions.painting import RegionPainting
from klgui.model.storage.analysis import Analysis
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.state.defect_settings import DefectSettings
from klgui.ui.state.history import UndoState
from klgui.ui.state.mode_state import ModeState

MODE_STATE_TYPES: tuple[type[ModeState], ...] = (
    DefectSettings,
    LabelingRecord,
    RegionPainting,
)
_ROW_SETTINGS = ("sheet", "variable", "samples_in", "header", "skip_rows")


def restore_undo_state(
    analysis: Analysis, context: FitContext, is_unchanged: bool, progress: Progress
) -> tuple[UndoState, str]:
    """Return the undo state of `analysis` on `context`, and a notice about the edits that could not be restored."""
    data, record = context.data, analysis.edit_record
    if record.ids is None:
        edits, notice = restore_named_edits(data, analysis.edits, is_unchanged)
    else:
        has_same_rows = is_unchanged and len(record.ids.codes) == len(data.get_parent())
        record, notice = record.rebase_edits(context, has_same_rows, progress)
        edits, notice = record.get_edits(data), f"{notice} {record.describe_inactive(data, get_tiling(data))}"
    state = UndoState.from_view_state(analysis.requested_recipe, data, edits, record, analysis.view_state)
    state = replace(
        state, mode_states=_restore_mode_states(analysis.view_state, data), is_saved_model_valid=is_unchanged
    )
    return state, notice.strip()


def convert_undo_state(
    state: UndoState, old_context: FitContext, new_context: FitContext, progress: Progress
) -> tuple[UndoState, str]:
    """Return `state` transferred to the same files under other load options, and a notice about its edits.

    Manually selected nodes, features and axes are cleared, since they refer to the old features.
    """
    recipe = state.recipe.replace_settings(basis=None, nodes_off=None, picked=None, picked_axes=None)
    record = state.edit_record.merge_edits(old_context, state.edits, progress)
    has_same_rows = record.ids is not None and _has_same_rows(old_context, new_context, progress)
    record, notice = record.rebase_edits(new_context, has_same_rows, progress)
    pins = tuple(replace(pin, has_earlier_preparation=True) for pin in state.pinned_results)
    data, view_state = new_context.data, replace(state, pinned_results=pins).to_view_state()
    new_state = UndoState.from_view_state(recipe, data, record.get_edits(data), record, view_state)
    notice = f"{notice} {record.describe_inactive(data, get_tiling(old_context.data))}".strip()
    mode_states = _restore_mode_states(view_state, data)
    return replace(new_state, title=tr("Change the preparation"), mode_states=mode_states), notice


def _restore_mode_states(view_state: Mapping[str, Any], data: Dataset) -> dict[str, ModeState]:
    return {
        cls.key: cls.from_view_state(view_state[cls.key], data) for cls in MODE_STATE_TYPES if cls.key in view_state
    }


def _has_same_rows(old_context: FitContext, new_context: FitContext, progress: Progress) -> bool:
    """Return whether both read the same rows of an unchanged file, though with other columns or number formats."""
    old_data, new_data = old_context.data.get_parent(), new_context.data.get_parent()
    if (
        old_data.path is None
        or not old_data.parse_info.samples_in
        or (old_data.input_paths, len(old_data)) != (new_data.input_paths, len(new_data))
        or not np.array_equal(old_data.source_indices, new_data.source_indices)
        or any(getattr(old_data.parse_info, name) != getattr(new_data.parse_info, name) for name in _ROW_SETTINGS)
    ):
        return False
    expected_hashes = get_sample_ids(old_context, progress).content_hashes
    if np.array_equal(get_sample_ids(new_context, progress).content_hashes, expected_hashes):
        return True
    reread = read_raw_dataset(old_data.path, old_data.options, progress)
    return np.array_equal(reread.compute_hashes(progress), expected_hashes)
