"""Cells whose meaning depends on their column: marks, codes, Booleans, checkboxes, genotypes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from crossblock.errors import InputError
from crossblock.io import load_dataset, open_table, read_table


@pytest.fixture
def survey():
    rng, ids = np.random.default_rng(0), pd.Index([f"S{i}" for i in range(40)], name="id")
    table = pd.DataFrame(rng.integers(1, 6, (40, 3)), ids, ["q1", "q2", "q3"])
    return table.assign(y=rng.normal(50, 5, 40).round(2))


@pytest.mark.parametrize("separator", [";", "\t", "|"])
def test_ambiguous_point_requires_decimal(write_file, separator):
    path = write_file("id;a;b\nA;959;1.020\nB;1.069;896\nC;976;12.400\n".replace(";", separator))
    with pytest.raises(InputError, match=r"data.csv.*'1.020'.*decimal=',' if that is 1020"):
        read_table(path)
    assert read_table(path, decimal=",")["b"].tolist() == [1020, 896, 12400]
    assert read_table(path, decimal=".")["b"].tolist() == [1.02, 896, 12.4]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (";1.234,5;12,25;1.000", [1234.5, 12.25, 1000]),
        ("\t1,234.5\t12.25\t1,000", [1234.5, 12.25, 1000]),
        (";1 234,5;12\N{NARROW NO-BREAK SPACE}000;3", [1234.5, 12000, 3]),
        (";1'234.5;12.25;3", [1234.5, 12.25, 3]),
        (",\uff11\uff0e\uff15,2,3", [1.5, 2, 3]),
        (";1.234;0.125;3", [1.234, 0.125, 3]),
        (",1.234,12.500,3.000", [1.234, 12.5, 3]),
    ],
)
def test_unambiguous_marks_are_resolved(write_file, cells, expected):
    text = cells[0].join(["id", "a", "b", "c"]) + f"\nA{cells}\nB{cells}\n"
    assert read_table(write_file(text)).loc["A"].tolist() == expected


@pytest.mark.parametrize(("encoding", "label"), [("cp1251", "контроль"), ("gbk", "对照")])
def test_encoding_is_applied_and_logged(write_file, encoding, label):
    path = write_file(f"id,group,a\nA,{label},1\nB,x,2\n", encoding=encoding)
    dataset = load_dataset(path, target="group", encoding=encoding)
    assert (dataset.y["A"], dataset.log.get_names("encoding")) == (label, [encoding])
    assert load_dataset(path, target="group").log.get_names("encoding") == ["cp1252"]
    with pytest.raises(InputError, match=r"data.csv is not in the encoding utf-8.*encoding"):
        read_table(path, encoding="utf8")


def test_separator_applies_to_the_files_that_have_it(write_file):
    x = write_file("id~a,b~c\nA~1~2\nB~3~4\n", "x.txt")
    y = write_file("id;y\nA;1,5\nB;2,5\n", "y.txt")
    dataset = load_dataset([x, y], target="y", separator="~")
    assert (list(dataset.X), dataset.y.tolist()) == (["a,b", "c"], [1.5, 2.5])
    assert list(read_table(write_file("id\ta b\nA\t1\n"), separator="tab")) == ["a b"]


@pytest.mark.parametrize(
    "keywords", [{"separator": ""}, {"separator": "::"}, {"encoding": "x"}, {"encoding": "hex"}]
)
def test_invalid_text_options_are_rejected(write_file, keywords):
    with pytest.raises(InputError, match=f"^{next(iter(keywords))} "):
        read_table(write_file("id,a\nA,1\n"), **keywords)


@pytest.mark.parametrize("roles", [{"target": "y"}, {"target": "q2"}, {"x_columns": "q*"}])
@pytest.mark.parametrize("code", [-99, -9, -8, 9, 99, 999])
def test_undeclared_code_among_ratings_is_rejected(write_file, survey, code, roles):
    survey.iloc[[3, 7, 20], 1] = code
    path = write_file(survey)
    with pytest.raises(InputError, match=f"data.csv, sample 'S3', column 'q2'.*missing='{code}'"):
        load_dataset(path, **roles)
    for missing, expected_count in ((str(code), 0), ("NA", 3)):
        dataset = load_dataset(path, missing=missing, **roles)
        values = pd.concat([dataset.X, dataset.y], axis=1)
        assert (values["q2"] == code).sum() == expected_count


def test_code_is_detected_beside_a_column_of_counts(write_file, survey):
    survey.iloc[3, 1], survey["visits"] = 99, [0, 1, 0, 25] * 10
    with pytest.raises(InputError, match="column 'q2': 99 among values from 1 to 5"):
        load_dataset(write_file(survey), target="y")


def test_repeated_negative_code_among_measurements_is_rejected(write_file, survey):
    survey.iloc[[5, 6], 3] = -999
    with pytest.raises(InputError, match="sample 'S5', column 'y': -999 among values from"):
        load_dataset(write_file(survey), target="y")


def test_counts_and_signed_values_are_not_codes(write_file, survey):
    counts = np.random.default_rng(0).negative_binomial(0.2, 0.05, (40, 30))
    counts[:, 0] = [99, *np.arange(39) % 3]
    table = pd.DataFrame(counts, survey.index).add_prefix("otu").assign(y=survey["y"])
    table["change"] = np.arange(40) % 19 - 9
    assert load_dataset(write_file(table), target="y").X.shape == (40, 31)


@pytest.mark.parametrize("words", [("False", "True"), ("FALSE", "TRUE"), ("FALSCH", "WAHR")])
def test_booleans_are_numbers_or_classes(write_file, survey, words):
    expected = pd.Series(np.arange(40) % 2, survey.index, float).mask(survey.index == "S4")
    path = write_file(survey.assign(smoker=expected.map(dict(enumerate(words)))))
    np.testing.assert_array_equal(load_dataset(path, target="y").X["smoker"], expected)
    np.testing.assert_array_equal(load_dataset(path, variables=["smoker"]).X["smoker"], expected)
    assert set(load_dataset(path, target="smoker").y) == set(words)


@pytest.mark.parametrize("mark", [1, "x", "Yes", "Headache"])
def test_empty_checkbox_is_unchecked(write_file, survey, mark):
    is_checked = survey[["q1", "q2"]] > 2
    survey[["q1", "q2"]] = is_checked.map(lambda checked: mark if checked else None)
    new = write_file(survey[~is_checked["q1"]].head(1), "new.csv")
    dataset = load_dataset(write_file(survey), x_columns="q1,q2", new=new)
    assert dataset.checkboxes == ["q1", "q2"]
    assert_frame_equal(dataset.X.eq(mark), is_checked)
    assert dataset.X.notna().all(axis=None)
    assert_frame_equal(dataset.new.X, dataset.X.loc[dataset.new.X.index])


def test_checkboxes_of_a_non_respondent_stay_missing(write_file, survey):
    survey["box"] = np.where(np.arange(40) % 2, 1, np.nan)
    survey.loc["S0", "q1":"q3"] = np.nan
    dataset = load_dataset(write_file(survey), target="y")
    assert dataset.X["box"].tolist()[:3] == [1, 0, 1]
    assert dataset.log.get_names("empty_samples") == ["S0"]


def test_constants_with_missing_values_are_not_checkboxes(write_file, survey):
    snp = ["AA", "AA", "AA", None] * 10
    table = survey.assign(consent=[np.nan, *[1] * 39], rs1=snp, rs2=snp)
    assert not load_dataset(write_file(table), y_columns="y").checkboxes


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("AA GA AG -- GG", "AA AG AG ? GG"),
        ("C/T T/C C/C ./. T/T", "C/T C/T C/C ? T/T"),
        ("0|1 1|0 0|0 ./. 1|1", "0|1 0|1 0|0 ? 1|1"),
        ("AA AB NC 00 BB", "AA AB ? ? BB"),
        ("AB BA AB BA AA", "AB BA AB BA AA"),
        ("GA CT NC NY --", "GA CT NC NY --"),
        ("AABB aabb AaBb AAbb AABB", "AABB aabb AaBb AAbb AABB"),
        ("Wx/Wx wx/wx Wx/wx R1r1 r1r1", "Wx/Wx wx/wx Wx/wx R1r1 r1r1"),
    ],
)
def test_genotypes_have_one_spelling_each(write_file, survey, cells, expected):
    path = write_file(survey.assign(snp=cells.split() * 8, other=["GA", "GG"] * 20))
    X = load_dataset(path, y_columns="y").X
    assert X["snp"].fillna("?").tolist()[:5] == expected.split()
    assert set(X["other"]) == {"GA", "GG"}


def test_new_genotypes_take_the_training_spelling(write_file):
    path = write_file("id,snp\nA,GA\nB,--\n")
    X = load_dataset(path, variables=["snp"], levels={"snp": ["AA", "AG"]}).X
    assert X["snp"].fillna("?").tolist() == ["AG", "?"]


def test_parquet_types_and_integer_index(tmp_path, write_file):
    columns = {"a": [Decimal("1.25"), None, Decimal(2)], "b": [True, False, None]}
    pd.DataFrame(columns, [25, 10, 6]).to_parquet(path := tmp_path / "x.parquet")
    expected = [[1.25, 1], [np.nan, 0], [2, np.nan]]
    np.testing.assert_array_equal(open_table(path).to_frame(), expected)
    dataset = load_dataset([path, write_file("id,y\n6,0.5\n10,1.5\n25,2.5\n")], target="y")
    np.testing.assert_array_equal(dataset.X, expected)
    assert dataset.y.tolist() == [2.5, 1.5, 0.5]
    pd.DataFrame({"id": [b"s0", b"s1"], "a": [1, 2]}).to_parquet(path)
    assert read_table(path).index.tolist() == ["s0", "s1"]


def test_unused_table_of_measurements_is_rejected(write_file, survey):
    proteins = pd.DataFrame(np.ones((40, 6)) * 1.5, survey.index).add_prefix("p")
    paths = [write_file(survey), write_file(proteins, "proteins.csv")]
    with pytest.raises(InputError, match=r"proteins.csv has 6 columns.*include='\*,p0:p5'"):
        load_dataset(paths, target="y")
    for include in ("*,p0:p5", "q*,p*"):
        assert load_dataset(paths, target="y", include=include).X.shape == (40, 9)
    assert load_dataset(paths, target="y", covariates="p0").X.shape == (40, 3)
