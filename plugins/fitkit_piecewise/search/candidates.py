"""Where to start a descent: dynamic programming over candidate knots, and the candidates that a grid misses.

One pass of the dynamic program finds the basins of every segment count.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.range_sums import (
    EMPTY,
    RSS,
    RangeSums,
    disagreement,
    fill_suffixes,
    inner,
    load,
    merge,
    message,
    outer,
    short_span,
    span,
)

PRECISION, VALUE, COST, SCORE, PARENT = range(5)
"""A kept path: the message at its last knot, its cost with the points ahead, and the path that it extends."""
KEPT = 2
MOST_JUMP_PLACES = 4096


@outer
def extend_paths(stops: Array, cells: Array, upto: Indices, below: Indices, least: int, paths: Array) -> None:
    """Fill `paths[stop, k, slot]` with good paths of k segments from the first stop.

    The cheapest path to a stop may end at a value that suits the next segment badly. So each slot
    keeps the path that is best once joined to a line through the points ahead, a further stretch for each.
    """
    most = paths.shape[1] - 1
    paths[0, 0, 0, COST] = 0.0
    for end in range(1, len(stops)):
        ahead, reached = EMPTY, end
        near, far = EMPTY, EMPTY
        for slot in range(KEPT):
            while reached < min(len(cells), end + slot * max(2, len(stops) // 16)):
                ahead = merge(ahead, load(cells, reached))
                reached += 1
            near, far = far, message(ahead, stops[end])
        segment = EMPTY
        for start in range(end - 1, -1, -1):
            segment = merge(segment, load(cells, start))
            if upto[end] - below[start] < least:
                continue
            for k in range(1 if start else 0, min(most, start + 1)):
                for slot in range(KEPT):
                    cost = paths[start, k, slot, COST]
                    if not cost + segment[RSS] < paths[end, k + 1, KEPT - 1, SCORE]:
                        continue
                    precision, value = paths[start, k, slot, PRECISION], paths[start, k, slot, VALUE]
                    if slot and cost == paths[start, k, 0, COST]:
                        continue
                    arrived = precision, stops[start], value, 0.0, 0.0, cost
                    sent = message(merge(arrived, segment), stops[end])
                    for into in range(KEPT):
                        probe = far if into else near
                        score = sent[RSS] + disagreement(sent[0], probe[0], sent[2] - probe[2])
                        kept = paths[end, k + 1, into]
                        if score < kept[SCORE]:
                            kept[PRECISION], kept[VALUE], kept[COST] = sent[0], sent[2], sent[RSS]
                            kept[SCORE], kept[PARENT] = score, start * KEPT + slot


@outer
def join_paths(forward: Array, backward: Array, costs: Array, routes: Indices) -> None:
    """For each breakpoint j and stop, the cost and stops of the best path with that breakpoint there."""
    segments, last = routes.shape[2] - 1, len(forward) - 1
    for j in range(1, segments):
        for stop in range(1, last):
            one, other = 0, 0
            for a in range(KEPT):
                for b in range(KEPT):
                    left, right = forward[stop, j, a], backward[last - stop, segments - j, b]
                    apart = left[VALUE] - right[VALUE]
                    cost = left[COST] + right[COST] + disagreement(left[PRECISION], right[PRECISION], apart)
                    if cost < costs[j - 1, stop]:
                        costs[j - 1, stop], one, other = cost, stop * KEPT + a, (last - stop) * KEPT + b
            for k in range(j, 0, -1):
                routes[j - 1, stop, k] = one // KEPT
                one = int(forward[one // KEPT, k, one % KEPT, PARENT])
            for k in range(j, segments + 1):
                routes[j - 1, stop, k] = last - other // KEPT
                other = int(backward[other // KEPT, segments - k, other % KEPT, PARENT])


class Paths:
    """Good placements of up to `most` segments with their knots among `candidates`."""

    def __init__(self, sums: RangeSums, candidates: Array, least: int, most: int) -> None:
        self.stops = np.unique(np.concatenate([candidates, sums.x[:1], sums.x[-1:]]))
        upto, below = sums.x.searchsorted(self.stops, "right"), sums.x.searchsorted(self.stops)
        upto[0] = 0
        cells = sums.lines(upto)
        self.forward, self.backward = np.zeros((2, len(self.stops), most, KEPT, 5))
        self.forward[..., COST:PARENT] = self.backward[..., COST:PARENT] = np.inf
        extend_paths(self.stops, cells, upto, below, least, self.forward)
        extend_paths(
            self.stops[::-1].copy(), cells[::-1].copy(), -below[::-1], -upto[::-1], least, self.backward
        )

    def _joined(self, segments: int) -> tuple[Array, Indices]:
        costs = np.full((segments - 1, len(self.stops)), np.inf)
        routes = np.zeros((*costs.shape, segments + 1), np.int64)
        join_paths(self.forward, self.backward, costs, routes)
        return costs, routes

    def through(self, segments: int, knot: int, places: Array) -> list[Array | None]:
        """The knots of the cheapest path with this knot at each of `places`, which are candidates."""
        costs, routes = self._joined(segments)
        stops = self.stops.searchsorted(places)
        return [
            self.stops[routes[knot - 1, stop]] if costs[knot - 1, stop] < np.inf else None for stop in stops
        ]

    def best(self, segments: int, wanted: int) -> list[Array]:
        """The knots of the cheapest paths that lie in different valleys."""
        costs, routes = self._joined(segments)
        middle = costs[:, 1:-1]
        valleys = (middle < costs[:, :-2]) & (middle <= costs[:, 2:])
        ranked = routes[:, 1:-1][valleys][np.argsort(middle[valleys], kind="stable")]
        distinct: dict[bytes, Array] = {}
        for route in ranked:
            distinct.setdefault(route.tobytes(), self.stops[route])
            if len(distinct) == wanted:
                break
        return list(distinct.values())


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
        rest = span(points, tree, start + steps * stride, stop)
        fill_suffixes(points, tree, start, stride, rest, rights[: steps + 1])
        left = EMPTY
        for step in range(1, steps):
            split = start + step * stride
            left = merge(left, short_span(points, tree, split - stride, stride))
            gain = rights[0, RSS] - left[RSS]
            offer(features[2 * j], gain - rights[step, RSS], split - 1, split, split)
            if stride == 1:
                offer(features[2 * j + 1], 0.8 * (gain - rights[step + 1, RSS]), split - 1, split, split + 1)


def feature_knots(sums: RangeSums, knots: Array, values: Array, wanted: int) -> Array:
    """Knots for the `wanted` strongest features of each kind (bumps and jumps) that the line misses."""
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
