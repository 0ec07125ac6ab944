"""numba set up once: cached kernels that announce their compilation and never run stale.

numba has no public way to add to a cache's key or to survive a failed write, so pyproject.toml bounds
its version, and `_Cache` and `shared_kernel` hold all that depends on its insides.
"""

import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum
from functools import cache
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, overload

import llvmlite.binding
import numba
import numpy as np
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

_KNOWN_TO_NUMBA = {"numba", "numpy", *sys.stdlib_module_names}
_PLAIN = (int, float, complex, str, bytes, slice, Enum, np.generic, np.dtype, numba.types.Type)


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
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        no_cpython_wrapper=internal,
        no_cfunc_wrapper=True,
        **options,
    )
    if not internal:
        _keep_on_disk(compiled)
    return compiled


_loaders: dict[Callable[..., Any], Callable[[], None]] = {}


def shared_kernel(*argument_types: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A large internal kernel that is compiled once, and called by its address.

    numba otherwise copies a kernel into each of its callers, and into theirs, and compiles every copy.
    """

    def share(function: Callable[..., None]) -> Callable[..., None]:
        compiled: Any = kernel(internal=True, _nrt=False)(function)
        if numba.config.DISABLE_JIT:
            return compiled  # type: ignore[no-any-return]
        _keep_on_disk(compiled)
        symbol, signature = f"{function.__module__}.{function.__name__}", numba.types.none(*argument_types)

        @cache
        def load() -> None:
            compiled.compile(argument_types)
            result = compiled.overloads[argument_types]
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            llvmlite.binding.add_symbol(symbol, address)

        def call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            load()
            kind = context.call_conv.get_function_type(signature.return_type, argument_types)
            callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
            context.call_conv.call_function(builder, callee, signature.return_type, argument_types, arguments)
            return context.get_dummy_value()

        template = type(symbol, (ConcreteTemplate,), {"key": function, "cases": [signature]})
        infer_global(function, numba.types.Function(template))
        lower_builtin(function, *argument_types)(call)
        _loaders[function] = load
        return function

    return share


def _keep_on_disk(compiled: Any) -> None:
    with suppress(RuntimeError, OSError):  # no source file, or nowhere to write: compile in each process
        compiled._cache = _Cache(compiled.py_func)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own key covers one file, and misses the callees and constants that come from others."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), _fingerprint(self._py_func))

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
        """numba would first import all that it can compile, and scipy.linalg: a quarter of a second.

        Machine code needs only the symbols of the allocator and of hashing.
        """
        import_module("numba.cpython.hashing")
        rtsys.initialize(context)
        for callee in _reached(self._py_func)[1:]:
            if callee in _loaders:
                _loaders[callee]()
        with self._guard_against_spurious_io_errors():
            if loaded := self._load_overload(signature, context):
                return loaded
        _announce()
        return None


@cache
def _announce() -> None:
    print("fitkit: compiling its numerical kernels, once; this takes some seconds.", file=sys.stderr)


def _fingerprint(function: FunctionType) -> str:
    """A hash of the code and constants of a function and of all that it calls."""
    descriptions = "".join(_contents(one)[0] for one in _reached(function))
    return sha256(descriptions.encode(errors="replace")).hexdigest()


def _reached(function: FunctionType) -> list[FunctionType]:
    reached = [function]
    for one in reached:
        reached += [callee for callee in dict.fromkeys(_contents(one)[1]) if callee not in reached]
    return reached


@cache  # as numba also reads a function's constants only once
def _contents(function: FunctionType) -> tuple[str, list[FunctionType]]:
    """What numba builds into one function's machine code, and the functions that it names."""
    names, callees = _names(function.__code__), list[FunctionType]()
    modules: set[ModuleType] = set()

    def among(namespace: dict[str, Any]) -> list[Any]:
        return [(name, namespace[name]) for name in names if name in namespace]

    def described(value: Any) -> Any:
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", None), list(map(described, value))
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, dict):
            return described(sorted(value.items(), key=repr))
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, sha256(value.tobytes()).digest()
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, described(value.co_consts)
        if isinstance(value, ModuleType) and _is_own(value.__name__) and value not in modules:
            modules.add(value)
            return described(among(vars(value)))
        if isinstance(value, type):  # an enumeration or a named tuple
            return value.__name__, getattr(value, "_fields", None), repr(getattr(value, "__members__", None))
        if callable(value) and isinstance(inner := inspect.unwrap(value), FunctionType):
            if _is_own(inner.__module__ or ""):
                callees.append(inner)
            return inner.__qualname__, described(getattr(value, "targetoptions", None))
        return value if isinstance(value, _PLAIN) else getattr(value, "__name__", type(value).__name__)

    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    parts = [function.__code__, function.__defaults__, cells, among(function.__globals__)]
    # The file may also hold what numba compiles in the function's place, by `overload`.
    return repr([described(parts), _file_hash(function.__code__.co_filename)]), callees


def _names(code: CodeType) -> Sequence[str]:
    nested = [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner)]
    return [*code.co_names, *nested]


def _is_own(module: str) -> bool:
    return module.partition(".")[0] not in _KNOWN_TO_NUMBA


@cache
def _file_hash(filename: str) -> bytes:
    return sha256(Path(filename).read_bytes()).digest() if os.path.isfile(filename) else b""
