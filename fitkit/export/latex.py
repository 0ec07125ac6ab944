"""Mathematics in LaTeX, with amsmath."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from math import isnan, pi
from typing import ClassVar

from fitkit.data.columns import Data
from fitkit.export.rounding import exact, written
from fitkit.export.tex_names import as_text
from fitkit.export.writer import ATOM, POWER, PRODUCT, TEST, Phrase, Writer
from fitkit.formula import Node, Op, in_order

_LONGEST_REPEATED = 120
"""In characters. A longer part that is used again gets a name, or the text could double at each step."""
_HEADS = {name: "\\" + name for name in "exp ln sin cos tan sinh cosh tanh min max".split()}
_HEADS |= {prefix + name: rf"\arc{name}" for name in ("sin", "cos", "tan") for prefix in ("a", "arc")}
_HEADS |= {"log": r"\ln", "log10": r"\log_{10}", "log2": r"\log_{2}", "minimum": r"\min", "maximum": r"\max"}
_HEADS |= {"gamma": r"\Gamma", "j0": "J_{0}", "j1": "J_{1}", "ndtr": r"\Phi", "angle": r"\arg"}
_HEADS |= {"real": r"\operatorname{Re}", "imag": r"\operatorname{Im}"}
_AROUND = {
    "sqrt": (r"\sqrt{", "}"),
    "cbrt": (r"\sqrt[3]{", "}"),
    "conj": (r"\overline{", "}"),
    "abs": (r"\left|", r"\right|"),
    "floor": (r"\left\lfloor ", r"\right\rfloor "),
    "ceil": (r"\left\lceil ", r"\right\rceil "),
    "lgamma": (r"\ln\left|\Gamma\left(", r"\right)\right|"),
    "log1p": (r"\ln\left(", r" + 1\right)"),
    "expm1": (r"\left(\exp\left(", r"\right) - 1\right)"),
}
_FUNCTIONS = """sqrt cbrt exp log log10 log2 log1p expm1 sin cos tan sinh cosh tanh arcsin arccos arctan
arcsinh arccosh arctanh erf erfc erfcx sign abs floor gamma lgamma j0 j1"""
_COUNTS = dict.fromkeys(_FUNCTIONS.split(), 1) | {"min": 2, "max": 2, "mod": 2, "arctan2": 2, "voigt": 3}
_MULTIPLES_OF_PI = {pi: r"\pi", 2 * pi: r"2 \pi", 4 * pi: r"4 \pi"}
_WORD = r"\\text\{|\\mathrm\{\w\w"


def called(function: str, args: Iterable[str]) -> str:
    head = _HEADS.get(function) or r"\operatorname{" + function.replace("_", r"\_") + "}"
    before, after = _AROUND.get(function, (head + r"\left(", r"\right)"))
    return before + ", ".join(args) + after


def cases(rows: Iterable[tuple[str, str]]) -> Phrase:
    """From each condition and its value. An empty condition is `otherwise`."""
    lines = [
        f"{value} & " + (rf"\text{{if }} {test}" if test else r"\text{otherwise}") for test, value in rows
    ]
    return Phrase("\\begin{cases}\n" + " \\\\\n".join(lines) + "\n\\end{cases}", POWER)


def _template(function: str, count: int) -> str:
    return called(function, "@" * count).replace("{", "{{").replace("}", "}}").replace("@", "{}")


class Latex(Writer):
    title, test_as_number, is_not_zero = "LaTeX", r"\left[{}\right]", r"{} \neq 0"
    raised, brackets = "{}^{{{}}}", r"\left({}\right)"
    signs: ClassVar[Mapping[Op, str]] = {**Writer.signs, Op.LESS_EQUAL: r" \leq ", Op.EQUAL: " = "}
    not_finite: ClassVar[Mapping[str, str]] = {"nan": r"\text{undefined}", "inf": r"\infty"}
    calls: ClassVar[Mapping[Op, str]] = {
        Op.WHERE: "",
        **{Op[name.upper()]: _template(name, count) for name, count in _COUNTS.items()},
    }

    def __init__(self, data: Data) -> None:
        super().__init__(data)
        self.symbols: list[Phrase] = []
        """For each variable of a graph: the rows of x, then any parameters."""
        self.rounded: dict[float, Decimal] = {}
        """What to write for a constant of this size."""
        self.definitions: list[tuple[str, str]] = []
        """The parts that were given a name."""
        self._uses: Counter[Node] = Counter()
        self._cases: dict[Node, list[tuple[dict[object, str], str]]] = {}
        """For each choice, its rows: the conditions, by what they bound, and the value."""

    def equation(self, roots: Sequence[Node]) -> list[str]:
        """The text of each graph. They share their `definitions`."""
        roots = list(map(self.spelled_out, roots))
        self._uses = Counter(arg for node in in_order(roots) for arg in set(node.args))
        done: dict[Node, Phrase] = {}
        for node in in_order(roots):
            done[node] = self.kept(node, self.operation(node, done))
        return [self.as_number(done[root]).text for root in roots]

    def argument(self, row: int) -> Phrase:
        return self.symbols[row]

    def has_level(self, row: int, level: int) -> Phrase:
        return Phrase(f"{self.argument(row).text} = {as_text(self.levels[row][level])}", TEST)

    def number(self, value: float) -> str:
        if value in _MULTIPLES_OF_PI:
            return _MULTIPLES_OF_PI[value]
        text = written(self.rounded.get(value, exact(value)))
        return text + " " * text.startswith("10^")  # with a space, it is bracketed as the base of a power

    def negated(self, written: Phrase) -> Phrase:
        return Phrase(f"-{self.bound(written, ATOM if written.text.startswith('-') else PRODUCT)}", PRODUCT)

    def power(self, base: Phrase, exponent: Phrase) -> Phrase:
        return Phrase(self.raised.format(self.bound(base, ATOM), self.as_number(exponent).text), POWER)

    def infix(self, op: Op, left: Phrase, right: Phrase) -> Phrase:
        if op is Op.MULTIPLY:
            first = self.bound(left, PRODUCT)
            second = self.bound(right, ATOM if right.text.startswith("-") else PRODUCT)
            # Numbers or words would run together, and 2 before a fraction would read as a mixed number.
            runs_on = re.match(rf"\d|{_WORD}|\\frac\{{\d", second) or re.search(rf"(?:{_WORD})[^ ]*$", first)
            return Phrase(first + (r" \cdot " if runs_on else r" \, ") + second, PRODUCT)
        if op is not Op.DIVIDE:
            return super().infix(op, left, right)
        is_negative = left.binding >= PRODUCT and left.text.startswith("-")
        above, below = self.as_number(left).text[is_negative:], self.as_number(right).text
        return Phrase("-" * is_negative + rf"\frac{{{above}}}{{{below}}}", PRODUCT if is_negative else POWER)

    def choice(self, node: Node, texts: Sequence[str]) -> Phrase:
        """Choices within choices make one list, of which the first row that applies is meant."""
        test, *sides = node.args
        taken, passed = (self._cases.get(side, [({}, text)]) for side, text in zip(sides, texts[1:]))
        is_bound = test.op is Op.LESS_EQUAL and test.args[1].op is Op.CONSTANT
        key = test.args[0] if is_bound and _only_tightens(sides[0], test) else test
        rows = [({key: texts[0], **tests}, value) for tests, value in taken]
        self._cases[node] = rows = rows + passed * (not isnan(sides[1].value))  # NaN is an unknown level's
        reachable: dict[str, str] = {}
        for tests, value in rows:
            reachable.setdefault(r" \text{ and } ".join(tests.values()), value)
        return cases(reachable.items())

    def kept(self, node: Node, written: Phrase) -> Phrase:
        if self._uses[node] < 2 or len(written.text) <= _LONGEST_REPEATED or not node.args:
            return written
        name = rf"\tilde{{u}}_{{{len(self.definitions) + 1}}}"  # no user's name gets a tilde
        self.definitions.append((name, self.as_number(written).text))
        return Phrase(name)


def _only_tightens(node: Node, bound: Node) -> bool:
    """Whether no test under `node` puts a higher bound on the same quantity."""
    return all(
        one.args[1].op is not Op.CONSTANT or one.args[1].value <= bound.args[1].value
        for one in in_order([node])
        if one.op is Op.LESS_EQUAL and one.args[0] is bound.args[0]
    )
