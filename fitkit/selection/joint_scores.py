"""Scores of many curves taken together. That they share a parameter is one hypothesis about them all."""

from collections.abc import Mapping, Sequence
from hashlib import sha1
from math import inf, log
from typing import Any

from fitkit.inference.estimate import Estimate
from fitkit.selection.criteria import counted_parameters, curve_parameters, deviance
from fitkit.selection.score import search_penalty, textbook_penalty

Share = Mapping[str, Any]


def pools_variance(estimate: Estimate) -> bool:
    """Not if it is known; nor with censoring or random effects, under which no sum of squares gives it."""
    is_censored = "censored" in (estimate.data.extras or ())
    return not (estimate.scale_is_known or is_censored or estimate.further_parameters)


def share_of(estimate: Estimate, criterion: str = "aicc") -> dict[str, Any]:
    """What one curve adds to the score of them all, as plain JSON."""
    n, is_known = estimate.data.n, not pools_variance(estimate)
    cost = max(estimate.verdict.cost, estimate.verdict.rounding, 1e-300)
    nuisance = counted_parameters(estimate) - curve_parameters(estimate) - (not is_known)
    return {
        "n": n,
        "cost": None if is_known else cost,
        "rest": deviance(estimate) - (0.0 if is_known else n * log(cost / n)),
        "parameters": curve_parameters(estimate),
        "nuisance": nuisance,
        "is_shared": not estimate.stands_alone,
        "search": 0.0 if criterion == "cv" else search_penalty(estimate.curve, criterion, n),
    }


def joint_deviance(shares: Sequence[Share]) -> float:
    """-2 log likelihood. An unknown variance is one for all the curves, as in the F test."""
    rest, n = sum(share["rest"] for share in shares), sum(share["n"] for share in shares)
    if shares[0]["cost"] is None:
        return float(rest)
    return float(rest + n * log(sum(share["cost"] for share in shares) / n))


def joint_score(scores: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """From the `score` of each curve's record, one of the same form."""
    first, shares = scores[0], [score["share"] for score in scores]
    n, parameters = (sum(share[key] for share in shares) for key in ("n", "parameters"))
    joint = {**first, "parameters": round(parameters, 6), "aic": None, "curves": len(scores)}
    joint["comparable"] = sha1(
        "".join(one["comparable"] for one in scores).encode(), usedforsecurity=False
    ).hexdigest()[:16]
    joint["description"] = (
        f"{first['description'].rpartition(', ')[0]}, {n:,} points of {len(scores):,} curves"
    )
    joint["determined"] = all(score["determined"] for score in scores)
    if first["criterion"] == "cv":
        if failed := [score["reason"] for score in scores if score["folds"] is None]:
            return joint | {"value": None, "folds": None, "reason": failed[0]}
        folds = [0.0] * max(len(score["folds"]) for score in scores)
        for score, share in zip(scores, shares):
            for fold, error in enumerate(score["folds"]):
                folds[fold] += error * share["n"] / n
        return joint | {"value": sum(folds), "folds": folds, "reason": None}
    if any(share["rest"] is None for share in shares):
        return joint | {"value": None, "reason": "its likelihood is not finite"}
    nuisance = shares[0]["nuisance"] if shares[0]["is_shared"] else sum(share["nuisance"] for share in shares)
    count = parameters + nuisance + (shares[0]["cost"] is not None)
    value = (
        joint_deviance(shares)
        + textbook_penalty(first["criterion"], count, n)
        + sum(share["search"] for share in shares)
    )
    reason = "AICc needs more points for a model of this size; try rank_by: aic"
    return joint | ({"value": value, "reason": None} if value < inf else {"value": None, "reason": reason})
