"""Label-independent coordinates of all samples, in which a linear rule learns from few labels.

The coordinates join principal components with a diffusion map of the nearest-neighbor graph. Both are fitted on a
bounded number of landmarks and extended to the other samples, so time and memory are linear in the sample count.

References
----------
R. R. Coifman and S. Lafon, "Diffusion maps", Applied and Computational Harmonic Analysis, 2006.
N. Halko, P. G. Martinsson and J. A. Tropp, "Finding structure with randomness", SIAM Review, 2011.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from klgui.data.labels import UNLABELED
from klgui.model.fitting.context import FitContext
from klgui.model.fitting.selector import SelectedFeatures
from klgui.model.fitting.training_set import TrainingSet
from klgui.model.recipes.recipe import Recipe
from klgui.model.recipes.setting_table import Stage, list_stage_settings
from klgui.model.search.space import get_default_recipe
from klgui.runtime.arrays import FloatArray, IntArray
from klgui.runtime.messages import tr
from klgui.runtime.parallel import make_slices, map_parallel
from klgui.runtime.progress import Progress

MAX_LANDMARK_COUNT = 3000
_COMPONENT_COUNT = 100
_GRAPH_COMPONENT_COUNT = 40
_NEIGHBOR_COUNT = 10
_DIFFUSION_TIME = 8
_WHITENING_EXPONENT = 0.25  # of the variance: 0 would keep the components' scales, and 0.5 would equalize them
_CLIP_LIMIT = 3.0
_MAX_BASIS_VALUES = 2**25
_CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Embedding:
    """The coordinates of all samples, and the landmarks that stand for them."""

    coordinates: FloatArray
    """(n_samples, n_coordinates), float32."""
    landmark_indices: IntArray
    """Ascending. All samples, unless there are more than MAX_LANDMARK_COUNT."""
    nearest_landmarks: IntArray
    """For each sample, an index into `landmark_indices`."""


def compute_embedding(context: FitContext, recipe: Recipe, progress: Progress) -> Embedding:
    """Embed every sample of `context`, by its cached features of the feature set that `recipe` names."""
    indices, rng = context.all_indices, np.random.default_rng(0)
    training_set = TrainingSet.from_indices(indices, np.full(len(indices), UNLABELED))
    recipe = recipe.select_settings(*list_stage_settings(Stage.FEATURE_SET))
    resolved = context.resolve_recipe(get_default_recipe(recipe, context.data, training_set), training_set)
    selected = context.select_features([resolved], [training_set], indices, progress.make_subrange(0, 0.8))[0]
    shuffled = rng.permutation(indices)[:MAX_LANDMARK_COUNT]
    components = _compute_components(
        selected, shuffled, indices, resolved.standardize, progress.make_subrange(0.8, 0.9)
    )
    landmarks = np.sort(shuffled)
    leading = components[:, :_GRAPH_COMPONENT_COUNT]
    # The cosine ignores the radius, which matters in few dimensions. A constant of one coordinate's size keeps it.
    directions = normalize_rows(np.pad(leading, ((0, 0), (0, 1)), constant_values=leading.shape[1] ** -0.5))
    neighbors = _find_neighbors(directions, directions[landmarks], progress.make_subrange(0.9, 1))
    landmark_diffusion = _compute_diffusion_map(neighbors[landmarks])
    diffusion = _build_adjacency(neighbors, len(landmarks)) @ landmark_diffusion
    diffusion[landmarks] = landmark_diffusion
    return Embedding(np.hstack([components, normalize_rows(diffusion)]), landmarks, neighbors[:, 0].copy())


def normalize_rows(values: FloatArray) -> FloatArray:
    """Scale each row to unit length. A row of zeros is unchanged."""
    norms = np.linalg.norm(values, axis=1, keepdims=True)
    return np.asarray(values / np.where(norms > 0, norms, 1))


def _compute_components(
    selected: SelectedFeatures, landmarks: IntArray, indices: IntArray, standardize: bool, progress: Progress
) -> FloatArray:
    """Return partly whitened principal components of the softly clipped features, with a mean squared norm of 1."""
    feature_count = len(selected.extractor.feature_indices)
    basis_indices = np.sort(landmarks[: max(_COMPONENT_COUNT, _MAX_BASIS_VALUES // feature_count)])
    values = selected.get_values(basis_indices, progress.make_silent_child())
    mean, std = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    is_varying = values.min(axis=0) < values.max(axis=0)
    scale = is_varying / np.where(is_varying, std if standardize else std.max(), 1) / _CLIP_LIMIT

    def clip_features(features: FloatArray) -> FloatArray:
        return np.asarray(np.tanh(((features - mean) * scale).astype(np.float32)))

    clipped = clip_features(values)
    center = clipped.mean(axis=0)
    clipped -= center
    variances, axes = _find_leading_eigenpairs(lambda block: clipped.T @ (clipped @ block), feature_count, 3)
    axes = axes / np.maximum(variances, 1e-6 * variances[0] or 1) ** _WHITENING_EXPONENT
    axes /= np.linalg.norm(clipped @ axes) / len(clipped) ** 0.5 or 1

    def project_chunk(chunk: slice) -> FloatArray:
        return (clip_features(selected.get_values(indices[chunk])) - center) @ axes

    chunks = make_slices(len(indices), _CHUNK_VALUES // feature_count)
    return np.vstack(map_parallel(project_chunk, chunks, progress, tr("Projecting")), dtype=np.float32)


def _find_leading_eigenpairs(
    multiply: Callable[[FloatArray], FloatArray], size: int, iteration_count: int
) -> tuple[FloatArray, FloatArray]:
    """Approximate the leading eigenvalues and eigenvectors of a positive semi-definite operator.

    Subspace iteration, unlike Lanczos's method, resolves the repeated eigenvalues of a disconnected graph.
    """
    basis: FloatArray = np.random.default_rng(0).standard_normal((size, min(size, _COMPONENT_COUNT + 20)), np.float32)
    for _ in range(iteration_count):
        basis = np.linalg.qr(multiply(basis))[0]
    eigenvalues, vectors = np.linalg.eigh(basis.T @ multiply(basis))
    return eigenvalues[::-1][:_COMPONENT_COUNT].clip(0), basis @ vectors[:, ::-1][:, :_COMPONENT_COUNT]


def _find_neighbors(directions: FloatArray, landmark_directions: FloatArray, progress: Progress) -> IntArray:
    """Return each sample's nearest landmarks by cosine similarity, nearest first. A landmark finds itself."""
    landmark_count = len(landmark_directions)
    count = min(_NEIGHBOR_COUNT, landmark_count // 4) + 1  # a small data set would be one clique

    def search_chunk(chunk: slice) -> IntArray:
        distances = -directions[chunk] @ landmark_directions.T
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        return np.take_along_axis(nearest, np.take_along_axis(distances, nearest, 1).argsort(axis=1), 1)

    chunks = make_slices(len(directions), _CHUNK_VALUES // landmark_count)
    return np.vstack(map_parallel(search_chunk, chunks, progress, tr("Finding similar samples")))


def _build_adjacency(neighbors: IntArray, landmark_count: int) -> sparse.csr_array:
    row_starts = np.arange(len(neighbors) + 1) * neighbors.shape[1]
    weights = np.ones(neighbors.size, np.float32)
    return sparse.csr_array((weights, neighbors.ravel(), row_starts), (len(neighbors), landmark_count))


def _compute_diffusion_map(neighbors: IntArray) -> FloatArray:
    """Return coordinates whose inner products approximate the heat kernel of the landmarks' neighbor graph."""
    adjacency = _build_adjacency(neighbors, len(neighbors))
    adjacency = adjacency + adjacency.T
    scaling = sparse.diags_array(adjacency.sum(axis=1) ** -0.5)
    transition = (scaling @ adjacency @ scaling).tocsr()

    def diffuse_block(block: FloatArray) -> FloatArray:
        for _ in range(2 * _DIFFUSION_TIME):
            block = (block + transition @ block) / 2
        return block

    eigenvalues, vectors = _find_leading_eigenpairs(diffuse_block, len(neighbors), 3)
    return np.asarray(vectors * np.sqrt(eigenvalues), dtype=np.float32)
