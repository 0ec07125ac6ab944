"""What `Model.summary` returns, and how reports and messages write numbers and lists. All text is plain."""

from fitkit.document import Code, Column, Facts, Paragraph, Part, Record, Row, Section, Table
from fitkit.errors import counted, listing, named_rows, suggest
from fitkit.report.numbers import decimals, general, plus_minus, span, to_error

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
    "counted",
    "decimals",
    "general",
    "listing",
    "named_rows",
    "plus_minus",
    "span",
    "suggest",
    "to_error",
]
