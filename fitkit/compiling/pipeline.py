"""numba's compiler, less the work that it would do twice."""

import gc
from typing import Any

import llvmlite.binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module repeat those over each function."""
        module.data_layout = self._codegen._data_layout


class _InternalLibrary(_Library):
    """Each caller takes a copy of this code and optimises that, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps it
        # numba stores a pointer to the function's environment in one of these.
        kept = [str(one) for one in self._final_module.global_variables if "NumbaEnv" in one.name]
        self._final_module: Any = llvmlite.binding.parse_assembly("\n".join(kept))
        super()._finalize_final_module()


class KernelCompiler(Compiler):  # type: ignore[misc]
    library_class: type[_Library] = _Library

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # it would walk the compiler's many live objects again and again
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class InternalCompiler(KernelCompiler):
    library_class = _InternalLibrary
