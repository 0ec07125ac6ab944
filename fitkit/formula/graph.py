"""Formulas as graphs in which equal parts are one node."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fitkit.arrays import Array
from fitkit.formula.opcodes import Op

_LARGEST_UNROLLED_POWER = 16


class Node:
    """One operation on other nodes. Build them with `variable`, `constant`, `apply` and arithmetic."""

    __slots__ = ("__weakref__", "args", "name", "op", "value")

    def __init__(self, op: Op, args: tuple["Node", ...], name: str, value: float) -> None:
        self.op, self.args, self.name, self.value = op, args, name, value

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared, (self.op, self.args, self.name, self.value)

    def __add__(self, other: "Node | float") -> "Node":
        return apply(Op.ADD, self, other)

    def __radd__(self, other: float) -> "Node":
        return apply(Op.ADD, other, self)

    def __sub__(self, other: "Node | float") -> "Node":
        return apply(Op.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply(Op.SUBTRACT, other, self)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply(Op.MULTIPLY, self, other)

    def __rmul__(self, other: float) -> "Node":
        return apply(Op.MULTIPLY, other, self)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply(Op.DIVIDE, self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply(Op.DIVIDE, other, self)

    def __pow__(self, other: "Node | float") -> "Node":
        return apply(Op.POWER, self, other)

    def __neg__(self) -> "Node":
        return apply(Op.NEGATE, self)


class Lookup(Node):
    """Fixed points to interpolate between: a row of rising x, and a row of heights."""

    __slots__ = ("points",)

    def __init__(self, packed: bytes) -> None:
        super().__init__(Op.TABLE, (), "", 0.0)
        self.points = np.frombuffer(packed).reshape(2, -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return table, (self.points,)


_nodes: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def _shared(op: Op, args: tuple[Node, ...] = (), name: str = "", value: float = 0.0) -> Node:
    key = (op, name, value, *map(id, args))
    node = _nodes.get(key)
    if node is None:
        node = _nodes[key] = Node(op, args, name, value)
    return node


def variable(name: str) -> Node:
    return _shared(Op.VARIABLE, name=name)


def constant(value: float) -> Node:
    return _shared(Op.CONSTANT, value=float(value) + 0.0)


def table(points: Array) -> Node:
    packed = points.tobytes()
    return _nodes.setdefault((Op.TABLE, packed), Lookup(packed))


ZERO, ONE, MINUS_ONE = constant(0), constant(1), constant(-1)


def apply(op: Op, *operands: Node | float) -> Node:
    """The node for an operation, simplified only in ways that keep its value."""
    args = tuple([arg if isinstance(arg, Node) else constant(arg) for arg in operands])
    first, last = args[0], args[-1]
    if op is Op.NEGATE:
        if first.op is Op.NEGATE:
            return first.args[0]
        if first.op is Op.CONSTANT:
            return constant(-first.value)
    elif op is Op.MULTIPLY or op is Op.CHAIN:
        for one, other in ((first, last), (last, first)):
            if one is ONE:
                return other
            if one is MINUS_ONE:
                return -other
    elif op is Op.ADD and first is ZERO:
        return last
    elif (op in (Op.ADD, Op.SUBTRACT) and last is ZERO) or (op is Op.DIVIDE and last is ONE):
        return first
    elif op is Op.POWER and last.op is Op.CONSTANT:
        if last.value == 0.5:
            return apply(Op.SQRT, first)
        if last.value.is_integer() and 0 < abs(last.value) <= _LARGEST_UNROLLED_POWER:
            power = _whole_power(first, int(abs(last.value)))
            return power if last.value > 0 else 1 / power
    return _shared(op, args)


def _whole_power(base: Node, exponent: int) -> Node:
    if exponent == 1:
        return base
    if exponent % 2:
        return _whole_power(base, exponent - 1) * base
    return apply(Op.SQUARE, _whole_power(base, exponent // 2))


def by_pieces(u: Node, breaks: Sequence[float] | Array, pieces: Sequence[Node]) -> Node:
    """The piece in which u lies, found by bisection. A break belongs to the piece that ends there."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    below, above = by_pieces(u, breaks[: half - 1], pieces[:half]), by_pieces(u, breaks[half:], pieces[half:])
    return apply(Op.WHERE, apply(Op.LESS_EQUAL, u, breaks[half - 1]), below, above)


def by_level(category: Node, choices: Sequence[Node]) -> Node:
    """The choice at a category's position, counted from 0; undefined at any other."""
    root = constant(np.nan)
    for level, choice in reversed(list(enumerate(choices))):
        root = apply(Op.WHERE, apply(Op.EQUAL, category, level), choice, root)
    return root


def combination(coefficients: Iterable[float], terms: Iterable[Node | float]) -> Node:
    """The sum of the terms, each times its coefficient."""
    return sum((constant(size) * term for size, term in zip(coefficients, terms) if size), ZERO)


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node under `roots`, once, after its arguments. No recursion, as a long sum is deep."""
    done: dict[Node, None] = {}
    stack = list(roots)[::-1]
    while stack:
        waiting = [arg for arg in reversed(stack[-1].args) if arg not in done]
        if waiting:
            stack += waiting
        else:
            done[stack.pop()] = None
    return list(done)


def depending_on(order: Iterable[Node], names: Collection[str]) -> set[Node]:
    """Those nodes of an `in_order` list that change with any of the named variables."""
    found: set[Node] = set()
    for node in order:
        if (node.op is Op.VARIABLE and node.name in names) or not found.isdisjoint(node.args):
            found.add(node)
    return found


def substitute(root: Node, replacements: Mapping[str, Node]) -> Node:
    """`root` with other nodes in the place of some variables."""
    new: dict[Node, Node] = {}
    for node in in_order([root]):
        if node.args:
            new[node] = apply(node.op, *[new[arg] for arg in node.args])
        else:
            new[node] = replacements.get(node.name, node) if node.op is Op.VARIABLE else node
    return new[root]


def is_linear(root: Node, names: Collection[str]) -> bool:
    """Whether the formula is linear (with an offset) in all these variables at once."""
    order = in_order([root])
    varying = depending_on(order, names)
    for node in order:
        varies = [arg in varying for arg in node.args]
        if any(varies) and not (
            node.op in (Op.ADD, Op.SUBTRACT, Op.NEGATE)
            or (node.op is Op.MULTIPLY and not all(varies))
            or (node.op is Op.DIVIDE and not varies[1])
            or (node.op is Op.WHERE and not varies[0])
        ):
            return False
    return True
