import numpy as np
import pytest
from scipy import ndimage

from klgui.core.local.filters import LocalFeature, LocalFilter, create_packet_filters, list_local_nodes
from klgui.core.local.statistics import LocalStatistics, estimate_envelope_floors
from klgui.core.local.tiles import PixelBox, list_tile_boxes

FILTERS = create_packet_filters()
FEATURES = tuple(
    LocalFeature(FILTERS[code], level, depth)
    for code in ("a", "edges", "valleys")
    for level in (0, 2)
    for depth in (None, 0, 2)
)
IMAGE = np.random.default_rng(0).integers(0, 60000, (301, 415, 2), dtype=np.uint16)
STATISTICS = LocalStatistics(FEATURES, estimate_envelope_floors([IMAGE]))


def test_response_matches_scipy():
    taps = np.random.default_rng(0).normal(size=(5, 9))
    plane = IMAGE[:20, :7, 0].astype(np.float32)
    actual = LocalFilter("random", "", (), (taps,)).compute_response(plane)
    np.testing.assert_allclose(actual, ndimage.correlate(plane, taps, mode="nearest"), atol=0.5)


@pytest.mark.parametrize("stride", [1, 8])
def test_tiles_have_no_seams(stride):
    expected = STATISTICS.compute_features(IMAGE, stride)
    for box in [*list_tile_boxes(IMAGE.shape, 128), PixelBox(151, 203, 152, 209)]:
        actual = STATISTICS.compute_tile(IMAGE, box, stride).get_features()
        cells = box.to_level(stride.bit_length() - 1).get_slices()
        np.testing.assert_allclose(actual, expected[:, *cells], rtol=1e-6, atol=1e-3)  # float32 rounding


@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (70, 33)])
def test_samples_match_features(shape):
    pyramid = STATISTICS.compute_tile(IMAGE[: shape[0], : shape[1]])
    rows, columns = np.indices(shape).reshape(2, -1)
    expected = pyramid.get_features()[:, rows, columns].T
    np.testing.assert_allclose(pyramid.sample_features(rows, columns), expected, rtol=1e-5, atol=0.01)


def test_projection_matches_features():
    pyramid = STATISTICS.compute_tile(IMAGE, PixelBox(100, 37, 180, 90), stride=2)
    matrix = np.random.default_rng(0).normal(size=(STATISTICS.feature_count, 3))
    expected = np.tensordot(matrix.T, pyramid.get_features(), 1)
    np.testing.assert_allclose(pyramid.project_features(matrix), expected, atol=0.2)


def test_coarse_levels_are_centered():
    ramp = np.tile(np.arange(256.0), (8, 1))
    features = LocalStatistics((LocalFeature(FILTERS["a"], 3),), (1.0,)).compute_features(ramp)
    np.testing.assert_allclose(features[0, :, 40:-40], ramp[:, 40:-40], atol=1e-3)


def test_nodes_form_a_tree():
    nodes = list_local_nodes(FEATURES)
    paths = {node.path for node in nodes}
    assert {feature.node_path for feature in FEATURES} | {node.parent_path for node in nodes[1:]} == paths


def test_selected_box_matches_features():
    pyramid, box = STATISTICS.compute_tile(IMAGE), PixelBox(100, 37, 180, 90)
    np.testing.assert_allclose(
        pyramid.select_box(box).get_features(), pyramid.get_features()[:, *box.get_slices()], rtol=1e-6, atol=1e-3
    )
