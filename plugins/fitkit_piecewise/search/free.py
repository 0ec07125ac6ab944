"""The search for a continuous least-squares broken line with no constraints."""

from dataclasses import dataclass

import numpy as np

from fitkit.plugin import Array
from fitkit_piecewise.range_sums import RangeSums
from fitkit_piecewise.search.branch_and_bound import BranchAndBound
from fitkit_piecewise.search.candidates import Paths, feature_knots
from fitkit_piecewise.search.descent import Chain, descend, survey

GOLDEN = 0.6180339887498949
"""Multiples of it spread evenly over [0, 1), so each round looks somewhere new with no random number."""
BETTER = 1 - 1e-11
COARSE_SCAN, FINE_SCAN = 24, 1 << 14
"""How many places a scan tries before it closes in, while exploring and when finishing."""
FEATURE_POINTS = 50_000
"""Looking for features takes a pass over the points, so for more than these it is done once."""
PROOF_POINTS, PROOF_STEPS = 400, 150_000


@dataclass(slots=True)
class Placement:
    rss: float
    knots: Array
    """The breakpoints, with the first and last x around them."""
    proven: bool = False


def even_knots(x: Array, segments: int) -> Array:
    return x[np.arange(segments + 1) * (len(x) - 1) // segments]


class FreeSearch:
    """Keeps the best placements found for each segment count, since each count feeds its neighbours."""

    def __init__(self, sums: RangeSums, least: int, most: int, effort: int = 1) -> None:
        self.sums, self.least, self.most, self.effort = sums, least, most, effort
        self.found: dict[int, list[Placement]] = {k: [] for k in range(1, most + 2)}
        work = np.zeros((2, most + 2), np.int64), np.zeros((3, most + 1, 6)), np.zeros((2, most + 2))
        self._chain = Chain(sums.x, sums.points, sums.tree, least, *work)
        self._coarse, self._fine = np.empty((COARSE_SCAN, 6)), np.empty((min(FINE_SCAN, len(sums)), 6))
        self._features: Array | None = None
        self._prover: BranchAndBound | None = None
        self._rounds = self.descents = 0

    def best(self, segments: int) -> Placement:
        return self.found[segments][0]

    def sketch(self, counts: list[int]) -> None:
        """Find a good placement for each count: nearly always the best basin, if not yet its lowest point."""
        for k in (k for k in counts if k <= 2):
            # One scan of every gap settles a single breakpoint.
            self.descend(even_knots(self.sums.x, k), np.empty((len(self.sums), 6)))
            self.best(k).proven = True
        hard = [k for k in counts if k > 2]
        if not hard:
            return
        size = len(self.sums)
        grid = self._grid(min(size, 24 + 4 * max(hard)) if size > 60 else size)
        self._recombine(grid, hard, 2)
        for k in hard:
            if not self.found[k]:
                self.descend(even_knots(self.sums.x, k))
        for k in hard:
            if k - 1 in counts:
                self._grow(self.best(k - 1).knots, 1)

    def greedy_costs(self, most: int) -> Array:
        """The RSS of 1, 2, ... segments, adding one knot at a time."""
        found = [self.descend(even_knots(self.sums.x, 1))]
        while len(found) < most and (grown := self._grow(found[-1].knots, 1)):
            found += grown
        return np.array([placement.rss for placement in found])

    def finish(self, segments: int, prove: bool = False) -> Placement:
        """Take the sketch to the bottom of its basin."""
        if not (self.best(segments).proven or (prove and self._prove(segments, PROOF_STEPS // 10))):
            self.descend(self.best(segments).knots)
        return self.best(segments)

    def refine(self, segments: int) -> Placement:
        """Search hard around the sketch, and prove the result if that is cheap."""
        if self.best(segments).proven or self._prove(segments, PROOF_STEPS // 3):
            return self.best(segments)
        rss = self.best(segments).rss
        idle, patience = 0, 2
        for _ in range(30 * self.effort):
            before = self.best(segments).rss
            candidates = self._candidates(segments, 12 if patience == 2 else 30)
            self._recombine(candidates, [segments], 2 + segments // 2)
            self._exchange(segments)
            if patience == 2 and self._is_contested(segments):
                patience = 8 if segments <= 16 else 3
                if len(self.sums) <= 160:
                    x = self.sums.x
                    everywhere = np.append(x, (x[1:] + x[:-1]) / 2) if len(x) <= 80 else x
                    self._recombine(everywhere, [segments], 2 * segments)
            idle = 0 if self.best(segments).rss < before * (1 - 0.05 / len(self.sums)) else idle + 1
            if idle >= patience * self.effort:
                break
        self._finish(segments)
        if self.best(segments).rss < rss * BETTER or self.effort > 1:
            self._prove(segments, PROOF_STEPS)
        return self.best(segments)

    def downhill(
        self, start: Array, scan: Array | None = None, goal: float = np.inf, held: int = 0
    ) -> Placement:
        """The local minimum from `start`, in which knot `held` has not moved."""
        knots = start.copy()
        self.descents += 1
        rss = descend(self._chain, knots, self._coarse if scan is None else scan, goal, held)
        return Placement(rss, knots)

    def profile(self, starts: Array, held: int) -> list[Placement]:
        """For each row of knots, the best placement found that keeps its knot `held`."""
        segments = starts.shape[1] - 1
        if segments == 2:
            return [self.downhill(start, held=held) for start in starts]
        candidates = np.concatenate([starts[:, held], starts[0], starts[-1], self._grid(24 + 4 * segments)])
        paths = Paths(self.sums, candidates, self.least, segments)
        found = []
        for start, route in zip(starts, paths.through(segments, held, starts[:, held])):
            rivals = [self.downhill(knots, held=held) for knots in (start, route) if knots is not None]
            best = min(rivals, key=lambda placement: placement.rss)
            found.append(self.downhill(best.knots, self._fine, held=held) if segments == 3 else best)
        return found

    def descend(self, start: Array, scan: Array | None = None) -> Placement:
        """Go downhill from `start`, and keep the result if it is among the best."""
        rivals = self.found[len(start) - 1]
        placement = self.downhill(start, scan, rivals[0].rss if rivals else np.inf)
        rss, knots = placement.rss, placement.knots
        if rss < np.inf and all(not rss * BETTER <= rival.rss <= rss / BETTER for rival in rivals):
            rivals.append(placement)
            rivals.sort(key=lambda rival: rival.rss)
            del rivals[4:]
        elif rivals and rss < rivals[0].rss:
            rivals[0].rss, rivals[0].knots = rss, knots
        return placement

    def heights(self, knots: Array) -> Array:
        """The best line's value at each of these knots."""
        return self._survey(knots, self._coarse[:0])[:, 4]

    def fitted(self, knots: Array) -> Array:
        return np.interp(self.sums.x, knots, self.heights(knots))

    def valleys(self, segments: int, wanted: int) -> list[Array]:
        """Placements in other valleys than the best, which may win under another cost."""
        if segments == 1:
            return []
        paths = Paths(self.sums, self._grid(min(len(self.sums), 60)), self.least, segments)
        return [rival.knots for rival in self.found[segments][1:]] + paths.best(segments, wanted)

    def _survey(self, knots: Array, scan: Array | None = None) -> Array:
        found = np.zeros((len(knots), 5))
        survey(self._chain, knots, self._coarse if scan is None else scan, found)
        return found

    def _grid(self, size: int) -> Array:
        """Candidates spread by rank, and a third as many by value for where the points are sparse."""
        x = self.sums.x
        self._rounds += 1
        spread = (np.arange(size) + self._rounds * GOLDEN % 1) / size
        return np.concatenate([x[(spread * len(x)).astype(np.int64)], x[0] + spread[::3] * (x[-1] - x[0])])

    def _candidates(self, segments: int, grid: int) -> Array:
        """The knots of the leaders, points beside the best one's, the features and a new grid."""
        x, best = self.sums.x, self.best(segments).knots
        leaders = [rival.knots for rival in self.found[segments][:3]]
        leaders += [self.best(k).knots for k in (segments - 1, segments + 1) if self.found[k]]
        ranks = x.searchsorted(best)
        reach = (np.arange(2 * segments - 2) + self._rounds * 7) * GOLDEN % 1
        offsets = np.repeat(np.diff(ranks) / 2 + 1, 2)[1:-1] ** reach * np.tile([-1, 1], segments - 1)
        beside = x.take(np.repeat(ranks[1:-1], 2) + offsets.astype(np.int64), mode="clip")
        return np.concatenate([*leaders, beside, self._feature_knots(best), self._grid(grid + segments)])

    def _feature_knots(self, knots: Array) -> Array:
        """A feature shows only once the knots that half follow it are gone, so each round drops others."""
        wanted = 4 + len(knots) // 3
        if len(self.sums) > FEATURE_POINTS * self.effort:
            if self._features is None:
                self._features = feature_knots(self.sums, knots, self.heights(knots), 2 * wanted)
            return self._features
        kept = (np.arange(len(knots)) + self._rounds * 3) * GOLDEN % 1 < (0.6 if self._rounds % 3 else 1)
        kept[[0, -1]] = True
        thinned = knots if kept.all() else self.descend(knots[kept]).knots
        return feature_knots(self.sums, thinned, self.heights(thinned), wanted)

    def _recombine(self, candidates: Array, counts: list[int], tries: int) -> None:
        paths = Paths(self.sums, candidates, self.least, max(counts))
        for k in counts:
            for knots in paths.best(k, tries):
                self.descend(knots)

    def _grow(self, knots: Array, tries: int) -> list[Placement]:
        """Add a knot where that helps most."""
        costs, places = self._survey(knots)[:-1, :2].T
        chosen = [j for j in np.argsort(costs, kind="stable")[:tries] if costs[j] < np.inf]
        return [
            self.descend(np.concatenate([knots[: j + 1], places[j : j + 1], knots[j + 1 :]])) for j in chosen
        ]

    def _exchange(self, segments: int) -> None:
        """Move a knot elsewhere by way of one segment more, which lets its neighbours settle first."""
        for grown in self._grow(self.best(segments).knots, 2):
            self._shrink(grown.knots)

    def _shrink(self, knots: Array) -> None:
        """Drop each of the two knots that bend the line least."""
        widths, ranks = knots[1:] - knots[:-1], self.sums.x.searchsorted(knots)
        slopes = np.diff(self.heights(knots)) / widths
        heights = (slopes[1:] - slopes[:-1]) / (1 / widths[1:] + 1 / widths[:-1])
        for j in np.argsort(heights**2 * (ranks[2:] - ranks[:-2]), kind="stable")[:2] + 1:
            self.descend(np.concatenate([knots[:j], knots[j + 1 :]]))

    def _is_contested(self, segments: int) -> bool:
        """Whether some knot earns little more than noise would give it, so that many placements compete."""
        self._shrink(self.best(segments).knots)
        rss = self.best(segments).rss
        return self.best(segments - 1).rss - rss < 60 * rss / len(self.sums)

    def _finish(self, segments: int) -> None:
        """Try every point for each knot, and the places that pay only once its neighbours follow."""
        for _ in range(10):
            self.descend(self.best(segments).knots, self._fine)
            before, knots = self.best(segments).rss, self.best(segments).knots
            places = self._survey(knots)[:, 3]
            for j in range(1, segments):
                if places[j] != knots[j]:
                    self.descend(np.concatenate([knots[:j], places[j : j + 1], knots[j + 1 :]]))
            if self.best(segments).rss >= before * BETTER:
                break

    def _prove(self, segments: int, steps: int) -> bool:
        if len(self.sums) > PROOF_POINTS * self.effort**0.5:
            return False
        self._prover = self._prover or BranchAndBound(self.sums, self.least, self.most)
        best = self.best(segments)
        best.rss, best.proven = self._prover.prove(best.knots, best.rss, steps * self.effort)
        return best.proven
