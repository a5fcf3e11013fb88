"""The input of every export."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from klgui.data.dataset import Dataset
from klgui.model.edits import NamedEdits
from klgui.model.evaluation.checks import AnyEvaluation, evaluate_with_checks
from klgui.model.evaluation.metrics import ClassificationMetrics
from klgui.model.evaluation.outliers import Outliers
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.model import Model
from klgui.runtime.arrays import IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress


@dataclass(frozen=True, eq=False)
class AppliedTestSet:
    """Labeled new data that the model was applied to."""

    data: Dataset
    metrics: ClassificationMetrics | RegressionMetrics | None
    error: str = ""
    """The reason why `metrics` is None."""


@dataclass(frozen=True, eq=False)
class ExportResults:
    """A model, with the results and the edits that an export can include."""

    model: Model
    evaluation: AnyEvaluation | None = None
    outliers: Outliers | None = None
    selected_indices: IntArray | None = None
    """The selection; by default, every sample that is not excluded."""
    edits: NamedEdits = field(default_factory=NamedEdits)
    extra_notes: tuple[str, ...] = ()
    """Further notes to show beside the held-out accuracy."""
    in_sample: bool = False
    """Whether the user asked for the fitted model's values on its own training samples."""
    evaluation_error: str = ""
    """The reason why no evaluation is possible."""
    test_set: AppliedTestSet | None = None

    def ensure_evaluation(self, progress: Progress) -> ExportResults:
        """Return the results with the evaluation that held-out values need, or with the reason why there is none."""
        if self.evaluation or self.in_sample or not self.model.is_supervised:
            return self
        try:
            evaluation = evaluate_with_checks(self.model.context, self.model.requested_recipe, progress=progress)
        except InputError as error:
            return replace(self, evaluation_error=error.message)
        return replace(self, evaluation=evaluation)

    @cached_property
    def sample_indices(self) -> IntArray:
        """The samples that a table lists."""
        if self.selected_indices is None:
            return np.flatnonzero(self.model.context.included)
        return np.asarray(self.selected_indices, np.intp)

    @property
    def evaluation_notes(self) -> tuple[str, ...]:
        """All notes that accompany the held-out accuracy."""
        return (*(self.evaluation.notes if self.evaluation else ()), *self.extra_notes)
