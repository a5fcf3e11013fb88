"""The classes of a training set, with their priors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.runtime.arrays import FloatArray, IntArray, group_indices_by_key, subsample_evenly


@dataclass(frozen=True, eq=False)
class EncodedLabels:
    """Hold the integer class codes of a training set, and derive the priors P_i from them."""

    codes: IntArray
    """Each sample's class, 0 to c − 1. No class is empty."""
    has_equal_priors: bool = True

    @classmethod
    def make_single_class(cls, sample_count: int) -> EncodedLabels:
        """Return labels that put all samples in one class."""
        return cls(np.zeros(sample_count, dtype=np.intp))

    def __len__(self) -> int:
        return len(self.class_counts)

    @cached_property
    def class_counts(self) -> IntArray:
        return np.bincount(self.codes)

    @cached_property
    def priors(self) -> FloatArray:
        return np.full(len(self), 1 / len(self)) if self.has_equal_priors else self.class_counts / len(self.codes)

    @cached_property
    def sample_weights(self) -> FloatArray:
        """P_i / n_i for each sample. They sum to 1."""
        return (self.priors / self.class_counts)[self.codes]

    @property
    def scatter_weights(self) -> FloatArray:
        """P_i / (n_i − 1) for each class: the weight of its squared deviations in Sw."""
        return self.priors / np.maximum(self.class_counts - 1, 1)


def subsample_classes(codes: IntArray, max_count: int) -> IntArray:
    """Return at most about `max_count` ascending indices, subsampling the large classes evenly."""
    counts = np.bincount(codes)
    quotas = np.arange(1, min(max_count, int(counts.max())) + 1)
    quota = max(1, int((np.minimum(counts, quotas[:, None]).sum(axis=1) <= max_count).sum()))
    return np.sort(np.concatenate([subsample_evenly(indices, quota) for indices in group_indices_by_key(codes)]))
