"""Tables with a row for each of many curves or fits."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from statistics import quantiles

from fitkit.document import Column, Paragraph, Part, Record, Row, Table, Tone
from fitkit.errors import counted, listing
from fitkit.experiment.findings import WARNING, Remark, findings_of
from fitkit.experiment.fit_table import FitRow, FitTable, Quantity
from fitkit.experiment.subject_tables import has_subjects
from fitkit.report.fit_summary import interval_of, interval_title, with_error
from fitkit.report.limits import Limits, left_out
from fitkit.report.numbers import duration, general, near_one, significant, to_error
from fitkit.report.results import CurveResults, severity
from fitkit.report.subjects import variation_by_curve
from fitkit.text import FITTED, STATUS_WORDS, shortened

Named = tuple[str, Record]

_MOST_COLUMNS = 24
_WORTH_SUMMARIZING = 30


def tone_of(fit: Record) -> Tone:
    if fit["status"] != "converged":
        return "quiet" if fit["status"] == "skipped" else "bad"
    return "warning" if severity(fit) else "plain"


def curve_table(fits: Sequence[Named], limits: Limits) -> list[Part]:
    """One model's parameters on each curve. Those that all the curves share stand once, above."""
    fitted = [fit for _, fit in fits if fit["status"] in FITTED]
    table = FitTable(fitted)
    common = [
        name
        for name in table.names
        if all(name in (*fit["fixed"], *(fit.get("shared") or ())) for fit in fitted)
    ]
    own, judged = table.judged_first(name for name in table.names if name not in common), table.judged
    truth = fitted[0].get("truth") or {} if fitted else {}
    parts: list[Part] = []
    first = table.rows[0].quantities() if common else {}
    for name in common:
        true = f" (truth {general(truth[name])})" if name in truth else ""
        lead = "Fixed" if first[name].is_fixed else "Shared"
        parts.append(Paragraph(_in_full(fitted[0], first[name]) + true, lead=lead))
    noted: dict[str, list[str]] = {}
    for label, fit in fits:
        if note := fit["details"].get("note"):
            noted.setdefault(str(note), []).append(label)
    for note, labels in list(noted.items())[: limits.notes]:
        parts.append(Paragraph(note, "quiet", "" if len(labels) == len(fitted) else listing(labels, 4)))
    if calls := Counter(row.call.word for row in table.rows if row.call.word).most_common():
        parts.append(Paragraph(listing([f"{word} ({count:,})" for word, count in calls], 8), lead="Calls"))
    if len(fitted) > _WORTH_SUMMARIZING:
        parts.append(_spread_table(table.rows, own[:_MOST_COLUMNS], truth))
    shown, columns = limits.choose(fits, lambda named: severity(named[1])), own[:_MOST_COLUMNS]
    rows = [_curve_row(label, FitRow(fit), columns) for label, fit in shown]
    if any(name in truth for name in columns):
        true_cells = [cell for name in columns for cell in (general(truth.get(name)), "")]
        rows.insert(0, Row(["(truth)", "", *true_cells, "", "", ""], "quiet"))
    interval = Column(interval_title(fitted[0] if fitted else {}), is_attached=True)
    heads = [Column("curve", is_text=True), Column("call", is_text=True)]
    heads += [head for name in columns for head in (Column(name), interval)]
    first_figure = "subjects" if any(map(has_subjects, fitted)) else "R^2"
    heads += [Column(title, is_optional=bool(columns)) for title in (first_figure, "points")]
    # The flags follow what a call is about, which is all that most readers need.
    place = 2 + 2 * sum(name in judged for name in columns) if judged else len(heads)
    heads.insert(place, Column("flags", is_text=True))
    rows = [Row([*row.cells[:place], row.cells[-1], *row.cells[place:-1]], row.tone) for row in rows]
    parts += [Table(heads, rows).filled(), *variation_by_curve(shown, interval.title)]
    if any(severity(fit) for _, fit in shown):
        parts.append(Paragraph("! has a warning, a failed check or no fit", "quiet"))
    return parts + left_out(len(shown), len(fits), "curves") + left_out(len(columns), len(own), "parameters")


def _flags(row: FitRow) -> str:
    return ", ".join(row.flags).replace("_", " ")


def _in_full(fit: Record, one: Quantity) -> str:
    interval = interval_of(fit, one)
    return f"{one.name} = {with_error(fit, one)}" + f" ({interval_title(fit)}: {interval})" * bool(interval)


def _curve_row(label: str, row: FitRow, names: Sequence[str]) -> Row:
    fit = row.record
    label += " !" * bool(severity(fit))
    if fit["status"] not in FITTED:
        return Row([label, *[""] * (2 * len(names) + 3), _flags(row)], tone_of(fit))
    found = row.quantities()
    cells = [
        shown(fit, found[name]) if name in found else ""
        for name in names
        for shown in (with_error, interval_of)
    ]
    first = f"{fit['details']['subjects']:,}" if has_subjects(fit) else near_one(fit["r_squared"])
    figures = [first, f"{fit['n']:,}"]
    return Row([label, row.call.word, *cells, *figures, _flags(row)], tone_of(fit))


def _spread_table(fits: Sequence[FitRow], names: Sequence[str], truth: Record) -> Table:
    rows, converged = [], [fit for fit in fits if fit.record["status"] == "converged"]
    for name in names:
        found = (fit.values.get(name) for fit in converged if not fit.call.instead.get(name))
        if len(values := [value for value in found if value is not None]) > 1:
            cuts = quantiles(values, n=20, method="inclusive")
            figures = [to_error(cuts[place], (cuts[18] - cuts[0]) / 10) for place in (9, 0, 18)]
            rows.append(Row([name, *figures, general(truth[name]) if name in truth else ""]))
    titles = ("median", "5th percentile", "95th percentile", "truth")
    return Table([Column("over the curves", is_text=True), *map(Column, titles)], rows).filled()


def notes(fits: Sequence[Named], limits: Limits) -> list[Part]:
    """The warnings and diagnostics of many fits, the gravest first. Curves with the same one share it."""
    failures: dict[str, list[str]] = {}
    groups: dict[tuple[str, str], list[tuple[str, Remark]]] = {}
    for label, fit in fits:
        if fit["status"] not in FITTED:
            failures.setdefault(fit["reason"] or "", []).append(label)
        for one in findings_of(fit):
            groups.setdefault((one.kind, one.advice), []).append((label, one))
    kinds = [
        [Paragraph(text, "bad", f"No fit for {listing(labels, 4)}") for text, labels in failures.items()]
    ]
    ordered = sorted(groups.values(), key=lambda found: found[0][1].rank)
    kinds += [list(map(_finding, alike)) for _, alike in groupby(ordered, lambda found: found[0][1].rank)]
    parts: list[Part] = [paragraph for kind in kinds for paragraph in kind[: limits.notes]]
    if rest := sum(map(len, kinds)) - len(parts):
        parts.append(Paragraph(f"{counted(rest, 'more note')}: see results.json (or --json).", "quiet"))
    return parts


def _finding(found: Sequence[tuple[str, Remark]]) -> Paragraph:
    labels, (first, finding) = list(dict.fromkeys(label for label, _ in found)), found[0]
    example = "" if len({other.text for _, other in found}) == 1 else f"({first}) "
    lead = f"Warning for {listing(labels, 4)}" if finding.kind == WARNING else f"Check {listing(labels, 8)}"
    return Paragraph(example + finding.text, "warning", lead)


def overview(curves: Sequence[CurveResults], limits: Limits) -> list[Part]:
    """The answer for each of several data sets."""
    shown, rows = limits.choose(curves, lambda curve: severity(curve.best)), []
    for curve in shown:
        fit, row = curve.best, FitRow(curve.best)
        status = _flags(row) or STATUS_WORDS[fit["status"]]
        figures = (
            [f"{fit['n']:,}", significant(fit["rss"], 6), near_one(fit["r_squared"])]
            if curve.has_fit
            else [""] * 3
        )
        model = shortened(fit["model"], 200 if limits.folds else 30)
        rows.append(Row([curve.name, model, status, row.call.word, *figures], tone_of(fit)))
    columns = [Column(title, is_text=True) for title in ("data", "best model", "status", "call")]
    columns += [Column("points", is_optional=True), Column("RSS"), Column("R^2", is_optional=True)]
    return [Table(columns, rows).filled(), *left_out(len(shown), len(curves), "data sets")]


def every_fit(fits: Sequence[Record], limits: Limits) -> list[Part]:
    shown, rows = limits.choose(fits, severity), []
    for fit in shown:
        row = FitRow(fit)
        found = list(row.quantities().values()) if fit["status"] in FITTED else []
        told = [_in_full(fit, one) for one in found[:12]] + ["..."] * (len(found) > 12)
        figures = [significant(fit["rss"], 8), duration(fit.get("seconds"))]
        labels = [fit["data"], fit["group"] or "", fit["model"], fit["solver"], STATUS_WORDS[fit["status"]]]
        rows.append(Row([*labels, row.call.word, *figures, ", ".join(told), row.notes], tone_of(fit)))
    columns = [
        Column(title, is_text=True) for title in ("data", "curve", "model", "solver", "status", "call")
    ]
    columns += [
        Column("RSS"),
        Column("time"),
        Column("parameters", is_text=True),
        Column("notes", is_text=True),
    ]
    return [Table(columns, rows).filled(), *left_out(len(shown), len(fits), "fits")]
