"""Content hashes of samples, identical in every process."""

import numpy as np

from klgui.core.moments import make_read_only_view
from klgui.runtime.arrays import Array, IntArray
from klgui.runtime.jit import kernel


def compute_content_hashes(batch: Array) -> IntArray:
    """Compute a 64-bit hash of the bytes of each sample along the first axis."""
    sample_bytes = np.ascontiguousarray(batch).reshape(len(batch), -1).view(np.uint8)
    if padding := -sample_bytes.shape[1] % 8:
        sample_bytes = np.pad(sample_bytes, ((0, 0), (0, padding)))
    words = make_read_only_view(np.require(sample_bytes.view(np.uint64), requirements="A"))
    hashes = np.empty(len(batch), dtype=np.uint64)
    _hash_rows(words, hashes)
    return hashes.view(np.int64)


@kernel
def _hash_rows(words: Array, hashes: Array) -> None:
    """Mix each word with its index and sum the results. Unlike a chained hash, this vectorizes."""
    shift = np.uint64(32)
    for row in range(words.shape[0]):
        total = np.uint64(0)
        for index in range(words.shape[1]):
            word = words[row, index] + np.uint64(index + 1) * np.uint64(0x9E3779B97F4A7C15)
            word = (word ^ (word >> shift)) * np.uint64(0xD6E8FEB86659FD93)
            word = (word ^ (word >> shift)) * np.uint64(0xD6E8FEB86659FD93)
            total += word ^ (word >> shift)
        hashes[row] = total
