import numpy as np
from safetensors.numpy import save_file

import klgui
from klgui.core.network.transformer import list_tensor_shapes


def create_tensors(seed=0):
    """Random weights of a network with one block and one head."""
    rng = np.random.default_rng(seed)
    return {name: rng.normal(0, 0.2, shape).astype(np.float32) for name, shape in list_tensor_shapes(64, 1).items()}


def write_weights(directory, tensors=None):
    directory.mkdir(exist_ok=True)
    save_file(tensors or create_tensors(), directory / "model.safetensors")
    return directory


def create_images(count=20, seed=0):
    """Noise, with stripes in every second image."""
    labels = np.arange(count) % 2
    noise = np.random.default_rng(seed).integers(0, 150, (count, 24, 32))
    images = noise + 100 * labels[:, None, None] * (np.arange(32) // 4 % 2)
    return klgui.Dataset.from_arrays(images.astype(np.uint8), labels, kind="images")
