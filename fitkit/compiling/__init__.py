"""numba set up once: kernels that come compiled or else compile on first use, and never run stale.

numba has no public way to do most of this. So pyproject.toml bounds its version, and this package holds
all that depends on its insides.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, overload

import llvmlite.binding
import numba
import numpy as np
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import lower_builtin

from fitkit.compiling.caching import KernelCache, shared_loaders
from fitkit.compiling.pipeline import InternalCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])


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
    options.setdefault("pipeline_class", InternalCompiler if internal else KernelCompiler)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        no_cpython_wrapper=internal,
        no_cfunc_wrapper=True,
        **options,
    )
    if not internal:
        compiled._cache = KernelCache(function)
    return compiled


def shared_kernel(*argument_types: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """A large internal kernel that is compiled once, and called by its address.

    numba otherwise copies a kernel into each of its callers, and into theirs, and compiles every copy.
    """

    def share(function: Callable[..., None]) -> Callable[..., None]:
        compiled: Any = kernel(internal=True, _nrt=False, pipeline_class=KernelCompiler)(function)
        if numba.config.DISABLE_JIT:
            return compiled  # type: ignore[no-any-return]
        compiled._cache = KernelCache(compiled.py_func)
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
        shared_loaders[function] = load
        return function

    return share
