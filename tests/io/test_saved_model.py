import pandas as pd
import pytest

from crossblock.errors import InputError
from crossblock.io import load_dataset


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("id,b,a\n007,2,1\n", "007"),
        ("b,a\n2,1\n", "1"),
        ("B;note;A\n2,0;fine;1\n", "1"),
        ("variable,S9\nb,2\na,1\nc,<LOD\n", "S9"),
        ("variable,m/z,S9\nb,101.5,2\na,99.1,1\n", "S9"),
        ('"b" "a"\n"S9" 2 1\n', "S9"),
    ],
)
def test_single_sample_loads_in_any_layout(write_file, text, name):
    assert load_dataset(write_file(text), variables=["a", "b"]).X.to_dict("index") == {
        name: {"a": 1, "b": 2}
    }


def test_numeric_names_match_by_value(write_file):
    for text in ("id,902,900\nA,2,1\n", "902,900\n2,1\n", "nm;A\n900,0;1\n902,0;2\n"):
        x = load_dataset(write_file(text), variables=[900.0, 902.0]).X
        assert x.iloc[0].to_dict() == {900.0: 1, 902.0: 2}


def test_absent_variable_is_named_in_error(write_file):
    with pytest.raises(InputError, match=r"1 of the model's 2.*'citrate'.*Did you mean 'citrat'"):
        load_dataset(write_file("id,urea,citrat\nA,1,2\n"), variables=["urea", "citrate"])
    with pytest.raises(InputError, match="'Cd4'"):
        load_dataset(write_file("id,CD4\nA,1\n"), variables=["CD4", "Cd4"])


def test_text_in_numeric_variable_is_rejected(write_file):
    with pytest.raises(InputError, match=r"sample 'A', column 'b'.*missing="):
        load_dataset(write_file("id,a,b\nA,1,absent\n"), variables=["a", "b"])


def test_levels_take_their_training_spelling(write_file):
    order = pd.CategoricalDtype(["01", "high"], ordered=True)
    levels = {"color": ["red", "white"], "snp": ["AA", "Aa"], "dose": order}
    path = write_file("id,color,snp,dose\nA,RED,aa,01\nB,rosé,Aa,01\n")
    x = load_dataset(path, variables=list(levels), levels=levels).X
    assert x.to_numpy().tolist() == [["red", "aa", "01"], ["rosé", "Aa", "01"]]
    assert x["dose"].cat.categories.tolist() == ["01", "high"]


def test_every_row_is_kept_in_order(write_file):
    data = write_file("id,a,b\nC,1,2\nA,,\nB,3,4\n")
    known = write_file("id,class,age,who\nA,BASAL,30,1\nC,Her2,50,2\nB,,,2\n", "known.csv")
    new = load_dataset(
        [data, known], variables=["a"], target="class", classes=["Basal"], groups="who"
    )
    assert new.y.fillna("?").to_dict() == {"C": "Her2", "A": "Basal", "B": "?"}
    assert new.groups.tolist() == ["2", "1", "2"]
    assert (new.log.get_names("empty_samples"), new.log.get_names("unlabelled_samples")) == (
        ["A"],
        ["B"],
    )
    assert load_dataset([data, known], variables=["a"], target="age").y.tolist()[:2] == [50, 30]
    with pytest.raises(InputError, match="no group for 'B'"):
        load_dataset([data, known], variables=["a"], groups="age")


def test_supplementary_rows_follow_model_order(write_file):
    for text in ("id,age,smokes\n3,50,no\n1,30,yes\n", "id,3,1\nage,50,30\nsmokes,no,yes\n"):
        dataset = load_dataset(
            write_file(text), samples=[1, 2, 3], supplementary_coding="smokes=no<yes"
        )
        assert dataset.blocks["supplementary"]["age"].fillna(0).to_dict() == {1: 30, 2: 0, 3: 50}
        assert dataset.codings["supplementary"] == {"smokes": "ordinal"}
        assert dataset.log.get_names("unmatched_samples") == ["2"]
    with pytest.raises(InputError, match="share no sample ID"):
        load_dataset(write_file("id,age\nX,1\n"), samples=["A"])
