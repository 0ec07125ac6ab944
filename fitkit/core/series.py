"""The order of the points, where the input proves one. The order of a table's rows proves none."""

from dataclasses import dataclass

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.data.columns import Data
from fitkit.lazy import lazy

ROW = "row"
"""As `ordered_by`: the user's word that the rows are in order."""
POSITION = "`position"
"""As `ordered_by`, in a fit saved by 0.1 or 0.2: along a lone predictor, and else or in a tie by row."""
_SAME_PLACE = 1e-12
"""A share of the range of x, within which two values differ by rounding alone."""
_FEW_REPLICATES = 0.1
_FIRST_POINTS = 200
"""A look at these spares most tables the sorting of all."""
_REGULAR = 1.2
"""Gaps within this factor of each other are those of one calendar, whose months differ by 31/28."""


@dataclass(frozen=True, eq=False)
class Series:
    """The points level by level, in ascending order. Replicates have no order, so they make one place.

    Arrays have the points, or the places, along their last axis.
    """

    order: Indices | slice
    gaps: Array
    """For each place, its distance from the one before. Infinite where a level's series begins."""
    starts: Indices | None = None
    """Where each place begins in that order; None if each is one point."""
    shares: Array | None = None
    """In that order, each point's root weight over that of its place."""
    unit: float = 0.0
    """In a part of a series, the median gap of the whole."""

    @lazy
    def is_linked(self) -> Array:
        """For each place after the first, 1 if the one before is its neighbour, and else 0."""
        return np.isfinite(self.gaps[1:]).astype(np.float64)

    @lazy
    def median_gap(self) -> float:
        finite = self.gaps[np.isfinite(self.gaps)]
        return self.unit or (float(np.median(finite)) if len(finite) else 1.0)

    @lazy
    def steps(self) -> Array:
        """The gaps in units of their median."""
        steps = self.gaps / self.median_gap
        return np.where(np.abs(steps - 1) < 1e-6, 1.0, steps)

    @lazy
    def is_even(self) -> bool:
        return bool(((self.steps == 1) | np.isinf(self.steps)).all())

    @property
    def has_replicates(self) -> bool:
        """More than a few that rounding has made."""
        return self.shares is not None and len(self.gaps) < (1 - _FEW_REPLICATES) * len(self.shares)

    @property
    def is_balanced(self) -> bool:
        """Whether every place has as many points, as in a planned time course."""
        return (
            self.starts is None
            or self.shares is None
            or not np.ptp(np.diff([*self.starts, len(self.shares)]))
        )

    @property
    def length(self) -> float:
        """The places in a level's series, on average."""
        return len(self.gaps) / (len(self.gaps) - float(self.is_linked.sum()))

    def sums(self, rows: Array) -> Array:
        """Of weighted rows at each place, scaled so that independent points keep their variance."""
        ordered = rows[..., self.order]
        if self.starts is None or self.shares is None:
            return ordered
        return np.add.reduceat(ordered * self.shares, self.starts, -1)

    def spread(self, sums: Array) -> Array:
        """The transpose of `sums`: rows that have these sums, and no scatter among replicates."""
        if self.starts is not None and self.shares is not None:
            sums = np.repeat(sums, np.diff(self.starts, append=len(self.shares)), axis=-1) * self.shares
        if isinstance(self.order, slice):
            return sums
        rows = np.empty_like(sums)
        rows[..., self.order] = sums
        return rows

    def take(self, places: Indices) -> "tuple[Indices, Series]":
        """The points of some runs of places, and the series that those points make."""
        gaps = np.where(np.diff(places, prepend=-2) == 1, self.gaps[places], np.inf)
        points, starts, shares = places, None, None
        if self.starts is not None and self.shares is not None:
            counts = np.diff(self.starts, append=len(self.shares))[places]
            starts = np.cumsum(counts) - counts
            points = np.repeat(self.starts[places] - starts, counts) + np.arange(counts.sum())
            shares = self.shares[points]
        points = points if isinstance(self.order, slice) else self.order[points]
        return points, Series(slice(None), gaps, starts, shares, self.median_gap)


def measured_rows(data: Data) -> list[int]:
    """The rows of x that are neither categories nor, beside other predictors, flags of two values."""
    rows = data.numeric_rows
    return rows if len(rows) < 2 else [row for row in rows if not _is_flag(data.x[row])]


def _is_flag(x: Array) -> bool:
    return all(((some == some.min()) | (some == some.max())).all() for some in (x[:16], x))


def axis_of(data: Data) -> int | None:
    """The row of x that orders the points: a lone predictor of numbers, or a lone one of dates."""
    rows = measured_rows(data)
    if len(rows) > 1:
        rows = [row for row in rows if data.names[row] in (data.dates or ())]
    return rows[0] if len(rows) == 1 else None


def series_of(data: Data, ordered_by: str = "") -> Series | None:
    """Along the predictor that is named, or else the one that the input proves; None if there is none."""
    if (Series, ordered_by) not in data.memo:
        data.memo[Series, ordered_by] = _series(data, ordered_by)
    found: Series | None = data.memo[Series, ordered_by]
    return found


def part_of_series(data: Data, ordered_by: str, places: Indices) -> tuple[Indices, Data]:
    """The points at some runs of places, and their data, in which no run is linked to the next."""
    series = series_of(data, ordered_by)
    assert series is not None
    points, runs = series.take(places)
    part = data.take(points)
    part.memo[Series, ordered_by] = runs
    return points, part


def _series(data: Data, ordered_by: str) -> Series | None:
    if ordered_by == POSITION:
        return _by_position(data)
    kept = data.numeric_rows if ordered_by else measured_rows(data)
    others = [row for row in range(len(data.x)) if row not in kept]
    codes, are_flags = data.x[others], np.isin(others, data.numeric_rows)
    if ordered_by in (data.names[row] for row in kept):
        along = data.x[data.names.index(ordered_by)]
    elif ordered_by == ROW:
        along = data.row_numbers.astype(np.float64)
    elif not ordered_by and (row := axis_of(data)) is not None:
        along = data.x[row]
    elif ordered_by or (own := _axis_of_each_level(data.x[kept], codes)) is None:
        return None
    else:
        return _along(own, codes, data.root_weights)
    are_parts = np.array([data.names[row] in data.parts for row in others], dtype=bool)
    whole = _along(along, codes[are_parts], data.root_weights)
    is_whole = are_parts.all() or _labels_one_series(whole, codes[~are_parts], are_flags[~are_parts])
    return whole if is_whole else _along(along, codes, data.root_weights)


def _axis_of_each_level(x: Array, codes: Array) -> Array | None:
    """If only one predictor varies within each level, as time does beside a subject's weight."""
    if not (len(x) and len(codes)):
        return None
    if (
        x.shape[1] > _FIRST_POINTS
        and _axis_of_each_level(x[:, :_FIRST_POINTS], codes[:, :_FIRST_POINTS]) is None
    ):
        return None
    _, firsts, levels = np.unique(codes, axis=1, return_index=True, return_inverse=True)
    levels = levels.ravel()
    varies = np.array([np.bincount(levels, row != row[firsts][levels]) > 0 for row in x])
    return x[varies.argmax(axis=0)[levels], np.arange(len(levels))] if varies.sum(axis=0).max() < 2 else None


def _by_position(data: Data) -> Series:
    rows = data.numeric_rows
    along = data.x[rows[0]] if len(rows) == 1 else np.arange(float(data.n))
    codes = np.delete(data.x, rows, axis=0)
    if len(np.unique(along)) == data.n:  # only levels whose rows lay together were series of their own
        codes = codes[[np.count_nonzero(np.diff(row)) < len(np.unique(row)) for row in codes]]
    order = np.lexsort([along, *codes])
    return Series(order, np.where(np.r_[True, np.diff(codes[:, order]).any(axis=0)], np.inf, 1.0))


def _along(along: Array, codes: Array, root_weights: Array | None) -> Series:
    order: Indices | slice = slice(None)
    if len(codes) or (along[1:] < along[:-1]).any():
        order = np.lexsort([along, *codes]) if len(codes) else along.argsort()
        along = along[order]
    gaps = np.empty(len(along))
    gaps[0] = np.inf
    np.subtract(along[1:], along[:-1], out=gaps[1:])
    if len(codes):
        gaps[1:][np.diff(codes[:, order]).any(axis=0)] = np.inf
    is_new = gaps > _SAME_PLACE * np.ptp(along)
    if is_new.all():
        return Series(order, gaps)
    starts, roots = (
        np.flatnonzero(is_new),
        np.ones(len(along)) if root_weights is None else root_weights[order],
    )
    roots = roots / roots.max()
    lengths = np.repeat(np.sqrt(np.add.reduceat(roots**2, starts)), np.diff(starts, append=len(along)))
    return Series(order, gaps[starts], starts, roots / lengths)


def _labels_one_series(whole: Series, codes: Array, are_flags: Mask) -> bool:
    """Whether the levels take turns along one calendar, as months do, or are a flag that marks an event."""
    if whole.starts is not None or len(whole.gaps) < 3:
        return False
    turns = np.count_nonzero(np.diff(codes[:, whole.order]), axis=1)
    is_regular = np.median(whole.gaps) <= _REGULAR * whole.gaps.min()
    take_turns = is_regular & (turns >= [len(np.unique(row)) for row in codes])
    return bool((take_turns | (are_flags & (turns <= 2))).all())
