"""A formula's own text in LaTeX. Its graph would not do: that has lost the order, the names and the j."""

from collections.abc import Callable
from decimal import Decimal

from fitkit.export.latex import Latex, called, cases
from fitkit.export.rounding import written
from fitkit.export.writer import ATOM, POWER, PRODUCT, TEST, Phrase
from fitkit.formula import Op
from fitkit.formula.parser import INFIX
from fitkit.formula.tokens import Token, tokenize

_ARITHMETIC = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE}
_RELATIONS = {"<": "<", ">": ">", "<=": r"\leq", ">=": r"\geq", "==": "=", "!=": r"\neq"}
_LOGIC = ("and", "or")
_SIGN, _NOT = INFIX["^"][0] - 1, INFIX["<"][0] - 1
"""How strongly the prefixes bind, as in the parser."""


class AsWritten:
    """Takes only text that the parser has accepted. `name` says what a name is to be."""

    def __init__(self, writer: Latex, text: str, name: Callable[[str], Phrase]) -> None:
        self.writer, self.name, self.tokens = writer, name, tokenize(text)[::-1]

    def _next_symbol(self) -> str:
        return self.tokens[-1].text if self.tokens[-1].kind == "symbol" else ""

    def _accept(self, symbol: str) -> bool:
        return self._next_symbol() == symbol and bool(self.tokens.pop())

    def expression(self, weakest: int = 0) -> Phrase:
        left, last = self._operand(), ""
        while (sign := self._next_symbol()) in INFIX and INFIX[sign][0] > weakest:
            self.tokens.pop()
            right = self.expression(_SIGN if sign == "^" else INFIX[sign][0])
            left, last = self._joined(left, sign, right, last in _RELATIONS), sign
        return left

    def _joined(self, left: Phrase, sign: str, right: Phrase, is_chained: bool) -> Phrase:
        writer = self.writer
        if sign in _ARITHMETIC:
            return writer.infix(_ARITHMETIC[sign], left, right)
        if sign in _RELATIONS:
            first = left if is_chained else writer.as_number(left)
            return Phrase(f"{first.text} {_RELATIONS[sign]} {writer.as_number(right).text}", TEST)
        if sign in _LOGIC:
            return Phrase(rf"{self._test(left, sign)} \text{{ {sign} }} {self._test(right, sign)}", TEST)
        return writer.power(left, right) if sign == "^" else self._call("mod", [left, right])

    def _test(self, phrase: Phrase, within: str = "") -> str:
        if phrase.binding != TEST:
            return self.writer.is_not_zero.format(phrase.text)
        is_mixed = within and any(rf"\text{{ {word} }}" in phrase.text for word in _LOGIC if word != within)
        return self.writer.brackets.format(phrase.text) if is_mixed else phrase.text

    def _operand(self) -> Phrase:
        if self._accept("-"):
            return self.writer.negated(self.expression(_SIGN))
        if self._accept("+"):
            return self.expression(_SIGN)
        if self._accept("not"):
            return Phrase(
                r"\text{not }" + self.writer.brackets.format(self._test(self.expression(_NOT))), TEST
            )
        if self._accept("("):
            return self._arguments()[0]
        token = self.tokens.pop()
        if token.kind == "number":
            return self._number(token)
        if token.kind == "name" and self._accept("("):
            return self._call(token.text, self._arguments())
        return self.name(token.text)

    def _arguments(self) -> list[Phrase]:
        found = [self.expression()]
        while self.tokens.pop().text == ",":
            found.append(self.expression())
        return found

    def _number(self, token: Token) -> Phrase:
        text = written(Decimal(token.text))
        if self.tokens[-1].kind != "name":
            return Phrase(text, PRODUCT if " " in text else POWER if "^" in text else ATOM)
        self.tokens.pop()  # only the imaginary unit may follow a number
        return Phrase(r"\mathrm{j}") if text == "1" else Phrase(rf"{text}\,\mathrm{{j}}", PRODUCT)

    def _call(self, function: str, args: list[Phrase]) -> Phrase:
        if function == "pow":
            return self.writer.power(*args)
        texts = [self.writer.as_number(arg).text for arg in args]
        if function == "where":
            return cases([(self._test(args[0]), texts[1]), ("", texts[2])])
        return Phrase(called(function, texts))
