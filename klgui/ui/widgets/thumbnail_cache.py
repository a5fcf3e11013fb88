"""Thumbnails of a data set, rendered on a worker and kept in a bounded cache."""

import time
from collections import OrderedDict
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QImage

from klgui.data.dataset import Dataset
from klgui.runtime.errors import InputError
from klgui.runtime.progress import Progress
from klgui.ui import theme
from klgui.ui.background.jobs import JobRunner
from klgui.ui.widgets.channel_roles import infer_dataset_roles
from klgui.ui.widgets.image_rendering import render_thumbnail

THUMBNAIL_SIZE = 128
"""Enough for a gallery cell at 200% scale."""
MAX_CACHED_COUNT = 1500
MAX_PENDING_COUNT = 600
BATCH_DURATION_S = 0.05


class ThumbnailCache(QObject):
    """An LRU cache that the gallery and the scatter plot share. Call `stop_workers` before it is destroyed."""

    thumbnails_loaded = Signal()
    """A batch of thumbnails was added to the cache."""

    def __init__(
        self, parent: QObject | None = None, size: int = THUMBNAIL_SIZE, max_count: int = MAX_CACHED_COUNT
    ) -> None:
        super().__init__(parent)
        self._size, self._max_count = size, max_count
        self.data: Dataset | None = None
        # Both are keyed by source index, so that excluding or relabelling samples invalidates no entry.
        self._cache: OrderedDict[int, QImage] = OrderedDict()
        self._pending: OrderedDict[int, None] = OrderedDict()
        self._jobs = JobRunner(self)
        self._batch_timer = QTimer(self, singleShot=True, interval=0)
        self._batch_timer.timeout.connect(self._submit_batch)

    def set_dataset(self, data: Dataset | None) -> None:
        """Set the data set, and clear the cache if its source or kind differs from the previous one's."""
        if data is None or self.data is None or data.source is not self.data.source or data.kind != self.data.kind:
            self._jobs.cancel_jobs()
            self._cache.clear()
            self._pending.clear()
        self.data = data

    def request_thumbnail(self, index: int) -> QImage | None:
        """Return a sample's thumbnail if it is cached. Otherwise queue it ahead of older requests, and return None."""
        if self.data is None or index >= len(self.data):
            return None
        source_index = int(self.data.source_indices[index])
        if source_index in self._cache:
            self._cache.move_to_end(source_index)
            return self._cache[source_index]
        self._pending[source_index] = None
        self._pending.move_to_end(source_index)
        if len(self._pending) > MAX_PENDING_COUNT:
            self._pending.popitem(last=False)
        self._batch_timer.start()
        return None

    def stop_workers(self) -> None:
        """Cancel the rendering, and wait for the worker."""
        self._jobs.stop_workers()

    def _submit_batch(self) -> None:
        if (data := self.data) is not None and self._pending and not self._jobs.is_busy():
            render = partial(_render_batch, data, list(reversed(self._pending)), self._size)
            self._jobs.submit_job("thumbnails", render, self._store_batch, _raise_error)

    def _store_batch(self, images: dict[int, QImage]) -> None:
        self._cache.update(images)
        for source_index in images:
            self._pending.pop(source_index, None)
        while len(self._cache) > self._max_count:
            self._cache.popitem(last=False)
        self.thumbnails_loaded.emit()
        self._batch_timer.start()


def _raise_error(error: Exception) -> None:
    raise error


def _render_batch(data: Dataset, source_indices: list[int], size: int, progress: Progress) -> dict[int, QImage]:
    """Render thumbnails for at most `BATCH_DURATION_S`, so that scrolling can reprioritize the remaining ones."""
    roles = infer_dataset_roles(data)
    images, deadline = {}, time.monotonic() + BATCH_DURATION_S
    for source_index in source_indices:
        progress.check_cancelled()
        try:
            images[source_index] = render_thumbnail(data.source.get_sample(source_index), data.kind, size, roles)
        except InputError, OSError:  # an unreadable file is a gray square; the viewer shows the error
            images[source_index] = QImage(1, 1, QImage.Format.Format_RGB32)
            images[source_index].fill(theme.NEUTRAL_COLOR)
        if time.monotonic() > deadline:
            break
    return images
