from dataclasses import replace

import numpy as np
import pytest

from klgui.core.packets.tree import PacketTree
from klgui.core.statistics.image import ImageStatistics
from klgui.core.statistics.signal import SignalStatistics
from klgui.data.kinds import DataKind
from klgui.data.schema import InputSchema
from klgui.model.features.coefficients import CoefficientFeatureSet
from klgui.model.features.fourier import FourierFeatureSet
from klgui.model.features.raw import RawFeatureSet
from klgui.model.features.statistics import StatisticsFeatureSet
from klgui.runtime.errors import InputError

FAMILY_NAMES = ("raw", "fourier", "coefficients", "statistics")
INPUTS = {
    "signal": ((21,), ()),
    "stereo": ((21,), ("left; 1", "right [ad]")),
    "gray": ((9, 12), ()),
    "rgb": ((9, 12), ("red", "green", "blue")),
    "stains": ((9, 12), ("dapi", "gfp")),
}


def make_feature_set(family, shape, channels):
    """Return the feature set, its schema, and all of its feature indices."""
    schema = InputSchema(DataKind.IMAGES if len(shape) == 2 else DataKind.SIGNALS, channels=channels)
    channel_count = len(channels) or 1
    if family == "coefficients":
        tree = PacketTree(shape, channel_count, "haar", 2)
        return CoefficientFeatureSet(tree, np.zeros(1)), schema, tree.get_coefficient_indices(tree.paths)
    if family == "statistics":
        settings, offset = (channels, "haar", 4, "grid", False), max(len(channels) - 1, 0)
        definition = ImageStatistics(*settings) if len(shape) == 2 else SignalStatistics(*settings, 0, offset)
        feature_set = StatisticsFeatureSet(definition)
    else:
        feature_set = (RawFeatureSet if family == "raw" else FourierFeatureSet)(shape, channel_count)
    return feature_set, schema, np.arange(feature_set.feature_count)


@pytest.fixture(params=[(family, name) for family in FAMILY_NAMES for name in INPUTS], ids="-".join)
def case(request):
    family, name = request.param
    return make_feature_set(family, *INPUTS[name])


def test_ids_are_distinct(case):
    feature_set, schema, indices = case
    assert len(set(feature_set.get_ids(indices, schema))) == len(indices)


def test_ids_have_no_separators(case):
    feature_set, schema, indices = case
    characters = "".join(feature_set.get_ids(indices, schema))
    assert characters.isascii() and set(characters).isdisjoint(";, ")


def test_ids_ignore_units(case):
    feature_set, schema, indices = case
    calibrated = replace(schema, spacing=0.37, unit="µm")
    assert feature_set.get_ids(indices, calibrated) == feature_set.get_ids(indices, schema)


@pytest.mark.parametrize("method", ["get_ids", "get_names"])
def test_find_features_inverts_labels(case, method):
    feature_set, schema, indices = case
    picks = getattr(feature_set, method)(indices[::7], schema)
    np.testing.assert_array_equal(feature_set.find_features(picks[::-1], schema), indices[::7])


def test_mixed_picks_are_sorted_and_unique(case):
    feature_set, schema, indices = case
    picks = feature_set.get_ids(indices[[-1, 0]], schema) + feature_set.get_names(indices[[0, 3]], schema)
    np.testing.assert_array_equal(feature_set.find_features(picks, schema), indices[[0, 3, -1]])


@pytest.mark.parametrize("pick", ["missing", "a:999", "detail [a] at 999"])
def test_unknown_pick_is_rejected(case, pick):
    feature_set, schema, indices = case
    with pytest.raises(InputError, match="picked: there is no feature") as error:
        feature_set.find_features([*feature_set.get_ids(indices[:1], schema), pick], schema)
    assert (error.value.code, error.value.message.parameters["name"]) == ("feature_not_found", pick)


@pytest.mark.parametrize(
    ("family", "name", "expected"),
    [
        ("raw", "signal", {"raw:20"}),
        ("raw", "rgb", {"raw:x11:y8:c3"}),
        ("fourier", "stereo", {"fft:10:c2"}),
        ("coefficients", "signal", {"root:20", "ad:5"}),
        ("coefficients", "gray", {"h:x5:y4"}),
        ("statistics", "stereo", {"root:upper-level:c1", "d:max:2of4:c2", "d:below-1/16-signal:c1"}),
        ("statistics", "stereo", {"root:correlation:c1:c2", "ad:lag:c1:c2", "d:coherence:c1:c2"}),
        ("statistics", "gray", {"root:p99.9", "2/h:magnitude:top-left", "1/spots:relative-magnitude:in-dark"}),
        ("statistics", "rgb", {"1/a:correlation:luminance:red-green"}),
        ("statistics", "stains", {"root:std:all", "1/edges:correlation:c1:c2"}),
    ],
)
def test_id_format_is_stable(family, name, expected):
    feature_set, schema, indices = make_feature_set(family, *INPUTS[name])
    assert expected <= set(feature_set.get_ids(indices, schema))


def test_table_ids_are_column_names():
    feature_set, schema = RawFeatureSet((3,), 1), InputSchema(DataKind.TABLE, columns=("mass; g", "raw:0", "x"))
    assert feature_set.get_ids(np.arange(3), schema) == list(schema.columns)
    assert feature_set.find_features(["raw:0", "x"], schema).tolist() == [1, 2]


@pytest.mark.parametrize("method", ["get_ids", "get_names"])
def test_lookup_visits_only_picked_nodes(method, monkeypatch):
    tree, schema = PacketTree((1024, 1024), 1, "haar", 5), InputSchema(DataKind.IMAGES)
    feature_set, node_indices = CoefficientFeatureSet(tree, np.zeros(1)), tree.get_coefficient_indices(["ahvda"])
    picks = getattr(feature_set, method)(node_indices[[5]], schema)
    counts, get_coordinates = [], PacketTree.get_coefficient_coordinates

    def record_count(self, indices):
        counts.append(len(indices))
        return get_coordinates(self, indices)

    monkeypatch.setattr(PacketTree, "get_coefficient_coordinates", record_count)
    assert feature_set.find_features(picks, schema).tolist() == [node_indices[5]]
    assert max(counts) == len(node_indices)
