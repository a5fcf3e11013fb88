from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

from klgui.core.network.kernels import apply_gelu
from klgui.core.network.preprocessing import choose_grid_shape, compute_intensity_range, prepare_pixels
from klgui.core.network.transformer import VisionTransformer
from klgui.model.network.weights import PUBLISHED_WEIGHTS, load_transformer
from tests.network.factories import create_tensors


def prepare_image(image, is_color=False):
    return prepare_pixels(image, compute_intensity_range(image, is_color), (2, 2))


def create_image(channel_count):
    return np.random.default_rng(0).integers(0, 256, (50, 60, channel_count), dtype=np.uint8)


@pytest.mark.parametrize("name", ["square", "wide", "tall"])
def test_tokens_match_transformers(name):
    """It downloads the published weights, unless they are cached."""
    with np.load(Path(__file__).parent / "reference" / "dinov2.npz") as arrays:
        expected = {key.removeprefix(f"{name}_"): values for key, values in arrays.items()}
    image = expected["blocks"].repeat(7, axis=0).repeat(7, axis=1)
    pixels = prepare_pixels(image, np.array([[0.0] * 3, [255.0] * 3]), expected["attention"].shape)
    tokens = load_transformer(PUBLISHED_WEIGHTS).compute_tokens(pixels[None])
    assert_allclose(tokens.class_tokens[0], expected["class_token"], atol=5e-4)
    assert_allclose(tokens.patch_tokens[0, :, :, -1].mean(axis=(0, 1)), expected["patch_mean"], atol=5e-4)
    assert_allclose(tokens.patch_tokens[0, :, :, -1, :2], expected["first_components"], atol=5e-4)
    assert_allclose(tokens.class_attention[0], expected["attention"], atol=1e-5)


def test_images_of_a_batch_are_independent():
    transformer = VisionTransformer(create_tensors(), 1)
    pixels = np.random.default_rng(0).normal(size=(3, 28, 42, 3)).astype(np.float32)
    expected = transformer.compute_tokens(pixels[2:]).patch_tokens
    assert_allclose(transformer.compute_tokens(pixels).patch_tokens[2:], expected, atol=1e-5)


def test_gelu_matches_definition():
    x = np.linspace(-30, 30, 2001, dtype=np.float32)
    apply_gelu(actual := x[None].copy(), np.zeros_like(x))
    assert_allclose(actual[0], x * ndtr(x.astype(float)), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "expected"), [((9, 9), (16, 16)), ((100, 400), (8, 32)), ((400, 100), (32, 8)), ((1, 10**5), (1, 256))]
)
def test_grid_keeps_aspect_ratio(shape, expected):
    assert choose_grid_shape(shape, 256) == expected


@pytest.mark.parametrize(("dtype", "gain", "offset"), [(np.uint16, 4, 900), (np.int16, 99, -9000), (float, 1e-9, 1)])
def test_input_ignores_bit_depth(dtype, gain, offset):
    image = create_image(1)
    assert_allclose(prepare_image(image.astype(dtype) * gain + offset), prepare_image(image), atol=1e-4)


def test_gray_equals_neutral_color():
    image = create_image(1)
    assert_allclose(prepare_image(image), prepare_image(image.repeat(3, axis=2), True), atol=1e-2)


def test_color_keeps_hue():
    pixels = prepare_image(create_image(1) // np.array([1, 1, 8]), True)
    assert pixels[..., 2].max() < -1 < pixels[..., 0].mean()


@pytest.mark.parametrize("channel_count", [2, 4, 7])
def test_every_channel_reaches_input(channel_count):
    image = create_image(channel_count) * 10.0 ** np.arange(channel_count)
    for channel in range(channel_count):
        changed = image.copy()
        changed[..., channel] = changed[::-1, :, channel]
        assert np.abs(prepare_image(changed) - prepare_image(image)).max() > 0.3


def test_hot_pixel_does_not_darken_image():
    image = create_image(1).astype(np.uint16)
    image[0, 0] = 65535
    assert compute_intensity_range(image, False)[1] == 255


@pytest.mark.parametrize("peak", [0, 9])
def test_nearly_constant_image_keeps_its_peak(peak):
    image = np.zeros((60, 60, 1), np.uint8)
    image[30, 30] = peak
    assert (np.ptp(prepare_image(image)[..., 0]) > 0.1) == bool(peak)
