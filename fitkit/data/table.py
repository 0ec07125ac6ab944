"""A table whose header is known and whose body is yet to be read, whatever its format."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from typing import Any, Protocol

from fitkit.data.body import Body
from fitkit.data.cells import Gaps, Kind, Row, quoted
from fitkit.data.kinds import kind_of
from fitkit.data.layout import find_layout
from fitkit.data.number_cells import decimal_marks
from fitkit.data.options import Source
from fitkit.errors import FitError, counted, listing

MOST_COLUMNS = 200_000
# The number must look like a mark: 'Missing: 3' is a count.
_MISSING_MARK = re.compile(
    r"\W*(?:missing|no[ _]?data|fill)(?:[ _]?(?:values?|data|flag))?\s*[:=]?\s*(-\d+\.?\d*|99[9.]+\d?)$",
    re.IGNORECASE,
)


@dataclass
class Block:
    """Some rows. A column is a list of cells, or already an array or `Moments`."""

    lines: Sequence[int]
    columns: Mapping[int, Any]


@dataclass
class Wanted:
    """Which columns to read."""

    cells: set[int] = field(default_factory=set)
    numbers: dict[int, str] = field(default_factory=dict)
    """Those that may come as floats, with the decimal mark of each."""
    dates: set[int] = field(default_factory=set)
    """Those that may come as `Moments`."""

    @property
    def all(self) -> set[int]:
        return self.cells | self.numbers.keys() | self.dates


class Reader(Protocol):
    def add(self, cells: Any) -> None: ...


class Table(ABC):
    noun = "row"
    delimiter: str | None = None
    has_header = True

    def __init__(self, names: list[str], sample: list[Row], source: Source) -> None:
        if len(names) > MOST_COLUMNS:
            raise FitError(f"The table has {len(names):,} columns; the limit is {MOST_COLUMNS:,}.")
        self.is_named = [bool(name) for name in names]
        self.names = [" ".join(name.split()) or f"column{at + 1}" for at, name in enumerate(names)]
        self.aliases: list[list[str]] = [[] for _ in names]
        self.gaps = Gaps(source.missing_values)
        self.row_count = 0
        self._sample = sample
        self._kinds: dict[int, Kind] = {}
        self._lines: list[Sequence[int]] = []

    @abstractmethod
    def blocks(self, wanted: Wanted) -> Iterator[Block]: ...

    def remarks(self) -> list[str]:
        """Once the table has been read: how, and what was passed over."""
        return []

    def read(self, readers: Sequence[tuple[int, Reader]], wanted: Wanted) -> None:
        """Give each reader its column, in one pass."""
        for block in self.blocks(wanted):
            if block.lines:
                self._lines.append(block.lines)
                for position, reader in readers:
                    reader.add(block.columns[position])
        self._starts = list(accumulate(map(len, self._lines), initial=0))
        self.row_count = self._starts[-1]
        if not self.row_count:
            raise FitError("The table has no rows of numbers.")

    def line_of(self, row: int) -> int:
        block = bisect_right(self._starts, row) - 1
        return self._lines[block][row - self._starts[block]]

    def sample(self, position: int) -> list[str]:
        return [cells[position] for _, cells in self._sample]

    def kind(self, position: int) -> Kind:
        if position not in self._kinds:
            self._kinds[position] = kind_of(self.sample(position), self.gaps)
        return self._kinds[position]

    def place(self, line: int, position: int) -> str:
        return f"{self.noun.capitalize()} {line:,}, column {self.names[position]!r}"

    def placer(self, position: int) -> Callable[[str], str]:
        """Says where a cell of this column is, if it is in the sample."""

        def place(cell: str) -> str:
            line = next((line for line, cells in self._sample if cells[position] == cell), None)
            return f"Column {self.names[position]!r}" if line is None else self.place(line, position)

        return place

    @cached_property
    def decimal_mark(self) -> str | None:
        """The one that the columns of numbers agree on, if any cell proves it."""
        numeric = (at for at in range(min(len(self.names), 200)) if self.kind(at) == "numbers")
        marks = {decimal_marks(self.sample(at)[:2000])[0] for at in numeric} - {None}
        return marks.pop() if len(marks) == 1 else None


class Grid(Table):
    """A table that has to be found among rows of cells: a text file or a sheet."""

    def __init__(self, head: list[Row], source: Source, description: str) -> None:
        layout = find_layout(head, source.header, Gaps(source.missing_values), self.delimiter)
        headers = [cells for _, cells in layout.headers]
        self.has_header = bool(headers)
        usual = (cells for _, cells in head[layout.start :] if len(cells) == layout.shape.length)
        width = max(layout.shape.end, *map(_reach, headers[:1]), *map(_reach, islice(usual, 500)), 0)
        titles = [[cells[at] for cells in headers if at < len(cells) and cells[at]] for at in range(width)]
        self.shape = layout.shape
        self._description = description
        self._header_lines = [line for line, _ in layout.headers]
        self._above = [line for line, _ in head[: layout.start] if line not in self._header_lines]
        self._skipped = source.skip_lines
        self._body = Body(layout, width, self.delimiter, source.pad)
        self._head = self._body.add(head[layout.start :])
        if not self.has_more():
            self._head += self._body.finish()
        super().__init__([next(iter(names), "") for names in titles], self._head, source)
        preamble = (" ".join(filter(None, cells))[:200] for _, cells in head[: layout.start])
        self._declared = [found[1] for text in preamble if (found := _MISSING_MARK.match(text))]
        self.gaps = Gaps([*source.missing_values, *self._declared])
        for at, names in enumerate(titles):
            self.aliases[at] = [*names[1:], " ".join(names), " ".join(names[::-1])] if names[1:] else []
        used = [at for at in range(width) if at in layout.shape.numeric or self.is_named[at]]
        if len(used) <= 2 and not (layout.is_certain and headers):
            for at, name in zip(used, "xy"):
                self.aliases[at].append(name)
                self.names[at] = self.names[at] if self.is_named[at] else name

    def has_more(self) -> bool:
        return False

    def more(self, wanted: Wanted) -> Iterator[list[Row] | Block]:
        """What follows the head: rows, or a block known to be nothing but data."""
        return iter(())

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        positions = wanted.all
        yield block_of(self._head, positions)
        if self.has_more():
            for part in self.more(wanted):
                if isinstance(part, Block):
                    yield block_of(self._body.release(), positions)
                    self._body.passed_through(part.lines[-1])
                    yield part
                else:
                    yield block_of(self._body.add(part), positions)
            yield block_of(self._body.finish(), positions)

    def remarks(self) -> list[str]:
        noun, footer = self.noun, self._body.footer
        header = f"names on {noun} {self._header_lines[0]:,}" if self._header_lines else "no header"
        passed = []
        if self._above or self._header_lines[1:]:
            passed.append(f"{counted(len(self._above + self._header_lines[1:]), noun)} above the data")
        if inside := self._body.passed_over:
            passed.append(f"{noun}{'s' * (len(inside) > 1)} {listing(inside, most=5)}")
        if self._skipped:
            passed.append(f"the skipped {noun}s")
        if footer:
            opening = quoted(" ".join(filter(None, footer[0][1])))
            passed.append(
                f"a footer of {counted(len(footer), noun)} from {noun} {footer[0][0]:,} ({opening})"
            )
        remarks = [f"{self._description}, {header}", *[f"passed over {listing(passed)}"] * bool(passed)]
        return remarks + [f"the file says that {mark} means missing" for mark in self._declared]


def block_of(rows: list[Row], positions: Collection[int]) -> Block:
    lines: Sequence[int] = [line for line, _ in rows]
    if rows and lines[-1] - lines[0] == len(rows) - 1:
        lines = range(lines[0], lines[-1] + 1)
    return Block(lines, {at: [cells[at] for _, cells in rows] for at in positions})


def _reach(cells: list[str]) -> int:
    return next((at for at in range(len(cells), 0, -1) if cells[at - 1]), 0)
