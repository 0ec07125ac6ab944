"""Compiles the built-in kernels for a wheel, when hatch_build.py asks.

Each line of signatures.txt has a kernel's full name and its arguments' types, as `line_of` writes them.
"""

import gc
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import types

from fitkit.compiling.precompiled import PRECOMPILED, usable_cpus

SIGNATURES = Path(__file__).with_name("signatures.txt")


def line_of(function: FunctionType, signature: Sequence[Any]) -> str:
    return f"{function.__module__}.{function.__name__} {', '.join(map(_written, signature))}"


def _written(kind: Any) -> str:
    if isinstance(kind, types.BaseNamedTuple):
        return f"{kind.instance_class.__name__}({', '.join(map(_written, kind))})"
    if isinstance(kind, types.BaseTuple):
        return f"({', '.join(map(_written, kind))},)"
    if isinstance(kind, types.Array) and kind == types.Array(kind.dtype, kind.ndim, "C"):
        return f"{kind.dtype}[{':, ' * (kind.ndim - 1)}::1]"
    return repr(kind)


def kernel_in(line: str) -> tuple[Any, tuple[Any, ...]]:
    """With its signature."""
    path, _, arguments = line.partition(" ")
    module, _, name = path.rpartition(".")
    names = vars(import_module(module))
    return names[name], tuple(
        map(_as_type, eval(f"{arguments},", names | vars(types) | {"bool": types.boolean}))
    )


def _as_type(written: Any) -> Any:
    if not isinstance(written, tuple):
        return written
    return types.BaseTuple.from_types(list(map(_as_type, written)), type(written))


def _compile(lines: Sequence[str], folder: Path) -> None:
    PRECOMPILED.folder, PRECOMPILED.is_being_built = folder, True
    gc.disable()
    for kernel, signature in map(kernel_in, lines):
        kernel.compile(signature)


def build(folder: Path, signatures: Path = SIGNATURES) -> None:
    """numba reads its target when it is imported, so the compiling is left to new processes."""
    os.environ.update(NUMBA_CPU_NAME=usable_cpus()[0], NUMBA_CPU_FEATURES="", NUMBA_DISABLE_INTEL_SVML="1")
    packages: dict[str, list[str]] = {}
    for line in signatures.read_text().splitlines():  # those of one package share most of what they call
        packages.setdefault(line.partition(" ")[0].rsplit(".", 2)[0], []).append(line)
    jobs = sorted(packages.values(), key=len, reverse=True)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with ProcessPoolExecutor(min(cores, len(jobs)), get_context("spawn")) as pool:
        list(pool.map(_compile, jobs, [folder] * len(jobs)))
