"""The search for a least-squares line with constraints, further predictors or correlated noise.

Position 2s is on stop s and 2s + 1 in the gap after it. Jumps take only the gaps.
"""

import numpy as np

from fitkit.plugin import Array, Indices
from fitkit.plugin.numerics import AR1
from fitkit_piecewise.problem import BreakpointProblem
from fitkit_piecewise.range_sums import RangeSums, count_upto, inner, outer
from fitkit_piecewise.search.free import GOLDEN, FreeSearch, Placement, even_knots
from fitkit_piecewise.search.jumps import best_splits
from fitkit_piecewise.search.normal_equations import CROSSING, FROM, LEFT, RIGHT, TO, Workspace, settle

MOST_PLACEMENTS, MOST_PLACEMENTS_IN_REFIT = 100_000, 1000
"""Up to so many, all are tried."""
GAIN = 1 - 1e-12
WHOLE, ZOOM = 64, 16
"""How many positions a scan tries across the data, and then in each narrower window."""


@inner
def place(stops: Array, position: int) -> float:
    return float((stops[position // 2] + stops[(position + 1) // 2]) / 2)


@inner
def keep_if_lower(s: Workspace, trial: Array, best: Array, cost: float) -> float:
    lower = settle(s, trial, cost * GAIN)
    if not lower < cost * GAIN:
        return cost
    for j in range(len(best)):
        best[j] = trial[j]
    return lower


@outer
def descend(s: Workspace, knots: Array, spare: Array, far: bool) -> float:
    """Move `knots` downhill and return the cost. With `far`, a knot may even pass its neighbours."""
    trial, origin, count, last = spare[0], spare[1], len(knots) - 1, 2 * len(s.stops) - 2
    cost = settle(s, knots, np.inf)
    for _ in range(50):
        before = cost
        for moving in range(1, count):
            if s.ranges[0, moving - 1] == s.ranges[1, moving - 1]:
                continue
            for j in range(count + 1):
                origin[j] = knots[j]
            here = 2 * count_upto(s.stops, knots[moving]) - 1
            centre, reach = here, last if far else ZOOM // 2
            stride = (last // WHOLE) | 1 if far and last > 4 * WHOLE else 1
            while True:
                for position in range(centre - reach // stride * stride, centre + reach + 1, stride):
                    position |= not s.continuous
                    if not 0 < position < last:
                        continue
                    j, knot = moving, place(s.stops, position)
                    for other in range(count + 1):
                        trial[other] = origin[other]
                    while trial[j - 1] > knot:
                        trial[j], j = trial[j - 1], j - 1
                    while trial[j + 1] < knot:
                        trial[j], j = trial[j + 1], j + 1
                    trial[j] = knot
                    lower = keep_if_lower(s, trial, knots, cost)
                    if lower < cost:
                        cost, here = lower, position
                if stride == 1:
                    break
                centre, reach, stride = here, stride, (2 * stride // ZOOM) | 1
        for _ in range(8 if s.continuous and cost < np.inf else 0):
            for j in range(count + 1):
                trial[j] = knots[j]
                if 0 < j < count and s.ranges[0, j - 1] < trial[j] < s.ranges[1, j - 1]:
                    trial[j] = place(s.stops, 2 * count_upto(s.stops, knots[j]) - 1)
            settle(s, trial, np.inf)
            for j in range(count + 1):
                trial[j] = s.ends[CROSSING, j]
            previous, cost = cost, keep_if_lower(s, trial, knots, cost)
            if cost == previous:
                break
        if not cost < before * GAIN:
            break
    return cost


@outer
def try_all(
    s: Workspace, knots: Array, cost: float, spare: Array, limits: Indices, positions: Indices
) -> float:
    """Improve `knots` by every ascending choice of positions within `limits`."""
    trial, count, j = spare[0], len(knots) - 1, 1
    stride = 1 if s.continuous else 2
    positions[0], positions[1] = 0, limits[0, 0] - stride
    while j:
        positions[j] += stride
        if positions[j] > limits[1, j - 1]:
            j -= 1
        elif j < count - 1:
            j += 1
            positions[j] = max(positions[j - 1] + stride, limits[0, j - 1]) - stride
        else:
            trial[0], trial[count] = knots[0], knots[count]
            for k in range(1, count):
                trial[k] = min(max(place(s.stops, positions[k]), s.ranges[0, k - 1]), s.ranges[1, k - 1])
            cost = keep_if_lower(s, trial, knots, cost)
    return cost


class ConstrainedSearch:
    """Knots are in the scaled units of the problem's `series`, and `weights` follow its sorted rows."""

    def __init__(self, problem: BreakpointProblem, weights: Array | None) -> None:
        self.problem, self.series, self.weights = problem, problem.series, weights
        curve, series, constraints = problem.curve, problem.series, problem.constraints
        self.count = curve.segments
        others = curve.further(problem.data.x)[:, series.order]
        units = np.where(np.ptp(others, axis=1) > 0, np.ptp(others, axis=1), 1.0)
        # Heights are those at 0 in the further predictors, so a constraint on one forbids centring them.
        centres = 0.0 if constraints.rows[:, 0].any() else others.mean(axis=1, keepdims=True)
        self.others = (others - centres) / units[:, None]
        self.level = float(series.y.mean())
        ranges = series.x_scale.inward(np.array([constraints.earliest, constraints.latest]))
        stops, through = series.x, series.x_scale.inward(constraints.through)
        if curve.continuous and not constraints.is_empty:
            marks = np.concatenate([through, ranges.ravel()])
            stops = np.union1d(stops, marks[(marks > stops[0]) & (marks < stops[-1])])
        count, limits, size = self.count, len(constraints.rows), 2 * self.count + len(others)
        covariance = problem.objective.covariance
        self.serial = covariance if isinstance(covariance, AR1) and covariance.links_points else None
        self.correlations = self.serial.links_along(problem.data, curve.along) if self.serial else None
        # Correlated points need not be neighbours in x. The search then takes them as independent.
        self.is_exact = self.correlations is not None or not problem.objective.links_points
        sums, links, products = self._sums()
        self.work = Workspace(
            x=series.x,
            stops=stops,
            points=np.array([each.points for each in sums]),
            trees=np.array([each.tree for each in sums]),
            links=links,
            products=products,
            rows=constraints.rows,
            bounds=self._scaled_bounds(units),
            through=through,
            origin=(curve.origin - series.x_scale.offset) / series.x_scale.unit,
            ranges=ranges,
            equalities=constraints.equalities,
            least=constraints.least,
            continuous=curve.continuous,
            layout=np.zeros((7, count + 1), np.int64),
            ends=np.zeros((3, count + 1)),
            lines=np.zeros((count, len(others) + 3, 6)),
            gram=np.zeros((size, size)),
            vectors=np.zeros((2, size)),
            normals=np.zeros((limits, size)),
            needs=np.zeros(limits),
            work=np.zeros((limits + 2, limits)),
            active=np.zeros(limits, np.int64),
        )
        self._spare = np.zeros((2, count + 1))

    def _sums(self) -> tuple[list[RangeSums], Array, Array]:
        """Correlated noise weighs each point, and also the squared difference between neighbours (a link)."""
        series, targets = self.series, np.concatenate([self.series.y[None] - self.level, self.others])
        given = np.ones(len(series.y)) if self.weights is None else self.weights
        if self.serial is None or self.correlations is None:
            sums = [series.sums_of(target, self.weights) for target in targets]
            return sums, np.zeros(len(series.x)), targets * given @ targets.T
        rho, (between, within), totals = self.correlations[1:], self.serial.variances, series.by_level(given)
        means = series.by_level(targets * given) / totals
        scatter, totals = targets - series.by_row(means), totals / between
        links = rho / (1 - rho**2) * np.sqrt(totals[1:]) * np.sqrt(totals[:-1])
        added = np.pad(rho**2 / (1 - rho**2), 1)
        weights = totals * (1 + added[1:] + added[:-1])
        weighted = means * weights
        weighted[:, 1:] -= links * means[:, :-1]
        weighted[:, :-1] -= links * means[:, 1:]
        weights[1:] -= links
        weights[:-1] -= links
        links = np.append(links, 0.0)
        # Beside a heavier point a weight can fall to 0 or below, and lines merge only weights of one sign.
        positive = np.maximum(weights, totals * (1 - abs(self.serial.correlation)) / 4)
        sums = [RangeSums(series.x, target / positive, positive) for target in weighted]
        sums.append(RangeSums(series.x, series.x, links * np.diff(series.x, append=0.0) ** 2))
        if (weights < positive).any():
            sums.append(RangeSums(series.x, series.x, weights - positive))
        return sums, links, weighted @ means.T + scatter * given @ scatter.T / within

    def _scaled_bounds(self, other_units: Array) -> Array:
        """The rows need no scaling, since the values in any one of them have the same unit."""
        rows, count, y_scale = self.problem.constraints.rows, self.count, self.series.y_scale
        units = np.concatenate([np.ones(2 * count), other_units])
        units[1 : count + 1] = self.series.x_scale.unit
        bounds = (self.problem.constraints.bounds - rows[:, 0] * y_scale.offset) / y_scale.unit
        return np.asarray(bounds * units[(rows != 0).argmax(axis=1)] - rows[:, 0] * self.level)

    def descend(self, start: Array, far: bool = True) -> Placement:
        knots = self.allowed(start)
        return Placement(descend(self.work, knots, self._spare, far), knots)

    def fitted(self, knots: Array) -> Array:
        """The scaled curve at each sorted row."""
        s = self.work
        settle(s, knots.copy(), np.inf)
        segment = knots[1:-1].searchsorted(s.x)
        share = (s.x - s.ends[FROM, segment]) / (s.ends[TO] - s.ends[FROM])[segment]
        left, right = s.vectors[0, s.layout[LEFT, segment]], s.vectors[0, s.layout[RIGHT, segment]]
        line = self.series.by_row(left + share * (right - left))
        return np.asarray(line + self._coefficients() @ self.others + self.level)

    def _coefficients(self) -> Array:
        first = self.work.layout[RIGHT, self.count - 1] + 1
        return self.work.vectors[0, first : first + len(self.others)]

    def allowed(self, knots: Array) -> Array:
        """Knots near these that keep to their ranges and leave each segment its points, if there are such."""
        s, knots = self.work, knots.copy()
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
        s = self.work
        above = s.stops.searchsorted(s.ranges, "right")
        limits = 2 * above - 1 - (s.continuous & (s.stops[above - 1] == s.ranges))
        return np.asarray(np.clip(limits, 1, 2 * len(s.stops) - 3))

    def _placements(self) -> float:
        """How many there are to try, or a little more."""
        limits = self._limits()
        choices = (limits[1] - limits[0]) / (1 if self.work.continuous else 2) + 1.0
        unlimited = np.isinf(self.work.ranges).all(axis=0)
        with np.errstate(over="ignore"):
            return float(choices.prod() / np.arange(1.0, unlimited.sum() + 1).prod())

    def _unconstrained(self, coefficients: Array, thorough: bool) -> list[Array]:
        """The knots of good lines that ignore the constraints, once the further predictors are taken out."""
        series, s = self.series, self.work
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
        count, even = self.count, even_knots(self.work.x, self.count)
        if self._placements() <= (MOST_PLACEMENTS * effort or MOST_PLACEMENTS_IN_REFIT):
            found = [self.descend(start, far=effort > 0 and count > 2) for start in [*starts, even]]
            best = min(found, key=lambda placement: placement.rss)
            if count > 1:
                positions = np.zeros(count + 1, np.int64)
                best.rss = try_all(self.work, best.knots, best.rss, self._spare, self._limits(), positions)
            best.proven = self.is_exact
            return _ranked(found)
        found = [self.descend(start) for start in (starts if starts and not effort else [*starts, even])]
        for _ in range(2 if len(self.others) and effort else 1):
            settle(self.work, min(found, key=lambda placement: placement.rss).knots.copy(), np.inf)
            proposals = self._unconstrained(self._coefficients().copy(), effort > 0)
            found += [self.descend(knots) for knots in proposals[: 4 if effort else 1]]
        found = _ranked(found)
        idle = 0
        for attempt in range(1, 1 + 60 * effort * bool(found)):
            before = found[0].rss
            perturbed = self._perturbed(found[attempt % 2 % len(found)].knots, attempt)
            found = _ranked([*found, self.descend(perturbed)])
            idle = 0 if found[0].rss < before * (1 - 1e-9) else idle + 1
            if idle == effort * (16 if count <= 12 else 4):
                break
        return found

    def _perturbed(self, knots: Array, attempt: int) -> Array:
        """Two or three neighbouring knots moved together, to near where they were or to anywhere."""
        x, ranks = self.work.x, self.work.x.searchsorted(knots[1:-1])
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
