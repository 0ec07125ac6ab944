"""Inverse prediction: each x at which the curve has a given y, and the x around it at which its band has."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import EPSILON, Array, Mask
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate

_GRID = 4000
_FURTHEST = 1e6
"""How far beyond the data to look, in lengths of their range."""

Band = Callable[[Array], tuple[Array, Array]]


class Crossing(NamedTuple):
    """A place at which the curve reaches y. On an axis of dates the places are dates, and no end is NaT."""

    x: Any
    low: Any
    """-inf if the interval has no lower end."""
    high: Any
    extrapolated: bool
    """Whether `x` is outside the data's range."""


def crossings(estimate: Estimate, y: float, band: Band, within: tuple[float, float] | None) -> list[Crossing]:
    """All within the range, by default the data's; if that has none, the nearest beyond each end."""
    first, last = float(estimate.data.x.min()), float(estimate.data.x.max())
    start, stop = within or (first, last)
    grid = _grid(estimate, first, last, start, stop)

    def excess(x: Array) -> Array:
        return estimate.predict(np.ascontiguousarray(x.reshape(1, -1))).reshape(x.shape) - y

    def is_plausible(x: Array) -> Mask:
        low, high = band(np.ascontiguousarray(x.reshape(1, -1)))
        is_unknown = np.isnan(low + high).reshape(x.shape) & ~np.isnan(excess(x))  # as where it overflows
        return np.asarray(((low <= y) & (y <= high)).reshape(x.shape) | is_unknown)

    slack = 1e-12 * (stop - start)

    def search(grid: Array) -> tuple[Array, Array, Array]:
        roots = _roots(excess, grid, 16 * EPSILON * abs(y))
        chosen = roots[(roots >= start - slack) & (roots <= stop + slack)]
        if not len(chosen) and within is None:
            chosen = np.concatenate([roots[roots < first][-1:], roots[roots > last][:1]])
        return (chosen, *_ends(is_plausible, grid, chosen)) if len(chosen) else (chosen, chosen, chosen)

    with np.errstate(all="ignore"):
        try:
            chosen, lows, highs = search(grid)
        except FitError:
            chosen = np.empty(0)
        # A function may refuse all x if some lie far beyond the data, as one that interpolates a table does.
        if not len(chosen):
            chosen, lows, highs = search(grid[(grid >= start) & (grid <= stop)])
    if first >= estimate.curve.least_x:
        lows = np.maximum(lows, estimate.curve.least_x)
    return [
        Crossing(x, low, high, not first - slack <= x <= last + slack)
        for x, low, high in zip(chosen.tolist(), lows.tolist(), highs.tolist())
    ]


def _grid(estimate: Estimate, first: float, last: float, start: float, stop: float) -> Array:
    x = estimate.data.x[0]
    span = max(last, stop) - min(first, start) or abs(first) or 1.0
    outwards = span * np.geomspace(1e-3, _FURTHEST, 1000)
    sample = np.unique(x[:: max(1, len(x) // 100_000)])
    parts = [np.linspace(start, stop, _GRID), sample, sample[:-1] + np.diff(sample) / 2, [0.0]]
    parts += [first - outwards, last + outwards, estimate.values[list(estimate.curve.positions)]]
    if first >= 0 and last > 0:  # x may span decades, and the answer lie decades below the least
        parts.append(np.geomspace(x[x > 0].min() / _FURTHEST, last, _GRID // 2))
    if first >= estimate.curve.least_x:
        parts = [np.maximum(part, estimate.curve.least_x) for part in parts]
    return np.unique(np.concatenate(parts))


def _roots(excess: Callable[[Array], Array], grid: Array, rounding: float) -> Array:
    predicted = excess(grid)
    # A peak can rise above y, or touch it, between two places of the grid.
    sizes = np.abs(predicted)
    turns = 1 + np.flatnonzero(
        (sizes[1:-1] < sizes[:-2]) & (sizes[1:-1] <= sizes[2:]) & (predicted[:-2] * predicted[2:] > 0)
    )
    if len(turns):
        grid = np.union1d(
            grid, _summits(excess, grid[turns - 1], grid[turns + 1], np.sign(predicted[turns - 1]))
        )
        predicted = excess(grid)
    signs = np.where(np.abs(predicted) <= rounding, 0.0, np.sign(predicted))

    left = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    before, after = _boundary(lambda x: excess(x) * signs[left, None] > 0, grid[left], grid[left + 1])
    # At a pole or a jump the sign changes, but the curve does not come near.
    gap = np.abs(excess(after) - excess(before)) if len(left) else before
    passing = after[
        np.isfinite(gap) & (gap <= 0.01 * np.abs(predicted[left + 1] - predicted[left]) + rounding)
    ]

    # Of a level stretch take where it begins, unless it runs on for ever: that is an asymptote, rounded.
    edges = np.diff(np.concatenate([[0], signs == 0, [0]]).astype(int))
    starts, stops = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    touching = grid[starts[(stops - starts == 1) | ((starts > 0) & (stops < len(grid)))]]
    return np.sort(np.concatenate([passing, touching]))


def _summits(excess: Callable[[Array], Array], low: Array, high: Array, signs: Array) -> Array:
    rows = np.arange(len(low))
    for _ in range(8):
        places = np.linspace(low, high, 17, axis=1)
        best = np.argmin(np.nan_to_num(excess(places) * signs[:, None], nan=inf), axis=1).clip(1, 15)
        low, high = places[rows, best - 1], places[rows, best + 1]
    return np.asarray((low + high) / 2)


def _boundary(holds: Callable[[Array], Mask], inside: Array, outside: Array) -> tuple[Array, Array]:
    """For each pair of places, two neighbours between them where `holds` first turns false."""
    rows = np.arange(len(inside))
    for _ in range(8 if len(rows) else 0):
        places = np.linspace(inside, outside, 65, axis=1)
        holding = holds(places)
        holding[:, 0], holding[:, -1] = True, False
        failing = np.argmin(holding, axis=1)
        inside, outside = places[rows, failing - 1], places[rows, failing]
    return inside, outside


def _ends(is_plausible: Callable[[Array], Mask], grid: Array, roots: Array) -> tuple[Array, Array]:
    excluded = np.concatenate([[-inf], grid[~is_plausible(grid)], [inf]])
    outside = np.concatenate(
        [excluded[excluded.searchsorted(roots) - 1], excluded[excluded.searchsorted(roots, "right")]]
    )
    ends, closed = outside.copy(), np.isfinite(outside)
    is_upper = np.arange(len(outside)) >= len(roots)
    neighbour = grid[np.clip(grid.searchsorted(outside) + np.where(is_upper, -1, 1), 0, len(grid) - 1)]
    both = np.tile(roots, 2)
    inside = np.where(is_upper, np.maximum(neighbour, both), np.minimum(neighbour, both))
    ends[closed] = _boundary(is_plausible, inside[closed], outside[closed])[0]
    return ends[: len(roots)], ends[len(roots) :]
