"""The machine code that comes with a wheel.

A file's name is a hash of all that its code depends on, so stale or unsuited code is never found.
"""

import pickle
import platform
import sys
import sysconfig
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from fitkit.compiling.fingerprint import fingerprint
from fitkit.files import write_whole

_X86_BASELINES = {
    "x86-64-v3": "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave",
    "x86-64": "",
}
"""LLVM's names of CPUs, best first, with what each needs. Most made since 2013 have the first."""


@cache
def usable_cpus() -> list[str]:
    """The baseline CPUs whose code may run here, best first. One that the user has set for numba rules."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64") and sys.maxsize > 2**32
    baselines, features = _X86_BASELINES if is_x86 else {"generic": ""}, get_host_cpu_features().split(",")
    usable = [cpu for cpu, needs in baselines.items() if all(f"+{one}" in features for one in needs.split())]
    asked = numba.config.CPU_NAME, numba.config.CPU_FEATURES
    return [cpu for cpu in usable if asked in ((None, None), (cpu, ""))]


@dataclass
class Precompiled:
    folder: Path
    is_being_built: bool = False

    def load(self, function: FunctionType, signature: Any, context: Any) -> Any:
        """None if there is no such code, or its file is damaged."""
        for cpu in usable_cpus() if self.folder.is_dir() else ():
            with suppress(OSError):
                content = self._path(function, signature, cpu).read_bytes()
                checksum, payload = content[:32], content[32:]
                if sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save(self, function: FunctionType, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise RuntimeError(f"{function.__qualname__} holds an address that only this process has.")
        (cpu,), payload = usable_cpus(), dumps(result._reduce())
        write_whole(self._path(function, signature, cpu), sha256(payload).digest() + payload)

    def _path(self, function: FunctionType, signature: Any, cpu: str) -> Path:
        config, python = numba.config, sysconfig.get_config_var("EXT_SUFFIX")
        compiler = numba.__version__, llvmlite.__version__, config.BOUNDSCHECK, config.OPT, python, cpu
        key = repr((function.__module__, fingerprint(function), list(map(_described, signature)), compiler))
        return self.folder / f"{function.__name__}-{sha256(key.encode()).hexdigest()[:32]}.kernel"


def _described(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        return getattr(kind, "fields", None), list(map(_described, kind))
    return str(kind)


PRECOMPILED = Precompiled(Path(__file__).with_name("machine_code"))
