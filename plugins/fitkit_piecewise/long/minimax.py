"""The fewest segments that keep every point within a tolerance, and the least tolerance for a count.

Each line goes as far as any can, which is optimal (Imai and Iri; Hakimi and Schmeichel). Where all lines fall
short of a point, the steepest is kept, and the next need only stay below the points since that one last
touched an upper limit; and likewise upside down.
"""

import numpy as np

from fitkit.plugin import Array, Data, FitError, Indices
from fitkit.plugin.jit import kernel
from fitkit.plugin.numerics import EPSILON
from fitkit_piecewise.options import MOST_SEGMENTS, PiecewiseOptions
from fitkit_piecewise.series import SortedSeries

PRECISION = 1e-9
"""The share of itself to which the least tolerance is found."""


@kernel(_nrt=False)
def cover(x: Array, limits: Array, is_sloped: bool, is_joined: bool, hulls: Indices, lines: Array) -> int:
    """Writes (first point, x, y, slope) for each line, and returns their count, or one more than fit.

    `limits[0]` are the upper limits and `limits[1]` minus the lower ones, so each side mirrors the other.
    For a side, the extreme line runs from the head of the other side's hull to `touch`, a limit of its own.
    """
    count, start, since, guarded = 0, 0, 0, 0
    heads, tails, touch = hulls[2, 0:2], hulls[2, 2:4], hulls[2, 4:6]
    while count < len(lines):
        for side in range(2):
            heads[side], tails[side], touch[side] = 0, 0, -1
        end, short, top, bottom = since, -1, np.inf, np.inf
        while end < len(x):
            for side in range(2):
                if not is_sloped:
                    reach = top if side == 0 else bottom
                elif touch[side] >= 0:
                    pivot, at = hulls[1 - side, heads[1 - side]], touch[side]
                    slope = (limits[side, at] + limits[1 - side, pivot]) / (x[at] - x[pivot])
                    reach = limits[side, at] + slope * (x[end] - x[at])
                    if reach > limits[side, end]:
                        touch[side] = -2 - at
                else:
                    reach = np.inf
                if reach < -limits[1 - side, end] and end > start:
                    short = side
            if short >= 0:
                break
            top, bottom = min(top, limits[0, end]), min(bottom, limits[1, end])
            for side in range(2):
                other = 1 - side
                if (end >= start or side == guarded) and touch[side] < 0 and tails[other] > heads[other]:
                    touch[side] = end
                    while tails[other] - heads[other] > 1:
                        a, b = hulls[other, heads[other]], hulls[other, heads[other] + 1]
                        rise_a, rise_b = (
                            limits[side, end] + limits[other, a],
                            limits[side, end] + limits[other, b],
                        )
                        if rise_b * (x[end] - x[a]) > rise_a * (x[end] - x[b]):
                            break
                        heads[other] += 1
            for side in range(2):
                if end >= start or side == guarded:
                    while tails[side] - heads[side] > 1:
                        a, b = hulls[side, tails[side] - 2], hulls[side, tails[side] - 1]
                        rise_b, rise = limits[side, b] - limits[side, a], limits[side, end] - limits[side, a]
                        if rise_b * (x[end] - x[a]) < rise * (x[b] - x[a]):
                            break
                        tails[side] -= 1
                    hulls[side, tails[side]] = end
                    tails[side] += 1
            end += 1
        # A line that another must meet is the extreme one, and any other lies midway.
        is_met, used, height, slope = is_joined and short >= 0, 0, 0.0, 0.0
        for side in range(2 if is_sloped else 0):
            at = touch[side] if touch[side] >= -1 else -2 - touch[side]
            if at >= 0 and (side == short or not is_met):
                pivot, sign = hulls[1 - side, heads[1 - side]], 1 - 2 * side
                own = (limits[side, at] + limits[1 - side, pivot]) / (x[at] - x[pivot])
                height += sign * (limits[side, at] + own * (x[start] - x[at]))
                slope, used, since, guarded = slope + sign * own, used + 1, at, side
        lines[count, 0], lines[count, 1] = start, x[since]
        lines[count, 2], lines[count, 3] = (
            (height / used, slope / used) if used else ((top - bottom) / 2, 0.0)
        )
        count, start = count + 1, end
        if short < 0:
            return count
        if not is_joined:
            since = start
    return count + 1


class Corridor:
    """Tolerances are scaled, and apply to the weighted residuals."""

    def __init__(self, data: Data, options: PiecewiseOptions) -> None:
        self.series = series = SortedSeries(data, 0)
        self.options, self.unit = options, series.y_scale.unit * series.root_unit
        self._widths = np.ones(data.n) if series.weights is None else series.weights**-0.5
        self._hulls = np.empty((3, len(series.x) + 6), np.int64)
        self.rounding = 64 * EPSILON * (1 + abs(series.y_scale.offset) / series.y_scale.unit)

    def lines(self, tolerance: float, most: int) -> Array | None:
        """None if that takes more than `most`."""
        series = self.series
        limits = np.array([series.y, -series.y]) + tolerance * self._widths
        if series.firsts is not None:
            limits = np.ascontiguousarray(np.minimum.reduceat(limits, series.firsts, axis=1))
            if (limits.sum(axis=0) < 0).any():
                return None
        lines = np.empty((most, 4))
        count = cover(series.x, limits, self.options.degree > 0, self.options.is_joined, self._hulls, lines)
        return lines[:count] if count <= most else None

    def fewest(self, max_error: float) -> int:
        series, most = self.series, self.options.max_segments or MOST_SEGMENTS
        lines = self.lines(max_error / self.unit + self.rounding, most)
        if lines is not None:
            return len(lines)
        if series.firsts is not None:
            spans = np.maximum.reduceat(series.y, series.firsts) - np.minimum.reduceat(
                series.y, series.firsts
            )
            if (least := spans.max() / 2 * self.unit) > max_error:
                place = f"{series.data.names[0]} = {series.levels[spans.argmax()]:g}"
                raise FitError(
                    f"max_error must be at least {least:g}, as the points at {place} differ by twice that."
                )
        raise FitError(f"max_error: {max_error:g} takes over {most:,} segments. Allow a larger error.")

    def best(self, count: int, origin: float) -> tuple[Array, Array]:
        """The local form of the line whose largest residual is least."""
        low, high = 0.0, float(np.ptp(self.series.y)) + self.rounding
        best = self.lines(high, count)
        if self.options.max_error is not None:  # bisection alone could end just above it
            asked = self.options.max_error / self.unit + self.rounding
            if (lines := self.lines(asked, count)) is not None:
                high, best = asked, lines
        while high - low > PRECISION * high + self.rounding / 8:
            middle = (low + high) / 2
            if (lines := self.lines(middle, count)) is None:
                low = middle
            else:
                high, best = middle, lines
        assert best is not None
        return self._local_form(best, count, origin)

    def _local_form(self, lines: Array, count: int, origin: float) -> tuple[Array, Array]:
        series, (firsts, touched, heights, slopes) = self.series, lines.T
        firsts = firsts.astype(np.int64)
        x, before = series.x[firsts], series.x[firsts[1:] - 1]
        knots = (before + x[1:]) / 2
        if self.options.is_joined:
            apart = heights[:-1] + slopes[:-1] * np.diff(x) - heights[1:]
            knots = np.clip(x[1:] + apart / np.diff(slopes), touched[:-1], x[1:])
        starts = np.append(origin, series.x_scale.outward(knots))
        owners = np.arange(len(starts))
        while len(starts) < count:  # segments that are not needed halve the widest
            widths = np.diff(starts, append=series.levels[-1])
            at = int(widths.argmax())
            starts = np.insert(starts, at + 1, starts[at] + widths[at] / 2)
            owners = np.insert(owners, at + 1, owners[at])
        levels = heights[owners] + slopes[owners] * (series.x_scale.inward(starts) - x[owners])
        rows = series.y_scale.outward(levels), slopes[owners] * series.y_scale.unit / series.x_scale.unit
        return starts, np.array(rows[: self.options.degree + 1])
