"""One self-contained HTML page with the results of an analysis and their validation."""

from crossblock.reporting.content import ReportContent
from crossblock.reporting.page import render_page, report

__all__ = ["ReportContent", "render_page", "report"]
