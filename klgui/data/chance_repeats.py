"""Tells rows that repeat by chance, as in a table of binary columns, from copies."""

import numpy as np

from klgui.data.dataset import Dataset, format_one_hot_name
from klgui.data.kinds import DataKind
from klgui.runtime.arrays import Array, IntArray

_MAX_LEVEL_COUNT = 10
_MAX_COLUMN_COUNT = 200
_MAX_STANDARD_SCORE = 4.0


def has_chance_repeats(data: Dataset, hashes: IntArray) -> bool:
    """Return whether `data` is a table of discrete columns whose equal rows are no more than chance explains.

    Parameters
    ----------
    data : Dataset
    hashes : ndarray of shape (N,)
        From `data.compute_hashes`.

    Notes
    -----
    With independent columns, two rows are equal with the product of the columns' collision probabilities. The
    number of equal pairs may exceed its expectation by 4 Poisson standard deviations, and by a factor of 2, at
    most. Correlated columns can exceed that too, and their equal rows then count as copies. No label is used.
    """
    if data.kind is not DataKind.TABLE or len(data.columns) > _MAX_COLUMN_COUNT:
        return False
    if not (observed_count := _count_equal_pairs(np.unique(hashes, return_counts=True)[1])):
        return False
    pair_count, max_level_count = len(data) * (len(data) - 1) / 2, min(_MAX_LEVEL_COUNT, np.sqrt(len(data)) / 2)
    expected_count = pair_count
    for column in _list_variables(data):
        level_counts = np.unique(column, return_counts=True)[1]
        if len(level_counts) > max_level_count:
            return False
        expected_count *= _count_equal_pairs(level_counts) / pair_count
    return bool(observed_count - expected_count <= min(_MAX_STANDARD_SCORE * np.sqrt(expected_count), expected_count))


def compute_copy_ids(data: Dataset, hashes: IntArray) -> IntArray:
    """Return `hashes`, or distinct ids if rows repeat by chance. Those ids are equal only between equal tables."""
    if not has_chance_repeats(data, hashes):
        return hashes
    return np.random.default_rng(int(np.bitwise_xor.reduce(hashes * np.arange(1, len(data) + 1))) % 2**63).integers(
        2**63, size=len(data)
    )


def _count_equal_pairs(counts: IntArray) -> float:
    return float(counts @ (counts - 1.0) / 2)


def _list_variables(data: Dataset) -> list[Array]:
    """List the columns, with the one-hot indicators of each categorical column merged into one."""
    values = data.get_batch(np.arange(len(data)))[..., 0]
    index_by_name = {name: index for index, name in enumerate(data.columns)}
    is_numeric, variables = np.ones(values.shape[1], dtype=bool), []
    for name, categories in data.categorical_columns:
        names = (format_one_hot_name(name, category) for category in categories)
        indices = [index_by_name[name] for name in names if name in index_by_name]
        is_numeric[indices] = False
        variables.append(values[:, indices] @ np.arange(1, len(indices) + 1))
    return [*variables, *(values[:, index] for index in np.flatnonzero(is_numeric))]
