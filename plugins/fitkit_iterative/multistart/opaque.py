"""The search's view of a curve that has no formula: everything is found by calling it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fitkit.plugin import Array, Data, FitError, Indices, Mask, Problem
from fitkit_iterative.multistart.axes import Axis, weighted_choice
from fitkit_iterative.multistart.draws import Drawer
from fitkit_iterative.multistart.flaws import Flaw, Inspector, unresolved
from fitkit_iterative.multistart.landscape import Landscape

_HUGE = 2.0**60  # a linear parameter this large leaves the rest of the curve in its rounding
_STEP = 1e-7
_CHUNK = 1 << 21


class OpaqueLandscape(Landscape):
    """`points` are the data's rows in the problem, for a curve that must be called on all rows at once."""

    noise = 1e-11

    def __init__(
        self, problem: Problem, data: Data, linear: Indices, nonlinear: Indices, points: Indices | None = None
    ) -> None:
        super().__init__(problem, data, linear, nonlinear)
        self.points = points
        self.failure: FitError | None = None
        """The first error that the curve raised. A search tries odd values, so an error means undefined."""
        self._columns = np.empty(0)

    def call(self, x: Array, values: Array) -> Array:
        self.problem.evaluations += 1
        try:
            return self.problem.curve.predict(x, values)
        except FitError as error:
            self.failure = self.failure or error
        except (ArithmeticError, ValueError):
            pass
        return np.full(x.shape[1], np.nan)

    def curve_at(self, values: Array) -> Array:
        if self.points is None:
            return self.call(self.data.x, values)
        return self.call(self.problem.data.x, values)[self.points]

    def columns(self, values: Array, linear: Sequence[int] | Indices) -> Array:
        """A row for each of these linear parameters, and then the curve where they are all 0."""
        rows, point = np.empty((len(linear) + 1, self.data.n)), values.copy()
        point[linear] = 0.0
        rows[:] = self.curve_at(point)
        if np.isfinite(rows[-1]).all():
            for row, index in enumerate(linear):
                point[index] = _HUGE
                rows[row] = self.curve_at(point)
                point[index] = 0.0
        rows[:-1] = (rows[:-1] - rows[-1]) / _HUGE
        return rows

    def _factored(self, rows: Array) -> Array:
        """R for each member's rows, of which the last is the curve."""
        weighted = np.zeros((*rows.shape[:2], max(rows.shape[1:])))
        weighted[..., : self.data.n] = rows * self.weights
        weighted[:, -1, : self.data.n] -= self.target
        is_undefined = ~np.isfinite(weighted).all(axis=(1, 2))
        weighted[is_undefined] = 0.0
        triangles = np.linalg.qr(weighted.transpose(0, 2, 1), mode="r")
        triangles *= np.where(triangles.diagonal(axis1=1, axis2=2) < 0, -1.0, 1.0)[..., None]
        triangles[is_undefined] = np.nan
        return np.ascontiguousarray(triangles)

    def linear_triangles(self, values: Array) -> Array:
        chunk = max(_CHUNK // (self.data.n * (len(self.linear) + 1)), 1)
        triangles = []
        for start in range(0, len(values), chunk):
            self._columns = np.array(
                [self.columns(point, self.linear) for point in values[start : start + chunk]]
            )
            triangles.append(self._factored(self._columns))
        if len(triangles) > 1:
            self._columns = np.empty(0)
        return np.concatenate(triangles)

    def triangles(self, values: Array) -> Array:
        count = len(self.linear)
        rows = np.zeros((len(values), len(self.order) + 1, self.data.n))
        for member, point in enumerate(values):
            columns = self._columns[member] if len(self._columns) else self.columns(point, self.linear)
            rows[member, :count] = columns[:-1]
            rows[member, -1] = centre = self.curve_at(point)
            size = float(centre @ centre)
            if size < np.inf:
                for row, index in enumerate(self.nonlinear.tolist(), count):
                    rows[member, row] = self._slope(point, index, centre, size)
        return self._factored(rows)

    def _slope(self, point: Array, index: int, centre: Array, size: float) -> Array:
        """A forward difference, taken again with a smaller step if the curve moved far."""
        value, moved = point[index], point.copy()
        step = _STEP * (abs(value) or 1.0)
        for _ in range(3):
            moved[index] = value + step if value + step <= self.high[index] else value - step
            change = self.curve_at(moved) - centre
            share = float(change @ change) / (size or 1.0)
            if not share > 1e-8:
                break
            step = max(step * max(1e-6 / share**0.5, 1e-5), 1e-15 * abs(value))
        return np.asarray(change / (moved[index] - value))


class BlindDrawer(Drawer):
    """Tries each parameter as a position, a width, a rate, a frequency, a size of y and a pure number."""

    KINDS = np.array([3.0, 2.5, 2.5, 0.7, 0.7, 0.4, 0.4, 0.4, 3.0, 0.8, 0.5, 0.6])

    def __init__(self, landscape: Landscape, whole: Sequence[Axis], rng: np.random.Generator) -> None:
        super().__init__(landscape, whole, rng)
        self.parts = self.groups = [landscape.nonlinear]

    def draw(self, values: Array, wanted: Mask) -> None:
        count, rng = len(values), self.rng
        points, y = self.anchors(count), self.landscape.data.y
        for index in self.landscape.nonlinear.tolist():
            drawn = np.empty(count)
            rows = rng.integers(len(self.axes), size=count)
            for row, axis in enumerate(self.axes):
                here = axis.level_of[np.where(rng.random(count) < 0.7, points, self.anchors(count))]
                here = here + rng.uniform(-0.5, 0.5, count)
                position = axis.at(here)
                width = np.abs(axis.at(axis.near(here, rng.uniform(-1, 1, count))) - position)
                width *= self.decades(count, -0.5, 0.5)
                frequency = self.frequencies(row, count, 0.0, np.pi / self.whole[row].spacing)
                signs, spread = self.signs(count, 0.75), self.decades(count, -1.5, 1.5)
                kinds = [
                    position,
                    width,
                    signs / width,
                    signs * position * spread,
                    frequency,
                    frequency / (2 * np.pi),
                    2 * np.pi / frequency,
                    signs * (width ** rng.choice([-3, -2, -2, 2, 2], count)),
                    signs * self.decades(count, -1, 1),
                    signs * spread / position,
                    signs * spread * y[points] ** self.signs(count),
                    self.any_size(count),
                ]
                chosen = np.choose(weighted_choice(self.KINDS, rng.random(count)), kinds)
                np.copyto(drawn, chosen, where=rows == row)
            self.place(values, wanted, index, drawn)


class Survey:
    """What calling a curve at a few points shows: its linear parameters, and the terms of the others."""

    def __init__(self, problem: Problem, whole: Sequence[Axis], order: Indices, rng: np.random.Generator):
        self.problem, self.order = problem, order
        self.landscape = OpaqueLandscape(problem, whole[0].data, np.empty(0, np.int64), problem.free, order)
        self.template = problem.expand(problem.start)
        values = np.tile(self.template, (300, 1))
        wanted = np.ones(values.shape, dtype=bool)
        wanted[0] = False
        BlindDrawer(self.landscape, whole, rng).draw(values, wanted)
        self.probes: list[tuple[Array, Array]] = []
        for point in values:
            curve = self.landscape.curve_at(point)
            if np.isfinite(curve).all() and np.ptp(curve) > 0:
                self.probes.append((point, curve))
            if len(self.probes) == (8 if whole[0].data.n < 20_000 else 4):
                break
        self.is_pointwise = self._is_pointwise()
        """Whether the curve may be called on other points than the data's, or in another order."""
        if self.is_pointwise and len(order) > 400:
            some = np.linspace(0, len(order) - 1, 400).astype(np.int64)
            self.landscape = OpaqueLandscape(
                problem, whole[0].data.take(some), np.empty(0, np.int64), problem.free
            )
        linear: list[int] = []
        for index in problem.free.tolist():
            if self._is_linear([*linear, index]):
                linear.append(index)
        self.linear = np.array(linear, dtype=np.int64)
        self.nonlinear = np.setdiff1d(problem.free, self.linear)

    def _is_pointwise(self) -> bool:
        data, failure = self.landscape.data, self.landscape.failure
        some = np.arange(data.n)[:: -max(2, data.n // 50)]
        for point, curve in self.probes[:3]:
            again = self.landscape.call(np.ascontiguousarray(data.x[:, some]), point)
            self.landscape.failure = failure
            if not np.abs(again - curve[some]).max() <= 1e-9 * np.abs(curve).max():
                return False
        return bool(self.probes)

    def _is_linear(self, indices: list[int]) -> bool:
        has_effect = False
        for turn, (point, _) in enumerate(self.probes):
            rows = self.landscape.columns(point, indices)
            sizes = np.abs(rows).max(axis=1)
            has_effect |= sizes[-2] > 0
            # At its drawn values, and at values of both signs that give every term the same size.
            balanced = (sizes[-1] or 1.0) / np.where(sizes[:-1] > 1e-100, sizes[:-1], 1.0)
            for coefficients in (point[indices], balanced * np.cos(turn + 2.4 * np.arange(len(indices)))):
                moved = point.copy()
                moved[indices] = coefficients
                error = np.abs(self.landscape.curve_at(moved) - coefficients @ rows[:-1] - rows[-1]).max()
                if not error <= 1e-9 * (np.abs(coefficients) @ sizes[:-1] + sizes[-1]) + 1e-250:
                    return False
        return bool(has_effect)

    @cached_property
    def parts(self) -> list[Indices]:
        """The nonlinear parameters, grouped by the terms that they change."""
        touched = np.zeros((len(self.nonlinear), len(self.linear) + 1), dtype=bool)
        for turn, (point, _) in enumerate(self.probes):
            rows = self.landscape.columns(point, self.linear)
            for row, index in enumerate(self.nonlinear):
                moved = point.copy()
                moved[index] = self.probes[turn - 1][0][index]
                change = np.abs(self.landscape.columns(moved, self.linear) - rows).max(axis=1)
                touched[row] |= change > 1e-6 * np.abs(rows).max(axis=1)
        kinds = dict.fromkeys(map(bytes, touched))
        return [self.nonlinear[[bytes(row) == kind for row in touched]] for kind in kinds]


class OpaqueInspector(Inspector):
    """Looks between the points of a single predictor, if the curve may be called there."""

    landscape: OpaqueLandscape

    def __call__(self, values: Array) -> Flaw | None:
        if self.landscape.points is not None or len(self.axes) > 1 or len(self.axes[0].levels) < 3:
            return None
        try:
            return super().__call__(values)
        except (ArithmeticError, ValueError):  # the curve is defined only at the data's points
            return None

    def frequency(self, values: Array) -> Flaw | None:
        """Counts the curve's changes of bend in some stretches of one spacing, on a grid no wave can match."""
        axis, spacings = self.whole[0], 8
        if axis.span < spacings * axis.spacing:
            spacings = 2
        rates = []
        for share in (0.0, 0.45, 1.0):
            first = axis.levels[0] + share * (axis.span - spacings * axis.spacing)
            offsets = (np.arange(192) + 0.8 * np.sin(np.arange(192) ** 2.0) ** 2) * (spacings / 193)
            x = first + offsets * axis.spacing
            curve = self.curve.predict(x[None], values)
            bends = np.diff(np.diff(curve) / np.diff(offsets))
            is_clear = np.abs(bends) > 1e-9 * np.abs(curve).max()
            turns = offsets[1:-1][is_clear][np.flatnonzero(np.diff(bends[is_clear] > 0))]
            rates.append((len(turns) - 1) / np.ptp(turns) if len(turns) > spacings - 1 > 0 else 0.0)
        excess = float(np.median(rates))
        return (
            unresolved(excess, self.is_bounded(self.landscape.nonlinear.tolist())) if excess > 1.005 else None
        )

    def pole(self, values: Array) -> Flaw | None:
        curve = self.curve.predict(self.grid, values)
        kinks = np.abs(np.diff(curve, 2))
        top = int(np.nan_to_num(kinks).argmax())
        if kinks[top] < 8 * np.median(kinks[max(top - 8, 0) : top + 9]):
            return None
        return self.pole_within(values, self.grid[:, top], self.grid[:, top + 2])

    def terms(self, values: Array, x: Array) -> Array:
        point, linear = values.copy(), self.landscape.linear
        point[linear] = 0.0
        rest = self.curve.predict(x, point)
        rows = np.empty((len(linear), x.shape[1]))
        for row, index in enumerate(linear):
            point[index] = values[index]
            rows[row] = self.curve.predict(x, point) - rest
            point[index] = 0.0
        return rows
