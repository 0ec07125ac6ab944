"""Cut a formula's text into numbers, names and symbols."""

import re
from typing import NamedTuple

from fitkit.errors import FitError

MAX_LENGTH = 10_000

# What a formula pasted from a paper or typed on another keyboard holds.
_SPELLINGS = {
    "**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!=",
    "（": "(", "）": ")", "，": ",", "&": "and", "&&": "and", "|": "or", "||": "or",
}  # fmt: skip
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<raised>[{_RAISED}]+)
      | (?P<name>[^\W\d][^\W{_RAISED}]*(?:\[[^][]+\])?)
      | (?P<quoted>`[^`]+`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def tokenize(text: str) -> list[Token]:
    """The tokens of `text`, closed by one of kind `end`."""
    if len(text) > MAX_LENGTH:
        raise FitError(f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    tokens = []
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "raised":
            tokens.append(Token("symbol", "^", match.start(), match.start()))
            kind, word = "number", "".join(str(_RAISED.index(digit)) for digit in word)
        elif kind in ("quoted", "text"):
            word = word[1:-1]
        elif kind == "symbol" or word in ("and", "or", "not"):
            kind, word = "symbol", _SPELLINGS.get(word, word)
        tokens.append(Token(kind, word, match.start(), match.end()))
    return [*tokens, Token("end", "", len(text), len(text))]
