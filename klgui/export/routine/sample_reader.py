"""Reads the samples of log rows again, for display."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from klgui.data.dataset import Dataset
from klgui.data.file_samples import wrap_read_errors
from klgui.export.routine.locked_model import LockedModel
from klgui.export.routine.records import LogRecord, escape_text
from klgui.runtime.arrays import Array
from klgui.runtime.errors import InputError

_CACHED_FILE_COUNT = 4


class LoggedSampleReader:
    """Reads samples by index into `records`, which may grow."""

    def __init__(self, model: LockedModel, records: Sequence[LogRecord]) -> None:
        @lru_cache(_CACHED_FILE_COUNT)
        def load_file(record: LogRecord) -> tuple[Dataset, dict[str, list[int]]]:
            with wrap_read_errors(record.path):
                data = model.load_file(record.path)
            indices_by_name = defaultdict(list)
            for index, name in enumerate(data.names):
                indices_by_name[escape_text(name)].append(index)
            return data, indices_by_name

        self._records, self._load_file = records, load_file
        self._first_records: dict[str, LogRecord] = {}

    def read_sample(self, index: int) -> Array:
        """Return the sample as the model saw it. Raises InputError if its file has changed or is gone."""
        record = self._records[index]
        if record.is_file_unchanged():
            data, indices_by_name = self._load_file(self._first_records.setdefault(record.file_id, record))
            indices = indices_by_name[escape_text(record.sample)]
            if len(indices) > 1:
                earlier = self._records[:index]
                indices = indices[
                    sum((row.file_id, row.sample) == (record.file_id, record.sample) for row in earlier) :
                ]
            if indices:
                return data.sample(indices[0])
        raise InputError(
            "{path} was changed or removed after it was classified.", code="logged_file_changed", path=record.path
        )
