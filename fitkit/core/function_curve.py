"""A curve given by a Python function, as SciPy's curve_fit takes."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.curve import Curve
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
        return self._heights(x, values, np.float64)

    def _heights(self, x: Array, values: Array, kind: type) -> Array:
        result = np.asarray(self._call(self.function, x, values))
        if result.ndim == 2 and 1 in result.shape:  # as an integrator returns one state
            result = result.ravel()
        if kind is np.complex128 and result.dtype.kind != "c" and result.ndim:
            raise FitError(f"y is complex, but {self.title} returns real numbers.")
        if not np.can_cast(result.dtype, kind, "same_kind") or result.shape not in ((), x.shape[1:]):
            wanted = "real" if kind is np.float64 else "complex"
            raise FitError(
                f"{self.title} must return {x.shape[1]} {wanted} numbers, one for each point, "
                f"but returned {result.dtype} of shape {result.shape}."
            )
        return np.full(x.shape[1], result, dtype=kind)

    def predict_each(self, x: Array, rows: Array, out: Array) -> None:
        argument, shape = x[0] if len(x) == 1 else x, x.shape[1:]
        function, is_positional = self.function, self.signature.by_position == len(self.names)
        call = function if is_positional else partial(self.signature.call, function)
        with np.errstate(all="ignore"):
            for index in range(len(rows)):
                try:
                    result = call(argument.copy(), *rows[index].flat)
                except Exception:  # `predict` says what it means
                    result = None
                is_plain = type(result) is np.ndarray and result.shape == shape and result.dtype.kind == "f"
                out[index] = result if is_plain else self.predict(x, rows[index])

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        if self._jacobian is None:
            return None
        jacobian = self._call(self._jacobian, x, values)
        result = np.empty((len(wanted), x.shape[1]))
        for row, index in zip(result, wanted):
            row[:] = jacobian if np.isscalar(jacobian) else jacobian[index]
        return result

    def equation(self, values: Array, data: Data) -> str:
        return super().equation(values, data).replace(" = f(", f" = {self.title}(", 1)


class ComplexFunctionCurve(FunctionCurve):
    """The last row of x chooses the real or the imaginary part."""

    def predict(self, x: Array, values: Array) -> Array:
        given, half = x[:-1], x.shape[1] // 2
        if np.array_equal(given[:, :half], given[:, half:]):  # as in the data, whose x it must get once
            predicted = np.tile(self._heights(given[:, :half], values, np.complex128), 2)
        else:
            predicted = self._heights(given, values, np.complex128)
        predicted[np.isnan(predicted)] = complex(np.nan, np.nan)
        return np.where(x[-1], predicted.imag, predicted.real)


_Argument = inspect.Parameter


class Signature(NamedTuple):
    names: tuple[str, ...]
    by_position: int
    """How many of the parameters are passed by position; the rest go by name."""
    defaults: tuple[float, ...]
    """For each parameter its default, else 1."""

    def call(self, function: Callable[..., Any], x: Any, *values: Any) -> Any:
        count = self.by_position
        if count == len(values):
            return function(x, *values)
        return function(x, *values[:count], **dict(zip(self.names[count:], values[count:])))


def signature_of(function: Callable[..., Any], listed: Sequence[str] = ()) -> Signature:
    """The arguments after the first, but for settings, which keep their defaults unless they are `listed`.

    A setting is keyword-only, is bound by a partial, or has a default that is no number. Listed names
    that the function does not have fill its *values, in order.
    """
    arguments = _arguments(function)
    if arguments and arguments[0].kind is not _Argument.VAR_POSITIONAL:
        arguments = arguments[1:]
    # A partial makes keyword-only all that follows an argument which it binds.
    demoted: set[str] = set()
    if isinstance(function, partial):
        inner = _arguments(function.func)
        demoted = {arg.name for arg in inner if arg.kind is not arg.KEYWORD_ONLY} - set(function.keywords)

    defaults: dict[str, float] = {}
    by_position, has_gap = 0, False
    for arg in arguments:
        if arg.kind is arg.VAR_POSITIONAL and not has_gap:
            unnamed = [name for name in listed if name not in [other.name for other in arguments]]
            defaults |= dict.fromkeys(unnamed, 1.0)
            by_position += len(unnamed)
        if arg.kind in (arg.VAR_POSITIONAL, arg.VAR_KEYWORD):
            continue
        is_number = isinstance(arg.default, Real) and not isinstance(arg.default, bool)
        is_positional = arg.kind is not arg.KEYWORD_ONLY
        is_parameter = arg.default is arg.empty or (is_number and (is_positional or arg.name in demoted))
        if is_parameter or arg.name in listed:
            defaults[arg.name] = float(arg.default) if is_number and isfinite(arg.default) else 1.0
            by_position += is_positional and not has_gap
        else:
            has_gap = True
    if not defaults:
        raise FitError(
            "A model function is written f(x, a, b, ...), with a name for each parameter. "
            "For f(x, *values), list the names in order under params."
        )
    return Signature(tuple(defaults), by_position, tuple(defaults.values()))


def _arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    while isinstance(function, np.vectorize):
        function = function.pyfunc
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return [_Argument("values", _Argument.VAR_POSITIONAL)]
