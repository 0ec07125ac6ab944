"""The reduced problem of a curve that can only be called."""

from collections.abc import Sequence

import numpy as np

from fitkit.plugin import Array, Data, FitError, Indices, Mask, Problem
from fitkit_iterative.multistart.reduced import ReducedProblem

_HUGE = 2.0**60
"""A linear parameter this large leaves the rest of the curve in its rounding."""
_STEP = 1e-7
_CHUNK = 1 << 21


class ReducedBlackBox(ReducedProblem):
    """For a curve that must be called on all rows at once, `order` sorts them and `chosen` samples those."""

    noise = 1e-11

    def __init__(
        self,
        problem: Problem,
        data: Data,
        linear: Indices,
        nonlinear: Indices,
        order: Indices | slice | None = None,
        chosen: Indices | slice = slice(None),
    ) -> None:
        super().__init__(problem, data, linear, nonlinear)
        self.rows, self.chosen = order, chosen
        self.failure: FitError | None = None
        """The first error that the curve raised. A search tries odd values, so an error means undefined."""
        self._columns = np.empty(0)
        self._steady: tuple[Mask, Array] | None = None

    def call(self, x: Array, values: Array) -> Array:
        try:
            if not self.problem.layout.bounded or ((self.low <= values) & (values <= self.high)).all():
                self.problem.evaluations += 1
                return self.problem.curve.predict(x, values)
        except FitError as error:
            self.failure = self.failure or error
        except (ArithmeticError, ValueError):
            pass
        return np.full(x.shape[1], np.nan)

    def curve_at(self, values: Array) -> Array:
        if self.rows is None:
            return self.call(self.data.x, values)
        return self.call(self.problem.data.x, values)[self.rows][self.chosen]

    def whole_curve_at(self, whole: Data, values: Array) -> Array:
        if self.rows is None:
            return self.call(whole.x, values)
        return self.call(self.problem.data.x, values)[self.rows]

    def columns(self, values: Array, linear: Sequence[int] | Indices) -> Array:
        """For each candidate: a row for each of these linear parameters, and the curve where all are 0."""
        points, low, high = values.copy(), self.low[linear], self.high[linear]
        points[:, linear] = base = np.clip(0.0, low, high)
        probes = np.clip(base + np.where(high - base >= base - low, _HUGE, -_HUGE), low, high)
        rows = np.empty((len(values), len(linear) + 1, self.data.n))
        is_steady = np.zeros(len(linear) + 1, dtype=bool)
        if self._steady is not None:
            is_steady, rows[:] = self._steady
        if not is_steady[-1] or base.any():
            rows[:, -1] = [self.curve_at(point) for point in points]
        for row, index in enumerate(linear):
            if not is_steady[row]:
                points[:, index] = probes[row]
                moved = np.array([self.curve_at(point) for point in points])
                rows[:, row], points[:, index] = (moved - rows[:, -1]) / (probes[row] - base[row]), base[row]
        if base.any():
            rows[:, -1] -= base @ rows[:, :-1]
        return rows

    def hold_steady(self, is_steady: Mask, point: Array) -> None:
        """Compute only once the rows of `columns` that no nonlinear parameter changes."""
        self._steady = is_steady, self.columns(point[None], self.linear)[0]

    def _factored(self, rows: Array) -> Array:
        """R for each member's rows, of which the last is the curve."""
        weighted = np.zeros((*rows.shape[:2], max(rows.shape[1:])))
        weighted[..., : self.data.n] = rows * self.weights
        weighted[:, -1, : self.data.n] -= self.target
        is_undefined = ~np.isfinite(weighted).all(axis=(1, 2))
        weighted[is_undefined] = 0.0
        triangles = np.asarray(np.linalg.qr(weighted.transpose(0, 2, 1), mode="r"))
        triangles *= np.where(triangles.diagonal(axis1=1, axis2=2) < 0, -1.0, 1.0)[..., None]
        triangles[is_undefined] = np.nan
        return np.ascontiguousarray(triangles)

    def linear_triangles(self, values: Array) -> Array:
        chunk = max(_CHUNK // (self.data.n * (len(self.linear) + 1)), 1)
        triangles = []
        for start in range(0, len(values), chunk):
            self._columns = self.columns(values[start : start + chunk], self.linear)
            triangles.append(self._factored(self._columns))
        if len(triangles) > 1:
            self._columns = np.empty(0)
        return np.concatenate(triangles)

    def triangles(self, values: Array) -> Array:
        count = len(self.linear)
        rows = np.zeros((len(values), len(self.order) + 1, self.data.n))
        columns = self._columns if len(self._columns) else self.columns(values, self.linear)
        rows[:, :count] = columns[:, :-1]
        rows[:, -1] = (values[:, None, self.linear] @ columns[:, :-1])[:, 0] + columns[:, -1]
        for member, (point, centre) in enumerate(zip(values, rows[:, -1])):
            size = float(centre @ centre)
            if size < np.inf:
                for row, index in enumerate(self.nonlinear.tolist(), count):
                    rows[member, row] = self._derivative(point, index, centre, size)
        return self._factored(rows)

    def _derivative(self, point: Array, index: int, centre: Array, size: float) -> Array:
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
