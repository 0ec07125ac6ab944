"""The `where` option: a formula over the columns, in which quoted text is a label or a date."""

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.data.units import converted
from fitkit.data.values import Moments
from fitkit.errors import FitError, suggest
from fitkit.formula import parse
from fitkit.options import OptionError
from fitkit.readers.cells import Gaps, label_of
from fitkit.readers.date_cells import ClockReader, DateReader, is_date, is_written_as
from fitkit.readers.matching import stated
from fitkit.readers.number_cells import NumberReader
from fitkit.readers.options import Source
from fitkit.readers.reading import Labels, Reading, as_numbers

# Labels become multiples of this, so that none can equal a number or a date.
_LABEL_SCALE = 2.0**900


class Where:
    def __init__(self, text: str, reading: Reading, place: tuple[str, ...] = ("where",)) -> None:
        self._text, self._reading, self._place = text, reading, place
        self._literals: list[str] = []
        try:
            names = parse(text, self._note_literal).names
        except FitError as failure:
            raise self._wrong(failure) from None
        self._keys = {}
        for name in names:
            try:
                position = reading.finder.named(name, place)
            except OptionError as failure:
                raise self._wrong(f"{failure} A label goes in quotes.") from None
            kind = reading.table.kind(position)
            kind = "numbers" if kind == "empty" and not self._literals else kind
            if any(map(is_date, self._literals)) and reading.table.date_format(position):
                kind = "dates"
            self._keys[name] = reading.want(position, kind)
        if not names:
            raise self._wrong("The condition names no column.")

    def _wrong(self, reason: object) -> OptionError:
        return OptionError(f"{'.'.join(self._place)}: {reason}", self._place)

    def _note_literal(self, text: str) -> float:
        self._literals.append(text.strip())
        return 0.0

    def rows(self) -> Mask:
        """Once the table has been read. A comparison with a missing number does not hold."""
        reading = self._reading
        parsed = {name: reading.parsed[key] for name, key in self._keys.items()}
        for name, column in parsed.items():
            for row, reason in column.unreadable.items():
                raise reading.unreadable(self._keys[name][0], row, reason, len(column.unreadable) - 1)
            if isinstance(column.values, Labels | Moments) and not self._literals and len(parsed) == 1:
                held = "text" if isinstance(column.values, Labels) else "dates"
                raise self._wrong(f"{name!r} holds {held}, so compare it with a value in quotes.")
        labels = {
            name for one in parsed.values() if isinstance(one.values, Labels) for name in one.values.names
        }
        self._codes = {label: (index + 1) * _LABEL_SCALE for index, label in enumerate(sorted(labels))}
        values = {name: self._numbers(column.values) for name, column in parsed.items()}
        with np.errstate(all="ignore"):
            result = parse(self._text, self._literal).evaluate(values)
        kept = np.broadcast_to((result != 0) & ~np.isnan(result), reading.table.row_count)
        if not kept.any():
            raise self._wrong(f"No row satisfies {self._text!r}.")
        return kept

    def _numbers(self, values: Array | Moments | Labels) -> Array:
        if isinstance(values, Labels):
            return np.array([self._codes[name] for name in values.names])[values.codes]
        return as_numbers(values)

    def _in_unit_of_columns(self, amount: float, unit: str, text: str) -> float:
        """A literal such as "500 mg" in the unit of the one kind of column that it can be compared with."""
        units = {stated(self._reading, key).unit for key in self._keys.values()}
        amounts = (converted(np.array(amount), unit, target) for target in units if target)
        found = {float(f"{one:.15g}") for one in amounts if one is not None}
        if len(found) != 1:
            raise self._wrong(f"{text!r} has no one column's unit to convert to. Write a plain number.")
        return found.pop()

    def _literal(self, text: str) -> float:
        text, kinds = label_of(text), {kind for _, kind in self._keys.values()}
        if text in self._codes:
            return self._codes[text]
        gaps, place, source = Gaps(), lambda _: ".".join(self._place), self._reading.source
        form = source.date_format if is_written_as(text, source.date_format) else None
        is_minutes = any("as m:s" in self._reading.parsed[key].note for key in self._keys.values())
        readers: dict[str, DateReader | ClockReader | NumberReader] = {
            "dates": DateReader([text], gaps, source.date_order, form, place),
            "times": ClockReader([], gaps, "m:s" if is_minutes else "h:m", place),
            "numbers": NumberReader([text], gaps, Source(), place, lambda: None, None),
        }
        for kind in filter(kinds.__contains__, readers):
            readers[kind].add([text])
            cell = readers[kind].finish()
            if not np.isnan(value := as_numbers(cell.values).item()):
                has_unit = kind == "numbers" and cell.unit
                return self._in_unit_of_columns(value, cell.unit, text) if has_unit else value
        hint = f" {suggest(text, self._codes)}" if self._codes else ""
        raise self._wrong(f"No row has the value {text!r}.{hint}")
