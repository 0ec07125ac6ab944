"""Finding the table among titles, preambles and rows of units."""

import re
from collections import Counter
from dataclasses import dataclass, field

from fitkit.data.cells import SHEET_ERRORS, Gaps, IsValue, Row, quoted
from fitkit.data.kinds import DATA_TESTS
from fitkit.errors import FitError
from fitkit.options import OptionError

_RULE = re.compile(r"[-=_*~+:`| ]{3,}|```\w*")
_COMMENT_MARKS = "#%!;/ "
_SPOILED_NUMBER = re.compile(r"[<>~≤≥]=? ?[-\d.]|[-+]?\d*[.,]\d")
_UNIT = re.compile(
    r"[(\[（].*[)\]）]|units?|-|%|°.?|1?/\w+|.*[/^²³·].*|a\.?u\.?|secs?|seconds|min|minutes|hr?s?|hours|days|deg\w*|"
    r"counts|cps|pp[mb]|rpm|psi|dB|OD|R[FL]U|TS|RN|"
    r"[pnuµμmcdkMG]?(?:s|m|g|[lL]|V|A|W|J|N|K|C|F|M|Pa|Hz|bar|mol|[oO]hms?|Ω|eV|Wh|rad)"
)
_MOST_HEADER_ROWS = 4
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

    def is_clean(self, cells: list[str]) -> bool:
        if len(cells) < self.end or self.is_comment(cells):
            return False
        values, words = self.count(cells)
        return not words and values >= min(2, len(self.numeric))

    def is_comment(self, cells: list[str]) -> bool:
        """A `#` line or a rule of dashes. '#DIV/0!' is a cell, and so is '#1' in a column of labels."""
        lead = cells[0] or next(filter(None, cells))
        if lead[0] == "#" and cells[0]:
            is_label = self.first > 0 and len(cells) == self.length and lead[1:2].strip() != ""
            return not (
                is_label
                or lead in SHEET_ERRORS
                or (len(cells) > 1 and lead.startswith("###") and self.test(cells[1]))
            )
        return not lead[0].isdigit() and all(_RULE.fullmatch(cell) for cell in cells if cell)


@dataclass
class Layout:
    shape: Shape
    start: int
    """The index of the first row of data."""
    headers: list[Row] = field(default_factory=list)
    """The rows that describe the columns, the one with their names first."""
    is_certain: bool = True
    """False if the header may be only a comment or a line of the preamble."""


def find_layout(rows: list[Row], header: bool | int | None, gaps: Gaps, delimiter: str | None) -> Layout:
    """`delimiter` is None for a sheet, whose rows all have the same length."""
    if header is None or header is False:
        shape = _find_shape(rows, gaps)
        anchor = next(
            at for at, (_, cells) in enumerate(rows) if shape.is_clean(cells) or at == len(rows) - 1
        )
        layout = _look_above(rows, anchor, shape, delimiter)
        return Layout(shape, layout.start) if header is False else layout
    lines = [line for line, cells in rows if header is not True or not cells[0].startswith("# ")]
    if not lines or (header is not True and header not in lines):
        raise OptionError(
            f"`header` names line {header:d}, which is blank, skipped or too far down.", ("header",)
        )
    at = [line for line, _ in rows].index(lines[0] if header is True else header)
    shape = _find_shape(rows[at + 1 :], gaps)
    start = at + 1
    while start - at < _MOST_HEADER_ROWS and (counts := shape.count(rows[start][1]))[1] and not counts[0]:
        start += 1
    line, names = rows[at]
    names = _without_mark(names, shape) if len(names) > shape.length or names[0].startswith("# ") else names
    return Layout(
        shape,
        start,
        [(line, _aligned(names, rows[start:], shape, delimiter) or names), *rows[at + 1 : start]],
    )


def _find_shape(rows: list[Row], gaps: Gaps) -> Shape:
    for test, values, least_rows in DATA_TESTS:
        shapes: Counter[tuple[frozenset[int], int]] = Counter()
        examined = run = 0
        for _, cells in rows:
            if cells[0] == "#" or cells[0].startswith("# "):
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


def _look_above(rows: list[Row], anchor: int, shape: Shape, delimiter: str | None) -> Layout:
    """Walk up from the first clean row, through any flawed rows of data, to the header."""
    start = gaps_start = anchor
    headers: list[Row] = []
    strays = 0
    remark: Row | None = None
    for at in range(anchor - 1, -1, -1):
        line, cells = rows[at]
        values, words = shape.count(cells)
        if shape.is_comment(cells) or (cells[0][:1] in "%!" and cells[0] and not headers and not values):
            names = _without_mark(cells, shape)
            if (
                not remark
                and len(names) == shape.length
                and shape.count(names)[1]
                and not _RULE.fullmatch(names[0])
            ):
                remark = (line, names)
                if not headers or all(_is_units(row[1]) for row in headers):
                    start = gaps_start
                    if headers:
                        headers.append(remark)
            continue
        aligned = _aligned(cells, rows[anchor:], shape, delimiter)
        if (
            aligned
            and shape.count(aligned)[1]
            and _is_header(aligned, rows[max(0, at - 1) : at], headers, shape)
        ):
            start = start if headers else gaps_start
            headers.append((line, aligned))
            if len(headers) == _MOST_HEADER_ROWS:
                break
        elif headers:
            break
        elif values and _is_flawed_data(rows, at, shape):
            start = gaps_start = at
        elif not values and not words and len(cells) >= shape.end and not strays:
            gaps_start = at  # Nothing but gaps: data only if a header lies above.
        elif values or (strays := strays + 1) > 2:
            break
        elif delimiter == "," and at == anchor - 1:
            _refuse_split_decimals(rows[at], rows[anchor : anchor + 50])
    if not headers:
        return Layout(shape, start, [remark] if remark else [], is_certain=False)
    # From the bottom up, so that a line of the preamble does not outrank the names.
    headers.sort(key=lambda row: (_is_units(row[1]), -sum(bool(row[1][at]) for at in shape.numeric)))
    if _is_units(headers[0][1]):
        headers.sort(key=lambda row: (-sum(map(bool, row[1])), row[0]))
    return Layout(shape, start, headers, is_certain=not strays)


def _aligned(cells: list[str], data: list[Row], shape: Shape, delimiter: str | None) -> list[str] | None:
    """The cells as names for the columns, or None if there are too few or too many."""
    if len(cells) == shape.length - 1 and shape.end == shape.length > 2 and delimiter not in (",", None):
        # R writes no name above its row names.
        row_names = [row[0] for _, row in data[:20]]
        if shape.first > 0 or row_names == [str(count + 1) for count in range(len(row_names))]:
            cells = ["", *cells] if not any(map(shape.test, cells)) else cells
    if len(cells) < shape.end or (delimiter == " " and len(cells) != shape.length):
        return None
    return cells if any(cells[1:]) or shape.length == 1 else None


def _is_header(cells: list[str], above: list[Row], below: list[Row], shape: Shape) -> bool:
    """For a row with some words. Names may be numbers, as in 'time, 1, 2, 3', except for the first."""
    values, _ = shape.count(cells)
    if not values:
        return True
    lead = cells[shape.first]
    if lead in shape.gaps or shape.test(lead) or _SPOILED_NUMBER.match(lead) or lead.endswith((":", "=")):
        return False
    if any(shape.count(row) == (0, len(shape.numeric)) and len(row) == len(cells) for _, row in above):
        return False
    has_integer_name = any(cells[at].isdigit() for at in shape.numeric)
    return all(_is_units(row) for _, row in below) and (len(shape.numeric) > 2 or has_integer_name)


def _is_flawed_data(rows: list[Row], at: int, shape: Shape) -> bool:
    """For a row with some values: False if it is rather a line of the preamble, such as 'Gain: 5'."""
    line, cells = rows[at]
    lead = cells[shape.first] if shape.first < len(cells) else ""
    if cells[0].endswith((":", "=")):
        return False
    above = rows[at - 1][1] if at else []
    is_under_header = len(above) == shape.length and shape.count(above) == (0, len(shape.numeric))
    if shape.test(lead) or lead in shape.gaps:
        return len(cells) >= shape.end or is_under_header or (at > 0 and shape.count(above) == (1, 0))
    return len(cells) == shape.length and rows[at + 1][0] == line + 1


def _refuse_split_decimals(names: Row, data: list[Row]) -> None:
    line, cells = names
    if 1 < len(cells) < len(data[0][1]) and all(cells):
        raise FitError(
            f"Line {line:,} has {len(cells)} names but line {data[0][0]:,} has {len(data[0][1])} cells: "
            f"{quoted(','.join(data[0][1]))}. If those numbers contain commas, save the file with another "
            f"delimiter; if line {line:,} is only a title, set `skip_lines: {line}`."
        )


def _without_mark(cells: list[str], shape: Shape) -> list[str]:
    lead = cells[0].lstrip(_COMMENT_MARKS)
    if lead:
        return [lead, *cells[1:]]
    return cells[1:] if len(cells) > shape.length else cells


def _is_units(cells: list[str]) -> bool:
    filled = [cell[:40] for cell in cells if cell]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in filled) > 0.6 * len(filled)
