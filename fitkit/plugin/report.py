"""What `Model.summary` returns, and the ways in which a report writes numbers. All text is plain."""

from fitkit.document import Code, Column, Facts, Paragraph, Part, Record, Row, Section, Table
from fitkit.report.numbers import decimals, general, plus_minus

__all__ = [
    "Code",
    "Column",
    "Facts",
    "Paragraph",
    "Part",
    "Record",
    "Row",
    "Section",
    "Table",
    "decimals",
    "general",
    "plus_minus",
]
