from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from klgui import Dataset
from klgui.data.related import descriptor_cache, descriptors
from klgui.runtime.progress import NULL_PROGRESS


@pytest.mark.parametrize("size", [1, 5, 24])
def test_smoothing_matrix_equals_gaussian_filter(size):
    values = np.random.default_rng(0).random((3, size))
    expected = ndimage.gaussian_filter1d(values, 2, truncate=2)
    assert_allclose(values @ descriptors._build_smoothing_matrix(size, values.dtype), expected)


def test_images_of_unique_sizes_share_one_call(monkeypatch):
    monkeypatch.setattr(descriptor_cache, "describe_images", spy := Mock(wraps=descriptors.describe_images))
    images = [np.random.default_rng(size).random((size, 20, 1)) for size in range(40, 30, -1)]
    data = Dataset.from_arrays(images, kind="images")
    actual = descriptor_cache.DescriptorCache().get_descriptors(data, np.arange(10), NULL_PROGRESS)
    assert spy.call_count == 1
    for index, image in enumerate(images):
        for view, expected in descriptors.describe_images(image[None]).items():
            assert_allclose(actual[view][index], expected[0], atol=1e-3)
