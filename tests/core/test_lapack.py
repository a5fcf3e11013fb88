import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from klgui.core.transforms.lapack import SymmetricEigensolver


def make_gram_matrix(order, rank):
    x = np.random.default_rng(order).normal(size=(order, rank))
    return x @ x.T


@pytest.mark.parametrize("scale", [1e-290, 1, 1e290])
@pytest.mark.parametrize(("order", "rank"), [(1, 1), (2, 1), (17, 17), (90, 40), (300, 300)])
def test_eigenpairs_reconstruct_matrix(order, rank, scale):
    matrix = make_gram_matrix(order, rank)
    solver = SymmetricEigensolver(matrix * scale)
    values, vectors = solver.eigenvalues / scale, solver.compute_eigenvectors()
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:rank], rtol=1e-7)
    assert_allclose(vectors.T @ vectors, np.eye(rank), atol=1e-12)
    assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-9)


def test_eigenvectors_independent_of_request_order():
    solver = SymmetricEigensolver(make_gram_matrix(100, 100))
    expected = SymmetricEigensolver(make_gram_matrix(100, 100)).compute_eigenvectors()
    for count in (3, 20, 70, 5, 500):
        assert_array_equal(solver.compute_eigenvectors(count), expected[:, :count])


def test_zero_matrix_has_no_eigenvectors():
    solver = SymmetricEigensolver(np.zeros((4, 4)))
    assert solver.compute_eigenvectors().shape == (4, 0) and not len(solver.eigenvalues)
