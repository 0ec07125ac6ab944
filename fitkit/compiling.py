"""numba set up once: cached kernels that announce their compilation and never run stale."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast, overload
from zlib import crc32

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_stamps: dict[str, int] = {}


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(**options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function with numba on first use, and keep the result on disk.

    Division follows NumPy (no exceptions) and the GIL is released. `options` go to `numba.njit`.
    `internal=True` marks a function that only other kernels call, which compiles faster.
    """
    if function is None:
        return lambda later: kernel(later, **options)
    internal = options.pop("internal", False)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        no_cpython_wrapper=internal,
        no_cfunc_wrapper=True,
        **options,
    )
    _stamps[function.__code__.co_filename] = _stamp(function.__code__.co_filename)
    if not internal and not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # nowhere to write: compile in each process
            compiled._cache = _CalleeAwareCache(function)
    return cast(Any, compiled)


@cache
def _stamp(filename: str) -> int:
    return crc32(Path(filename).read_bytes())


def _sources(function: Any, seen: set[Any]) -> set[int]:
    """The stamps of the files that hold a function and all the kernels it calls."""
    seen.add(function)
    stamps = {_stamp(function.__code__.co_filename)}
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        callee = (
            getattr(callee, "py_func", None)
            if isinstance(callee, numba.core.registry.CPUDispatcher)
            else None
        )
        if callee is not None and callee not in seen:
            stamps |= _sources(callee, seen)
    return stamps


class _CalleeAwareCache(FunctionCache):  # type: ignore[misc]
    """numba keys its cache on the caller's file alone, and would keep a callee's old code."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), tuple(sorted(_sources(self._py_func, set()))))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, and scipy.linalg: a quarter of a second.

        Machine code needs only the symbols of the allocator and of hashing.
        """
        import_module("numba.cpython.hashing")
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _Announcer(event.Listener):  # type: ignore[misc]
    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__code__.co_filename in _stamps:
            self.announced = True
            print("fitkit: compiling its numerical kernels, once; this takes some seconds.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
