"""CSV that a spreadsheet shows as it was written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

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


def results_csv(results: Mapping[str, Any]) -> bytes:
    """A row for each fit; a value, a standard error and an interval for each parameter."""
    rows = results["fits"]
    names = list(dict.fromkeys(name for row in rows for name in (*row["params"], *row["derived"])))
    names = names[:_MOST_NAMES]
    suffixes = ["", "_stderr", "_low", "_high", *["_true"] * any(row["truth"] for row in rows)]
    header = [*_LEADING, *_FIGURES]
    taken = {*header, *_TRAILING}
    for name in names:
        # A parameter may be called n, or a_low.
        while any(name + suffix in taken for suffix in suffixes):
            name = f"param_{name}"
        taken.update(name + suffix for suffix in suffixes)
        header += [name + suffix for suffix in suffixes]
    first_column = {name: at * len(suffixes) for at, name in enumerate(names)}

    def cells(row: Mapping[str, Any]) -> list[Any]:
        estimates: list[Any] = [None] * (len(names) * len(suffixes))
        errors, intervals = row["stderr"] | row["derived_stderr"], row.get("intervals", {})
        for name, value in (row["params"] | row["derived"]).items():
            if (at := first_column.get(name)) is not None:
                low, high = intervals.get(name, (None, None))
                known = [value, errors.get(name), low, high, (row["truth"] or {}).get(name)]
                estimates[at : at + len(suffixes)] = known[: len(suffixes)]
        texts = [*(row.get(key) for key in _TRAILING[:-1]), " ".join(row["warnings"])]
        return [*(row[key] for key in (*_LEADING, *_FIGURES)), *estimates, *texts]

    text = csv_text([[*header, *_TRAILING], *map(cells, rows)])
    # Excel reads UTF-8 only after a byte-order mark, which other readers would rather not see.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
