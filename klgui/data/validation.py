"""Warnings about a data set that affect how far a result from it can be trusted."""

from collections.abc import Iterator

import numpy as np

from klgui.data.chance_repeats import compute_copy_ids
from klgui.data.dataset import Dataset
from klgui.data.labels import UNLABELED
from klgui.runtime.arrays import IntArray
from klgui.runtime.messages import format_names, tr
from klgui.runtime.parallel import make_slices
from klgui.runtime.progress import NULL_PROGRESS, Progress

_MIN_LEAKAGE_ROW_COUNT = 20
_CHUNK_CELL_COUNT = 2**21


def collect_data_warnings(data: Dataset, progress: Progress = NULL_PROGRESS) -> list[str]:
    """Return warnings on duplicates, sizes, missing values and label leakage. This reads every sample."""
    warnings = [*_check_duplicates(data, progress), *_check_columns(data, progress), *data.notes, *_check_classes(data)]
    if data.kind.is_sampled and np.ptp(data.shapes, axis=0).any():
        low, high = (" × ".join(map(str, size[::-1])) for size in (data.shapes.min(0), data.shapes.max(0)))
        warnings.append(
            tr("The samples differ in size, from {low} to {high}.", code="sizes_differ", low=low, high=high)
        )
    return warnings


def _check_duplicates(data: Dataset, progress: Progress) -> Iterator[str]:
    hashes = compute_copy_ids(data, data.compute_hashes(progress))
    _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    originals = first_indices[inverse]
    duplicates = np.flatnonzero(originals != np.arange(len(data)))
    codes, original_codes = data.class_target.codes[duplicates], data.class_target.codes[originals[duplicates]]
    conflicts = duplicates[(codes != original_codes) & (codes != UNLABELED) & (original_codes != UNLABELED)]

    def describe_pairs(indices: IntArray) -> str:
        name, original = data.get_sample_name(indices[0]), data.get_sample_name(originals[indices[0]])
        return tr("{count:,}, such as {name} and {original}", count=len(indices), name=name, original=original)

    if len(duplicates):
        yield tr("Exact duplicates: {pairs}.", code="exact_duplicates", pairs=describe_pairs(duplicates))
    if len(conflicts):
        yield tr("Duplicates with different labels: {pairs}.", code="label_conflicts", pairs=describe_pairs(conflicts))


def _check_classes(data: Dataset) -> Iterator[str]:
    target = data.class_target
    counts = np.bincount(target.codes[target.codes != UNLABELED], minlength=len(target.names))
    if names := format_names([target.names[code] for code in np.flatnonzero(counts == 1)]):
        yield tr("Classes of one sample cannot be evaluated: {names}.", code="singleton_classes", names=names)


def _check_columns(data: Dataset, progress: Progress) -> Iterator[str]:
    if data.kind.is_sampled:
        return
    minima = np.full((len(data.class_target.names), len(data.columns)), np.nan)
    maxima, missing_count = minima.copy(), 0
    for chunk in make_slices(len(data), _CHUNK_CELL_COUNT // len(data.columns)):
        progress.check_cancelled()
        values, codes = data.get_batch(np.arange(chunk.start, chunk.stop))[..., 0], data.class_target.codes[chunk]
        missing_count += int(np.isnan(values).sum())
        for code in np.unique(codes[codes != UNLABELED]):
            minima[code] = np.fmin(minima[code], np.fmin.reduce(values[codes == code]))
            maxima[code] = np.fmax(maxima[code], np.fmax.reduce(values[codes == code]))
    if missing_count:
        yield tr("Missing values: {count:,}.", code="missing_values", count=missing_count)
    if len(minima) > 1 and len(data) >= _MIN_LEAKAGE_ROW_COUNT:
        separates_classes = (np.sort(minima, axis=0)[1:] > np.sort(maxima, axis=0)[:-1]).all(axis=0)
        if names := format_names([data.columns[index] for index in np.flatnonzero(separates_classes)]):
            yield tr(
                "The label can be read off {names} alone. Ignore it unless it is a measurement.",
                code="label_leakage",
                names=names,
            )
