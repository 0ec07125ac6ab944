"""Bringing columns of a table to one unit: sigma and replicates to y's, and new predictors to the fit's."""

import re
from dataclasses import dataclass

import numpy as np

from fitkit.arrays import Array
from fitkit.data.dates import TimeAxis
from fitkit.data.units import are_at_odds, converted, fraction_of_y, is_percent, step, unit_in_name
from fitkit.options import OptionError
from fitkit.readers.reading import Key, ParsedColumn, Reading, numbers_of

_SUFFIX = re.compile(
    r"[_ .]([pnuµμmckMG]?(?:[gmslLVAWKMJN]|Hz|Pa|mol|eV|bar)|min|hr?|sec|(?:second|minute|hour|day)s?)"
    r"(?:_(?:per_)?([uµμmd]?[lL]))?$"
)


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


def stated(reading: Reading, key: Key) -> Stated:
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


def _last_word(name: str) -> str:
    found = _SUFFIX.search(name[-40:])
    return "/".join(filter(None, found.groups())) if found else ""


def stated_for(reading: Reading, series: ParsedColumn) -> Stated:
    """An expression is taken as written, and has no unit."""
    if series.choice.formula or len(series.keys) != 1:
        return Stated(series.choice.unit, bool(series.choice.unit))
    return stated(reading, series.keys[0])


def _wrong_unit(name: str, unit: str, reason: str, option: str) -> OptionError:
    advice = f'Give `{option}` as an expression with the right factor, such as "`{name}` * 1".'
    return OptionError(f"{name!r} is in {unit}, {reason}. {advice}", (option,))


def _factor(own: Stated, wanted: Stated, name: str, option: str) -> float | None:
    """What converts a difference. None unless both labels are units; refused if these do not convert."""
    if not (own.label and wanted.label):
        return None
    factor = step(own.label, wanted.label)
    if factor is None and own.unit and wanted.unit:
        if (own.is_certain and wanted.is_certain) or are_at_odds(own.unit, wanted.unit):
            raise _wrong_unit(name, own.unit, f"which does not convert to {wanted.unit}", option)
    elif factor not in (None, 1) and (own.has_lost_case or wanted.has_lost_case):
        raise _wrong_unit(name, own.label, f"not {wanted.label}, and capitals hide the prefix", option)
    return factor


def _sigma_like_y(
    reading: Reading, sigma: ParsedColumn, y: ParsedColumn, notes: list[str], option: str = "sigma"
) -> None:
    own, wanted, name = stated_for(reading, sigma), stated_for(reading, y), sigma.name
    # A constant such as 5% beside a y in percent is as doubtful as a column named CV.
    fraction = fraction_of_y(own.unit, wanted.unit, name if sigma.keys else f"relative {name}")
    if y.choice.formula and own.label:
        inputs = [stated(reading, key).label for key in y.keys]
        if fraction or any(label and step(own.label, label) not in (None, 1) for label in inputs):
            raise _wrong_unit(name, own.label, f"but the expression {y.name!r} has no known unit", option)
    elif fraction:
        notes.append(f"{name!r} is taken as {own.unit} of {'y' if option == 'sigma' else 'x'}")
        sigma.values = numbers_of(sigma) * fraction * np.abs(numbers_of(y))
    elif not is_percent(own.unit) and (factor := _factor(own, wanted, name, option)) not in (None, 1):
        notes.append(f"{name!r} is converted from {own.label} to {wanted.label}")
        sigma.values = numbers_of(sigma) * (factor or 1)


def match_sigma_x(
    reading: Reading, sigma: ParsedColumn, x: ParsedColumn, axis: TimeAxis | None, notes: list[str]
) -> None:
    """Beside dates, it must say its unit: theirs is not the user's choice."""
    if axis is None:
        _sigma_like_y(reading, sigma, x, notes, "sigma_x")
        return
    factor = step(label, axis.unit) if (label := stated_for(reading, sigma).label) else None
    if factor is None and not reading.source.time_unit:
        raise OptionError(
            "x holds dates, so give `sigma_x` a unit, as in 2 h, or set `time_unit`.", ("sigma_x",)
        )
    sigma.values = numbers_of(sigma) * (factor or 1)


def match_units(
    reading: Reading, ys: list[ParsedColumn], sigmas: list[ParsedColumn], notes: list[str]
) -> str:
    """Put the replicates of one curve, and their sigmas, in the unit of the first, and give that unit."""
    for sigma, y in zip(sigmas, ys):
        _sigma_like_y(reading, sigma, y, notes)
    # One bare sigma for all the replicates is in the unit of their curve, not of each.
    if sigmas and not isinstance(reading.source.sigma, list) and not stated_for(reading, sigmas[0]).label:
        sigmas = []
    units = {at: one for at, y in enumerate(ys) if (one := stated_for(reading, y)).unit}
    target = next(iter(units.values()), Stated())
    others = {at: one for at, one in units.items() if one.unit != target.unit}
    doubtful = (one for one in others.values() if not (one.is_certain and target.is_certain))
    if any(step(one.unit, target.unit) is None for one in doubtful):
        return target.unit  # labels such as (A), (B), (C)
    for at, one in others.items():
        factor = _factor(one, target, ys[at].name, "y")
        values = converted(numbers_of(ys[at]), one.unit, target.unit)
        if values is None or factor is None:
            raise _wrong_unit(ys[at].name, one.unit, f"which does not convert to {target.unit}", "y")
        ys[at].values = values
        notes.append(f"{ys[at].name!r} is converted from {one.unit} to {target.unit}")
        if sigmas:
            sigmas[at].values = numbers_of(sigmas[at]) * factor
    return target.unit


def in_fitted_unit(values: Array, name: str, own: Stated, fitted: str, fitted_name: str) -> Array:
    """A column of new predictors. Bare numbers are taken to be in the fit's unit."""
    wanted = Stated(fitted, False, _last_word(fitted_name))
    if _factor(own, wanted, name, "x") and (same := converted(values, own.label, wanted.label)) is not None:
        return same
    if own.is_certain:
        reason = f"which does not convert to {fitted}" if fitted else "but the fit records no unit"
        raise _wrong_unit(name, own.unit, reason, "x")
    return values
