"""Which parameters are free, and within what bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.curve import Curve
from fitkit.errors import suggest
from fitkit.options import OptionError

if TYPE_CHECKING:
    from fitkit.core.model import Parameter


@dataclass(eq=False)
class Layout:
    """`given`, `low` and `high` have an entry for every parameter; the rest, for the free ones."""

    given: Array
    """Each fixed value or start; NaN where there is none."""
    low: Array
    high: Array
    free: Indices
    lower: Array = field(init=False)
    upper: Array = field(init=False)
    started: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.lower, self.upper = self.low[self.free], self.high[self.free]
        self.started = ~np.isnan(self.given[self.free])
        self.all_free = len(self.free) == len(self.given)
        self.all_started = bool(self.started.all())
        self.bounded = bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @classmethod
    def of(cls, curve: Curve, params: Mapping[str, "Parameter"]) -> "Layout":
        for name in params:
            if name not in curve.names:
                hint = suggest(name, curve.names)
                raise OptionError(
                    f"params names {name!r}, which the model does not have. {hint}", ("params", name)
                )
        given, low, high = (np.full(len(curve.names), fill) for fill in (np.nan, -np.inf, np.inf))
        free = np.ones(len(given), dtype=bool)
        for index, name in enumerate(curve.names):
            low[index], high[index] = curve.bounds.get(name, (-np.inf, np.inf))
            if name not in params:
                continue
            known = params[name]
            # The curve's own bounds give way to whatever the user asks for.
            asked = [value for value in (known.start, known.min, known.max, known.fixed) if value is not None]
            if known.min is not None or known.max == low[index] or min(asked, default=np.inf) < low[index]:
                low[index] = -np.inf if known.min is None else known.min
            if known.max is not None or known.min == high[index] or max(asked, default=-np.inf) > high[index]:
                high[index] = np.inf if known.max is None else known.max
            held = low[index] if low[index] == high[index] else known.fixed
            free[index] = held is None
            given[index] = held if held is not None else np.nan if known.start is None else known.start
        return cls(given, low, high, np.flatnonzero(free))

    def inside(self, guess: Array) -> Array:
        """A guess at the free parameters, moved off and within the bounds, where a local search can stick."""
        if not self.bounded:
            return guess
        with np.errstate(invalid="ignore"):
            middle = (self.lower + self.upper) / 2
            above = self.lower + np.where(self.lower == 0, 1, np.abs(self.lower) / 2)
            below = self.upper - np.where(self.upper == 0, 1, np.abs(self.upper) / 2)
        moved = np.where(np.isfinite(middle), middle, np.where(np.isfinite(self.lower), above, below))
        return np.where((self.lower < guess) & (guess < self.upper), guess, moved)
