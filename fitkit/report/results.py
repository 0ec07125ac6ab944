"""results.json, arranged as a report reads it: data sets, their curves, and each curve's fits."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

from fitkit.core.model import Model
from fitkit.document import Record
from fitkit.engine import Fit
from fitkit.errors import FitError
from fitkit.registry import registry
from fitkit.text import FITTED

GetFit = Callable[[int], Fit]
"""Gives the Fit of a row of the results."""

_STATUS_ORDER = ("converged", "not_converged", "failed", "skipped")


@dataclass
class CurveResults:
    """All that was fitted to one set of points."""

    data: str
    group: str | None
    plugins: Collection[str]
    """Those that the run used."""
    fits: list[Record] = field(default_factory=list)
    """Each has its `index` in the results."""
    ranking: Record = field(default_factory=lambda: {"groups": [], "unranked": []})
    comparisons: list[Record] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.data if self.group is None else f"{self.data}: {self.group}"

    @cached_property
    def by_model(self) -> dict[str, Record]:
        """Each model's best fit, in the order of the ranking."""
        found: dict[str, Record] = {}
        for fit in sorted(self.fits, key=_merit):
            found.setdefault(fit["model"], fit)
        named = {(fit["model"], fit["solver"]): fit for fit in self.fits}
        entries = [entry for group in self.ranking["groups"] for entry in group["models"]]
        ranked = {entry["model"]: named[entry["model"], entry["solver"]] for entry in entries}
        return ranked | {model: fit for model, fit in found.items() if model not in ranked}

    @cached_property
    def best(self) -> Record:
        """The recommended fit; failing that, the one that got furthest."""
        groups = self.ranking["groups"]
        return self.by_model[groups[0]["recommended"]] if groups else next(iter(self.by_model.values()))

    @property
    def has_fit(self) -> bool:
        return self.best["status"] in FITTED

    def model_of(self, fit: Record) -> type[Model]:
        """The class that adds its own tables and plots; if its plugin is gone, one that adds none."""
        name = registry().as_recorded("model", fit["model_options"], self.plugins)["name"]
        try:
            return cast(type[Model], registry().find("model", name))
        except FitError:
            return Model


def _merit(fit: Record) -> tuple[int, float]:
    return _STATUS_ORDER.index(fit["status"]), float("inf") if fit["cost"] is None else fit["cost"]


def severity(fit: Record) -> int:
    """How much a reader needs to see this fit: 0 if nothing is amiss."""
    return 3 if fit["status"] != "converged" else 2 if fit["warnings"] else int(bool(fit.get("diagnostics")))


@dataclass
class DataSet:
    entry: Record
    curves: list[CurveResults]

    @property
    def label(self) -> str:
        return str(self.entry["label"])

    @property
    def is_grouped(self) -> bool:
        return len(self.curves) > 1


def data_sets(results: Mapping[str, Any]) -> list[DataSet]:
    sets = {entry["label"]: DataSet(entry, []) for entry in results["data"]}
    curves: dict[tuple[str, str | None], CurveResults] = {}
    for index, fit in enumerate(results["fits"]):
        key, owner = (fit["data"], fit["group"]), sets[fit["data"]]
        if key not in curves:
            curves[key] = CurveResults(*key, results["provenance"]["plugins"])
            owner.curves.append(curves[key])
        curves[key].fits.append({"time_axes": owner.entry.get("time_axes"), **fit, "index": index})
    for ranking in results["rankings"]:
        curves[ranking["data"], ranking["group"]].ranking = ranking
    for comparison in results["solvers"]["comparisons"]:
        curves[comparison["data"], comparison["group"]].comparisons.append(comparison)
    return [data for data in sets.values() if data.curves]
