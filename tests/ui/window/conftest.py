from threading import Event

import pytest

from klgui.ui.state import preferences, tasks
from tests.ui.window import factories
from tests.ui.window.driver import WindowDriver


@pytest.fixture(autouse=True)
def _isolated_preferences(monkeypatch, tmp_path):
    monkeypatch.setattr(preferences, "get_config_directory", lambda: tmp_path / "preferences")
    for name in ("open folder", "save folder"):
        preferences.write_preference(name, str(tmp_path))
    preferences.write_preference("recipe open", True)  # many tests edit settings; test_layout.py covers the default


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Shared between tests, which must not modify it."""
    return factories.write_images(tmp_path_factory.mktemp("data") / "stripes")


@pytest.fixture(scope="session")
def new_images(tmp_path_factory):
    return factories.write_images(tmp_path_factory.mktemp("data") / "more", class_size=3, seed=1)


@pytest.fixture(scope="session")
def edge_case_paths(tmp_path_factory):
    return factories.write_edge_cases(tmp_path_factory.mktemp("odd"))


@pytest.fixture
def open_window(_isolated_preferences, _leak_check):
    """Return a function that opens a window and returns its driver. The windows are closed after the test."""
    drivers = []

    def create_driver():
        drivers.append(WindowDriver())
        return drivers[-1]

    yield create_driver
    for driver in drivers:
        driver.close_window()
    assert not [error for driver in drivers for error in driver.errors]


@pytest.fixture
def driver(open_window):
    return open_window()


@pytest.fixture
def fitted_driver(driver, images):
    """The driver of a window in which `images` is fitted and evaluated."""
    driver.drop_paths(images)
    assert driver.workspace.is_result_final
    return driver


@pytest.fixture
def block_task(monkeypatch):
    """Return a function that blocks a worker task until the returned event is set or the job is cancelled."""

    def patch_task(name):
        release, task = Event(), getattr(tasks, name)

        def run_blocked_task(*arguments):
            while not release.wait(0.002):
                arguments[-1].check_cancelled()
            return task(*arguments)

        monkeypatch.setattr(tasks, name, run_blocked_task)
        return release

    return patch_task
