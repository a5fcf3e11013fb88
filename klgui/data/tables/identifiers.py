"""Recognizes numeric columns that identify or order the rows, and so must not be features."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto

import numpy as np

from klgui.data.tables.axes import is_consecutive
from klgui.data.tables.column_profile import MAX_EXACT_INTEGER, ColumnProfile
from klgui.data.tables.column_text import MISSING_LABELS
from klgui.runtime.arrays import FloatArray, IntArray

# Headings are matched as lower-case words with spaces between them.
_SPECIMEN_WORDS = (
    "subject|patient|participant|specimen|donor|animal|mouse|rat|slide|speaker|individual|volunteer|u?subj"
    "|proband(in)?|versuchsperson|teilnehmer|spender|maus|sujet|individu|souris|donneur|pa[cz]iente|suje[i]?to|soggetto"
    "|participante|individuo|patiënt|proefpersoon|pacjent|пациент|испытуемый|患者|病人|受试者|被试|被験者|환자"
)
SPECIMEN_PATTERN = re.compile(rf"({_SPECIMEN_WORDS})( ?(id|no|nr|number))?")
ID_PATTERN = re.compile(
    r"(.* )?(id|uid|uuid|index|idx|barcode|filename)|id .*|unnamed 0|no|nr|num|number|#|row|name|file|path"
    r"|(sample|image|object|row|case|record|serial|file)( ?(no|nr|number|name|id|code|#))?|probe|序号|编号"
)
TAG_PATTERN = re.compile(
    r"(.* )?(tag|eartag|accession|identifi\w+|kennung|mrn|nr|ohrmarke|matricule)( (no|nr|num|number|code|#))?"
    rf"|({_SPECIMEN_WORDS}|sample|lab|lot|vial|tube|cage|chip|ring|barcode|catalog|study) ?(id|no|num|number|code|#)"
    r"|(n|no|num[eé]ro|número|c[oó]digo|codice) (de |del |di |d )?"
    r"([eé]chantillon|muestra|amostra|campione|pa[ct]iente?)"
    r"|.*(nummer|编号|編號|序号|学号|样本号|样品号|病历号|住院号|耳标号?|番号|번호|[^\x00-\x7f]id)|(.* )?номер( .*)?"
)
"""Headings of ids that are checked after the label is known, since a column "tag" may hold the classes."""
_OBJECT_REFERENCE_PATTERN = re.compile(r"(.* )?(object|image) number( .*)?|group (number|index)")
_ID_OR_MEASUREMENT_PATTERN = re.compile(r"(.* )?index|no|num|number")
_TIME_PATTERN = re.compile(
    r"((acquisition|acq|elapsed|start|run|clock|unix|epoch|sample|sampling|measurement|injection|scan|date) )?"
    r"(time|t|timestamp|datetime|elapsed|epoch|order|frame|days?|hours?|minutes?|seconds?|(mess|uhr)?zeit(punkt)?"
    r"|acquired|recorded|created|date|datum|temps|heure|tiempo|hora|fecha|tempo|tijd|czas|время|(采集|测量|采样)?时间|時間|時刻|시간)"
    r"( (s|sec|ms|min|h|d|days?|stamp|point|utc))?"
)
_MEASUREMENT_PATTERN = re.compile(
    r".*(\b(age|alter|mass|masse|weight|gewicht|poids|peso|height|length|länge|width|depth|size|größe|area|fläche"
    r"|volume|diameter|radius|perimeter|counts?|cells|reads|total|score|dose|conc\w*|temp\w*|pressure|intensity|signal"
    r"|level|rate|speed|price|income|yield|duration|survival|latency|energy|mean|ph|[kmµun]g|[kcmµun]m|[mµu]l)\b"
    r"|年龄|体重|身高|重量|质量|长度|面积|浓度|温度|数量).*"
)
_UNIT_SUFFIX_PATTERN = re.compile(r".*[(\[（].+[)\]）]")
_DOTTED_ID_PATTERN = re.compile(r"(\d+)[.,](\d{1,4})")
_MIN_ROW_COUNT = 20
_MIN_RUN_COUNT = 10
_EDGE_COLUMN_COUNT = 8
_PROBE_COLUMN_COUNT = 50
_MIN_EXPECTED_TIE_COUNT = 8
"""A measurement with this many expected ties has none with a probability of exp(-8)."""


class IdentifierReason(Enum):
    """Why a column is not a feature."""

    ID_HEADING = auto()
    ID_VALUES = auto()
    REFERENCE = auto()
    """It numbers objects within a sample, or refers to other objects."""
    ROW_ORDER = auto()
    """It is a time that follows the order of the rows."""


def is_id_by_heading(profile: ColumnProfile, column: int) -> bool:
    """Return whether the heading names an id, and the values do not contradict it."""
    words = profile.header_words[column]
    if not (ID_PATTERN.fullmatch(words) or SPECIMEN_PATTERN.fullmatch(words)):
        return False
    if profile.has_text[column]:
        return True
    values = profile.table.values[:, column]
    if not _ID_OR_MEASUREMENT_PATTERN.fullmatch(words):
        # "sample 2" or "tube ID" (an inner diameter) can be measured, and dotted ids have few decimals.
        return profile.is_integer(column) or _has_dotted_form(profile, column)
    # "mitotic index", or "NO" for nitric oxide
    is_dense = profile.count_distinct(column) == profile.row_count and np.ptp(values) < 2 * profile.row_count
    is_leading = " " not in words and (not column or (np.diff(values) >= 0).all())
    return profile.is_integer(column) and bool(is_dense or is_leading)


def _has_dotted_form(profile: ColumnProfile, column: int) -> bool:
    has_unit = _UNIT_SUFFIX_PATTERN.fullmatch(profile.table.header_cells[column])
    return not has_unit and all(
        map(_DOTTED_ID_PATTERN.fullmatch, set(profile.table.get_column_text(column)) - MISSING_LABELS - {"NA"})
    )


def is_row_index(profile: ColumnProfile, column: int) -> bool:
    """Return whether a column is the unnamed index that pandas and R write first."""
    is_unnamed = not column and not profile.header_words[0] and profile.table.parse_info.header
    return bool(is_unnamed) and profile.count_distinct(column) == profile.row_count


def is_leading_id(profile: ColumnProfile, column: int, other_columns: Sequence[int]) -> bool:
    """Return whether one of the first integer columns holds row numbers or, without a heading, ids."""
    values, row_count = profile.table.values[:, column], profile.row_count
    if is_row_index(profile, column) or (row_count > 3 and is_consecutive(values)):
        return True
    if profile.header_words[column] or row_count < _MIN_ROW_COUNT:
        return False

    def is_nearly_unique(index: int) -> bool:
        return profile.is_integer(index) and profile.count_distinct(index) >= 0.9 * row_count

    is_candidate = (np.diff(values) > 0).all() or 2 * (values >= 1e4).sum() > row_count
    return (
        bool(is_candidate)
        and is_nearly_unique(column)
        and 2 * sum(map(is_nearly_unique, other_columns)) < len(other_columns)
    )


class IdentifierFinder:
    """Finds identifiers among the numeric `columns`, once the label and the obvious ids have been assigned.

    Parameters
    ----------
    profile : ColumnProfile
    columns : list of int
        The columns that would otherwise be features.
    id_columns : sequence of int
        The columns that are already known as ids.
    class_codes : ndarray of shape (n_rows,)
        Each row's class, as an integer from 0.
    """

    def __init__(
        self, profile: ColumnProfile, columns: list[int], id_columns: Sequence[int], class_codes: IntArray
    ) -> None:
        self._profile, self._columns, self._class_codes = profile, columns, class_codes
        self._values = profile.table.values
        self._has_object_numbers = "object number" in profile.header_words  # as CellProfiler writes
        self._id_columns = [column for column in id_columns if not profile.has_text[column]]

    def iter_identifiers(self) -> Iterator[tuple[int, IdentifierReason]]:
        """Yield each identifier column with its evidence. Values alone are checked only near the table's edges."""
        edge_columns = {*self._columns[:_EDGE_COLUMN_COUNT], *self._columns[-_EDGE_COLUMN_COUNT:]}
        for column in self._columns:
            evidence = self._check_heading(column) if self._profile.header_words[column] else None
            if not evidence and column in edge_columns and (len(self._columns) > 2 or np.ptp(self._class_codes)):
                evidence = self._check_values(column)
            if evidence:
                yield column, evidence

    def _check_heading(self, column: int) -> IdentifierReason | None:
        profile, words, values = self._profile, self._profile.header_words[column], self._values[:, column]
        if words.startswith("metadata "):
            return IdentifierReason.REFERENCE
        if _OBJECT_REFERENCE_PATTERN.fullmatch(words) or (words.startswith("parent ") and self._has_object_numbers):
            return IdentifierReason.REFERENCE if profile.is_integer(column) else None
        if TAG_PATTERN.fullmatch(words) and (profile.is_integer(column) or _has_dotted_form(profile, column)):
            return IdentifierReason.ID_HEADING
        if _TIME_PATTERN.fullmatch(words) and profile.row_count >= _MIN_RUN_COUNT:
            steps = np.diff(values[~np.isnan(values)])
            return IdentifierReason.ROW_ORDER if steps.any() and ((steps >= 0).all() or (steps <= 0).all()) else None
        return None

    def _check_values(self, column: int) -> IdentifierReason | None:
        profile, values = self._profile, self._values[:, column]
        is_measured = _MEASUREMENT_PATTERN.fullmatch(profile.header_words[column])
        has_unit = _UNIT_SUFFIX_PATTERN.fullmatch(profile.table.header_cells[column])
        if profile.row_count < _MIN_ROW_COUNT or is_measured or has_unit or np.isnan(values).any():
            return None
        if not profile.is_integer(column):
            return self._check_fractions(column)
        if any(np.array_equal(values, self._values[:, other]) for other in self._id_columns):
            return IdentifierReason.REFERENCE
        others = [other for other in self._columns[:_PROBE_COLUMN_COUNT] if other != column]
        if not self._has_id_values(column) or 2 * sum(map(self._has_id_values, others)) > len(others):
            return None
        return IdentifierReason.ID_VALUES

    def _check_fractions(self, column: int) -> IdentifierReason | None:
        values = self._values[:, column]
        if (np.diff(np.floor(values)) < 0).any():
            return None
        steps = np.diff(values)
        is_unix_time = 1e9 < values[0] < values[-1] < 4e9
        if steps.min() > 0 and (is_unix_time or np.ptp(steps) <= 1e-6 * steps.mean()):
            return IdentifierReason.ROW_ORDER if not self._is_correlated(column) else None
        if values[-1] - values[0] < 0.5 or not np.allclose(values.round(4), values, rtol=0, atol=1e-9):
            return None
        matches = [_DOTTED_ID_PATTERN.fullmatch(cell) for cell in self._profile.table.get_column_text(column)]
        minor_numbers = np.array([int(match[2]) for match in matches if match])
        if len(minor_numbers) < len(values):
            return None
        # The number after the point counts from 1 within each number before it.
        is_first = np.r_[True, np.diff(np.floor(values)) > 0]
        expected = np.where(is_first, 1, np.roll(minor_numbers, 1) + 1)
        return IdentifierReason.ID_VALUES if np.mean(minor_numbers == expected) >= 0.9 else None

    def _has_id_values(self, column: int) -> bool:
        profile, values = self._profile, self._values[:, column]
        if not profile.is_integer(column) or np.isnan(values).any() or values.min() < 0:
            return False
        steps, count, distinct_count = np.diff(values), profile.row_count, profile.count_distinct(column)
        if distinct_count < count:
            counts = np.unique(values, return_counts=True)[1]
            # Replicates give each id the same number of rows. A designed factor has equal steps above 1.
            is_replicated = len(counts) >= _MIN_RUN_COUNT and not np.ptp(counts)
            is_sequential = is_replicated and steps.min() >= 0 and (steps.max() == 1 or np.ptp(steps[steps > 0]) > 0)
            if values.min() >= MAX_EXACT_INTEGER / 10 or (is_replicated and self._is_zero_padded(column)):
                return True
            return bool(is_sequential) and not self._is_correlated(column)
        has_one_length = len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
        is_accession = (
            values.min() >= 1e6 and has_one_length and (np.ptp(values) < 0.01 * values.min() or values.min() > 1e14)
        )
        is_dense = count**2 > 2 * _MIN_EXPECTED_TIE_COUNT * np.ptp(values)
        if is_accession or is_dense or self._is_zero_padded(column):
            return True
        return bool((steps > 0).all()) and not _has_tails(steps) and not self._is_correlated(column)

    def _is_zero_padded(self, column: int) -> bool:
        table = self._profile.table
        row = int(table.values[:, column].argmin())
        widths = {len(cells[column]) for cells in table.parse_info.preview_rows if column < len(cells)}
        # The preview rules most columns out without reading their text.
        if len(widths) != 1 or widths.pop() <= len(f"{table.values[row, column]:.0f}"):
            return False
        cells = table.get_column_text(column)
        return cells[row].isdecimal() and cells[row][0] == "0" and len(set(map(len, cells))) == 1

    def _is_correlated(self, column: int) -> bool:
        """Return whether a column correlates with another within the classes, as a sorted measurement would."""
        # A second column that never decreases is another id or a time.
        others = [other for other in self._columns[:_PROBE_COLUMN_COUNT] if (np.diff(self._values[:, other]) < 0).any()]
        values, codes = np.nan_to_num(self._values[:, [column, *others]]), self._class_codes
        class_sums = np.column_stack([np.bincount(codes, weights) for weights in values.T])
        residuals = values - (class_sums / np.bincount(codes).clip(1)[:, None])[codes]
        norms = np.linalg.norm(residuals, axis=0)
        correlations = np.abs(residuals[:, 0] @ residuals[:, 1:]) / (norms[0] * norms[1:]).clip(1e-300)
        return bool((correlations > max(0.3, 3.5 / np.sqrt(len(values)))).any())


def _has_tails(steps: FloatArray) -> bool:
    """Return whether sorted values are sparser at their ends, as measurements are and serial numbers are not."""
    count = max(3, len(steps) // 10)
    # Where a measurement would probably have ties, their absence already indicates ids.
    min_ratio = 3 if len(steps) ** 2 > 4 * steps.sum() else 1.8
    return bool(np.r_[steps[:count], steps[-count:]].mean() > min_ratio * steps[count:-count].mean())
