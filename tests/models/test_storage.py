"""The model file: lossless, pickle-free, written atomically, and readable by later releases."""

import datetime as dt
import errno
import io
import json
import pickle
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from sklearn.exceptions import NotFittedError

import crossblock as cb
from crossblock.models.base import Model
from crossblock.models.registry import ESTIMATORS, RECORD_TYPES
from crossblock.models.storage import archive, migration
from crossblock.models.storage.values import Codec
from tests.models.saved.write import SAVED_DIRECTORY, collect_outputs, fit_models, generate_dataset

X = np.random.default_rng(0).normal(size=(6, 6))
y = np.array(list("ababab"))
WORDS = st.sampled_from(["", "array", "tuple", "NaN", "\udc80"])
SAVED = sorted(SAVED_DIRECTORY.glob("*/*/model.npz"))
FORMAT_1 = SAVED_DIRECTORY / "format_1"
FORMAT_1_OUTPUTS = json.loads((FORMAT_1 / "expected.json").read_text())
DAYS = pd.date_range("2026-10-24", periods=6, freq="12h", tz="Europe/Oslo", name="when")
LABELS = {
    "text": pd.Index(["NA", "007", "", "é\0", "=1", "😀"], name="id"),
    "object text": pd.Index(list("abcdef"), object),
    "nullable text": pd.Index(list("abcdef"), "string"),
    "arrow text": pd.Index(list("abcdef"), pd.ArrowDtype(pa.string())),
    "integers": pd.Index([5, 3, 2**63, 1, 0, 9], "uint64", name=7),
    "nullable integers": pd.Index([5, 3, None, 1, 0, 2**60 + 1], "Int64"),
    "range": pd.RangeIndex(20, 2, -3, name=("a", 1)),
    "floats": pd.Index([0.1, 1 / 3, np.inf, np.nan, -0.0, 412.07], "float32"),
    "booleans": pd.Index([True, False] * 3),
    "mixed": pd.Index(["1", 1, 1.5, None, (1, "a"), 10**30]),
    "numpy scalars": pd.Index(
        [np.int8(1), np.float32(0.1), np.str_("a"), np.True_, "b", 2], object
    ),
    "others": pd.Index([Decimal("1.10"), UUID(int=5), Path("a/b"), b"\0", pd.NA, pd.NaT]),
    "tuples": pd.Index([(i, "a") for i in range(6)], tupleize_cols=False),
    "categorical": pd.CategoricalIndex(list("fedcba"), list("zfbdcea"), ordered=True),
    "zoned dates": DAYS,
    "offset dates": DAYS.tz_convert("+05:30")[[0, 2, 1, 3, 5, 4]],
    "business days": pd.bdate_range("2026-01-01", periods=6, unit="s"),
    "weekly": pd.date_range("2026-01-01", periods=6, freq="7D"),
    "date objects": pd.Index(
        [
            DAYS[3],
            dt.date(2026, 1, 2),
            dt.datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
            dt.time(9, 30),
            dt.timedelta(1, 2, 3),
            pd.Timedelta(5, "ns"),
        ]
    ),
    "durations": pd.timedelta_range("1h", periods=6, freq="h"),
    "periods": pd.period_range("2026-01", periods=6, freq="M"),
    "bins": pd.CategoricalIndex(pd.cut(np.arange(6.0), 6)),
    "multi": pd.MultiIndex.from_arrays([[*"aabb", None, "c"], DAYS], names=["subject", None]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def saved(path):
    cb.PLSDA().fit(X, y).save(path)
    return path


def save_and_load(model, path):
    model.save(path, include_training_rows=True)
    return cb.load(path)


def rewrite_archive(path, **changes):
    """Replace entries of the archive, or drop those given as None."""
    with ZipFile(path) as old:
        entries = {name: old.read(name) for name in old.namelist()} | changes
    with ZipFile(path, "w", ZIP_DEFLATED) as new:
        for name, data in entries.items():
            if data is not None:
                new.writestr(name, data)


def compute_max_row_disclosure(table, path):
    """Return the largest fraction of one row's values that the file contains."""
    with np.load(path, allow_pickle=False) as entries:
        arrays = [entries[name].ravel() for name in entries if not name.endswith(".json")]
    return np.isin(table, np.concatenate(arrays)).mean(axis=1).max()


def approximate_floats(values):
    return [pytest.approx(v, 1e-9, 1e-10) if type(v) is float else v for v in values]


def encode_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_round_trip_preserves_parameters_and_outputs(path):
    new = generate_dataset(6, seed=1)
    for model in fit_models().values():
        loaded = save_and_load(model, path)
        assert type(loaded) is type(model)
        assert loaded.get_params() == model.get_params()
        assert collect_outputs(loaded, new) == collect_outputs(model, new)


@pytest.mark.parametrize("file", SAVED, ids=lambda file: "/".join(file.parts[-3:-1]))
def test_released_files_reproduce_stored_outputs(file):
    actual = collect_outputs(cb.load(file), pd.read_csv(file.parents[1] / "new.csv", index_col=0))
    for name, expected in json.loads(file.with_name("outputs.json").read_text()).items():
        assert actual[name]["labels"] == expected["labels"], name
        assert actual[name]["values"] == approximate_floats(expected["values"]), name


def read_input(name):
    path = FORMAT_1 / "inputs" / name
    if path.suffix == ".csv":
        return pd.read_csv(path, index_col=0)
    pytest.importorskip("bed_reader")
    return cb.read_plink(path)


def flatten_output(output):
    """List the labels and values of `output` in row order."""
    if isinstance(output, np.ndarray):
        return output.ravel().tolist()
    frame = pd.DataFrame(output)
    values = ["", *map(str, frame.columns)]
    for label, *row in frame.itertuples():
        values += [str(label), *row]
    return values


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("name", FORMAT_1_OUTPUTS)
def test_format_1_model_reproduces_outputs_before_and_after_resaving(name, path):
    migrated = cb.load(FORMAT_1 / "files" / f"{name}.npz")
    for model in (migrated, save_and_load(migrated, path)):
        for call in FORMAT_1_OUTPUTS[name]:
            output = getattr(model, call["member"])
            output = output(read_input(call["input"])) if call["input"] else output
            actual = [v if isinstance(v, float) else str(v) for v in flatten_output(output)]
            expected = [value for row in call["rows"] for value in row]
            assert actual == approximate_floats(expected), call["member"]


def test_migration_renames_fills_and_reshapes_nested_records(monkeypatch):
    def nest_total(fields, arrays):
        return {"totals": [fields.pop("total")], **fields}

    rule = migration.RecordMigration("new", {"sum": "total"}, {"seed": 0, "size": 0}, nest_total)
    monkeypatch.setattr(migration, "RECORD_MIGRATIONS", {"Old": rule})
    content = {"model": "PLSC", "record": {"tuple": ["Old", {"Old": {"sum": 1, "size": 2}}]}}
    assert migration.migrate_content(content, [], 1) == {
        "model": "pls-correlation",
        "record": {"tuple": ["Old", {"new": {"totals": [1], "seed": 0, "size": 2}}]},
    }


def test_record_types_are_plain_dataclasses_with_unique_tags():
    assert len({record_type.type_tag for record_type in RECORD_TYPES}) == len(RECORD_TYPES)
    for record_type in RECORD_TYPES:
        assert record_type.__dataclass_params__.frozen
        assert not hasattr(record_type, "__post_init__")


def test_saved_file_contains_no_class_name(path):
    for model in fit_models().values():
        model.save(path, include_training_rows=True)
        text = json.dumps(archive.read_archive(path)[0])
        classes = [*RECORD_TYPES, *ESTIMATORS.values()]
        assert not [cls for cls in classes if f'"{cls.__name__}"' in text]


def test_every_record_type_and_step_is_in_a_saved_file():
    files = [file for file in SAVED if file.parents[1].name == cb.__version__]
    text = json.dumps([archive.read_archive(file)[0] for file in files])
    assert [kind for kind in RECORD_TYPES if f'"{kind.type_tag}"' not in text] == []


def test_every_public_model_has_a_saved_file():
    public = [getattr(cb, name) for name in cb.__all__]
    models = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Model)}
    assert {type(cb.load(file)) for file in SAVED} == models == set(ESTIMATORS.values())


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_keep_their_types(labels, path):
    frame = pd.DataFrame(X, labels, labels)
    loaded = save_and_load(cb.PLSDA().fit(frame, y), path)
    for actual in (loaded.x_scores_.index, loaded.variables_):
        assert_index_equal(actual, labels, exact=True)
        assert list(map(repr, actual)) == list(map(repr, labels))
        assert getattr(actual, "freq", None) == getattr(labels, "freq", None)
    assert_array_equal(loaded.predict(frame), cb.PLSDA().fit(frame, y).predict(frame))


@pytest.mark.parametrize(
    "classes",
    [
        y,
        [True, False] * 3,
        np.int8([3, -1] * 3),
        [2.0, 1.0] * 3,
        pd.Categorical(y),
        DAYS[[0, 1] * 3],
    ],
)
def test_classes_and_levels_keep_their_types(classes, path):
    model = cb.PLSDA().fit(X, classes)
    assert_array_equal(save_and_load(model, path).predict(X), model.predict(X), strict=True)
    model = cb.PLSCA(1).fit(X, pd.Series(classes, name=3))
    assert repr(save_and_load(model, path).y_levels_) == repr(model.y_levels_)


@pytest.mark.parametrize(
    "step", [pd.DateOffset(months=2), pd.offsets.CDay(holidays=["2026-01-02"])]
)
def test_round_trip_preserves_dates_with_custom_calendar(step, path):
    days = pd.date_range("2026-01-01", periods=6, freq=step)
    assert save_and_load(cb.PLSDA().fit(pd.DataFrame(X, days), y), path).x_scores_.index.equals(
        days
    )


def test_options_keep_their_types(path):
    frame, groups = pd.DataFrame(X, columns=np.arange(6) / 2), list("aabbcc")
    series = pd.Series(groups, frame.columns, "category", "pathway")
    for variable_groups in (series.to_dict(), np.array(groups), tuple(groups), series.array):
        model = cb.SparsePLSDA(keep=np.int64(1), variable_groups=variable_groups).fit(frame, y)
        assert repr(save_and_load(model, path).get_params()) == repr(model.get_params())
    model = cb.SparsePLSDA(keep=1, variable_groups=series).fit(frame, y)
    assert_series_equal(save_and_load(model, path).variable_groups, series)


@pytest.mark.parametrize(
    "generator",
    [np.random.default_rng(1), np.random.Generator(np.random.Philox(1)), np.random.RandomState(1)],
)
def test_load_restores_random_generator_state(generator, path):
    loaded = save_and_load(cb.PLSDA(random_state=generator).fit(X, y), path)
    assert loaded.random_state.normal() == generator.normal()


def test_round_trip_preserves_polars_input_and_output_config(path):
    frame = pl.DataFrame(X, list("abcdef"))
    model = cb.SparsePLSDA(keep=1, variable_groups=pl.Series(list("aabbcc")))
    loaded = save_and_load(model.set_output(transform="pandas").fit(frame, pl.Series("y", y)), path)
    assert_frame_equal(loaded.transform(frame[:, ::-1]), model.transform(frame), check_exact=True)
    assert loaded.variable_groups == list("aabbcc")


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.dates(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(WORDS, inner),
        max_leaves=8,
    )
)
def test_plain_values_pass_through_strict_json(value):
    codec = Codec([])
    text = json.dumps(codec.encode(value), allow_nan=False)
    assert repr(codec.decode(json.loads(text))) == repr(value)


@pytest.mark.parametrize(
    "model",
    [cb.PLSDA(outlier_limits=True), cb.PLSRegression(preprocess="snv"), cb.PLSC(1), cb.PLSCA(1)],
    ids=repr,
)
def test_the_file_is_plain_npz_and_holds_no_x(model, path):
    table = np.random.default_rng(0).normal(1000, size=(200, 300))
    model.fit(table, np.arange(200) % 2).save(path)
    assert path.stat().st_size < table.nbytes / 4
    assert compute_max_row_disclosure(table, path) < 0.25  # a column's extremes are cells of X


def test_no_spectrum_is_in_the_file(path):
    rng = np.random.default_rng(0)
    spectra = rng.normal(1000, size=(40, 1)) + 0.01 * rng.normal(size=(40, 200))
    cb.PLSDA().fit(spectra, np.arange(40) % 2).save(path)
    assert compute_max_row_disclosure(spectra, path) == 0


def test_save_writes_deterministic_bytes_to_exact_path(saved):
    other = saved.with_name("no suffix")
    cb.load(saved).save(str(other))
    assert set(saved.parent.iterdir()) == {saved, other}
    assert other.read_bytes() == saved.read_bytes()


def test_saving_over_a_file_keeps_its_permissions_and_links(saved):
    link = saved.with_name("latest")
    link.symlink_to(saved)
    saved.chmod(0o600)
    cb.PLSDA(1).fit(X, y).save(link)
    assert (cb.load(saved).n_components, saved.stat().st_mode & 0o777) == (1, 0o600)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_failed_save_preserves_existing_file(failure, saved, monkeypatch):
    def fail(*args, **kwargs):
        raise failure

    before = saved.read_bytes()
    monkeypatch.setattr(archive, "write_array", fail)
    with pytest.raises(type(failure)):
        cb.PLSDA(1).fit(X, y).save(saved)
    assert (list(saved.parent.iterdir()), saved.read_bytes()) == ([saved], before)


def test_save_rejects_invalid_input_before_writing(path):
    class PLSDA(cb.PLSDA):
        pass

    with pytest.raises(cb.InputError, match=r"not one of crossblock's own.*pickle"):
        PLSDA().fit(X, y).save(path)
    with pytest.raises(NotFittedError):
        cb.PLSDA().save(path)
    with pytest.raises(cb.InputError, match="of type object"):
        cb.PLSDA().fit(pd.DataFrame(X, [object() for _ in X]), y).save(path)
    with pytest.raises(cb.InputError, match="directory that exists"):
        cb.PLSDA().fit(X, y).save(path / "model.npz")
    with pytest.raises(cb.InputError, match="not a file"):
        cb.PLSDA().fit(X, y).save(path.parent)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    "data", [b"", b"id,a\n1,2\n", b"PKU,a\n1,2\n", pickle.dumps(y), encode_npy(X)]
)
def test_load_rejects_other_file_types(data, path):
    path.write_bytes(data)
    with pytest.raises(cb.InputError, match=r"model\.npz is not a crossblock model"):
        cb.load(path)


def test_load_rejects_other_archives_and_missing_files(path):
    for absent in (path, path.parent):
        with pytest.raises(cb.InputError, match="Cannot read"):
            cb.load(absent)
    np.savez(path, weights=X)
    with pytest.raises(cb.InputError, match="not a crossblock model"):
        cb.load(path)


@pytest.mark.parametrize(
    ("entry", "data"),
    [
        ("3.npy", None),
        ("3.npy", encode_npy(np.zeros(2))),
        ("3.npy", encode_npy(np.array([{}], object))),
        ("model.json", None),
        ("model.json", b"{}"),
        ("crossblock.json", None),
        ("crossblock.json", b"[]"),
    ],
)
def test_load_rejects_missing_or_modified_entries(entry, data, saved):
    rewrite_archive(saved, **{entry: data})
    with pytest.raises(cb.InputError, match=r"model\.npz is damaged"):
        cb.load(saved)


def test_truncation_or_corruption_never_loads_different_model(saved):
    original, resaved = saved.read_bytes(), saved.with_name("resaved")
    for offset in range(4, len(original), 61):
        saved.write_bytes(original[:offset])
        with pytest.raises(cb.InputError, match="damaged"):
            cb.load(saved)
        saved.write_bytes(
            original[:offset] + bytes([original[offset] ^ 0x55]) + original[offset + 1 :]
        )
        try:
            model = cb.load(saved)
        except cb.InputError:
            continue
        model.save(resaved)
        assert resaved.read_bytes() == original


def test_load_rejects_newer_format(saved):
    rewrite_archive(saved, **{"crossblock.json": json.dumps({"format": 3, "crossblock": "9.0"})})
    with pytest.raises(cb.InputError, match=r"crossblock 9\.0 in format 3.*Upgrade"):
        cb.load(saved)


@pytest.mark.parametrize(
    "change",
    [{"model": "BlockPLSDA"}, {"record": {"DesignMatrix": {}}}, {"record": {"Features": {}}}],
)
def test_only_models_and_plain_records_are_built(change, saved):
    content, arrays, _ = archive.read_archive(saved)
    archive.write_archive(saved, content | change, arrays)
    with pytest.raises(cb.InputError, match=r"cannot build here \('\w+'\).*upgrade"):
        cb.load(saved)


def test_load_rejects_file_exceeding_free_memory(saved, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**6))
    assert cb.load(saved).n_components_ == 2
    rewrite_archive(saved, **{"3.npy": encode_npy(np.zeros(10**6))})
    with pytest.raises(cb.InputError, match="memory to unpack"):
        cb.load(saved)
