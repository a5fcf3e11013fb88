"""JCAMP-DX spectra: XYDATA in every compression, XYPOINTS, peak tables, NTUPLES pages and compound files.

The jcamp package decodes a DIF value before a SQZ value incorrectly, and nmrglue reads NMR data only.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import isclose, nan
from pathlib import Path

import numpy as np

from klgui.data.file_samples import FileSamples
from klgui.data.labels import make_unique_names
from klgui.data.options import LoadOptions
from klgui.data.readers.vendors.blocks import find_largest_group, require_equal_layouts, select_blocks
from klgui.data.readers.vendors.errors import TruncatedFileError, require_read_memory
from klgui.data.readers.vendors.spectra import WAVENUMBER_UNIT, build_spectra
from klgui.runtime.arrays import FloatArray
from klgui.runtime.errors import InputError

_TABLE_LABELS = ("XYDATA", "XYPOINTS", "PEAKTABLE", "DATATABLE")
_UNITS = {"1/CM": WAVENUMBER_UNIT, "CM-1": WAVENUMBER_UNIT, "NANOMETERS": "nm", "MICROMETERS": "µm", "HZ": "Hz"}
_UNITS |= {"SECONDS": "s", "MINUTES": "min", "ARBITRARY UNITS": ""}
# Each compressed form replaces a number's sign and first digit with one character.
_SQZ_DIGITS = dict(zip("@ABCDEFGHIabcdefghi", map(str, [*range(10), *range(-1, -10, -1)]), strict=True))
_DIF_DIGITS = dict(zip("%JKLMNOPQRjklmnopqr", _SQZ_DIGITS.values(), strict=True))
_DUP_DIGITS = dict(zip("STUVWXYZs", "123456789", strict=True))
_COMPRESSED_CHARACTER_PATTERN = re.compile(r"[@%A-DF-Za-df-s]")
_PLAIN_TOKEN_PATTERN = re.compile(r"[+-]?[\d.]+(?:[eE][+-]?\d+)?|[^\s,;]")
_COMPRESSED_TOKEN_PATTERN = re.compile(r"[+-]?[\d.]+(?:[eE][+-]\d\d)?|[@%A-Za-s][\d.]*|[^\s,;]")
_TABLE_FORM_PATTERN = re.compile(r"\((\w)\+\+\((\w)\.\.\2\)\)|\((\w)(\w)(\w*)\.\.\w+\)")


@dataclass
class _Table:
    """A data table, with the header fields that precede it in its block."""

    fields: dict[str, str]
    label: str
    form: str
    line_number: int
    lines: list[tuple[int, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _Spectrum:
    name: str
    axis: FloatArray
    values: FloatArray
    unit: str
    value_unit: str
    quantity: tuple[str, ...]
    is_peak_table: bool


def read_jcamp(path: Path, options: LoadOptions) -> FileSamples:
    """Read the spectra of the most frequent quantity and axis as samples. `variable` selects others by title."""
    require_read_memory(20 * path.stat().st_size)
    text = path.read_text("utf-8-sig", errors="replace")
    decoded = [_decode_table(table) for table in _iter_tables(text)]
    if not decoded:
        raise InputError("this JCAMP-DX file holds no spectrum.", code="no_signal")
    spectra = dict(zip(make_unique_names(spectrum.name for spectrum in decoded), decoded, strict=True))
    candidates = {name: spectrum for name, spectrum in spectra.items() if not spectrum.is_peak_table} or spectra
    default_names = find_largest_group(
        {name: (item.quantity, item.axis.tobytes()) for name, item in candidates.items()}
    )
    selection = select_blocks(list(spectra), default_names, options.variable if len(spectra) > 1 else None)
    require_equal_layouts({name: spectrum.quantity for name, spectrum in spectra.items()}, selection.names)
    selected = [spectra[name] for name in selection.names]
    axes, values = [item.axis for item in selected], [item.values for item in selected]
    return selection.annotate_samples(build_spectra(axes, values, selected[0].unit, selected[0].value_unit))


def _iter_tables(text: str) -> Iterator[_Table]:
    """Yield the tables of every block, once each is complete."""
    open_blocks: list[dict[str, str]] = []
    table, label = None, ""
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.partition("$$")[0].strip(" \t\x1a\0")
        if not line.startswith("##"):
            if table and line:
                table.lines.append((line_number, line))
            elif open_blocks:
                open_blocks[-1][label] = f"{open_blocks[-1].get(label, '')} {line}".strip() if label[:1] != "$" else ""
            continue
        if table:
            yield table
        raw_label, _, value = line[2:].partition("=")
        table, label = None, re.sub(r"[\s/_-]", "", raw_label).upper()
        if label == "END":
            del open_blocks[-1:]
            continue
        if not open_blocks or (label == "TITLE" and label in open_blocks[-1]):
            open_blocks.append({})
        open_blocks[-1][label] = value.strip()
        if label in _TABLE_LABELS:
            table = _Table(dict(open_blocks[-1]), label, value.replace(" ", "").upper(), line_number)
    if open_blocks:
        raise TruncatedFileError


def _decode_table(table: _Table) -> _Spectrum:
    if not (form := _TABLE_FORM_PATTERN.match(table.form)):
        raise ValueError(f"line {table.line_number}: unknown table form {table.form}")
    x_symbol, y_symbol = form[1] or form[3], form[2] or form[4]
    fields = table.fields | (_get_ntuples_fields(table.fields, x_symbol, y_symbol) if "SYMBOL" in table.fields else {})

    def get_number(label: str, default: float | None = None) -> float:
        try:
            return float(fields.get(label, "").replace(",", ".") or default)  # type: ignore[arg-type]
        except TypeError, ValueError:
            raise ValueError(f"line {table.line_number}: ##{label} is missing or is not a number") from None

    axis: FloatArray
    if form[1]:
        point_count = int(get_number("NPOINTS"))
        require_read_memory(48 * point_count)
        values = np.array(_decode_ordinates(table.lines, point_count))
        axis = np.linspace(get_number("FIRSTX"), get_number("LASTX"), len(values))
    else:
        axis, values = _decode_points(table.lines, 2 + len(form[5]))
        axis, point_count = axis * get_number("XFACTOR", 1), int(get_number("NPOINTS", len(values)))
    if len(values) != point_count:
        raise InputError(
            "the JCAMP-DX table at line {line} has {count:,} values, and declares {expected_count:,}. Export it again.",
            code="point_count_mismatch",
            line=table.line_number,
            count=len(values),
            expected_count=point_count,
        )
    x_unit, y_unit = fields.get("XUNITS", ""), fields.get("YUNITS", "")
    name = " ".join(filter(None, (fields.get(label) for label in ("TITLE", "YNAME", "PAGE")))) or "spectrum"
    quantity = (fields.get("DATATYPE", "").upper(), x_unit.upper(), y_unit.upper(), y_symbol)
    unit = _UNITS.get(x_unit.upper(), x_unit.lower())
    is_peak_table = table.label == "PEAKTABLE" or table.form.endswith("PEAKS")
    return _Spectrum(name, axis, values * get_number("YFACTOR", 1), unit, y_unit.lower(), quantity, is_peak_table)


def _get_ntuples_fields(fields: dict[str, str], x_symbol: str, y_symbol: str) -> dict[str, str]:
    """Translate the attribute lists of NTUPLES, which have an item for each symbol, to the labels of XYDATA."""
    symbols = fields["SYMBOL"].replace(" ", "").upper().split(",")

    def get_item(label: str, symbol: str) -> str:
        return dict(zip(symbols, fields.get(label, "").split(","), strict=False)).get(symbol, "").strip()

    items = {"FIRSTX": get_item("FIRST", x_symbol), "LASTX": get_item("LAST", x_symbol)}
    items |= {"NPOINTS": fields.get("NPOINTS") or get_item("VARDIM", x_symbol), "YNAME": get_item("VARNAME", y_symbol)}
    for prefix, symbol in (("X", x_symbol), ("Y", y_symbol)):
        items |= {f"{prefix}FACTOR": get_item("FACTOR", symbol), f"{prefix}UNITS": get_item("UNITS", symbol)}
    return {label: value for label, value in items.items() if value}


def _parse_number(token: str, line_number: int) -> float:
    try:
        return nan if token == "?" else float(token)
    except ValueError:
        raise InputError(
            "line {line} of this JCAMP-DX file holds {text!r}, which is not a number.",
            code="invalid_number",
            line=line_number,
            text=token,
        ) from None


def _decode_points(lines: list[tuple[int, str]], item_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the first two of the `item_count` items of every point."""
    tokens = [(token, number) for number, line in lines for token in re.findall(r"[^\s,;()]+", line)]
    x, y = (np.array([_parse_number(*token) for token in tokens[start::item_count]]) for start in (0, 1))
    if len(x) != len(y):
        raise ValueError(f"line {lines[-1][0]}: an x value has no y value")
    return x, y


def _decode_ordinates(lines: list[tuple[int, str]], point_count: int) -> list[float]:
    """Decode (X++(Y..Y)) lines in the AFFN, PAC, SQZ, DIF and DUP forms."""
    # "E" and "e" are exponent markers in plain tables, and the digit 5 in compressed ones.
    is_compressed = any(_COMPRESSED_CHARACTER_PATTERN.search(line) for _, line in lines) or not any(
        re.search(r"[\d.?][\s,;+-]", line) for _, line in lines
    )
    token_pattern = _COMPRESSED_TOKEN_PATTERN if is_compressed else _PLAIN_TOKEN_PATTERN
    values: list[float] = []
    has_check_value = False
    for line_number, line in lines:
        row: list[float] = []
        difference = None
        for token in token_pattern.findall(line)[1:]:
            first, rest = token[0], token[1:]
            if first in _DUP_DIGITS and row:
                repeat_count = min(int(_parse_number(_DUP_DIGITS[first] + rest, line_number)) - 1, point_count)
                row += [row[-1] + (difference or 0) * step for step in range(1, repeat_count + 1)]
            elif first in _DIF_DIGITS and row:
                difference = _parse_number(_DIF_DIGITS[first] + rest, line_number)
                row.append(row[-1] + difference)
            else:
                difference = None
                digit = _SQZ_DIGITS.get(first, first) if is_compressed else first
                row.append(_parse_number(digit + rest, line_number))
            if len(values) + len(row) > 2 * point_count + 2:
                return values + row
        # After a line that ends in DIF form, the next line starts with the same ordinate again.
        if has_check_value and row:
            is_terminator = row == [0] and len(values) == point_count  # some writers end the table with 0
            if not isclose(row.pop(0), values[-1], abs_tol=1e-6) and not is_terminator:
                raise InputError(
                    "line {line} of this JCAMP-DX file does not start with the last value of the line before, "
                    "so its compressed data are damaged. Export it again.",
                    code="check_value_mismatch",
                    line=line_number,
                )
        values += row
        has_check_value = difference is not None
    return values
