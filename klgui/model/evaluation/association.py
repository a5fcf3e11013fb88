"""The cross-validated accuracy of a few nuisance variables as predictors of the class, with a permutation test."""

import numpy as np

from klgui.runtime.arrays import Array, FloatArray, IntArray
from klgui.runtime.progress import Progress

_PERMUTATION_COUNT = 199
_RIDGE_PENALTY = 1.0
_MAX_BIN_COUNT = 32
_MIN_BIN_SIZE = 5
_MAX_BATCH_VALUES = 2**20
_MAX_Z_SCORE = 3.0


def encode_bins(values: Array) -> FloatArray:
    """One-hot encode sortable `values`: by value if few are distinct, and otherwise by quantile bin."""
    _, bins, counts = np.unique(values, return_inverse=True, return_counts=True)
    bin_count = int(np.clip(len(values) // _MIN_BIN_SIZE, 2, _MAX_BIN_COUNT))
    if len(counts) > bin_count:
        midranks = counts.cumsum() - counts / 2
        bins = np.unique((midranks * bin_count // len(values))[bins], return_inverse=True)[1]
    return np.asarray(np.eye(bins.max() + 1)[bins])


def standardize_columns(values: FloatArray) -> FloatArray:
    """Return the clipped z-scores of the columns of `values` that vary."""
    values = values[:, np.ptp(values, axis=0) > 0]
    return np.asarray(np.clip((values - values.mean(axis=0)) / values.std(axis=0), -_MAX_Z_SCORE, _MAX_Z_SCORE))


class AssociationTest:
    """Ridge regression on class indicators, with equal priors. The solvers are shared by all label permutations.

    Parameters
    ----------
    x : ndarray of shape (n_samples, n_variables)
    y : ndarray of shape (n_samples,)
        Class codes from 0, without gaps.
    folds : list of (ndarray, ndarray)
        The train and test row indices of each fold.
    """

    def __init__(self, x: FloatArray, y: IntArray, folds: list[tuple[IntArray, IntArray]]) -> None:
        self._y, self._folds = y, folds
        self._class_codes = np.arange(y.max() + 1)
        self._test_rows = np.concatenate([test for _, test in folds])
        self._factors = []
        for train, test in folds:
            centered = x - x[train].mean(axis=0)
            gram = centered[train].T @ centered[train] + _RIDGE_PENALTY * np.eye(x.shape[1])
            solver = np.linalg.solve(gram, centered[train].T)
            self._factors.append((solver.astype(np.float32), centered[test].astype(np.float32)))
        self.accuracy = float(self._score_labelings(y[:, None])[0])
        """The held-out balanced accuracy."""

    def compute_p_value(self, group_ids: IntArray, progress: Progress) -> float:
        """Refit under permutations of the tested rows' labels. Rows of one group and class keep a common label.

        Parameters
        ----------
        group_ids : ndarray of shape (n_samples,)
            Only the entries of tested rows are read.
        """
        rows, class_count, rng = self._test_rows, len(self._class_codes), np.random.default_rng(0)
        blocks, block_ids = np.unique(group_ids[rows] * class_count + self._y[rows], return_inverse=True)
        labelings = np.tile(self._y, (_PERMUTATION_COUNT, 1))
        labelings[:, rows] = rng.permuted(np.tile(blocks % class_count, (_PERMUTATION_COUNT, 1)), axis=1)[:, block_ids]
        batch_size, exceedance_count = max(1, _MAX_BATCH_VALUES // (len(self._y) * class_count)), 0
        for start in range(0, _PERMUTATION_COUNT, batch_size):
            progress.check_cancelled()
            accuracies = self._score_labelings(labelings[start : start + batch_size].T)
            exceedance_count += int((accuracies >= self.accuracy - 1e-9).sum())
        return (1 + exceedance_count) / (1 + _PERMUTATION_COUNT)

    def _score_labelings(self, labelings: IntArray) -> FloatArray:
        """Return the held-out balanced accuracy for each column of `labelings`, of shape (n_samples, n_labelings)."""
        indicators = (labelings[..., None] == self._class_codes).astype(np.float32)
        predictions = []
        for (train, _), (solver, test_values) in zip(self._folds, self._factors, strict=True):
            targets = indicators[train]
            class_sizes = targets.sum(axis=0)
            weights = np.tensordot(solver, targets, 1) / np.maximum(class_sizes, 1)
            predictions.append((np.tensordot(test_values, weights, 1) - (class_sizes == 0)).argmax(axis=2))
        is_correct, tested = np.concatenate(predictions) == labelings[self._test_rows], indicators[self._test_rows]
        class_sizes = tested.sum(axis=0, dtype=float)
        recalls = np.einsum("sl,slc->lc", is_correct, tested) / np.maximum(class_sizes, 1)
        return np.asarray(recalls.sum(axis=1) / (class_sizes > 0).sum(axis=1))
