"""The best separate lines, by dynamic programming over where to split the points.

That is exact, and quadratic in the splits. So for many points the splits are first taken in ranges:
leaving a range's own points out gives a lower bound, which rules most ranges out.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.range_sums import EMPTY, RSS, RangeSums, load, merge, outer, point, store

DIRECT = 3000
"""Up to so many splits are simply all tried."""
PATIENCE, RANGES = 20_000, 400


@outer
def partition(lines: Array, ranges: Indices, least: int, costs: Array, parents: Indices, runs: Array) -> None:
    """`costs[r, k]`: the least RSS of k lines up to a split in range r, less the split ranges' points.

    `ranges[r]` is the first and last split of range r. `lines[2 * r]` goes through the points inside it,
    and the next line through those before the next range.
    """
    most, last = costs.shape[1] - 1, len(ranges) - 1
    costs[0, 0] = 0.0
    for end in range(1, last + 1):
        store(runs, end - 1, EMPTY)
        added = merge(load(lines, 2 * end - 2), load(lines, 2 * end - 1))
        for start in range(end):
            line = merge(load(runs, start), added if start < end - 1 else load(lines, 2 * start + 1))
            store(runs, start, line)
            if ranges[end, 1] - ranges[start, 0] >= least:
                for k in range(most):
                    if costs[start, k] + line[RSS] < costs[end, k + 1]:
                        costs[end, k + 1], parents[end, k + 1] = costs[start, k] + line[RSS], start
        if ranges[end, 1] - ranges[end, 0] >= least:
            for k in range(most):
                costs[end, k + 1] = min(costs[end, k + 1], costs[end, k])


@outer
def running_rss(points: Array, rss: Array) -> None:
    line = EMPTY
    for index in range(len(points)):
        line = merge(line, point(points, index))
        rss[index + 1] = line[RSS]


def _tables(sums: RangeSums, ranges: Indices, least: int, most: int, backward: bool) -> tuple[Array, Indices]:
    lines = sums.lines(ranges.ravel())
    if backward:
        lines, ranges = lines[::-1].copy(), (-ranges[::-1, ::-1]).copy()
    costs, parents = np.full((len(ranges), most + 1), np.inf), np.zeros((len(ranges), most + 1), np.int64)
    partition(lines, ranges, least, costs, parents, np.empty((len(ranges), 6)))
    return costs, parents


def _best_among(
    sums: RangeSums, splits: Indices, least: int, counts: list[int]
) -> dict[int, tuple[float, Indices]]:
    splits = np.unique(np.concatenate([[0, len(sums)], splits]))
    costs, parents = _tables(sums, np.column_stack([splits, splits]), least, max(counts), False)
    found = {}
    for count in counts:
        route = [len(splits) - 1]
        for k in range(count, 1, -1):
            route.append(parents[route[-1], k])
        found[count] = float(costs[-1, count]), splits[route[:0:-1]]
    return found


def _single_split(sums: RangeSums, least: int) -> Indices:
    left, right = np.zeros((2, len(sums) + 1))
    running_rss(sums.points, left)
    running_rss(sums.points[::-1].copy(), right)
    return np.array([least + np.argmin((left + right[::-1])[least:-least])])


def _narrowed(sums: RangeSums, count: int, least: int, patience: int) -> tuple[Indices, bool]:
    """The splits that may be best, and whether all others are ruled out.

    If the bounds leave more than `patience` splits in too many ranges, only the likeliest ranges are kept.
    """
    size, proven = len(sums), True
    edges = np.unique(np.linspace(1, size, RANGES // 2).astype(np.int64))
    firsts, lasts = edges[:-1], edges[1:] - 1
    best = np.arange(1, count) * size // count
    while (lasts - firsts + 1).sum() > RANGES:
        middles = (firsts + lasts)[lasts > firsts] // 2
        firsts, lasts = np.sort(np.r_[firsts, middles + 1]), np.sort(np.r_[lasts, middles])
        ceiling, best = _best_among(sums, np.r_[firsts, best], least, [count])[count]
        ranges = np.column_stack([np.r_[0, firsts, size], np.r_[0, lasts, size]])
        forward, backward = (_tables(sums, ranges, least, count, way)[0] for way in (False, True))
        floors = (forward[:, 1:count] + backward[::-1, count - 1 : 0 : -1]).min(axis=1)[1:-1]
        live = np.flatnonzero(floors <= ceiling * (1 + 1e-12))
        if len(live) > RANGES:
            if proven and (lasts - firsts + 1)[live].sum() <= patience:
                firsts, lasts = firsts[live], lasts[live]
                break
            holding = np.clip(lasts.searchsorted(best)[:, None] + [-1, 0, 1], 0, len(lasts) - 1)
            live, proven = np.union1d(np.argsort(floors, kind="stable")[: RANGES // 2], holding), False
        firsts, lasts = firsts[live], lasts[live]
    return np.concatenate([best, *(np.arange(first, last + 1) for first, last in zip(firsts, lasts))]), proven


def best_splits(
    sums: RangeSums, counts: list[int], least: int, effort: int = 1
) -> dict[int, tuple[Indices, bool]]:
    """For each count, the index of the first point of each later line, and whether that is proven best."""
    if len(sums) <= DIRECT and max(counts) > 2:
        found = _best_among(sums, np.arange(1, len(sums)), least, counts)
        return {count: (splits, True) for count, (_, splits) in found.items()}
    results = {}
    for count in counts:
        if count <= 2:
            results[count] = _single_split(sums, least) if count == 2 else np.empty(0, np.int64), True
        else:
            patience = PATIENCE * effort if len(counts) == 1 else DIRECT
            candidates, proven = _narrowed(sums, count, least, patience)
            results[count] = _best_among(sums, candidates, least, [count])[count][1], proven
    return results
