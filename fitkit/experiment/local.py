"""Run tasks on this machine. Every executor gives each task the same outcome."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

from fitkit.experiment.stopwatch import Stopwatch
from fitkit.experiment.tasks import Task, TaskOutcome, one_blas_thread, perform
from fitkit.experiment.worker import Worker, WorkerSetup

Finished = Callable[[Task, TaskOutcome], None]
"""An executor's `run` calls it once for each task, in any order and from any thread."""

_WORTH_A_PROCESS = 0.2
"""Seconds that a run lasts before it starts workers. They start on another core, while it goes on."""


class LocalExecutor:
    """This process and up to `jobs` - 1 workers; or `jobs` workers, for tasks that may have to be killed."""

    def __init__(self, jobs: int, setup: WorkerSetup, in_memory: set[str]) -> None:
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
        pool = [Worker(self.setup) for _ in range(workers)]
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

        with ThreadPoolExecutor(max(workers, 1)) as threads:
            try:
                serving = [threads.submit(serve, worker) for worker in pool]
                if helping:
                    with one_blas_thread(), Stopwatch() as watch:
                        for task in taken_from(queue):
                            finished(task, perform(task, watch, threads=None if self.jobs == 1 else 1))
                    over.set()
                    for worker in set(pool) - busy:
                        worker.kill()
                raise_first_failure(serving)
            finally:
                queue.clear()
                over.set()
                for worker in pool:
                    worker.kill()


def _keep_busy(worker: Worker, queue: deque[Task], finished: Finished) -> None:
    """Each outcome is stored while the worker is already at its next task."""
    with ThreadPoolExecutor(1) as writer:
        storing = writer.submit(lambda: None)
        for task in taken_from(queue):
            earlier, storing = storing, writer.submit(finished, task, worker.perform(task))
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
