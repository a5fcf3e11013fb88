from PySide6.QtGui import QColor

from klgui.ui.dialogs.figure_export import SELECTED_MONTAGE, FigureExportDialog


def open_dialog(driver):
    driver.click_tool("export plot")
    return driver.window.findChildren(FigureExportDialog)[-1]


def test_style_is_saved_with_analysis(fitted_driver, open_window, tmp_path):
    dialog = open_dialog(fitted_driver)
    dialog.format_combo.setCurrentText("SVG")
    dialog.font_size_spin.setValue(12)
    dialog.style_editor.text_edits[0].setText("Stripes")
    dialog.style_editor.set_class_color("down", QColor("#123456"))
    fitted_driver.answers.append(tmp_path / "figure.svg")
    dialog.accept()
    fitted_driver.wait_until_idle()
    svg = (tmp_path / "figure.svg").read_bytes()
    assert b">Stripes</text>" in svg and b"#123456" in svg
    fitted_driver.click_tool("save", tmp_path / "styled.klgui")
    other_driver = open_window()
    other_driver.drop_paths(tmp_path / "styled.klgui")
    dialog = open_dialog(other_driver)
    svg = dialog.render_figure()
    assert b">Stripes</text>" in svg and b"#123456" in svg and dialog.font_size_spin.value() == 12
    dialog.reject()


def test_montage_shows_selection(fitted_driver):
    fitted_driver.click_class(0)
    dialog = open_dialog(fitted_driver)
    dialog.figure_combo.setCurrentText(SELECTED_MONTAGE)
    assert not dialog.save_button.isEnabled()
    fitted_driver.wait_until(dialog.save_button.isEnabled)
    expected = [
        fitted_driver.workspace.data.names[index].removesuffix(".png")
        for index in fitted_driver.selection.sample_indices
    ]
    assert [block.title for block in dialog.montage.content.blocks] == expected
    dialog.reject()
