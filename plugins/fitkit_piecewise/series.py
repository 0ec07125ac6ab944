"""The data as the searches want them: sorted, with tied x merged, and near 1 in size."""

import math
from functools import cached_property

import numpy as np

from fitkit.plugin import Array, Data, Indices
from fitkit_piecewise.polynomials import filled_evenly
from fitkit_piecewise.range_sums import RangeSums


class BinaryScale:
    """A shift and a power of two, chosen so that neither changes a digit of the data."""

    def __init__(self, low: float, high: float) -> None:
        self.offset = low if 0 < high <= 2 * low else high if 2 * high <= low < 0 else 0.0
        size = max(abs(low - self.offset), abs(high - self.offset))
        self.unit = math.ldexp(1.0, math.frexp(size)[1] - 1)

    def inward(self, given: Array) -> Array:
        return (given - self.offset) / self.unit

    def outward(self, scaled: Array) -> Array:
        return scaled * self.unit + self.offset


class SortedSeries:
    """`levels` are the distinct x in the user's units; `x` and `y` are scaled, and `y` has every row."""

    def __init__(self, data: Data, along: int) -> None:
        self.data = data
        x = data.x[along]
        self.order: Indices | slice = slice(None)
        if (x[1:] < x[:-1]).any():
            self.order = np.argsort(x)
            x = x[self.order]
        distinct = x[1:] != x[:-1]
        self.firsts = None if distinct.all() else np.concatenate([[0], np.flatnonzero(distinct) + 1])
        self.levels = x if self.firsts is None else x[self.firsts]
        self.x_scale, self.y_scale = BinaryScale(x[0], x[-1]), BinaryScale(data.y.min(), data.y.max())
        self.x, self.y = self.x_scale.inward(self.levels), self.y_scale.inward(data.y[self.order])
        root = data.root_weights
        self.root_unit = 1.0 if root is None else float(root.max())
        self.weights = None if root is None else (root[self.order] / self.root_unit) ** 2

    @property
    def cost_unit(self) -> float:
        return (self.y_scale.unit * self.root_unit) ** 2

    def by_level(self, rows: Array) -> Array:
        """Sums over tied x, along the last axis."""
        return rows if self.firsts is None else np.add.reduceat(rows, self.firsts, axis=-1)

    def by_row(self, levels: Array) -> Array:
        if self.firsts is None:
            return levels
        return np.repeat(levels, np.diff(self.firsts, append=len(self.y)), axis=-1)

    def levels_in_segments(self, breaks: Array, shared: bool = True) -> Indices:
        """How many levels each segment has. If `shared`, one on a breakpoint counts on both sides."""
        upto = self.levels.searchsorted(breaks, "right")
        below = self.levels.searchsorted(breaks) if shared else upto
        return np.asarray(np.concatenate([upto, [len(self.levels)]]) - np.concatenate([[0], below]))

    def breaks_before(self, splits: Indices) -> Array:
        """The data place a jump only to within its gap, so it is put midway."""
        before, after = self.levels[splits - 1], self.levels[splits]
        return np.asarray(np.minimum((before + after) / 2, np.nextafter(after, before)))

    def knots_for(self, given: Array) -> Array:
        """Scaled, with both ends, from breakpoints in the user's units. Any NaN are spaced evenly."""
        first, last = self.x[0], self.x[-1]
        return np.clip(filled_evenly(first, self.x_scale.inward(given), last), first, last)

    def errors_of_jumps(self, breaks: Array, faintness: Array) -> Array:
        """The standard error of each jump's place. `faintness` is the noise at unit weight over the jump.

        The place is uniform within its gap, and is off by a number of points with variance 26 faintness^4.
        """
        levels, root = self.levels, self.data.root_weights
        weight = 1.0 if root is None else np.mean(root**2)
        above = levels.searchsorted(breaks, "right").clip(1, len(levels) - 1)
        first, last = np.maximum(above - 5, 0), np.minimum(above + 4, len(levels) - 1)
        spacing = (levels[last] - levels[first]) / (last - first) * len(levels) / self.data.n
        astray = np.nan_to_num(26 * (faintness**2 / weight) ** 2) * spacing**2
        within = (levels[above] - levels[above - 1]) ** 2 / 12
        return np.asarray(np.sqrt(np.minimum(astray, (levels[-1] - levels[0]) ** 2 / 12) + within))

    def sums_of(self, y: Array, weights: Array | None) -> RangeSums:
        if self.firsts is None:
            return RangeSums(self.x, y, 1.0 if weights is None else weights)
        weights = np.ones(len(y)) if weights is None else weights
        totals = self.by_level(weights)
        return RangeSums(self.x, self.by_level(weights * y) / totals, totals)

    @cached_property
    def sums(self) -> RangeSums:
        return self.sums_of(self.y, self.weights)

    @cached_property
    def pure_error(self) -> float:
        """The scaled RSS within ties, which no curve changes."""
        if self.firsts is None:
            return 0.0
        squares = (self.y - self.by_row(self.sums.points[:, 1])) ** 2
        return float(squares.sum() if self.weights is None else squares @ self.weights)

    def condensed(self, breaks: Array) -> Data:
        """A few weighted points with the data's normal equations, for any breakpoints beside these.

        A run of points becomes two with its weight, mean and spread: one at its start, and one within it.
        """
        near = self.levels.searchsorted(breaks)[:, None] + np.arange(-2, 3)
        edges = np.unique(np.clip(np.concatenate([[0, len(self.x)], near.ravel()]), 0, len(self.x)))
        weight, mean_x, mean_y, spread, slope, _ = self.sums.lines(edges).T
        first = self.x[edges[:-1]]
        wide = (spread > 0) & (mean_x > first)
        before = (mean_x - first)[wide]
        after = spread[wide] / weight[wide] / before
        second = weight[wide] * before / (before + after)
        weight = weight.copy()
        weight[wide] *= after / (before + after)
        x = np.concatenate([first, np.minimum(mean_x[wide] + after, self.x[edges[1:] - 1][wide])])
        # Far from 0 the new x are rounded, and their y must follow.
        x = self.x_scale.inward(self.x_scale.outward(x))
        runs = np.append(np.arange(len(first)), np.flatnonzero(wide))
        y = mean_y[runs] + slope[runs] * (x - mean_x[runs])
        root = np.sqrt(np.concatenate([weight, second])) * self.root_unit
        return Data(self.data.names, self.x_scale.outward(x)[None], self.y_scale.outward(y), root)
