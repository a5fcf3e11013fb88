import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPointF, Qt

from klgui import load
from klgui.data.options import LOAD_OPTION_NAMES, OPTION_NAME_BY_ROLE, LoadOptions
from klgui.runtime.messages import tr
from klgui.ui.background.jobs import JobRunner
from klgui.ui.dialogs.import_dialog import ImportDialog
from klgui.ui.dialogs.import_options import replace_option_names


@pytest.fixture
def open_dialog(qtbot):
    jobs, dialogs = JobRunner(), []  # qtbot holds only weak references to the dialogs

    def create_dialog(path, **options):
        dialogs.append(dialog := ImportDialog(None, path, LoadOptions.from_keywords(**options), jobs))
        qtbot.addWidget(dialog)
        dialog.show()
        qtbot.waitUntil(lambda: not jobs.is_busy(), timeout=30_000)
        return dialog

    yield create_dialog
    jobs.stop_workers()


@pytest.fixture
def accept_dialog(qtbot):
    def click_open(dialog):
        qtbot.waitUntil(dialog.open_button.isEnabled)
        qtbot.mouseClick(dialog.open_button, Qt.MouseButton.LeftButton)
        assert dialog.result() == ImportDialog.DialogCode.Accepted
        return dialog.data

    return click_open


@pytest.fixture
def image_directory(tmp_path):
    for index in range(6):
        pixels = np.random.default_rng(min(index, 4)).integers(0, 256, (40, 60), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{('cat', 'dog')[index % 2]}{index}.png")
    (tmp_path / "broken.png").write_text("<b>")
    return tmp_path


def list_rows(tree_widget):
    items = map(tree_widget.topLevelItem, range(tree_widget.topLevelItemCount()))
    return [(item.text(0), item.text(1)) for item in items]


def test_every_option_has_editor_with_tooltip(open_dialog, image_directory):
    dialog = open_dialog(image_directory)
    editors = dialog.reading_form.editors | dialog.preparation_form.editors
    assert set(editors) | set(OPTION_NAME_BY_ROLE.values()) == set(LOAD_OPTION_NAMES)
    assert all(editor.toolTip() for editor in editors.values())


def test_data_warnings_are_listed(open_dialog, image_directory):
    dialog = open_dialog(image_directory)
    warnings = [dialog.warning_list.item(row).text() for row in range(dialog.warning_list.count())]
    assert any("Exact duplicates: 1" in text for text in warnings)


def test_skipped_files_are_listed(open_dialog, image_directory):
    dialog = open_dialog(image_directory)
    assert list_rows(dialog.skipped_list)[0][0] == "broken.png"


def test_pattern_preview_follows_typing(open_dialog, image_directory, accept_dialog, qtbot):
    dialog = open_dialog(image_directory)
    qtbot.keyClicks(dialog.reading_form.editors["label_pattern"], "^(...)")
    assert list_rows(dialog.name_list)[0] == ("cat0.png", "cat")
    assert not dialog.open_button.isEnabled()
    assert accept_dialog(dialog).class_target.names == ("cat", "dog")
    assert list_rows(dialog.class_list) == [("cat", "3"), ("dog", "3")]


def test_suggested_pattern_button_sets_labels(open_dialog, image_directory, accept_dialog, qtbot):
    dialog = open_dialog(image_directory)
    qtbot.mouseClick(dialog.pattern_button, Qt.MouseButton.LeftButton)
    assert accept_dialog(dialog).class_target.names == ("cat", "dog")


def test_drag_sets_crop(open_dialog, image_directory, accept_dialog, drag_mouse, qtbot):
    dialog = open_dialog(image_directory)
    dialog.option_tabs.setCurrentIndex(1)
    qtbot.wait(10)
    crop_view = dialog.preparation_preview.crop_view
    rect = crop_view.get_image_rect()
    drag_mouse(crop_view, *(rect.topLeft() + QPointF(*pixel) * rect.width() / 60 for pixel in ((10, 5), (50, 25))))
    qtbot.keyClicks(dialog.preparation_form.editors["tile"], "20")
    data = accept_dialog(dialog)
    assert dialog.options.to_keywords() == {"crop": (10, 5, 40, 20), "tile": 20}
    expected = load(image_directory, **data.options.to_keywords())
    np.testing.assert_array_equal(data.compute_hashes(), expected.compute_hashes())


def test_option_edit_fixes_failed_load(open_dialog, tmp_path, accept_dialog):
    (tmp_path / "t.tsv").write_text("a\tb\n1,234\t5\n2,345\t6\n")
    dialog = open_dialog(tmp_path / "t.tsv")
    assert "'1,234'" in dialog.error_label.text()
    assert not dialog.open_button.isEnabled()
    combo = dialog.reading_form.editors["decimal"]
    assert combo.isVisible()
    combo.setCurrentText("Comma")
    assert accept_dialog(dialog).sample(0)[0] == 1.234


def test_column_menu_changes_role(open_dialog, tmp_path, accept_dialog, qtbot):
    (tmp_path / "t.csv").write_text("x,site,class\n" + "1.5,north,a\n2.5,south,a\n3.5,north,b\n" * 2)
    dialog = open_dialog(tmp_path / "t.csv")
    table = dialog.column_role_table
    for column, role in ((2, "Feature"), (1, "Label")):
        position = table.visualRect(table.model().index(0, column)).center()
        qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=position)
        next(action for action in table.role_menu.actions() if action.text() == role).trigger()
        table.role_menu.close()
    data = accept_dialog(dialog)
    assert (data.class_target.names, data.columns) == (("north", "south"), ("x", "class = a", "class = b"))


def test_invalid_value_blocks_opening(open_dialog, image_directory, qtbot):
    dialog = open_dialog(image_directory)
    qtbot.keyClicks(dialog.preparation_form.editors["tile"], "big")
    qtbot.waitUntil(dialog.error_label.isVisible)
    assert "“Tile size” cannot be 'big'" in dialog.error_label.text()
    dialog.accept()
    assert dialog.isVisible()


def test_reader_error_names_editor(open_dialog, tmp_path):
    (tmp_path / "decimal.tsv").write_text("a\tb\n1,234\t5\n2,345\t6\n")
    text = open_dialog(tmp_path / "decimal.tsv").error_label.text()
    assert "decimal.tsv" in text and "Set “Decimal mark”" in text


@pytest.mark.parametrize(
    ("option", "expected"), [("size", "“Resample to”"), ("feature_columns", "the column role “Feature”")]
)
def test_nested_option_names_are_replaced(option, expected):
    reason = tr("no column {name}. Set {option_other}.", name="size", option_other=option)
    message = tr("{path}: {reason}", path="{tile}", reason=reason)
    assert replace_option_names(message) == f"{{tile}}: no column size. Set {expected}."


def test_plain_text_is_not_rewritten():
    assert replace_option_names("Set {tile} or tile.") == "Set {tile} or tile."
