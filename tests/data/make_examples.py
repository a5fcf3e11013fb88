"""Writes the bundled examples: python tests/data/make_examples.py"""

import csv

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from skimage import data as photographs
from sklearn.datasets import load_breast_cancer, load_digits

from klgui.runtime.paths import get_resource_path

TILE_SIZE = 64
SAMPLE_RATE = 4096
SIGNAL_LENGTH = 1024


def write_digits(directory):
    bunch = load_digits()
    images = np.rint(bunch.images * 255 / 16).astype(np.uint8)
    np.savez_compressed(directory / "digits.npz", images=images, labels=bunch.target.astype(np.uint8))


def write_textures(directory):
    rows = [
        (
            photo[y : y + TILE_SIZE, x : x + TILE_SIZE],
            name,
            f"{name} @ y{y} x{x}",
            [[y, x], [y + TILE_SIZE, x + TILE_SIZE]],
        )
        for name in ("brick", "grass", "gravel")
        for photo in [getattr(photographs, name)()]
        for y in range(0, photo.shape[0], TILE_SIZE)
        for x in range(0, photo.shape[1], TILE_SIZE)
    ]
    images, labels, names, extents = map(np.array, zip(*rows, strict=True))
    np.savez_compressed(
        directory / "textures.npz", images=images, labels=labels, groups=labels, names=names, extents=extents
    )


def write_nuclei(directory):
    bunch = load_breast_cancer()
    with (directory / "cell nuclei.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*bunch.feature_names, "diagnosis"])
        writer.writerows(
            [*row, bunch.target_names[code]] for row, code in zip(bunch.data.tolist(), bunch.target, strict=True)
        )


def generate_recording(rng, condition):
    time = np.arange(SIGNAL_LENGTH) / SAMPLE_RATE
    turns = rng.uniform(27, 33) * time + rng.random()
    signal = rng.normal(0, rng.uniform(0.25, 0.4), SIGNAL_LENGTH)
    signal += np.sin(2 * np.pi * turns) * rng.uniform(*((0.5, 0.9) if condition == "unbalanced" else (0.1, 0.4)))
    if condition.endswith("race"):
        # Each pass over the fault excites a resonance, which then decays.
        per_turn, resonance = (5.4, 1400) if condition == "inner race" else (3.6, 700)
        elapsed = (turns * per_turn % 1) / (30 * per_turn)
        signal += rng.uniform(0.5, 1.2) * np.exp(-elapsed * 500) * np.sin(2 * np.pi * resonance * elapsed)
    return signal


def write_vibration(directory):
    rng = np.random.default_rng(0)
    labels = np.repeat(["healthy", "unbalanced", "inner race", "outer race"], 40)
    signals = np.array([generate_recording(rng, label) for label in labels], dtype=np.float16)
    np.savez_compressed(directory / "vibration.npz", signals=signals, labels=labels, sample_rate=SAMPLE_RATE)


def generate_fabric(rng, defect, size=128):
    """Return a plain weave of random phase, in 8 bits with 32 grey levels so that it compresses well."""
    y, x = np.mgrid[:size, :size] - rng.uniform(0.3, 0.7, (2, 1, 1)) * size
    waves = [
        np.sin(0.75 * axis + 40 * gaussian_filter(rng.normal(size=x.shape), 16) + rng.uniform(0, 7)) for axis in (x, y)
    ]
    weave, angle = 40 * waves[0] * waves[1], rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    weave += {
        "cut": -70 * np.exp(-((across + 0.005 * along**2) ** 2) / 2) * (np.abs(along) < 26),
        "stain": -35 * np.exp(-(x**2 + y**2) / 90),
        "worn": -0.8 * weave * np.exp(-(along**2 / 300 + across**2 / 120)),
    }.get(defect, 0)
    return (8 * np.rint((140 + weave + rng.normal(0, 3, x.shape)) / 8)).clip(0, 255).astype(np.uint8)


def write_fabric(directory):
    rng, kinds = np.random.default_rng(0), ["good"] * 20 + ["cut", "stain", "worn", "intact"] * 3
    images, names = [generate_fabric(rng, kind) for kind in kinds], [f"{kind} {i + 1}" for i, kind in enumerate(kinds)]
    labels = ["good" if kind == "good" else "to inspect" for kind in kinds]
    np.savez_compressed(directory / "fabric.npz", images=images, labels=labels, names=names)


def write_ten_points(directory):
    deviations = np.array([[-2, -2], [-1, 1], [0, 0], [1, -1], [2, 2]])
    lines = [f"{x},{y},{name}" for name, mean in (("A", [3, 4]), ("B", [7, 4])) for x, y in deviations + mean]
    (directory / "ten points.csv").write_text("\n".join(["x1,x2,class", *lines, ""]), newline="\n")


def draw_nucleus(rng, y, x, radius, is_abnormal):
    """Return the brightness of an elliptical nucleus at the offsets `y` and `x`. An abnormal one is lobed."""
    rotated, aspect = (x + 1j * y) * np.exp(1j * rng.uniform(0, np.pi)), rng.uniform(1, 1.2)
    lobes = 1 + 0.1 * is_abnormal * np.cos(3 * np.angle(rotated))
    distances = np.hypot(rotated.real / aspect, rotated.imag * aspect) / lobes
    return expit(1.5 * ((1.5 if is_abnormal else 1) * radius - distances)) * rng.uniform(0.8, 1.1)


def generate_field(rng, speckle, abnormal_count):
    """Return an unevenly lit field of nuclei, of which some touch. `speckle` is the contrast of their texture."""
    (y, x), image, centers = np.mgrid[:240, :320], np.zeros((240, 320)), np.empty((0, 2))
    for center in rng.uniform((20, 20), (220, 300), (70, 2)):
        if (np.hypot(*(centers - center).T) > np.where(np.arange(len(centers)) < abnormal_count, 32, 21)).all():
            nucleus = draw_nucleus(rng, y - center[0], x - center[1], rng.uniform(9, 11), len(centers) < abnormal_count)
            image, centers = np.maximum(image, nucleus), np.vstack([centers, center])
    texture = gaussian_filter(rng.normal(size=image.shape), 1)
    illumination = 1 - 0.4 * ((x / 320 - 0.4) ** 2 + (y / 240 - 0.4) ** 2)
    values = (25 + 150 * image * (1 + speckle * texture / texture.std())) * illumination + rng.normal(0, 1, image.shape)
    return values.clip(0, 255).astype(np.uint8)


def write_fields(directory):
    rng = np.random.default_rng(0)
    for label, speckle in (("control", 0.05), ("treated", 0.08)):
        (directory / "nuclei" / label).mkdir(parents=True, exist_ok=True)
        for number in (1, 2, 3):
            image = generate_field(rng, speckle, abnormal_count=int(number == 1))
            Image.fromarray(image).save(directory / "nuclei" / label / f"field {number}.png", optimize=True)


def write_juice_spectra(directory):
    """Write absorbances of water, sugar and acid bands, with a random path length, offset and slope."""
    rng, wavelengths = np.random.default_rng(0), np.arange(1100, 1900, 8)

    def make_bands(*bands):
        return sum(height * np.exp(-(((wavelengths - center) / width) ** 2)) for center, width, height in bands)

    sugar, acid = rng.uniform(6, 18, (80, 1)), rng.uniform(0, 3, (80, 1))
    spectra = (1 - (sugar + acid) / 100) * make_bands((1190, 45, 0.15), (1450, 70, 1), (1920, 90, 1.3))
    spectra += sugar / 100 * make_bands((1435, 30, 0.3), (1585, 50, 0.5), (1695, 25, 0.2))
    spectra += acid / 100 * make_bands((1410, 35, 0.4), (1680, 40, 0.6))
    spectra *= rng.normal(1, 0.06, (80, 1))
    spectra += rng.normal(0.2, 0.03, (80, 1)) + rng.normal(0, 3e-5, (80, 1)) * (wavelengths - 1100)
    spectra += rng.normal(0, 1e-3, spectra.shape)
    brix = sugar + rng.normal(0, 0.2, sugar.shape)
    header, formats = ",".join(["Brix", *(f"{value} nm" for value in wavelengths)]), ["%.1f"] + ["%.4f"] * 100
    with (directory / "juice spectra.csv").open("w", newline="\n") as file:
        np.savetxt(file, np.hstack([brix, spectra]), formats, ",", header=header, comments="")


def generate_micrograph(rng, shape=(240, 320), grain_count=22):
    """Return Voronoi grains of three phases, which have similar brightness and differ in texture."""
    y, x = np.indices(shape) + ndimage.gaussian_filter(rng.normal(0, 150, (2, *shape)), (0, 10, 10))
    centers = rng.random((grain_count, 2)) * shape
    grains = np.hypot(y[..., None] - centers[:, 0], x[..., None] - centers[:, 1]).argmin(axis=2)
    angles, periods = rng.uniform(0, np.pi, grain_count)[grains], rng.uniform(5, 8, grain_count)[grains]
    lamellae = 45 * np.sin(2 * np.pi * (x * np.cos(angles) + y * np.sin(angles)) / periods)
    particles = 90 * (ndimage.gaussian_filter(rng.normal(size=shape), 1.5) > 0.17) - 15
    texture = np.choose(rng.integers(0, 3, grain_count)[grains], [0, lamellae, particles])
    image = ndimage.gaussian_filter(texture + rng.normal(120, 6, grain_count)[grains], 0.7)
    return (image + rng.normal(0, 3, shape)).clip(0, 255).astype(np.uint8)


def write_phases(directory):
    rng = np.random.default_rng(0)
    images, names = [generate_micrograph(rng) for _ in range(6)], [f"field {number}" for number in range(1, 7)]
    np.savez_compressed(directory / "phases.npz", images=images, names=names)


def write_disc_image(path, rng, size, radius, make_pattern):
    """Write a nucleus-shaped disc, whose brightness is `make_pattern` of a function that draws smooth noise."""

    def draw_noise(scale):
        noise = gaussian_filter(rng.normal(size=(size, size)), scale)
        return noise / noise.std()

    y, x = np.mgrid[:size, :size] - rng.normal(size / 2, size / 50, (2, 1, 1))
    disc = draw_nucleus(rng, y, x, radius, is_abnormal=False)
    image = 16 + 140 * disc * make_pattern(disc / disc.max(), draw_noise) + rng.normal(0, 1.5, disc.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(path, optimize=True)


def write_cells(directory):
    rng = np.random.default_rng(0)
    patterns = (
        lambda _, draw_noise: 1 + 0.05 * draw_noise(2),
        lambda _, draw_noise: 0.9 + 0.25 * draw_noise(0.8),
        lambda disc, draw_noise: 3.2 - 2.7 * gaussian_filter(disc, 2.5) + 0.05 * draw_noise(1),
        lambda _, draw_noise: 0.4 + 1.1 * expit(6 * (draw_noise(1.5) - 1.1)),
    )
    for number, code in enumerate(rng.permutation(120) % len(patterns), 1):
        write_disc_image(directory / "cells" / f"cell {number}.png", rng, 40, rng.uniform(12, 15), patterns[code])


def write_plate(directory):
    rng, wells = np.random.default_rng(0), [f"{row}{column:02}" for row in "ABCD" for column in range(1, 7)]
    conditions = ("control", 1, 1), ("drug A", 0.7, 1), ("drug B", 1, 2)
    for well, code in zip(wells, rng.permutation(len(wells)) % len(conditions), strict=True):
        label, area, scale = conditions[code]
        path, radius = directory / "plate" / label / f"{well}.png", 28 * np.sqrt(area) * rng.normal(1, 0.04)
        scale *= rng.normal(1, 0.1)
        write_disc_image(path, rng, 96, radius, lambda _, draw_noise, scale=scale: 1 + 0.12 * draw_noise(scale))


if __name__ == "__main__":
    for write_example in (
        write_digits,
        write_textures,
        write_nuclei,
        write_vibration,
        write_phases,
        write_fabric,
        write_fields,
        write_ten_points,
        write_juice_spectra,
        write_cells,
        write_plate,
    ):
        write_example(get_resource_path("examples"))
