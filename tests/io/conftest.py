from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture
def clean(inputs):
    """The source table of every example, as pandas reads it with explicit options."""
    options = {"dtype": {"id": str}, "keep_default_na": False, "index_col": "id"}
    return pd.read_csv(inputs / "clean.csv", **options)


@pytest.fixture
def write_file(tmp_path):
    """Write text, bytes or a DataFrame to a file, and return its path."""

    def write_file(content, name="data.csv", **options):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame | pd.Series):
            content.to_csv(path, **options)
        else:
            path.write_bytes(content.encode(**options) if isinstance(content, str) else content)
        return path

    return write_file
