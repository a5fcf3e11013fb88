"""The evaluation that users see: cross-validation, qualified by the checks for selection bias and confounds."""

from dataclasses import replace

from klgui.data.dataset import Dataset
from klgui.model.evaluation.confounds import exceeds_chance, find_confounds
from klgui.model.evaluation.cross_validation import Evaluation, evaluate_context
from klgui.model.evaluation.folds import DEFAULT_FOLD_COUNT
from klgui.model.evaluation.regression import RegressionEvaluation, evaluate_regression
from klgui.model.evaluation.selection_bias import describe_exclusion_bias, describe_selection_bias
from klgui.model.fitting.context import FitContext
from klgui.model.recipes.recipe import AUTOMATIC, Recipe
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

type AnyEvaluation = Evaluation | RegressionEvaluation


def evaluate(
    data: Dataset, recipe: Recipe = AUTOMATIC, *, folds: int = DEFAULT_FOLD_COUNT, progress: Progress = NULL_PROGRESS
) -> AnyEvaluation:
    """Estimate the accuracy, or the error for a numeric response, of a recipe on held-out samples.

    The search, the feature selection, the transform and the classifier are all refitted in each fold. Folds are
    stratified, and related samples, whether given as groups or detected, stay within one fold.

    Parameters
    ----------
    data : Dataset
        Needs two classes or more, or a numeric target. If it has a test set, the metrics are those of that set.
    recipe : Recipe
        Settings that are None are chosen automatically.
    folds : int
        The number of folds, at least 2. Fewer are used if no class has that many independent groups.

    Returns
    -------
    Evaluation or RegressionEvaluation
        Its headline and notes name any confound that predicts the class. If `edit` excluded or relabeled labeled
        samples, they also give the accuracy on the original samples and labels.
    """
    return evaluate_with_checks(FitContext(data), recipe, folds, progress)


def evaluate_with_checks(
    context: FitContext, recipe: Recipe, folds: int = DEFAULT_FOLD_COUNT, progress: Progress = NULL_PROGRESS
) -> AnyEvaluation:
    """Like `evaluate`, with the cache and exclusions of `context`."""
    evaluation: AnyEvaluation
    if context.data.targets is None:
        evaluation = evaluate_context(context, recipe, folds, progress)
        selection_bias = describe_selection_bias(evaluation, folds, progress)
    else:
        evaluation = evaluate_regression(context, recipe, folds, progress)
        selection_bias = describe_exclusion_bias(evaluation, folds, progress)
    caveats, notes = ([selection_bias[0]], [selection_bias[1]]) if selection_bias else ([], [])
    if isinstance(evaluation, Evaluation):
        for confound in find_confounds(evaluation, progress):
            notes.append(confound.note)
            if exceeds_chance(evaluation):
                caveats.append(confound.qualifier)
    qualifiers = [evaluation.qualifier, tr("but {caveats}", caveats=", ".join(caveats)) if caveats else ""]
    return replace(evaluation, qualifier=", ".join(filter(None, qualifiers)), notes=(*notes, *evaluation.notes))
