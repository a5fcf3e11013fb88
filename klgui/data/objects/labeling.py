"""Gives the label image of each field, from its segmentation or from the user's mask."""

from collections import Counter
from pathlib import Path

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.objects.masks import MaskDirectory, read_mask
from klgui.data.objects.segmenting import segment_field
from klgui.data.options import Preparation
from klgui.data.sample_operations import find_channel_indices, resize_labels
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError
from klgui.runtime.messages import get_message_code
from klgui.runtime.progress import Progress


class FieldLabeler:
    """Labels the objects in the unprepared images `fields`, within the crop of `steps`."""

    def __init__(self, fields: Dataset, steps: Preparation) -> None:
        self._fields, self._steps = fields, steps
        left, top, width, height = steps.crop or (0, 0, 2**31, 2**31)
        self.crop_box = np.s_[top : top + height, left : left + width]
        self.mask_paths: list[Path | None] = []
        """For each field; empty if the fields are segmented."""
        if directory := steps.mask_directory:
            masks = MaskDirectory(Path(directory), fields.input_paths)
            self.mask_paths = [masks.find_mask(name) for name in fields.names]
            for path, count in Counter(filter(None, self.mask_paths)).most_common(1):
                if count > 1:
                    raise InputError(
                        "{path} matches several images. Put the masks in sub-folders like those of the images.",
                        code="mask_ambiguous",
                        path=path,
                    )

    def compute_labels(self, index: int, progress: Progress) -> Array | None:
        """Return the labels of the cropped field `index`, or None if it lacks a mask."""
        fields, steps = self._fields, self._steps
        if self.mask_paths:
            return self._read_labels(index, path, progress) if (path := self.mask_paths[index]) else None
        image = np.atleast_3d(fields.sample(index)[self.crop_box])
        if steps.channels and not steps.object_channel:
            image = image[
                ..., np.minimum(find_channel_indices(fields.channels, True, steps.channels), image.shape[2] - 1)
            ]
        return segment_field(image, fields.channels, steps, progress) if image.size else np.zeros(image.shape[:2], int)

    def _read_labels(self, index: int, path: Path, progress: Progress) -> Array:
        labels, shape = read_mask(path, progress), tuple(self._fields.shapes[index].tolist())
        if "pixel_size_converted" in map(get_message_code, self._fields.notes):
            labels = resize_labels(labels, shape)
        if labels.shape != shape:
            raise InputError(
                "The mask {path} has {actual} pixels, and its image has {expected}. They must have the same size.",
                code="mask_size_mismatch",
                path=path,
                actual=" × ".join(map(str, labels.shape[::-1])),
                expected=" × ".join(map(str, shape[::-1])),
            )
        return labels[self.crop_box]
