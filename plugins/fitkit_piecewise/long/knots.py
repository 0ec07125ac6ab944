"""The search for the knots of polynomial pieces: a quick merge, then exact moves of one knot at a time."""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.long.scans import ScanSpace, survey
from fitkit_piecewise.search.free import GOLDEN, even_knots

SETTLED = 1e-11
"""The share of the RSS that a last pass over the knots may gain."""
_MOST_PASSES = 200
_ROUNDS = 8
_WORK, _TRIES = 600_000, 120
"""The tries from other starts: so many points in all, and at most so many times the knots squared."""
_EXCHANGES = 4
_PATIENCE = 15
"""After so many vain tries for each knot, the search moves on to another valley."""
_POINTS_PER_TERM = 4
"""In the pieces from which merging starts."""


class KnotSearch:
    """`knots` are the breakpoints with the first and last x around them."""

    def __init__(self, points: Array, degree: int, is_joined: bool, least: int) -> None:
        self.x, self.terms, self.least, self.is_joined = points[:, 0].copy(), degree + 1, least, is_joined
        states = np.empty((len(points) + 3, (degree + 2) * (degree + 3) // 2))
        self._work = ScanSpace(
            self.x, points, tuple(range(self.terms)), is_joined, least, states, np.empty(degree + 2)
        )
        self.rounding = float(points[:, 2].sum()) * 1e-28

    def _survey(
        self, knots: Array, span: int, moving: Indices | None = None, is_local: bool = False
    ) -> tuple[float, Array]:
        found = np.empty((len(knots) - max(span, 1), 2 if span else self._work.states.shape[1]))
        moving = np.ones(len(knots), np.int64) if moving is None else moving
        return survey(self._work, knots, span, moving, is_local, np.empty((len(knots), 3)), found), found

    def has_room(self, knots: Array) -> bool:
        upto = self.x.searchsorted(knots, "right")
        below = self.x.searchsorted(knots[:-1]) if self.is_joined else np.append(0, upto[1:-1])
        return bool((upto[1:] - below >= self.least).all())

    def triangles(self, knots: Array) -> tuple[Array, Array, Array]:
        """For each piece U, D and c, where U'DU is its information and U c its coefficients' target."""
        whole = np.zeros((len(knots) - 1, self.terms + 1, self.terms + 1))
        whole[:, *np.triu_indices(self.terms + 1)] = self._survey(knots, 0)[1]
        unit = np.triu(whole[:, :-1, :-1], 1) + np.eye(self.terms)
        return unit, whole.diagonal(0, 1, 2)[:, :-1], whole[:, :-1, -1:]

    def coefficients(self, knots: Array) -> Array:
        unit, _, target = self.triangles(knots)
        return np.asarray(np.linalg.solve(unit, target)[:, :, 0].T)

    def rss(self, knots: Array) -> float:
        return self._survey(knots, 0)[0]

    def gain_nearby(self, knots: Array, moving: Indices) -> float:
        return self.rss(knots) - self._survey(knots.copy(), 2, moving, is_local=True)[0]

    def descend(
        self, knots: Array, tolerance: float = SETTLED, moving: Indices | None = None, goal: float = np.inf
    ) -> float:
        """Moves the knots, and returns the RSS. Gives up once its progress shows that `goal` is too low."""
        rss = np.inf
        for _ in range(_MOST_PASSES):
            before, rss = rss, self._survey(knots, 2, moving)[0]
            if not before - rss > max(tolerance * rss, self.rounding, 0.1 * (rss - goal)):
                break
        return rss

    def even(self, count: int) -> Array:
        if self.is_joined:
            return even_knots(self.x, count)
        return self.between(np.arange(1, count) * len(self.x) // count)

    def between(self, splits: Indices) -> Array:
        return np.concatenate([self.x[:1], (self.x[splits - 1] + self.x[splits]) / 2, self.x[-1:]])

    def fine(self) -> Array:
        return self.even(max(len(self.x) // max(_POINTS_PER_TERM * self.terms, self.least), 1))

    def grown(self, knots: Array, price: float, most: int | None = None) -> Array:
        """With a knot more in each piece where that gains over `price`; the best `most` of them."""
        rss, found = self._survey(knots, 1)
        chosen = _local_minima(found[:, 0], 1, rss - price, most)
        return np.insert(knots, chosen + 1, found[chosen, 1])

    def merged(self, knots: Array, price: float, most: int | None = None, dropped: int = 1) -> Array:
        """With runs of knots made one, where each `dropped` costs under `price`; the cheapest `most` runs."""
        if len(knots) < 3 + dropped:
            return knots
        rss, found = self._survey(knots, 2 + dropped)
        chosen = _local_minima(found[:, 0], 1 + dropped, rss + dropped * price, most)
        knots = knots.copy()
        knots[chosen + 1] = found[chosen, 1]
        return np.delete(knots, (chosen[:, None] + 2 + np.arange(dropped)).ravel())

    def thinned(self, knots: Array, price: float, fewest: int = 2) -> Array:
        while len(knots) > fewest + 1:
            before, knots = len(knots), self.merged(knots, price, len(knots) - 1 - fewest)
            if len(knots) == before:
                break
        return knots

    def at_price(self, knots: Array, price: float, most: int) -> Array:
        """Lower the RSS + `price` for each knot, until that ends or there are over `most` pieces."""
        score = np.inf
        for _ in range(_ROUNDS):
            # A cheap knot too many lets its neighbours find places that no single move leads to.
            trial = self.grown(knots, price / 3) if score < np.inf else self.thinned(knots, price / 3).copy()
            self.descend(trial, 1.0)
            # The knots of a spike pay only together.
            trial = self.thinned(self.merged(self.thinned(trial, price), price, dropped=3), price)
            trial = self.merged(trial, price, dropped=2)
            new = self.descend(trial, len(trial) / len(self.x) / 10) + price * len(trial)
            if new < score:
                knots = trial
            if new > score - price * (0.1 + len(knots) / 200) or len(knots) > most + 1:
                break
            score = new
        return knots

    def for_count(self, count: int, starts: list[Array], effort: float) -> Array:
        if count <= 2:
            starts, effort = [self.even(count)], 0
        else:
            starts = [*starts, self.even(count), self._merged_to(count)]
        rss, best = min(
            ((self.descend(knots, 1e-6), knots) for knots in starts if self.has_room(knots)),
            key=lambda pair: pair[0],
        )
        here, lowest, idle = best, rss, 0
        for attempt in range(int(min(_WORK / len(self.x) + _EXCHANGES, _TRIES * (count - 1) ** 2) * effort)):
            is_stuck = idle > _PATIENCE * count
            knots = (
                self._exchanged(here, attempt)
                if attempt < _EXCHANGES
                else self._shaken(here, attempt, is_stuck)
            )
            lowest, idle = np.inf if is_stuck else lowest, idle + 1
            if len(knots) == len(best) and (found := self.descend(knots, 1e-6, goal=lowest)) < lowest:
                here, lowest, idle = knots, found, 0 if found < lowest * (1 - 1e-5) else idle
                if found < rss:
                    rss, best = found, knots
        self.descend(best)
        return best

    def _merged_to(self, count: int) -> Array:
        knots = self.fine()
        price = max(self.rss(knots) / len(self.x), self.rounding)
        while len(knots) > count + 1 and price < np.inf:
            knots, price = self.thinned(knots, price, count), 4 * price
            self.descend(knots, 1.0)
        return knots if len(knots) == count + 1 else self.even(count)

    def _exchanged(self, knots: Array, attempt: int) -> Array:
        """Move knots elsewhere by way of more pieces, which lets their neighbours settle first."""
        count = len(knots) - 1
        more = self.grown(knots, -np.inf, 1 + count * attempt // 16)
        self.descend(more, 1e-4)
        return self.thinned(more, np.inf, count).copy()

    def _shaken(self, knots: Array, attempt: int, moves_all: bool) -> Array:
        """By turns: one knot moved anywhere, two moved so as to hold a narrow piece, and all nudged."""
        count, size, width = len(knots) - 1, len(self.x), self.least - self.is_joined
        shares = (attempt * GOLDEN * np.sqrt(np.arange(2, count + 4) + GOLDEN)) % 1
        ranks, anywhere = self.x.searchsorted(knots[1:-1]), (shares[3:] * size).astype(np.int64)
        one = int(shares[0] * (count - 1))
        if moves_all:
            ranks = anywhere
        elif attempt % 4 == 0:
            ranks[one] = anywhere[0]
        elif attempt % 4 == 1:
            ranks += np.rint((2 * shares[3:] - 1) * (2 + shares[2] ** 3 * size / count)).astype(np.int64)
        else:
            other = (one + 1 + int(shares[1] * (count - 2))) % (count - 1)
            ranks[[one, other]] = (
                anywhere[0],
                anywhere[0] + int((attempt % 4 - 2) * shares[2] * 3 * self.least),
            )
        # Crowded knots are pushed apart.
        needed = width * np.arange(1, count)
        spare = np.clip(np.sort(ranks) - needed, 0, size - self.is_joined - count * width)
        ranks = np.maximum.accumulate(spare) + needed
        return self.x[np.concatenate([[0], ranks, [-1]])] if self.is_joined else self.between(ranks)


def _local_minima(costs: Array, reach: int, below: float, most: int | None) -> Indices:
    """Those under `below` that are lowest within `reach` on each side: moves that leave each other alone."""
    is_lowest = costs < below
    for shift in range(1, reach + 1):
        is_lowest[shift:] &= costs[shift:] < costs[:-shift]
        is_lowest[:-shift] &= costs[:-shift] <= costs[shift:]
    chosen = np.flatnonzero(is_lowest)
    return np.sort(chosen[np.argsort(costs[chosen], kind="stable")[:most]])
