"""Fit what a plan asks for, and a folder does not yet hold."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fitkit.engine.batch_solving import core_count
from fitkit.errors import FitError
from fitkit.experiment.cluster import ClusterExecutor
from fitkit.experiment.files_read import CurrentFiles
from fitkit.experiment.fingerprints import is_in_memory, local_file, provenance
from fitkit.experiment.folder import RunFolder
from fitkit.experiment.local import LocalExecutor
from fitkit.experiment.plan import ExperimentPlan
from fitkit.experiment.results import results_of
from fitkit.experiment.tasks import Task, TaskOutcome, cells_of
from fitkit.experiment.worker import WorkerSetup
from fitkit.registry import Provider

Progress = Callable[[int, int], None]
"""Is told how many fits are done, and how many there are."""

MOST_JOBS = 1024
_CURVES_A_PROCESS = 200


class ExecutionResult(NamedTuple):
    results: dict[str, Any]
    outcomes: dict[str, TaskOutcome]
    reused: int
    """How many fits came from the folder."""


def _default_jobs(plan: ExperimentPlan) -> int:
    """Only many curves use every core unasked. Each process must earn its start and its memory."""
    curves = max(len(data.curves) for data in plan.data)
    return max(1, min(core_count(), curves // _CURVES_A_PROCESS))


def executor_for(
    jobs: int, scheduler: str | None, timeout: float | None, plugins: Sequence[Provider]
) -> LocalExecutor | ClusterExecutor:
    if type(jobs) is not int or not 1 <= jobs <= MOST_JOBS:
        raise FitError(f"jobs must be a whole number from 1 to {MOST_JOBS}; got {jobs!r}.")
    in_memory = {plugin.name for plugin in plugins if is_in_memory(plugin)}
    if in_memory and (timeout or scheduler):
        raise FitError(
            f"The plugin {min(in_memory)} exists only in this process, but a timeout or a cluster "
            "needs others. Put it in a file, or install it."
        )
    files = [str(path) for plugin in plugins if (path := local_file(plugin))]
    setup = WorkerSetup(files, provenance(one for one in plugins if one.name not in in_memory), timeout)
    if scheduler is None:
        return LocalExecutor(jobs, setup, in_memory)
    return ClusterExecutor(scheduler, setup)


def execute(
    plan: ExperimentPlan,
    folder: RunFolder | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> ExecutionResult:
    cells, plugins = cells_of(plan)
    executor = executor_for(_default_jobs(plan) if jobs is None else jobs, scheduler, plan.timeout, plugins)
    tasks = {task.key: task for cell in cells for _, task in cell.batches}
    outcomes: dict[str, TaskOutcome] = {}
    files = CurrentFiles(filter(None, map(local_file, plugins)))
    for key in tasks if folder is not None else ():
        stored = folder and folder.outcome(key)
        # A failure may have been the machine's, so it is tried again.
        if stored and all(
            entry["result"]["status"] != "failed" and files.match(entry.get("files", {})) for entry in stored
        ):
            outcomes[key] = stored
    total = sum(len(task.curves) for task in tasks.values())
    done = reused = sum(map(len, outcomes.values()))
    lock = threading.Lock()

    def finished(task: Task, outcome: TaskOutcome) -> None:
        nonlocal done
        if folder is not None:
            folder.store(task.key, outcome)
        with lock:
            outcomes[task.key] = outcome
            done += len(outcome)
            if progress is not None:
                progress(done, total)

    if progress is not None:
        progress(done, total)
    executor.run([task for key, task in tasks.items() if key not in outcomes], finished)
    results = results_of(plan, cells, outcomes, provenance(plugins))
    if folder is not None:
        folder.write(plan, results)
    return ExecutionResult(results, outcomes, reused)
