"""Which solvers reached the best minimum, over the plain records that `assess` completes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from math import inf, log10, sqrt
from statistics import median
from typing import Any

Record = Mapping[str, Any]

SAME_MINIMUM = 1e-6


def by_model(records: Sequence[Record]) -> dict[str, list[int]]:
    """The positions of each model's records."""
    indices: dict[str, list[int]] = {}
    for index, record in enumerate(records):
        indices.setdefault(record["model"], []).append(index)
    return indices


def _by_problem(records: Sequence[Record]) -> dict[str, list[int]]:
    """For each model, the fits that it shares with those that differ from it only in their starts."""
    models = by_model(records)
    if len(models) == 1:
        return models
    forms = {model: _without_starts(records[indices[0]]) for model, indices in models.items()}
    alike: dict[str, list[int]] = {}
    for model, indices in models.items():
        alike.setdefault(forms[model], []).extend(indices)
    return {model: alike[form] for model, form in forms.items()}


def _without_starts(record: Record) -> str:
    options = dict(record.get("model_options") or {"name": record["model"]})
    params = {
        name: {key: value for key, value in one.items() if key != "start" and value is not None}
        for name, one in options.get("params", {}).items()
    }
    options |= {"label": None, "params": {name: one for name, one in params.items() if one}}
    return json.dumps([options, record.get("shared")], sort_keys=True, default=str)


def from_best_starts(records: Sequence[Record]) -> list[Record]:
    """One model from several starts is no rival of its own, so only the best of them is kept."""
    problems, kept = _by_problem(records), set()
    for indices in {id(indices): indices for indices in problems.values()}.values():
        solved = [i for i in indices if records[i]["status"] == "converged" and records[i].get("score")]
        is_alone = records[indices[0]]["model"] == records[indices[-1]]["model"]
        kept.add(records[best_of(records, solved) if solved and not is_alone else indices[0]]["model"])
    return [record for record in records if record["model"] in kept]


def correct_digits(record: Record) -> float | None:
    """Of the worst parameter, as NIST counts them: the logarithm of the relative error."""
    if not (reference := record.get("reference_params")) or record.get("cost") is None:
        return None
    found = record["params"] | record["derived"]
    errors = [
        inf if found.get(name) is None else abs(found[name] - value) / (abs(value) or 1.0)
        for name, value in reference.items()
    ]
    return round(-log10(min(max(*errors, 1e-15), 1.0)), 1) + 0.0


def best_of(records: Sequence[Record], indices: Sequence[int]) -> int:
    """The first of one model's fits to reach the lowest cost, with the best of the candidates they chose."""
    if len({_candidate(records[index]) for index in indices}) > 1:
        chosen = _candidate(min((records[index] for index in indices), key=_merit))
        indices = [index for index in indices if _candidate(records[index]) == chosen]
    lowest = min(records[index]["cost"] for index in indices)
    return next(index for index in indices if _reaches(records[index], "cost", lowest, SAME_MINIMUM / 1000))


def _candidate(record: Record) -> tuple[float, str]:
    """Solvers of one model may choose different sizes or noise, and their costs then do not compare."""
    return record["score"]["parameters"], record["score"]["noise"]


def _merit(record: Record) -> tuple[float, ...]:
    figures = (record.get("bic"), record["score"]["value"], record["cost"])
    return tuple(inf if figure is None else figure for figure in figures)


def _reaches(record: Record, figure: str, target: float, tolerance: float = SAME_MINIMUM) -> bool:
    rounding = record["score"]["cost_rounding"]
    allowed = tolerance * target + 2 * sqrt(rounding * target) + rounding
    return record[figure] is not None and bool(record[figure] <= target + allowed)


def compare_solvers(
    records: Sequence[Record], reference_rss: float | Mapping[str, float] | None = None
) -> list[dict[str, Any]]:
    """For each model of one data set, how near each solver came to the best cost, or to `reference_rss`."""
    comparisons, problems = [], _by_problem(records)
    for model, indices in by_model(records).items():
        reference = reference_rss.get(model) if isinstance(reference_rss, Mapping) else reference_rss
        solved = [
            i for i in problems[model] if records[i].get("cost") is not None and records[i].get("score")
        ]
        best = records[best_of(records, solved)] if solved else None
        solvers = []
        for index in indices:
            record, reached, excess = records[index], False, None
            if best is not None and index in solved:
                figure, target = ("cost", best["cost"]) if reference is None else ("rss", reference)
                if reference is not None or _candidate(record) == _candidate(best):
                    reached = _reaches(record, figure, target)
                    excess = _excess(record[figure], target, reached)
            facts = {key: record.get(key) for key in ("solver", "status", "reason", "cost")}
            effort = {key: record.get(key) for key in ("evaluations", "seconds")}
            solvers.append(facts | {"index": index, "reached": reached, "excess": excess} | effort)
            if record.get("reference_params"):
                solvers[-1]["digits"] = correct_digits(record)
        lowest = None if best is None else best["cost"]
        comparisons.append({"model": model, "best": lowest, "reference_rss": reference, "solvers": solvers})
    return comparisons


def _excess(value: float | None, target: float, reached: bool) -> float | None:
    if reached and value is not None and value >= target * (1 - SAME_MINIMUM):
        return 0.0
    return value / target - 1 if value is not None and target > 0 and value / target < inf else None


def ratios(comparison: Record) -> dict[str, tuple[float, float]]:
    """For each solver, its cost over the best; and its time over the quickest's, if it reached the best."""
    times = [one["seconds"] for one in comparison["solvers"] if one["reached"] and one["seconds"]]
    return {
        one["solver"]: (
            1.0 if one["reached"] else inf if one["excess"] is None else 1 + one["excess"],
            one["seconds"] / min(times) if one["reached"] and one["seconds"] else inf,
        )
        for one in comparison["solvers"]
    }


def summarize_solvers(comparisons: Iterable[Record]) -> list[dict[str, Any]]:
    """One row for each solver over many comparisons, the most reliable first, then the quickest."""
    attempts: dict[str, list[Record]] = {}
    for comparison in comparisons:
        for attempt in comparison["solvers"]:
            attempts.setdefault(attempt["solver"], []).append(attempt)
    rows: list[dict[str, Any]] = []
    for solver, every in attempts.items():
        tried = [attempt for attempt in every if attempt["status"] != "skipped"]
        finished = [attempt for attempt in tried if attempt["status"] != "failed"]
        evaluations, seconds = (
            [attempt[key] for attempt in finished if attempt[key] is not None]
            for key in ("evaluations", "seconds")
        )
        rows.append(
            {
                "solver": solver,
                "tried": len(tried),
                "reached": sum(attempt["reached"] for attempt in tried),
                "skipped": len(every) - len(tried),
                "failed": len(tried) - len(finished),
                "median_evaluations": median(evaluations) if evaluations else None,
                "median_seconds": median(seconds) if seconds else None,
                "total_seconds": sum(seconds),
            }
        )
    return sorted(rows, key=lambda row: (-row["reached"], row["total_seconds"]))
