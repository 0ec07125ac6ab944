"""One data set and one kind of piece, as the searches want them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitkit.plugin import Array, Data, Indices
from fitkit_piecewise.long.steps import Steps
from fitkit_piecewise.options import PiecewiseOptions
from fitkit_piecewise.polynomials import horner
from fitkit_piecewise.series import SortedSeries

if TYPE_CHECKING:
    from fitkit_piecewise.long.knots import KnotSearch


class Segmentation:
    """`x`, `y` and `weights` are scaled, with ties merged. `knots` are scaled too, and include both ends."""

    def __init__(self, data: Data, options: PiecewiseOptions) -> None:
        self.data, self.options, self.series = data, options, SortedSeries(data, 0)
        series = self.series
        self.x, self.y = series.x, series.y
        self.weights = np.ones(data.n) if series.weights is None else series.weights
        self.pure_error = 0.0
        if series.firsts is not None:
            weights, self.weights = self.weights, series.by_level(self.weights)
            self.y = series.by_level(weights * series.y) / self.weights
            self.pure_error = float(weights @ (series.y - series.by_row(self.y)) ** 2)

    def __getstate__(self) -> dict[str, Any]:
        """Without the searches' working space."""
        return {name: value for name, value in vars(self).items() if name not in ("steps", "search")}

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.y, self.weights, self.options.least)

    @cached_property
    def search(self) -> "KnotSearch":
        from fitkit_piecewise.long.knots import KnotSearch

        options, points = self.options, np.column_stack([self.x, self.y, self.weights])
        return KnotSearch(points, options.degree, options.is_joined, options.least)

    def knots_at(self, breaks: Array) -> Array:
        return np.concatenate([self.x[:1], self.series.x_scale.inward(np.sort(breaks)), self.x[-1:]])

    def breaks_at(self, knots: Array) -> Array:
        if self.options.is_joined:
            return self.series.x_scale.outward(knots[1:-1])
        return self.series.breaks_before(self.x.searchsorted(knots[1:-1], "right"))

    def firsts(self, breaks: Array) -> Indices:
        """The index of each piece's first point."""
        return np.append(0, self.series.levels.searchsorted(breaks, "right"))

    def coefficients(self, breaks: Array) -> Array:
        """Of least squares with these breakpoints, scaled."""
        if self.options.degree:
            return self.search.coefficients(self.knots_at(breaks))
        firsts = self.firsts(breaks)
        return (np.add.reduceat(self.weights * self.y, firsts) / np.add.reduceat(self.weights, firsts))[None]

    def residuals(self, breaks: Array) -> Array:
        sizes = np.diff(self.firsts(breaks), append=len(self.x))
        coefficients = np.repeat(self.coefficients(breaks), sizes, axis=1)
        if not self.options.degree:
            return np.asarray(self.y - coefficients[0])
        return self.y - horner(coefficients, self.x - np.repeat(self.knots_at(breaks)[:-1], sizes))

    def rss(self, residuals: Array) -> float:
        return float((self.weights * residuals) @ residuals) + self.pure_error

    @property
    def units(self) -> Array:
        """Of each power's coefficient."""
        return self.series.y_scale.unit / self.series.x_scale.unit ** np.arange(self.options.degree + 1.0)

    def polynomials(self, breaks: Array, origin: float) -> tuple[Array, Array]:
        """The local form of least squares with these breakpoints, in the user's units."""
        coefficients = self.coefficients(breaks) * self.units[:, None]
        coefficients[0] += self.series.y_scale.offset
        if shift := origin - self.series.levels[0]:  # as when the first point is held out
            shifted = np.polynomial.Polynomial(coefficients[:, 0])(
                np.polynomial.Polynomial([shift, 1.0])
            ).coef
            coefficients[: len(shifted), 0] = shifted
        return np.append(origin, breaks), coefficients
