"""A curve given by a Python function, as SciPy's curve_fit takes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.plugin.curve import Curve


class FunctionCurve(Curve):
    """`function(x, a, b, ...)`, where x is 1-D for one predictor and has a row for each of several.

    `jacobian`, if given, takes the same arguments and returns the derivative by each parameter.
    """

    smooth = False  # for all that can be known

    def __init__(
        self,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.function, self._jacobian = function, jacobian
        self.names = tuple(names or parameter_names(function))
        self.title = str(getattr(function, "__name__", "f")).strip("<>")

    def _call(self, function: Callable[..., Any], x: Array, values: Array) -> Any:
        argument = (x[0] if len(x) == 1 else x).view()
        argument.flags.writeable = False
        try:
            with np.errstate(all="ignore"):
                return function(argument, *values)
        except ArithmeticError:
            return np.nan
        except Exception as error:
            if isinstance(error, ValueError) and "math domain" in str(error):
                return np.nan
            shown = ", ".join(f"{name}={value:.6g}" for name, value in zip(self.names, values))
            raise FitError(f"{self.title}(x, {shown}) raised {type(error).__name__}: {error}") from error

    def predict(self, x: Array, values: Array) -> Array:
        result = np.asarray(self._call(self.function, x, values))
        if result.dtype.kind not in "fiub" or result.shape not in ((), x.shape[1:]):
            raise FitError(
                f"{self.title} must return {x.shape[1]} real numbers, one for each point, "
                f"but returned {result.dtype} of shape {result.shape}."
            )
        return np.full(x.shape[1], result, dtype=np.float64)

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        if self._jacobian is None:
            return None
        slopes = self._call(self._jacobian, x, values)
        result = np.empty((len(wanted), x.shape[1]))
        for row, index in zip(result, wanted):
            row[:] = slopes if np.isscalar(slopes) else slopes[index]
        return result

    def equation(self, values: Array, data: Data) -> str:
        return super().equation(values, data).replace(" = f(", f" = {self.title}(", 1)


def parameter_names(function: Callable[..., Any]) -> list[str]:
    """The positional arguments after the first."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        arguments = {}.values()
    names = [arg.name for arg in arguments if arg.kind in (arg.POSITIONAL_ONLY, arg.POSITIONAL_OR_KEYWORD)]
    if len(names) < 2:
        raise FitError(
            "A model function is written f(x, a, b, ...), with a name for each parameter. "
            "For f(x, *values), list the names in order under params."
        )
    return names[1:]
