"""Loading a numeric response."""

import numpy as np
import pytest

import klgui

ROW_COUNT = 30


def write_spectra(path, rng, **references):
    spectra = np.sin(np.linspace(0, 3, 40) + rng.normal(size=(ROW_COUNT, 1))).round(4)
    rows = [[*(values[row] for values in references.values()), *spectra[row]] for row in range(ROW_COUNT)]
    path.write_text("\n".join(",".join(map(str, row)) for row in [[*references, *range(900, 980, 2)], *rows]))
    return path


@pytest.fixture
def values(rng):
    return rng.normal(12, 3, ROW_COUNT).round(2)


def test_only_reference_column_is_target(tmp_path, rng, values):
    data = klgui.load(write_spectra(tmp_path / "a.csv", rng, brix=values))
    assert (data.target.name, data.targets.tolist(), data.ambiguities) == ("brix", values.tolist(), ())


def test_several_reference_columns_need_a_choice(tmp_path, rng, values):
    path = write_spectra(tmp_path / "a.csv", rng, fat=values, water=80 - values)
    assert klgui.load(path).targets is None
    assert "target_column" in klgui.load(path).ambiguities[0]
    data = klgui.load(path, target_column="fat")
    assert (data.sample(0).shape, list(data.metadata), data.targets[0]) == ((40,), ["water"], values[0])


def test_target_column_takes_repeated_levels(tmp_path, rng):
    levels = np.arange(ROW_COUNT) % 3
    data = klgui.load(write_spectra(tmp_path / "a.csv", rng, dose=levels), target_column="dose")
    assert (data.labels, data.targets.tolist()) == (None, levels.tolist())


def test_censored_value_is_missing_and_reported(tmp_path, rng, values):
    data = klgui.load(write_spectra(tmp_path / "a.csv", rng, fat=["<0.1", *values[1:]]), target_column="fat")
    assert np.array_equal(data.targets, [np.nan, *values[1:]], equal_nan=True)
    assert [entry.code for entry in data.ambiguities] == ["target_values_missing"]


def test_text_target_is_refused(tmp_path, rng):
    with pytest.raises(klgui.InputError, match="must hold numbers"):
        klgui.load(write_spectra(tmp_path / "a.csv", rng, origin=["a", "b"] * 15), target_column="origin")


def test_target_from_label_table(tmp_path, rng, values):
    labels = tmp_path / "references.csv"
    labels.write_text("\n".join(["fat,water", *(f"{value},{80 - value}" for value in values)]))
    data = klgui.load(write_spectra(tmp_path / "a.csv", rng), labels=labels, target_column="fat")
    assert (data.targets.tolist(), list(data.metadata)) == (values.tolist(), ["water"])


@pytest.mark.parametrize(
    ("template", "is_spectral"), [("{}", True), ("{} nm", True), ("R_{}_nm", True), ("wl{}", True), ("gene{}", False)]
)
def test_reference_beside_few_bands_is_metadata(tmp_path, rng, template, is_spectral):
    names = [template.format(position) for position in (410, 435, 460, 510, 585, 680, 760, 940)]
    path = tmp_path / "bands.csv"
    np.savetxt(
        path, rng.normal(size=(ROW_COUNT, 10)), delimiter=",", header=",".join(["brix", "sugar", *names]), comments=""
    )
    assert klgui.load(path, target_column="brix").columns == (*["sugar"] * (not is_spectral), *names)
