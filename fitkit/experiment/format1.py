"""Run folders of format 1, in which a noise that was not stated did not yet mean `auto`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fitkit.experiment.plan import ExperimentPlan, ModelEntry


def fitted_noises(results: Mapping[str, Any]) -> dict[tuple[str, str], str]:
    """The noise of each data set and model, by their labels. None where its curves each chose their own."""
    found: dict[tuple[str, str], set[str]] = {}
    for row in results["fits"]:
        noises = found.setdefault((row["data"], row["model"]), set())
        noises.update([row["score"]["noise"]] if row.get("score") else [])
    return {labels: min(noises, default="normal") for labels, noises in found.items() if len(noises) < 2}


def results_with_noise(results: Mapping[str, Any]) -> dict[str, Any]:
    noises, rows = fitted_noises(results), []
    for row in results["fits"]:
        noise, options = noises.get((row["data"], row["model"])), row["model_options"]
        rows.append(row | {"model_options": {"noise": noise} | options} if noise else row)
    return {**results, "fits": rows}


def plan_with_noise(plan: ExperimentPlan, noises: Mapping[tuple[str, str], str]) -> ExperimentPlan:
    """Each model that states no noise gets the one that `noises` has for its labels."""

    def stated(data: str, model: ModelEntry) -> ModelEntry:
        if "noise" in model.options or (data, model.label) not in noises:
            return model
        return replace(model, options={**model.options, "noise": noises[data, model.label]}, keeps_noise=True)

    return replace(
        plan,
        data=[replace(one, models=[stated(one.label, each) for each in one.models]) for one in plan.data],
    )
