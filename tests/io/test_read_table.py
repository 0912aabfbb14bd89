import csv
import gzip
import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from crossblock.errors import CrossblockWarning, InputError
from crossblock.io import files, read_table
from crossblock.io.formats import text as text_files


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "GZ"])
def test_compressed_file_is_decompressed(write_file, clean, suffix):
    assert_frame_equal(read_table(write_file(clean, f"data.csv.{suffix}")), clean)


def test_zstandard_file_is_decompressed(write_file, clean):
    packed = files.zstd.compress(clean.to_csv().encode())
    assert_frame_equal(read_table(write_file(packed, "data.csv.zst")), clean)


@pytest.mark.parametrize(
    "name", ["clean.csv", "excel_unicode_text.txt", "workbook_title_rows.xlsx"]
)
def test_standard_input_reads_any_format(monkeypatch, inputs, clean, name):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((inputs / name).read_bytes())))
    assert_frame_equal(read_table("-"), clean)


@settings(max_examples=60)
@given(
    separator=st.sampled_from([",", ";", "\t", "|"]),
    comma=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Plasma study\n\n", "# run 4, March\nOperator: Zoë\n\n"]),
    shape=st.tuples(st.integers(1, 30), st.sampled_from([1, 2, 3, 7, 400])),
)
def test_dialect_is_detected(
    tmp_path_factory, separator, comma, encoding, line_end, quoting, title, shape
):
    values = np.random.default_rng(0).normal(0, 50, shape).round(2)
    ids = pd.Index([f"{i:03}" for i in range(shape[0])], name="id")
    table = pd.DataFrame(values, ids, [f"é {j} (µM)" for j in range(shape[1])])
    decimal = "," if comma else "."
    text = title + table.to_csv(sep=separator, decimal=decimal, quoting=quoting)
    path = tmp_path_factory.mktemp("dialect") / "data.txt"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    assert_frame_equal(read_table(path), table, check_exact=True)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nid;class\nA;x\nB;y\nC;x\n",
        "Classes\nid,class\nA,x\nB,y\nC,x\n",
        "Exported,2024-03-01\nOperator,Kim\n\nid,class\nA,x\nB,y\nC,x\n",
        "Classes\n\ncode,class\nA,x\nB,y\nC,x\n",
        "class\nA x\nB y\nC x\n",
        ",class\nA,x\nB,y\nC,x\n",
        ",,\n,id,class\n,A,x\n,B,y\n,C,x\n",
        "id,class\nA,x,\nB,y,\nC,x,\n",
        "id,class,\nA,x\nB,y\nC,x\n",
        "code,class\n  \nA,x\n\nB,y\n,\nC,x",
        'id, class\n A , "x"\nB, y\nC,x \n',
        "id   class\nA    x\nB    y\nC    x\n",
    ],
)
def test_narrow_text_table_layout_is_detected(write_file, text):
    assert read_table(write_file(text)).to_dict() == {"class": {"A": "x", "B": "y", "C": "x"}}


def test_encoding_is_detected_after_long_ascii_prefix(write_file):
    text = "id,site\n" + "".join(f"S{i},Paris\n" for i in range(20_000)) + "last,Orléans\n"
    for encoding in ("cp1252", "utf-8"):
        assert read_table(write_file(text, encoding=encoding)).at["last", "site"] == "Orléans"


@settings(max_examples=60)
@given(st.text("éÅß°µ±²½€‰≥βΔω℃中한😀", min_size=1, max_size=3), st.sampled_from(["", "2", "a "]))
def test_utf_8_is_never_taken_for_windows_1252(tmp_path_factory, symbols, before):
    path = tmp_path_factory.mktemp("symbols") / "data.csv"
    path.write_text(f"id,a,{before}{symbols}\nA,1,2\nB,3,4\n", encoding="utf-8")
    assert read_table(path).columns[1] == before + symbols


def test_ambiguous_comma_requires_decimal(write_file):
    path = write_file("id\tarea\nA\t12,345\nB\t1,200\nC\t17\n")
    with pytest.raises(InputError, match=r"'12,345'.*decimal="):
        read_table(path)
    assert read_table(path, decimal=".")["area"].tolist() == [12345, 1200, 17]
    assert read_table(path, decimal=",")["area"].tolist() == [12.345, 1.2, 17]


@pytest.mark.parametrize("cell", ["", "NA", "NaN", "-nan", "N/A", "#N/A", ".", " NA "])
def test_default_missing_spellings_become_nan(write_file, cell):
    table = read_table(write_file(f"id,snp,urea\nNA,AG,{cell}\nB,{cell},-9\nC,GG,0\nD,GG,999\n"))
    assert table.index.tolist() == ["NA", "B", "C", "D"]
    assert table["snp"].isna().tolist() == [False, True, False, False]
    np.testing.assert_array_equal(table["urea"], [np.nan, -9, 0, 999])


def test_custom_missing_spellings_become_nan(write_file):
    text = "id,a,b,c\nA,-9,<LOD,-9\nB,-9.0,2,x\nC,1.5,-9.0,y\n"
    transposed = "id,A,B,C\na,-9,-9.0,1.5\nb,<LOD,2,-9.0\nc,-9,x,y\n"
    for table in (
        read_table(write_file(text), missing=["-9", "<LOD"]),
        read_table(write_file(transposed), missing=["-9", "<LOD"], samples_in_columns=True),
    ):
        assert table.isna().to_numpy().tolist() == [[1, 1, 1], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.5", "<LOD", "<LOD", "<LOD", "<LOD"],
        ["<LOD"] * 5,
        ["1.5", "2.5", "1_0", "3", "4"],
        ["12%", "14%", "9%", "3%", "8%"],
        ["1.5", "#DIV/0!", "2", "3", "4"],
    ],
)
def test_text_among_numbers_is_rejected(write_file, cells):
    table = pd.DataFrame({"age": 3.5, "urea": cells}, pd.Index(list("ABCDE"), name="id"))
    with pytest.raises(InputError, match=r"data.csv, sample '.', column 'urea'.*missing="):
        read_table(write_file(table))
    with pytest.raises(InputError, match=r"data.csv, sample '.', column 'urea'.*missing="):
        read_table(write_file(table.T), samples_in_columns=True)


def test_text_at_end_of_long_column_is_detected(write_file):
    rows = "".join(f"S{i};{i},5\n" for i in range(300_000))
    path = write_file(f"id;urea\n{rows}last; n.d. \n")
    with pytest.raises(InputError, match="sample 'last'"):
        read_table(path)
    urea = read_table(path, missing=["n.d."])["urea"]
    np.testing.assert_array_equal(urea, [*np.arange(300_000) + 0.5, np.nan])


@pytest.mark.parametrize(
    ("text", "ids", "columns"),
    [
        ("code,a\n17,1.5\n12,2\n40,3", ["17", "12", "40"], ["a"]),
        ("b,a\n1.5,1\n2,2\n3,3", ["1", "2", "3"], ["b", "a"]),
        ("b,a\nx,1\nx,2\ny,3", ["1", "2", "3"], ["b", "a"]),
        (",code,a\n1,P7,1\n2,P8,2\n3,P9,3", ["P7", "P8", "P9"], ["a"]),
        ("n,code,a\n0,007,1\n1,008,2\n2,009,3", ["007", "008", "009"], ["a"]),
        (",subject,a\n4,107,1\n1,108,2\n9,109,3", ["107", "108", "109"], ["a"]),
        ("n,count,a\n1,70,1\n2,81,2\n3,95,3", ["1", "2", "3"], ["count", "a"]),
        (",subject,a\n1,P7,1\n2,P7,2\n3,P9,3", ["1", "2", "3"], ["subject", "a"]),
        ("id,a\n1.1,1\n1.10,2\n2.1,3", ["1.1", "1.10", "2.1"], ["a"]),
        ("a\n7\n8\n9", ["1", "2", "3"], ["a"]),
    ],
)
def test_id_column_is_inferred(write_file, text, ids, columns):
    table = read_table(write_file(text))
    assert (table.index.tolist(), table.columns.tolist()) == (ids, columns)


def test_id_column_overrides_inference(write_file):
    path = write_file("age,Code,a\n31,07,1\n45,08,2\n")
    assert read_table(path, id_column="code").to_dict()["age"] == {"07": 31, "08": 45}
    assert read_table(path, id_column="none").to_dict()["age"] == {"1": 31, "2": 45}
    assert read_table(path, text="code")["Code"].tolist() == ["07", "08"]
    with pytest.raises(InputError, match="Did you mean 'Code'"):
        read_table(path, id_column="cod")


@pytest.mark.parametrize(
    ("text", "row_count", "start"),
    [
        ('id,q1,q2\nID,How old?,How tall?\n"{""ImportId"":1}",{q1},{q2}\n', 2, "ImportId"),
        ("id,q1,q2\n\n,mM,mM\n", 1, "mM"),
    ],
)
def test_description_rows_require_skip_rows(write_file, text, row_count, start):
    path = write_file(text + "A,1,2\nB,3,4\n")
    with pytest.raises(InputError, match=f"{start}.*skip_rows={row_count}") as error:
        read_table(path)
    assert "missing=" not in str(error.value)
    assert read_table(path, skip_rows=row_count).to_dict("list") == {"q1": [1, 3], "q2": [2, 4]}


def test_duplicate_names_are_numbered(write_file):
    with pytest.warns(CrossblockWarning, match="urea"):
        table = read_table(write_file("id,urea,urea,urea (2)\nA,1,2,3\n"))
    assert table.loc["A"].to_dict() == {"urea": 1, "urea (3)": 2, "urea (2)": 3}


def test_only_genotypes_are_case_sensitive(write_file):
    with pytest.warns(CrossblockWarning, match="No as no"):
        table = read_table(write_file("id,snp,smokes\nA,AA,no\nB,Aa,No\nC,aa,no\n"))
    assert table.to_dict("list") == {"snp": ["AA", "Aa", "aa"], "smokes": ["no"] * 3}


def test_total_row_is_dropped_if_values_match(write_file):
    with pytest.warns(CrossblockWarning, match="Total"):
        assert len(read_table(write_file("id,a,b\nA,1,2\nB,3,4\nTotal,4,6\n"))) == 2
    assert len(read_table(write_file("id,a,b\nA,1,2\nB,3,4\nTotal,9,1\n"))) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("id,a,b\n", "no rows"),
        ("id,a,b\nA,1,2\nB,3\nC,5,6\n", "line 3"),
        ("id,a,b\n" + "".join(f"S{i},1,2\n" for i in range(500)) + "cut,1", "line 502"),
        ("id,a,b\n" + "".join(f"S{i},1,2\n" for i in range(500)) + "long,1,2,3", "line 502"),
        ("id,a,b,\nA,1,2,\nB,3,4,5\nC,1,1,\n", "line 3"),
        ('id,a,b\nA,1,2\nB,"3,4\nC,5,6\n', "line 3"),
        ("id,a,,b\nA,1,2,3\nB,4,5,6\nC,1,2,3\n", "column 3 .* no name"),
        ("id,a\nA,1\n,2\n", "after 'A'"),
        ("1.5,0.2,3.1\n2.5,0.1,2.2\n", "header row"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "not a text table"),
        (b"PK\x03\x04 cut short", "workbook"),
        (b"PAR1 cut short PAR1", "damaged Parquet"),
    ],
    ids=range(13),
)
def test_malformed_file_raises_expected_message(write_file, content, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_table(write_file(content))


def test_unreadable_file_is_named_in_error(write_file, tmp_path):
    cut = write_file(gzip.compress(b"id,a\nA,1\n" * 99)[:-9], "cut.csv.gz")
    for path in (tmp_path / "absent.csv", tmp_path, cut, write_file("id,a\nA,1", "plain.gz")):
        with pytest.raises(InputError, match=path.name):
            read_table(path)


def test_parquet_reads_like_csv(tmp_path, clean):
    clean.iloc[2, 1] = np.nan
    for table in (
        clean,
        clean.reset_index(),
        clean.astype({"group": "category", "urea": "Float64"}),
    ):
        table.to_parquet(tmp_path / "data.parquet")
        assert_frame_equal(read_table(tmp_path / "data.parquet"), clean, check_exact=True)
    numbers = clean.drop(columns="group")
    numbers.T.to_parquet(tmp_path / "data.parquet")
    assert_frame_equal(read_table(tmp_path / "data.parquet", samples_in_columns=True), numbers)


def test_parquet_without_pyarrow_names_the_extra(tmp_path, clean, monkeypatch):
    clean.to_parquet(tmp_path / "data.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"pip install '\.\[parquet\]'"):
        read_table(tmp_path / "data.parquet")


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz", "big.csv.zip", "big.parquet"])
def test_table_above_memory_limit_is_rejected(monkeypatch, tmp_path, name):
    monkeypatch.setattr(files, "get_memory_limit", lambda: 100_000)
    table = pd.DataFrame(np.zeros((3000, 20), int)).add_prefix("v")
    (table.to_parquet if "parquet" in name else table.to_csv)(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} would unpack"):
        read_table(tmp_path / name)


def test_line_above_length_limit_is_rejected(monkeypatch, write_file):
    monkeypatch.setattr(text_files, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(InputError, match="line of over 1,000"):
        read_table(write_file("0," * 5000))


@pytest.mark.parametrize("decimal", ".,")
def test_wide_table_is_parsed_and_validated(write_file, decimal):
    values = np.random.default_rng(0).normal(size=(4, 1200)).round(3)
    values[1, 5] = np.nan
    table = pd.DataFrame(values, pd.Index(["01", "NA", "03", "04"], name="id")).add_prefix("v")
    table.insert(600, "site", ["Lyon", None, "Oslo", "Lyon"])
    lines = table.to_csv(sep=";", decimal=decimal, na_rep="NA").splitlines(keepends=True)
    lines[2:2] = ["\n", "  \n", ";" * 1201 + "\n"]
    assert_frame_equal(read_table(write_file("".join(lines))), table, check_exact=True)
    lines[-1] = lines[-1].rpartition(";")[0]
    with pytest.raises(InputError, match="line 8"):
        read_table(write_file("".join(lines)))
    with pytest.raises(InputError, match="sample '04', column 'v1199'"):
        read_table(write_file("".join(lines) + ";<LOD"))


def test_late_numeric_ids_keep_leading_zeros(write_file):
    ids = ["blank", *(f"{i:07}" for i in range(300_000))]
    assert read_table(write_file("id,a\n" + ",1\n".join(ids) + ",1")).index.tolist() == ids


def test_space_separator_allows_decimal_commas(write_file):
    assert read_table(write_file('"a" "b"\n"S1" 1,5 2\n"S2" 3,5 4,5\n')).loc["S2"].tolist() == [
        3.5,
        4.5,
    ]
    assert read_table(write_file("name,a\nS 1,5\nS 2,7\n"))["a"].to_dict() == {"S 1": 5, "S 2": 7}


def test_sample_below_detection_limit_is_not_a_description_row(write_file):
    with pytest.raises(InputError, match="missing="):
        read_table(write_file("id,a,b\nA,n.d.,<LOD\nB,1,2\nC,3,4\n"))


@pytest.mark.parametrize("code", ["-9,9", "-9.9", "-9,90"])
def test_missing_code_matches_decimal_comma(write_file, code):
    rows, columns = "id;a;b\nA;-9,9;1,5\nB;2,5;-9,900\n", "id;A;B\na;-9,9;2,5\nb;1,5;-9,900\n"
    for text in (rows, columns):
        table = read_table(write_file(text), missing=[code], samples_in_columns=text is columns)
        np.testing.assert_array_equal(table, [[np.nan, 1.5], [2.5, np.nan]])


@pytest.mark.parametrize(
    ("code", "cell"), [("-9", "-9 "), ("-9", "-09"), ("999", "+999"), ("0", "00"), ("1e3", "01000")]
)
def test_missing_code_matches_integers_by_value(write_file, code, cell):
    rows, columns = f"id,a,b\nA,{cell},1\nB,2,3\n", f"id,A,B\na,{cell},2\nb,1,3\n"
    for text in (rows, columns):
        table = read_table(write_file(text), missing=[code], samples_in_columns=text is columns)
        np.testing.assert_array_equal(table, [[np.nan, 1], [2, 3]])


@pytest.mark.parametrize("last", ['"cut",1', '"cut,short",1', 'cut 5",1'])
def test_short_row_among_quoted_rows_is_rejected(write_file, last):
    text = '"a","b"\n' + "".join(f'"S,{i}",1,NA\n' for i in range(500))
    assert read_table(write_file(text)).shape == (500, 2)
    with pytest.raises(InputError, match="line 502"):
        read_table(write_file(text + last))


@settings(max_examples=60)
@given(
    labelled=st.sets(st.sampled_from([0, 1, 150, 299]), max_size=2),
    digits=st.sampled_from([None, 0, 150, 299]),
    decimal=st.sampled_from(".,"),
    closing=st.sampled_from(["", ";;;\n"]),
)
def test_samples_in_columns_give_the_same_table(
    tmp_path_factory, labelled, digits, decimal, closing
):
    values = np.random.default_rng(0).normal(size=(3, 300))
    values[1, ::7] = np.nan
    names = [f"g{j}" if j != 250 else "NA" for j in range(300)]
    table = pd.DataFrame(values, pd.Index(["A", "B", "C"], name="id"), names)
    for j in labelled:
        table[names[j]] = ["wild", None, "mutant"]
    text = [] if digits is None else [names[digits]]
    for name in text:
        table[name] = ["01", "02", "1.0"]
    cells = table.map(lambda v: repr(v).replace(".", decimal) if isinstance(v, float) else v)
    path = tmp_path_factory.mktemp("transposed") / "data.csv"
    path.write_text(cells.T.to_csv(sep=";") + closing)
    actual = read_table(path, samples_in_columns=True, text=text)
    assert_frame_equal(actual, table, check_exact=True)


def test_text_columns_are_parsed_independently(write_file):
    text = (
        "id,a,b,c,d,e,f\nA,yes,Yes, x,1, NA,0\nB,no,No,y ,\N{MINUS SIGN}2,,low\nC,no,No,x,3,,high\n"
    )
    assert read_table(write_file(text)).fillna({"e": -1}).to_dict("list") == {
        "a": ["yes", "no", "no"],
        "b": ["Yes", "No", "No"],
        "c": ["x", "y", "x"],
        "d": [1, -2, 3],
        "e": [-1, -1, -1],
        "f": ["0", "low", "high"],
    }


def test_empty_parquet_strings_are_missing(tmp_path):
    columns = {"id": ["A", "", "B", "C"], "snp": ["AA", "", "", "AB"], "urea": [1, None, 2, 3]}
    pd.DataFrame(columns).to_parquet(tmp_path / "data.parquet")
    table = read_table(tmp_path / "data.parquet")
    assert table["snp"].fillna("?").to_dict() == {"A": "AA", "B": "?", "C": "AB"}


@pytest.mark.parametrize("name", ["BMI", "ID3", "MZ", "GIF89a", "BZh", "RIFF", "OTTO", "FLV"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_header_that_resembles_a_binary_signature_is_text(write_file, name, encoding):
    path = write_file(f"{name},é\n1.5,2\n2.5,3\n", encoding=encoding)
    assert read_table(path).columns.tolist() == [name, "é"]


def test_nul_character_is_rejected(write_file):
    with pytest.raises(InputError, match="NUL"):
        read_table(write_file("id,a\nA,1\x002\n" + "".join(f"S{i},1\n" for i in range(200))))


def test_spaces_in_labels_are_not_separators(write_file):
    rows = "".join(f"Sample {i} a,2024-01-01 10:00\n" for i in range(14))
    assert read_table(write_file("Sample ID,start time\n" + rows)).shape == (14, 1)


@pytest.mark.parametrize("cell", ["2.5", '"2.5"', " 2.5", "NA", ""])
def test_wide_table_is_read_like_a_narrow_one(cell, write_file):
    def read_columns(count):
        rows = [["id", "class", *(f"v{j}" for j in range(count))]]
        rows += [[f"00{i}", label, *[f"{i}.5"] * count] for i, label in enumerate(labels)]
        rows[-1][3] = cell
        return read_table(write_file('"A\ntitle"\n' + "\n".join(map(",".join, rows))))

    labels = ['"a, #b"', "NA", '"two\nlines"', "c"]
    pd.testing.assert_frame_equal(read_columns(1200).iloc[:, :6], read_columns(5))


def test_wide_table_strips_quotes_after_a_late_space(write_file):
    rows = [",".join([f"s{i}", *[f"{i}.5"] * 1001]) for i in range(130)]
    rows[-1] = rows[-1].replace("s129", ' "s129"')
    header = ",".join(["id", *(f"v{j}" for j in range(1001))])
    assert read_table(write_file("\n".join([header, *rows]))).index[-1] == "s129"
