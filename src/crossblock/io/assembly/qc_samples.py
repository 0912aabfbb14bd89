"""Finding the pooled QC samples of a file."""

import pandas as pd

from crossblock.data.dataset import ColumnRoles
from crossblock.data.selectors import NameIndex, to_list
from crossblock.errors import InputError, Parameter
from crossblock.io.assembly.conditions import match_conditions
from crossblock.io.joining import JoinedTables


def split_qc_samples(
    joined: JoinedTables, roles: ColumnRoles, samples: pd.Index
) -> tuple[pd.Index, pd.Index]:
    """The other `samples`, and the pooled QCs among them."""
    if not roles.qc:
        return samples, samples[:0]
    is_qc = samples.isin(_find_qc_samples(joined, roles, joined.main.ids))
    # Batch=1 selects among the QCs too, but Matrix=serum may not describe any of them.
    is_selected = match_conditions(joined, "where", roles.where)[samples].to_numpy()
    is_qc &= is_selected | ~(is_qc & is_selected).any()
    return joined.drop_samples(samples, is_qc, "qc_samples", "as pooled QCs"), samples[is_qc]


def _find_qc_samples(joined: JoinedTables, roles: ColumnRoles, samples: pd.Index) -> pd.Index:
    """The `samples` that `roles.qc` selects: by COLUMN=LABEL, by their target, or by their ID."""
    is_qc = pd.Series(False, samples)
    for item in to_list(roles.qc):
        column, _, value = item.partition("=")
        if value and joined.name_index.find_index(column) is not None:
            candidates = [(joined.parse_labels(column), value)]
        else:
            targets = joined.name_index.select_names(roles.target)[:1]
            candidates = [(joined.parse_labels(name), item) for name in targets]
            candidates.append((samples.to_series(), item))
        masks = (_match_labels(labels.reindex(samples), text) for labels, text in candidates)
        if (mask := next((mask for mask in masks if mask.any()), None)) is None:
            raise InputError(
                Parameter("qc", item),
                " matches no sample. Give a class of the target, sample IDs such as 'QC*', or "
                "COLUMN=LABEL.",
            )
        is_qc |= mask
    return samples[is_qc]


def _match_labels(labels: pd.Series, selector: str) -> pd.Series:
    return labels.isin(NameIndex(labels.dropna().unique()).select_present(selector))
