"""The line shapes, which are those of the named curves, and the baselines, as formulas."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fitkit.formula import Formula, assemble, gradient, parse, write_shifted
from fitkit.plugin import Array, Indices
from fitkit_curves.catalogue import Gaussian, Lorentzian, Peak, PseudoVoigt, Voigt

ShapeName = Literal["gaussian", "lorentzian", "pseudo_voigt", "voigt"]
BaselineName = Literal["none", "constant", "linear", "quadratic", "spline"]

HEIGHT, CENTRE, FWHM, FRACTION = range(4)
"""The columns of an array that has a row for each peak."""
SCALED_BY = {"area": "height", "sigma": "fwhm", "gamma": "fraction"}
"""The parameter to which each derived quantity is proportional."""

_FAR = 3.0
"""With x this many of its own ranges from 0, a polynomial counts from the first x, as named curves do."""
_NARROWEST = 1.5
"""In spacings of the points. A narrower peak would fit a single one."""
_SPLINE_INTERVALS = 4
"""So few that the baseline cannot follow a peak."""


class PeakShape(NamedTuple):
    parameters: tuple[str, ...]
    formula: str
    derived: Mapping[str, str]


def _shape(named: type[Peak], *derived: str) -> PeakShape:
    """The width is bounded here, so it needs no abs."""
    formulas = {name: named.derived[name].replace("abs(fwhm)", "fwhm") for name in derived}
    return PeakShape(tuple(named.parameters.split()), named.formula, formulas)


SHAPES = {named.name: _shape(named, "area") for named in (Gaussian, Lorentzian, PseudoVoigt)}
# Dividing the height first saves a division at each point.
SHAPES["voigt"] = _shape(Voigt, *Voigt.derived)._replace(formula=f"height/{Voigt.top}*{Voigt.profile}")


def numbered(text: str, number: int) -> str:
    """A shape's formula in the parameters of one peak."""
    return re.sub(rf"\b({'|'.join(Voigt.parameters.split())})\b", rf"peak{number}_\1", text)


@cache
def formula_of_peak(text: str, number: int) -> Formula:
    return parse(numbered(text, number))


@cache
def program_of(shape: str) -> Indices:
    """One peak's slope by each of its parameters."""
    names, root = SHAPES[shape].parameters, parse(SHAPES[shape].formula).root
    return assemble(gradient(root, names), names, {"x": 0})


class Baseline(NamedTuple):
    """A linear curve for x from `first` to `last`."""

    kind: str
    first: float
    last: float
    spacing: float = 0.0
    """Of the points, where they are dense."""

    @property
    def origin(self) -> float:
        is_far = max(self.first, -self.last) > _FAR * (self.last - self.first)
        return self.first if is_far and self.kind in ("linear", "quadratic") else 0.0

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """A peak that is farther out or wider shows only a piece, which passes for baseline without end."""
        span = self.last - self.first
        centres = self.first - span / 10, self.last + span / 10
        return {
            "height": (-np.inf, np.inf),
            "centre": centres,
            "fwhm": (_NARROWEST * self.spacing, 2 * span),
            "fraction": (0.0, 1.0),
        }

    @property
    def terms(self) -> dict[str, str]:
        """What each coefficient multiplies."""
        if self.kind == "spline":  # cubic B-splines on even knots
            step = (self.last - self.first) / _SPLINE_INTERVALS
            knots = [self.first + step * (index - 1) for index in range(_SPLINE_INTERVALS + 3)]
            gaps = [f"abs{write_shifted('x', knot)}/{step!r}" for knot in knots]
            return {
                f"baseline_c{index}": f"*(max(2 - {gap}, 0)^3 - 4*max(1 - {gap}, 0)^3)/6"
                for index, gap in enumerate(gaps)
            }
        x = write_shifted("x", self.origin) if self.origin else "x"
        polynomials: dict[str, dict[str, str]] = {
            "none": {},
            "constant": {"baseline_level": ""},
            "linear": {"baseline_intercept": "", "baseline_slope": f"*{x}"},
            "quadratic": {"baseline_c0": "", "baseline_c1": f"*{x}", "baseline_c2": f"*{x}^2"},
        }
        return polynomials[self.kind]

    def design(self, x: Array) -> Array:
        """A row for each coefficient."""
        names, formula = list(self.terms), formula_of_baseline(self)
        rows = formula.gradient({"x": x} | dict.fromkeys(names, 1.0), names)
        return np.array([np.broadcast_to(row, x.shape) for row in rows]).reshape(len(names), len(x))


@lru_cache(maxsize=64)
def formula_of_baseline(baseline: Baseline) -> Formula:
    return parse(" + ".join(name + term for name, term in baseline.terms.items()) or "0*x")
