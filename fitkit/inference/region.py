"""The joint confidence region of two quantities."""

from collections.abc import Sequence
from copy import copy
from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.errors import FitError, suggest
from fitkit.inference.breakpoint_profile import free_positions
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.profile import Point, Profile
from fitkit.inference.uncertainty import Uncertainty, require_parameters

_COLUMNS, _ROWS = 121, 21
_MARGIN = 1.1
"""The mesh reaches this far past the region's edge, so that the edge lies between its points."""
_FURTHEST = 12.0
"""A region is followed this many times as far as its ellipse reaches."""
_TOLERANCE = 0.02


class Region(NamedTuple):
    """A mesh of the two quantities. The region is where `rise` is at most 1."""

    first: Array
    second: Array
    rise: Array
    is_approximate: bool
    """Whether it is the ellipse of a model that is not linear."""
    is_open: bool
    """Whether it goes on beyond the mesh, or as far as a bound."""


class _Section(Profile):
    """A profile that is followed from end to end, through any fits within the allowed rise."""

    def __init__(self, estimate: Estimate, refit: Refit, index: int, allowed: float) -> None:
        super().__init__(estimate, refit, index, allowed)
        self.reach, self.trend = self._tangent()
        place, furthest = self.best.place, _FURTHEST * self.reach
        self.bounds = max(self.bounds[0], place - furthest), min(self.bounds[1], place + furthest)

    def hold_too(self, other: "_Section") -> None:
        self.held = self.estimate.problem.replace(hold={one.index: one.best.place for one in (self, other)})
        explained = self.trend[other.index] * other.trend[self.index]  # the correlation, squared
        left = max(1 - explained, 1e-16)
        self.reach *= sqrt(left)
        self.trend = (self.trend - self.trend[other.index] * other.trend) / left
        self.trend[other.index] = 0.0

    def through(self, fits: Sequence[Array], count: int) -> list[list[Point]]:
        """For each of the fits, `count` points from one end to the other."""
        centres = self.at([self.moved(fit, np.clip(fit[self.index], *self.bounds)) for fit in fits])
        walks = []
        for centre in centres:
            own = copy(self)
            own.best = centre
            own.bounds = own.bounds if centre.rise < 1 else (centre.place, centre.place)
            walks += [own._walk(side, self.reach, self.trend, _TOLERANCE) for side in (-1, 1)]
        ends = self.finish(walks)
        outer = [self.moved(end.values, end.place) for end in ends]
        lines = [[centre] for centre in centres]
        # Outwards by small steps, since a refit from afar can miss its minimum. They shrink near the ends.
        shares = np.sin(np.linspace(0, np.pi / 2, count // 2 + 1))
        for share in np.diff(shares) / (1 - shares[:-1]):
            tips = [line[side].values for line in lines for side in (0, -1)]
            starts = [tip + share * (end - tip) for tip, end in zip(tips, outer)]
            found = [
                point if point.rise < inf else point._replace(values=start)
                for point, start in zip(self.at(starts), starts)
            ]
            lines = [[low, *line, high] for low, line, high in zip(found[::2], lines, found[1::2])]
        return lines


def confidence_region(uncertainty: Uncertainty, names: tuple[str, str], level: float) -> Region:
    estimate = uncertainty.estimate
    require_parameters(estimate, "confidence region")
    known = estimate.quantity_names
    for name in names:
        if name not in known:
            raise FitError(f"This fit has no parameter {name!r}. {suggest(str(name), known)}")
        if not 0 < estimate.quantity_errors[known.index(name)] < inf:
            raise FitError(
                f"{name} has no standard error, so it has no confidence region: "
                "it is fixed, on a bound or undetermined, or the fit is exact."
            )
    pair = [known.index(name) for name in names]
    jacobian = estimate.quantity_jacobian[pair]
    assumed, shown = _roots(estimate, jacobian, names)
    radius, rows = _radius(level, estimate.error_dof), [np.flatnonzero(own) for own in jacobian]
    can_hold = all(len(own) == 1 for own in rows) and not free_positions(estimate)
    if can_hold and uncertainty.method_for(level, "auto") == "profile":
        with np.errstate(all="ignore"):
            region = _profiled(uncertainty, pair, np.concatenate(rows), radius)
    else:
        rise, angle = np.meshgrid([0.0, 1.0, _MARGIN], np.linspace(0, 2 * np.pi, 241))
        steps = np.tensordot(radius * assumed, rise * [np.cos(angle), np.sin(angle)], 1)
        first, second = estimate.quantities[pair, None, None] + steps
        is_linear = estimate.problem.is_linear and max(pair) < len(estimate.values)
        region = Region(first, second, rise, not is_linear, False)
    if estimate.sandwich is None:
        return region
    # As an interval is stretched, the textbook's region is mapped from its ellipse onto the sandwich's.
    centre, dof = estimate.quantities[pair, None, None], float(estimate.allowing(jacobian)[1].min())
    mapping = shown @ np.linalg.inv(assumed) * _radius(level, dof) / radius
    first, second = centre + np.tensordot(mapping, np.array(region[:2]) - centre, 1)
    return region._replace(first=first, second=second)


def _radius(level: float, dof: float) -> float:
    """The root of twice the quantile of F(2, dof)."""
    return sqrt(-2 * log(1 - level) if dof == inf else dof * ((1 - level) ** (-2 / dof) - 1))


def _roots(estimate: Estimate, jacobian: Array, names: tuple[str, str]) -> tuple[Array, Array]:
    """Roots of the pair's covariance: as the fit assumed, and as the residuals show."""
    spread = estimate.spread(jacobian)
    assumed = np.linalg.qr(spread.T)[1].T
    if assumed.shape != (2, 2) or abs(assumed[1, 1]) <= 1e-12 * abs(assumed[1, 0]):
        raise FitError(f"{names[0]} determines {names[1]}, so they have no joint region.")
    if (sandwich := estimate.sandwich) is None:
        return assumed, assumed
    directions = np.linalg.solve(assumed, jacobian @ sandwich.root)
    strengths, axes = np.linalg.eigh(directions @ sandwich.shown @ directions.T)
    return assumed, assumed @ (axes * np.sqrt(np.abs(strengths))) @ axes.T


def _profiled(uncertainty: Uncertainty, pair: list[int], rows: Indices, radius: float) -> Region:
    """Refits with both held, on a mesh that bends with the valley."""
    estimate = uncertainty.estimate
    allowed = (_MARGIN * radius) ** 2 * estimate.cost_unit
    across, along = (
        _Section(estimate, uncertainty.refit, index, allowed)
        for index in estimate.problem.free[rows].tolist()
    )
    (valley,) = across.through([estimate.values], _COLUMNS)
    along.hold_too(across)
    columns = along.through([point.values for point in valley], _ROWS)
    points = [point for column in columns for point in column]
    values = np.array([point.values for point in points])
    first, second = estimate.quantities_at(values)[:, pair].T.reshape(2, -1, _ROWS)
    rise = _MARGIN * np.fmin([point.rise for point in points], 2.0).reshape(-1, _ROWS)
    return Region(first, second, rise, False, bool(min(rise[[0, -1]].min(), rise[:, [0, -1]].min()) < 1))
