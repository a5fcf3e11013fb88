import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat
from scipy.sparse import csc_array

from klgui import InputError, load
from klgui.data.examples import EXAMPLE_DATASETS

X = np.random.default_rng(0).random((6, 4))
Y = np.array([1, 2] * 3)


@pytest.mark.parametrize(
    "variables",
    [
        {"fea": X, "gnd": Y[:, None]},
        {"X": X.T, "y": Y},
        {"X": csc_array(X), "labels": np.array(list("121212"), dtype=object)},
        {"study": {"data": X, "class": Y}},
        {"inputs": X.T, "targets": np.eye(2)[Y - 1].T},
        {"table": np.c_[X, Y]},
    ],
)
def test_matlab_variable_conventions(variables, tmp_path, stack_samples):
    savemat(tmp_path / "a.mat", variables)
    data = load(tmp_path / "a.mat")
    assert_array_equal(stack_samples(data), X)
    assert data.labels == list("121212")


def test_matlab_73_is_stored_transposed(tmp_path, stack_samples):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["fea"], file["gnd"] = X.T, Y[None]
    assert_array_equal(stack_samples(load(tmp_path / "a.mat")), X)


def test_matlab_image_stack_axis(tmp_path, make_image):
    savemat(tmp_path / "a.mat", {"faces": (stack := make_image(8, 9, 5))})
    assert_array_equal(load(tmp_path / "a.mat").sample(4), stack[..., 4])


def test_square_matrix_requires_samples_in(tmp_path):
    np.savez(tmp_path / "a.npz", x=X[:4], y=Y[:4])
    with pytest.raises(InputError, match="samples_in"):
        load(tmp_path / "a.npz")
    assert_array_equal(load(tmp_path / "a.npz", samples_in="columns").sample(0), X[:4, 0])


def test_training_and_test_arrays(tmp_path, make_image):
    test = make_image(2, 3, 8, 9)
    np.savez(tmp_path / "a.npz", x_test=test, y_test=[2, 1], x_train=make_image(6, 3, 8, 9), y_train=Y)
    data = load(tmp_path / "a.npz")
    assert (data.labels[-3:], data.test_mask.sum()) == (["2", "2", "1"], 2)
    assert_array_equal(data.sample(7), test[1].transpose(1, 2, 0))


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, []], dtype=object))
    with pytest.raises(InputError, match="pickled"):
        load(tmp_path / "a.npy")


def test_variable_matching_ignores_numbers(tmp_path, rng):
    waves = rng.random((2, 2, 100, 1))
    savemat(tmp_path / "a.mat", {"X105_DE": waves[0, 0], "X105_FE": waves[0, 1], "X105RPM": 1797})
    savemat(tmp_path / "b.mat", {"X118_FE": waves[1, 1], "X118_DE": waves[1, 0]})
    assert "Several variables" in load(tmp_path).ambiguities[0]
    assert_array_equal(load(tmp_path).sample(1), waves[1, 0, :, 0])
    assert_array_equal(load(tmp_path, variable="FE").sample(1), waves[1, 1, :, 0])
    with pytest.raises(InputError, match="no variable matches 'BA'"):
        load(tmp_path, variable="BA")


def test_examples_load_without_ambiguities():
    datasets = [load(example.path, **example.options) for example in EXAMPLE_DATASETS]
    summary = [(data.kind, len(data), len(data.class_target.names), data.ambiguities) for data in datasets]
    assert summary == [
        ("images", 1797, 10, ()),
        ("images", 192, 3, ()),
        ("table", 569, 2, ()),
        ("signals", 160, 4, ()),
        ("signals", 80, 0, ()),
        ("images", 6, 0, ()),
        ("images", 32, 2, ()),
        ("images", 6, 2, ()),
        ("images", 120, 0, ()),
        ("images", 24, 3, ()),
        ("table", 10, 2, ()),
    ]
    assert_array_equal(datasets[1].group_ids, datasets[1].class_target.codes)
    assert datasets[1].source_extents[9].tolist() == [[64, 64], [128, 128]]
