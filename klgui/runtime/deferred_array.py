"""An array that is computed on first use."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np

from klgui.runtime.arrays import Array


class DeferredArray:
    """Call `compute_array` once, when `np.asarray` first asks for the values, and then release it."""

    def __init__(self, compute_array: Callable[[], Array]) -> None:
        self._source: Callable[[], Array] | Array = compute_array
        self._lock = Lock()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        with self._lock:
            if callable(self._source):
                self._source = self._source()
            return np.asarray(self._source, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy as a plain array."""
        return np.asarray, (np.asarray(self),)
