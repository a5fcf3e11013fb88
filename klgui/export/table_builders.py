"""The tables that can be exported. Each is one entry of TABLE_BUILDERS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from klgui.core.method_info import MethodInfo
from klgui.export.object_tables import build_field_table, build_object_table
from klgui.export.provenance import describe_provenance
from klgui.export.results import ExportResults
from klgui.export.sample_tables import build_projected_table, build_unprojected_table
from klgui.export.table import ColumnBlock, ExportTable, format_in_chunks, make_text_array
from klgui.model.features.naming import format_node_name
from klgui.runtime.errors import InputError
from klgui.runtime.messages import format_in_english, get_english, tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

_CRITERION_DESCRIPTIONS = {
    "fuzzy": tr("The fuzzy criterion F of this feature alone."),
    "fisher": tr("The Fisher ratio J2 of this feature alone."),
    "variance": tr("The variance of this feature."),
}


def _build_loadings(results: ExportResults, progress: Progress) -> ExportTable:
    model, projection = results.model, results.model.pipeline.projection
    axis_names = tuple(model.pipeline.axis_names)
    blocks: tuple[ColumnBlock, ...] = (
        ColumnBlock("feature", make_text_array(model.feature_names), tr("A selected feature.")),
        ColumnBlock("KL", model.axes, tr("W, the weight of the scaled feature on each axis."), axis_names),
        ColumnBlock("mean", projection.mean, tr("What is subtracted from the feature.")),
        ColumnBlock("scale", projection.inverse_std, tr("What the difference is multiplied by.")),
    )
    formula = tr("A sample's KL value is the sum over the features of (value − mean) × scale × weight.")
    if projection.kernel:
        formula = tr("The kernel transform is nonlinear. Each weight is the slope of the KL value at the mean sample.")
    if (coefficients := model.coefficients) is not None:
        description = tr("The change of the prediction for a unit of the feature. For a kernel, the mean change.")
        blocks += (ColumnBlock("coefficient", coefficients, description),)
    return ExportTable(tr("Loadings"), blocks, (formula, *describe_provenance(model.pipeline)))


def _build_eigenvalues(results: ExportResults, progress: Progress) -> ExportTable:
    model = results.model
    numbers, fractions = np.arange(1, len(model.eigenvalues) + 1), model.eigenvalues / model.eigenvalues.sum()
    is_kept = np.isin(numbers, model.pipeline.projection.axis_numbers)
    blocks = (
        ColumnBlock("axis", make_text_array([f"KL{number}" for number in numbers]), tr("Largest eigenvalue first.")),
        ColumnBlock("eigenvalue", model.eigenvalues, tr("Of the transform's generating matrix.")),
        ColumnBlock("share", fractions, tr("Its fraction of the sum of all eigenvalues.")),
        ColumnBlock("alpha", fractions.cumsum(), tr("α, the fraction of this axis and all before it.")),
        ColumnBlock("kept", is_kept, tr("1 if the model keeps this axis.")),
    )
    return ExportTable(tr("Eigenvalues"), blocks, describe_provenance(model.pipeline))


def _build_node_scores(results: ExportResults, progress: Progress) -> ExportTable:
    model = results.model
    feature_set, selector = model.feature_set, model.get_selector(progress)
    (scores,) = selector.score_nodes([model.training_set])
    (active_paths,) = selector.list_active_nodes([model.training_set])
    node_indices = feature_set.get_node_indices(model.pipeline.extractor.feature_indices)
    paths = [node.path for node in feature_set.nodes]
    feature_counts = np.bincount(node_indices[node_indices >= 0], minlength=len(paths))
    with format_in_english():
        names = [get_english(format_node_name(node, model.pipeline.schema)) for node in feature_set.nodes]
    blocks = (
        ColumnBlock("path", make_text_array(paths), tr("The node's path in the packet tree. The root's is empty.")),
        ColumnBlock("node", make_text_array(names), tr("Its detail and band.")),
        ColumnBlock("score", np.array([scores.get(path, np.nan) for path in paths]), tr("The fuzzy criterion F.")),
        ColumnBlock("in_use", np.isin(paths, active_paths), tr("1 if in the basis, or switched on.")),
        ColumnBlock("features", feature_counts, tr("How many it contributes.")),
    )
    return ExportTable(tr("Node scores"), blocks, describe_provenance(model.pipeline))


def _build_ranking(results: ExportResults, progress: Progress) -> ExportTable:
    model = results.model
    ranking = model.get_ranking(progress)
    order = ranking.select_top_indices()
    feature_indices = ranking.feature_indices
    get_names = partial(model.feature_set.get_english_names, schema=model.pipeline.schema)
    names = format_in_chunks(get_names, feature_indices, progress)
    is_selected = np.isin(feature_indices, model.pipeline.extractor.feature_indices)
    blocks = (
        ColumnBlock("rank", np.arange(1, len(order) + 1), tr("Highest score first, and wrapped coefficients last.")),
        ColumnBlock("feature", names[order], tr("A candidate feature.")),
        ColumnBlock(ranking.criterion, ranking.scores[order], _CRITERION_DESCRIPTIONS[ranking.criterion]),
        ColumnBlock("selected", is_selected[order], tr("1 if the model uses it.")),
    )
    return ExportTable(tr("Feature ranking"), blocks, describe_provenance(model.pipeline))


@dataclass(frozen=True)
class TableBuilder(MethodInfo):
    """One exportable table: its title, its description, and the function that builds it."""

    build_unchecked_table: Callable[[ExportResults, Progress], ExportTable]
    is_available: Callable[[ExportResults], bool] = lambda _: True
    needs_evaluation: bool = False
    """Whether the table holds held-out values."""

    def build_table(self, results: ExportResults, progress: Progress = NULL_PROGRESS) -> ExportTable:
        """Build the table, or raise InputError if it is not available for this model."""
        if not self.is_available(results):
            names = ", ".join(name for name, builder in TABLE_BUILDERS.items() if builder.is_available(results))
            raise InputError(
                "This model has no table “{title}”. Its tables are {names}.",
                code="table_unavailable",
                title=self.title,
                names=names,
            )
        return self.build_unchecked_table(results, progress)


TABLE_BUILDERS = {
    "projected": TableBuilder(
        tr("Projected features"),
        tr("Each sample's position on the K-L axes, with its label, predictions and metadata."),
        build_projected_table,
        needs_evaluation=True,
    ),
    "loadings": TableBuilder(tr("Loadings"), tr("The weight of each selected feature on each axis."), _build_loadings),
    "eigenvalues": TableBuilder(
        tr("Eigenvalues"), tr("The whole spectrum, with each axis's fraction and α."), _build_eigenvalues
    ),
    "nodes": TableBuilder(
        tr("Node scores"),
        tr("Each packet node's band and fuzzy score, and how many features it contributes."),
        _build_node_scores,
        lambda results: bool(results.model.feature_set.nodes and results.model.is_supervised),
    ),
    "ranking": TableBuilder(
        tr("Feature ranking"), tr("Every candidate feature with its score, best first."), _build_ranking
    ),
    "unprojected": TableBuilder(
        tr("Unprojected features"),
        tr("Each sample's selected features, before scaling and projection."),
        build_unprojected_table,
    ),
    "objects": TableBuilder(
        tr("Objects"),
        tr("Each object's field, position, size, shape and intensity, with its prediction."),
        build_object_table,
        lambda results: results.model.data.objects is not None,
        needs_evaluation=True,
    ),
    "fields": TableBuilder(
        tr("Counts per field"),
        tr("The number of objects in each image, in all and by predicted class."),
        build_field_table,
        lambda results: results.model.data.objects is not None,
        needs_evaluation=True,
    ),
}


def get_table_builder(name: str) -> TableBuilder:
    """Return the entry of TABLE_BUILDERS, or raise InputError."""
    if name not in TABLE_BUILDERS:
        raise InputError(
            "table cannot be {name!r}. It must be one of {names}.",
            code="unknown_table",
            name=name,
            names=", ".join(TABLE_BUILDERS),
        )
    return TABLE_BUILDERS[name]
