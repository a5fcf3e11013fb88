"""Inference with a DINOv2 vision transformer, in float32.

The affine parts of the layer normalizations, the layer scales and the scale of the queries are folded into the
adjacent matrices, so that almost all of the time is spent in BLAS.

References
----------
M. Oquab et al., "DINOv2: Learning robust visual features without supervision", 2023.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from klgui.core.network.kernels import add_and_normalize, apply_gelu
from klgui.runtime.arrays import FloatArray
from klgui.runtime.progress import NULL_PROGRESS, Progress

PATCH_SIZE = 14
HEAD_WIDTH = 64
STAGE_COUNT = 3
"""Patch tokens are read after each third of the blocks. Earlier ones describe texture, and later ones objects."""
_POSITION_GRID_SIZE = 37
_MLP_RATIO = 4
_MIN_LOGIT = -60  # lower ones would give subnormal weights, which are slow to multiply
_QKV_NAMES = tuple(f"attention.attention.{name}" for name in ("query", "key", "value"))


def list_tensor_shapes(width: int, depth: int) -> dict[str, tuple[int, ...]]:
    """List the name and shape of each tensor in a checkpoint of `depth` blocks, in the Hugging Face layout."""
    modules: dict[str, tuple[int, ...]] = {
        "embeddings.patch_embeddings.projection": (width, 3, PATCH_SIZE, PATCH_SIZE),
        "layernorm": (width,),
    }
    shapes: dict[str, tuple[int, ...]] = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + _POSITION_GRID_SIZE**2, width),
    }
    for prefix in (f"encoder.layer.{index}." for index in range(depth)):
        modules |= {prefix + name: (width, width) for name in (*_QKV_NAMES, "attention.output.dense")}
        modules |= {prefix + "mlp.fc1": (_MLP_RATIO * width, width), prefix + "mlp.fc2": (width, _MLP_RATIO * width)}
        modules |= {f"{prefix}norm{number}": (width,) for number in (1, 2)}
        shapes |= {f"{prefix}layer_scale{number}.lambda1": (width,) for number in (1, 2)}
    for name, shape in modules.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


@dataclass(frozen=True, eq=False)
class _AffineMap:
    """x @ matrix + bias."""

    matrix: FloatArray
    bias: FloatArray


class _EncoderBlock:
    def __init__(self, tensors: Mapping[str, FloatArray], prefix: str) -> None:
        def fold_norm(norm: str, *names: str) -> _AffineMap:
            weight, bias = (np.concatenate([tensors[prefix + n + end] for n in names]) for end in (".weight", ".bias"))
            gain, offset = tensors[f"{prefix}{norm}.weight"], tensors[f"{prefix}{norm}.bias"]
            return _AffineMap((weight * gain).T, bias + weight @ offset)

        def fold_scale(name: str, layer_scale: str) -> _AffineMap:
            scale = tensors[f"{prefix}{layer_scale}.lambda1"]
            return _AffineMap(tensors[f"{prefix}{name}.weight"].T * scale, tensors[f"{prefix}{name}.bias"] * scale)

        self.qkv, self.expansion = fold_norm("norm1", *_QKV_NAMES), fold_norm("norm2", "mlp.fc1")
        self.mixing = fold_scale("attention.output.dense", "layer_scale1")
        self.contraction = fold_scale("mlp.fc2", "layer_scale2")
        for values in (self.qkv.matrix, self.qkv.bias):
            values[..., : len(self.qkv.matrix)] *= HEAD_WIDTH**-0.5


@dataclass(frozen=True, eq=False)
class TokenEmbeddings:
    """The output of the transformer for n images."""

    class_tokens: FloatArray
    """(n, width)."""
    patch_tokens: FloatArray
    """(n, rows, columns, STAGE_COUNT, width). The last stage is the network's output; the others are z-scores."""
    class_attention: FloatArray
    """(n, rows, columns): the attention of the class token in the last block, as the mean over the heads."""


class VisionTransformer:
    """A DINOv2 encoder, built from float32 `tensors` that match `list_tensor_shapes`. It is thread-safe."""

    def __init__(self, tensors: Mapping[str, FloatArray], depth: int) -> None:
        self.width: int = tensors["layernorm.weight"].size
        self._blocks = [_EncoderBlock(tensors, f"encoder.layer.{index}.") for index in range(depth)]
        positions = tensors["embeddings.position_embeddings"][0]
        self._class_token = tensors["embeddings.cls_token"].ravel() + positions[0]
        self._positions = positions[1:].reshape(_POSITION_GRID_SIZE, -1)
        projection = tensors["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0)
        bias = tensors["embeddings.patch_embeddings.projection.bias"]
        self._patch_projection = _AffineMap(projection.reshape(-1, self.width), bias)
        self._output_gain, self._output_offset = tensors["layernorm.weight"], tensors["layernorm.bias"]

    def compute_tokens(self, pixels: FloatArray, progress: Progress = NULL_PROGRESS) -> TokenEmbeddings:
        """Run the forward pass.

        Parameters
        ----------
        pixels : ndarray of shape (n, rows · PATCH_SIZE, columns · PATCH_SIZE, 3)
            Standardized float32 images.
        progress : Progress
            Checked for cancellation before each block.
        """
        image_count, grid_shape = len(pixels), (pixels.shape[1] // PATCH_SIZE, pixels.shape[2] // PATCH_SIZE)
        update, bias = self._embed_patches(pixels, grid_shape), np.zeros(self.width, np.float32)
        tokens, normalized, attended = np.zeros_like(update), np.empty_like(update), np.empty_like(update)
        qkv, hidden = (np.empty((len(update), factor * self.width), np.float32) for factor in (3, _MLP_RATIO))
        add_and_normalize(tokens, update, bias, normalized)
        stages, depth = [], len(self._blocks)
        stage_depths = [-(-depth * stage // STAGE_COUNT) for stage in range(1, STAGE_COUNT)]
        for number, block in enumerate(self._blocks, 1):
            progress.check_cancelled()
            np.matmul(normalized, block.qkv.matrix, out=qkv)
            qkv += block.qkv.bias
            class_attention = _apply_attention(qkv, image_count, attended)
            np.matmul(attended, block.mixing.matrix, out=update)
            add_and_normalize(tokens, update, block.mixing.bias, normalized)
            apply_gelu(np.matmul(normalized, block.expansion.matrix, out=hidden), block.expansion.bias)
            np.matmul(hidden, block.contraction.matrix, out=update)
            add_and_normalize(tokens, update, block.contraction.bias, normalized)
            stages += [normalized.copy() for _ in range(stage_depths.count(number))]
        stages.append(normalized * self._output_gain + self._output_offset)
        output = np.stack(stages, axis=1).reshape(image_count, -1, STAGE_COUNT, self.width)
        patch_tokens = output[:, 1:].reshape(image_count, *grid_shape, STAGE_COUNT, self.width)
        return TokenEmbeddings(output[:, 0, -1], patch_tokens, class_attention[:, 1:].reshape(image_count, *grid_shape))

    def _embed_patches(self, pixels: FloatArray, grid_shape: tuple[int, int]) -> FloatArray:
        """Return the input tokens (n · (1 + rows · columns), width). Each image's class token comes first."""
        (rows, columns), projection = grid_shape, self._patch_projection
        patches = pixels.reshape(-1, PATCH_SIZE, columns, PATCH_SIZE * 3).swapaxes(1, 2)
        projected = patches.reshape(-1, len(projection.matrix)) @ projection.matrix + projection.bias
        by_row = (_build_bicubic_matrix(rows) @ self._positions).reshape(rows, -1, self.width)
        positions = (_build_bicubic_matrix(columns) @ by_row).reshape(-1, self.width)
        tokens = np.empty((len(pixels), 1 + rows * columns, self.width), np.float32)
        tokens[:, 0], tokens[:, 1:] = self._class_token, projected.reshape(len(pixels), -1, self.width) + positions
        return tokens.reshape(-1, self.width)


def _apply_attention(qkv: FloatArray, image_count: int, out: FloatArray) -> FloatArray:
    """Write softmax(QKᵀ)V of each image and head to `out`. Return the class token's mean weights (n, tokens)."""
    token_count, head_count = len(qkv) // image_count, out.shape[1] // HEAD_WIDTH
    inputs = qkv.reshape(image_count, token_count, 3, head_count, HEAD_WIDTH).transpose(0, 3, 2, 1, 4)
    outputs = out.reshape(image_count, token_count, head_count, HEAD_WIDTH).swapaxes(1, 2)
    class_attention = np.zeros((image_count, token_count), np.float32)
    # One head at a time stays in the CPU cache. Keys index the rows, since NumPy reduces over rows faster.
    weights, ones = np.empty((token_count, token_count), np.float32), np.ones(token_count, np.float32)
    for image, head in np.ndindex(image_count, head_count):
        queries, keys, values = inputs[image, head]
        np.matmul(keys, queries.T, out=weights)
        weights -= weights.max(axis=0)
        np.exp(np.maximum(weights, _MIN_LOGIT, out=weights), out=weights)
        totals = ones @ weights
        np.divide(weights.T @ values, totals[:, None], out=outputs[image, head])
        class_attention[image] += weights[:, 0] / totals[0]
    return np.asarray(class_attention / head_count)


def _build_bicubic_matrix(length: int) -> FloatArray:
    """Return the matrix (length, 37) that resamples one axis of the position embeddings.

    It is Keys' cubic convolution with a = −0.75, clamped edges and no anti-aliasing, as the network was trained.
    Pillow and SciPy use other kernels.
    """
    centers = (np.arange(length)[:, None] + 0.5) * _POSITION_GRID_SIZE / length - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    distances = np.abs(centers - taps)
    near, far = np.polyval([1.25, -2.25, 0, 1], distances), np.polyval([-0.75, 3.75, -6, 3], distances)
    weights = np.where(distances <= 1, near, far)
    matrix = np.zeros((length, _POSITION_GRID_SIZE), np.float32)
    np.add.at(matrix, (np.arange(length)[:, None], taps.clip(0, _POSITION_GRID_SIZE - 1)), weights)
    return matrix
