"""The time that a fit takes, without what a process pays only once: imports and compilation."""

import faulthandler
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from typing import Self

TIMED_OUT = 1
"""The exit status of a process that passed its limit."""
_SAMPLING_SECONDS = 0.005  # as often as Python switches threads
_LOADING = {"importlib": "_find_and_load", "numba": "compile"}
"""In each package, a part of the names of the functions whose time does not count."""


class Stopwatch:
    """Times the fits of the thread that enters it. One that passes `limit` seconds ends the whole process.

    Python does not announce the end of an import, so another thread samples the stack, as a profiler does.
    faulthandler's watchdog ends the process, because it needs no GIL and so also stops compiled code.
    """

    def __init__(self, limit: float | None = None) -> None:
        self._limit, self._closed, self._lock = limit, threading.Event(), threading.Lock()
        self._sampler = threading.Thread(target=self._sample, daemon=True)
        self._start = self._sampled = 0.0
        self._is_timing = False

    def __enter__(self) -> Self:
        self._thread, self._caller = threading.get_ident(), sys._getframe(1)
        self._sampler.start()
        return self

    def __exit__(self, *failure: object) -> None:
        self._closed.set()
        self._sampler.join()
        del self._caller  # It would keep the caller's arrays alive.

    @contextmanager
    def timing(self) -> Iterator[None]:
        with self._lock:
            self._start = self._sampled = perf_counter()
            self._is_timing, self._was_loading = True, False
            self._set_watchdog(True)
        try:
            yield
        finally:
            with self._lock:
                self._is_timing = False
                self._set_watchdog(False)

    @property
    def seconds(self) -> float:
        with self._lock:
            return perf_counter() - self._start

    def _sample(self) -> None:
        while not self._closed.wait(_SAMPLING_SECONDS):
            with self._lock:
                if self._is_timing:
                    is_loading, now = self._is_loading(), perf_counter()
                    self._start += (now - self._sampled) * is_loading
                    if is_loading != self._was_loading:
                        self._set_watchdog(not is_loading)
                    self._sampled, self._was_loading = now, is_loading

    def _is_loading(self) -> bool:
        frame = sys._current_frames().get(self._thread)
        while frame is not None and frame is not self._caller:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package in _LOADING and _LOADING[package] in frame.f_code.co_name:
                return True
            frame = frame.f_back
        return False

    def _set_watchdog(self, on: bool) -> None:
        if self._limit is not None and on:
            remaining = max(self._start + self._limit - perf_counter(), 1e-3)
            faulthandler.dump_traceback_later(remaining, exit=True, file=_nowhere())
        elif self._limit is not None:
            faulthandler.cancel_dump_traceback_later()


@cache
def _nowhere() -> int:
    return os.open(os.devnull, os.O_WRONLY)
