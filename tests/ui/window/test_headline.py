import numpy as np
import pandas as pd
import pytest

from tests.ui.window import factories


@pytest.fixture
def noise_driver(driver, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 5)), columns=list("vwxyz"))
    driver.drop_paths(factories.write_table(tmp_path / "noise.csv", frame.assign(label=["a", "b"] * 60)))
    return driver


def exclude_errors(driver):
    driver.selection.select_samples(np.flatnonzero(driver.workspace.evaluation.is_misclassified))
    driver.click_menu("exclude")


def relabel_as_predicted(driver):
    predicted = np.array(driver.workspace.evaluation.predicted)
    for label in "ab":
        driver.workspace.relabel_samples(np.flatnonzero(predicted == label), label)
    driver.wait_until_idle()


def format_expected(driver):
    return f"but {driver.workspace.evaluation.balanced_accuracy:.1%} on the original samples and labels"


@pytest.mark.parametrize("apply_edit", [exclude_errors, relabel_as_predicted])
def test_status_reports_original_accuracy(noise_driver, apply_edit):
    expected = format_expected(noise_driver)
    for _ in range(3):
        apply_edit(noise_driver)
        assert noise_driver.status_text.endswith(expected)
    assert noise_driver.workspace.evaluation.balanced_accuracy > 0.8


def test_undo_removes_qualifier(noise_driver):
    exclude_errors(noise_driver)
    noise_driver.click_tool("undo")
    assert not noise_driver.workspace.evaluation.qualifier


def test_original_accuracy_survives_reopening(noise_driver, open_window, tmp_path):
    expected, path = format_expected(noise_driver), tmp_path / "noise.klgui"
    exclude_errors(noise_driver)
    noise_driver.click_menu("save", answers=[path])
    reopened = open_window()
    reopened.drop_paths(path)
    assert reopened.status_text.endswith(expected)


def test_narrow_status_bar_keeps_headline(noise_driver):
    exclude_errors(noise_driver)
    label, headline = noise_driver.window.status_bar.result_label, noise_driver.workspace.evaluation.headline
    label.resize(label.fontMetrics().horizontalAdvance(headline) + 20, label.height())
    assert label.get_visible_text() == headline
