"""User preferences that persist between runs."""

import json
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from PySide6.QtCore import QSettings

_MAX_RECENT_PATHS = 8


def get_config_directory() -> Path:
    """Return the directory of the preferences and the autosaves."""
    return user_config_path("klgui", appauthor=False)


def _open_settings() -> QSettings:
    return QSettings(str(get_config_directory() / "window.ini"), QSettings.Format.IniFormat)


def read_preference(name: str, default: Any = None) -> Any:
    """Return the JSON value stored under `name`, or `default` if it is missing or invalid."""
    try:
        return json.loads(str(_open_settings().value(name)))
    except ValueError:
        return default


def write_preference(name: str, value: Any) -> None:
    """Store `value` as JSON under `name`."""
    _open_settings().setValue(name, json.dumps(value))


def get_recent_paths() -> list[tuple[Path, dict[str, Any]]]:
    """Return the recently opened paths with their load options, the latest first."""
    return [(Path(path), options) for path, options in read_preference("recent", [])]


def add_recent_path(path: Path, options: dict[str, Any]) -> None:
    """Move `path` to the front of the recent paths."""
    entries = [(str(entry[0]), entry[1]) for entry in get_recent_paths() if entry[0] != path.absolute()]
    write_preference("recent", [(str(path.absolute()), options), *entries][:_MAX_RECENT_PATHS])
