"""Complex formulas as real ones, which the derivatives and the compiled interpreter need not know of."""

import math
from collections.abc import Callable

from fitkit.arrays import COMPLEX_PART
from fitkit.errors import FitError
from fitkit.formula.graph import ONE, ZERO, Node, apply, depending_on, in_order, variable
from fitkit.formula.opcodes import Op

UNIT = variable("`j")
Parts = tuple[Node, Node]


def _times(u: Node, v: Node) -> Node:
    return ZERO if u is ZERO or v is ZERO else u * v


def _product(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d) = z, w
    return _times(a, c) - _times(b, d), _times(a, d) + _times(b, c)


def _quotient(z: Parts, w: Parts) -> Parts:
    c, d = w
    if d is not ZERO:
        z, c = ((z[1], -z[0]), d) if c is ZERO else (_product(z, (c, -d)), c**2 + d**2)
    return (ZERO if z[0] is ZERO else z[0] / c), (ZERO if z[1] is ZERO else z[1] / c)


def _polar(size: Node, angle: Node) -> Parts:
    return (size, ZERO) if angle is ZERO else (size * apply(Op.COS, angle), size * apply(Op.SIN, angle))


def _angle(z: Parts) -> Node:
    return apply(Op.ARCTAN2, z[1], z[0])


def _exp(z: Parts) -> Parts:
    return _polar(ONE if z[0] is ZERO else apply(Op.EXP, z[0]), z[1])


def _log(z: Parts) -> Parts:
    return apply(Op.LOG, apply(Op.HYPOT, *z)), _angle(z)


def _power(z: Parts, w: Parts) -> Parts:
    if w[1] is ZERO:
        return _polar(apply(Op.HYPOT, *z) ** w[0], _angle(z) * w[0])
    return _exp(_product(w, _log(z)))


def _sinh(z: Parts) -> Parts:
    return apply(Op.SINH, z[0]) * apply(Op.COS, z[1]), apply(Op.COSH, z[0]) * apply(Op.SIN, z[1])


def _cosh(z: Parts) -> Parts:
    return apply(Op.COSH, z[0]) * apply(Op.COS, z[1]), apply(Op.SINH, z[0]) * apply(Op.SIN, z[1])


def _tanh(z: Parts) -> Parts:
    """By the addition theorem, which cannot overflow."""
    t, u = apply(Op.TANH, z[0]), apply(Op.TAN, z[1])
    return _quotient((t, u), (ONE, t * u))


_J: Parts = (ZERO, ONE)
_RULES: dict[Op, Callable[..., Parts]] = {
    Op.ADD: lambda z, w: (z[0] + w[0], z[1] + w[1]),
    Op.SUBTRACT: lambda z, w: (z[0] - w[0], z[1] - w[1]),
    Op.NEGATE: lambda z: (-z[0], -z[1]),
    Op.MULTIPLY: _product,
    Op.DIVIDE: _quotient,
    Op.SQUARE: lambda z: _product(z, z),
    Op.SQRT: lambda z: _power(z, (ONE / 2, ZERO)),
    Op.POWER: _power,
    Op.EXP: _exp,
    Op.LOG: _log,
    Op.LOG10: lambda z: tuple(part / math.log(10) for part in _log(z)),  # type: ignore[dict-item,return-value]
    Op.ABS: lambda z: (apply(Op.HYPOT, *z), ZERO),
    Op.SINH: _sinh,
    Op.COSH: _cosh,
    Op.TANH: _tanh,
    Op.SIN: lambda z: _quotient(_sinh(_product(z, _J)), _J),
    Op.COS: lambda z: _cosh(_product(z, _J)),
    Op.TAN: lambda z: _quotient(_tanh(_product(z, _J)), _J),
    Op.WHERE: lambda c, z, w: (apply(Op.WHERE, c[0], z[0], w[0]), apply(Op.WHERE, c[0], z[1], w[1])),
}


def parts(root: Node) -> Parts:
    """The real and the imaginary part of a graph that may hold `UNIT`."""
    order = in_order([root])
    affected = depending_on(order, [UNIT.name])
    found: dict[Node, Parts] = {UNIT: _J}
    real: set[Node] = set()
    for node in order:
        if node not in affected:
            found[node] = node, ZERO
        elif node.args and all(arg in real or arg not in affected for arg in node.args):
            found[node] = apply(node.op, *(found[arg][0] for arg in node.args)), ZERO
            real.add(node)
        elif node.op in _RULES:
            found[node] = _RULES[node.op](*map(found.__getitem__, node.args))
            real |= {node} if node.op is Op.ABS else set()
        elif node.args:
            raise FitError(
                f"{node.op.name.lower()} takes only real numbers. Give it abs, real or imag of one."
            )
    return found[root]


def as_real(root: Node) -> Node:
    """A graph without `UNIT`. A complex one gives its real part where COMPLEX_PART is 0, else the other."""
    real, imaginary = parts(root)
    which = variable(COMPLEX_PART)
    return real if imaginary is ZERO else _times(real, 1 - which) + imaginary * which


PART_FUNCTIONS: dict[str, Callable[[Node], Node]] = {
    "real": lambda z: parts(z)[0],
    "imag": lambda z: parts(z)[1],
    "conj": lambda z: parts(z)[0] - _times(UNIT, parts(z)[1]),
    "angle": lambda z: _angle(parts(z)),
}
