"""Turn text into a graph, against a whitelist of operators and functions."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from fitkit.arrays import COMPLEX_PART, Array
from fitkit.errors import FitError, counted, suggest
from fitkit.formula.derivatives import gradient
from fitkit.formula.graph import Node, apply, constant, in_order, variable
from fitkit.formula.imaginary import PART_FUNCTIONS, UNIT, as_real
from fitkit.formula.limits import with_limits
from fitkit.formula.opcodes import Op
from fitkit.formula.operations import evaluate
from fitkit.formula.tokens import Token, tokenize

MAX_NESTING = 100

_ONE_ARGUMENT = (
    "exp log log10 log2 log1p expm1 sqrt cbrt sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arccosh arctanh erf erfc abs sign floor "
    "erfcx expit gamma lgamma j0 j1"
)
# A least-squares fit of (sigma/fwhm)^2 / (1 - r) in powers of 2r - 1, for r = 2 gamma/fwhm from 0 to 1.
_VOIGT_WIDTH = (
    *(-5.7503125068e-05, -0.00014487209432, -8.4147828736e-05, 7.4957784701e-06, -9.3405824926e-05),
    *(-0.00020994283511, -0.00019149197176, -0.00013710040292, -5.8090429719e-05, 8.9652471629e-05),
    *(-0.00016142466558, -0.0064397723643, 0.17414840279),
)


def _voigt_sigma(fwhm: Node, gamma: Node) -> Node:
    """The sigma at which a Voigt profile has this width, to 7 digits. It stays above 0, to keep a slope."""
    share = 2 * gamma / fwhm
    ratio = reduce(lambda high, low: high * (2 * share - 1) + low, _VOIGT_WIDTH, constant(0))
    return fwhm * apply(Op.SQRT, (1 + 1e-12 - share) * ratio)


# Each function's number of arguments (0 for two or more), and how to build it.
FUNCTIONS: dict[str, tuple[int, Callable[..., Node]]] = {
    **{name: (1, partial(apply, Op[name.upper()])) for name in _ONE_ARGUMENT.split()},
    "ceil": (1, lambda u: -apply(Op.FLOOR, -u)),
    "ndtr": (1, lambda u: 0.5 * apply(Op.ERFC, u * -math.sqrt(0.5))),
    "sinc": (1, lambda u: apply(Op.SINC, math.pi * u)),
    "voigt": (3, partial(apply, Op.VOIGT)),
    "voigt_sigma": (2, _voigt_sigma),
    "arctan2": (2, partial(apply, Op.ARCTAN2)),
    "pow": (2, partial(apply, Op.POWER)),
    "hypot": (2, partial(apply, Op.HYPOT)),
    "where": (3, partial(apply, Op.WHERE)),
    "min": (0, lambda *args: reduce(partial(apply, Op.MIN), args)),
    "max": (0, lambda *args: reduce(partial(apply, Op.MAX), args)),
}
FUNCTIONS |= {"a" + name[3:]: entry for name, entry in FUNCTIONS.items() if name.startswith("arc")}
FUNCTIONS |= {name: (1, build) for name, build in PART_FUNCTIONS.items()}
FUNCTIONS |= {"ln": FUNCTIONS["log"], "minimum": FUNCTIONS["min"], "maximum": FUNCTIONS["max"]}

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 9)
INFIX: dict[str, tuple[int, Callable[[Node, Node], Node]]] = {
    "or": (_OR, lambda u, v: apply(Op.WHERE, u, 1, apply(Op.WHERE, v, 1, 0))),
    "and": (_AND, lambda u, v: apply(Op.WHERE, u, apply(Op.WHERE, v, 1, 0), 0)),
    "<": (_COMPARISON, partial(apply, Op.LESS)),
    "<=": (_COMPARISON, partial(apply, Op.LESS_EQUAL)),
    ">": (_COMPARISON, lambda u, v: apply(Op.LESS, v, u)),
    ">=": (_COMPARISON, lambda u, v: apply(Op.LESS_EQUAL, v, u)),
    "==": (_COMPARISON, partial(apply, Op.EQUAL)),
    "!=": (_COMPARISON, lambda u, v: 1 - apply(Op.EQUAL, u, v)),
    "+": (_SUM, partial(apply, Op.ADD)),
    "-": (_SUM, partial(apply, Op.SUBTRACT)),
    "*": (_PRODUCT, partial(apply, Op.MULTIPLY)),
    "/": (_PRODUCT, partial(apply, Op.DIVIDE)),
    "%": (_PRODUCT, partial(apply, Op.MOD)),
    "^": (_POWER, partial(apply, Op.POWER)),
}


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed formula."""

    text: str
    root: Node
    names: tuple[str, ...]
    """Its variables, in order of appearance."""
    has_euler: bool = False
    """Whether e as the base of a power is the constant in it; e can be a variable elsewhere."""

    @property
    def is_complex(self) -> bool:
        """If so, it has COMPLEX_PART among its variables."""
        return COMPLEX_PART in self.names

    def evaluate(self, variables: Mapping[str, Any]) -> Array:
        return np.asarray(evaluate([self.root], variables)[0], dtype=np.float64)

    def gradient(self, variables: Mapping[str, Any], names: Collection[str]) -> list[Any]:
        """The value of the derivative by each of `names`."""
        return evaluate(gradient(self.root, tuple(names)), variables)


def parse(
    text: str, literal: Callable[[str], float] | None = None, declared: Collection[str] = ()
) -> Formula:
    """Parse a formula, or raise a FitError that points at the mistake.

    `pi` is a constant, and so is `e` as the base of a power, unless they are among the `declared`
    names. Quoted text is allowed only with `literal`, which turns it into a number.
    """
    parser = _Parser(text, literal, declared)
    root = parser.expression(0)
    parser.expect_end()
    if parser.has_unit:
        root = as_real(root)
        parser.names |= {node.name: None for node in in_order([root]) if node.name == COMPLEX_PART}
    return Formula(text, with_limits(root), tuple(parser.names), parser.has_euler)


def without_response(text: str) -> str:
    """The right-hand side of 'y = ...' or 'f(x) = ...'; any other text unchanged."""
    return re.sub(r"^\s*(?:[yY]|[fy]\(x\))\s*=(?!=)\s*", "", text, count=1)


class _Parser:
    def __init__(self, text: str, literal: Callable[[str], float] | None, declared: Collection[str]) -> None:
        self.text, self.literal, self.declared = text, literal, declared
        self.has_euler = self.has_unit = False
        self.tokens = tokenize(text)[::-1]
        self.names: dict[str, None] = {}
        self.depth = 0

    def fail(self, token: Token, problem: str) -> NoReturn:
        start, end = max(0, token.start - 40), token.start + 40
        excerpt = ("..." if start else "") + self.text[start:end] + ("..." if end < len(self.text) else "")
        place = "at its end" if token.kind == "end" else f"at character {token.start + 1}"
        raise FitError(f"In the formula {excerpt!r}, {place}: {problem}")

    def next_symbol(self) -> str:
        return self.tokens[-1].text if self.tokens[-1].kind == "symbol" else ""

    def accept(self, symbol: str) -> bool:
        found = self.next_symbol() == symbol
        if found:
            self.tokens.pop()
        return found

    def expression(self, weakest: int) -> Node:
        """Parse operators that bind more tightly than `weakest`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(self.tokens[-1], f"it is nested more than {MAX_NESTING} deep, which is the limit.")
        left = self.operand()
        compared = None
        while self.next_symbol() in INFIX and INFIX[self.next_symbol()][0] > weakest:
            strength, build = INFIX[self.tokens.pop().text]
            right = self.expression(_SIGN if strength == _POWER else strength)
            if strength == _COMPARISON and compared is not None:  # a < x < b
                left = left * build(compared, right)
            else:
                left = build(left, right)
            compared = right if strength == _COMPARISON else None
        self.depth -= 1
        return left

    def operand(self) -> Node:
        if self.accept("-"):
            return -self.expression(_SIGN)
        if self.accept("+"):
            return self.expression(_SIGN)
        if self.accept("not"):
            return apply(Op.EQUAL, self.expression(_NOT), 0)
        if self.accept("("):
            inside = self.expression(0)
            self.close()
            return inside
        token = self.tokens.pop()
        if token.kind == "number":
            if math.isinf(float(token.text)):
                self.fail(token, "the number is too large.")
            if self.tokens[-1][:3] in (("name", "j", token.end), ("name", "J", token.end)):
                self.tokens.pop()
                self.has_unit = True
                return float(token.text) * UNIT
            return constant(float(token.text))
        if token.kind == "text":
            if self.literal is None:
                self.fail(token, "quoted text is not allowed here. Put a name with spaces in `backticks`.")
            return constant(self.literal(token.text))
        if token.kind == "name" and self.accept("("):
            return self.call(token)
        if token.kind not in ("name", "quoted"):
            found = f", not {token.text!r}" if token.text else ""
            self.fail(token, f"expected a number, a name or '('{found}.")
        return self.name(token)

    def name(self, token: Token) -> Node:
        if token.kind == "name" and token.text not in self.declared:
            if token.text in ("pi", "π"):
                return constant(math.pi)
            if token.text == "e" and self.accept("^"):
                self.has_euler = True
                return apply(Op.EXP, self.expression(_SIGN))
        self.names[token.text] = None
        return variable(token.text)

    def call(self, token: Token) -> Node:
        if token.text not in FUNCTIONS:
            self.fail(
                token,
                f"{token.text!r} is not a function. {suggest(token.text, FUNCTIONS)} "
                f"To multiply, write {token.text}*(...); put a name with brackets in `backticks`.",
            )
        args = [self.expression(0)]
        while self.accept(","):
            args.append(self.expression(0))
        self.close()
        wanted, build = FUNCTIONS[token.text]
        if len(args) != wanted and (wanted or len(args) < 2):
            count = counted(wanted, "argument") if wanted else "two or more arguments"
            self.fail(token, f"{token.text} takes {count}, not {len(args)}.")
        return build(*args)

    def close(self) -> None:
        if not self.accept(")"):
            self.expect_end()
            self.fail(self.tokens[-1], "a ')' is missing.")

    def expect_end(self) -> None:
        token = self.tokens[-1]
        if token.kind == "end":
            return
        if token.kind != "symbol" or token.text == "(":
            hint = "Write * to multiply, and put a name with spaces in `backticks`."
            self.fail(token, f"an operator is missing before {token.text!r}. {hint}")
        hints = {
            ")": "It closes no '('.",
            ".": "Write functions bare, as in exp(x).",
            ",": "Write decimals with a point.",
            "=": "Give the right-hand side alone, and compare with ==.",
            "[": "Use round brackets, and put a name with units in `backticks`.",
        }
        self.fail(token, f"{token.text!r} is not allowed here. {hints.get(token.text, '')}".strip())
