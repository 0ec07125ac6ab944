"""The time that a fit takes, without what a process pays only once: imports and compilation."""

import builtins
import faulthandler
import os
import sys
import threading
from functools import cache
from time import perf_counter
from typing import Any, Self

TIMED_OUT = 1
"""The exit status of a process that passed its limit."""


class Stopwatch:
    """Runs inside its `with` block. Once it passes `limit` seconds, it ends the whole process.

    faulthandler's watchdog does that, because it needs no GIL and so also stops a hang in compiled code.
    """

    def __init__(self, limit: float | None = None) -> None:
        self._limit, self._counted, self._since, self._pauses = limit, 0.0, 0.0, 1
        self._thread = threading.get_ident()
        self._listener: Any = None

    def __enter__(self) -> Self:
        # Python announces the start of an import but not its end, so there is no gentler hook.
        self._import, builtins.__import__ = builtins.__import__, self._import_while_paused
        self._listen_to_numba()
        self._resume()
        return self

    def __exit__(self, *failure: object) -> None:
        self._pause()
        if builtins.__import__ == self._import_while_paused:
            builtins.__import__ = self._import
        self._thread = 0
        if self._listener is not None:
            sys.modules["numba.core.event"].unregister("numba:compiler_lock", self._listener)

    @property
    def seconds(self) -> float:
        return self._counted + (0.0 if self._pauses else perf_counter() - self._since)

    def _pause(self, event: object = None) -> None:
        if threading.get_ident() == self._thread:
            self._counted = self.seconds
            self._pauses += 1
            if self._limit is not None:
                faulthandler.cancel_dump_traceback_later()

    def _resume(self, event: object = None) -> None:
        if threading.get_ident() == self._thread:
            self._pauses -= 1
            self._since = perf_counter()
            if self._limit is not None and not self._pauses:
                remaining = max(self._limit - self._counted, 1e-3)
                faulthandler.dump_traceback_later(remaining, exit=True, file=_nowhere())

    def _import_while_paused(self, name: str, *more: Any, **named: Any) -> Any:
        if self._pauses or name in sys.modules or threading.get_ident() != self._thread:
            return self._import(name, *more, **named)
        self._pause()
        try:
            return self._import(name, *more, **named)
        finally:
            self._listen_to_numba()
            self._resume()

    def _listen_to_numba(self) -> None:
        """numba holds this lock both to compile a kernel and to load one from its cache."""
        if self._listener is None and (events := sys.modules.get("numba.core.event")):
            self._listener = _listener_class(events.Listener)(self._pause, self._resume)
            events.register("numba:compiler_lock", self._listener)


@cache
def _listener_class(base: Any) -> Any:
    class Listener(base):  # type: ignore[misc]
        on_start = on_end = None

        def __init__(self, on_start: Any, on_end: Any) -> None:
            self.on_start, self.on_end = on_start, on_end

    return Listener


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)
