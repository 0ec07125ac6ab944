"""Where tasks run. Every executor gives each task the same outcome."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Protocol

from fitkit.errors import FitError
from fitkit.experiment import fingerprints
from fitkit.experiment.tasks import Outcome, Task, one_blas_thread, perform
from fitkit.experiment.worker import Setup, Worker
from fitkit.registry import Provider

Finished = Callable[[Task, Outcome], None]

MOST_JOBS = 1024
_WORTH_A_PROCESS = 0.2
"""Seconds that a run lasts before it starts workers. They start on another core, while it goes on."""


class Executor(Protocol):
    def run(self, tasks: Sequence[Task], finished: Finished) -> None:
        """Call `finished` once for each task, in any order and from any thread."""


def executor_for(
    jobs: int, scheduler: str | None, timeout: float | None, plugins: Sequence[Provider]
) -> Executor:
    if type(jobs) is not int or not 1 <= jobs <= MOST_JOBS:
        raise FitError(f"jobs must be a whole number from 1 to {MOST_JOBS}; got {jobs!r}.")
    in_memory = {plugin.name for plugin in plugins if fingerprints.is_in_memory(plugin)}
    if in_memory and (timeout or scheduler):
        raise FitError(
            f"The plugin {min(in_memory)} exists only in this process, but a timeout or a cluster "
            "needs others. Put it in a file, or install it."
        )
    files = [str(path) for plugin in plugins if (path := fingerprints.local_file(plugin))]
    setup = Setup(
        files, fingerprints.provenance(one for one in plugins if one.name not in in_memory), timeout
    )
    if scheduler is None:
        return LocalExecutor(jobs, setup, in_memory)
    from fitkit.experiment.cluster import ClusterExecutor

    return ClusterExecutor(scheduler, setup)


class LocalExecutor:
    """This process and up to `jobs` - 1 workers; or `jobs` workers, for tasks that may have to be killed."""

    def __init__(self, jobs: int, setup: Setup, in_memory: set[str]) -> None:
        # Workers share this installation; only a plugin file is likely to be edited during a run.
        plugins = {name: code for name, code in setup.expected["plugins"].items() if name != "fitkit"}
        self.setup = replace(setup, expected={"libraries": {}, "plugins": plugins})
        self.jobs, self.in_memory = jobs, in_memory

    def run(self, tasks: Sequence[Task], finished: Finished) -> None:
        here: deque[Task] = deque()
        anywhere: deque[Task] = deque()
        apart: deque[Task] = deque()
        for task in tasks:
            is_risky = task.plugins or self.setup.timeout
            (here if self.in_memory.intersection(task.plugins) else apart if is_risky else anywhere).append(
                task
            )
        self._drain(here, finished, 0, helping=True)
        if apart and self.jobs > 1:
            apart += taken_from(anywhere)
        self._drain(anywhere, finished, min(self.jobs, len(anywhere)) - 1, helping=True)
        self._drain(apart, finished, min(self.jobs, len(apart)), helping=False)

    def _drain(self, queue: deque[Task], finished: Finished, workers: int, helping: bool) -> None:
        if not queue:
            return
        crew = [Worker(self.setup) for _ in range(workers)]
        over, busy = threading.Event(), set()

        def serve(worker: Worker) -> None:
            try:
                if not over.wait(_WORTH_A_PROCESS if helping else 0) and queue:
                    worker.start()
                    busy.add(worker)
                    _keep_busy(worker, queue, finished)
            except BaseException:
                if worker in busy or not over.is_set():
                    queue.clear()
                    raise
            finally:
                worker.close()

        with ThreadPoolExecutor(max(workers, 1)) as threads, _quick_thread_switches(helping and workers > 0):
            try:
                serving = [threads.submit(serve, worker) for worker in crew]
                if helping:
                    with one_blas_thread():
                        for task in taken_from(queue):
                            finished(task, perform(task, threads=None if self.jobs == 1 else 1))
                    over.set()
                    for worker in set(crew) - busy:
                        worker.kill()
                raise_first_failure(serving)
            finally:
                queue.clear()
                over.set()
                for worker in crew:
                    worker.kill()


def _keep_busy(worker: Worker, queue: deque[Task], finished: Finished) -> None:
    """Each outcome is stored while the worker is already at its next task."""
    with ThreadPoolExecutor(1) as clerk:
        storing = clerk.submit(lambda: None)
        for task in taken_from(queue):
            earlier, storing = storing, clerk.submit(finished, task, worker.perform(task))
            earlier.result()
        storing.result()


def taken_from(queue: deque[Task]) -> Iterator[Task]:
    """Safe for several threads at once."""
    with suppress(IndexError):
        while True:
            yield queue.popleft()


def raise_first_failure(futures: Sequence[Future[None]]) -> None:
    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
        future.result()


@contextmanager
def _quick_thread_switches(wanted: bool) -> Iterator[None]:
    """While this process fits, each thread that feeds a worker would wait 5 ms at a time for the GIL."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4 if wanted else usual)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
