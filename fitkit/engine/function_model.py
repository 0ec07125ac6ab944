"""The model made of a user's Python function."""

import inspect
from collections.abc import Callable
from typing import Any

from fitkit.plugin import Curve, Data, FunctionCurve, Model, ModelOptions


class FunctionModel(Model):
    """A function f(x, a, b, ...), as SciPy's curve_fit takes."""

    name = "function"

    def __init__(self, function: Callable[..., Any], options: ModelOptions) -> None:
        super().__init__(options)
        self.function = function
        code = getattr(function, "__code__", None)
        takes_any_number = code is not None and code.co_argcount == 1 and code.co_flags & inspect.CO_VARARGS
        self._curve = FunctionCurve(function, names=list(options.params) if takes_any_number else None)

    def curve(self, data: Data) -> Curve:
        return self._curve
