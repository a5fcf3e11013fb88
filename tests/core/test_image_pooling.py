from itertools import product

import numpy as np
import pytest

from klgui.core.statistics import image_pooling as pooling
from klgui.core.statistics.image_planes import PlaneStack

ALL_FLAGS = pooling.SIGNS_FLAG | pooling.SQUARES_FLAG | pooling.PEAKS_FLAG


def compute_reference_sums(values):
    positive, negative = np.maximum(values, 0), np.maximum(-values, 0)
    return [
        positive.sum(),
        negative.sum(),
        (positive**2).sum(),
        (negative**2).sum(),
        values.size,
        positive.max(),
        negative.max(),
    ]


@pytest.mark.parametrize("shape", [(3, 5), (37, 16), (130, 203), (9, 1024)])
def test_pooled_sums_match_reference(shape):
    height, width = shape
    values = np.random.default_rng(0).normal(size=(2, 3, *shape)).astype(np.float32)
    stack = PlaneStack.from_array(values)
    stack.padded_values[..., width:] = 1e6
    boxes = np.array([[0, height, 0, width], [1, height - 1, 1, width - 2], [height - 1, height, width - 1, width]])
    requests = list(product((0, 2), (pooling.UNWEIGHTED, 1), range(3)))
    requests += [(0, 1, 0), (2, pooling.UNWEIGHTED, 2), (0, 1, 0)]  # revisits planes that the previous box did not crop
    jobs = [(*job, flags) for flags in (ALL_FLAGS, 0) for job in requests]
    sums = np.zeros((2, len(jobs), 7))

    pooling.accumulate_pooled_sums(
        stack.padded_values, np.array([(pool, *job) for pool, job in enumerate(jobs)]), boxes, sums
    )

    for image, (pool, (plane, weight, box)) in ((i, job) for i in (0, 1) for job in enumerate(requests)):
        top, bottom, left, right = boxes[box]
        weighted = values[image, plane] * (1 if weight == pooling.UNWEIGHTED else values[image, weight])
        full_sums, minimal_sums = sums[image, pool], sums[image, pool + len(requests)]
        np.testing.assert_allclose(
            full_sums, compute_reference_sums(weighted[top:bottom, left:right]), rtol=1e-4, atol=1e-5
        )
        assert minimal_sums[:2].sum() == pytest.approx(full_sums[:2].sum(), rel=1e-14)
