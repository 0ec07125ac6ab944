"""Stand-ins for arrays and parameters, which note what NumPy does to them as a formula."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from fitkit.formula.graph import Node, apply, constant, table, variable
from fitkit.formula.imaginary import PART_FUNCTIONS, UNIT, parts
from fitkit.formula.opcodes import Op
from fitkit.formula.operations import SPECIAL, UFUNCS
from fitkit.formula.parser import FUNCTIONS, INFIX

UNKNOWN = variable("`unknown")
"""A value that no formula gives. It does no harm unless the result depends on it."""

_CONDITIONS: dict[str, Callable[..., Node]] = {
    "less": INFIX["<"],
    "less_equal": INFIX["<="],
    "greater": INFIX[">"],
    "greater_equal": INFIX[">="],
    "equal": INFIX["=="],
    "not_equal": INFIX["!="],
    "logical_and": INFIX["and"],
    "logical_or": INFIX["or"],
    "logical_not": lambda u: apply(Op.EQUAL, u, 0),
}
_BITWISE = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
BUILDERS: dict[str, Callable[..., Node]] = {
    **{name: FUNCTIONS[name][1] for name in ("ceil", "ndtr", "sinc", "where")},
    **{ufunc.__name__: partial(apply, op) for op, ufunc in UFUNCS.items()},
    **{name: partial(apply, op) for op, name in SPECIAL.items()},
    **_CONDITIONS,
    **PART_FUNCTIONS,
    "conjugate": PART_FUNCTIONS["conj"],
    "wofz": lambda z: (
        math.sqrt(math.pi) * apply(Op.VOIGT, parts(z)[0], math.sqrt(0.5), parts(z)[1]) + UNIT * UNKNOWN
    ),
    "fabs": partial(apply, Op.ABS),
    "float_power": partial(apply, Op.POWER),
    "positive": lambda u: u,
    "reciprocal": lambda u: 1 / u,
    "exp2": lambda u: constant(2) ** u,
    "exp10": lambda u: constant(10) ** u,
    "logit": lambda u: apply(Op.LOG, u / (1 - u)),
    "deg2rad": lambda u: u * (np.pi / 180),
    "radians": lambda u: u * (np.pi / 180),
    "rad2deg": lambda u: u * (180 / np.pi),
    "degrees": lambda u: u * (180 / np.pi),
    "clip": lambda u, low, high: apply(Op.MIN, apply(Op.MAX, u, low), high),
    "heaviside": lambda u, tie: apply(Op.WHERE, u, apply(Op.MAX, apply(Op.SIGN, u), 0), tie),
}


class Untraceable(BaseException):
    """Not an Exception, so that the traced function's own `except Exception` cannot hide it."""


def _give_up(*args: Any, **kwargs: Any) -> NoReturn:
    raise Untraceable


class _Opaque:
    """Whatever a formula cannot express, such as `if` or `x.max()`, gives up."""

    __slots__ = ()
    __bool__ = __float__ = __index__ = __len__ = __iter__ = __array__ = __getattr__ = _give_up
    __eq__ = __ne__ = __hash__ = __str__ = __format__ = _give_up


class PointsStandIn(_Opaque):
    """The points that an array holds: all, or those of `whole` that meet `condition`. Also its length."""

    __slots__ = ("condition", "whole")

    def __init__(self, whole: "PointsStandIn | None" = None, condition: Node | None = None) -> None:
        self.whole, self.condition = whole, condition


ALL = PointsStandIn()


class _Operand(_Opaque):
    __slots__ = ()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            raise Untraceable
        return call(ufunc.__name__, *args)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if function is not getattr(np, name, None):  # np.emath.sqrt is not np.sqrt
            raise Untraceable
        if name in ARRAY_FUNCTIONS:
            return ARRAY_FUNCTIONS[name](*args, **kwargs)
        return _give_up() if kwargs else call(name, *args)


class StandIn(_Operand):
    """An array, or a number if it has no `points`. `kind` is that of its dtype: b, i, f or c."""

    __slots__ = ("kind", "node", "points")

    def __init__(self, node: Node, points: PointsStandIn | None, kind: str = "f") -> None:
        self.node, self.points, self.kind = node, points, kind

    real = property(lambda self: _part("real", self))
    imag = property(lambda self: _part("imag", self))
    ndim = property(lambda self: len(self.shape))
    shape = property(lambda self: () if self.points is None else (self.points,))
    size = property(lambda self: 1 if self.points is None else self.points)
    dtype = property(lambda self: np.dtype(float) if self.kind == "f" else _give_up())

    def copy(self) -> "StandIn":
        return StandIn(self.node, self.points, self.kind)

    def ravel(self) -> "StandIn":
        return _give_up() if self.points is None else self

    def flatten(self) -> "StandIn":
        return self.ravel().copy()

    def astype(self, dtype: Any) -> "StandIn":
        return StandIn(self.node, self.points) if np.dtype(dtype) == np.float64 else _give_up()

    def _chosen(self, mask: Any) -> PointsStandIn:
        is_mask = type(mask) is StandIn and mask.kind == "b" and mask.points is self.points
        return PointsStandIn(self.points, mask.node) if is_mask and self.points is not None else _give_up()

    def __getitem__(self, mask: Any) -> "StandIn":
        return StandIn(self.node, self._chosen(mask), self.kind)

    def __setitem__(self, mask: Any, value: Any) -> None:
        is_all = mask is Ellipsis or (type(mask) is slice and mask == slice(None))
        chosen, value = self.points if is_all else self._chosen(mask), _operand(value)
        if self.kind != "f" or chosen is None or not (value.points is None or _same(value.points, chosen)):
            raise Untraceable
        self.node = value.node if is_all else _built("where", mask.node, value.node, self.node)


def _same(first: PointsStandIn | None, second: PointsStandIn | None) -> bool:
    if first is None or second is None or first is second:
        return first is second
    return first.condition is second.condition and _same(first.whole, second.whole)


@lru_cache(maxsize=4096)  # a function is traced again for each fit
def _built(name: str, *nodes: Node) -> Node:
    return BUILDERS[name](*nodes)


@lru_cache(maxsize=1024, typed=True)
def _number(value: Any) -> StandIn:
    if isinstance(value, complex) and value == value:
        return StandIn(value.real + value.imag * UNIT, None, "c")
    if not isinstance(value, Real) or value != value:
        raise Untraceable
    kind = "b" if isinstance(value, bool) else "i" if isinstance(value, Integral) else "f"
    return StandIn(constant(float(value)), None, kind)


def _operand(value: Any) -> StandIn:
    return value if type(value) is StandIn else _number(value) if np.isscalar(value) else _give_up()


def call(name: str, *args: Any) -> Any:
    """What the NumPy or SciPy function of this name gives, point by point."""
    nodes, points, kinds = [], None, ""
    for arg in args:
        if type(arg) is not StandIn:
            arg = _operand(arg)
        elif points is None:
            points = arg.points
        elif arg.points is not points and arg.points is not None and not _same(arg.points, points):
            raise Untraceable
        nodes.append(arg.node)
        kinds += arg.kind
    kind = "f" if "f" in (kinds[1:] if name == "where" else kinds) or name == "divide" else "i"
    if "c" in kinds:
        kind = "f" if name == "absolute" else "c"
    if not kinds.strip("b"):  # NumPy adds truth values as `or`, not as numbers
        name = _BITWISE.get(name, name)
        if name not in _CONDITIONS:
            raise Untraceable
    if name not in BUILDERS:
        raise Untraceable
    return StandIn(_built(name, *nodes), points, "b" if name in _CONDITIONS else kind)


def _part(name: str, z: StandIn) -> StandIn:
    return StandIn(_built(name, z.node), z.points) if z.kind == "c" or name != "real" else z


def _in_place(name: str, target: Any, other: Any) -> Any:
    result = call(name, target, other)
    if target.points is None:
        return result
    if result.kind != target.kind:
        raise Untraceable
    target.node = result.node  # as with an array, every other name for it sees the change
    return target


def _add_operators() -> None:
    two_sided = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}
    two_sided |= {"mod": "remainder", "and": "bitwise_and", "or": "bitwise_or"}
    others = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
    others |= {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
    others |= {"eq": "equal", "ne": "not_equal"}
    for method, name in (two_sided | others).items():
        setattr(_Operand, f"__{method}__", lambda *args, name=name: call(name, *args))
    for method, name in two_sided.items():
        setattr(_Operand, f"__r{method}__", lambda self, other, name=name: call(name, other, self))
        setattr(_Operand, f"__i{method}__", lambda self, other, name=name: _in_place(name, self, other))


_add_operators()


def full(shape: Any, fill_value: Any, dtype: Any = None) -> StandIn:
    (points,) = shape if type(shape) is tuple else (shape,)
    value = _operand(fill_value)
    if type(points) is not PointsStandIn or value.points is not None:
        raise Untraceable
    filled = StandIn(value.node, points, value.kind)
    return filled if dtype is None else filled.astype(dtype)


def _full_like(a: StandIn, fill_value: Any, dtype: Any = None) -> Any:
    dtype = a.dtype if dtype is None else dtype
    return _operand(fill_value).astype(dtype) if a.points is None else full(a.shape, fill_value, dtype)


def _piecewise(x: StandIn, condlist: Any, funclist: Sequence[Any], *args: Any, **kwargs: Any) -> StandIn:
    """Later conditions win, and a further piece is for the points that meet none."""
    conditions = [condlist] if type(condlist) is StandIn else list(condlist)
    if len(funclist) - len(conditions) not in (0, 1):
        raise Untraceable
    result: StandIn = _full_like(x, 0)
    for piece in funclist[len(conditions) :]:
        rest = x[call("invert", reduce(partial(call, "logical_or"), conditions))]
        value = _operand(piece(rest, *args, **kwargs) if callable(piece) else piece)
        result.node = value.node if value.points is None or _same(value.points, rest.points) else _give_up()
    for condition, piece in zip(conditions, funclist):
        result[condition] = piece(x[condition], *args, **kwargs) if callable(piece) else piece
    return result


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in list(zip(condlist, choicelist, strict=True))[::-1]:
        default = call("where", condition, choice, default)
    return default


def _interp(x: StandIn, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points = np.array([xp, fp]).astype(float, casting="safe")
    if points.ndim != 2 or not np.isfinite(points).all() or not (points[0, 1:] > points[0, :-1]).all():
        raise Untraceable
    result = StandIn(apply(Op.INTERP, x.node, table(points)), x.points)
    if left is not None:
        result = call("where", call("less", x, points[0, 0]), left, result)
    return result if right is None else call("where", call("greater", x, points[0, -1]), right, result)


def _polyval(p: Sequence[Any], x: Any) -> Any:
    first, *others = p
    return reduce(lambda total, coefficient: total * x + coefficient, others, _full_like(x, first))


ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "zeros_like": lambda a, dtype=None: _full_like(a, 0, dtype),
    "empty_like": lambda a, dtype=None: _full_like(a, 0, dtype),
    "ones_like": lambda a, dtype=None: _full_like(a, 1, dtype),
    "full_like": _full_like,
    "piecewise": _piecewise,
    "select": _select,
    "interp": _interp,
    "polyval": _polyval,
    "atleast_1d": StandIn.ravel,
    "ravel": StandIn.ravel,
    "copy": StandIn.copy,
    **{name: partial(_part, name) for name in ("real", "imag", "angle")},
    "shape": lambda a: a.shape,
    "size": lambda a: a.size,
    "ndim": lambda a: a.ndim,
}
