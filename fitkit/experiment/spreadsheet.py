"""results.csv, and other CSV that a spreadsheet shows as it was written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fitkit.experiment.fit_table import MOST_NAMES, FitRow, FitTable
from fitkit.experiment.subject_tables import VariationColumns, subject_rows

# A spreadsheet that splits at another separator than the comma pays no heed to quotes within a line.
_FORMULA_START = re.compile(r'^(?=[\t\r])|(?:^|(?<=[;|\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])')
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]|[ :][=+\-@]\S')
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_LEADING = ("data", "group", "model", "solver", "status")
_FIGURES = ("n", "dof", "rss", "cost", "r_squared", "aic", "aicc", "bic", "evaluations", "seconds")
_TRAILING = ("solver_used", "interval_method", "equation", "reason", "warnings")


def _cell(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running text such as =1+1."""
    if not isinstance(value, str) or _SIGNED_NUMBER.fullmatch(value):
        return "" if value is None else str(value)
    text = _FORMULA_START.sub("'", value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    return "".join(",".join(map(_cell, row)) + "\r\n" for row in rows)


def results_csv(results: Mapping[str, Any]) -> bytes:
    """A row for each fit; a value, a standard error and an interval for each parameter; then its flags."""
    table = FitTable(results["fits"])
    names, judged = table.names[:MOST_NAMES], table.judged
    has_truth = any(fit["truth"] for fit in results["fits"])
    suffixes = [
        "",
        "_stderr",
        "_low",
        "_high",
        *["_true"] * has_truth,
        *["_adjusted_stderr"] * table.is_adjusted,
    ]
    header = [*_LEADING, *_FIGURES]
    taken = {*header, *_TRAILING}
    for name in names:
        # A parameter may be called n, or a_low.
        while any(name + suffix in taken for suffix in suffixes):
            name = f"param_{name}"
        taken.update(name + suffix for suffix in suffixes)
        header += [name + suffix for suffix in suffixes]

    def apart(title: str) -> str:
        return apart(f"fit_{title}") if title in taken else title

    variation = VariationColumns(results["fits"], ("_low", "_high"))
    header += [*map(apart, variation.titles), *_TRAILING]
    header += map(apart, ("flags", "diagnostics", "call", *(f"{name}_reported" for name in judged)))
    first_column = {name: at * len(suffixes) for at, name in enumerate(names)}

    def cells(row: FitRow) -> list[Any]:
        fit = row.record
        estimates: list[Any] = [None] * (len(names) * len(suffixes))
        for name, one in row.quantities().items():
            if (at := first_column.get(name)) is not None:
                known = [one.value, one.stderr, *(one.interval or (None, None))]
                if has_truth:
                    known.append((fit["truth"] or {}).get(name))
                if table.is_adjusted:
                    known.append(one.adjusted_stderr)
                estimates[at : at + len(suffixes)] = known
        diagnostics = " ".join(finding["message"] for finding in fit.get("diagnostics") or ())
        texts = [*(fit.get(key) for key in _TRAILING[:-1]), " ".join(fit["warnings"])]
        texts += [" ".join(row.flags), diagnostics, row.call.word]
        texts += [row.call.instead.get(name) or row.values.get(name) for name in judged]
        return [*(fit[key] for key in (*_LEADING, *_FIGURES)), *estimates, *variation.of(fit), *texts]

    return _encoded(csv_text([header, *map(cells, table.rows)]))


def subjects_csv(results: Mapping[str, Any]) -> bytes:
    """A row for each subject of each fit. Empty if there are none."""
    return _encoded(csv_text(subject_rows(results["fits"])))


def _encoded(text: str) -> bytes:
    # Excel reads UTF-8 only after a byte-order mark, which other readers would rather not see.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")
