"""The command line's grammar and help."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from dataclasses import fields
from pathlib import Path
from textwrap import fill
from typing import NoReturn

from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.version import __version__

COMMAND_DESCRIPTIONS = {
    "fit": tr("Fit a model to data, and export the projected features."),
    "evaluate": tr("Measure accuracy on held-out samples."),
    "compare": tr("Say how each class differs from a control."),
    "apply": tr("Project and classify new data with a saved analysis."),
}
_EXAMPLES = """
  klgui cells/
  klgui fit cells/ --out features.csv --save cells.klgui
  klgui evaluate spectra.csv --set label_column=origin --set features=coefficients
  klgui apply cells.klgui "new cells/" --out predictions.xlsx
"""


class _RaisingParser(ArgumentParser):
    """Raises InputError for invalid arguments, instead of printing the usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(
            "{message}. See {program} --help.", code="invalid_arguments", message=message, program=self.prog
        )


class _CommandParser(_RaisingParser):
    accepts_recipe_settings = True

    def format_help(self) -> str:
        return super().format_help() + _format_settings_help(self.accepts_recipe_settings)


def build_gui_parser() -> ArgumentParser:
    """Build the parser for a command line that names no command, and so opens the window."""
    commands = "".join(f"  {name:<12}{summary}\n" for name, summary in COMMAND_DESCRIPTIONS.items())
    epilog = tr(
        "commands, which need no display:\n{commands}\nexamples:{examples}\n"
        "Each command has its own --help, which lists what --set takes."
    )
    parser = _RaisingParser(
        prog="klgui",
        usage="klgui [PATH]\n       klgui COMMAND ...",
        description=tr(
            "Wavelet-packet features, fuzzy selection and Karhunen-Loève projection for lab data.\n"
            "Without a command, it opens the window."
        ),
        epilog=epilog.format(commands=commands, examples=_EXAMPLES),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("path", metavar="PATH", nargs="?", type=Path, help=tr("data or a saved analysis to open"))
    parser.add_argument("--version", action="version", version=f"klgui {__version__}")
    return parser


def build_command_parser(name: str) -> ArgumentParser:
    """Build the parser for the command `name`, a key of COMMAND_DESCRIPTIONS."""
    # Imported here, since these load NumPy and numba, which the window's start-up must not wait for.
    from klgui.export.table_builders import TABLE_BUILDERS
    from klgui.model.evaluation.folds import DEFAULT_FOLD_COUNT

    parser = _CommandParser(prog=f"klgui {name}", description=COMMAND_DESCRIPTIONS[name], allow_abbrev=False)
    parser.accepts_recipe_settings = name not in ("apply", "compare")
    add = parser.add_argument
    if name == "apply":
        help_text = tr("a saved analysis; its training data is not needed")
        add("analysis", metavar="A.klgui", type=_parse_path, help=help_text)
    add("data", metavar="DATA", type=_parse_path, help=tr("a folder or a file of images, signals or a table"))
    if name in ("evaluate", "compare"):
        add("--json", action="store_true", help=tr("print one JSON object"))
    if name == "compare":
        add("--control", metavar="CLASS", help=tr("the class that the others are compared with (default: by its name)"))
    elif name == "evaluate":
        help_text = tr("the number of folds (default: {count})", count=DEFAULT_FOLD_COUNT)
        add("--folds", metavar="N", type=int, default=DEFAULT_FOLD_COUNT, help=help_text)
    else:
        help_text = tr("a .csv, .xlsx, .npz or .mat file to write")
        add("--out", metavar="FILE", type=_parse_path, required=True, help=help_text)
    if name == "apply":
        help_text = tr(
            "classify files as they arrive in the folder DATA, and append to the .csv log FILE until stopped"
        )
        add("--watch", action="store_true", help=help_text)
        help_text = tr("which of the analysis's models to apply: classification, regions or defects")
        add("--task", metavar="NAME", help=help_text)
        help_text = tr("write each image's masks or heat map to this folder, for a region or defect model")
        add("--maps", metavar="FOLDER", type=_parse_path, help=help_text)
        add("--counts", action="store_true", help=tr("for a model of objects, write the counts of each field"))
    if name == "fit":
        add("--save", metavar="A.klgui", type=_parse_path, help=tr("save the analysis, for the window or klgui apply"))
        help_text = tr("one of {names} (default: %(default)s)", names=", ".join(TABLE_BUILDERS))
        add("--table", metavar="NAME", default="projected", help=help_text)
        help_text = tr("skip the evaluation, and export in-sample values, which are optimistically biased")
        add("--no-heldout", action="store_true", help=help_text)
    help_text = tr("a load option; may be repeated")
    if parser.accepts_recipe_settings:
        help_text = tr("a recipe setting or a load option; may be repeated")
    add("--set", metavar="NAME=VALUE", action="append", default=[], help=help_text)
    return parser


def _parse_path(text: str) -> Path:
    if not text:  # as from an unset shell variable; it would mean the current directory
        raise ArgumentTypeError(tr("the path is empty"))
    return Path(text)


def _format_settings_help(includes_recipe: bool) -> str:
    from klgui.data.options import LoadOptions, Preparation
    from klgui.model.recipes.setting_table import SETTINGS

    def describe_fields(options_type: type) -> dict[str, str]:
        return {entry.name: entry.metadata["expected"] for entry in fields(options_type) if entry.metadata}

    groups = {tr("load options"): describe_fields(LoadOptions)}
    if includes_recipe:
        template = tr("{tooltip} Takes {values}.")
        recipe = {
            name: template.format(tooltip=entry.tooltip, values=entry.expected_values)
            for name, entry in SETTINGS.items()
        }
        groups = {tr("recipe settings, automatic unless set"): recipe, **groups}
        groups[tr("preparation")] = describe_fields(Preparation)
    lines = []
    for title, entries in groups.items():
        lines += ["", f"{title}:"]
        for name, text in entries.items():
            lines.append(fill(text, 79, initial_indent=f"  {name:<18}", subsequent_indent=" " * 20))
    return "\n".join([*lines, ""])
