"""Small seeded data sets."""

import numpy as np

from klgui import Dataset

KINDS = {1: "signals", 2: "images", 3: "images"}


def make_table(x, y=None, **options):
    return Dataset.from_arrays(x, y, kind="table", **options)


def make_arrays(shape, count=45, classes=3, gap=1.0, seed=0):
    """Return Gaussian noise around one random pattern per class, and the labels."""
    rng, y = np.random.default_rng(seed), np.arange(count) % classes
    return rng.normal(size=(count, *shape)) + gap * rng.normal(size=(classes, *shape))[y], y


def make_samples(shape, **options):
    return Dataset.from_arrays(*make_arrays(shape, **options), kind=KINDS[len(shape)])
