"""How dates become the numbers that a model sees, and back; and what a series of them leaves unsaid."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fitkit.arrays import Array
from fitkit.errors import FitError

Dates = NDArray[np.datetime64]
TimeUnit = Literal["second", "minute", "hour", "day", "year"]

SECONDS: dict[TimeUnit, int] = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "year": 31557600}
_LONGEST_SPAN: dict[TimeUnit, int] = {"second": 600, "minute": 360, "hour": 96, "day": 1827}
_NUMPY_UNIT = {"second": "s", "minute": "m", "hour": "h", "day": "D", "year": "D"}
_ONE_SECOND = np.timedelta64(1, "s")
_FURTHEST_MICROSECONDS = 2.0**62
_YEARS_NEARBY = 200
_MIDDLE_YEARS_FROM = 1945
"""The middle of a series with two-digit years is taken to lie in the century from this year."""


@dataclass(frozen=True, slots=True)
class TimeAxis:
    """A date is the number of `unit`s since `origin`. A year is 365.25 days."""

    origin: str
    """An ISO date, or date and time."""
    unit: TimeUnit
    utc: bool = False
    """Whether the dates carried time zones, and so were converted to UTC."""

    @classmethod
    def spanning(cls, dates: Dates, utc: bool = False, unit: TimeUnit | None = None) -> "TimeAxis":
        """The axis that starts with the earliest of `dates`, in a unit that suits their span."""
        known = dates[~np.isnat(dates)]
        if not len(known):
            return cls("1970-01-01", unit or "day", utc)
        first = known.min()
        span = (known.max().astype("M8[s]") - first.astype("M8[s]")) / _ONE_SECOND
        if unit is None and (known == known.astype("M8[D]")).all():
            span = max(span, 5 * SECONDS["day"])
        unit = unit or next((u for u, most in _LONGEST_SPAN.items() if span <= most * SECONDS[u]), "year")
        origin = first.astype(f"M8[{_NUMPY_UNIT[unit]}]")
        return cls(str(origin.astype("M8[m]") if unit == "hour" else origin), unit, utc)

    @property
    def seconds(self) -> float:
        """In one unit."""
        return SECONDS[self.unit]

    @property
    def description(self) -> str:
        """Such as 'days since 2024-03-01'."""
        return f"{self.unit}s since {self.origin.replace('T', ' ')}{' UTC' if self.utc else ''}"

    def refuse_other_zoning(self, name: str, has_zone: bool) -> None:
        if has_zone and not self.utc:
            raise FitError(f"{name!r} had no time zone when this fit was made. Give its dates without one.")
        if self.utc and not has_zone:
            raise FitError(
                f"{name!r} had time zones when this fit was made, so a date without one is ambiguous. "
                "Add the zone, as in 2024-03-01T12:00+01:00 or 2024-03-01T11:00Z."
            )

    def refuse_year(self, number: float, last: float, option: str) -> None:
        """A number that an option places on this axis, whose data end at `last`, may be meant as a year."""
        if number > last and abs(number - int(self.origin[:4])) < _YEARS_NEARBY:
            raise FitError(
                f"{option} has {number:g}, which looks like a year, but x holds dates, counted in "
                f"{self.description} (up to {last:.6g}). Give it in those units."
            )

    def to_numbers(self, dates: ArrayLike) -> Array:
        """NaT becomes NaN."""
        given = np.asarray(dates, dtype="datetime64")
        # Whole seconds and their fractions go separately: 300 years of nanoseconds overflow.
        whole = given.astype("M8[s]")
        seconds = (whole - np.datetime64(self.origin, "s")) / _ONE_SECOND + (given - whole) / _ONE_SECOND
        return np.asarray(seconds / SECONDS[self.unit], dtype=np.float64)

    def to_dates(self, numbers: ArrayLike) -> Dates:
        """To the microsecond. NaN, and a number beyond any calendar, become NaT."""
        scale = SECONDS[self.unit] * 1e6
        given = np.asarray(numbers, dtype=np.float64)
        known = np.abs(given) < _FURTHEST_MICROSECONDS / scale
        elapsed = np.rint(np.where(known, given, 0) * scale).astype(np.int64).astype("m8[us]")
        return np.where(known, np.datetime64(self.origin, "us") + elapsed, np.datetime64("NaT", "us"))

    def text(self, number: float) -> str:
        """An ISO date, to the second (the microsecond on an axis of seconds), less any trailing zeros."""
        moment = self.to_dates(number)[()]
        if np.isnat(moment):
            return "NaT"
        if self.unit != "second":
            moment = (moment + np.timedelta64(500, "ms")).astype("M8[s]")
        shown = str(np.datetime_as_string(moment, unit="auto"))
        if "T" not in shown and not self.utc and self.unit in ("day", "year"):
            return shown
        return (shown if len(shown) > 19 else str(moment.astype("M8[s]"))) + ("Z" if self.utc else "")


def is_in_sequence(dates: Dates) -> bool:
    steps = np.diff(dates[~np.isnat(dates)].view(np.int64))
    return bool((steps >= 0).all() or (steps <= 0).all())


def find_century(dates: Dates, short_years: list[int]) -> bool:
    """Move the dates in `short_years`, which had two digits, into the shortest run that holds them all.

    False if the years spread so widely that another run is as likely.
    """
    endings = np.unique([year % 100 for year in short_years])
    gaps = np.diff(endings, prepend=endings[-1] - 100)
    half_span = (100 - gaps.max()) // 2
    middle = _MIDDLE_YEARS_FROM + (endings[gaps.argmax()] + half_span - _MIDDLE_YEARS_FROM) % 100
    first, years = middle - half_span, dates.astype("M8[Y]").astype(np.int64) + 1970
    shift = np.where(np.isin(years, short_years), first + (years - first) % 100 - years, 0)
    months = dates.astype("M8[M]")
    dates[:] = months + 12 * shift + (dates - months)
    return len(gaps) == 1 or gaps.max() > 2 * np.sort(gaps)[-2] or is_in_sequence(dates)


def first_turn(seconds: Array, is_minutes: bool = False) -> tuple[int, str] | None:
    """Where times in sequence go round the clock's face and begin again, and what they pass there."""
    rows = np.flatnonzero(np.isfinite(seconds))
    hours = seconds[rows] / 3600
    steps = np.diff(hours)
    steps *= -1 if (steps < 0).sum() > (steps > 0).sum() + 1 else 1
    back = np.flatnonzero(steps < 0)
    if not len(back):
        return None
    faces = [(1, "the hour")] if is_minutes else [(12, "12 o'clock with no AM or PM"), (24, "midnight")]
    for period, what in faces:
        is_on_face = ((hours % 24 >= 1) & (hours % 24 < 13)).all() if period == 12 else hours.max() < period
        is_replicate = period != 24 and (hours[back + 1] == hours[0]).all()
        onward = steps[back] + period
        is_next = (onward > 0) & (onward < max(period / 2, 1.5 * steps.max()))
        if is_on_face and is_next.all() and not is_replicate:
            return int(rows[back[0] + 1]), what
    return None
