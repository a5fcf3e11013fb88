"""The library against the baseline script, as ratios within one run."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import klgui
from tests.benchmarks import baseline
from tests.benchmarks.utilities import generate_samples, measure_speedup, write_image_directory

FISHER_RECIPE = klgui.Recipe(transform="class-means", shrinkage=0.1, classifier="nearest-mean", selection="none")
KEEP = 300


def make_packet_recipe(levels):
    return FISHER_RECIPE.replace_settings(
        features="coefficients", wavelet="db4", levels=levels, selection="fuzzy", keep=KEEP
    )


def make_dataset(x, y, kind=None):
    return klgui.Dataset.from_arrays(x, y, kind=kind or ("signals" if x.ndim == 2 else "images"))


def compare_packets(shape, class_count, levels):
    return measure_speedup(
        lambda x, y: klgui.fit(make_dataset(x, y), make_packet_recipe(levels)).scores,
        lambda x, y: baseline.project_samples(baseline.decompose_packets(x, levels), y, KEEP),
        partial(generate_samples, shape, class_count, "uint8"),
    )


def compare_folds(shape, class_count, levels):
    def run_baseline(x, y):
        tree, fold_indices = baseline.decompose_packets(x, levels), np.arange(len(y)) // class_count % 5
        return [baseline.project_samples(tree, y, KEEP, np.flatnonzero(fold_indices != fold)) for fold in range(5)]

    def run_klgui(x, y):
        return klgui.evaluate(make_dataset(x, y), make_packet_recipe(levels)).scores

    return measure_speedup(run_klgui, run_baseline, partial(generate_samples, shape, class_count, "uint8"))


def compare_statistics(shape):
    return measure_speedup(
        lambda x, y: klgui.fit(make_dataset(x, y), FISHER_RECIPE.replace_settings(features="statistics")).scores,
        lambda x, y: LinearDiscriminantAnalysis().fit_transform(list(map(baseline.compute_texture_features, x)), y),
        partial(generate_samples, shape, 5, "uint8"),
    )


def compare_table(transform, shape):
    recipe = FISHER_RECIPE.replace_settings(transform=transform, standardize=False, dimensions=7)
    if transform == "class-means":
        estimator = LinearDiscriminantAnalysis(n_components=7)
    else:
        estimator = PCA(7, svd_solver="arpack" if shape[0] < shape[1] else "covariance_eigh")

    def run_klgui(x, y):
        return klgui.fit(make_dataset(x, None if transform == "covariance" else y, "table"), recipe).scores

    return measure_speedup(run_klgui, estimator.fit_transform, partial(generate_samples, shape, 8, "float64"))


def compare_loading(count, size, suffix):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = write_image_directory(Path(temporary_directory), count, size, suffix)
        return measure_speedup(
            lambda: klgui.load(directory),
            lambda: np.stack([np.asarray(Image.open(path)) for path in sorted(directory.glob("*/*"))]),
        )


BENCHMARKS = {
    "packets, 500 images of 101 × 83, 50 classes": partial(compare_packets, (500, 101, 83), 50, 4),
    "packets, 1,500 images of 160 × 160": partial(compare_packets, (1500, 160, 160), 6, 4),
    "packets, 600 colour images of 96 × 120": partial(compare_packets, (600, 96, 120, 3), 4, 3),
    "packets, 10,000 images of 28 × 28": partial(compare_packets, (10_000, 28, 28), 10, 3),
    "packets, 16 images of 2,048 × 1,536": partial(compare_packets, (16, 2048, 1536), 2, 5),
    "packets, 15,000 signals of 1,500": partial(compare_packets, (15_000, 1500), 4, 5),
    "packets, 60 signals of 500,001": partial(compare_packets, (60, 500_001), 3, 6),
    "packets, 100,000 signals of 64": partial(compare_packets, (100_000, 64), 4, 3),
    "packets, 8 signals of 2,000,000": partial(compare_packets, (8, 2_000_000), 2, 8),
    "folds, 800 images of 150 × 110": partial(compare_folds, (800, 150, 110), 5, 4),
    "folds, 6,000 signals of 2,000": partial(compare_folds, (6000, 2000), 6, 5),
    "folds, 30 images of 900 × 700": partial(compare_folds, (30, 900, 700), 3, 5),
    "statistics, 250 images of 256 × 256": partial(compare_statistics, (250, 256, 256)),
    "statistics, 3,000 images of 64 × 64": partial(compare_statistics, (3000, 64, 64)),
    "Fisher, 500 × 25,000": partial(compare_table, "class-means", (500, 25_000)),
    "Fisher, 400,000 × 80": partial(compare_table, "class-means", (400_000, 80)),
    "PCA, 500 × 25,000": partial(compare_table, "covariance", (500, 25_000)),
    "PCA, 1,500 × 6,000": partial(compare_table, "covariance", (1500, 6000)),
    "PCA, 400,000 × 80": partial(compare_table, "covariance", (400_000, 80)),
    "opening 2,000 PNG of 200 × 200": partial(compare_loading, 2000, 200, ".png"),
    "opening 3,000 JPEG of 128 × 128": partial(compare_loading, 3000, 128, ".jpg"),
}
