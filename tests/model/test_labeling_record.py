import json

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.labeling.audit import Audit
from klgui.model.labeling.record import LabelingRecord

DATA = Dataset.from_arrays(np.zeros((11, 4, 4)), kind="images")
RECORD = LabelingRecord(Audit(3, (7, 2), {7: "a"})).with_confirmed_labels(np.array([0, 10]), len(DATA))


def test_view_state_round_trip():
    restored = LabelingRecord.from_view_state(json.loads(json.dumps(RECORD.to_view_state(DATA))), DATA)
    assert restored.audit == RECORD.audit and np.flatnonzero(restored.confirmed_mask).tolist() == [0, 10]


def test_other_samples_drop_indices_and_keep_bias():
    restored = LabelingRecord.from_view_state(RECORD.to_view_state(DATA), DATA.subset(slice(1, None)))
    assert restored.has_confirmed_labels and restored.confirmed_mask is None and not restored.audit.sample_indices
