"""What a kernel's machine code depends on. numba's own key covers one file, and misses all others."""

import inspect
import os
import sys
from collections.abc import Sequence
from enum import Enum
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

_KNOWN_TO_NUMBA = {"numba", "numpy", *sys.stdlib_module_names}
_PLAIN = (int, float, complex, str, bytes, slice, Enum, np.generic, np.dtype, numba.types.Type)


def fingerprint(function: FunctionType) -> str:
    """A hash of the code and constants of a function and of all that it calls."""
    descriptions = "".join(_contents(one)[0] for one in reached_from(function))
    return sha256(descriptions.encode(errors="replace")).hexdigest()


def reached_from(function: FunctionType) -> list[FunctionType]:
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
