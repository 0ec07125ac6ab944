"""The unit of work that every executor runs, and that a run folder stores under its key."""

import gc
import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from typing import Any

import numpy as np

from fitkit import engine
from fitkit.core.model import Model
from fitkit.core.solver import Solver
from fitkit.data.columns import Data
from fitkit.engine import Fit, Unsuitable, fit_data, resolve_model, resolve_solver, to_saved
from fitkit.engine.anova import anova
from fitkit.engine.assessment import assess
from fitkit.engine.posing import status_of
from fitkit.engine.sharing import without_joint_derived
from fitkit.errors import FitError
from fitkit.experiment.across_curves import across_curves
from fitkit.experiment.fingerprints import outside_providers, provenance
from fitkit.experiment.plan import ExperimentPlan, ModelEntry, PlannedDataSet, SolverEntry
from fitkit.experiment.stopwatch import Stopwatch
from fitkit.inference.options import InferenceOptions
from fitkit.lazy import plain
from fitkit.registry import Provider

# A curve's fit may start from its neighbours', so batches must not depend on the number of workers.
BATCH = 32
_LARGE = 100_000

TaskOutcome = list[dict[str, Any]]
"""For each curve of a task: what `to_saved` gives, with the assessment and the time in its `result`."""


@dataclass(frozen=True, slots=True)
class Task:
    key: str
    """A hash of everything that the outcome depends on."""
    model: Mapping[str, Any]
    solver: Mapping[str, Any]
    shared: Sequence[str]
    seed: int
    inference: Mapping[str, Any]
    ranked: bool
    curves: Sequence[Data]
    curves_key: str
    plugins: tuple[str, ...]
    """The plugins, other than built-ins, that it runs."""
    differences: Sequence[str] = ()
    labels: Sequence[str] = ()
    """Of the curves, if they are all of their data set's and must be fitted together."""

    def one_by_one(self) -> list["Task"]:
        return [
            replace(self, curves=[data], curves_key=f"{self.curves_key}/{at}")
            for at, data in enumerate(self.curves)
        ]


@dataclass(frozen=True, slots=True)
class GridCell:
    """One model and solver on one data set, and the task of each batch of its curves' positions."""

    data: PlannedDataSet
    model: ModelEntry
    solver: SolverEntry
    batches: Sequence[tuple[Sequence[int], Task]]


def cells_of(plan: ExperimentPlan) -> tuple[list[GridCell], list[Provider]]:
    """The grid, and the plugins other than built-ins that it needs."""
    cells = []
    providers: dict[str, Provider] = {}
    code_keys: dict[tuple[str, ...], str] = {}
    for data in plan.data:
        kinds = {model.is_together for model in data.models}
        batches = {together: _batches(data, together) for together in kinds}
        for model in data.models:
            # A lone model need not pay for cross-validation. Otherwise its rivals must not enter its key.
            uses_folds = (
                plan.inference["rank_by"] == "cv" or model.options.get("loss", "squared") != "squared"
            )
            ranked = len(data.models) > 1 or not uses_folds
            shared = model.shared if len(data.curves) > 1 else ()
            for solver in data.solvers:
                needed = {one.name: one for one in outside_providers(model.options, solver.options)}
                if (plugins := tuple(needed)) not in code_keys:
                    code_keys[plugins] = hashed(provenance(needed.values()))
                    providers |= needed
                job = model.options, solver.options, shared, plan.seed, plan.inference, ranked
                code_key = code_keys[plugins]
                labels = (
                    [str(data.curves[at][0]) for at in data.usable]
                    if model.is_together and len(data.curves) > 1
                    else []
                )
                rest = model.differences, labels
                tasks = [
                    (positions, Task(hashed([*job, code_key, key, *rest]), *job, curves, key, plugins, *rest))
                    for positions, curves, key in batches[model.is_together]
                ]
                cells.append(GridCell(data, model, solver, tasks))
    return cells, list(providers.values())


def _batches(data: PlannedDataSet, together: bool) -> list[tuple[list[int], list[Data], str]]:
    batches: dict[int, list[int]] = {}
    for position in data.usable:
        batches.setdefault(0 if together else position // BATCH, []).append(position)
    return [
        (positions, [data.usable[at] for at in positions], hashed([data.digests[at] for at in positions]))
        for positions in batches.values()
    ]


def hashed(value: Any) -> str:
    """The order of keys counts, since that of `params` and `derived` shows in the results."""
    return sha256(json.dumps(value).encode()).hexdigest()[:32]


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import can bring another."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A BLAS sum's last bits depend on the number of threads, so every executor uses one."""
    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":
        import scipy.linalg  # noqa: F401  It has a BLAS of its own, which must be loaded to be limited.

    with _blas_lock:
        _blas_limits.append(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        # The limit is the whole process's, so runs in several threads undo the latest, not their own.
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


def perform(task: Task, watch: Stopwatch, threads: int | None = 1) -> TaskOutcome:
    """Never raises for a fit's own fault. Past the stopwatch's limit, it ends the process."""
    with _collecting() if task.curves[0].n > _LARGE else nullcontext():
        return _outcome(task, watch, threads)


@contextmanager
def _collecting() -> Iterator[None]:
    """The collector counts objects, and cannot see that a few cycles hold huge arrays.

    What was there before is frozen meanwhile, since a walk through all of it takes longer than a fit.
    """
    is_ours = not gc.get_freeze_count()
    if is_ours:
        gc.freeze()
    try:
        yield
    finally:
        gc.collect()
        if is_ours:
            gc.unfreeze()


def _outcome(task: Task, watch: Stopwatch, threads: int | None) -> TaskOutcome:
    try:
        with np.errstate(all="ignore"), watch.timing():
            model, across = resolve_model(task.model), dict[str, str]()
            if task.labels:
                model, across = without_joint_derived(model)
            solver = resolve_solver(task.solver)
            fits = _fits(task, model, solver, threads)
            seconds = watch.seconds / len(fits)
            options = InferenceOptions.model_construct(**task.inference)
            entries = [_entry(fit, task, options, seconds) for fit in fits]
            if task.differences or across:
                found = across_curves(dict(zip(task.labels, fits)), task.differences, across, solver, options)
                entries[0]["result"]["across_curves"] = found
            return entries
    except (Exception, SystemExit) as error:
        if len(task.curves) > 1 and not (task.labels or isinstance(error, Unsuitable)):
            return [entry for one in task.one_by_one() for entry in perform(one, watch, threads)]
        return unfitted(task, *status_of(error))


def _fits(task: Task, model: Model, solver: Solver | None, threads: int | None) -> Sequence[Fit]:
    if task.shared:
        return list(engine.fit_shared(model, task.curves, task.shared, solver, task.seed))
    if len(task.curves) > 1:
        return list(engine.fit_group(model, task.curves, solver, task.seed, threads=threads))
    return [fit_data(model, task.curves[0], solver, task.seed, record=True)]


def _entry(fit: Fit, task: Task, options: InferenceOptions, seconds: float) -> dict[str, Any]:
    if fit.status in ("skipped", "failed"):
        return no_fit(fit.status, str(fit.reason))
    saved = to_saved(fit)
    # Neither what a plugin gave as words, nor an overflow, may upset the writing of everyone's results.
    assessment = plain(assess(fit, options, task.seed, task.ranked))
    saved["result"] = saved["result"] | assessment | {"seconds": seconds}
    saved["result"]["warnings"] = list(map(str, fit.warnings))
    if options.anova:
        try:
            saved["result"] |= {"anova": anova(fit).to_dict(), "anova_reason": None}
        except FitError as error:
            saved["result"] |= {"anova": None, "anova_reason": str(error)}
    return saved


def unfitted(task: Task, status: str, reason: str) -> TaskOutcome:
    return [no_fit(status, reason) for _ in task.curves]


def no_fit(status: str, reason: str) -> dict[str, Any]:
    return {"result": {"status": status, "reason": reason}}
