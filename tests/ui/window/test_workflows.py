"""Common laboratory workflows."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PySide6.QtCore import QPointF

import klgui
from klgui.runtime.progress import NULL_PROGRESS
from klgui.ui.dialogs.figure_export import FigureExportDialog
from klgui.ui.dialogs.import_dialog import ImportDialog
from klgui.ui.widgets.outlier_tile_map import build_mosaic
from tests.ui.window import factories
from tests.ui.window.driver import read_cells


@pytest.fixture
def micrograph(tmp_path):
    """An image of 8 × 12 tiles of 16 pixels. The one in row 2 and column 9 is striped."""
    pixels = np.random.default_rng(0).normal(128, 10, (128, 192))
    pixels[32:48, 144:160] += 70 * np.sin(np.arange(16))
    Image.fromarray(pixels.astype(np.uint8)).save(path := tmp_path / "显微照片.png")
    return path


def test_outlier_tiles_are_outlined(driver, micrograph):
    driver.documents.open_path(micrograph, {"tile": 16})
    driver.wait_until_idle()
    view = driver.show_view(driver.page.outliers_view)
    assert view.tile_map.isVisible() and view.tile_map.outlier_cells[0].tolist() == [2, 9]
    driver.click_widget(view.tile_map, view.tile_map.get_cell_rect(2, 9).center())
    assert driver.page.sample_view.name_label.text().endswith("y32 x144")
    driver.select_item(view.plot_combo, "Hotelling")
    assert view.scatter.isVisible() and not view.tile_map.isVisible()


def test_mosaic_reassembles_tiles(micrograph):
    mosaic = build_mosaic(klgui.load(micrograph, tile=16), 0, NULL_PROGRESS)
    assert np.array_equal(mosaic.image, Image.open(micrograph))
    assert (mosaic.spacing, mosaic.unit) == (1, "px")


def test_single_image_opens_preparation(driver, micrograph):
    driver.drop_paths(micrograph)
    driver.click_widget(driver.page.banner.prepare_button)
    dialog = driver.window.findChild(ImportDialog)
    assert dialog.preparation_form.isVisible() and dialog.summary_label.text().startswith("1 image ")
    dialog.reject()


def test_drop_of_all_class_directories(driver, images):
    directories = sorted(images.iterdir())
    driver.drop_paths(*directories[:2])
    assert driver.workspace.data is None and "not the whole of one folder" in driver.messages[0]
    driver.drop_paths(*directories)
    assert driver.workspace.data.class_target.names == factories.CLASSES


def test_in_sample_export_warns_of_bias(fitted_driver, tmp_path):
    fitted_driver.click_menu("export more", "Projected features, in-sample", [tmp_path / "out.csv"])
    banner = fitted_driver.page.banner
    assert banner.isVisible() and "optimistically biased" in banner.message_label.text()
    fitted_driver.click_widget(banner.dismiss_button)
    assert not banner.isVisible()


def test_export_follows_new_data_tab(fitted_driver, new_images, tmp_path):
    fitted_driver.click_menu("apply", "A folder", [new_images])
    fitted_driver.click_tool("export", tmp_path / "new.csv")
    assert len(pd.read_csv(tmp_path / "new.csv")) == len(fitted_driver.workspace.new_data_result.predictions.data) == 9


def test_confusion_cell_selects_new_samples(fitted_driver, new_images):
    fitted_driver.click_menu("apply", "A folder", [new_images])
    fitted_driver.show_view(fitted_driver.page.evaluation_view).confusion_plot.cell_clicked.emit(1, 1)
    table = fitted_driver.page.new_data_view.table
    assert table.isVisible() and table._model.selection.get_selected_indices().tolist() == [3, 4, 5]


def test_search_view_shows_margins(fitted_driver):
    trials = fitted_driver.workspace.model.search_result.trials
    displayed = read_cells(fitted_driver.show_view(fitted_driver.page.search_view).table)["Margin"]
    assert trials and displayed == [f"{trial.margin:.3f}" for trial in trials]


def test_figure_dialog_clears_selection(fitted_driver):
    fitted_driver.click_class(0)
    fitted_driver.click_tool("export plot")
    dialog = fitted_driver.window.findChild(FigureExportDialog)
    faded = dialog.render_figure()
    fitted_driver.click_widget(dialog.clear_selection_button, QPointF(5, 5))
    assert not len(fitted_driver.selection.sample_indices) and dialog.render_figure() != faded
    dialog.reject()


@pytest.mark.parametrize("has_figures", [False, True])
def test_report_rejects_changed_result(fitted_driver, tmp_path, has_figures):
    if has_figures:
        fitted_driver.click_tool("report", tmp_path / "first.html")
    fitted_driver.click_tool("report", tmp_path / "report.html", wait=False)
    fitted_driver.workspace.result = None
    fitted_driver.wait_until_idle()
    assert "The result changed" in fitted_driver.messages[0] and not (tmp_path / "report.html").exists()
