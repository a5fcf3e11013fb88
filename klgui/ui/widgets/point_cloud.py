"""Drawing and hit testing of up to millions of points."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPolygonF

from klgui.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from klgui.runtime.parallel import make_slices
from klgui.ui import theme
from klgui.ui.widgets.color_mapping import MarkerStyle
from klgui.ui.widgets.plot import PlotTransform

MAX_MARKER_COUNT = 5000
"""With more visible points than this, they are rasterized as dots into one image."""
CHUNK_SIZE = 1 << 16
"""Points are processed in chunks, because the page faults of full-length temporaries would stall the GUI thread."""
HIT_RADIUS = 8
"""The maximum distance, in pixels along each axis, from the pointer to a point that it hits."""
# A fixed random depth for each point of a chunk, so that no class hides another. The low byte is for the style index.
_DEPTHS = np.random.default_rng(0).integers(1, 1 << 24, CHUNK_SIZE, dtype=np.uint32) << 8


def compute_marker_size(count: int) -> float:
    """Return the marker size in pixels, which decreases with the number of points."""
    return float(np.interp(np.log10(max(count, 1)), [2, 3.7], [9, 4.5]))


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points, each with an index into `markers`. Points with a NaN coordinate are never drawn or hit."""

    x: FloatArray
    y: FloatArray
    style_indices: Array
    markers: Sequence[MarkerStyle]

    def __len__(self) -> int:
        return len(self.x)

    def take_points(self, indices: IntArray) -> PointCloud:
        """Return the points at `indices`."""
        return PointCloud(self.x[indices], self.y[indices], self.style_indices[indices], self.markers)

    def replace_marker(self, marker: MarkerStyle) -> PointCloud:
        """Return the same points, all with `marker`."""
        return PointCloud(self.x, self.y, np.zeros(len(self), np.uint8), [marker])

    def count_visible(self, transform: PlotTransform) -> int:
        """Count the points within the ranges of `transform`."""
        return int(np.count_nonzero(self._compute_visible_mask(transform)))

    def find_nearest(self, transform: PlotTransform, pixel: QPointF) -> int | None:
        """Return the index of the point nearest to `pixel` within `HIT_RADIUS`, or None."""
        hit_rect = QRectF(pixel.x() - HIT_RADIUS, pixel.y() - HIT_RADIUS, 2 * HIT_RADIUS, 2 * HIT_RADIUS)
        candidates = np.flatnonzero(self._compute_visible_mask(transform.crop_to_rect(hit_rect)))
        dx, dy = transform.map_x(self.x[candidates]) - pixel.x(), transform.map_y(self.y[candidates]) - pixel.y()
        return int(candidates[(dx**2 + dy**2).argmin()]) if len(candidates) else None

    def find_in_polygon(self, transform: PlotTransform, polygon: QPolygonF) -> IntArray:
        """Return the indices of the points inside a polygon in pixels.

        The polygon is rasterized into a stencil, so the cost per point does not depend on its vertex count.
        """
        stencil = QImage(int(transform.width) + 2, int(transform.height) + 2, QImage.Format.Format_Grayscale8)
        stencil.fill(0)
        with QPainter(stencil) as painter:
            painter.setClipRect(1, 1, int(transform.width), int(transform.height))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(Qt.GlobalColor.white)
            painter.drawPolygon(polygon.translated(1, 1), Qt.FillRule.WindingFill)
        stencil_values = np.frombuffer(stencil.constBits(), np.uint8)
        hits = np.zeros(len(self), bool)
        for chunk, pixel_indices in self._iter_pixel_indices(transform, stencil.bytesPerLine()):
            hits[chunk] = stencil_values[pixel_indices]
        return np.flatnonzero(hits)

    def select_non_overlapping(self, transform: PlotTransform, square_size: float) -> list[int]:
        """Return indices of visible points around which squares of `square_size` pixels do not overlap."""
        cell_size = square_size / 2
        column_count, row_count = max(transform.width // cell_size, 1), max(transform.height // cell_size, 1)
        coarse = replace(transform, width=column_count, height=row_count)
        # A key holds the depth above bit 38, and the point's index below it.
        max_keys = self._rasterize_max_keys(
            coarse, np.int64, lambda chunk, depths: depths.astype(np.int64) << 30 | np.arange(chunk.start, chunk.stop)
        )
        candidates = np.sort(max_keys[max_keys > 0])[::-1] & ((1 << 38) - 1)
        x, y = transform.map_x(self.x[candidates]), transform.map_y(self.y[candidates])
        is_available, selected_indices = np.ones(len(candidates), bool), []
        while is_available.any():
            first = is_available.argmax()
            selected_indices.append(int(candidates[first]))
            is_available &= (abs(x - x[first]) >= square_size) | (abs(y - y[first]) >= square_size)
        return selected_indices

    def draw_points(self, painter: QPainter, transform: PlotTransform, size: float, is_vector: bool = False) -> None:
        """Draw markers of `size` pixels, as paths if `is_vector` and as sprites otherwise, or dots if too many."""
        padded_rect = transform.rect.adjusted(-HIT_RADIUS, -HIT_RADIUS, HIT_RADIUS, HIT_RADIUS)
        is_visible = self._compute_visible_mask(transform.crop_to_rect(padded_rect))
        if (count := int(np.count_nonzero(is_visible))) > MAX_MARKER_COUNT:
            self._draw_dots(painter, transform, count, 2 if is_vector else 1)
            return
        indices = np.flatnonzero(is_visible)
        order = indices[np.argsort(_DEPTHS[indices % CHUNK_SIZE])]  # back to front
        positions = np.array([transform.map_x(self.x[order]), transform.map_y(self.y[order])])
        styles = self.style_indices[order].tolist()
        if is_vector:
            for x, y, style in zip(*positions.tolist(), styles, strict=True):
                color, shape = self.markers[style]
                theme.draw_marker(painter, QPointF(x, y), color, shape, size)
            return
        pixel_ratio = painter.device().devicePixelRatioF()
        sprites = {style: _render_sprite(self.markers[style], size * pixel_ratio) for style in set(styles)}
        corners = np.rint(positions * pixel_ratio - _get_sprite_size(size * pixel_ratio) / 2).astype(int)
        painter.save()
        painter.scale(1 / pixel_ratio, 1 / pixel_ratio)  # Qt blits much faster at integer device pixels
        for x, y, style in zip(*corners.tolist(), styles, strict=True):
            painter.drawImage(x, y, sprites[style])
        painter.restore()

    def _draw_dots(self, painter: QPainter, transform: PlotTransform, count: int, oversampling: int) -> None:
        width, height = int(transform.width) * oversampling, int(transform.height) * oversampling
        fine = replace(transform, width=width, height=height)
        max_keys = self._rasterize_max_keys(fine, np.uint32, lambda chunk, depths: depths | self.style_indices[chunk])
        for step in range((3 if count < 100_000 else 2) * oversampling - 1):
            for view in (max_keys, max_keys.T):  # dilate by one pixel, on alternating sides
                target, source = (view[1:], view[:-1]) if step % 2 else (view[:-1], view[1:])
                target[:] = np.maximum(target, source)
        colors = np.array([color.rgba() for color, _ in self.markers], np.uint32)
        pixels = colors.take(max_keys.astype(np.uint8)) * (max_keys > 0)
        image = QImage(pixels.data, max_keys.shape[1], max_keys.shape[0], QImage.Format.Format_ARGB32_Premultiplied)
        painter.drawImage(transform.rect, image.copy())

    def _compute_visible_mask(self, transform: PlotTransform) -> BoolArray:
        (left, right), (bottom, top) = transform.x_range, transform.y_range
        return (self.x >= left) & (self.x <= right) & (self.y >= bottom) & (self.y <= top)

    def _rasterize_max_keys(
        self, transform: PlotTransform, dtype: type, compute_keys: Callable[[slice, Array], Array]
    ) -> Array:
        """Return the maximum key in each pixel. `compute_keys` receives a slice of the points and their depths."""
        grid: Array = np.zeros((int(transform.height) + 2, int(transform.width) + 2), dtype)
        for chunk, pixel_indices in self._iter_pixel_indices(transform, grid.shape[1]):
            np.maximum.at(grid.reshape(-1), pixel_indices, compute_keys(chunk, _DEPTHS[: len(pixel_indices)]))
        return grid[1:-1, 1:-1]

    def _iter_pixel_indices(self, transform: PlotTransform, stride: int) -> Iterator[tuple[slice, IntArray]]:
        """Yield chunks with each point's flat pixel index. Points out of view map to a border of one pixel."""

        def clamp_to_border(values: FloatArray, size: float) -> IntArray:
            values += 1
            np.fmax(values, 0, out=values)  # unlike clip, this also sends NaN to the border
            return np.minimum(values, int(size) + 1, out=values).astype(np.int32)

        for chunk in make_slices(len(self), CHUNK_SIZE):
            rows = clamp_to_border(transform.map_y(self.y[chunk]), transform.height)
            columns = clamp_to_border(transform.map_x(self.x[chunk]), transform.width)
            yield chunk, rows * stride + columns


def _get_sprite_size(size: float) -> int:
    return int(1.5 * size) + 2


def _render_sprite(marker: MarkerStyle, size: float) -> QImage:
    sprite_size = _get_sprite_size(size)
    image = create_transparent_image(sprite_size, sprite_size, 1)
    with QPainter(image) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        theme.draw_marker(painter, QPointF(sprite_size, sprite_size) / 2, *marker, size)
    return image


def create_transparent_image(width: float, height: float, pixel_ratio: float) -> QImage:
    """Create an image of `width` × `height` logical pixels, with the device pixel ratio `pixel_ratio`."""
    image = QImage(round(width * pixel_ratio), round(height * pixel_ratio), QImage.Format.Format_ARGB32_Premultiplied)
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(0)
    return image
