"""Where a data set's samples are kept."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from klgui.data.sample_operations import get_native_dtype, infer_full_scale
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.errors import InputError

FULL_SCALE_SAMPLE_COUNT = 8
"""The number of samples inspected to distinguish images in 0..1 from measurements."""


class SampleSource(Protocol):
    """Samples by index. Every method may be called from several threads at once."""

    @property
    def shapes(self) -> IntArray:
        """Sizes without channels: (N, 2) for images, (N, 1) for signals and table rows."""

    @property
    def channel_count(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of every batch."""

    def get_sample(self, index: int) -> Array:
        """Return one sample, in its stored type."""

    def get_batch(self, indices: IntArray) -> Array:
        """Return samples of one size as (n, *size, channel_count), in a native type that numba accepts."""


class ArraySource:
    """Samples of one size, held in one array without a copy."""

    def __init__(self, values: Array, spatial_ndim: int) -> None:
        self.values = values
        self._with_channels = values if values.ndim > 1 + spatial_ndim else values[..., None]
        self.shapes: IntArray = np.broadcast_to(values.shape[1 : 1 + spatial_ndim], (len(values), spatial_ndim))
        self.channel_count: int = self._with_channels.shape[-1]
        self.dtype = get_native_dtype(values.dtype)

    def get_sample(self, index: int) -> Array:
        return np.asarray(self.values[index])

    def get_batch(self, indices: IntArray) -> Array:
        is_consecutive = len(indices) and (np.diff(indices) == 1).all()
        batch = self._with_channels[slice(indices[0], indices[-1] + 1) if is_consecutive else indices]
        return batch.astype(self.dtype, copy=False)


class CallbackSource:
    """Samples fetched one at a time: from a list, from disk, or computed from other samples.

    In a batch, a grey sample fills every channel, and `gains` scales each type to the common one.
    """

    def __init__(
        self,
        fetch_sample: Callable[[int], Array],
        shapes: IntArray,
        channel_count: int,
        dtype: np.dtype[Any],
        gains: Mapping[np.dtype[Any], float] | None = None,
    ) -> None:
        self._fetch_sample = fetch_sample
        self._gains = gains or {}
        self.shapes = shapes
        self.channel_count = channel_count
        self.dtype = dtype

    def get_sample(self, index: int) -> Array:
        return self._fetch_sample(index)

    def get_batch(self, indices: IntArray) -> Array:
        size = tuple(self.shapes[indices[0]])
        batch = np.empty((len(indices), *size, self.channel_count), self.dtype)
        for output, index in zip(batch, indices.tolist(), strict=True):
            sample = self._fetch_sample(index)
            if gain := self._gains.get(sample.dtype):
                sample = sample * self.dtype.type(gain) if self.dtype.kind == "f" else np.rint(sample * gain)
            output[...] = sample.reshape(*size, -1)
        return batch


def build_mixed_source(
    fetch_sample: Callable[[int], Array],
    shapes: Sequence[tuple[int, ...]],
    dtypes: Sequence[np.dtype[Any]],
    spatial_ndim: int,
    significant_bits: int | None = None,
    use_dtype_range: bool = False,
) -> CallbackSource:
    """Build a source of samples whose `shapes` (with channels) and `dtypes` differ.

    Images of several bit depths are scaled to the full scale of the deepest. See `infer_full_scale` for
    `significant_bits`. With `use_dtype_range`, the full scale of uint16 is 65,535, whatever bits are in use.
    """
    distinct_dtypes = set(dtypes)
    common_dtype = get_native_dtype(np.result_type(*distinct_dtypes))
    gains = {}
    if spatial_ndim == 2 and len(distinct_dtypes) > 1:

        def infer_scale(dtype: np.dtype[Any]) -> float | None:
            if use_dtype_range and dtype.name == "uint16":
                return np.iinfo(dtype).max
            is_float = dtype.kind == "f"
            indices = [
                index
                for index, other in enumerate(dtypes)
                if (other.kind == "f" if is_float else other.name == dtype.name)
            ]
            samples = map(fetch_sample, indices[:FULL_SCALE_SAMPLE_COUNT] if is_float else indices)
            return infer_full_scale(dtype, samples, significant_bits)

        if full_scale := infer_scale(common_dtype):
            narrow_dtypes = [
                dtype for dtype in distinct_dtypes if dtype.kind == "u" and dtype.name != common_dtype.name
            ]
            gains = {dtype: full_scale / (infer_scale(dtype) or np.iinfo(dtype).max) for dtype in narrow_dtypes}
    channel_counts = {shape[spatial_ndim] if len(shape) > spatial_ndim else 1 for shape in set(shapes)}
    if len(channel_counts - {1} if spatial_ndim == 2 else channel_counts) > 1:
        raise InputError(
            "The samples have {counts} channels. They must all have the same number.",
            code="channel_counts_differ",
            counts=sorted(channel_counts),
        )
    sizes = np.array([shape[:spatial_ndim] for shape in shapes], dtype=np.intp)
    return CallbackSource(fetch_sample, sizes, max(channel_counts), common_dtype, gains)


def build_list_source(samples: Sequence[Array], spatial_ndim: int) -> CallbackSource:
    """Build a source of the arrays in `samples`, without a copy."""
    shapes, dtypes = [sample.shape for sample in samples], [sample.dtype for sample in samples]
    return build_mixed_source(samples.__getitem__, shapes, dtypes, spatial_ndim)
