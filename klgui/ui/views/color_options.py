"""The color mappings of the projection. The option keys are part of the saved format."""

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED, encode_labels
from klgui.model.evaluation.checks import AnyEvaluation
from klgui.model.evaluation.cross_validation import Evaluation
from klgui.model.evaluation.regression import RegressionEvaluation
from klgui.model.model import Model
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.messages import tr
from klgui.ui.widgets.color_mapping import CategoricalColors, ColorMapping, ContinuousColors

_METADATA_PREFIX = "metadata: "
_MAX_CATEGORY_COUNT = 12


def list_color_options(data: Dataset, has_predictions: bool) -> dict[str, str]:
    """Return the title of each option that applies to `data`, by key."""
    options: dict[str, str] = {"class": tr("By class")}
    if data.targets is not None:
        options = {"class": tr("By {name}", name=data.target_name)}
        options |= {"prediction": tr("By prediction"), "residual": tr("By residual")} if has_predictions else {}
    elif has_predictions:
        options |= {"prediction": tr("By prediction"), "confidence": tr("By confidence")}
    if data.group_ids is not None or has_predictions:
        options["group"] = tr("By group")
    used_titles = {title.casefold() for title in options.values()}
    for name in data.annotations:
        title = tr("By {name}", name=name)
        is_ambiguous = title.casefold() in used_titles
        options[_METADATA_PREFIX + name] = tr("By column “{name}”", name=name) if is_ambiguous else title
    return options


def is_color_precomputed(option: str, evaluation: AnyEvaluation | None) -> bool:
    """Return whether the mapping needs no computation. The others are slow on many samples, and need a worker."""
    return option == "class" or (option in ("prediction", "confidence", "residual") and evaluation is not None)


def build_color_mapping(option: str, model: Model, evaluation: AnyEvaluation | None) -> ColorMapping:
    """Build the mapping for a key of `list_color_options`. Predictions are held out if there is an `evaluation`."""
    data = model.data
    if data.targets is not None and option in ("prediction", "residual"):
        values = evaluation.predicted if isinstance(evaluation, RegressionEvaluation) else model.in_sample_values
        if option == "prediction":
            return ContinuousColors(values, tr("Predicted, held out") if evaluation else tr("Predicted, fitted"))
        title = tr("Residual, held out") if evaluation else tr("Residual, fitted")
        return ContinuousColors(values - data.targets, title)
    if option == "prediction":
        codes = evaluation.predicted_codes if isinstance(evaluation, Evaluation) else model.in_sample_codes
        title = tr("Predicted, held out") if evaluation else tr("Predicted, fitted")
        return CategoricalColors(codes, data.class_target.names, title)
    if option == "confidence":
        confidence = evaluation.confidence if isinstance(evaluation, Evaluation) else model.in_sample_confidence
        return ContinuousColors(confidence, tr("Membership, held out") if evaluation else tr("Membership, fitted"))
    if option == "group":
        return _build_group_mapping(data, evaluation.grouping.group_ids if evaluation else data.group_ids)
    if option.startswith(_METADATA_PREFIX):
        name = option.removeprefix(_METADATA_PREFIX)
        return _build_metadata_mapping(data.annotations[name], name)
    return build_target_mapping(data)


def build_target_mapping(data: Dataset) -> ColorMapping:
    """Color the samples by their class, or by their numeric target."""
    if data.targets is not None:
        return ContinuousColors(data.targets, data.target_name)
    return CategoricalColors(data.class_target.codes, data.class_target.names)


def _build_group_mapping(data: Dataset, group_ids: IntArray | None) -> ColorMapping:
    """Color the groups of two samples or more, and name each after its first sample."""
    keys = np.arange(len(data)) if group_ids is None else group_ids
    _, first_indices, inverse, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    template = tr("with {name}")
    names = [template.format(name=data.get_sample_name(index)) for index in first_indices[sizes > 1].tolist()]
    codes = np.where(sizes > 1, np.cumsum(sizes > 1) - 1, UNLABELED)[inverse]
    return CategoricalColors(codes, names, tr("Group"), tr("no group"))


def _build_metadata_mapping(values: Array, title: str) -> ColorMapping:
    if values.dtype.kind in "fiu" and len(np.unique(values[:5000])) > _MAX_CATEGORY_COUNT:
        return ContinuousColors(values.astype(float), title)
    names, codes = encode_labels(values)
    return CategoricalColors(codes, names, title, tr("missing"))
