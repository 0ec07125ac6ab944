"""Rough features of a series, from which the named curves guess their starts."""

import numpy as np

from fitkit.plugin import Array
from fitkit_iterative.periodogram import highest_peaks, strongest_sine

_MOST_CYCLES = 1 << 16
_BEYOND_NYQUIST, _ECHO = 4, 0.5
"""Waves so many times faster are sought, unless the points' own spectrum has a peak of this share."""


class CurveFeatures:
    """No feature depends on the order of the points."""

    def __init__(self, x: Array, y: Array) -> None:
        self.x, self.y = x, y
        self.first, self.last = float(x.min()), float(x.max())
        self.span = self.last - self.first or 1.0

    def _change(self) -> float:
        """The mean of y over the upper half of x, less that over the lower half."""
        is_upper = self.x > np.median(self.x)
        return float(self.y[is_upper].mean() - self.y[~is_upper].mean()) if is_upper.any() else 0.0

    @property
    def direction(self) -> float:
        """1 if the series moves away from 0 as x grows, else -1."""
        return -1.0 if self._change() * self.y.mean() < 0 else 1.0

    @property
    def slope_sign(self) -> float:
        return -1.0 if self._change() < 0 else 1.0

    @property
    def halfway(self) -> float:
        """Where a monotonic series is halfway between its extremes; never its first x."""
        before = np.mean((self.y - (self.y.min() + self.y.max()) / 2) * self.slope_sign < 0)
        found = float(np.quantile(self.x, before))
        return found if found > self.first else self.first + self.span / max(len(self.x), 2)

    @property
    def rate(self) -> float:
        """The rate of an exponential that is halfway at the same place."""
        return 0.7 / (self.halfway - self.first)

    @property
    def rise(self) -> float:
        """The x of the largest |y|, counted from 0; never 0 itself."""
        return float(self.x[np.abs(self.y) == np.abs(self.y).max()].min()) or self.span / len(self.x)

    def trend(self, degree: int) -> Array:
        """A polynomial's coefficients, lowest first, with x scaled to run from -1/2 to 1/2."""
        basis = np.vander((self.x - self.first) / self.span - 0.5, degree + 1, increasing=True)
        return np.asarray(np.linalg.lstsq(basis.T @ basis, self.y @ basis)[0])

    @property
    def levels_off(self) -> bool:
        _, slope, bend = self.trend(2)
        return bool(bend * slope <= 0)

    @property
    def log_slope(self) -> float:
        """The slope of log|y|, over the points that stand clear of 0."""
        is_clear = np.abs(self.y) > 0.02 * np.abs(self.y).max()
        if is_clear.sum() < 2:
            return self.direction / self.span
        logged = CurveFeatures(self.x[is_clear], np.log(np.abs(self.y[is_clear])))
        return float(logged.trend(1)[1]) / logged.span

    @property
    def log_log_slope(self) -> float:
        """The slope of log|y| against log x; positive if x reaches 0, where no other is finite."""
        is_positive = self.x > 0
        slope = (
            CurveFeatures(np.log(self.x[is_positive]), self.y[is_positive]).log_slope
            if self.last > 0
            else 1.0
        )
        return slope if slope > 0 or self.first > 0 else 1.0

    @property
    def peak(self) -> dict[str, float]:
        """The centre and the width of the largest peak or dip."""
        deviations = self.y - np.median(self.y)
        top = int(np.abs(deviations).argmax())
        centre, low = float(self.x[top]), self.x[deviations / (deviations[top] or 1.0) < 0.5]
        left, right = low[low < centre].max(initial=self.first), low[low > centre].min(initial=self.last)
        return {"centre": centre, "fwhm": 0.8 * float(right - left) or self.span}

    @property
    def _half_period(self) -> float:
        """Of the fastest wave that evenly spaced points could show."""
        spacing = float(np.median(np.diff(np.unique(self.x)))) if self.last > self.first else 1.0
        return max(spacing, self.span / _MOST_CYCLES)

    @property
    def least_half_period(self) -> float:
        """Points with no regular spacing have no aliases, and show faster waves too."""
        finer = max(self._half_period / _BEYOND_NYQUIST, self.span / _MOST_CYCLES)
        powers = highest_peaks(self.x, np.ones(len(self.x)), np.pi / self._half_period, 2 * np.pi / finer)[1]
        return finer if powers.max(initial=0.0) < (_ECHO * len(self.x)) ** 2 else self._half_period

    @property
    def wave(self) -> tuple[float, float]:
        return self.wave_down_to(self._half_period)

    def wave_down_to(self, half_period: float) -> tuple[float, float]:
        """The strongest frequency, in cycles, and its phase at x = 0."""
        found = strongest_sine(self.x, self.y - self.y.mean(), 0.0, np.pi / half_period)
        return (1 / self.span, 0.0) if found is None else (found[0] / (2 * np.pi), found[1])
