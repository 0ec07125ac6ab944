"""The ranking of models and the comparison of solvers."""

from collections import Counter
from collections.abc import Sequence
from math import inf
from statistics import median

from fitkit.document import Column, Paragraph, Part, Record, Row, Section, Table, Tone
from fitkit.engine.comparison import allowance, tested_by
from fitkit.errors import counted, listing
from fitkit.experiment.subject_tables import has_subjects
from fitkit.report.fit_summary import ADJUSTED, error_text, interval_title
from fitkit.report.limits import Limits, left_out, selection
from fitkit.report.numbers import NO_VALUE, decimals, duration, general, measured, near_one, significant, span
from fitkit.report.results import CurveResults, severity
from fitkit.report.subjects import effects_text
from fitkit.text import CRITERION_NAMES, FITTED, STATUS_WORDS

_FEW_MODELS = 3
_MOST_GUESSES = 10


def ranking_section(curve: CurveResults, limits: Limits, is_joint: bool = False) -> list[Part]:
    """`is_joint` if the scores are those of all the curves of its data set."""
    if len(curve.by_model) < 2 or not curve.ranking["groups"]:
        return []
    groups, parts = curve.ranking["groups"], list[Part]()
    for number, group in enumerate(groups):
        if len(groups) > 1:
            lead = "Not comparable with those above" if number else "Compared"
            parts.append(Paragraph(f"{group['description']}.", lead=lead))
        shown = limits.choose(group["models"], lambda entry: entry["recommended"])
        if curve.best.get("guessed") and not limits.folds:
            shown = selection(shown, _MOST_GUESSES, lambda entry: entry["recommended"])
        titles = [CRITERION_NAMES[group["criterion"]], "behind", "weight"]
        columns = [Column("model", is_text=True), Column("params"), *map(Column, titles)]
        columns += [Column("RSS", is_optional=True), Column("R^2", is_optional=True)]
        rows = [_ranked_row(entry, curve.by_model[entry["model"]], group) for entry in shown]
        if has_subjects(curve.best):  # sums of squares fall whenever the subjects get more freedom
            columns[-2:] = [Column("random", is_text=True, is_optional=True)]
            effects = [effects_text(curve.by_model[entry["model"]]) for entry in shown]
            rows = [Row([*row.cells[:-2], text], row.tone) for row, text in zip(rows, effects)]
        elif is_joint:
            columns, rows = columns[:-2], [Row(row.cells[:-2], row.tone) for row in rows]
            parts.append(Paragraph(group["verdict"]))
        parts += [Table(columns, rows).filled(), *left_out(len(shown), len(group["models"]), "models")]
    marks = {row.cells[0][-1] for table in parts if isinstance(table, Table) for row in table.rows}
    meanings = ["* recommended"]
    if any(entry["tied"] and not entry["recommended"] for group in groups for entry in group["models"]):
        meanings.append("~ as good, within chance")
    if "!" in marks:
        meanings.append("! has a warning or a failed check")
    if curve.best.get("guessed") and groups[0]["criterion"] != "cv":
        meanings.append("behind is after a penalty for each model's search, with one noise for all")
    parts.append(Paragraph(";  ".join(meanings), "quiet"))
    # The models that have no converged fit are accounted for with the solvers.
    for entry in curve.ranking["unranked"][: limits.notes]:
        if curve.by_model[entry["model"]]["status"] == "converged":
            parts.append(Paragraph(f"{entry['model']}: {_sentence(entry['reason'])}", lead="Not ranked"))
    return [Section("Ranking over all the curves" if is_joint else "Ranking", parts)]


def _ranked_row(entry: Record, fit: Record, group: Record) -> Row:
    marks = ("*" if entry["recommended"] else "~" if entry["tied"] else "") + "!" * bool(severity(fit))
    is_error = group["criterion"] == "cv"
    score, delta = (
        general(entry[key], 4) if is_error else decimals(entry[key], 1) for key in ("score", "delta")
    )
    weight = "" if entry["weight"] is None else decimals(entry["weight"], 2)
    cells = [
        f"{entry['model']} {marks}".rstrip(),
        general(round(entry["parameters"], 1)),
        score,
        delta,
        weight,
    ]
    return Row(
        [*cells, significant(fit["rss"], 5), near_one(fit["r_squared"])],
        "good" if entry["recommended"] else "plain",
    )


def statistic_of(test: Record) -> tuple[str, float]:
    """Its name and value, as they give the p value."""
    name, statistic = tested_by(test)
    return "Wald's " * bool(test.get("is_wald")) + name, statistic


def across_curves(curves: Sequence[CurveResults]) -> list[Part]:
    """For each model that asked: whether parameters differ between the curves, and by how much."""
    records = {
        fit["model"]: fit for curve in curves for fit in reversed(curve.fits) if "across_curves" in fit
    }
    parts: list[Part] = []
    for model, fit in records.items():
        found, own = fit["across_curves"], list[Part]()
        for test in found["tests"]:
            name, statistic = statistic_of(test)
            result = f"{name} = {general(statistic, 4)}"
            differs = test["p_value"] < 1 - fit.get("level", 0.95)
            lead = f"{listing(test['parameters'])}: {'differs' if differs else 'no clear difference'}"
            own.append(
                Paragraph(
                    f"{result}, p = {general(test['p_value'], 3)}{allowance(test)}",
                    lead=lead,
                )
            )
        rows = [
            Row(
                [
                    name,
                    *measured(one["value"], one["stderr"]),
                    error_text(one.get("adjusted_stderr")),
                    span(one["interval"][0], one["interval"][1], one["stderr"]) if one["interval"] else "",
                ]
            )
            for name, one in found["quantities"].items()
        ]
        titles = ("value", "std. error", ADJUSTED, interval_title(fit))
        own += [Table([Column("quantity", is_text=True), *map(Column, titles)], rows).filled()] * bool(rows)
        own += [Paragraph(note, "warning") for note in found["notes"]]
        parts.append(Section("Between the curves" + f": {model}" * (len(records) > 1), own))
    return parts


def standings(curves: Sequence[CurveResults], limits: Limits) -> list[Part]:
    """How each model fared over the curves of a grouped fit."""
    wins = Counter(curve.best["model"] for curve in curves if curve.best["status"] == "converged")
    converged: Counter[str] = Counter()
    behind: dict[str, list[float]] = {}
    criterion = "score"
    for curve in curves:
        converged.update({model: int(fit["status"] == "converged") for model, fit in curve.by_model.items()})
        for group in curve.ranking["groups"][:1]:
            criterion = CRITERION_NAMES[group["criterion"]]
            for entry in group["models"]:
                behind.setdefault(entry["model"], []).append(entry["delta"])
    if len(converged) < 2:
        return []
    gaps = {model: median(deltas) for model, deltas in behind.items()}
    models = limits.choose(sorted(converged, key=lambda model: (-wins[model], gaps.get(model, inf))))
    rows = [
        Row([model, f"{wins[model]:,}", f"{converged[model]:,}", general(gaps.get(model), 3)])
        for model in models
    ]
    titles = ("best for", "converged", f"median {criterion} behind")
    return [
        Section(
            "Ranking over the curves", [Table([Column("model", is_text=True), *map(Column, titles)], rows)]
        )
    ]


def solver_section(curve: CurveResults, limits: Limits) -> list[Part]:
    """A table for each model that more than one solver tried, then what went wrong."""
    order = {model: place for place, model in enumerate(curve.by_model)}
    compared = sorted(filter(_is_compared, curve.comparisons), key=lambda entry: order[entry["model"]])
    agreed = [entry for entry in compared[1:] if _all_reached(entry)] if len(compared) > _FEW_MODELS else []
    agreed_names = {entry["model"] for entry in agreed}
    told = [entry for entry in compared if entry["model"] not in agreed_names]
    parts = [part for entry in told[: limits.notes] for part in _solver_table(entry, limits)]
    parts += left_out(min(len(told), limits.notes), len(told), "models")
    if agreed:
        names = listing([entry["model"] for entry in agreed], 6)
        parts.append(Paragraph(f"Every solver that took them reached the lowest cost of {names}."))
        if limits.folds:
            tables = [part for entry in agreed[: limits.notes] for part in _solver_table(entry, limits)]
            parts.append(Section("Their evaluations and times", tables, folded=True))
    parts += failures([curve], limits)
    return [Section("Solvers" if compared else "Not fitted", parts)] if parts else []


def _is_compared(entry: Record) -> bool:
    return entry["best"] is not None and (len(entry["solvers"]) > 1 or entry["reference_rss"] is not None)


def _all_reached(entry: Record) -> bool:
    tried = (attempt for attempt in entry["solvers"] if attempt["status"] != "skipped")
    return all(attempt["reached"] and attempt["status"] == "converged" for attempt in tried)


def _solver_table(entry: Record, limits: Limits) -> list[Part]:
    target = f"lowest cost {general(entry['best'], 9)}"
    if entry["reference_rss"] is not None:
        target += f", reference RSS {general(entry['reference_rss'], 9)}"
    attempts = limits.choose(entry["solvers"])
    columns = [Column("solver", is_text=True), Column("result", is_text=True)]
    columns += [Column("excess"), Column("evaluations"), Column("time")]
    table = Table(columns, [_attempt_row(attempt) for attempt in attempts]).filled()
    return [
        Paragraph(target, lead=entry["model"]),
        table,
        *left_out(len(attempts), len(entry["solvers"]), "solvers"),
    ]


def _attempt_row(attempt: Record) -> Row:
    solver, status = attempt["solver"], attempt["status"]
    if status not in FITTED:
        return Row([solver, status, "", "", ""], "quiet" if status == "skipped" else "bad")
    excess = "" if attempt["reached"] else _excess(attempt["excess"])
    figures = [excess, f"{attempt['evaluations']:,}", duration(attempt["seconds"])]
    if status != "converged":
        return Row([solver, STATUS_WORDS[status], *figures], "bad")
    if attempt["reached"]:
        return Row([solver, "reached", *figures])
    return Row([solver, "worse minimum", *figures], "warning")


def _excess(fraction: float | None) -> str:
    if fraction is None:
        return NO_VALUE
    return f"{100 * fraction:+.3g}%" if fraction < 9 else f"x{1 + fraction:.3g}"


def solver_summary(
    summary: Sequence[Record], curves: Sequence[CurveResults], untold: Sequence[CurveResults], limits: Limits
) -> list[Part]:
    """Each solver's record over all curves, and where it fell short on those not yet told of."""
    has_reference = any(entry["reference_rss"] is not None for curve in curves for entry in curve.comparisons)
    parts: list[Part] = []
    if len(summary) > 1 or has_reference:
        rows = [_summary_row(entry) for entry in limits.choose(summary)]
        titles = ("reached", "failed", "skipped", "evaluations", "time")
        columns = [Column("solver", is_text=True), *map(Column, titles), Column("in all", is_optional=True)]
        target = "the reference RSS or else the lowest cost" if has_reference else "the lowest cost"
        note = f"How often each reached {target}, with its median evaluations and time."
        parts += [Paragraph(note, "quiet"), Table(columns, rows).filled(), *_shortfalls(untold, limits)]
    title = "Solvers over all fits" if parts else "Not fitted"
    parts += failures(untold, limits)
    return [Section(title, parts)] if parts else []


def _summary_row(entry: Record) -> Row:
    evaluations = entry["median_evaluations"]
    counts = [f"{entry[key]:,}" if entry[key] else "" for key in ("failed", "skipped")]
    effort = [NO_VALUE if evaluations is None else f"{evaluations:,.0f}", duration(entry["median_seconds"])]
    reached = f"{entry['reached']:,}/{entry['tried']:,}"
    return Row([entry["solver"], reached, *counts, *effort, duration(entry["total_seconds"])])


def _shortfalls(curves: Sequence[CurveResults], limits: Limits) -> list[Part]:
    misses: dict[str, list[str]] = {}
    for curve in curves:
        for entry in curve.comparisons:
            for attempt in entry["solvers"]:
                if attempt["status"] == "converged" and not attempt["reached"]:
                    model = f", {entry['model']}" if len(curve.comparisons) > 1 else ""
                    excess = "" if attempt["excess"] is None else f" ({_excess(attempt['excess'])})"
                    misses.setdefault(attempt["solver"], []).append(f"{curve.name}{model}{excess}")
    shown = list(misses.items())[: limits.notes]
    return [
        Paragraph(f"{solver} on {listing(places, 8)}.", "warning", "Worse minimum")
        for solver, places in shown
    ]


def failures(curves: Sequence[CurveResults], limits: Limits) -> list[Part]:
    """Why fits failed, did not converge or were skipped. Each reason is given once."""
    cases: dict[tuple[str, str], list[tuple[CurveResults, Record]]] = {}
    for curve in curves:
        for fit in curve.fits:
            if fit["status"] != "converged" and fit is not curve.best:
                cases.setdefault((fit["status"], fit["reason"] or ""), []).append((curve, fit))
    several = len({fit["solver"] for curve in curves for fit in curve.fits}) > 1
    order = sorted(cases, key=lambda case: ("failed", "not_converged", "skipped").index(case[0]))
    parts: list[Part] = []
    for status, reason in order[: limits.notes]:
        found = cases[status, reason]
        who = listing(list(dict.fromkeys(fit["model"] for _, fit in found)), 4)
        if several:
            who = f"{listing(list(dict.fromkeys(fit['solver'] for _, fit in found)), 4)} for {who}"
        if len(curves) > 1:
            who += f" on {listing(list(dict.fromkeys(curve.name for curve, _ in found)), 3)}"
        tone: Tone = "plain" if status == "skipped" else "bad"
        parts.append(Paragraph(f"{who}: {_sentence(reason)}", tone, STATUS_WORDS[status].capitalize()))
    rest = Counter(case[0] for case in order[limits.notes :] for _ in cases[case])
    if rest:
        counts = [f"{counted(count, 'more fit')} {STATUS_WORDS[status]}" for status, count in rest.items()]
        parts.append(Paragraph(f"{listing(counts)}; results.json (or --json) has each reason.", "quiet"))
    return parts


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
