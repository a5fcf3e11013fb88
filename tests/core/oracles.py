"""Reference implementations: direct transcriptions of the formulas into NumPy and PyWavelets."""

import numpy as np
import pywt


def make_blobs(counts, feature_count, seed=0, gap=2.0):
    """Generate correlated Gaussian classes of these sizes, in mixed order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    mixing = np.eye(feature_count) + rng.normal(size=(feature_count, feature_count)) / (2 * feature_count**0.5)
    return rng.normal(size=(len(y), feature_count)) @ mixing + gap * rng.normal(size=(len(counts), feature_count))[y], y


def compute_priors(y, equal_priors=True):
    counts = np.bincount(y)
    return np.full(len(counts), 1 / len(counts)) if equal_priors else counts / len(y)


def compute_class_means(x, y):
    return np.array([x[y == code].mean(axis=0) for code in range(y.max() + 1)])


def scatters(x, y, equal_priors=True):
    """Compute Sw and Sb."""
    weights, means = compute_priors(y, equal_priors), compute_class_means(x, y)
    within = sum(p * np.atleast_2d(np.cov(x[y == i].T)) for i, p in enumerate(weights) if (y == i).sum() > 1)
    deviations = means - weights @ means
    return within, deviations.T @ (weights[:, None] * deviations)


def fuzzy_f(x, y, fuzzifier=2.0, equal_priors=True):
    squared = ((x[:, None] - compute_class_means(x, y)) ** 2).sum(axis=2)
    memberships = 1 / ((squared[np.arange(len(y)), y][:, None] / squared) ** (1 / (fuzzifier - 1))).sum(axis=1)
    return compute_priors(y, equal_priors) @ compute_class_means(memberships, y)


def packets(sample, wavelet, levels):
    """Map each path to its coefficients, for a sample that ends in a channel axis."""
    nodes = {"": sample}
    for level in range(levels):
        for path in [path for path in nodes if len(path) == level]:
            if sample.ndim == 2:
                children = zip("ad", pywt.dwt(nodes[path], wavelet, "periodization", axis=0), strict=True)
            else:
                smooth, details = pywt.dwt2(nodes[path], wavelet, "periodization", axes=(0, 1))
                children = zip("ahvd", (smooth, *details), strict=True)
            nodes |= {path + letter: values for letter, values in children}
    return nodes
