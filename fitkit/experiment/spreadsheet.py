"""What every table says of a fit, and CSV that a spreadsheet shows as it was written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fitkit.experiment.findings import findings_of

# A spreadsheet that splits at another separator than the comma pays no heed to quotes within a line.
_FORMULA_START = re.compile(r'^(?=[\t\r])|(?:^|(?<=[;|\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])')
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|[ :][=+\-@]\S')
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LEADING = ("data", "group", "model", "solver", "status")
_FIGURES = ("n", "dof", "rss", "cost", "r_squared", "aic", "aicc", "bic", "evaluations", "seconds")
_TRAILING = ("solver_used", "interval_method", "equation", "reason", "warnings")
_MOST_NAMES = 500


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text such as =1+1."""
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return "" if value is None else str(value)
    text = _FORMULA_START.sub("'", value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    return "".join(",".join(map(_cell, row)) + "\r\n" for row in rows)


def flags(row: Mapping[str, Any]) -> list[str]:
    """A word for each reason to doubt a fit: its status or a warning, then the kind of each diagnostic."""
    first = [row["status"]] if row["status"] != "converged" else ["warning"] * bool(row["warnings"])
    return first + list(dict.fromkeys(finding["kind"] for finding in row.get("diagnostics") or ()))


def _findings(row: Mapping[str, Any]) -> str:
    return " ".join(finding["message"] for finding in row.get("diagnostics") or ())


def remarks(row: Mapping[str, Any]) -> str:
    """The flags in full."""
    reason = [row["reason"]] * (not row["warnings"])
    return " ".join(filter(None, [*reason, *(one.text for one in findings_of(row))]))


def adjusted_errors(row: Mapping[str, Any]) -> Mapping[str, float | None]:
    """Those behind the intervals and p values; empty if these are the textbook's."""
    return row.get("adjusted_stderr") or {}


def intervals_of(row: Mapping[str, Any]) -> Mapping[str, Sequence[float | None]]:
    """A fit at infinity brings its own, at 95%. An open end is None."""
    own = row["details"].get("limits", {}) if row.get("level", 0.95) == 0.95 else {}
    return {**own, **(row.get("intervals") or {})}


def words_for(row: Mapping[str, Any], name: str) -> str | None:
    """What the fit's call puts in place of this quantity's number, if anything."""
    return call["instead"].get(name) if (call := row.get("call")) else None


def judged_names(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The quantities that the fits' calls are about."""
    return list(dict.fromkeys(name for row in rows if row.get("call") for name in row["call"]["about"]))


def estimated_names(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in (*row["params"], *row["derived"]))
    return list(names)[:_MOST_NAMES]


def results_csv(results: Mapping[str, Any]) -> bytes:
    """A row for each fit; a value, a standard error and an interval for each parameter; then its flags."""
    rows = results["fits"]
    names, judged = estimated_names(rows), judged_names(rows)
    suffixes = ["", "_stderr", "_low", "_high", *["_true"] * any(row["truth"] for row in rows)]
    suffixes += ["_adjusted_stderr"] * any(map(adjusted_errors, rows))
    header = [*_LEADING, *_FIGURES]
    taken = {*header, *_TRAILING}
    for name in names:
        # A parameter may be called n, or a_low.
        while any(name + suffix in taken for suffix in suffixes):
            name = f"param_{name}"
        taken.update(name + suffix for suffix in suffixes)
        header += [name + suffix for suffix in suffixes]
    header += _TRAILING
    for title in ("flags", "diagnostics", "call", *(f"{name}_reported" for name in judged)):
        while title in taken:
            title = f"fit_{title}"
        header.append(title)
    first_column = {name: at * len(suffixes) for at, name in enumerate(names)}

    def cells(row: Mapping[str, Any]) -> list[Any]:
        estimates: list[Any] = [None] * (len(names) * len(suffixes))
        errors, intervals = row["stderr"] | row["derived_stderr"], intervals_of(row)
        values = row["params"] | row["derived"]
        for name, value in values.items():
            if (at := first_column.get(name)) is not None:
                low, high = intervals.get(name, (None, None))
                known = {"": value, "_stderr": errors.get(name), "_low": low, "_high": high}
                known["_true"] = (row["truth"] or {}).get(name)
                known["_adjusted_stderr"] = (adjusted_errors(row) or errors).get(name)
                estimates[at : at + len(suffixes)] = map(known.get, suffixes)
        texts = [*(row.get(key) for key in _TRAILING[:-1]), " ".join(row["warnings"])]
        texts += [" ".join(flags(row)), _findings(row), (row.get("call") or {}).get("word")]
        texts += [words_for(row, name) or values.get(name) for name in judged]
        return [*(row[key] for key in (*_LEADING, *_FIGURES)), *estimates, *texts]

    text = csv_text([header, *map(cells, rows)])
    # Excel reads UTF-8 only after a byte-order mark, which other readers would rather not see.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
