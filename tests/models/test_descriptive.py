"""PLSC, PLSCA and the codings against the textbook."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crossblock as cb
from tests.models.textbook import (
    assert_close,
    compute_profiles,
    compute_signs,
    fit_correspondence,
    generate_answers,
    generate_measurements,
    standardize_columns,
)

DATA = generate_answers()
X, Y = DATA[["region", "smokes", "rating"]], DATA[["party", "age"]]
seeds = st.integers(0, 10**6)


def test_encode_matches_formula_of_each_coding():
    table = pd.DataFrame(dict.fromkeys(["nominal", "counts", "ordinal", "continuous"], (10, 2, 4)))
    coded, z = cb.encode(table, {name: name for name in table}), standardize_columns([10, 2, 4])
    expected = {
        "nominal.2": [0, 1, 0],
        "nominal.4": [0, 0, 1],
        "nominal.10": [1, 0, 0],
        "counts": [10, 2, 4],
        "ordinal.low": [0, 1, 0.75],
        "ordinal.high": [1, 0, 0.25],
        "continuous.low": (1 - z) / 2,
        "continuous.high": (1 + z) / 2,
    }
    assert coded.columns.tolist() == list(expected)
    assert_close(coded, pd.DataFrame(expected))


@pytest.mark.parametrize("coding", ["nominal", "counts", "ordinal", "continuous"])
def test_missing_value_is_encoded_as_mean_of_coded_rows(coding):
    whole = cb.encode(DATA["rating"], coding)
    coded = cb.encode(DATA["rating"].reindex([*DATA.index, "gap"]), coding)
    assert_close(coded, np.vstack([whole, whole.mean()]))


def test_encode_preserves_categorical_level_order():
    answer = pd.Series(pd.Categorical(["often", "never", "rarely"], ["never", "rarely", "often"]))
    assert cb.encode(answer.rename("q")).columns.tolist() == ["q.never", "q.rarely", "q.often"]
    assert_close(cb.encode(answer, "ordinal").iloc[:, 1], [1, 0, 0.5])
    with pytest.raises(cb.InputError, match=r"order of 'never'.*Categorical"):
        cb.encode(answer.astype(str), "ordinal")


def test_automatic_coding_depends_on_values():
    count = np.arange(40)
    nominal = {"ten": count % 10 * 100.0, "held": (count % 3).astype(object), "flag": count > 9}
    nominal |= {"category": pd.Categorical(count % 2 / 2), "text": DATA["region"]}
    continuous = {"eleven": count % 11, "halves": count % 2 / 2}
    model = cb.PLSCA().fit(pd.DataFrame(nominal | continuous), Y)
    assert model.x_coding_.to_dict() == (
        dict.fromkeys(nominal, "nominal") | dict.fromkeys(continuous, "continuous")
    )
    assert model.y_coding_.to_dict() == {"party": "nominal", "age": "continuous"}


@given(seeds, st.sampled_from(["nominal", "counts", "ordinal", "continuous"]), st.booleans())
def test_plsca_equals_correspondence_analysis_of_coded_tables(seed, coding, swap):
    data = generate_answers(seed=seed)
    data.iloc[[3, 8], [0, 2]] = np.nan
    pair = [
        (data[["region", "age", "rating"]], {"rating": coding}),
        (data[["party", "visits"]], {"visits": "counts"}),
    ]
    (X, x_coding), (Y, y_coding) = pair[::-1] if swap else pair
    model = cb.PLSCA(3, x_coding=x_coding, y_coding=y_coding).fit(X, Y)
    coded_x, coded_y = cb.encode(X, x_coding), cb.encode(Y, y_coding)
    for name, expected in fit_correspondence(coded_x, coded_y, 3).items():
        assert_close(getattr(model, name), expected)
    assert model.x_weights_.index.equals(coded_x.columns)
    assert_close(model.transform(X), model.x_scores_)
    assert_close(model.transform_y(Y.head(1)), model.y_scores_.head(1))

    F, G, R = model.x_factor_scores_, model.y_factor_scores_, coded_x.T @ coded_y
    assert_close(compute_profiles(R) @ G / model.singular_values_, F)
    assert_close(compute_profiles(R.T) @ F / model.singular_values_, G)
    assert_close(model.supplementary_variables(X, x_coding).x_factor_scores, F)
    assert_close(model.supplementary_variables(Y, y_coding).y_factor_scores, G)


def test_supplementary_tables_match_formulas():
    model, V = cb.PLSCA().fit(X, Y), generate_answers(seed=1)[["party", "age"]]
    actual, coded = model.supplementary_variables(V[::-1]), cb.encode(V)
    for selected, other, table in (("x", "y", Y), ("y", "x", X)):
        supplementary = compute_profiles(coded.T @ cb.encode(table)) @ getattr(
            model, f"{other}_weights_"
        )
        assert_close(getattr(actual, f"{selected}_factor_scores"), supplementary)
        assert_close(
            getattr(actual, f"{selected}_loadings"), supplementary / model.singular_values_
        )
        correlations = getattr(model, f"{selected}_scores_").apply(coded.corrwith)
        pd.testing.assert_frame_equal(getattr(actual, f"{selected}_correlations"), correlations)
    with pytest.raises(dataclasses.FrozenInstanceError):
        actual.x_loadings = None


@given(seeds, st.sampled_from([(20, 5, 4), (9, 40, 30), (9, 4, 30)]), st.booleans())
def test_plsc_equals_svd_of_cross_product(seed, shape, scaled):
    n, p, q = shape
    X, Y = generate_measurements(n, p, seed)[0], generate_measurements(n, q, seed + 1)[0]
    model = cb.PLSC(3, scale="standard" if scaled else "none").fit(X, Y)
    A, B = (standardize_columns(table, scaled) / np.sqrt(n - 1) ** scaled for table in (X, Y))
    P, d, Qt = np.linalg.svd(A.T @ B, full_matrices=False)
    assert_close(model.singular_values_, d[:3])
    assert_close(model.explained_inertia_, d[:3] ** 2 / (d @ d))
    for side, table, Z, vectors in (("x", X, A, P), ("y", Y, B, Qt.T)):
        weights, distances = vectors[:, :3] * compute_signs(P[:, :3]), vectors**2 @ d**2
        assert_close(getattr(model, f"{side}_weights_"), weights)
        assert_close(getattr(model, f"{side}_scores_"), Z @ weights)
        assert_close(getattr(model, f"{side}_contributions_"), weights**2)
        assert_close(getattr(model, f"{side}_cos2_"), (weights * d[:3]) ** 2 / distances[:, None])
        assert_close(getattr(model, f"{side}_factor_scores_"), weights * d[:3])
        assert_close(getattr(model.supplementary_variables(table), f"{side}_loadings"), weights)
    assert_close(model.transform(X.head(1)), model.x_scores_.head(1))
    assert_close(model.transform_y(Y), model.y_scores_)


@pytest.mark.parametrize("scale", ["standard", "pareto", "none"])
def test_plsc_supplementary_projection_of_x_equals_factor_scores(scale):
    X, _, Y = generate_measurements()
    model = cb.PLSC(scale=scale).fit(X, Y)
    assert_close(model.supplementary_variables(X).x_factor_scores, model.x_factor_scores_)


def test_plsc_encodes_only_text_columns():
    model = cb.PLSC().fit(DATA[["rating", "region"]], Y)
    dummies = pd.get_dummies(DATA[["rating", "region"]], prefix_sep=".", dtype=int)
    pd.testing.assert_frame_equal(model.x_weights_, cb.PLSC().fit(dummies, Y).x_weights_)
    assert_close(model.transform(DATA.head(1)), model.x_scores_.head(1))


@pytest.mark.parametrize("kind", [cb.PLSC, cb.PLSCA])
def test_component_count_is_capped_at_rank(kind):
    model = kind(None).fit(X, DATA["party"])
    assert model.n_components_ == len(model.summary()) == 3
    assert_close(model.explained_inertia_.sum(), 1)
    assert_close(model.y_cos2_.sum(axis=1), np.ones(4))
    assert_close(model.x_scores_[[1, 2]], kind().fit(X, DATA["party"]).x_scores_)
    with pytest.warns(cb.CrossblockWarning, match="Only 3 of the 9"):
        assert_close(kind(9).fit(X, DATA["party"]).x_weights_, model.x_weights_)


def test_counts_coding_must_be_explicit_and_non_negative():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(30, (40, 3)), X.index, list("abc"))
    for table in (counts, counts.astype(float), counts.mask(counts == 30), counts.astype("Int64")):
        with pytest.raises(cb.InputError, match=r"x_coding to 'counts'.*'continuous'"):
            cb.PLSCA().fit(table, Y)
    counts.loc["s7", "b"] = -1
    with pytest.raises(cb.InputError, match=r"'b' for sample 's7' is -1.*not negative"):
        cb.PLSCA(y_coding="counts").fit(X, counts)


def test_infinite_rating_error_names_cell():
    with pytest.raises(cb.InputError, match=r"'rating' for sample 's7' is inf"):
        cb.PLSCA().fit(X.assign(rating=X["rating"].mask(X.index == "s7", np.inf)), Y)


def test_zero_mass_pole_error_names_variable():
    depth = pd.DataFrame({"a": 1.0, "b": [5000.0] + [1.0, 2.0, 3.0] * 13}, X.index)
    with pytest.raises(cb.InputError, match=r"'age'.*'ordinal'"):
        cb.PLSCA(1, y_coding="counts").fit(Y[["age"]].replace(Y["age"].iloc[0], 200), depth)


@pytest.mark.parametrize(("column", "level"), [("region", "east"), ("rating", 4)])
def test_unseen_level_is_treated_as_missing_with_warning(column, level):
    model, row = cb.PLSCA().fit(X, Y), X.head(1)
    with pytest.warns(cb.CrossblockWarning, match=f"'{column}.{level}'"):
        actual = model.transform(row.assign(**{column: level}))
    assert_close(actual, model.transform(row.assign(**{column: np.nan})))
    coded = cb.encode(X)
    selected = coded.columns.str.startswith(column)
    assert_close(
        actual[0], coded.iloc[0].mask(selected, coded.mean()) / 3 @ model.x_weights_ / np.sqrt(40)
    )


def test_ordinal_coding_of_new_rows_uses_training_range():
    model = cb.PLSCA(x_coding={"rating": "ordinal"}).fit(X, Y)
    low, high, beyond = model.transform(X.iloc[[0, 0, 0]].assign(rating=[1, 5, 9]))
    assert_close(beyond - high, high - low)
    actual = model.outside_range(X.head(2).assign(rating=[5, 9]))
    assert actual.to_numpy().tolist() == [["s1", "rating", 9, 1, 5]]


@pytest.mark.parametrize("kind", [cb.PLSC, cb.PLSCA])
@pytest.mark.parametrize("flat", ["same", np.nan])
def test_uninformative_variable_warns_and_has_no_effect(kind, flat):
    with pytest.warns(cb.CrossblockWarning, match="'site"):
        model = kind().fit(X.assign(site=flat), Y)
    assert_close(model.explained_inertia_, kind().fit(X, Y).explained_inertia_)
    for name in ("x_weights_", "x_cos2_", "x_contributions_", "x_scores_", "y_scores_"):
        assert np.isfinite(getattr(model, name)).all(axis=None)


@pytest.mark.parametrize("kind", [cb.PLSC, cb.PLSCA])
def test_empty_sample_warns_and_projects_to_origin(kind):
    with pytest.warns(cb.CrossblockWarning, match="'s4'"):
        model = kind().fit(X.drop("s4").reindex(X.index), Y)
    assert_close(model.x_scores_.loc["s4"], [0, 0])


def test_unused_supplementary_level_warns():
    model = cb.PLSCA().fit(X, Y)
    with pytest.warns(cb.CrossblockWarning, match=r"'party\.pink'"):
        actual = model.supplementary_variables(
            Y["party"].astype("category").cat.add_categories("pink")
        )
    assert_close(actual.y_factor_scores, model.y_factor_scores_.head(4))
    with pytest.warns(cb.CrossblockWarning, match="'never'"):
        actual = model.supplementary_variables(DATA[["visits"]].assign(never=0), "counts")
    assert all(np.isfinite(table).all(axis=None) for table in vars(actual).values())


def test_identifier_and_unknown_coding_raise_input_error():
    with pytest.raises(cb.InputError, match="'id' has 40 levels"):
        cb.PLSCA().fit(X.assign(id=X.index), Y)
    with pytest.raises(cb.InputError, match="x_coding names 'regoin'"):
        cb.PLSCA(x_coding={"regoin": "nominal"}).fit(X, Y)
    with pytest.raises(cb.InputError, match=r"y_coding is invalid. 'count' is not a coding"):
        cb.PLSCA(y_coding="count").fit(X, Y)


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.astype(object),
        lambda table: table.astype("category"),
        lambda table: table.astype({"rating": "float32"}),
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.to_numpy(),
        lambda table: table.to_numpy().tolist(),
        lambda table: pl.from_pandas(table.convert_dtypes()),
    ],
)
def test_categorical_containers_give_equal_models(convert):
    missing_mask = X.copy().astype({"smokes": object, "rating": float})
    missing_mask.iloc[2, 0] = missing_mask.iloc[3, 1] = missing_mask.iloc[4, 2] = np.nan
    expected, model = cb.PLSCA().fit(missing_mask, Y), cb.PLSCA().fit(convert(missing_mask), Y)
    assert_close(model.x_weights_, expected.x_weights_)
    assert_close(expected.transform(convert(missing_mask)), expected.x_scores_)
    assert_close(model.transform(X), expected.transform(X))


@pytest.mark.parametrize("weightless", ["X", "Y"])
def test_near_zero_row_weight_does_not_reduce_rank(weightless):
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 3, (40, 30))
    counts = rng.poisson(200 + 100 * levels[:, np.arange(30) % 4]).astype(float)
    counts[:, 3], counts[0], levels[0, 0] = 0, 0, 3
    counts += 1e-12
    coded = (counts, levels[:, :2]) if weightless == "X" else (levels, counts[:, :4])
    X, Y = (table if table.dtype == float else cb.encode(table).to_numpy() for table in coded)
    P = X.T @ Y / (X.T @ Y).sum()
    expected = np.outer(P.sum(axis=1), P.sum(axis=0))
    values = np.linalg.svd((P - expected) / np.sqrt(expected), compute_uv=False)
    model = cb.PLSCA(**{f"{weightless.lower()}_coding": "counts"})
    assert_close(model.fit(*coded).singular_values_, values[:2])
    assert_close(cb.permutation_test(model, *coded, n_resamples=1).statistic, values @ values)


@given(
    seed=st.integers(0, 999),
    coding=st.sampled_from(["nominal", "ordinal", "continuous", "counts"]),
    x_coding=st.sampled_from(["nominal", "counts"]),
    variables=st.integers(2, 4),
)
def test_narrow_table_is_accurate_beside_wide_table(seed, coding, x_coding, variables):
    rng = np.random.default_rng(seed)
    X, Y = rng.integers(1, 4, (40, 90)), rng.integers(1, 5, (40, variables)).astype(float)
    Y[rng.integers(40), 0] = np.nan
    model = cb.PLSCA(1, x_coding=x_coding, y_coding=coding).fit(X, Y)
    R = cb.encode(X, x_coding).to_numpy().T @ cb.encode(Y, coding).to_numpy()
    F, G, d = model.x_factor_scores_[1], model.y_factor_scores_[1], model.singular_values_[1]
    assert_close(G, F @ R / R.sum(axis=0) / d)
    assert_close(F, R @ G / R.sum(axis=1) / d)
    assert_close(model.transform_y(Y), model.y_scores_)
    whole = cb.PLSCA(None, x_coding=x_coding, y_coding=coding).fit(X, Y).y_factor_scores_
    assert_close(model.y_cos2_[1], G**2 / (whole**2).sum(axis=1))
