"""Aliases for the inputs that public functions accept."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
lazy from narwhals.typing import IntoDataFrame, IntoSeries

from crossblock.data.table import Table

# One value per sample: a sequence, or a NumPy, pandas, Polars or Dask column.
type ColumnLike = ArrayLike | pd.Series | pd.Categorical | IntoSeries
# One row per sample. A column is a table of one variable.
type TableLike = ColumnLike | pd.DataFrame | IntoDataFrame | sparse.sparray | Table
type RandomStateLike = int | np.random.Generator | np.random.RandomState | None
