"""Loads a directory or a file as a Dataset."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from klgui.data.dataset import Dataset
from klgui.data.hints import ReadHints
from klgui.data.kinds import DataKind
from klgui.data.options import LoadOptions
from klgui.data.preparing import prepare_dataset
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS, Progress


def load(path: str | os.PathLike[str], *, progress: Progress = NULL_PROGRESS, **options: Any) -> Dataset:
    """Read a directory or a file, and prepare its samples. `options` are the fields of LoadOptions and Preparation."""
    load_options = LoadOptions.from_keywords(**options)
    return prepare_dataset(read_raw_dataset(path, load_options, progress), load_options.preparation, progress)


def read_raw_dataset(
    path: str | os.PathLike[str],
    options: LoadOptions,
    progress: Progress = NULL_PROGRESS,
    hints: ReadHints | None = None,
) -> Dataset:
    """Read the samples without preparing them. `hints` take precedence over the readers' inference."""
    from klgui.data.path_loading import read_path  # the readers' libraries stay off the start-up path

    path_text = os.fspath(path)
    path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111  (links keep their names)
    if not path_text:
        raise InputError("The path is empty. Give a file or a folder.", code="path_not_found", path=path_text)
    if not os.path.exists(path):  # noqa: PTH110  (never raises)
        raise InputError("{path} does not exist. Check the path.", code="path_not_found", path=path_text)
    if not path.is_dir() and not path.is_file():
        raise InputError(
            "{path} is neither a folder nor a regular file. Save the data to a file.",
            code="not_regular_file",
            path=path,
        )
    data = replace(read_path(path, options, progress, hints), path=path, options=options)
    if options.sample_rate and data.kind is DataKind.SIGNALS:
        return replace(data, spacing=1 / options.sample_rate, unit="s", axis=None)
    if options.pixel_size and data.kind is DataKind.IMAGES:
        return replace(data, spacing=options.pixel_size, unit="µm")
    return data
