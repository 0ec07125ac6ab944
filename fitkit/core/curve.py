"""A curve: what a model becomes once it knows its predictors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.data.columns import Data
from fitkit.formula import Formula
from fitkit.lazy import FrozenDict


class Curve(ABC):
    """A function of the predictors and some values. It holds no y and never changes.

    `x` is always laid out as `Data.x`: a row for each predictor. `values` has one entry for each
    of `names`. They are the parameters themselves, unless the curve overrides `report`.
    """

    names: tuple[str, ...] = ()
    bounds: Mapping[str, tuple[float, float]] = FrozenDict()
    """Limits that hold unless the user sets others."""
    derived: Mapping[str, Formula] = FrozenDict()
    """Quantities to report with propagated errors, as formulas in the parameters."""
    smooth = True
    """False if the cost may have kinks, which are then judged from each side."""
    pointwise: bool | None = None
    """True if the height at one x never depends on the other x, nor on anything that may change.

    False if it must always be given all of the data's x. None has it found out by trial.
    """
    searched = 0
    """How many positions (breakpoints, thresholds) were searched for. A ranking charges for them."""
    positions: tuple[int, ...] = ()
    """Which values are breakpoints. Intervals and bands then try each place, as derivatives mislead there."""
    continuous = True
    """False if the curve may jump at a searched position, for which a ranking charges more."""
    landmarks: tuple[str, ...] = ()
    """The parameters and derived quantities that are places on the x axis, such as a midpoint or a centre."""
    along = 0
    """The row of x on which `positions` and `landmarks` lie."""
    has_baseline = True
    """False for a linear model with no intercept, whose R^2 is by custom taken about 0, not the mean."""
    log_x = False
    """Whether the curve is best drawn on a logarithmic x axis."""

    @abstractmethod
    def predict(self, x: Array, values: Array) -> Array:
        """The curve at each point."""

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        """A row of derivatives for each wanted value, or None to have them found by differences."""
        return None

    def linear_in(self, wanted: Indices) -> bool:
        """Whether the curve is linear in all of these values at once. It then needs a `jacobian`."""
        return False

    def jacobian_remainder(self, x: Array, wanted: Indices) -> Array | None:
        """What rounding took from a linear curve's Jacobian, for solvers that use more digits."""
        return None

    def term_offsets(self) -> Array | None:
        """For each value of a linear curve, the constant that was taken off its term, if any."""
        return None

    def start(self, data: Data) -> Array | None:
        """Values for a local solver to begin from, where the user gives none."""
        return None

    def conventional(self, values: Array) -> Array:
        """Values that draw the same curve and that a global search should return instead, if any."""
        return values

    def report(self, values: Array, remainder: Array | None = None) -> tuple[Array, Array | None]:
        """The parameters for some values, and d parameters / d values (None for the identity).

        Override this and `values_for` to solve in better coordinates than the user's. A parameter
        that the user fixes or bounds must stay a value itself. `remainder` is `Solution.remainder`.
        """
        return values, None

    def values_for(self, parameters: Array) -> Array:
        """The inverse of `report`."""
        return parameters

    @property
    def hidden_parameters(self) -> float:
        """Degrees of freedom that are not among `names`, such as those of a tree's leaves."""
        return 0

    def lacks(self, name: str) -> bool:
        """Whether only a larger candidate has this quantity. A `derived` that needs it is left out."""
        return False

    def equation(self, values: Array, data: Data) -> str:
        """The fitted curve as readable text."""
        shown = ", ".join(f"{name}={value:.6g}" for name, value in zip(self.names, self.report(values)[0]))
        return f"{data.y_name} = f({', '.join(data.names)}; {shown})"

    def details(self, values: Array, data: Data, stderr: Mapping[str, float]) -> Mapping[str, Any]:
        """Plain JSON facts for `Fit.details`. `stderr` covers the parameters and `derived`."""
        return {}

    def warnings(self, values: Array, data: Data) -> list[str]:
        """Reasons, particular to this curve, not to trust a fit."""
        return []

    def save(self) -> dict[str, Any]:
        """The plain JSON from which `Model.restore` rebuilds this curve."""
        return {}


class LinearCurve(Curve):
    """A sum of terms, each with one coefficient. Supply `names` and `design`."""

    @abstractmethod
    def design(self, x: Array) -> Array:
        """A row for each term and a column for each point."""

    def design_after_constant(self, x: Array) -> Array | None:
        """If the first term is 1, the other rows may be given here: for large data that saves a copy."""
        return None

    def predict(self, x: Array, values: Array) -> Array:
        result = np.empty(x.shape[1])
        for points in blocks_of(len(result), len(values)) if self.pointwise else [slice(None)]:
            result[points] = values @ self.design(x[:, points])
        return result

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array:
        design = self.design(x)
        return design if len(wanted) == len(design) else design[wanted]

    def linear_in(self, wanted: Indices) -> bool:
        return True


def blocks_of(points: int, terms: int) -> list[slice]:
    """Runs of points whose design matrix fits in the cache, yet is long enough for BLAS."""
    size = max(2048, 49152 // max(terms, 1))
    return [slice(start, start + size) for start in range(0, points, size)]
