import numpy as np
import pytest

import klgui
from klgui.export.labels import export_label_table
from klgui.export.routine.log import PredictionLog
from klgui.model.edits import split_edits
from klgui.runtime.overwrite_policy import is_klgui_output

TABLE_NAMES = ["projected", "unprojected", "loadings", "eigenvalues", "nodes", "ranking"]


def make_signals(count=30):
    return np.random.default_rng(0).normal(size=(count, 64)).cumsum(axis=1)


@pytest.fixture(scope="module")
def model():
    data = klgui.Dataset.from_arrays(make_signals(), list("abc") * 10, kind="signals")
    return klgui.fit(data, klgui.Recipe(features="coefficients", keep=6, transform="covariance", dimensions=2))


@pytest.fixture
def signal_directory(write_file, tmp_path):
    for index, signal in enumerate(make_signals(4)):
        write_file(f"signals/{index}.csv", "\n".join(map(str, signal)))
    return tmp_path / "signals"


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_only_axes_are_features(suffix, model, tmp_path):
    klgui.export_table(path := tmp_path / f"out{suffix}", model)
    data = klgui.load(path)
    assert (data.columns, data.labels) == (("KL1", "KL2"), list("abc") * 10)
    assert {"membership", "membership_a", "heldout_KL1", "fold"} <= data.metadata.keys()


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_only_axes_are_read_from_arrays(suffix, model, tmp_path):
    klgui.export_table(path := tmp_path / f"out{suffix}", model)
    data = klgui.load(path)
    assert (data.parse_info.variable, data.labels) == ("KL", list("abc") * 10)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".npz", ".mat"])
@pytest.mark.parametrize("table", TABLE_NAMES)
@pytest.mark.filterwarnings("ignore:These features were selected")
def test_export_is_recognized(table, suffix, model, tmp_path):
    klgui.export_table(path := tmp_path / f"out{suffix}", model, table=table)
    assert is_klgui_output(path)


def test_unlabeled_features_are_recognized(tmp_path):
    model = klgui.fit(
        klgui.Dataset.from_arrays(make_signals()[:, :5], kind="table"), klgui.Recipe(transform="covariance")
    )
    klgui.export_table(path := tmp_path / "out.csv", model, table="unprojected")
    assert is_klgui_output(path)


def test_similar_user_table_is_not_recognized(write_file):
    assert not is_klgui_output(write_file("a.csv", "name,label,group,mass\r\nx,a,1,2.5\r\n", "utf-8-sig"))


def test_prediction_log_is_skipped(signal_directory):
    PredictionLog(signal_directory / "log.csv", "model").close()
    assert [(name, reason.code) for name, reason in klgui.load(signal_directory).skipped] == [("log.csv", "own_export")]


def test_exported_labels_label_their_directory(signal_directory):
    data = klgui.load(signal_directory).replace_labels(np.array(list("abba")))
    export_label_table(signal_directory / "sorted.csv", *split_edits(data))
    assert klgui.load(signal_directory).labels == list("abba")
