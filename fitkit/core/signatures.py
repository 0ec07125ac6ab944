"""Which arguments of a user's function are parameters, and how to pass them."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fitkit.errors import FitError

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
