"""Parses a table's cells as numbers, and keeps their text accessible."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, islice, product, zip_longest

import numpy as np

from klgui.data.dataset import make_column_names
from klgui.data.labels import format_value, make_unique_names
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.tables.bounds import (
    TableBounds,
    check_column_count,
    count_used_columns,
    detect_table_bounds,
    read_head_rows,
)
from klgui.data.tables.data_rows import is_fast_path_column, iter_data_rows
from klgui.data.tables.formula_escaping import unescape_formula
from klgui.data.tables.header_rows import HeaderDetails
from klgui.data.tables.number_parsing import (
    NUMBER_WITH_UNIT_PATTERN,
    NumberedRow,
    infer_decimal_separator,
    is_missing,
    is_number_like,
    parse_cells,
    parse_number,
    strip_cell,
)
from klgui.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import Progress

PREVIEW_ROW_COUNT = 12
PREVIEW_COLUMN_COUNT = 5000
_CHUNK_CELL_COUNT = 50_000
_EDGE_COLUMN_COUNT = 16
_SHORT_ROWS_AMBIGUITY = tr(
    "Some rows are shorter than the header. Their last cells were taken to be empty.", code="short_rows"
)


@dataclass(frozen=True)
class RawTable:
    """A table as its format gives it."""

    iter_rows: Callable[[], Iterator[NumberedRow]]
    """Starts again at each call."""
    parse_info: ParseInfo = field(default_factory=ParseInfo)
    bounds: TableBounds | None = None
    """Given by formats that declare their columns."""
    declared_categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    ambiguities: tuple[str, ...] = ()
    fast_parser: Callable[[TableBounds, list[int]], tuple[FloatArray, Array] | None] | None = None
    """A fast path for clean files: the body's numbers, and the cells of the given columns, which may be text."""


@dataclass(frozen=True)
class ParsedTable:
    """The body of a table, as arrays of shape (rows, columns)."""

    column_names: tuple[str, ...]
    header_cells: tuple[str, ...]
    """The header's own cells; empty where it has none."""
    values: FloatArray
    """NaN where a cell is missing or holds text."""
    text_mask: BoolArray
    """The cells that hold text."""
    line_numbers: IntArray
    read_column_texts: Callable[[Sequence[int]], list[Array]]
    """The cells of some columns as they were written. Columns that are not cached take one pass over the file."""
    parse_info: ParseInfo
    declared_categories: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    skipped: tuple[tuple[str, str], ...] = ()
    ambiguities: tuple[str, ...] = ()
    header_details: HeaderDetails = field(default_factory=HeaderDetails)
    iter_rows: Callable[[], Iterable[NumberedRow]] = tuple
    """Every row of the file, also those outside the body."""

    def get_column_text(self, column: int) -> Array:
        """Return a column's cells as they were written."""
        return self.read_column_texts([column])[0]

    def select_rows(self, rows: IntArray) -> ParsedTable:
        """Return a table of the given rows."""
        return replace(
            self,
            values=self.values[rows],
            text_mask=self.text_mask[rows],
            line_numbers=self.line_numbers[rows],
            read_column_texts=lambda columns: [cells[rows] for cells in self.read_column_texts(columns)],
        )

    @cached_property
    def text_column_mask(self) -> BoolArray:
        """The columns that hold any text."""
        return np.asarray(self.text_mask.any(axis=0))

    @classmethod
    def from_array(cls, values: Array, parse_info: ParseInfo) -> ParsedTable:
        """Wrap a numeric matrix as a table without a header."""

        def read_column_texts(columns: Sequence[int]) -> list[Array]:
            return [np.array([format_value(value) for value in values[:, column]], dtype=object) for column in columns]

        names = make_column_names(values.shape[1])
        preview = values[:PREVIEW_ROW_COUNT, :PREVIEW_COLUMN_COUNT].tolist()
        preview_rows = tuple(tuple(f"{value:.6g}" for value in row) for row in preview)
        parse_info = replace(parse_info, columns=names, preview_rows=preview_rows)
        text_mask = np.broadcast_to(False, values.shape)
        return cls(
            names, ("",) * len(names), values, text_mask, np.arange(1, len(values) + 1), read_column_texts, parse_info
        )

    @classmethod
    def from_columns(cls, cells_by_name: Mapping[str, Sequence[str]], decimal: str) -> ParsedTable:
        """Parse columns of stripped cells as a table with a header."""
        names, cells = tuple(cells_by_name), np.array(list(cells_by_name.values()), dtype=object).T
        values, text_mask = parse_cells(cells, decimal)
        line_numbers, parse_info = np.arange(1, len(cells) + 1), ParseInfo(names, header=True)
        return cls(names, names, values, text_mask, line_numbers, lambda columns: list(cells.T[[*columns]]), parse_info)


def parse_table(raw_table: RawTable, options: LoadOptions, progress: Progress) -> ParsedTable:
    """Locate the table in `raw_table`, and convert its body to numbers."""
    bounds = raw_table.bounds or _detect_bounds(raw_table, options)
    if bounds.is_ragged and bounds.header_cells is None:
        widths = (count_used_columns(row) for line, row in raw_table.iter_rows() if line >= bounds.first_data_line)
        bounds = replace(bounds, column_count=max(widths))
    check_column_count(bounds.column_count)
    body = _TableBodyParser(raw_table, bounds, options.decimal or raw_table.parse_info.decimal, progress)
    # Spreadsheets pad a table with columns that have neither a name nor a value.
    headings = [" ".join(body.clean_cell(name).split()) for name in bounds.header_cells or [""] * bounds.column_count]
    is_empty = np.asarray(np.isnan(body.values).all(axis=0) & ~body.text_mask.any(axis=0))
    columns = [
        index for index, name in enumerate(headings) if name or not is_empty[index] or body.has_missing_markers(index)
    ]
    if not columns:
        raise InputError("it holds no values. Check that it is the right file.", code="no_values")
    selection = slice(None) if len(columns) == bounds.column_count else columns
    header_cells = tuple(headings[index] for index in columns)
    names = tuple(
        make_unique_names(
            cell or default for cell, default in zip(header_cells, make_column_names(len(columns)), strict=True)
        )
    )
    preview_rows = tuple(
        tuple(strip_cell(row[index]) for index in columns[:PREVIEW_COLUMN_COUNT]) for row in body.preview_rows
    )
    parse_info = replace(
        raw_table.parse_info,
        columns=names,
        preview_rows=preview_rows,
        header=bounds.header_cells is not None,
        decimal=body.decimal,
        skip_rows=bounds.first_line - 1,
    )
    return ParsedTable(
        names,
        header_cells,
        body.values[:, selection],
        body.text_mask[:, selection],
        body.line_numbers,
        lambda indices: body.read_column_texts([columns[index] for index in indices]),
        parse_info,
        raw_table.declared_categories,
        tuple(body.skipped),
        (*raw_table.ambiguities, *[_SHORT_ROWS_AMBIGUITY] * bounds.omits_trailing_cells),
        bounds.header_details.select_columns(columns),
        raw_table.iter_rows,
    )


def _detect_bounds(raw_table: RawTable, options: LoadOptions) -> TableBounds:
    bounds = detect_table_bounds(read_head_rows(raw_table.iter_rows(), options.skip_rows), options)
    # Between spaces, an empty cell leaves no trace of where it was.
    return replace(bounds, omits_trailing_cells=False) if raw_table.parse_info.separator == " " else bounds


def transpose_table(raw_table: RawTable, options: LoadOptions) -> RawTable:
    """Transpose a table whose samples are its columns. Line numbers then count columns."""
    first_line = _detect_bounds(raw_table, options).first_line
    rows = [
        row for _, row in dropwhile(lambda row: row[0] < first_line, raw_table.iter_rows()) if count_used_columns(row)
    ]
    columns = [list(column) for column in zip_longest(*rows, fillvalue="")]
    return RawTable(lambda: enumerate(columns, 1), raw_table.parse_info, ambiguities=raw_table.ambiguities)


class _TableBodyParser:
    """Converts the data rows in chunks, so that a large file's text is never all in memory."""

    def __init__(self, raw_table: RawTable, bounds: TableBounds, decimal: str | None, progress: Progress) -> None:
        self._raw_table, self._bounds, self._progress = raw_table, bounds, progress
        self.skipped: list[tuple[str, str]] = []
        self.preview_rows = [
            row for _, row in islice(iter_data_rows(raw_table.iter_rows(), bounds, []), PREVIEW_ROW_COUNT)
        ]
        if not self.preview_rows:
            raise InputError("it holds no rows of data. Check that it is the right file.", code="no_data_rows")
        self._texts: dict[int, Array] = {}
        separator = raw_table.parse_info.separator
        # With semicolons, a point may mark thousands.
        if (decimal == "." or (decimal is None and separator != ";")) and self._try_fast_path():
            self.decimal = "."
        else:
            self.decimal = decimal or infer_decimal_separator(
                iter_data_rows(raw_table.iter_rows(), bounds, []), separator
            )
            self._parse_body(self.decimal)
        for column in np.flatnonzero(self.text_mask.any(axis=0)).tolist():
            self._reparse_column(column, self.decimal)
        self.values[np.isinf(self.values)] = np.nan

    def _try_fast_path(self) -> bool:
        """Parse the body with the format's fast path. Return False if that could differ from parsing each row."""
        head_cells = np.array(self.preview_rows, dtype=object)
        if not self._raw_table.fast_parser or any(
            "," in cell and is_number_like(strip_cell(cell)) for cell in head_cells.flat
        ):
            return False
        columns = _predict_text_columns(*parse_cells(head_cells, "."))
        is_faster = len(columns) < min(self._bounds.column_count, 2 * _EDGE_COLUMN_COUNT)
        if not is_faster or not (parsed := self._raw_table.fast_parser(self._bounds, columns)):
            return False
        numbers, cells = parsed
        texts = {column: self._concatenate_cells([cells[:, index]]) for index, column in enumerate(columns)}
        if not all(is_fast_path_column(column, texts[column]) for column in columns):
            return False
        self.values, self.text_mask, self._texts = numbers, np.zeros(numbers.shape, dtype=bool), texts
        for column, rows in product(columns, make_slices(len(numbers), _CHUNK_CELL_COUNT)):
            numbers[rows, column], self.text_mask[rows, column] = parse_cells(texts[column][rows], ".")
        self.line_numbers = self._bounds.first_data_line + np.arange(len(numbers))
        return True

    def _iter_chunks(self, skipped: list[tuple[str, str]]) -> Iterator[tuple[IntArray, Array]]:
        rows = iter_data_rows(self._raw_table.iter_rows(), self._bounds, skipped)
        while chunk := list(islice(rows, max(PREVIEW_ROW_COUNT, _CHUNK_CELL_COUNT // self._bounds.column_count))):
            self._progress.check_cancelled()
            yield np.array([line for line, _ in chunk]), np.array([row for _, row in chunk], dtype=object)

    def _parse_body(self, decimal: str) -> None:
        parsed_chunks: list[tuple[IntArray, FloatArray, BoolArray]] = []
        texts: dict[int, list[Array]] = {}
        for lines, cells in self._iter_chunks(self.skipped):
            numbers, text_mask = parse_cells(cells, decimal)
            if not parsed_chunks:
                texts = {column: [] for column in _predict_text_columns(numbers, text_mask)}
            parsed_chunks.append((lines, numbers, text_mask))
            for column, chunks in texts.items():
                chunks.append(cells[:, column].copy())
        self.line_numbers, self.values, self.text_mask = (
            np.concatenate(arrays) for arrays in zip(*parsed_chunks, strict=True)
        )
        self._texts = {column: self._concatenate_cells(chunks) for column, chunks in texts.items()}

    def read_column_texts(self, columns: Sequence[int]) -> list[Array]:
        if set(columns) - self._texts.keys():
            # One more pass serves every column that holds text.
            unread = sorted({*columns, *np.flatnonzero(self.text_mask.any(axis=0)).tolist()} - self._texts.keys())
            chunks = [cells[:, unread] for _, cells in self._iter_chunks([])]
            for index, column in enumerate(unread):
                self._texts[column] = self._concatenate_cells([chunk[:, index] for chunk in chunks])
        return [self._texts[column] for column in columns]

    def clean_cell(self, cell: str) -> str:
        """Strip a cell and, in delimited text, remove the apostrophe that escapes a formula."""
        cell = strip_cell(cell)
        return unescape_formula(cell).strip() if cell[:1] == "'" and self._raw_table.parse_info.separator else cell

    def _concatenate_cells(self, chunks: list[Array]) -> Array:
        cells = np.concatenate(chunks).tolist()
        text_by_cell = {cell: self.clean_cell(cell) for cell in set(cells) if not cell.isalnum()}
        return np.array([text_by_cell.get(cell, cell) for cell in cells], dtype=object)

    def has_missing_markers(self, column: int) -> bool:
        """Return whether a column without values has markers such as "NA", and so is not padding."""
        return any(strip_cell(row[column]) for row in self.preview_rows)

    def _reparse_column(self, column: int, decimal: str) -> None:
        """Parse a column again if it has the other decimal mark, or one unit after every number."""
        [cells] = self.read_column_texts([column])
        first_text = cells[self.text_mask[:, column].argmax()]
        if unit := NUMBER_WITH_UNIT_PATTERN.fullmatch(first_text):
            present_cells = [cell for cell in cells if not is_missing(cell)]
            # "24h" and "48h" are names of classes, where "2.5h" and "24 h" are measurements.
            is_measurement = unit[2] or any(decimal in cell for cell in present_cells)
            if not is_measurement or not all(cell.endswith(unit[3]) for cell in present_cells):
                return
            cells = np.array([cell.removesuffix(unit[3]) for cell in cells], dtype=object)
        else:
            decimal = ",."[decimal == ","]
            if parse_number(first_text, decimal) is None:
                return
            # Spreadsheets mix the marks when some numbers are stored as text.
            if self._raw_table.parse_info.sheet:
                cells = np.where(self.text_mask[:, column], cells, [cell.replace(".", decimal) for cell in cells])
        numbers, text_mask = parse_cells(cells, decimal)
        has_value = ~np.isnan(self.values[:, column])
        if not text_mask.any() and (numbers[has_value] == self.values[has_value, column]).all():
            self.values[:, column], self.text_mask[:, column] = numbers, False


def _predict_text_columns(numbers: FloatArray, text_mask: BoolArray) -> list[int]:
    """Return the columns whose text will be needed: text, and integers near the edges, which may be labels."""
    integers = np.flatnonzero(~(np.nan_to_num(numbers, posinf=0, neginf=0) % 1).any(axis=0)).tolist()
    edges = integers[: _EDGE_COLUMN_COUNT // 2] + integers[-_EDGE_COLUMN_COUNT // 2 :] if numbers.shape[1] > 2 else []
    return sorted({*edges, *np.flatnonzero(text_mask.any(axis=0)).tolist()})
