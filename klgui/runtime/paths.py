"""Where klgui finds its resources and keeps its cache."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def get_resource_path(name: str) -> Path:
    """Return the path of a bundled file: inside the package in a wheel, beside it in a checkout."""
    wheel_directory = _PACKAGE_DIRECTORY / "_resources"
    return (wheel_directory if wheel_directory.is_dir() else _PACKAGE_DIRECTORY.parent / "resources") / name


def get_kernel_cache_directory() -> Path:
    """Return the directory of compiled kernels, the only thing that klgui caches on disk."""
    override = os.environ.get("NUMBA_CACHE_DIR")
    return Path(override, "klgui") if override else user_cache_path("klgui") / "kernels"
