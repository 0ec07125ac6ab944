"""The exact best steps, by dynamic programming with functional pruning (Rigaill; Maidstone and others).

The cost of the points so far is a function of the last step's level: the least of one parabola for each place
where that step may begin. Only the few places that are best for some level are kept.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.jit import kernel


@kernel(_nrt=False)
def add_step(
    sums: Array,
    least: int,
    before: Array,
    price: float,
    costs: Array,
    parents: Indices,
    edges: Array,
    owners: Indices,
) -> None:
    """`costs[t]` becomes the least of `before[s]` + `price` + the cost of one step from point s up to t.

    `before` may be `costs` itself, for any number of steps. Costs leave out the sum of squares of y.
    `sums` has the running totals of the weights and of weight times y, where y lies within -1 to 1.
    `owners[side, i]` is the best s for the levels from `edges[side, i]` to the next edge.
    """
    count, side = 0, 0
    for end in range(least, len(costs)):
        new = end - least
        if before[new] < np.inf:
            other, kept, is_open = 1 - side, 0, False
            if count == 0:
                edges[other, 0], owners[other, 0], kept = -1.0, new, 1
            for at in range(count):
                old, left, right = owners[side, at], edges[side, at], edges[side, at + 1]
                weight, total = sums[new, 0] - sums[old, 0], sums[new, 1] - sums[old, 1]
                lead, low, high = before[new] - before[old], left, right
                if max(left * (weight * left - 2 * total), right * (weight * right - 2 * total)) >= lead:
                    reach = np.sqrt(max(total * total + weight * lead, 0.0))
                    low, high = max(left, (total - reach) / weight), min(right, (total + reach) / weight)
                if not is_open and (low > left or not low < high):
                    edges[other, kept], owners[other, kept], is_open = left, new, True
                    kept += 1
                if low < high:
                    edges[other, kept], owners[other, kept], is_open = low, old, high < right
                    edges[other, kept + 1], owners[other, kept + 1] = high, new
                    kept += 1 + is_open
            count, side = kept, other
            edges[side, count] = 1.0
        best, parent = np.inf, 0
        for at in range(count):
            old = owners[side, at]
            total = sums[end, 1] - sums[old, 1]
            cost = before[old] - total * total / (sums[end, 0] - sums[old, 0])
            if cost < best:
                best, parent = cost, old
        costs[end], parents[end] = best + price, parent


class Steps:
    """Its splits are the index of the first point of each step after the first."""

    def __init__(self, y: Array, weights: Array, least: int) -> None:
        centred = y - y.mean()
        self.unit = float(np.abs(centred).max()) or 1.0
        self.least, self.size = least, len(y) + 1
        self.sums = np.zeros((self.size, 2))
        np.cumsum(weights, out=self.sums[1:, 0])
        np.cumsum(weights * centred / self.unit, out=self.sums[1:, 1])
        # Each new parabola adds at most two stretches to the envelope.
        self._work = np.empty((2, 2 * self.size + 2)), np.empty((2, 2 * self.size + 2), np.int64)

    def _empty(self) -> Array:
        return np.append(0.0, np.full(self.size - 1, np.inf))

    def at_price(self, price: float) -> Indices:
        """The least RSS + `price` for each step, which is also the least RSS of that many steps."""
        costs, parents = self._empty(), np.zeros(self.size, np.int64)
        add_step(self.sums, self.least, costs, price / self.unit**2, costs, parents, *self._work)
        route = [self.size - 1]
        while route[-1]:
            route.append(parents[route[-1]])
        return np.array(route[-2:0:-1], dtype=np.int64)

    def for_counts(self, counts: list[int]) -> list[Indices]:
        before, parents = self._empty(), np.zeros(self.size, np.int64)
        tables = []
        for _ in range(max(counts)):
            costs = np.full(self.size, np.inf)
            add_step(self.sums, self.least, before, 0.0, costs, parents, *self._work)
            # Neighbouring ends mostly share a parent, so only the changes are kept.
            changes = np.flatnonzero(np.diff(parents, prepend=-1))
            tables.append((changes, parents[changes]))
            before = costs
        found = []
        for count in counts:
            route = [self.size - 1]
            for changes, starts in tables[count - 1 : 0 : -1]:
                route.append(starts[changes.searchsorted(route[-1], "right") - 1])
            found.append(np.array(route[:0:-1], dtype=np.int64))
        return found
