"""Generated fields of elliptical objects with known labels, and the F1 score of a segmentation."""

import numpy as np
from scipy import ndimage


def make_labels(shape=(160, 200), radius=9, count=25, spacing=2.8, seed=0, size_spread=0.15):
    """Place ellipses whose centres are at least `spacing` mean radii apart. Below 2, they touch."""
    rng, labels, depths, placed = np.random.default_rng(seed), np.zeros(shape, int), np.ones(shape), np.empty((0, 3))
    for _ in range(40 * count):
        own_radius, center = (
            radius * np.exp(size_spread * rng.normal()),
            rng.uniform(radius, np.subtract(shape, radius)),
        )
        if (np.hypot(*(placed[:, :2] - center).T) < spacing * (placed[:, 2] + own_radius) / 2).any():
            continue
        placed = np.vstack([placed, [*center, own_radius]])
        box = tuple(
            slice(max(0, int(c - 2 * own_radius)), min(n, int(c + 2 * own_radius)))
            for c, n in zip(center, shape, strict=True)
        )
        y, x = np.mgrid[box] - center[:, None, None]
        rotated, aspect = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi)), rng.uniform(1, 1.2)
        depth = np.hypot(rotated.real / aspect, rotated.imag * aspect) / own_radius
        labels[box][depth < depths[box]] = len(placed)
        depths[box] = np.minimum(depths[box], depth)
        if len(placed) == count:
            break
    return labels


def render_field(labels, contrast=600, background=200, noise=15, shading=0.0, blur=1.0, seed=0):
    """Return a float image. `shading` is the fraction of the illumination that is lost in the darkest corner."""
    rng = np.random.default_rng(seed)
    brightness = np.r_[0, rng.uniform(0.7, 1.3, labels.max())]
    y, x = np.meshgrid(*(np.linspace(-0.7, 1, n) for n in labels.shape), indexing="ij")
    illumination = (1 - shading) ** ((x**2 + y**2) / 2)
    image = (background + contrast * ndimage.gaussian_filter(brightness[labels], blur)) * illumination
    return image + noise * rng.normal(size=labels.shape)


def compute_f1(expected, actual):
    """Two objects match if their intersection over union exceeds 0.5."""
    overlap = np.zeros((expected.max() + 1, actual.max() + 1))
    np.add.at(overlap, (expected, actual), 1)
    union = overlap.sum(axis=0) + overlap.sum(axis=1)[:, None] - overlap
    return 2 * (2 * overlap > union)[1:, 1:].sum() / (expected.max() + actual.max())
