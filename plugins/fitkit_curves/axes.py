"""What x stands for in a named curve: a dose or its logarithm, a temperature, or a distance from an origin.

Each is taken from what the input states. Where two readings remain, the option that settles it is named.
"""

import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fitkit.formula import Formula, evaluate, in_order, is_linear, parse, write_shifted
from fitkit.plugin import Array, Data, FitError

Doses = Literal["auto", "plain", "log10", "log2", "ln", "-log10"]
Temperature = Literal["auto", "kelvin", "celsius", "fahrenheit"]

LOG_BASES = {"log10": ("10", 10.0), "log2": ("2", 2.0), "ln": ("e", math.e), "-log10": ("0.1", 0.1)}
"""Each base as a formula spells it, and as a number."""
_KELVIN = {"celsius": (273.15, 1.0), "fahrenheit": (459.67, 1.8)}
"""What to add to a temperature, and then to divide it by."""
COLDEST = 150
"""Rates are seldom measured below this many kelvin, and often below this many degrees Celsius."""
_LARGEST_LOGARITHM = 40
_FAR = 3
"""x is far from an origin when its nearest value is more than this many ranges away."""

_LOG_WORD = re.compile(
    r"(neg|minus)?(log10|log2|loge|log|lg|ln)(\d*|dose\w*|conc\w*|(?<=log)(?:[cdx]|[munpμ]?m))"
)
_IONS = "H|OH|Ag|Al|Ba|Br|Ca|Cd|Cl|Co|Cu|Fe|Hg|La|Li|Mg|Mn|Na|Ni|Pb|Sr|Zn"
_P_FUNCTION = rf"p\[?(?:{_IONS}|K[abdiw]|[EI]C50)(?:[23]?\+\]?|[io]|\])?"
"""Chemists' p, which is -log10. Not pM, pA or pO2, which are units and a pressure."""
_ONLY_P_FUNCTION = re.compile(rf"{_P_FUNCTION}(?:[ _]?(?:[(\[].*|(?i:value)))?")
_LIKE_P_FUNCTION = re.compile(
    rf"(?:(?<![^\W_])(?i:{_P_FUNCTION})|^p(?:[CDKX]|(?!Mol|Ci)[A-Z][a-z]+))(?![^\W_]|[ _=:]*\d+(?![\d+]))"
    rf"|^(?:{_P_FUNCTION}|pA)[ _]?\d+$"
)
"""In another case or among other words, or as pDose or pH_1. In "dose at pH 7" it is a remark."""
_SCALES = {"c": "celsius", "f": "fahrenheit", "k": "kelvin"}
_OTHER_MEASURE = re.compile(r"(?<![\w.])10*\s*/|\b[mμunk]K\b|°R|\bk?eV\b")
"""A reciprocal, such as 1000/T, or a unit that is none of the three scales."""
_DEGREES = re.compile(
    r"(?i:(?:°|(?<![a-z])deg(?:rees?)?\.?)[ _]*(?P<marked>[cfk])(?![a-z])"
    r"|(?P<named>celsius|centigrade|fahrenheit|kelvin)"
    r"|(?:[(\[]o?|[/,] ?o?|temp(?:erature)?[ _.-]*(?:in[ _])?(?:deg|o)?)(?P<bare>[cfk])[)\]]?$)"
    r"|(?<![^\W_])T[ _](?P<capital>[CFK])$"
)


class Abscissa(NamedTuple):
    """How the column becomes the x of a declared formula. None is for what does not apply to the curve."""

    origin: float | None = None
    doses: str | None = None
    temperature: str | None = None

    @classmethod
    def restore(cls, saved: Mapping[str, Any]) -> "Abscissa":
        """A fit that records no base had plain doses, and one that records no scale had kelvin."""
        axis = cls(
            float(saved.get("origin", 0)), saved.get("doses", "plain"), saved.get("temperature", "kelvin")
        )
        if axis.doses not in ("plain", *LOG_BASES) or axis.temperature not in _SCALES.values():
            raise FitError("The saved fit is damaged: it does not say what x stands for.")
        return axis

    @property
    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    @property
    def is_logged(self) -> bool:
        return self.doses in LOG_BASES

    @property
    def text(self) -> str:
        if self.doses in LOG_BASES:
            return f"{LOG_BASES[self.doses][0]}^x"
        if self.temperature in _KELVIN:
            shift, degree = _KELVIN[self.temperature]
            return f"(x + {shift})" if degree == 1 else f"((x + {shift})/{degree})"
        return write_shifted("x", self.origin) if self.origin else "x"

    def convert(self, x: Array) -> Array:
        if self.doses in LOG_BASES:
            return LOG_BASES[self.doses][1] ** x
        if self.temperature in _KELVIN:
            shift, degree = _KELVIN[self.temperature]
            return (x + shift) / degree
        return x - self.origin if self.origin else x

    def in_words(self, name: str) -> str:
        if self.doses in LOG_BASES:
            return (
                f"{name} is taken as {self.doses} of the dose; ec50 is a dose, and log_ec50 is on this axis."
            )
        if self.doses:
            return f"{name} is taken as the dose itself, not its logarithm."
        if self.temperature in _KELVIN:
            return f"{name} is taken as degrees {self.temperature.capitalize()}, and converted to kelvin."
        if self.temperature:
            return f"{name} is taken as kelvin."
        where = f"Amplitudes, phases and powers of {name} count from {name} = {self.origin or 0:.15g}, not 0."
        return where if self.origin else ""


def is_far(origin: float, x: Array) -> bool:
    first, last = float(x.min()), float(x.max())
    return max(first - origin, origin - last) > _FAR * (last - first)


def origin_of(data: Data) -> float:
    return float(data.x.min()) if is_far(0.0, data.x) else 0.0


def doses_in(data: Data) -> str:
    """What x holds, by the expression that computed it or by a name that states the base."""
    name, x = data.names[0], data.x[0]
    is_logged, stated = _named_logarithm(name)
    if name in data.computed:
        formula = parse(name)
        if stated := _computed_logarithm(formula):
            return stated
        # 10^log_dose undoes a logarithm, and log_dose + 9 keeps it.
        takes_one = any(node.op.name.startswith("LOG") for node in in_order([formula.root]))
        is_logged = takes_one or (is_logged and is_linear(formula.root, formula.names))
    if x.min() >= 0 and (not is_logged or x.max() > _LARGEST_LOGARITHM):
        return "plain"
    if stated is not None:
        return stated
    if _are_molar_decades(x):
        return "log10"
    cause = "is named like a logarithm" if is_logged else "has negative values, as logarithms of doses do"
    raise FitError(
        f"{name} {cause}, but nothing gives the base, on which ec50 and hill depend. "
        f"Set the model's option doses to log10, ln, log2 or -log10{', or to plain' * bool(x.min() >= 0)}."
    )


def is_named_as_logarithm(data: Data) -> bool:
    """Whether x's header says so, and its values do not deny it."""
    name = data.names[0]
    return name not in data.computed and _named_logarithm(name)[0] and data.x.max() <= _LARGEST_LOGARITHM


def _named_logarithm(name: str) -> tuple[bool, str | None]:
    """Whether a whole word of the name is a logarithm, and which one, if the name leaves no doubt."""
    name = unicodedata.normalize("NFKC", name).replace("\N{MINUS SIGN}", "-")
    if _ONLY_P_FUNCTION.fullmatch(name.strip()):
        return True, "-log10"
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", name).lower()
    words = re.findall(r"[^\W_]+", re.sub(r"log[ _]?(10|2)(?![\d.])", r"log\1 ", spaced))
    found = [match for word in words if (match := _LOG_WORD.fullmatch(word))]
    if not found:
        return bool(_LIKE_P_FUNCTION.search(name)), None
    base = {"log10": "log10", "log2": "log2", "ln": "ln", "loge": "ln"}.get(found[0][2])
    # "log10 scale" may describe a plot of plain doses, and LN alone is also an abbreviation.
    if len(found) > 1 or found[0][3].isdigit() or "scale" in words or re.search(r"LN(?!\()", name):
        return True, None
    if found[0][1] or {"neg", "negative", "minus"} & set(words) or re.search(r"(?<!\w)- ?l[ogn]", spaced):
        return True, "-log10" if base == "log10" and " - " not in name else None
    return True, base


def _computed_logarithm(formula: Formula) -> str | None:
    """The base, if the formula is a multiple of some logarithm plus a constant, as log(dose)/log(10) is."""
    probes = {name: np.array([2.0, 3.0, 7.0]) ** (1 + at) for at, name in enumerate(formula.names)}
    for node in in_order([formula.root]):
        if node.op.name.startswith("LOG"):
            with np.errstate(all="ignore"):
                whole, argument, _ = np.broadcast_arrays(
                    *evaluate([formula.root, node.args[0]], probes), np.empty(3)
                )
                bases = np.exp(np.diff(np.log(argument)) / np.diff(whole))
            for doses, (_, base) in LOG_BASES.items():
                if np.allclose(bases, base, rtol=1e-3):  # 2.303 often stands for log(10)
                    return doses
    return None


def _are_molar_decades(x: Array) -> bool:
    """Whether x steps through whole decades of molarity, as -9, -8.5, -8, ... does.

    Natural logarithms of doses are not whole, and those to base 2 of a dilution series all are.
    """
    is_whole = np.abs(x - np.rint(x)) < 1e-9
    is_molar = x.min() >= -15 and x.max() <= -2
    return bool(is_molar and not is_whole.all() and len(np.unique(np.rint(x[is_whole]))) >= 3)


def temperature_in(data: Data) -> str:
    """The scale that x's unit or name states, or else kelvin. An expression may have converted it."""
    name = data.names[0]
    unit = (data.units or {}).get(name)
    text = f"{name} ({unit})" if unit else name
    text = unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°")).strip()
    if name not in data.computed:
        if _OTHER_MEASURE.search(text):
            raise FitError(
                f"arrhenius needs a temperature in K, °C or °F, which {name} does not seem to be. "
                "Convert it or, if it is one, set the model's option temperature."
            )
        if stated := _DEGREES.search(text):
            return _SCALES[stated[str(stated.lastgroup)][0].lower()]
    if data.x.min() < COLDEST:
        raise FitError(
            f"{name} states no unit, and {data.x.min():g} would be very cold in kelvin. "
            "Set the model's option temperature to celsius, fahrenheit or kelvin."
        )
    return "kelvin"
