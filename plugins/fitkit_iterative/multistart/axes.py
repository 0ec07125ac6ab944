"""What the data say about each predictor: its spacing, its telling points and its frequencies."""

from functools import cached_property

import numpy as np

from fitkit.plugin import Array, Data, Indices, Mask
from fitkit_iterative.multistart.constants import LATTICE_TOLERANCE, MOST_EXCESS
from fitkit_iterative.periodogram import MOST_FREQUENCIES, highest_peaks


class Axis:
    """A predictor, or a function of the predictors, of data in canonical order."""

    def __init__(self, data: Data, x: Array, is_sorted: bool = False) -> None:
        self.data, self.x = data, x
        self.order = slice(None) if is_sorted else np.argsort(x, kind="stable")
        self.ascending = self.x[self.order]
        self.span = float(self.ascending[-1] - self.ascending[0])

    @cached_property
    def _is_new(self) -> Mask:
        return np.concatenate([[True], self.ascending[1:] > self.ascending[:-1]])

    @cached_property
    def levels(self) -> Array:
        """The distinct values, ascending."""
        return np.asarray(self.ascending if self._is_new.all() else self.ascending[self._is_new])

    @cached_property
    def level_of(self) -> Indices:
        levels = np.empty(self.data.n, dtype=np.int64)
        levels[self.order] = self._is_new.cumsum() - 1
        return levels

    @cached_property
    def spacing(self) -> float:
        """The median gap between levels."""
        stride = len(self.levels) // 100_000 | 1
        return float(np.median(self.levels[1::stride] - self.levels[:-1:stride])) if self.span else 1.0

    @cached_property
    def fastest(self) -> float:
        """The frequency above which every wave has a slower alias. There is none unless x is on a lattice."""
        gaps = np.diff(self.levels[:100_000])
        if not len(gaps):
            return np.pi
        step = float(gaps[gaps < 1.5 * gaps.min()].mean())
        misses = np.abs(gaps / step - np.rint(gaps / step))
        return np.pi / min(step, self.spacing) if misses.max() < LATTICE_TOLERANCE else np.inf

    @property
    def highest(self) -> float:
        """The frequency up to which a scan is worth its time."""
        excess = min(MOST_EXCESS, max(MOST_FREQUENCIES * self.spacing / (self.span or 1.0), 2.0))
        return min(self.fastest, excess * np.pi / self.spacing)

    def at(self, ranks: Array) -> Array:
        """The values at fractional positions among the levels."""
        return np.asarray(np.interp(ranks, np.arange(len(self.levels)), self.levels))

    def near(self, ranks: Array, chances: Array) -> Array:
        """Other ranks, from one level away to the whole range, as uniform `chances` in (-1, 1) decide."""
        last = len(self.levels) - 1
        steps = np.copysign(max(last, 1) ** np.sqrt(np.abs(chances)), chances)
        moved = ranks + steps
        turned = np.where((moved < 0) | (moved > last), ranks - steps, moved)
        return np.where((turned < 0) | (turned > last), np.where(2 * ranks > last, 0, last), turned)

    def wave_strength(self, signal: Array, lowest: float) -> float:
        """The chi-square that the best sine of at least this angular frequency explains."""
        centred = signal - signal.mean()
        powers = highest_peaks(self.x, centred, lowest, self.highest)[1]
        return float(2 * powers.max(initial=0.0) / (centred @ centred or 1.0))

    def detrended(self, signal: Array) -> Array:
        centred = self.x - self.x.mean()
        return np.asarray(signal - centred * (centred @ signal / (centred @ centred or 1.0)))


def axes_of(data: Data) -> list[Axis]:
    return [Axis(data, x, row == 0) for row, x in enumerate(data.x)]


def weighted_choice(weights: Array, chances: Array) -> Indices:
    """Indices with probabilities in proportion to `weights`, for uniform `chances` in [0, 1)."""
    totals = weights.cumsum()
    return np.asarray(np.minimum(totals.searchsorted(chances * totals[-1]), len(weights) - 1))
