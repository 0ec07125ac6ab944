"""Tables of problems by solvers, for accuracy and for time."""

from collections.abc import Sequence
from math import inf

from fitkit.document import Column, Paragraph, Part, Record, Row, Section, Table
from fitkit.report.limits import Limits, left_out
from fitkit.report.results import CurveResults
from fitkit.selection.solver_comparison import ratios

_FEWEST_PROBLEMS = 3


def contested(curves: Sequence[CurveResults]) -> list[tuple[str, Record]]:
    """The name and comparison of each problem that several solvers were given; none if there are few."""
    found = [
        (", ".join([curve.name] * (len(curves) > 1) + [one["model"]] * (len(curve.comparisons) > 1)), one)
        for curve in curves
        for one in curve.comparisons
        if len(one["solvers"]) > 1
    ]
    return found if len(found) >= _FEWEST_PROBLEMS else []


def solver_tables(curves: Sequence[CurveResults], limits: Limits, profiles: Sequence[Part]) -> list[Part]:
    if not (problems := contested(curves)):
        return []
    shown = limits.choose(problems)
    solvers = list(dict.fromkeys(one["solver"] for _, problem in shown for one in problem["solvers"]))
    columns = [Column("problem", is_text=True), *map(Column, solvers)]
    accuracy, time = [], []
    for name, problem in shown:
        attempts, found = {one["solver"]: one for one in problem["solvers"]}, ratios(problem)
        accuracy.append(
            Row([name, *(_accuracy(attempts[one], found[one][0]) if one in found else "" for one in solvers)])
        )
        time.append(Row([name, *(_factor(found[one][1]) if one in found else "" for one in solvers)]))
    has_digits = any("digits" in one for _, problem in shown for one in problem["solvers"])
    digits = " In brackets, the correct digits of the worst parameter." * has_digits
    parts: list[Part] = [
        Paragraph(
            f"Each solver's cost over the best; ! marks one that did not converge.{digits}",
            "quiet",
            "Accuracy",
        ),
        Table(columns, accuracy),
        Paragraph("Each solver's time over the quickest's, where it reached the best.", "quiet", "Time"),
        Table(columns, time),
    ]
    return [
        Section("Problems by solvers", [*parts, *left_out(len(shown), len(problems), "problems"), *profiles])
    ]


def _factor(ratio: float) -> str:
    return "" if ratio == inf else f"{ratio:.3g}"


def _accuracy(attempt: Record, ratio: float) -> str:
    if attempt["cost"] is None:
        return str(attempt["status"])
    cost = f"1+{ratio - 1:.0e}" if 1 < ratio < 1.01 else _factor(ratio) or "worse"
    digits = "" if attempt.get("digits") is None else f" ({attempt['digits']:.0f})"
    return cost + digits + ("" if attempt["status"] == "converged" else " !")
