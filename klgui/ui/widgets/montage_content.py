"""The choice and the rendering of the samples of a montage. Every function is safe on a worker."""

import re
from collections.abc import Sequence
from dataclasses import replace
from math import isqrt

import numpy as np
from PySide6.QtCore import QSizeF
from PySide6.QtGui import QColor

from klgui.data.dataset import Dataset
from klgui.data.sample_operations import RGB_CHANNEL_NAMES
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.errors import InputError
from klgui.runtime.messages import tr
from klgui.runtime.progress import Progress
from klgui.ui.widgets.channel_roles import ChannelRoles, infer_dataset_roles
from klgui.ui.widgets.image_rendering import (
    compute_display_levels,
    decimate_image,
    render_intensity_image,
    select_display_channels,
)
from klgui.ui.widgets.montage import MontageBlock, MontageContent, MontageTile

MAX_SAMPLE_COUNT = 200
_MAX_TOTAL_PIXEL_COUNT = 4096**2
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{2,3}$")

type SampleGroup = tuple[str, int, Sequence[int]]
"""The title, the class code and the sample indices of one block."""


def group_typical_samples(data: Dataset, scores: FloatArray, candidates: IntArray, count: int) -> list[SampleGroup]:
    """Return, for each class, the `count` of `candidates` whose `scores` are nearest to the median of their class."""
    groups: list[SampleGroup] = []
    for code, name in enumerate(data.class_target.names):
        if len(indices := candidates[data.class_target.codes[candidates] == code]):
            distances = np.linalg.norm(scores[indices] - np.median(scores[indices], axis=0), axis=1)
            groups.append((name, code, indices[np.argsort(distances, kind="stable")[:count]].tolist()))
    return groups


def group_selected_samples(data: Dataset, indices: IntArray) -> list[SampleGroup]:
    """Return one group for each sample, under its name without the file's suffix."""
    _check_sample_count(len(indices))
    return [
        (_FILE_SUFFIX.sub("", data.get_sample_name(index)), int(data.class_target.codes[index]), [index])
        for index in indices.tolist()
    ]


def build_montage_content(
    data: Dataset, groups: Sequence[SampleGroup], split_channels: bool, progress: Progress
) -> MontageContent:
    """Read and render the images. With `split_channels`, each sample has a row: its composite, then each channel.

    A channel has the same display levels in every image, so that brightness can be compared. The channels of a color
    photograph also share their levels, which keeps its hues.
    """
    indices = [index for _, _, group_indices in groups for index in group_indices]
    _check_sample_count(len(indices))
    if not indices:
        return MontageContent()
    max_size, images = isqrt(_MAX_TOTAL_PIXEL_COUNT // (len(indices) * data.channel_count)), {}
    for position, index in enumerate(indices):
        progress.report_progress(tr("Reading the images"), position / len(indices))
        image = np.atleast_3d(decimate_image(data.sample(index), max_size)).astype(np.float32)
        images[index] = np.broadcast_to(image, (*image.shape[:2], data.channel_count))  # a gray file among color ones
    is_photograph = data.channels == RGB_CHANNEL_NAMES
    low, high = _compute_shared_levels(list(images.values()), is_photograph)
    roles = infer_dataset_roles(data)
    if roles.backgrounds:
        roles = replace(roles, backgrounds=tuple(((roles.backgrounds - low) / (high - low)).tolist()))

    def render_tiles(index: int) -> list[MontageTile]:
        progress.check_cancelled()
        image, size = (images[index] - low) / (high - low), QSizeF(*data.shapes[index, ::-1].tolist())
        tiles = [MontageTile(render_intensity_image(select_display_channels(image, None, roles), (0, 1)), size)]
        for channel, name in enumerate(data.channels if split_channels else ()):
            tiles.append(MontageTile(render_intensity_image(image[..., channel], (0, 1)), size, name))
        return tiles

    blocks = []
    for title, code, group_indices in groups:
        rows = list(map(render_tiles, group_indices))
        blocks.append(MontageBlock(title, code, rows if len(rows[0]) > 1 else [[row[0] for row in rows]]))
    channel_colors = [] if is_photograph else _list_channel_colors(data.channels, roles)
    return MontageContent(blocks, channel_colors, data.spacing, data.unit)


def _check_sample_count(count: int) -> None:
    if count > MAX_SAMPLE_COUNT:
        raise InputError(
            "A montage holds at most {limit:,} samples, and this one would have {count:,}.",
            code="montage_too_large",
            limit=MAX_SAMPLE_COUNT,
            count=count,
        )


def _compute_shared_levels(images: Sequence[Array], is_photograph: bool) -> tuple[Array, Array]:
    """Return the black and the white level of each channel, which span the automatic levels of every image."""
    levels = np.array([[compute_display_levels(plane) for plane in np.moveaxis(image, 2, 0)] for image in images])
    low, high = levels[..., 0].min(axis=0), levels[..., 1].max(axis=0)
    if is_photograph:
        low, high = np.full_like(low, min(low.min(), 0)), np.full_like(high, high.max())
    return low, np.where(high > low, high, low + 1)


def _list_channel_colors(names: Sequence[str], roles: ChannelRoles) -> list[tuple[str, QColor]]:
    """Return the color of each channel that the composite shows, by composing one unit pixel for each channel."""
    if not names:
        return []
    roles = replace(roles, backgrounds=(0.0,) * len(names))
    colors = select_display_channels(np.eye(len(names))[None], None, roles)[0]
    return [(name, QColor.fromRgbF(*rgb)) for name, rgb in zip(names, colors.tolist(), strict=True) if any(rgb)]
