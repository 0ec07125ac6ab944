"""The search for a least-squares line with constraints, further predictors or correlated noise."""

from typing import TYPE_CHECKING

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit_piecewise.rules import BEND, COEFFICIENT, HEIGHT, SLOPE
from fitkit_piecewise.search import placements as at
from fitkit_piecewise.search.free import GOLDEN, FreeSearch, Placement
from fitkit_piecewise.search.jumps import best_splits
from fitkit_piecewise.search.placements import Setting, fill_heap, settle
from fitkit_piecewise.search.walks import descend, try_all

if TYPE_CHECKING:
    from fitkit_piecewise.problem import BreakpointProblem

MOST_PLACEMENTS, MOST_PLACEMENTS_IN_REFIT = 100_000, 1000
"""Up to so many, all are tried."""


class ConstrainedSearch:
    """Knots are in the scaled units of the problem's `series`, and `weights` follow its sorted rows."""

    def __init__(self, problem: "BreakpointProblem", weights: Array | None) -> None:
        self.problem, self.series, self.weights = problem, problem.series, weights
        curve, series, rules = problem.curve, problem.series, problem.rules
        self.count = curve.segments
        others = problem.data.x[curve.others][:, series.order]
        self._centres = others.mean(axis=1)
        self._units = np.where(np.ptp(others, axis=1) > 0, np.ptp(others, axis=1), 1.0)
        # Heights are those at 0 in the further predictors, so a rule on a height forbids centring them.
        if any(rule.quantity == HEIGHT for rule in rules.linear):
            self._centres[:] = 0.0
        self.others = (others - self._centres[:, None]) / self._units[:, None]
        self.level = float(series.y.mean())
        ranges = series.x_scale.inward(np.array([rules.earliest, rules.latest]))
        stops = series.x
        if curve.continuous and not rules.is_empty:
            marks = np.concatenate([series.x_scale.inward(rules.landmarks), ranges.ravel()])
            stops = np.union1d(stops, marks[(marks > stops[0]) & (marks < stops[-1])])
        count, limits, size = self.count, len(rules.linear), 2 * self.count + len(others)
        heap, products = self._sums()
        self.setting = Setting(
            x=series.x,
            stops=stops,
            heap=heap,
            products=products,
            rules=self._scaled_rules(),
            ranges=ranges,
            equalities=rules.equalities,
            least=rules.least,
            continuous=curve.continuous,
            layout=np.zeros((5, count + 1), np.int64),
            ends=np.zeros((3, count + 1)),
            sums=np.full((count, heap.shape[1]), np.nan),
            gram=np.zeros((size, size)),
            vectors=np.zeros((2, size)),
            normals=np.zeros((limits, size)),
            needs=np.zeros(limits),
            work=np.zeros((limits + 2, limits)),
            active=np.zeros(limits, np.int64),
        )
        self._spare = np.zeros((2, count + 1))
        self.is_exact = not problem.objective.correlation or self._is_a_series()

    def _is_a_series(self) -> bool:
        """Whether the points that are correlated are neighbours in x. With several predictors, rows are."""
        return not self.problem.curve.others or isinstance(self.series.order, slice)

    def _sums(self) -> tuple[Array, Array]:
        """Correlated noise weighs each point, and also the squared difference between neighbours (a link)."""
        series, size = self.series, len(self.series.x)
        targets = np.concatenate([series.y[None] - self.level, self.others])
        weights = np.ones(len(series.y)) if self.weights is None else self.weights
        heap = np.zeros((2 * size, at.TARGETS + 2 * len(targets)))
        leaves = heap[size:]
        if (correlation := self.problem.objective.correlation) and self._is_a_series():
            root = np.sqrt(weights)
            links = correlation / (1 - correlation**2) * root[1:] * root[:-1]
            weights = weights * (1 + correlation**2) / (1 - correlation**2)
            weights[[0, -1]] /= 1 + correlation**2
            weighted = targets * weights
            weighted[:, 1:] -= links * targets[:, :-1]
            weighted[:, :-1] -= links * targets[:, 1:]
            weights[1:] -= links
            weights[:-1] -= links
            leaves[:-1, at.LINK] = links if series.firsts is None else links[series.firsts[1:] - 1]
            leaves[:-1, at.STIFFNESS] = leaves[:-1, at.LINK] * np.diff(series.x) ** 2
        else:
            weighted = targets * weights
        leaves[:, at.ANCHOR], leaves[:, at.S0] = series.x, series.by_level(weights)
        leaves[:, at.TARGETS :: 2] = series.by_level(weighted).T
        fill_heap(heap)
        return heap, weighted @ targets.T

    def _scaled_rules(self) -> Array:
        x_scale, y_scale = self.series.x_scale, self.series.y_scale
        table = np.array(self.problem.rules.linear, dtype=np.float64).reshape(-1, 6)
        for row, rule in zip(table, self.problem.rules.linear):
            row[3], row[5] = (rule.x - x_scale.offset) / x_scale.unit, rule.bound / y_scale.unit
            if rule.quantity == HEIGHT:
                row[5] = (rule.bound - rule.sign * y_scale.offset) / y_scale.unit - rule.sign * self.level
            elif rule.quantity in (SLOPE, BEND):
                row[5] *= x_scale.unit
            elif rule.quantity == COEFFICIENT:
                row[5] *= self._units[rule.place]
        return table

    def descend(self, start: Array, far: bool = True) -> Placement:
        knots = self.allowed(start)
        return Placement(descend(self.setting, knots, self._spare, far), knots)

    def fitted(self, knots: Array) -> Array:
        """The scaled curve at each sorted row."""
        s = self.setting
        settle(s, knots.copy(), np.inf)
        segment = knots[1:-1].searchsorted(s.x)
        share = (s.x - s.ends[at.FROM, segment]) / (s.ends[at.TO] - s.ends[at.FROM])[segment]
        left, right = s.vectors[0, s.layout[at.LEFT, segment]], s.vectors[0, s.layout[at.RIGHT, segment]]
        line = self.series.by_row(left + share * (right - left))
        return np.asarray(line + self._coefficients() @ self.others + self.level)

    def _coefficients(self) -> Array:
        first = self.setting.layout[at.RIGHT, self.count - 1] + 1
        return self.setting.vectors[0, first : first + len(self.others)]

    def allowed(self, knots: Array) -> Array:
        """Knots near these that keep to their ranges and leave each segment its points, if there are such."""
        s, knots = self.setting, knots.copy()
        x, shared, (earliest, latest) = s.x, int(s.continuous), s.ranges
        middles = x if s.continuous else np.append((x[1:] + x[:-1]) / 2, x[-1])
        if not s.continuous:
            knots[1:-1] = middles[x.searchsorted(knots[1:-1], "right") - 1]
        knots[1:-1] = np.clip(knots[1:-1], earliest, latest)
        for j in range(1, self.count):
            first = 0 if j == 1 else x.searchsorted(knots[j - 1], "left" if shared else "right")
            knots[j] = min(max(knots[j], middles[min(first + s.least - 1, len(x) - 1)]), latest[j - 1])
        for j in range(self.count - 1, 0, -1):
            last = x.searchsorted(knots[j + 1], "right") - s.least - 1 + shared
            knots[j] = max(min(knots[j], middles[max(last, 0)]), earliest[j - 1])
        return knots

    def _limits(self) -> Indices:
        """The first and last position of each breakpoint."""
        s = self.setting
        above = s.stops.searchsorted(s.ranges, "right")
        limits = 2 * above - 1 - (s.continuous & (s.stops[above - 1] == s.ranges))
        return np.asarray(np.clip(limits, 1, 2 * len(s.stops) - 3))

    def _placements(self) -> float:
        """How many there are to try, or a little more."""
        limits = self._limits()
        choices = (limits[1] - limits[0]) / (1 if self.setting.continuous else 2) + 1.0
        unlimited = np.isinf(self.setting.ranges).all(axis=0)
        with np.errstate(over="ignore"):
            return float(choices.prod() / np.arange(1.0, unlimited.sum() + 1).prod())

    def _unconstrained(self, coefficients: Array, thorough: bool) -> list[Array]:
        """The knots of good lines that ignore the constraints, once the further predictors are taken out."""
        series, s = self.series, self.setting
        sums = series.sums_of(series.y - coefficients @ self.others, self.weights)
        if not s.continuous:
            splits = best_splits(sums, [self.count], s.least)[self.count][0]
            return [np.concatenate([s.x[:1], s.x[splits - 1], s.x[-1:]])]
        free = FreeSearch(sums, s.least, self.count)
        free.sketch([self.count])
        if thorough:
            free.refine(self.count)
        return [placement.knots for placement in free.found[self.count]]

    def search(self, starts: list[Array], effort: int) -> list[Placement]:
        """Good placements, the best first. Effort 0 is for a refit, whose `starts` are good."""
        x, count = self.setting.x, self.count
        even = x[np.arange(count + 1) * (len(x) - 1) // count]
        if self._placements() <= (MOST_PLACEMENTS * effort or MOST_PLACEMENTS_IN_REFIT):
            found = [self.descend(start, far=effort > 0 and count > 2) for start in [*starts, even]]
            best = min(found, key=lambda placement: placement.rss)
            if count > 1:
                positions = np.zeros(count + 1, np.int64)
                best.rss = try_all(self.setting, best.knots, best.rss, self._spare, self._limits(), positions)
            best.proven = self.is_exact
            return _ranked(found)
        found = [self.descend(start) for start in (starts if starts and not effort else [*starts, even])]
        for _ in range(2 if len(self.others) and effort else 1):
            settle(self.setting, min(found, key=lambda placement: placement.rss).knots.copy(), np.inf)
            proposals = self._unconstrained(self._coefficients().copy(), effort > 0)
            found += [self.descend(knots) for knots in proposals[: 4 if effort else 1]]
        found = _ranked(found)
        idle = 0
        for attempt in range(1, 1 + 60 * effort * bool(found)):
            before = found[0].rss
            found = _ranked(
                [*found, self.descend(self._shaken(found[attempt % 2 % len(found)].knots, attempt))]
            )
            idle = 0 if found[0].rss < before * (1 - 1e-9) else idle + 1
            if idle == effort * (16 if count <= 12 else 4):
                break
        return found

    def _shaken(self, knots: Array, attempt: int) -> Array:
        """Two or three neighbouring knots moved together, to near where they were or to anywhere."""
        x, ranks = self.setting.x, self.setting.x.searchsorted(knots[1:-1])
        which, where, spread = attempt * np.array([GOLDEN, 2**0.5, 3**0.5]) % 1
        first = int(which * len(ranks))
        moved = np.arange(first, first + min(2 + (attempt % 3 == 0), len(ranks))) % len(ranks)
        if attempt % 4 == 1:
            ranks[moved] += int(np.copysign((len(x) / len(knots)) ** spread, where - 0.5))
        else:
            ranks[moved] = (where * len(x) + np.arange(len(moved)) * (len(x) / 2) ** spread) % len(x)
        return np.concatenate([knots[:1], np.sort(x.take(ranks, mode="clip")), knots[-1:]])


def _ranked(found: list[Placement]) -> list[Placement]:
    """The best few that differ."""
    ranked: list[Placement] = []
    for placement in sorted(found, key=lambda placement: (placement.rss, not placement.proven)):
        if placement.rss < np.inf and (
            not ranked or placement.rss - ranked[-1].rss > 1e-10 * abs(placement.rss)
        ):
            ranked.append(placement)
    return ranked[:4]
