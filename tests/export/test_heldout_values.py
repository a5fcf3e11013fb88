"""Exported coordinates and predictions carry no sample's own label, unless in-sample values are requested."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import klgui

SUPERVISED = klgui.Recipe(transform="efm", selection="fisher", keep=40, classifier="nearest-mean")


def make_noise(class_count=3, sample_count=90, **keywords):
    x = np.random.default_rng(0).normal(size=(sample_count, 300))
    return klgui.Dataset.from_arrays(x, np.arange(sample_count) % class_count, kind="table", **keywords)


@pytest.fixture
def export_frame(tmp_path):
    def export_frame(model, *arguments, **keywords):
        klgui.export_table(tmp_path / "out.csv", model, *arguments, **keywords)
        return pd.read_csv(tmp_path / "out.csv")

    return export_frame


def get_scores(frame):
    return frame.filter(regex=r"^KL\d").to_numpy()


def compute_neighbor_accuracy(frame):
    """Return the leave-one-out accuracy of the nearest neighbor on the KL columns."""
    x, y = get_scores(frame), frame.label.to_numpy()
    distances = np.linalg.norm(x[:, None] - x, axis=2) + np.diag(np.full(len(x), np.inf))
    return np.mean(y[distances.argmin(axis=1)] == y)


@pytest.mark.parametrize("class_count", [2, 10])
def test_noise_scores_near_chance(class_count, export_frame):
    model = klgui.fit(make_noise(class_count, 100), SUPERVISED)
    assert compute_neighbor_accuracy(export_frame(model)) < 1 / class_count + 0.15
    assert compute_neighbor_accuracy(export_frame(model, in_sample=True)) > 1 / class_count + 0.3


def test_supervised_selection_with_pca_is_held_out(export_frame):
    data, recipe = make_noise(), SUPERVISED.replace_settings(transform="covariance", dimensions=3)
    np.testing.assert_array_equal(
        get_scores(export_frame(klgui.fit(data, recipe))), klgui.evaluate(data, recipe).scores
    )


def test_unsupervised_scores_are_fitted_and_predictions_held_out(export_frame):
    recipe = klgui.Recipe(
        transform="covariance", selection="none", classifier="neighbours", distance="euclidean", neighbours=1
    )
    model = klgui.fit(make_noise(), recipe)
    frame = export_frame(model)
    np.testing.assert_array_equal(get_scores(frame), model.scores)
    assert (frame.predicted == frame.label).mean() < 0.6


def test_other_samples_get_fitted_values(export_frame):
    data, indices = make_noise(), np.arange(90)
    target = replace(data.target, codes=np.where(indices >= 85, -1, data.target.codes))
    model = klgui.fit(replace(data, target=target, test_mask=indices < 9), SUPERVISED)
    frame = export_frame(model)
    is_training = (frame.role == "training").to_numpy()
    np.testing.assert_allclose(get_scores(frame)[~is_training], model.scores[~is_training], atol=1e-9)
    assert (frame.fold.notna() == is_training).all()
    assert (export_frame(model, in_sample=True).in_sample == is_training).all()


def test_memberships_are_held_out(export_frame):
    data = make_noise()
    evaluation = klgui.evaluate(data, SUPERVISED)
    frame = export_frame(klgui.fit(data, SUPERVISED), evaluation)
    memberships = frame[["membership_0", "membership_1", "membership_2"]].to_numpy()
    np.testing.assert_allclose(memberships.sum(axis=1), 1)
    np.testing.assert_array_equal(memberships.argmax(axis=1), evaluation.predicted_codes)
    np.testing.assert_array_equal(frame.membership, evaluation.confidence)


def test_class_absent_from_fold_has_zero_membership(export_frame):
    x, labels = np.random.default_rng(0).normal(size=(21, 4)), ["a", *"bc" * 10]
    frame = export_frame(klgui.fit(klgui.Dataset.from_arrays(x, labels, kind="table")))
    assert frame.membership_a[0] == 0 and frame.membership_b[0] + frame.membership_c[0] == pytest.approx(1)


def test_in_sample_values_keep_heldout_columns(export_frame):
    data = make_noise()
    model, evaluation = klgui.fit(data, SUPERVISED), klgui.evaluate(data, SUPERVISED)
    frame = export_frame(model, evaluation, in_sample=True)
    np.testing.assert_array_equal(get_scores(frame), model.scores)
    np.testing.assert_array_equal(frame.filter(like="heldout_KL"), evaluation.scores)


def test_training_cells_are_empty_without_evaluation(export_frame):
    x = np.random.default_rng(0).normal(size=(4, 3))
    model = klgui.fit(klgui.Dataset.from_arrays(x, ["a", "b", "b", None], kind="table"))
    with pytest.warns(UserWarning, match="in_sample=True.*Nothing can be held out"):
        frame = export_frame(model)
    cells = frame[["KL1", "predicted", "membership", "membership_a"]]
    assert cells[:3].isna().all(axis=None) and cells[3:].notna().all(axis=None)
    assert np.isfinite(model.scores).all()


@pytest.mark.parametrize("fold_count", [3, 5])
def test_groups_and_folds_match_evaluation(fold_count, export_frame):
    data = make_noise(groups=np.arange(90) % 30)
    evaluation = klgui.evaluate(data, SUPERVISED, folds=fold_count)
    frame = export_frame(klgui.fit(data, SUPERVISED), evaluation)
    assert frame.group.tolist() == list(range(1, 31)) * 3
    for fold_number, (_, test_indices) in enumerate(evaluation.folds, 1):
        np.testing.assert_array_equal(np.flatnonzero(frame.fold == fold_number), test_indices)


@pytest.mark.parametrize("table", ["projected", "unprojected"])
def test_windows_of_one_recording_share_group_and_fold(table, export_frame, tmp_path):
    for index in range(10):
        (directory := tmp_path / "recordings" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        np.save(directory / f"{index}.npy", np.random.default_rng(index).normal(size=256))
    data = klgui.load(tmp_path / "recordings", window=64)
    frame = export_frame(klgui.fit(data, klgui.Recipe(features="fourier", selection="none")), table=table)
    assert frame.group.nunique() == 10 and frame.fold.nunique() == 5
    assert (frame.groupby(data.parent_indices)[["group", "fold"]].nunique() == 1).all(axis=None)


def test_selected_features_are_marked_in_sample(export_frame, tmp_path):
    model = klgui.fit(make_noise(), SUPERVISED)
    with pytest.warns(UserWarning, match="selection=none"):
        frame = export_frame(model, table="unprojected")
    assert set(frame.selection_note) == {"in-sample"}
    assert list(klgui.load(tmp_path / "out.csv").columns) == model.feature_names
