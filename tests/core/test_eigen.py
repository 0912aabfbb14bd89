import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from crossblock.core.pls.eigen import find_eigenpairs, find_leading_eigenpair


@given(q=st.sampled_from([2, 3, 9, 10, 25]), tied=st.integers(0, 25), seed=st.integers(0, 99))
def test_leading_eigenpair_is_correct_with_repeated_eigenvalues(q, tied, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(4, 10, q, q)))[0]
    spectrum = np.where(np.arange(q) < tied, 1, rng.random((4, 10, 1, q)) * (seed % 2))
    M = axes * spectrum @ axes.mT
    values, vectors = find_leading_eigenpair(M)
    assert_allclose(values, spectrum.max(axis=(2, 3)), atol=1e-12)
    assert_allclose(np.matvec(M, vectors), values[..., None] * vectors, atol=1e-12)
    assert_allclose(np.vecdot(vectors, vectors), 1)


@given(q=st.sampled_from([1, 2, 3]), exponent=st.integers(-100, 100), seed=st.integers(0, 99))
def test_eigenpairs_match_lapack(q, exponent, seed):
    factors = np.random.default_rng(seed).integers(-2, 3, (30, q, 2)) * 10.0**exponent
    M = factors @ factors.mT
    values, vectors = find_eigenpairs(M)
    tolerance = 1e-13 * 100.0**exponent
    assert_allclose(values, np.linalg.eigvalsh(M), atol=tolerance)
    assert_allclose(vectors * values[:, None] @ vectors.mT, M, atol=tolerance)
