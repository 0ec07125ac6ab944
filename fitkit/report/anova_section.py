"""The tests of terms in a run's report."""

from collections.abc import Iterator, Sequence

from fitkit.document import Paragraph, Part, Section
from fitkit.errors import listing
from fitkit.report.anova_table import allowed_for, anova_parts
from fitkit.report.limits import Limits, left_out
from fitkit.report.results import CurveResults


def anova_section(curves: Sequence[CurveResults], limits: Limits) -> list[Part]:
    """A table for each curve and model that has one, then why the others have none."""
    tables: list[list[Part]] = []
    refusals: dict[str, list[str]] = {}
    for curve in curves:
        for model, fit in curve.by_model.items():
            names = [str(curve.group)] * (len(curves) > 1) + [model] * (len(curve.by_model) > 1)
            if fit.get("anova"):
                parts = anova_parts(fit["anova"])
                tables.append([Section(" / ".join(names), parts)] if names else parts)
            elif fit.get("anova_reason") and (fit is curve.best or not fit["guessed"]):
                refusals.setdefault(fit["anova_reason"], []).append(" / ".join(names))
    shown = tables[: limits.notes]
    parts = [part for table in shown for part in table] + left_out(len(shown), len(tables), "tables")
    parts += [Paragraph(reason, "warning", listing(names, 6)) for reason, names in refusals.items()]
    return [Section("Tests of terms (type II)", parts)] if parts else []


def anova_methods(curves: Sequence[CurveResults]) -> Iterator[str]:
    tables = (curve.best.get("anova") or {} for curve in curves)
    if tests := [test for table in tables for test in table.values() if not test["reason"]]:
        kind = "likelihood-ratio tests" if tests[0]["error_dof"] is None else "F tests"
        words = max(map(allowed_for, tests))
        allowance = f", allowing for {words}" if words else ""
        yield f"Each term was tested after all that do not contain it (type II), by {kind}{allowance}."
