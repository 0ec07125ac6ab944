"""Read a NumPy function as a formula, by calling it with stand-ins that note what is done to them."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from fitkit.formula.graph import ONE, ZERO, Node, apply, constant, variable
from fitkit.formula.opcodes import Op
from fitkit.formula.operations import UFUNCS
from fitkit.formula.parser import FUNCTIONS, INFIX

_COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=="}
_COMPARISONS |= {"not_equal": "!=", "logical_and": "and", "logical_or": "or"}
_BUILDERS: dict[str, Callable[..., Node]] = {
    **{name: FUNCTIONS[name][1] for name in ("ceil", "erf", "erfc", "where")},
    **{ufunc.__name__: partial(apply, op) for op, ufunc in UFUNCS.items()},
    **{name: INFIX[symbol][1] for name, symbol in _COMPARISONS.items()},
    "fabs": partial(apply, Op.ABS),
    "float_power": partial(apply, Op.POWER),
    "positive": lambda u: u,
    "reciprocal": lambda u: 1 / u,
    "exp2": lambda u: constant(2) ** u,
    "expit": lambda u: 1 / (1 + apply(Op.EXP, -u)),
    "deg2rad": lambda u: u * (np.pi / 180),
    "radians": lambda u: u * (np.pi / 180),
    "clip": lambda u, low, high: apply(Op.MIN, apply(Op.MAX, u, low), high),
    "ones_like": lambda u: ONE,
    "zeros_like": lambda u: ZERO,
}


class _Untraceable(BaseException):
    """Not an Exception, so that the traced function's own `except Exception` cannot hide it."""


class _StandIn:
    """An array or a parameter. Whatever a formula cannot express, such as `if` or `x.max()`, gives up."""

    __slots__ = ("is_array", "is_truth", "node")

    def __init__(self, node: Node, is_array: bool, is_truth: bool = False) -> None:
        self.node, self.is_array, self.is_truth = node, is_array, is_truth

    def _give_up(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _Untraceable

    __bool__ = __float__ = __index__ = __len__ = __iter__ = __array__ = __getattr__ = _give_up
    __getitem__ = __setitem__ = __hash__ = _give_up

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> "_StandIn":
        if method != "__call__" or kwargs:
            raise _Untraceable
        return _call(ufunc.__name__, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> "_StandIn":
        if kwargs:
            raise _Untraceable
        return _call(function.__name__, *args)


def _call(name: str, *args: Any) -> _StandIn:
    nodes, is_array, truths = [], False, 0
    for arg in args:
        if type(arg) is _StandIn:
            nodes.append(arg.node)
            is_array, truths = is_array or arg.is_array, truths + arg.is_truth
        elif isinstance(arg, float | int | Real) and arg == arg:
            nodes.append(constant(float(arg)))
        else:
            raise _Untraceable
    if name in ("bitwise_and", "bitwise_or") and truths == 2:
        name = name.replace("bitwise", "logical")
    # NumPy adds truth values as `or`, not as numbers.
    if name not in _BUILDERS or (truths == len(args) and name not in _COMPARISONS):
        raise _Untraceable
    return _StandIn(_BUILDERS[name](*nodes), is_array, name in _COMPARISONS)


def _in_place(name: str, target: _StandIn, other: Any) -> _StandIn:
    result = _call(name, target, other)
    if not target.is_array:
        return result
    target.node = result.node  # as with an array, every other name for it sees the change
    return target


def _add_operators() -> None:
    arithmetic = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
    others = {
        "neg": "negative",
        "pos": "positive",
        "abs": "absolute",
        "and": "bitwise_and",
        "or": "bitwise_or",
    }
    others |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
    others |= {"eq": "equal", "ne": "not_equal"}
    for method, name in (arithmetic | others).items():
        setattr(_StandIn, f"__{method}__", lambda *args, name=name: _call(name, *args))
    for method, name in arithmetic.items():
        setattr(_StandIn, f"__r{method}__", lambda self, other, name=name: _call(name, other, self))
        setattr(_StandIn, f"__i{method}__", lambda self, other, name=name: _in_place(name, self, other))


_add_operators()


def trace(function: Callable[..., Any], predictors: Sequence[str], parameters: Sequence[str]) -> Node | None:
    """The graph of function(x, *parameters), or None if it does anything that a formula cannot."""
    columns = tuple(_StandIn(variable(name), is_array=True) for name in predictors)
    values = [_StandIn(variable(name), is_array=False) for name in parameters]
    try:
        result = function(columns[0] if len(columns) == 1 else columns, *values)
    except (_Untraceable, Exception):
        return None
    return result.node if type(result) is _StandIn and result.is_array else None
