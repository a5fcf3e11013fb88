"""Rectangles of an image, and their cells on the levels of its pyramid."""

from collections.abc import Callable
from threading import Semaphore
from typing import NamedTuple

from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import NULL_PROGRESS, Progress

MAX_TILE_SIZE = 768
MAX_STRIDE = 64
_tile_slots = Semaphore(6)
"""Bounds the working memory on a machine with many cores."""


class PixelBox(NamedTuple):
    """A rectangle of pixels or of pyramid cells. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def to_level(self, level: int) -> PixelBox:
        """Return the cells that cover this box `level` levels higher in the pyramid."""
        return PixelBox(self.top >> level, self.left >> level, -(-self.bottom >> level), -(-self.right >> level))

    def add_margin(self, margin: int, bounds: PixelBox, alignment: int = 1) -> PixelBox:
        """Grow by `margin` within `bounds`, and round the top left corner down to a multiple of `alignment`."""
        top, left = ((start - margin) // alignment * alignment for start in (self.top, self.left))
        bottom, right = min(self.bottom + margin, bounds.bottom), min(self.right + margin, bounds.right)
        return PixelBox(max(top, bounds.top), max(left, bounds.left), bottom, right)

    def get_slices(self, outer: PixelBox | None = None) -> tuple[slice, slice]:
        """Return the index of this box in an array that covers `outer`, by default the whole plane."""
        top, left = (outer.top, outer.left) if outer else (0, 0)
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)


def list_tile_boxes(shape: tuple[int, ...], max_size: int = MAX_TILE_SIZE) -> list[PixelBox]:
    """Cover an image of `shape` with tiles of similar size, whose corners are multiples of MAX_STRIDE."""

    def split_axis(length: int) -> list[slice]:
        tile_count = -(-length // max_size)
        return make_slices(length, -(-length // (tile_count * MAX_STRIDE)) * MAX_STRIDE)

    return [PixelBox(y.start, x.start, y.stop, x.stop) for y in split_axis(shape[0]) for x in split_axis(shape[1])]


def map_tile_boxes[Result](
    function: Callable[[PixelBox], Result], boxes: list[PixelBox], progress: Progress = NULL_PROGRESS, task: str = ""
) -> list[Result]:
    """Apply `function` to each box in parallel. Calls must not nest."""

    def process_box(box: PixelBox) -> Result:
        with _tile_slots:
            return function(box)

    return map_parallel(process_box, boxes, progress, task)
