"""The requested settings of an analysis.

The table of settings imports numba, which the window's start-up and `Recipe()` must not, so it is imported lazily.
"""

from dataclasses import dataclass, fields, replace
from typing import Any


@dataclass(frozen=True)
class Recipe:
    """The requested settings. None is chosen automatically, and a setting that does not apply is ignored."""

    features: str | None = None
    wavelet: str | None = None
    levels: int | None = None
    pooling: str | None = None
    invariant: bool | None = None
    network: bool | str | None = None
    pretreatment: str | None = None
    basis: tuple[str, ...] | None = None
    nodes_off: tuple[str, ...] | None = None
    selection: str | None = None
    keep: int | None = None
    picked: tuple[str, ...] | None = None
    fuzzifier: float | None = None
    transform: str | None = None
    standardize: bool | None = None
    components: int | None = None
    bandwidth: float | None = None
    shrinkage: float | None = None
    priors: str | None = None
    dimensions: int | None = None
    alpha: float | None = None
    picked_axes: tuple[int, ...] | None = None
    classifier: str | None = None
    distance: str | None = None
    order: float | None = None
    neighbours: int | None = None
    threshold: str | None = None
    propagate: bool | None = None
    regressor: str | None = None
    kernel_width: float | None = None
    penalty: float | None = None

    def __post_init__(self) -> None:
        if not (explicit := self.get_explicit_settings()):
            return

        from klgui.model.recipes.setting_table import parse_setting

        for name, value in explicit.items():
            object.__setattr__(self, name, parse_setting(name, value))

    def get_explicit_settings(self) -> dict[str, Any]:
        """Return the settings that are not None."""
        return {name: value for name in SETTING_NAMES if (value := getattr(self, name)) is not None}

    def replace_settings(self, **settings: Any) -> Recipe:
        """Return a copy with these settings, and all others unchanged."""
        return replace(self, **settings)

    def update_settings(self, **changes: Any) -> Recipe:
        """Return a copy with `changes`, and with None for the other settings that they make meaningless."""
        from klgui.model.recipes.setting_table import SETTINGS

        changed = {name for name, value in changes.items() if value != getattr(self, name)}
        invalidated = {name: None for name, setting in SETTINGS.items() if changed.intersection(setting.invalidated_by)}
        return replace(self, **invalidated | changes)

    def fill_defaults(self, **defaults: Any) -> Recipe:
        """Return a copy with `defaults` for the settings that are None."""
        return Recipe(**defaults | self.get_explicit_settings())

    def select_settings(self, *names: str) -> Recipe:
        """Return a copy with only the named settings."""
        return Recipe(**{name: getattr(self, name) for name in names})


SETTING_NAMES = tuple(field.name for field in fields(Recipe))
AUTOMATIC = Recipe()


def list_feature_set_settings() -> tuple[str, ...]:
    """List the settings that define the feature set, within which hand-picked nodes and features are valid."""
    from klgui.model.recipes.setting_table import Stage, list_stage_settings

    return list_stage_settings(Stage.FEATURE_SET)
