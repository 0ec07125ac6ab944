"""The `where` option: a formula over the columns, in which quoted text is a label or a date."""

import re
from contextlib import suppress

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.data.units import converted
from fitkit.data.values import Moments
from fitkit.errors import FitError, suggest
from fitkit.formula import parse
from fitkit.options import OptionError
from fitkit.readers.cells import CLOCK, NUMBER, Gaps, label_of, unit_of
from fitkit.readers.choosing import Finder
from fitkit.readers.date_cells import ClockReader, DateReader, is_date
from fitkit.readers.matching import stated
from fitkit.readers.reading import Labels, Reading

_PLACE = ("where",)
# Labels become multiples of this, so that none can equal a number or a date.
_LABEL_SCALE = 2.0**900


class Where:
    def __init__(self, text: str, finder: Finder, reading: Reading, date_order: str | None) -> None:
        self._text, self._reading, self._date_order = text, reading, date_order
        self._literals: list[str] = []
        try:
            names = parse(text, self._note_literal).names
        except FitError as failure:
            raise OptionError(f"where: {failure}", _PLACE) from None
        self._keys = {}
        for name in names:
            try:
                position = finder.named(name, _PLACE)
            except OptionError as failure:
                raise OptionError(f"where: {failure} A label goes in quotes.", _PLACE) from None
            kind = finder.table.kind(position)
            self._keys[name] = reading.want(
                position, "numbers" if kind == "empty" and not self._literals else kind
            )
        if not names:
            raise OptionError("where: The condition names no column.", _PLACE)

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
                raise OptionError(
                    f"where: {name!r} holds {held}, so compare it with a value in quotes.", _PLACE
                )
        labels = {
            name for one in parsed.values() if isinstance(one.values, Labels) for name in one.values.names
        }
        self._codes = {label: (index + 1) * _LABEL_SCALE for index, label in enumerate(sorted(labels))}
        values = {name: self._numbers(column.values) for name, column in parsed.items()}
        with np.errstate(all="ignore"):
            result = np.broadcast_to(
                parse(self._text, self._literal).evaluate(values), reading.table.row_count
            )
        kept = (result != 0) & ~np.isnan(result)
        if not kept.any():
            raise OptionError(f"where: No row satisfies {self._text!r}.", _PLACE)
        return np.asarray(kept)

    def _numbers(self, values: Array | Moments | Labels) -> Array:
        if isinstance(values, Labels):
            return np.array([self._codes[name] for name in values.names])[values.codes]
        if isinstance(values, Moments):
            return np.asarray((values.dates - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
        return values

    def _in_unit_of_columns(self, amount: float, unit: str, text: str) -> float:
        """A literal such as "500 mg" in the unit of the one kind of column that it can be compared with."""
        units = {stated(self._reading, key).unit for key in self._keys.values()} if unit else set()
        amounts = (converted(np.array(amount), unit, target) for target in units if target)
        found = {float(f"{one:.15g}") for one in amounts if one is not None}
        if unit and len(found) != 1:
            raise OptionError(
                f"where: {text!r} has no one column's unit to convert to. Write a plain number.", _PLACE
            )
        return found.pop() if unit else amount

    def _literal(self, text: str) -> float:
        text, kinds = label_of(text), {kind for _, kind in self._keys.values()}
        if text in self._codes:
            return self._codes[text]
        if "dates" in kinds and is_date(text):
            dates = DateReader(Gaps(), self._date_order, lambda _: "where")
            dates.add([text])
            return float(self._numbers(dates.finish().values)[0])
        if "times" in kinds and CLOCK.fullmatch(text):
            is_minutes = any("as m:s" in self._reading.parsed[key].note for key in self._keys.values())
            times = ClockReader([], Gaps(), "m:s" if is_minutes else "h:m", lambda _: "where")
            times.add([text])
            return float(times.finish().values[0])
        if "numbers" in kinds:
            number = NUMBER.fullmatch(text)
            if number and re.fullmatch(r"[\d.]+", number["digits"]) and not number["open"]:
                amount = None
                with suppress(ValueError):
                    amount = float(f"{number['sign']}{number['digits']}e{number['exponent'] or 0}")
                if amount is not None:
                    return self._in_unit_of_columns(amount, unit_of(number), text)
            if text.casefold() in ("true", "false"):
                return float(text.casefold() == "true")
        hint = f" {suggest(text, self._codes)}" if self._codes else ""
        raise OptionError(f"where: No row has the value {text!r}.{hint}", _PLACE)
