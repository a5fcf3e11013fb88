import numpy as np
import pytest

from klgui.core.transforms.leading_eigensolver import MIN_LANCZOS_ORDER, LeadingEigensolver


def make_matrix(leading_values, max_remainder):
    rng = np.random.default_rng(0)
    values = np.r_[leading_values, np.linspace(max_remainder, 0, MIN_LANCZOS_ORDER - len(leading_values))]
    vectors = np.linalg.qr(rng.normal(size=(len(values), len(values))))[0]
    return (vectors * values) @ vectors.T


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_separated_pairs_need_no_full_decomposition(scale):
    matrix = make_matrix([9, 5, 4], 1)
    solver = LeadingEigensolver(scale * matrix)
    values, vectors = solver.compute_eigenpairs(3)
    np.testing.assert_allclose(values / scale, [9, 5, 4], rtol=1e-13)
    np.testing.assert_allclose(matrix @ vectors, vectors * [9, 5, 4], atol=1e-13)
    assert "full_solver" not in vars(solver)


@pytest.mark.parametrize("leading_values", [[9, 9, 4], [9, 5, 4, 4], [9] * 6])
def test_repeated_eigenvalues_use_the_full_decomposition(leading_values):
    solver = LeadingEigensolver(make_matrix(leading_values, 1))
    np.testing.assert_array_equal(solver.compute_eigenpairs(3)[1], solver.full_solver.compute_eigenvectors(3))


@pytest.mark.parametrize("leading_values", [[], [9, 5]])
def test_count_is_limited_by_the_rank(leading_values):
    values, _ = LeadingEigensolver(make_matrix(leading_values, 0)).compute_eigenpairs(4)
    np.testing.assert_allclose(values, leading_values)


def test_result_is_independent_of_earlier_requests():
    matrix = make_matrix([9, 5, 4], 1)
    solver = LeadingEigensolver(matrix)
    solver.compute_eigenpairs(3), solver.compute_eigenpairs(100)
    np.testing.assert_array_equal(solver.compute_eigenpairs(2)[1], LeadingEigensolver(matrix).compute_eigenpairs(2)[1])
