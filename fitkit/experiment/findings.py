"""All that is amiss with a fit, as one list for the terminal, the page and the workbook."""

from collections.abc import Mapping
from typing import Any, NamedTuple

WARNING = "warning"
"""The kind of a fit's own warnings, which come without being asked for."""
_WORST_FIRST = (
    "flat",
    WARNING,
    "pattern",
    "barely_determined",
    "outside_range",
    "outliers",
    "chi_square",
    "correlation",
    "uneven_scatter",
)
"""The curve means nothing; it is in doubt; single points are; only its errors are. Other kinds come last."""
_IN_WARNINGS = {
    "pattern": " a pattern ",
    "barely_determined": "barely determine",
    "correlation": "(lag-1 correlation",
}
"""The words by which a solver's or a model's warning has already made a finding of this kind."""


class Remark(NamedTuple):
    kind: str
    text: str
    advice: str
    """The end of `text`. All of a warning counts as that."""

    @property
    def rank(self) -> int:
        return (*_WORST_FIRST, self.kind).index(self.kind)


def findings_of(record: Mapping[str, Any]) -> list[Remark]:
    """The warnings and the diagnostics of a fit's record, worst first, and each once."""
    warnings = record["warnings"]
    found = [Remark(WARNING, text, text) for text in warnings] + [
        Remark(one["kind"], f"{one['message']} {one['advice']}".rstrip(), one["advice"])
        for one in record.get("diagnostics") or ()
        if not any(_IN_WARNINGS.get(one["kind"], one["message"]) in text for text in warnings)
    ]
    return sorted(found, key=lambda one: one.rank)
