"""Pooled QC samples. They are never fitted, so a filter by their RSD cannot leak."""

from dataclasses import replace
from numbers import Real

import pandas as pd

from crossblock.analysis import inputs
from crossblock.analysis.result import AnalysisResult
from crossblock.data.conversion import as_table
from crossblock.data.dataset import Dataset
from crossblock.data.labels import find_shared_labels
from crossblock.data.types import TableLike
from crossblock.data.variables import select_variables, validate_column_count
from crossblock.errors import InputError, Parameter, format_count

MIN_QC_COUNT = 3
_QC, _MAX_RSD = Parameter("qc"), Parameter("max_rsd")


def add_qc_samples(dataset: Dataset, qc: TableLike | None) -> Dataset:
    """Return `dataset` with the rows `qc`, which have the columns of X."""
    if qc is None:
        return dataset
    block = inputs.convert_new_samples(qc, dataset.X.columns)
    has_labels = isinstance(qc, pd.DataFrame) and not isinstance(qc.index, pd.RangeIndex)
    if has_labels and find_shared_labels(block.index, dataset.X.index).any():
        raise InputError(_QC, " has samples that X has too. Remove the QC rows from X and y.")
    return replace(dataset, qc=block)


def filter_by_rsd(result: AnalysisResult, max_rsd: float | None) -> None:
    """Tabulate each variable's RSD in percent, and remove those above `max_rsd` from X."""
    dataset = result.dataset
    if dataset.qc is None:
        if max_rsd is not None:
            raise InputError(_MAX_RSD, " needs the pooled QC samples. Name them with ", _QC, ".")
        return
    table = as_table(select_variables(dataset.qc, dataset.X.columns, "qc"), "qc")
    validate_column_count(table.shape[1], dataset.X.shape[1], "qc", result.model)
    table.to_matrix().validate_finite()
    values = table.to_frame().set_axis(dataset.X.columns, axis=1)
    means = values.mean().abs()
    rsd = (100 * values.std() / means).where((values.count() >= MIN_QC_COUNT) & (means > 0))
    is_kept = rsd.le(max_rsd) if _is_filtered(max_rsd, len(values)) else pd.Series(True, rsd.index)
    if not is_kept.any():
        raise InputError(
            Parameter("max_rsd", max_rsd),
            f" removes every variable: the lowest RSD is {rsd.min():.3g}%. It is a percentage.",
        )
    kept = dataset.X.columns[is_kept]
    result.tables["qc"] = pd.DataFrame({"rsd": rsd, "kept": is_kept}).rename_axis("variable")
    result.summary["qc"] = {
        "n_samples": len(values),
        "max_rsd": max_rsd,
        "median_rsd": rsd.median(),
    }
    blocks = {**dataset.blocks, "X": dataset.X.reindex(columns=kept)}
    result.dataset = replace(dataset, blocks=blocks, qc=values[kept])
    if max_rsd is None:
        return
    removed = dataset.X.columns[~is_kept]
    result.preparation.append(
        f"We removed {format_count(len(removed), 'variable')} whose relative standard deviation in "
        f"{len(values):,} pooled QC samples, which were not fitted, exceeded {max_rsd:g}% or had "
        f"fewer than {MIN_QC_COUNT} values."
    )
    if len(removed):
        subject = f"Columns left out, with an RSD above {max_rsd:g}% or too few values in the QCs"
        dataset.log.add_entry("high_rsd_columns", subject, removed)
        inputs.restrict_parameters(result.model, "X", dataset.X.columns, kept)
        inputs.log_size(result.dataset)


def _is_filtered(max_rsd: object, qc_count: int) -> bool:
    if max_rsd is None:
        return False
    if isinstance(max_rsd, bool) or not isinstance(max_rsd, Real) or not 0 < float(max_rsd) < 1e6:
        raise InputError(_MAX_RSD, f" must be a positive percentage, such as 30, not {max_rsd!r}.")
    if qc_count < MIN_QC_COUNT:
        raise InputError(_MAX_RSD, f" needs at least {MIN_QC_COUNT} QC samples, not {qc_count}.")
    return True
