"""One ranking across families of models, over the plain records that `assess` completes."""

from collections.abc import Mapping, Sequence
from math import exp, sqrt
from statistics import stdev
from typing import Any

from fitkit.errors import listing
from fitkit.selection.solver_comparison import Record, best_of, by_model

CLEAR_DIFFERENCE = 4.0
"""Below this gap in an information criterion, chance alone often puts one of several rivals ahead."""
CRITERION_NAMES = {"aic": "AIC", "aicc": "AICc", "bic": "BIC", "cv": "cross-validated error"}

Score = Mapping[str, Any]


def rank_records(records: Sequence[Record]) -> dict[str, Any]:
    """The models of one data set, each by its best solver, in groups that can be compared."""
    scores: dict[int, Score] = {}
    reasons = {}
    for model, indices in by_model(records).items():
        converged = [index for index in indices if records[index]["status"] == "converged"]
        if not converged:
            tried = [index for index in indices if records[index]["status"] != "skipped"] or indices
            reasons[model] = records[tried[0]].get("reason") or "it has no fit"
            continue
        best = best_of(records, converged)
        scores[best] = records[best]["score"]
    groups: dict[str, dict[int, Score]] = {}
    for index, score in _for_few_points(scores).items():
        if score["value"] is None:
            reasons[records[index]["model"]] = score["reason"]
        else:
            groups.setdefault(score["comparable"], {})[index] = score
    return {
        "groups": [rank_group(records, group) for group in sorted(groups.values(), key=len, reverse=True)],
        "unranked": [{"model": model, "reason": reason} for model, reason in reasons.items()],
    }


def _for_few_points(scores: dict[int, Score]) -> dict[int, Score]:
    """Where AICc has too few points for every model, rank the smallest by AIC: it orders them the same."""
    short = {index: score for index, score in scores.items() if score.get("aic") is not None}
    if not short or any(score["value"] is not None for score in scores.values()):
        return scores
    fewest = min(score["parameters"] for score in short.values())
    return scores | {
        index: {**score, "criterion": "aic", "value": score["aic"]}
        for index, score in short.items()
        if score["parameters"] == fewest
    }


def rank_group(records: Sequence[Record], scores: Mapping[int, Score]) -> dict[str, Any]:
    sound = [index for index in scores if not scores[index].get("flaw")] or list(scores)
    leader = min((scores[index] for index in sound), key=lambda score: score["value"])
    criterion = leader["criterion"]
    # One curve under two names differs by rounding alone, and then the first that was named leads.
    grain = (1e-7 * leader["value"] or 1e-300) if criterion == "cv" else 1e-5
    deltas = {index: score["value"] - leader["value"] for index, score in scores.items()}
    order = sorted(scores, key=lambda index: round(min(deltas[index] / grain, 1e300)))
    tied = [
        index for index in order if index in sound and deltas[index] <= _margin(scores[index], leader) + grain
    ]
    chosen = min(tied, key=lambda index: _complexity(scores[index]))
    total = sum(exp(-deltas[index] / 2) for index in sound)
    models = [
        {
            "model": records[index]["model"],
            "solver": records[index]["solver"],
            "index": index,
            "score": scores[index].get("unpenalised", scores[index]["value"]),
            "delta": deltas[index],
            "weight": None if criterion == "cv" or index not in sound else exp(-deltas[index] / 2) / total,
            "parameters": scores[index]["parameters"],
            "tied": index in tied,
            "recommended": index == chosen,
        }
        for index in order
    ]
    name = "penalised " * ("unpenalised" in leader) + CRITERION_NAMES[criterion]
    return {
        "criterion": criterion,
        "description": leader["description"],
        "recommended": records[chosen]["model"],
        "verdict": _verdict([row for row in models if row["index"] in sound], name),
        "models": models,
    }


def _complexity(score: Score) -> tuple[bool, int, float, bool]:
    """A fit with a parameter that the data leave open comes last, however few it has.

    Where fitkit chooses, a named curve comes before one that was searched for, and that before no formula.
    """
    return not score["determined"], score.get("vagueness", 0), score["parameters"], not score["straight"]


def _margin(score: Score, leader: Score) -> float:
    """How far behind the leader a model can be without the data telling the two apart."""
    if score["criterion"] != "cv":
        return float(score.get("tie", CLEAR_DIFFERENCE))
    gaps = [own - best for own, best in zip(score["folds"], leader["folds"])]
    # The paired error alone would excuse a model whose predictions are wild in one fold.
    return float(sqrt(len(gaps)) * min(2 * stdev(gaps), stdev(leader["folds"])) + score["rounding"])


def _verdict(models: Sequence[Mapping[str, Any]], criterion: str) -> str:
    chosen = next(entry for entry in models if entry["recommended"])
    rivals = [entry for entry in models if entry["tied"] and entry is not chosen]
    if len(models) == 1:
        return f"{chosen['model']} has no comparable rival."
    if not rivals:
        return f"The data favour {chosen['model']}, by {models[1]['delta']:.3g} in {criterion}."
    is_simplest = chosen is not models[0] or all(
        entry["parameters"] > chosen["parameters"] for entry in rivals
    )
    return (
        f"{criterion[0].upper()}{criterion[1:]} cannot tell {chosen['model']} from "
        f"{listing([entry['model'] for entry in rivals], 4)}; "
        f"it is recommended as {'the simplest' if is_simplest else 'the best of the simplest'}."
    )
