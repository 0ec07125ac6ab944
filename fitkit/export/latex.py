"""An equation for LaTeX's math mode, with amsmath."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from fitkit.data.columns import Data
from fitkit.errors import FitError
from fitkit.export.writer import ATOM, POWER, PRODUCT, TEST, Phrase, Writer
from fitkit.formula import Node, Op, in_order

_MOST_CHARACTERS = 1_000_000
_ESCAPES = {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_ESCAPES |= {mark: "\\" + mark for mark in "#$%&_{}"}
_NAMED = "exp sin cos tan sinh cosh tanh arcsin arccos arctan"
_UNNAMED = "arcsinh arccosh arctanh erf erfc erfcx sign"
_HEADS = {Op[name.upper()]: "\\" + name for name in _NAMED.split()}
_HEADS |= {Op[name.upper()]: rf"\operatorname{{{name}}}" for name in _UNNAMED.split()}
_HEADS |= {Op.LOG: r"\ln", Op.LOG10: r"\log_{10}", Op.LOG2: r"\log_{2}", Op.GAMMA: r"\Gamma"}
_HEADS |= {Op.LGAMMA: r"\ln\Gamma", Op.J0: "J_{0}", Op.J1: "J_{1}", Op.MIN: r"\min", Op.MAX: r"\max"}
_HEADS |= {Op.ARCTAN2: r"\operatorname{atan2}", Op.VOIGT: r"\operatorname{voigt}"}
_COUNTS = {Op.MIN: 2, Op.MAX: 2, Op.ARCTAN2: 2, Op.VOIGT: 3}


def _as_text(text: str) -> str:
    return r"\text{" + "".join(_ESCAPES.get(one, one if one.isprintable() else " ") for one in text) + "}"


def _symbol(name: str) -> str:
    if found := re.fullmatch(r"([A-Za-z])(\d*)", name):
        return found[1] + f"_{{{found[2]}}}" * bool(found[2])
    return _as_text(name)


class Latex(Writer):
    title, raised, test_as_number, is_not_zero = "LaTeX", "{}^{{{}}}", r"\left[{}\right]", r"{} \neq 0"
    brackets = r"\left({}\right)"
    signs: ClassVar[Mapping[Op, str]] = {
        **Writer.signs,
        Op.MULTIPLY: r" \cdot ",
        Op.LESS_EQUAL: r" \leq ",
        Op.EQUAL: " = ",
    }
    not_finite: ClassVar[Mapping[str, str]] = {"nan": r"\text{undefined}", "inf": r"\infty"}
    calls: ClassVar[Mapping[Op, str]] = {
        **{
            op: head.replace("{", "{{").replace("}", "}}")
            + rf"\left({', '.join(['{}'] * _COUNTS.get(op, 1))}\right)"
            for op, head in _HEADS.items()
        },
        Op.SQRT: r"\sqrt{{{}}}",
        Op.CBRT: r"\sqrt[3]{{{}}}",
        Op.ABS: r"\left|{}\right|",
        Op.FLOOR: r"\left\lfloor {}\right\rfloor",
        Op.LOG1P: r"\ln\left(1 + \left({}\right)\right)",
        Op.EXPM1: r"\left(\exp\left({}\right) - 1\right)",
        Op.WHERE: "",
    }

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.cases: dict[Node, list[tuple[dict[object, str], str]]] = {}
        """For each choice, its rows: the conditions, by what they bound, and the value."""

    def argument(self, row: int) -> Phrase:
        return Phrase(_symbol(self.data.names[row]))

    def has_level(self, row: int, level: int) -> Phrase:
        return Phrase(f"{self.argument(row).text} = {_as_text((self.levels[row] or ())[level])}", TEST)

    def number(self, value: float) -> str:
        digits, _, exponent = repr(value).removesuffix(".0").partition("e")
        return digits + (rf" \times 10^{{{int(exponent)}}}" if exponent else "")

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(self.raised.format(self.bound(base, ATOM), self.as_number(exponent).text), POWER)

    def infix(self, op: Op, left: Phrase, right: Phrase) -> Phrase:
        if op is not Op.DIVIDE:
            return super().infix(op, left, right)
        is_negative = left.binding >= PRODUCT and left.text.startswith("-")
        above, below = self.as_number(left).text[is_negative:], self.as_number(right).text
        return Phrase("-" * is_negative + rf"\frac{{{above}}}{{{below}}}", PRODUCT if is_negative else POWER)

    def choice(self, node: Node, texts: Sequence[str]) -> Phrase:
        """Choices within choices make one list, of which the first row that applies is meant."""
        test, *sides = node.args
        taken, passed = (self.cases.get(side, [({}, text)]) for side, text in zip(sides, texts[1:]))
        is_bound = test.op is Op.LESS_EQUAL and test.args[1].op is Op.CONSTANT
        key = test.args[0] if is_bound and _only_tightens(sides[0], test) else test
        self.cases[node] = rows = [({key: texts[0], **tests}, value) for tests, value in taken] + passed
        reachable: dict[str, str] = {}
        for tests, value in rows:
            reachable.setdefault(r" \text{ and } ".join(tests.values()), value)
        lines = [
            f"{value} & " + (rf"\text{{if }} {test}" if test else r"\text{otherwise}")
            for test, value in reachable.items()
        ]
        return Phrase("\\begin{cases}\n" + " \\\\\n".join(lines) + "\n\\end{cases}", POWER)

    def kept(self, node: Node, written: Phrase) -> Phrase:
        if len(written.text) > _MOST_CHARACTERS:
            raise FitError(
                f"The equation is longer than {_MOST_CHARACTERS:,} characters. Export to python or c."
            )
        return written

    def document(self, root: Node) -> str:
        return f"{_symbol(self.data.y_label)} = {self.expression(self.spelled_out(root))}"


def _only_tightens(node: Node, bound: Node) -> bool:
    """Whether no test under `node` puts a higher bound on the same quantity."""
    return all(
        one.args[1].op is not Op.CONSTANT or one.args[1].value <= bound.args[1].value
        for one in in_order([node])
        if one.op is Op.LESS_EQUAL and one.args[0] is bound.args[0]
    )
