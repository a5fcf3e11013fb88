"""Proposes groups from nearest neighbours, and tests them against a locally uniform density."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from klgui.data.related.descriptors import FINGERPRINT_VIEWS
from klgui.data.related.similarity import SEED
from klgui.runtime.arrays import Array

_MAX_BLOCK_SIZE = 1024
_TREE_COUNT = 3
_PROBE_SAMPLE_COUNT = 4096
_MAX_NEIGHBOR_COUNT = 80
_MAX_CLASS_FRACTION = 0.4


def find_neighbor_links(
    view: str, values: Array, class_codes: Array, check_cancelled: Callable[[], None]
) -> tuple[Array, Array]:
    """Link the rows of `values` that are significantly closer than the rows around them.

    Returns
    -------
    links : ndarray of shape (2, link_count)
        Row indices.
    p_values : ndarray of shape (link_count,)
        The larger of the p-values of the two rows.
    """
    class_sizes = np.bincount(class_codes)[class_codes]
    links, p_values, searched_count = [], [], 0
    for block in _iter_blocks(values):
        check_cancelled()
        pairs, pair_p_values = _link_block(view, values[block], class_codes[block], class_sizes[block])
        links.append(block[pairs])
        p_values.append(pair_p_values)
        searched_count += len(block)
        # The first blocks show whether links are frequent enough to affect an accuracy.
        is_probe_complete = 0 <= searched_count - _PROBE_SAMPLE_COUNT < len(block)
        if is_probe_complete and sum(map(len, p_values)) < 0.002 * searched_count:
            break
    return np.hstack(links), np.concatenate(p_values)


def _iter_blocks(values: Array) -> Iterator[Array]:
    """Yield the leaves of random projection trees, or all rows if they are few."""
    rng = np.random.default_rng(SEED)
    if len(values) <= 2 * _MAX_BLOCK_SIZE:
        yield np.arange(len(values))
        return
    for _ in range(_TREE_COUNT):
        nodes = [np.arange(len(values))]
        while nodes:
            # Depth first, so that an early exit builds little of the tree.
            node = nodes.pop()
            if len(node) <= _MAX_BLOCK_SIZE:
                yield node
                continue
            first, second = values[rng.choice(node, (2, 4))].sum(axis=1)
            order = np.argpartition(values[node] @ (first - second), len(node) // 2)
            nodes += np.array_split(node[order], 2)


def _link_block(view: str, values: Array, class_codes: Array, class_sizes: Array) -> tuple[Array, Array]:
    """Return the links within one block, and their p-values.

    For independent samples from a density that is locally uniform in m dimensions, the spacings
    k ln(r[k + 1] / r[k]) of the neighbour distances are independent exponentials of mean 1 / m. The
    ratio of one spacing to the mean of the following ones is therefore F-distributed for every m.
    """
    row_count = len(values)
    neighbor_count = min(_MAX_NEIGHBOR_COUNT, row_count - 1 - row_count // 8)
    if neighbor_count < 5:
        return np.empty((2, 0), np.intp), np.empty(0)
    neighbors, log_radii = _find_nearest(values, neighbor_count)
    spacings = np.diff(log_radii, axis=1) * np.arange(1, neighbor_count)
    counts = np.arange(1, neighbor_count // 2 + 1)
    stops = np.minimum(np.maximum(4 * counts, counts + 20), neighbor_count - 1)
    cumulative = spacings.cumsum(axis=1)
    reference_sums = cumulative[:, stops - 1] - cumulative[:, counts - 1] + 1e-3
    p_values = (1 + spacings[:, : len(counts)] / reference_sums) ** (counts - stops)

    is_same_class = class_codes[neighbors[:, : len(counts)]] == class_codes[:, None]
    fractions = (1 + is_same_class.cumsum(axis=1)) / class_sizes[:, None]
    # A cluster that holds much of its class is a mode of the class, unless it is very tight.
    max_ratios = np.interp(fractions, [0.1, 0.2], [0.95, 0.6 if view in FINGERPRINT_VIEWS else 0.33])
    ratios = np.exp(log_radii[:, (counts - 1) // 2] - log_radii[:, counts])
    p_values[(ratios > max_ratios) | (fractions > _MAX_CLASS_FRACTION)] = 1
    member_counts, p_values = _select_member_counts(p_values)
    rows, ranks = np.nonzero(np.arange(len(counts)) < member_counts[:, None])
    partners = neighbors[rows, ranks]
    is_mutual = np.isin(rows * row_count + partners, partners * row_count + rows)
    links = np.stack([rows, partners])[:, is_mutual & (rows < partners)]
    return links, p_values[links].max(axis=0)


def _select_member_counts(p_values: Array) -> tuple[Array, Array]:
    """Return each row's number of related neighbours and its corrected p-value.

    `p_values[i, k - 1]` tests the gap after the k-th neighbour of row i.
    """
    row_count, counts = len(p_values), np.arange(1, p_values.shape[1] + 1)
    # Weighted Bonferroni correction for the choice of k.
    corrected = p_values * counts * (1 / counts).sum()
    # If many rows have a gap at the same k, then replication is part of the design, and weak gaps count.
    fractions = (p_values < 0.1).mean(axis=0)
    group_counts = np.ceil(row_count / (counts + 1))
    design_p_values = special.betainc(fractions * group_counts, (1 - fractions) * group_counts + 1, 0.1)
    is_design = (fractions > 0.3) & (design_p_values < 1e-3 / counts)
    corrected[:, is_design] = p_values[:, is_design] / 30
    best = corrected.min(axis=1)
    sorted_p_values, quantiles = np.sort(best), np.arange(1, row_count + 1) / row_count
    # Benjamini-Hochberg over the rows. Once many rows are related, a missed link costs more than a false one.
    threshold = sorted_p_values[sorted_p_values <= 0.01 * quantiles].max(initial=-1)
    if np.mean(best <= threshold) > 0.15:
        threshold = sorted_p_values[sorted_p_values <= 0.1 * quantiles].max()
        # Where the typical gap is wide, a narrow one is due to chance.
        threshold = min(threshold, np.median(best[best <= threshold]) ** 0.2)
    return np.where(best <= threshold, corrected.argmin(axis=1) + 1, 0), best


def _find_nearest(values: Array, neighbor_count: int) -> tuple[Array, Array]:
    """Return the indices and log distances of each row's nearest rows, nearest first."""
    centered = values - values.mean(axis=0)
    squared = centered @ centered.T  # NumPy computes only one triangle of this form
    squared *= -2
    norms = squared.diagonal() / -2
    squared += norms
    squared += norms[:, None]
    # The floor is above the float32 rounding error of the expansion.
    np.maximum(squared, 1e-5 * norms.mean() + 1e-20, out=squared)
    np.fill_diagonal(squared, np.inf)
    # Positive floats sort like their bit patterns, so one integer key holds the distance and the index.
    keys = squared.view(np.int32)
    index_mask = 2 * _MAX_BLOCK_SIZE - 1
    keys &= ~index_mask
    keys |= np.arange(len(values), dtype=np.int32)
    keys.partition(neighbor_count - 1, axis=1)
    keys = np.sort(keys[:, :neighbor_count], axis=1)
    return (keys & index_mask).astype(np.intp), 0.5 * np.log((keys & ~index_mask).view(np.float32))
