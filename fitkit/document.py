"""What is to be said, apart from where: the terminal and the page lay out the same parts.

Every string in a part is plain text. Only the two renderers make markup, so only they need to escape.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Record = Mapping[str, Any]
"""A fit in plain values: `Fit.to_dict()`, or a row of results.json."""
Tone = Literal["plain", "quiet", "good", "warning", "bad"]


@dataclass
class Paragraph:
    text: str
    tone: Tone = "plain"
    lead: str = ""
    """Words that stand out before the text, such as 'Warning'."""


@dataclass
class Code:
    """Lines whose indentation matters."""

    text: str


@dataclass
class Facts:
    pairs: Sequence[tuple[str, str]]
    listed: bool = False
    """One to a line, rather than run together."""


@dataclass
class Column:
    title: str
    is_text: bool = False
    """Text is set left and may wrap. Numbers are set right and never do."""
    is_optional: bool = False
    """Left out where the width is short."""
    is_attached: bool = False
    """Stays beside the column before it, where a wide table goes on beneath itself."""


@dataclass
class Row:
    cells: Sequence[str]
    tone: Tone = "plain"


@dataclass
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]

    def filled(self) -> "Table":
        """Without the columns that are empty in every row."""
        kept = [index for index in range(len(self.columns)) if any(row.cells[index] for row in self.rows)]
        rows = [Row([row.cells[index] for index in kept], row.tone) for row in self.rows]
        return Table([self.columns[index] for index in kept], rows)


@dataclass
class Picture:
    png: bytes
    """Shown at half its size, so that it is sharp on a dense screen."""
    description: str


@dataclass
class Section:
    title: str
    parts: "list[Part]" = field(default_factory=list)
    note: str = ""
    """Quiet words beside the title."""
    folded: bool = False
    """On a page, closed until it is clicked."""


Part = Paragraph | Code | Facts | Table | Picture | Section
