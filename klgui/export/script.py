"""A Python script that repeats an analysis through the public names."""

from collections.abc import Iterable, Mapping
from textwrap import wrap
from typing import Any

from klgui.export.results import ExportResults
from klgui.model.evaluation.folds import DEFAULT_FOLD_COUNT
from klgui.model.storage.files import is_reloadable
from klgui.runtime.errors import InputError
from klgui.runtime.messages import get_english
from klgui.version import __version__

_LINE_WIDTH = 100


def generate_script(results: ExportResults) -> str:
    """Generate the script's source, which is not translated. The user's text enters it only as string literals."""
    model, data = results.model, results.model.data
    if not is_reloadable(data):
        raise InputError(
            "This data is not a whole file or folder, so a script could not load it again.", code="data_not_reloadable"
        )
    load_arguments = [repr(str(data.path)), *_format_keywords(data.options.to_keywords())]
    recipe_arguments = _format_keywords(model.requested_recipe.get_explicit_settings())
    lines = [
        f'"""Repeats an analysis made with klgui {__version__}, and writes its projected features."""',
        "",
        "from pathlib import Path",
        "",
        "import klgui",
        "",
        _format_sequence("data = klgui.load(", load_arguments, ")"),
        *_generate_edits(results),
        "",
        *_describe_automatic_settings(results),
        _format_sequence("recipe = klgui.Recipe(", recipe_arguments, ")"),
        "model = klgui.fit(data, recipe)",
        *_generate_evaluation(results),
        "",
        'out = Path(__file__).with_suffix(".projected.csv")',
        f"klgui.export_table(out, model{', evaluation' if results.evaluation else ''})",
        'print("Wrote", out)',
    ]
    return "\n".join(lines) + "\n"


def _generate_edits(results: ExportResults) -> list[str]:
    edits, lines = results.edits, {}
    if edits.excluded:
        lines["exclude"] = _format_sequence("exclude = [", map(repr, edits.excluded), "]")
    if edits.labels:
        items = (f"{name!r}: {label!r}" for name, label in edits.labels)
        lines["relabel"] = _format_sequence("relabel = {", items, "}")
    if edits.groups:
        items = (f"{name!r}: {group or None!r}" for name, group in edits.groups)
        lines["groups"] = _format_sequence("groups = {", items, "}")
    arguments = ", ".join(f"{name}={name}" for name in lines)
    return [*lines.values(), f"data = klgui.edit(data, {arguments})"] if lines else []


def _describe_automatic_settings(results: ExportResults) -> list[str]:
    model = results.model
    requested = model.requested_recipe.get_explicit_settings()
    chosen = {name: value for name, value in model.recipe.get_explicit_settings().items() if name not in requested}
    keywords = ", ".join(_format_keywords(chosen))
    text = f"What the recipe leaves open is chosen automatically. It came out as {keywords}."
    lines = wrap(text, _LINE_WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
    return lines if chosen else []


def _generate_evaluation(results: ExportResults) -> list[str]:
    if results.evaluation is None:
        return []
    metric = "Prediction error" if results.model.is_regression else "Balanced accuracy"
    folds = len(results.evaluation.fold_results) - 1
    return [
        "",
        f"evaluation = klgui.evaluate(data, recipe{'' if folds == DEFAULT_FOLD_COUNT else f', folds={folds}'})",
        f'print("{metric},", evaluation.headline, *evaluation.notes)',
        *(f"print({get_english(note)!r})" for note in results.extra_notes),
    ]


def _format_keywords(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in values.items()]


def _format_sequence(opening: str, items: Iterable[str], closing: str) -> str:
    items = list(items)
    line = opening + ", ".join(items) + closing
    return line if len(line) <= _LINE_WIDTH else "\n".join([opening, *(f"    {item}," for item in items), closing])
