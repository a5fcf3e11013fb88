"""The provenance of labels: which of them depend on the features, and which form the random sample."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED
from klgui.model.edits import Edits
from klgui.model.labeling.audit import Audit
from klgui.runtime.arrays import BoolArray, IntArray

_AUDIT_SEED = 1
"""The embedding draws its landmarks with seed 0, and the audit must be independent of them."""


@dataclass(frozen=True, eq=False)
class LabelingRecord:
    """What `Edits` does not hold about a labeling. The keys of `to_view_state` are part of the saved format."""

    key: ClassVar[str] = "labeling"
    audit: Audit = Audit(_AUDIT_SEED)  # noqa: RUF009 (immutable)
    confirmed_mask: BoolArray | None = None
    """The samples whose label is a prediction that was confirmed in bulk. None if there are none."""
    has_suggested_labels: bool = False
    """Whether any label was given to a suggested sample, or beside a cluster or a prediction."""
    has_confirmed_labels: bool = False
    retired_classes: frozenset[str] = frozenset()
    """The names that were renamed or merged away. `Edits.classes` keeps them, so that class codes are stable."""

    def get_manual_edits(self, edits: Edits) -> Edits:
        """Return `edits` without the confirmed labels, which must not train the predictor that produced them."""
        if self.confirmed_mask is None:
            return edits
        return replace(edits, codes=np.where(self.confirmed_mask, UNLABELED, edits.codes.astype(np.intp)))

    def with_manual_labels(self, indices: IntArray) -> LabelingRecord:
        """Return a copy in which the labels at `indices` are the user's own."""
        if self.confirmed_mask is None:
            return self
        mask = self.confirmed_mask.copy()
        mask[indices] = False
        return replace(self, confirmed_mask=mask)

    def with_confirmed_labels(self, indices: IntArray, sample_count: int) -> LabelingRecord:
        """Return a copy in which the labels at `indices` are confirmed predictions."""
        mask = np.zeros(sample_count, bool) if self.confirmed_mask is None else self.confirmed_mask.copy()
        mask[indices] = True
        return replace(self, confirmed_mask=mask, has_confirmed_labels=True)

    def to_view_state(self, data: Dataset) -> dict[str, Any]:
        """Return JSON values, with a checksum of the samples of `data` that the indices refer to."""
        state: dict[str, Any] = {
            "suggested": self.has_suggested_labels,
            "confirmed": self.has_confirmed_labels,
            "retired_classes": sorted(self.retired_classes),
        }
        if self.audit.sample_indices or self.confirmed_mask is not None:
            mask = np.zeros(len(data), bool) if self.confirmed_mask is None else self.confirmed_mask
            state |= {
                "sample_checksum": _compute_name_checksum(data),
                "confirmed_mask": base64.b64encode(np.packbits(mask).tobytes()).decode(),
                "audit_seed": self.audit.seed,
                "audit": [[index, self.audit.answers.get(index)] for index in self.audit.sample_indices],
            }
        return state

    @classmethod
    def from_view_state(cls, state: Mapping[str, Any], data: Dataset) -> LabelingRecord:
        """Invert `to_view_state`. If `data` has other samples, the audit and the mask are dropped."""
        record = cls(
            has_suggested_labels=bool(state.get("suggested")),
            has_confirmed_labels=bool(state.get("confirmed")),
            retired_classes=frozenset(state.get("retired_classes", ())),
        )
        if "sample_checksum" not in state or state["sample_checksum"] != _compute_name_checksum(data):
            return record
        mask = np.unpackbits(np.frombuffer(base64.b64decode(state["confirmed_mask"]), np.uint8), count=len(data))
        answers = {index: label for index, label in state["audit"] if label is not None}
        audit = Audit(state["audit_seed"], tuple(index for index, _ in state["audit"]), answers)
        return replace(record, audit=audit, confirmed_mask=mask.astype(bool))


def _compute_name_checksum(data: Dataset) -> int:
    return zlib.crc32("\0".join(data.names).encode(errors="surrogatepass"))
