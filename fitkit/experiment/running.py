"""Fit what a plan asks for, and a folder does not yet hold."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from fitkit.engine.batching import core_count
from fitkit.experiment.executors import executor_for
from fitkit.experiment.files_read import CurrentFiles
from fitkit.experiment.fingerprints import local_file, provenance
from fitkit.experiment.folder import RunFolder
from fitkit.experiment.plan import Plan
from fitkit.experiment.results import results_of
from fitkit.experiment.tasks import Outcome, Task, cells_of

Progress = Callable[[int, int], None]
"""Is told how many fits are done, and how many there are."""


_CURVES_A_PROCESS = 200


class Executed(NamedTuple):
    results: dict[str, Any]
    outcomes: dict[str, Outcome]
    reused: int
    """How many fits came from the folder."""


def _default_jobs(plan: Plan) -> int:
    """Only many curves use every core unasked. Each process must earn its start and its memory."""
    curves = max(len(data.curves) for data in plan.data)
    return max(1, min(core_count(), curves // _CURVES_A_PROCESS))


def execute(
    plan: Plan,
    folder: RunFolder | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Executed:
    cells, plugins = cells_of(plan)
    executor = executor_for(_default_jobs(plan) if jobs is None else jobs, scheduler, plan.timeout, plugins)
    tasks = {task.key: task for cell in cells for _, task in cell.batches}
    outcomes: dict[str, Outcome] = {}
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

    def finished(task: Task, outcome: Outcome) -> None:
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
    return Executed(results, outcomes, reused)
