"""Telling values from words, in a cell, a column or a set of rows."""

import re
from collections import Counter
from collections.abc import Sequence

from fitkit.data.categories import is_measurement
from fitkit.readers.cells import CLOCK, INFINITY, NUMBER, SPOILED_NUMBER, Gaps, IsValue, Kind, plain, unit_of
from fitkit.readers.date_cells import is_date

_SIMPLE_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", re.ASCII)
_LONGEST_VALUE = 400


def is_value(cell: str, with_unit: bool = False) -> bool:
    """Whether the cell is a number, a date or a time. '2 Theta' is a name unless `with_unit`."""
    if not 0 < len(cell) < _LONGEST_VALUE:
        return False
    if _SIMPLE_NUMBER.fullmatch(cell):
        return True
    cell = plain(cell)
    if (number := NUMBER.fullmatch(cell)) and (with_unit or not number["unit"]):
        return True
    return bool(INFINITY.fullmatch(cell) or CLOCK.fullmatch(cell) or is_date(cell))


def is_measured(cell: str) -> bool:
    """Whether the cell may be a value, however spoilt. One such keeps a column from being a category."""
    return is_value(cell) or is_measurement(cell) or bool(SPOILED_NUMBER.match(cell))


def is_quantity(cell: str) -> bool:
    return is_value(cell, with_unit=True)


DATA_TESTS: tuple[tuple[IsValue, int, int], ...] = tuple(
    (test, values, rows) for rows in (2, 1) for values in (2, 1) for test in (is_value, is_quantity)
)
"""What counts as a table, from the most to the least convincing: so many rows with so many values.

A preamble of keys and values has one value on each line, so it loses to any table of two columns.
"""


def kind_of(cells: Sequence[str], gaps: Gaps) -> Kind:
    """What most of a column's cells are. Numbers must share their unit: 1A, 2B and 3C are text."""
    some = cells[:: len(cells) // 60 + 1]
    if some and all(map(_SIMPLE_NUMBER.fullmatch, some)):
        return "numbers"
    filled = [plain(cell) for cell in some if cell not in gaps]
    filled = filled or [plain(cell) for cell in cells if cell not in gaps][:60]
    if not filled:
        return "empty"
    units = Counter(unit_of(match) for cell in filled if (match := NUMBER.fullmatch(cell)))
    if units[""] == len(filled) or {cell.casefold() for cell in filled} <= {"true", "false"}:
        return "numbers"
    counts: dict[Kind, int] = {
        "dates": sum(map(is_date, filled)),
        "times": sum(bool(CLOCK.fullmatch(cell)) for cell in filled),
        "numbers": max(units.values(), default=0) + sum(bool(INFINITY.fullmatch(cell)) for cell in filled),
    }
    kind = max(counts, key=counts.__getitem__)
    return kind if 2 * counts[kind] >= len(filled) + (len(units) > 1) else "text"
