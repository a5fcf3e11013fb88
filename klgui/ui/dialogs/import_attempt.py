"""One attempt to load data for the import preview. It runs on a worker."""

from dataclasses import dataclass, replace
from pathlib import Path

from klgui.data.dataset import Dataset
from klgui.data.directories.path_labels import suggest_label_pattern
from klgui.data.kinds import DataKind
from klgui.data.loading import read_raw_dataset
from klgui.data.options import LoadOptions, ParseInfo
from klgui.data.preparing import prepare_dataset
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress
from klgui.ui.dialogs.import_options import ImportContext

_PATTERN_SAMPLE_COUNT = 5000


@dataclass(frozen=True)
class ImportAttempt:
    """The outcome of loading with `options`. If `data` is None, `error_message` gives the reason."""

    options: LoadOptions
    context: ImportContext
    raw_data: Dataset | None = None
    """Before its preparation."""
    data: Dataset | None = None
    error_message: str = ""


def run_import_attempt(
    path: Path, options: LoadOptions, previous: ImportAttempt | None, progress: Progress
) -> ImportAttempt:
    """Read and prepare the data, reusing what `previous` read if only the preparation changed."""
    try:
        raw_data = _get_reusable_data(previous, options) or read_raw_dataset(path, options, progress)
    except InputError as error:
        context = _build_failure_context(path, options, previous, progress)
        return ImportAttempt(options, context, error_message=error.message)
    context = _build_context(raw_data)
    try:
        return ImportAttempt(options, context, raw_data, prepare_dataset(raw_data, options.preparation, progress))
    except InputError as error:
        return ImportAttempt(options, context, raw_data, error_message=error.message)


def _build_context(data: Dataset) -> ImportContext:
    names = [] if data.source_names is None else data.names
    pattern = suggest_label_pattern(names[:: len(names) // _PATTERN_SAMPLE_COUNT + 1]) if data.labels is None else None
    return ImportContext(
        data.kind, data.parse_info, data.label_parse_info, data.channels, names, pattern, data.spacing, data.unit
    )


def _get_reusable_data(previous: ImportAttempt | None, options: LoadOptions) -> Dataset | None:
    if previous is None or previous.raw_data is None:
        return None
    # The preparation takes part in inferring whether the rows of a table are signals.
    if previous.raw_data.parse_info.samples_in and previous.raw_data.kind is not DataKind.IMAGES:
        return None
    is_reusable = replace(previous.options, preparation=options.preparation) == options
    return replace(previous.raw_data, options=options) if is_reusable else None


def _build_failure_context(
    path: Path, options: LoadOptions, previous: ImportAttempt | None, progress: Progress
) -> ImportContext:
    from klgui.data.path_loading import preview_table

    context = previous.context if previous else ImportContext()
    parse_info = preview_table(path, options, progress)
    label_info = preview_table(Path(options.labels), LoadOptions(), progress) if options.labels else ParseInfo()
    return replace(
        context,
        parse_info=context.parse_info if parse_info == ParseInfo() else parse_info,
        label_parse_info=label_info,
        has_failed=context.has_failed or not context.sample_names or bool(context.parse_info.columns),
    )
