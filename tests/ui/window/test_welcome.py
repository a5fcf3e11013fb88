from dataclasses import replace

from PySide6.QtWidgets import QCommandLinkButton

from klgui.data.examples import EXAMPLE_DATASETS, ExampleDataset
from klgui.ui.pages import welcome


def test_twelve_examples_fit(open_window, monkeypatch):
    monkeypatch.setattr(welcome, "EXAMPLE_DATASETS", (EXAMPLE_DATASETS * 3)[:12])
    driver = open_window()
    driver.wait_until_idle()
    links = driver.window.welcome_page.findChildren(QCommandLinkButton)
    assert len(links) == 12 and driver.window.size().toTuple() == (1366, 768)
    assert all(link.height() >= link.heightForWidth(link.width()) for link in links)


def test_example_opens_its_view(driver, images):
    example = ExampleDataset("", "", images, settings={"transform": "covariance"}, tab="samples")
    driver.documents.open_example(example)
    driver.wait_until_idle()
    assert driver.page.sample_table_view.isVisible() and driver.workspace.model.recipe.transform == "covariance"
    assert not driver.documents.has_unsaved_changes
    driver.documents.open_example(replace(example, page="sort", mode="label"))
    driver.wait_until_idle()
    assert driver.window.pages.is_labeling and driver.window.pages.sort_page.isVisible()


def test_plate_example_finds_planted_effects(driver):
    driver.documents.open_example(next(example for example in EXAMPLE_DATASETS if example.tab == "compare"))
    driver.wait_until_idle()
    view = driver.page.compare_view
    findings = {entry.main_difference.condition: entry.main_difference.headline for entry in view.comparison.conditions}
    assert view.isVisible() and "smaller in area" in findings["drug A"] and "texture" in findings["drug B"].lower()
