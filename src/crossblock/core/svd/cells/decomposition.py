"""The SVD of the blocks' stacked cross-products, or their projections on given contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from crossblock.core.arrays import Array, compute_leading_signs, invert_nonzero, vecdot, vecmat
from crossblock.core.backend import cast_like, get_namespace
from crossblock.core.column_transform import ColumnTransform
from crossblock.core.preprocessing.covariates import BasisTransform
from crossblock.core.svd.cells.blocks import RowBlock, merge_blocks
from crossblock.core.svd.cross_product import CrossProduct
from crossblock.core.svd.gsvd import Decomposition, Factors


@dataclass(frozen=True, kw_only=True)
class CellDecomposition(Decomposition):
    """The factors' `effects` hold those of the blocks side by side, and `basis` stacks theirs.

    Attributes
    ----------
    x_transforms, y_transforms : one for each block. Those of the factors are the first block's.
    correlations : (F, H, a) of Y's columns with the latent variables of X, within their block.
    """

    type_tag: ClassVar[str] = "cell-decomposition"

    x_transforms: tuple[ColumnTransform, ...]
    y_transforms: tuple[ColumnTransform, ...]
    correlations: Array


class BlockSVD:
    """The first H components, or all; or one for each of the unit `contrasts` (H, a).

    Only a fit (`is_fit`) has the usual signs, and `create_decomposition`.

    Attributes
    ----------
    x, y : (F, H, p) and (F, H, a) the weights.
    x_scores : if `needs_scores`, each block's unadjusted (F, H, m) latent variables.
    """

    def __init__(
        self,
        blocks: Sequence[RowBlock],
        H: int | None,
        contrasts: Array | None,
        *,
        is_fit: bool,
        needs_scores: bool,
    ) -> None:
        self.blocks, self.has_contrasts = blocks, contrasts is not None
        terms = [(block.x, block.W, block.Z * block.W[:, None, :]) for block in blocks]
        multiply = partial(
            CrossProduct,
            terms,
            1 if self.has_contrasts else H,
            blocks[0].x.unit,
            needs_inertias=is_fit,
        )
        product = multiply(is_exact=is_fit)
        self.product = product = product if product.is_accurate else multiply(is_exact=True)
        xp, scale = get_namespace(product.values), None
        if contrasts is None:
            self.singular_values, y = product.singular_values, product.leading_vectors
            x, scores = product.combine_rows(product.transitions, needs_scores=needs_scores)
            if is_fit:
                scale = compute_leading_signs(x)[..., None]
                y = y * scale
        else:
            y = xp.zeros_like(product.values[:, :1, None]) + cast_like(contrasts, product.values)
            x, scores = product.combine_rows(y, needs_scores=needs_scores)
            self.singular_values = xp.sqrt(vecdot(x, x))
            scale = invert_nonzero(self.singular_values)[..., None]
        if scale is not None:
            x, scores = x * scale, [t * scale for t in scores]
        self.x, self.y, self.x_scores = x, y, scores

    def compute_correlations(self) -> Array:
        """(F, H, a) those of Y's columns with the latent variables of X, within their block."""
        pairs = zip(self.blocks, self.x_scores, strict=True)
        parts = [block.correlate_columns(block.adjust_rows(scores)) for block, scores in pairs]
        return get_namespace(parts[0]).concat(parts, axis=-1)

    def create_decomposition(self, y_scores: Sequence[Array]) -> CellDecomposition:
        """`y_scores` are the blocks' unadjusted latent variables of Y."""
        xp, blocks, product = get_namespace(self.x), self.blocks, self.product
        values, x_transforms = self.singular_values, product.assemble_transforms()
        if self.has_contrasts:
            eigenvalues = values**2
            inertias = [vecmat(eigenvalues, weights**2) for weights in (self.x, self.y)]
        else:
            eigenvalues = product.values**2
            inertias = [product.assemble_inertias(), vecmat(eigenvalues, product.vectors**2)]
        bases = [block.basis for block in blocks if block.basis is not None]

        def create_factors(
            transform: ColumnTransform, weights: Array, inertias: Array, scores: Sequence[Array]
        ) -> Factors:
            residuals = [block.adjust_rows(t) for block, t in zip(blocks, scores, strict=True)]
            effects = [basis.compute_effects(t) for basis, t in zip(bases, scores, strict=False)]
            merged = merge_blocks(residuals, [block.rows for block in blocks])
            return Factors(
                transform,
                xp.ones_like(inertias),
                weights,
                inertias,
                merged,
                xp.ones_like(merged[:, 0, :]),
                xp.concat(effects, axis=-1) if effects else None,
            )

        parts = [(basis.transform.knots, basis.transform.mixing) for basis in bases]
        return CellDecomposition(
            values,
            eigenvalues,
            create_factors(x_transforms[0], self.x, inertias[0], self.x_scores),
            create_factors(blocks[0].y_transform, self.y, inertias[1], y_scores),
            BasisTransform(*map(np.concatenate, zip(*parts, strict=True))) if parts else None,
            x_transforms=x_transforms,
            y_transforms=tuple(block.y_transform for block in blocks),
            correlations=self.compute_correlations(),
        )
