"""Decides whether an existing file is input data, which no export or save may replace."""

import codecs
import os
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

WORKBOOK_AUTHOR = "klgui"
_NON_DATA_SUFFIXES = (".klgui", ".html", ".pdf", ".svg", ".py")
_HEADER_BYTES = 2**16
_LABEL_HEADER = rb"index,name,label\r\n1,"
_CSV_HEADERS = (
    rb"[^\r\n]*,KL\d+[,\r]",  # projections, predictions and loadings
    rb"name,label,group,(fold,|[^\r\n]*\r\n[^,\r\n]*,,1,)",  # unprojected features, with or without classes
    rb"axis,eigenvalue,share,alpha,kept\r",
    rb"path,node,score,in_use,features\r",
    rb"rank,feature,\w+,selected\r",
    rb"time,file,sample,model,predicted,confidence,",  # the prediction log
    rb"name,predicted,\w+[,_]",  # the results of a region or defect model
    rb"name,defect,score,",
    _LABEL_HEADER,
)
_CSV_EXPORT_PATTERN = re.compile(codecs.BOM_UTF8 + b"(%b)" % b"|".join(_CSV_HEADERS))
_EXPORTED_VARIABLES = frozenset({"KL", "features", "eigenvalue", "selected", "predicted", "defect"})
"""An exported NPZ or MAT file has one of these beside "about"."""


def is_protected(path: Path, inputs: Iterable[Path]) -> bool:
    """Return whether the file `path` is one of `inputs`, or is data below a directory among them.

    An earlier klgui output below such a directory is protected only if `inputs` lists it too.
    """
    directories = []
    for source in inputs:
        if source.is_dir():
            directories.append(source)
        elif source.exists() and path.samefile(source):
            return True
    target = path.resolve()
    return bool(directories) and not is_klgui_output(target) and _is_reachable(target, directories)


def is_klgui_output(path: Path) -> bool:
    """Return whether the file is an export, a report or a saved analysis, by its content or its suffix."""
    with suppress(Exception):  # an unreadable or corrupt file is not recognised
        match path.suffix.lower():
            case ".csv":
                return bool(_CSV_EXPORT_PATTERN.match(_read_head(path)))
            case ".xlsx":
                with zipfile.ZipFile(path) as archive:
                    return f"<dc:creator>{WORKBOOK_AUTHOR}<".encode() in archive.read("docProps/core.xml")
            case ".npz":
                with zipfile.ZipFile(path) as archive:
                    return _has_exported_variables({name.removesuffix(".npy") for name in archive.namelist()})
            case ".mat":
                from scipy.io import whosmat

                return _has_exported_variables({name for name, *_ in whosmat(path)})
    return path.suffix.lower() in _NON_DATA_SUFFIXES


def is_label_export(path: Path) -> bool:
    """Return whether the file is an exported CSV table of labels, which may label the files beside it."""
    with suppress(OSError):
        return bool(re.match(codecs.BOM_UTF8 + _LABEL_HEADER, _read_head(path)))
    return False


def _read_head(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        return file.read(_HEADER_BYTES)


def _has_exported_variables(names: set[str]) -> bool:
    return "about" in names and not names.isdisjoint(_EXPORTED_VARIABLES)


def _is_reachable(target: Path, directories: list[Path]) -> bool:
    """Return whether a traversal of `directories` that follows links arrives at `target`."""
    ancestor_ids = {_get_file_id(path) for path in (target, *target.parents)}
    pending, visited_ids = list(directories), set()
    while pending:
        with suppress(OSError):  # a broken link, a link to a file, or an unreadable directory
            file_id = _get_file_id(path := pending.pop())
            if file_id in ancestor_ids:
                return True
            if file_id not in visited_ids:
                visited_ids.add(file_id)
                with os.scandir(path) as entries:
                    pending += [Path(entry) for entry in entries if entry.is_symlink() or entry.is_dir()]
    return False


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
