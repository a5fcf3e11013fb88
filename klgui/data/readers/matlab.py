"""The named arrays in MAT files of every version."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from klgui.data.readers.array_files import (
    MEMORY_REMEDY,
    UNREADABLE_VARIABLE,
    NamedArrays,
    flatten_variable,
    iter_stored_members,
)
from klgui.runtime.arrays import Array
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr

# Raised where a structure is loaded again for the classes of its integer fields; its complex fields are not used.
warnings.filterwarnings("ignore", category=np.exceptions.ComplexWarning, module=r"scipy\.io\.matlab")

_MAX_STRUCT_DEPTH = 4
_FLOAT_CLASSES = ("double", "single")
_INTEGER_CLASSES = ("logical", "int", "uint")
_TEXT_OBJECT_CLASSES = ("string", "categorical")
_MISSING_STRING_LENGTH = 2**64 - 1


def read_matlab(path: Path, use_metadata: bool = True) -> NamedArrays:
    """Read a MAT file of any version. Without `use_metadata`, doubles keep the integer dtype that stores them."""
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):  # version 7.3
        with h5py.File(path) as file:
            return dict(_iter_hdf5_variables(file, ""))
    declarations = []
    with suppress(TypeError):  # whosmat fails on objects such as strings and tables
        declarations = whosmat(path)
    byte_count = sum(8 * prod(shape) for _, shape, matlab_class in declarations if matlab_class != "sparse")
    require_memory(byte_count, tr("Reading the file"), MEMORY_REMEDY)
    variables = loadmat(path, spmatrix=False)
    read_cells = cache(partial(_read_subsystem_cells, variables))

    def read_object(value: Any) -> Array:
        return _decode_text_object(str(value["_Class"].item()), value["_ObjectMetadata"].item(), read_cells, np.asarray)

    arrays = _flatten_variables(variables, read_object)
    if use_metadata:
        _restore_float_classes(arrays, path, {name: matlab_class for name, _, matlab_class in declarations})
    return arrays


def _flatten_variables(variables: dict[str, Any], read_object: Callable[[Any], Array] | None = None) -> NamedArrays:
    names = [name for name in variables if not name.startswith("__")]
    return dict(item for name in names for item in flatten_variable(name, variables[name], read_object))


def _restore_float_classes(arrays: NamedArrays, path: Path, class_by_name: dict[str, str]) -> None:
    """Convert matrices of doubles that MATLAB stored as uint16 to save space, which would imply a 16-bit range.

    uint8 is kept: 0 to 255 is the usual range of images saved as doubles, and saved analyses hash those bytes.
    """
    from scipy.io import loadmat

    names = [name for name, values in arrays.items() if values.dtype.name == "uint16"]
    names = [name for name in names if arrays[name].size > max(arrays[name].shape)]
    # mat_dtype=True gives the class of a structure's field, but discards imaginary parts.
    roots = list({name.partition(".")[0] for name in names if name not in class_by_name})
    typed_variables = loadmat(path, mat_dtype=True, spmatrix=False, variable_names=roots) if roots else {}
    typed_arrays = _flatten_variables(typed_variables)
    for name in names:
        if class_by_name.get(name) in _FLOAT_CLASSES or typed_arrays.get(name, arrays[name]).dtype.kind == "f":
            arrays[name] = arrays[name].astype(np.float32)


def _read_subsystem_cells(variables: dict[str, Any]) -> Any:
    """Return the cells that hold the objects of a version 5 to 7 file. They are in a nested MAT file."""
    from scipy.io.matlab import loadmat, varmats_from_mat

    content = variables["__function_workspace__"].tobytes()
    _, first_variable = varmats_from_mat(io.BytesIO(b"MATLAB".ljust(124) + content[:4] + content[8:]))[0]
    subsystem = loadmat(first_variable, spmatrix=False)["__function_workspace__"]
    return subsystem["MCOS"].item()["_ObjectMetadata"].item().ravel()


def _decode_text_object(
    class_name: str, reference: Array, read_cells: Callable[[], Sequence[Any]], read_cell: Callable[[Any], Any]
) -> Array:
    """Return the text of a string or categorical array, or UNREADABLE_VARIABLE.

    The layout of objects is undocumented, so an unknown one must not prevent reading the other variables.
    """
    if class_name not in _TEXT_OBJECT_CLASSES:
        return UNREADABLE_VARIABLE
    with suppress(LookupError, OSError, TypeError, ValueError):
        cells = read_cells()
        indices = _find_property_cells(np.ravel(read_cell(cells[0])).tobytes(), int(np.ravel(reference)[-2]))
        if class_name == "string":
            return _decode_strings(np.ravel(read_cell(cells[indices["any"]])))
        categories = ["".join(np.ravel(name)) for name in np.ravel(read_cell(cells[indices["categoryNames"]]))]
        return np.array(["", *categories])[np.ravel(read_cell(cells[indices["codes"]]), "F")]
    return UNREADABLE_VARIABLE


def _find_property_cells(metadata: bytes, object_id: int) -> dict[str, int]:
    """Return the index in the subsystem's cell array of each property of an object."""
    words = np.frombuffer(metadata, "<u4", len(metadata) // 4).tolist()
    names = metadata[40 : words[2]].decode().split("\0")
    _, custom_start, objects_start, default_start = (offset // 4 for offset in words[2:6])
    custom_id, default_id = words[objects_start + 6 * object_id + 3 :][:2]
    # Each block is a count and that many (name, type, value) triples, padded to 8 bytes. Block 0 is empty.
    offset = custom_start if custom_id else default_start
    for _ in range(custom_id or default_id):
        offset += (3 * words[offset] + 2) // 2 * 2
    triples = np.reshape(words[offset + 1 : offset + 1 + 3 * words[offset]], (-1, 3)).tolist()
    return {names[name_number - 1]: value + 2 for name_number, value_type, value in triples if value_type == 1}


def _decode_strings(words: Array) -> Array:
    """Decode uint64 words: the version, the dimension count, the shape, each length, and UTF-16 text."""
    lengths_start = 2 + int(words[1])
    text_start = lengths_start + prod(words[2:lengths_start].tolist())
    lengths = words[lengths_start:text_start]
    stops = (2 * np.where(lengths == _MISSING_STRING_LENGTH, 0, lengths)).cumsum().tolist()
    text = words[text_start:].tobytes()
    return np.array([text[start:stop].decode("utf-16-le") for start, stop in zip([0, *stops], stops, strict=False)])


def _iter_hdf5_variables(group: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    for key, item in iter_stored_members(group):
        name = prefix + key
        if key.startswith("#") or item.attrs.get("MATLAB_empty"):
            continue
        if "MATLAB_sparse" in item.attrs:
            yield from flatten_variable(name, _read_hdf5_sparse(item))
        elif hasattr(item, "keys"):
            yield from _iter_hdf5_variables(item, name + ".") if name.count(".") < _MAX_STRUCT_DEPTH else ()
        elif (values := _read_hdf5_array(item)) is UNREADABLE_VARIABLE:
            yield name, UNREADABLE_VARIABLE
        else:
            yield from flatten_variable(name, values)


def _get_matlab_class(item: Any) -> str:
    return str(np.asarray(item.attrs.get("MATLAB_class", "double")).astype(str))


def _read_hdf5_array(item: Any) -> Array | None:
    """Read a numeric, character, cell, string or categorical array. MATLAB stores arrays transposed."""
    require_memory(item.nbytes, tr("Reading the variable {name!r}", name=item.name[1:]), MEMORY_REMEDY)
    matlab_class, file = _get_matlab_class(item), item.file
    if matlab_class == "char":
        return np.array(["".join(map(chr, row.ravel())) for row in item[()].T])
    if matlab_class == "cell":
        cells = [file[reference] for reference in item[()].T.ravel()]
        if all(_get_matlab_class(cell) == "char" for cell in cells):
            return np.array(["".join(map(chr, cell[()].ravel())).strip("\0") for cell in cells])
        return None
    if not matlab_class.startswith(_FLOAT_CLASSES + _INTEGER_CLASSES):
        return _decode_text_object(
            matlab_class,
            item[()],
            lambda: file["#subsystem#/MCOS"][()].ravel(),
            lambda reference: _read_hdf5_array(file[reference]),
        )
    values = np.asarray(item[()]).T
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _read_hdf5_sparse(group: Any) -> Any:
    from scipy.sparse import csc_array

    if "data" not in group or group["data"].dtype.names:
        return None
    shape = (int(group.attrs["MATLAB_sparse"]), len(group["jc"]) - 1)
    matrix = csc_array((group["data"][()], group["ir"][()], group["jc"][()]), shape)
    matrix.check_format()
    return matrix
