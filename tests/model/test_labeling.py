from dataclasses import replace

import numpy as np
import pytest

import klgui
from klgui.model.edits import Edits
from klgui.model.features.statistics import StatisticsFeatureSet
from klgui.model.fitting.context import FitContext
from klgui.model.labeling import embedding
from klgui.model.labeling.audit import Audit
from klgui.model.labeling.engine import LabelingEngine
from klgui.model.labeling.predictor import predict_classes
from klgui.model.model import fit_context
from klgui.runtime.errors import JobCancelledError
from klgui.runtime.progress import NULL_PROGRESS, Progress
from tests.model.factories import make_arrays, make_table


def build_engine(x):
    data = make_table(x)
    return LabelingEngine.from_context(FitContext(data)), Edits.from_dataset(data)


def assign_labels(edits, indices, y):
    codes = edits.codes.copy()
    codes[indices] = y[indices]
    return replace(edits, classes=tuple(map(str, range(y.max() + 1))), codes=codes)


@pytest.fixture(scope="module")
def blobs():
    x, y = make_arrays((20,), count=400, classes=4, gap=1.5)
    return *build_engine(x), y


@pytest.fixture
def computed_counts(monkeypatch):
    """The number of samples in each computation of packet statistics."""
    counts, compute_features = [], StatisticsFeatureSet.compute_features

    def record_call(self, data, indices, *arguments):
        counts.append(len(indices))
        return compute_features(self, data, indices, *arguments)

    monkeypatch.setattr(StatisticsFeatureSet, "compute_features", record_call)
    return counts


def test_clusters_are_pure_runs(blobs):
    engine, _, y = blobs
    clusters = engine.find_clusters(4)
    assert sorted(clusters.order) == list(range(400))
    assert (np.diff(clusters.cluster_ids[clusters.order]) >= 0).all()
    assert sorted(tuple(set(y[members])) for members in clusters.list_members()) == [(0,), (1,), (2,), (3,)]


@pytest.mark.parametrize("landmark_count", [3000, 150])
def test_few_suggested_labels_predict_the_rest(monkeypatch, landmark_count):
    monkeypatch.setattr(embedding, "MAX_LANDMARK_COUNT", landmark_count)
    x, y = make_arrays((20,), count=600, classes=5, gap=1.5, seed=1)
    engine, edits = build_engine(x)
    for _ in range(3):
        edits = assign_labels(edits, engine.suggest_samples(edits, 5), y)
    assert (engine.predict_labels(edits).codes == y).mean() > 0.98


def test_rare_class_is_suggested():
    x, y = make_arrays((20,), count=600, classes=3, gap=2)
    is_kept = (y < 2) | (np.arange(600) < 30)
    engine, edits = build_engine(x[is_kept])
    assert 2 in y[is_kept][engine.suggest_samples(edits, 10)]


def test_curved_classes_are_learned():
    rng, y = np.random.default_rng(0), np.arange(800) % 2
    angles = rng.uniform(0, np.pi, 800)
    x = np.c_[np.cos(angles) + y, (np.sin(angles) - 0.25) * (1 - 2 * y)] + rng.normal(0, 0.05, (800, 2))
    engine, edits = build_engine(x)
    for _ in range(6):
        edits = assign_labels(edits, engine.suggest_samples(edits, 5), y)
    assert (engine.predict_labels(edits).codes == y).mean() > 0.97


@pytest.mark.parametrize("labeled_count", [0, 1, 40])
@pytest.mark.parametrize("count", [1, 30, 1000])
def test_suggestions_are_distinct_and_open(blobs, labeled_count, count):
    engine, edits, y = blobs
    edits = assign_labels(edits, np.arange(labeled_count), y).with_excluded(np.arange(300, 400), True)
    audit = Audit().draw_samples(edits, 20)
    open_indices = set(range(labeled_count, 300)) - set(audit.sample_indices)
    suggested = engine.suggest_samples(edits, count, audit).tolist()
    assert len(suggested) == len(set(suggested) & open_indices) == min(count, len(open_indices))


@pytest.mark.parametrize("x", [np.ones((1, 3)), np.eye(2), np.ones((30, 4)), np.arange(9.0)[:, None] * 1e100])
def test_degenerate_data(x):
    suggested = klgui.suggest_samples(make_table(x), 5)
    assert len(set(suggested)) == min(5, len(x))


@pytest.mark.parametrize("count", [-1, 2.5, None])
def test_invalid_count(count):
    with pytest.raises(klgui.InputError, match="count"):
        klgui.suggest_samples(make_table(np.eye(3)), count)


def test_suggestions_index_the_edited_data():
    data = make_table(make_arrays((5,), count=12)[0])
    klgui.suggest_samples(data, 1)
    edited = klgui.edit(data, exclude=["1", "2"], relabel={"3": "a"})
    assert sorted(klgui.suggest_samples(edited, 99)) == list(range(1, 10))


def test_relabeling_reuses_features(computed_counts):
    data = klgui.Dataset.from_arrays(make_arrays((128,))[0], kind="signals")
    first = klgui.suggest_samples(data, 2)
    second = klgui.suggest_samples(klgui.edit(data, relabel={data.names[i]: str(i) for i in first}), 2)
    assert sum(computed_counts) == len(data)
    assert not set(first) & set(second)


def test_engine_shares_features_with_fit(computed_counts):
    context = FitContext(klgui.Dataset.from_arrays(*make_arrays((128,)), kind="signals"))
    fit_context(context, klgui.Recipe(features="statistics"))
    LabelingEngine.from_context(context)
    assert sum(computed_counts) == len(context.data)


def test_one_class_gives_no_prediction(blobs):
    engine, edits, y = blobs
    predictions = engine.predict_labels(assign_labels(edits, [0, 4], y))
    assert (predictions.codes == -1).all()
    assert np.isnan(predictions.confidence).all()


def test_errors_have_lower_confidence():
    x, y = make_arrays((20,), count=600, gap=0.4)
    engine, edits = build_engine(x)
    predictions = engine.predict_labels(assign_labels(edits, np.arange(60), y))
    is_correct = predictions.codes == y
    is_confident = predictions.confidence > np.median(predictions.confidence)
    assert (~is_correct[is_confident]).sum() < (~is_correct[~is_confident]).sum()


def test_training_samples_do_not_predict_themselves():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    assert (predict_classes(rng.normal(size=(100, 200)), y, NULL_PROGRESS).codes == y).mean() < 0.7


def test_wrong_labels_rank_first(blobs):
    engine, edits, y = blobs
    noisy, flipped = y.copy(), [3, 50, 121, 399]
    noisy[flipped] = (y[flipped] + 1) % 4
    predictions = engine.predict_labels(assign_labels(edits, np.arange(400), noisy))
    assert sorted(predictions.suspect_indices[:4]) == flipped
    assert (predictions.codes[flipped] == y[flipped]).all()


def test_audit_draw_is_seeded_and_extends(blobs):
    _, edits, y = blobs
    edits = assign_labels(edits, np.arange(100), y)
    audit = Audit(1).draw_samples(edits, 30)
    assert audit == Audit(1).draw_samples(edits, 10).draw_samples(edits, 20)
    assert audit.sample_indices != Audit(2).draw_samples(edits, 30).sample_indices
    assert min(audit.sample_indices) >= 100


def test_audit_hides_pending_predictions(blobs):
    engine, edits, y = blobs
    edits = assign_labels(edits, np.arange(20), y)
    audit = Audit().draw_samples(edits, 10)
    audit = audit.record_answers(audit.sample_indices[:3], "0")
    hidden = np.flatnonzero(engine.predict_labels(edits, audit).codes == -1)
    assert hidden.tolist() == sorted(audit.sample_indices[3:]) == sorted(audit.list_pending_indices(edits))


def test_audit_counts_only_blind_untrained_answers(blobs):
    engine, edits, y = blobs
    audit = Audit().draw_samples(edits, 30)
    edits = assign_labels(edits, np.arange(400), y)
    assert audit.estimate_accuracy(edits, engine.predict_labels(edits, audit)) is None
    audit = audit.record_answers(audit.sample_indices[:2], "other")
    for index in audit.sample_indices[:10]:
        audit = audit.record_answers([index], str(y[index]))
    result = audit.estimate_accuracy(edits, engine.predict_labels(edits, audit))
    assert (result.correct_count, result.sample_count) == (8, 10)
    assert result.interval == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert audit.estimate_accuracy(edits, engine.predict_labels(edits)) is None


def test_audit_follows_renamed_class():
    assert Audit(0, (1, 2), {1: "a", 2: "b"}).rename_class("a", "c").answers == {1: "c", 2: "b"}


def test_cancellation():
    (progress := Progress()).request_cancellation()
    with pytest.raises(JobCancelledError):
        klgui.suggest_samples(make_table(np.eye(5)), 2, progress)


def test_sorts_steel_in_few_actions(datasets):
    source = klgui.load(datasets / "neu_steel")
    source = source.subset(np.random.default_rng(1).permutation(len(source)))
    data, y = replace(source, target=None, source_names=None, group_ids=None), source.class_target.codes
    engine, edits = LabelingEngine.from_context(FitContext(data)), Edits.from_dataset(data)
    for _ in range(6):
        edits = assign_labels(edits, engine.suggest_samples(edits, 5), y)
    confirmed = np.where(edits.codes < 0, engine.predict_labels(edits).codes, edits.codes)
    assert (confirmed == y).mean() >= 0.99
