"""A file of the user's own permutations."""

from pathlib import Path

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array
from crossblock.io.files import translate_errors

_REMEDY = (
    "The file needs a line of row numbers for each permutation, without a header or row names."
)


def read_permutations(path: Path) -> Array:
    """Row indices from 0. The file, text or NumPy's, may count from 0 or, as R does, from 1."""
    subject, errors = f"Cannot read permutations from {path}", (OSError, ValueError, EOFError)
    with translate_errors(errors, subject, _REMEDY):
        if path.suffix.lower() == ".npy":
            values = np.load(path).astype(float)
        else:
            lines = pd.read_csv(path, sep=r"[,;\s]+", header=None, dtype=float, engine="python")
            values = lines.to_numpy()
    return values - (values.size > 0 and values.min() == 1)
