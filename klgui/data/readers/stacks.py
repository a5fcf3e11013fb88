"""Splits a multidimensional image into planes, or projects it."""

from math import prod

import numpy as np

from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError

_SAMPLE_AXES = "YXCS"


def split_hyperstack(values: Array, axes: str, stack: str | None) -> Array:
    """Return the images in an array with named axes.

    Parameters
    ----------
    values : ndarray
    axes : str
        One letter for each axis, as in OME: Y and X are required, and C and S are channels.
    stack : str or None
        The load option. "max", "mean" or a plane number from 1 reduces the Z axis or, without one, all further axes.
        "planes" and None keep every plane.

    Returns
    -------
    ndarray of shape (n_images, height, width, n_channels)
        Of the dtype of `values`, which identifies the full scale.
    """
    sample_axes = [axes.index(axis) for axis in _SAMPLE_AXES if axis in axes]
    further_axes = [index for index in range(values.ndim) if index not in sample_axes]
    depth_axes = [index for index in further_axes if axes[index] == "Z" and values.shape[index] > 1] or further_axes
    outer_axes = [index for index in further_axes if index not in depth_axes]
    height, width, *channel_sizes = (values.shape[index] for index in sample_axes)
    image_shape = (height, width, prod(channel_sizes))
    if stack in (None, "planes"):
        return values.transpose(*further_axes, *sample_axes).reshape(-1, *image_shape)
    depth = prod(values.shape[index] for index in depth_axes)
    stacks = values.transpose(*outer_axes, *depth_axes, *sample_axes).reshape(-1, depth, *image_shape)
    if stack == "max":
        return np.asarray(np.fmax.reduce(stacks, axis=1))
    if stack == "mean":
        mean = stacks.mean(axis=1, dtype=float)
        return np.asarray(mean if values.dtype.kind == "f" else np.rint(mean), dtype=values.dtype)
    if int(stack) > depth:
        raise InputError(
            "it has {count} planes, so {option} cannot be {stack}.",
            code="plane_out_of_range",
            count=depth,
            option="stack",
            stack=stack,
        )
    return stacks[:, int(stack) - 1]
