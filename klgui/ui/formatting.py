"""Text about data and results that several views share."""

from math import prod

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import Preparation
from klgui.export.methods_section import format_setting_value
from klgui.model.evaluation.folds import CrossValidation
from klgui.model.evaluation.metrics import ClassificationMetrics
from klgui.model.evaluation.regression_metrics import RegressionMetrics
from klgui.model.model import Model
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.settings import list_applicable_settings, list_regression_settings
from klgui.runtime.messages import fill_template, join_messages, tr, tr_plural

SCORE_TITLES = {"fuzzy": tr("Fuzzy score"), "fisher": tr("Fisher ratio"), "variance": tr("Variance")}
NODE_PATH_TOOLTIP = tr(
    "Square brackets hold the path of a node in the packet tree: the filters that lead to its subband, such as "
    "a for approximation (low-pass) and d for detail (high-pass). Empty brackets mean the unfiltered sample."
)
DATA_REQUIRED_MESSAGE = tr("This needs the training data")


def format_data_summary(data: Dataset) -> str:
    """Return text such as "120 images of 64 × 48, 3 channels"."""
    shapes, samples = data.shapes, data.kind.format_sample_count(len(data))
    # A zero stride means that one shape is broadcast to all samples.
    if shapes.strides[0] and (shapes != shapes[0]).any():
        summary = tr("{samples} of differing sizes", samples=samples)
    elif data.kind is DataKind.IMAGES:
        summary = tr("{samples} of {width} × {height}", samples=samples, width=shapes[0, 1], height=shapes[0, 0])
    else:
        summary = tr("{samples} of {size}", samples=samples, size=_format_value_count(data.kind, int(shapes[0, 0])))
    channels = tr_plural("{count} channel", "{count} channels", data.channel_count)
    return f"{summary}, {channels}" if data.channel_count > 1 else summary


def _format_value_count(kind: DataKind, count: int) -> str:
    match kind:
        case DataKind.IMAGES:
            return tr_plural("{count:,} pixel", "{count:,} pixels", count)
        case DataKind.SIGNALS:
            return tr_plural("{count:,} value", "{count:,} values", count)
        case DataKind.TABLE:
            return tr_plural("{count:,} column", "{count:,} columns", count)


def format_pipeline_summary(model: Model) -> str:
    """Return text such as "40,000 pixels → 798 features → 5 axes"."""
    median_size = prod(np.median(model.data.shapes[:1000], axis=0).astype(int).tolist())
    feature_count, axis_count = model.axes.shape
    features = tr_plural("{count:,} feature", "{count:,} features", feature_count)
    axes = tr_plural("{count:,} axis", "{count:,} axes", axis_count)
    if model.recipe.standardize:
        features = tr_plural("{count:,} standardised feature", "{count:,} standardised features", feature_count)
    if _uses_correlation_matrix(model.recipe):
        axes = tr("{axes} (correlation matrix)", axes=axes)
    return " → ".join((_format_value_count(model.data.kind, median_size), features, axes))


def _uses_correlation_matrix(recipe: Recipe) -> bool:
    return recipe.transform == "covariance" and bool(recipe.standardize)


def describe_sample_source(metrics: ClassificationMetrics | RegressionMetrics, as_title: bool = False) -> str:
    """Name the origin of the samples that `metrics` was computed on."""
    if isinstance(metrics, CrossValidation) and not metrics.on_test_set:
        return tr("Held out") if as_title else tr("held out")
    return tr("Test set") if as_title else tr("test set")


def get_class_label(data: Dataset, code: int) -> str:
    """Return the name of a class. A negative `code` stands for unlabeled samples."""
    return data.class_target.names[code] if code >= 0 else tr("no label")


def format_target_value(data: Dataset, index: int) -> str:
    """Return a sample's numeric target with its name, such as "fat 22.5"."""
    assert data.targets is not None
    value = data.targets[index]
    return tr("no value") if np.isnan(value) else f"{data.target_name} {value:g}"


def format_target_summary(data: Dataset) -> str:
    """Return text such as "Target: fat, 0.9 to 49.1"."""
    assert data.targets is not None
    low, high = np.fmin.reduce(data.targets), np.fmax.reduce(data.targets)
    if np.isnan(low):
        return tr("Target: {name}, without values", name=data.target_name)
    return tr("Target: {name}, {low:g} to {high:g}", name=data.target_name, low=low, high=high)


def list_preparation_steps(preparation: Preparation, kind: DataKind) -> list[str]:
    """Name the steps of `preparation` that apply to `kind`, in their order, such as ["1st derivative", "SNV"]."""
    if not kind.is_sampled:
        return []
    steps: list[str | None] = [
        tr("channels {names}", names=" + ".join(preparation.channels)) if preparation.channels else None,
        tr("grey") if preparation.grey and kind is DataKind.IMAGES else None,
    ]
    if kind is DataKind.IMAGES:
        crop, tile = preparation.crop, preparation.tile
        steps += [
            tr("crop {width} × {height}", width=crop[2], height=crop[3]) if crop else None,
            tr("tiles of {size} px", size=tile) if tile else None,
            tr("objects") if preparation.objects else None,
        ]
    else:
        limits, length, window = preparation.axis_range, preparation.length, preparation.window
        steps += [
            tr("range {low:g} to {high:g}", low=limits[0], high=limits[1]) if limits else None,
            tr("length {length:,}", length=length) if length else None,
            tr("windows of {length:,}", length=window) if window else None,
            tr("step {step:,}", step=preparation.window_step) if window and preparation.window_step else None,
        ]
    if preparation.size:
        steps.append(tr("resampled to {size}", size=" × ".join(map(str, preparation.size[::-1]))))
    if kind is DataKind.SIGNALS:
        baseline, smoothing = preparation.baseline, preparation.smoothing
        steps += [
            None if baseline is None else tr("baseline of degree {degree}", degree=baseline),
            tr("Savitzky-Golay {length}", length=smoothing) if smoothing else None,
            {1: tr("1st derivative"), 2: tr("2nd derivative")}.get(preparation.derivative),
            tr("SNV") if preparation.snv else None,
        ]
    steps.append({"standard": tr("z-score"), "range": tr("min-max scaling")}.get(preparation.normalize))
    return [step for step in steps if step]


def format_recipe_summary(recipe: Recipe) -> str:
    """Return text such as "Packet statistics, haar, depth 5 → Fisher (class means), γ 0.1 → Nearest class mean"."""
    applicable = list_applicable_settings(recipe, 2)
    if recipe.regressor:
        applicable = list_regression_settings(recipe, DataKind.SIGNALS)
    settings = {name: value for name, value in recipe.get_explicit_settings().items() if name in applicable}
    omitted = {
        "invariant": not recipe.invariant,
        "standardize": not recipe.standardize or _uses_correlation_matrix(recipe),
        "selection": "keep" not in settings,
        "distance": recipe.distance == "euclidean",
        "propagate": not recipe.propagate,
        "pretreatment": recipe.pretreatment == "none",
        "dimensions": recipe.regressor in (None, "kernel"),
    }

    def format_stage(**templates: str) -> str:
        names = [name for name in templates if name in settings and not omitted.get(name)]
        return join_messages(
            ", ", [fill_template(templates[name], value=format_setting_value(name, settings[name])) for name in names]
        )

    title = "{value}"
    stages = (
        format_stage(
            features=title,
            wavelet=title,
            levels=tr("depth {value}"),
            pooling=title,
            invariant=tr("invariant"),
            network=tr("pretrained network"),
            pretreatment=title,
        ),
        format_stage(selection=title, keep=tr("best {value}")),
        format_stage(
            transform=tr("PCA (correlation matrix)") if _uses_correlation_matrix(recipe) else title,
            standardize=tr("standardised"),
            components=tr("{value} components"),
            bandwidth=tr("width {value}"),
            shrinkage="γ {value}",
        ),
        format_stage(classifier=title, neighbours="k {value}", distance=title, propagate=tr("label propagation")),
        format_stage(
            regressor=title, dimensions="d {value}", kernel_width=tr("width {value}"), penalty=tr("penalty {value}")
        ),
    )
    return join_messages(" → ", filter(None, stages))
