"""The shared selection, edits, evidence, outliers and the evaluation."""

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QApplication

import klgui
from klgui.ui.widgets.image_view import ImageView
from tests.ui.window import factories
from tests.ui.window.driver import get_caption, get_plotted_points, read_cells


def assert_selection_is_shared(driver, indices):
    page = driver.page
    assert sorted(driver.selection.sample_indices) == indices and driver.selection.current_index in indices
    assert page.projection_view.scatter._scene.selected_indices.tolist() == indices
    assert page.gallery_view.gallery._list_selection.get_selected_indices().tolist() == indices
    assert driver.show_view(page.sample_table_view).table.model().selection.get_selected_indices().tolist() == indices
    assert page.sample_view.name_label.text() == driver.workspace.data.get_sample_name(driver.selection.current_index)


def test_views_share_the_selection(fitted_driver, drag_mouse):
    page, scatter = fitted_driver.page, fitted_driver.page.projection_view.scatter
    x, y = get_plotted_points(scatter)
    isolated_index = int(np.argmax(x))
    fitted_driver.click_widget(scatter, scatter.map_data_to_widget(x[isolated_index], y[isolated_index]))
    assert_selection_is_shared(fitted_driver, [isolated_index])
    fitted_driver.click_row(page.sample_table_view.table, 3)
    fitted_driver.click_row(page.sample_table_view.table, 5, modifiers=Qt.ShiftModifier)
    assert_selection_is_shared(fitted_driver, [3, 4, 5])
    fitted_driver.click_class(2)
    assert_selection_is_shared(fitted_driver, list(range(16, 24)))
    fitted_driver.click_widget(page.gallery_view.gallery, page.gallery_view.gallery.get_cell_rect(1).center())
    assert_selection_is_shared(fitted_driver, [17])
    assert page.gallery_view.title_label.text() == "8 spots" and not page.data_panel.class_list.selectedItems()
    confusion = fitted_driver.show_view(page.evaluation_view).confusion_plot
    fitted_driver.click_widget(confusion, confusion.get_cell_rect(0, 1).center())
    assert_selection_is_shared(fitted_driver, [0])
    fitted_driver.click_widget(fitted_driver.show_view(page.projection_view).tool_buttons["rectangle"])
    middle = np.sort(x)[np.diff(np.sort(x)).argmax() :][:2].mean()
    corner = scatter.map_data_to_widget(x.min(), y.min()) + QPointF(-5, 5)
    drag_mouse(scatter, corner, QPointF(scatter.map_data_to_widget(middle, y.max()) - QPointF(0, 5)))
    assert_selection_is_shared(fitted_driver, np.flatnonzero(x < middle).tolist())


def test_arrow_keys_step_through_the_selection(fitted_driver):
    visited = []
    fitted_driver.click_class(1)
    for key in (Qt.Key_Right, Qt.Key_Right, Qt.Key_Left, Qt.Key_Left, Qt.Key_Left):
        fitted_driver.press_key(fitted_driver.page.projection_view.scatter, key)
        visited.append(fitted_driver.selection.current_index)
    fitted_driver.press_shortcut("next")
    assert [*visited, fitted_driver.selection.current_index] == [9, 10, 9, 8, 15, 8]


def test_similar_samples_are_selected(fitted_driver):
    fitted_driver.click_class(1)
    fitted_driver.click_widget(fitted_driver.page.sample_view.similar_button)
    assert fitted_driver.selection.sample_indices[0] == 8 and set(fitted_driver.selection.sample_indices[:9]) == {
        0,
        *range(8, 16),
    }


def test_edits_match_the_library_and_undo(fitted_driver, images):
    data = klgui.load(images)
    files = {path: path.read_bytes() for path in data.input_paths}
    fitted_driver.select_preset("Fisher")
    original, table = (
        fitted_driver.workspace.model.scores,
        fitted_driver.show_view(fitted_driver.page.sample_table_view).table,
    )
    fitted_driver.click_row(table, 0)
    fitted_driver.click_menu("relabel", "down")
    fitted_driver.click_row(table, 1)
    fitted_driver.press_shortcut("exclude")
    fitted_driver.click_row(table, 2)
    fitted_driver.click_row(table, 4, modifiers=Qt.ShiftModifier)
    fitted_driver.click_menu("relabel", "New class", ["<i>a&b</i>"])
    fitted_driver.click_row(table, 9)
    fitted_driver.click_menu("relabel", "No label")
    labels = {data.get_sample_name(0): "down", data.get_sample_name(9): None} | dict.fromkeys(
        data.names[2:5], "<i>a&b</i>"
    )
    edited = klgui.edit(data, exclude=[data.get_sample_name(1)], relabel=labels)
    expected = klgui.fit(edited, fitted_driver.workspace.recipe).scores
    np.testing.assert_allclose(abs(np.delete(fitted_driver.workspace.model.scores, 1, 0)), abs(expected), atol=1e-4)
    displayed = read_cells(table)
    assert (displayed["Label"][9], displayed["Predicted"][9], displayed["Excluded"][1]) == ("no label", "down", "yes")
    assert np.isnan(get_plotted_points(fitted_driver.show_view(fitted_driver.page.projection_view).scatter)[0][1])
    fitted_driver.click_class(fitted_driver.page.data_panel.class_list.topLevelItemCount() - 1)
    fitted_driver.click_menu("restore")
    assert fitted_driver.workspace.context.included.all()
    for _ in range(5):
        fitted_driver.press_shortcut("undo")
    np.testing.assert_allclose(fitted_driver.workspace.model.scores, original)
    fitted_driver.press_shortcut("redo")
    assert fitted_driver.workspace.data.labels[0] == "down"
    assert files == {path: path.read_bytes() for path in files}


def test_feature_distribution_follows_edits(driver, edge_case_paths):
    driver.drop_paths(edge_case_paths["two classes"])
    ranking = driver.show_view(driver.page.features_view.ranking_view)
    driver.selection.select_samples([3])
    driver.click_tool("exclude")
    assert np.isnan(get_plotted_points(ranking.distribution_plot)[0][3])


def test_attribution_locates_defect(driver, tmp_path, monkeypatch):
    rng, maps = np.random.default_rng(0), []
    for name, index in np.ndindex(2, 8):
        pixels = rng.normal(100, 5, (32, 32))
        pixels[4:12, 20:28] += 80 * name
        (tmp_path / "parts" / f"kind {name}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "parts" / f"kind {name}" / f"{index}.png")
    set_attribution = ImageView.set_attribution

    def record_attribution(view, values):
        maps.append(values)
        set_attribution(view, values)

    monkeypatch.setattr(ImageView, "set_attribution", record_attribution)
    driver.drop_paths(tmp_path / "parts")
    driver.select_preset("Fuzzy")
    driver.click_class(1)
    driver.select_item(driver.page.sample_view.attribution_combo, "Evidence for")
    assert maps[-1][4:12, 20:28].sum() > 0.7 * maps[-1].sum() > 0
    driver.select_item(driver.page.sample_view.attribution_combo, "Evidence along KL1")
    assert maps[-1].sum() == pytest.approx(driver.workspace.model.scores[8, 0], rel=1e-3)
    driver.select_item(driver.page.sample_view.attribution_combo, "No evidence")
    assert maps[-1] is None


def test_outlier_ranking_follows_reference(driver, tmp_path):
    frame = factories.make_table(["good"] * 60 + ["bad"] * 10)
    frame.iloc[50, 3] = 40
    frame.iloc[60:, 2] += 9
    driver.drop_paths(factories.write_table(tmp_path / "parts.csv", frame))
    view = driver.show_view(driver.page.outliers_view)
    assert view.table.get_display_order()[0] == 50 and view.table.verticalScrollBar().value() == 0
    driver.click_widget(view.select_button)
    assert driver.selection.current_index == 50
    driver.click_tool("exclude")
    driver.show_view(driver.page.projection_view)
    driver.click_class(1)
    driver.click_menu("reference")
    assert view.isVisible() and view.reference_combo.currentText() == "Compare with good"
    assert set(view.table.get_display_order()[:11]) == {50, *range(60, 70)}
    driver.click_tool("undo")
    assert view.reference_combo.currentText() == "Compare with all samples"


def test_evaluation_summary(fitted_driver):
    view = fitted_driver.show_view(fitted_driver.page.evaluation_view)
    automatic = fitted_driver.workspace.evaluation.balanced_accuracy
    assert view.summary_label.text().startswith(f"Held out: balanced accuracy {automatic:.1%}")


def test_errors_button_selects_misclassified_samples(fitted_driver):
    view = fitted_driver.show_view(fitted_driver.page.evaluation_view)
    fitted_driver.select_preset("PCA")
    fitted_driver.type_setting("dimensions", "1")
    fitted_driver.selection.set_current_index(
        int(np.flatnonzero(fitted_driver.workspace.evaluation.is_misclassified)[-1])
    )
    fitted_driver.click_widget(view.buttons["errors"])
    assert (
        sorted(fitted_driver.selection.sample_indices)
        == np.flatnonzero(fitted_driver.workspace.evaluation.is_misclassified).tolist()
    )
    assert fitted_driver.selection.current_index == fitted_driver.selection.sample_indices[0]


def test_pinned_results(fitted_driver):
    view = fitted_driver.show_view(fitted_driver.page.evaluation_view)
    automatic = fitted_driver.workspace.evaluation.balanced_accuracy
    fitted_driver.click_widget(view.buttons["pin"])
    fitted_driver.select_preset("PCA")
    fitted_driver.type_setting("dimensions", "1")
    fitted_driver.click_widget(view.buttons["shuffle"])
    assert "shuffles of the labels" in view.permutation_label.text()
    fitted_driver.click_widget(view.buttons["pin"])
    pinned = [f"{accuracy:.1%}" for accuracy in (automatic, fitted_driver.workspace.evaluation.balanced_accuracy)]
    assert read_cells(view.comparison_view.table)["Held out"] == pinned
    fitted_driver.click_row(view.comparison_view.table, 0)
    fitted_driver.click_widget(view.comparison_view.use_button)
    assert fitted_driver.workspace.recipe == klgui.Recipe() and not view.permutation_label.isVisible()
    fitted_driver.click_widget(view.comparison_view.remove_button)
    assert read_cells(view.comparison_view.table)["Held out"] == pinned[1:]
    fitted_driver.click_tool("undo")
    assert read_cells(view.comparison_view.table)["Held out"] == pinned


def test_training_data_is_rejected_as_test_set(fitted_driver, images):
    fitted_driver.click_class(2)
    fitted_driver.click_tool("exclude")
    fitted_driver.click_menu("apply", "A folder", [images])
    assert "holds only spots" in fitted_driver.page.new_data_view.summary_label.text().replace("“", "").replace("'", "")
    assert fitted_driver.workspace.new_data_result.metrics is None


def test_test_set_follows_the_model(fitted_driver, images, new_images):
    view = fitted_driver.show_view(fitted_driver.page.evaluation_view)
    fitted_driver.click_widget(view.buttons["test"])
    fitted_driver.answers.append(new_images)
    menu = QApplication.activePopupWidget()
    fitted_driver.click_widget(menu, menu.actionGeometry(menu.actions()[0]).center())
    fitted_driver.select_preset("Fisher")
    new = klgui.load(new_images)
    accuracy = np.mean(
        np.array(klgui.fit(klgui.load(images), fitted_driver.workspace.recipe).predict(new)) == new.labels
    )
    assert view.isVisible() and view.summary_label.text().startswith(f"Test set: balanced accuracy {accuracy:.1%}")
    fitted_driver.select_item(view.source_combo, "Held-out")
    assert view.summary_label.text().startswith("Held out")
    assert get_caption(fitted_driver.show_view(fitted_driver.page.projection_view).scatter) == "Held-out positions"
