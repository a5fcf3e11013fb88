"""Finds defects by the distance of the pretrained network's patch tokens from those of good images.

References
----------
S. Damm et al., "AnomalyDINO: Boosting patch-based few-shot anomaly detection with DINOv2", WACV 2025.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from klgui.core.defects.heat_map import HeatMap
from klgui.core.defects.scorer import combine_distances, compute_nearest_squares, estimate_limits, select_prototypes
from klgui.core.network.preprocessing import compute_intensity_range
from klgui.core.network.transformer import PATCH_SIZE
from klgui.data.dataset import Dataset
from klgui.data.sample_operations import RGB_CHANNEL_NAMES, resample_batch
from klgui.model.network.embeddings import PatchEncoder
from klgui.model.network.weights import NetworkWeights, load_transformer
from klgui.runtime.arrays import FloatArray, IntArray, group_indices_by_key, subsample_evenly
from klgui.runtime.messages import tr
from klgui.runtime.parallel import map_parallel
from klgui.runtime.progress import Progress

_MIN_PATCH_COUNT, _MAX_PATCH_COUNT = 256, 1024  # of the median image
_BANK_IMAGES_PER_FOLD = 40  # so that their tokens stay in the encoder's cache until they are scored
_SAMPLED_PATCH_COUNT = 20_000
_BANK_ROUND_SIZE = 128
_RANGE_IMAGE_COUNT = 16
_RANGE_MARGIN = 0.25
_DISTANCE_SCALE = 100  # `estimate_limits` ignores distances below 1


@dataclass(frozen=True, eq=False)
class PatchDetector:
    """Scores each patch by its distance from the nearest of a bank of good patches.

    That score is averaged with the packet statistics' score, and the mean gets a limit of its own. The two raise
    false alarms in different positions, so their maximum would raise those of both.
    """

    encoder: PatchEncoder
    bank: FloatArray
    """(n_prototypes, width): unit vectors."""
    distance_limits: FloatArray
    mean_limits: FloatArray
    """With `distance_limits`, (2, 1): the values that give the scores 0.5 and 1."""

    def merge_heat_maps(self, heat_maps: Sequence[HeatMap], data: Dataset, progress: Progress) -> list[HeatMap]:
        """Add the network's scores to `heat_maps`, which are those of the conformed `data`."""
        load_transformer(self.encoder.weights, progress)

        def merge_map(index: int) -> HeatMap:
            scores, tokens = heat_maps[index].cell_scores, _embed_image(self.encoder, data, index, progress)
            means = _average_scores(scores, _measure_cells(tokens, self.bank, scores.shape), self.distance_limits)
            return replace(heat_maps[index], cell_scores=combine_distances(means[None], self.mean_limits))

        return map_parallel(merge_map, range(len(data)), progress, tr("Running the network"))


def fit_patch_detector(
    data: Dataset,
    weights: NetworkWeights,
    fold_ids: IntArray,
    group_count: int,
    heldout_scores: Sequence[FloatArray],
    progress: Progress,
) -> tuple[PatchDetector, tuple[FloatArray, ...]]:
    """Fit to the good images of `data`. Also return their cells' `heldout_scores`, merged with the network's."""
    encoder, task = _configure_encoder(data, weights), tr("Running the network")
    indices = np.concatenate([subsample_evenly(fold, _BANK_IMAGES_PER_FOLD) for fold in group_indices_by_key(fold_ids)])

    def sample_patches(index: int) -> FloatArray:
        tokens = _embed_image(encoder, data, index, progress).reshape(-1, weights.width)
        return np.random.default_rng(index).permutation(tokens)[: _SAMPLED_PATCH_COUNT // len(indices)].copy()

    fraction = 0.9 * len(indices) / len(data)
    samples = map_parallel(sample_patches, indices.tolist(), progress.make_subrange(0, fraction), task)
    patches, patch_folds = np.vstack(samples), np.repeat(fold_ids[indices], list(map(len, samples)))
    bank, *fold_banks = map_parallel(
        lambda fold: select_prototypes(patches[patch_folds != fold], _BANK_ROUND_SIZE),
        range(-1, fold_ids.max() + 1),
        progress,
    )

    def measure_image(index: int) -> tuple[int, FloatArray]:
        tokens = _embed_image(encoder, data, index, progress)
        return index, _measure_cells(tokens, fold_banks[fold_ids[index]], heldout_scores[index].shape)

    cached_first = [*indices.tolist(), *np.setdiff1d(np.arange(len(data)), indices).tolist()]
    distances = dict(map_parallel(measure_image, cached_first, progress.make_subrange(fraction, 1), task))

    def estimate_cell_limits(cells: Iterable[FloatArray]) -> FloatArray:
        return estimate_limits(np.array([[values.max()] for values in cells], float), group_count)

    distance_limits = estimate_cell_limits(distances.values())
    means = [_average_scores(scores, distances[index], distance_limits) for index, scores in enumerate(heldout_scores)]
    mean_limits = estimate_cell_limits(means)
    detector = PatchDetector(encoder, bank, distance_limits, mean_limits)
    return detector, tuple(combine_distances(values[None], mean_limits) for values in means)


def _configure_encoder(data: Dataset, weights: NetworkWeights) -> PatchEncoder:
    """Keep the images' own scale where the patch count allows, and use one intensity range for all of them."""
    area = float(np.median(data.shapes.prod(axis=1)))
    patch_area = area / float(np.clip(area / PATCH_SIZE**2, _MIN_PATCH_COUNT, _MAX_PATCH_COUNT))
    black, white = np.zeros(data.channel_count), np.full(data.channel_count, 255.0)
    if data.source.dtype != np.uint8:
        indices, is_color = (
            subsample_evenly(np.arange(len(data)), _RANGE_IMAGE_COUNT),
            data.channels == RGB_CHANNEL_NAMES,
        )
        ranges = [compute_intensity_range(data.get_batch(index)[0], is_color) for index in indices[:, None]]
        low, high = np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))
        # A defect may be darker or brighter than anything in the good images.
        black, white = low - _RANGE_MARGIN * (high - low), high + _RANGE_MARGIN * (high - low)
    return PatchEncoder(weights, patch_area, tuple(black.tolist()), tuple(white.tolist()))


def _embed_image(encoder: PatchEncoder, data: Dataset, index: int, progress: Progress) -> FloatArray:
    return encoder.compute_patches(data.get_batch(np.array([index]))[0], progress)


def _measure_cells(tokens: FloatArray, bank: FloatArray, cell_shape: tuple[int, ...]) -> FloatArray:
    """Return the distances of `tokens` (rows, columns, width) from `bank`, resampled to `cell_shape`."""
    squares = compute_nearest_squares(tokens.reshape(-1, bank.shape[1]), bank).reshape(1, *tokens.shape[:2], 1)
    return resample_batch(_DISTANCE_SCALE * np.sqrt(squares), cell_shape)[0, ..., 0]


def _average_scores(scores: FloatArray, distances: FloatArray, limits: FloatArray) -> FloatArray:
    return _DISTANCE_SCALE * (scores + combine_distances(distances[None], limits)) / 2
