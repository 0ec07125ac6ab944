"""Find the structure of a curve by calling it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fitkit.plugin import Array, Indices, Mask, Problem
from fitkit.plugin.numerics import is_pointwise
from fitkit_iterative.multistart.axes import Axis
from fitkit_iterative.multistart.blackbox.draws import BlackBoxSampler
from fitkit_iterative.multistart.blackbox.reduced import ReducedBlackBox


class Structure:
    """What calling a curve at a few points shows: its linear parameters, and the terms of the others."""

    def __init__(
        self, problem: Problem, whole: Sequence[Axis], order: Indices | slice, rng: np.random.Generator
    ):
        data = whole[0].data
        self.reduced = ReducedBlackBox(problem, whole[0].data, np.empty(0, np.int64), problem.free, order)
        self.template = problem.expand(problem.start)
        values = np.tile(self.template, (300, 1))
        wanted = np.ones(values.shape, dtype=bool)
        wanted[0] = False
        BlackBoxSampler(self.reduced, whole, rng).draw(values, wanted)
        self.probes: list[tuple[Array, Array]] = []
        for point in values:
            curve = self.reduced.curve_at(point)
            if np.isfinite(curve).all() and np.ptp(curve) > 0:
                self.probes.append((point, curve))
            if len(self.probes) == (8 if whole[0].data.n < 20_000 else 4):
                break
        self.is_pointwise = bool(self.probes) and all(
            is_pointwise(problem.curve, problem.data.x, point) for point, _ in self.probes[:3]
        )
        """Whether the curve may be called on other points than the data's, or in another order."""
        if self.is_pointwise and data.n > 400:
            some = np.linspace(0, data.n - 1, 400).astype(np.int64)
            self.reduced = ReducedBlackBox(
                problem, whole[0].data.take(some), np.empty(0, np.int64), problem.free
            )
        linear: list[int] = []
        for index in problem.free.tolist():
            if self._stays_straight(index) and self._is_linear([*linear, index]):
                linear.append(index)
        self.linear = np.array(linear, dtype=np.int64)
        self.nonlinear = np.setdiff1d(problem.free, self.linear)
        self._draws = values[1:25]

    def _stays_straight(self, index: int) -> bool:
        """Whether the curve is straight in a parameter over widening steps, before it gets huge ones."""
        reduced = self.reduced
        low, high = reduced.low[index], reduced.high[index]
        for factor in (0.5, 30.0, 1e4):
            for point, _ in self.probes[:3]:
                points = np.tile(point, (3, 1))
                far = np.clip(point[index] + factor * (point[index] or 1.0), low, high)
                points[1:, index] = (point[index] + far) / 2, far
                first, middle, last = map(reduced.curve_at, points)
                if not np.abs(first - 2 * middle + last).max() <= 1e-9 * np.abs([first, last]).max():
                    return False
        return True

    def _is_linear(self, indices: list[int]) -> bool:
        has_effect, low, high = False, self.reduced.low[indices], self.reduced.high[indices]
        for turn, (point, _) in enumerate(self.probes):
            rows = self.reduced.columns(point[None], indices)[0]
            sizes = np.abs(rows).max(axis=1)
            has_effect |= sizes[-2] > 0
            # At its drawn values, and at values of both signs that give every term the same size.
            balanced = (sizes[-1] or 1.0) / np.where(sizes[:-1] > 1e-100, sizes[:-1], 1.0)
            for coefficients in (point[indices], balanced * np.cos(turn + 2.4 * np.arange(len(indices)))):
                moved = point.copy()
                moved[indices] = coefficients = np.clip(coefficients, low, high)
                error = np.abs(self.reduced.curve_at(moved) - coefficients @ rows[:-1] - rows[-1]).max()
                if not error <= 1e-9 * (np.abs(coefficients) @ sizes[:-1] + sizes[-1]) + 1e-250:
                    return False
        return bool(has_effect)

    @cached_property
    def is_steady(self) -> Mask:
        """Which rows of `columns` are the same whatever the nonlinear parameters, such as a constant's."""
        if not self.probes:
            return np.zeros(len(self.linear) + 1, dtype=bool)
        points = np.vstack([[point for point, _ in self.probes], self._draws])
        rows = self.reduced.columns(points, self.linear)
        differs = np.abs(rows - rows[0]) > 1e-12 * np.abs(rows[0])
        return np.asarray(~differs.any(axis=(0, 2)) & np.isfinite(rows[: len(self.probes)]).all(axis=(0, 2)))

    @cached_property
    def parts(self) -> list[Indices]:
        """The nonlinear parameters, grouped by the terms that they change."""
        if len(self.nonlinear) < 3 or not self.probes:
            return (
                [self.nonlinear]
                if self.is_steady.size - self.is_steady.sum() < 2
                else list(self.nonlinear[:, None])
            )
        points = np.array([point for point, _ in self.probes])
        rows = self.reduced.columns(points, self.linear)
        kinds: dict[bytes, list[int]] = {}
        for index in self.nonlinear.tolist():
            moved = points.copy()
            moved[:, index] = np.roll(points[:, index], 1)
            change = np.abs(self.reduced.columns(moved, self.linear) - rows).max(axis=2)
            kinds.setdefault(bytes((change > 1e-6 * np.abs(rows).max(axis=2)).any(axis=0)), []).append(index)
        return [np.array(part) for part in kinds.values()]
