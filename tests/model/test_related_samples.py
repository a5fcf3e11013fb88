import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from klgui import Dataset, InputError, Recipe, edit, evaluate, fit, load
from klgui.data.related import descriptor_cache
from klgui.model.edits import Edits
from klgui.model.evaluation.cross_validation import evaluate_context
from klgui.model.evaluation.diagnostics import run_permutation_test
from klgui.model.evaluation.outliers import find_outliers
from klgui.model.evaluation.prediction import apply_model, score_test_set
from klgui.model.fitting import group_finder
from klgui.model.fitting.context import FitContext
from klgui.model.model import fit_context
from klgui.runtime.progress import NULL_PROGRESS

NEAREST = Recipe(features="raw", selection="none", transform="covariance", classifier="neighbours", neighbours=1)
SPECIMEN_IDS = np.tile(np.arange(30), 3)


def make_texture(rng):
    surface = gaussian_filter(rng.normal(size=(90, 90)), 2)
    return (110 + 30 * surface / surface.std()).clip(0, 255)


def make_photograph(specimen, rng):
    """Return the specimen with a random exposure and crop, after JPEG compression."""
    top, left, bottom, right = rng.integers(0, 2, 4)
    cropped = specimen[top : 90 - bottom, left : 90 - right] * rng.uniform(0.8, 1.1)
    file = io.BytesIO()
    Image.fromarray(cropped.clip(0, 255).astype("uint8")).save(file, "JPEG", quality=60)
    return np.asarray(Image.open(file))


def make_photographs(specimens=40, repeat_count=3, seed=0):
    """Return images, labels and specimen ids. Labels are arbitrary, so only leakage beats chance."""
    rng = np.random.default_rng(seed)
    surfaces, specimen_ids = [make_texture(rng) for _ in range(specimens)], np.tile(np.arange(specimens), repeat_count)
    return [make_photograph(surfaces[index], rng) for index in specimen_ids], specimen_ids % 2, specimen_ids


def make_replicates(specimen_ids, noise=0.1):
    rng = np.random.default_rng(0)
    return rng.normal(size=(100, 20))[specimen_ids] + noise * rng.normal(size=(len(specimen_ids), 20))


def make_replicate_table(**options):
    return Dataset.from_arrays(make_replicates(SPECIMEN_IDS), SPECIMEN_IDS % 2, kind="table", **options)


def write_table(path, column, texts, x, labels):
    rows = [",".join(map(str, [text, *row, "AB"[label]])) for text, row, label in zip(texts, x, labels, strict=True)]
    path.write_text("\n".join([",".join([column, *"abcdefghijklmnopqrst", "class"]), *rows]))
    return path


def find_groups(images, labels):
    context = FitContext(Dataset.from_arrays(images, labels, kind="images"))
    return context.get_splitter(NULL_PROGRESS).find_groups(context.all_indices)


def score_separate_set(train, test):
    model = fit(train, NEAREST)
    return score_test_set(model, apply_model(model.pipeline, None, test))


def count_folds_by_specimen(evaluation, specimen_ids):
    return np.bincount(np.unique(np.column_stack([specimen_ids, evaluation.fold_indices]), axis=0)[:, 0])


def record_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **kwargs: calls.append(args) or function(*args, **kwargs))
    return calls


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image * 1e-9 + 1e-3,
        lambda image: np.stack([image, image // 2, image], axis=-1),
        lambda image: np.where(np.eye(*image.shape, 5) > 0, np.nan, image),
    ],
)
def test_repeated_photographs_are_grouped(change):
    images, labels, specimen_ids = make_photographs()
    assert np.array_equal(find_groups(list(map(change, images)), labels), specimen_ids)


@pytest.mark.parametrize("noise", [1e-3, 1, 30])
def test_class_pattern_is_not_a_duplicate(noise):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    images = np.array([make_texture(rng), make_texture(rng)])[labels] + noise * rng.normal(size=(200, 90, 90))
    assert np.array_equal(find_groups(images, labels), np.arange(200))


def test_near_duplicates_share_a_fold():
    images, labels, specimen_ids = make_photographs()
    evaluation = evaluate(Dataset.from_arrays(images, labels, kind="images"), NEAREST)
    assert not any(np.intersect1d(specimen_ids[train], specimen_ids[test]).size for train, test in evaluation.folds)
    assert evaluation.balanced_accuracy < 0.7
    assert evaluation.grouping.summary in evaluation.notes
    assert evaluation.headline.endswith("40 detected groups")


def test_explicit_groups_override_detection():
    images, labels, _ = make_photographs()
    data = Dataset.from_arrays(images, labels, kind="images", groups=np.arange(120))
    assert evaluate(data, NEAREST).balanced_accuracy > 0.9


@pytest.mark.parametrize("groups", [None, np.arange(40) // 4])
def test_separate_set_excludes_near_duplicates(groups):
    images, labels, specimen_ids = make_photographs()
    trained = np.arange(30)
    model = fit(Dataset.from_arrays(images[:30], labels[:30], kind="images"), NEAREST)
    new = Dataset.from_arrays(images[40:80], labels[40:80], kind="images", groups=groups)
    metrics = score_test_set(model, apply_model(model.pipeline, None, new))
    assert np.array_equal(metrics.sample_indices, np.flatnonzero(~np.isin(specimen_ids[40:80], trained)))


def test_independent_samples_have_no_note():
    evaluation = evaluate(Dataset.from_arrays(make_replicates(np.arange(60)), np.arange(60) % 2, kind="table"), NEAREST)
    assert (evaluation.notes, evaluation.qualifier, evaluation.grouping.reasons) == ((), "", ())
    assert evaluation.grouping.summary.code == "no_related_samples"


def test_fold_indices():
    data = make_replicate_table().replace_labels([None, *(SPECIMEN_IDS[1:] % 2)])
    evaluation = evaluate(data, NEAREST)
    assert evaluation.fold_indices[0] == -1 and len(evaluation.grouping.group_ids) == 90
    for index, (_, test) in enumerate(evaluation.folds):
        assert np.array_equal(np.flatnonzero(evaluation.fold_indices == index), test)


def test_inferred_groups_are_merged():
    data = make_replicate_table(groups=np.arange(90) % 60)
    assert evaluate(data, NEAREST).grouping.group_ids.max() == 59
    evaluation = evaluate(replace(data, has_inferred_groups=True), NEAREST)
    assert (count_folds_by_specimen(evaluation, SPECIMEN_IDS) == 1).all()


def test_reason_names_column(tmp_path):
    texts = [f"lot{specimen}-{index // 30}" for index, specimen in enumerate(SPECIMEN_IDS)]
    path = write_table(tmp_path / "t.csv", "vial", texts, make_replicates(SPECIMEN_IDS, 1.2), SPECIMEN_IDS % 2)
    grouping = evaluate(load(path, metadata_columns=["vial"]), NEAREST).grouping
    assert [(reason.kind, reason.column, reason.group_count) for reason in grouping.reasons] == [
        ("metadata", "vial", 30)
    ]
    assert "“vial”" in grouping.summary


@pytest.mark.parametrize("tile", [None, 45])
def test_multipage_file_does_not_stop_search(tmp_path, tile):
    images, labels, specimen_ids = make_photographs(specimens=16)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).resize((90, 90)).save(tmp_path / str(label) / f"{index}.png")
    pages = [Image.fromarray(make_texture(np.random.default_rng(seed)).astype("uint8")) for seed in (7, 8)]
    pages[0].save(tmp_path / "0" / "48.tif", save_all=True, append_images=pages[1:])
    data = load(tmp_path, tile=tile)
    file_ids = [int(name.rpartition("/")[2].partition(".")[0]) for name in data.names]
    counts = count_folds_by_specimen(evaluate(data, NEAREST), np.append(specimen_ids, 16)[file_ids])
    assert (counts == 1).all()


def test_inner_search_sees_only_training_samples(monkeypatch):
    calls = record_calls(monkeypatch, group_finder, "find_groups")
    evaluation = evaluate(make_replicate_table())
    x = make_replicates(SPECIMEN_IDS)
    expected = [x.tobytes(), *(x[train].tobytes() for train, _ in evaluation.folds)]
    assert sorted(call[0]["columns"].tobytes() for call in calls) == sorted(expected)


def test_fixed_fit_does_not_search(monkeypatch):
    calls = record_calls(monkeypatch, group_finder, "find_groups")
    fit(make_replicate_table(), NEAREST.replace_settings(distance="euclidean"))
    assert not calls


def test_outliers_and_permutations_reuse_search(monkeypatch):
    calls, context = record_calls(monkeypatch, group_finder, "find_groups"), FitContext(make_replicate_table())
    find_outliers(fit_context(context, NEAREST, NULL_PROGRESS))
    test = run_permutation_test(evaluate_context(context, NEAREST), 5)
    assert len(calls) == 1 and test.permuted_accuracies.mean() < 0.7


def test_edits_reuse_descriptors(monkeypatch):
    calls = record_calls(monkeypatch, descriptor_cache, "describe_images")
    images, labels, _ = make_photographs(specimens=10)
    context = FitContext(data := Dataset.from_arrays(images, labels, kind="images"))
    evaluate_context(context, NEAREST)
    edits = Edits.from_dataset(data).with_label(np.array([0]), "1").with_excluded(np.array([1]), True)
    evaluate_context(context.with_edits(edits.apply_labels(data), edits.excluded), NEAREST)
    assert sum(len(batch) for call in calls for batch in call) == 30


def test_test_split_omits_replicates():
    specimen_ids = np.append(np.arange(60), np.arange(50, 80))
    data = Dataset.from_arrays(make_replicates(specimen_ids), specimen_ids % 2, kind="table")
    evaluation = evaluate(replace(data, test_mask=np.arange(90) >= 60), NEAREST)
    assert np.array_equal(evaluation.sample_indices, np.arange(70, 90))
    assert np.array_equal(evaluation.grouping.group_ids, specimen_ids)


def test_fully_related_test_set_is_qualified():
    data = make_replicate_table()
    metrics = score_separate_set(data.subset(slice(60)), data.subset(slice(60, 90)))
    assert [note.code for note in metrics.notes] == ["test_set_all_related"]
    assert metrics.headline.endswith("related to the training samples")


@pytest.mark.parametrize("is_shared", [True, False])
def test_equal_names_need_evidence(is_shared):
    numbers, is_test = np.arange(128) // 4 % 16, np.arange(128) >= 64
    x = make_replicates(numbers if is_shared else numbers + 16 * is_test, 1)
    names = [f"mouse{number}_{index % 4}" for index, number in enumerate(numbers)]
    data = replace(Dataset.from_arrays(x, numbers % 2, kind="table"), source_names=names)
    metrics = score_separate_set(data.subset(~is_test), data.subset(is_test))
    assert len(metrics.sample_indices) == 64 and bool(metrics.qualifier) == is_shared


@pytest.mark.parametrize("row_count", [1, 3])
def test_group_column_is_compared_by_text(tmp_path, row_count):
    def load_patients(name, numbers, first_row):
        x = make_replicates(first_row + np.arange(len(numbers)))
        return load(write_table(tmp_path / name, "patient", [f"P{n}" for n in numbers], x, numbers % 2))

    train = load_patients("train.csv", np.repeat(np.arange(20), 3), 0)
    metrics = score_separate_set(train, load_patients("test.csv", np.repeat(np.arange(14, 26), row_count), 60))
    assert np.array_equal(metrics.sample_indices, np.arange(6 * row_count, 12 * row_count))
    with pytest.raises(InputError, match="shares its group"):
        score_separate_set(train, load_patients("test.csv", np.repeat(np.arange(12), row_count), 60))


def test_corrections_override_detection():
    data = edit(make_replicate_table(), groups={"1": None, "2": "a"})
    group_ids = evaluate(edit(data, exclude="90", groups={"3": "a"}), NEAREST).grouping.group_ids
    members = [np.flatnonzero(group_ids == group_ids[index]).tolist() for index in (0, 1, 3, 30)]
    assert members == [[0], [1, 2], [3, 33, 63], [30, 60]]


def test_all_samples_declared_independent():
    data = make_replicate_table()
    evaluation = evaluate(edit(data, groups=dict.fromkeys(data.names)), NEAREST)
    assert evaluation.balanced_accuracy > 0.9
    assert [note.code for note in evaluation.notes] == ["samples_declared_independent"]


def test_correction_repeats_hyperparameter_search():
    context = FitContext(data := make_replicate_table())
    fit_context(context, Recipe(), NULL_PROGRESS)
    independent = edit(data, groups=dict.fromkeys(data.names))
    actual = fit_context(context.with_edits(independent, None), Recipe(), NULL_PROGRESS)
    assert actual.search_result.trials == fit(independent).search_result.trials


def test_unknown_name_in_groups():
    with pytest.raises(InputError, match="no sample 'x'"):
        edit(make_replicate_table(), groups={"x": 1})


def test_magnetic_tile_accuracy_is_unbiased(datasets):
    recipe = Recipe(features="statistics", selection="none", shrinkage=0.1, classifier="nearest-mean")
    assert evaluate(load(datasets / "magnetic_tile"), recipe).balanced_accuracy < 0.75
