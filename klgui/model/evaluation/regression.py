"""Held-out evaluation of a numeric response."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.model.evaluation.folds import DEFAULT_FOLD_COUNT, CrossValidation, run_folds
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.fitting.context import FitContext
from klgui.model.recipes.recipe import Recipe
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.parallel import limit_blas_threads
from klgui.runtime.progress import NULL_PROGRESS, Progress


@dataclass(frozen=True, eq=False)
class RegressionEvaluation(CrossValidation, RegressionMetrics):
    """Held-out results. The metrics come from the test set if the data has one, and otherwise from the folds."""

    @property
    def headline(self) -> str:
        if self.on_test_set:
            return tr("test set {error}", error=super().headline)
        return tr("held out {error}", error=super().headline)

    @cached_property
    def predicted(self) -> FloatArray:
        """For every sample, the value given by a model that had not seen it."""
        return self._merge_folds([fold.y_pred for fold in self.fold_results])

    def _get_tested_indices(self) -> IntArray:
        return self.sample_indices


@limit_blas_threads()
def evaluate_regression(
    context: FitContext, recipe: Recipe, folds: int = DEFAULT_FOLD_COUNT, progress: Progress = NULL_PROGRESS
) -> RegressionEvaluation:
    """Cross-validate `recipe` on the numeric response of `context`. `evaluate` adds the check for selection bias."""
    data, run = context.data, run_folds(context, recipe, folds, progress)
    assert data.targets is not None
    qualifier, notes = run.describe_caveats(np.arange(0), progress)
    values = data.targets[run.sample_indices], run.merge_tested(lambda fold: fold.y_pred)
    metrics = data.target_name, run.sample_indices, *values, run.group_ids, tuple(notes)
    return RegressionEvaluation(*metrics, *run.get_fields(), qualifier=qualifier)
