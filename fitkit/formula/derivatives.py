"""Exact derivatives, by one backward pass over the graph."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce

from fitkit.formula.graph import MINUS_ONE, ONE, ZERO, Node, apply, constant, depending_on, in_order, variable
from fitkit.formula.opcodes import VOIGTS, Op


def _root(node: Node) -> Node:
    return apply(Op.SQRT, node)


def _bell(node: Node) -> Node:
    return 2 / math.sqrt(math.pi) * apply(Op.EXP, -(node**2))


def _either(first_chosen: Node) -> tuple[Node, Node]:
    return first_chosen, 1 - first_chosen


def _with_series(u: Node, slope: Node, term: Callable[[int], float]) -> Node:
    """A slope that cancels near 0, where it is the derivative of the sum of term(k) * (-u^2)^k."""
    coefficients = [constant((-1) ** k * 2 * k * term(k)) for k in range(5, 0, -1)]
    series = u * reduce(lambda total, coefficient: total * u**2 + coefficient, coefficients)
    return apply(Op.WHERE, apply(Op.LESS, u**2, 1 / 16), series, slope)


def _sinc_term(k: int) -> float:
    return 1 / math.factorial(2 * k + 1)


def _jinc_term(k: int) -> float:
    return 0.5 / (4.0**k * math.factorial(k) * math.factorial(k + 1))


# From a node and its arguments to its slope along each argument. Steps (comparisons, sign, floor) have none.
_SLOPES: dict[Op, Callable[..., tuple[Node, ...]]] = {
    Op.ADD: lambda f, u, v: (ONE, ONE),
    Op.SUBTRACT: lambda f, u, v: (ONE, MINUS_ONE),
    Op.MULTIPLY: lambda f, u, v: (v, u),
    Op.DIVIDE: lambda f, u, v: (1 / v, -apply(Op.CHAIN, f, 1 / v)),
    Op.NEGATE: lambda f, u: (MINUS_ONE,),
    Op.SQUARE: lambda f, u: (2 * u,),
    Op.SQRT: lambda f, u: (0.5 / f,),
    Op.CBRT: lambda f, u: (1 / (3 * f**2),),
    Op.HYPOT: lambda f, u, v: (apply(Op.CHAIN, u, 1 / f), apply(Op.CHAIN, v, 1 / f)),
    Op.EXP: lambda f, u: (f,),
    Op.EXPM1: lambda f, u: (apply(Op.EXP, u),),
    Op.LOG: lambda f, u: (1 / u,),
    Op.LOG10: lambda f, u: (math.log10(math.e) / u,),
    Op.LOG2: lambda f, u: (math.log2(math.e) / u,),
    Op.LOG1P: lambda f, u: (1 / (1 + u),),
    Op.POWER: lambda f, u, v: (apply(Op.POWER_SLOPE, u, v, f), apply(Op.CHAIN, f, apply(Op.LOG, u))),
    Op.SIN: lambda f, u: (apply(Op.COS, u),),
    Op.COS: lambda f, u: (-apply(Op.SIN, u),),
    Op.TAN: lambda f, u: (1 + f**2,),
    Op.ARCSIN: lambda f, u: (1 / _root((1 - u) * (1 + u)),),
    Op.ARCCOS: lambda f, u: (-1 / _root((1 - u) * (1 + u)),),
    Op.ARCTAN: lambda f, u: (1 / (1 + u**2),),
    Op.ARCTAN2: lambda f, u, v: (v / (u**2 + v**2), -u / (u**2 + v**2)),
    Op.SINH: lambda f, u: (apply(Op.COSH, u),),
    Op.COSH: lambda f, u: (apply(Op.SINH, u),),
    Op.TANH: lambda f, u: (apply(Op.COSH, u) ** -2,),
    Op.ARCSINH: lambda f, u: (1 / _root(u**2 + 1),),
    Op.ARCCOSH: lambda f, u: (1 / _root((u - 1) * (u + 1)),),
    Op.ARCTANH: lambda f, u: (1 / ((1 - u) * (1 + u)),),
    Op.ERF: lambda f, u: (_bell(u),),
    Op.ERFC: lambda f, u: (-_bell(u),),
    Op.ERFCX: lambda f, u: (math.sqrt(math.pi) * apply(Op.VOIGT_BY_GAMMA, 0, math.sqrt(0.5), u),),
    Op.EXPIT: lambda f, u: (f * apply(Op.EXPIT, -u),),
    Op.GAMMA: lambda f, u: (f * apply(Op.DIGAMMA, u),),
    Op.LGAMMA: lambda f, u: (apply(Op.DIGAMMA, u),),
    Op.J0: lambda f, u: (-apply(Op.J1, u),),
    Op.J1: lambda f, u: (apply(Op.J0, u) - apply(Op.JINC, u),),
    Op.JINC: lambda f, u: (_with_series(u, (apply(Op.J0, u) - 2 * f) / u, _jinc_term),),
    Op.SINC: lambda f, u: (_with_series(u, (apply(Op.COS, u) - f) / u, _sinc_term),),
    Op.VOIGT: lambda f, *args: tuple(apply(op, *args) for op in VOIGTS[1:]),
    Op.MOD: lambda f, u, v: (ONE, -apply(Op.FLOOR, (u - f) / v + 0.5)),
    Op.INTERP: lambda f, u, points: (apply(Op.INTERP_SLOPE, u, points), ZERO),
    # One side's slope at the kink itself: the zero between the sides would look like a minimum.
    Op.ABS: lambda f, u: (apply(Op.WHERE, apply(Op.LESS, u, 0), -1, 1),),
    Op.MIN: lambda f, u, v: _either(apply(Op.LESS_EQUAL, u, v)),
    Op.MAX: lambda f, u, v: _either(apply(Op.LESS_EQUAL, v, u)),
    Op.WHERE: lambda f, c, u, v: (ZERO, *_either(apply(Op.WHERE, c, 1, 0))),
}


def gradient(root: Node, names: Sequence[str]) -> tuple[Node, ...]:
    """The derivative of `root` by each named variable."""
    return _gradient(root, tuple(names))


def _cusps(order: Sequence[Node], names: Sequence[str]) -> set[Node]:
    """Thresholds under a root, as in max(x - m, 0)^b. A point right on one counts as on the flat side."""
    bases = {node.args[0] for node in order if node.op in (Op.SQRT, Op.CBRT, Op.POWER)}
    kinks = {node for node in bases if node.op is Op.ABS or (node.op is Op.MAX and ZERO in node.args)}
    others = {node.name for node in order if node.op is Op.VARIABLE}.difference(names)
    return kinks.intersection(depending_on(order, others)) if kinks else kinks


@lru_cache(maxsize=512)
def _gradient(root: Node, names: tuple[str, ...]) -> tuple[Node, ...]:
    order = in_order([root])
    varying = depending_on(order, names)
    cusps = _cusps(order, names)
    effect = {root: ONE}  # of each node on the root
    for node in reversed(order):
        if node not in effect or node not in varying or node.op not in _SLOPES:
            continue
        slopes = _SLOPES[node.op](node, *node.args)
        if node in cusps:
            slopes = tuple(apply(Op.WHERE, node, slope, 0) for slope in slopes)
        for arg, slope in zip(node.args, slopes):
            if arg in varying and slope is not ZERO:
                effect[arg] = effect.get(arg, ZERO) + apply(Op.CHAIN, effect[node], slope)
    return tuple(effect.get(variable(name), ZERO) for name in names)
