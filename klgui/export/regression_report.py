"""The parts of a report that concern a numeric response."""

import numpy as np

from klgui.data.dataset import Dataset
from klgui.export.html import Html, make_tag, render_note, render_table
from klgui.export.methods_section import format_setting_value
from klgui.model.evaluation.regression_metrics import RegressionMetrics, format_quantity, format_r2
from klgui.model.model import Model
from klgui.runtime.messages import tr

_MAX_RESIDUAL_COUNT = 10
_TRIAL_SETTINGS = ("features", "pretreatment", "regressor", "dimensions")


def list_error_details(metrics: RegressionMetrics) -> list[str]:
    """List the interval of the RMSE, R² and the bias as short texts."""
    low, high = map(format_quantity, metrics.interval)
    return [
        tr("95% interval {low} to {high}", low=low, high=high),
        tr("R² {r2}", r2=format_r2(metrics.r2)),
        tr("bias {bias}", bias=format_quantity(metrics.bias, 2)),
    ]


def render_largest_residuals(metrics: RegressionMetrics, data: Dataset) -> list[Html]:
    """Render the tested samples of `data` that were predicted worst."""
    rows = [
        (
            data.get_sample_name(metrics.sample_indices[row]),
            f"{metrics.y_true[row]:g}",
            format_quantity(metrics.y_pred[row], 4),
            format_quantity(metrics.residuals[row]),
        )
        for row in np.argsort(-np.abs(metrics.residuals), kind="stable")[:_MAX_RESIDUAL_COUNT].tolist()
    ]
    note = tr("The largest residuals, predicted minus measured, of samples that the model had not seen.")
    return [render_note(note), render_table((tr("Sample"), tr("Measured"), tr("Predicted"), tr("Residual")), rows)]


def render_regression_trials(model: Model) -> list[Html]:
    """Render the candidates of the search, with their errors relative to the lowest."""
    result, rows = model.search_result, []
    lowest = min(trial.rmse or 0.0 for trial in result.trials)
    for trial in result.trials:
        values = ((name, getattr(trial.recipe, name)) for name in _TRIAL_SETTINGS)
        cells = ["" if value is None else format_setting_value(name, value) for name, value in values]
        ratio = f"{(trial.rmse or 0.0) / lowest:.2f}" if lowest else ""
        rows.append([*cells, ratio, make_tag("b", tr("chosen")) if result.is_winner(trial) else ""])
    note = tr(
        "Compared by cross-validation within the training samples. A near tie goes to the simpler method. The best "
        "of several errors is optimistically biased, so only the ratio to the best is shown."
    )
    headers = tr("Features"), tr("Pretreatment"), tr("Method"), tr("Axes at most"), tr("RMSE ratio"), ""
    return [render_note(note), render_table(headers, rows)]
