"""Candidate knots at what a grid steps over: outliers, jumps and narrow bumps."""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.search.lines import EMPTY, RSS, Sums, inner, load, merge, outer, point, span, store

MOST_JUMP_PLACES = 4096


@inner
def offer(row: Array, score: float, first: int, second: int, third: int) -> None:
    if score > row[0]:
        row[0], row[1], row[2], row[3] = score, first, second, third


@outer
def find_bumps(pull: Array, mass: Array, features: Array) -> None:
    """In each stretch of the data, the strongest bump or step in the residuals, of any width.

    `pull` and `mass` are cumulative sums of weighted residuals and of weights. A row of `features`
    is a score and the indices of three points at which knots would capture it.
    """
    size, width = len(pull) - 1, 1
    zones = len(features) / size
    while width < size:
        for start in range(0, size - width + 1, (width + 3) // 4):
            stop, beyond = start + width, min(size, start + 2 * width)
            one, other = pull[stop] - pull[start], pull[beyond] - pull[stop]
            weight1, weight2 = mass[stop] - mass[start], mass[beyond] - mass[stop]
            row = features[int(start * zones)]
            if one * one > row[0] * weight1 and weight1 > 0.0:
                offer(row, one * one / weight1, start - 1 - width // 4, start + width // 2, stop + width // 4)
            step, scale = one * weight2 - other * weight1, weight1 * weight2 * (weight1 + weight2)
            if step * step > row[0] * scale and scale > 0.0:
                offer(row, step * step / scale, stop - 1, stop, beyond)
        width += (width + 1) // 2


@outer
def find_jumps(points: Array, tree: Array, edges: Indices, rights: Array, features: Array) -> None:
    """In each segment, where two separate lines gain most over one, with and without a spike between them."""
    for j in range(len(edges) - 1):
        start, stop = edges[j], edges[j + 1]
        stride = (stop - start) // (len(rights) - 2) + 1
        steps = (stop - start) // stride
        store(rights, steps, span(points, tree, start + steps * stride, stop))
        for step in range(steps - 1, -1, -1):
            split = start + step * stride
            run = point(points, split) if stride == 1 else span(points, tree, split, split + stride)
            store(rights, step, merge(load(rights, step + 1), run))
        left = EMPTY
        for step in range(1, steps):
            split = start + step * stride
            run = point(points, split - 1) if stride == 1 else span(points, tree, split - stride, split)
            left = merge(left, run)
            gain = rights[0, RSS] - left[RSS]
            offer(features[2 * j], gain - rights[step, RSS], split - 1, split, split)
            if stride == 1:
                offer(features[2 * j + 1], 0.8 * (gain - rights[step + 1, RSS]), split - 1, split, split + 1)


def feature_knots(sums: Sums, knots: Array, values: Array, wanted: int) -> Array:
    """Knots for the `wanted` strongest features of each kind that the given line misses."""
    weights = sums.points[:, 2]
    pull, mass = np.zeros((2, len(sums) + 1))
    np.cumsum(weights * (sums.points[:, 1] - np.interp(sums.x, knots, values)), out=pull[1:])
    np.cumsum(weights, out=mass[1:])
    bumps, jumps = np.zeros((min(len(sums), 8 * wanted), 4)), np.zeros((2 * len(knots) - 2, 4))
    find_bumps(pull, mass, bumps)
    edges = sums.x.searchsorted(knots)
    edges[-1] = len(sums)
    find_jumps(sums.points, sums.tree, edges, np.empty((min(len(sums) + 3, MOST_JUMP_PLACES), 6)), jumps)
    strongest = [found[np.argsort(-found[:, 0], kind="stable")[:wanted], 1:] for found in (bumps, jumps)]
    return sums.x.take(np.concatenate(strongest).astype(np.int64).ravel(), mode="clip")
