from dataclasses import replace

import numpy as np
import pytest

from klgui import Recipe
from klgui.data.kinds import DataKind
from klgui.model.features.display_names import list_feature_labels
from klgui.model.fitting.context import FitContext
from tests.model.factories import make_samples


def list_labels(data, features="statistics"):
    context = FitContext(data)
    feature_set = context.get_feature_set(Recipe(features=features), context.training_set)
    return list_feature_labels(feature_set, np.arange(feature_set.feature_count), context.schema)


@pytest.mark.parametrize("features", ["statistics", "coefficients"])
@pytest.mark.parametrize("shape", [(256,), (32, 32)])
def test_labels_have_no_path(shape, features):
    labels = list_labels(make_samples(shape), features)
    assert not [label for label in labels if "[" in label or "in the strength of" in label]


def test_modulation_is_named_in_hertz():
    labels = list_labels(replace(make_samples((256,)), spacing=1e-3, unit="s"))
    assert "amplitude modulation at 125–250 Hz of the band 250–500 Hz: RMS" in labels


def test_column_name_keeps_its_brackets():
    data = replace(make_samples((8,)), kind=DataKind.TABLE, columns=("mass [g]",) * 8)
    assert list_labels(data, "raw")[0] == "mass [g]"


def test_segment_is_named_by_its_wavenumbers():
    labels = list_labels(replace(make_samples((256,)), axis=np.arange(1510.0, 999, -2), unit="1/cm"))
    assert "whole signal: upper level, eighth 1 (1448–1510 1/cm)" in labels
    assert "whole signal: upper level, eighth 8 (1000–1062 1/cm)" in labels
    assert "whole signal: upper level" in labels
