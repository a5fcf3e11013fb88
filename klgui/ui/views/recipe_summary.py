"""The recipe in four lines: preparation, features, transform and classifier."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QWidget

from klgui.export.methods_section import format_setting_value
from klgui.model.fitting.pipeline import Pipeline
from klgui.runtime.messages import tr, tr_plural
from klgui.ui import theme
from klgui.ui.formatting import format_recipe_summary, list_preparation_steps
from klgui.ui.state.workspace import Workspace
from klgui.ui.widgets.controls import create_wrapping_label

_TITLES = {
    "preparation": tr("Preparation"),
    "features": tr("Features"),
    "transform": tr("Transform"),
    "classifier": tr("Classifier"),
}


class RecipeSummary(QWidget):
    """Name the steps of the model on screen. The tooltips add its settings."""

    def __init__(self) -> None:
        super().__init__()
        self._title_labels = {name: theme.create_plain_label(title, "muted") for name, title in _TITLES.items()}
        self.value_labels = {name: create_wrapping_label("") for name in _TITLES}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 2, 0, 2)
        grid.setHorizontalSpacing(10)
        grid.setColumnStretch(1, 1)
        for row, name in enumerate(_TITLES):
            grid.addWidget(self._title_labels[name], row, 0, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(self.value_labels[name], row, 1)
        self.value_labels["preparation"].setToolTip(tr("What is done to each sample first. Prepare changes it."))

    def set_model_lines_visible(self, is_visible: bool) -> None:
        """Show or hide all lines but the preparation, which has no editor in the recipe."""
        for name in _TITLES.keys() - {"preparation"}:
            self._title_labels[name].setVisible(is_visible)
            self.value_labels[name].setVisible(is_visible)

    def show_workspace(self, workspace: Workspace) -> None:
        """Describe the workspace's data and its pipeline, either of which may be missing."""
        pipeline = workspace.pipeline
        schema = pipeline.schema if pipeline else None
        source = schema if workspace.data is None else workspace.data
        steps = [] if source is None else list_preparation_steps(source.preparation, source.kind)
        self.value_labels["preparation"].setText(", ".join(steps) or tr("None"))
        self._title_labels["classifier"].setText(tr("Regression") if workspace.is_regression else _TITLES["classifier"])
        texts = _describe_pipeline(pipeline) if pipeline else {}
        for name in _TITLES.keys() - {"preparation"}:
            self.value_labels[name].setText(texts.get(name, "…"))
            theme.set_plain_tooltip(self.value_labels[name], format_recipe_summary(pipeline.recipe) if pipeline else "")


def _describe_pipeline(pipeline: Pipeline) -> dict[str, str]:
    recipe, (feature_count, axis_count) = pipeline.recipe, pipeline.axes.shape
    features = format_setting_value("features", recipe.features)
    if recipe.network:
        features = tr("{features} + network", features=features)
    if recipe.picked:
        features = tr("{features}, {count:,} picked", features=features, count=feature_count)
    elif recipe.keep and recipe.selection != "none":
        features = tr("{features}, best {count:,}", features=features, count=feature_count)
    if recipe.pretreatment not in (None, "none"):
        features = format_setting_value("pretreatment", recipe.pretreatment)
    if recipe.regressor:
        transform: str = tr("PLS") if recipe.regressor == "pls" else tr("PCA")
        predictor = format_setting_value("regressor", recipe.regressor)
    else:
        transform = format_setting_value("transform", recipe.transform)
        has_classifier = pipeline.predictor is not None and recipe.classifier is not None
        predictor = format_setting_value("classifier", recipe.classifier) if has_classifier else tr("None")
    return {
        "features": features,
        "transform": f"{transform}, {tr_plural('{count:,} axis', '{count:,} axes', axis_count)}",
        "classifier": predictor,
    }
