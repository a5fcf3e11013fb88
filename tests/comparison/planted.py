"""Generated data sets in which the class "treated" has one known effect."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from klgui import Dataset

WAVENUMBERS = np.linspace(1800, 800, 501)


def make_labels(class_size):
    return np.tile(["control", "treated"], class_size)


def make_cell_images(seed=0, class_size=12, **effects):
    """Four noisy discs in two channels. Each effect is a factor, or for `rim` and `stretch` an amount."""
    rng, (y, x), images = np.random.default_rng(seed), np.mgrid[:80, :80], []
    for label in make_labels(class_size):
        effect = {"area": 1, "gain": 1, "gfp": 1, "rim": 0, "stretch": 0} | (effects if label == "treated" else {})
        image = np.zeros((80, 80, 2))
        radius, stretch = 8 * np.sqrt(effect["area"]) * rng.normal(1, 0.03), 1 + effect["stretch"]
        for center_y, center_x in np.array([[20, 20], [20, 60], [60, 20], [60, 60]]) + rng.normal(0, 2, (4, 2)):
            offsets = (x - center_x + 1j * (y - center_y)) * np.exp(1j * rng.uniform(0, np.pi))
            distances = np.hypot(offsets.real / stretch, offsets.imag * stretch) / radius
            image[distances < 1] = 100
            image[distances < 1, 1] *= effect["gfp"] * (1 + effect["rim"] * (distances[distances < 1] ** 2 - 0.5))
        image = ndimage.gaussian_filter(image, (0.7, 0.7, 0)) * effect["gain"] * rng.normal(1, 0.04, 2)
        images.append(image + rng.normal(10, 3, image.shape))
    data = Dataset.from_arrays(np.array(images), make_labels(class_size), kind="images", groups=range(len(images)))
    return replace(data, channels=("DAPI", "GFP"))


def make_textures(seed=0, period=None, offset=0, coupling=0):
    """Noise in two channels. `period` adds a grating at a random angle, and `coupling` correlates the channels."""
    rng, (y, x), labels = np.random.default_rng(seed), np.mgrid[:48, :48], make_labels(15)
    images = rng.normal(size=(30, 48, 48, 2))
    for index in np.flatnonzero(labels == "treated"):
        angle, image = rng.uniform(0, np.pi), images[index]
        image[..., 1] = coupling * image[..., 0] + np.sqrt(1 - coupling**2) * image[..., 1] + offset
        if period:
            image[..., 0] += 0.6 * np.sin(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / period)
    return Dataset.from_arrays(10 * images + rng.normal(100, 2, (30, 1, 1, 1)), labels, kind="images")


def make_spectra(seed=0, height=1, shift=0, shoulder=0):
    """Peaks at 1650, 1400 and 1100 on a varying baseline. `height` and `shift` change the second."""
    rng, labels = np.random.default_rng(seed), make_labels(20)
    is_treated = (labels == "treated")[:, None]

    def make_peak(center, width):
        return np.exp(-0.5 * ((WAVENUMBERS - center) / width) ** 2) * rng.normal(1, 0.04, (40, 1))

    x = make_peak(1650, 15) + 2 * make_peak(1100, 60) + shoulder * is_treated * make_peak(1160, 6)
    x += make_peak(1400 + shift * is_treated, 10) * np.where(is_treated, height, 1)
    x += rng.normal(0, 0.2, (40, 1)) + rng.normal(0, 0.01, x.shape)
    return replace(Dataset.from_arrays(x, labels, kind="signals"), axis=WAVENUMBERS, spacing=2.0, unit="cm⁻¹")


def make_recordings(seed=0, frequency=1000, amplitude=0.4):
    """Noise at 12 kHz, with a tone of random phase."""
    rng, labels = np.random.default_rng(seed), make_labels(20)
    tones = np.sin(2 * np.pi * (frequency * np.arange(2048) / 12_000 + rng.random((40, 1))))
    x = rng.normal(size=(40, 2048)) + amplitude * (labels == "treated")[:, None] * tones
    return replace(Dataset.from_arrays(x, labels, kind="signals"), spacing=1 / 12_000, unit="s")


def make_wells(seed=0, well_count=4, effects=(8,), is_paired=False):
    """A table of 10 cells for each well and class, with an offset for each well. `effects` shift the column 3."""
    rng, class_count = np.random.default_rng(seed), len(effects) + 1
    codes, wells = np.repeat(range(class_count), 10 * well_count), np.repeat(range(class_count * well_count), 10)
    groups = wells % well_count if is_paired else wells
    x = rng.normal(size=(len(codes), 6)) + rng.normal(0, 10 if is_paired else 0.7, (wells.max() + 1, 6))[groups]
    x[:, 2] += np.array([0, *effects])[codes]
    labels = np.array(["control", *(f"dose {number}" for number in range(1, class_count))])[codes]
    return Dataset.from_arrays(x, labels, kind="table", groups=groups)
