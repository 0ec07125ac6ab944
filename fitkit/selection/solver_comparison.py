"""Which solvers reached the best minimum, over the plain records that `assess` completes."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf, sqrt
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
    comparisons = []
    for model, indices in by_model(records).items():
        reference = reference_rss.get(model) if isinstance(reference_rss, Mapping) else reference_rss
        solved = [i for i in indices if records[i].get("cost") is not None and records[i].get("score")]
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
        lowest = None if best is None else best["cost"]
        comparisons.append({"model": model, "best": lowest, "reference_rss": reference, "solvers": solvers})
    return comparisons


def _excess(value: float | None, target: float, reached: bool) -> float | None:
    if reached and value is not None and value >= target * (1 - SAME_MINIMUM):
        return 0.0
    return value / target - 1 if value is not None and target > 0 and value / target < inf else None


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
