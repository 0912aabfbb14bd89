import zipfile
from pathlib import Path

import pytest

from crossblock.errors import CrossblockWarning, InputError
from crossblock.io import read_table

# A cover sheet and a titled table, as xlwt, pyxlsbwriter and odfpy write them.
SAVED = Path(__file__).parent / "workbooks"


def write_workbook(path, merged=(), **sheets):
    """A minimal .xlsx file that holds these sheets, each a mapping such as {"A1": 3}."""
    schemas = "http://schemas.openxmlformats.org"
    relation = f"{schemas}/officeDocument/2006/relationships"

    def format_cell(address, value):
        if not isinstance(value, str):
            return f'<c r="{address}"><v>{value}</v></c>'
        if value.startswith("#"):
            return f'<c r="{address}" t="e"><v>{value}</v></c>'
        return f'<c r="{address}" t="inlineStr"><is><t>{value}</t></is></c>'

    def format_links(kind, targets):
        items = (
            f'<Relationship Id="{i}" Type="{relation}/{kind}" Target="{t}"/>' for i, t in targets
        )
        return f"<Relationships>{''.join(items)}</Relationships>"

    listed = "".join(f'<sheet name="{name}" sheetId="1" r:id="{name}"/>' for name in sheets)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("_rels/.rels", format_links("officeDocument", [("book", "xl/workbook.xml")]))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>',
        )
        targets = [(name, f"worksheets/{name}.xml") for name in sheets]
        book.writestr("xl/_rels/workbook.xml.rels", format_links("worksheet", targets))
        for name, cells in sheets.items():
            rows = "".join(
                f"<row>{format_cell(*item)}</row>"
                for item in sorted(cells.items(), key=lambda item: (item[0][1:], item[0]))
            )
            ranges = "".join(f'<mergeCell ref="{cells}"/>' for cells in merged)
            ranges = ranges and f"<mergeCells>{ranges}</mergeCells>"
            book.writestr(
                f"xl/worksheets/{name}.xml",
                f"<worksheet><sheetData>{rows}</sheetData>{ranges}</worksheet>",
            )
    return path


def test_sheet_is_selected_by_name_or_content(tmp_path):
    plasma = {"B3": "id", "C3": "urea", "B4": 17, "C4": 0.1, "B5": 18, "C5": "#N/A"}
    urine = {"A1": "id", "B1": "urea", "A2": 17, "B2": 2, "A3": 18, "B3": "#DIV/0!"}
    path = write_workbook(tmp_path / "study.xlsx", Blank={}, Plasma=plasma, Urine=urine)
    with pytest.warns(CrossblockWarning, match="Urine"):
        assert read_table(path).fillna(-1).to_dict() == {"urea": {"17": 0.1, "18": -1}}
    assert read_table(f"{path}#Urine", missing=["#DIV/0!"]).at["17", "urea"] == 2
    with pytest.raises(InputError, match="#DIV/0!"):
        read_table(path, sheet="urine")
    with pytest.raises(InputError, match=r"no sheet 'Serum'.*'Plasma'"):
        read_table(path, sheet="Serum")


def test_oversized_bounding_rectangle_is_rejected(tmp_path):
    path = write_workbook(tmp_path / "study.xlsx", Data={"A1": "id", "XFD1048576": 1})
    with pytest.raises(InputError, match="would unpack"):
        read_table(path)


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_xls_xlsb_and_ods_are_read(write_file, suffix):
    path = SAVED / f"plasma.{suffix}"
    with pytest.warns(CrossblockWarning, match="Notes"):
        table = read_table(path)
    assert table.index.tolist() == ["17", "018", "19"]
    assert table.fillna({"urea": -1}).to_dict("list") == {
        "group": ["control", "treated", "Zoë"],
        "urea": [25.2, -1, 19],
        "smokes": ["True", "False", "True"],
        "seen": ["2024-03-01", "2024-03-02", "2024-03-03"],
        "900": [0.1, 1e-7, 3],
    }
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_table(write_file(path.read_bytes()[:1000], path.name))


def test_truncated_sheet_is_rejected(tmp_path):
    path = tmp_path / "cut.xlsb"
    with zipfile.ZipFile(SAVED / "plasma.xlsb") as whole, zipfile.ZipFile(path, "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 200 if "sheet2.bin" in name else None])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_table(path, sheet="Plasma")


def test_merged_cells_fill_their_samples(tmp_path):
    rows = {"B2": "Plasma study", "B4": "id", "C4": "group", "D4": "a", "E4": "b"}
    for i, name in enumerate("PQRS", 5):
        rows |= {f"B{i}": name, f"D{i}": i, f"E{i}": 2 * i}
    merged = ["B2:E2", "C5:C6", "C7:C900"]
    path = write_workbook(tmp_path / "rows.xlsx", merged, Data=rows | {"C5": "x", "C7": "y"})
    assert read_table(path)["group"].to_dict() == {"P": "x", "Q": "x", "R": "y", "S": "y"}
    columns = {"A1": "id", "A2": "group", "A3": "a", "B2": "x", "D2": "y"}
    for letter, name in zip("BCDE", "PQRS", strict=True):
        columns |= {f"{letter}1": name, f"{letter}3": 1.5}
    path = write_workbook(tmp_path / "columns.xlsx", ["B2:C2", "D2:E2"], Data=columns)
    assert read_table(path, samples_in_columns=True)["group"].tolist() == ["x", "x", "y", "y"]
