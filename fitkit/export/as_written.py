"""A formula's own text in LaTeX. Its graph would not do: that has lost the order, the names and the j."""

from collections.abc import Callable
from decimal import Decimal

from fitkit.export.latex import Latex, called, cases
from fitkit.export.rounding import written
from fitkit.export.writer import ATOM, POWER, PRODUCT, TEST, Phrase
from fitkit.formula import Op
from fitkit.formula.syntax import Syntax
from fitkit.formula.tokens import Token

_ARITHMETIC = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE}
_RELATIONS = {"<": "<", ">": ">", "<=": r"\leq", ">=": r"\geq", "==": "=", "!=": r"\neq"}
_LOGIC = ("and", "or")


class AsWritten(Syntax[Phrase]):
    """Takes only text that the parser has accepted. `spell` says what a name is to be."""

    def __init__(self, writer: Latex, text: str, spell: Callable[[str], Phrase]) -> None:
        super().__init__(text)
        self.writer, self.spell = writer, spell

    def infix(self, symbol: str, left: Phrase, right: Phrase) -> Phrase:
        writer = self.writer
        if symbol in _ARITHMETIC:
            return writer.infix(_ARITHMETIC[symbol], left, right)
        if symbol in _RELATIONS:
            return self.chained(symbol, writer.as_number(left), left, right)
        if symbol in _LOGIC:
            return Phrase(
                rf"{self._test(left, symbol)} \text{{ {symbol} }} {self._test(right, symbol)}", TEST
            )
        return writer.power(left, right) if symbol == "^" else self._call("mod", [left, right])

    def _test(self, phrase: Phrase, within: str = "") -> str:
        if phrase.binding != TEST:
            return self.writer.is_not_zero.format(phrase.text)
        is_mixed = within and any(rf"\text{{ {word} }}" in phrase.text for word in _LOGIC if word != within)
        return self.writer.brackets.format(phrase.text) if is_mixed else phrase.text

    def chained(self, symbol: str, chain: Phrase, middle: Phrase, right: Phrase) -> Phrase:
        return Phrase(f"{chain.text} {_RELATIONS[symbol]} {self.writer.as_number(right).text}", TEST)

    def prefix(self, symbol: str, operand: Phrase) -> Phrase:
        if symbol == "-":
            return self.writer.negated(operand)
        return Phrase(r"\text{not }" + self.writer.brackets.format(self._test(operand)), TEST)

    def number(self, token: Token, is_imaginary: bool) -> Phrase:
        text = written(Decimal(token.text))
        if not is_imaginary:
            return Phrase(text, PRODUCT if " " in text else POWER if "^" in text else ATOM)
        return Phrase(r"\mathrm{j}") if text == "1" else Phrase(rf"{text}\,\mathrm{{j}}", PRODUCT)

    def name(self, token: Token) -> Phrase:
        return self.spell(token.text)

    def call(self, token: Token) -> Phrase:
        return self._call(token.text, self.arguments())

    def _call(self, function: str, args: list[Phrase]) -> Phrase:
        if function == "pow":
            return self.writer.power(*args)
        texts = [self.writer.as_number(arg).text for arg in args]
        if function == "where":
            return cases([(self._test(args[0]), texts[1]), ("", texts[2])])
        return Phrase(called(function, texts))
