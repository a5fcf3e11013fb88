"""The undoable state of the Defects mode. Independent of Qt."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.defects.defect_model import DefectModel
from klgui.model.defects.training import fit_defect_model
from klgui.model.fitting.context import FitContext
from klgui.runtime.arrays import IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress
from klgui.ui.state.mode_state import FittedMode

ALL_CLASSES = ""


@dataclass(frozen=True)
class DefectSettings:
    """Which images are good, and the score above which an image is defective."""

    key: ClassVar[str] = DefectModel.task
    good_class: str | None = None
    """A class name or ALL_CLASSES. None until the user has chosen."""
    limit: float = 1.0
    network: bool | str = False
    """As in `fit_defect_model`."""

    def to_view_state(self, data: Dataset) -> dict[str, Any]:
        return {"good_class": self.good_class, "limit": self.limit, "network": self.network}

    @classmethod
    def from_view_state(cls, state: Mapping[str, Any], data: Dataset) -> Self:
        return cls(state["good_class"], state["limit"], state.get("network", False))

    def fit_model(self, context: FitContext, previous: FittedMode | None, progress: Progress) -> DefectModel:
        """Fit to the good images of `context`. A change of `limit` alone reuses `previous`."""
        if self.good_class is None:
            raise InputError("Choose the good images first.", code="good_images_not_chosen")
        if (
            previous
            and isinstance(previous.model, DefectModel)
            and replace(self, limit=previous.model.limit) == previous.state
        ):
            return replace(previous.model, limit=self.limit)
        good_data = context.data.subset(list_good_indices(context, self.good_class))
        return replace(fit_defect_model(good_data, self.network, progress=progress), limit=self.limit)


def list_good_indices(context: FitContext, good_class: str) -> IntArray:
    """List the samples of `good_class` that are neither excluded nor in the test set."""
    data, target = context.data, context.data.class_target
    mask = context.included if data.test_mask is None else context.included & ~data.test_mask
    if good_class != ALL_CLASSES:
        mask = mask & np.isin(target.codes, [code for code, name in enumerate(target.names) if name == good_class])
    return np.flatnonzero(mask)
