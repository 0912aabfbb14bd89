"""Rewriting the JSON of format 1, which named Python classes, as format 2."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from crossblock.core.arrays import Array
from crossblock.models.storage.values import JSON


@dataclass(frozen=True)
class RecordMigration:
    """How one format-1 record becomes a format-2 record. The attributes apply in this order.

    Attributes
    ----------
    tag : the record's `type_tag` in format 2.
    renamed_fields : the format-2 name of each format-1 field that has changed.
    defaults : the JSON value, by format-2 name, of each field that a format-1 file may lack.
    reshape_fields : adds, drops or nests fields. Nested records are already in format 2. It
        also receives the file's arrays, and may append to them.
    """

    tag: str
    renamed_fields: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, JSON] = field(default_factory=dict)
    reshape_fields: Callable[[dict[str, Any], list[Array]], dict[str, Any]] = lambda fields, _: (
        fields
    )


def _convert_to_steps(fields: dict[str, Any], arrays: list[Array]) -> dict[str, Any]:
    """Format 1 held the names of the row transforms, and the fill values that precede them."""
    options, steps, states = fields["preprocessing"]["preprocessing"], [], list[Any]()
    fill = None if fields["raw_fill"] is None else arrays[fields["raw_fill"]["array"]]
    # Fill values of NaN left the missing values to the centring within subjects.
    if fill is not None and not np.isnan(fill).all():
        is_observed = (
            np.ones(len(fill), bool) if fields["seen"] is None else arrays[fields["seen"]["array"]]
        )
        arrays += [fill[None], is_observed[None]]
        # The method matters only when the step is fitted.
        steps.append({"imputation": {"method": "mean", "masks_unobserved": False}})
        states.append(
            {
                "fill-values": {
                    "values": {"array": len(arrays) - 2},
                    "is_observed": {"array": len(arrays) - 1},
                }
            }
        )
    for text in options["steps"]["tuple"]:
        name, *arguments = text.split(":")
        window, degree, derivative = [*map(int, arguments), 0, 0, 0][:3]
        settings = {
            "window": window,
            "degree": degree,
            "derivative": derivative,
            "band_starts": options["band_starts"],
        }
        steps.append(
            {"savitzky-golay-filter": settings}
            if arguments
            else {"row-normalization": {"name": name}}
        )
        states.append(None)
    return {
        "transform": fields["transform"],
        "steps": {"tuple": steps},
        "states": {"tuple": states},
    }


def _add_subject_centring(fields: dict[str, Any], arrays: list[Array]) -> dict[str, Any]:
    if fields["within_subject"]:
        preprocessing = fields["preprocessing"]["fitted-preprocessing"]
        preprocessing["steps"]["tuple"].append({"subject-centring": {}})
        preprocessing["states"]["tuple"].append(None)
    return fields


ESTIMATOR_TAGS = {
    "PLSDA": "pls-da",
    "PLSRegression": "pls-regression",
    "SparsePLSDA": "sparse-pls-da",
    "SparsePLSRegression": "sparse-pls-regression",
    "OPLSDA": "opls-da",
    "OPLSRegression": "opls-regression",
    "PLSC": "pls-correlation",
    "PLSCA": "pls-correspondence",
}

# The keys are the class names in format-1 files. They must not follow a renamed class.
RECORD_MIGRATIONS = {
    "Classes": RecordMigration("categorical-response"),
    "Coding": RecordMigration("coding"),
    "Columns": RecordMigration("column-transform"),
    "Components": RecordMigration("components", {"columns": "transform"}),
    "Decomposition": RecordMigration("decomposition"),
    "DescriptiveFit": RecordMigration(
        "descriptive-fit", {"readers": "encoders", "named": "has_names"}
    ),
    "Factors": RecordMigration("factors", {"columns": "transform"}),
    "Genotypes": RecordMigration("genotype-coding"),
    "Intake": RecordMigration(
        "fitted-preprocessing", {"columns": "transform"}, {"seen": None}, _convert_to_steps
    ),
    "Limits": RecordMigration("outlier-limits"),
    "Linear": RecordMigration("affine-map"),
    "Measurements": RecordMigration("measurement-encoder", {"intake": "preprocessing"}),
    "Numbers": RecordMigration("numeric-response"),
    "PredictiveFit": RecordMigration(
        "predictive-fit",
        {
            "intake": "preprocessing",
            "components_asked": "requested_component_count",
            "recipe": "hyperparameters",
        },
        reshape_fields=_add_subject_centring,
    ),
    "Preprocessing": RecordMigration("preprocessing"),
    "Recipe": RecordMigration(
        "hyperparameters",
        {"fewest": "min_components", "selection": "sparsity"},
        defaults={"imputations": {"tuple": []}},
    ),
    "Samples": RecordMigration("sample-index"),
    "Selection": RecordMigration("sparsity-constraint"),
    "Target": RecordMigration("target"),
}


def migrate_content(
    content: dict[str, Any], arrays: list[Array], format_version: int
) -> dict[str, Any]:
    """Return the content of `model.json` in the current format."""
    if format_version > 1:
        return content
    return content | {
        "model": ESTIMATOR_TAGS[content["model"]],
        "record": _migrate_value(content["record"], arrays),
    }


def _migrate_value(value: JSON, arrays: list[Array]) -> JSON:
    if isinstance(value, list):
        return [_migrate_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((name, payload),) = value.items()
    if not isinstance(payload, dict):  # only a record has named fields
        return {name: _migrate_value(payload, arrays)}
    migration = RECORD_MIGRATIONS[name]
    fields = {
        migration.renamed_fields.get(key, key): _migrate_value(item, arrays)
        for key, item in payload.items()
    }
    return {migration.tag: migration.reshape_fields({**migration.defaults, **fields}, arrays)}
