"""The syntax of formulas, by precedence climbing. A subclass builds the result: a graph, or LaTeX."""

from abc import ABC, abstractmethod
from typing import Generic, NoReturn, TypeVar

from fitkit.errors import FitError
from fitkit.formula.tokens import Token, tokenize

MAX_NESTING = 100
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, SIGN, _POWER = range(1, 9)
_PRECEDENCE = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/%", _PRODUCT),
    "^": _POWER,
}
Built = TypeVar("Built")


class Syntax(ABC, Generic[Built]):
    def __init__(self, text: str) -> None:
        self.text, self.tokens, self.depth = text, tokenize(text)[::-1], 0

    @abstractmethod
    def infix(self, symbol: str, left: Built, right: Built) -> Built: ...

    @abstractmethod
    def chained(self, symbol: str, chain: Built, middle: Built, right: Built) -> Built:
        """For a < x < b, where `chain` is a < x and `middle` is x."""

    @abstractmethod
    def prefix(self, symbol: str, operand: Built) -> Built:
        """For a minus sign, or `not`."""

    @abstractmethod
    def number(self, token: Token, is_imaginary: bool) -> Built: ...

    @abstractmethod
    def name(self, token: Token) -> Built:
        """Also for quoted text."""

    @abstractmethod
    def call(self, token: Token) -> Built:
        """Its `arguments` are still to be read."""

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

    def expression(self, weakest: int = 0) -> Built:
        """Parse operators that bind more tightly than `weakest`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(self.tokens[-1], f"it is nested more than {MAX_NESTING} deep, which is the limit.")
        left = self.operand()
        compared = None
        while (precedence := _PRECEDENCE.get(self.next_symbol(), 0)) > weakest:
            symbol = self.tokens.pop().text
            right = self.expression(SIGN if precedence == _POWER else precedence)
            if precedence == _COMPARISON and compared is not None:
                left = self.chained(symbol, left, compared, right)
            else:
                left = self.infix(symbol, left, right)
            compared = right if precedence == _COMPARISON else None
        self.depth -= 1
        return left

    def operand(self) -> Built:
        if self.accept("-"):
            return self.prefix("-", self.expression(SIGN))
        if self.accept("+"):
            return self.expression(SIGN)
        if self.accept("not"):
            return self.prefix("not", self.expression(_NOT))
        if self.accept("("):
            inside = self.expression()
            self.close()
            return inside
        token = self.tokens.pop()
        if token.kind == "number":
            is_imaginary = self.tokens[-1][:3] in (("name", "j", token.end), ("name", "J", token.end))
            if is_imaginary:
                self.tokens.pop()
            return self.number(token, is_imaginary)
        if token.kind == "name" and self.accept("("):
            return self.call(token)
        if token.kind not in ("name", "quoted", "text"):
            found = f", not {token.text!r}" if token.text else ""
            self.fail(token, f"expected a number, a name or '('{found}.")
        return self.name(token)

    def arguments(self) -> list[Built]:
        found = [self.expression()]
        while self.accept(","):
            found.append(self.expression())
        self.close()
        return found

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
