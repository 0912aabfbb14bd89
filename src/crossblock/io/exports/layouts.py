"""The known exports. The first layout whose signature and sample columns match is used."""

import re
from dataclasses import replace

import pandas as pd

from crossblock.data.selectors import deduplicate_names
from crossblock.io.exports.description import ExportLayout, Sections, match_columns
from crossblock.io.exports.sample_columns import (
    LabelledRows,
    MergedRows,
    NamePatterns,
    RemainingColumns,
    find_geo_samples,
    find_workbench_samples,
)
from crossblock.io.layout.header import Rows, get_trimmed_length

_CELL_END = r'[ "]*([\t,;]|$)'

MAXQUANT = ExportLayout(
    name="MaxQuant protein groups",
    signature=r"rotein[ .]IDs",
    find_samples=NamePatterns(
        {
            "Reporter intensity corrected": r"Reporter intensity corrected (\d.*)",
            "Reporter intensity": r"Reporter intensity (\d.*)",
            "LFQ intensity": "LFQ intensity (.+)",
            "Ratio H/L normalized": "Ratio H.L normalized (.+)",
            "Intensity": "Intensity (.+)",
            "iBAQ": "iBAQ (?!peptides$)(.+)",
            "MS/MS count": "MS.MS count (.+)",
            "Peptides": "Peptides (.+)",
        }
    ),
    id_columns=["Protein IDs", "Majority protein IDs"],
    name_columns=["Gene names", "Protein names"],
    ignored_columns=r"(Identification type|.*unique peptides|Ratio|Reporter|Fraction) .+"
    r"|Sequence coverage .+ ...|.*(peptide|evidence|MS|site) (IDs|positions)"
    r"|Peptide (is razor|sequences)|Best MS.MS",
    flags={
        "Reverse|Decoy": r"\+",
        "(Potential )?contaminant": r"\+",
        "Only identified by site": r"\+",
        "Protein IDs": "(REV|CON)__.*",
    },
    zero_is_missing=".*intensity.*|iBAQ",
)

SPECTRONAUT = ExportLayout(
    name="Spectronaut pivot report",
    signature=r"\.(PG|PEP|EG)\.\w*(Quantity|IBAQ)",
    find_samples=NamePatterns(
        {
            quantity: rf"(?:\[\d+\] |X\.\d+\.\.)?(.+)\.{re.escape(quantity)}(?: .Settings.)?"
            for quantity in (
                "EG.TotalQuantity",
                "PEP.Quantity",
                "PG.Quantity",
                "PG.MS2Quantity",
                "PG.MS1Quantity",
                "PG.IBAQ",
            )
        }
    ),
    id_columns=[
        "EG.PrecursorId",
        "PEP.GroupingKey",
        "PEP.StrippedSequence",
        "PG.ProteinGroups",
        "PG.ProteinAccessions",
    ],
    name_columns=["PG.Genes", "PG.ProteinNames", "PG.ProteinDescriptions"],
    ignored_columns=r".+\.(PG|PEP|EG|FG)\..+",
    flags={"EG.IsDecoy": "True|TRUE"},
    missing=frozenset({"Filtered"}),
)

MS_DIAL = ExportLayout(
    name="MS-DIAL alignment",
    signature=r"Alignment ID",
    find_samples=LabelledRows("value", first_label="Class", summary_labels={"Average", "Stdev"}),
    id_columns=["Alignment ID"],
    name_columns=["Metabolite name"],
    unknown_name="Unknown",
    ignored_columns=".* spectrum",
    zero_is_missing="value",
    missing=frozenset({"null"}),
)

PROGENESIS = ExportLayout(
    name="Progenesis QI measurements",
    signature=r"(Normali[sz]ed|Raw) abundance",
    header=rf'(^\W*|[\t,;][ "]*)(Compound|Accession|#){_CELL_END}',
    find_samples=MergedRows(
        {"Normalised abundance", "Normalized abundance", "Raw abundance"},
        leading_columns=r"m.z|Retention time .min.|Neutral mass.*",
        trailing_columns=r"Tags|Accepted .+|Adducts|Formula|Score|Compound Link",
    ),
    id_columns=["#", "Compound", "Accession"],
    name_columns=["Accepted Description", "Accepted Compound ID", "Description", "Sequence"],
)

COMPOUND_DISCOVERER = ExportLayout(
    name="Compound Discoverer compounds",
    signature=r"Area: [^\t;]+? \(F\d+\)",
    find_samples=NamePatterns(
        {"Norm. Area": r"Norm\. Area: (.+) \(F\d+\)", "Area": r"Area: (.+) \(F\d+\)"}
    ),
    id_columns=["(Compounds?.)?ID", "Name"],
    fallback_id_columns=[r"Calc\. MW|Molecular Weight", r"RT \[min\]"],
    name_columns=["Name"],
    ignored_columns=r".+ \(F\d+\)|(Group|Ratio|Log2 Fold Change|(Adj\. )?P-value).*: .+",
)

METAPHLAN = ExportLayout(
    name="MetaPhlAn merged profiles",
    signature=r"^\W*(clade_name|[kd]__\w+\|[a-z]__)",
    header=r"^\W*clade_name",
    find_samples=RemainingColumns("relative abundance", annotations="(NCBI_tax_|clade_tax)id"),
    id_columns=["#?clade_name"],
    has_ranks=True,
)

# A table of samples may have a column of this name too.
REORDERED_METAPHLAN = replace(
    METAPHLAN, signature="clade_name", header=None, confirmation=r"__\w+\|[a-z]__"
)

BIOM = ExportLayout(
    name="BIOM or QIIME 2 feature table",
    signature=f"#OTU ID{_CELL_END}",
    find_samples=RemainingColumns("count", "taxonomy|Taxon|Consensus ?Lineage|Confidence"),
    id_columns=["#OTU ID"],
    name_columns=["taxonomy|Taxon|Consensus ?Lineage"],
)

GEO = ExportLayout(
    name="GEO series matrix",
    signature=rf"!(Series|Sample)_\w+{_CELL_END}",
    sections=Sections("!series_matrix_table_begin", "!series_matrix_table_end"),
    find_samples=find_geo_samples,
    id_columns=["ID_REF"],
    missing=frozenset({"null", "NULL"}),
)


def _read_metabolites(rows: Rows) -> pd.DataFrame:
    keys = [row[0] for row in rows]
    start, end = "METABOLITES_START", "METABOLITES_END"
    section = rows[keys.index(start) + 1 : keys.index(end)] if {start, end} <= set(keys) else []
    if len(section) < 2:
        return pd.DataFrame()
    names = deduplicate_names(section[0][: get_trimmed_length(section[0])])
    frame = pd.DataFrame(section[1:], dtype=str).reindex(columns=range(len(names)))
    id_index = [*match_columns(names, ["metabolite.name"]), 0][0]
    return frame.set_axis(names, axis=1).set_index(names[id_index], drop=False)


WORKBENCH = ExportLayout(
    name="Metabolomics Workbench mwTab",
    signature="#METABOLOMICS WORKBENCH",
    sections=Sections("(MS|NMR)_(METABOLITE|BINNED)_DATA_START", "_DATA_END", _read_metabolites),
    find_samples=find_workbench_samples,
    id_columns=["Samples", r"Bin range.*"],
    name_columns=["metabolite.name"],
    missing=frozenset({"null", r"\N"}),
)

LAYOUTS = (
    GEO,
    WORKBENCH,
    MAXQUANT,
    SPECTRONAUT,
    MS_DIAL,
    PROGENESIS,
    COMPOUND_DISCOVERER,
    REORDERED_METAPHLAN,
    METAPHLAN,
    BIOM,
)
