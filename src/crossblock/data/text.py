"""The forms in which names and labels are compared."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_DECIMAL = re.compile(r"-?\d+[.,]\d+")
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e[-+]\d\d?")
# One or more loci, each with two alleles of one gene: Aa, AaBb, A1a1, Wx/wx.
_GENOTYPE = re.compile(r"(([a-z]\d?)\2[ ;,/_-]?|(\w+)[/|]\3[ ;,]*)+")


def normalize_text(text: str) -> str:
    """Strip outer whitespace, and normalize Unicode to NFC."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    return text.strip()


def casefold_text(text: object) -> str:
    """`text` casefolded and stripped, in Unicode NFKC."""
    return unicodedata.normalize("NFKC", str(text)).strip().casefold()


def get_name_key(name: object) -> str:
    """The form in which column names are compared. Programs differ in how they write wavelengths.

    >>> [get_name_key(name) for name in (" Urea", 900.0, "900,50", "9.00E+02")]
    ['urea', '900', '900.5', '900']
    """
    key = casefold_text(name)
    if key[:1].isalpha() or key[-1:].isalpha():
        return key
    key = repr(float(key)) if _SCIENTIFIC.fullmatch(key) else key
    return key.replace(",", ".").rstrip("0").rstrip(".") if _DECIMAL.fullmatch(key) else key


def get_label_key(label: str) -> str:
    """The form in which labels are compared: case counts only in genotypes such as AaBb.

    >>> [get_label_key(label) for label in ("Control", "WT", "Aa", "AaBB")]
    ['control', 'wt', 'Aa', 'AaBB']
    """
    key = casefold_text(label)
    return label if len(key) <= 24 and _GENOTYPE.fullmatch(key) else key


def find_respellings(labels: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """Map each label that needs it to its `known` spelling, or else to its commonest.

    >>> find_respellings(["Control", "control", "control", "TREATED"], known=["treated"])
    {'Control': 'control', 'TREATED': 'treated'}
    """
    counts, known_labels = Counter(labels), list(known)
    canonical: dict[str, str] = {}
    for label in [*known_labels, *(label for label, _ in counts.most_common())]:
        canonical.setdefault(get_label_key(label), label)
    spellings = {
        label: canonical[get_label_key(label)] for label in counts if label not in known_labels
    }
    return {label: spelling for label, spelling in spellings.items() if label != spelling}
