import io
import json
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import klgui
from klgui.core.classifiers.decision_rules import CLASSIFIER_METHODS
from klgui.model.edits import Edits, NamedEdits
from klgui.model.evaluation.outliers import fit_novelty_model
from klgui.model.evaluation.prediction import apply_model
from klgui.model.features.families import FAMILIES
from klgui.model.fitting.context import FitContext
from klgui.model.storage.analysis import Analysis, compute_digest
from klgui.model.storage.archive import FORMAT_VERSION
from klgui.model.storage.files import is_reloadable, open_analysis, save_analysis

FIXED_RECIPE = klgui.Recipe(features="raw", selection="none", shrinkage=0.3, classifier="nearest-mean")


def make_dataset(kind="signals", shape=(64,), seed=0):
    codes = np.arange(24) % 2
    x = np.random.default_rng(seed).normal(size=(24, *shape)) + codes.reshape(-1, *[1] * len(shape))
    return klgui.Dataset.from_arrays(x, np.array(["甲", "=b"])[codes], kind=kind)


def assert_round_trip(model, new, path):
    klgui.save_model(model, path)
    saved = open_analysis(path)
    assert (saved.requested_recipe, saved.models["classification"].search_result, saved.pipeline.recipe) == (
        model.requested_recipe,
        model.search_result,
        model.recipe,
    )
    assert saved.pipeline.schema == model.pipeline.schema and saved.pipeline.feature_names == model.feature_names
    before, after = (
        apply_model(model.pipeline, fit_novelty_model(model), new),
        apply_model(saved.pipeline, saved.novelty, new),
    )
    for name in ("scores", "codes", "confidence", "outlier_distances"):
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))
    restored = saved.restore_model(FitContext(model.data))
    np.testing.assert_allclose(restored.scores, model.scores, atol=1e-4 * np.abs(model.scores).max())


@pytest.mark.parametrize("features", FAMILIES)
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("signals", (64,)), ("signals", (50, 2)), ("images", (16, 16)), ("images", (17, 20, 3))],
)
def test_feature_family_round_trip(features, kind, shape, tmp_path):
    model = klgui.fit(
        make_dataset(kind, shape), FIXED_RECIPE.replace_settings(features=features, selection="fuzzy", keep=30)
    )
    assert_round_trip(model, make_dataset(kind, shape, seed=1), tmp_path / "a.klgui")


@pytest.mark.parametrize(
    "settings",
    [
        *({"classifier": name} for name in CLASSIFIER_METHODS),
        {"classifier": "neighbours", "distance": "chebyshev"},
        {"features": "coefficients", "basis": ["root"], "transform": "covariance", "picked_axes": [1, 3]},
    ],
)
def test_classifier_and_manual_picks_round_trip(settings, tmp_path):
    assert_round_trip(
        klgui.fit(make_dataset(), FIXED_RECIPE.replace_settings(**settings)), make_dataset(seed=1), tmp_path / "a.klgui"
    )


def test_unlabeled_model_round_trip(tmp_path):
    assert_round_trip(klgui.fit(make_dataset().replace_labels([None] * 24)), make_dataset(seed=1), tmp_path / "a.klgui")


def test_missing_and_categorical_values_round_trip(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{rng.normal(i % 2) if i % 7 else ''},{rng.choice(['red', 'blue', 'grey'])},{'ab'[i % 2]}" for i in range(60)
    ]
    (tmp_path / "old.csv").write_text("\n".join(["size,colour,class", *rows]))
    (tmp_path / "new.csv").write_text("colour,size\nblue,\nred,0.5\nred,1.5\n")
    model = klgui.fit(klgui.load(tmp_path / "old.csv", feature_columns="colour"))
    assert model.pipeline.schema.categorical_columns and model.pipeline.extractor.fill_values is not None
    new = model.pipeline.schema.load_dataset(tmp_path / "new.csv")
    assert_round_trip(model, new, tmp_path / "a.klgui")
    assert np.isfinite(klgui.load_model(tmp_path / "a.klgui").transform(new)).all()


def test_edits_and_view_state_round_trip(tmp_path):
    data, view = make_dataset(), {"tab": "$array", "axes": [1, 2], "zoom": {"$array": None}}
    edits = Edits.from_dataset(data).with_label(np.array([1]), "new").with_label(np.array([2]), "")
    save_analysis(
        Analysis(FIXED_RECIPE, edits=edits.with_excluded(np.array([5]), True).to_saved(data), view_state=view),
        tmp_path / "a.klgui",
    )
    saved = open_analysis(tmp_path / "a.klgui")
    assert saved.view_state == view and saved.edits == NamedEdits(("6",), (("3", ""), ("2", "new")))
    np.testing.assert_array_equal(Edits.from_saved(data, saved.edits).codes, edits.codes)


def test_loading_needs_a_fitted_model(tmp_path):
    save_analysis(Analysis(FIXED_RECIPE), tmp_path / "a.klgui")
    with pytest.raises(klgui.InputError, match="before a model was fitted"):
        klgui.load_model(tmp_path / "a.klgui")


@pytest.fixture
def project(tmp_path):
    """A directory with images, a file of labels and a saved analysis."""
    directory, rng = tmp_path / "project", np.random.default_rng(0)
    (directory / "images").mkdir(parents=True)
    for index in range(8):
        Image.fromarray(rng.integers(0, 255, (8, 8), np.uint8)).save(directory / f"images/i{index}.png")
    (directory / "labels.csv").write_text("file,label\n" + "".join(f"i{i}.png,{'ab'[i % 2]}\n" for i in range(8)))
    klgui.save_model(
        klgui.fit(klgui.load(directory / "images", labels=directory / "labels.csv"), FIXED_RECIPE),
        directory / "a.klgui",
    )
    return directory


def is_unchanged(analysis_path):
    reference = open_analysis(analysis_path).data
    data = reference.load_data(reference.find_path(analysis_path), analysis_path)
    return compute_digest(FitContext(data), data) == reference.digest


def test_moved_data_is_found(project):
    assert is_unchanged(project.rename(project.with_name("moved")) / "a.klgui")


def test_copied_project_uses_copied_data(project):
    copy = Path(shutil.copytree(project, project.with_name("copy")))
    assert open_analysis(copy / "a.klgui").data.find_path(copy / "a.klgui") == copy / "images"


def test_moved_analysis_finds_only_existing_data(project, tmp_path):
    moved = (project / "a.klgui").rename(tmp_path / "a.klgui")
    assert is_unchanged(moved)
    shutil.rmtree(project)
    assert open_analysis(moved).data.find_path(moved) is None


@pytest.mark.parametrize("change", ["pixel", "label", "removed"])
def test_digest_detects_changed_data(change, project):
    image, labels = project / "images/i3.png", project / "labels.csv"
    if change == "pixel":
        pixels = np.array(Image.open(image))
        pixels[4, 4] ^= 1
        Image.fromarray(pixels).save(image)
    elif change == "label":
        labels.write_text(labels.read_text().replace("i3.png,b", "i3.png,a"))
    else:
        image.unlink()
    assert not is_unchanged(project / "a.klgui")


@pytest.fixture
def saved(tmp_path):
    klgui.save_model(klgui.fit(make_dataset(), FIXED_RECIPE), tmp_path / "a.klgui")
    return tmp_path / "a.klgui"


def rewrite_member(path, member, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {member: change(members[member])}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({"version": FORMAT_VERSION + 1, "analysis": {"$type": "Future"}}, "newer klgui"),
        ({"format": "other", "version": 99}, "not a klgui analysis"),
        *(({"analysis": value}, "damaged") for value in (None, 3, [], {"$type": "Popen"})),
        ({"analysis": {"$type": "Analysis", "request": "text"}}, "damaged"),
    ],
)
def test_newer_or_foreign_format_error(entries, expected, saved):
    rewrite_member(saved, "analysis.json", lambda text: json.dumps(json.loads(text) | entries))
    with pytest.raises(klgui.InputError, match=f"a.klgui.*{expected}"):
        open_analysis(saved)


def test_pickled_array_is_rejected(saved):
    np.save(pickled := io.BytesIO(), np.array([Path()], dtype=object))
    rewrite_member(saved, "arrays/0.npy", lambda _: pickled.getvalue())
    with pytest.raises(klgui.InputError, match="damaged"):
        open_analysis(saved)


def test_corruption_never_changes_predictions(saved):
    original, new = saved.read_bytes(), make_dataset(seed=1)
    expected, rejected_count = klgui.load_model(saved).transform(new), 0
    offsets = range(0, len(original), len(original) // 60)
    flipped = (original[:offset] + bytes([original[offset] ^ 4]) + original[offset + 1 :] for offset in offsets)
    for content in (b"x,y\n1,2\n", *(original[:offset] for offset in offsets), *flipped):
        saved.write_bytes(content)
        try:
            np.testing.assert_array_equal(klgui.load_model(saved).transform(new), expected)
        except klgui.InputError as error:
            rejected_count += "a.klgui" in str(error)
    assert rejected_count > 100


KILLED_SAVE = """
import os, sys
from pathlib import Path
import numpy as np
from klgui.model.storage.files import open_analysis, save_analysis

def exit_mid_write(member, array, **_):
    for _ in range(200):  # until the write buffer, whose size varies, has reached the disk
        member.write(os.urandom(100_000))
        if any(path.stat().st_size for path in Path(sys.argv[1]).parent.glob(".*.part")):
            break
    os._exit(9)

np.save = exit_mid_write
save_analysis(open_analysis(sys.argv[1]), Path(sys.argv[1]))
"""


def test_killed_save_keeps_previous_file(saved):
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, saved], check=False).returncode == 9
    assert saved.read_bytes() == before
    assert [path.stat().st_size > 0 for path in saved.parent.glob(".*.part")] == [True]


@pytest.mark.filterwarnings("error")
def test_full_disk_keeps_previous_file(saved):
    resource = pytest.importorskip("resource")
    before, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    analysis = replace(open_analysis(saved), view_state={"new": True})
    with pytest.raises(klgui.InputError, match=r"a\.klgui could not be written.*Nothing was changed"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
        try:
            save_analysis(analysis, saved)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


@pytest.fixture
def table_with_empty_row(tmp_path):
    rows = [",,a" if index == 3 else f"{index}.5,{index * index % 7}.25,{'ab'[index % 2]}" for index in range(20)]
    (tmp_path / "table.csv").write_text("\n".join(["x,y,label", *rows]))
    data = klgui.load(tmp_path / "table.csv")
    assert len(data) == 19
    return data


def test_dropped_empty_rows_keep_data_reference(table_with_empty_row, tmp_path):
    klgui.save_model(klgui.fit(table_with_empty_row, FIXED_RECIPE), tmp_path / "a.klgui")
    assert is_unchanged(tmp_path / "a.klgui")


@pytest.mark.parametrize("indices", [slice(1, None), slice(None, None, -1), [0, *range(19)]])
def test_subset_is_not_reloadable(indices, table_with_empty_row):
    assert not is_reloadable(table_with_empty_row.subset(indices))
