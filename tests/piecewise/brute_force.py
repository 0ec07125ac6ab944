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


def grid_of_breakpoints(x, segments, continuous=True, parts=3):
    """Every allowed choice among the points and `parts` - 1 places in each gap; for jumps, its middle."""
    levels = np.unique(x)
    places = np.interp(np.arange(1, parts * (len(levels) - 1)) / parts, np.arange(len(levels)), levels)
    if not continuous:
        places = (levels[1:] + levels[:-1]) / 2
    chosen = np.array(list(combinations(places, segments - 1)))
    knots = np.pad(chosen, ((0, 0), (1, 1)), constant_values=(levels[0], levels[-1]))
    counts = levels.searchsorted(knots[:, 1:], "right") - levels.searchsorted(knots[:, :-1])
    return chosen[(counts >= 2).all(axis=1)]


def designs(x, breakpoints, continuous=True, others=()):
    """For each row of breakpoints: columns for the intercept, slopes, any jumps and further predictors."""
    edges = np.pad(breakpoints, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))[:, None, :]
    rises = np.clip(x[:, None], edges[..., :-1], edges[..., 1:])
    rises[..., 1:] -= breakpoints[:, None, :]
    columns = [np.ones((len(breakpoints), len(x), 1)), rises]
    columns += [] if continuous else [x[:, None] > breakpoints[:, None, :]]
    columns += [np.broadcast_to(other[:, None], columns[0].shape) for other in others]
    return np.concatenate(columns, axis=2)


def least_constrained_rss(design, y, equal_rows, equal_to, rows, at_least):
    """The least RSS over a stack of designs, by trying each set of inequalities as equalities."""
    best, gram = np.inf, design.mT @ design
    for count in range(len(rows) + 1):
        for active in map(list, combinations(range(len(rows)), count)):
            held = np.concatenate(
                [equal_rows, np.broadcast_to(rows[active], (len(design), count, rows.shape[1]))], 1
            )
            targets = np.broadcast_to(np.r_[equal_to, at_least[active]], held.shape[:2])
            system = np.block(
                [[gram, held.mT], [held, np.zeros((len(design), held.shape[1], held.shape[1]))]]
            )
            sides = np.concatenate([y @ design, targets], axis=1)[..., None]
            values = (np.linalg.pinv(system, hermitian=True) @ sides)[:, : design.shape[2]]
            met = (values[..., 0] @ rows.T >= at_least - 1e-10).all(axis=1)
            met &= (np.abs((held @ values)[..., 0] - targets) < 1e-10).all(axis=1)
            best = min(best, (((design @ values)[..., 0] - y) ** 2).sum(axis=1)[met].min(initial=np.inf))
    return best


def least_reweighted_cost(design, y, weight_of, cost_of):
    """The least cost that reweighted least squares reaches on a stack of designs."""
    weights, best = np.ones(design.shape[:2]), np.inf
    for _ in range(60):
        weighted = design * weights[..., None]
        fitted = (design @ np.linalg.solve(weighted.mT @ design, (y @ weighted)[..., None]))[..., 0]
        with np.errstate(all="ignore"):
            best, weights = np.nanmin(np.r_[best, cost_of(fitted).sum(axis=1)]), weight_of(fitted)
    return best
