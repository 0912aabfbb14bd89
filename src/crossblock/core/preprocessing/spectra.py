"""Steps for rows whose columns are ordered: smoothing, scatter and baseline correction."""

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import ClassVar, NamedTuple, Self

import numpy as np
lazy from pybaselines import Baseline
lazy from scipy.signal import savgol_filter

from crossblock.core.arrays import Array, apply_mask, invert_nonzero, sum_weights, vecdot
from crossblock.core.backend import get_namespace, to_host
from crossblock.core.design_matrix import DesignMatrix
from crossblock.core.preprocessing.rows import find_kept_columns, locate_band_starts, map_rows
from crossblock.core.preprocessing.step import PreprocessingStep, StatelessStep, StepRequest
from crossblock.core.sources import FULL_SLICE
from crossblock.errors import InputError

MAX_SCATTER_DEGREE = 10
# What is left of a vector after a projection is rounding, below this share of its norm.
MIN_RESIDUAL_SHARE = 1e-12
DEFAULT_SMOOTHNESS, BASELINE_ASYMMETRY, MIN_BASELINE_SIZE = 1e6, 0.01, 3


@dataclass(frozen=True)
class SavitzkyGolayFilter(StatelessStep):
    """Smooths, or differentiates, each band of adjacent columns. `band_starts` are indices."""

    type_tag: ClassVar[str] = "savitzky-golay-filter"

    window: int
    degree: int
    derivative: int
    band_starts: tuple[int, ...]

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        window, degree, derivative = (*map(int, request.arguments), 0)[:3]
        request.require_condition(
            all(value.is_integer() for value in request.arguments)
            and window % 2 == 1
            and 0 <= derivative <= degree < window,
            "an odd window, a degree below the window, and a derivative no higher than the "
            "degree, as in 'savgol:15:2:1'",
        )
        return cls(window, degree, derivative, request.band_starts)

    def transform_matrix(self, X: DesignMatrix, state: None) -> DesignMatrix:
        starts = locate_band_starts(X, self.band_starts)
        if (size := _get_min_band_size(X, starts)) < self.window:
            raise InputError(
                f"Preprocessing step 'savgol' has a window of {self.window}, but the shortest run "
                f"of adjacent variables has {size}. Use a smaller window, or leave that run out."
            )
        return map_rows(X, partial(self._filter_rows, starts))

    def describe_method(self) -> str:
        settings = f"window {self.window}, degree {self.degree}"
        if self.derivative:
            settings += f", derivative {self.derivative}"
        return f"We applied a Savitzky-Golay filter ({settings}; Savitzky and Golay 1964)."

    def _filter_rows(self, starts: Array, rows: Array) -> Array:
        bands = np.split(rows, starts, axis=1)
        return np.hstack(
            [savgol_filter(band, self.window, self.degree, self.derivative) for band in bands]
        )


class ScatterModel(NamedTuple):
    """The regression of a row on a reference and on polynomials. It may have batch axes.

    Attributes
    ----------
    rows : (1 + r, p) the row that gives the slope, and then r orthonormal polynomials.
    reference_terms : (r, 1) the coefficients of the reference on those.
    """

    rows: Array
    reference_terms: Array

    @classmethod
    def from_reference(cls, reference: Array, degree: int, kept: Array | slice) -> Self:
        """The model for the `kept` columns of `reference` (p,). The others get zeros."""
        rows, reference = np.zeros((degree + 2, len(reference))), reference[kept]
        positions = np.linspace(-1, 1, len(reference))
        basis = np.linalg.qr(np.polynomial.legendre.legvander(positions, degree)).Q.T
        residual = reference - basis @ reference @ basis
        if np.linalg.norm(residual) <= MIN_RESIDUAL_SHARE * np.linalg.norm(reference):
            raise InputError(
                "Scatter correction needs a mean spectrum with peaks, but that of the training "
                f"samples is a polynomial of degree {degree}. Use uncentred spectra, with "
                f"more than {degree + 2} variables."
            )
        rows[:, kept] = np.vstack([residual / (residual @ residual), basis])
        return cls(rows, basis @ reference[:, None])

    def compute_terms(self, products: Array) -> tuple[Array, Array]:
        """From the (1 + r, n) `products` of `rows` with X: the (1, n) factor of each row of X, and
        the (r, n) coefficients of the polynomials that are then subtracted.
        """
        xp, slopes, terms = get_namespace(products), products[..., :1, :], products[..., 1:, :]
        # A row that is a polynomial, such as a blank, has a slope of rounding errors: it becomes 0.
        norms = xp.sqrt(vecdot(self.rows, self.rows))[..., :1, None]
        noise = MIN_RESIDUAL_SHARE * xp.max(xp.abs(terms), axis=-2, keepdims=True) * norms
        scales = invert_nonzero(apply_mask(slopes, xp.abs(slopes) > noise))
        return scales, (terms - slopes * self.reference_terms) * scales

    def correct_rows(self, rows: Array) -> Array:
        scales, terms = self.compute_terms(self.rows @ rows.T)
        return rows * scales.T - np.dot(terms.T, self.rows[1:])


@dataclass(frozen=True)
class ScatterCorrection(PreprocessingStep[Array]):
    """EMSC: a row x = b * reference + polynomial + residual becomes (x - polynomial) / b.

    MSC has `degree` 0. The state is the reference: the training means of the kept columns.
    """

    type_tag: ClassVar[str] = "scatter-correction"

    degree: int = 0

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        (degree,) = request.arguments or (0.0,)
        request.require_condition(
            degree.is_integer() and 0 <= degree <= MAX_SCATTER_DEGREE,
            f"a degree from 0 to {MAX_SCATTER_DEGREE}, as in 'emsc:2'",
        )
        request.require_condition(
            request.column_count > degree + 2,
            f"more than {degree + 2:g} variables; X has {request.column_count}",
        )
        return cls(int(degree))

    def fit_state(self, X: DesignMatrix, W: Array) -> Array:
        W = X.backend.convert_array(W)
        means = to_host(X.origin + X.compute_moments(W).sums / sum_weights(W))
        return means[0, find_kept_columns(X)]

    def transform_matrix(self, X: DesignMatrix, state: Array) -> DesignMatrix:
        model = ScatterModel.from_reference(to_host(state), self.degree, FULL_SLICE)
        return map_rows(X, model.correct_rows)

    def describe_method(self) -> str:
        method = "multiplicative scatter correction (Geladi et al. 1985)"
        if self.degree:
            method = (
                f"extended multiplicative signal correction (degree {self.degree}; Martens and "
                "Stark 1991)"
            )
        return f"We applied {method}, with the training mean as the reference."


@dataclass(frozen=True)
class BaselineCorrection(StatelessStep):
    """Subtracts an asymmetric least squares baseline from each band of each row."""

    type_tag: ClassVar[str] = "baseline-correction"

    smoothness: float
    band_starts: tuple[int, ...]

    @classmethod
    def from_request(cls, request: StepRequest) -> Self:
        (smoothness,) = request.arguments or (DEFAULT_SMOOTHNESS,)
        request.require_condition(
            0 < smoothness <= 1e12, "a smoothness in (0, 1e12], as in 'baseline:1e6'"
        )
        return cls(smoothness, request.band_starts)

    def transform_matrix(self, X: DesignMatrix, state: None) -> DesignMatrix:
        if find_spec("pybaselines") is None:
            raise InputError(
                "Preprocessing step 'baseline' needs the package pybaselines: "
                "pip install pybaselines"
            )
        starts = locate_band_starts(X, self.band_starts)
        if (size := _get_min_band_size(X, starts)) < MIN_BASELINE_SIZE:
            raise InputError(
                f"Preprocessing step 'baseline' needs runs of at least {MIN_BASELINE_SIZE} "
                f"adjacent variables, but the shortest has {size}. Leave that run out."
            )
        return map_rows(X, partial(self._subtract_baselines, starts))

    def describe_method(self) -> str:
        return (
            f"An asymmetric least squares baseline (smoothness {self.smoothness:g}, asymmetry "
            f"{BASELINE_ASYMMETRY}; Eilers and Boelens 2005) was subtracted from each sample."
        )

    def _subtract_baselines(self, starts: Array, rows: Array) -> Array:
        corrected = rows.copy()
        for band in np.split(corrected, starts, axis=1):
            fitter = Baseline()
            for row in band:
                row -= fitter.asls(row, self.smoothness, BASELINE_ASYMMETRY)[0]
        return corrected


def _get_min_band_size(X: DesignMatrix, starts: Array) -> int:
    return int(np.diff([0, *starts, len(np.arange(X.shape[1])[find_kept_columns(X)])]).min())
