"""Sheets of xlsx, xlsm, xlsb, xls and ods workbooks."""

import re
import zipfile
from datetime import date, datetime, time
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from fitkit.data.cells import Row
from fitkit.data.layout import NoNumbers
from fitkit.data.options import Source
from fitkit.data.table import Grid
from fitkit.data.typed import cell_of
from fitkit.errors import FitError, counted, listing, suggest
from fitkit.options import OptionError

MOST_CELLS = 50_000_000
MOST_UNPACKED_BYTES = 2_000_000_000
_FILLED_CELL = re.compile(rb'<(?:\w{1,9}:)?c\b[^>]{0,200}?\br="([A-Z]{1,3})(\d{1,8})"[^>]{0,200}(?<!/)>')


def open_sheet(file: BinaryIO, source: Source) -> Grid:
    """The sheet asked for, or else the first visible one that has a table."""
    try:
        _refuse_huge(file)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
    except FitError:
        raise
    except Exception as failure:  # Damage surfaces as zip, zlib, XML and calamine errors alike.
        raise FitError(f"The file is not a workbook that can be read: {failure}.") from None
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def table(name: str) -> Grid:
        rows = _rows(book, name)
        for skip in source.skipped_ranges:
            rows = [row for row in rows if row[0] not in skip]
        others = f" of {counted(len(visible), 'sheet')}" if len(visible) > 1 else ""
        return Grid(rows, source, f"sheet {name!r}{others}")

    if source.sheet is not None:
        return table(_sheet_named(source.sheet, [sheet.name for sheet in sheets]))
    fallback: Grid | FitError = FitError(
        f"No sheet has rows of numbers. The sheets are {listing(list(map(repr, visible)))}."
    )
    for name in visible:
        try:
            found = table(name)
        except NoNumbers:
            continue
        if len(found.shape.numeric) > 1 and len(found.sample(0)) > 1:
            return found
        fallback = found if isinstance(fallback, FitError) else fallback
    if isinstance(fallback, FitError):
        raise fallback
    return fallback


def _sheet_named(given: int | str, names: list[str]) -> str:
    matches = [name for name in names if name.strip().casefold() == str(given).strip().casefold()]
    if matches:
        return matches[0]
    if str(given) in map(str, range(1, len(names) + 1)):
        return names[int(given) - 1]
    raise OptionError(f"There is no sheet {given!r}. {suggest(str(given), names)}", ("sheet",))


def _rows(book: Any, name: str) -> list[Row]:
    try:
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        values = sheet.to_python()
    except Exception as failure:
        raise FitError(f"The sheet {name!r} cannot be read: {failure}.") from None
    top, left = sheet.start or (0, 0)
    # A cell merged downwards, such as a group's label, belongs to each of its rows.
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or []:
        if column == last_column and 0 <= first - top < len(values) and 0 <= column - left < len(values[0]):
            for row in values[first - top + 1 : last - top + 1]:
                row[column - left] = values[first - top][column - left]
    _restore_durations(values)
    rows = []
    for index in range(len(values)):
        cells, values[index] = list(map(cell_of, values[index])), None
        if any(cells):
            rows.append((top + index + 1, cells))
    return rows


def _restore_durations(values: list[list[Any]]) -> None:
    """In a column formatted as h:mm:ss, a time of more than a day is stored as a date early in 1900."""
    for column in {at for row in values[:500] for at, value in enumerate(row) if type(value) is time}:
        for row in values:
            if isinstance(value := row[column], date) and value.year == 1900:
                moment = value if isinstance(value, datetime) else datetime.combine(value, time())
                row[column] = moment - datetime(1899, 12, 31)


def _refuse_huge(file: BinaryIO) -> None:
    """Calamine allocates a sheet's whole rectangle, so one stray cell far away could exhaust memory."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise FitError(
                f"The workbook unpacks to more than {MOST_UNPACKED_BYTES:,} bytes, which is the limit."
            )
        for name in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                continue
            height = width = 0
            with archive.open(name) as sheet:
                while chunk := sheet.read(1 << 22) + sheet.readline(500):
                    cells = _FILLED_CELL.findall(chunk)
                    height = max(height, int(cells[-1][1]) if cells else 0)
                    width = max([width, *map(_column_number, {letters for letters, _ in cells})])
            if height * width > MOST_CELLS:
                raise FitError(
                    f"A sheet spans {height:,} rows by {width:,} columns; the limit is {MOST_CELLS:,} cells. "
                    "Delete any stray cell far from the table, or save the table as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
