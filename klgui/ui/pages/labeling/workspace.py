"""A workspace whose undo states also record the provenance of the labels. Start-up imports this module."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np
from PySide6.QtCore import QObject

from klgui.model.labeling.record import LabelingRecord
from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import tr
from klgui.ui.state.workspace import Workspace

CONFIRMED_LABELS_WARNING = tr(
    "Some labels are confirmed predictions, so the held-out accuracy compares the features with themselves, and is "
    "high even on noise. Report the accuracy from the random sample on the Sort page.",
    code="confirmed_labels",
)
SUGGESTED_LABELS_WARNING = tr(
    "Some labels were given to suggested samples, or beside clusters and predictions, so the held-out accuracy is "
    "biased. Report the accuracy from the random sample on the Sort page.",
    code="suggested_labels",
)


class LabelSource(Enum):
    """What the user sees while assigning a label."""

    OTHER_PAGE = auto()
    SUGGESTIONS = auto()
    """Suggestions, clusters or predictions."""
    AUDIT = auto()
    """The random sample, without predictions."""


class LabelingWorkspace(Workspace):
    """Add the labeling commands, which update the `LabelingRecord` among the mode states."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.label_source = LabelSource.OTHER_PAGE

    @property
    def labeling_record(self) -> LabelingRecord:
        return self.get_mode_state(LabelingRecord)

    @property
    def can_label(self) -> bool:
        """Whether the data is several images or signals, which a gallery can show, and has no numeric target."""
        return self.data is not None and self.data.kind.is_sampled and len(self.data) > 1 and not self.is_regression

    @property
    def bias_warnings(self) -> tuple[str, ...]:
        record, warnings = self.labeling_record, super().bias_warnings
        if record.has_confirmed_labels:
            return *warnings, CONFIRMED_LABELS_WARNING
        return (*warnings, SUGGESTED_LABELS_WARNING) if record.has_suggested_labels else warnings

    def relabel_samples(self, sample_indices: IntArray, label: str) -> None:
        """Assign `label`, and record `label_source` as its provenance."""
        if self.undo_state is None or not len(sample_indices):
            return
        record = self.labeling_record.with_manual_labels(sample_indices)
        if self.label_source is LabelSource.AUDIT:
            record = replace(record, audit=record.audit.record_answers(sample_indices.tolist(), label))
        elif self.label_source is LabelSource.SUGGESTIONS and label:
            record = replace(record, has_suggested_labels=True)
        self.set_mode_state(
            tr("Relabel samples"), record, edits=self.undo_state.edits.with_label(sample_indices, label)
        )

    def confirm_predictions(self, sample_indices: IntArray, codes: IntArray, reviewed_indices: IntArray) -> None:
        """Assign the predicted `codes` to `sample_indices`. Only those in `reviewed_indices` train the predictor."""
        if self.undo_state is None or not len(sample_indices):
            return
        edits, is_reviewed = self.undo_state.edits, np.isin(sample_indices, reviewed_indices)
        all_codes = edits.codes.astype(np.intp)
        all_codes[sample_indices] = codes
        record = self.labeling_record.with_confirmed_labels(sample_indices, len(all_codes))
        record = record.with_manual_labels(sample_indices[is_reviewed])
        self.set_mode_state(tr("Confirm predictions"), record, edits=edits.with_codes(edits.classes, all_codes))

    def add_class(self, name: str) -> None:
        """Add a class without samples."""
        if state := self.undo_state:
            record = replace(self.labeling_record, retired_classes=self.labeling_record.retired_classes - {name})
            self.set_mode_state(tr("Add a class"), record, edits=state.edits.with_label(np.empty(0, np.intp), name))

    def rename_class(self, old_name: str, new_name: str) -> None:
        """Rename a class or, if `new_name` exists, merge it into that class."""
        if (state := self.undo_state) is None or not new_name or new_name == old_name:
            return
        edits, record, code = state.edits, self.labeling_record, state.edits.classes.index(old_name)
        title = tr("Merge classes") if new_name in edits.classes else tr("Rename a class")
        # Saved edits are differences from the loaded class codes, so a loaded class cannot be renamed in place.
        if new_name in edits.classes or old_name in state.data.class_target.names:
            edits = edits.with_label(np.flatnonzero(edits.codes == code), new_name)
            record = replace(record, retired_classes=(record.retired_classes | {old_name}) - {new_name})
        else:
            edits = replace(edits, classes=(*edits.classes[:code], new_name, *edits.classes[code + 1 :]))
        record = replace(record, audit=record.audit.rename_class(old_name, new_name))
        reference_class = new_name if state.reference_class == old_name else state.reference_class
        self.set_mode_state(title, record, edits=edits, reference_class=reference_class)

    def draw_audit_samples(self, count: int) -> None:
        """Add `count` random samples without a manual label to the audit."""
        if state := self.undo_state:
            record = self.labeling_record
            audit = record.audit.draw_samples(record.get_manual_edits(state.edits), count)
            self.set_mode_state(tr("Draw a random sample"), replace(record, audit=audit))
