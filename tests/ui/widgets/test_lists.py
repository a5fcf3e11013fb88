import threading

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPointF, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QApplication

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.ui.widgets import thumbnail_cache
from klgui.ui.widgets.array_table import ArrayColumn, ArrayTable
from klgui.ui.widgets.image_rendering import render_thumbnail
from klgui.ui.widgets.thumbnail_cache import ThumbnailCache
from klgui.ui.widgets.thumbnail_grid import ThumbnailGrid

IMAGES = np.broadcast_to(np.full((1, 4, 6), 200, np.uint8), (100_000, 4, 6))


@pytest.fixture
def thumbnails():
    thumbnails = ThumbnailCache()
    yield thumbnails
    thumbnails.stop_workers()


@pytest.fixture
def gallery(show_widget, thumbnails):
    return show_widget(ThumbnailGrid(thumbnails), 290, 300)


def test_gallery_renders_visible_cells_on_worker(gallery, qtbot, grab_pixels, monkeypatch):
    thread_ids = []
    monkeypatch.setattr(
        thumbnail_cache,
        "render_thumbnail",
        lambda *args: thread_ids.append(threading.get_ident()) or render_thumbnail(*args),
    )
    gallery.set_samples(Dataset.from_arrays(IMAGES, kind="images"))
    qtbot.waitUntil(lambda: grab_pixels(gallery)[33, 33].tolist() == [200] * 3)
    assert len(thread_ids) < 50 and threading.get_ident() not in thread_ids


def test_gallery_emits_sample_indices(gallery, qtbot, drag_mouse, record_signal):
    gallery.set_samples(Dataset.from_arrays(IMAGES, kind="images"), np.arange(90_000, 0, -1))
    selections, current_indices = record_signal(gallery.selection_changed), record_signal(gallery.current_changed)
    drag_mouse(gallery, gallery.get_cell_rect(1).center())
    drag_mouse(gallery, gallery.get_cell_rect(3).center(), keys=Qt.ShiftModifier)
    qtbot.keyClick(gallery, Qt.Key_End)
    assert [list(indices) for indices in selections] == [[89_999], [89_997, 89_998, 89_999], [1]]
    assert current_indices == [89_999, 89_997, 1]
    assert gallery.viewport().rect().contains(gallery.get_cell_rect(89_999).center().toPoint())


def test_right_click_keeps_selection(gallery, qtbot, record_signal):
    gallery.set_samples(Dataset.from_arrays(IMAGES[:5], kind="images"))
    gallery.set_selection(np.array([0, 1]))
    selections = record_signal(gallery.selection_changed)
    for position in (1, 3):
        qtbot.mouseClick(gallery.viewport(), Qt.RightButton, pos=gallery.get_cell_rect(position).center().toPoint())
    assert [list(indices) for indices in selections] == [[3]]


def test_select_all_overrides_window_shortcut(gallery):
    event = QKeyEvent(QEvent.ShortcutOverride, Qt.Key_A, Qt.ControlModifier)
    event.ignore()
    QApplication.sendEvent(gallery, event)
    assert event.isAccepted()


def test_thumbnail_cache_is_bounded(thumbnails, qtbot, monkeypatch):
    monkeypatch.setattr(thumbnails, "_max_count", 2)
    thumbnails.set_dataset(Dataset.from_arrays(IMAGES, kind="images"))
    for index in range(3):
        qtbot.waitUntil(lambda index=index: thumbnails.request_thumbnail(index) is not None)
    assert thumbnails.request_thumbnail(0) is None and thumbnails.request_thumbnail(2).width() == 128


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[5], [2, 2], [1, np.nan, 3, 2], np.sin(np.arange(20_000)).reshape(-1, 2)])
def test_sparkline_edge_cases(values):
    image = render_thumbnail(np.array(values), DataKind.SIGNALS, 64)
    assert np.array(image.constBits())[3::4].max() > 200


def get_cell_center(table, position, column=1):
    return QPointF(table.visualRect(table.model().index(position, column)).center())


def test_sorting_keeps_selection_and_nan_last(show_widget, qtbot, drag_mouse, record_signal):
    table = show_widget(ArrayTable())
    table.set_columns(
        [ArrayColumn("Name", np.array(list("abcd"))), ArrayColumn("F", np.array([2, np.nan, 9, 2]), has_bars=True)]
    )
    selections, header = record_signal(table.selection_changed), table.horizontalHeader()
    drag_mouse(table, get_cell_center(table, 0))
    for expected in ([0, 3, 2, 1], [2, 0, 3, 1]):
        drag_mouse(header, QPointF(header.sectionPosition(1) + 20, 8))
        assert table.get_display_order().tolist() == expected
    qtbot.keyClick(table, Qt.Key_Down, Qt.ShiftModifier)
    table.grab()
    assert [list(indices) for indices in selections] == [[0], [0, 3]]
    assert table.model().index(0, 0).data() == "c"


def test_checkboxes_toggle_by_mouse_and_space(show_widget, qtbot, drag_mouse, record_signal):
    table = show_widget(ArrayTable())
    table.set_columns(
        [ArrayColumn("n", np.arange(3)), ArrayColumn("class", np.arange(3), str, has_class_codes=True)],
        np.zeros(3, bool),
    )
    masks = record_signal(table.checked_mask_changed)
    drag_mouse(table, QPointF(10, get_cell_center(table, 1).y()))
    qtbot.keyClick(table, Qt.Key_A, Qt.ControlModifier)
    qtbot.keyClick(table, Qt.Key_Space)
    table.grab()
    assert [list(mask) for mask in masks] == [[False, True, False], [True] * 3]


def test_long_table_sorts_on_worker(show_widget, qtbot, drag_mouse, record_signal):
    table, values = show_widget(ArrayTable()), np.random.default_rng(0).random(200_000)
    table.set_columns([ArrayColumn("value", values)])
    table.set_selection(np.arange(0, 200_000, 2))
    table.sort_by_column(0, descending=True)
    qtbot.waitUntil(lambda: bool(table.get_display_order()[0] == values.argmax()))
    selections = record_signal(table.selection_changed)
    drag_mouse(table, get_cell_center(table, 0, 0), keys=Qt.ControlModifier)
    assert set(selections[0]) == set(range(0, 200_000, 2)) ^ {values.argmax()}
