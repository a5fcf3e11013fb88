"""Applies the steps of a Preparation in their order. It lies above the readers, since masks of objects are files."""

from dataclasses import replace

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.options import Preparation
from klgui.data.preparation.steps import apply_value_steps, cut_samples, resize_samples
from klgui.runtime.errors import InputError
from klgui.runtime.progress import NULL_PROGRESS, Progress


def prepare_dataset(data: Dataset, steps: Preparation, progress: Progress = NULL_PROGRESS) -> Dataset:
    """Apply all of `steps` that suit the kind of data."""
    return apply_value_steps(apply_shape_steps(data, steps, progress), steps)


def apply_shape_steps(data: Dataset, steps: Preparation, progress: Progress = NULL_PROGRESS) -> Dataset:
    """Apply the steps that select a sample's values: channels, crop, range, tiles, objects and size."""
    if data.parent is None and steps != Preparation():
        data = replace(data, parent=data, parent_indices=np.arange(len(data)))
    if data.kind is DataKind.TABLE:
        return data
    prepared = cut_samples(data, steps)
    if steps.objects and data.kind is DataKind.IMAGES:
        from klgui.data.objects.cutting import cut_objects  # imports SciPy, which start-up must not

        if steps.tile:
            raise InputError(
                "{option} and {option_tile} cannot both be set. Large images are segmented in tiles in any case.",
                code="objects_and_tiles",
                option="objects",
                option_tile="tile",
            )
        prepared = cut_objects(prepared, data, steps, progress)
    return resize_samples(prepared, steps.size) if steps.size else prepared
