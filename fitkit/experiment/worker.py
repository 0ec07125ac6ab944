"""A process that performs tasks, so that a fit that hangs or crashes takes nothing else with it.

It is a fresh interpreter that talks over pipes: a fork would inherit locks and threads, and
multiprocessing's spawn, on which pebble builds, would run the user's script again. loky has no timeout
for a task, and one crash fails all of its pool's tasks.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, BinaryIO

from fitkit.data.columns import Data
from fitkit.errors import FitError, listing
from fitkit.experiment import ONE_THREAD, fingerprints
from fitkit.experiment.files_read import FilesRead
from fitkit.experiment.stopwatch import TIMED_OUT, Stopwatch
from fitkit.experiment.sweeps import flattened
from fitkit.experiment.tasks import Task, TaskOutcome, perform, unfitted
from fitkit.files import RunError
from fitkit.registry import registry

# Ctrl-C reaches every process of the terminal; the parent alone decides what it means.
_PROGRAM = """\
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[1:]
from fitkit.experiment.worker import serve
serve()
"""


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker must load, and what its code must then be."""

    plugin_files: Sequence[str]
    expected: Mapping[str, Any]
    timeout: float | None


class _WorkerDied(Exception):
    pass


def _ending(status: int) -> str:
    return (
        f"exited with status {status}"
        if status >= 0
        else f"was ended by a signal ({signal.strsignal(-status)})"
    )


class Worker:
    """The parent's end. The process starts when it is first needed, and again after each death."""

    def __init__(self, setup: WorkerSetup) -> None:
        self.setup = setup
        self._process: subprocess.Popen[bytes] | None = None
        self._curves_key = ""
        self._closed = False
        self._lock = threading.Lock()

    def start(self) -> None:
        for _ in range(3):
            try:
                self._start()
                return
            except _WorkerDied:
                status = self._reap()
        raise RunError(f"A worker process {_ending(status)} as it started.")

    def _start(self) -> None:
        with self._lock:
            if self._closed:
                raise RunError("The run was stopped.")
            if self._process is not None:
                return
            command, pipe = [sys.executable, "-P", "-c", _PROGRAM, *map(str, sys.path)], subprocess.PIPE
            try:
                self._process = subprocess.Popen(
                    command, stdin=pipe, stdout=pipe, env=os.environ | ONE_THREAD
                )
            except OSError as error:
                raise RunError(f"Could not start a worker process: {error.strerror}.") from None
        self._curves_key = ""
        if refusal := self._ask(self.setup):
            raise FitError(refusal)

    def perform(self, task: Task) -> TaskOutcome:
        """A death may be no fault of the task, so it gets a second try. A batch is retried by curve."""
        timeout = self.setup.timeout
        for _ in range(2):
            self.start()
            began = time.monotonic()
            message = replace(task, curves=()) if task.curves_key == self._curves_key else task
            self._curves_key = task.curves_key
            try:
                outcome: TaskOutcome = self._ask(message)
                return outcome
            except _WorkerDied:
                status = self._reap()
            if self._closed:
                raise RunError("The run was stopped.")
            reason = f"The process that ran this fit {_ending(status)}, twice."
            if timeout and time.monotonic() - began >= timeout and status == TIMED_OUT:
                reason = f"It was stopped at the timeout of {timeout:g} s."
                break
        if len(task.curves) > 1 and not task.labels:
            return [entry for one in task.one_by_one() for entry in self.perform(one)]
        return unfitted(task, "failed", reason)

    def _ask(self, message: Any) -> Any:
        process = self._process
        assert process is not None and process.stdin is not None and process.stdout is not None
        try:
            pickle.dump(message, process.stdin, protocol=5)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            raise _WorkerDied from None

    def _reap(self) -> int:
        """Collect the process, and give its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
        process.kill()
        for pipe in filter(None, [process.stdin, process.stdout]):
            with suppress(OSError):
                pipe.close()
        return process.wait()

    def kill(self) -> None:
        """From any thread. A `perform` that is under way raises, and so gives no outcome."""
        with self._lock:
            self._closed = True
            if process := self._process:
                process.kill()

    def close(self) -> None:
        self.kill()
        self._reap()


def serve() -> None:
    """The child's end."""
    requests, replies = _private_pipes()
    warnings.simplefilter("ignore")
    sys.dont_write_bytecode = True  # Its cache misses an edit made within the same second.
    messages: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, messages), daemon=True).start()

    def reply(message: Any) -> None:
        sys.stdout.flush()
        pickle.dump(message, replies, protocol=5)
        replies.flush()

    setup: WorkerSetup = messages.get()
    files = FilesRead(setup.plugin_files)
    curves: Sequence[Data] = ()
    with suppress(BrokenPipeError), Stopwatch(setup.timeout) as watch:
        reply(_refusal(setup, files))
        while True:
            task: Task = messages.get()
            curves = task.curves or curves
            for options in (task.model, task.solver) if task.plugins else ():
                files.add_named(value for _, value in flattened(options))
            outcome = perform(replace(task, curves=curves), watch)
            read = files.hashes() if task.plugins else {}
            reply([entry | {"files": read} for entry in outcome] if read else outcome)
    os._exit(0)


def _receive(requests: BinaryIO, messages: "SimpleQueue[Any]") -> None:
    """On every system the pipe closes when the parent dies, and then no fit is worth finishing."""
    try:
        while True:
            messages.put(pickle.load(requests))
    finally:
        os._exit(0)


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """The pipes to the parent, taken out of the reach of a plugin and of any process that it starts."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)

    def let_go() -> None:
        for pipe in (requests, replies):
            os.dup2(nowhere, pipe.fileno())

    # A fork that kept them open would hide this process's death from the parent.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=let_go)
    return requests, replies


def _refusal(setup: WorkerSetup, files: FilesRead) -> str | None:
    """Load the plugins, and say why if they are not the parent's."""
    try:
        for path in setup.plugin_files:
            registry().load_file(path)
    except FitError as error:
        return str(error)
    wanted = setup.expected["plugins"].keys() - {"fitkit"}
    present = (
        [one for one in registry().providers() if one.name in wanted and not one.error] if wanted else []
    )
    files.is_watching = False
    found = [text for _, text in fingerprints.differences(setup.expected, fingerprints.provenance(present))]
    code = [file for plugin in present for file in fingerprints.code_of(plugin)[0].values()]
    files.ignore(code)
    files.add_named(value for file in code for value in fingerprints.constants_in(file))
    files.is_watching = bool(present)
    return (
        f"A worker's code differs from what this process loaded: there, {listing(found)}." if found else None
    )
