"""A curve given by a Python function, as SciPy's curve_fit takes."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import Curve
from fitkit.core.signatures import signature_of
from fitkit.data.columns import Data
from fitkit.errors import FitError

# Only its words tell an error of the math module from a function's own. Python 3.14 has the longer ones.
_OUT_OF_DOMAIN = re.compile(
    r"math domain|expected (a (nonnegative|positive|finite) input|a noninteger or positive integer"
    r"|a number (in range from|between) -1|argument value (>|not less than))"
)


class FunctionCurve(Curve):
    """`function(x, a, b, ...)`, where x is 1-D for one predictor and has a row for each of several.

    `jacobian`, if given, takes the same arguments and returns the derivative by each parameter.
    `names` names the entries of *values, and any settings of the function that are to be fitted.
    """

    smooth = False  # for all that can be known

    def __init__(
        self,
        function: Callable[..., Any],
        jacobian: Callable[..., Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self.function, self._jacobian = function, jacobian
        self.signature = signature_of(function, names or ())
        self.names = self.signature.names
        self.title = str(getattr(function, "__name__", "f")).strip("<>")

    def _call(self, function: Callable[..., Any], x: Array, values: Array) -> Any:
        argument = (x[0] if len(x) == 1 else x).copy()  # the function may change it in place
        try:
            with np.errstate(all="ignore"):
                return self.signature.call(function, argument, *values)
        except ArithmeticError:
            return np.nan
        except Exception as error:
            if isinstance(error, ValueError) and _OUT_OF_DOMAIN.match(str(error)):
                return np.nan
            shown = ", ".join(f"{name}={value:.6g}" for name, value in zip(self.names, values))
            message = f"{self.title}(x, {shown}) raised {type(error).__name__}: {error}"
            if "Python scalars" in message or "truth value of an array" in message:
                message += "\nx is an array. Use NumPy's functions, or wrap the function in np.vectorize."
            raise FitError(message) from error

    def start(self, data: Data) -> Array:
        return np.array(self.signature.defaults)

    def predict(self, x: Array, values: Array) -> Array:
        result = np.asarray(self._call(self.function, x, values))
        if result.ndim == 2 and 1 in result.shape:  # as an integrator returns one state
            result = result.ravel()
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
