"""Which of a file's several tables has the named columns."""

import re

from fitkit.data.cells import Row, folded, folded_stem
from fitkit.data.options import Source
from fitkit.options import OptionError

_BEGINS_AS_NUMBER = re.compile(r"[-+−]?\.?\d").match
_OPERAND = re.compile(r"`([^`]+)`|\b([^\W\d]\w*)\b(?!\s*\()")
_MOST_HEADER_ROWS = 4


class Section:
    """Takes the rows in order, and keeps those of the table whose header names x and y."""

    def __init__(self, source: Source, delimiter: str | None) -> None:
        self._names = [name for name in _flat([source.x, source.y]) if re.search(r"[^\d*\s]", name)]
        self._names *= source.header is None
        self._is_open = not self._names and source.header is None
        self._header: list[Row] = []
        self._data: Row | None = None
        self._lead = 0
        self._is_aligned = delimiter == " "
        self.end: int | None = None
        """The line at which the next table's header stands."""

    @property
    def is_lacking(self) -> bool:
        """Whether columns were named, and no header has them."""
        return bool(self._names) and not self._header

    def is_named_in(self, cells: list[str]) -> bool:
        cells = [cell[:200].lstrip("#% ") for cell in cells]
        keys = {*map(folded, cells), *map(folded_stem, cells)}
        return all(
            folded(name) in keys or (_operands(name) and keys >= _operands(name)) for name in self._names
        )

    def may_be_named_in(self, text: str) -> bool:
        """A quick test of some lines that are yet to be split."""
        text = text.casefold()
        return all(word in text for name in self._names for one in _operands(name) for word in one.split())

    def start(self, rows: list[Row]) -> int:
        """The index of the first row that does not belong to an earlier table."""
        earlier = after = 0
        for at, (_, cells) in enumerate(rows if self._names else ()):
            if numbers := _numbers(cells):
                earlier, after = earlier + (len(numbers) > 1), at + 1
            elif (data := _data_below(rows, at)) and self.is_named_in(cells):
                self._header = rows[at:data] + rows[after:at]
                return after if earlier > 1 else 0
        return 0

    def refuse_earlier(self, above: list[Row]) -> None:
        """With no columns named, a table among what was passed over has as good a claim as the one found."""
        for at, (line, cells) in enumerate(above if self._is_open else ()):
            below = [
                row
                for _, row in above[at + 1 :][:3]
                if len(row) == len(cells) and _numbers(row)[:2] == [0, 1]
            ]
            if len(below) == 3 and all(cells[:2]) and not _numbers(cells):
                raise OptionError(
                    f"The file has several tables: one at line {line:,}, and another further down. "
                    "Name x and y to choose, or pass over the others with `skip_lines`.",
                    ("x",),
                )

    def own(self, rows: list[Row]) -> list[Row]:
        """The rows that come before the next table."""
        if not self._header:
            return rows
        kept = [] if self.end else rows
        last = -1
        for at, (line, cells) in enumerate(rows):
            if line <= self._header[0][0]:
                continue
            if any(map(_BEGINS_AS_NUMBER, cells)):
                if self._data is None and len(_numbers(cells)) > 1:
                    self._data, self._lead = rows[at], _numbers(cells)[0]
                if self._data and self._lead < len(cells) and _BEGINS_AS_NUMBER(cells[self._lead]):
                    self._data, last = rows[at], at
            elif self._data is None or not (data := _data_below(rows, at)):
                continue
            elif self.is_named_in(cells):
                if self.end:
                    raise second_table(line)
            elif not self.end and self._is_new_header(rows[at], self._data, rows[data][1]):
                # What is indented otherwise than the data is a setting, and no flawed row of it.
                after = [row for row in rows[last + 1 : at] if bool(row[1][0]) == bool(self._data[1][0])]
                self.end, kept = line, rows[: last + 1] + after
        return kept

    def _is_new_header(self, row: Row, above: Row, below: list[str]) -> bool:
        """A message amid the data, such as 'sensor restarted', must not end the table."""
        line, cells = row
        names = cells[cells[0] in ("#", "%") and len(cells) > len(below) :]
        columns = _numbers(below)
        heads = {names[at] for at in columns if at < len(names)} - {""}
        if len(heads) < len(columns) or any(cells == own for _, own in self._header):
            return False
        if len(below) != len(above[1]) or not heads.isdisjoint(self._header[0][1]):
            return True
        # In a comment or in aligned text, any title of two words looks like two names.
        is_apart = line > above[0] + 1 and not (self._is_aligned or cells[0].startswith("#"))
        return is_apart or len(columns) > len(_numbers(above[1]))


def second_table(line: int, repeats: int = 1) -> OptionError:
    joining = f"`skip_lines: {line}`" if repeats == 1 else f"`keep_lines: {line}-`"
    return OptionError(
        f"A second table with the same columns begins at line {line:,}. Set `skip_lines: {line}-` for the "
        f"first, `skip_lines: 1-{line - 1}` for the second, or {joining} to fit them as one.",
        ("skip_lines",),
    )


def _flat(given: object) -> list[str]:
    if isinstance(given, list | dict):
        return [name for one in (given.values() if isinstance(given, dict) else given) for name in _flat(one)]
    return [given] if isinstance(given, str) else []


def _operands(expression: str) -> set[str]:
    return {folded(quoted or bare) for quoted, bare in _OPERAND.findall(expression)}


def _numbers(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if _BEGINS_AS_NUMBER(cell)]


def _data_below(rows: list[Row], header: int) -> int | None:
    """The index of the first row of numbers, if it is near enough for this to be its header."""
    near = range(header + 1, min(len(rows), header + _MOST_HEADER_ROWS + 1))
    return next((at for at in near if len(_numbers(rows[at][1])) > 1), None)
