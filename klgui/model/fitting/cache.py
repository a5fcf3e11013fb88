"""Results of the stages of a fit, keyed by their inputs so that a change reruns only later stages."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields, is_dataclass
from functools import cached_property
from threading import Lock
from typing import Any

from klgui.runtime.memory import MEMORY_CHECK_THRESHOLD_BYTES, get_available_memory

_MAX_CACHE_BYTES = 2**31
_MEMORY_FRACTION = 0.25
_MAX_PINNED_COUNT = 8
_MISSING = object()


class StageCache:
    """A thread-safe cache that evicts the least recently used entries once their arrays exceed a budget."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[Any, int]] = {}
        self._pinned: dict[Hashable, Any] = {}
        self._total_bytes = 0
        self._lock = Lock()

    def get_value[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return the value of `key`, which is computed and stored if it is missing."""
        return self.get_values([key], lambda _: [compute()])[0]

    def get_values[Value](
        self, keys: Sequence[Hashable], compute: Callable[[list[int]], Sequence[Value]]
    ) -> list[Value]:
        """Return the value of each key. `compute` gets the indices of all missing keys in one call."""
        values = [self._get_entry(key) for key in keys]
        missing = [index for index, value in enumerate(values) if value is _MISSING]
        for index, value in zip(missing, compute(missing) if missing else (), strict=True):
            values[index] = self._store_entry(keys[index], value)
        return values

    def get_pinned[Value](self, key: Hashable, create: Callable[[], Value]) -> Value:
        """Return or create an object outside the budget: one that fills lazily, so its size is not known."""
        with self._lock:
            self._pinned[key] = value = self._pinned.pop(key, None) or create()
            if len(self._pinned) > _MAX_PINNED_COUNT:
                del self._pinned[next(iter(self._pinned))]
        return value

    def list_pinned[Value](self, value_type: type[Value]) -> list[Value]:
        """List the pinned objects of a type."""
        with self._lock:
            return [value for value in self._pinned.values() if isinstance(value, value_type)]

    @cached_property
    def _budget_bytes(self) -> int:
        return min(_MAX_CACHE_BYTES, int(_MEMORY_FRACTION * get_available_memory()))

    def _exceeds_budget(self, byte_count: int) -> bool:
        return byte_count > _MEMORY_FRACTION * MEMORY_CHECK_THRESHOLD_BYTES and byte_count > self._budget_bytes

    def _get_entry(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return _MISSING
            self._entries[key] = self._entries.pop(key)
            return self._entries[key][0]

    def _store_entry(self, key: Hashable, value: Any) -> Any:
        byte_count = 1000 + _estimate_bytes(value)
        with self._lock:
            if key in self._entries:  # another thread stored it first
                return self._entries[key][0]
            if not self._exceeds_budget(byte_count):
                self._entries[key] = value, byte_count
                self._total_bytes += byte_count
            while self._exceeds_budget(self._total_bytes):
                self._total_bytes -= self._entries.pop(next(iter(self._entries)))[1]
        return value


def _estimate_bytes(value: Any) -> int:
    if hasattr(value, "nbytes"):
        return int(value.nbytes)
    if is_dataclass(value):
        return sum(_estimate_bytes(getattr(value, field.name)) for field in fields(value))
    return 100 * len(value) if isinstance(value, dict) else 0
