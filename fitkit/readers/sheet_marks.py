"""What calamine does not tell of an xlsx, xls or ods sheet: hidden rows, percentages and elapsed times."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import BinaryIO
from xml.etree import ElementTree
from zipfile import ZipFile

from fitkit.errors import FitError

MOST_CELLS = 50_000_000
MOST_UNPACKED_BYTES = 2_000_000_000
_LONGEST_DURATION = 10_000
"""In days. A larger number that is shown as a time is a date whose day is not shown."""
_FILLED_CELL = re.compile(rb'<(?:\w{1,9}:)?c\b[^>]{0,200}?\br="([A-Z]{1,3})(\d{1,8})"[^>]{0,200}(?<!/)>')
_HIDDEN_ROW = re.compile(rb'<(?:\w{1,9}:)?row\b(?=[^>]{0,500}?\bhidden="[1t])[^>]{0,500}?\br="(\d{1,8})"')
_STYLED_NUMBER = (
    rb'<(?:\w{1,9}:)?c\b(?=[^>]{0,200}?\bs="(%s)")(?![^>]{0,200}?\bt="[^n])[^>]{0,200}?'
    rb'\br="([A-Z]{1,3})(\d{1,8})"[^>]{0,200}(?<!/)>\s*(?:<[^>]*>[^<]*(?:</[\w:]*f>\s*)?)??'
    rb"<(?:\w{1,9}:)?v>([-+\d.eE]+)<"
)
_BUILT_IN_FORMATS = dict.fromkeys(["9", "10"], "%") | dict.fromkeys("18 19 20 21 45 46 47".split(), "h")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"

Cell = tuple[int, int]
"""A row and a column, from 0."""


@dataclass
class Marks:
    hidden: set[int] = field(default_factory=set)
    """Rows, from 1."""
    percentages: list[Cell] = field(default_factory=list)
    durations: dict[Cell, timedelta] = field(default_factory=dict)
    counts_from_1904: bool = False
    first_column: int = 0
    merged_to: dict[int, int] = field(default_factory=dict)

    def add(self, cell: Cell, code: str, value: float) -> None:
        """Note a number whose format is one of `_special`."""
        if "%" in code:
            self.percentages.append(cell)
        elif abs(value) < _LONGEST_DURATION:
            self.durations[cell] = timedelta(milliseconds=round(value * 86_400_000))


def _special(codes: Iterable[str]) -> dict[int, str]:
    """By position, the number formats that show a percentage, or a time with no year."""
    bare = (_LITERAL.sub("", code.lower()) for code in codes)
    return {at: code for at, code in enumerate(bare) if re.search("[%hs]", code) and "y" not in code}


def marks_of(file: BinaryIO, archive: ZipFile | None, sheet: str, height: int, width: int) -> Marks:
    """`height` and `width` bound the cells in use."""
    if archive is None:
        # Some instruments write an xls that only calamine reads. A sheet that a person has saved is regular.
        with suppress(Exception):
            return _xls_marks(file, sheet)
        return Marks()
    names = archive.namelist()
    if "xl/workbook.xml" in names:
        return _xlsx_marks(archive, sheet)
    return _ods_marks(archive, sheet, height, width) if "content.xml" in names else Marks()


def _xlsx_marks(archive: ZipFile, sheet: str) -> Marks:
    def elements(part: str, path: str) -> list[ElementTree.Element]:
        with suppress(KeyError):
            return ElementTree.fromstring(archive.read(f"xl/{part}")).findall(path)
        return []

    [entry] = (one for one in elements("workbook.xml", "{*}sheets/*") if one.get("name") == sheet)
    [link] = (value for key, value in entry.items() if key.endswith("}id"))
    targets = {one.get("Id"): one.get("Target", "") for one in elements("_rels/workbook.xml.rels", "*")}
    part = "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
    own = {one.get("numFmtId"): one.get("formatCode", "") for one in elements("styles.xml", "{*}numFmts/*")}
    used = (one.get("numFmtId", "") for one in elements("styles.xml", "{*}cellXfs/*"))
    codes = _special(own.get(number) or _BUILT_IN_FORMATS.get(number, "") for number in used)
    styled = re.compile(_STYLED_NUMBER % "|".join(map(str, codes)).encode())
    settings = elements("workbook.xml", "{*}workbookPr")
    marks = Marks(counts_from_1904=any(one.get("date1904") in ("1", "true") for one in settings))
    for chunk in _chunks(archive, part):
        marks.hidden.update(map(int, _HIDDEN_ROW.findall(chunk)) if b"hidden=" in chunk else ())
        for style, letters, row, value in styled.findall(chunk) if codes else ():
            marks.add((int(row) - 1, _column_number(letters) - 1), codes[int(style)], float(value))
    return marks


def _xls_marks(file: BinaryIO, name: str) -> Marks:
    import xlrd

    file.seek(0)
    lenient = {"logfile": io.StringIO(), "ignore_workbook_corruption": True}
    book = xlrd.open_workbook(file_contents=file.read(), formatting_info=True, on_demand=True, **lenient)
    sheet = book.sheet_by_name(name)
    codes = _special(book.format_map[style.format_key].format_str or "" for style in book.xf_list)
    hidden = {row + 1 for row, info in sheet.rowinfo_map.items() if info.hidden}
    marks = Marks(hidden, counts_from_1904=bool(book.datemode))
    for row in range(sheet.nrows):
        for column, cell in enumerate(sheet.row(row)):
            if cell.xf_index in codes and isinstance(cell.value, float):
                marks.add((row, column), codes[cell.xf_index], cell.value)
    return marks


def _ods_marks(archive: ZipFile, sheet: str, height: int, width: int) -> Marks:
    marks, top, is_wanted = Marks(), 0, False
    with archive.open("content.xml") as content:
        for event, element in ElementTree.iterparse(content, ("start", "end")):
            if event == "start" and element.tag == f"{_TABLE}table":
                is_wanted = element.get(f"{_TABLE}name") == sheet
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_wanted:
                    rows, left = range(top, min(height, top + _repeats(element, "rows"))), 0
                    if element.get(f"{_TABLE}visibility", "visible") != "visible":
                        marks.hidden.update(row + 1 for row in rows)
                    for cell in element:
                        columns = range(left, min(width, left := left + _repeats(cell, "columns")))
                        if cell.get(_VALUE_TYPE) == "percentage":
                            marks.percentages += [(row, column) for row in rows for column in columns]
                    top = rows.stop
                element.clear()
    return marks


def _repeats(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}-repeated", 1))


def refuse_huge(archive: ZipFile) -> None:
    """Calamine allocates a sheet's whole rectangle, so one stray cell far away could exhaust memory."""
    if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
        raise FitError(f"The workbook unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes.")
    for name in archive.namelist():
        height = width = 0
        for chunk in _chunks(archive, name) if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name) else ():
            cells = _FILLED_CELL.findall(chunk)
            height = max(height, int(cells[-1][1]) if cells else 0)
            width = max([width, *map(_column_number, {letters for letters, _ in cells})])
        if height * width > MOST_CELLS:
            raise FitError(
                f"A sheet spans {height:,} rows by {width:,} columns; the limit is {MOST_CELLS:,} cells. "
                "Delete any stray cell far from the table, or save the table as CSV."
            )


def _chunks(archive: ZipFile, name: str) -> Iterator[bytes]:
    """A sheet's XML, in pieces that end with a row."""
    rest = b""
    with archive.open(name) as sheet:
        while chunk := sheet.read(1 << 22):
            whole, end, rest = (rest + chunk).rpartition(b"row>")
            yield whole + end


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
