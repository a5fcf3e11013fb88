"""Update, check and compile the translation catalogs with Babel: ``python -m tools.catalogs``."""

import argparse
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from string import Formatter, ascii_letters

from babel.messages.catalog import Catalog, Message
from babel.messages.extract import extract_from_dir
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

import klgui
from klgui.runtime.language import LANGUAGE_NAMES, LOCALE_DIRECTORY_VARIABLE, SOURCE_LANGUAGE, get_catalog_path
from klgui.runtime.paths import get_resource_path

PACKAGE_DIRECTORY = Path(klgui.__file__).parent
LOCALE_DIRECTORY = get_resource_path("locale")
TRANSLATED_LANGUAGES = [code for code in LANGUAGE_NAMES if code != SOURCE_LANGUAGE]
_MAX_PRINTED_PROBLEM_COUNT = 20
_PSEUDO_LETTERS = str.maketrans(ascii_letters, "".join(map(chr, [*range(0x430, 0x44A), *range(0x410, 0x42A)])))


def list_error_classes(package_directory: Path = PACKAGE_DIRECTORY) -> list[str]:
    """Return the names of `InputError` and its subclasses, whose first argument is a template."""
    source = "\n".join(path.read_text(encoding="utf-8") for path in package_directory.rglob("*.py"))
    names = ["InputError"]
    for name in names:  # the list grows with each generation of subclasses
        names += re.findall(rf"^class (\w+)\({name}\)", source, re.MULTILINE)
    return names


def extract_templates(package_directory: Path = PACKAGE_DIRECTORY) -> Catalog:
    """Return the templates of the source, with their files and the comments that start with "Translators:"."""
    keywords = {"tr": (1,), "tr_plural": (1, 2)} | dict.fromkeys(list_error_classes(package_directory), (1,))
    templates = Catalog()
    for path, _, text, comments, _ in extract_from_dir(
        package_directory, keywords=keywords, comment_tags=["Translators:"]
    ):
        templates.add(text, locations=[(path, 0)], auto_comments=comments)
    return templates


def read_catalog(language: str, directory: Path = LOCALE_DIRECTORY) -> Catalog:
    """Read the .po file of `language`."""
    with get_catalog_path(directory, language, ".po").open("rb") as file:
        return read_po(file, language, abort_invalid=True)


def merge_templates(catalog: Catalog, templates: Catalog) -> Catalog:
    """Add the new `templates` to `catalog`, mark the entries that are no longer used as obsolete, and return it."""
    old_ids = {_list_forms(message.id)[0]: message.id for message in catalog}
    catalog.update(templates, no_fuzzy_matching=True, update_creation_date=False)
    for message in filter(lambda message: message.id, catalog):
        message.flags.discard("python-format")  # Babel mistakes "95% interval" for %-formatting
        if old_ids.get(_list_forms(message.id)[0], message.id) != message.id:  # only the plural has changed
            message.flags.add("fuzzy")
    return catalog


def list_untranslated(catalog: Catalog) -> list[str]:
    """Return the templates whose translation is missing or marked as fuzzy."""
    messages = (message for message in catalog if message.id)
    return [_list_forms(message.id)[0] for message in messages if message.fuzzy or not all(_list_forms(message.string))]


def list_mismatched(catalog: Catalog) -> list[str]:
    """Return the templates whose translation has other placeholders or format specifications."""
    return [_list_forms(message.id)[0] for message in catalog if message.id and not _has_same_placeholders(message)]


def compile_catalog(catalog: Catalog) -> bytes:
    """Return the content of the .mo file."""
    buffer = BytesIO()
    write_mo(buffer, catalog)
    return buffer.getvalue()


def build_pseudo_catalog(templates: Catalog) -> Catalog:
    """Replace every Latin letter outside a placeholder with a Cyrillic one, so that untranslated text stands out."""
    catalog = Catalog("zh_CN", fuzzy=False)
    for message in filter(lambda message: message.id, templates):
        parts = re.split(r"(\{[^{}]*\})", _list_forms(message.id)[-1])
        text = "".join(part if index % 2 else part.translate(_PSEUDO_LETTERS) for index, part in enumerate(parts))
        catalog.add(message.id, (text,) if message.pluralizable else text)
    return catalog


def write_compiled_catalog(catalog: Catalog, directory: Path) -> None:
    """Write the .mo file of `catalog` below the locale `directory`."""
    path = get_catalog_path(directory, str(catalog.locale_identifier))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(compile_catalog(catalog))


def update_catalog(language: str, templates: Catalog, directory: Path = LOCALE_DIRECTORY) -> list[str]:
    """Update the .po file and return its problems. Without any, also compile it, which offers it to users."""
    catalog = merge_templates(read_catalog(language, directory), templates)
    buffer = BytesIO()
    write_po(buffer, catalog, width=120, sort_by_file=True, include_lineno=False)
    get_catalog_path(directory, language, ".po").write_bytes(buffer.getvalue())
    problems = [f"mismatched placeholders: {text!r}" for text in list_mismatched(catalog)]
    problems += [f"untranslated: {text!r}" for text in list_untranslated(catalog)]
    if not problems:
        write_compiled_catalog(read_catalog(language, directory), directory)
    return problems


def _list_forms(text: str | tuple[str, ...] | list[str] | None) -> list[str]:
    return list(text) if isinstance(text, tuple | list) else [text or ""]


def _iter_placeholders(template: str) -> Iterator[tuple[str, str | None]]:
    """Yield each name with its format specification. A translation may replace !r with its own quotation marks."""
    return ((name, format_spec) for _, name, format_spec, _ in Formatter().parse(template) if name is not None)


def _has_same_placeholders(message: Message) -> bool:
    try:
        expected = {placeholder for form in _list_forms(message.id) for placeholder in _iter_placeholders(form)}
    except ValueError:  # a text with a single brace is never formatted
        return True
    try:
        return all(set(_iter_placeholders(form)) == expected for form in _list_forms(message.string) if form)
    except ValueError:
        return False


def main() -> int:
    """Run the command, and return 1 if a catalog is incomplete or has a mismatched placeholder."""
    parser = argparse.ArgumentParser(description="Update, check and compile the translation catalogs.")
    usage = f"into DIRECTORY, for {LOCALE_DIRECTORY_VARIABLE}"
    parser.add_argument("--draft", type=Path, metavar="DIRECTORY", help=f"also compile incomplete catalogs {usage}")
    parser.add_argument("--pseudo", type=Path, metavar="DIRECTORY", help=f"only compile a pseudo-locale {usage}")
    arguments, templates, exit_status = parser.parse_args(), extract_templates(), 0
    if arguments.pseudo:
        write_compiled_catalog(build_pseudo_catalog(templates), arguments.pseudo)
        return 0
    for language in TRANSLATED_LANGUAGES:
        problems = update_catalog(language, templates)
        summary = f"{language}: {len(templates)} messages, {len(problems)} problems"
        print(*problems[:_MAX_PRINTED_PROBLEM_COUNT], summary, sep="\n")
        exit_status |= bool(problems)
        if arguments.draft:
            write_compiled_catalog(read_catalog(language), arguments.draft)
    return exit_status


if __name__ == "__main__":
    raise SystemExit(main())
