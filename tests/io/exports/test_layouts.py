"""The invented exports in inputs/ have 24 samples and 40 variables."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from crossblock.errors import InputError
from crossblock.io import load_dataset

INPUTS = Path(__file__).parent / "inputs"
SAMPLES = INPUTS / "samples.csv"
# The metadata file or else the target, the first value, and the first variable's label.
CASES = {
    "proteinGroups.txt": ("samples.csv", 82334, "GENE1"),
    "msdial_alignment.txt": ("Class", 27622, "Compound 1"),
    "progenesis.csv": ("Condition", 8087, None),
    "compound_discoverer.csv": ("samples.csv", 14243, "Compound 1"),
    "spectronaut.csv": ("samples.csv", 69583, "GENE1"),
    "workbench_mwtab.txt": ("Group", 38469, "Compound 1"),
    "geo_series_matrix.txt": ("group", 14.192, None),
    "feature-table.tsv": ("metadata.tsv", 190, None),
    "metaphlan_merged.txt": ("samples.csv", 0.44418, "Species1"),
}


def load_case(name, path=None, **options):
    path, source = path or INPUTS / name, CASES[name][0]
    if "." in source:
        return load_dataset([path, INPUTS / source], target="group", **options)
    return load_dataset(path, target=source, **options)


@pytest.mark.parametrize("name", CASES)
def test_export_gives_measurements_classes_and_labels(name):
    dataset, (_, first_value, label) = load_case(name), CASES[name]
    assert dataset.X.shape == (24, 40)
    assert dataset.X.iloc[0, 0] == first_value
    assert dataset.y.tolist() == ["control"] * 12 + ["case"] * 12
    assert dataset.log.get_names("layout")
    assert dataset.log.get_names("quantity")
    if label:
        assert dataset.variable_annotations["X"].iloc[0, 0] == label


@pytest.mark.parametrize("name", CASES)
def test_export_joins_sample_sheet_and_serves_saved_model(name):
    expected = load_case(name).X
    joined = load_dataset([INPUTS / name, SAMPLES], target="group").X
    assert joined.index[0] == "S01"
    np.testing.assert_array_equal(joined, expected)
    variables = list(expected.columns[::-1])
    assert_frame_equal(load_dataset(INPUTS / name, variables=variables).X, expected[variables])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("separator", "encoding"), [(",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")]
)
def test_export_saved_by_spreadsheet_reads_the_same(name, separator, encoding, tmp_path):
    with (INPUTS / name).open() as stream:
        rows = list(csv.reader(stream, delimiter="," if name.endswith(".csv") else "\t"))
    width = max(map(len, rows))
    with (path := tmp_path / "saved.csv").open("w", encoding=encoding, newline="") as stream:
        for row in rows:
            if separator == ";":
                row = [c.replace(".", ",") if c.replace(".", "").isdigit() else c for c in row]
            csv.writer(stream, delimiter=separator).writerow(row + [""] * (width - len(row)))
    assert_frame_equal(load_case(name, path).X, load_case(name).X)


def test_maxquant_drops_flagged_rows_and_reads_zero_as_missing():
    dataset = load_case("proteinGroups.txt", quantity="intensity")
    table = pd.read_csv(INPUTS / "proteinGroups.txt", sep="\t", index_col=0)
    flags = table[["Reverse", "Potential contaminant", "Only identified by site"]].notna()
    expected = table[~flags.any(axis=1)].filter(regex="^Intensity ").replace(0, np.nan)
    np.testing.assert_array_equal(dataset.X, expected.T)
    assert set(dataset.log.get_names("flagged_rows")) == set(table.index[flags.any(axis=1)])


def test_maxquant_keeps_zero_counts_and_reads_long_id_lists(write_file):
    text = "Protein IDs\tPeptides A\tPeptides B\tiBAQ\tiBAQ peptides\tiBAQ A\tiBAQ B\tMS/MS IDs\n"
    path = write_file(f"{text}P1\t0\t2\t5\t9\t0\t5\t{'1;' * 70_000}\nP2\t1\t3\t7\t9\t3\t4\t8\n")
    ibaq = load_dataset(path, variables=["P1"]).X["P1"]
    assert ibaq.fillna(-1).to_dict() == {"A": -1, "B": 5}
    assert load_dataset(path, variables=["P1"], quantity="peptides").X["P1"].tolist() == [0, 2]


def test_maxquant_reporter_channels_exclude_sums_over_plexes(write_file):
    header = ",".join(f"Reporter intensity corrected {n}" for n in ("1", "2", "1 a", "2 a"))
    path = write_file(f"Protein IDs,{header},Intensity a\nP1,9,9,1,2,3\nP2,9,9,3,4,7\n")
    assert load_dataset(path, variables=["P2"]).X["P2"].to_dict() == {"1 a": 3, "2 a": 4}


def test_quantity_selects_block_or_rank():
    normalised = load_case("progenesis.csv").X
    assert_frame_equal(load_case("progenesis.csv", quantity="raw").X, 2 * normalised)
    families = load_case("metaphlan_merged.txt", quantity="family").X
    np.testing.assert_allclose(families.sum(axis=1), 100, atol=1e-3)
    new = load_dataset(INPUTS / "metaphlan_merged.txt", variables=list(families))
    assert_frame_equal(new.X, families)


@pytest.mark.parametrize("name", ["proteinGroups.txt", "metaphlan_merged.txt"])
def test_saved_model_gets_rows_that_a_fit_leaves_out(name):
    dataset = load_case(name)
    variables = [*dataset.X, dataset.log.get_names("flagged_rows", "other_ranks")[0]]
    assert list(load_dataset(INPUTS / name, variables=variables).X) == variables


def test_new_samples_need_the_fitted_quantity(write_file):
    new = write_file((INPUTS / "proteinGroups.txt").read_text().replace("LFQ intensity", "iBAQ"))
    with pytest.raises(InputError, match=r"fitted on 'LFQ intensity'.*only 'Intensity'"):
        load_case("proteinGroups.txt", new=new)
    dataset = load_case("proteinGroups.txt", new=new, quantity="intensity")
    assert_frame_equal(dataset.new.X, dataset.X)


def test_unknown_quantity_lists_the_choices():
    with pytest.raises(InputError, match=r"proteinGroups.*'LFQ intensity', 'Intensity'"):
        load_case("proteinGroups.txt", quantity="area")
    with pytest.raises(InputError, match="one value for each variable"):
        load_dataset(SAMPLES, target="group", quantity="area")


def test_quantity_selects_among_forms_of_unknown_layout(write_file):
    columns = [f"S{i:02}.mzML Peak {kind}" for i in range(1, 25) for kind in ("area", "height")]
    table = pd.DataFrame(np.arange(3 * 48).reshape(3, 48), ["a", "b", "c"], columns)
    paths = [write_file(table), SAMPLES]
    with pytest.raises(InputError, match=r"Peak height.*quantity"):
        load_dataset(paths, target="group")
    dataset = load_dataset(paths, target="group", quantity="height")
    np.testing.assert_array_equal(dataset.X, table.T[1::2])
    assert dataset.variable_annotations["X"].columns.empty


def test_sample_metadata_of_export_is_fitted_only_if_named():
    path = INPUTS / "msdial_alignment.txt"
    assert "Injection order" in load_case(path.name).sample_metadata
    dataset = load_dataset(path, y_columns="Injection order")
    assert (dataset.X.shape, dataset.y.iloc[0, 0]) == ((24, 40), 15)


def test_progenesis_single_block_ends_before_tags(write_file):
    path = write_file(
        ",,Raw abundance,,,,,\n,,a,,b,,Tags,\nCompound,m/z,A,B,C,D,p<0.05,Accepted Description\n"
        "1_90n,90.1,1,2,3,4,x,urea\n2_80n,80.1,5,6,7,9,,\n"
    )
    dataset = load_dataset(path, target="Condition")
    assert dataset.y.to_dict() == {"A": "a", "B": "a", "C": "b", "D": "b"}
    assert dataset.variable_annotations["X"].iloc[0, 0] == "urea"


def test_compound_discoverer_names_unknowns_by_mass_and_time(write_file):
    path = write_file(
        "Tags,Checked,Name,Calc. MW,RT [min],Area: A.raw (F1),Area: B.raw (F2),"
        "Norm. Area: A.raw (F1),Norm. Area: B.raw (F2),Group Area: case\n"
        ",FALSE,urea,60.03,1.5,1,2,3,4,2\n,FALSE,,99.05,2.25,5,6,7,8,6\n"
    )
    block = load_dataset(path, variables=["urea", "99.05@2.25"]).X
    assert block.T.to_dict("list") == {"A": [3, 7], "B": [4, 8]}


def test_total_row_includes_flagged_rows_and_grouped_integers_are_read(write_file):
    path = write_file(
        "Protein IDs\tIntensity A\tIntensity B\tReverse\nP1\t1.200\t2.000.000\t\n"
        "P2\t3.400\t1.000.000\t\nP3\t5.000\t4.000.000\t+\nTotal\t9.600\t7.000.000\t\n"
    )
    dataset = load_dataset([path, write_file("id,group\nA,x\nB,y\n", "s.csv")], target="group")
    assert dataset.X.to_dict("list") == {"P1": [1200, 2e6], "P2": [3400, 1e6]}


@pytest.mark.parametrize(("parent", "expected"), [("p__B", ["C"]), ("p__D", ["D", "C"])])
def test_only_nested_clades_are_reduced_to_one_rank(parent, expected, write_file):
    path = write_file(f"taxon,A,B\ngroup,x,y\nk__A|{parent},4,5\nk__A|p__B|g__C,2,3\n")
    dataset = load_dataset(path, target="group")
    assert dataset.variable_annotations["X"]["name"].tolist() == expected


GEO_HEAD = (
    '!Series_title\t"A"\n!Sample_title\t"a"\t"b"\t"c"\n'
    '!Sample_characteristics_ch1\t"age: 30"\t"group: x"\t"age: 50"\n'
    '!Sample_characteristics_ch1\t"group: y"\t""\t"group: x"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n'
)
GEO_END = "!series_matrix_table_end\n"


def test_geo_aligns_characteristics_by_name(write_file):
    text = f'{GEO_HEAD}"p1"\t1.5\tnull\t2\n"p2"\t3\t4\t5\n{GEO_END}'
    dataset = load_dataset(write_file(gzip.compress(text.encode()), "a.txt.gz"), target="group")
    assert dataset.y.tolist() == ["y", "x", "x"]
    assert dataset.X.isna().sum().to_dict() == {"p1": 1, "p2": 0}
    assert dataset.sample_metadata["age"].dropna().to_dict() == {"GSM1": 30, "GSM3": 50}


def test_geo_without_measurements_describes_samples_of_another_file(write_file):
    counts = write_file("gene,GSM3,GSM2,GSM1\ng1,1,2,3\ng2,4,5,7\n")
    dataset = load_dataset([counts, write_file(GEO_HEAD + GEO_END, "a.txt")], target="group")
    assert dataset.y.to_dict() == {"GSM3": "x", "GSM2": "x", "GSM1": "y"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{GEO_HEAD}p1\t1\t2\t3\n", "truncated.*line 6"),
        (f"{GEO_HEAD}p1\t1\t2\t3\np2\t1\t2\n{GEO_END}", "line 8"),
        (f"{GEO_HEAD}p1\t1\tlow\t3\np2\t1\t2\t3\n{GEO_END}", "sample 'GSM2', column 'p1'"),
        ("#METABOLOMICS WORKBENCH\nVERSION\t1\n#END\n", "separate results file"),
        ("Protein IDs,Intensity A,Intensity B,Reverse\nP1,1,2,+\n", "Every row"),
    ],
)
def test_invalid_export_names_position_and_remedy(text, expected, write_file):
    with pytest.raises(InputError, match=expected):
        load_dataset(write_file(text), target="group")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1, max_size=8), st.randoms())
def test_maxquant_column_order_is_irrelevant(tmp_path_factory, rows, random):
    values, is_decoy = map(list, zip((1, False), *rows, strict=True))
    table = pd.DataFrame({"Protein IDs": [f"P{i}" for i in range(len(values))], "Intensity A": 9})
    table = table.assign(**{"LFQ intensity A": values, "Reverse": np.where(is_decoy, "+", "")})
    path = tmp_path_factory.mktemp("export") / "proteinGroups.txt"
    table[random.sample(list(table), 4)].to_csv(path, sep="\t", index=False)
    kept = table[table["Reverse"] == ""]
    block = load_dataset(path, variables=list(kept["Protein IDs"])).X
    np.testing.assert_array_equal(block.loc["A"], kept["LFQ intensity A"].replace(0, np.nan))


FEATURE_TABLES = {
    "MZmine": ("row ID,row m/z,row retention time", "{i},1{i}.5,2.25", "{}.mzML Peak area"),
    "XCMS": (",mzmed,mzmin,mzmax,rtmed,npeaks", "FT{i},1{i}.5,1.25,2.5,60.5,7", "{}.mzXML"),
    "MetaboScape": ("Bucket label,RT,m/z,Name,Formula", "{i} Da,1.5,9{i}.5,urea,CH4", "{}"),
    "MAF": ("database_identifier,smiles,mass_to_charge", "CHEBI:{i},CCO,9{i}.5", "{}"),
    "featureCounts": ("Geneid,Chr,Start,End,Strand,Length", "g{i},1,5,90,+,86", "bam/{}.bam"),
    "DIA-NN": ("Protein.Group,Protein.Ids,Genes", "P{i},P{i};Q1,G{i}", "D:\\runs\\{}.raw"),
}


@pytest.mark.parametrize("program", FEATURE_TABLES)
def test_feature_table_needs_no_layout(program, write_file):
    header, prefix, column = FEATURE_TABLES[program]
    values = np.random.default_rng(0).integers(1000, 9000, (6, 24))
    lines = [",".join([header, *(column.format(f"S{j:02}") for j in range(1, 25))])]
    lines += [",".join([prefix.format(i=i), *map(str, row)]) for i, row in enumerate(values, 1)]
    dataset = load_dataset([write_file("\n".join(lines)), SAMPLES], target="group")
    np.testing.assert_array_equal(dataset.X, values.T)


# The index of the header among the lines of each export.
HEADER_INDICES = {
    "proteinGroups.txt": 0,
    "msdial_alignment.txt": 4,
    "progenesis.csv": 2,
    "compound_discoverer.csv": 0,
    "spectronaut.csv": 0,
    "workbench_mwtab.txt": 32,
    "geo_series_matrix.txt": 8,
    "feature-table.tsv": 1,
    "metaphlan_merged.txt": 1,
}
REORDERINGS = {
    "reversed": lambda row: row[::-1],
    "first column last": lambda row: row[1:] + row[:1],
    "interleaved": lambda row: row[::2] + row[1::2],
    "after an empty column": lambda row: ["", *row],
}


def write_reordered(name, path, reorder, offset=0, id_name=None):
    """Reorder the rows that are as long as the header, from the index `offset`."""
    separator = "," if name.endswith(".csv") else "\t"
    rows = list(csv.reader((INPUTS / name).read_text().splitlines(), delimiter=separator))
    header = rows[HEADER_INDICES[name]]
    header[0] = header[0] if id_name is None else id_name
    rows[offset:] = [reorder(row) if len(row) == len(header) else row for row in rows[offset:]]
    with path.open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows(rows)
    return path


def assert_same_as_export(name, path):
    dataset, expected = load_case(name, path), load_case(name)
    assert_frame_equal(dataset.X.sort_index(), expected.X.sort_index())
    assert dataset.y.to_dict() == expected.y.to_dict()


@pytest.mark.parametrize("reordering", REORDERINGS)
@pytest.mark.parametrize("name", [name for name in CASES if name != "progenesis.csv"])
def test_reordered_export_reads_the_same(name, reordering, tmp_path):
    assert_same_as_export(name, write_reordered(name, tmp_path / name, REORDERINGS[reordering]))


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_geo_matches_characteristics_to_reordered_table(reordering, tmp_path):
    name = "geo_series_matrix.txt"
    path = write_reordered(name, tmp_path / name, REORDERINGS[reordering], HEADER_INDICES[name])
    assert_same_as_export(name, path)


@pytest.mark.parametrize(
    ("name", "offset", "reordering"),
    [
        ("progenesis.csv", 0, "reversed"),
        ("progenesis.csv", 0, "interleaved"),
        ("progenesis.csv", 2, "after an empty column"),
        ("msdial_alignment.txt", 4, "reversed"),
    ],
)
def test_export_rejects_order_that_detaches_sample_labels(name, offset, reordering, tmp_path):
    path = write_reordered(name, tmp_path / name, REORDERINGS[reordering], offset)
    with pytest.raises(InputError, match="not in their exported order"):
        load_case(name, path)


@pytest.mark.parametrize(
    "name", ["workbench_mwtab.txt", "geo_series_matrix.txt", "metaphlan_merged.txt"]
)
def test_id_column_with_unknown_name_must_be_first(name, tmp_path):
    for id_name in ("Feature", ""):
        assert_same_as_export(name, write_reordered(name, tmp_path / name, list, id_name=id_name))
    reverse, offset = REORDERINGS["reversed"], HEADER_INDICES[name]
    path = write_reordered(name, tmp_path / name, reverse, offset, id_name="Feature")
    with pytest.raises(InputError, match=r"column 25 \('Feature'\).*first column"):
        load_case(name, path)


def test_column_of_clade_names_in_sample_table_is_no_export(write_file):
    path = write_file("id,clade_name,a,b\nA,20A,1.5,2\nB,20B,2.5,3\nC,20A,0.5,7\n")
    assert load_dataset(path, target="clade_name").X.shape == (3, 2)


def test_clades_under_short_header_keep_every_sample(write_file):
    text = (INPUTS / "metaphlan_merged.txt").read_text().replace("clade_name\t", "")
    assert_same_as_export("metaphlan_merged.txt", write_file(text))
