import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossblock.data.selectors import NameIndex
from crossblock.errors import InputError
from crossblock.models.coding.spec import parse_codings

NAMES = ["fruity", "Floral", "2,3-diol", "C16:0", "C18:1", "[M+H]+", "Why?", "900 nm", "902 nm"]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (" FRUITY , floral,", ["fruity", "Floral"]),
        (["c16:0", "fruity", "C16:0"], ["C16:0", "fruity"]),
        ("fruity : 2,3-diol", NAMES[:3]),
        ("2,3-diol:C18:1,fruity", [*NAMES[2:5], "fruity"]),
        ("floral:fruity", NAMES[:2]),
        ("f*,* nm", [*NAMES[:2], *NAMES[-2:]]),
        ("[M+H]*,Why?", NAMES[5:7]),
        ("850:901", ["900 nm"]),
    ],
)
def test_selector_resolves_names_patterns_and_ranges(selector, expected):
    assert NameIndex(NAMES).select_names(selector) == expected


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("fruty", "no column 'fruty' in wines.csv. Did you mean 'fruity'"),
        ("fruity:florl", "no column 'florl'.*Did you mean 'Floral'"),
        ("fruity,zz*", "no column 'zz.' in wines.csv. It has 'fruity'"),
    ],
)
def test_invalid_input_raises_expected_message(selector, message):
    with pytest.raises(InputError, match=message):
        NameIndex(NAMES, "wines.csv").select_names(selector)


def test_exact_case_resolves_ambiguous_names():
    assert NameIndex(["CD4", "Cd4"]).select_names("Cd4") == ["Cd4"]
    with pytest.raises(InputError, match="could be any of"):
        NameIndex(["CD4", "Cd4"]).select_names("cd4")


@given(st.lists(st.text("ab,:*?[=", min_size=1, max_size=8), min_size=1, unique=True))
def test_every_name_selects_itself(names):
    assert NameIndex(names).select_names(names) == names


def test_parse_codings_assigns_columns():
    columns = ["a", "b=c", "d"]
    assert parse_codings((), columns).coding == "auto"
    assert parse_codings(" Ordinal", columns).coding == "ordinal"
    assert parse_codings("A=counts,b=c=nominal", columns).coding == {
        "a": "counts",
        "b=c": "nominal",
    }
    assert parse_codings(["d=nominal", "ordinal"], columns).coding == {
        "a": "ordinal",
        "b=c": "ordinal",
        "d": "nominal",
    }


def test_parse_codings_reads_level_orders():
    assert parse_codings("a,d=<=5 < 6-9 < 10+", ["a", "d"]).orders["d"] == ["<=5", "6-9", "10+"]
    assert parse_codings("a=<=5 < 6-9", ["a"]).orders == {"a": ["<=5", "6-9"]}
    assert parse_codings("no<yes", ["a", "b"]).orders == {"a": ["no", "yes"], "b": ["no", "yes"]}


@pytest.mark.parametrize(
    ("selector", "message"),
    [("ordnal", "not a coding"), ("z=ordinal", "no column 'z'"), ("a=no<yes<No", "repeated")],
)
def test_parse_codings_rejects_invalid_items(selector, message):
    with pytest.raises(InputError, match=message):
        parse_codings(selector, ["a"])


@pytest.mark.parametrize("template", ["NIR.{} nm", "X{}", "nm_{},0"])
def test_numeric_range_ignores_a_prefix(template):
    names = [template.format(wavelength) for wavelength in range(900, 920, 2)]
    assert NameIndex([*names, "lot902"]).select_names("901:904") == names[1:3]
