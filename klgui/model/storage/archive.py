"""The .klgui container: a ZIP of one JSON document and NPY arrays. It holds no code."""

import json
import zipfile
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from klgui.model.storage.analysis import Analysis
from klgui.model.storage.codec import NewerFormatError, decode_value, encode_value
from klgui.model.storage.version_1 import migrate_from_version_1
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError

FORMAT_VERSION = 2
_FORMAT_NAME, _DOCUMENT_NAME = "klgui", "analysis.json"
_MIGRATIONS = {1: migrate_from_version_1}
"""Each converts the JSON of its version to that of the next."""


def write_archive(file: BinaryIO, analysis: Analysis) -> None:
    """Write `analysis` in the current format version."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        record = encode_value(analysis, partial(_write_array, archive))
        document = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "analysis": record}
        archive.writestr(_DOCUMENT_NAME, json.dumps(document, indent=1))


def read_archive(path: Path) -> Analysis:
    """Read an analysis of any released format version. Raises InputError if the file cannot be used."""
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read(_DOCUMENT_NAME))
            if document["format"] != _FORMAT_NAME:
                raise ValueError(f"Expected format {_FORMAT_NAME!r}, got {document['format']!r:.40}")
            if document["version"] > FORMAT_VERSION:
                raise NewerFormatError
            record = document["analysis"]
            for version in range(document["version"], FORMAT_VERSION):
                record = _MIGRATIONS[version](record)
            analysis: Analysis = decode_value(record, Analysis, partial(_read_array, archive))
            return analysis
    except NewerFormatError:
        raise InputError(
            "{path} was saved by a newer klgui. Upgrade klgui to open it.", code="newer_format", path=path
        ) from None
    except MemoryError as error:
        raise InputError(
            "There is not enough memory to open {path}. Close other programs.", code="out_of_memory", path=path
        ) from error
    except OSError as error:
        raise InputError(
            "{path} cannot be read: {reason}.", code="unreadable_analysis", path=path, reason=error.strerror or error
        ) from error
    except Exception as error:  # a damaged file raises whichever error the decoder meets first
        raise InputError(
            "{path} is not a klgui analysis, or is damaged ({reason}). Use another copy, or fit the data again.",
            code="damaged_analysis",
            path=path,
            reason=error,
        ) from error


def _write_array(archive: zipfile.ZipFile, array: Array) -> str:
    name = f"arrays/{len(archive.filelist)}.npy"
    with archive.open(name, "w", force_zip64=True) as member:
        np.save(member, array, allow_pickle=False)
    return name


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # zipfile verifies the checksum only at the end of a member
            raise ValueError(f"{name} is longer than its header says")
    return array
