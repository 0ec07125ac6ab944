"""What calamine does not tell of an xlsx, xls or ods sheet: hidden rows, percentages and elapsed times."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import product
from string import digits
from typing import BinaryIO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from pydantic import TypeAdapter

from fitkit.errors import FitError
from fitkit.readers.cells import Stored

MOST_CELLS = 50_000_000
"""Calamine allocates a sheet's whole rectangle, so one stray cell far away could exhaust memory."""
_LONGEST_DURATION = 10_000
"""In days. A larger number that is shown as a time is a date whose day is not shown."""
_BUILT_IN_FORMATS = dict.fromkeys(["9", "10"], "0%") | dict.fromkeys("18 19 20 21 45 46 47".split(), "h")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\]|[<>=])[^\]]*\]')
_SECTION = re.compile(r"(?:^|;)(?:\[([<>=]+) *([-+]?[\d.]+(?:e[-+]?\d+)?)\])?([^;]*)")
_KINDS = {"percentage": "%", "date": "y", "time": r"(?a)\b[dm]*[hs][hms]*\b", "plain": "[0#?]|general"}
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))


@dataclass
class Marks:
    hidden: set[int] = field(default_factory=set)
    """Rows, from 1."""
    shown: dict[tuple[int, int], Stored | timedelta | float] = field(default_factory=dict)
    """What replaces calamine's values, by row and column from 0."""
    counts_from_1904: bool = False
    first_column: int = 0
    merged_to: dict[int, int] = field(default_factory=dict)

    def add(self, cell: tuple[int, int], code: str, value: float) -> None:
        """Note a number as the format `code` shows it."""
        kind = _kind_shown(code, value)
        if kind == "percentage":
            self.shown[cell] = _percentage(value)
        elif kind == "time" and abs(value) < _LONGEST_DURATION:
            self.shown[cell] = timedelta(milliseconds=round(value * 86_400_000))
        elif kind == "plain":
            self.shown[cell] = value


def _percentage(value: float) -> Stored:
    return Stored(f"{Decimal(repr(value)).scaleb(2).normalize():f}%")


def _kind_shown(code: str, value: float) -> str:
    """By the first section whose condition holds. One with no digits, such as "-", is like the others."""
    sections = _sections(code)
    for relation, limit, kind in sections:
        if ("<" if value < limit else ">" if value > limit else "=") in relation:
            return kind or next(other for _, _, other in sections if other)
    return "plain" if sections else ""


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[tuple[str, float, str]]:
    """The relation, the limit and the kind of each, in a format that can show a percentage or a time."""
    found = [one for one in _SECTION.findall(_LITERAL.sub("", code.lower())) if "@" not in one[2]]
    usual = {1: ["<=>"], 2: [">=", "<=>"]}.get(len(found), [">", "<", "<=>"])
    sections = []
    for (relation, limit, text), default in zip(found, usual):
        kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, text)), "")
        sections.append((relation or default, float(limit or 0), kind))
    return sections if any(kind in ("percentage", "time") for _, _, kind in sections) else []


def marks_of(file: BinaryIO, archive: ZipFile | None, sheet: str) -> Marks:
    if archive is None:
        # Some instruments write an xls that only calamine reads. A sheet that a person has saved is regular.
        with suppress(Exception):
            return _xls_marks(file, sheet)
    elif "xl/workbook.xml" in archive.namelist():
        return _xlsx_marks(archive, sheet)
    return _ods_marks(archive, sheet) if archive and "content.xml" in archive.namelist() else Marks()


def _xlsx_marks(archive: ZipFile, sheet: str) -> Marks:
    def elements(part: str, path: str) -> list[Element]:
        with suppress(KeyError):
            return fromstring(archive.read(f"xl/{part}")).findall(path)
        return []

    [entry] = (one for one in elements("workbook.xml", "{*}sheets/*") if one.get("name") == sheet)
    [link] = (value for key, value in entry.items() if key.endswith("}id"))
    targets = {one.get("Id"): one.get("Target", "") for one in elements("_rels/workbook.xml.rels", "*")}
    part = "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    own = {one.get("numFmtId"): one.get("formatCode", "") for one in elements("styles.xml", "{*}numFmts/*")}
    used = (one.get("numFmtId", "") for one in elements("styles.xml", "{*}cellXfs/*"))
    formats = (own.get(number) or _BUILT_IN_FORMATS.get(number, "") for number in used)
    codes = {str(style): code for style, code in enumerate(formats) if _sections(code)}
    settings = elements("workbook.xml", "{*}workbookPr")
    marks = Marks(counts_from_1904=any(one.get("date1904") in ("1", "true") for one in settings))
    row = height = width = 0
    for element in (one for _, one in iterparse(archive.open(part)) if one.tag.endswith("}row")):
        # A row or a cell with no `r` comes next after the one before it.
        row, column = int(element.get("r", row + 1)), 0
        for cell in element:
            column = _column_number(cell.get("r", "").rstrip(digits)) or column + 1
            if len(cell):
                height, width = max(height, row), max(width, column)
            code = codes.get(cell.get("s", "0"))
            if code and cell.get("t", "n") == "n" and (value := cell.findtext("{*}v")):
                marks.add((row - 1, column - 1), code, float(value))
        if element.get("hidden") in ("1", "true"):
            marks.hidden.add(row)
        element.clear()
    if height * width > MOST_CELLS:
        raise FitError(
            f"it spans {height:,} rows by {width:,} columns, and the limit is {MOST_CELLS:,} cells. "
            "Delete any stray cell far from the table, or save the table as CSV"
        )
    return marks


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1].upper()))


def _xls_marks(file: BinaryIO, name: str) -> Marks:
    import xlrd

    file.seek(0)
    lenient = {"logfile": io.StringIO(), "ignore_workbook_corruption": True}
    book = xlrd.open_workbook(file_contents=file.read(), formatting_info=True, on_demand=True, **lenient)
    sheet = book.sheet_by_name(name)
    codes = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
    hidden = {row + 1 for row, info in sheet.rowinfo_map.items() if info.hidden}
    marks = Marks(hidden, counts_from_1904=bool(book.datemode))
    for place in product(range(sheet.nrows), range(sheet.ncols)):
        if isinstance((cell := sheet.cell(*place)).value, float):
            marks.add(place, codes[cell.xf_index], cell.value)
    return marks


def _ods_marks(archive: ZipFile, sheet: str) -> Marks:
    marks, top, is_wanted, duration_of = Marks(), 0, False, TypeAdapter(timedelta).validate_python
    for event, element in iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_wanted, top = element.get(f"{_TABLE}name") == sheet, 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            rows, left = range(top, top := top + int(element.get(f"{_TABLE}number-rows-repeated", 1))), 0
            is_hidden = element.get(f"{_TABLE}visibility", "visible") != "visible"
            for cell in element if is_wanted else ():
                columns = range(left, left := left + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
                if duration := cell.get(f"{_OFFICE}time-value"):
                    marks.shown |= dict.fromkeys(product(rows, columns), duration_of(duration))
                elif (value := cell.get(f"{_OFFICE}value")) and _is_ods_percentage(cell, float(value)):
                    marks.shown |= dict.fromkeys(product(rows, columns), _percentage(float(value)))
                if is_hidden and cell.get(f"{_OFFICE}value-type"):
                    marks.hidden.update(row + 1 for row in rows)
            element.clear()
    return marks


def _is_ods_percentage(cell: Element, value: float) -> bool:
    """The type follows one section of the format, so the text that is shown decides."""
    text = "".join(part for line in cell.iterfind("{*}p") for part in line.itertext())
    number = re.search(r"\d*[.,]?\d+", re.sub(r"\D(?=\d{3}[.,])", "", text))  # with no thousands marks
    if cell.get(f"{_OFFICE}value-type") == "percentage":
        return "%" in text or not number
    # The format 0.0"%" only appends the sign, so it shows about the value, not a hundred times it.
    return "%" in text and not (number and 0 < float(number[0].replace(",", ".")) < 10 * abs(value))
