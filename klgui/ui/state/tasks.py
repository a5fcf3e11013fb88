"""The workspace's worker tasks. This module imports numba and SciPy, so start-up code uses `lazy.tasks`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from klgui.core.classifiers.novelty import NoveltyModel
from klgui.data.dataset import Dataset
from klgui.data.loading import load
from klgui.model.edit_record import EditRecord
from klgui.model.edits import Edits
from klgui.model.evaluation.checks import AnyEvaluation, evaluate_with_checks
from klgui.model.evaluation.cross_validation import Evaluation, evaluate_context
from klgui.model.evaluation.metrics import ClassificationMetrics
from klgui.model.evaluation.outliers import fit_novelty_model
from klgui.model.evaluation.prediction import Predictions, apply_model, score_regression_test_set, score_test_set
from klgui.model.evaluation.regression import RegressionEvaluation
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.evaluation.selection_bias import EditedContext
from klgui.model.fitting.context import FitContext
from klgui.model.fitting.pipeline import Pipeline
from klgui.model.model import Model, fit_context
from klgui.model.recipes.recipe import AUTOMATIC, Recipe
from klgui.model.search.hyperparameters import SearchResult
from klgui.model.search.space import get_default_recipe
from klgui.model.storage.analysis import Analysis, DataReference, compute_digest
from klgui.model.storage.files import open_analysis as open_analysis
from klgui.model.storage.files import save_analysis as save_analysis
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.state.history import UndoState
from klgui.ui.state.restoring import convert_undo_state, restore_undo_state

_MODEL_KEPT_NOTICE = tr(
    "The saved model is open, unchanged. To edit or refit, open the analysis again and choose Refit.", code="model_kept"
)
_REFIT_NOTICE = tr("The data has changed since this analysis was saved, so the model is fitted again.", code="refitted")


@dataclass(frozen=True, eq=False)
class LoadedDocument:
    """Data ready for the workspace, with what a saved analysis adds to it."""

    context: FitContext | None
    """The data as loaded, without edits. None if only a saved model is open."""
    undo_state: UndoState | None
    saved_analysis: Analysis | None = None
    model: Model | None = None
    notice: str = ""
    new_data: Path | Dataset | None = None
    """The data to apply the model to, once it is fitted."""
    saved_model_only: LoadedDocument | None = None
    """The alternative to refitting, where the data has changed and the file holds a model."""

    @property
    def new_data_path(self) -> Path | None:
        return self.new_data if isinstance(self.new_data, Path) else None


@dataclass(frozen=True, eq=False)
class AnalysisResult:
    """A fitted model, with its cross-validation once that has finished."""

    model: Model
    is_preview: bool = False
    """Whether the model has the default settings, and is shown while the hyperparameter search runs."""
    evaluation: Evaluation | None = None
    evaluation_error: str = ""
    """The reason why no evaluation is possible."""
    regression_evaluation: RegressionEvaluation | None = None
    """Takes the place of `evaluation` for a numeric response."""

    @property
    def any_evaluation(self) -> AnyEvaluation | None:
        return self.evaluation or self.regression_evaluation

    @property
    def is_complete(self) -> bool:
        is_pending = self.model.training_set.is_supervised and not (self.any_evaluation or self.evaluation_error)
        return not self.is_preview and not is_pending


@dataclass(frozen=True, eq=False)
class NewDataResult:
    """The output of a model on new data."""

    predictions: Predictions
    metrics: ClassificationMetrics | None
    """None unless the new data has labels, and so serves as a test set."""
    evaluation_error: str = ""
    regression_metrics: RegressionMetrics | None = None
    """Takes the place of `metrics` for a numeric response."""

    @property
    def any_metrics(self) -> ClassificationMetrics | RegressionMetrics | None:
        return self.metrics or self.regression_metrics


def compile_kernels(progress: Progress) -> None:
    """Load, and on the first start compile, the commonly needed kernels by evaluating random images."""
    noise = np.random.default_rng(0).integers(0, 255, (12, 16, 16), dtype=np.uint8)
    context = FitContext(Dataset.from_arrays(noise, np.arange(12) % 2, kind="images"))
    evaluate_context(context, AUTOMATIC, 2, progress)


def load_data_document(path: Path, options: dict[str, Any], progress: Progress) -> LoadedDocument:
    """Load the data at `path` as a new document."""
    return create_document(load(path, progress=progress, **options))


def create_document(data: Dataset) -> LoadedDocument:
    """Create a document with the automatic recipe and no edits."""
    return LoadedDocument(FitContext(data), UndoState("", AUTOMATIC, data, Edits.from_dataset(data), EditRecord()))


def migrate_document(data: Dataset, state: UndoState, old_context: FitContext, progress: Progress) -> LoadedDocument:
    """Transfer `state` to `data`, which is the files of `old_context` read with other options."""
    context = FitContext(data)
    state, notice = convert_undo_state(state, old_context, context, progress)
    return LoadedDocument(context, state, notice=notice)


def load_saved_document(analysis: Analysis, path: Path, data_path: Path | None, progress: Progress) -> LoadedDocument:
    """Load the data of `analysis`, which was read from `path`. With `data_path` None, only its model is opened."""
    new_data, new_data_notice = analysis.find_new_data(path, data_path), ""
    if (old_path := analysis.new_data_path) and new_data is None:
        new_data_notice = tr("The new data is no longer at {path}.", code="new_data_missing", path=old_path)

    def join_notices(*notices: str) -> str:
        return " ".join(filter(None, (*notices, new_data_notice)))

    notice: str = tr("Only the saved model is open. It can be applied to new data.", code="model_only")
    model_only = LoadedDocument(None, None, analysis, notice=join_notices(notice), new_data=new_data)
    if analysis.data is None or data_path is None:
        return model_only
    try:
        data = analysis.data.load_data(data_path, path, progress)
    except InputError as error:
        if analysis.pipeline is None:
            raise
        reason = tr("The training data cannot be read. {error}", code="training_data_unreadable", error=error)
        return replace(model_only, notice=join_notices(reason, notice))
    if data.targets is not None and analysis.pipeline and not analysis.pipeline.regressor:
        # The analysis was saved when no target was inferred.
        options = analysis.data.options.replace_options(target_column="")
        data = replace(analysis.data, options=options).load_data(data_path, path, progress)
    context = FitContext(data)
    is_unchanged = compute_digest(context, data, progress) == analysis.data.digest
    state, edits_notice = restore_undo_state(analysis, context, is_unchanged, progress)
    if is_unchanged:
        model = analysis.restore_model(create_edited_context(context, state.edits), progress)
        return LoadedDocument(context, state, analysis, model, join_notices(edits_notice), new_data)
    model_only = replace(model_only, notice=join_notices(_MODEL_KEPT_NOTICE), new_data=new_data or data)
    notice = join_notices(_REFIT_NOTICE, edits_notice)
    return LoadedDocument(context, state, analysis, None, notice, new_data, model_only if analysis.pipeline else None)


def create_edited_context(context: FitContext, edits: Edits) -> FitContext:
    """Return `context` with the labels and exclusions of `edits`."""
    return EditedContext.from_edits(context, edits)


def fit_preview_model(context: FitContext, recipe: Recipe, progress: Progress) -> AnalysisResult:
    """Fit with the default value of every automatic setting, without a search."""
    search_result = SearchResult(get_default_recipe(recipe, context.data, context.training_set))
    model = _prepare_for_display(fit_context(context, recipe, progress, search_result))
    return AnalysisResult(model, is_preview=context.training_set.is_supervised)


def fit_final_model(context: FitContext, recipe: Recipe, progress: Progress) -> AnalysisResult:
    """Fit with a search over the automatic settings."""
    return AnalysisResult(_prepare_for_display(fit_context(context, recipe, progress)))


def _prepare_for_display(model: Model) -> Model:
    """Compute a deferred spectrum, and make each axis's scores contiguous, so that the GUI thread does neither."""
    np.asarray(model.pipeline.projection.spectrum)
    return replace(model, scores=np.asfortranarray(model.scores))


def evaluate_result(result: AnalysisResult, progress: Progress) -> AnalysisResult:
    """Return `result` with its cross-validation, or with the reason why there is none."""
    try:
        evaluation = evaluate_with_checks(result.model.context, result.model.requested_recipe, progress=progress)
    except InputError as error:
        return replace(result, evaluation_error=error.message)
    if isinstance(evaluation, RegressionEvaluation):
        for name in ("scores", "predicted", "interval", "r2", "bias"):
            getattr(evaluation, name)
        return replace(result, regression_evaluation=evaluation)
    _precompute_metrics(evaluation, "scores", "is_misclassified", "confidence", "threshold_errors", "roc")
    return replace(result, evaluation=evaluation)


def _precompute_metrics(metrics: ClassificationMetrics, *extra_names: str) -> None:
    """Evaluate the cached properties on the worker, so that the GUI thread only reads them."""
    for name in ("confusion", "recalls", "interval", *extra_names):
        getattr(metrics, name)


def ensure_final_model(
    context: FitContext, recipe: Recipe, cached_result: AnalysisResult | None, progress: Progress
) -> AnalysisResult:
    """Return `cached_result` if it has the final model, and otherwise fit that model."""
    if cached_result is None or cached_result.is_preview:
        return fit_final_model(context, recipe, progress)
    return cached_result


def ensure_complete_result(
    context: FitContext, recipe: Recipe, cached_result: AnalysisResult | None, progress: Progress
) -> AnalysisResult:
    """Return the final model with its evaluation, computing only what `cached_result` lacks."""
    result = ensure_final_model(context, recipe, cached_result, progress)
    return result if result.is_complete else evaluate_result(result, progress)


def predict_new_data(
    pipeline: Pipeline, model: Model | None, novelty: NoveltyModel | None, source: Path | Dataset, progress: Progress
) -> NewDataResult:
    """Apply `pipeline` to `source`. The saved `novelty` model is used if `model` is None."""
    data = pipeline.schema.load_dataset(source, progress) if isinstance(source, Path) else source
    if model is None:
        return NewDataResult(apply_model(pipeline, novelty, data, progress), None)
    predictions = apply_model(pipeline, fit_novelty_model(model, progress), data, progress)
    try:
        if model.is_regression and predictions.data.targets is not None and predictions.data.has_response.any():
            return NewDataResult(predictions, None, "", score_regression_test_set(model, predictions, progress))
        if not predictions.data.class_target.names or predictions.codes is None:
            return NewDataResult(predictions, None)
        metrics = score_test_set(model, predictions, progress)
    except InputError as error:
        return NewDataResult(predictions, None, error.message)
    _precompute_metrics(metrics)
    return NewDataResult(predictions, metrics)


def build_analysis(
    context: FitContext, state: UndoState, view_state: dict[str, Any], new_data_path: Path | None, progress: Progress
) -> Analysis:
    """Build an `Analysis` of the recipe, the edits and the view state, without a model."""
    return Analysis(
        state.recipe,
        DataReference.from_context(context, context.data, progress),
        view_state=view_state | state.to_view_state(),
        edit_record=state.edit_record.merge_edits(context, state.edits, progress),
        new_data_path=str(new_data_path.absolute()) if new_data_path else None,
    )
