"""What one cell of a table looks like, before its column settles how to read it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

Row = tuple[int, list[str]]
"""A line number and that line's cells, without their outer spaces."""
Kind = Literal["numbers", "dates", "times", "text", "empty"]
IsValue = Callable[[str], object]
Locator = Callable[[str], str]
"""Says where in its table a cell of some column is."""
Values = TypeVar("Values")
MOST_HEADER_ROWS = 4


class Stored(str):
    """A number that its format stores as a number, written by `repr`: its point is a decimal point.

    One that is shown as a percentage is written as shown, with its sign.
    """

    __slots__ = ()


@dataclass
class Parsed(Generic[Values]):
    """A whole column. A cell that cannot be read is an error only if a fit comes to use its row."""

    values: Values
    unreadable: dict[int, str] = field(default_factory=dict)
    """For each such row, what is wrong with its cell."""
    note: str = ""
    unit: str = ""
    spelling: dict[str, str] = field(default_factory=dict)
    """What was settled in reading it, by the name of the option."""
    limits: dict[int, tuple[int, float]] = field(default_factory=dict)
    """The side and the number of each unreadable cell such as <0.1, which only y may hold."""


SHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"]
SHEET_ERRORS += ["#NV", "#WERT!", "#ZAHL!", "#BEZUG!", "#VALEUR!", "#NOMBRE!", "#NOM?"]
SHEET_ERRORS += ["#¡DIV/0!", "#¡VALOR!"]
MISSING_SPELLINGS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "None", *SHEET_ERRORS)
_MISSING = {word.casefold() for word in MISSING_SPELLINGS} | {"-nan", "nat", "<na>", "n.a.", "missing"}
_MISSING |= {mark * count for mark in "-–—?." for count in range(1, 9)} | {"*", "…", ":"}
_MISSING |= {f": {reason}" for reason in "bcdenuz"}  # Eurostat says why a value is missing.

_ANY = r"(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)(?![.,]?\w)"
_CODE = rf"(?<![\w.-])(?=-|99[9.,]+\d?\b){_ANY}"  # where a count could stand, as in 'Missing: 3'
_ABSENT = r"(?:missing|no[ _]?(?:data|value|measurement)|not (?:available|measured|recorded))"
_CODE_NAME = r"(?:missing(?: data)?|no[ _]?data|fill)[ _]?(?:value|code|flag)(?: code| flag)?"
_THINGS = r"(?: values?| data| observations?| readings?| months| days)?"
_IS_WRITTEN = r"(?:are|is) (?:(?:given|written|shown|set|(?:cod|flagg|mark|denot|indicat|represent)ed) )?"
_MEANS = r"(?:[=:]|(?:mean|indicate|denote|mark|represent|is|are|for|if)s?\b)(?: an?)?"
_ENDS = r"(?=[\s'\"]*(?:$|[;,.)]|\w+:|-\d))"  # no unit follows
# A note must say that a number is the code and no more, unlike 'Fill pressure: -5' or 'Missing mass: -5 g'.
_DECLARED_CODE = re.compile(
    rf"{_CODE_NAME}[\s:='\"]*{_ANY}{_ENDS}|(?:^|[#(,;])\W*{_ABSENT}{_THINGS}[\s:='\"]+{_CODE}{_ENDS}"
    rf"|{_ABSENT}{_THINGS} {_IS_WRITTEN}(?:as |by |with |to )?['\"]?{_CODE}"
    rf"|(?:(?:^|[#(,;] ?){_ANY} ?=|(?<!= )(?<!=){_CODE}\W?\s*{_MEANS}) ?{_ABSENT}{_THINGS}{_ENDS}",
    re.IGNORECASE,
)

_MONEY = "$€£¥￥₹"
# What an agency puts after a number. A bare letter is no flag if it could be a prefix, as in 470p or 500 u.
_FLAG_LETTERS = r"(?:[bepruEPR]|b?[de]p|b?d?e)"
_FLAG = rf" ?(?:[*#†‡]{{1,3}}|\({_FLAG_LETTERS}\)|\[{_FLAG_LETTERS}\])| (?:b?d?ep?|[rR])|r"
NUMBER = re.compile(
    r"(?:(?P<limit>[<>]=?|[≤≥]) ?)?"
    rf"(?P<open>\()?(?P<sign>[-+]?)(?:(?P<money>[{_MONEY}]) ?(?P<late_sign>-?))?"
    r"(?P<digits>\d{1,3}(?:[ ',.]\d{2,3}){0,6}[ ',.]\d{3}(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eEdD](?P<exponent>[-+]?\d+))?(?P<minus>-)?"
    rf"(?:(?: ?(?P<symbol>[%‰°{_MONEY}]))?(?P<flag>{_FLAG})?"
    r"| ?(?P<unit>[A-Za-z°µμΩÅ℃\u4e00-\u9fff][^\s,;|]{0,11}))(?(open)\))",
    re.ASCII,
)
SPOILED_NUMBER = re.compile(r"[<>~≤≥]=? ?[-\w.]|[-+]?\d*[.,]\d")
"""The start of a result that is no plain number: <0.1, <LOD, 1.5 ± 0.2."""
INFINITY = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
CLOCK = re.compile(
    r"(?:(?P<days>\d{1,5}) days?,? )?(?P<sign>-?)"
    r"(?P<first>\d{1,6}):(?P<second>[0-5]\d)(?::(?P<third>[0-5]\d))?"
    r"(?:[.,](?P<fraction>\d{1,12}))? ?(?:(?P<half>[AP])\.?M\.?)?",
    re.ASCII | re.IGNORECASE,
)
# Not NFKC, which would turn 10² into 102.
_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_TO_ASCII |= {ord(mark): ord(plain) for mark, plain in zip("−–\xa0\u202f\u2009\u3000’", "--    '")}


def plain(cell: str) -> str:
    """With full-width forms, typographic minus signs and special spaces as ASCII."""
    return cell if cell.isascii() else cell.translate(_TO_ASCII)


def label_of(cell: str) -> str:
    """Labels that look the same are the same, whatever their spaces and however accents are composed."""
    return " ".join(unicodedata.normalize("NFC", cell).replace("\0", " ").split())


def folded(name: str) -> str:
    """A column's name, whatever its case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def folded_stem(name: str) -> str:
    """Likewise, and less its unit."""
    return re.sub(r" ?(\(.*\)|\[.*\]|/.*)$", "", folded(name[:200]))


def is_remark(cells: list[str]) -> bool:
    return cells[0][:2] in ("#", "# ")


def quoted(text: str) -> str:
    return repr(text[:60] + "..." * (len(text) > 60))


class Gaps:
    """The cells that mean 'missing': the usual ones, and the user's `missing_values`."""

    def __init__(self, extra: Sequence[str | float] = ()) -> None:
        self._words = set(_MISSING)
        self.numbers: list[float] = []
        self.add(extra)

    def add(self, extra: Sequence[str | float]) -> None:
        words = [item.strip() for item in extra if isinstance(item, str)]
        self._words |= {word.casefold() for word in words}
        self.numbers += [item for item in extra if not isinstance(item, str)]
        self.numbers += [float(word) for word in words if re.fullmatch(r"[-+]?\d+\.?\d*(e[-+]?\d+)?", word)]

    def __contains__(self, cell: str) -> bool:
        return cell.casefold() in self._words


def declared_codes(note: str) -> list[str]:
    """The numbers that a note says stand for missing values."""
    return ["".join(found).replace(",", ".").lower() for found in _DECLARED_CODE.findall(note)]


def unit_of(number: re.Match[str]) -> str:
    return number["money"] or number["symbol"] or number["unit"] or ""


def commonest(items: Iterable[Values], default: Values) -> Values:
    return next((item for item, _ in Counter(items).most_common(1)), default)
