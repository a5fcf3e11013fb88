"""Proposes the layouts in which a table can hold its samples, and scores each from the cells.

A score is a sum of evidence. Rows are the default, so another layout needs one strong piece of evidence to
win, and two to win without an ambiguity.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from klgui.data.hints import ReadHints
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.tables import axes
from klgui.data.tables.axis_columns import (
    find_spectral_axis,
    get_axis_heading,
    get_row_keys,
    split_at_restarts,
    split_by_key,
)
from klgui.data.tables.column_roles import LABEL_NAME_PATTERNS, ColumnRoleResolver, split_name_words
from klgui.data.tables.column_text import find_column_index
from klgui.data.tables.kind_inference import (
    MIN_SIGNAL_LENGTH,
    compute_median_autocorrelation,
    is_evenly_spaced,
    is_monotonic,
    parse_header_axis,
)
from klgui.data.tables.parsing import ParsedTable
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr

_ROWS_SCORE = 0.5
_BASE_SCORE = 0.3
_STRONG_EVIDENCE = 0.35
_WEAK_EVIDENCE = 0.15
_AMBIGUITY_MARGIN = 0.175
_MIN_SMOOTH_AUTOCORRELATION = 0.8
_MIN_AXIS_LENGTH = 16
_MAX_BLOCK_COLUMN_COUNT = 24
_MAX_CLASS_COUNT = 20
_PROBE_COUNT = 50


class LayoutKind(StrEnum):
    """Where a table holds one sample. The values are those of the option `samples_in`."""

    ROWS = "rows"
    COLUMNS = "columns"
    PAIRS = "pairs"
    """Each signal has its own axis column, followed by its values."""
    BLOCKS = "blocks"
    """Each signal is a set of rows over which the axis runs once: stacked blocks, or the long format."""


_DESCRIPTION_BY_KIND = {
    LayoutKind.ROWS: tr("one sample in each row"),
    LayoutKind.COLUMNS: tr("one signal in each column"),
    LayoutKind.PAIRS: tr("an axis column and a value column for each signal"),
    LayoutKind.BLOCKS: tr("one signal in each block of rows"),
}


@dataclass(frozen=True)
class Layout:
    """One reading of a whole table."""

    kind: LayoutKind
    score: float
    axis_columns: Sequence[int] = ()
    value_columns: Sequence[int] = ()
    row_blocks: Sequence[IntArray] = ()
    """The rows of each signal, for BLOCKS."""
    ambiguities: tuple[str, ...] = ()


def select_layout(
    table: ParsedTable, options: LoadOptions, hints: ReadHints | None = None, *, is_recording: bool = False
) -> Layout:
    """Return the layout that `options.samples_in` names, or else the one with the highest score.

    Parameters
    ----------
    table : ParsedTable
    options : LoadOptions
    hints : ReadHints, optional
        The layout of the reference data counts as strong evidence.
    is_recording : bool
        The file is known to hold signals, so its rows are not proposed as samples.

    Returns
    -------
    Layout
        With an ambiguity that names the second layout if their scores are close.
    """
    requested = options.samples_in
    cannot_be_signals = options.kind not in (None, DataKind.SIGNALS) or table.declared_categories
    if not is_recording and (requested == LayoutKind.ROWS or (cannot_be_signals and not requested)):
        return Layout(LayoutKind.ROWS, _ROWS_SCORE)
    proposer = _LayoutProposer(table, options, is_forced=is_recording or bool(requested))
    repeated_axis_layouts = [proposer.propose_pairs(), proposer.propose_blocks()]
    if is_recording and not requested and not any(repeated_axis_layouts):  # there is nothing to compare with
        axis_column, value_columns = proposer.split_axis_columns()
        return Layout(LayoutKind.COLUMNS, _BASE_SCORE, [] if axis_column is None else [axis_column], value_columns)
    hinted = hints.parse_info.samples_in if hints else None
    layouts = [
        replace(layout, score=layout.score + _STRONG_EVIDENCE * (layout.kind == hinted))
        for layout in (proposer.propose_rows(), proposer.propose_columns(), *repeated_axis_layouts)
        if layout and requested in (None, layout.kind)
    ]
    if not layouts:
        raise InputError(
            "it has no repeated axis, which {option}={value} needs. Leave {option} unset.",
            code="layout_not_found",
            option="samples_in",
            value=requested,
        )
    best, *others = sorted(layouts, key=lambda layout: -layout.score)
    if not others or best.score - others[0].score >= _AMBIGUITY_MARGIN:
        return best
    ambiguity = tr(
        "The table was read with {layout}, but it could have {other}. Set {option} to {value!r} if so.",
        code="layout_ambiguous",
        layout=_DESCRIPTION_BY_KIND[best.kind],
        other=_DESCRIPTION_BY_KIND[others[0].kind],
        option="samples_in",
        value=others[0].kind.value,
    )
    return replace(best, ambiguities=(ambiguity,))


def _score_axis(axis: FloatArray, heading: str) -> float:
    """Score the evidence that monotonic values are an axis, rather than ids or a sorted measurement."""
    is_named = axes.is_axis_heading(heading)
    is_neutral = is_named or axes.COORDINATE_HEADING_PATTERN.fullmatch(heading)
    if axes.is_consecutive(axis):
        spacing_score = _WEAK_EVIDENCE if is_neutral and not axes.is_numbering(axis) else 0
    elif axes.is_regular(axis):
        spacing_score = _STRONG_EVIDENCE if is_neutral else _WEAK_EVIDENCE
    else:
        spacing_score = 0 if is_neutral else -_STRONG_EVIDENCE
    return _STRONG_EVIDENCE * is_named + spacing_score


def _score_smoothness(signals: Sequence[FloatArray]) -> float:
    """Score the evidence that the order of the values matters."""
    is_smooth = [compute_median_autocorrelation(signal[None]) > _MIN_SMOOTH_AUTOCORRELATION for signal in signals]
    return _STRONG_EVIDENCE * all(is_smooth) or _WEAK_EVIDENCE * (2 * sum(is_smooth) > len(is_smooth))


def _have_similar_ranges(first: FloatArray, second: FloatArray) -> bool:
    overlap = min(first.max(), second.max()) - max(first.min(), second.min())
    return bool(2 * overlap > max(np.ptp(first), np.ptp(second)))


class _LayoutProposer:
    """Each `propose_` method returns a scored layout, or None if the cells contradict it."""

    def __init__(self, table: ParsedTable, options: LoadOptions, is_forced: bool) -> None:
        self._table, self._options = table, options
        self._values = table.values
        self._row_count, column_count = table.values.shape
        self._min_length = 2 if options.samples_in else _MIN_AXIS_LENGTH
        ignored = {find_column_index(table.column_names, name, "ignored_columns") for name in options.ignored_columns}
        # Some oscilloscopes write their settings to the left of the first rows.
        start = 0
        if self._row_count > 2 * _PROBE_COUNT:
            tail = slice(_PROBE_COUNT, 2 * _PROBE_COUNT)
            start = int((~np.isnan(table.values[tail]) | table.text_mask[tail]).any(axis=0).argmax())
        self._columns = [column for column in range(start, column_count) if column not in ignored]
        self._spectral_axis = find_spectral_axis(table)
        if self._spectral_axis is not None:
            self._columns = [column for column in self._columns if not self._is_remark_column(column)]
        self._has_text = bool(table.text_column_mask[self._columns].any())
        is_narrow = options.kind is DataKind.SIGNALS and column_count < 3
        is_too_short = column_count < max(2, options.preparation.window or 0) and self._row_count >= MIN_SIGNAL_LENGTH
        self._excludes_rows = is_forced or ((is_narrow or is_too_short) and not self._is_table_of_rows)

    @cached_property
    def _numeric_columns(self) -> list[int]:
        is_empty = np.isnan(self._values).all(axis=0)
        return [column for column in self._columns if not is_empty[column]]

    @cached_property
    def _is_table_of_rows(self) -> bool:
        """Whether a column holds text or labels, which the columns of signals do not."""
        table, label = self._table, self._options.response_column
        if self._has_text or (label and not table.header_details.annotation_rows):
            return True
        return any(map(self._has_label_heading, self._columns[:_PROBE_COUNT] + self._columns[-_PROBE_COUNT:]))

    def _is_remark_column(self, column: int) -> bool:
        """Return whether a column holds one text or very few, and so cannot describe the rows as samples."""
        table = self._table
        if not table.text_column_mask[column] or not np.isnan(self._values[:, column]).all():
            return False
        is_sparse = table.text_mask[:, column].mean() < 0.1
        return (is_sparse or len(set(table.get_column_text(column))) == 1) and not self._has_label_heading(column)

    def _has_label_heading(self, column: int) -> bool:
        return bool(LABEL_NAME_PATTERNS[0].fullmatch(split_name_words(self._table.header_cells[column])))

    def _is_axis(self, column: int, rows: IntArray | slice = slice(None)) -> bool:
        is_named = axes.is_axis_heading(get_axis_heading(self._table, column))
        return axes.is_axis(self._values[rows, column], allow_ties=is_named)

    def propose_rows(self) -> Layout | None:
        return None if self._excludes_rows else Layout(LayoutKind.ROWS, _ROWS_SCORE)

    def propose_columns(self) -> Layout | None:
        if not self._excludes_rows and (self._is_table_of_rows or self._row_count < _MIN_AXIS_LENGTH):
            return None
        axis_column, value_columns = self.split_axis_columns()
        if axis_column is None:
            return Layout(LayoutKind.COLUMNS, _BASE_SCORE, (), value_columns) if self._excludes_rows else None
        heading = get_axis_heading(self._table, axis_column)
        score = _BASE_SCORE + _score_axis(self._values[:, axis_column], heading)
        score += _score_smoothness([self._values[:, column] for column in value_columns[:_PROBE_COUNT]])
        score += 2 * _STRONG_EVIDENCE * bool(self._table.header_details.sample_period)
        score += _WEAK_EVIDENCE * (len(value_columns) == 1 and not axes.is_numbering(self._values[:, axis_column]))
        if not self._excludes_rows:
            if self._row_count < MIN_SIGNAL_LENGTH and not axes.SPECTRAL_HEADING_PATTERN.fullmatch(heading):
                return None
            score -= self._score_row_evidence(heading, value_columns)
        return Layout(LayoutKind.COLUMNS, score, [axis_column], value_columns)

    def split_axis_columns(self) -> tuple[int | None, list[int]]:
        """Return the axis column and the value columns. An index column and a second axis are neither."""
        columns = self._numeric_columns
        if (named := self._spectral_axis) and named in columns[1:] and self._is_axis(named):
            other_columns = [column for column in columns if column != named]
            is_index = axes.is_consecutive(first_values := self._values[:, columns[0]])
            is_converted = len(other_columns) > 1 and axes.is_reciprocal(first_values, self._values[:, named])
            return named, other_columns[is_index or is_converted :]
        if len(columns) == 2 and not self._options.join_channels and self._is_trailing_axis(*columns):
            return columns[1], columns[:1]
        if len(columns) < 2 or columns[0] != self._columns[0] or not self._is_axis(columns[0]):
            return None, columns
        first, second = columns[:2]
        if len(columns) == 2 or not self._is_axis(second):
            return first, columns[1:]
        heading = get_axis_heading(self._table, second)
        first_heading = get_axis_heading(self._table, first)
        if axes.is_numbering(self._values[:, first]) and not axes.is_axis_heading(first_heading):
            is_index = _score_axis(self._values[:, second], heading) >= _WEAK_EVIDENCE
            return (second, columns[2:]) if is_index else (first, columns[1:])
        is_converted = all(map(axes.SPECTRAL_HEADING_PATTERN.fullmatch, (first_heading, heading)))
        is_converted = is_converted or axes.is_reciprocal(self._values[:, first], self._values[:, second])
        return first, columns[1 + is_converted :]

    def _is_trailing_axis(self, value_column: int, axis_column: int) -> bool:
        """Return whether the second of two columns is a uniform axis, and the first a smooth signal."""
        positions = self._values[:, axis_column]
        if self._is_axis(value_column) or not axes.is_axis(positions) or not is_evenly_spaced(positions):
            return False
        return _score_smoothness([self._values[:, value_column]]) == _STRONG_EVIDENCE

    def _score_row_evidence(self, axis_heading: str, value_columns: list[int]) -> float:
        """Score the evidence against columns: an axis in the header, or a column of class codes."""
        names = tuple(self._table.column_names[column] for column in value_columns)
        has_header_axis = len(names) >= _MIN_AXIS_LENGTH and parse_header_axis(names)[0] is not None
        if has_header_axis and not axes.is_axis_heading(axis_heading):
            return _STRONG_EVIDENCE + _WEAK_EVIDENCE / 2
        if len(value_columns) < 2 or self._table.header_details.sample_period:
            return 0
        roles = ColumnRoleResolver(self._table, LoadOptions(kind=DataKind.TABLE))
        label = roles.get_column_index("label")
        has_classes = label is not None and len(np.unique(self._values[:, label])) <= _MAX_CLASS_COUNT
        return 2 * _STRONG_EVIDENCE * has_classes

    def propose_pairs(self) -> Layout | None:
        if self._has_text or len(self._columns) < 4 or self._row_count < self._min_length:
            return None
        if len(columns := self._numeric_columns) % 2 or len(columns) < 4:
            return None
        heading = get_axis_heading(self._table, columns[0])
        first_axis = None
        for axis_column, value_column in zip(columns[::2], columns[1::2], strict=True):
            rows = np.flatnonzero(~np.isnan(self._values[:, axis_column]))
            if len(rows) < self._min_length or not self._is_axis(axis_column, rows):
                return None
            axis, values = self._values[rows, axis_column], self._values[rows, value_column]
            first_axis = axis if first_axis is None else first_axis
            is_named = axes.is_axis_heading(get_axis_heading(self._table, axis_column))
            # Monotonic curves of one scale, such as growth curves, are all values.
            is_curve = axes.is_axis(values) and _have_similar_ranges(axis, values)
            if not (is_named or self._options.samples_in) and (is_curve or not _have_similar_ranges(axis, first_axis)):
                return None
        assert first_axis is not None
        score = _BASE_SCORE + _STRONG_EVIDENCE + _score_axis(first_axis, heading)
        score += _score_smoothness([self._values[:, column] for column in columns[1:_PROBE_COUNT:2]])
        return Layout(LayoutKind.PAIRS, score, columns[::2], columns[1::2])

    def propose_blocks(self) -> Layout | None:
        if not 2 <= len(self._columns) <= _MAX_BLOCK_COLUMN_COUNT or self._row_count < 2 * self._min_length:
            return None
        # The axes of several signals cannot be strictly monotonic together.
        columns = [
            column
            for column in self._columns
            if not self._table.text_column_mask[column] and not is_monotonic(self._values[:, column])
        ]
        # In a full grid of times and wavelengths either could be the axis, so a heading decides, or else the order.
        for pattern in (axes.SPECTRAL_HEADING_PATTERN, axes.TIME_HEADING_PATTERN, None):
            candidates = [
                column for column in columns if not pattern or pattern.fullmatch(get_axis_heading(self._table, column))
            ]
            for split_rows in (split_at_restarts, split_by_key):
                layouts = [
                    self._score_blocks(column, blocks)
                    for column in candidates
                    if (blocks := split_rows(self._table, column, self._min_length))
                ]
                if any(layouts):
                    return max(filter(None, layouts), key=lambda layout: layout.score)
        return None

    def _score_blocks(self, axis_column: int, blocks: list[IntArray]) -> Layout | None:
        if not all(len(rows) > 1 and self._is_axis(axis_column, rows) for rows in blocks):
            return None
        rows = np.concatenate(blocks)
        first_rows = np.repeat([block[0] for block in blocks], list(map(len, blocks)))
        value_columns = [
            column
            for column in self._columns
            if column != axis_column
            and ((keys := get_row_keys(self._table, column))[rows] != keys[first_rows]).any()
            and not all(axes.is_consecutive(self._values[block, column]) for block in blocks[:2])
            and self._table.column_names[column] not in self._options.metadata_columns
        ]
        label = self._options.response_column
        if not value_columns or any(
            self._table.column_names[column] == label
            or self._has_label_heading(column)
            or 2 * self._table.text_mask[:, column].sum() > self._row_count
            for column in value_columns
        ):
            return None
        axis, heading = self._values[blocks[0], axis_column], get_axis_heading(self._table, axis_column)
        axis_score = _score_axis(axis, heading)
        is_shared = all(np.array_equal(self._values[block, axis_column], axis) for block in blocks)
        if not (is_shared or axis_score >= _STRONG_EVIDENCE or self._options.samples_in):
            return None  # a measurement that is sorted within each class
        smoothness = _score_smoothness(
            [self._values[block, column] for block in blocks[:5] for column in value_columns]
        )
        score = _BASE_SCORE + max(0, axis_score) + smoothness
        is_long = len(axis) >= MIN_SIGNAL_LENGTH or axes.is_axis_heading(heading)
        is_series = is_long and axis_score >= _WEAK_EVIDENCE and len(value_columns) == 1
        if is_series or axes.SPECTRAL_HEADING_PATTERN.fullmatch(heading):
            score += _STRONG_EVIDENCE
        elif smoothness < _STRONG_EVIDENCE:  # repeated measurements of several variables, or numbered objects
            score = min(score, _ROWS_SCORE - _WEAK_EVIDENCE)
        return Layout(LayoutKind.BLOCKS, score, [axis_column], value_columns, blocks)
