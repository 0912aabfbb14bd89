"""Every source gives the result of the same table in memory."""

import os
import signal
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import crossblock as cb
from crossblock.core import sources
from crossblock.data.table import Table
from crossblock.io.formats.parquet_source import ParquetSource
from crossblock.parallel import memory
from tests import simulate


def generate_edge_case_data(n, p):
    """Half zeros, with missing values, a large offset, and a class in the last rows only."""
    X, y = simulate.generate_classes(n, p, 2, missing_share=0.02)
    X[np.random.default_rng(1).random(X.shape) < 0.5] = 0
    X[:, 2] = 1e9 + np.random.default_rng(2).normal(size=n)
    y[-6:] = 2
    return X, y


def convert_container(kind, X, directory):
    n, p = X.shape
    frame = pd.DataFrame(X).add_prefix("v")
    match kind:
        case "npy" | "npy-fortran":
            np.save(directory / "X.npy", np.asfortranarray(X) if "fortran" in kind else X)
            return np.load(directory / "X.npy", mmap_mode="r")
        case "parquet":
            frame.to_parquet(directory / "X.parquet", row_group_size=17)
            return Table(ParquetSource(directory / "X.parquet", list(frame.columns)))
        case "csr" | "coo":
            return sparse.csr_matrix(X) if kind == "csr" else sparse.coo_array(X)
        case "dask-rows":
            return da.from_array(X, ((5, 0, n - 16, 11), p))
        case "dask-columns":
            return da.from_array(X, (n, (1, p - 4, 3)))
        case "dask-tiles":
            return da.from_array(X, (n // 2 + 1, p // 2 + 1))
        case "dask-frame":
            return dd.from_pandas(frame, npartitions=3)


DASK = ["dask-rows", "dask-columns", "dask-tiles", "dask-frame"]
DENSE = ["npy", "npy-fortran", "parquet", *DASK]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(
        sources.Source,
        "split_axis",
        lambda self, axis, _: sources.split_batches(self.shape[axis], 1, 23),
    )
    monkeypatch.setattr(sources, "CHUNK_SIZE", 60)
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("kind", [*DENSE, "csr", "coo"])
@pytest.mark.parametrize("shape", [(70, 9), (30, 50)], ids=["tall", "wide"])
def test_chunked_predictive_models_equal_in_memory_models(kind, shape, tmp_path):
    X, y = generate_edge_case_data(*shape)
    lazy, model = (
        convert_container(kind, X, tmp_path),
        cb.PLSDA(outlier_limits=kind in ("npy", "csr")),
    )
    results = []
    for table in (X, lazy):
        model.fit(table, y)
        results.append([model.coef_, model.x_scores_, model.transform(table), model.predict(table)])
        results[-1].append(cb.cross_validate(model, table, y, repeats=1).scores)
        results[-1].append(cb.permutation_test(model, table, y, n_resamples=3).null_distribution)
        results[-1].append(model.diagnostics(table)[["t2", "q"]] if model.outlier_limits else 0)
    for expected, actual in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("kind", ["npy", "parquet", "csr", "dask-rows", "dask-columns"])
def test_every_strategy_handles_chunked_input_with_empty_sample(strategy, kind, tmp_path):
    X, y = generate_edge_case_data(40, 12)
    X[:5] = np.nan  # all of one block
    lazy = convert_container(kind, X, tmp_path)
    with pytest.warns(cb.CrossblockWarning, match="Nothing is observed of sample"):
        actual, expected = (
            cb.cross_validate(cb.PLSDA(), table, y, repeats=1) for table in (lazy, X)
        )
    assert_allclose(actual.indicators(), expected.indicators(), atol=1e-9)


@pytest.mark.parametrize("kind", ["npy", "parquet", "dask-rows", "dask-columns"])
def test_chunked_preprocessing_and_minimum_imputation_equal_in_memory(kind, tmp_path):
    X, y = simulate.generate_classes(40, 12, missing_share=0.05)
    model, lazy = (
        cb.PLSDA(preprocess="log,snv", impute="minimum"),
        convert_container(kind, X, tmp_path),
    )
    assert_allclose(model.fit(lazy, y).transform(lazy), model.fit(X, y).x_scores_, atol=1e-9)


@pytest.mark.parametrize("kind", DENSE)
@pytest.mark.parametrize("model", [cb.PLSC(), cb.PLSCA(), cb.PLSCA(x_coding="counts")], ids=repr)
def test_chunked_descriptive_models_equal_in_memory_models(kind, model, tmp_path):
    genotypes, Y = cb.datasets.make_genotypes(40, 50, 3, missing=0.03)
    X, Y = genotypes.to_numpy(np.float64, copy=True), Y.to_numpy()
    X[:, 30] = np.random.default_rng(0).uniform(1, 2, 40)
    results = []
    for table in (X, convert_container(kind, X, tmp_path)):
        model.fit(table, Y)
        results.append(
            [model.x_factor_scores_, model.x_cos2_, model.y_scores_, model.transform(table)]
        )
        results[-1].append(cb.permutation_test(model, table, Y, n_resamples=3).null_distribution)
        results[-1].append(cb.cross_validate(model, table, Y, repeats=1).scores)
    for expected, actual in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


def test_sparse_counts_equal_dense_counts():
    X, Y = (np.random.default_rng(p).poisson(0.7, (50, p)) for p in (20, 6))
    model = cb.PLSCA(x_coding="counts", y_coding="counts")
    assert_allclose(model.fit(sparse.csr_array(X), Y).x_weights_, model.fit(X, Y).x_weights_)
    with pytest.raises(cb.InputError, match="only the 'counts' coding"):
        cb.PLSCA().fit(sparse.csr_array(X), Y)


def test_sparse_matrix_is_never_densified(monkeypatch):
    monkeypatch.undo()
    X = sparse.random_array((20_000, 5000), density=0.002, format="csr", rng=0)
    y = np.arange(20_000) % 3
    tracemalloc.start()
    cb.cross_validate(cb.PLSDA().fit(X, y), X, y, repeats=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * 8 * 20_000 * 5000


def test_tall_file_is_read_twice(tmp_path, monkeypatch):
    X, y = simulate.generate_classes(3000, 30)
    mapped, cells, read = (
        convert_container("npy", X - X.mean(axis=0), tmp_path),
        [],
        sources.ArraySource.read,
    )

    def count_reads(self, rows, columns):
        cells.append((block := read(self, rows, columns)).size)
        return block

    monkeypatch.setattr(sources.ArraySource, "read", count_reads)
    cb.PLSDA(5).fit(mapped, y)
    cb.cross_validate(cb.PLSDA(5), mapped, y, cv=10, repeats=1)
    assert 4 <= sum(cells) / X.size < 4.2
    assert max(cells) <= 3000


def test_memory_limit_error_reports_required_size(monkeypatch):
    monkeypatch.setattr(memory, "get_total_memory", lambda: 10**8)
    X, y = np.random.default_rng(0).normal(size=(100_000, 3)), np.arange(100_000) % 2
    with pytest.raises(cb.InputError, match=r"about 0\.6 GB .* has 0\.1 GB\. Use fewer repeats"):
        cb.cross_validate(cb.PLSDA(), X, y, repeats=100)


@pytest.fixture
def plink(tmp_path):
    """Writes genotypes as a PLINK file that counts T against C, or the reverse where `flipped`."""

    def write_plink(genotypes, name="study", flipped=False, other="C", **options):
        flipped = np.broadcast_to(flipped, genotypes.shape[1])
        alleles = {
            "allele_1": np.where(flipped, other, "T"),
            "allele_2": np.where(flipped, "T", other),
        }
        values = np.where(flipped, 2 - genotypes, genotypes).astype(np.float32)
        names = {"iid": genotypes.index.tolist(), "sid": genotypes.columns.tolist()}
        to_bed(tmp_path / f"{name}.bed", values, properties=names | alleles)
        return cb.read_plink(tmp_path / name, **options)

    return write_plink


@pytest.mark.filterwarnings("ignore:.*'snp4' has only one level")
@pytest.mark.filterwarnings("ignore:The rows of . were reordered")
def test_plink_equals_named_genotypes_in_memory(plink):
    genotypes, items = cb.datasets.make_genotypes(60, 70, 4, missing=0.05)
    genotypes["snp4"] = np.float32(0)
    named = genotypes.replace({0: "CC", 1: "CT", 2: "TT"})
    actual, expected = cb.PLSCA().fit(plink(genotypes), items[::-1]), cb.PLSCA().fit(named, items)
    pd.testing.assert_frame_equal(actual.x_factor_scores_, expected.x_factor_scores_)
    pd.testing.assert_frame_equal(actual.x_scores_, expected.x_scores_)
    assert_allclose(actual.transform(genotypes), actual.x_scores_, atol=1e-12)
    tests = [
        cb.permutation_test(actual, X, items, n_resamples=19) for X in (plink(genotypes), named)
    ]
    pd.testing.assert_frame_equal(*(test.variables for test in tests), atol=0.002)
    pd.testing.assert_frame_equal(*(test.y_variables for test in tests), atol=0.02)


@pytest.mark.parametrize("model", [cb.PLSDA(), cb.PLSC(1), cb.PLSCA(1)], ids=repr)
def test_plink_prediction_handles_swapped_alleles(plink, model, tmp_path):
    genotypes, items = cb.datasets.make_genotypes(60, 70, 4, missing=0.05)
    model.fit(plink(genotypes), items["item1"] > 3).save(tmp_path / "model.npz")
    model = cb.load(tmp_path / "model.npz")
    later = plink(genotypes.iloc[:, ::-1], "later", flipped=np.arange(70) % 3 == 0)
    assert_allclose(model.transform(later), model.x_scores_, atol=1e-12)
    with pytest.raises(cb.InputError, match=r"'snp1'.* other alleles"):
        model.transform(plink(genotypes, "strand", other="G"))


def test_rare_genotypes_merge_with_adjacent_level(plink):
    counts = {"common": [10, 10, 10], "rare": [20, 8, 2], "inbred": [17, 1, 12], "both": [2, 26, 2]}
    genotypes = pd.DataFrame({name: np.repeat([0, 1, 2], sizes) for name, sizes in counts.items()})
    genotypes.index = genotypes.index.map("s{}".format)
    trait = np.random.default_rng(0).permutation(30) % 3
    with pytest.warns(cb.CrossblockWarning, match="'both' has only one level"):
        model = cb.PLSCA(1).fit(plink(genotypes, min_level_count=5), trait)
    assert model.x_levels_ == {
        "common": ["CC", "CT", "TT"],
        "rare": ["CC", "CT+TT"],
        "inbred": ["CC", "CT+TT"],
        "both": ["CC+CT+TT"],
    }
    assert_allclose(model.x_masses_ * 120, [10, 10, 10, 20, 10, 17, 13, 30])


def test_truncated_plink_file_raises_input_error(plink, tmp_path):
    plink(cb.datasets.make_genotypes(20, 10)[0])
    os.truncate(tmp_path / "study.bed", 40)
    with pytest.raises(cb.InputError, match="20 samples and 10 SNPs"):
        cb.read_plink(tmp_path / "study.bed")
    with pytest.raises(cb.InputError, match=r"absent\.bim"):
        cb.read_plink(tmp_path / "absent.bed")


def exit_worker_once(block, marker, block_id=None):
    if block_id == (1, 0) and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_cluster_run_survives_worker_loss(tmp_path):
    X, y = generate_edge_case_data(70, 9)
    expected, marker = cb.PLSDA().fit(X, y), tmp_path / "killed"
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        with dask.config.set(scheduler="dask.distributed"):
            # The first rows are probed on their own, so the worker dies in a later computation.
            table = da.from_array(X, (20, 9)).map_blocks(exit_worker_once, marker, meta=X[:0])
            model = cb.PLSDA().fit(table, da.from_array(y, 20))
        with joblib.parallel_config(backend="dask"):
            nested = cb.cross_validate(cb.PLSDA("auto", max_components=2), X, y, repeats=1)
    assert marker.exists()
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    local_result = cb.cross_validate(cb.PLSDA("auto", max_components=2), X, y, repeats=1)
    assert_array_equal(nested.predictions(), local_result.predictions())


def test_wide_frame_gives_the_fit_of_its_array():
    X, y = np.random.default_rng(0).normal(size=(30, 40_000)), np.arange(30) % 3
    X[0, 5] = np.nan
    from_array, from_frame = (cb.PLSDA(3).fit(data, y) for data in (X, pd.DataFrame(X)))
    np.testing.assert_allclose(from_frame.coef_, from_array.coef_, atol=1e-14)
