"""Detection of a spectrum from the labels of its variables."""

import re

import numpy as np
import pandas as pd

from crossblock.core.arrays import Array

MIN_VARIABLE_COUNT = 30
TITLES = {"nm": "Wavelength (nm)", "cm-1": "Wavenumber (cm⁻¹)", "ppm": "Chemical shift (ppm)"}
_NUMBER_WITH_AFFIXES = re.compile(r"(\D*?)-?\d+(?:\.\d+)?(\D*(?:[-.]1\D*)?)")
_PUNCTUATION = " _.-()[]"


def find_band_breaks(positions: Array) -> Array:
    """The indices of the `positions` that follow an excluded band."""
    steps = np.abs(np.diff(positions))
    return np.flatnonzero(steps > 5 * np.median(steps)) + 1


def parse_spectral_axis(labels: pd.Index) -> tuple[Array, str] | None:
    """The positions and an axis title, if `labels` are evenly spaced numbers such as "900 nm".

    Variables that are only numbered, from 0 or 1, are not a spectrum.
    """
    match = len(labels) >= MIN_VARIABLE_COUNT and _NUMBER_WITH_AFFIXES.fullmatch(str(labels[0]))
    if not match:
        return None
    prefix, suffix = match.groups()
    # The first 1,000 labels exclude most tables, which avoids parsing all of them.
    for subset in (labels[:1000], labels):
        numbers = subset.astype(str).str.removeprefix(prefix).str.removesuffix(suffix)
        positions = pd.to_numeric(numbers, errors="coerce").to_numpy(float)
        steps = np.diff(positions) * np.sign(positions[-1] - positions[0])
        if not (steps > 0).all() or np.isclose(steps[1:], steps[:-1], rtol=0.25).mean() < 0.9:
            return None
        is_consecutive = np.median(steps) == 1 and not suffix
        if is_consecutive and (positions.min() < 100 or prefix not in ("", "X")):
            return None
    # R rewrites "900 nm" as "X900.nm", and "4000 cm-1" as "X4000.cm.1".
    unit = suffix.strip(_PUNCTUATION).replace(".1", "-1") or prefix.strip(_PUNCTUATION + "X")
    return positions, TITLES.get(unit, f"Position ({unit})" if unit else "Position")
