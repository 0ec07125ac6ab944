"""Sheets of xlsx, xlsm, xlsb, xls and ods workbooks."""

import zipfile
from contextlib import suppress
from typing import Any, BinaryIO

from python_calamine import CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from fitkit.errors import FitError, counted, listing, suggest
from fitkit.options import OptionError
from fitkit.readers.cells import Row
from fitkit.readers.layout import NoNumbers
from fitkit.readers.options import Source
from fitkit.readers.sheet_marks import Marks, marks_of
from fitkit.readers.table import Grid
from fitkit.readers.typed import cell_of

MOST_UNPACKED_BYTES = 2_000_000_000


def open_sheet(file: BinaryIO, source: Source) -> Grid:
    """The sheet asked for, or else the first visible one that has the named columns, or a table."""
    try:
        archive = zipfile.ZipFile(file) if file.read(2) == b"PK" else None
        if archive and sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise FitError(f"it unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes")
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
    except Exception as failure:  # Damage surfaces as zip, zlib, XML and calamine errors alike.
        raise FitError(f"The file is not a workbook that can be read: {failure}.") from None
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]

    def table(name: str) -> Grid:
        rows, marks = _rows(book, name, file, archive)
        for skip in source.skipped_ranges:
            rows = [row for row in rows if row[0] not in skip]
        others = f" of {counted(len(visible), 'sheet')}" if len(visible) > 1 else ""
        grid = Grid(rows, source, f"sheet {name!r}{others}", marks.hidden)
        grid.day_zero = "1904-01-01" if marks.counts_from_1904 else grid.day_zero
        grid.first_column, grid.merged_to = marks.first_column, marks.merged_to
        return grid

    if source.sheet is not None:
        return table(_sheet_named(source.sheet, [sheet.name for sheet in sheets]))
    tables: list[Grid] = []
    for name in visible:
        with suppress(FitError if tables and _is_ample(tables[-1]) else NoNumbers):
            found = table(name)
            if _is_ample(found) and not found.section.is_lacking:
                return found
            tables.append(found)
    if not tables:
        raise FitError(f"No sheet has rows of numbers. The sheets are {listing(list(map(repr, visible)))}.")
    return max(tables, key=_is_ample)


def _is_ample(table: Grid) -> bool:
    return len(table.shape.numeric) > 1 and len(table.sample(0)) > 1


def _sheet_named(given: int | str, names: list[str]) -> str:
    matches = [name for name in names if name.strip().casefold() == str(given).strip().casefold()]
    if matches:
        return matches[0]
    if str(given) in map(str, range(1, len(names) + 1)):
        return names[int(given) - 1]
    raise OptionError(f"There is no sheet {given!r}. {suggest(str(given), names)}", ("sheet",))


def _rows(book: Any, name: str, file: BinaryIO, archive: zipfile.ZipFile | None) -> tuple[list[Row], Marks]:
    try:
        marks = marks_of(file, archive, name)  # first, as it refuses a sheet that is too large to load
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
        values = sheet.to_python()
    except Exception as failure:
        raise FitError(f"The sheet {name!r} cannot be read: {failure}.") from None
    top, left = sheet.start or (0, 0)
    for (row, column), shown in marks.shown.items():
        values[row - top][column - left] = shown
    # A cell merged downwards, such as a group's label, belongs to each of its rows.
    for (first, column), (last, last_column) in merged:
        if column == last_column and 0 <= first - top < len(values) and 0 <= column - left < len(values[0]):
            marks.merged_to[column - left] = max(last + 1, marks.merged_to.get(column - left, 0))
            for lower in values[first - top + 1 : last - top + 1]:
                lower[column - left] = values[first - top][column - left]
    rows = []
    for index in range(len(values)):
        cells, values[index] = list(map(cell_of, values[index])), None
        if any(cells):
            rows.append((top + index + 1, cells))
    marks.first_column = left
    return rows, marks
