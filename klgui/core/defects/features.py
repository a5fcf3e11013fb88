"""The features of each cell of a grid over an image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.core.defects.lines import CONTRAST_RADIUS_CELLS, LineBank, compute_line_peaks
from klgui.core.local.filters import LocalFeature, create_packet_filters
from klgui.core.local.kernels import reduce_plane
from klgui.core.local.statistics import LocalStatistics
from klgui.core.local.tiles import PixelBox
from klgui.runtime.arrays import Array, FloatArray, IntArray

CELL_LEVEL = 3
CELL_SIZE = 2**CELL_LEVEL
"""In pixels."""
LINE_BANKS = (
    LineBank(0, 20, 7), LineBank(1, 12, 4), LineBank(1, 1, 0), LineBank(2, 12, 4), LineBank(2, 1, 0),
)  # fmt: skip
"""By ascending level. Like the list in `PacketCellFeatures.statistics`, they are part of the saved format."""
_ENVELOPE_CODES = ("h", "v", "r", "f", "hh", "vv")
_LINE_MARGIN = (CONTRAST_RADIUS_CELLS + 19) * CELL_SIZE
"""Covers the contrast's window, and the longest filter with its profile and the pyramid's filters."""
_CONTRAST_FLOOR_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class PacketCellFeatures:
    """Local packet statistics and line filters, for each channel.

    The first `texture_count` features form one vector, and each of the rest is judged on its own.
    """

    envelope_floors: tuple[float, ...]

    @cached_property
    def statistics(self) -> LocalStatistics:
        filters = create_packet_filters()
        features = [
            LocalFeature(filters[code], level, CELL_LEVEL - level)
            for level in range(CELL_LEVEL + 1)
            for code in _ENVELOPE_CODES
        ]
        features += [LocalFeature(filters["a"], level) for level in range(CELL_LEVEL - 1, CELL_LEVEL + 2)]
        return LocalStatistics(tuple(features), self.envelope_floors)

    @property
    def texture_count(self) -> int:
        return self.statistics.feature_count

    @cached_property
    def peak_groups(self) -> tuple[IntArray, ...]:
        """For each of LINE_BANKS, the indices of its features, which share a limit. Only large values are unusual."""
        bank_indices = np.repeat(np.arange(len(LINE_BANKS)), [2 * bank.angle_count for bank in LINE_BANKS])
        bank_indices = np.tile(bank_indices, len(self.envelope_floors))
        return tuple(self.texture_count + np.flatnonzero(bank_indices == index) for index in range(len(LINE_BANKS)))

    @property
    def feature_count(self) -> int:
        return self.texture_count + sum(map(len, self.peak_groups))

    def compute_cells(self, image: Array, box: PixelBox) -> FloatArray:
        """Compute the float32 (features, *box.to_level(CELL_LEVEL).shape) of a (height, width, channels) `image`."""
        outer = box.add_margin(_LINE_MARGIN, PixelBox(0, 0, *image.shape[:2]), CELL_SIZE)
        cell_slices = box.to_level(CELL_LEVEL).get_slices(outer.to_level(CELL_LEVEL))
        blocks = [self.statistics.compute_tile(image, box, CELL_SIZE).get_features()]
        # The mirrored border dominates the texture of a partial cell, which would look unusual in a good image.
        for axis, length in enumerate(box.shape, 1):
            if length > CELL_SIZE and length % CELL_SIZE:
                cells = np.moveaxis(blocks[0], axis, 0)
                cells[-1] = cells[-2]
        for channel, floor in enumerate(self.envelope_floors):
            planes = [np.ascontiguousarray(image[*outer.get_slices(), channel], np.float32)]
            for bank in LINE_BANKS:
                if bank.level == len(planes):
                    planes.append(np.empty(outer.to_level(bank.level).shape, np.float32))
                    reduce_plane(planes[-2], planes[-1])
                peaks = compute_line_peaks(planes[-1], bank, CELL_SIZE >> bank.level, _CONTRAST_FLOOR_FRACTION * floor)
                blocks.append(peaks.reshape(-1, *peaks.shape[2:])[:, *cell_slices])
        return np.concatenate(blocks)
