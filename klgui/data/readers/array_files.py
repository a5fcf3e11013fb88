"""The named arrays in NPY, NPZ and HDF5 files. Nothing is ever unpickled."""

import zipfile
from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.memory import get_available_memory, require_memory
from klgui.runtime.messages import tr

NamedArrays = dict[str, Array]
"""Numbers, one-dimensional text or UNREADABLE_VARIABLE. A structure's fields are named "structure.field"."""

UNREADABLE_VARIABLE: Array = np.empty(0, dtype=object)
"""The value of a variable, such as a MATLAB table, that cannot be decoded."""

MEMORY_REMEDY = tr("Save the data alone, or in smaller parts.")
_MIN_MAPPED_BYTES = 2**26


def read_numpy(path: Path) -> NamedArrays:
    """Read an NPY or NPZ file. An NPY file that is large for the free memory is mapped."""
    try:
        if not zipfile.is_zipfile(path):
            # A mapped file is read as it is needed, so it may be larger than memory.
            size = path.stat().st_size
            is_large = size > _MIN_MAPPED_BYTES and size > get_available_memory() / 2
            return dict(flatten_variable("array", np.load(path, "r" if is_large else None, allow_pickle=False)))
        with np.load(path, allow_pickle=False) as archive:
            require_memory(
                sum(entry.file_size for entry in archive.zip.infolist()), tr("Reading the file"), MEMORY_REMEDY
            )
            return dict(item for name in archive.files for item in flatten_variable(name, archive[name]))
    except ValueError as error:
        if "pickle" not in str(error) and "Python objects" not in str(error):
            raise
        raise InputError(
            "it holds pickled objects, which could run code and are never loaded. Save arrays of numbers, and "
            "labels with .astype(str).",
            code="pickled_objects",
        ) from None


def read_hdf5(path: Path) -> NamedArrays:
    """Read the data sets and the numeric attributes of an HDF5 file, named by their paths."""
    import h5py

    with h5py.File(path) as file:
        return dict(_iter_hdf5_arrays(file, "", set()))


def _iter_hdf5_arrays(item: Any, name: str, visited: set[Any]) -> Iterator[tuple[str, Array]]:
    import h5py

    if item.id in visited:  # hard links may form cycles
        return
    visited.add(item.id)
    prefix = f"{name}/" if name else ""
    if isinstance(item, h5py.Group):
        for key, member in iter_stored_members(item):
            yield from _iter_hdf5_arrays(member, prefix + key, visited)
    elif isinstance(item, h5py.Dataset) and item.size:
        require_memory(item.nbytes, tr("Reading the variable {name!r}", name=name), MEMORY_REMEDY)
        if item.dtype.names:
            for field in item.dtype.names:
                yield from flatten_variable(prefix + field, np.asarray(item[field]))
        elif h5py.check_string_dtype(item.dtype):
            yield name, np.array(item.asstr("utf-8", "replace")[()], dtype=str).ravel()
        elif item.dtype.kind in "biufc":
            yield name, np.asarray(item[()])
    for key in item.attrs:
        if item.attrs.get_id(key).dtype.kind in "iuf" and not key.startswith("_"):
            yield from flatten_variable(prefix + key, np.asarray(item.attrs[key]))


def iter_stored_members(group: Any) -> Iterator[tuple[str, Any]]:
    """Yield the members of an HDF5 group, without links and data sets that refer to other files."""
    import h5py

    for key in group:
        if isinstance(group.get(key, getlink=True), h5py.HardLink):
            member = group[key]
            if not isinstance(member, h5py.Dataset) or not (member.external or member.is_virtual):
                yield key, member


def flatten_variable(
    name: str, value: Any, read_object: Callable[[Any], Array] | None = None
) -> Iterator[tuple[str, Array]]:
    """Yield the arrays in `value`, which may be a sparse matrix, a structure, or an object for `read_object`."""
    if hasattr(value, "toarray"):
        require_memory(8 * prod(value.shape), tr("Expanding the sparse matrix {name!r}", name=name), MEMORY_REMEDY)
        value = value.toarray()
    if not isinstance(value, np.ndarray) or not value.size:
        return
    if read_object and "_ObjectMetadata" in (value.dtype.names or ()):
        yield name, read_object(value)
    elif value.dtype.names and value.size == 1 and value.dtype.hasobject:
        for field in value.dtype.names:
            yield from flatten_variable(f"{name}.{field}", value[field].item(), read_object)
    elif value.dtype.kind in "biufc":
        yield name, value
    elif value.dtype.kind in "US":
        yield name, value.ravel()
    elif value.dtype == object and all(np.asarray(cell).dtype.kind == "U" for cell in value.flat):
        yield name, np.array(["".join(np.ravel(cell)) for cell in value.flat])
