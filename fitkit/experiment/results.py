"""The content of results.json: a row for each fit, then the comparisons between rows."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from fitkit.engine.result import FIGURES, NAMED_FIGURES
from fitkit.experiment.plan import ExperimentPlan, PlannedDataSet
from fitkit.experiment.stored_data import file_of
from fitkit.experiment.tasks import GridCell, TaskOutcome, no_fit
from fitkit.selection.joint_scores import joint_score
from fitkit.selection.ranking import rank_records
from fitkit.selection.solver_comparison import compare_solvers, from_best_starts, summarize_solvers

FORMAT = 2
READABLE_FORMATS = range(1, FORMAT + 1)
ResultRow = dict[str, Any]


def results_of(
    plan: ExperimentPlan,
    cells: Sequence[GridCell],
    outcomes: Mapping[str, TaskOutcome],
    code: Mapping[str, Any],
) -> dict[str, Any]:
    rows = [row for cell in cells for row in _rows(cell, outcomes)]
    _score_jointly(rows)
    by_curve: dict[tuple[str, int], list[ResultRow]] = {}
    for index, row in enumerate(rows):
        row["index"] = index
        by_curve.setdefault((row["data"], row["curve"]), []).append(row)
    rankings, comparisons = [], []
    for rivals in by_curve.values():
        place = {"data": rivals[0]["data"], "group": rivals[0]["group"]}
        ranked = from_best_starts(rivals)
        ranking = rank_records(ranked)
        compared = compare_solvers(rivals, {row["model"]: row["reference_rss"] for row in rivals})
        for entry in (entry for group in ranking["groups"] for entry in group["models"]):
            entry["index"] = ranked[entry["index"]]["index"]
        for entry in (entry for one in compared for entry in one["solvers"]):
            entry["index"] = rivals[entry["index"]]["index"]
        rankings.append(place | ranking)
        comparisons += [place | one for one in compared]
    created = datetime.now(UTC).isoformat(timespec="seconds")
    system = f"{platform.system()} {platform.machine()}"
    return {
        "format": FORMAT,
        "name": plan.name,
        "description": plan.description,
        "seed": plan.seed,
        **plan.inference,
        "data": [_describe(data) for data in plan.data],
        "fits": rows,
        "rankings": rankings,
        "solvers": {"comparisons": comparisons, "summary": summarize_solvers(comparisons)},
        "provenance": {"created": created, "origin": plan.origin_name, "platform": system, **code},
    }


def _score_jointly(rows: list[ResultRow]) -> None:
    """Where a model shares parameters, each of its rivals is scored on all of the data set's curves."""
    for data in {row["data"] for row in rows if row["shared"]}:
        cells: dict[tuple[str, str], dict[int, ResultRow]] = {}
        for row in rows:
            if row["data"] == data and row["status"] == "converged" and "share" in row["score"]:
                cells.setdefault((row["model"], row["solver"]), {})[row["curve"]] = row
        curves = sorted(set.intersection(*map(set, cells.values()))) if cells else []
        for cell in cells.values() if len(curves) > 1 else ():
            score = joint_score([cell[curve]["score"] for curve in curves])
            for curve in curves:
                cell[curve]["score"] = score | {
                    key: cell[curve]["score"][key] for key in ("cost_rounding", "share")
                }


def _describe(data: PlannedDataSet) -> dict[str, Any]:
    first = next(iter(data.usable.values()))
    return {
        "label": data.label,
        "summary": data.summary,
        "credit": data.credit,
        "curves": len(data.curves),
        "x": list(first.names),
        "y": first.y_name,
        "by": list(data.by),
        "time_axes": {name: asdict(axis) for name, axis in (first.dates or {}).items()},
        **{key: data.source[key] for key in ("where", "normalize") if data.source.get(key)},
        "truth": data.truth,
        "choice": data.choice and {key: told for key, told in data.choice.items() if key != "scores"},
        "sha256": data.sha256,
        "file": file_of(data),
    }


def _rows(cell: GridCell, outcomes: Mapping[str, TaskOutcome]) -> list[ResultRow]:
    stored = {
        position: (task.key, member)
        for positions, task in cell.batches
        for member, position in enumerate(positions)
    }
    model, rows = cell.model, []
    asked: ResultRow = {
        "shared": list(model.shared),
        "differences": list(model.differences),
        "guessed": model.guessed,
        "truth": model.truth,
    }
    asked |= {"reference_rss": model.reference_rss, "reference_params": model.reference_params}
    asked |= {"model_options": model.options, "solver_options": cell.solver.options}
    for position, (group, data) in enumerate(cell.data.curves):
        key, member = stored.get(position, (None, 0))
        result = (no_fit("failed", str(data)) if key is None else outcomes[key][member])["result"]
        labels = {"data": cell.data.label, "group": group, "model": model.label, "solver": cell.solver.label}
        row = labels | (result if "params" in result else _blank() | result) | labels
        row |= {"solver_used": result.get("solver"), **asked, "curve": position, "key": key, "member": member}
        if model.guessed and key is not None and row["status"] == "failed":
            row["status"] = "skipped"  # Nobody asked for this model, so it must not fail the run.
        if cell.data.choice and row.get("score") and len(cell.data.models) > 1:
            row["score"] = row["score"] | cell.data.choice["scores"][model.label]
            if (criterion := row["score"]["criterion"]) != "cv":  # what the fit itself reports
                row["score"]["unpenalised"] = row[criterion]
        rows.append(row)
    return rows


def _blank() -> ResultRow:
    row: ResultRow = {"status": None, "reason": None} | {name: {} for name in (*NAMED_FIGURES, "details")}
    row |= dict.fromkeys((*FIGURES, "seconds")) | {"n": 0, "dof": 0, "evaluations": 0, "equation": ""}
    return row | {"fixed": [], "warnings": [], "history": []}


def succeeded(results: Mapping[str, Any]) -> bool:
    """Whether each data set has a converged fit, and nothing failed."""
    rows = results["fits"]
    converged = {row["data"] for row in rows if row["status"] == "converged"}
    return len(converged) == len(results["data"]) and all(row["status"] != "failed" for row in rows)
