"""The samples that one model may learn from."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from klgui.core.labels import EncodedLabels
from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED
from klgui.runtime.arrays import FloatArray, IntArray

_STRATUM_COUNT = 4
_MIN_STRATUM_SIZE = 3


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The indices and re-encoded labels of the samples that one model is fitted on."""

    sample_indices: IntArray
    """Ascending. With two classes or more, only the labelled samples."""
    y: IntArray
    """Each sample's index in `class_codes`."""
    class_codes: IntArray
    """The data set's codes of the classes that take part. Empty unless there are two or more."""
    unlabeled_indices: IntArray
    """The samples without a label, which an unsupervised transform and label propagation may use."""
    group_key: int = 0
    """A hash of the given and corrected groups, on which the search and the outlier limits depend."""
    propagated_indices: IntArray = field(default_factory=lambda: np.empty(0, np.intp))
    """Ascending. The unlabeled samples that train the transform and the classifier under a predicted label."""
    propagated_y: IntArray = field(default_factory=lambda: np.empty(0, np.intp))
    """The predicted index in `class_codes` of each of `propagated_indices`. It is never a reference for a score."""
    targets: FloatArray | None = None
    """The numeric response of each of `sample_indices`. Its quantile strata then stand in for the classes."""

    @classmethod
    def from_dataset(cls, indices: IntArray, data: Dataset) -> TrainingSet:
        """Create the training set of these samples. A numeric response needs two different values among them."""
        is_measured = np.zeros(len(indices), bool) if data.targets is None else ~np.isnan(data.targets[indices])
        if data.targets is None or not is_measured.any() or not np.ptp(targets := data.targets[indices[is_measured]]):
            return cls.from_indices(indices, data.class_target.codes)
        strata = _stratify_targets(targets)
        return cls(indices[is_measured], strata, np.arange(strata.max() + 1), indices[~is_measured], targets=targets)

    @classmethod
    def from_indices(cls, indices: IntArray, data_codes: IntArray) -> TrainingSet:
        """Create the training set of these samples. `data_codes` has a class code for each sample of the data set."""
        codes = data_codes[indices]
        is_labeled = codes != UNLABELED
        is_present = np.bincount(codes[is_labeled]) > 0
        if is_present.sum() < 2:
            return cls(indices, np.zeros(len(indices), dtype=np.intp), indices[:0], indices[:0])
        y = (np.cumsum(is_present) - 1)[codes[is_labeled]]
        return cls(indices[is_labeled], y, np.flatnonzero(is_present), indices[~is_labeled])

    @property
    def is_supervised(self) -> bool:
        return len(self.class_codes) > 1

    def get_class_labels(self, priors: str | None) -> EncodedLabels:
        """Return `y` with the priors that the setting `priors` names."""
        return EncodedLabels(self.y, has_equal_priors=priors != "sample")

    def get_fitted_labels(self, priors: str | None) -> EncodedLabels:
        """Like `get_class_labels`, for `y` followed by `propagated_y`."""
        y = np.concatenate([self.y, self.propagated_y]) if len(self.propagated_y) else self.y
        return EncodedLabels(y, has_equal_priors=priors != "sample")

    @cached_property
    def cache_key(self) -> tuple[int, ...]:
        arrays = self.sample_indices, self.y, self.class_codes, self.unlabeled_indices
        propagated = self.propagated_indices, self.propagated_y
        targets = () if self.targets is None else (self.targets,)
        return (*(hash(array.tobytes()) for array in (*arrays, *propagated, *targets)), self.group_key)


def _stratify_targets(targets: FloatArray) -> IntArray:
    """Return consecutive codes of at least two strata of about equal size. Equal `targets` share a stratum."""
    _, ranks, counts = np.unique(targets, return_inverse=True, return_counts=True)
    stratum_count = min(max(len(targets) // _MIN_STRATUM_SIZE, 2), _STRATUM_COUNT)
    strata = (counts.cumsum() - counts / 2) * stratum_count // len(targets)
    return np.asarray(np.unique(strata, return_inverse=True)[1][ranks])
