"""Reading the chosen columns of a table in one pass, and evaluating expressions on them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.data.cells import Parsed, label_of, quoted
from fitkit.data.choosing import Choice
from fitkit.data.date_cells import (
    ClockReader,
    DateReader,
    are_day_numbers,
    are_packed_dates,
    from_day_numbers,
)
from fitkit.data.kinds import is_value
from fitkit.data.number_cells import NumberReader
from fitkit.data.options import Source
from fitkit.data.table import Table, Wanted
from fitkit.data.values import Moments
from fitkit.errors import FitError, listing
from fitkit.options import OptionError


@dataclass(frozen=True)
class Labels:
    names: list[str]
    """In order of first appearance."""
    codes: Indices


class LabelReader:
    def __init__(self) -> None:
        self._codes: dict[str, int] = defaultdict(count().__next__)
        self._blocks: list[Indices] = []

    def add(self, cells: list[str]) -> None:
        self._blocks.append(np.fromiter(map(self._codes.__getitem__, cells), np.int64, len(cells)))

    def finish(self) -> Parsed[Labels]:
        names: dict[str, int] = defaultdict(count().__next__)
        merged = np.array([names[label_of(cell)] for cell in self._codes], dtype=np.int64)
        return Parsed(Labels(list(names), merged[np.concatenate(self._blocks)]))


@dataclass
class Series:
    """The values of one choice in every row of the table."""

    name: str
    values: Array | Moments
    flaws: list[tuple[int, dict[int, str]]] = field(default_factory=list)
    """Each column with unreadable cells, and those cells."""
    unreadable: Mask | None = None
    blank: Mask | None = None
    """For an expression: where an input is missing, as opposed to the result undefined."""


class Reading:
    """Ask for columns, `run`, then collect them."""

    def __init__(self, table: Table, source: Source) -> None:
        self.table, self._source = table, source
        self._readers: dict[tuple[int, str], Any] = {}
        self._wanted = Wanted()
        self.parsed: dict[tuple[int, str], Parsed[Any]] = {}

    def want(self, position: int, kind: str, clock: str | None = None) -> tuple[int, str]:
        table, source, key = self.table, self._source, (position, kind)
        if key in self._readers:
            return key
        sample, place = table.sample(position), table.placer(position)
        reader: Any
        if kind in ("numbers", "day numbers"):
            reader = NumberReader(
                sample, table.gaps, source.decimal, lambda: table.decimal_mark, table.delimiter, place
            )
        elif kind == "dates":
            reader = DateReader(table.gaps, source.date_order, place)
        else:
            reader = (
                ClockReader(sample, table.gaps, clock or source.clock, place)
                if kind == "times"
                else LabelReader()
            )
        if kind == "numbers" and reader.is_plain and position not in self._wanted.dates:
            self._wanted.numbers[position] = reader.mark
        elif kind == "dates" and position not in self._wanted.numbers:
            self._wanted.dates.add(position)
        else:
            self._wanted.cells.add(position)
        self._readers[key] = reader
        return key

    def want_choice(self, choice: Choice, option: str) -> list[tuple[int, str]]:
        """Only a predictor that is a column by itself may hold dates."""
        if choice.is_date_and_time and option == "x":
            day, time = choice.positions.values()
            return [self.want(day, "dates"), self.want(time, "times", clock="h:m")]
        keys = []
        for name, position in choice.positions.items():
            kind: str = self.table.kind(position)
            may_be_dates = option == "x" and choice.formula is None
            filled = (
                [cell for cell in self.table.sample(position) if cell not in self.table.gaps]
                if may_be_dates
                else []
            )
            if kind == "numbers" and are_packed_dates(name, filled):
                kind = "dates"
            if kind == "dates" and not may_be_dates:
                raise OptionError(
                    f"{name!r} holds dates, which can only be x, and not in an expression.", (option,)
                )
            if kind == "numbers" and are_day_numbers(name, filled):
                kind = "day numbers"
            if kind == "text" and self._source.y != "*":
                self._refuse_long_text(name, position, option)
            keys.append(self.want(position, "numbers" if kind in ("text", "empty") else kind))
        return keys

    def _refuse_long_text(self, name: str, position: int, option: str) -> None:
        """Say so now, rather than after noting millions of unreadable cells."""
        cells = self.table.sample(position)
        if len(cells) > 1000 and self._source.where is None and not any(map(is_value, set(cells))):
            raise OptionError(f"{name!r} holds text, such as {quoted(max(cells))}, not numbers.", (option,))

    def run(self) -> None:
        self.table.read([(position, reader) for (position, _), reader in self._readers.items()], self._wanted)
        self.parsed = {key: reader.finish() for key, reader in self._readers.items()}
        self.parsed |= {
            key: from_day_numbers(one) for key, one in self.parsed.items() if key[1] == "day numbers"
        }

    def series(self, choice: Choice, keys: list[tuple[int, str]]) -> Series:
        count, parts = self.table.row_count, [self.parsed[key] for key in keys]
        series = Series(choice.name, np.empty(0))
        if choice.constant is not None:
            series.values = np.full(count, choice.constant)
        elif choice.is_date_and_time:
            day, seconds = (part.values for part in parts)
            series.values = Moments(day.dates + np.rint(seconds * 1e6).astype("m8[us]"), day.utc)
        else:
            inputs = [part.values for part in parts]
            if choice.formula is None:
                series.values = inputs[0]
            else:
                with np.errstate(all="ignore"):
                    result = choice.formula.evaluate(dict(zip(choice.positions, inputs)))
                series.values = np.array(np.broadcast_to(result, count), dtype=np.float64)
                series.blank = np.any([np.zeros(count, dtype=bool), *map(np.isnan, inputs)], axis=0)
                series.values[series.blank] = np.nan
        series.flaws = [(key[0], part.unreadable) for key, part in zip(keys, parts) if part.unreadable]
        for _, cells in series.flaws:
            series.unreadable = (
                np.zeros(count, dtype=bool) if series.unreadable is None else series.unreadable
            )
            series.unreadable[list(cells)] = True
        return series

    def refuse_unreadable(self, series: Series, rows: Indices | None) -> None:
        if series.unreadable is None:
            return
        flawed = np.flatnonzero(series.unreadable) if rows is None else rows[series.unreadable[rows]]
        if len(flawed):
            row = int(flawed[0])
            position, cells = next(flaw for flaw in series.flaws if row in flaw[1])
            raise self.unreadable(position, row, cells[row], len(flawed) - 1)

    def unreadable(self, position: int, row: int, reason: str, others: int) -> FitError:
        table, line = self.table, self.table.line_of(row)
        more = f" ({others:,} more of its cells cannot be read either)" if others else ""
        fixes = ["correct it"]
        if cell := re.match(r"""'[^']*'|"[^"]*\"""", reason):
            fixes.append(f"count it as missing with `missing_values: {cell[0]}` and `missing: drop`")
        if self._source.columns is None and table.remarks():
            fixes.append(f"pass over the {table.noun} with `skip_lines: {line}`")
        advice = ", or ".join(fixes)
        return FitError(f"{table.place(line, position)}: {reason}{more}. {advice[0].upper()}{advice[1:]}.")

    def notes(self) -> list[str]:
        """What is worth saying about how the columns were read."""
        columns: dict[str, list[str]] = defaultdict(list)
        for (position, _), parsed in self.parsed.items():
            if parsed.note:
                columns[parsed.note].append(repr(self.table.names[position]))
        return [
            f"{'each of ' * (len(names) > 1)}{listing(names, most=3)} {note}"
            for note, names in columns.items()
        ]
