"""A finished run: its results as plain values, and each fit as a Fit on demand."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from fitkit.core.model import Model
from fitkit.data.columns import Data
from fitkit.engine import Fit, NoFit, from_saved, resolve_model
from fitkit.engine.fits import LazyFits
from fitkit.engine.result import RunLabels
from fitkit.errors import FitError, listing, suggest
from fitkit.experiment.folder import RunFolder
from fitkit.experiment.plan import LabelledCurve, PlannedDataSet
from fitkit.experiment.results import succeeded
from fitkit.experiment.stored_data import read_data
from fitkit.experiment.tasks import TaskOutcome
from fitkit.files import reading
from fitkit.registry import registry
from fitkit.report import terminal
from fitkit.selection.ranking import rank_records
from fitkit.selection.solver_comparison import best_of, by_model

OutcomeOf = Callable[[str], TaskOutcome | None]
CurvesOf = Callable[[str], Sequence[LabelledCurve]]


class RunFits(LazyFits):
    """A Fit for each row of the results. Each also has `labels`, and its `to_dict()` is the whole row."""

    def __init__(self, results: Mapping[str, Any], outcome_of: OutcomeOf, curves_of: CurvesOf) -> None:
        self._rows, self._outcome_of, self._curves_of = results["fits"], outcome_of, curves_of
        self._plugins = results["provenance"]["plugins"].keys()
        self._made = {}

    def __len__(self) -> int:
        return len(self._rows)

    def build(self, index: int) -> Fit:
        row = self._rows[index]
        labels = RunLabels(*(row[key] for key in RunLabels._fields))
        if row["status"] in ("skipped", "failed"):
            fit: Fit = NoFit(_model_of(row), row["solver"], row["status"], row["reason"])
        else:
            outcome, data = self._outcome_of(row["key"]), self._curves_of(labels.data)[row["curve"]][1]
            if outcome is None or not isinstance(data, Data):
                raise FitError(
                    f"The run's fits/{row['key']}.json is missing or damaged. Run the experiment again."
                )
            saved = outcome[row["member"]]
            model = registry().as_recorded("model", saved["model"], self._plugins)
            fit = from_saved(
                saved | {"model": model, "result": saved["result"] | {"model": labels.model}}, data
            )
        vars(fit).update(labels=labels, label=labels.model, to_dict=partial(deepcopy, row))
        return fit

    def __repr__(self) -> str:
        return f"<{len(self):,} fits>"


def _model_of(row: Mapping[str, Any]) -> Model:
    try:
        return resolve_model(row["model_options"])
    except FitError:  # Its plugin is not loaded.
        absent: type[Model] = type("Absent", (Model,), {"name": row["model_options"]["name"]})
        return absent()


class Run:
    """What `fitkit.run` returns, and `Run.open` reads back."""

    results: dict[str, Any]
    """The content of results.json."""
    fits: RunFits
    folder: Path | None
    reused: int
    """How many fits were taken from the folder and not made again."""

    def __init__(
        self,
        results: dict[str, Any],
        outcome_of: OutcomeOf,
        curves_of: CurvesOf,
        folder: Path | None,
        reused: int,
    ) -> None:
        self.results, self.folder, self.reused = results, folder, reused
        self.fits = RunFits(results, outcome_of, curves_of)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Read a run folder. Nothing is fitted, and nothing is written."""
        folder = RunFolder(Path(path).parent if Path(path).name == "results.json" else Path(path))
        results = folder.results()
        with reading(folder.path / "results.json"):
            files = {data["label"]: (data["file"], data["sha256"]) for data in results["data"]}
            for row in results["fits"]:
                _ = (
                    files[row["data"]],
                    [row[key] for key in (*RunLabels._fields, "status", "key", "curve", "index")],
                )

            @cache
            def curves_of(label: str) -> Sequence[LabelledCurve]:
                file, sha256 = files[label]
                curves = read_data(folder.path, file)
                if PlannedDataSet(label, "", curves, (), ()).sha256 != sha256:
                    raise FitError(
                        f"The columns of {folder.path / file} are not those that were fitted. "
                        "Run the experiment again."
                    )
                return curves

            return cls(results, cache(folder.outcome), curves_of, folder.path, len(results["fits"]))

    @property
    def ok(self) -> bool:
        """Whether each data set has a converged fit, and nothing failed."""
        return succeeded(self.results)

    def rows(self, **labels: str | None) -> list[dict[str, Any]]:
        """The rows of the results with these labels: any of data, group, model and solver."""
        rows: list[dict[str, Any]] = self.results["fits"]
        for key, label in labels.items():
            if key not in RunLabels._fields:
                raise FitError(f"Fits have no label called {key!r}. {suggest(key, RunLabels._fields)}")
            if label is not None:
                known = dict.fromkeys(row[key] for row in rows if row[key] is not None)
                if str(label) not in known:
                    raise FitError(f"The run has no {key} called {label!r}. {suggest(str(label), known)}")
                rows = [row for row in rows if row[key] == str(label)]
        return rows

    def find(self, **labels: str | None) -> list[Fit]:
        """The fits with these labels: any of data, group, model and solver."""
        return [self.fits[row["index"]] for row in self.rows(**labels)]

    def best(self, **labels: str | None) -> Fit:
        """The recommended model's best fit, among those with these labels. They must leave one curve."""
        chosen = self.best_of_each_curve(**labels)
        if len(chosen) > 1:
            key = "data" if len({row["data"] for row in chosen}) > 1 else "group"
            names = list(dict.fromkeys(repr(row[key]) for row in chosen))
            raise FitError(f"The run has several curves. Choose the {key}: {listing(names)}.")
        return self.fits[int(chosen[0]["index"])]

    def best_of_each_curve(self, **labels: str | None) -> list[dict[str, Any]]:
        """The recommended row of each curve that has a converged fit with these labels."""
        rows, by_curve = self.rows(**labels), dict[tuple[str, int], list[dict[str, Any]]]()
        for row in rows:
            if row["status"] == "converged":
                by_curve.setdefault((row["data"], row["curve"]), []).append(row)
        if not by_curve:
            raise FitError(f"No fit converged{': ' + rows[0]['reason'] if rows else '.'}")
        chosen = []
        for rivals in by_curve.values():
            ranked = [one for group in rank_records(rivals)["groups"] for one in group["models"]]
            first = best_of(rivals, next(iter(by_model(rivals).values())))
            chosen.append(rivals[next((one["index"] for one in ranked if one["recommended"]), first)])
        return chosen

    def __str__(self) -> str:
        return terminal.text(self.results)

    def _repr_html_(self) -> str:
        from fitkit.report import page

        return page.html(self.results, self.fits.build)

    def __repr__(self) -> str:
        return f"<Run {self.results['name']}: {len(self.fits):,} fits>"
