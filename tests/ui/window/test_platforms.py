"""Behaviour that depends on the operating system or its file manager."""

import gc
import sys
import weakref

import pytest
from PySide6.QtCore import QObject

from klgui.ui import app
from klgui.ui.background.jobs import GC_INTERVAL_MS, GuiGarbageCollector
from tests.ui.window import factories
from tests.ui.window.driver import run_event_loop

SYSTEM_FILES = ("Thumbs.db", ".DS_Store", "desktop.ini", "._image_0.png")


@pytest.mark.parametrize("dropped", [True, False])
@pytest.mark.parametrize("subdirectory", ["", "across"])
def test_drop_ignores_system_files(driver, tmp_path, subdirectory, dropped):
    directory = factories.write_images(tmp_path / "images", class_size=3) / subdirectory
    paths = list(directory.iterdir())
    for name in SYSTEM_FILES:
        (directory / name).write_bytes(b"\0")
    (directory / "__MACOSX").mkdir()
    driver.drop_paths(*(directory.iterdir() if dropped else paths))
    assert not driver.messages and driver.workspace.data.path == directory


def test_message_text_includes_the_title(driver):
    driver.workspace.input_rejected.emit("The analysis was not saved", "The disk is full.")
    driver.wait_until(lambda: driver.messages)
    assert driver.messages == ["The analysis was not saved\n\nThe disk is full."]


def test_replaced_data_is_released_after_a_freeze(driver, images, new_images):
    collector = app.start_collector(driver.window)
    try:
        driver.drop_paths(images)
        previous_data = weakref.ref(driver.workspace.loaded_context.data)
        gc.freeze()  # as after a slow collection
        driver.drop_paths(new_images)
        run_event_loop(3 * GC_INTERVAL_MS)
        assert previous_data() is None
    finally:
        collector.restore_automatic_gc()
        gc.freeze()


def test_windows_switch_interval(monkeypatch):
    parent = QObject()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        collector = GuiGarbageCollector(parent)
    interval_ms = sys.getswitchinterval() * 1000
    collector.restore_automatic_gc()
    gc.freeze()
    assert int(interval_ms) == 1
