"""Builds a data set, or one recording, from a table."""

from collections import Counter
from dataclasses import replace

import numpy as np

from klgui.data.dataset import CategoricalColumns, Dataset, format_one_hot_name
from klgui.data.file_samples import FileSamples
from klgui.data.hints import ReadHints
from klgui.data.kinds import DataKind
from klgui.data.labels import (
    UNLABELED,
    encode_groups,
    encode_labels,
    find_label_misspellings,
    make_unique_names,
)
from klgui.data.options import LoadOptions
from klgui.data.sources import build_list_source
from klgui.data.tables import kind_inference
from klgui.data.tables.axes import SPECTRAL_HEADING_PATTERN, is_axis
from klgui.data.tables.axis_columns import drop_rows_without_position, get_axis_heading
from klgui.data.tables.column_roles import ColumnRoleResolver
from klgui.data.tables.column_text import check_numeric_columns, get_column_identifiers, get_column_labels
from klgui.data.tables.data_rows import format_line_name
from klgui.data.tables.layouts import Layout, LayoutKind, select_layout
from klgui.data.tables.numeric_targets import assign_numeric_target, get_target_cells
from klgui.data.tables.parsing import ParsedTable, RawTable, parse_table, transpose_table
from klgui.data.tables.table_signals import extract_signals
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.errors import InputError
from klgui.runtime.memory import require_memory
from klgui.runtime.messages import format_names, tr
from klgui.runtime.progress import Progress

MAX_CATEGORY_COUNT = 1000
_MAX_CHANNEL_COUNT = 256
_MAX_NOTE_COUNT = 5
_MAX_SPECTRUM_CHANNEL_COUNT = 6


def read_table_dataset(
    raw_table: RawTable, options: LoadOptions, progress: Progress, hints: ReadHints | None
) -> Dataset:
    """Parse a table, and build a data set from the layout that the options name or the cells suggest."""
    table = drop_rows_without_position(parse_table(raw_table, options, progress), options)
    layout = select_layout(table, options, hints)
    if layout.kind is LayoutKind.ROWS:
        data = build_table_dataset(table, options, hints)
    elif options.samples_in == LayoutKind.COLUMNS and not _has_signal_columns(table, layout, options):
        data = _read_transposed_table(raw_table, table, options, progress, hints)
    else:
        data = _build_signal_dataset(table, layout, options, hints)
    return replace(data, ambiguities=(*data.ambiguities, *layout.ambiguities, *_describe_sparse_signals(data)))


def _has_signal_columns(table: ParsedTable, layout: Layout, options: LoadOptions) -> bool:
    """Return whether the columns are plain signals, rather than samples whose variables the first column names."""
    are_signals = options.kind is DataKind.SIGNALS or (options.kind is None and bool(layout.axis_columns))
    has_unnamed_rows = not layout.axis_columns and table.header_details.annotation_rows
    return are_signals and not table.text_column_mask.any() and not has_unnamed_rows


def _read_transposed_table(
    raw_table: RawTable, table: ParsedTable, options: LoadOptions, progress: Progress, hints: ReadHints | None
) -> Dataset:
    row_options = options.replace_options(skip_rows=None, header=None)
    data = build_table_dataset(
        parse_table(transpose_table(raw_table, options), row_options, progress), row_options, hints
    )
    skip_rows, header = table.parse_info.skip_rows, table.parse_info.header
    return replace(data, parse_info=replace(data.parse_info, samples_in="columns", skip_rows=skip_rows, header=header))


def build_table_dataset(table: ParsedTable, options: LoadOptions, hints: ReadHints | None) -> Dataset:
    """Build a data set with a sample for each row."""
    roles = ColumnRoleResolver(table, options, hints)
    values, names, categorical = _extract_features(table, roles, options, hints)
    if categorical and options.kind and options.kind.is_sampled:
        raise InputError(
            "column {name!r} holds text, so the rows cannot be {kind}.",
            code="text_in_sampled_data",
            name=categorical[0][0],
            kind=options.kind.description,
        )
    options = options.replace_options(kind=DataKind.TABLE) if categorical else options
    data = kind_inference.build_dataset_from_rows(values, names, options, table.parse_info.decimal)
    data = replace(
        data,
        categorical_columns=categorical,
        skipped=table.skipped,
        parse_info=replace(table.parse_info, roles=tuple(roles.roles), samples_in="rows"),
        ambiguities=(*table.ambiguities, *data.ambiguities),
    )
    return _drop_empty_rows(_assign_column_roles(data, table, roles, options), values, table)


def _assign_column_roles(data: Dataset, table: ParsedTable, roles: ColumnRoleResolver, options: LoadOptions) -> Dataset:
    """Assign the names, groups, labels and metadata in `table`, which has a row for each sample."""
    data = replace(
        data,
        metadata=roles.extract_metadata(),
        ambiguities=(*data.ambiguities, *roles.ambiguities),
        notes=(*data.notes, *roles.describe_identifiers()),
    )
    if (column := roles.get_column_index("name")) is not None:
        sample_names = get_column_identifiers(table, column)
        data = replace(
            data, source_names=make_unique_names(name or f"row {i + 1}" for i, name in enumerate(sample_names))
        )
    if (column := roles.get_column_index("group")) is not None:
        group_ids = encode_groups(data.metadata[table.column_names[column]])
        data = replace(data, group_ids=group_ids, has_inferred_groups=not options.group_column)
    if (column := roles.get_column_index("label")) is not None:
        data = assign_normalized_labels(data, get_column_labels(table, column))
    if (column := roles.get_column_index("target")) is not None:
        data = assign_numeric_target(data, get_target_cells(table, column), table.column_names[column])
    return data


def _build_signal_dataset(table: ParsedTable, layout: Layout, options: LoadOptions, hints: ReadHints | None) -> Dataset:
    signals = extract_signals(table, layout)
    if isinstance(signals.samples, np.ndarray):
        source = kind_inference.build_signal_source(signals.samples, trim_trailing_nan=signals.axis is None)
    else:
        source = build_list_source(list(signals.samples), 1)
    data = replace(
        Dataset.from_source(DataKind.SIGNALS, source),
        source_names=signals.names,
        channels=signals.channels,
        axis=signals.axis,
        spacing=signals.spacing,
        unit=signals.unit,
        skipped=table.skipped,
        parse_info=replace(table.parse_info, samples_in=layout.kind.value),
        ambiguities=table.ambiguities,
        notes=signals.notes,
    )
    if signals.attributes:
        attributes = ParsedTable.from_columns(signals.attributes, table.parse_info.decimal or ".")
        options = replace(options, feature_columns=(), metadata_columns=(), ignored_columns=())
    elif layout.kind is LayoutKind.BLOCKS:
        attributes = table.select_rows(np.array([rows[0] for rows in layout.row_blocks]))
        signal_columns = [table.column_names[column] for column in (*layout.axis_columns, *layout.value_columns)]
        options = replace(options, feature_columns=tuple(signal_columns))
    else:
        return data
    roles = ColumnRoleResolver(attributes, options, infer_features=False, infer_target=not hints)
    if not signals.attributes:
        data = replace(data, parse_info=replace(data.parse_info, roles=tuple(roles.roles)))
    return _assign_column_roles(data, attributes, roles, options)


def _describe_sparse_signals(data: Dataset) -> tuple[str, ...]:
    """Name the signals that lack most of their values, since interpolation would invent them."""
    if data.kind is not DataKind.SIGNALS:
        return ()
    # Every sixteenth value rules out complete signals at a fraction of the cost.
    names = [
        data.get_sample_name(index)
        for index in range(len(data))
        if np.isnan((sample := data.sample(index))[1::16].sum()) and 2 * np.isnan(sample).sum() > sample.size
    ]
    ambiguity = tr(
        "These signals lack over half of their values, which are interpolated: {names}. Consider excluding them.",
        code="sparse_signals",
        names=format_names(names),
    )
    return (ambiguity,) if names else ()


def assign_normalized_labels(data: Dataset, labels: Array) -> Dataset:
    """Assign `labels` with their misspellings corrected, and note each correction."""
    corrections = find_label_misspellings(Counter(labels.tolist()))
    if corrections:
        labels = np.array([corrections.get(label, label) for label in labels], dtype=object)
    notes = [
        tr("The label {label!r} was read as {corrected!r}.", code="label_corrected", label=label, corrected=corrected)
        for label, corrected in list(corrections.items())[:_MAX_NOTE_COUNT]
    ]
    data = replace(data.replace_labels(labels), notes=(*data.notes, *notes))
    ambiguities = [
        tr(
            "{label!r} was read as a class. Empty those cells if they mean that there is no label.",
            code="missing_marker_as_class",
            label=word,
        )
        for word in ("NA", "null")
        if word in data.class_target.names
    ]
    return replace(data, ambiguities=(*data.ambiguities, *ambiguities))


def _extract_features(
    table: ParsedTable, roles: ColumnRoleResolver, options: LoadOptions, hints: ReadHints | None
) -> tuple[Array, tuple[str, ...], CategoricalColumns]:
    columns = [index for index, role in enumerate(roles.roles) if role == "feature"]
    if not columns:
        raise InputError(
            "it has no column of numbers. Check {option} and {option_decimal}, or name text columns in "
            "{option_features}.",
            code="no_numeric_columns",
            option="separator",
            option_decimal="decimal",
            option_features="feature_columns",
        )
    index_by_name = {table.column_names[index]: index for index in columns}
    if hints and hints.kind.is_sampled and index_by_name.keys() == set(hints.parse_info.feature_columns):
        columns = [index_by_name[name] for name in hints.parse_info.feature_columns]
    categorical_names = dict(hints.categorical_columns) if hints else {}
    numeric_names = set(hints.columns) if hints else set()
    text_columns = {
        index
        for name, index in index_by_name.items()
        if name in categorical_names or (name not in numeric_names and roles.profile.is_text(index))
    }
    check_numeric_columns(table, [index for index in columns if index not in text_columns])
    if not text_columns:
        uses_all_columns = columns == list(range(len(table.column_names)))
        values = table.values if uses_all_columns else table.values.take(columns, axis=1)
        return values, tuple(table.column_names[index] for index in columns), ()
    blocks, names, categorical = [], [], []
    for index in columns:
        name = table.column_names[index]
        categories, block = _encode_one_hot(table, index) if index in text_columns else ((), table.values[:, [index]])
        blocks.append(block)
        names += [format_one_hot_name(name, category) for category in categories] or [name]
        categorical += [(name, categories)] if categories else []
    return np.hstack(blocks), tuple(names), tuple(categorical)


def _encode_one_hot(table: ParsedTable, column: int) -> tuple[tuple[str, ...], FloatArray]:
    name = table.column_names[column]
    categories, codes = encode_labels(get_column_labels(table, column))
    if len(categories) > MAX_CATEGORY_COUNT:
        raise InputError(
            "column {name!r} has {count:,} different texts, past the limit of {limit:,} for a feature. Make it "
            "metadata.",
            code="too_many_categories",
            name=name,
            count=len(categories),
            limit=MAX_CATEGORY_COUNT,
        )
    categories = categories or ("?",)
    require_memory(
        16 * len(codes) * len(categories), tr("One-hot coding the column {name!r}", name=name), tr("Make it metadata.")
    )
    block = (codes[:, None] == np.arange(len(categories))).astype(float)
    block[codes == UNLABELED] = np.nan
    return categories, block


def _drop_empty_rows(data: Dataset, values: Array, table: ParsedTable) -> Dataset:
    candidates = np.flatnonzero(np.isnan(values[:, 0]))
    empty_rows = candidates[np.isnan(values[candidates]).all(axis=1)]
    if len(empty_rows) == len(data):
        raise InputError("its feature columns hold no values.", code="no_values")
    if not len(empty_rows):
        return data
    reason = tr("no values", code="empty_row")
    skipped = (*data.skipped, *((format_line_name(line), reason) for line in table.line_numbers[empty_rows]))
    return replace(data.subset(np.delete(np.arange(len(data)), empty_rows)), skipped=skipped)


def extract_table_samples(table: ParsedTable, options: LoadOptions) -> FileSamples:
    """Convert a file of a directory to a signal whose channels are its columns, or to an image stored as text."""
    if options.kind is DataKind.IMAGES:
        check_numeric_columns(table, list(range(len(table.column_names))))
        return FileSamples(DataKind.IMAGES, [table.values])
    if len(table.values) == 1 and len(table.column_names) > 1:
        check_numeric_columns(table, list(range(len(table.column_names))))
        axis, unit = kind_inference.parse_header_axis(table.column_names, table.parse_info.decimal)
        spacing = None if axis is None else kind_inference.compute_axis_spacing(axis)
        return FileSamples(DataKind.SIGNALS, [table.values[0]], (), axis, spacing, unit, table.parse_info)
    table = drop_rows_without_position(table, options)
    layout = select_layout(table, options, is_recording=True)
    signals = extract_signals(table, layout)
    contents = FileSamples(
        DataKind.SIGNALS,
        list(signals.samples),
        signals.channels,
        signals.axis,
        signals.spacing,
        signals.unit,
        table.parse_info,
    )
    if units := table.header_details.units:
        contents = replace(contents, value_units=tuple(units[column].strip("()[]") for column in layout.value_columns))
    if layout.kind is not LayoutKind.COLUMNS or len(signals.samples) == 1:
        return replace(contents, ambiguities=(*table.ambiguities, *signals.notes))
    is_certain = options.kind or options.preparation.window or layout.axis_columns
    ambiguity = tr(
        "Each file was read as one recording, with a channel a column. Set {option} to 'table' if rows are samples.",
        code="files_read_as_recordings",
        option="kind",
    )
    return replace(
        contents,
        samples=[table.values.take(layout.value_columns, axis=1)],
        channels=tuple(signals.names or ()) if table.parse_info.header else (),
        ambiguities=table.ambiguities if is_certain else (*table.ambiguities, ambiguity),
    )


def has_multiple_samples(table: ParsedTable, options: LoadOptions) -> bool:
    """Return whether a file in a directory is a table of samples, rather than one recording."""
    if options.kind is DataKind.TABLE or options.samples_in or (options.response_column and not options.labels):
        return True
    row_count, column_count = table.values.shape
    if options.kind is DataKind.IMAGES and not options.image_shape:
        return False
    if row_count == 1 or column_count == 1 or options.join_channels:
        return False
    layout = select_layout(table := drop_rows_without_position(table, options), options)
    if layout.kind in (LayoutKind.PAIRS, LayoutKind.BLOCKS) or column_count > min(row_count, _MAX_CHANNEL_COUNT):
        return True
    if layout.kind is LayoutKind.COLUMNS:
        return _has_several_spectra(table, layout)
    if column_count == 2 and not table.text_column_mask.any() and is_axis(table.values[:, 0]):
        return False
    if options.kind is DataKind.SIGNALS or options.preparation.window:
        return False
    roles = ColumnRoleResolver(table, options.replace_options(label_column=None, target_column=None, group_column=None))
    return roles.get_column_index("label") is not None or row_count < kind_inference.MIN_SIGNAL_LENGTH


def _has_several_spectra(table: ParsedTable, layout: Layout) -> bool:
    """Return whether the columns are spectra of several samples, unlike channels such as "Dark" and "Reference"."""
    if not any(SPECTRAL_HEADING_PATTERN.fullmatch(get_axis_heading(table, column)) for column in layout.axis_columns):
        return False
    headings = [table.header_cells[column] for column in layout.value_columns]
    are_numbered = all(map(kind_inference.get_name_affixes, headings))
    return len(headings) > (1 if are_numbered else _MAX_SPECTRUM_CHANNEL_COUNT)
