"""Exports in one call, for scripts."""

import os
import warnings
from pathlib import Path

from klgui.export.formats import get_export_format, write_table
from klgui.export.results import ExportResults
from klgui.export.table_builders import get_table_builder
from klgui.model.evaluation.checks import AnyEvaluation
from klgui.model.model import Model
from klgui.runtime.atomic_write import check_output_path
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS, Progress


def export_table(
    path: str | os.PathLike[str],
    model: Model,
    evaluation: AnyEvaluation | None = None,
    *,
    table: str = "projected",
    in_sample: bool = False,
    progress: Progress = NULL_PROGRESS,
) -> None:
    """Write one of the model's tables. No input is ever replaced.

    Parameters
    ----------
    path : path-like
        Its suffix selects the format.
    model : Model
        From `fit`.
    evaluation : Evaluation, optional
        Of the same data and recipe. A table with held-out values computes it if it is not given.
    table : str
        The name of the table.
    in_sample : bool
        Export the fitted model's optimistically biased values for its training samples, not the held-out ones.

    Warns
    -----
    UserWarning
        If nothing can be held out, or if the table has features that were selected with the labels.
    """
    if not isinstance(model, Model):
        raise InputError(
            "export_table needs a model from klgui.fit, which holds its training data.",
            code="export_needs_fitted_model",
        )
    if evaluation and (
        evaluation.context.data is not model.data or evaluation.requested_recipe != model.requested_recipe
    ):
        raise InputError("The evaluation must be of the same data and recipe as the model.", code="evaluation_mismatch")
    builder, results = get_table_builder(table), ExportResults(model, evaluation, in_sample=in_sample)
    inputs = (*model.data.input_paths, *filter(None, [model.data.path]))
    check_output_path(Path(path), inputs)  # both checks precede the evaluation, which may be slow
    get_export_format(Path(path))
    export = builder.build_table(results.ensure_evaluation(progress) if builder.needs_evaluation else results, progress)
    write_table(export, path, inputs, progress)
    if export.warning and not in_sample:
        warnings.warn(export.warning, stacklevel=2)
