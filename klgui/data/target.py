"""What a model learns to predict: classes, a numeric response, or nothing."""

from dataclasses import dataclass

import numpy as np

from klgui.data.labels import UNLABELED
from klgui.runtime.arrays import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ClassTarget:
    """A class for each sample."""

    names: tuple[str, ...]
    """In natural order, then the classes that edits added. A subset keeps all, so that class colors are stable."""
    codes: IntArray
    """Each sample's index in `names`, or UNLABELED."""

    @classmethod
    def create_unlabeled(cls, sample_count: int) -> ClassTarget:
        return cls((), np.full(sample_count, UNLABELED))

    def select_samples(self, indices: IntArray) -> ClassTarget:
        return ClassTarget(self.names, self.codes[indices])


@dataclass(frozen=True, eq=False)
class NumericTarget:
    """A measured value for each sample, or NaN where it is missing."""

    values: FloatArray
    name: str = "target"
    """Of its column or variable. It is stored in saved files and exports, so it is not translated."""

    def select_samples(self, indices: IntArray) -> NumericTarget:
        return NumericTarget(self.values[indices], self.name)


type Target = ClassTarget | NumericTarget | None
