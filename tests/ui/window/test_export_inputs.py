"""No export overwrites an input file."""

import pytest

from klgui.ui.dialogs.figure_export import FigureExportDialog
from tests.ui.window import factories


def assert_export_is_refused(driver, path, export):
    content, driver.messages, driver.answers = path.read_bytes(), [], [path]
    export()
    driver.wait_until_idle()
    assert path.read_bytes() == content
    assert len(driver.messages) == 1 and "will not be replaced" in driver.messages[0]


@pytest.fixture
def labelled(driver, tmp_path):
    """The paths of an open table and of its label table."""
    frame = factories.make_table(["a", "b"] * 9)
    table_path = factories.write_table(tmp_path / "table.csv", frame.drop(columns="label"))
    labels_path = factories.write_table(tmp_path / "labels.csv", frame[["label"]])
    driver.documents.open_path(table_path, {"kind": "table", "labels": str(labels_path)})
    driver.wait_until_idle()
    assert driver.workspace.data.class_target.names == ("a", "b")
    return table_path, labels_path


def test_label_table_is_protected(driver, labelled):
    assert_export_is_refused(driver, labelled[1], lambda: driver.click_tool("export"))


def test_inputs_of_a_saved_model_are_protected(driver, labelled, tmp_path):
    table_path, labels_path = labelled
    driver.click_tool("save", tmp_path / "model.klgui")
    moved_path = table_path.rename(tmp_path / "moved.csv")
    driver.answers = ["Open the model only"]
    driver.drop_paths(tmp_path / "model.klgui")
    table_path.write_bytes(moved_path.read_bytes())
    driver.click_menu("apply", "A file", [moved_path])
    assert driver.workspace.data is None
    for path in (table_path, labels_path, moved_path):
        assert_export_is_refused(driver, path, lambda: driver.click_tool("export"))


@pytest.mark.parametrize("command", ["report", "script"])
def test_link_to_the_analysis_is_protected(driver, labelled, tmp_path, command):
    driver.click_tool("save", tmp_path / "model.klgui")
    link_path = tmp_path / {"report": "link.html", "script": "link.py"}[command]
    link_path.hardlink_to(tmp_path / "model.klgui")
    assert_export_is_refused(driver, link_path, lambda: driver.click_menu(command))


def test_figure_does_not_replace_a_skipped_image(driver, tmp_path):
    directory = factories.write_images(tmp_path / "images", class_size=3)
    (directory / "down" / "damaged.png").write_bytes(b"truncated")
    driver.drop_paths(directory)
    driver.click_tool("export plot")
    dialog = driver.window.findChild(FigureExportDialog)
    assert_export_is_refused(driver, directory / "down" / "damaged.png", dialog.accept)
