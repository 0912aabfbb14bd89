"""Selecting one of the quantities that a file has for each sample."""

from collections.abc import Sequence

from crossblock.data.import_log import ImportLog
from crossblock.data.text import get_name_key
from crossblock.errors import InputError, Message, Parameter, format_labels
from crossblock.io.options import ReadContext

QUANTITY = Parameter("quantity")


def _match_quantity(quantities: Sequence[str], requested: str | None) -> str | None:
    """The quantity that equals `requested`, or else the only one that contains it.

    >>> [_match_quantity(["LFQ intensity", "Intensity"], q) for q in ("intensity", "lfq", "n")]
    ['Intensity', 'LFQ intensity', None]
    """
    if not requested:
        return None
    key = get_name_key(requested)
    equal = [name for name in quantities if get_name_key(name) == key]
    matches = equal or [name for name in quantities if key in get_name_key(name)]
    return matches[0] if len(matches) == 1 else None


def find_requested_quantity(quantities: Sequence[str], context: ReadContext) -> str | None:
    """The one that `options.quantity` selects, or else that a model was fitted on."""
    fitted_keys = set(map(get_name_key, context.hints.quantities))
    fitted = next((name for name in quantities if get_name_key(name) in fitted_keys), None)
    return _match_quantity(quantities, context.options.quantity) or fitted


def select_quantity(quantities: Sequence[str], file: str, context: ReadContext) -> str:
    """The requested quantity if this file has it, or else the first of `quantities`."""
    quantity = find_requested_quantity(quantities, context)
    if quantity is None and context.hints.quantities:
        raise InputError(
            f"The model is fitted on {format_labels(context.hints.quantities)}, but {file} has "
            f"only {format_labels(quantities, 20)}. Export the same quantity, ",
            Message("or accept another with ", QUANTITY, "."),
        )
    quantity = quantity or quantities[0]
    context.log.add_entry("quantity", f"Quantity read from {file}", [quantity])
    subject = Message(f"Other quantities in {file} (see ", QUANTITY, ")")
    context.log.add_entry("other_quantities", subject, (q for q in quantities if q != quantity))
    return quantity


def validate_quantity(requested: str | None, log: ImportLog) -> None:
    """Validate that at least one of the files in `log` had the `requested` quantity."""
    available = list(dict.fromkeys(log.get_names("quantity", "other_quantities")))
    if requested is None or _match_quantity(available, requested) in log.get_names("quantity"):
        return
    files = " or ".join(dict.fromkeys(file.path for file in log.files))
    raise InputError(
        Message(Parameter("quantity", requested), f" selects no single quantity of {files}. "),
        f"Choose among {format_labels(available, 20)}."
        if available
        else "Omit it, since each sample has one value for each variable.",
    )
