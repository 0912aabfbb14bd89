"""The conclusion that a cross-validation and a permutation test support."""

from dataclasses import dataclass

from crossblock.errors import InputError, format_labels
from crossblock.models.covariates.coding import describe_adjustment
from crossblock.validation.permutation import SIGNIFICANCE_LEVEL, PermutationTest
from crossblock.validation.results import CrossValidation

__all__ = ["SIGNIFICANCE_LEVEL", "Verdict", "verdict"]


@dataclass(frozen=True)
class Verdict:
    """`beats_chance` is None if the evidence is inconclusive. Report variables if True."""

    beats_chance: bool | None
    headline: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n".join([self.headline, *self.details])


def verdict(cv: CrossValidation | None, test: PermutationTest | None) -> Verdict:
    """Assess a model by its cross-validation and its permutation test, at the 5% level.

    Examples
    --------
    >>> import crossblock as cb
    >>> data = cb.PLSDA(), *cb.datasets.load_wine()
    >>> verdict(cb.cross_validate(*data), cb.permutation_test(*data)).headline
    'Held-out balanced error 0.02 (chance 0.67), 95% CI 0.00 to 0.08, p = 0.001.'
    """
    names = [part.covariates for part in (cv, test) if part is not None]
    if len(set(map(frozenset, names))) > 1:
        raise InputError(
            "cv and test were not adjusted for the same covariates. Pass them to both."
        )
    beats_chance, headline, details = _assess_evidence(cv, test)
    adjustment = describe_adjustment(names[0] if names else ())
    return Verdict(beats_chance, headline, (*adjustment, *details))


def _assess_evidence(
    cv: CrossValidation | None, test: PermutationTest | None
) -> tuple[bool | None, str, list[str]]:
    """Return the fields of the `Verdict`."""
    score_text, beats_baseline, details = ("", True, []) if cv is None else cv._summarize_evidence()
    if test is None:
        if not beats_baseline:
            return False, f"No better than chance: {score_text}.", details
        headline = f"{_capitalize_first(score_text)}; not tested against chance."
        return None, headline if score_text else "Not validated.", details
    is_significant = test.pvalue <= SIGNIFICANCE_LEVEL
    if test.components is not None and is_significant:
        score_lines = [f"{_capitalize_first(score_text)}."] if score_text else []
        details = [_describe_components(test), *score_lines, *details]
    if test.components is not None or not score_text:
        score_text, beats_baseline = f"{test.statistic_name} {test.statistic:.3g}", True
    details += test.describe_outliers()
    evidence = f"{score_text}, p = {test.pvalue:.3g}."
    if beats_baseline and is_significant:
        return True, _capitalize_first(evidence), details
    if test.pvalue_without_outliers <= SIGNIFICANCE_LEVEL:
        details.append(
            "The outliers may hide a real effect: correct them or leave them out, and run again."
        )
        return None, f"Inconclusive because of gross outliers: {score_text}.", details
    if is_significant:
        details.append(
            f"Permuted targets score lower still (p = {test.pvalue:.3g}), but a finding needs a "
            "model that predicts better than guessing."
        )
        return False, f"No better than chance: {score_text}.", details
    if test.pvalue_with_outliers <= SIGNIFICANCE_LEVEL:
        outlier_text = f"{format_labels(test.outliers)}: p = {test.pvalue:.3g}."
        return False, f"No better than chance without the outlying {outlier_text}", details
    if beats_baseline and test.smallest_pvalue > SIGNIFICANCE_LEVEL:
        details.append(f"The smallest p that this test could give is {test.smallest_pvalue:.2g}.")
        return None, f"Too few permutations to tell: {evidence}", details
    return False, f"No better than chance: {evidence}", details


def _describe_components(test: PermutationTest) -> str:
    assert test.components is not None
    pvalues = test.components["pvalue"]
    pvalue_text = ", ".join(f"{p:.3g}" for p in pvalues[:5]) + ", ..." * (len(pvalues) > 5)
    significant_count = (pvalues <= SIGNIFICANCE_LEVEL).sum()
    return f"Components beyond chance: {significant_count} of {len(pvalues)} (p = {pvalue_text})."


def _capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]
