"""klgui apply --watch: classifies the files of a directory as they arrive, until it is stopped."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from time import sleep

from klgui.cli.assignments import parse_load_options
from klgui.cli.terminal import print_diagnostic, print_result
from klgui.export.image_results import check_map_directory
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.log import PredictionLog
from klgui.export.routine.records import LogRecord
from klgui.export.routine.watcher import POLL_INTERVAL_S, TRANSIENT_ERROR_CODES, DirectoryWatcher, require_directory
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr, tr_plural
from klgui.runtime.progress import Progress


def run_watch_command(arguments: Namespace, progress: Progress) -> None:
    """Append to the log `arguments.out` until SIGINT or SIGTERM, which is the normal end."""
    model = LockedModel.from_path(arguments.analysis, parse_load_options(arguments.set), arguments.task)
    print_task_note(model.tasks, arguments.task)
    directory = arguments.data.expanduser()
    require_directory(directory)
    check_map_directory(arguments.maps, model.pipeline, (directory, model.find_training_path()))
    model = replace(model, map_directory=arguments.maps)
    with PredictionLog(arguments.out, model.model_id, progress, model.measurement_names) as log:
        watcher, last_warning = DirectoryWatcher(model, directory, log), ""
        try:
            print_result(tr("Watching {path} with model {model}. Ctrl+C stops.", path=directory, model=model.model_id))
            while True:
                warning = _poll_directory(watcher, log, progress)
                if warning and warning != last_warning:
                    print_diagnostic(tr("Waiting, with nothing lost: {reason}", reason=warning))
                last_warning = warning
                sleep(POLL_INTERVAL_S)
        except KeyboardInterrupt:
            print_result(tr("Stopped. The same command resumes {path}.", path=arguments.out))


def print_task_note(tasks: Sequence[str], requested_task: str | None) -> None:
    """Name the default model if the analysis holds several, and none was requested."""
    if requested_task is None and len(tasks) > 1:
        template = tr("Note: the model for {task} is applied. --task {other} applies the other one.")
        print_diagnostic(template.format(task=tasks[0], other=tasks[1]))


def _poll_directory(watcher: DirectoryWatcher, log: PredictionLog, progress: Progress) -> str:
    """Poll once, and return the message of an error that may pass, or an empty string."""
    try:
        for records in watcher.poll_files(progress):
            _print_batch(records, log.row_count)
    except InputError as error:
        if error.code not in TRANSIENT_ERROR_CODES:
            raise
        return error.message
    return ""


def _print_batch(records: list[LogRecord], total: int) -> None:
    for record in records:
        if record.error:
            print_diagnostic(tr("Unreadable: {name}: {reason}", name=record.file, reason=record.error))
    print_result(
        tr_plural(
            "Logged {count:,} row; {total:,} in all.",
            "Logged {count:,} rows; {total:,} in all.",
            len(records),
            total=total,
        )
    )
