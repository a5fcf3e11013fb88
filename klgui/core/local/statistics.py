"""Local packet statistics of any rectangle of an image. They do not depend on how the image is tiled."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from klgui.core.local.filters import LocalFeature
from klgui.core.local.kernels import add_expanded_plane, correlate_plane, reduce_plane
from klgui.core.local.tiles import PixelBox, list_tile_boxes, map_tile_boxes
from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.progress import NULL_PROGRESS, Progress

_HALO_CELL_COUNT = 2
"""The cells that each level keeps around a tile, so that the interpolation inside it is exact."""
_SMOOTHING_TAPS = np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 16


def estimate_envelope_floors(images: Iterable[Array], fraction: float = 0.01) -> tuple[float, ...]:
    """Return `fraction` of each channel's standard deviation over `images`, or 1 for a constant channel."""
    grids = [np.atleast_3d(image)[:: -(-len(image) // 64), :: -(-image.shape[1] // 64)] for image in images]
    deviations = np.vstack([grid.reshape(-1, grid.shape[2]) for grid in grids]).std(axis=0, dtype=np.float64)
    return tuple(float(fraction * deviation) or 1.0 for deviation in deviations)


@dataclass(frozen=True, eq=False)
class LocalStatistics:
    """Compute `features` for each channel. Feature f of channel c has the index c · len(`features`) + f.

    Images have the shape (height, width) or (height, width, channels), any real dtype, and finite values.

    Notes
    -----
    With r the response of a filter on a level of the Gaussian pyramid, an envelope is log(floor + G ∗ |r|), where G is
    `pooling_depth` further pyramid steps and a binomial filter. Each feature is stored at its own resolution.
    """

    features: tuple[LocalFeature, ...]
    envelope_floors: tuple[float, ...]
    """For each channel, in its units. They keep the logarithm finite, and are above the noise of a flat region."""

    @property
    def feature_count(self) -> int:
        return len(self.features) * len(self.envelope_floors)

    def compute_features(self, image: Array, stride: int = 1, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Compute the (feature_count, ⌈height / stride⌉, ⌈width / stride⌉) features of a whole image, by tiles."""
        level = stride.bit_length() - 1
        output = np.empty((self.feature_count, *PixelBox(0, 0, *image.shape[:2]).to_level(level).shape), np.float32)

        def fill_tile(box: PixelBox) -> None:
            output[:, *box.to_level(level).get_slices()] = self.compute_tile(image, box, stride).get_features()

        map_tile_boxes(fill_tile, list_tile_boxes(image.shape), progress)
        return output

    def compute_tile(self, image: Array, box: PixelBox | None = None, stride: int = 1) -> FeaturePyramid:
        """Compute the features of `box`, by default the whole image, on a grid whose `stride` is a power of two."""
        bounds, base_level = PixelBox(0, 0, *image.shape[:2]), stride.bit_length() - 1
        box, image = box or bounds, np.atleast_3d(image)
        if stride != 2**base_level or image.shape[2] != len(self.envelope_floors):
            raise ValueError(f"Expected a power-of-two stride and {len(self.envelope_floors)} channels")
        levels = np.tile([max(feature.output_level, base_level) for feature in self.features], image.shape[2])
        boxes = {
            level: box.to_level(level).add_margin(_HALO_CELL_COUNT, bounds.to_level(level))
            for level in range(base_level, levels.max() + 1)
        }
        indices: dict[int, IntArray] = {level: np.flatnonzero(levels == level) for level in boxes}
        planes = {level: np.empty((len(indices[level]), *boxes[level].shape), np.float32) for level in boxes}
        outputs = {int(index): planes[level][row] for level in boxes for row, index in enumerate(indices[level])}
        for channel, floor in enumerate(self.envelope_floors):
            for feature_index, plane, plane_box in self._iter_planes(image[..., channel], box, base_level):
                index = channel * len(self.features) + feature_index
                values = plane[boxes[levels[index]].get_slices(plane_box)]
                if self.features[feature_index].pooling_depth is None:
                    outputs[index][:] = values
                else:
                    np.log(np.add(values, np.float32(floor), out=outputs[index]), out=outputs[index])
        return FeaturePyramid(box, base_level, boxes, indices, planes)

    @cached_property
    def _indices_by_level(self) -> dict[int, dict[str, list[int]]]:
        """The features of each level and filter code, by ascending pooling depth."""
        groups: dict[int, dict[str, list[int]]] = {}
        for index, feature in sorted(enumerate(self.features), key=lambda item: item[1].output_level):
            groups.setdefault(feature.level, {}).setdefault(feature.filter.code, []).append(index)
        return dict(sorted(groups.items()))

    def _get_input_box(self, indices: Iterable[int], box: PixelBox, bounds: PixelBox, base_level: int) -> PixelBox:
        """Return the pixels that these features of `box` depend on."""
        features = [self.features[index] for index in indices]
        cell_size = 2 ** max(base_level, *(feature.output_level for feature in features))
        filter_radius = max(feature.filter.radius << feature.level for feature in features)
        # Beyond the halo, one cell each for the rounding of `box`, the smoothing and the pyramid's filters.
        return box.add_margin((_HALO_CELL_COUNT + 3) * cell_size + filter_radius, bounds, cell_size)

    def _iter_planes(self, image: Array, box: PixelBox, base_level: int) -> Iterator[tuple[int, FloatArray, PixelBox]]:
        """Yield each feature's index, its values before the logarithm, and the cells that those cover."""
        bounds = PixelBox(0, 0, *image.shape)
        outer = self._get_input_box(range(len(self.features)), box, bounds, base_level)
        source, source_level = np.ascontiguousarray(image[outer.get_slices()], np.float32), 0
        for level, groups in self._indices_by_level.items():
            source, source_level = _reduce_levels(source, level - source_level), level
            for indices in groups.values():
                inner = self._get_input_box(indices, box, bounds, base_level)
                plane = np.ascontiguousarray(source[inner.to_level(level).get_slices(outer.to_level(level))])
                response = self.features[indices[0]].filter.compute_response(plane)
                envelope, envelope_level = None, level
                for index in indices:
                    output_level = max(self.features[index].output_level, base_level)
                    if self.features[index].pooling_depth is None:
                        values = _reduce_levels(response, output_level - level)
                    else:
                        envelope = np.abs(response) if envelope is None else envelope
                        envelope, envelope_level = _reduce_levels(envelope, output_level - envelope_level), output_level
                        values = envelope
                        if output_level == self.features[index].output_level:
                            correlate_plane(envelope, _SMOOTHING_TAPS, values := np.empty_like(envelope))
                    yield index, values, inner.to_level(output_level)


@dataclass(frozen=True, eq=False)
class FeaturePyramid:
    """The features of the pixels in `box`, each at its own resolution. The dictionaries are keyed by level."""

    box: PixelBox
    base_level: int
    """The level of the output grid."""
    cell_boxes: dict[int, PixelBox]
    feature_indices: dict[int, IntArray]
    planes: dict[int, FloatArray]
    """(features of the level, *cell box shape)."""

    @property
    def feature_count(self) -> int:
        return sum(map(len, self.feature_indices.values()))

    def select_box(self, box: PixelBox) -> FeaturePyramid:
        """Return a view of the features of `box`, which lies within this pyramid's box."""
        boxes = {
            level: box.to_level(level).add_margin(_HALO_CELL_COUNT, outer) for level, outer in self.cell_boxes.items()
        }
        planes = {level: self.planes[level][:, *boxes[level].get_slices(self.cell_boxes[level])] for level in boxes}
        return FeaturePyramid(box, self.base_level, boxes, self.feature_indices, planes)

    def get_features(self) -> FloatArray:
        """Return all features on the output grid, with shape (feature_count, rows, columns)."""
        output = np.empty((self.feature_count, *self.box.to_level(self.base_level).shape), np.float32)
        for level, indices in self.feature_indices.items():
            output[indices] = self._crop_halo(self._expand_to_base(self.planes[level], level))
        return output

    def project_features(self, matrix: FloatArray) -> FloatArray:
        """Return matrixᵀ · features, with shape (k, rows, columns) for a `matrix` of shape (feature_count, k).

        Each level is projected at its own resolution, which is several times faster than `get_features`.
        """
        total: FloatArray | None = None
        for level in sorted(self.planes, reverse=True):
            planes, shape = self.planes[level], self.cell_boxes[level].shape
            weights = matrix[self.feature_indices[level]].T.astype(np.float32)
            output = (weights @ planes.reshape(len(planes), shape[0] * shape[1])).reshape(-1, *shape)
            total = output if total is None else self._add_expanded(total, level, output)
        assert total is not None
        return self._crop_halo(total)

    def sample_features(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return the (n, feature_count) features at the pixels (`rows`, `columns`) of the image, which are in `box`."""
        output = np.empty((self.feature_count, len(rows)), np.float32)
        for level, indices in self.feature_indices.items():
            row_cells, row_weights = self._get_interpolation(rows >> self.base_level, level, 0)
            column_cells, column_weights = self._get_interpolation(columns >> self.base_level, level, 1)
            neighbors = self.planes[level][:, row_cells[:, None], column_cells[None]]
            output[indices] = np.einsum("fijn,ijn->fn", neighbors, row_weights[:, None] * column_weights[None])
        return output.T

    def _get_interpolation(self, positions: IntArray, level: int, axis: int) -> tuple[IntArray, FloatArray]:
        """Return the (3, n) cells of `level` and their weights, which give the output grid's `positions` on `axis`."""
        start, length = self.cell_boxes[level][axis], self.cell_boxes[level].shape[axis]
        cells = (positions >> level - self.base_level) - start + np.arange(-1, 2)[:, None]
        # Three neighbors differ modulo 3, so interpolating the three residue indicators gives their weights.
        weights = (np.arange(length) % 3 == np.arange(3)[:, None]).astype(np.float32)[:, None]
        for finer_level in range(level - 1, self.base_level - 1, -1):
            finer_box = self.cell_boxes[finer_level]
            expanded = np.zeros((3, 1, finer_box.shape[axis]), np.float32)
            for source, target in zip(weights, expanded, strict=True):
                add_expanded_plane(source, 0, finer_box[axis] - 2 * self.cell_boxes[finer_level + 1][axis], target)
            weights = expanded
        return cells.clip(0, length - 1), weights[cells % 3, 0, positions - self.cell_boxes[self.base_level][axis]]

    def _add_expanded(self, planes: FloatArray, level: int, output: FloatArray) -> FloatArray:
        """Add `planes`, which are on the level above `level`, to `output`."""
        box, coarse_box = self.cell_boxes[level], self.cell_boxes[level + 1]
        for source, target in zip(planes, output, strict=True):
            add_expanded_plane(source, box.top - 2 * coarse_box.top, box.left - 2 * coarse_box.left, target)
        return output

    def _expand_to_base(self, planes: FloatArray, level: int) -> FloatArray:
        for finer_level in range(level - 1, self.base_level - 1, -1):
            output = np.zeros((len(planes), *self.cell_boxes[finer_level].shape), np.float32)
            planes = self._add_expanded(np.ascontiguousarray(planes), finer_level, output)
        return planes

    def _crop_halo(self, planes: FloatArray) -> FloatArray:
        return planes[:, *self.box.to_level(self.base_level).get_slices(self.cell_boxes[self.base_level])]


def _reduce_levels(plane: FloatArray, level_count: int) -> FloatArray:
    for _ in range(level_count):
        reduced = np.empty(PixelBox(0, 0, *plane.shape).to_level(1).shape, np.float32)
        reduce_plane(plane, reduced)
        plane = reduced
    return plane
