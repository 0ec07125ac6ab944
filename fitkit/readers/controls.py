"""The `normalize` option: y as a percentage of the control rows of its plate or group."""

from itertools import product

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.data.units import without_unit
from fitkit.errors import counted, listing
from fitkit.options import OptionError
from fitkit.readers.choosing import Variable
from fitkit.readers.curves import groups_of
from fitkit.readers.options import Normalize
from fitkit.readers.reading import Columns, ParsedColumn, Reading, as_numbers, numbers_of
from fitkit.readers.where import Where

_SCALABLE = ("y", "sigma", "weights", "sigma_x")


def as_percent(name: str) -> str:
    return f"{without_unit(name)} (% of control)"


def _wrong(reason: str) -> OptionError:
    return OptionError(f"normalize: {reason}", ("normalize",))


class Controls:
    """Make it before the table is read, and `find` the controls after."""

    def __init__(self, asked: Normalize, by: list[Variable], reading: Reading) -> None:
        self._asked, self._reading, self._by = asked, reading, by
        within = None if asked.within == [] else asked.within
        self._within = by if asked.within is None else reading.finder.groups(within, "normalize")
        for choice in self._within:
            reading.want(choice.position, "text")
        conditions = {"control": asked.control, "blank": asked.blank}
        self._conditions = {
            role: Where(text, reading, ("normalize", role))
            for role, text in conditions.items()
            if text is not None
        }

    def find(self, x: list[ParsedColumn], rows: Indices | None) -> Indices:
        """Among the rows that `where` keeps. Gives those that are left to fit."""
        count = self._reading.table.row_count
        rows = np.arange(count) if rows is None else rows
        self._marks = {role: condition.rows() for role, condition in self._conditions.items()}
        is_control, is_blank = self._marks["control"], self._marks.get("blank", np.zeros(count, dtype=bool))
        # A blank is often at the controls' dose of 0, and is then no control.
        is_control = self._marks["control"] = is_control & ~is_blank
        has_x = ~np.any([np.isnan(as_numbers(one.values)) for one in x], axis=0)
        is_fitted: Mask = ~is_blank & (has_x | ~is_control)
        for _, members in groups_of(self._reading, self._by, rows):
            is_fitted[members] &= not (is_control | is_blank)[members].all()
        plates = groups_of(self._reading, self._within, rows)
        self._plates = [(label, np.asarray(members)) for label, members in plates if is_fitted[members].any()]
        if not self._plates:
            raise _wrong("Every row is a control or a blank, so nothing is left to fit.")
        return rows[is_fitted[rows]]

    def apply(self, columns: Columns) -> None:
        """Scale one curve's columns. Replicate columns of y pool their controls."""
        ys = columns["y"]
        if other := next((role for role in columns if role not in _SCALABLE), None):
            raise _wrong(f"A percentage of controls cannot have `{other}`.")
        if any(y.imaginary is not None for y in ys) or self._reading.source.covariance is not None:
            raise _wrong("It cannot scale a complex y, nor a `covariance`.")
        used = np.concatenate([members for _, members in self._plates])
        for y, marked in product(ys, self._marks.values()):
            self._reading.refuse_unreadable(y, used[marked[used]])
        self._reading.refuse_codes(ys, used)
        values = np.column_stack(list(map(numbers_of, ys)))
        zero, scale = np.zeros(len(values)), np.ones(len(values))
        for label, members in self._plates:
            place = f" in {label!r}" if label else ""
            means = {role: self._mean(values, members, role, place) for role in self._marks}
            zero[members] = low = means.get("blank", 0.0)
            if means["control"] == low:
                same = "the same as the blanks'" if "blank" in means else "0"
                raise _wrong(f"The controls' mean{place} is {same}, so nothing can be a percentage of it.")
            scale[members] = 100 / (means["control"] - low)
        for y in ys:
            y.values = (numbers_of(y) - zero) * scale
        for sigma in columns.get("sigma", []):
            sigma.values = numbers_of(sigma) * np.abs(scale)
        for weights in columns.get("weights", []):
            weights.values = numbers_of(weights) / scale**2

    def _mean(self, values: Array, members: Indices, role: str, place: str) -> float:
        found = values[members[self._marks[role][members]]]
        if not (found := found[~np.isnan(found)]).size:
            advice = " To use those of a whole plate, name its column in `normalize.within`."
            is_by_curve = self._asked.within is None and bool(place)
            raise _wrong(f"No {role} row{place} has a value of y.{advice * is_by_curve}")
        if not np.isfinite(mean := float(found.mean())):
            raise _wrong(f"A {role} row{place} has an infinite y.")
        return mean

    @property
    def note(self) -> str:
        asked, names = self._asked, listing([repr(choice.name) for choice in self._within])
        zero = f", with the mean where {asked.blank} as 0" if asked.blank else ""
        within = f", within each {names} ({counted(len(self._plates), 'group')})" if names else ""
        return f"y is a percentage of the mean where {asked.control}{zero}{within}"
