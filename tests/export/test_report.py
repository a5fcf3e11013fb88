from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import klgui
from klgui.export.methods_section import build_methods_section
from klgui.export.report import render_html_report
from klgui.export.results import ExportResults
from klgui.model.edits import NamedEdits
from klgui.model.evaluation.metrics import format_percent
from klgui.model.recipes.setting_table import SETTINGS


class ParsedReport(HTMLParser):
    def __init__(self, results, metrics=None):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(render_html_report(results, metrics or {}))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag != "style":
            self.texts.append(data)


def test_names_are_escaped(injection_strings, injection_results):
    title = '"><script>x</script>'
    page = ParsedReport(injection_results, {title: b"\x89PNG"})
    assert set(injection_strings) | {title} <= set(page.texts)
    assert not {"script", "r", "a", "link"} & {tag for tag, _ in page.tags}
    (image,) = [attributes for tag, attributes in page.tags if tag == "img"]
    assert image["alt"] == title and b64decode(image["src"].removeprefix("data:image/png;base64,")) == b"\x89PNG"


def test_accuracy_has_interval_and_notes(signal_results):
    data, recipe = signal_results.model.data, signal_results.model.requested_recipe.replace_settings(picked_axes=[1])
    evaluation = klgui.evaluate(data, recipe)
    page = ParsedReport(ExportResults(klgui.fit(data, recipe), evaluation, extra_notes=("Tried nine recipes.",)))
    headline = page.text[: page.text.index("Results by class")]
    metrics = (evaluation.balanced_accuracy, *evaluation.interval, evaluation.chance)
    for expected in (*map(format_percent, metrics), "hand-picked axes", *evaluation.notes, "Tried nine recipes."):
        assert expected in headline
    assert all(format_percent(recall) in page.texts for recall in evaluation.recalls)
    start = page.texts.index(data.class_target.names[0], page.texts.index("Confusion") + 3)
    assert page.texts[start + 1 : start + 4] == list(map(str, evaluation.confusion[0]))


def test_no_accuracy_without_evaluation(injection_results):
    page = ParsedReport(replace(injection_results, evaluation=None))
    assert "No held-out evaluation" in page.text and page.texts.count("chosen") == 1
    assert page.text.replace("95% interval", "").count("%") == 1 and "% of the sum of the eigenvalues" in page.text


def test_group_corrections_are_listed(signal_results):
    results = replace(signal_results, edits=NamedEdits(groups=(("a", "1"), ("b", "1"), ("c", ""))))
    assert {"Group corrections", "a: group 1", "c: independent"} <= set(ParsedReport(results).texts)
    assert "corrected the groups of 3 samples" in build_methods_section(results)


def test_many_classes_get_error_list():
    x = np.random.default_rng(0).normal(size=(120, 3))
    data = klgui.Dataset.from_arrays(x, np.arange(120) % 30, kind="table")
    assert "The 20 most frequent of" in ParsedReport(ExportResults(klgui.fit(data), klgui.evaluate(data))).text


def test_unlabeled_data_report(signal_results):
    page = ParsedReport(ExportResults(klgui.fit(signal_results.model.data.replace_labels([None] * 60))))
    assert "no accuracy to report" in page.text and "What separates" not in page.text


@pytest.mark.parametrize("name", ["features", "selection", "transform", "classifier", "distance", "priors"])
def test_each_method_has_distinct_text(name, signal_results):
    data = signal_results.model.data.subset(np.arange(60) % 3 > 0)
    fixed = klgui.Recipe(features="raw", selection="fuzzy", keep=9, shrinkage=1, classifier="nearest-mean")
    choices = SETTINGS[name].choices
    paragraphs = {
        build_methods_section(ExportResults(klgui.fit(data, fixed.replace_settings(**{name: value}))))
        for value in choices
    }
    assert len(paragraphs) == len(choices)
    assert not any("None" in paragraph or "{" in paragraph for paragraph in paragraphs)


def test_methods_section_reports_parameters(signal_results):
    text = build_methods_section(signal_results)
    for expected in (
        "60 signals in 3 classes",
        "db4, depth 2",
        "20 were selected by the fuzzy",
        "2 axes",
        "5-fold",
    ):
        assert expected in text


def test_every_note_is_in_the_headline(signal_results):
    notes = tuple(f"Caveat {number}." for number in range(30))
    evaluation = replace(signal_results.evaluation, notes=notes, qualifier="a qualifier")
    text = ParsedReport(replace(signal_results, evaluation=evaluation)).text
    assert all(expected in text[: text.index("Results by class")] for expected in (*notes, "a qualifier"))
