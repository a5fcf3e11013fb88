import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose

from klgui.core.packets.paths import (
    check_basis,
    compute_frequency_band,
    insert_basis_node,
    list_node_paths,
    select_best_basis,
)
from klgui.core.packets.tree import PacketTree, compute_max_level
from klgui.runtime.errors import InputError
from tests.core import oracles

TREES = [
    PacketTree((64,), 1, "haar", 6),
    PacketTree((251,), 2, "coif1", 7),
    PacketTree((5,), 1, "dmey", 2),
    PacketTree((2049,), 2, "db4", 8),  # long enough to be filtered in place, but not at every level
    PacketTree((9999,), 1, "haar", 7),
    PacketTree((1,), 1, "db4", 0),
    PacketTree((32, 48), 1, "db2", 3),
    PacketTree((45, 37), 3, "bior3.5", 5),
    PacketTree((2, 70), 1, "db10", 1),
    PacketTree((1, 9), 2, "sym4", 0),
]


def decompose_random_sample(tree, seed=0):
    sample = np.random.default_rng(seed).normal(size=(*tree.shape, tree.channel_count))
    return sample, tree.compute_coefficients(sample, tree.get_coefficient_indices(tree.paths))


def make_random_basis(tree, seed):
    return select_best_basis(dict(zip(tree.paths, np.random.default_rng(seed).random(len(tree.paths)), strict=True)))


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_nodes_equal_pywavelets(tree):
    sample, values = decompose_random_sample(tree)
    expected = oracles.packets(sample, tree.wavelet, tree.levels)
    assert list(expected) == list(tree.paths)
    for path in tree.paths[:: 1 + len(tree.paths) // 200]:
        assert_allclose(
            tree.compute_node_coefficients(sample, path), expected[path], atol=2e-5 * max(1, np.abs(values).max())
        )


def test_paths_match_pywavelets():
    tree = PacketTree((16, 24), 1, "db2", 2)
    sample, _ = decompose_random_sample(tree)
    for node in pywt.WaveletPacket2D(sample[..., 0], "db2", "periodization").get_level(2):
        assert_allclose(tree.compute_node_coefficients(sample, node.path)[..., 0], node.data, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("tree", [PacketTree((128,), 2, "db6", 5), PacketTree((32, 48), 1, "sym4", 3)], ids=str)
def test_orthogonal_basis_is_invertible_isometry(tree, seed):
    sample, values = decompose_random_sample(tree, seed)
    indices = tree.get_coefficient_indices(make_random_basis(tree, seed))
    coefficients = values[indices].astype(float)
    assert len(coefficients) == sample.size
    assert_allclose((coefficients**2).sum(), (sample**2).sum(), rtol=1e-5)
    assert_allclose(tree.reconstruct_sample(indices, coefficients), sample, atol=1e-5)


@pytest.mark.parametrize("tree", TREES, ids=str)
def test_adjoint_identity(tree):
    sample, values = decompose_random_sample(tree)
    indices = tree.get_coefficient_indices(make_random_basis(tree, 1))
    weights = np.random.default_rng(2).normal(size=len(indices))
    pattern = tree.reconstruct_sample(indices, weights, adjoint=True)
    assert_allclose((pattern * sample).sum(), weights @ values[indices], rtol=1e-4)


def test_coefficient_coordinates():
    tree = PacketTree((13, 10), 2, "db2", 2)
    sample, values = decompose_random_sample(tree)
    expected, indices = oracles.packets(sample, "db2", 2), tree.get_coefficient_indices(tree.paths)
    located = [
        expected[tree.paths[node]][row, column, c]
        for node, c, row, column in tree.get_coefficient_coordinates(indices).T
    ]
    assert_allclose(values[indices], located, atol=1e-5)


def test_depth_is_limited_by_node_size():
    assert [compute_max_level(shape) for shape in [(1,), (2,), (251,), (112, 92), (1, 500)]] == [0, 1, 7, 6, 0]


@pytest.mark.parametrize("frequency", [0.03, 0.16, 0.22, 0.34, 0.41, 0.47])
def test_strongest_node_band_contains_tone(frequency):
    nodes = oracles.packets(np.sin(2 * np.pi * frequency * np.arange(512))[:, None], "db20", 3)
    strongest_path = max(list_node_paths(1, 3)[-8:], key=lambda path: (nodes[path] ** 2).sum())
    ((low, high),) = compute_frequency_band(strongest_path, 1)
    assert low < frequency < high


@pytest.mark.parametrize("seed", range(10))
def test_node_insertion_keeps_valid_basis(seed):
    tree = PacketTree((8, 8), 1, "haar", 3)
    basis = make_random_basis(tree, seed)
    for path in np.random.default_rng(seed).choice(tree.paths, 4).tolist():
        assert all(sum(map(leaf.startswith, basis)) == 1 for leaf in tree.paths[-64:])
        check_basis(basis, 2, 3)
        basis = insert_basis_node(basis, path, 2)
        assert path in basis


def test_best_basis_ties_go_to_lower_index():
    assert select_best_basis(dict.fromkeys(list_node_paths(1, 2), 0.5)) == ("",)


def test_best_basis_is_greedy():
    scores = dict.fromkeys(list_node_paths(1, 2), 0.5)
    assert select_best_basis(scores | {"ad": 0.9, "a": 0.8}) == ("d", "aa", "ad")


@pytest.mark.parametrize("basis", [("a",), ("a", "a"), ("a", "aa", "ad"), ("a", "x"), ("", "a", "d")])
def test_invalid_basis_is_rejected(basis):
    with pytest.raises(InputError, match="basis"):
        check_basis(basis, 1, 2)
