import pytest
from PySide6.QtCore import QCoreApplication

from klgui.runtime import language
from klgui.ui.app import install_qt_translator
from klgui.ui.shell.commands import MENU_LAYOUT, language_menu
from tools import catalogs


@pytest.fixture(autouse=True)
def _chinese_catalog(monkeypatch, tmp_path):
    catalogs.write_compiled_catalog(catalogs.read_catalog("zh_CN"), tmp_path / "locale")
    monkeypatch.setenv(language.LOCALE_DIRECTORY_VARIABLE, str(tmp_path / "locale"))
    monkeypatch.delenv(language.LANGUAGE_VARIABLE)
    monkeypatch.setattr(language, "get_language_preference_path", lambda: tmp_path / "config" / "language.txt")
    monkeypatch.setitem(MENU_LAYOUT, "Language", (("language",),))


@pytest.fixture
def restarts(monkeypatch):
    """The paths that restarts were scheduled with."""
    paths = []
    monkeypatch.setattr(language_menu, "schedule_restart", paths.append)
    return paths


def test_restart_saves_analysis(fitted_driver, restarts, tmp_path):
    path = tmp_path / "work.klgui"
    fitted_driver.click_menu("language", "简体中文", answers=("Save and restart", path))
    fitted_driver.wait_until(fitted_driver.window.isHidden)
    assert language.select_language() == "zh_CN" and restarts == [path] and path.exists()


def test_cancelled_save_prevents_restart(fitted_driver, restarts):
    fitted_driver.click_menu("language", "简体中文", answers=("Save and restart",))
    assert not restarts and fitted_driver.window.isVisible()


def test_qt_strings_are_translated(qapp):
    translator = install_qt_translator(qapp, "zh_CN")
    text = QCoreApplication.translate("QPlatformTheme", "Cancel")
    qapp.removeTranslator(translator)
    assert text == "取消"
