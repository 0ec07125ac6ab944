"""A run folder: who may write to it, and what it holds. docs/reproducing.md describes the format."""

import json
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any
from zlib import crc32

from fitkit.errors import FitError
from fitkit.experiment import format1
from fitkit.experiment.plan import ExperimentPlan, ModelEntry, PlannedDataSet, SolverEntry
from fitkit.experiment.results import FORMAT, READABLE_FORMATS
from fitkit.experiment.spreadsheet import results_csv, subjects_csv
from fitkit.experiment.stored_data import file_of, read_data, table_of, write_data
from fitkit.experiment.tasks import TaskOutcome, hashed
from fitkit.files import (
    RunError,
    json_bytes,
    json_text,
    reading,
    sync_folder,
    unfinished_in,
    visible_names,
    write_together,
    write_whole,
)
from fitkit.inference.options import InferenceOptions
from fitkit.lazy import plain

MARKER, LOCK = ".fitkit-run.json", ".fitkit-lock"
_KEY = re.compile(r"[0-9a-f]{16,32}")


class FolderOccupied(FitError):
    """The folder holds something that a run must not replace."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _read(self, name: str) -> Any:
        path = self.path / name
        if not path.is_file():
            problem = (
                "is not finished; run it again" if (self.path / MARKER).exists() else "is not a run folder"
            )
            raise FitError(f"{self.path} {problem}: it has no {name}.")
        with reading(path):
            content = json.loads(path.read_bytes())
            if content["format"] not in READABLE_FORMATS:
                found = f"{path} has format {content['format']!r}"
                raise FitError(f"{found}; this fitkit reads formats up to {FORMAT}. Upgrade fitkit.")
        return content

    def results(self) -> dict[str, Any]:
        results = self._read("results.json")
        with reading(self.path / "results.json"):
            return format1.results_with_noise(results) if results["format"] == 1 else dict(results)

    def plan(self) -> ExperimentPlan:
        saved = self._read("experiment.json")
        with reading(self.path / "experiment.json"):
            data_sets = [
                PlannedDataSet(
                    **{key: data[key] for key in ("label", "summary", "source", "credit", "truth")},
                    by=data.get("by", ()),
                    choice=data.get("choice"),
                    curves=read_data(self.path, data["file"]),
                    models=[ModelEntry(**model) for model in data["models"]],
                    solvers=[SolverEntry(**solver) for solver in data["solvers"]],
                )
                for data in saved["data"]
            ]
            facts = {field.name: saved[field.name] for field in fields(ExperimentPlan) if field.name in saved}
            inference = InferenceOptions.parse(saved["inference"], "experiment.json").model_dump()
            facts |= {"data": data_sets, "inference": inference}
        return self.continued(ExperimentPlan(**facts))

    def continued(self, plan: ExperimentPlan) -> ExperimentPlan:
        """The plan, in which the models that a run of format 1 fitted here keep their noise."""
        saved, noises = self._saved(), {}
        # A damaged record is reported by whatever needs it; a run replaces it.
        with suppress(FitError, LookupError, TypeError):
            if saved["format"] == 1:
                noises = format1.fitted_noises(self._read("results.json"))
            else:
                models = [(data["label"], model) for data in saved["data"] for model in data["models"]]
                noises = {
                    (label, model["label"]): model["options"]["noise"]
                    for label, model in models
                    if model["keeps_noise"]
                }
        return format1.plan_with_noise(plan, noises) if noises else plan

    def outcome(self, key: str) -> TaskOutcome | None:
        """None if it was never stored, or is no longer as it was stored."""
        if not _KEY.fullmatch(key):
            return None
        try:
            content = (self.path / "fits" / f"{key}.json").read_bytes()
        except OSError:
            return None
        body = content.partition(b"\n")[2]
        is_whole = content.startswith(tuple(_heading(key, body, version) for version in READABLE_FORMATS))
        return list(json.loads(content)["fits"]) if is_whole else None

    def store(self, key: str, outcome: TaskOutcome) -> None:
        body = b'"fits": %s}\n' % json_text(outcome).encode()
        write_whole(self.path / "fits" / f"{key}.json", _heading(key, body) + body, durable=False)

    @contextmanager
    def claimed(self, plan: ExperimentPlan) -> Iterator[None]:
        """Hold the folder for one run of `plan`. A second run waits, and then finds its fits done."""
        from filelock import FileLock, Timeout

        with ExitStack() as held:
            try:
                self._refuse_other_files()
                self.path.mkdir(parents=True, exist_ok=True)
                lock = FileLock(self.path / LOCK)
                try:
                    held.enter_context(lock.acquire(blocking=False))
                except Timeout:
                    print(f"fitkit: waiting for another run that is using {self.path}", file=sys.stderr)
                    held.enter_context(lock.acquire())
                self._refuse_other_experiment(plan)
                write_whole(self.path / MARKER, json_bytes({"format": FORMAT} | self._identity(plan)))
                sync_folder(self.path.parent)
                for part in ("fits", "data"):
                    (self.path / part).mkdir(exist_ok=True)
            except OSError as error:
                raise RunError(f"Could not write to {self.path}: {error.strerror}.") from None
            yield

    def _refuse_other_files(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise FolderOccupied(f"{self.path} is a file. Give a new or empty folder for the results.")
        names = visible_names(self.path)
        # A copy may have lost its hidden files.
        is_copy = {"experiment.json", "results.json", "fits"} <= names and self._saved()
        if names and not (self.path / MARKER).exists() and not is_copy:
            raise FolderOccupied(
                f"{self.path} holds files that fitkit did not make, so nothing was written. "
                "Give a new or empty folder for the results."
            )

    def _saved(self) -> Any:
        with suppress(FitError):
            return self._read("experiment.json")
        return None

    def _identity(self, plan: ExperimentPlan) -> dict[str, Any]:
        """Paths are hashed, as folders get sent on. The relative one lets a project move with its runs."""
        paths = [plan.origin] if plan.origin else []
        with suppress(ValueError):
            paths += [os.path.relpath(path, self.path.resolve()) for path in paths]
        return {"name": plan.name, "origin": plan.origin_name, "places": list(map(hashed, paths))}

    def _refuse_other_experiment(self, plan: ExperimentPlan) -> None:
        saved = self._saved()
        earlier = self._read(MARKER) if (self.path / MARKER).exists() else saved
        if earlier is None or (saved is None and not visible_names(self.path / "fits")):
            return
        places = self._identity(plan)["places"]
        is_same_file = any(place in earlier.get("places", ()) for place in places)
        # An unfinished run that came from no file has only its name to go by.
        is_unplaced = saved is None and not places and not earlier.get("places")
        if earlier.get("name") == plan.name and (is_same_file or is_unplaced):
            return
        with reading(self.path / "experiment.json"):
            if saved is not None and _grid(saved) <= _grid(self._resolved(plan)):
                return
        source = f", from {earlier['origin']}" if earlier.get("origin") else ""
        raise FolderOccupied(
            f"{self.path} holds the results of another experiment ({earlier.get('name')!r}{source}), "
            "so nothing was written. Give another folder, or delete that one."
        )

    def write(self, plan: ExperimentPlan, results: Mapping[str, Any]) -> None:
        """results.json goes last, so whatever it names is there."""
        earlier_data, subjects = self._data_files(), subjects_csv(results)
        self._make_way_for(subjects)
        sync_folder(self.path / "fits")
        for data in {file_of(data): data for data in plan.data}.values():
            write_data(self.path, data, len(plan.data))
        contents = {
            **({"subjects.csv": subjects} if subjects else {}),
            "results.csv": results_csv(results),
            "experiment.json": json_bytes(self._resolved(plan)),
            "results.json": json_bytes(results),
        }
        # Reports take seconds, and a run that is stopped then must not leave old ones beside new results.
        for report in ("report.html", "results.xlsx"):
            with suppress(OSError):  # If a spreadsheet has it open, writing the new one says so.
                (self.path / report).unlink()
        write_together({self.path / name: content for name, content in contents.items()})
        self._prune(earlier_data - self._data_files(), {row["key"] for row in results["fits"]})

    def _make_way_for(self, subjects: bytes) -> None:
        """Not every run has a subjects.csv, so one that the earlier results do not explain is the user's."""
        path = self.path / "subjects.csv"
        try:
            found, earlier = path.read_bytes(), subjects_csv(self.results())
        except (OSError, FitError, LookupError, TypeError, ValueError, AttributeError):
            return
        if subjects and not earlier and found != subjects:
            raise FitError(f"{path} is not fitkit's, so no results were written. Move it, and run again.")
        if not subjects and earlier and found == earlier:
            with suppress(OSError):
                path.unlink()

    def _data_files(self) -> set[Path]:
        """Those that experiment.json names, each with its table."""
        files: set[Path] = set()
        with suppress(LookupError, TypeError):
            for data in self._saved()["data"]:
                with suppress(FitError):
                    files |= {table_of(self.path, data["file"]), self.path / data["file"]}
        return files

    def _prune(self, old_data: Collection[Path], wanted_fits: Collection[str]) -> None:
        """Remove only what a run is proved to have written. A stored fit holds its own key and checksum."""
        fits = (self.path / "fits").glob("*.json")
        old_fits = [path for path in fits if path.stem not in wanted_fits and self.outcome(path.stem)]
        leftovers = [
            path for part in ("", "data", "fits", "plots") for path in unfinished_in(self.path / part)
        ]
        for path in [*old_data, *old_fits, *leftovers]:
            with suppress(OSError):
                path.unlink()

    def _resolved(self, plan: ExperimentPlan) -> dict[str, Any]:
        settings = {key: value for key, value in vars(plan).items() if key != "data"}
        return (
            {"format": FORMAT} | settings | self._identity(plan) | {"data": list(map(_described, plan.data))}
        )


@contextmanager
def claim(plan: ExperimentPlan, out: Path, or_beside: bool = False) -> Iterator[RunFolder]:
    """With `or_beside`, an occupied `out` gives way to out-2, out-3 and so on."""
    with ExitStack() as held:
        for number in count(1):
            folder = RunFolder(out if number == 1 else out.with_name(f"{out.name}-{number}"))
            try:
                held.enter_context(folder.claimed(plan))
                break
            except FolderOccupied:
                if not or_beside:
                    raise
        yield folder


def _heading(key: str, body: bytes, version: int = FORMAT) -> bytes:
    return b'{"format": %d, "key": "%s", "crc32": %d,\n' % (version, key.encode(), crc32(body))


def _described(data: PlannedDataSet) -> dict[str, Any]:
    source = dict(data.source)
    if os.path.isabs(source.get("path") or ""):
        source["path"] = os.path.basename(source["path"])
    return (
        {key: getattr(data, key) for key in ("label", "summary", "credit", "truth", "sha256", "by", "choice")}
        | {"file": file_of(data), "source": plain(source)}
        | {"models": list(map(vars, data.models)), "solvers": list(map(vars, data.solvers))}
    )


def _grid(resolved: Mapping[str, Any]) -> set[str]:
    """The fits as they were asked for."""

    def asked(model: Mapping[str, Any]) -> list[Any]:
        unasked = ("noise",) if model.get("keeps_noise") else ()
        options = {key: value for key, value in model["options"].items() if key not in unasked}
        return [options, model["shared"], *model.get("differences", ())]

    # An option that an earlier release lacked was at its default.
    settings = resolved["seed"], InferenceOptions().model_dump() | resolved["inference"]
    return {
        hashed([settings, data["sha256"], *asked(model), solver["options"]])
        for data in resolved["data"]
        for model in data["models"]
        for solver in data["solvers"]
    }
