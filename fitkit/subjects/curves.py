"""Every subject's own curve at once. The points of one subject in one of the curve's blocks are a member."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices, Mask
from fitkit.core.curve import Curve, CurveBlock
from fitkit.core.differences import jacobian_of
from fitkit.core.objective import LEAST_SQUARES
from fitkit.core.problem import Problem
from fitkit.data.columns import Data
from fitkit.subjects.effects import Effects, parameters_of


@cache
def kernels() -> Any:
    """Imported on first use, as numba is slow to load."""
    return import_module("fitkit.subjects.kernels")


class _Members(NamedTuple):
    """Those that have one curve."""

    curve: Curve
    wanted: Indices
    program: Indices | None
    members: Indices
    """For each: its subject, and where its points begin and end in `x`."""
    places: Indices
    targets: Indices
    """For each, the row that each of the `wanted` derivatives goes to, or -1; then the curve's row."""
    x: Array
    points: Indices

    def evaluate(self, values: Array, is_active: Mask, out: Array) -> None:
        if self.program is not None:
            kernels().run_members(self.program, values, is_active, *self[3:], out)
            return
        for member in np.flatnonzero(is_active[self.members[:, 0]]).tolist():
            subject, first, last = self.members[member].tolist()
            x, own = np.ascontiguousarray(self.x[:, first:last]), values[subject, self.places[member]]
            predicted, jacobian = self.curve.with_jacobian(x, own, self.wanted)
            if jacobian is None:
                jacobian = jacobian_of(self.curve, x, own, self.wanted, None, predicted)[0]
            targets = self.targets[member]
            out[targets[targets >= 0, None], self.points[first:last]] = np.vstack([jacobian, predicted])[
                targets >= 0
            ]


def _smallest_blocks(curve: Curve, data: Data, places: Indices) -> Iterator[CurveBlock]:
    for block in curve.blocks(data):
        if block.curve.has_blocks and block.curve is not curve:
            yield from _smallest_blocks(block.curve, block.data, places[block.places])
        else:
            yield block._replace(places=places[block.places])


def _members_of(curve: Curve, data: Data, subjects: Indices, wanted: Indices) -> list[_Members]:
    row_of = np.full(len(curve.names), -1)
    row_of[wanted] = np.arange(len(wanted))
    by_curve: dict[Curve, list[CurveBlock]] = {}
    for block in _smallest_blocks(curve, replace(data, rows=None), np.arange(len(curve.names))):
        by_curve.setdefault(block.curve, []).append(block)
    found = []
    for own, blocks in by_curve.items():
        points = np.concatenate([block.data.row_numbers for block in blocks]) - 1
        numbers = np.repeat(np.arange(len(blocks)), [block.data.n for block in blocks])
        cuts = np.flatnonzero(np.diff(subjects[points]) | np.diff(numbers)) + 1
        firsts, lasts = np.append(0, cuts), np.append(cuts, len(points))
        places = np.array([block.places for block in blocks])[numbers[firsts]]
        moved = np.flatnonzero((row_of[places] >= 0).any(axis=0))
        targets = np.column_stack([row_of[places[:, moved]], np.full(len(places), len(wanted))])
        members = np.column_stack([subjects[points[firsts]], firsts, lasts])
        x = np.hstack([block.data.x for block in blocks])
        arrays: Iterator[Any] = map(np.ascontiguousarray, (members, places, targets, x, points))
        found.append(_Members(own, moved, own.program(moved, LEAST_SQUARES, False), *arrays))
    return found


def conversions(problem: Problem, values: Array) -> tuple[Array, Array]:
    """The derivatives of the parameters by the values, and their inverse. Ties are left to the curve."""
    conversion, identity = problem.curve.report(values)[1], np.eye(len(values))
    if conversion is None:
        return identity, identity
    is_tied = np.array([name in problem.layout.ties for name in problem.curve.names])
    conversion = np.where(is_tied[:, None], identity, conversion)
    return conversion, np.asarray(np.linalg.inv(conversion), np.float64)


class SubjectCurves:
    """At the points of `data`, whose `subjects` are numbered in ascending order from 0.

    The effects are given in coordinates of their own, which `basis` turns into changes of the parameters.
    """

    def __init__(
        self, problem: Problem, values: Array, effects: Effects, data: Data, subjects: Indices
    ) -> None:
        curve, self.problem, self.subjects = problem.curve, problem, subjects
        self.basis = np.eye(len(effects.names))
        places = [parameters_of(name, curve.names) for name in effects.names]
        self._varying = varying = np.concatenate(places)
        self._owners = np.repeat(self.basis, list(map(len, places)), axis=1)
        self._is_lognormal = np.isin(effects.names, effects.lognormal) @ self._owners > 0
        self._has_lognormal = bool(effects.lognormal)
        conversion, inverse = conversions(problem, values)
        self._conversion, self._directions = conversion[varying], inverse[:, varying].T
        self.wanted = wanted = np.union1d(problem.free, np.flatnonzero(self._directions.any(axis=0)))
        self._free_rows = wanted.searchsorted(problem.free)
        self._out, self._everyone = np.zeros((len(wanted) + 1, data.n)), np.ones(subjects[-1] + 1, bool)
        self._origin, self._design = values, None
        if curve.linear_in(wanted):
            jacobian = jacobian_of(curve, data.x, values, wanted)[0]
            self._design = np.vstack([jacobian, curve.predict(data.x, values)])
        self._members = [] if self._design is not None else _members_of(curve, data, subjects, wanted)
        self.is_linear = self._design is not None and not self._has_lognormal
        self.rebase(self.basis)

    def rebase(self, basis: Array) -> None:
        self.basis, self._to_shifts = basis, basis.T @ self._owners
        size, free = len(basis), self.problem.free
        self._chain = np.zeros((size + len(free) + 1, len(self.wanted) + 1))
        self._chain[:size, :-1] = self._to_shifts @ self._directions[:, self.wanted]
        self._chain[np.arange(size, len(self._chain)), [*self._free_rows, -1]] = 1.0

    def values_of_subjects(self, values: Array, effects: Array) -> Array:
        """A row of all the curve's values for each row of effects."""
        shifts = effects @ self._to_shifts
        if self._has_lognormal:
            shifts = np.where(self._is_lognormal, self._conversion @ values * np.expm1(shifts), shifts)
        return np.asarray(values + shifts @ self._directions)

    def applies(self, places: Indices) -> Mask:
        """For each subject, whether each of these parameters bears on its curve."""
        self.evaluate(self._origin, np.zeros((len(self._everyone), len(self.basis))))
        directions = self._directions[[self._varying.tolist().index(place) for place in places]]
        slopes = np.abs(directions[:, self.wanted] @ self._out[:-1])
        is_moved = [np.bincount(self.subjects, row) > 1e-12 * row.max() for row in slopes]
        return np.asarray(np.transpose(is_moved) | (len(places) == 1))

    def evaluate(self, values: Array, effects: Array, is_active: Mask | None = None) -> Array:
        """Rows of derivatives by the effects and by the free values, and then the linear predictor.

        The subjects that are not active must have the values that they had at the last call.
        """
        own, out = self.values_of_subjects(values, effects), self._out
        self.problem.work.evaluations += 1
        if self._design is not None:
            changes = (own - self._origin)[:, self.wanted]
            out[:] = self._design
            out[-1] += np.einsum("ij,ji->j", out[:-1], changes[self.subjects])
        for members in self._members:
            members.evaluate(own, self._everyone if is_active is None else is_active, out)
        rows: Array = self._chain @ out
        if self._has_lognormal:
            size, slopes = len(self.basis), self._directions[:, self.wanted] @ out[:-1]
            factors = np.exp(effects @ self._to_shifts * self._is_lognormal)[self.subjects].T
            sizes = np.where(self._is_lognormal, self._conversion @ values, 1.0)
            rows[:size] = self._to_shifts * sizes @ (slopes * factors)
            rows[size:-1] += self._conversion[:, self.problem.free].T @ (slopes * (factors - 1))
        return rows
