"""Evaluate graphs with NumPy, which needs no compilation."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fitkit.formula.graph import Lookup, Node, in_order
from fitkit.formula.opcodes import VOIGTS, Op
from fitkit.formula.voigt import voigt_slope

_NUMPY_NAMES = {op: op.name.lower() for op in Op} | {
    Op.NEGATE: "negative",
    Op.MIN: "minimum",
    Op.MAX: "maximum",
}
UFUNCS: dict[Op, np.ufunc] = {
    op: getattr(np, name)
    for op, name in _NUMPY_NAMES.items()
    if isinstance(getattr(np, name, None), np.ufunc)
}


def _special(name: str) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*arguments)

    return function


def _chain(first: Any, second: Any) -> Any:
    product = first * second
    if np.isnan(product).any():
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


def _cbrt(u: Any) -> Any:
    """NumPy's can miss an exact root on some CPUs. A Newton step mends that, as in the compiled kernel."""
    root = np.cbrt(u)
    step = (root - u / (root * root)) / 3
    return root - np.where(np.isfinite(step), step, 0.0)


def _interp_slope(u: Any, points: Any) -> Any:
    slopes = np.concatenate([[0.0], np.diff(points[1]) / np.diff(points[0]), [0.0]])
    return slopes[np.searchsorted(points[0], u, side="right")]


SPECIAL = {op: op.name.lower() for op in (Op.ERF, Op.ERFC, Op.ERFCX, Op.EXPIT, Op.GAMMA, Op.J0, Op.J1)}
"""The operations that scipy.special has, with their names there."""
SPECIAL |= {Op.LGAMMA: "gammaln", Op.VOIGT: "voigt_profile"}

_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    **UFUNCS,
    Op.CBRT: _cbrt,
    Op.LESS: lambda first, second: np.less(first, second) * 1.0,
    Op.LESS_EQUAL: lambda first, second: np.less_equal(first, second) * 1.0,
    Op.EQUAL: lambda first, second: np.equal(first, second) * 1.0,
    Op.WHERE: lambda condition, yes, no: np.where(condition != 0, yes, no),
    **{op: _special(name) for op, name in SPECIAL.items()},
    Op.SINC: lambda u: np.where(u == 0, 1.0, np.sin(u) / u),
    Op.JINC: lambda u: np.where(np.abs(u) < 1e-9, 0.5, _special("j1")(u) / u),
    Op.INTERP: lambda u, points: np.interp(u, *points),
    Op.INTERP_SLOPE: _interp_slope,
    Op.DIGAMMA: _special("psi"),
    **{op: partial(voigt_slope, which) for which, op in enumerate(VOIGTS[1:])},
    Op.CHAIN: _chain,
    Op.POWER_SLOPE: lambda base, exponent, _: _chain(exponent, np.power(base, exponent - 1)),
}


@lru_cache(maxsize=512)
def _plan(roots: tuple[Node, ...]) -> list[tuple[Node, list[Node]]]:
    """Each node with the nodes that are spent after it, so that large temporaries are freed early."""
    order = in_order(roots)
    last_user = {arg: node for node in order for arg in node.args if arg not in roots}
    return [(node, [arg for arg in set(node.args) if last_user.get(arg) is node]) for node in order]


def evaluate(roots: Sequence[Node], variables: Mapping[str, Any]) -> list[Any]:
    """The value of each root, broadcast as NumPy does. What is undefined is NaN, with no warning."""
    values: dict[Node, Any] = {}
    with np.errstate(all="ignore"):
        for node, spent in _plan(tuple(roots)):
            if node.args:
                values[node] = _FUNCTIONS[node.op](*[values[arg] for arg in node.args])
                for arg in spent:
                    del values[arg]
            elif type(node) is Lookup:
                values[node] = node.points
            else:
                given = variables[node.name] if node.op is Op.VARIABLE else node.value
                values[node] = np.asarray(given, dtype=np.float64)
    return [values[root] for root in roots]
