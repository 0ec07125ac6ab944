"""The solution of a system, as a curve."""

from collections.abc import Sequence
from copy import copy
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fitkit.formula import quote, write_equation
from fitkit.plugin import Array, Curve, Data, Indices
from fitkit_ode.system import System
from fitkit_ode.tableaus import dormand_prince, radau

TOLERANCE, _MOST_STEPS = 1e-9, 100_000
"""The error allowed in a step, which keeps that of many cycles below 1e-6; and the steps before giving up."""
_ROUGH_TOLERANCE, _MOST_ROUGH_STEPS = 1e-6, 2_000


@cache
def _integrator() -> Any:
    """Imported on first use, as numba is slow to load."""
    return import_module("fitkit_ode.integration").integrate, (dormand_prince(), radau())


class Rows(NamedTuple):
    """What the rows of x are."""

    time: int
    constants: tuple[int, ...]
    groups: tuple[int | None, ...]
    """For each of the system's parameters, the category that chooses among its values."""
    response: int | None
    responses: tuple[int, ...]
    """The system's response for each level of that row; or the only one that was measured."""


class Trajectory(NamedTuple):
    """The points that one integration reaches, in its order."""

    points: Indices
    times: Array
    responses: Indices
    direction: float
    constants: Array
    places: Indices
    """Where the system's parameters are among the curve's values."""


class OdeCurve(Curve):
    pointwise = True
    tolerance, most_steps = TOLERANCE, _MOST_STEPS

    def __init__(self, system: System, t0: float, rows: Rows, names: Sequence[Sequence[str]]) -> None:
        """`names` has those of each of the system's parameters: one, or one for each level."""
        self.system, self.t0, self.rows = system, t0, rows
        self.names = tuple(name for some in names for name in some)
        self.owners = np.repeat(np.arange(len(names)), [len(some) for some in names])
        """The system's parameter for each value."""
        self.smooth, self.along, self.least_x = system.is_smooth, rows.time, t0
        self._last: tuple[bytes, list[Trajectory]] = b"", []

    def rough(self) -> "OdeCurve":
        """For a search: quicker, and sooner to give up."""
        new = copy(self)
        new.tolerance, new.most_steps, new.smooth = _ROUGH_TOLERANCE, _MOST_ROUGH_STEPS, True
        return new

    def responses_at(self, x: Array) -> Indices:
        row = self.rows.response
        levels = np.zeros(x.shape[1], np.int64) if row is None else x[row].astype(np.int64)
        return np.array(self.rows.responses, np.int64).take(levels)

    def trajectories(self, x: Array) -> list[Trajectory]:
        key, last = x.tobytes(), self._last
        if key != last[0]:
            self._last = last = key, self._trajectories(x)
        return last[1]

    def _trajectories(self, x: Array) -> list[Trajectory]:
        rows, known = self.rows, np.flatnonzero(np.isfinite(x).all(axis=0))
        directions = np.where(x[rows.time] < self.t0, -1.0, 1.0)
        times = x[rows.time] * directions
        groups = {row for row in rows.groups if row is not None}
        keys = np.array([times, directions, *x[[*rows.constants, *groups]]])
        order = known[np.lexsort(keys[:, known])]
        firsts, found = self.owners.searchsorted(np.arange(len(rows.groups))), []
        for points in np.split(order, np.flatnonzero(np.diff(keys[1:, order]).any(axis=0)) + 1):
            if len(points):
                one = x[:, points[0]]
                places = firsts + np.array([0 if row is None else one[row] for row in rows.groups], np.int64)
                own = times[points], self.responses_at(x[:, points]), directions[points[0]]
                found.append(Trajectory(points, *own, one[list(rows.constants)], places))
        return found

    def solution(self, x: Array, values: Array, wanted: Indices) -> tuple[Array, Array]:
        """The curve and its Jacobian, from one integration. NaN from where the system is undefined."""
        system, (integrate, methods) = self.system, _integrator()
        count, result = len(system.states), np.zeros((len(wanted) + 1, x.shape[1]))
        result[0] = np.nan
        row_of = np.zeros(len(values), np.int64)
        row_of[wanted] = np.arange(1, len(wanted) + 1)
        limits = self.tolerance, system.fewest_steps, self.most_steps + 10 * system.fewest_steps
        for points, times, responses, direction, constants, places in self.trajectories(x):
            inputs = np.concatenate([np.zeros(count), values[places], constants, [self.t0 * direction]])
            moving = row_of[places].nonzero()[0]
            columns, out = np.zeros(len(inputs), np.int64), np.full((len(points), len(moving) + 1), np.nan)
            columns[count + moving] = np.arange(1, len(moving) + 1)
            functions = system.forwards if direction > 0 else system.backwards
            integrate(functions, methods, inputs, columns, times, responses, limits, out)
            result[0, points], result[row_of[places[moving], None], points] = out[:, 0], out[:, 1:].T
        return result[0], result[1:]

    def predict(self, x: Array, values: Array) -> Array:
        return self.solution(x, values, np.empty(0, np.int64))[0]

    def jacobian(self, x: Array, values: Array, wanted: Indices) -> Array | None:
        return self.solution(x, values, wanted)[1] if self.system.has_exact_jacobian else None

    def with_jacobian(self, x: Array, values: Array, wanted: Indices) -> tuple[Array, Array | None]:
        if self.system.has_exact_jacobian:
            return self.solution(x, values, wanted)
        return self.predict(x, values), None

    def equation(self, values: Array, data: Data) -> str:
        """A parameter that differs between groups keeps its name."""
        system = self.system
        named = dict(zip(self.names, values.tolist()))
        sides = [
            *((f"d{state}/dt", text) for state, text in system.equations.items()),
            *((f"{state}({self.t0:.15g})", system.initial_texts[state]) for state in system.states),
            *((name, text) for name, text in system.observe.items() if text != quote(name)),
        ]
        lines = [f"{left} = {write_equation(text, named, 6, system.has_euler)}" for left, text in sides]
        count = len(system.states)
        return "\n".join([*lines[:count], ", ".join(lines[count : 2 * count]), *lines[2 * count :]])
