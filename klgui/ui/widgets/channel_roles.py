"""Detection of a bright-field channel, which is displayed in gray beneath the fluorescence channels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from weakref import WeakKeyDictionary

import numpy as np

from klgui.data.dataset import Dataset
from klgui.data.kinds import DataKind
from klgui.data.sample_operations import RGB_CHANNEL_NAMES
from klgui.runtime.arrays import Array, subsample_evenly
from klgui.runtime.errors import InputError

_BRIGHT_FIELD_NAME = re.compile(r"bright|transmi|phase|(?<![a-z])(bf|dic|trans|tl)(?![a-z])", re.IGNORECASE)
_MIN_TAIL_RATIO = 2
"""The minimum ratio of a bright-field channel's lower tail to its upper tail, both measured from its median."""
_MAX_IMAGE_COUNT = 7
_MAX_GRID_SIZE = 48


@dataclass(frozen=True)
class ChannelRoles:
    """How the channels of an image form its composite."""

    bright_field_index: int | None = None
    backgrounds: tuple[float, ...] = ()
    """With a bright-field channel: the median of each channel."""


_roles_by_source: WeakKeyDictionary[object, ChannelRoles] = WeakKeyDictionary()


def infer_image_roles(image: Array) -> ChannelRoles:
    """Infer the roles from one image without channel names. Three channels are taken as RGB."""
    if image.ndim < 3 or image.shape[2] in (1, 3) or not image.size:
        return ChannelRoles()
    return _infer_roles([_compute_quantiles(image)], ())


def infer_dataset_roles(data: Dataset) -> ChannelRoles:
    """Infer the roles for all images of `data`, so that an empty field is colored like the others.

    The first call for a data set reads several of its images, so it belongs on a worker.
    """
    if data.kind is not DataKind.IMAGES or data.channel_count == 1 or set(data.channels) <= set(RGB_CHANNEL_NAMES):
        return ChannelRoles()
    if data.source not in _roles_by_source:
        quantiles = []
        for index in subsample_evenly(np.arange(len(data)), _MAX_IMAGE_COUNT).tolist():
            with suppress(InputError, OSError):  # the viewer reports an unreadable file when it is selected
                if (image := data.sample(index)).shape[2:] == (data.channel_count,):
                    quantiles.append(_compute_quantiles(image))
        _roles_by_source[data.source] = _infer_roles(quantiles, data.channels) if quantiles else ChannelRoles()
    return _roles_by_source[data.source]


def _compute_quantiles(image: Array) -> Array:
    """Return the 1st, 50th and 99th percentile of each channel, of shape (3, channels)."""
    grid = image[:: ceil(image.shape[0] / _MAX_GRID_SIZE), :: ceil(image.shape[1] / _MAX_GRID_SIZE)]
    return np.asarray(np.percentile(np.nan_to_num(grid.astype(float), posinf=0, neginf=0), [1, 50, 99], axis=(0, 1)))


def _infer_roles(quantiles: Sequence[Array], names: Sequence[str]) -> ChannelRoles:
    """Find the one channel that is named as bright-field or, failing that, has dark objects on a bright background."""
    low, median, high = np.median(quantiles, axis=0)
    indices = [index for index, name in enumerate(names) if _BRIGHT_FIELD_NAME.search(name)]
    indices = indices or np.flatnonzero(median - low > _MIN_TAIL_RATIO * (high - median)).tolist()
    return ChannelRoles(indices[0], tuple(median.tolist())) if len(indices) == 1 else ChannelRoles()
