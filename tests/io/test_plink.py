import numpy as np
import pytest
from bed_reader import to_bed

from crossblock import PLSRegression
from crossblock.errors import InputError
from crossblock.io import load_dataset, read_plink


def test_fam_fields_other_than_ids_are_ignored(tmp_path):
    calls = np.array([[0, 1], [2, np.nan], [1, 1]])
    to_bed(tmp_path / "calls.bed", calls)
    (tmp_path / "calls.fam").write_text("1 NA 0 0 M -9\n1  007 0 0 NA NA\n2\tC\t0\t0\t0\t1.5\n")
    table = read_plink(tmp_path / "calls.bed").to_frame()
    assert table.index.tolist() == ["NA", "007", "C"]
    np.testing.assert_array_equal(table, calls)


CALLS = np.array([[0, 1, 2], [1, 0, 2], [2, 2, 0], [0, np.nan, 1], [1, 1, 0], [2, 0, 1]])


@pytest.fixture
def write_bed(tmp_path):
    def write_bed(name="calls", calls=CALLS, **properties):
        defaults = {"iid": list("abcdef"), "allele_1": ["A"] * 3, "allele_2": ["G"] * 3}
        to_bed(tmp_path / f"{name}.bed", calls, defaults | properties)
        return tmp_path / f"{name}.bed"

    return write_bed


@pytest.mark.parametrize("header", ["FID IID", "#FID IID"])
def test_phenotype_codes_are_missing(write_bed, write_file, header):
    rows = ["a 1 0 0", "b 2 1 -9.0", "c -9 0 1.5", "d 0 1 2", "e 1 -9 1", "f 2 1 3"]
    text = "\n0 ".join([f"{header} status flag height", *rows])
    paths = [write_bed(), write_file(text, "traits.txt")]
    status = load_dataset(paths, target="status", task="classification").y
    assert status.to_dict() == {"a": "1", "b": "2", "e": "1", "f": "2"}
    assert load_dataset(paths, target="flag").y.tolist() == [0, 1, 0, 1, 1]
    assert load_dataset(paths, target="height").y.tolist() == [0, 1.5, 2, 1, 3]


def test_fam_is_metadata_that_a_file_overrides(write_bed, write_file):
    path = write_bed(pheno=["1", "2", "-9", "0", "1", "2"], sex=[1, 2, 1, 1, 0, 2])
    dataset = load_dataset(path, target="phenotype", covariates="sex", missing="0")
    np.testing.assert_array_equal(dataset.X, CALLS[[0, 1, 4, 5]])
    np.testing.assert_array_equal(dataset.covariates["sex"], [1, 2, np.nan, 2])
    metadata = write_file("id,Sex\na,F\nb,M\nc,M\n")
    assert load_dataset([path, metadata], target="sex").y.tolist() == ["F", "M", "M"]


@pytest.mark.parametrize("rows", [["Q 2 5", "P 1 1", "Q 1 4"], ["Q 2 5", "P 1 1"]])
def test_repeated_individual_ids_are_joined_by_family(write_bed, write_file, rows):
    path = write_bed(fid=list("PPPQQQ"), iid=list("123123"))
    dataset = load_dataset([path, write_file("\n".join(["FID IID y", *rows]))], target="y")
    assert dataset.y.to_dict() == {"_".join(row.split()[:2]): int(row[-1]) for row in rows}


def test_files_without_a_header_get_plink_names(write_bed, write_file):
    path = write_bed(pheno=["1", "2", "-9", "0", "1", "2"])
    traits = write_file("0 a 1.5 1\n0 b -9 2\n0 c 2.5 0\n", "traits.pheno")
    assert load_dataset([path, traits], target="PHENO1").y.to_dict() == {"a": 1.5, "c": 2.5}
    dataset = load_dataset([path, path.with_suffix(".fam")], target="phenotype")
    assert dataset.y.to_dict() == {"a": 1, "b": 2, "e": 1, "f": 2}


def test_pedigree_of_a_raw_file_is_not_fitted(write_file):
    rows = [f"{i + 1} i{i} 0 0 {i % 2 + 1} {i % 3} {i % 3} {i // 3}" for i in range(9)]
    path = write_file("\n".join(["FID IID PAT MAT SEX PHENOTYPE rs1_A rs2_T", *rows]), "x.raw")
    dataset = load_dataset(path, target="PHENOTYPE")
    assert (list(dataset.X), dataset.X.index[0], len(dataset.X)) == (["rs1_A", "rs2_T"], "i1", 6)
    dataset = load_dataset(path, y_columns="SEX", groups="FID")
    assert (list(dataset.X), list(dataset.y)) == (["rs1_A", "rs2_T"], ["SEX"])
    assert dataset.X["rs1_A"].tolist() == [0, 1, 2] * 3


def test_bim_fields_are_separated_by_any_whitespace(write_bed):
    bim = (path := write_bed()).with_suffix(".bim")
    bim.write_text(bim.read_text().replace("\t", "  "))
    np.testing.assert_array_equal(read_plink(path), CALLS)
    bim.write_text(bim.read_text().removesuffix("G\n"))
    with pytest.raises(InputError, match=r"calls.bim needs 6 fields"):
        read_plink(path)


@pytest.mark.parametrize("absent", ["0", "."])
def test_unnamed_snps_match_in_either_allele_order(write_bed, absent):
    unnamed = {"sid": ["."] * 3, "bp_position": [100, 200, 300]}
    training = read_plink(write_bed(**unnamed))
    model = PLSRegression(2).fit(training, np.arange(6.0))
    calls = np.column_stack([CALLS[:, 0], 2 - CALLS[:, 1], np.zeros(6)])
    alleles = {"allele_1": ["A", "G", absent], "allele_2": ["G", "A", "A"]}
    path = write_bed("new", calls, **unnamed, **alleles)
    expected = model.predict(np.column_stack([CALLS[:, :2], np.full(6, 2)]))
    for table in (read_plink(path), load_dataset(path, variables=model.variables_).X):
        np.testing.assert_allclose(model.predict(table), expected)


def test_allele_order_is_resolved_if_both_files_lack_an_allele(write_bed):
    table = read_plink(write_bed(calls=np.zeros((6, 3)), allele_1=["."] * 3))
    aligned = table.align_alleles(np.array([["G", "0"], ["0", "G"], ["A", "G"]]))
    assert np.asarray(aligned)[0].tolist() == [2, 0, 0]
