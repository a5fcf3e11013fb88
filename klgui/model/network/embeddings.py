"""Embeddings of images, cached by content so that no fold, edit, subset or recipe computes one twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from threading import Lock

import numpy as np

from klgui.core.network.preprocessing import choose_grid_shape, compute_intensity_range, prepare_pixels
from klgui.core.network.transformer import TokenEmbeddings
from klgui.model.network.weights import NetworkWeights, load_transformer
from klgui.runtime.arrays import Array, FloatArray
from klgui.runtime.progress import NULL_PROGRESS, Progress


class _LruCache[Value]:
    """A thread-safe mapping that evicts the least recently used entry beyond `max_count`."""

    def __init__(self, max_count: int) -> None:
        self._entries: OrderedDict[Hashable, Value] = OrderedDict()
        self._max_count, self._lock = max_count, Lock()

    def get_value(self, key: Hashable) -> Value | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def store_value(self, key: Hashable, value: Value) -> None:
        with self._lock:
            self._entries[key] = value
            if len(self._entries) > self._max_count:
                self._entries.popitem(last=False)


# For the published weights, an embedding takes 6 KiB and the tokens of an image 1.2 MiB.
_embedding_cache = _LruCache[FloatArray](2**16)
_token_cache = _LruCache[TokenEmbeddings](64)
_patch_cache = _LruCache[FloatArray](256)  # up to 1.5 MiB each
_MAX_PATCH_COUNT = 2048


@dataclass(frozen=True)
class ImageEncoder:
    """The network with its preprocessing. An image's embedding depends on that image alone."""

    weights: NetworkWeights
    patch_count: int
    """The approximate number of patches to which an image is resampled."""
    is_color: bool
    """Whether the channels are RGB."""

    def compute_embedding(self, image: Array, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return the class token and then each stage's mean patch token, as one vector, for an image (H, W, C)."""
        key = _make_cache_key(self, image)
        if (embedding := _embedding_cache.get_value(key)) is None:
            tokens = self._run_transformer(image, progress)
            embedding = np.concatenate([tokens.class_tokens[0], tokens.patch_tokens[0].mean(axis=(0, 1)).ravel()])
            _embedding_cache.store_value(key, embedding)
        return embedding

    def compute_tokens(self, image: Array) -> TokenEmbeddings:
        """Return every token of an image (H, W, channels), as a batch of one."""
        key = _make_cache_key(self, image)
        if (tokens := _token_cache.get_value(key)) is None:
            _token_cache.store_value(key, tokens := self._run_transformer(image, NULL_PROGRESS))
        return tokens

    def _run_transformer(self, image: Array, progress: Progress) -> TokenEmbeddings:
        grid_shape = choose_grid_shape(image.shape, self.patch_count)
        pixels = prepare_pixels(image, compute_intensity_range(image, self.is_color), grid_shape)
        return load_transformer(self.weights, progress).compute_tokens(pixels[None], progress)


@dataclass(frozen=True)
class PatchEncoder:
    """The network at a fixed scale and intensity range, so that a defect changes the input only where it lies."""

    weights: NetworkWeights
    patch_area: float
    """The number of an image's pixels that are resampled to one patch."""
    black_levels: tuple[float, ...]
    white_levels: tuple[float, ...]
    """With `black_levels`, the intensity range of each channel."""

    def compute_patches(self, image: Array, progress: Progress = NULL_PROGRESS) -> FloatArray:
        """Return the output patch tokens of an image (H, W, channels), as unit vectors (rows, columns, width)."""
        key = _make_cache_key(self, image)
        if (patches := _patch_cache.get_value(key)) is None:
            patch_count = min(max(round(image.shape[0] * image.shape[1] / self.patch_area), 1), _MAX_PATCH_COUNT)
            intensity_range = np.array([self.black_levels, self.white_levels])
            pixels = prepare_pixels(image, intensity_range, choose_grid_shape(image.shape, patch_count))
            tokens = load_transformer(self.weights, progress).compute_tokens(pixels[None], progress)
            output = tokens.patch_tokens[0, :, :, -1]
            patches = (output / np.linalg.norm(output, axis=-1, keepdims=True)).astype(np.float16)
            _patch_cache.store_value(key, patches)
        return patches.astype(np.float32)


def _make_cache_key(encoder: ImageEncoder | PatchEncoder, image: Array) -> Hashable:
    return encoder, image.shape, image.dtype, hashlib.sha256(np.ascontiguousarray(image)).digest()
