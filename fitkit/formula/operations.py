"""Evaluate graphs with NumPy, which needs no compilation."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fitkit.formula.graph import Node, in_order
from fitkit.formula.opcodes import Op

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


def _special(name: str) -> Callable[[Any], Any]:
    def function(argument: Any) -> Any:
        from scipy import special

        return getattr(special, name)(argument)

    return function


def _chain(first: Any, second: Any) -> Any:
    product = first * second
    if np.isnan(product).any():
        return np.where((first == 0) | (second == 0), 0.0, product)
    return product


_FUNCTIONS: dict[Op, Callable[..., Any]] = {
    **UFUNCS,
    Op.LESS: lambda first, second: np.less(first, second) * 1.0,
    Op.LESS_EQUAL: lambda first, second: np.less_equal(first, second) * 1.0,
    Op.EQUAL: lambda first, second: np.equal(first, second) * 1.0,
    Op.WHERE: lambda condition, yes, no: np.where(condition != 0, yes, no),
    Op.ERF: _special("erf"),
    Op.ERFC: _special("erfc"),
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
            else:
                given = variables[node.name] if node.op is Op.VARIABLE else node.value
                values[node] = np.asarray(given, dtype=np.float64)
    return [values[root] for root in roots]
