"""What a spreadsheet holds in the cells that were fitted, and how that becomes what the model saw."""

import re
from itertools import count

import numpy as np

from fitkit.data.categories import as_number
from fitkit.data.columns import Cells, Data
from fitkit.data.dates import SECONDS, TimeAxis
from fitkit.data.units import unit_in_name
from fitkit.errors import FitError, listing
from fitkit.export.closed_form import whose
from fitkit.export.writer import PRODUCT, Phrase
from fitkit.formula import parse

_DAY = SECONDS["day"]
_FIRST_DAY = np.datetime64("1900-03-01")
"""Excel has no dates before 1900, and counts a 29 February in that year."""
_FIRST_IN_BOTH_SYSTEMS = np.datetime64("1904-01-01")
_TIME_PLACES, _PERCENT_PLACES = 5, 12
"""The decimals that survive a cell: a date is held to about a microsecond."""
_LONGEST_TEXT = 255
_MONEY = "$€£¥￥₹"

# The spellings that a spreadsheet takes as the readers do.
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_LOCAL = rf"\(?[-+]?[{_MONEY}]? ?-?[\d.,][\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)? ?[%{_MONEY}]?\)?"
"""On opening a text file, with the settings of the country that it was written for."""
_CLOCK = r"\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AP]M)?"
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_LOCAL_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?|[a-z]{3,9} \d\d?, \d{4}"
_BEFORE_YEAR = r"\d\d?(?:[-/.]\d\d?[-/.]|-[a-z]{3}-)"
_SHORT_YEARS = np.datetime64("1950"), np.datetime64("2030")
"""Between these, all spreadsheets agree on the century of a year of two digits."""
_TRUTH = ("true", "false")


def _are(pattern: str, cells: list[str]) -> bool:
    return all(re.fullmatch(pattern, cell, re.IGNORECASE | re.ASCII) for cell in cells)


def _refusal(column: Cells, reason: str, remedy: str) -> FitError:
    return FitError(
        f"No Excel formula would be right beside column {column['name']!r}: {reason}. "
        f"{remedy} and fit again, or export to python or c."
    )


def _require(pattern: str, column: Cells, cells: list[str], what: str, example: str) -> None:
    if odd := [cell for cell in cells if not _are(pattern, [cell])]:
        reason = f"a spreadsheet does not read {odd[0][:60]!r} as the {what} that was fitted"
        raise _refusal(column, reason, f"Write its cells like {example}")


def _text(label: str) -> str:
    runs = re.findall(rf"[^\x00-\x1f]{{1,{_LONGEST_TEXT // 2}}}|[\x00-\x1f]", label) or [""]
    return "&".join(
        f"CHAR({ord(run)})" if "" < run < " " else '"{}"'.format(run.replace('"', '""')) for run in runs
    )


def _from_text(cell: str, marks: list[str]) -> str:
    """Without the marks that keep it from being read. A number that is typed in its place still serves."""
    bare = cell
    for mark in marks:
        bare = f'SUBSTITUTE({bare},{_text(mark)}," ",1)'
    return f"IF(ISTEXT({cell}),VALUE({bare}),{cell})" if marks else f"VALUE({cell})"


def _columns_of(data: Data, name: str) -> list[Cells]:
    """Where none were recorded, as for arrays, they are taken to hold what was fitted."""
    if name in (data.cells or {}):
        return [column.copy() for column in (data.cells or {})[name]]
    names = parse(name).names if name in data.computed else (name,)
    columns = [Cells(name=one, kind="dates" if one in (data.dates or {}) else "numbers") for one in names]
    for column in columns if data.other_columns and not data.cells else ():
        unit = (data.units or {}).get(column["name"])
        if unit in ("s", "%") and unit != unit_in_name(column["name"]):
            reason = "the release that made this fit did not record whether its cells are plain numbers"
            raise _refusal(column, reason, "Keep the file as it is")
    return columns


class FittedCells:
    """Columns of a file keep their letters. Any others take the first letters that are free, in order."""

    rounds = False
    """Whether to round off the error of a conversion, which could put a point on the wrong side of a jump."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.columns = {
            name: _columns_of(data, name) for name in data.names[: -1 if data.is_complex else None]
        }
        every = [column for columns in self.columns.values() for column in columns]
        self.places = {column["name"]: column["column"] for column in every if "column" in column}
        for column in every:
            free = (place for place in count() if place not in self.places.values())
            self.places.setdefault(column["name"], next(free))

    def address(self, name: str) -> str:
        letters, place = "", self.places[name]
        while place >= 0:
            letters, place = chr(ord("A") + place % 26) + letters, place // 26 - 1
        return f"{letters}2"

    def _cell(self, column: Cells) -> str:
        if column.get("is_merged"):
            raise _refusal(column, "of its merged cells, only the top one holds the value", "Unmerge them")
        return self.address(column["name"])

    def value(self, name: str) -> Phrase:
        """Of a predictor that is no expression."""
        columns, axis = self.columns[name], (self.data.dates or {}).get(name)
        return self.number(columns[0]) if axis is None else self._on_axis(name, axis)

    def _rounded(self, text: str, places: int) -> Phrase:
        return Phrase(f"ROUND({text},{places})") if self.rounds else Phrase(text, PRODUCT)

    def number(self, column: Cells) -> Phrase:
        if column["kind"] == "times":
            return self._rounded(self._seconds(column), _TIME_PLACES)
        cell, unit, examples = self._cell(column), column.get("unit", ""), column.get("examples", [])
        if any(one.casefold() in _TRUTH for one in examples):
            return Phrase(f'IF(ISTEXT({cell}),IF({cell}="true",1,0),IF({cell},1,0))')
        # Words and limits are in rows that were left out.
        examples = [one for one in examples if re.match(rf"[-+−–(.,{_MONEY} ]*\d", one)]
        is_text = bool(examples) and column.get("is_sheet", False)
        if examples and unit not in ("", "%", *_MONEY):
            bare = [one.removesuffix(unit).rstrip() for one in examples]
            _require(_PLAIN, column, bare, "number", f"1.5 or 1.5 {unit}, all in one unit,")
            return Phrase(_from_text(cell, [unit]))
        _require(f"{_PLAIN} ?%?" if is_text else _LOCAL, column, examples, "number", "1.5")
        cell = _from_text(cell, []) if is_text else cell  # text compares as larger than any number
        return self._rounded(f"{cell}*100", _PERCENT_PLACES) if unit == "%" else Phrase(cell)

    def _seconds(self, column: Cells, may_be_minutes: bool = True) -> str:
        """A spreadsheet holds a time in days, and takes 12:30 for hours and minutes."""
        cell, examples = self._cell(column), [one for one in column.get("examples", []) if ":" in one]
        sign = "-?" if column.get("is_sheet") else ""  # there, a negative time is a number too
        _require(sign + _CLOCK, column, examples, "time", "0:12:30")
        short = [one for one in examples if _are(r"-?\d+:\d\d", [one])]
        if not (short and may_be_minutes and (self.data.spelling or {}).get("clock") == "m:s"):
            return f"{cell}*{_DAY}"
        if short != examples:
            reason = f"a spreadsheet takes {short[0]!r} for hours and minutes, unlike its other cells"
            raise _refusal(column, reason, "Write its cells like 0:12:30")
        return f"{cell}*{_DAY // 60}"

    def _date(self, column: Cells, first: np.datetime64, last: np.datetime64) -> str:
        cell = self._cell(column)
        if column["kind"] == "day numbers":
            return cell
        examples = [one for one in column.get("examples", []) if re.search(r"\d", one)]
        if examples and _are(r"(?:19|20)\d{6}", examples):
            return f"DATE(INT({cell}/10000),MOD(INT({cell}/100),100),MOD({cell},100))"
        if examples and _are(r"\d{4}-\d\d", examples):
            return f'IF(ISTEXT({cell}),VALUE({cell}&"-01"),{cell})'
        is_year_last = (self.data.spelling or {}).get("date_order") != "ymd"
        may_be_short = is_year_last and _SHORT_YEARS[0] <= first and last < _SHORT_YEARS[1]
        year = r"(?:\d\d)?\d\d" if may_be_short else r"\d{4}"
        day = _ISO_DATE if column.get("is_sheet") else f"{_LOCAL_DATE}|{_BEFORE_YEAR}{year}"
        _require(rf"(?:{day})(?:[T ]{_CLOCK}(?:Z|\+00:00)?)?", column, examples, "date", "2024-03-01 12:30")
        iso = [one for one in examples if re.match(_ISO_DATE, one)]
        marks = [mark for mark in ("T", "Z", "+00:00") if any(mark in one for one in iso)]
        return _from_text(cell, marks) if marks else cell

    def _on_axis(self, name: str, axis: TimeAxis) -> Phrase:
        """Counted from a DATE, so that it holds whether a workbook's days count from 1900 or from 1904."""
        date, *time = self.columns[name]
        fitted = self.data.x[self.data.names.index(name)]
        first, last = axis.to_dates([fitted.min(), fitted.max()])
        if "column" in date and first < _FIRST_DAY:
            raise _refusal(date, f"Excel has no dates before {_FIRST_DAY}", "Give the years as numbers")
        origin = np.datetime64(axis.origin, "s")
        day = max(origin.astype("M8[D]"), _FIRST_IN_BOTH_SYSTEMS)
        days = "({}-DATE({},{},{}))".format(self._date(date, first, last), *map(int, str(day).split("-")))
        later = [f"+{self._seconds(column, may_be_minutes=False)}" for column in time]
        if origin != day:
            later.append(f"{(day - origin).astype(int):+}")
        if not later and not self.rounds and axis.unit == "day":
            return Phrase(days)
        seconds = f"{days}*{_DAY}{''.join(later)}"
        seconds = f"ROUND({seconds},{_TIME_PLACES})" if self.rounds else f"({seconds})" if later else seconds
        return Phrase(seconds + f"/{axis.seconds}" * (axis.seconds > 1), PRODUCT)

    def has_label(self, name: str, label: str) -> str:
        """A test. A label such as 01, 5% or 2024-03-01 becomes a number when a text file is opened."""
        column = self.columns[name][0]
        cell = self._cell(column)
        if "column" not in column:
            return f"EXACT({cell},{_text(label)})"
        if column["kind"] != "text":
            return f"{self.number(column).text}={label}"
        as_text, number = f"EXACT(TRIM({cell}),{_text(label)})", as_number(label)
        alike = [one for one in (self.data.levels or {})[name] if as_number(one) == number]
        if number is not None and len(alike) > 1 and not column.get("is_sheet"):
            raise _refusal(column, f"a spreadsheet reads {listing(alike)} as one number", "Rename them")
        if label.casefold() in _TRUTH:
            return f"IF(ISTEXT({cell}),{as_text},{cell}={label.upper()}())"
        if _are(rf"{_PLAIN}%?|{_CLOCK}|{_ISO_DATE}(?: {_CLOCK})?", [label]):
            return f'IF(ISNUMBER({cell}),{cell}=VALUE("{label}"),{as_text})'
        return as_text


def legend(data: Data) -> str:
    """Where the formula goes, what it reads, and what it gives."""
    sheet = FittedCells(data)
    reads = listing([f"{name!r} from {sheet.address(name)}" for name in sheet.places])
    unit = f" in {data.y_unit}" * (data.y_unit not in data.y_label)
    return f"Put it in row 2 and fill down. It reads {reads}, and gives {data.y_label!r}{unit}{whose(data)}."
