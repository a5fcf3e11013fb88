"""Stacks of image planes in the memory layout of the kernels, and the operations on them."""

from dataclasses import dataclass

import numpy as np

from klgui.core.statistics import image_kernels as kernels
from klgui.core.statistics.image_filters import ENVELOPE_CODES, FILTER_INDICES, WEIGHT_TITLES, compute_filter_taps
from klgui.core.statistics.image_pooling import accumulate_pooled_sums
from klgui.runtime.allocation import allocate_aligned, round_up_to_lanes
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.jit import kernel

# For even and odd sizes. Both preserve the plane's centre, and blur by the same amount.
_DOWNSAMPLING_TAPS = np.array([[0, 4, 12, 12, 4], [1, 8, 14, 8, 1]], np.float32) / 32
ENVELOPE_SOURCE_INDICES = np.array([FILTER_INDICES[code] for code in ENVELOPE_CODES[1:]])
_CACHE_PIXEL_COUNT = 24_000

PlaneShape = tuple[int, int]


def get_downsampled_size(size: int) -> int:
    """Return half of `size`, rounded up."""
    return (size + 1) // 2


@dataclass(frozen=True)
class PlaneStack:
    """Planes of equal size for a batch of images, with rows padded to whole vectors."""

    padded_values: FloatArray
    """(images, planes, height, pitch)."""
    width: int

    @classmethod
    def allocate_empty(cls, image_count: int, plane_count: int, height: int, width: int) -> PlaneStack:
        """Allocate an uninitialised stack. Rows are vector-aligned, which doubles the memory throughput."""
        return cls(allocate_aligned(image_count, plane_count, height, round_up_to_lanes(width)), width)

    @classmethod
    def from_array(cls, values: Array) -> PlaneStack:
        """Copy `values` (images, planes, height, width) into a new stack."""
        planes = cls.allocate_empty(*values.shape)
        planes.values[...] = values
        planes.padded_values[..., planes.width :] = 0
        return planes

    @property
    def values(self) -> FloatArray:
        return self.padded_values[..., : self.width]

    @property
    def shape(self) -> PlaneShape:
        return self.padded_values.shape[2], self.width

    def downsample_planes(self, rectified_indices: IntArray | None = None) -> PlaneStack:
        """Halve the size of all planes, or of the magnitudes of the planes at `rectified_indices`."""
        stack, rectify = self.padded_values, rectified_indices is not None
        plane_indices = np.arange(stack.shape[1]) if rectified_indices is None else rectified_indices
        out = PlaneStack.allocate_empty(len(stack), len(plane_indices), *map(get_downsampled_size, self.shape))
        kernels.downsample_planes(stack, self.width, plane_indices, rectify, _DOWNSAMPLING_TAPS, out.padded_values)
        return out

    def compute_responses(self, wavelet: str) -> PlaneStack:
        """Compute each plane's response to every filter."""
        stack = self.padded_values
        out = PlaneStack.allocate_empty(len(stack), stack.shape[1] * kernels.FILTER_COUNT, *self.shape)
        kernels.compute_filter_responses(stack, self.width, compute_filter_taps(wavelet), out.padded_values)
        return out

    def pool_responses(
        self, wavelet: str, jobs: IntArray, boxes: IntArray, sums: FloatArray, rectified_indices: IntArray
    ) -> tuple[PlaneStack, PlaneStack]:
        """Filter the planes, and add the responses to `sums` as `accumulate_pooled_sums` does.

        Returns
        -------
        responses : PlaneStack
            Of the last block of images. The first plane's weight maps are appended if a job uses them.
        magnitudes : PlaneStack
            Of all images: the downsampled magnitudes of the responses at `rectified_indices`.
        """
        stack = self.padded_values
        response_count = stack.shape[1] * kernels.FILTER_COUNT
        weight_count = len(WEIGHT_TITLES) if jobs[:, 1:3].max() >= response_count else 0
        block_size = min(max(_CACHE_PIXEL_COUNT // stack[0].size, 1), len(stack))
        responses = PlaneStack.allocate_empty(block_size, response_count + weight_count, *self.shape)
        half_shape = map(get_downsampled_size, self.shape)
        magnitudes = PlaneStack.allocate_empty(len(stack), len(rectified_indices), *half_shape)
        arguments = compute_filter_taps(wavelet), jobs, boxes, rectified_indices, _DOWNSAMPLING_TAPS
        _pool_responses(stack, self.width, *arguments, responses.padded_values, sums, magnitudes.padded_values)
        return responses, magnitudes

    def compute_envelopes(self) -> PlaneStack:
        """Turn the downsampled magnitudes of ENVELOPE_SOURCE_INDICES into ENVELOPE_CODES, at half the size again."""
        smoothed = self.downsample_planes()
        h, v, rising, falling = (smoothed.padded_values[:, index : index + 1] for index in range(4))
        aligned = np.sqrt((h - v) ** 2 + (rising - falling) ** 2)
        return PlaneStack(np.concatenate([aligned, smoothed.padded_values], axis=1), smoothed.width)


@kernel
def _pool_responses(
    planes: FloatArray,
    width: int,
    taps: FloatArray,
    jobs: IntArray,
    boxes: IntArray,
    plane_indices: IntArray,
    downsampling_taps: FloatArray,
    responses: FloatArray,
    sums: FloatArray,
    magnitudes: FloatArray,
) -> None:
    """Process `len(responses)` images at a time. In Python, this loop would wait for the GIL at each step."""
    response_count = planes.shape[1] * kernels.FILTER_COUNT
    for start in range(0, len(planes), len(responses)):
        stop = min(start + len(responses), len(planes))
        stack = responses[: stop - start]
        kernels.compute_filter_responses(planes[start:stop], width, taps, stack)
        if stack.shape[1] > response_count:
            kernels.compute_weight_maps(stack, response_count)
        accumulate_pooled_sums(stack, jobs, boxes, sums[start:stop])
        # A literal True would compile downsample_planes a second time.
        kernels.downsample_planes(
            stack, width, plane_indices, len(plane_indices) > 0, downsampling_taps, magnitudes[start:stop]
        )


def upsample_attribution(attribution: FloatArray, shape: PlaneShape) -> FloatArray:
    """Distribute a map of downsampled planes over the source pixels of size `shape`, preserving its sum."""
    if attribution.shape == shape:
        return attribution
    half_shape = get_downsampled_size(shape[0]), get_downsampled_size(shape[1])
    attribution = upsample_attribution(attribution, half_shape)
    for size in shape:
        padded = np.zeros((size + 4, attribution.shape[1]))
        for tap, weight in enumerate(_DOWNSAMPLING_TAPS[size % 2]):
            padded[tap : tap + size : 2] += weight * attribution
        padded[2] += padded[:2].sum(axis=0)
        padded[-3] += padded[-2:].sum(axis=0)
        attribution = padded[2:-2].T
    return attribution
