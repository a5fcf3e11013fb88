"""The shortcuts of a search on 300 samples or more."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import klgui
from klgui.model.fitting.context import FitContext
from klgui.model.search import inner_validation, space
from klgui.runtime.progress import NULL_PROGRESS


def make_validator(**settings):
    y = np.arange(330) % 3
    x = np.random.default_rng(0).normal(size=(330, 350)) + 0.3 * y[:, None] * (np.arange(350) < 100)
    context = FitContext(klgui.Dataset.from_arrays(x, y, kind="table"))
    training_set = context.training_set
    requested = space.apply_data_constraints(klgui.Recipe(**settings), context.data, training_set)
    (candidate,) = space.list_family_candidates(requested, context.data, training_set)
    return inner_validation.InnerCrossValidator(context, training_set, 350, NULL_PROGRESS), candidate


@pytest.mark.parametrize(("transform", "tolerance"), [("class-means", 1e-6), ("kernel", 0.03)])
def test_shared_gram_matches_separate_fits(transform, tolerance, monkeypatch):
    """Only the kernel's clipping depends on the samples over which the features are scaled."""
    validator, candidate = make_validator(transform=transform, standardize=False, shrinkage=0.1, bandwidth=2)
    actual = validator.score_candidate(candidate).margins
    monkeypatch.setattr(inner_validation, "can_share_gram", lambda *_: False)
    assert_allclose(actual, validator.score_candidate(candidate).margins, atol=tolerance)


@pytest.mark.parametrize(("keep", "expected"), [(2, True), (100, False)])
def test_only_worse_selection_is_dominated(keep, expected):
    validator, candidate = make_validator()
    baseline = validator.score_candidate(candidate)
    assert validator.is_dominated(candidate.replace_settings(selection="fuzzy", keep=keep), baseline) is expected
