"""Fit a finished run again, and say whether it still holds."""

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from math import sqrt
from typing import Any, Literal

from fitkit.engine.result import FIGURES, NAMED_FIGURES, RunLabels
from fitkit.errors import FitError, counted, listing
from fitkit.experiment.fingerprints import differences
from fitkit.experiment.folder import RunFolder
from fitkit.experiment.plan import ExperimentPlan
from fitkit.experiment.running import Progress, execute
from fitkit.files import reading
from fitkit.inference.options import InferenceOptions
from fitkit.registry import Role, registry
from fitkit.runs.result import Run

TOLERANCE = 1e-6
"""For values and costs, relative to the value or to its standard error."""
SPREAD_TOLERANCE = 1e-3
"""For standard errors and intervals, which come from derivatives or searches, relative to their width."""
_DEDUCED = ("p_values", "t_values", "correlation", "breakpoint_test", "anova", "random_intervals", "subjects")
_ANSWER = (
    *NAMED_FIGURES,
    *FIGURES,
    *_DEDUCED,
    "status",
    "n",
    "dof",
    "intervals",
    "details",
    "equation",
    "warnings",
)
_MOST_SHOWN = 20
_ROLES: tuple[Role, ...] = ("model", "solver")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Moved:
    data: str
    group: str | None
    model: str
    solver: str
    what: str


@dataclass(frozen=True)
class Change:
    kind: str
    """data, options, plugin, library or platform."""
    what: str


@dataclass(frozen=True)
class Reproduction:
    verdict: Literal["identical", "equal within tolerance", "different"]
    fits: int
    moved: list[Moved]
    changes: list[Change]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        fits = counted(self.fits, "fit")
        lines = [
            {
                "identical": f"identical: {fits} gave the same numbers, to the last bit.",
                "equal within tolerance": f"equal within tolerance: {fits} agreed to {TOLERANCE:g}.",
                "different": f"different: {len(self.moved):,} of {fits} moved.",
            }[self.verdict]
        ]
        for fit in self.moved[:_MOST_SHOWN]:
            lines.append(
                f"  {' / '.join(filter(None, [fit.data, fit.group, fit.model, fit.solver]))}: {fit.what}"
            )
        if len(self.moved) > _MOST_SHOWN:
            lines.append(f"  and {len(self.moved) - _MOST_SHOWN:,} more; --json lists them all")
        if self.changes:
            lines += ["Changed since the run:", *(f"  {one.kind}: {one.what}" for one in self.changes)]
        if self.moved and any(one.what.startswith("fitkit ") for one in self.changes):
            lines.append("fitkit's changelog says what a release computes differently, and how to upgrade.")
        elif self.moved and not self.changes:
            lines.append(
                "The inputs and the code are as recorded: results.json was edited, or a plugin is not seeded."
            )
        return "\n".join(lines)


def reproduce(
    path: str | os.PathLike[str],
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Uses none of the folder's stored fits, and writes nothing."""
    run = Run.open(path)
    assert run.folder is not None
    before, plan = run.results, RunFolder(run.folder).plan()
    with reading(run.folder / "results.json"):
        used = before["provenance"]["plugins"].keys() - {"fitkit"}
        for row, role in product(before["fits"], _ROLES):
            row[f"{role}_options"] = registry().as_recorded(role, row[f"{role}_options"], used)
    absent = used and used - {provider.name for provider in registry().providers() if not provider.error}
    with reading(run.folder / "experiment.json"):
        try:
            now = execute(_as_recorded(plan, used), None, jobs, scheduler, progress).results
        except FitError as error:
            if not absent:
                raise
            advice = "Install it, or give its file with --plugin."
            raise FitError(f"The run used the plugin {listing(sorted(absent))}. {advice} {error}") from None
    with reading(run.folder / "results.json"):
        return compare(before, now)


def _as_recorded(plan: ExperimentPlan, used: Collection[str]) -> ExperimentPlan:
    def named(role: Role, entries: Sequence[Any]) -> list[Any]:
        return [replace(one, options=registry().as_recorded(role, one.options, used)) for one in entries]

    data = [
        replace(one, models=named("model", one.models), solvers=named("solver", one.solvers))
        for one in plan.data
    ]
    return replace(plan, data=data)


def compare(before: Mapping[str, Any], now: Mapping[str, Any]) -> Reproduction:
    old_rows, new_rows = (
        {RunLabels(*(row[key] for key in RunLabels._fields)): row for row in results["fits"]}
        for results in (before, now)
    )
    moved, is_identical = [], True
    every = old_rows | new_rows
    for labels in every:
        old, new = old_rows.get(labels), new_rows.get(labels)
        if old is None or new is None:
            moved.append(
                Moved(*labels, "is no longer in the experiment" if old else "is not in results.json")
            )
            continue
        old = {"log_likelihood": new["log_likelihood"], **old}  # which earlier releases did not record
        if any(old.get(key) != new.get(key) for key in _ANSWER):
            is_identical = False
            if movement := next(_movements(old, new), None):
                moved.append(Moved(*labels, movement))
    moved = moved or list(_dethroned(before, now))
    changes = list(_changes(before, now, old_rows, new_rows))
    if moved:
        return Reproduction("different", len(every), moved, changes)
    return Reproduction("identical" if is_identical else "equal within tolerance", len(every), moved, changes)


def _movements(old: Row, new: Row) -> Iterator[str]:
    for key in ("status", "n", "dof"):
        if old[key] != new[key]:
            yield f"{key} was {old[key]}, now {new[key]}" + (f" ({new['reason']})" if new["reason"] else "")
    if old["params"].keys() != new["params"].keys() or old["derived"].keys() != new["derived"].keys():
        was, now = (listing([*row["params"], *row["derived"]]) for row in (old, new))
        yield f"the parameters were {was}, now {now}"
        return
    rounding = max((row.get("score") or {}).get("cost_rounding", 0.0) for row in (old, new))
    is_exact = new["cost"] is not None and new["cost"] <= rounding
    old_values, old_errors = old["params"] | old["derived"], old["stderr"] | old["derived_stderr"]
    errors = new["stderr"] | new["derived_stderr"]
    for name, value in (new["params"] | new["derived"]).items():
        error = errors[name]
        if error is None and old_errors[name] is None and _is_undetermined(new):
            continue  # Other values fit as well, so only the cost can be compared.
        # An exact fit's errors are rounding noise, and so is any value that is not far larger.
        size = TOLERANCE * max(abs(value or 0), error or 0) + (100 * (error or 0) if is_exact else 0)
        yield from _beyond(name, old_values[name], value, size)
        if not is_exact:
            width = SPREAD_TOLERANCE * (error or 0)
            yield from _beyond(f"the standard error of {name}", old_errors[name], error, width)
            ends = (row.get("intervals", {}).get(name, (None, None)) for row in (old, new))
            for side, was, now in zip(("lower", "upper"), *ends):
                reach = SPREAD_TOLERANCE * abs((now or 0) - (value or 0))
                yield from _beyond(f"the {side} limit of {name}", was, now, max(width, reach) + size)
    for key in ("rss", "cost"):
        cost = new[key] or 0
        yield from _beyond(key, old[key], new[key], TOLERANCE * cost + 2 * sqrt(rounding * cost) + rounding)
    for key in () if is_exact else ("r_squared", "aic", "aicc", "bic", "log_likelihood"):
        noise = 2 * sqrt(rounding / new["cost"]) if new["cost"] else 0
        size = (TOLERANCE + noise) * (abs(new[key] or 0) + (1 if key == "r_squared" else new["n"]))
        for movement in _beyond(key, old[key], new[key], size):
            yield f"{movement}, though the parameters and the cost are the same"
    if not is_exact and not _is_undetermined(new):
        yield from _further_movements(old, new)


def _further_movements(old: Row, new: Row) -> Iterator[str]:
    """The numbers that have no error to be judged by. Details may be a model's whole answer."""
    for key in ("details", *_DEDUCED):
        if key == "p_values" and old.get("p_method", "wald") != new.get("p_method", "wald"):
            continue  # Those of another test are no movement of the fit.
        was, now = (dict(_numbers_in(row.get(key), key)) for row in (old, new))
        # Below the floor, a number is what rounding left of zero.
        floor = 1e-9 * max(map(abs, now.values()), default=0) if key == "details" else SPREAD_TOLERANCE
        for name in filter(was.__contains__, now):
            yield from _beyond(name, was[name], now[name], 2 * SPREAD_TOLERANCE * abs(now[name]) + floor)


def _numbers_in(value: Any, name: str) -> Iterator[tuple[str, float]]:
    """Whole numbers are left out: they count a solver's steps, or show in the degrees of freedom."""
    if isinstance(value, float):
        yield name, value
    elif isinstance(value, Mapping | list):
        for key, entry in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _numbers_in(entry, f"{name}.{key}")


def _dethroned(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[Moved]:
    """The models that were recommended, and now do not even tie for first."""
    leaders = {
        (ranking["data"], ranking["group"], one["model"])
        for ranking in now["rankings"]
        for group in ranking["groups"]
        for one in group["models"]
        if one["recommended"] or one["tied"]
    }
    for ranking in before["rankings"]:
        for group in ranking["groups"]:
            if (place := (ranking["data"], ranking["group"], group["recommended"])) not in leaders:
                yield Moved(*place, "", "was recommended, and no longer is")


def _is_undetermined(row: Row) -> bool:
    """Whether the fit has low rank: a parameter that the data do not determine costs no degree of freedom."""
    return bool(row["dof"] > row["n"] - len(row["params"]) + len(row["fixed"]) and not row["shared"])


def _beyond(name: str, was: float | None, now: float | None, allowed: float) -> Iterator[str]:
    if was != now and (was is None or now is None or not abs(was - now) <= allowed):
        shown = ["none" if value is None else f"{value:.9g}" for value in (was, now)]
        yield f"{name} was {shown[0]}, now {shown[1]}"


def _changes(
    before: Mapping[str, Any],
    now: Mapping[str, Any],
    old_rows: Mapping[RunLabels, Row],
    new_rows: Mapping[RunLabels, Row],
) -> Iterator[Change]:
    hashes = {data["label"]: data["sha256"] for data in before["data"]}
    for data in now["data"]:
        if hashes.get(data["label"], data["sha256"]) != data["sha256"]:
            yield Change("data", f"the columns of {data['label']} are not those that were fitted")
    for key in ("seed", *InferenceOptions.model_fields):
        if before.get(key, now[key]) != now[key]:
            yield Change("options", f"{key} is {now[key]}, not {before[key]}")
    edits: dict[str, None] = {}
    for labels, new in new_rows.items():
        old = old_rows.get(labels, new)
        for role, key in (("model", "model_options"), ("solver", "solver_options"), ("model", "shared")):
            if old[key] != new[key]:
                edits[f"{new[role]} has {json.dumps(new[key])}, not {json.dumps(old[key])}"] = None
    if old_rows.keys() != new_rows.keys():
        edits["experiment.json and results.json list different fits"] = None
    yield from (Change("options", edit) for edit in list(edits)[:_MOST_SHOWN])
    then, here = before["provenance"], now["provenance"]
    yield from (Change(*difference) for difference in differences(then, here))
    if then["platform"] != here["platform"]:
        yield Change("platform", f"this is {here['platform']}, not {then['platform']}")
