"""Arrays for kernels, aligned to a vector boundary.

The first write to new memory costs about as much as filtering it, and ten times that on a virtual machine whose
host has reclaimed it. Blocks of a few megabytes, which every pass and every refit allocates, are therefore pooled.
"""

import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np

from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.simd import LANES

_HUGE_PAGE_BYTES = 2**21
_MAX_POOLED_BLOCK_BYTES = 2**25
_MAX_POOL_BYTES = 2**27
_idle_blocks: deque[Array] = deque()  # no lock: a finalizer may release a block at any moment, in any thread


def round_up_to_lanes(length: int) -> int:
    """Round `length` up to a multiple of LANES."""
    return -(-length // LANES) * LANES


def allocate_aligned(*shape: int, dtype: type = np.float32) -> FloatArray:
    """Allocate an uninitialised array that starts on a vector boundary."""
    byte_count = prod(shape) * np.dtype(dtype).itemsize
    if byte_count < _HUGE_PAGE_BYTES:
        block = _allocate_block(byte_count, 4 * LANES)
    elif byte_count > _MAX_POOLED_BLOCK_BYTES:
        block = _allocate_block(byte_count, _HUGE_PAGE_BYTES)
    else:
        block = _acquire_pooled_block(-(-byte_count // _HUGE_PAGE_BYTES) * _HUGE_PAGE_BYTES)[:byte_count]
    return block.view(dtype).reshape(shape)


def allocate_aligned_zeros(*shape: int, dtype: type = np.float32) -> FloatArray:
    """Allocate a zero-filled array that starts on a vector boundary."""
    values = allocate_aligned(*shape, dtype=dtype)
    values.fill(0)
    return values


def allocate_aligned_blocks(row_count: int, lengths: Sequence[int]) -> list[FloatArray]:
    """Allocate a (row_count, length) array for each length, in one buffer so that they share huge pages."""
    blocks = np.split(allocate_aligned(row_count * sum(lengths)), row_count * np.cumsum(lengths[:-1], dtype=int))
    return [block.reshape(row_count, -1) for block in blocks]


def _allocate_block(byte_count: int, alignment: int) -> Array:
    buffer = np.empty(byte_count + 2 * alignment, np.uint8)
    offset = -buffer.ctypes.data % alignment
    return buffer[offset : offset + byte_count]


def _acquire_pooled_block(byte_count: int) -> Array:
    block = _take_idle_block(byte_count)
    # Every view of `lease` keeps it alive, since NumPy does not resolve an array's base through a buffer object.
    lease = np.frombuffer(block.data, np.uint8)
    weakref.finalize(lease, _release_block, block).atexit = False
    return lease


def _take_idle_block(byte_count: int) -> Array:
    with suppress(IndexError):  # other threads have emptied the pool
        for _ in range(len(_idle_blocks)):
            if len(block := _idle_blocks.pop()) == byte_count:
                return block
            _idle_blocks.appendleft(block)
    return _allocate_block(byte_count, _HUGE_PAGE_BYTES)


def _release_block(block: Array) -> None:
    _idle_blocks.append(block)
    with suppress(IndexError):
        while sum(map(len, list(_idle_blocks))) > _MAX_POOL_BYTES:
            _idle_blocks.popleft()
