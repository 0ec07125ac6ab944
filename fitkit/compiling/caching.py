"""Where a kernel's machine code is found: among those that came with the wheel, or in numba's cache."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from fitkit.compiling.fingerprint import fingerprint, reached_from
from fitkit.compiling.precompiled import PRECOMPILED
from fitkit.lazy import lazy

shared_loaders: dict[Callable[..., Any], Callable[[], None]] = {}
"""For each kernel that others call by its address, what makes that address known."""


class KernelCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: FunctionType) -> None:
        self.function = function

    @lazy
    def _local(self) -> Any:
        try:
            return _LocalCache(self.function)
        except (RuntimeError, OSError):  # no source file, or nowhere to write: compile in each process
            return NullCache()

    @property
    def cache_path(self) -> Any:
        return self._local.cache_path

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import all that it can compile, and scipy.linalg: a quarter of a second.

        Machine code needs only the symbols of the allocator and of hashing.
        """
        import_module("numba.cpython.hashing")
        rtsys.initialize(context)
        for callee in reached_from(self.function)[1:]:
            if callee in shared_loaders:
                shared_loaders[callee]()
        loaded = PRECOMPILED.load(self.function, signature, context)
        if not (loaded := loaded or self._local.load_overload(signature, context)):
            _announce()
        return loaded

    def save_overload(self, signature: Any, result: Any) -> None:
        if PRECOMPILED.is_being_built:
            PRECOMPILED.save(self.function, signature, result)
        else:
            self._local.save_overload(signature, result)


class _LocalCache(FunctionCache):  # type: ignore[misc]
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), fingerprint(self._py_func))

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        """A full disk or a damaged file costs only a compilation."""
        try:
            yield
        except Exception:
            # The index is written first, and would now lead to an older version's machine code.
            with suppress(OSError):
                os.unlink(self._cache_file._index_path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@cache
def _announce() -> None:
    print("fitkit: compiling its numerical kernels, once; this takes some seconds.", file=sys.stderr)
