"""The methods paragraph, generated from the model and its validation results."""

import tomllib
from importlib import resources

from crossblock.reporting.content import ReportContent
from crossblock.reporting.methods.model import describe_fit
from crossblock.reporting.methods.validation import describe_validation

REFERENCES = tomllib.loads(resources.read_text("crossblock.reporting", "references.toml"))


def describe_methods(content: ReportContent) -> tuple[str, list[str]]:
    """The paragraph, and the references that it cites."""
    paragraph = " ".join(filter(None, [*describe_fit(content), *describe_validation(content)]))
    return paragraph, [entry for key, entry in REFERENCES.items() if key in paragraph]
