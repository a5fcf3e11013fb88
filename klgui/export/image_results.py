"""The table and the map files that a region or defect model gives for a set of images."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from klgui.data.dataset import Dataset
from klgui.export.sample_tables import append_failure_rows
from klgui.export.table import ColumnBlock, ExportTable, make_text_array, reserve_unique_name
from klgui.model.image_model import ImageModel, ImageResult
from klgui.runtime.arrays import Array
from klgui.runtime.atomic_write import open_atomic_writer
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import NULL_PROGRESS, Progress

_UNSAFE_CHARACTERS = re.compile(r'[<>:"\\|?*\x00-\x1f]')


def iter_exported_results(
    model: ImageModel,
    data: Dataset,
    map_directory: Path | None = None,
    progress: Progress = NULL_PROGRESS,
    names: Sequence[str] | None = None,
) -> Iterator[ImageResult]:
    """Yield the results of the conformed `data` without their maps, which are written to `map_directory` if given.

    The files are named after `names`, which default to the samples' names.
    """
    results = model.iter_results(data, bool(map_directory), progress)
    return iter_written_results(results, names or data.names, map_directory, data.input_paths)


def iter_written_results(
    results: Iterable[ImageResult], names: Sequence[str], map_directory: Path | None, inputs: tuple[Path, ...]
) -> Iterator[ImageResult]:
    """Write the maps of `results` to `map_directory`, never over one of `inputs`, and yield them without their maps."""
    used_names: set[str] = set()
    for name, result in zip(names, results, strict=True):
        if map_directory:
            stem = reserve_unique_name(_make_relative_path(name), used_names, "{} ({})")
            _write_maps(result.maps, map_directory / stem, inputs)
        yield replace(result, maps={})


def build_image_table(model: ImageModel, data: Dataset, results: Sequence[ImageResult]) -> ExportTable:
    """Build the table with a row for each of `results`, then a row for each image that could not be read."""
    descriptions = model.describe_measurements()
    values = np.array([result.measurements for result in results], float).reshape(len(results), len(descriptions))
    blocks = (
        ColumnBlock("name", make_text_array(data.names), tr("The sample's name, or its number.")),
        ColumnBlock("predicted", make_text_array([result.label for result in results]), tr("The predicted class.")),
    )
    table = ExportTable(tr("Image results"), blocks, data.notes).append_user_columns(
        ColumnBlock(name, column, description, has_integers=name.endswith("_count"))
        for (name, description), column in zip(descriptions.items(), values.T, strict=True)
    )
    return append_failure_rows(table, data)


def check_map_directory(directory: Path | None, model: object, inputs: Iterable[Path | None]) -> None:
    """Raise InputError if `model` gives no maps, or if they would be read as data below one of `inputs`."""
    if directory is None:
        return
    if not isinstance(model, ImageModel):
        raise InputError("Only a region or defect model gives maps. Leave out --maps.", code="model_has_no_maps")
    for path in filter(None, inputs):
        if directory.resolve().is_relative_to(path.resolve()):
            raise InputError(
                "The maps cannot be written to {directory}, which is part of the input {path}. Choose another folder.",
                code="map_directory_is_input",
                directory=directory,
                path=path,
            )


def _make_relative_path(name: str) -> str:
    """Return a portable path below the output directory that keeps the subdirectories of the sample's `name`."""
    return "/".join(part if part.strip(". ") else "_" for part in _UNSAFE_CHARACTERS.sub("_", name).split("/"))


def _write_maps(maps: Mapping[str, Array], stem: Path, inputs: tuple[Path, ...]) -> None:
    """Write each map to `stem`.NAME.png if it holds integers, and else to `stem`.NAME.tif."""
    from PIL import Image

    try:
        stem.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            "The folder {path} cannot be created: {reason}.",
            code="map_directory_unusable",
            path=stem.parent,
            reason=error.strerror or error,
        ) from error
    for name, values in maps.items():
        suffix, image_format = ("tif", "TIFF") if values.dtype.kind == "f" else ("png", "PNG")
        with open_atomic_writer(stem.with_name(f"{stem.name}.{name}.{suffix}"), inputs) as file:
            Image.fromarray(values).save(file, image_format)
