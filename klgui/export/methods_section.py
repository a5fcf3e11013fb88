"""The methods paragraph of a report, generated from the recipe and the evaluation."""

from collections.abc import Iterator
from typing import Any

from klgui.core.classifiers.decision_rules import CLASSIFIER_METHODS, DISTANCE_METRICS
from klgui.core.regression.methods import REGRESSION_METHODS
from klgui.core.selection.feature_selection import SELECTION_METHODS
from klgui.core.transforms.kl import TRANSFORM_METHODS
from klgui.data.kinds import DataKind
from klgui.export.results import ExportResults
from klgui.model.evaluation.metrics import format_percent
from klgui.model.evaluation.regression_metrics import RegressionMetrics, format_quantity, format_r2
from klgui.model.features.families import FAMILIES
from klgui.model.features.network import NetworkFeatureSet
from klgui.model.features.pretreated import PretreatedFeatureSet
from klgui.model.model import Model
from klgui.model.network.download import REPOSITORY
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.setting_table import ROOT_NAME, SETTINGS
from klgui.runtime.arrays import get_sorted_unique
from klgui.runtime.messages import format_quoted_names, tr, tr_plural
from klgui.version import __version__


def format_sample_count(count: int) -> str:
    """Return text such as "12 samples"."""
    return tr_plural("{count:,} sample", "{count:,} samples", count)


def format_setting_value(name: str, value: Any) -> str:
    """Format the value of the recipe setting `name` for users."""
    if isinstance(value, tuple):
        return format_quoted_names([str(item) or ROOT_NAME for item in value], 40)
    if isinstance(value, bool):
        return tr("yes") if value else tr("no")
    if isinstance(value, str):
        return SETTINGS[name].choices[value].title if SETTINGS[name].choices else value
    return f"{value:,.10g}"


def build_methods_section(results: ExportResults) -> str:
    """Describe the data, the model and its evaluation in one paragraph."""
    model, closing = results.model, tr("The analysis was made with klgui {version}.", version=__version__)
    describe_model = _describe_regression if model.is_regression else _describe_projection
    sentences = [*_describe_data(results), *_describe_features(model), *describe_model(model)]
    return " ".join([*sentences, *_describe_evaluation(results), *_describe_test_set(results), closing])


def _describe_data(results: ExportResults) -> Iterator[str]:
    model, data = results.model, results.model.data
    format_samples = data.kind.format_sample_count if data.kind.is_sampled else format_sample_count
    samples = format_samples(len(model.training_set.sample_indices))
    if class_count := len(model.pipeline.class_names):
        yield tr("The model was fitted on {samples} in {count} classes.", samples=samples, count=class_count)
    elif regressor := model.pipeline.regressor:
        low, high = regressor.calibrated_range
        template = tr("The model was fitted on {samples} to predict “{name}”, which ranged from {low:g} to {high:g}.")
        yield template.format(samples=samples, name=regressor.target_name, low=low, high=high)
    else:
        yield tr("The model was fitted on {samples}.", samples=samples)
    if excluded_count := int((~model.context.included).sum()):
        yield tr("The user had excluded {samples}.", samples=format_sample_count(excluded_count))
    if results.edits.labels:
        yield tr("The user had relabelled {samples}.", samples=format_sample_count(len(results.edits.labels)))
    if results.edits.groups:
        yield tr(
            "The user had corrected the groups of {samples}.", samples=format_sample_count(len(results.edits.groups))
        )
    defaults = vars(type(data.preparation)())
    steps = [f"{name} = {value}" for name, value in vars(data.preparation).items() if value != defaults[name]]
    if steps and data.kind.is_sampled:
        yield tr("The samples were prepared with {steps}.", steps=", ".join(steps))
    if model.pipeline.extractor.fill_values is not None:
        yield tr("Missing values were filled with their column's mean in training.")


def _describe_features(model: Model) -> Iterator[str]:
    recipe, kind, shape = model.recipe, model.data.kind, model.feature_set.sample_shape
    feature_count, selected_count = model.feature_set.feature_count, len(model.pipeline.extractor.feature_indices)
    if shape and kind.is_sampled and (model.data.shapes != shape).any():
        yield tr("Samples were resampled to {shape} values.", shape=" × ".join(map(str, shape)))
    if isinstance(feature_set := model.feature_set, PretreatedFeatureSet):
        if feature_set.snv:
            yield tr("Each signal was scaled by the standard normal variate (SNV).")
        if feature_set.derivative:
            sentence = tr("A Savitzky-Golay derivative of order {order} was taken ({length} points, quadratic).")
            yield sentence.format(order=feature_set.derivative, length=feature_set.window_length)
    template = FAMILIES[model.resolved_recipe.features].report_template
    network = model.feature_set if isinstance(model.feature_set, NetworkFeatureSet) else None
    yield template.format(r=recipe, count=f"{network.statistics.feature_count if network else feature_count:,}")
    if "basis" in FAMILIES[model.resolved_recipe.features].settings:
        yield _describe_basis(model)
    if recipe.invariant and kind is DataKind.IMAGES:
        yield tr("The statistics were made invariant to flips and quarter turns.")
    elif recipe.invariant:
        yield tr("The statistics were made invariant to flips.")
    if network:
        yield _describe_network(network)
    if count := len(model.resolved_recipe.nodes_off):
        yield tr_plural("The user switched off {count:,} node.", "The user switched off {count:,} nodes.", count)
    if recipe.picked:
        yield tr("The user picked {count:,} of these features.", count=selected_count)
    elif selected_count < feature_count and recipe.selection and SELECTION_METHODS[recipe.selection].uses_keep:
        template = SELECTION_METHODS[recipe.selection].report_template
        if not model.is_supervised:
            template = tr("Of the features, {count:,} were selected by their variance.")
        yield template.format(r=model.resolved_recipe, count=selected_count)


def _describe_network(feature_set: NetworkFeatureSet) -> str:
    weights = feature_set.encoder.weights
    source = f"{REPOSITORY}@{weights.revision[:7]}" if weights.revision else weights.directory
    return tr(
        "Each image was also described by {count:,} values, the class token of a frozen DINOv2 network and its mean "
        "patch tokens at three depths ({source}, SHA-256 {digest}).",
        count=feature_set.embedding_length,
        source=source,
        digest=weights.digest[:12],
    )


def _describe_basis(model: Model) -> str:
    if model.recipe.basis:
        return tr("The basis was chosen by the user.")
    if model.is_supervised:
        return tr("The basis was the best by the fuzzy c-means membership criterion.")
    return tr("The basis was the deepest level.")


def _describe_projection(model: Model) -> Iterator[str]:
    recipe = model.recipe
    if recipe.standardize:
        yield tr("The features were standardised.")
    yield TRANSFORM_METHODS[model.resolved_recipe.transform].report_template.format(r=recipe)
    if recipe.shrinkage:
        yield tr("The within-class scatter was regularised with shrinkage {shrinkage:g}.", shrinkage=recipe.shrinkage)
    axes, alpha = tr_plural("{count:,} axis", "{count:,} axes", model.axes.shape[1]), format_percent(model.alpha)
    yield tr("The projection kept {axes}, with {alpha} of the sum of the eigenvalues.", axes=axes, alpha=alpha)
    if recipe.picked_axes:
        yield tr("The axes were picked by the user.")
    if recipe.classifier:
        yield from _describe_classifier(recipe, CLASSIFIER_METHODS[recipe.classifier].report_template)
        if recipe.priors == "sample":
            yield tr("The analysis used priors in proportion to class size.")
        else:
            yield tr("The analysis used equal class priors.")
    if count := len(model.propagation_indices):
        yield tr(
            "Labels were propagated to unlabelled samples ({count:,}), and the confident ones also trained the "
            "transform and the classifier. Propagated labels were never scored.",
            count=count,
        )
    if model.search_result.trials:
        yield tr("Settings left open were chosen by cross-validation within the training samples.")


def _describe_regression(model: Model) -> Iterator[str]:
    recipe = model.recipe
    if recipe.selection != "none" or recipe.features == "coefficients":
        yield tr("For that criterion, the quantile strata of the target served as classes.")
    if recipe.standardize:
        yield tr("The features were standardised.")
    yield REGRESSION_METHODS[model.resolved_recipe.regressor].report_template.format(
        r=recipe, count=model.axes.shape[1]
    )
    if recipe.picked_axes:
        yield tr("The axes were picked by the user.")
    if model.search_result.trials:
        yield tr("Settings left open were chosen by cross-validation within the training samples.")


def _describe_classifier(recipe: Recipe, template: str) -> Iterator[str]:
    yield template.format(r=recipe, threshold=recipe.threshold and format_setting_value("threshold", recipe.threshold))
    if recipe.distance:
        distance = DISTANCE_METRICS[recipe.distance].title
        if recipe.order:
            yield tr("Distance metric: {distance}, of order {order:g}.", distance=distance, order=recipe.order)
        else:
            yield tr("Distance metric: {distance}.", distance=distance)


def _describe_test_set(results: ExportResults) -> Iterator[str]:
    if results.test_set and (metrics := results.test_set.metrics):
        template = tr("On {samples} of a new test set, the fitted model's balanced accuracy was {headline}.")
        if isinstance(metrics, RegressionMetrics):
            template = tr("On {samples} of a new test set, the fitted model gave {headline}.")
        yield template.format(samples=format_sample_count(len(metrics.sample_indices)), headline=metrics.headline)
        yield from metrics.notes


def _describe_evaluation(results: ExportResults) -> Iterator[str]:
    evaluation = results.evaluation
    if evaluation is None:
        return
    if evaluation.on_test_set:
        samples = format_sample_count(len(evaluation.sample_indices))
        yield tr("The model was tested on {samples} of a separate test set.", samples=samples)
    else:
        yield tr(
            "Performance was estimated by {count}-fold cross-validation, in which every fitted "
            "step and every automatic choice was repeated on the training folds alone.",
            count=len(evaluation.folds),
        )
        if len(get_sorted_unique(evaluation.group_ids)) < len(evaluation.group_ids):
            yield tr("Related samples, whether given as groups or detected, shared a fold.")
    if isinstance(evaluation, RegressionMetrics):
        rmse, bias, low, high = map(format_quantity, (evaluation.rmse, evaluation.bias, *evaluation.interval))
        r2 = ", ".join(filter(None, [format_r2(evaluation.r2), evaluation.qualifier]))
        template = tr("The RMSE was {rmse} (95% χ² interval {low} to {high}; bias {bias}; R² {r2}).")
        yield template.format(rmse=rmse, low=low, high=high, bias=bias, r2=r2)
    else:
        low, high = map(format_percent, evaluation.interval)
        chance = ", ".join(filter(None, [format_percent(evaluation.chance), evaluation.qualifier]))
        template = tr("Balanced accuracy was {accuracy} (95% Wilson interval {low} to {high}; chance {chance}).")
        yield template.format(accuracy=format_percent(evaluation.balanced_accuracy), low=low, high=high, chance=chance)
    if not evaluation.on_test_set:
        yield tr("The interval takes half the number of independent samples, since folds share their training data.")
    yield from results.evaluation_notes
