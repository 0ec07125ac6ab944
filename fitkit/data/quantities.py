"""Arrays that carry a unit: those of pint and astropy, and durations."""

import sys
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.data.units import DIMENSIONLESS, Unit, converted, fraction_of_y, step, unit_text
from fitkit.errors import FitError

_LIBRARIES = ("pint", "astropy", "unyt")


def split_unit(given: Any, name: str) -> tuple[Any, Unit]:
    """The bare numbers, with any mask, and their unit. A list of quantities takes the unit of its first."""
    if not any(library in sys.modules for library in _LIBRARIES):
        return given, ""
    if hasattr(getattr(given, "dtype", None), "units"):  # pint-pandas
        given = getattr(given, "values", given).quantity
    elif type(given).__module__.startswith("xarray") and hasattr(getattr(given, "data", None), "units"):
        given = given.data
    kinds = {f"{kind.__module__.partition('.')[0]}.{kind.__name__}" for kind in type(given).__mro__}
    if any(kind.startswith("pint.") for kind in kinds) and hasattr(given, "magnitude"):
        return given.magnitude, given.units
    if "unyt.unyt_array" in kinds:
        return given.value, unit_text(given.units)
    if "astropy.TimeDelta" in kinds:
        return given.sec, "s"
    if kinds & {"astropy.Quantity", "astropy.BaseColumn"}:
        return given.value, "" if given.unit is None else given.unit
    if isinstance(given, list | tuple):
        return _split_each(given, name)
    if getattr(given, "dtype", None) is np.dtype(object) and given.ndim and not np.ma.is_masked(given):
        items, unit = _split_each(np.asarray(given).tolist(), name)
        return (items, unit) if unit_text(unit) else (given, "")
    return given, ""


def _split_each(items: Any, name: str) -> tuple[Any, Unit]:
    if set(map(type, items)) <= {float, int, str, type(None), np.float64, np.int64}:
        return items, ""
    parts = [split_unit(item, name) for item in items]
    first = next((unit for _, unit in parts if not isinstance(unit, str) or unit), None)
    if first is None:
        return items, ""
    same = []
    for bare, unit in parts:
        is_gap = bare is None or (isinstance(bare, float) and bare != bare)
        if is_gap or unit is first or unit_text(unit) == unit_text(first):
            same.append(bare)
            continue
        values: Array | None = None
        if unit_text(unit):
            values = converted(np.ma.filled(np.ma.asarray(unmasked(bare), dtype=float), np.nan), unit, first)
        if values is None:
            kinds = " with ".join(unit_text(one) or "plain numbers" for one in (first, unit))
            raise FitError(f"{name!r} mixes {kinds}. Give all its values units that convert to each other.")
        same.append(values[()])
    return same, first


def unmasked(given: Any) -> Any:
    """Astropy's masked array as NumPy's."""
    masked = sys.modules.get("astropy.utils.masked")
    if masked is not None and isinstance(given, masked.Masked):
        return np.ma.array(given.unmasked, mask=given.mask)
    return given


def is_single(x: Any) -> bool:
    """Whether x is one number, with or without a unit."""
    if np.isscalar(x):
        return True
    bare = x if isinstance(x, list | tuple) else split_unit(x, "x")[0]
    return bare is not x and np.ndim(bare) == 0


def in_unit(values: Array, unit: Unit, fitted: str, name: str) -> Array:
    """New values in the unit that a fit used. Plain numbers are taken to be in it."""
    if not unit_text(unit) or (not fitted and unit_text(unit) == DIMENSIONLESS):
        return values
    if not fitted:
        raise FitError(
            f"{name!r} is in {unit_text(unit)}, but the fit records no unit for it. "
            "Give plain numbers on the scale of the fitted data."
        )
    if (result := converted(values, unit, fitted)) is None:
        raise FitError(
            f"{name!r} is in {unit_text(unit)}, which does not convert to the fit's {fitted}. "
            f"Give plain numbers in {fitted}."
        )
    return result


def sigma_factor(unit: Unit, y_unit: Unit, name: str, y: Array | None) -> float | Array:
    """What puts a sigma in the unit of y. A percentage is of y, unless y is one too."""
    text, y_text = unit_text(unit), unit_text(y_unit)
    if not text or (not y_text and text == DIMENSIONLESS):
        return 1.0
    if fraction := fraction_of_y(unit, y_unit, name):
        if y is not None:
            return fraction * np.abs(y)
    elif y_text and (factor := step(unit, y_unit)) is not None:
        return factor
    reason = f"which does not convert to the {y_text} of y" if y_text else "but y has no unit"
    raise FitError(f"{name!r} is in {text}, {reason}. Give `sigma` as plain numbers on the scale of y.")
