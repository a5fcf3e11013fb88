"""The recipe that the fitting code reads, in which every setting has a value."""

import sys
from collections.abc import Hashable
from dataclasses import dataclass

from klgui.core.transforms.kl import TRANSFORM_METHODS
from klgui.model.features.extractor import AnyFeatureSet
from klgui.model.features.families import FeatureSetOptions
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.setting_table import SETTINGS, Stage, list_stage_settings

_DEFAULTS = {name: setting.default for name, setting in SETTINGS.items()}
_DEFAULT_ORTHOGONAL_ALPHA = 0.95


@dataclass(frozen=True)
class ResolvedRecipe:
    """A `Recipe` without optional fields. An empty tuple means that nothing is picked by hand."""

    feature_set: AnyFeatureSet
    """Replaces `wavelet`, `levels`, `pooling`, `invariant` and `network`, whose defaults depend on the data."""
    min_axis_count: int
    max_axis_count: int
    alpha: float
    """The fewest axes that hold this fraction of the eigenvalue sum are kept, within the two counts above."""
    features: str
    basis: tuple[str, ...]
    nodes_off: tuple[str, ...]
    selection: str
    keep: int
    picked: tuple[str, ...]
    fuzzifier: float
    transform: str
    standardize: bool
    components: int
    bandwidth: float
    shrinkage: float
    priors: str
    picked_axes: tuple[int, ...]
    classifier: str
    distance: str
    order: float
    neighbours: int
    threshold: str
    propagate: bool
    regressor: str
    kernel_width: float
    penalty: float

    def get_cache_key(self, stage: Stage) -> tuple[Hashable, ...]:
        """Return the settings on which a cached stage depends. Stages after EIGENSOLUTION are not cached."""
        names = list_stage_settings(Stage.CLASS_MOMENTS, stage)
        return (stage, self.feature_set, *(getattr(self, name) for name in names))


def resolve_recipe(recipe: Recipe, feature_set: AnyFeatureSet) -> ResolvedRecipe:
    """Fill the open settings of `recipe` with their defaults. `feature_set` is the one built for `recipe`."""
    settings = _DEFAULTS | recipe.get_explicit_settings()
    for name in ("wavelet", "levels", "pooling", "invariant", "network", "pretreatment", "dimensions", "alpha"):
        del settings[name]
    min_axis_count, max_axis_count, alpha = 1, sys.maxsize, 1.0
    if recipe.dimensions:
        min_axis_count = max_axis_count = recipe.dimensions
    elif recipe.alpha:
        alpha = recipe.alpha
    elif TRANSFORM_METHODS[settings["transform"]].is_orthogonal:
        min_axis_count, alpha = 2, _DEFAULT_ORTHOGONAL_ALPHA
    return ResolvedRecipe(feature_set, min_axis_count, max_axis_count, alpha, **settings)


def get_feature_set_options(recipe: Recipe) -> FeatureSetOptions:
    """Return the settings from which the feature set of `recipe` is built."""
    settings = _DEFAULTS | recipe.get_explicit_settings()
    basis_depth = max(map(len, settings["basis"]), default=0)
    return FeatureSetOptions(basis_depth, **{name: settings[name] for name in list_stage_settings(Stage.FEATURE_SET)})
