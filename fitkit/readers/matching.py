"""Bringing columns of a table to one unit: sigma and replicates to y's, and new predictors to the fit's."""

import re
from dataclasses import dataclass, replace

import numpy as np

from fitkit.arrays import Array
from fitkit.data.units import are_at_odds, converted, fraction_of_y, is_percent, step, unit_in_name
from fitkit.options import OptionError
from fitkit.readers.choosing import Variable
from fitkit.readers.curves import numbers_of
from fitkit.readers.reading import Reading, Series

_SUFFIX = re.compile(
    r"[_ .]([pnuµμmckMG]?(?:[gmslLVAWKMJN]|Hz|Pa|mol|eV|bar)|min|hr?|sec|(?:second|minute|hour|day)s?)"
    r"(?:_(?:per_)?([uµμmd]?[lL]))?$"
)
Request = tuple[Variable, list[tuple[int, str]]]
"""A choice, and the keys under which its columns were read."""


@dataclass(frozen=True)
class Stated:
    """What a table says of a column's unit."""

    unit: str = ""
    is_certain: bool = False
    """It is in the cells. A header's brackets may hold something else."""
    last_word: str = ""
    """As in 'mass_g': a unit only if another column's converts to it."""

    has_lost_case: bool = False
    """As in 'SD (MG)': the header is in capitals, so its M may be milli or mega."""

    @property
    def label(self) -> str:
        return self.unit or self.last_word


def stated(reading: Reading, key: tuple[int, str]) -> Stated:
    if unit := reading.parsed[key].unit:
        return Stated(unit, True)
    name, aliases = reading.table.names[key[0]], reading.table.aliases[key[0]]
    if key[1] != "numbers":
        return Stated()
    # The header's next row is its first alias.
    unit = unit_in_name(name) or next((re.sub(r"^[(\[](.*)[)\]]$", r"\1", row) for row in aliases[:1]), "")
    if is_percent(name) and not is_percent(unit):
        return Stated("%")
    label = unit or _last_word(name)
    has_lost_case = (name.isupper() or name.istitle()) and bool(re.search(r"\b[MP][A-Za-z]", label))
    return Stated(unit, False, _last_word(name), has_lost_case)


def _refuse_lost_case(one: Stated, other: Stated, name: str, advice: str, option: str) -> None:
    if one.label != other.label and (doubtful := [unit.label for unit in (one, other) if unit.has_lost_case]):
        message = (
            f"{name!r} is in {one.label}, not {other.label}, and in capitals {doubtful[0]} is ambiguous."
        )
        raise OptionError(f"{message} {advice}", (option,))


def _last_word(name: str) -> str:
    found = _SUFFIX.search(name[-40:])
    return "/".join(filter(None, found.groups())) if found else ""


def stated_for(reading: Reading, request: Request) -> Stated:
    """An expression is taken as written, and has no unit."""
    choice, keys = request
    if choice.formula or len(keys) != 1:
        return Stated(choice.unit, bool(choice.unit))
    return stated(reading, keys[0])


def _conflict(one: Stated, other: Stated) -> bool:
    """Given that they do not convert."""
    if not (one.unit and other.unit):
        return False
    return (one.is_certain and other.is_certain) or are_at_odds(one.unit, other.unit)


def _escape(choice: Variable) -> str:
    return f'"`{choice.name}` * 1"' if choice.positions else str(choice.constant)


def sigma_like_y(reading: Reading, sigma: Request, y: Request, notes: list[str]) -> Series:
    """A sigma in the unit of its y."""
    series, name = reading.series(*sigma), sigma[0].name
    own, wanted = stated_for(reading, sigma), stated_for(reading, y)
    if not own.label:
        return series
    advice = f"Give `sigma` as an expression with the right factor, such as {_escape(sigma[0])}."
    # A constant such as 5% beside a y in percent is as doubtful as a column named CV.
    fraction = fraction_of_y(own.unit, wanted.unit, name if sigma[0].positions else f"relative {name}")
    if y[0].formula:
        inputs = [stated(reading, key).label for key in y[1]]
        if fraction or any(label and step(own.label, label) not in (None, 1) for label in inputs):
            message = f"{name!r} is in {own.label}, but the expression {y[0].name!r} has no known unit."
            raise OptionError(f"{message} {advice}", ("sigma",))
        return series
    if fraction:
        notes.append(f"{name!r} is taken as {own.unit} of y")
        sizes = np.abs(numbers_of(reading.series(*y)))
        return replace(series, values=numbers_of(series) * fraction * sizes)
    if not wanted.label or (is_percent(own.unit) and is_percent(wanted.unit)):
        return series
    factor = step(own.label, wanted.label)
    if factor is None and _conflict(own, wanted):
        message = f"{name!r} is in {own.unit}, which does not convert to the {wanted.unit} of {y[0].name!r}."
        raise OptionError(f"{message} {advice}", ("sigma",))
    if factor in (None, 1):
        return series
    _refuse_lost_case(own, wanted, name, advice, "sigma")
    notes.append(f"{name!r} is converted from {own.label} to {wanted.label}")
    return replace(series, values=numbers_of(series) * factor)


def match_replicates(
    reading: Reading, requests: list[Request], ys: list[Series], sigmas: list[Series], notes: list[str]
) -> None:
    """Put the replicates of one curve, and their sigmas, in the unit of the first."""
    units = [stated_for(reading, request) for request in requests]
    if len({one.unit for one in units} - {""}) < 2:
        return
    target = next(one for one in units if one.unit)
    factors = [step(one.unit or target.unit, target.unit) for one in units]
    for (choice, _), one, factor in zip(requests, units, factors):
        if factor is None and one.is_certain and target.is_certain:
            raise OptionError(
                f"The replicate {choice.name!r} is in {one.unit}, which does not convert to {target.unit}. "
                f"Give it as an expression, which is taken as written: {_escape(choice)}.",
                ("y",),
            )
    if None in factors:  # labels such as (A), (B), (C)
        return
    for at, (one, factor) in enumerate(zip(units, factors)):
        if one.unit not in ("", target.unit):
            advice = "Give the replicates as expressions, which are taken as written."
            _refuse_lost_case(one, target, ys[at].name, advice, "y")
            values = converted(numbers_of(ys[at]), one.unit, target.unit)
            assert values is not None and factor is not None
            ys[at].values = values
            notes.append(f"{ys[at].name!r} is converted from {one.unit} to {target.unit}")
            if sigmas:
                sigmas[at].values = numbers_of(sigmas[at]) * factor


def in_fitted_unit(values: Array, name: str, own: Stated, fitted: str, fitted_name: str) -> Array:
    """A column of new predictors. Bare numbers are taken to be in the fit's unit."""
    wanted = Stated(fitted, False, _last_word(fitted_name))
    advice = f"Give `x` as an expression with the right factor, such as -x '`{name}` * 1'."
    if own.label and wanted.label and (result := converted(values, own.label, wanted.label)) is not None:
        _refuse_lost_case(own, wanted, name, advice, "x")
        return result
    if own.is_certain or _conflict(own, wanted):
        reason = f"which does not convert to {fitted}" if fitted else "but the fit records no unit"
        raise OptionError(f"Column {name!r} is in {own.unit}, {reason}. {advice}", ("x",))
    return values
