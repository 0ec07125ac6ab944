"""A column of cells as dates, or as times with no date."""

import re
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.data.values import Moments
from fitkit.errors import FitError
from fitkit.options import OptionError
from fitkit.readers.cells import CLOCK, Gaps, Locator, Parsed, plain, quoted
from fitkit.readers.number_cells import CellReader

_FLAGS = re.ASCII | re.IGNORECASE
_MONTHS = (
    "january february march april may june july august september october november december",
    "januar februar märz april mai juni juli august september oktober november dezember",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
)
_MONTH_NUMBERS = {
    name[:cut]: number
    for names in _MONTHS
    for number, name in enumerate(names.split(), 1)
    for cut in (3, 4, 9)
} | {"mrz": 3, "jui": 0}
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", _FLAGS)
_TIME = re.compile(
    r"(?:T|_|,? +(?:at )?)(\d{1,2})(?::|(?<=T\d\d))([0-5]\d)"
    r"(?::?([0-5]\d)(?:(?:[.,]|:(?=\d{3}))(\d{1,12}))?)?"
    r"(?: ?([AP])\.?M\.?)?"
    r"(?: ?(Z|(?:UTC|GMT)(?![-+]))| ?(?:UTC|GMT)?([-+])(\d\d?):?([0-5]\d)?)?(?= |$)",
    _FLAGS,
)
_NAME, _DAY = r"(?P<m>[a-zäéû]{3,9})\.?", r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH_AND_TWO_DIGITS = rf"{_NAME}[- ](?P<y>\d\d)"
_PACKED_TIME = re.compile(r"((?:19|20)\d{6})([01]\d|2[0-3])([0-5]\d)?([0-5]\d)?", re.ASCII)
_CHINESE_HALF = re.compile(r" ?([上下])午 ?([\d:]+)$")
_CLEAR_DATES = [
    re.compile(pattern, _FLAGS)
    for pattern in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        r"(?P<y>\d{4})年(?P<m>\d\d?)月(?:(?P<d>\d\d?)日)?",
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        rf"{_DAY}[-/ ]?{_NAME},?[-/ ]?(?P<y>\d{{4}}|\d\d)",
        rf"{_NAME}[-/ ]+(?:{_DAY},?[-/ ]+)?(?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}})[-/ ]{_NAME}(?:[-/ ]{_DAY})?",
        r"(?P<y>\d{4})(?:[-/M]|(?<=18..|19..|20..)\.)(?P<m>\d\d)",
        r"(?P<m>\d\d?)/(?P<y>1[789]\d\d|20\d\d)",
        r"(?P<m>\d\d)\.(?P<y>19\d\d|20\d\d)",
        _MONTH_AND_TWO_DIGITS,
        r"(?P<y>\d{4})[- ]?Q(?P<q>[1-4])",
        r"Q(?P<q>[1-4])[- ](?P<y>\d{4})",
        r"(?P<y>1[789]\d\d|20\d\d)(?P<m>\d\d)(?P<d>\d\d)?",
    )
]
_PACKED = re.compile(r"\d+|\d+\.\d+", re.ASCII)
_UNORDERED_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)", _FLAGS)
_POINTED = re.compile(r"^(\d\d?)\.(\d\d?)\.")
_ISO_SHAPE = re.compile(r"0000-00-00(?:[T ]00:00(?::00(?:\.0{1,6})?)?(Z|\+00:00)?)?")
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_DATE_NAME = re.compile(
    r"(?<![a-z])(date(time)?|datum|day|timestamp)(?![a-z])|month|monat|mois|日期|月", _FLAGS
)
_ONLY_DATE_NAME = re.compile(r"date(\W?time)?|datum|日期", re.IGNORECASE)
_DAY_NUMBER = re.compile(r"(\d{5})(?:[.,]\d+)?", re.ASCII)
_LIKELY_DAYS = range(32874, 51136)  # 1990 to 2039
_LONGEST_QUARTER = 92
_MIDDLE_YEARS_FROM = 1945
"""The middle of a series with two-digit years is taken to lie in the century from this year."""
_ORDERS = ("dmy", "mdy", "ymd")
_NAT = np.iinfo(np.int64).min
_DAY_LENGTH = 86_400_000_000
_EPOCH = date(1970, 1, 1).toordinal()


def _day_number(year: str, month: int, day: int) -> int:
    full_year = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900)
    try:
        return date(full_year, month, day).toordinal() - _EPOCH
    except ValueError:
        return _NAT


@lru_cache(maxsize=4096)
def _days(text: str) -> tuple[int, ...]:
    """Days since 1970 when `text` is read in each of _ORDERS; _NAT where that gives no date."""
    text = _WEEKDAY.sub("", text, count=1) + "0" * (text[4:] == ".1")  # A spreadsheet shortens 2020.10.
    for pattern in _CLEAR_DATES:
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            month = parts.get("m") or str(3 * int(parts["q"]) - 2)
            number = int(month) if month.isdigit() else _MONTH_NUMBERS.get(month.lower(), 0)
            return (_day_number(parts["y"], number, int(parts.get("d") or 1)),) * 3
    if match := _UNORDERED_DATE.fullmatch(text):
        first, _, second, third = match.groups()
        year_first = _day_number(first, int(second), int(third)) if len(first) == len(third) else _NAT
        one, other = int(first), int(second)
        return _day_number(third, other, one), _day_number(third, one, other), year_first
    return (_NAT,) * 3


def _hour(hour: int, half: str | None) -> int:
    return hour if not half else hour % 12 + 12 * (half in "pP")


def _split(cell: str) -> tuple[str, int, bool]:
    """The date's text, the microseconds since its midnight (in UTC if zoned), and whether it is zoned."""
    if packed := _PACKED_TIME.fullmatch(cell):
        cell = "{} {}:{}:{}".format(*packed.groups("00"))
    elif not cell.isascii():
        cell = _CHINESE_HALF.sub(lambda time: f" {time[2]} {'AM' if time[1] == '上' else 'PM'}", cell)
    time = _TIME.search(cell)
    if time is None:
        return cell, 0, False
    hour, minute, second, fraction, half, utc, sign, zone_hours, zone_minutes = time.groups()
    if int(hour) > (12 if half else 24):
        return cell, 0, False
    minutes = _hour(int(hour), half) * 60 + int(minute)
    if sign:
        minutes -= int(sign + "1") * (int(zone_hours) * 60 + int(zone_minutes or 0))
    elapsed = (minutes * 60 + int(second or 0)) * 1_000_000 + int((fraction or "")[:6].ljust(6, "0"))
    return cell[: time.start()] + cell[time.end() :], elapsed, bool(utc or sign)


def _is_readable(cell: str) -> bool:
    return max(_days(_split(cell)[0])) != _NAT


def is_date(cell: str) -> bool:
    return 6 <= len(cell) <= 60 and not _PACKED.fullmatch(cell) and _is_readable(cell)


def kind_of_numbers(name: str, cells: set[str]) -> str:
    """A predictor's numbers may be "dates" (20240131, 202401, 2024.01) or a spreadsheet's "day numbers"."""
    # Round numbers such as 200010, and decimals such as 10.2024, pass for months too easily.
    least = 1 if _DATE_NAME.search(name) else 5 if min(map(len, cells), default=0) >= 8 else 13
    if len(cells) >= least and all(_PACKED.fullmatch(cell) and _is_readable(cell) for cell in cells):
        return "dates"
    if not (cells and _ONLY_DATE_NAME.fullmatch(name)):
        return "numbers"
    if all(cell.isdigit() and 6 <= len(cell) <= 8 for cell in cells):
        raise OptionError(
            f"{name!r} seems to hold dates, such as {quoted(min(cells))}, in an unknown order. "
            f"Write them as 2024-01-31, or keep the numbers with `x: {name} * 1`.",
            ("x",),
        )
    days = map(_DAY_NUMBER.fullmatch, cells)
    return "day numbers" if all(day and int(day[1]) in _LIKELY_DAYS for day in days) else "numbers"


def from_day_numbers(parsed: Parsed[Array], day_zero: str) -> Parsed[Moments]:
    days = np.where(np.abs(parsed.values) < 1e7, parsed.values, np.nan)
    dates = np.datetime64(day_zero) + np.rint(days * 86_400_000).astype("m8[ms]")
    return Parsed(Moments(dates), parsed.unreadable, "has spreadsheet day numbers")


class DateReader:
    """Reads a block at a time, but settles the order of day and month only when it has seen them all."""

    def __init__(self, gaps: Gaps, order: str | None, place: Locator) -> None:
        self._gaps, self._order, self._place = gaps, order, place
        self._codes: dict[str, int] = {"": 0, "1970-01-01": 1}
        self._first_cells = ["", ""]
        self._blocks: list[tuple[Indices, Indices, Any]] = []

    def add(self, cells: Any) -> None:
        moments = cells if isinstance(cells, Moments) else _from_iso(cells)
        if moments is not None:
            gap = np.isnat(moments.dates)
            elapsed = np.where(gap, 0, moments.dates.astype("M8[us]").view(np.int64))
            self._blocks.append(((~gap).astype(np.int64), elapsed, np.full(len(gap), moments.utc)))
            return
        rows = []
        for cell in cells:
            text, time, zoned = ("", 0, False) if cell in self._gaps else _split(plain(cell[:100]))
            if text not in self._codes:
                self._codes[text] = len(self._codes)
                self._first_cells.append(cell)
            rows.append((self._codes[text], time, zoned))
        codes, times, zones = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        self._blocks.append((codes, times, zones.astype(bool)))

    def finish(self) -> Parsed[Moments]:
        codes, times, zones = (np.concatenate(parts) for parts in zip(*self._blocks))
        self._blocks.clear()
        # With points, the day comes first unless the user says otherwise.
        texts = [_POINTED.sub(r"\1/\2/", text) if self._order else text for text in self._codes]
        readings = np.array([_days(text) for text in texts])
        order = _ORDERS.index(self._order) if self._order else self._only_order(readings)
        if not self._order:
            self._refuse_false_months(readings[:, 0])
        days = self._in_their_century(readings[:, order], codes)
        known = days != _NAT
        stamps = np.where(known, np.where(known, days, 0) * _DAY_LENGTH + times, _NAT)
        varies = (readings != readings[:, :1]).any()
        read_as = f"the order {_ORDERS[order]} (the option is `date_order`)" if varies else "a known spelling"
        unreadable = {
            row: f"{quoted(self._first_cells[codes[row]])} is not a date in {read_as}"
            for row in np.flatnonzero(~known & (codes > 0)).tolist()
        }
        utc = bool(zones[known].any())
        if utc:
            unzoned = np.flatnonzero(known & ~zones).tolist()
            unreadable |= dict.fromkeys(unzoned, "this date has no time zone, though others do")
        note = f"has dates in the order {_ORDERS[order]}" if varies else ""
        spelling = {"date_order": _ORDERS[order]} if varies else {}
        return Parsed(Moments(stamps.view("M8[us]"), utc), unreadable, note, spelling=spelling)

    def _refuse_false_months(self, days: Indices) -> None:
        """Jan-23 and Jan-24 may be days, and 2010-11 and 2011-12 seasons, if as months they are far apart."""
        texts, steps = list(self._codes)[2:], np.diff(np.unique(days[2:][days[2:] != _NAT]))
        if not len(steps) or np.median(steps) <= _LONGEST_QUARTER:
            return
        if re.fullmatch(_MONTH_AND_TWO_DIGITS, texts[0], _FLAGS):
            advice = "If it ends with the day, add the year; if with the year, set `date_order: dmy`."
        elif all(re.fullmatch(r"\d{4}.\d\d", one) and int(one[5:]) == int(one[2:4]) + 1 for one in texts):
            advice = "If it is a season, write one year; if a month, set `date_order: ymd`."
        else:
            return
        cell = self._first_cells[2]
        raise OptionError(
            f"{self._place(cell)}: the date {quoted(cell)} is ambiguous. {advice}", ("date_order",)
        )

    def _in_their_century(self, days: Indices, codes: Indices) -> Indices:
        """Each row's day, with two-digit years made the shortest run that holds them all."""
        is_short = np.array([not re.search(r"\d{4}", text) for text in self._codes]) & (days != _NAT)
        if not is_short.any():
            return days[codes]
        dates = days[is_short].astype("M8[D]")
        years = dates.astype("M8[Y]").astype(np.int64) + 1970
        endings = np.unique(years % 100)
        gaps = np.diff(endings, prepend=endings[-1] - 100)
        half_span = (100 - gaps.max()) // 2
        middle = _MIDDLE_YEARS_FROM + (endings[gaps.argmax()] + half_span - _MIDDLE_YEARS_FROM) % 100
        first = middle - half_span
        months = dates.astype("M8[M]")
        moved = months + 12 * (first + (years - first) % 100 - years)
        days = days.copy()
        days[is_short] = (moved + (dates - months)).astype(np.int64)
        steps = np.diff(days[codes[is_short[codes]]])
        if len(gaps) > 1 and gaps.max() <= 2 * np.sort(gaps)[-2] and steps.min() < 0 < steps.max():
            cell = self._first_cells[int(is_short.argmax())]
            raise FitError(
                f"{self._place(cell)}: the century of {quoted(cell)} is ambiguous, as the years spread so "
                "widely. Write them with four digits."
            )
        return days[codes]

    def _only_order(self, readings: Indices) -> int:
        valid = (readings != _NAT).sum(axis=0)
        orders = np.flatnonzero(valid == valid.max()).tolist()
        steps = np.diff(readings[2:][(readings[2:, orders] != _NAT).all(axis=1)].astype(float), axis=0)
        in_sequence = (steps > 0).all(axis=0) | (steps < 0).all(axis=0)
        # 13/02/24 could begin with its year, but not if that scrambles rows that are otherwise in sequence.
        if 2 in orders and not in_sequence[2] and in_sequence[orders].any():
            orders.remove(2)
        differing = np.flatnonzero((readings[:, orders] != readings[:, orders[:1]]).any(axis=1))
        if len(differing):
            cell = self._first_cells[differing[0]]
            meanings = zip(orders, readings[differing[0], orders].astype("M8[D]"))
            choices = " or ".join(f"`date_order: {_ORDERS[order]}` for {day}" for order, day in meanings)
            message = f"{self._place(cell)}: the date {quoted(cell)} is ambiguous. Set {choices}."
            raise OptionError(message, ("date_order",))
        return int(orders[0])


def _from_iso(cells: list[str]) -> Moments | None:
    """NumPy's quick parser, when every cell is an ISO date and all or none are in UTC."""
    joined = "\n".join(cells)
    shapes = [_ISO_SHAPE.fullmatch(shape) for shape in set(joined.translate(_DIGITS_TO_ZERO).split("\n"))]
    if not all(shapes) or joined.count("\n") != len(cells) - 1:
        return None
    zones = {shape[1] for shape in shapes if shape}
    if len(zones) > 1 or joined.count("+") != joined.count("+00:00"):
        return None
    zone = zones.pop() or ""
    try:
        return Moments(np.array(joined.replace(zone, "").split("\n"), "M8[us]"), bool(zone))
    except ValueError:
        return None


class ClockReader(CellReader):
    """Times of day and durations, as seconds."""

    def __init__(self, sample: Sequence[str], gaps: Gaps, style: str | None, place: Locator) -> None:
        super().__init__(gaps)
        self._style = style or _clock_style(sample, place)

    def finish(self) -> Parsed[Array]:
        note = f"has times as {self._style}, counted in seconds"
        spelling = {} if self._style == "h:m:s" else {"clock": self._style}
        return Parsed(np.frombuffer(self._doubles, dtype=np.float64), self._unreadable, note, "s", spelling)

    def _number(self, cell: str) -> float:
        if (time := CLOCK.fullmatch(plain(cell))) is None:
            raise ValueError("is not a time")
        first, second = _hour(int(time["first"]), time["half"]), int(time["second"])
        has_hours = time["third"] or time["half"] or (self._style != "m:s" and not time["fraction"])
        whole = (first * 60 + second) * 60 + int(time["third"] or 0) if has_hours else first * 60 + second
        return float(f"{time['sign']}{whole + 86400 * int(time['days'] or 0)}.{time['fraction'] or 0}")


def clock_in_name(name: str) -> str | None:
    """The style that a header such as 'Time (mm:ss)' states."""
    found = re.search(r"(?<![a-z:])(?:(hh?|hr):m(?:m|in)?|m(?:m|in)?:s(?:s|ec)?)(?![a-z:])", name, _FLAGS)
    return None if found is None else "h:m" if found[1] else "m:s"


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


def _clock_style(sample: Sequence[str], place: Locator) -> str:
    times = {cell: time for cell in sample if (time := CLOCK.fullmatch(plain(cell)))}
    short = {cell: time for cell, time in times.items() if not time["third"] and not time["half"]}
    if not short:
        return "h:m:s"
    if any(time["fraction"] for time in short.values()):
        return "m:s"
    cell = next((cell for cell in short if cell.strip("0:")), next(iter(short)))
    raise OptionError(
        f'{place(cell)}: the time {quoted(cell)} is ambiguous. Set `clock: "h:m"` for hours and minutes '
        'or `clock: "m:s"` for minutes and seconds.',
        ("clock",),
    )
