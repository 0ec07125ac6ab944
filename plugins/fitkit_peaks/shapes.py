"""The line shapes and the baselines, as formulas."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from fitkit.formula import Formula, assemble, gradient, parse, write_shifted
from fitkit.plugin import Array, Indices
from fitkit_curves.catalogue import Gaussian, Lorentzian, Peak, PseudoVoigt, Voigt

ShapeName = Literal["gaussian", "lorentzian", "pseudo_voigt", "voigt", "tailing"]
BaselineName = Literal["none", "constant", "linear", "quadratic", "spline", "exponential"]

HEIGHT, CENTRE, FWHM = range(3)
"""The columns of an array that has a row for each peak."""
SCALED_BY = {"area": "height", "sigma": "fwhm", "gamma": "fraction", "tau": "tail"}
"""The parameter to which each derived quantity is proportional."""

_FAR = 3.0
"""With x this many of its own ranges from 0, a polynomial counts from the first x, as named curves do."""
_NARROWEST = 1.5
"""In spacings of the points. A narrower peak would fit a single one."""
_SPLINE_INTERVALS = 4
"""So few that the baseline cannot follow a peak."""
_STEEPEST = 30.0
"""The most time constants of a baseline in the range of x. A steeper one would fit the first few points."""
_TAILS = 0.1, 100.0
"""A shorter tail only shifts the Gaussian (its skewness is 0.002), and a longer one makes a step of it."""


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

# A Gaussian convolved with a decay, at u standard deviations from its centre. Far out in the tail erfcx would
# overflow, but from 9 beyond 1/tail only the decay is left, to the last bit, so that takes over.
_SIGMA = "fwhm/sqrt(log(256))"
_U = "(x - centre)/fwhm*sqrt(log(256))"
_NEAR = f"min({_U}, 1/tail + 9)"
SHAPES["tailing"] = PeakShape(
    ("height", "centre", "fwhm", "tail"),
    f"height*sqrt(pi/2)/tail*erfcx((1/tail - {_NEAR})/sqrt(2))*exp(({_NEAR} - {_U})/tail - {_NEAR}^2/2)",
    {"area": SHAPES["gaussian"].derived["area"], "sigma": _SIGMA, "tau": f"tail*{_SIGMA}"},
)


def numbered(text: str, number: int) -> str:
    """A shape's formula in the parameters of one peak."""
    return re.sub(r"\b(height|centre|fwhm|fraction|tail)\b", rf"peak{number}_\1", text)


class PeakSum(NamedTuple):
    formula: Formula
    """Its names are the parameters, in order."""
    parts: Mapping[str, Formula]
    derived: Mapping[str, Formula]


def added(first: Formula, second: Formula) -> Formula:
    if not first.names:
        return second
    return Formula(f"{first.text} + {second.text}", first.root + second.root, (*first.names, *second.names))


@cache
def sum_of_peaks(shape: str, count: int) -> PeakSum:
    """Built on the sum of one fewer, since a choice poses every count."""
    if not count:
        return PeakSum(parse("0"), {}, {})
    fewer, kind = sum_of_peaks(shape, count - 1), SHAPES[shape]
    peak = parse(numbered(kind.formula, count))
    own = Formula(peak.text, peak.root, tuple(f"peak{count}_{name}" for name in kind.parameters))
    derived = {f"peak{count}_{name}": parse(numbered(text, count)) for name, text in kind.derived.items()}
    parts = {**fewer.parts, f"peak{count}": peak}
    return PeakSum(added(fewer.formula, own), parts, {**fewer.derived, **derived})


@cache
def program_of(shape: str) -> Indices:
    """One peak's derivative by each of its parameters."""
    names, root = SHAPES[shape].parameters, parse(SHAPES[shape].formula).root
    return assemble(gradient(root, names), names, {"x": 0})


class Baseline(NamedTuple):
    """For x from `first` to `last`. It is linear in its values, except the rate of an exponential."""

    kind: str
    first: float
    last: float
    spacing: float = 0.0
    """Of the points, where they are dense."""

    @property
    def origin(self) -> float:
        is_far = max(self.first, -self.last) > _FAR * (self.last - self.first)
        return self.first if not self.is_linear or (is_far and self.kind in ("linear", "quadratic")) else 0.0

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
            "tail": _TAILS,
            "baseline_rate": (-_STEEPEST / span, _STEEPEST / span),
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
        kinds: dict[str, dict[str, str]] = {
            "none": {},
            "constant": {"baseline_level": ""},
            "linear": {"baseline_intercept": "", "baseline_slope": f"*{x}"},
            # It is the line at a rate of 0, so a descent can pass from one bend to the other.
            "exponential": {
                "baseline_intercept": "",
                "baseline_slope": f"*(-expm1(-baseline_rate*{x})/baseline_rate)",
            },
            "quadratic": {"baseline_c0": "", "baseline_c1": f"*{x}", "baseline_c2": f"*{x}^2"},
        }
        return kinds[self.kind]

    @property
    def is_linear(self) -> bool:
        return self.kind != "exponential"

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in formula_of_baseline(self).names if name != "x")

    @property
    def start(self) -> Array:
        """Every coefficient is 0, and a rate gives a slight bend."""
        return np.array([(name == "baseline_rate") / (self.last - self.first) for name in self.names])

    def jacobian(self, x: Array, values: Array) -> Array:
        """A row for each value."""
        if not self.is_linear:  # by hand, as a search needs it at every step
            (_, slope, rate), distances = values, x - self.origin
            bent = -np.expm1(-rate * distances) / rate
            return np.array([np.ones(len(x)), bent, slope * (distances * (1 - rate * bent) - bent) / rate])
        names = self.names
        rows = formula_of_baseline(self).gradient({"x": x} | dict(zip(names, values)), names)
        return np.array([np.broadcast_to(row, x.shape) for row in rows]).reshape(len(names), len(x))


class PeakForm(NamedTuple):
    """All that a curve is but its count."""

    shape: str
    baseline: Baseline


@lru_cache(maxsize=64)
def formula_of_baseline(baseline: Baseline) -> Formula:
    return parse(" + ".join(name + term for name, term in baseline.terms.items()) or "0*x")
