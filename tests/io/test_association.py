import pytest

from crossblock.errors import InputError
from crossblock.io import load_dataset, log_codings
from crossblock.models.coding.spec import parse_codings

WINES = """id,origin,color,price,fruity,sweet,liked
A,Chile,red,11.5,6,3,often
B,Chile,white,5,5,2,Never
C,Canada,red,7,7,1,sometimes
D,Canada,white,20,,,
E,USA,red,9,2,4,never
"""
ORDER = "liked=never<sometimes<often"


def test_all_blocks_load_from_one_file(write_file):
    new = write_file("id,COLOR,origin,fruity,sweet,liked\nF,Red,France,6,3,OFTEN\n", "new.csv")
    dataset = load_dataset(
        write_file(WINES),
        y_columns="fruity:liked",
        y_coding=["fruity=ordinal", ORDER],
        supplementary_columns="price",
        supplementary_coding="continuous",
        keep_empty_samples=True,
        new=new,
    )
    assert list(dataset.X) == ["origin", "color"]
    assert dataset.codings["Y"] == {"fruity": "ordinal", "liked": "ordinal"}
    assert dataset.y["liked"].cat.codes.tolist() == [2, 0, 1, -1, 0]
    assert dataset.new.y["liked"].dtype == dataset.y["liked"].dtype
    assert dataset.new.y.loc["F"].tolist() == [6, 3, "often"]
    assert dataset.new.X.loc["F"].tolist() == ["France", "red"]
    assert dataset.blocks["supplementary"]["price"].tolist() == [11.5, 5, 7, 20, 9]
    assert dataset.codings["supplementary"] == "continuous"


def test_empty_sample_is_dropped_by_default(write_file):
    dataset = load_dataset(write_file(WINES), x_columns="origin", y_columns="fruity")
    assert dataset.X.index.tolist() == dataset.y.index.tolist() == list("ABCE")
    assert dataset.log.get_names("empty_samples") == ["D"]


def test_blocks_load_from_separate_files(write_file):
    dataset = load_dataset(
        [write_file(WINES), write_file("id,site\nE,1\nB,2\nA,1\n", "sites.csv")],
        x_columns="origin,color",
        y=write_file("id,snp\nE,AA\nC,Aa\nB,aa\nA,AA\nZ,AA\n", "y.csv"),
        supplementary=write_file("id,age\nB,40\nA,30\n", "more.csv"),
        strata="site",
        new=write_file("id,snp\nN,aa\n", "new.csv"),
    )
    assert dataset.y["snp"].to_dict() == {"A": "AA", "B": "aa", "E": "AA"}
    assert dataset.blocks["supplementary"]["age"].fillna(0).tolist() == [30, 40, 0]
    assert dataset.strata.tolist() == ["1", "2", "1"]
    assert dataset.log.get_names("ungrouped_samples") == ["C"]
    assert list(dataset.new.blocks) == ["Y"]
    assert dataset.new.y.at["N", "snp"] == "aa"


def test_column_in_both_blocks_is_rejected(write_file):
    path = write_file(WINES)
    for y in (None, path):
        with pytest.raises(InputError, match="both hold 'price'"):
            load_dataset(path, x_columns="origin:price", y=y, y_columns="price:sweet")
    later = write_file("id,price\nA,1\nB,2\nC,3\n", "later.csv")
    assert load_dataset(path, x_columns="price", y=later).y["price"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ({}, "Two tables"),
        ({"y_columns": "*"}, "left for X"),
        ({"y_columns": "liked", "y_coding": "ordinal"}, "Give the answers an order"),
        ({"y_columns": "liked", "y_coding": "never<often"}, "does not contain 'sometimes'"),
    ],
)
def test_invalid_input_raises_expected_message(write_file, roles, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(WINES), **roles)


def test_id_like_nominal_column_is_rejected(write_file, clean):
    path = write_file(clean.assign(tube=[f"T{i}" for i in range(18)]))
    with pytest.raises(InputError, match="'tube': 18 levels in 18 samples"):
        load_dataset(path, x_columns="group,tube")
    with pytest.raises(InputError, match="'urea': 18 levels"):
        load_dataset(path, x_columns="group", y_columns="urea", y_coding="nominal")


def test_answers_that_mix_numbers_and_text_need_a_coding(write_file):
    path = write_file("id,a,drinks\nA,x,1\nB,y,2\nC,x,3 or more\n")
    with pytest.raises(InputError, match="'3 or more' is not a number"):
        load_dataset(path, x_columns="a")
    dataset = load_dataset(path, x_columns="a", y_coding="nominal")
    assert dataset.y["drinks"].tolist() == ["1", "2", "3 or more"]


def test_nominal_integer_columns_are_logged(write_file):
    dataset = load_dataset(write_file(WINES), x_columns="origin", y_columns="color,sweet")
    log_codings(dataset.log, dataset.y, {"color": "nominal", "sweet": "nominal"}, "y")
    assert dataset.log.get_names("numbers_as_nominal") == ["sweet"]
    assert "y_coding='ordinal'" in " ".join(dataset.log.format_sentences())


def test_public_wines_load_with_expected_shapes(public_data):
    directory = public_data / "wines_of_3_colors"
    dataset = load_dataset(
        directory / "wines.csv",
        x_columns="origin,color,varietal",
        y_columns="fruity:hedonic",
        y_coding="ordinal",
        supplementary_columns="acidity:tannin",
        new=directory / "mystery_wine.csv",
    )
    shapes = [block.shape for block in dataset.blocks.values()]
    assert shapes == [(36, 3), (36, 9), (36, 4)]
    assert (dataset.new.X.shape, dataset.new.y.shape) == ((1, 3), (1, 9))


@pytest.mark.parametrize(
    ("text", "expected_orders"),
    [
        ("a=no<yes,b=ordinal,c=ordinal", {"a": ["no", "yes"]}),
        ("a=no<yes, b,c=Ordinal", {"a": ["no", "yes"]}),
        ("c=ordinal,a=no, never<yes,b=x<y", {"a": ["no, never", "yes"], "b": ["x", "y"]}),
    ],
)
def test_items_may_follow_an_order(text, expected_orders):
    spec = parse_codings(text, ["a", "b", "c"])
    assert (spec.coding, spec.orders) == (dict.fromkeys("abc", "ordinal"), expected_orders)
