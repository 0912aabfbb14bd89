"""Results of R packages, stored one case to a JSON file, and how to compare with them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

SYNTHETIC = Path(__file__).parent / "reference"


class Case:
    def __init__(self, path):
        self.path, self.name = path, path.stem
        stored = json.loads(path.read_text())
        self.params, self.files, self.expected = (
            stored[k] for k in ("params", "inputs", "expected")
        )
        self.signs = None

    def __contains__(self, name):
        return name in self.expected

    def input(self, name, otherwise=None):
        if name not in self.files:
            return None if otherwise is None else self.input(otherwise)
        table = pd.read_csv(self.path.parent / self.files[name], dtype={"id": str}, index_col="id")
        table = table[self.params.get("columns", {}).get(name, table.columns)]
        return table.iloc[:, 0] if name.startswith(("y", "subject")) else table

    def table(self, name):
        stored = self.expected[name]
        return pd.DataFrame(stored["values"], stored["index"], stored["columns"])

    def align(self, name, actual):
        """Find each component's one free sign."""
        reference_values = self.table(name)
        self.signs = np.sign(
            (reference_values.to_numpy() * _align_by_label(actual, reference_values)).sum(axis=0)
        )

    def check(self, name, actual, *, signed=False, reference_values=None):
        reference_values = self.table(name) if reference_values is None else reference_values
        values = _align_by_label(actual, reference_values)
        if signed:
            values = values * self.signs
        tolerance = 1e-9 * max(1, np.abs(reference_values.to_numpy()).max())
        np.testing.assert_allclose(values, reference_values, rtol=0, atol=tolerance, err_msg=name)


def _align_by_label(actual, reference_values):
    """Tables are compared by row label, and arrays by position."""
    if isinstance(actual, pd.Series | pd.DataFrame) and not isinstance(actual.index, pd.RangeIndex):
        actual = actual.rename(index=str).loc[reference_values.index]
    values = np.asarray(actual)
    return values[:, None] if values.ndim == 1 else values


def load_cases(config, accept):
    """The stored cases whose parameters `accept` accepts; public ones too if they were named."""
    public = config.getoption("--public-reference")
    paths = [*SYNTHETIC.glob("*/*.json"), *(Path(public).glob("*.json") if public else [])]
    return [case for case in map(Case, sorted(paths)) if accept(case.params)]
