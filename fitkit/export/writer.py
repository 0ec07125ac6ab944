"""The one walk that turns a graph into text. A language says how it spells each operation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import ClassVar, NamedTuple

import numpy as np

from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.export.closed_form import rewritten
from fitkit.formula import Node, Op, by_pieces, constant, in_order, parse, substitute
from fitkit.formula.graph import Lookup

TEST, SUM, PRODUCT, POWER, ATOM = range(5)
"""How tightly a piece of text binds. One with a leading minus counts as a product."""
COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_BINDING = dict.fromkeys(COMPARISONS, TEST) | {Op.ADD: SUM, Op.SUBTRACT: SUM}
_BINDING |= {Op.MULTIPLY: PRODUCT, Op.DIVIDE: PRODUCT}
_SIGNS = dict(zip(_BINDING, ("<", "<=", "==", "+", "-", "*", "/")))
_ERFCX_TAIL = "1 - (1 - 3*(1 - 5*(1 - 7*(1 - 9*(1 - 11/(2*u^2))/(2*u^2))/(2*u^2))/(2*u^2))/(2*u^2))/(2*u^2)"
_IN_PLAINER_TERMS = {
    Op.SIGN: "(u > 0) - (u < 0)",
    Op.MOD: "u - v*floor(u/v)",
    Op.LOG2: "log(u)/log(2)",
    Op.LOG1P: "where(abs(u) < 0.5, 2*arctanh(u/(2 + u)), log(1 + u))",
    Op.EXPM1: "where(abs(u) < 0.5, 2*exp(u/2)*sinh(u/2), exp(u) - 1)",
    Op.CBRT: "sign(u)*abs(u)^(1/3)",
    Op.HYPOT: "sqrt(u^2 + v^2)",
    Op.EXPIT: "1/(1 + exp(-u))",
    Op.ERFCX: f"where(u < 25, exp(u^2)*erfc(u), ({_ERFCX_TAIL})/(u*sqrt(pi)))",
    Op.SINC: "where(u == 0, 1, sin(u)/v)",
    Op.JINC: "where(abs(u) < 1e-9, 0.5, j1(u)/v)",
}
"""u is the first argument and v the last. The parser would take sin(u)/u for the very thing to be avoided."""


class Phrase(NamedTuple):
    text: str
    binding: int = ATOM


class Writer(ABC):
    title: ClassVar[str]
    calls: ClassVar[Mapping[Op, str]]
    """Each function that it has, as a template of its arguments."""
    signs: ClassVar[Mapping[Op, str]] = {op: f" {sign} " for op, sign in _SIGNS.items()}
    brackets: ClassVar[str] = "({})"
    test_as_number: ClassVar[str]
    is_not_zero: ClassVar[str] = "{} != 0"
    raised: ClassVar[str] = ""
    """The template of a power, if it is not among `calls`."""
    not_finite: ClassVar[Mapping[str, str]]
    """For `nan` and `inf`."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.levels = {data.names.index(name): own for name, own in (data.levels or {}).items()}
        """By row of x."""

    @abstractmethod
    def argument(self, row: int) -> Phrase: ...

    @abstractmethod
    def has_level(self, row: int, level: int) -> Phrase: ...

    def table(self, node: Lookup) -> Phrase:
        return Phrase("")

    def number(self, value: float) -> str:
        """Of one that is finite and not negative."""
        return repr(value)

    def kept(self, node: Node, written: Phrase) -> Phrase:
        """What other nodes are to call this one."""
        return written

    def spelled_out(self, root: Node) -> Node:
        """With the operations that the language lacks in terms of others."""

        def rule(_: Node, node: Node) -> Node:
            if node.op in self.calls:
                return node
            if node.op is Op.INTERP:
                return _as_lines(*node.args)
            if node.op not in _IN_PLAINER_TERMS:
                return node
            plainer = self.spelled_out(parse(_IN_PLAINER_TERMS[node.op]).root)
            return substitute(plainer, {"u": node.args[0], "v": node.args[-1]})

        return rewritten(root, rule)

    def expression(self, root: Node) -> str:
        return self.as_number(self.phrase(root)).text

    def phrase(self, root: Node) -> Phrase:
        done: dict[Node, Phrase] = {}
        for node in in_order([root]):
            done[node] = self.kept(node, self.operation(node, done))
        return done[root]

    def as_number(self, written: Phrase) -> Phrase:
        return Phrase(self.test_as_number.format(written.text)) if written.binding == TEST else written

    def bound(self, written: Phrase, binding: int) -> str:
        """In brackets, unless it binds at least so tightly."""
        written = self.as_number(written)
        return written.text if written.binding >= binding else self.brackets.format(written.text)

    def operation(self, node: Node, done: Mapping[Node, Phrase]) -> Phrase:
        op, args = node.op, [done[arg] for arg in node.args]
        if isinstance(node, Lookup):
            return self.table(node)
        if op is Op.VARIABLE:
            return self.argument(int(node.name))
        if op is Op.CONSTANT:
            size = abs(node.value)
            text = self.number(size) if isfinite(size) else self.not_finite[repr(size)]
            return (
                Phrase(f"-{text}", PRODUCT)
                if node.value < 0
                else Phrase(text, PRODUCT if " " in text else ATOM)
            )
        if op is Op.EQUAL and node.args[0].name and int(node.args[0].name) in self.levels:
            return self.has_level(int(node.args[0].name), int(node.args[1].value))
        if op is Op.NEGATE:
            return self.negated(args[0])
        base, exponent = _as_power(node)
        if exponent > 1 and self.raised:
            return self.power(done[base], Phrase(str(exponent)))
        if op is Op.SQUARE:
            return self.infix(Op.MULTIPLY, args[0], args[0])
        if op is Op.POWER and self.raised:
            return self.power(*args)
        if op in _BINDING:
            return self.infix(op, *args)
        if op not in self.calls:
            raise FitError(f"{self.title} has no function {op.name.lower()}. Export to python or c.")
        if op is Op.WHERE:
            test = args[0].text if args[0].binding == TEST else self.is_not_zero.format(args[0].text)
            return self.choice(node, [test, *(self.as_number(arg).text for arg in args[1:])])
        return Phrase(self.calls[op].format(*(self.as_number(arg).text for arg in args)))

    def negated(self, written: Phrase) -> Phrase:
        return Phrase(f"-{self.bound(written, ATOM)}", PRODUCT)  # Excel's minus binds tighter than its power

    def choice(self, node: Node, texts: Sequence[str]) -> Phrase:
        return Phrase(self.calls[Op.WHERE].format(*texts))

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(self.raised.format(self.bound(base, ATOM), self.bound(exponent, ATOM)), POWER)

    def infix(self, op: Op, left: Phrase, right: Phrase) -> Phrase:
        binding = _BINDING[op]
        if binding == SUM and right.binding >= PRODUCT and right.text.startswith("-"):
            op, right = Op.SUBTRACT if op is Op.ADD else Op.ADD, Phrase(right.text[1:], PRODUCT)
        return Phrase(self.bound(left, binding) + self.signs[op] + self.bound(right, binding + 1), binding)


def _as_power(node: Node) -> tuple[Node, int]:
    """The base and exponent of a whole power, which a graph holds as squares and products."""
    if node.op is Op.SQUARE:
        base, exponent = _as_power(node.args[0])
        return base, 2 * exponent
    if node.op is Op.MULTIPLY and node.args[0].op is Op.SQUARE:
        base, exponent = _as_power(node.args[0])
        if base is node.args[1]:
            return base, exponent + 1
    return node, 1


def _as_lines(u: Node, table: Node) -> Node:
    assert isinstance(table, Lookup)
    places, heights = table.points
    slopes = np.diff(heights) / np.diff(places)
    lines = [(u - place) * slope + height for place, height, slope in zip(places, heights, slopes)]
    return by_pieces(u, places, [constant(heights[0]), *lines, constant(heights[-1])])
