"""The PyInstaller specification of the packaged program. docs/packaging.md has the command that builds it."""

import sys
from pathlib import Path

from PyInstaller.building.api import COLLECT, EXE, PYZ
from PyInstaller.building.build_main import Analysis
from PyInstaller.config import CONF
from PyInstaller.depend.bindepend import get_imports
from PyInstaller.utils.hooks import collect_submodules, copy_metadata
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from klgui.runtime.language import LANGUAGE_NAMES
from klgui.version import __version__

SPEC_DIRECTORY = Path(CONF["specpath"])
PROJECT_DIRECTORY = SPEC_DIRECTORY.parents[1]
RESOURCE_DIRECTORY = PROJECT_DIRECTORY / "resources"
ICON_SIZE = QSize(1024, 1024)

# These are imported by name, so the static analysis of imports does not find them.
HIDDEN_IMPORTS = [
    *collect_submodules("klgui", filter=lambda name: name not in ("klgui.__main__", "klgui.estimators")),
    *collect_submodules("imagecodecs"),
    "huggingface_hub",
    "safetensors.numpy",
    "scipy.linalg.cython_blas",
    "scipy.linalg.cython_lapack",
]
# Libraries import these only for features that klgui does not use.
EXCLUDED_MODULES = [
    *("dask", "ome_types", "pydantic", "resource_backed_dask_array"),  # nd2's lazy arrays and OME export
    *("click", "fsspec", "hf_xet"),  # huggingface_hub's command, file system and Xet transfers
    *("PySide6.QtNetwork", "PySide6.QtQml", "PySide6.QtQuick", "PySide6.QtTest", "PySide6.QtUiTools"),
    *("imageio", "matplotlib", "networkx", "pandas", "sklearn"),
    *("babel", "mypy", "pygments", "pytest", "_pytest", "rich", "setuptools"),
    *("readline", "tkinter"),
]
# Libraries read their versions from metadata. The build fails if a distribution is missing, so the packaged program
# always has both extras, and never asks its user to install one.
METADATA_DISTRIBUTIONS = ["edfio", "httpcore2", "httpx2", "huggingface_hub", "nd2", "nptdms", "pydicom", "safetensors"]


def list_resource_files() -> list[tuple[str, str]]:
    """Return (source file, destination directory) for each resource, in the layout of the wheel."""
    return [
        (str(path), str("klgui/_resources" / path.parent.relative_to(RESOURCE_DIRECTORY)))
        for path in RESOURCE_DIRECTORY.rglob("*")
        if path.is_file() and path.suffix != ".po"
    ]


def is_unused_translation(destination: str) -> bool:
    """Return whether `destination` is a Qt catalog that `install_qt_translator` never loads."""
    path = Path(destination)
    return path.suffix == ".qm" and path.stem.removeprefix("qtbase_") not in LANGUAGE_NAMES


def prefer_interpreter_libraries(binaries: list[tuple[str, str, str]]) -> list[tuple[str, str, str]]:
    """Where Python has its own copy of a shared library in `binaries`, use it in place of the system's.

    PyInstaller collects one file for each name. If that is the older libexpat that Qt's fontconfig links to, pyexpat
    fails to import, and no format with XML metadata can be read.
    """
    extension_paths = [source for _, source, kind in binaries if kind == "EXTENSION" and "lib-dynload" in source]
    path_by_name = {name: path for extension in extension_paths for name, path in get_imports(extension) if path}
    return [
        (name, path_by_name.get(name, source) if kind == "BINARY" else source, kind) for name, source, kind in binaries
    ]


def render_icon() -> str:
    """Render the SVG icon as a PNG file, which PyInstaller converts to ICO or ICNS, and return its path."""
    reader = QImageReader(str(RESOURCE_DIRECTORY / "icons/klgui.svg"))
    reader.setScaledSize(ICON_SIZE)
    output_path = str(Path(CONF["workpath"], "klgui.png"))
    if not reader.read().save(output_path):
        raise OSError(f"{reader.fileName()} could not be rendered to {output_path}: {reader.errorString()}")
    return output_path


icon_path = render_icon()
analysis = Analysis(
    [str(PROJECT_DIRECTORY / "main.py")],
    datas=[*list_resource_files(), *(entry for name in METADATA_DISTRIBUTIONS for entry in copy_metadata(name))],
    hiddenimports=HIDDEN_IMPORTS,
    hookspath=[str(SPEC_DIRECTORY / "hooks")],
    excludes=EXCLUDED_MODULES,
    # The kernel cache hashes the sources. The bytecode is included too, since a frozen program never caches its own.
    module_collection_mode={"klgui": "pyz+py"},
)
module_archive = PYZ(analysis.pure)

# A Windows executable either opens a console or has no standard streams, so Windows gets one of each kind.
has_console_by_name = {"klgui": True, "klgui-window": False} if sys.platform == "win32" else {"klgui": False}
executables = [
    EXE(module_archive, analysis.scripts, exclude_binaries=True, name=name, console=has_console, icon=icon_path)
    for name, has_console in has_console_by_name.items()
]
data_files = [entry for entry in analysis.datas if not is_unused_translation(entry[0])]
program_directory = COLLECT(*executables, prefer_interpreter_libraries(analysis.binaries), data_files, name="klgui")

if sys.platform == "darwin":
    from PyInstaller.building.osx import BUNDLE

    BUNDLE(program_directory, name="klgui.app", icon=icon_path, version=__version__)
