from unittest.mock import Mock

import numpy as np
import pytest

from klgui import Dataset, Recipe, edit, evaluate
from klgui.model.edit_record import EditRecord
from klgui.model.edits import Edits
from klgui.model.evaluation import selection_bias
from klgui.model.fitting.context import FitContext
from klgui.runtime.messages import get_message_code
from klgui.runtime.progress import NULL_PROGRESS

RECIPE = Recipe(selection="none", shrinkage=0.1, classifier="nearest-mean")


def make_noise(labels=("a", "b") * 60):
    return Dataset.from_arrays(np.random.default_rng(0).normal(size=(len(labels), 5)), labels, kind="table")


def exclude_errors(data, evaluation):
    return edit(data, exclude=np.array(data.names)[evaluation.is_misclassified])


def relabel_as_predicted(data, evaluation):
    return edit(data, relabel=dict(zip(data.names, evaluation.predicted, strict=True)))


def format_expected(evaluation):
    return f"but {evaluation.balanced_accuracy:.1%} on the original samples and labels"


@pytest.fixture
def evaluation_spy(monkeypatch):
    monkeypatch.setattr(selection_bias, "evaluate_context", spy := Mock(wraps=selection_bias.evaluate_context))
    return spy


@pytest.mark.parametrize("apply_edit", [exclude_errors, relabel_as_predicted])
def test_repeated_edits_report_cached_original_accuracy(apply_edit, evaluation_spy):
    data = make_noise()
    evaluation = original = evaluate(data, RECIPE)
    for _ in range(3):
        data = apply_edit(data, evaluation)
        evaluation = evaluate(data, RECIPE)
        assert evaluation.headline.endswith(format_expected(original))
    assert original.balanced_accuracy < 0.6 < 0.8 < evaluation.balanced_accuracy
    assert not evaluation_spy.called


def test_uncached_original_is_evaluated_once(evaluation_spy):
    data, expected = make_noise(), format_expected(evaluate(make_noise(), RECIPE))
    for name in ("1", "2"):
        assert evaluate(edit(data, exclude=name), RECIPE).qualifier == expected
    assert evaluation_spy.call_count == 1


def test_original_accuracy_follows_recipe():
    data, other_recipe = make_noise(), RECIPE.replace_settings(classifier="neighbours")
    evaluate(data, RECIPE)
    expected = format_expected(evaluate(make_noise(), other_recipe))
    assert evaluate(edit(data, exclude="1"), other_recipe).qualifier == expected


def test_original_accuracy_follows_group_corrections():
    data = make_noise()
    groups = {name: index // 10 for index, name in enumerate(data.names)}
    evaluate(data, RECIPE)
    expected = format_expected(evaluate(edit(make_noise(), groups=groups), RECIPE))
    assert evaluate(edit(data, groups=groups, exclude="1"), RECIPE).qualifier.endswith(expected)


def test_labeling_unlabeled_samples_is_not_selection():
    data = make_noise(("a", "b", None) * 20)
    assert not evaluate(edit(data, relabel={"3": "a", "6": "b"}, exclude="9"), RECIPE).qualifier


def test_predicted_labels_stay_out_of_original_accuracy():
    data = make_noise(("a", "b", None, None) * 30)
    original = evaluate(make_noise(data.labels), RECIPE)
    assert evaluate(relabel_as_predicted(data, original), RECIPE).qualifier == format_expected(original)


def test_exclusion_after_labeling_unlabeled_data_is_selection():
    data = make_noise((None,) * 60)
    data = edit(data, relabel=dict(zip(data.names, "ab" * 30, strict=True)))
    original = evaluate(data, RECIPE)
    assert not original.qualifier
    assert evaluate(exclude_errors(data, original), RECIPE).qualifier == format_expected(original)


def label_unlabeled_noise():
    data = make_noise((None,) * 60)
    return edit(data, relabel=dict(zip(data.names, "ab" * 30, strict=True)))


def test_changing_own_labels_is_selection():
    data = label_unlabeled_noise()
    evaluation = original = evaluate(data, RECIPE)
    for _ in range(2):
        data = relabel_as_predicted(data, evaluation)
        evaluation = evaluate(data, RECIPE)
        assert evaluation.qualifier == format_expected(original)


def test_restoring_first_label_is_not_selection():
    assert not evaluate(edit(edit(label_unlabeled_noise(), relabel={"1": "b"}), relabel={"1": "a"}), RECIPE).qualifier


def test_renaming_own_class_is_not_selection():
    data = make_noise((None,) * 60)
    data = edit(data, relabel=dict(zip(data.names[:58], "ab" * 29, strict=True)))
    data = edit(data, relabel=dict.fromkeys(data.names[:58:2], "control"))
    assert not evaluate(edit(data, relabel={"59": "control"}), RECIPE).qualifier


def test_first_labels_survive_edit_record():
    context = FitContext(make_noise((None,) * 4))
    edits = Edits.from_dataset(context.data).with_label([0, 1], "b").with_label([2], "a").with_label([1], "a")
    record, _ = EditRecord().merge_edits(context, edits, NULL_PROGRESS).rebase_edits(context, False, NULL_PROGRESS)
    restored = record.get_edits(context.data)
    assert [(*restored.classes, None)[code] for code in restored.first_codes] == ["b", "b", "a", None]


def test_renaming_class_is_not_selection():
    data = make_noise()
    assert not evaluate(edit(data, relabel=dict.fromkeys(data.names[::2], "control")), RECIPE).qualifier


def test_merging_classes_reports_original_chance():
    data = make_noise(("a", "b", "c") * 20)
    assert evaluate(edit(data, relabel=dict.fromkeys(data.names[::3], "b")), RECIPE).qualifier.endswith("33.3%)")


def test_original_that_cannot_be_evaluated_is_reported():
    data = make_noise(("a",) * 19 + ("b",))
    evaluation = evaluate(edit(data, relabel=dict.fromkeys(data.names[:9], "b")), RECIPE)
    assert evaluation.qualifier and get_message_code(evaluation.notes[0]) == "original_data_not_evaluable"
