"""Sparse, group and orthogonal PLS, by the conditions that define them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import brentq

import crossblock as cb
from tests.models.textbook import assert_close, generate_measurements, standardize_columns

X, y, Y = generate_measurements(30, 14)
GROUPS = np.array(list("abcabcddaeeeea"))
seeds = st.integers(0, 10**6)


def normalize_vector(vector):
    return vector / np.linalg.norm(vector)


def apply_soft_threshold(z, level):
    return np.sign(z) * np.maximum(np.abs(z) - level, 0)


def keep_largest(z, keep):
    return normalize_vector(apply_soft_threshold(z, np.sort([0, *np.abs(z)])[-keep - 1]))


def iterate_components(model, X, Y):
    """The cross-product that each component was taken from, and its two weights."""
    A, B = standardize_columns(X), standardize_columns(Y)
    for h in model.x_weights_:
        u = model.x_weights_[h].to_numpy()
        yield A.T @ B, u, model.y_weights_[h].to_numpy()
        t = normalize_vector(A @ u)
        assert_close(t, normalize_vector(model.x_scores_[h]))
        A, B = A - np.outer(t, t @ A), B - np.outer(t, t @ B)


@given(seeds, st.lists(st.integers(1, 10), min_size=3, max_size=3), st.integers(1, 4))
def test_sparse_weights_are_fixed_point_of_thresholding(seed, keep, keep_y):
    X, Y = np.hsplit(generate_measurements(30, 14, seed)[0].to_numpy(), [10])
    model = cb.SparsePLSRegression(3, keep=keep, keep_y=keep_y).fit(X, Y)
    for (M, u, v), count in zip(iterate_components(model, X, Y), keep, strict=True):
        assert_close(u, keep_largest(M @ v, count))
        assert_close(v, keep_largest(M.T @ u, keep_y))
    assert_close(model.transform(X), model.x_scores_)
    assert_close(
        model.predict(X) - Y.mean(0), model.x_scores_ @ np.linalg.lstsq(model.x_scores_, Y)[0]
    )


@given(seeds, st.integers(1, 4), st.sampled_from([0, 1e-9, 0.3, 0.9]))
def test_sparse_group_weights_are_optimal(seed, keep, l1_ratio):
    """u is along the w that minimises |z - w|^2 / 2 + level (l1 |w|_1 + sum_g l2_g |w_g|)."""
    X, y, _ = generate_measurements(30, 14, seed)
    model = cb.SparsePLSDA(keep=keep, variable_groups=GROUPS, l1_ratio=l1_ratio).fit(X, y)
    members = [name == GROUPS for name in np.unique(GROUPS)]

    def compute_slack(level, z):
        return (
            np.linalg.norm(apply_soft_threshold(z, level * l1_ratio / 2))
            - level * (1 - l1_ratio) * len(z) ** 0.5
        )

    for M, u, v in iterate_components(model, X, pd.get_dummies(y)):
        z = M @ v
        level = sorted(brentq(compute_slack, 0, 1e4, (z[g],)) for g in members)[-keep - 1]
        gradient = z - level * l1_ratio / 2 * np.sign(u)
        for g in members:
            if u[g].any():
                gradient[g] -= level * (1 - l1_ratio) * np.sqrt(g.sum()) * normalize_vector(u[g])
                assert (np.abs(z[g & (u == 0)]) <= level * l1_ratio / 2).all()
            else:
                assert compute_slack(level, z[g]) < 1e-8
        assert len(set(GROUPS[u != 0])) == keep
        assert_close(normalize_vector(gradient * (u != 0)), u)
        assert_close(normalize_vector(M.T @ u), v)


def test_selection_limits_equal_dense_and_group_models():
    dense = cb.PLSDA().fit(X, y).x_weights_
    assert_close(cb.SparsePLSDA(keep=14).fit(X, y).x_weights_, dense)
    assert_close(
        cb.SparsePLSDA(keep=5, variable_groups=GROUPS, l1_ratio=0.5).fit(X, y).x_weights_, dense
    )
    singletons = cb.SparsePLSDA(keep=4, variable_groups=range(14)).fit(X, y)
    assert_close(singletons.x_weights_, cb.SparsePLSDA(keep=4).fit(X, y).x_weights_)


def test_selected_table_lists_nonzero_weights():
    model = cb.SparsePLSDA(keep=[4, 2]).fit(X, y)
    assert model.selected_.columns.tolist() == ["component", "variable", "weight"]
    assert (model.keep_, model.selected_["component"].tolist()) == ([4, 2], [1, 1, 1, 1, 2, 2])
    for component, variable, weight in model.selected_.itertuples(index=False):
        assert model.x_weights_.loc[variable, component] == weight != 0


def test_duplicated_columns_are_selected_together():
    (best,) = cb.SparsePLSDA(1, keep=1).fit(X, y).selected_["variable"]
    model = cb.SparsePLSDA(1, keep=1).fit(X.assign(twin=X[best]), y)
    assert set(model.selected_["variable"]) == {best, "twin"}


def test_auto_keep_selects_informative_variables():
    noise = np.random.default_rng(0).normal(size=(60, 300))
    model = cb.SparsePLSRegression(1).fit(noise, noise[:, :3].sum(axis=1))
    assert model.keep_[0] <= 10
    assert set(model.selected_["variable"][:3]) == {0, 1, 2}


@pytest.mark.parametrize("table", [X, pd.DataFrame(X.to_numpy()), X.to_numpy()])
def test_variable_groups_are_matched_by_name(table):
    groups, labels = pd.Series(GROUPS, getattr(table, "columns", None)), y.to_numpy()
    expected = cb.SparsePLSDA(keep=2, variable_groups=GROUPS).fit(table, labels).x_weights_
    for named in (groups[::-1], groups[::-1].to_dict()):
        assert_close(
            cb.SparsePLSDA(keep=2, variable_groups=named).fit(table, labels).x_weights_, expected
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": 15}, "only 14 variables"),
        ({"keep": 6, "variable_groups": GROUPS}, "only 5 groups"),
        ({"keep": [1, 2, 3]}, "3 values for 2 components"),
        ({"keep": 0}, "keep.*at least 1"),
        ({"l1_ratio": 0.5}, "needs variable_groups"),
        ({"l1_ratio": 1, "variable_groups": GROUPS}, "below 1"),
        ({"variable_groups": GROUPS[1:]}, "13 labels for 14"),
        ({"variable_groups": dict.fromkeys(X.columns[1:], "a")}, "no group to variable 'v0'"),
    ],
)
def test_invalid_selection_raises_input_error(options, message):
    with pytest.raises(cb.InputError, match=message):
        cb.SparsePLSDA(**options).fit(X, y)


@given(seeds, st.sampled_from([(20, 6), (12, 50)]), st.integers(1, 3))
def test_opls_equals_trygg_wold_filter(seed, shape, count):
    X, _, Y = generate_measurements(*shape, seed)
    model, A, z = (
        cb.OPLSRegression(count).fit(X, Y["fat"]),
        standardize_columns(X),
        standardize_columns(Y["fat"]),
    )
    w, total, shares, importance = normalize_vector(A.T @ z), (A**2).sum(), [], 0
    for h in range(1, count + 1):
        p = A.T @ A @ w
        weight = normalize_vector(p - (p @ w) * w)
        weight *= np.sign(weight[np.abs(weight).argmax()])
        t = A @ weight
        loading = A.T @ t / (t @ t)
        assert_close(model.orthogonal_weights_[h], weight)
        assert_close(model.orthogonal_scores_[h], t)
        assert_close(model.orthogonal_loadings_[h], loading)
        A = A - np.outer(t, loading)
        shares.append((t @ t) * (loading @ loading) / total)
        importance += shares[-1] * normalize_vector(loading) ** 2
    w *= np.sign(w[np.abs(w).argmax()])
    assert_close(model.x_weights_[1], w)
    assert_close(model.x_scores_[1], A @ w)
    assert_close(model.vip_, np.sqrt(len(w)) * np.abs(normalize_vector(A.T @ A @ w)))
    assert_close(model.orthogonal_vip_, np.sqrt(len(w) * importance / sum(shares)))
    assert_close(model.summary()["x_explained"].iloc[1:], shares)
    assert_close(model.summary()["y_explained"].sum(), model.score(X, Y["fat"]))
    assert_close(z @ model.orthogonal_scores_, np.zeros(count))
    assert_close(model.transform(X), model.x_scores_)
    assert_close(model.transform_orthogonal(X), model.orthogonal_scores_)


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("scale", ["standard", "pareto", "none"])
def test_opls_predictions_equal_pls_predictions(count, scale):
    new, case = generate_measurements(40, 14, seed=1)[0], y == "a"
    model = cb.OPLSDA(count, scale=scale).fit(X, case)
    plain = cb.PLSDA(count + 1, scale=scale).fit(X, case)
    assert_close(new @ model.coef_.T + model.intercept_, plain.predict_indicators(new))
    assert_array_equal(model.predict(new), plain.predict(new))
    assert model.orthogonal_scores_.shape == (30, count)
    assert np.isfinite(model.orthogonal_vip_).all()
    assert_close(model.centroids_, model.x_scores_.groupby(case).mean())
