"""The rows below the header: data, comments, a footer, or something that must not be guessed at."""

import re

from fitkit.data.cells import Row, quoted
from fitkit.data.layout import Layout
from fitkit.errors import FitError

_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|mean|mittelwert|average|avg|median|min(imum)?|max(imum)?|"
    r"s\.?d\.?|sem|std\.? ?(dev)?|stdev|count|合计|总计|平均值?)\W*",
    re.IGNORECASE,
)


class Body:
    """Takes the rows in order. Text is held back until it proves to be a footer or an interruption."""

    def __init__(self, layout: Layout, width: int, delimiter: str | None, pad: bool) -> None:
        self._shape, self._width, self._delimiter, self._pad = layout.shape, width, delimiter, pad
        self._headers = [cells for _, cells in layout.headers]
        self._longest = max([layout.shape.length, *map(len, self._headers[:1])])
        self._has_later_names = any(any(names[layout.shape.end :]) for names in self._headers[:1])
        self._noun = "Row" if delimiter is None else "Line"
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
            # A group that is called Total has many rows; a total has one.
            if (
                words[at]
                and self._shape.first > 0
                and words[at] in words[at + 1 : at + 2] + words[at - 1 : at]
            ) or (not words[at] and self._is_late_data(cells, end == at, line == previous + 1)):
                end = at + 1
            previous = line
        self.footer = held[end:]
        footer_lines = {line for line, _ in self.footer}
        self._held = [row for row in self._held if row[0] not in footer_lines]
        return self.release()

    def _is_late_data(self, cells: list[str], follows_data: bool, is_next_line: bool) -> bool:
        """Whether a row after the last clean one is flawed data, which must be reported, or the footer."""
        shape = self._shape
        values, words = shape.count(cells)
        lead = cells[shape.first] if shape.first < len(cells) else ""
        if shape.test(lead) and len(cells) == shape.length:
            return follows_data or (bool(values > 1 or not words) and is_next_line)
        if not follows_data or cells[0].endswith((":", "=")):
            return False
        if not words:
            has_marked_gap = any(cells[at] for at in shape.numeric if at < len(cells))
            is_labelled = sum(map(bool, cells)) > 1 or (
                len(cells) >= shape.end and len(cells[0].split()) == 1
            )
            return (
                (is_next_line
                and (has_marked_gap or is_labelled))
                or (values > 0 and shape.test(lead) and len(cells) >= shape.end)
            )
        return values > 0 and is_next_line and len(cells) == shape.length and self._delimiter != " "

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
        shape = self._shape
        shown = quoted((self._delimiter or " ").join(cells))
        skip = f"pass over it with `skip_lines: {line}`"
        cells = cells[
            : next((at for at, cell in enumerate(cells) if at >= shape.end and cell[:1] == "#"), None)
        ]
        if len(cells) < shape.end and not self._pad:
            problem = f"Fill it in, {skip}, or set `pad: true` if it is the last cells that are blank"
        elif len(cells) > self._longest and (
            any(map(shape.test, cells[shape.end :]))
            or (self._has_later_names and any(cells[self._longest :]))
        ):
            problem = f"If a cell contains the delimiter, put it in quotes; or {skip}"
        elif len(cells) >= shape.end or shape.count(cells)[0]:
            return
        else:
            problem = ""
        values, words = shape.count(cells)
        if not values or (words and not shape.test(cells[shape.first])):
            raise FitError(
                f"{self._noun} {line:,} is text in the middle of the numbers: {shown}. To {skip.replace(' with', ', set')}"
                f"; to end the table there, `skip_lines: {line}-`."
            )
        cell_count = f"{len(cells):,} cell{'s' * (len(cells) != 1)}"
        raise FitError(
            f"{self._noun} {line:,} has {cell_count} where the others have {shape.length:,}: {shown}. {problem}."
        )
