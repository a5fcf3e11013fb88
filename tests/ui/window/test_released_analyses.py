"""Analyses saved from the window by earlier releases must open with their model, edits, pins and view state.

These tests read the window and never the stored keys, so they hold across format migrations.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui
from klgui.ui.state import tasks
from tests.ui.window.driver import read_cells

ANALYSES_DIRECTORY = Path(__file__).parents[2] / "model" / "saved" / "1" / "analyses"
NAMES = ["images", "table", "recordings"]

EXPECTED_EDITS = {
    "images": {"excluded": [1, 9], "unlabelled": [5], "new_class": ("mitotic", [2, 3, 10, 16])},
    "table": {"excluded": [0, 7], "unlabelled": [20], "new_class": ("zinc", [4, 13, 22, 31])},
    "recordings": {
        "excluded": [3, 26],
        "unlabelled": [44],
        "new_class": ("cracked", [*range(10, 15), *range(30, 35)]),
    },
}
EXPECTED_VIEW_STATE = {
    "images": {
        "tabs": ["Outliers", "Rebuilt"],
        "projection": ["KL2", "KL3", "By prediction", "Fitted"],
        "layers": {"ellipses", "thumbnails", "errors"},
        "sample": "high/high_6.png",
        "evidence": "Evidence for the prediction",
        "reference": "Compare with low",
    },
    "table": {
        "tabs": ["Samples", "Sample"],
        "projection": ["KL2", "remaining variance", "By batch", "Held out"],
        "layers": {"errors"},
        "sample": "18",
        "evidence": "Evidence along KL2",
        "reference": "Compare with zinc",
    },
    "recordings": {
        "tabs": ["Features", "Subband"],
        "projection": ["KL3", "distributions", "By group", "Fitted"],
        "layers": {"thumbnails"},
        "sample": "loose/loose_1.wav @ 64",
        "evidence": "Evidence along KL1",
        "reference": "Compare with all samples",
    },
}
EXPECTED_PINS = {
    "images": {
        "Held out": ["39.2%", "48.3%"],
        "95% interval": ["15.0% to 70.1%", "20.9% to 76.8%"],
        "Samples": ["18", "18"],
        "Remarks": ["", "hand-picked features"],
        "Recipe": 2
        * ["Packet statistics, haar, depth 2, Whole sample → Fisher (class means), γ 0.1 → Nearest class mean"],
    },
    "table": {
        "Held out": ["63.8%", "63.8%"],
        "95% interval": ["38.3% to 83.4%", "38.3% to 83.4%"],
        "Samples": ["33", "33"],
        "Remarks": ["", "tuned on all data"],
        "Recipe": [
            "Automatic: Values as they are → Fisher (class means), γ 0.1 → Nearest class mean",
            "Values as they are → Fisher (class means), γ 0.1 → Nearest class mean",
        ],
    },
    "recordings": {
        "Held out": ["100.0%", "32.7%"],
        "95% interval": ["61.0% to 100.0%", "9.0% to 70.3%"],
        "Samples": ["24", "57"],
        "Remarks": ["earlier preparation", "hand-picked features"],
        "Recipe": [
            "Fourier spectrum → Fisher ratio, best 8 → Fisher (class means), γ 0.1 → Nearest class mean",
            "Packet coefficients, db2, depth 3 → Enhanced Fisher (EFM), 4 components, γ 0.1 → Least squares",
        ],
    },
}


@pytest.fixture
def directory(tmp_path):
    """A copy of the analyses and their data, so the stored absolute paths do not apply."""
    return shutil.copytree(ANALYSES_DIRECTORY, tmp_path / "analyses")


@pytest.fixture
def open_released(driver, directory):
    def open_by_name(name):
        driver.drop_paths(directory / f"{name}.klgui")
        assert driver.workspace.is_result_final and not driver.questions and not driver.messages
        return driver

    return open_by_name


def assert_matches_expected(actual, name, array_name):
    """Compare by column, with a tolerance for float32 rounding on other processors."""
    with np.load(ANALYSES_DIRECTORY / f"{name}.expected.npz") as arrays:
        expected = arrays[array_name]
    scale = np.maximum(np.abs(expected).max(axis=0), 0.01)
    assert_allclose(actual / scale, expected / scale, atol=2e-3)


def compute_features(driver):
    return driver.workspace.model.pipeline.extract_features(driver.workspace.data)


def read_view_state(driver):
    page = driver.page
    tab_titles = [tabs.tabText(tabs.currentIndex()) for tabs in (page.main_tabs, page.side_tabs)]
    projection, sample = driver.show_view(page.projection_view), driver.show_view(page.sample_view)
    return {
        "tabs": tab_titles,
        "projection": [combo_box.currentText() for combo_box in projection.combos.values()],
        "layers": {name for name, button in projection.layer_buttons.items() if button.isChecked()},
        "sample": sample.name_label.text(),
        "evidence": sample.attribution_combo.currentText(),
        "reference": driver.show_view(page.outliers_view).reference_combo.currentText(),
    }


def read_pins(driver):
    return read_cells(driver.show_view(driver.page.evaluation_view.comparison_view).table)


def use_pinned_recipe(driver, index):
    comparison = driver.show_view(driver.page.evaluation_view.comparison_view)
    driver.click_row(comparison.table, index)
    driver.click_widget(comparison.use_button)
    assert driver.workspace.is_result_final


def is_marked_tuned(driver):
    return "tuned on all data" in driver.status_text


@pytest.mark.parametrize("name", NAMES)
def test_model_is_restored_without_refit(open_released, directory, monkeypatch, name):
    def reject_fit(*_):
        raise AssertionError(f"{name}.klgui was refitted")

    monkeypatch.setattr(tasks, "fit_context", reject_fit)
    driver = open_released(name)
    assert driver.workspace.data.path.parent == directory
    assert not driver.workspace.notice and not driver.documents.has_unsaved_changes
    assert_matches_expected(driver.workspace.model.scores, name, "scores")


@pytest.mark.parametrize("name", NAMES)
def test_edits(open_released, name):
    workspace = open_released(name).workspace
    labels, new_class = workspace.data.labels, workspace.data.class_target.names[-1]
    assert {
        "excluded": np.flatnonzero(~workspace.context.included).tolist(),
        "unlabelled": [index for index, label in enumerate(labels) if not label],
        "new_class": (new_class, [index for index, label in enumerate(labels) if label == new_class]),
    } == EXPECTED_EDITS[name]


@pytest.mark.parametrize("name", NAMES)
def test_view_state(open_released, name):
    assert read_view_state(open_released(name)) == EXPECTED_VIEW_STATE[name]


@pytest.mark.parametrize("name", NAMES)
def test_pins(open_released, name):
    assert read_pins(open_released(name)) == EXPECTED_PINS[name]


@pytest.mark.parametrize("name", NAMES)
def test_refit_picks_same_features(open_released, name):
    driver = open_released(name)
    restored = driver.workspace.model
    driver.selection.select_samples([6])
    driver.click_tool("exclude")
    driver.click_tool("undo")
    assert driver.workspace.is_result_final and driver.workspace.model is not restored
    assert_matches_expected(compute_features(driver), name, "features")


@pytest.mark.parametrize("name", ["images", "recordings"])
def test_pinned_recipe_picks_same_features(open_released, name):
    driver = open_released(name)
    use_pinned_recipe(driver, 1)
    assert_matches_expected(compute_features(driver), name, "pinned_features")


def test_pinned_recipe_of_earlier_preparation(open_released):
    driver = open_released("recordings")
    use_pinned_recipe(driver, 0)
    assert driver.workspace.recipe == klgui.Recipe(
        features="fourier",
        selection="fisher",
        keep=8,
        transform="class-means",
        shrinkage=0.1,
        classifier="nearest-mean",
    )


@pytest.mark.parametrize(("name", "expected"), [("images", False), ("table", True)])
def test_tuned_flag(open_released, name, expected):
    assert is_marked_tuned(open_released(name)) == expected


def test_tuned_flag_of_pins(open_released):
    driver = open_released("table")
    use_pinned_recipe(driver, 0)
    assert driver.workspace.recipe == klgui.Recipe() and not is_marked_tuned(driver)
    use_pinned_recipe(driver, 1)
    assert is_marked_tuned(driver)


@pytest.mark.parametrize("name", NAMES)
def test_resaving_loses_nothing(open_released, open_window, directory, name):
    open_released(name).press_shortcut("save")
    driver = open_window()
    driver.drop_paths(directory / f"{name}.klgui")
    assert (directory / f"{name}.klgui").read_bytes() != (ANALYSES_DIRECTORY / f"{name}.klgui").read_bytes()
    assert not driver.workspace.notice
    assert read_view_state(driver) == EXPECTED_VIEW_STATE[name]
    assert read_pins(driver) == EXPECTED_PINS[name]
    assert_matches_expected(driver.workspace.model.scores, name, "scores")
