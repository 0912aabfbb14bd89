"""Running moments of bootstrap draws, whose components are first matched to the original's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from crossblock.core.arrays import (
    CACHE_SIZE,
    Array,
    invert_nonzero,
    invert_root,
    normalize_rows,
    split_batches,
    sum_column_squares,
    take_indices,
    vecdot,
)
from crossblock.core.backend import cast_like, get_backend, get_namespace, to_host
from crossblock.core.tolerances import compute_centred_squares


@dataclass(frozen=True)
class Estimates:
    """Named quantities of F fits.

    `model_level` holds those of the whole model. Each of `families` holds arrays (F, H, ...) that
    share their components; its first array identifies them.
    """

    model_level: Mapping[str, Array] = field(default_factory=dict)
    families: tuple[Mapping[str, Array], ...] = ()

    @property
    def quantities(self) -> dict[str, Array]:
        parts = self.model_level, *self.families
        return {name: values for part in parts for name, values in part.items()}


@dataclass
class BootstrapMoments:
    """Sums of the draws' differences from the original, and of their squares."""

    count: int
    sums: dict[str, Array]
    squares: dict[str, Array]

    @classmethod
    def from_draws(cls, draws: Estimates, original: Estimates) -> BootstrapMoments:
        F = next(iter(draws.quantities.values())).shape[0]
        moments = cls(F, {}, {})
        for name, values in draws.model_level.items():
            moments._sum_differences(
                name, values, original.model_level[name], Matching.keep_order(F)
            )
        for family, reference in zip(draws.families, original.families, strict=True):
            first = next(iter(family))
            matching = Matching.from_vectors(family[first], reference[first][0, ...])
            for name, values in family.items():
                moments._sum_differences(name, values, reference[name], matching)
        return moments

    def _sum_differences(
        self, name: str, values: Array, original: Array, matching: Matching
    ) -> None:
        """In blocks of columns, so that every operation finds its operand in the cache."""
        backend, (F, H) = get_backend(values), matching.indices.shape
        xp, shape = backend.namespace, original.shape[1:]
        if values.dtype != xp.float64 and not _has_float32_squares(original):
            values = xp.astype(values, xp.float64)
        original = xp.reshape(cast_like(original, values), (H, -1))
        values = xp.reshape(values, (F, -1, original.shape[1]))
        ones, sums, squares = xp.ones(F, dtype=values.dtype, device=values.device), [], []
        for columns in split_batches(
            original.shape[1], F * H, 4 * CACHE_SIZE, backend.size_factor**2
        ):
            differences = matching.align_draws(values[..., columns])
            differences -= original[:, columns]
            differences = xp.reshape(differences, (F, -1))
            sums.append(xp.reshape(ones @ differences, (H, -1)))
            squares.append(xp.reshape(sum_column_squares(differences), (H, -1)))
        self.sums[name], self.squares[name] = (
            xp.reshape(xp.astype(xp.concat(parts, axis=1), xp.float64), shape)
            for parts in (sums, squares)
        )

    def add_moments(self, other: BootstrapMoments) -> BootstrapMoments:
        self.count += other.count
        for name in self.sums:
            self.sums[name] += other.sums[name]
            self.squares[name] += other.squares[name]
        return self

    def compute_standard_error(self, name: str) -> Array:
        squares = compute_centred_squares(self.sums[name], self.squares[name], self.count)
        return np.sqrt(squares / (self.count - 1))

    def compute_inflation(self, name: str, original: Array) -> Array:
        """The factor for the standard errors of each vector (a row of `original`).

        A draw holds the sample's noise and its own, so as a vector of bounded length it is a shrunk
        copy of the original, and varies too little. With c the draws' mean projection on the
        original, 1 / c undoes the shrinkage; in simulations it takes 1 / c^2 to hold the level.
        """
        bias = np.vecdot(self.sums[name] / self.count, original)
        c = 1 + bias * invert_nonzero(np.vecdot(original, original))
        return np.clip(c, 0.5, 1)[..., None] ** -2


@dataclass(frozen=True)
class Matching:
    """(F, H) for each draw, the components that match the original's, and their signs.

    Components are never rotated: that would make noise look stable.
    """

    indices: Array
    signs: Array

    @classmethod
    def keep_order(cls, draw_count: int) -> Matching:
        return cls(np.zeros((draw_count, 1), int), np.ones((draw_count, 1)))

    @classmethod
    def from_vectors(cls, vectors: Array, reference: Array) -> Matching:
        """The matching of `vectors` (F, H, p) to the `reference` (H, p), by their cosines."""
        (F, fitted_count, _), H = vectors.shape, reference.shape[0]
        xp, unit_reference = get_namespace(vectors), cast_like(normalize_rows(reference), vectors)
        products = xp.reshape(vectors, (F * fitted_count, -1)) @ unit_reference.T
        products = xp.reshape(products, (F, fitted_count, H))
        # A draw of lower rank lacks some components. They count as zeros.
        cosines = np.zeros((F, H, max(H, fitted_count)))
        cosines[..., :fitted_count] = to_host(
            products.mT * invert_root(vecdot(vectors, vectors))[:, None, :]
        )
        order = np.array(
            [linear_sum_assignment(np.abs(draw), maximize=True)[1] for draw in cosines]
        )
        signs = np.copysign(
            order < fitted_count, cosines[np.arange(F)[:, None], np.arange(H), order]
        )
        return cls(np.minimum(order, fitted_count - 1), signs)

    def align_draws(self, values: Array) -> Array:
        """A copy of `values` (F, H, m) with the order and the signs of the original."""
        F, fitted_count, width = values.shape
        signs = cast_like(self.signs[..., None], values)
        if (
            self.indices.shape[1] == fitted_count
            and (self.indices == np.arange(fitted_count)).all()
        ):
            return values * signs
        flat = get_namespace(values).reshape(values, (-1, width))
        aligned = take_indices(flat, np.arange(F)[:, None] * fitted_count + self.indices, 0)
        aligned *= signs
        return aligned


def _has_float32_squares(values: Array) -> bool:
    """Whether float32 holds the squared differences between estimates of these magnitudes."""
    magnitudes = np.abs(to_host(values))
    return magnitudes.max(initial=0) < 1e15 and not ((magnitudes > 0) & (magnitudes < 1e-15)).any()


def align_components(family: Mapping[str, Array], reference: Array) -> dict[str, Array]:
    """The draws (F, H, m) of a family, matched by its first array to the `reference` (H, p)."""
    matching = Matching.from_vectors(next(iter(family.values())), reference)
    return {name: matching.align_draws(values) for name, values in family.items()}
