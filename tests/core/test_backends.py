"""Every backend gives NumPy's results.

array-api-strict has only the standard's functions, and its second device rejects any implicit
transfer. PyTorch, if it is installed, uses the CPU where there is no GPU; CuPy needs one.
"""

from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import crossblock as cb
from crossblock.core import devices
from crossblock.core.backend import get_backend, to_host
from tests import simulate

pytestmark = pytest.mark.filterwarnings("ignore::crossblock.CrossblockWarning")

X, y = simulate.generate_classes(36, 14)
Y = X[:, :3] + np.random.default_rng(0).normal(size=(36, 3))
INCOMPLETE = simulate.generate_classes(36, 14, missing_share=0.08)[0]
WIDE = simulate.generate_classes(36, 90)[0]
GENOTYPES = np.random.default_rng(1).binomial(2, np.linspace(0.05, 0.5, 50), (36, 50)).astype("i1")
ANSWERS = np.digitize(Y, np.quantile(Y, [0.3, 0.7]))
CASES = {
    "classes": (cb.PLSDA(3, outlier_limits=True), X, y),
    "wide": (cb.PLSDA(2, scale="pareto"), WIDE.astype(np.float32) + 1e4, y > 0),
    "tuned": (cb.PLSDA("auto", distance="auto", impute="auto", max_components=2), INCOMPLETE, y),
    "responses": (cb.PLSRegression(2, scale="none"), INCOMPLETE, Y),
    "logarithm": (cb.PLSRegression(2, preprocess="tss,log"), INCOMPLETE, Y[:, 0]),
    "filter": (cb.OPLSRegression(1, preprocess="snv,savgol:5:2"), X, Y[:, 0]),
    "filters": (cb.PLSDA(preprocess="present:0.9,pqn,log,variance:8"), INCOMPLETE, y),
    "scatter": (cb.PLSRegression(2, preprocess="emsc:1"), INCOMPLETE, Y[:, 0]),
    "neighbours": (cb.PLSC(impute="knn", preprocess="emsc:1"), INCOMPLETE, Y),
    "bins": (cb.PLSCA(x_coding="quantiles:3", min_level_count=9), INCOMPLETE[:, :3], ANSWERS),
    "sparse": (cb.SparsePLSDA(2, keep_grid=[2, 5]), X, y),
    "sparse groups": (
        cb.SparsePLSRegression(2, keep=2, keep_y=2, variable_groups=np.arange(14) // 2),
        X,
        Y,
    ),
    "correlation": (cb.PLSC(), INCOMPLETE, Y),
    "wide correlation": (cb.PLSC(), WIDE, Y),
    "canonical": (cb.PLSCanonical(keep=4, keep_y=2), INCOMPLETE, Y),
    "wide canonical": (cb.PLSCanonical(), WIDE, WIDE[::-1, :40]),
    "count regression": (cb.PLSCARegression(x_coding="counts", y_coding="counts"), GENOTYPES, Y**2),
    "genotypes": (cb.PLSCA(), GENOTYPES, ANSWERS),
    "missing genotypes": (
        cb.PLSCA(),
        np.where(np.isnan(INCOMPLETE), np.nan, GENOTYPES[:, -14:]),
        Y,
    ),
    "counts": (cb.PLSCA(x_coding="counts", y_coding="counts"), GENOTYPES + 1, ANSWERS + 1),
}


@pytest.fixture(params=["array_api_strict", "torch", pytest.param("cupy", marks=pytest.mark.gpu)])
def to_device(request):
    """A function that copies an array to a device."""
    library = pytest.importorskip(request.param)
    if request.param == "array_api_strict":
        return lambda values: library.asarray(values, device=library.Device("device1"))
    if request.param == "torch":
        device = "cuda" if library.cuda.is_available() else "cpu"
        return lambda values: library.asarray(values.copy(), device=device)
    try:
        devices.select_backend("cuda")
    except cb.InputError:
        pytest.skip("needs a GPU")
    return library.asarray


@pytest.fixture
def cuda_backend(to_device, monkeypatch):
    """Make device="cuda" stand for the backend under test."""
    monkeypatch.setattr(devices, "_allocate_on_gpu", lambda: to_device(np.zeros(1)))
    if not devices._is_on_gpu(to_device(np.zeros(1))):
        monkeypatch.setattr(devices, "_configure_gpu", get_backend)


def analyse(model, X, y, **options):
    test = cb.permutation_test(model, X, y, n_resamples=3, cv=3, **options)
    boot = cb.bootstrap(model, X, y, n_resamples=3, **options)
    cv = cb.cross_validate(model, X, y, cv=3, repeats=1, **options)
    fitted = clone(model).fit(X, y, **options)
    return [fitted.x_scores_, cv.scores, test.null_distribution, boot["x_weights"].standard_error]


def assert_same_results(actual, expected):
    for actual_values, expected_values in zip(actual, expected, strict=True):
        assert_allclose(actual_values, expected_values, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_device_arrays_give_host_results(name, to_device):
    model, X, y = CASES[name]
    assert_same_results(analyse(model, to_device(X), to_device(y)), analyse(model, X, y))


COVARIATES = pd.DataFrame(
    {"age": np.random.default_rng(2).random(36), "batch": np.arange(36) // 3 % 2}
)


@pytest.mark.parametrize("name", ["sparse", "correlation", "counts", "count regression"])
def test_covariates_are_removed_on_device(name, to_device):
    model, X, y = CASES[name]
    actual, expected = (analyse(model, x, y, covariates=COVARIATES) for x in (to_device(X), X))
    assert_same_results(actual, expected)


@pytest.mark.parametrize("options", [{}, {"covariates": COVARIATES[["batch"]]}])
@pytest.mark.parametrize(
    ("model", "Y"),
    [
        (cb.PLSC(), Y),
        (cb.MeanCenteredPLSC(scale="standard"), None),
        (cb.MeanCenteredPLSC(contrasts=[1, 0, -1]), None),
    ],
)
def test_cells_are_analysed_on_device(model, Y, options, to_device):
    options, inputs = {"cells": np.arange(36) % 3, **options}, (to_device(WIDE), WIDE)
    assert_same_results(*(analyse(model, x, Y, **options) for x in inputs))
    tests = [cb.permutation_test(model, x, Y, n_resamples=9, **options) for x in inputs]
    assert_allclose(*(test.variables for test in tests), atol=0.02)


def test_every_strategy_removes_covariates_on_device(strategy, to_device):
    model, X, y = CASES["responses"]
    actual, expected = (analyse(model, x, y, covariates=COVARIATES) for x in (to_device(X), X))
    assert_same_results(actual, expected)


@pytest.mark.parametrize("name", [name for name in CASES if "sparse" not in name])
def test_variable_tests_run_on_device(name, to_device):
    model, X, y = CASES[name]
    options = {"n_resamples": 9, "cv": 2, "covariates": COVARIATES}
    tests = [cb.permutation_test(model, x, y, **options) for x in (to_device(X), X)]
    assert_allclose(*(test.variables for test in tests), atol=0.02)
    if not model.description.is_predictive:
        assert_allclose(*(test.y_variables for test in tests), atol=0.02)


def test_variable_tests_with_groups_run_on_device(to_device):
    options = {"n_resamples": 9, "covariates": COVARIATES, "groups": np.arange(36) // 2}
    tests = [cb.permutation_test(cb.PLSC(), x, Y, **options) for x in (to_device(X), X)]
    assert_allclose(*(test.variables for test in tests), atol=0.02)


def test_stability_selection_runs_on_device(to_device):
    tables = (cb.select_stable_variables(cb.SparsePLSDA(), x, y) for x in (to_device(X), X))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("name", ["classes", "responses"])
def test_every_strategy_runs_on_device(name, strategy, to_device):
    model, X, y = CASES[name]
    assert_same_results(analyse(model, to_device(X), y), analyse(model, X, y))


@pytest.mark.parametrize("keep", [None, "auto"])
def test_multiblock_model_runs_on_device(keep, to_device):
    def analyse_blocks(convert):
        blocks = {"complete": convert(X[:, :4]), "incomplete": convert(INCOMPLETE[:, 4:9])}
        _, *results = analyse(cb.MultiblockPLSDA(keep=keep, design=0.5), blocks, y)
        return results

    assert_same_results(analyse_blocks(to_device), analyse_blocks(np.asarray))


@pytest.mark.usefixtures("cuda_backend")
@pytest.mark.parametrize("name", ["responses", "wide correlation", "genotypes"])
@pytest.mark.parametrize("resident_share", [0, 0.3], ids=["streamed", "resident"])
def test_host_tables_are_transferred_whole_or_in_chunks(name, resident_share, monkeypatch):
    monkeypatch.setattr(devices, "MAX_RESIDENT_SHARE", resident_share)
    model, X, y = CASES[name]
    on_device = clone(model).set_params(device="cuda")
    assert not on_device._create_problem(X, y, None).problem.backend.is_host
    assert_same_results(analyse(on_device, X, y), analyse(model, X, y))


@pytest.mark.usefixtures("cuda_backend")
def test_mixed_frame_and_supplementary_variables_run_on_device():
    X, Y, coding = simulate.generate_survey()
    ratios = [
        cb.bootstrap(
            cb.PLSCA(x_coding=coding, device=device), X, Y, n_resamples=4, supplementary=Y["q0"]
        )["supplementary_x_factor_scores"].ratio
        for device in ("cuda", "cpu")
    ]
    assert_allclose(*ratios, rtol=1e-6)


@pytest.mark.usefixtures("cuda_backend")
@pytest.mark.parametrize("resident_share", [0, 0.3], ids=["streamed", "resident"])
def test_plink_genotypes_are_transferred_as_codes(resident_share, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "MAX_RESIDENT_SHARE", resident_share)
    values = np.where(np.isnan(INCOMPLETE), np.nan, GENOTYPES[:, -14:])
    pytest.importorskip("bed_reader").to_bed(
        tmp_path / "a.bed", values, {"allele_1": ["A"] * 14, "allele_2": ["G"] * 14}
    )
    table = cb.read_plink(tmp_path / "a.bed", min_level_count=4)
    assert table.source.read_stored(slice(2), slice(2)).dtype == np.int8
    for model, target in (cb.PLSCA(), ANSWERS), (cb.PLSDA(), y):
        on_device = clone(model).set_params(device="cuda")
        assert_same_results(analyse(on_device, table, target), analyse(model, table, target))


@pytest.mark.parametrize("name", ["tuned", "logarithm", "correlation", "genotypes"])
def test_results_follow_input_device_and_saved_model_needs_none(name, to_device, tmp_path):
    model, X, y = CASES[name]
    fitted = clone(model).fit(to_device(X), y)
    scores = fitted.transform(to_device(X))
    assert (type(scores), scores.device) == (type(to_device(X)), to_device(X).device)
    fitted.set_params(device="cuda").save(tmp_path / "model.npz")
    assert_allclose(cb.load(tmp_path / "model.npz").transform(X), to_host(scores), atol=1e-9)


def test_predicted_classes_stay_on_host_only_if_text(to_device):
    numbered, named = (cb.PLSDA().fit(X, labels) for labels in (y, pd.Series(y).astype(str)))
    assert to_host(numbered.predict(to_device(X))).tolist() == numbered.predict(X).tolist()
    assert numbered.score(to_device(X), to_device(y)) == numbered.score(X, y)
    assert named.predict(to_device(X)).tolist() == named.predict(X).tolist()


@pytest.mark.skipif(any(map(find_spec, ["cupy", "torch"])), reason="needs no GPU library")
@pytest.mark.parametrize("model", [cb.PLSDA, cb.PLSC, cb.PLSCA])
def test_missing_gpu_library_raises_instead_of_using_host(model):
    with pytest.raises(cb.InputError, match=r"device='cuda' needs CuPy or PyTorch.*\[gpu\]"):
        model(device="cuda").fit(X, y)


@pytest.mark.usefixtures("cuda_backend")
def test_sparse_matrix_and_exhausted_memory_raise_input_error(monkeypatch):
    with pytest.raises(cb.InputError, match="sparse matrix is multiplied on the host"):
        cb.PLSDA(device="cuda").fit(sparse.csr_array(X), y)

    def exhaust_memory(*_):
        raise type("OutOfMemoryError", (RuntimeError,), {})

    monkeypatch.setattr(devices, "fits_on_device", exhaust_memory)
    with pytest.raises(cb.InputError, match="GPU has no memory left"):
        cb.cross_validate(cb.PLSDA(device="cuda"), X, y)
