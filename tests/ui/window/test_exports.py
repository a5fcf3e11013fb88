"""Every export, made from the window and read back."""

import base64
import re
import runpy

import numpy as np
import pandas as pd
import pytest
import scipy.io
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QDialogButtonBox

import klgui
from klgui.export.table_builders import TABLE_BUILDERS
from tests.ui.window import factories


def test_main_export_matches_the_library(driver, images, tmp_path):
    driver.drop_paths(images, wait=False)
    driver.wait_until(driver.window.action_manager.actions_by_name["export"].isEnabled)
    driver.click_tool("export", tmp_path / "features")
    exported, data = pd.read_csv(tmp_path / "features.csv"), klgui.load(images)
    model, evaluation = klgui.fit(data), klgui.evaluate(data)
    assert exported.name.tolist() == data.names and exported.label.tolist() == data.labels
    np.testing.assert_allclose(exported[model.pipeline.axis_names], evaluation.scores, rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(exported.filter(like="heldout_KL"), evaluation.scores, rtol=1e-6, atol=1e-8)
    assert exported.heldout_predicted.tolist() == evaluation.predicted and evaluation.headline in driver.status_text


def test_main_views_fit_a_small_screen(fitted_driver):
    page = fitted_driver.page
    fitted_driver.click_class(0)
    for view in (
        page.data_panel,
        page.recipe_panel,
        page.tree_view,
        page.eigenvalue_view,
        page.projection_view,
        page.sample_view,
    ):
        assert view.isVisible() and not view.visibleRegion().isEmpty()
    assert (
        fitted_driver.window.minimumSizeHint().width() <= 1366
        and fitted_driver.window.minimumSizeHint().height() <= 700
    )


def test_table_formats(fitted_driver, tmp_path):
    scores = fitted_driver.workspace.evaluation.scores
    for suffix in ("xlsx", "npz", "mat"):
        fitted_driver.press_shortcut("export", tmp_path / f"all.{suffix}")
    np.testing.assert_allclose(pd.read_excel(tmp_path / "all.xlsx", engine="calamine").KL1, scores[:, 0])
    np.testing.assert_allclose(np.load(tmp_path / "all.npz")["KL"], scores)
    np.testing.assert_allclose(scipy.io.loadmat(tmp_path / "all.mat")["KL"], scores)


def test_selection_export(fitted_driver, tmp_path):
    fitted_driver.click_class(1)
    fitted_driver.click_menu("export selection", answers=[tmp_path / "selection.csv"])
    assert pd.read_csv(tmp_path / "selection.csv").label.tolist() == ["down"] * 8


def test_other_tables_match_the_library(fitted_driver, tmp_path):
    fitted_driver.select_preset("Fuzzy")
    for name, builder in TABLE_BUILDERS.items():
        if name in ("objects", "fields"):  # these samples are whole images
            continue
        fitted_driver.click_menu("export more", builder.title, [tmp_path / f"{name}.csv"])
        klgui.export_table(tmp_path / "expected.csv", fitted_driver.workspace.model, table=name, in_sample=True)
        exported, expected = pd.read_csv(tmp_path / f"{name}.csv"), pd.read_csv(tmp_path / "expected.csv")
        pd.testing.assert_frame_equal(exported[expected.columns], expected)
        assert exported.filter(like="heldout").empty


def test_export_never_replaces_input(driver, tmp_path):
    training_path, new_path = (
        factories.write_table(tmp_path / f"{seed}.csv", factories.make_table(["a", "b"] * 9, seed=seed))
        for seed in (1, 2)
    )
    before = training_path.read_bytes(), new_path.read_bytes()
    driver.drop_paths(training_path)
    driver.click_menu("apply", "A file", [new_path])
    for target in (training_path, new_path):
        driver.click_tool("export", target)
        driver.click_menu("export new", answers=[target])
    assert (training_path.read_bytes(), new_path.read_bytes()) == before
    assert ["will not be replaced" in message for message in driver.messages] == [True] * 4


@pytest.fixture
def open_plot_dialog(fitted_driver):
    def open_dialog(title):
        fitted_driver.click_tool("export plot")
        dialog = QApplication.activeModalWidget()
        fitted_driver.select_item(dialog.figure_combo, title)
        return dialog

    return open_dialog


def test_plot_formats(fitted_driver, open_plot_dialog, tmp_path):
    for title, suffix in (("Eigenvalues", "png"), ("Confusion", "svg"), ("Projection", "pdf")):
        dialog = open_plot_dialog(title)
        fitted_driver.select_item(dialog.format_combo, suffix.upper())
        fitted_driver.answers = [tmp_path / "plot"]
        fitted_driver.click_widget(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Save))
    assert QImage(str(tmp_path / "plot.png")).width() == pytest.approx(170 / 25.4 * 300, abs=4)
    assert "Predicted (held out)" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


def test_plot_is_copied(fitted_driver, open_plot_dialog):
    fitted_driver.click_widget(open_plot_dialog("Frequency tiling").copy_button)
    assert QApplication.clipboard().image().width() > 1000
    QApplication.clipboard().clear()


def test_report_matches_current_result(fitted_driver, tmp_path):
    fitted_driver.show_view(fitted_driver.page.outliers_view)
    fitted_driver.show_view(fitted_driver.page.sample_table_view)
    encoded_images = []
    for name in ("PCA", "Fuzzy"):
        fitted_driver.select_preset(name)
        fitted_driver.click_tool("report", tmp_path / f"{name}.html")
        page = (tmp_path / f"{name}.html").read_text(encoding="utf-8")
        assert f"{fitted_driver.workspace.evaluation.balanced_accuracy:.1%}" in page
        # The figures of the comparison with the control do not depend on the recipe.
        encoded_images.append(set(re.findall(r'base64,([^"]+)" alt="(?!Finding by group|Typical samples)', page)))
    assert min(map(len, encoded_images)) >= 3 and not encoded_images[0] & encoded_images[1]
    assert not any(QImage.fromData(base64.b64decode(encoded)).isNull() for encoded in encoded_images[1])


def test_script_reproduces_edited_analysis(fitted_driver, tmp_path):
    fitted_driver.selection.select_samples([0])
    fitted_driver.click_tool("exclude")
    fitted_driver.click_menu("script", answers=[tmp_path / "again.py"])
    runpy.run_path(str(tmp_path / "again.py"))
    exported = pd.read_csv(tmp_path / "again.projected.csv")
    np.testing.assert_allclose(exported.KL1, fitted_driver.workspace.evaluation.scores[1:, 0], atol=1e-4)


def test_report_includes_hidden_projection(driver, tmp_path):
    table = factories.make_table(["a", "b", "c"] * 12).assign(group=[f"g{index // 2}" for index in range(36)])
    driver.drop_paths(factories.write_table(tmp_path / "grouped.csv", table))
    driver.select_item(driver.page.projection_view.combos["colour"], "By group")
    driver.show_view(driver.page.evaluation_view)
    driver.select_preset("PCA")
    driver.click_tool("report", tmp_path / "report.html")
    assert 'alt="Projection"' in (tmp_path / "report.html").read_text()


def test_report_includes_applied_test_set(driver, tmp_path):
    training_path, test_path = (
        factories.write_table(tmp_path / f"batch{seed}.csv", factories.make_table(["a", "b"] * count, seed=seed))
        for seed, count in ((1, 9), (2, 7))
    )
    driver.drop_paths(training_path)
    driver.click_menu("apply", "A file", [test_path])
    driver.click_tool("report", tmp_path / "report.html")
    page, metrics = (tmp_path / "report.html").read_text(encoding="utf-8"), driver.workspace.new_data_result.metrics
    assert f"<b>{metrics.balanced_accuracy:.1%}</b> balanced accuracy on the new test set" in page
    assert "14 samples tested" in page and "18 samples tested" in page and "batch2.csv" in page
