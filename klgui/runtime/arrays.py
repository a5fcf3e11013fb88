"""Array type aliases, and small array utilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


def subsample_evenly(items: IntArray, count: int) -> IntArray:
    """Return at most `count` of the items, evenly spaced from the first to the last."""
    return np.asarray(items[np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)])


def get_sorted_unique(values: Array) -> Array:
    """Return the unique values, ascending. np.unique hashes under the GIL and stalls the window; a sort does not."""
    sorted_values = np.sort(values, axis=None)
    return np.asarray(sorted_values[np.append(True, sorted_values[1:] != sorted_values[:-1])[: len(sorted_values)]])


def group_indices_by_key(keys: IntArray) -> list[IntArray]:
    """Return the indices of each distinct key, in ascending key order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def split_indices_by_key(indices: IntArray, keys: IntArray) -> list[IntArray]:
    """Group `indices` by `keys[indices]`, keeping their order within the groups and among their first members."""
    groups = sorted(group_indices_by_key(keys[indices]), key=lambda positions: positions[0])
    return [indices[positions] for positions in groups]


def count_class_codes(codes: IntArray, class_count: int) -> IntArray:
    """Count the code −1, then each class. Works in chunks, since copying millions of codes would stall the window."""
    counts = np.zeros(class_count + 1, dtype=np.intp)
    for start in range(0, len(codes), 2**17):
        counts += np.bincount(codes[start : start + 2**17] + 1, minlength=class_count + 1)
    return counts
