"""The role of each column: from the options, then from hints, and otherwise inferred."""

import re
from functools import cached_property

import numpy as np

from klgui.data.hints import ReadHints
from klgui.data.kinds import DataKind
from klgui.data.labels import encode_labels, is_continuous, is_continuous_label
from klgui.data.options import OPTION_NAME_BY_ROLE, SINGLE_COLUMN_ROLES, ColumnRole, LoadOptions
from klgui.data.preparation.schema_matching import normalize_column_name
from klgui.data.tables import identifiers
from klgui.data.tables.column_profile import DATE_PATTERN, ColumnProfile
from klgui.data.tables.column_text import MISSING_LABELS, extract_metadata, find_column_index, get_column_labels
from klgui.data.tables.identifiers import IdentifierFinder, IdentifierReason
from klgui.data.tables.label_inference import find_label_recodings, find_labels_by_values
from klgui.data.tables.parsing import ParsedTable
from klgui.runtime.arrays import Array
from klgui.runtime.messages import format_names, tr


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Names are matched as words with spaces between them. Earlier patterns for the label win.
LABEL_NAME_PATTERNS = (
    _compile_pattern(r"(.* )?(labels?|class(es|e)?|clase|klasse|targets?|gnd|类别|标签|分类)( (id|name|no))?"),
    _compile_pattern(r"(.* )?(diagnos[ie]s?|species|category|kategorie|outcome|variety|cultivar|phenotype)( id)?"),
    _compile_pattern(r"(.* )?(group|gruppe|condition|treatment|genotype|type|typ|status|grade|origin)( id)?|y|组别"),
)
_METADATA_PATTERN = _compile_pattern(
    r"(.* )?(date|datum|timestamp|comments?|notes?|remarks?)|batch|plate|well|run|replicate|rep|fold|split|日期"
)
_FILE_NAME_PATTERN = _compile_pattern(r".*\.(tiff?|png|jpe?g|bmp|czi|nd2|lif|wav)\b.*")
_LEGEND_PATTERN = re.compile(r"(.+?)\s*[(\[（:：].*\d.*\d.*")
_AXIS_NAME_PATTERN = re.compile(r"KL\d+")
_LEADING_COLUMN_COUNT = 3
_MIN_TAG_GROUP_COUNT = 5


def split_name_words(name: str) -> str:
    """Split a name into lower-case words: "patientID" and "Patient_id" both become "patient id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _strip_number(name: str) -> str:
    return re.sub(r"[-+\d.,]", "", name)


class ColumnRoleResolver:
    """Resolves `roles`, one for each column. `ambiguities` lists the inferences that the user should check.

    Parameters
    ----------
    table : ParsedTable
    options : LoadOptions
    hints : ReadHints, optional
        The roles of the reference data, which take precedence over inference.
    infer_features : bool
        False if the table only describes signals. Its remaining columns are then metadata.
    infer_target : bool
        Whether a continuous label, or the only continuous reference column, becomes the target. Not with `hints`.
    """

    def __init__(
        self,
        table: ParsedTable,
        options: LoadOptions,
        hints: ReadHints | None = None,
        *,
        infer_features: bool = True,
        infer_target: bool = True,
    ) -> None:
        self._table, self._infer_features = table, infer_features
        self._header_words = [split_name_words(name) for name in table.header_cells]
        self.profile = ColumnProfile(table, self._header_words)
        self._has_text = table.text_column_mask
        self._unassigned = dict.fromkeys(range(len(table.column_names)))
        self._filled_roles: set[ColumnRole] = set()
        self._id_columns: list[int] = []
        self._order_columns: list[int] = []
        self._continuous_labels: list[int] = []
        self._reference_columns: list[int] = []
        self._has_external_labels = bool(options.labels or options.label_pattern)
        self._force_classes = options.force_classes
        self.roles: list[ColumnRole] = ["feature"] * len(table.column_names)
        self.ambiguities: list[str] = []
        self._apply_options(options)
        if hints is not None:
            self._apply_hints(hints)
        self._apply_declared_roles()
        self._exclude_model_outputs()
        self._infer_file_columns()
        self._infer_label(*self._find_labels_by_name())
        self._infer_identifiers()
        if not self._has_external_labels and "label" not in self._filled_roles:
            self._infer_label(*find_labels_by_values(self.profile, list(self._unassigned), infer_features))
        self._infer_group()
        self._infer_group_numbers()
        if infer_features:
            self._exclude_label_recodings()
            self._exclude_identifiers()
            if options.kind is not DataKind.TABLE:
                self._exclude_non_axis_columns()
        is_empty = np.isnan(table.values[0])
        for column in [column for column in self._unassigned if column not in table.declared_categories]:
            if self.profile.is_text(column) or not infer_features:
                self._assign_role(column, "metadata")
            elif is_empty[column] and np.isnan(table.values[:, column]).all():
                self._assign_role(column, "metadata" if self._has_text[column] else "ignored")
        if infer_target and hints is None and not options.force_classes:
            self._infer_target(options)
        self._describe_unused_columns()

    def get_column_index(self, role: ColumnRole) -> int | None:
        """Return the index of the first column with `role`, or None."""
        return self.roles.index(role) if role in self.roles else None

    def extract_metadata(self, extra_roles: tuple[ColumnRole, ...] = ()) -> dict[str, Array]:
        """Return the metadata and group columns, the numeric ids, and the columns with `extra_roles`."""
        roles, numeric_ids = ("metadata", "group", *extra_roles), self._get_numeric_id_columns()
        columns = [column for column, role in enumerate(self.roles) if role in roles or column in numeric_ids]
        id_columns = [
            column
            for column in columns
            if self.roles[column] == "group" or column in self._id_columns or self._has_id_heading(column)
        ]
        return extract_metadata(self._table, columns, id_columns)

    def describe_identifiers(self) -> tuple[str, ...]:
        """Return a note that names the numeric columns which were inferred not to be features, if there are any."""
        columns = sorted([*self._get_numeric_id_columns(), *self._order_columns])
        note = tr(
            "Kept as metadata, since they identify or order the rows: {names}. Set {option} to use them as features.",
            code="identifiers_excluded",
            names=format_names([self._table.column_names[column] for column in columns]),
            option="feature_columns",
        )
        return (note,) if columns and self._infer_features else ()

    def _get_numeric_id_columns(self) -> list[int]:
        """Return the inferred ids that could be mistaken for features, unlike an unnamed index or "name"."""
        return [
            column
            for column in self._id_columns
            if not self._has_text[column] and self._header_words[column] not in ("", "name")
        ]

    def _has_id_heading(self, column: int) -> bool:
        if _METADATA_PATTERN.fullmatch(words := self._header_words[column]):
            return self.profile.is_integer(column) and not words.endswith("timestamp")
        return bool(identifiers.TAG_PATTERN.fullmatch(words)) or identifiers.is_id_by_heading(self.profile, column)

    def _assign_role(self, column: int, role: ColumnRole) -> None:
        self.roles[column] = "metadata" if role in self._filled_roles else role
        self._filled_roles |= {role} & set(SINGLE_COLUMN_ROLES)
        if role == "target":  # a data set has one response
            self._filled_roles.add("label")
        self._unassigned.pop(column, None)

    def _infer_target(self, options: LoadOptions) -> None:
        if (label := self.get_column_index("label")) is not None:
            if label not in self._table.declared_categories and is_continuous_label(
                get_column_labels(self._table, label)
            ):
                self.roles[label] = "target"
        elif not self._has_external_labels and options.label_column is None and options.target_column is None:
            references = [column for column in self._reference_columns if is_continuous(self._table.values[:, column])]
            if len(candidates := self._continuous_labels or references) == 1:
                self.roles[candidates[0]] = "target"

    def _describe_unused_columns(self) -> None:
        """Report the continuous labels and the reference columns that did not become the target."""
        labels, references = (
            [self._table.column_names[column] for column in columns if self.roles[column] == "metadata"]
            for columns in (self._continuous_labels, self._reference_columns)
        )
        self.ambiguities += [
            tr(
                "{name!r} is a continuous measurement, so it was kept as metadata. Set {option} to predict it.",
                code="continuous_label_excluded",
                name=name,
                option="target_column",
            )
            for name in labels
        ]
        if references and "target" not in self._filled_roles:
            self.ambiguities.append(
                tr(
                    "Not taken as part of the signals: {names}. Set {option_target} to predict one of them, or "
                    "{option} to use them.",
                    code="columns_outside_axis",
                    names=format_names(references),
                    option_target="target_column",
                    option="feature_columns",
                )
            )

    def _apply_options(self, options: LoadOptions) -> None:
        if options.target_column:
            options = options.replace_options(label_column="")
        index_by_name = {name: index for index, name in enumerate(self._table.column_names)}
        for role, option in OPTION_NAME_BY_ROLE.items():
            value = getattr(options, option)
            for name in [value] if isinstance(value, str) else value or ():
                if name in index_by_name:
                    self._assign_role(index_by_name[name], role)
                elif name:
                    self._assign_role(find_column_index(self._table.column_names, name, option), role)
                else:
                    self._filled_roles.add(role)

    def _apply_hints(self, hints: ReadHints) -> None:
        """Assign the reference data's roles: by name or, without a header, by position."""
        names = hints.parse_info.columns if hints.parse_info.roles else hints.columns
        roles: list[ColumnRole] = list(hints.parse_info.roles) or ["feature"] * len(names)
        if not roles:
            return
        role_by_key = dict(zip(map(normalize_column_name, names), roles, strict=True))
        column_roles = [role_by_key.get(normalize_column_name(name)) for name in self._table.column_names]
        if not (self._table.parse_info.header and hints.parse_info.header) and not any(self._table.header_cells):
            without_label = [role for role in roles if role != "label"]
            features = [role for role in roles if role == "feature"]
            candidates = [order for order in (roles, without_label, features) if len(order) == len(column_roles)]
            column_roles = list(candidates[0]) if candidates else [None] * len(column_roles)
        for column, role in enumerate(column_roles):
            if role and column in self._unassigned:
                self._assign_role(column, role)
        if "feature" not in column_roles:
            return
        self._infer_label(*self._find_labels_by_name())
        self._infer_id_headings()
        self._infer_group()
        # "v201" after "v200" makes a signal longer, where "temperature" is no part of it.
        stems = set() if hints.kind is DataKind.TABLE else set(map(_strip_number, hints.parse_info.feature_columns))
        for column in list(self._unassigned):
            name = self._table.header_cells[column]
            if hints.kind is DataKind.TABLE or (
                name and not self._has_text[column] and _strip_number(name) not in stems
            ):
                self._assign_role(column, "metadata")

    def _apply_declared_roles(self) -> None:
        for column, role in self._table.header_details.declared_roles.items():
            if column in self._unassigned and not (role == "label" and self._exclude_continuous(column)):
                self._assign_role(column, role)

    def _exclude_model_outputs(self) -> None:
        """In an exported projection, only the axes are features: predictions and memberships would leak the label."""
        names = self._table.column_names
        if "predicted" not in names or not any(map(_AXIS_NAME_PATTERN.fullmatch, names)):
            return
        for column in list(self._unassigned):
            if _AXIS_NAME_PATTERN.fullmatch(names[column]):
                self._assign_role(column, "feature")
            elif names[column] == "label":
                self._assign_role(column, "label")
            elif names[column] == "measured":
                self._assign_role(column, "target")
            elif names[column] not in ("name", "group"):
                self._assign_role(column, "metadata")

    def _exclude_continuous(self, column: int) -> bool:
        """Make a column that is named as the label metadata if it is continuous, and return whether it was."""
        if self._force_classes or self._has_text[column] or not is_continuous(self._table.values[:, column]):
            return False
        self._assign_role(column, "metadata")
        self._continuous_labels.append(column)
        return True

    def _infer_label(self, candidates: list[int], is_certain: bool) -> None:
        if not candidates:
            return
        self._assign_role(candidates[0], "label")
        if is_certain:
            return
        name, *others = (self._table.column_names[column] for column in candidates)
        if others:
            ambiguity = tr(
                "{name!r} was taken for the label; {others} could be too. Set {option}.",
                code="several_label_columns",
                name=name,
                others=format_names(others),
                option="label_column",
            )
        else:
            ambiguity = tr(
                "{name!r} was taken for the label; it could be a measurement. Set {option}.",
                code="label_column_inferred",
                name=name,
                option="label_column",
            )
        self.ambiguities.append(ambiguity)

    def _find_labels_by_name(self) -> tuple[list[int], bool]:
        if "label" in self._filled_roles:
            return [], True
        # A legend may follow the name, as in "class (0 = healthy)".
        words_by_column = {
            column: split_name_words(match[1]) if match else self._header_words[column]
            for column in self._unassigned
            for match in [_LEGEND_PATTERN.fullmatch(self._table.header_cells[column])]
        }
        for rank, pattern in enumerate(LABEL_NAME_PATTERNS):
            candidates = [
                column
                for column, words in words_by_column.items()
                if pattern.fullmatch(words)
                and (words != "y" or "x" not in words_by_column.values())
                and (rank or (" " in words and not self._can_be_label(column)) or not self._exclude_continuous(column))
                and (self.profile.is_class(column) or (not rank and self._can_be_label(column)))
            ]
            if candidates:
                candidates.sort(key=lambda column: (" " in words_by_column[column], not self._has_text[column]))
                return candidates, len(candidates) == 1
        return [], True

    def _can_be_label(self, column: int) -> bool:
        """Check a column that is named as a label. Doses such as 0.5 and 2.5 are classes too."""
        profile = self.profile
        is_repeated = 3 * profile.count_distinct(column) <= profile.row_count
        return self._has_text[column] or profile.is_integer(column) or is_repeated

    def _infer_file_columns(self) -> None:
        """Assign columns of file names. In ImageJ's results, "Label" is the image that a row was measured in."""
        for column in [column for column in self._unassigned if self._has_text[column]]:
            if _FILE_NAME_PATTERN.fullmatch(self._table.get_column_text(column)[0]):
                self._assign_id(column)

    def _exclude_non_axis_columns(self) -> None:
        """Make reference values beside a spectrum, such as "protein", metadata."""
        numeric_columns = [column for column in self._unassigned if not self._has_text[column]]
        self._reference_columns = self.profile.find_reference_columns(numeric_columns, "target" in self._filled_roles)
        for column in self._reference_columns:
            self._assign_role(column, "metadata")

    def _infer_id_headings(self) -> None:
        for column in list(self._unassigned):
            is_text_class = self._has_text[column] and self.profile.is_class(column)  # it may be the label
            if not is_text_class and identifiers.is_id_by_heading(self.profile, column):
                self._assign_id(column)

    def _infer_identifiers(self) -> None:
        profile = self.profile
        for column in list(self._unassigned):
            words, has_text = self._header_words[column], self._has_text[column]
            if _METADATA_PATTERN.fullmatch(words) and (has_text or profile.is_integer(column)):
                self._assign_role(column, "metadata")
            elif identifiers.is_id_by_heading(profile, column):
                if not (has_text and profile.is_class(column) and profile.count_distinct(column) < profile.row_count):
                    self._assign_id(column)
            elif has_text and (profile.is_text(column) or np.isnan(self._table.values[:, column]).all()):
                self._infer_text_role(column)
            elif column < _LEADING_COLUMN_COUNT and profile.is_integer(column):
                others = [other for other, role in enumerate(self.roles[:20]) if role == "feature" and other != column]
                if others and self._infer_features and identifiers.is_leading_id(profile, column, others):
                    self._assign_id(column, is_certain=not column and not words)

    def _infer_text_role(self, column: int) -> None:
        cells = self._table.get_column_text(column)
        if (row := self.profile.find_unit_mismatch(column)) is not None:
            self._assign_role(column, "metadata")
            self.ambiguities.append(
                tr(
                    "{name!r} is not a feature, since {cell!r} on line {line} lacks the unit of the other cells. "
                    "Write the column in one unit.",
                    code="mixed_units",
                    name=self._table.column_names[column],
                    cell=cells[row],
                    line=self._table.line_numbers[row],
                )
            )
        elif self.profile.count_distinct(column) == self.profile.row_count > 2:
            self._assign_role(column, "metadata" if DATE_PATTERN.fullmatch(cells[0]) else "name")

    def _assign_id(self, column: int, *, is_certain: bool = True, min_group_count: int = 2) -> None:
        """Make unique ids the names, and repeated ids the groups, whose rows must share a fold."""
        count = self.profile.count_distinct_texts(column)
        self._id_columns.append(column)
        is_unique = count == sum(cell not in MISSING_LABELS for cell in self._table.get_column_text(column)) > 0
        self._assign_role(column, "name" if is_unique else "group" if count >= min_group_count else "metadata")
        if not is_certain:
            self.ambiguities.append(
                tr(
                    "{name!r} was taken for an id. Set {option} if it is not.",
                    code="id_column_inferred",
                    name=self._table.column_names[column],
                    option="feature_columns",
                )
            )

    def _exclude_identifiers(self) -> None:
        columns = [
            column
            for column in self._unassigned
            if not self._has_text[column] and column not in self._table.declared_categories
        ]
        if len(columns) < 2:
            return
        finder = IdentifierFinder(self.profile, columns, self._id_columns, self._encoded_label[1] + 1)
        for column, evidence in list(finder.iter_identifiers())[: len(columns) - 1]:
            if evidence in (IdentifierReason.ID_HEADING, IdentifierReason.ID_VALUES):
                is_certain = evidence is IdentifierReason.ID_HEADING
                self._assign_id(column, is_certain=is_certain, min_group_count=_MIN_TAG_GROUP_COUNT)
            else:
                self._assign_role(column, "metadata")
                (self._order_columns if evidence is IdentifierReason.ROW_ORDER else self._id_columns).append(column)

    @cached_property
    def _encoded_label(self) -> tuple[tuple[str, ...], Array]:
        if (label := self.get_column_index("label")) is None:
            return (), np.zeros(self.profile.row_count, dtype=np.intp)
        return encode_labels(get_column_labels(self._table, label))

    def _exclude_label_recodings(self) -> None:
        """Make recodings of the label, such as 2 for "virginica", metadata: as features they would leak it."""
        for column in (
            find_label_recodings(self._table.values, *self._encoded_label) if len(self._unassigned) > 1 else ()
        ):
            if column in self._unassigned:
                self._assign_role(column, "metadata")
                self.ambiguities.append(
                    tr(
                        "{name!r} gives the label away, so it is not used as a feature.",
                        code="label_recoded",
                        name=self._table.column_names[column],
                    )
                )

    def _infer_group_numbers(self) -> None:
        """Assign a column "group" of integers that is not the label. Exports have one."""
        for column in [column for column in self._unassigned if self._header_words[column] == "group"]:
            if self.profile.is_integer(column):
                is_group = _MIN_TAG_GROUP_COUNT <= self.profile.count_distinct(column) < self.profile.row_count
                self._assign_role(column, "group" if is_group else "metadata")

    def _infer_group(self) -> None:
        for column in [column for column in self._unassigned if self._has_text[column]]:
            if identifiers.is_id_by_heading(self.profile, column):
                self._assign_id(column)
            elif identifiers.TAG_PATTERN.fullmatch(self._header_words[column]):
                self._assign_id(column, min_group_count=_MIN_TAG_GROUP_COUNT)
