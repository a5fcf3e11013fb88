"""Delimited text: CSV, TSV and columns aligned with spaces."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

import chardet
import numpy as np

from klgui.data.file_samples import AmbiguousInputError
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.tables.bounds import COMMENT_PREFIXES, TableBounds
from klgui.data.tables.number_parsing import NumberedRow, is_number_like, strip_cell
from klgui.data.tables.parsing import RawTable
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"]
_SEPARATORS = ("\t", ";", "|", ",", " ")
"""In order of preference."""
_MAX_HEAD_CHARACTERS = 2**18
_PROBE_BYTES = 2**23
_PROBE_LINE_COUNT = 30
_PROBE_LINE_LENGTH = 2000
_PROGRESS_INTERVAL = 1000
_CHUNK_CELL_COUNT = 50_000
_NUL_PADDING_PATTERN = re.compile(r'\0+(?=[\s,;|"]|$)')
_NON_ASCII_RUN_PATTERN = re.compile(rb"([A-Za-z]?)([\x80-\xff]+)([A-Za-z]?)")
_SPACED_CELL_PATTERN = re.compile(r'"([^"]*)"|(\S+)')
_SPACED_DECIMALS_PATTERN = re.compile(r"(?<!\S)[+-]?\d+,\d\S* +(?:[^\s,]+ +)*[+-]?\d+,\d[^\s,]*(?!\S)")
_NON_DECIMAL_COMMA_PATTERN = re.compile(r"(?<!\d),|,(?!\d)|,\d*[.,]")
_COMMA_DECIMAL_PATTERN = re.compile(r"([+-]?\d+)(?:,(\d+(?:[eE][+-]?\d+)?))?")


def detect_encoding(path: Path, options: LoadOptions) -> tuple[str, tuple[str, ...]]:
    """Return `options.encoding` or the detected encoding, and its ambiguities. The file must fit in memory."""
    require_memory(2 * path.stat().st_size, tr("Reading the file"), tr("Split it, or save its numbers as an NPY file."))
    if options.encoding:
        return options.encoding, ()
    with path.open("rb") as file:
        head = file.read(_PROBE_BYTES + 1)
    # Instruments pad text fields with NUL, whereas in UTF-16 it is every second byte.
    if b"\0" in head and 10 * head.replace(b"\0\0", b"").count(0) < len(head):
        head = head.replace(b"\0", b"")
    encoding = chardet.detect(head, max_bytes=_PROBE_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            "it is not text in a known encoding. Save it as UTF-8, or set {option}.",
            code="unknown_encoding",
            option="encoding",
        )
    if codecs.lookup(encoding).name != "cp1252" or not _has_double_byte_words(head):
        return encoding, ()
    ambiguity = tr(
        "The text was read as Chinese (GB18030). Set {option} to its encoding, such as cp1252, if it looks wrong.",
        code="encoding_inferred",
        option="encoding",
    )
    return "gb18030", (ambiguity,)


def _has_double_byte_words(head: bytes) -> bool:
    """Return whether the non-ASCII bytes are GB2312 pairs, not accents in Latin words.

    chardet's statistics cannot tell these apart from a few short labels.
    """
    runs = set() if head.isascii() else set(_NON_ASCII_RUN_PATTERN.findall(head[:_MAX_HEAD_CHARACTERS]))
    are_pairs = all(len(run) % 2 == 0 and min(run) >= 0xA1 and max(run) < 0xFF for _, run, _ in runs)
    return are_pairs and any(not (before and after) and not before.islower() for before, _, after in runs)


def read_delimited_text(path: Path, options: LoadOptions, progress: Progress) -> RawTable:
    """Detect the encoding and the separator, and return a table that reads its rows on demand."""
    encoding, ambiguities = detect_encoding(path, options)
    size = max(1, path.stat().st_size)

    def iter_lines() -> Iterator[str]:
        with path.open(encoding=encoding, newline="") as file:
            read_count = 0
            for count, line in enumerate(chain([file.readline().removeprefix("\ufeff")], file), 1):
                read_count += len(line)
                if not count % _PROGRESS_INTERVAL:
                    progress.report_progress(tr("Reading the table"), read_count / size)
                yield _NUL_PADDING_PATTERN.sub("", line) if "\0" in line else line

    separator = options.separator or _infer_separator(_read_head_lines(iter_lines(), options), path, options)
    return RawTable(
        lambda: _iter_rows(iter_lines(), separator),
        ParseInfo(separator=separator),
        ambiguities=ambiguities,
        fast_parser=lambda bounds, text_columns: _parse_regular_body(iter_lines(), separator, bounds, text_columns),
    )


def _parse_regular_body(
    lines: Iterator[str], separator: str, bounds: TableBounds, text_columns: list[int]
) -> tuple[FloatArray, Array] | None:
    """Return the numbers and the cells of `text_columns`, or None unless every line is a regular row."""
    # Each run of numeric columns is one field.
    edges = sorted({0, bounds.column_count, *text_columns, *(column + 1 for column in text_columns)})
    fields = [
        (str(start), object if start in text_columns else float, (stop - start,)) for start, stop in pairwise(edges)
    ]
    record = np.dtype(fields)
    delimiter = separator.strip(" ") or None
    numbers, texts, has_blank_line = [], [], False
    body_lines = islice(lines, bounds.first_data_line - 1, None)
    # In chunks, since the parser holds the GIL.
    while chunk := list(islice(body_lines, max(1, _CHUNK_CELL_COUNT // bounds.column_count))):
        follows_blank_line = has_blank_line
        while chunk and not chunk[-1].strip():
            del chunk[-1]
            has_blank_line = True
        if not chunk:
            continue
        try:
            rows = np.loadtxt(chunk, record, delimiter=delimiter, comments=None, quotechar='"', ndmin=1)
        except ValueError:
            return None
        if follows_blank_line or len(rows) != len(chunk):
            return None
        nan_column = np.full((len(rows), 1), np.nan)
        numbers.append(np.hstack([nan_column if start in text_columns else rows[str(start)] for start in edges[:-1]]))
        texts.append(np.hstack([nan_column[:, :0], *(rows[str(column)] for column in text_columns)]))
    return (np.concatenate(numbers), np.concatenate(texts)) if numbers else None


def _iter_rows(lines: Iterable[str], separator: str) -> Iterator[NumberedRow]:
    source = enumerate(lines, 1)
    for line_number, line in source:
        if separator == " ":
            yield (
                line_number,
                [quoted or unquoted for quoted, unquoted in _SPACED_CELL_PATTERN.findall(line)]
                if '"' in line
                else line.split(),
            )
        elif '"' not in line or line.startswith(COMMENT_PREFIXES):
            yield line_number, line.rstrip("\r\n").split(separator)
        else:
            yield line_number, _parse_quoted_record(line_number, line, source, separator)


def _parse_quoted_record(line_number: int, line: str, source: Iterator[tuple[int, str]], separator: str) -> list[str]:
    """Parse one record. A quoted cell may continue over the following lines."""

    def iter_lines() -> Iterator[str]:
        yield line
        yield from (following for _, following in source)
        raise csv.Error

    try:
        return next(csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        raise InputError(
            "a quotation mark on line {line} is never closed. Correct that line.",
            code="unclosed_quote",
            line=line_number,
        ) from None


def _read_head_lines(lines: Iterator[str], options: LoadOptions) -> list[str]:
    head: list[str] = []
    size = 0
    for line_number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(
                "line {line} holds a NUL character, so it is not plain text. Save it as CSV.",
                code="binary_file",
                line=line_number,
            )
        if line_number > (options.skip_rows or 0) and line.strip(" \t\r\n,;") and not line.startswith("# "):
            head.append(line[:_PROBE_LINE_LENGTH].rstrip("\r\n"))
            size += len(line)
        if len(head) > 10 * _PROBE_LINE_COUNT or (size > _MAX_HEAD_CHARACTERS and len(head) > 5):
            break
    return head


def _infer_separator(head: list[str], path: Path, options: LoadOptions) -> str:
    """Return the separator that best splits the later lines into numbers and into rows of one width."""
    probe_lines = head[len(head) // 2 :][-_PROBE_LINE_COUNT:]
    scores = {
        separator: _score_separator(probe_lines, separator) for separator in _SEPARATORS if separator != options.decimal
    }
    # Spaces also stand inside names, so they must do clearly better, and better still in a .csv.
    scores[" "] = scores[" "] * 0.8 - (0.5 if path.suffix.lower() in (".csv", ".tsv") else 0)
    best = max(scores, key=scores.__getitem__)
    if best == "," and (separator := _find_separator_around_commas(head, probe_lines)):
        return separator
    if (
        best == ","
        and options.decimal is None
        and all(map(_SPACED_DECIMALS_PATTERN.search, probe_lines[:-1] or probe_lines))
    ):
        return " "
    if best == "," and options.decimal is None and _has_decimal_commas(head):
        return ";"
    return best


def _find_separator_around_commas(head: list[str], probe_lines: list[str]) -> str | None:
    """Return a separator that gives rows of one width, in whose cells the commas are decimal marks or text.

    The comma scores higher on rows such as "7,5;red;b", whose only number it splits off.
    """
    for separator in ";\t|":
        counts = {line.count(separator) for line in probe_lines}
        if len(counts) > 1 or not (count := max(counts, default=0)):
            continue
        has_line_without_comma = any(line.count(separator) == count and "," not in line for line in head)
        if has_line_without_comma or not any(_NON_DECIMAL_COMMA_PATTERN.search(line) for line in probe_lines):
            return separator
    return None


def _score_separator(lines: list[str], separator: str) -> float:
    if separator != " " and not any(separator in line for line in lines):
        return 0
    quoted = re.compile(r'"[^"]*"')
    masked = [quoted.sub(lambda cell: "0" if is_number_like(cell[0][1:-1]) else "a", line) for line in lines]
    rows = [line.split(None if separator == " " else separator) for line in masked]
    rows = [cells for cells in rows if len(cells) > 1]
    if 2 * len(rows) <= len(lines):
        return 0
    # "1 2" passes for a number with its thousands apart, but it is better split.
    numeric_score = sum(
        sum(is_number_like(strip_cell(cell)) and "\t" not in cell for cell in row) / len(row) for row in rows
    )
    modal_width_count = Counter(map(len, rows)).most_common(1)[0][1]
    return (numeric_score + 0.2 * modal_width_count) / len(lines)


def _has_decimal_commas(head: list[str]) -> bool:
    """Return whether lines such as "3,14" are one column of decimals, and not two of integers."""
    if not head or not _COMMA_DECIMAL_PATTERN.fullmatch(head[-1].strip()):
        return False
    start = next(
        (index for index, line in enumerate(head) if _COMMA_DECIMAL_PATTERN.fullmatch(line.strip())), len(head)
    )
    matches = [line_match for line in head[start:] if (line_match := _COMMA_DECIMAL_PATTERN.fullmatch(line.strip()))]
    if not matches or len(matches) < len(head) - start or (start and "," in head[start - 1]):
        return False
    if any(match[1] == "-0" or not match[2] or re.match(r"0\d", match[2]) for match in matches):
        return True
    if len({match[1] for match in matches}) == len(matches):
        return False
    raise AmbiguousInputError(
        "{text!r} could be one decimal or two whole numbers. Set {option} to ',' or {option_separator} to ','.",
        code="ambiguous_comma",
        text=matches[0][0],
        option="decimal",
        option_separator="separator",
    )
