"""The fastest equivalent script that we could write without klgui: batched PyWavelets, NumPy and scikit-learn."""

import numpy as np
import pywt
from skimage import feature
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

EPSILON = np.float32(1e-12)


def decompose_packets(x, levels, wavelet="db4"):
    """Return an array (nodes, samples, coefficients) for each level. A level takes one call for all its nodes."""
    is_2d = x.ndim > 2
    nodes = (np.moveaxis(x, -1, 1) if x.ndim == 4 else x).astype(np.float32)[None]
    tree = [nodes.reshape(1, len(x), -1)]
    for _ in range(levels):
        if is_2d:
            smooth, details = pywt.dwt2(nodes, wavelet, "periodization")
            children = (smooth, *details)
        else:
            children = pywt.dwt(nodes, wavelet, "periodization")
        nodes = np.stack(children, axis=1).reshape(-1, *children[0].shape[1:])
        tree.append(nodes.reshape(len(nodes), len(x), -1))
    return tree


def _make_averaging_matrix(y):
    return (np.eye(y.max() + 1)[y] / np.bincount(y)).T.astype(np.float32)


def _score_node(node, y, averaging_matrix):
    standardized = node - node.mean(axis=0)
    standardized *= 1 / (np.sqrt(np.einsum("nd,nd->d", standardized, standardized) / len(y)) + EPSILON)
    class_means = averaging_matrix @ standardized
    squared_norms = np.einsum("nd,nd->n", standardized, standardized)[:, None] + np.einsum(
        "cd,cd->c", class_means, class_means
    )
    similarity = np.reciprocal(np.maximum(squared_norms - 2 * (standardized @ class_means.T), EPSILON))
    return np.mean(similarity[np.arange(len(y)), y] / similarity.sum(axis=1))


def _select_basis(tree, rows, y, averaging_matrix):
    ranked = sorted(
        (-_score_node(node[rows], y, averaging_matrix), level, index)
        for level, nodes in enumerate(tree)
        for index, node in enumerate(nodes)
    )
    covered, basis = np.zeros(len(tree[-1]), dtype=bool), []
    for _, level, index in ranked:
        leaves = covered.reshape(len(tree[level]), -1)[index]
        if not leaves.any():
            leaves[:] = True
            basis.append(tree[level][index])
    return np.hstack(basis)


def _score_columns(values, y, averaging_matrix):
    class_means, scores = averaging_matrix @ values, np.zeros(values.shape[1])
    step = max(1, 2**17 // class_means.size)
    for code in range(len(class_means)):
        members = values[y == code]
        for first in range(0, len(members), step):
            similarity = members[first : first + step] - class_means[:, None]
            np.square(similarity, out=similarity)
            similarity += EPSILON
            np.reciprocal(similarity, out=similarity)
            scores += (similarity[code] / similarity.sum(axis=0)).sum(axis=0)
    return scores


def project_samples(tree, y, keep, rows=slice(None)):
    """Fit the best basis, fuzzy selection and shrinkage LDA on `rows`, and return the scores of all rows."""
    averaging_matrix = _make_averaging_matrix(y[rows])
    values = _select_basis(tree, rows, y[rows], averaging_matrix)
    scores = _score_columns(values[rows], y[rows], averaging_matrix)
    selected = values[:, np.argpartition(-scores, min(keep, values.shape[1] - 1))[:keep]]
    return LinearDiscriminantAnalysis("eigen", 0.1).fit(selected[rows], y[rows]).transform(selected)


def compute_texture_features(image):
    """Compute scikit-image's standard texture features: local binary patterns and grey-level co-occurrence."""
    matrix = feature.graycomatrix(image >> 3, (1, 3), (0, np.pi / 2), levels=32, symmetric=True, normed=True)
    features = [feature.graycoprops(matrix, name) for name in ("correlation", "contrast", "energy", "homogeneity")]
    for radius in (1, 2):
        patterns = feature.local_binary_pattern(image, 8 * radius, radius, method="uniform")
        features.append(np.bincount(patterns.astype(np.intp).reshape(-1), minlength=8 * radius + 2))
    return np.concatenate(features, axis=None)
