"""The table of fits, which results.csv, results.xlsx and the reports each lay out in their own way."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fitkit.core.call import Call
from fitkit.experiment.findings import findings_of

MOST_NAMES = 500
"""How many quantities get columns in a spreadsheet."""
_NO_CALL = Call("")


class Quantity(NamedTuple):
    """A parameter or a derived quantity of one fit. None stands for NaN, as in JSON."""

    name: str
    value: float | None
    stderr: float | None
    adjusted_stderr: float | None
    """The error behind the interval and the p value. It is `stderr`, unless `is_adjusted`."""
    is_adjusted: bool
    interval: Sequence[float | None] | None
    """An open end is None."""
    is_fixed: bool
    words: str | None
    """What the fit's call puts in place of the number, if anything."""


class FitRow:
    """One fit, from its plain record: `Fit.to_dict()` with what inference adds, or a row of results.json."""

    __slots__ = ("call", "record", "values")

    def __init__(self, record: Mapping[str, Any]) -> None:
        self.record = record
        self.values: dict[str, float | None] = record["params"] | record["derived"]
        call = record.get("call")
        self.call = Call(call["word"], call["about"], call["instead"]) if call else _NO_CALL

    def quantities(self) -> dict[str, Quantity]:
        """The parameters, then the derived quantities. Made on demand, as a report shows few of many fits."""
        record, instead = self.record, self.call.instead
        errors, fixed = record["stderr"] | record["derived_stderr"], record["fixed"]
        adjusted = record.get("adjusted_stderr")
        # A fit at infinity brings its own intervals, at 95%.
        own = record["details"].get("limits", {}) if record.get("level", 0.95) == 0.95 else {}
        intervals = own | (record.get("intervals") or {})
        return {
            name: Quantity(
                name,
                value,
                errors.get(name),
                (adjusted or errors).get(name),
                bool(adjusted),
                intervals.get(name),
                name in fixed,
                instead.get(name),
            )
            for name, value in self.values.items()
        }

    @property
    def flags(self) -> list[str]:
        """A word for each reason to doubt the fit: its status or a warning, then each kind of diagnostic."""
        status, diagnostics = self.record["status"], self.record.get("diagnostics") or ()
        first = [status] if status != "converged" else ["warning"] * bool(self.record["warnings"])
        return first + list(dict.fromkeys(finding["kind"] for finding in diagnostics))

    @property
    def notes(self) -> str:
        """The flags in full."""
        reason = [self.record["reason"]] * (not self.record["warnings"])
        return " ".join(filter(None, [*reason, *(one.text for one in findings_of(self.record))]))


class FitTable:
    def __init__(self, records: Iterable[Mapping[str, Any]]) -> None:
        self.rows = rows = list(map(FitRow, records))
        self.names = list(dict.fromkeys(name for row in rows for name in row.values))
        """Of the quantities that any fit has."""
        self.judged = list(dict.fromkeys(name for row in rows for name in row.call.about))
        """The quantities that the calls are about."""
        self.is_adjusted = any(row.record.get("adjusted_stderr") for row in rows)

    def judged_first(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=lambda name: name not in self.judged)
