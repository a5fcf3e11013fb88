"""Requested and resolved recipes."""

import subprocess
import sys
from dataclasses import fields

import pytest

from klgui import Recipe, fit
from klgui.model.features.raw import RawFeatureSet
from klgui.model.recipes.recipe import SETTING_NAMES, list_feature_set_settings
from klgui.model.recipes.resolved import resolve_recipe
from klgui.model.recipes.setting_table import SETTINGS
from tests.model.factories import make_arrays, make_table

PICKS = Recipe(levels=2, basis=("a", "d"), nodes_off=("d",), picked=("x",), picked_axes=(2,))


def test_table_lists_every_setting():
    assert tuple(SETTINGS) == SETTING_NAMES


def test_feature_set_settings():
    assert list_feature_set_settings() == (
        "features",
        "wavelet",
        "levels",
        "pooling",
        "invariant",
        "network",
        "pretreatment",
    )


def test_resolved_recipe_has_no_none():
    resolved = resolve_recipe(Recipe(), RawFeatureSet((3,), 1))
    assert [field.name for field in fields(resolved) if getattr(resolved, field.name) is None] == []


def test_model_resolves_inapplicable_settings():
    model = fit(make_table(make_arrays((4,))[0]), Recipe(dimensions=3))
    resolved = model.resolved_recipe
    assert model.recipe.fuzzifier is None
    assert (resolved.fuzzifier, resolved.min_axis_count, resolved.max_axis_count) == (2, 3, 3)


@pytest.mark.parametrize(
    ("changes", "cleared"),
    [
        ({"levels": 2}, []),
        ({"shrinkage": 1}, []),
        ({"levels": 3}, ["basis", "nodes_off", "picked"]),
        ({"wavelet": "haar"}, ["nodes_off", "picked"]),
        ({"keep": 3, "picked": ("y",)}, []),
        ({"alpha": 0.5}, ["picked_axes"]),
    ],
)
def test_update_clears_invalidated_settings(changes, cleared):
    assert PICKS.update_settings(**changes) == PICKS.replace_settings(**dict.fromkeys(cleared), **changes)


def test_empty_recipe_does_not_import_numba():
    script = "import sys, klgui; klgui.Recipe(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
