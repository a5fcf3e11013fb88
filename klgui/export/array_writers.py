"""Tables as NPZ and MAT: one variable for each block of columns."""

import re
import struct
import zipfile
from typing import BinaryIO

import numpy as np

from klgui.export.table import CHUNK_CELL_COUNT, ExportTable, make_text_array, reserve_unique_name
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import Progress

_MAX_MAT_BYTES = 2**31 - 2**10
# The data types and array classes of the MAT-file format, level 5.
_MI_INT8, _MI_INT32, _MI_UINT32, _MI_MATRIX, _MI_UTF16, _MI_UTF32 = 1, 5, 6, 14, 17, 18
_MX_CELL, _MX_CHAR = 1, 4
# Undecodable bytes in a file name become surrogates, which no encoding accepts.
_SURROGATES = re.compile("[\ud800-\udfff]")
# The first two are arguments of numpy.savez, with which a user may save the arrays again.
# The rest are MATLAB's keywords.
_RESERVED_NAMES = (
    "file allow_pickle about break case catch classdef continue else elseif end for function global if "
    "otherwise parfor persistent return spmd switch try while"
)


def write_npz(table: ExportTable, file: BinaryIO, progress: Progress) -> None:
    """Write `table` as an NPZ archive that loads without pickle. Only text, which is padded, is compressed."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in _build_variables(table).items():
            member = zipfile.ZipInfo(f"{name}.npy")
            if values.dtype == object:
                member.compress_type, member.compress_level = zipfile.ZIP_DEFLATED, 1
            array = _to_fixed_width(values, progress) if values.dtype == object else values
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


def write_mat(table: ExportTable, file: BinaryIO, progress: Progress) -> None:
    """Write `table` as a MATLAB version 5 file, with text as cell arrays."""
    from scipy.io import savemat

    savemat(file, {})  # writes the file header, which later calls omit
    for name, values in _build_variables(table).items():
        if values.dtype == object:
            _write_cell_array(name, values, file, progress)
        else:
            _check_mat_size(name, values.nbytes)
            savemat(file, {name: np.asfortranarray(values)}, oned_as="column")  # here, the reordering releases the GIL


def _check_mat_size(name: str, byte_count: int) -> None:
    if byte_count > _MAX_MAT_BYTES:
        raise InputError(
            "{name} takes {size:.1f} GiB, and a MAT variable holds 2. Export as .npz instead.",
            code="mat_variable_too_large",
            name=name,
            size=byte_count / 2**30,
        )


def _write_cell_array(name: str, cells: Array, file: BinaryIO, progress: Progress) -> None:
    """Write str objects as an (N, 1) cell array.

    SciPy writes UTF-8 with dimensions that count characters, which Octave takes for byte counts. Octave also
    replaces the non-ASCII text of a character matrix in any encoding, so each string is a row vector of its own.
    """
    chunks = [_pack_array_header(_MX_CELL, len(cells), 1, name)]
    for rows in make_slices(len(cells), CHUNK_CELL_COUNT):
        progress.check_cancelled()
        elements = {text: _pack_string(text) for text in set(cells[rows])}
        chunks.append(b"".join(map(elements.__getitem__, cells[rows])))
    byte_count = sum(map(len, chunks))
    _check_mat_size(name, byte_count)
    for chunk in (struct.pack("=II", _MI_MATRIX, byte_count), *chunks):
        file.write(chunk)


def _pack_string(text: str) -> bytes:
    """Pack a character row vector with one code unit for each character, so that all readers agree on its length."""
    text = _SURROGATES.sub("\ufffd", text)
    data_type, content = _MI_UTF16, text.encode("utf-16")[2:]  # in native byte order, without the mark
    if len(content) > 2 * len(text):
        data_type, content = _MI_UTF32, text.encode("utf-32")[4:]
    header = _pack_array_header(_MX_CHAR, min(len(text), 1), len(text), "")
    return _pack_element(_MI_MATRIX, header + _pack_element(data_type, content))


def _pack_array_header(array_class: int, row_count: int, column_count: int, name: str) -> bytes:
    flags_and_shape = struct.pack("=8I", _MI_UINT32, 8, array_class, 0, _MI_INT32, 8, row_count, column_count)
    return flags_and_shape + _pack_element(_MI_INT8, name.encode())


def _pack_element(data_type: int, content: bytes) -> bytes:
    return struct.pack("=II", data_type, len(content)) + content + bytes(-len(content) % 8)


def _build_variables(table: ExportTable) -> dict[str, Array]:
    used_names, variables, descriptions = set(_RESERVED_NAMES.split()), {}, []
    for block in table.blocks:
        name = reserve_unique_name(_make_identifier(block.name), used_names, "{}_{}")
        variables[name] = block.values
        descriptions.append(f"{name}: {block.description}")
        if block.column_names:
            variables[reserve_unique_name(f"{name}_columns", used_names, "{}_{}")] = make_text_array(block.column_names)
    return variables | {"about": make_text_array([*descriptions, *table.about_lines])}


def _make_identifier(name: str) -> str:
    """Convert `name` to a valid MATLAB identifier."""
    identifier = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48]
    return identifier if identifier[:1].isalpha() else f"column_{identifier}".rstrip("_")


def _to_fixed_width(cells: Array, progress: Progress) -> Array:
    """Convert str objects to a Unicode array, which needs no pickle."""
    chunks = make_slices(len(cells), CHUNK_CELL_COUNT)
    width = max([1, *(max(map(len, cells[chunk])) for chunk in chunks)])
    require_memory(4 * width * len(cells), tr("Padding the text to one width"), tr("Export as .csv instead."))
    values = np.empty(len(cells), dtype=f"U{width}")
    for chunk in chunks:
        progress.check_cancelled()
        values[chunk] = cells[chunk]
        code_points = values[chunk].view(np.uint32)
        code_points[(code_points >= 0xD800) & (code_points < 0xE000)] = 0xFFFD  # as for _SURROGATES
    return values
