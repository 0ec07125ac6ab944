"""Units: finding them in names, and converting between them. Pint is imported only when two differ."""

import re
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fitkit.arrays import Array
from fitkit.errors import FitError

Unit = Any
"""Text, or a unit of pint or astropy. Empty text is no unit."""

DIMENSIONLESS = "dimensionless"
_FRACTIONS = {"%": 0.01, "‰": 0.001}
_IN_NAME = re.compile(
    r"(?P<stem>.*?) ?(?:\((?P<round>(?:[^()]|\([^()]*\))+)\)|\[(?P<square>[^][]+)\]"
    r"|(?:/|, | in ) ?(?P<bare>[^()]+)|(?P<sign>[%‰]|°[CF]|℃))"
)
_PERCENT = re.compile(r"(?<!\d)(?<!\d )(%|(?<![a-z])(pct|per ?cent(age)?)(?![a-z]))", re.IGNORECASE)
_FUNCTION = re.compile(r"(?<![a-z])(log|ln|lg|sqrt|exp)(?![a-z])", re.IGNORECASE)
_RELATIVE = re.compile(r"(?<![a-z])(cv|rsd|rse|rel|relative)(?![a-z])", re.IGNORECASE)
# Pint evaluates arithmetic, so it sees only names with small powers.
_FACTOR = r"\(?(?:[^\W\d]|[°%‰])++(?:(?:\^|\*\*)?-?\d(?!\d))?\)?"
_SPELLING = re.compile(rf"(?:1 ?/ ?)?{_FACTOR}(?: ?[ */·.] ?{_FACTOR})*")
_DEGREES = re.compile(r"\b(?:o|deg[ _])(?=[CF]\b)")
_SPELLED_OUT = {"C": "coulomb", "F": "farad"}
"""In a header these letters may also be degrees, so a quantity's unit is recorded by its name."""
# Symbols differ by case, as mΩ and MΩ do. Names do not, so a name is known in any case, and after a prefix.
_PEOPLE = "Ohm|Volt|Watt|Amp|Ampere|Farad|Henry|Hertz|Joule|Newton|Pascal|Coulomb|Kelvin|Tesla|Gauss|Torr"
_NOUNS = (
    "gram|liter|litre|meter|metre|mole?|molar|bar|sec|second|min|minute|hr|hour|day|week|month|yr|year|"
    "degree|celsius|fahrenheit|percent|inch|inches|feet|mile|pound|psi|ppm|rpm"
)
_NAME = re.compile(
    rf"\b(?:(?P<prefix>[pnuμmkMGT])(?P<person>(?:{_PEOPLE})s?)"
    rf"|(?P<word>Kg|[kK]Cal|Kcal|(?i:(?:nano|micro|milli|centi|kilo|mega)?(?:{_PEOPLE}|{_NOUNS})s?)))\b"
)
_PRODUCT_AFTER_SLASH = re.compile(r"/([^*/()]+(?:\*[^*/()]+)+)")
_OTHER_SCRIPT = re.compile("[\u0400-\u1fff\u2e80-\uf8ff]")
"""A label in neither Latin nor Greek letters may be a unit, or one that a wrong `encoding` has garbled."""
_FULL_WIDTH = str.maketrans("（）［］／％，−–", "()[]/%,--")
_LEVELS = ("dB", "dex", "mag")


def _stem_and_unit(name: str) -> tuple[str, str]:
    found = _IN_NAME.fullmatch(" ".join(name[:200].translate(_FULL_WIDTH).split()))
    if found is None or not found["stem"] or _FUNCTION.search(found["stem"]):
        return name, ""
    return found["stem"], found[found.lastgroup or 0].strip()


def unit_in_name(name: str) -> str:
    """What a header puts where a unit goes: 'Mass (g)', 'Mass [g]', 'm/g', 'Mass, g'. It may be no unit."""
    return _stem_and_unit(name)[1]


def without_unit(name: str) -> str:
    return _stem_and_unit(name)[0]


def unit_text(unit: Unit) -> str:
    if isinstance(unit, str):
        return unit
    if not hasattr(unit, "_REGISTRY"):
        return _SPELLED_OUT.get(str(unit), str(unit)) or DIMENSIONLESS
    symbol = f"{unit:~C}" or DIMENSIONLESS
    return _SPELLED_OUT.get(symbol, symbol) if unit._REGISTRY.Unit(symbol) == unit else f"{unit:C}"


def converted(values: Array, unit: Unit, target: Unit) -> Array | None:
    """`values` in the unit `target`; None if they cannot be."""
    source, wanted = unit_text(unit), unit_text(target)
    if source == wanted:
        return values
    if not isinstance(unit, str) and not hasattr(unit, "_REGISTRY"):
        from astropy.units import temperature

        with suppress(ValueError, TypeError):
            return np.asarray(unit.to(wanted, values, temperature()))
    registry = getattr(unit, "_REGISTRY", None) or getattr(target, "_REGISTRY", None) or _registry()
    # A bare C or F is a temperature only where the other unit is surely one.
    if source in _SPELLED_OUT and _is_temperature(wanted, registry):
        source = f"°{source}"
    elif wanted in _SPELLED_OUT and _is_temperature(source, registry):
        wanted = f"°{wanted}"
    # People mean mL/(kg min) by mL/kg.min, but (ng/mL) h by ng/mL.h. The second reading must not disagree.
    grouped, as_written = ([_parsed(one, registry, way) for one in (source, wanted)] for way in (True, False))
    if grouped != as_written:
        first, second = (_scaled(np.ones(1), units, registry) for units in (grouped, as_written))
        if first is None or (second is not None and not np.allclose(first, second, rtol=1e-9, atol=0)):
            return None
    return _scaled(values, grouped, registry)


def _is_temperature(text: str, registry: Any) -> bool:
    unit = _parsed(text, registry)
    return unit is not None and bool(unit.dimensionality == registry.kelvin.dimensionality)


def _scaled(values: Array, units: list[Any], registry: Any) -> Array | None:
    start, end = units
    if start is None or end is None:
        return None
    # Pint would also turn radians a second into hertz, and counts into percent.
    if registry.get_root_units(start)[1] == registry.get_root_units(end)[1]:
        with suppress(TypeError), np.errstate(all="ignore"):
            return np.asarray(registry.Quantity(values, start).m_as(end))
    return None


def step(unit: Unit, target: Unit) -> float | None:
    """A difference of one `unit`, in `target`: 1 from K to °C. None if there is no one answer."""
    source, wanted = (re.sub("Δ|delta_", "", unit_text(one)) for one in (unit, target))
    if source == wanted or (source in _LEVELS and wanted.startswith(source)):
        return 1.0
    has_delta = (source, wanted) != (unit_text(unit), unit_text(target))
    marks = converted(np.array([0.0, 1, 2]), *((source, wanted) if has_delta else (unit, target)))
    if marks is None or not np.isclose(marks[2] - marks[1], marks[1] - marks[0], rtol=1e-9, atol=0):
        return None
    return float(f"{marks[1] - marks[0]:.12g}") if marks[0] else float(marks[1])


def are_at_odds(label: str, other: str) -> bool:
    """Whether two labels from headers, which do not convert, are still units: not '(g)' and '(n = 3)'."""
    if label.endswith(other) or other.endswith(label) or ("/" in label and "/" in other):
        return True
    are_units = [_parsed(one, _registry(), any_case=True) is not None for one in (label, other)]
    may_be_unit = label[-3:].lower() == other[-3:].lower() or bool(_OTHER_SCRIPT.search(label + other))
    return all(are_units) or (any(are_units) and may_be_unit)


def is_unit(text: str) -> bool:
    return bool(text) and _parsed(text, _registry()) is not None


def is_percent(text: str) -> bool:
    return _PERCENT.search(text) is not None


def fraction_of_y(unit: Unit, y_unit: Unit, name: str) -> float | None:
    """0.01 if the sigma `name` is a percentage of y; None if it is in a unit of its own, or in y's."""
    text, y_text = unit_text(unit), unit_text(y_unit)
    fraction = _FRACTIONS.get("%" if is_percent(text) else text)
    if fraction is None or not (is_percent(y_text) or y_text in (*_FRACTIONS, DIMENSIONLESS)):
        return fraction
    if y_text == DIMENSIONLESS or _RELATIVE.search(name + " " + text):
        raise FitError(
            f"y is itself a ratio ({y_text}), so the sigma {name!r} could be absolute or a share of y. Work "
            f"it out in `sigma`, as in `sd * 1` for the first or `sd * {fraction} * abs(y)` for the second."
        )
    return None


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(maxsize=256)
def _parsed(text: str, registry: Any, is_grouped: bool = True, any_case: bool = False) -> Any:
    """Pint's unit for text as people write it, or None. In a header, sigma is no constant.

    `is_grouped` divides by the whole product after a slash. `any_case` tells only that this is some unit.
    """
    text = _DEGREES.sub("°", unicodedata.normalize("NFKC", text).replace("−", "-").replace("⋅", "·"))
    is_spelled = not text or (len(text) < 60 and _SPELLING.fullmatch(text))
    if not is_spelled or text.lower() in ("σ", "sigma", "rms"):
        return None
    text = re.sub(r"(?<=[^\W\d])(-?\d)", r"^\1", text.replace("**", "^"))
    text = re.sub(" ?/ ?", "/", text)
    text = re.sub(" ?[ *·.] ?", "*", text).replace("*per*", "/")
    text = _NAME.sub(lambda name: (name["prefix"] or "") + (name["person"] or name["word"]).lower(), text)
    text = _PRODUCT_AFTER_SLASH.sub(r"/(\1)", text) if is_grouped else text
    for spelling in (text, text.lower()) if any_case else (text,):
        with suppress(Exception):  # its parser raises anything from TokenError to AssertionError
            return registry.parse_units(spelling, case_sensitive=not any_case)
    return None
