"""Finding the table among titles, preambles and rows of units."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import gcd

from fitkit.errors import FitError
from fitkit.options import OptionError
from fitkit.readers.cells import (
    MOST_HEADER_ROWS,
    SHEET_ERRORS,
    SPOILED_NUMBER,
    Gaps,
    IsValue,
    Row,
    is_remark,
    quoted,
)
from fitkit.readers.date_cells import is_date
from fitkit.readers.kinds import DATA_TESTS

_RULE = re.compile(r"[-=_*~+:`| ]{3,}|```\w*")
_COMMENT_MARKS = "#%!;/ "
_NO_RESULT = re.compile(r"[<>≤≥]=? ?[\w.]+|n\.?[dq]\.?|N\.?[DQ]\.?|BDL|BL[OQ]+|LO[DQ]|ERR|OVER|OVRFLW")
_YEARS = frozenset(range(1800, 2101))
_DECIMAL = re.compile(r"-?\d{1,15}([.,]\d+)?")
_UNIT = re.compile(
    r"[(\[（].*[)\]）]|units?|-|%|°.?|1?/\w+|.*[/^²³·].*|a\.?u\.?|secs?|seconds|min|minutes|hr?s?|hours|days|deg\w*|"
    r"second|[vV]olts?|Deg [CF]|yr|mo|dy|mn|counts|cps|pp[mb]|rpm|psi|dB|bits|#|\d+[a-z]|OD|R[FL]U|TS|RN|"
    r"[pnuµμmcdkMG]?(?:s|m|g|[lL]|V|A|W|J|N|K|C|F|M|Pa|Hz|bar|mol|[oO]hms?|Ω|eV|Wh|rad)"
)
_LATEST_ROW_NAME = 100
"""A column that begins above this is as likely to hold years or wavelengths as the numbers of rows."""
_LONGEST_FLAWED_RUN = 30
_CELLS_EXAMINED = 40_000


class NoNumbers(FitError):
    """There is no table here."""


@dataclass
class Shape:
    """What a row of data looks like."""

    numeric: frozenset[int]
    """The positions at which a typical row has a number, a date or a time."""
    length: int
    test: IsValue
    gaps: Gaps

    def __post_init__(self) -> None:
        self.first, self.end = min(self.numeric), max(self.numeric) + 1

    def count(self, cells: list[str]) -> tuple[int, int]:
        """How many of the numeric positions hold a value, and how many hold words."""
        filled = [cells[at] for at in self.numeric if at < len(cells) and cells[at] not in self.gaps]
        values = sum(bool(self.test(cell)) for cell in filled)
        return values, len(filled) - values

    def lead(self, cells: list[str]) -> str:
        """The cell at the first numeric position."""
        return cells[self.first] if self.first < len(cells) else ""

    def is_clean(self, cells: list[str]) -> bool:
        if len(cells) < self.end or self.is_comment(cells):
            return False
        values, words = self.count(cells)
        return not words and values >= min(2, len(self.numeric))

    def is_words(self, cells: list[str]) -> bool:
        """Whether the row has a word at every numeric position, as a header has."""
        is_full = len(cells) >= self.length and not self.is_comment(cells)
        return is_full and self.count(cells) == (0, len(self.numeric))

    def is_comment(self, cells: list[str]) -> bool:
        """A `#` line or a rule of dashes. '#DIV/0!' is a cell, and so is '#1' in a column of labels."""
        opening = cells[0] or next(filter(None, cells), "#")
        if not cells[0].startswith("#"):
            return not opening[0].isdigit() and all(_RULE.fullmatch(cell) for cell in cells if cell)
        is_full = len(cells) == self.length
        is_label = self.first > 0 and is_full and opening[1:2].strip() != ""
        is_overflow = is_full and opening.startswith("###") and any(map(self.test, cells))
        return not (is_label or is_overflow or opening in SHEET_ERRORS)


@dataclass
class TableLayout:
    shape: Shape
    start: int
    """The index of the first row of data."""
    headers: list[Row] = field(default_factory=list)
    """The rows that describe the columns, the one with their names first."""
    is_certain: bool = True
    """False if the header may be only a comment or a line of the preamble."""


def find_layout(rows: list[Row], header: bool | int | None, gaps: Gaps, delimiter: str | None) -> TableLayout:
    """`delimiter` is None for a sheet, whose rows all have the same length."""
    if header is None or header is False:
        shape = _find_shape(rows, gaps)
        clean = (at for at, (_, cells) in enumerate(rows) if shape.is_clean(cells) or at == len(rows) - 1)
        anchor = next(at for at in clean if not _is_setting(rows, at, shape))
        layout = _look_above(rows, anchor, shape, delimiter)
        if header is False:
            return TableLayout(shape, layout.start)
        if _is_years(rows, layout):
            return TableLayout(shape, layout.start + 1, [rows[layout.start], *layout.headers])
        if not (layout.headers and layout.is_certain):
            return _with_numeric_header(rows, layout)
        _refuse_shifted_names(layout, rows)
        return layout
    lines = [line for line, cells in rows if header is not True or not cells[0].startswith("# ")]
    if not lines or (header is not True and header not in lines):
        message = f"`header` names line {header:d}, which is blank, skipped or too far down."
        raise OptionError(message, ("header",))
    at = [line for line, _ in rows].index(lines[0] if header is True else header)
    shape = _find_shape(rows[at + 1 :], gaps)
    start = at + 1
    while start - at < MOST_HEADER_ROWS and (counts := shape.count(rows[start][1]))[1] and not counts[0]:
        start += 1
    line, names = rows[at]
    names = _without_mark(names, shape) if len(names) > shape.length or names[0].startswith("# ") else names
    if not _may_lead_with_data(rows[start : start + 20], shape):
        names = _aligned(names, rows[start : start + 20], shape, delimiter) or names
    return TableLayout(shape, start, [(line, names), *rows[at + 1 : start]])


def _find_shape(rows: list[Row], gaps: Gaps) -> Shape:
    for test, values, least_rows in DATA_TESTS:
        shapes: Counter[tuple[frozenset[int], int]] = Counter()
        examined = run = 0
        for _, cells in rows:
            if is_remark(cells) or cells[1:2] == ["="]:
                continue
            numeric = frozenset(at for at, cell in enumerate(cells) if test(cell))
            run = run + 1 if len(numeric) >= values else 0
            if run:
                shapes[numeric, len(cells)] += 1
                examined += len(cells)
            if run >= 200 or (examined > _CELLS_EXAMINED and run >= 5):
                break
        if shapes.total() >= least_rows:
            numeric, length = max(shapes, key=lambda shape: (shapes[shape] * len(shape[0]), shape[1]))
            return Shape(numeric, length, test, gaps)
    found = f" It begins {quoted(' '.join(rows[0][1]).strip())}." if rows else ""
    raise NoNumbers(f"The table has no rows of numbers.{found}")


def _is_setting(rows: list[Row], at: int, shape: Shape) -> bool:
    """Whether a lone row of values belongs to the preamble: a header follows it, and then the table."""
    if at + 3 >= len(rows) or not shape.is_words(rows[at + 1][1]) or not shape.is_clean(rows[at + 2][1]):
        return False
    (line, cells), (next_line, names) = rows[at : at + 2]
    if any(names == above for _, above in rows[max(0, at - MOST_HEADER_ROWS) : at]):
        return False
    is_stamp = is_date(shape.lead(cells)) and not is_date(shape.lead(rows[at + 2][1]))
    return next_line > line + 1 or len(cells) != len(names) or is_stamp


def _look_above(rows: list[Row], anchor: int, shape: Shape, delimiter: str | None) -> TableLayout:
    """Walk up from the first clean row, through any flawed rows of data, to the header."""
    start = start_if_headed = anchor
    headers: list[Row] = []
    commented: list[Row] = []
    strays = 0
    for at in range(anchor - 1, -1, -1):
        line, cells = rows[at]
        values, words = shape.count(cells)
        is_marked = cells[0].startswith(("%", "!", ";", "//")) and not headers and not values
        if is_marked or shape.is_comment(cells):
            names = _without_mark(cells, shape) if cells[0] != "#" or delimiter != " " else cells[1:]
            fits = len(names) == shape.length and shape.count(names)[1] and not _RULE.fullmatch(names[0])
            is_near = start - at <= MOST_HEADER_ROWS + 1
            if fits and is_near and not shape.test(shape.lead(names)) and _only_units(headers + commented):
                commented.append((line, names))
            continue
        if cells[0].startswith("@") or set(cells) <= {"", "-"}:
            continue  # A directive to a plotting program, or the units of pure numbers.
        aligned = _aligned(cells, rows[anchor : anchor + 20], shape, delimiter)
        # A sample that gave no number, as in 'blank, n.d.', is data if it lies below a header.
        has_no_result = any(_NO_RESULT.fullmatch(cells[one]) for one in shape.numeric if one < len(cells))
        if has_no_result and not headers and not values and _is_under_header(rows, at, shape):
            start = start_if_headed = at
        elif aligned and _is_header(aligned, rows, at, headers, shape):
            headers.append((line, aligned))
            if len(headers) == MOST_HEADER_ROWS:
                break
        elif headers:
            break
        elif values and (not strays or shape.test(shape.lead(cells))) and _is_flawed_data(rows, at, shape):
            start = start_if_headed = at
        elif not values and not words and len(cells) >= shape.end and not strays:
            start_if_headed = at  # A row of gaps, or with no header above it, a title.
        elif values or (strays := strays + 1) > 2:
            break
        elif delimiter == "," and at == anchor - 1:
            _refuse_split_decimals(rows[at], rows[anchor])
    is_certain = bool(headers) and not strays
    headers += commented if _only_units(headers) else []
    # The sort is stable, so of two full rows of words the lower wins, and a line of the preamble loses.
    if _only_units(headers):
        headers.sort(key=lambda row: (-sum(map(bool, row[1])), row[0]))
    else:
        headers.sort(key=lambda row: (_only_units([row]), -sum(bool(row[1][at]) for at in shape.numeric)))
    return TableLayout(shape, start_if_headed if headers else start, headers, is_certain)


def _first_numbers(rows: list[Row], layout: TableLayout) -> list[tuple[float, list[float]]]:
    """If the first row's numbers are in order, as names would be: each, and some of those below it."""
    shape = layout.shape
    table = [cells for _, cells in rows[layout.start :][:50] if len(cells) >= shape.end]
    columns = [
        [float(cells[at].replace(",", ".")) for cells in table if _DECIMAL.fullmatch(cells[at])]
        for at in sorted(shape.numeric)[:200]
        if table and _DECIMAL.fullmatch(table[0][at])
    ]
    firsts = [column[0] for column in columns]
    if len(columns) < 2 or min(map(len, columns)) < 3 or sorted(set(firsts)) not in (firsts, firsts[::-1]):
        return []
    return [(column[0], column[1:]) for column in columns]


def _is_apart(number: float, column: list[float]) -> bool:
    """Whether the number lies much farther from the column than the column is wide."""
    return max(min(column) - number, number - max(column)) > 2 * (max(column) - min(column))


def _is_years(rows: list[Row], layout: TableLayout) -> bool:
    """As in 'plot, 2019, 2023', where nothing else names the columns and nothing below is near them."""
    names = [cells for _, cells in layout.headers if layout.is_certain]
    if not layout.shape.first or any(len(set(filter(None, cells))) >= layout.shape.end for cells in names):
        return False
    numbers = _first_numbers(rows, layout)
    return bool(numbers) and all(
        one in _YEARS and _YEARS.isdisjoint(rest) and _is_apart(one, rest) for one, rest in numbers
    )


def _may_be_name(number: float, column: list[float], has_label: bool) -> bool:
    """A year above what are not years; or beside a label, any number that is unlike those below."""
    if number in _YEARS:
        return 2 * sum(one in _YEARS for one in column) < len(column)
    is_lone_whole = number and number.is_integer() and 2 * sum(map(float.is_integer, column)) < len(column)
    return has_label and len(column) > 2 and bool(is_lone_whole or _is_apart(number, column))


def _with_numeric_header(rows: list[Row], layout: TableLayout) -> TableLayout:
    """The first row of numbers may be names: doses above a blank corner, years, or pandas' 0, 1, 2."""
    shape = layout.shape
    (line, cells), below = rows[layout.start], [row for _, row in rows[layout.start + 1 :][:50]]
    positions = sorted(shape.numeric)
    if len(cells) < shape.end or shape.count(cells)[1] or len(below) < 2:
        return layout
    is_corner = len(positions) > 2 and not shape.lead(cells) and all(cells[at] for at in positions[1:])
    if is_corner or cells == ["", "0"]:
        return TableLayout(shape, layout.start + 1, [(line, cells)])
    names = [int(cells[at]) for at in positions if re.fullmatch(r"[0-9]{1,9}", cells[at])]
    is_size = sorted(names) == sorted([len(rows) - layout.start - 1, shape.length])
    numbers = _first_numbers(rows, layout)
    if numbers and all(_may_be_name(*pair, shape.first > 0) for pair in numbers):
        raise _ambiguous(line, cells, "looks like names", f"`header: {line}` if it is names")
    judged = (row[at] for row in below for at in positions[len(positions) > 2 :] if at < len(row))
    if len(names) == len(positions) > 1 and not any(cell.lstrip("-").isdigit() for cell in judged):
        if is_size:
            raise _ambiguous(line, cells, "has whole numbers", f"`skip_lines: {line}` if it is the size")
        if names == list(range(names[0], names[0] + len(names))):
            raise _ambiguous(line, cells, "counts upwards", f"`header: {line}` if it is names")
    return layout


def _ambiguous(line: int, cells: list[str], oddity: str, fix: str) -> OptionError:
    return OptionError(
        f"Line {line:,} is ambiguous: {quoted(' '.join(cells))} {oddity}, unlike the rows below. "
        f"Set {fix}, or `header: false` if it is data.",
        ("header",),
    )


def _aligned(cells: list[str], data: list[Row], shape: Shape, delimiter: str | None) -> list[str] | None:
    """The cells as names for the columns, or None if there are too few or too many."""
    if delimiter not in (",", None) and shape.end == shape.length and _lacks_row_names(cells, data, shape):
        cells = ["", *cells]
    if delimiter == " " and len(cells) == shape.length + 1 and cells[0].endswith(":"):
        cells = cells[1:]  # Columns: y x
    if len(cells) < shape.end or (delimiter == " " and len(cells) not in (shape.end, shape.length)):
        return None
    return cells if any(cells[1:]) or shape.length == 1 else None


def _lacks_row_names(names: list[str], data: list[Row], shape: Shape) -> bool:
    """Whether the header is one name short, above a first column that could be R's row names."""
    if len(names) != shape.length - 1 or len(names) < 2 or any(map(shape.test, names)) or not all(names):
        return False
    if any(len(cells) == len(names) and shape.is_clean(cells) for _, cells in data):
        return False
    rows = [cells for _, cells in data if len(cells) == shape.length]
    firsts = {cells[0] for cells in rows if shape.first > 0 or re.fullmatch(r"[1-9][0-9]*", cells[0])}
    return len(firsts) == len(rows) > 1 and all(cells[-1] for cells in rows)


def _may_lead_with_data(data: list[Row], shape: Shape) -> bool:
    """Whether rows begin with round or large numbers, unlike row names, or end in one that hardly varies."""
    firsts = [int(cells[0]) for _, cells in data if re.fullmatch(r"[0-9]{1,18}", cells[0])]
    has_status = len({cells[-1] for _, cells in data}) <= min(2, len(data) - 2)
    return not shape.first and (has_status or gcd(*firsts) > 1 or min(firsts, default=0) > _LATEST_ROW_NAME)


def _refuse_shifted_names(layout: TableLayout, rows: list[Row]) -> None:
    """Below a header that is one name short, the column with no name may be the first or the last."""
    line, names = layout.headers[0]
    data, shape = rows[layout.start :][:20], layout.shape
    if _may_lead_with_data(data, shape) and names[1:] == dict(rows[: layout.start])[line]:
        names = names[1:]
    if _lacks_row_names(names, data, shape):
        raise OptionError(
            f"Line {line:,} has {len(names)} names but the rows below have {len(names) + 1} cells. Set "
            f"`header: {line}` if the last column has no name. If the first has none, as with R's row names, "
            f"give it one, or set `skip_lines: {line}` and choose columns by position.",
            ("header",),
        )


def _is_header(cells: list[str], rows: list[Row], at: int, below: list[Row], shape: Shape) -> bool:
    """Names may be numbers, as in 'time, 1, 2, 3', except for the first."""
    values, words = shape.count(cells)
    if not words or not values:
        return words > 0
    lead = shape.lead(cells)
    if lead in shape.gaps or shape.test(lead) or SPOILED_NUMBER.match(lead) or lead.endswith((":", "=")):
        return False
    is_likely = len(shape.numeric) > 2 or any(cells[position].isdigit() for position in shape.numeric)
    return is_likely and _only_units(below) and not _is_under_header(rows, at, shape)


def _is_flawed_data(rows: list[Row], at: int, shape: Shape) -> bool:
    """For a row with some values: False if it is rather a line of the preamble, such as 'Gain: 5'."""
    line, cells = rows[at]
    if cells[0].endswith((":", "=")):
        return False
    if shape.test(shape.lead(cells)) or shape.lead(cells) in shape.gaps:
        return len(cells) >= shape.end or shape.count(cells)[0] > 1 or _is_under_header(rows, at, shape)
    return len(cells) == shape.length and rows[at + 1][0] == line + 1


def _is_under_header(rows: list[Row], at: int, shape: Shape) -> bool:
    """Whether an unbroken run of rows with values leads up from this one to a full row of words."""
    for above in range(at - 1, max(-1, at - _LONGEST_FLAWED_RUN), -1):
        line, cells = rows[above]
        if line + 1 < rows[above + 1][0] and above < at - 1:
            return False
        if not shape.count(cells)[0]:
            return shape.is_words(cells)
    return at >= _LONGEST_FLAWED_RUN and shape.lead(rows[at - 1][1]) == shape.lead(rows[at][1])


def _refuse_split_decimals(names: Row, data: Row) -> None:
    (line, cells), (data_line, numbers) = names, data
    if 1 < len(cells) < len(numbers) and all(cells):
        raise FitError(
            f"Line {line:,} has {len(cells)} names but line {data_line:,} has {len(numbers)} cells: "
            f"{quoted(','.join(numbers))}. If those numbers contain commas, save the file with another "
            f"delimiter; if line {line:,} is only a title, set `skip_lines: {line}`."
        )


def _without_mark(cells: list[str], shape: Shape) -> list[str]:
    lead = cells[0].lstrip(_COMMENT_MARKS)
    if lead:
        return [lead, *cells[1:]]
    return cells[1:] if len(cells) > shape.length else cells


def _only_units(rows: list[Row]) -> bool:
    filled = ([cell[:40] for cell in cells if cell] for _, cells in rows)
    return all(sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > 0.6 * len(cells) for cells in filled)
