"""Parses the NAME=VALUE arguments of --set."""

from dataclasses import fields
from difflib import get_close_matches

from klgui.data.options import LOAD_OPTION_NAMES, LoadOptions, Preparation
from klgui.model.recipes.recipe import SETTING_NAMES, Recipe
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr


def parse_recipe_and_options(assignments: list[str]) -> tuple[Recipe, LoadOptions]:
    """Split `assignments` into recipe settings and load options, and parse both."""
    values = _parse_assignments(assignments)
    settings: dict[str, object] = {name: values.pop(name) for name in SETTING_NAMES if name in values}
    return Recipe().replace_settings(**settings), LoadOptions.from_keywords(**values)


def parse_load_options(assignments: list[str]) -> LoadOptions:
    """Parse load options for new data, whose recipe and preparation are fixed by a saved analysis."""
    values = _parse_assignments(assignments)
    for name in (*SETTING_NAMES, *(entry.name for entry in fields(Preparation))):
        if name in values:
            raise InputError(
                "{name} is fixed by the saved analysis. To change it, run klgui fit again.",
                code="setting_fixed_by_analysis",
                name=name,
            )
    return LoadOptions.from_keywords(**values)


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    valid_names, values = (*SETTING_NAMES, *LOAD_OPTION_NAMES), {}
    for assignment in assignments:
        raw_name, equals, value = assignment.partition("=")
        name = raw_name.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(
                "--set {text} has no value. Write NAME=VALUE, with no space around the sign.",
                code="assignment_without_value",
                text=assignment,
            )
        if name not in valid_names:
            matches = get_close_matches(name, valid_names, 1)
            remedy = tr("Did you mean {name}?", name=matches[0]) if matches else tr("klgui fit --help lists them.")
            raise InputError(
                "There is no setting or load option {name!r}. {remedy}",
                code="unknown_setting",
                name=raw_name,
                remedy=remedy,
            )
        values[name] = value
    return values
