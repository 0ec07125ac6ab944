"""Tasks on a Dask cluster. Each thread of a Dask worker drives a `Worker`, as a local run's threads do.

So timeouts, crashes and BLAS threads are handled alike, no plugin stays loaded in the cluster, and the
code whose fingerprint is checked is the code that runs.
"""

import secrets
import shutil
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.experiment.fingerprints import beside
from fitkit.experiment.local import Finished, raise_first_failure, taken_from
from fitkit.experiment.tasks import Task, TaskOutcome, unfitted
from fitkit.experiment.worker import Worker, WorkerSetup
from fitkit.files import RunError

_WAIT_SECONDS = 30
"""Seconds to wait for a cluster's first worker, or for another after its last has gone."""
_SECONDS_A_MESSAGE = 0.25
_MOST_IN_A_MESSAGE = 64
_WORTH_SCATTERING = 100_000
_MOST_THREADS = 1024
_IDLE_SECONDS = 60


@dataclass(frozen=True)
class _ClusterRun:
    name: str
    setup: WorkerSetup
    plugin_sources: Mapping[str, bytes]
    """By relative path, as the setup's plugin files are."""


class ClusterExecutor:
    def __init__(self, address: str, setup: WorkerSetup) -> None:
        files = dict(enumerate(map(Path, setup.plugin_files)))
        sources = {
            f"{at}/{name}": path.read_bytes()
            for at, file in files.items()
            for name, path in beside(file).items()
        }
        setup = replace(setup, plugin_files=[f"{at}/{file.name}" for at, file in files.items()])
        self.address, self.session = address, _ClusterRun(secrets.token_hex(8), setup, sources)
        self._scattered: dict[str, Any] = {}
        self._lock = threading.Lock()

    def run(self, tasks: Sequence[Task], finished: Finished) -> None:
        if not tasks:
            return
        queue = deque(tasks)
        with self._connected() as client:
            self._check_workers(client)
            # Two messages for each thread, so that none waits for the network.
            feeders = min(2 * sum(client.nthreads().values()), len(tasks), _MOST_THREADS)
            self._over = threading.Event()
            with ThreadPoolExecutor(feeders) as threads:
                try:
                    feed = (self._feed, client, queue, feeders, finished)
                    raise_first_failure([threads.submit(*feed) for _ in range(feeders)])
                finally:
                    queue.clear()
                    self._over.set()

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            from distributed import Client
        except ImportError:
            raise FitError("--scheduler needs Dask: pip install distributed.") from None
        try:
            client = Client(self.address, timeout=10, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise FitError(f"Could not reach a Dask scheduler at {self.address}: {error}") from None
        try:
            yield client
        except (OSError, CancelledError) as error:
            raise RunError(f"Lost the cluster at {self.address}: {error}") from None
        finally:
            with suppress(Exception):
                client.run(_end, self.session.name, on_error="ignore")
            client.close()

    def _check_workers(self, client: Any) -> None:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise RunError(f"The cluster has no workers. Start some: dask worker {self.address}") from None
        for address, answer in client.run(_perform, self.session, [], {}, on_error="return").items():
            # A worker that has just died is no reason to refuse the rest.
            if isinstance(answer, BaseException) and not isinstance(answer, OSError):
                raise FitError(
                    f"The worker {address} is refused. {answer} "
                    "Install the same fitkit, plugins and libraries on every worker."
                )

    def _feed(self, client: Any, queue: deque[Task], feeders: int, finished: Finished) -> None:
        """Dask spends milliseconds on each message, so quick tasks travel together."""
        size = 1
        while tasks := list(islice(taken_from(queue), size)):
            began = time.monotonic()
            for task, outcome in zip(tasks, self._outcomes(client, tasks)):
                finished(task, outcome)
            affordable = int(_SECONDS_A_MESSAGE * len(tasks) / (time.monotonic() - began))
            size = max(1, min(affordable, 2 * size, _MOST_IN_A_MESSAGE, len(queue) // feeders))

    def _outcomes(self, client: Any, tasks: list[Task]) -> list[TaskOutcome]:
        from distributed import KilledWorker

        bare = [replace(task, curves=()) for task in tasks]
        for _ in range(4):
            try:
                curves = {task.curves_key: self._sendable(client, task) for task in tasks}
                return self._result(client, client.submit(_perform, self.session, bare, curves, pure=False))
            except CancelledError:
                # Scattered data are lost with the worker that held them.
                for task in tasks:
                    self._scattered.pop(task.curves_key, None)
            except KilledWorker:
                if len(tasks) > 1:
                    return [outcome for task in tasks for outcome in self._outcomes(client, [task])]
                return [unfitted(tasks[0], "failed", "Each cluster worker that was given this fit died.")]
            except (FitError, OSError):
                raise
            except Exception as error:
                raise RunError(f"The cluster could not run a fit: {type(error).__name__}: {error}") from None
        raise RunError(f"Lost the cluster at {self.address}.")

    def _sendable(self, client: Any, task: Task) -> Any:
        wrapped = _OpaqueCurves(task.curves)
        if sum(data.x.size + data.n for data in task.curves) < _WORTH_SCATTERING:
            return wrapped
        with self._lock:
            if task.curves_key not in self._scattered:
                self._scattered[task.curves_key] = client.scatter(wrapped, hash=False, timeout=_WAIT_SECONDS)
            return self._scattered[task.curves_key]

    def _result(self, client: Any, future: Any) -> list[TaskOutcome]:
        waited = unstaffed = 0
        while not self._over.is_set():
            with suppress(TimeoutError):
                return list(future.result(timeout=1))
            if (waited := waited + 1) % 5 == 0:
                unstaffed = 0 if client.nthreads() else unstaffed + 5
            if unstaffed > _WAIT_SECONDS:
                raise RunError(f"The cluster at {self.address} has lost all its workers.")
        future.cancel()
        raise RunError("The run was stopped.")


class _OpaqueCurves:
    """Keeps Dask from looking inside."""

    def __init__(self, curves: Sequence[Data]) -> None:
        self.curves = curves


# The rest runs on the Dask workers.


class _WorkerPool:
    """One run's processes on one Dask worker. They go when the run ends, or has been silent for a while."""

    def __init__(self, session: _ClusterRun) -> None:
        self.name, self.folder = session.name, Path(tempfile.mkdtemp(prefix="fitkit-"))
        for name, source in session.plugin_sources.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(source)
        files = [str(self.folder / name) for name in session.setup.plugin_files]
        self.setup = replace(session.setup, plugin_files=files)
        self.workers: list[Worker] = []
        self.idle: list[Worker] = []
        self.last_used = time.monotonic()
        threading.Thread(target=self._end_when_abandoned, daemon=True).start()

    def _end_when_abandoned(self) -> None:
        while self.name in _pools:
            time.sleep(5)
            with _pools_lock:
                if len(self.idle) == len(self.workers) and time.monotonic() - self.last_used > _IDLE_SECONDS:
                    _end(self.name)


_pools: dict[str, _WorkerPool] = {}
_pools_lock = threading.RLock()


def _perform(
    session: _ClusterRun, tasks: Sequence[Task], wrapped: Mapping[str, _OpaqueCurves]
) -> list[TaskOutcome]:
    with _pools_lock:
        pool = _pools[session.name] = _pools.get(session.name) or _WorkerPool(session)
        if not pool.idle:
            pool.workers.append(Worker(pool.setup))
        worker = pool.idle.pop() if pool.idle else pool.workers[-1]
    try:
        worker.start()
        return [worker.perform(replace(task, curves=wrapped[task.curves_key].curves)) for task in tasks]
    except BaseException:
        worker.close()
        raise
    finally:
        with _pools_lock:
            pool.idle.append(worker)
            pool.last_used = time.monotonic()


def _end(name: str) -> None:
    with _pools_lock:
        if pool := _pools.pop(name, None):
            for worker in pool.workers:
                worker.close() if worker in pool.idle else worker.kill()
            shutil.rmtree(pool.folder, ignore_errors=True)
