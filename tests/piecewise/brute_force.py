"""The best broken line by trying every placement, with dense linear algebra and nothing from fitkit."""

from itertools import combinations

import numpy as np


def placements(levels, segments, min_points):
    """Each way to put the breakpoints on a level (even numbers) or in the gap after it (odd numbers)."""
    last = 2 * (len(levels) - 1)
    inner = np.array(list(combinations(range(1, last), segments - 1)), dtype=int).reshape(-1, segments - 1)
    ends = np.column_stack([np.zeros(len(inner), int), inner, np.full(len(inner), last)])
    return inner[(ends[:, 1:] // 2 - (ends[:, :-1] + 1) // 2 + 1 >= min_points).all(axis=1)]


def best_continuous(x, y, segments, weights=None, min_points=2):
    """The least RSS, and its breakpoints.

    A kink inside a gap equals, at the data, two kinks of the same sign at the gap's ends.
    """
    levels = np.unique(x)
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    every = placements(levels, segments, min_points)
    patterns = every % 2 @ 2 ** np.arange(segments - 1)
    best = np.inf, None
    for pattern in np.unique(patterns):
        chosen = every[patterns == pattern]
        in_gap = chosen[0] % 2 == 1
        index = np.sort(np.column_stack([chosen // 2, chosen[:, in_gap] // 2 + 1]), axis=1)
        knots = levels[np.column_stack([np.zeros(len(index), int), index, np.full(len(index), -1)])]
        rises = np.clip((x[:, None] - knots[:, None, :-1]) / np.diff(knots)[:, None, :], 0, 1)
        design = np.concatenate([np.ones((len(knots), len(x), 1)), rises], axis=2) * root[:, None]
        q, r = np.linalg.qr(design)
        target = (y - y.mean()) * root
        coefficients = np.linalg.solve(r, (target @ q)[..., None])
        rss = ((target - (design @ coefficients)[..., 0]) ** 2).sum(axis=1)
        kinks = np.diff(coefficients[:, 1:, 0] / np.diff(knots), axis=1)
        breakpoints = levels[chosen // 2].astype(float)
        for j in np.flatnonzero(in_gap):
            at = j + in_gap[:j].sum()
            with np.errstate(all="ignore"):
                share = kinks[:, at + 1] / (kinks[:, at] + kinks[:, at + 1])
            rss[~((share >= 0) & (share <= 1))] = np.inf
            breakpoints[:, j] += share * (knots[:, at + 2] - knots[:, at + 1])
        if rss.min() < best[0]:
            best = rss.min(), breakpoints[rss.argmin()]
    return best


def best_with_jumps(x, y, segments, weights=None, min_points=2):
    """The least RSS of separate lines."""
    levels = np.unique(x)
    root = np.ones(len(x)) if weights is None else np.sqrt(weights)
    cost = np.full((len(levels) + 1, len(levels) + 1), np.inf)
    for start, stop in combinations(range(len(levels) + 1), 2):
        if stop - start >= min_points:
            inside = (x >= levels[start]) & (x <= levels[stop - 1])
            design = np.column_stack([root[inside], root[inside] * (x[inside] - levels[start])])
            target = (y * root)[inside]
            cost[start, stop] = ((target - design @ np.linalg.lstsq(design, target)[0]) ** 2).sum()
    cuts = combinations(range(1, len(levels)), segments - 1)
    return min(cost[(0, *cut), (*cut, len(levels))].sum() for cut in cuts)
