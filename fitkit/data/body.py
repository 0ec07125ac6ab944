"""The rows below the header: data, comments, a footer, or something that must not be guessed at."""

import re
from itertools import takewhile

from fitkit.data.cells import Row, quoted
from fitkit.data.layout import Layout
from fitkit.errors import FitError, counted

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|mittelwert|average|avg|median|min(imum)?|max(imum)?|"
    r"s\.?d\.?|sem|std\.? ?(dev)?|stdev|count|standardabweichung|somme|moyenne|[eé]cart[- ]type|"
    r"合计|总计|平均值?)\W*",
    re.IGNORECASE,
)


class Body:
    """Takes the rows in order. Text is held back until it proves to be a footer or an interruption."""

    def __init__(self, layout: Layout, width: int, delimiter: str | None, pad: bool) -> None:
        self._shape, self._width, self._delimiter, self._pad = layout.shape, width, delimiter, pad
        self._headers = [cells for _, cells in layout.headers]
        self._longest = max([layout.shape.length, *map(len, self._headers[:1])])
        self._has_later_names = any(any(names[layout.shape.end :]) for names in self._headers[:1])
        self._held: list[Row] = []
        self._last_line = 0
        self.passed_over: list[int] = []
        self.footer: list[Row] = []

    def add(self, rows: list[Row]) -> list[Row]:
        """The rows now known to be data, each with at least a cell for every column."""
        for at in range(len(rows) - 1, -1, -1):
            if self._shape.is_clean(rows[at][1]) and not self._summary_word(rows[at][1]):
                settled, self._held = self._held + rows[: at + 1], rows[at + 1 :]
                return self._data(settled)
        self._held += rows
        return []

    def release(self) -> list[Row]:
        """More data follows, so what was held back is no footer."""
        settled, self._held = self._held, []
        return self._data(settled)

    def passed_through(self, last_line: int) -> None:
        """Note a stretch of data that was read without coming here."""
        self._last_line = last_line

    def finish(self) -> list[Row]:
        held = [row for row in self._held if not self._shape.is_comment(row[1])]
        words = [self._summary_word(cells) for _, cells in held]
        end, previous = 0, self._last_line
        for at, (line, cells) in enumerate(held):
            if words[at]:
                # A group that is called Total has many rows; a total has one.
                neighbours = words[max(0, at - 1) : at + 2]
                end = at + 1 if self._shape.first > 0 and neighbours.count(words[at]) > 1 else end
            elif end == at and self._is_flawed_data(cells, is_adjacent=line == previous + 1):
                end = at + 1
            previous = line
        self.footer = held[end:]
        footer_lines = {line for line, _ in self.footer}
        self._held = [row for row in self._held if row[0] not in footer_lines]
        return self.release()

    def _is_flawed_data(self, cells: list[str], is_adjacent: bool) -> bool:
        """Whether a row after the last clean one is data, whose flaw must be reported, or the footer."""
        shape = self._shape
        values, words = shape.count(cells)
        is_full = len(cells) == shape.length
        if shape.test(shape.lead(cells)):
            return is_full or not words or (is_adjacent and self._delimiter != " ")
        if not (is_adjacent and is_full) or cells[0].endswith((":", "=")):
            return False
        return values > 0 if words else any(cells[at] for at in shape.numeric)

    def _summary_word(self, cells: list[str]) -> str:
        lead = next(filter(None, cells))
        return lead if _SUMMARY.fullmatch(lead) else ""

    def _data(self, rows: list[Row]) -> list[Row]:
        kept = []
        length, width, headers = self._shape.length, self._width, self._headers
        for row in rows:
            cells = row[1]
            if not cells[0][:1].isdigit() and (self._shape.is_comment(cells) or cells in headers):
                self.passed_over.append(row[0])
                continue
            if len(cells) != length:
                self._check_length(*row)
            kept.append(row if len(cells) >= width else (row[0], cells + [""] * (width - len(cells))))
        self._last_line = rows[-1][0] if rows else self._last_line
        return kept

    def _check_length(self, line: int, cells: list[str]) -> None:
        """A row may lack cells after its numbers, or add a remark, so long as no number can have moved."""
        shape = self._shape
        later = list(takewhile(lambda cell: not cell.startswith("#"), cells[shape.end :]))
        beyond_names = later[self._longest - shape.end :]
        values, words = shape.count(cells)
        is_short = len(cells) < shape.end
        is_long = bool(beyond_names) and (
            any(map(shape.test, later)) or (self._has_later_names and any(beyond_names))
        )
        if not (is_long or (is_short and not (self._pad and values))):
            return
        shown = quoted((self._delimiter or " ").join(cells))
        if not values or (words and not shape.test(shape.lead(cells)) and is_short):
            raise FitError(
                f"Line {line:,} is text in the middle of the numbers: {shown}. Pass over it with "
                f"`skip_lines: {line}`, or end the table there with `skip_lines: {line}-`."
            )
        fix = "If it lacks only its last cells, set `pad: true`"
        fix = fix if is_short else "If a cell contains the delimiter, put it in quotes"
        raise FitError(
            f"Line {line:,} has {counted(len(cells), 'cell')} where the others have {shape.length:,}: "
            f"{shown}. {fix}; or pass over it with `skip_lines: {line}`."
        )
