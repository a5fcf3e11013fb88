"""The choice of the interface language, which is made once for each process."""

import ctypes
import locale
import os
import sys
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path

from klgui.runtime.paths import get_resource_path

LANGUAGE_VARIABLE = "KLGUI_LANGUAGE"
LOCALE_DIRECTORY_VARIABLE = "KLGUI_LOCALE_DIRECTORY"
CATALOG_DOMAIN = "klgui"
SOURCE_LANGUAGE = "en"
LANGUAGE_NAMES = {SOURCE_LANGUAGE: "English", "zh_CN": "简体中文"}
"""Each language's name in that language, by locale code."""


def get_locale_directory() -> Path:
    """Return the directory of the catalogs. `LOCALE_DIRECTORY_VARIABLE` overrides it, to preview a draft."""
    return Path(os.environ.get(LOCALE_DIRECTORY_VARIABLE) or get_resource_path("locale"))


def get_catalog_path(directory: Path, language: str, suffix: str = ".mo") -> Path:
    """Return the path of the compiled catalog of `language` or, with the `suffix` ".po", of its source."""
    return directory / language / "LC_MESSAGES" / (CATALOG_DOMAIN + suffix)


def list_languages() -> list[str]:
    """Return English, and the languages that have a compiled catalog."""
    directory = get_locale_directory()
    return [code for code in LANGUAGE_NAMES if code == SOURCE_LANGUAGE or get_catalog_path(directory, code).is_file()]


def get_language_preference_path() -> Path:
    """Return the file that holds the user's choice. It is plain text, since it is read without Qt."""
    return user_config_path("klgui", appauthor=False) / "language.txt"


def read_language_preference() -> str:
    """Return the language that the user chose, or an empty string to follow the system."""
    with suppress(OSError, ValueError):
        return get_language_preference_path().read_text(encoding="ascii").strip()
    return ""


def select_language() -> str:
    """Return the first available language of `LANGUAGE_VARIABLE`, the user's choice and the system's languages."""
    available = list_languages()
    if available == [SOURCE_LANGUAGE]:
        return SOURCE_LANGUAGE
    tags = [os.environ.get(LANGUAGE_VARIABLE, ""), read_language_preference(), *list_system_languages()]
    return next((code for code in map(normalize_language_tag, tags) if code in available), SOURCE_LANGUAGE)


def normalize_language_tag(tag: str) -> str:
    """Convert a POSIX locale or a BCP 47 tag, such as "zh_SG.UTF-8" or "zh-Hans-HK", to a catalog's code."""
    language, *subtags = tag.partition(".")[0].partition("@")[0].lower().replace("-", "_").split("_")
    if language == "zh":
        is_traditional = "hans" not in subtags and not {"hant", "tw", "hk", "mo"}.isdisjoint(subtags)
        return "zh_TW" if is_traditional else "zh_CN"
    return SOURCE_LANGUAGE if language in ("c", "posix") else language


def list_system_languages() -> list[str]:
    """Return the tags of the system's display languages, the preferred one first."""
    if sys.platform == "win32":
        return [locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), "")]
    if sys.platform == "darwin":  # the Finder sets no locale variable
        import plistlib

        with suppress(OSError, ValueError, KeyError, RuntimeError):
            preferences = plistlib.loads((Path.home() / "Library/Preferences/.GlobalPreferences.plist").read_bytes())
            return list(map(str, preferences["AppleLanguages"]))
    locales = [value for name in ("LC_ALL", "LC_MESSAGES", "LANG") if (value := os.environ.get(name))]
    return [*filter(None, os.environ.get("LANGUAGE", "").split(":")), *locales[:1]]
