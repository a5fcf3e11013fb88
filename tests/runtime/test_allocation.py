import numpy as np
import pytest

from klgui.runtime import allocation
from klgui.runtime.simd import LANES


@pytest.mark.parametrize("length", [LANES, 2**20, 2**24])
def test_reused_memory_is_aligned_and_zeroed(length):
    allocation.allocate_aligned(length).fill(7)
    values = allocation.allocate_aligned_zeros(length)
    assert values.ctypes.data % (4 * LANES) == 0 and values.shape == (length,) and not values.any()


def test_block_is_reused_only_after_last_view():
    allocation._idle_blocks.clear()
    array = allocation.allocate_aligned(2, 2**20)
    address, view = array.ctypes.data, array[1].reshape(-1, 4).T[2:].view(np.int32)
    del array
    other = allocation.allocate_aligned(2, 2**20)
    assert not np.shares_memory(other, view)
    del view
    assert allocation.allocate_aligned(2, 2**20).ctypes.data == address


def test_pool_size_is_bounded():
    arrays = [allocation.allocate_aligned(2**22) for _ in range(20)]
    arrays.clear()
    assert 0 < sum(block.nbytes for block in allocation._idle_blocks) <= 2**27
