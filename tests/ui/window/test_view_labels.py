"""What the views of the analysis page say about the data and the result."""

import numpy as np
import pandas as pd
import pytest

import klgui
from klgui.ui.views.color_options import list_color_options
from tests.ui.window import factories


def list_legend_names(plot):
    return [entry.name for entry, _ in (*plot._side_legend.cells, *plot._top_legend.cells)]


@pytest.mark.parametrize("column", ["group", "Prediction", "class"])
def test_color_titles_are_distinct(tmp_path, column):
    frame = factories.make_table(["a", "b"] * 6).assign(**{column: list("xyz") * 4})
    path = factories.write_table(tmp_path / "t.csv", frame)
    options = list_color_options(klgui.load(path, label_column="label", metadata_columns=column), True)
    assert options[f"metadata: {column}"] == f"By column “{column}”"


def test_feature_is_named_after_its_column(tmp_path):
    values = np.random.default_rng(0).normal(size=(12, 60)).cumsum(axis=1)
    frame = pd.DataFrame(values, columns=[f"wl{number}" for number in range(1, 61)]).assign(label=["a", "b"] * 6)
    data = klgui.load(factories.write_table(tmp_path / "t.csv", frame), kind="signals")
    assert klgui.fit(data, klgui.Recipe(features="raw", selection="none")).feature_names[18] == "value at 19"


def test_excluded_class_leaves_the_legends(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["signals"])
    driver.click_class(0)
    driver.click_menu("exclude")
    for plot in (driver.page.projection_view.scatter, driver.page.sample_view.viewer.signal_plot):
        assert {"fast", "slow"} & set(list_legend_names(plot)) == {"slow"}


def test_excluded_class_has_no_distribution_row(fitted_driver):
    view = fitted_driver.page.projection_view
    fitted_driver.click_class(1)
    fitted_driver.click_menu("exclude")
    fitted_driver.select_item(view.combos["up"], "distributions")
    assert view.scatter._scene.distributions.row_count == 2


def test_legend_gives_threshold_values(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["two classes"])
    entries = [name.partition(": ") for name in list_legend_names(driver.page.projection_view.scatter)]
    values = {title.lower(): float(text.replace("−", "-")) for title, _, text in entries if text}
    assert values == pytest.approx(driver.workspace.model.thresholds, abs=0.01)


def test_evaluation_summary_has_the_qualifier(fitted_driver):
    fitted_driver.selection.select_samples([0])
    fitted_driver.click_menu("exclude")
    text = fitted_driver.show_view(fitted_driver.page.evaluation_view).summary_label.text()
    assert (qualifier := fitted_driver.workspace.evaluation.qualifier) and text.endswith(qualifier)


def test_fourier_features_have_no_position(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["signals"])
    driver.select_item(driver.page.recipe_panel.editors["features"], "Fourier")
    text = driver.show_view(driver.page.features_view.attribution_view).summary_label.text()
    assert "carry no position" in text and "interval" not in text


def test_outlier_map_shows_the_new_image(driver, images, new_images):
    driver.documents.open_path(images, {"tile": 8})
    driver.wait_until_idle()
    driver.click_menu("apply", "A folder", [new_images])
    driver.selection.set_current_index(12, is_new=True)  # each image has 3 × 4 tiles
    tile_map = driver.show_view(driver.page.outliers_view).tile_map
    np.testing.assert_array_equal(tile_map._image, klgui.load(new_images).sample(1))
    driver.click_widget(tile_map, tile_map.get_cell_rect(1, 2).center())
    assert driver.selection.is_current_new and driver.selection.current_index == 18


def test_tree_rows_name_the_modulation(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["signals"])
    driver.workspace.update_settings("", features="statistics")
    driver.show_view(driver.page.projection_view)
    widget = driver.page.tree_view.tree_widget
    widget.set_current_path("ded")
    row = widget.tree.currentItem()
    assert row.text(0).startswith("amplitude modulation at") and "amplitude modulation at" in row.toolTip(0)
