"""The state of a labeling, and the step that should follow. Independent of Qt."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from klgui.data.labels import UNLABELED
from klgui.model.edits import Edits
from klgui.model.labeling.audit import AuditAccuracy
from klgui.model.labeling.engine import LabelingEngine
from klgui.model.labeling.predictor import LabelPredictions
from klgui.model.labeling.record import LabelingRecord
from klgui.runtime.arrays import BoolArray, IntArray
from klgui.runtime.progress import Progress

SUGGESTION_COUNT = 12
AUDIT_COUNT = 20
NO_INDICES: IntArray = np.empty(0, np.intp)
_MIN_LABELS_PER_CLASS = 4
_MIN_ACCEPTABLE_ACCURACY = 0.9


class Step(Enum):
    """The recommended action."""

    LABEL = auto()
    SUGGEST = auto()
    AUDIT = auto()
    CONFIRM = auto()
    EXPORT = auto()


@dataclass(frozen=True, eq=False)
class PredictionResult:
    """The engine's output for one set of labels."""

    edits: Edits
    record: LabelingRecord
    predictions: LabelPredictions
    suspect_indices: IntArray
    """The manual labels, and then the confirmed ones, that the predictor contradicts."""
    accuracy: AuditAccuracy | None
    """None until every sample of the audit is answered, so that the user cannot stop at a favorable value."""


def compute_predictions(
    engine: LabelingEngine, edits: Edits, record: LabelingRecord, progress: Progress
) -> PredictionResult:
    """Predict from the manual labels of `edits`."""
    audit = record.audit
    predictions = engine.predict_labels(record.get_manual_edits(edits), audit, progress)
    suspects = predictions.suspect_indices
    if record.confirmed_mask is not None:
        is_contradicted = (predictions.codes != edits.codes) & (predictions.codes != UNLABELED)
        outdated = np.flatnonzero(record.confirmed_mask & is_contradicted & ~edits.excluded)
        suspects = np.concatenate([suspects, outdated[np.argsort(-predictions.margins[outdated])]])
    # Also while answers are pending, so that its slow first call is over before the last answer.
    accuracy = audit.estimate_accuracy(edits, predictions) if audit.sample_indices else None
    is_complete = not len(audit.list_pending_indices(edits))
    return PredictionResult(edits, record, predictions, suspects, accuracy if is_complete else None)


@dataclass(frozen=True, eq=False)
class LabelingStatus:
    """The current labels, with the latest predictions, which may belong to earlier labels."""

    edits: Edits
    record: LabelingRecord
    result: PredictionResult | None
    suggested_indices: IntArray

    @property
    def current_result(self) -> PredictionResult | None:
        """`result`, if it belongs to the current labels."""
        result = self.result
        return result if result and result.edits is self.edits and result.record is self.record else None

    @cached_property
    def manual_codes(self) -> IntArray:
        return self.record.get_manual_edits(self.edits).codes

    @cached_property
    def predicted_codes(self) -> IntArray:
        """UNLABELED for the pending audit samples, and for all samples if the class codes have changed."""
        result = self.result
        if result is None or self.edits.classes[: len(result.edits.classes)] != result.edits.classes:
            return np.full(len(self.edits.codes), UNLABELED)
        codes = result.predictions.codes.copy()
        codes[self.pending_audit_indices] = UNLABELED
        return codes

    @cached_property
    def pending_audit_indices(self) -> IntArray:
        return self.record.audit.list_pending_indices(self.edits)

    @cached_property
    def is_open(self) -> BoolArray:
        """Whether a sample can be suggested or drawn for the audit."""
        mask: BoolArray = (self.manual_codes == UNLABELED) & ~self.edits.excluded
        mask[list(self.record.audit.sample_indices)] = False
        return mask

    @property
    def pending_suggested_indices(self) -> IntArray:
        return self.suggested_indices[self.is_open[self.suggested_indices]]

    @cached_property
    def is_confirmable(self) -> BoolArray:
        """Whether a sample has a prediction and no label."""
        mask: BoolArray = (self.edits.codes == UNLABELED) & (self.predicted_codes != UNLABELED) & ~self.edits.excluded
        return mask

    @cached_property
    def label_counts(self) -> IntArray:
        return self._count_codes(self.edits.codes[~self.edits.excluded])

    @cached_property
    def prediction_counts(self) -> IntArray:
        return self._count_codes(self.predicted_codes[self.is_confirmable])

    @cached_property
    def training_counts(self) -> IntArray:
        is_training = ~self.edits.excluded
        is_training[list(self.record.audit.sample_indices)] = False
        return self._count_codes(self.manual_codes[is_training])

    @property
    def can_predict(self) -> bool:
        return int(np.count_nonzero(self.training_counts)) > 1

    @cached_property
    def listed_codes(self) -> list[int]:
        """The class codes in the order of their number keys."""
        retired, counts = self.record.retired_classes, self._count_codes(self.edits.codes)
        return [code for code, name in enumerate(self.edits.classes) if counts[code] or name not in retired]

    def choose_next_step(self) -> Step:
        """Return the step that should follow, if the user is not in the middle of a batch."""
        if len(self.pending_audit_indices):
            return Step.AUDIT
        if not (self.is_open & (self.edits.codes == UNLABELED)).any():
            return Step.EXPORT
        if not self.can_predict:
            return Step.SUGGEST
        if self.record.audit.answers:
            accuracy = self.result.accuracy if self.result else None
            return Step.SUGGEST if accuracy and accuracy.accuracy < _MIN_ACCEPTABLE_ACCURACY else Step.CONFIRM
        min_count = max(2 * SUGGESTION_COUNT, _MIN_LABELS_PER_CLASS * int(np.count_nonzero(self.training_counts)))
        return Step.AUDIT if self.training_counts.sum() >= min_count else Step.SUGGEST

    def _count_codes(self, codes: IntArray) -> IntArray:
        return np.bincount(codes[codes != UNLABELED], minlength=len(self.edits.classes))
