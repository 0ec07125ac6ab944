"""Penalised least squares on one basis, and its restricted likelihood (REML)."""

from functools import cached_property
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, FitError
from fitkit.plugin.numerics import AR1, EPSILON
from fitkit_spline.banded import WIDTH, penalised, solved, triangle_of_points, variances_of
from fitkit_spline.basis import Basis, dense

EVIDENCE = 6.0
"""The fall in deviance that a further value of the noise must bring. Chance does so in 1 fit of 140."""
_STRAIGHT = 100.0
"""The smoothing, per unit of weight, that leaves a straight line to within 1e-4 of a parameter."""
_INTERPOLATING = 1e-9
"""The smoothing, per unit of weight and cubed step between knots, that no longer smooths."""
_STEP, _FINE_STEPS = 2.0, (0.7, 0.1)
"""In the logarithm of the smoothing. One step changes the effective parameters by a factor of 1.6."""
_MOST_STEPS, _NO_MORE = 60, 1e-8
"""The search ends where a step adds no more effective parameters than this."""
_NEGLIGIBLE = 1e-3
_SAFE_FACTOR = 1e4
"""Residuals must be 100 times their rounding errors to mean anything."""
_MOST_USED = 0.75
"""The share of the points that may go to effective parameters. The rest must show the noise."""


class Working(NamedTuple):
    """Points in order, on the link's scale, whose least squares stands for the objective."""

    y: Array
    root_weights: Array
    least_scale: float
    """The variance at unit weight, if it is known; else 0."""
    may_exceed: bool
    """Whether the variance may be more than that."""
    points: int
    """How many of the points show the noise. A spike does not, and replicates that share it count once."""


class Smooth(NamedTuple):
    coefficients: Array
    covariance: Array
    """Its band, at unit noise."""
    effective_parameters: float


class Smoother:
    """Weights are scaled to a mean of 1 and y is centred, so that no unit matters."""

    def __init__(self, basis: Basis, working: Working, data: Data, serial: AR1) -> None:
        self.basis, self.working, self.data, self.serial = basis, working, data, serial
        self.n, roots = working.points, working.root_weights
        self.weight = float(roots @ roots) / self.n
        if not 0 < self.weight < inf:
            raise FitError(
                "The spline ran off to where this noise is undefined. Fit log y, or use noise: auto."
            )
        roots = roots / self.weight**0.5
        self.level = float((roots * roots) @ working.y) / self.n
        self.triangle, self.left = self._triangle(working.y - self.level, roots)
        self.straightest = log(_STRAIGHT * self.n * float(np.diff(basis.knots) @ (1 / basis.stiffness)))
        # A straight line's second differences are rounding too, and the heaviest penalty magnifies them.
        size = 64 * np.linalg.norm(roots * working.y)
        size += _STRAIGHT**0.5 * basis.size**2 * np.linalg.norm(roots * (working.y - self.level))
        self.rounding = max(float(EPSILON * size) ** 2, 1e-290)
        self.lost_in_rounding = _SAFE_FACTOR * self.rounding * self.weight
        """A weighted sum of squares."""

    def residuals(self, predicted: Array) -> Array:
        return (self.working.y - predicted) * self.working.root_weights

    def is_exact(self, predicted: Array) -> bool:
        residuals = self.residuals(predicted)
        return not residuals @ residuals > self.lost_in_rounding

    def _triangle(self, y: Array, roots: Array) -> tuple[Array, float]:
        starts, rows = self.basis.starts, self.basis.rows
        if not self.serial.links_points:
            return triangle_of_points(starts, rows, y, roots, np.zeros(len(y)))
        series = self.serial.series(self.data)
        links, firsts = self.serial.links(series), series.starts
        if firsts is None:
            return triangle_of_points(starts, rows, y, roots, links)
        totals = np.add.reduceat(roots**2, firsts)  # replicates enter by their mean
        means = np.add.reduceat(roots**2 * y, firsts) / np.where(totals > 0, totals, 1.0)
        scatter = roots * (y - np.repeat(means, np.diff(firsts, append=len(y))))
        between, within = self.serial.variances
        triangle, left = triangle_of_points(
            starts[firsts], rows[firsts], means, np.sqrt(totals / between), links
        )
        return triangle, left + float(scatter @ scatter) / within

    def _deviance(self, log_smoothing: float) -> tuple[float, float]:
        """-2 log restricted likelihood, but for a constant; and the log determinant in it."""
        _, left, log_determinant = penalised(self.triangle, self.basis.penalty, exp(log_smoothing))
        log_determinant -= (self.basis.size - 2) * log_smoothing
        return self._misfit(self.left + left) + log_determinant, log_determinant

    def _misfit(self, squares: float) -> float:
        cost, dof, known = max(squares, self.rounding) * self.weight, self.n - 2, self.working.least_scale
        misfit = dof * (log(cost / dof) + 1)
        if known:
            is_excess = self.working.may_exceed and cost > dof * known
            misfit = min(cost / known + dof * log(known), misfit + EVIDENCE if is_excess else inf)
        return misfit

    def complexity(self, smoothing: float, residuals: Array) -> float:
        """What REML adds to the deviance of a smooth's residuals, beyond what it adds to a line's."""
        squares = max(float(residuals @ residuals) / self.weight, self.rounding)
        line_squares, line_determinant = self._line
        # A full likelihood counts the two points that the restricted one spends on the line.
        spent = 0.0 if self.working.least_scale else 2 * log(line_squares / squares)
        deviance = self._deviance(log(smoothing / self.weight))[0]
        return deviance - self._misfit(squares) + spent - line_determinant

    @cached_property
    def _line(self) -> tuple[float, float]:
        """Its squares, and the log determinant in its deviance."""
        left = penalised(self.triangle, self.basis.penalty, exp(self.straightest))[1]
        return max(self.left + left, self.rounding), self._deviance(self.straightest)[1]

    @cached_property
    def best(self) -> tuple[float, float]:
        """The smoothing that REML chooses, and its deviance. There may be several minima, so all are seen."""
        top = self.straightest
        deviance, log_determinant = self._deviance(top)
        found, bottom, used = [(deviance, top)], top, 2.0
        for _ in range(_MOST_STEPS):
            before, used_before = log_determinant, used
            deviance, log_determinant = self._deviance(bottom - _STEP)
            used = 2 + (log_determinant - before) / _STEP  # that slope counts the effective parameters
            is_unpenalised = used > 2.5 and used - used_before < _NO_MORE
            if is_unpenalised or used + (used - used_before) / 2 > _MOST_USED * self.n:
                break
            bottom -= _STEP
            found.append((deviance, bottom))
        for step in _FINE_STEPS:
            centre = min(found)[1]
            trials = [centre + step * side for side in (-3, -2, -1, 1, 2, 3)]
            found += [(self._deviance(trial)[0], trial) for trial in trials if bottom < trial < top]
        deviance, place = min(found)
        if bottom + step < place < top - step:
            below, above = (self._deviance(place + side * step)[0] for side in (-1, 1))
            if min(below, above) > deviance:
                place += step * (below - above) / (below + above - 2 * deviance) / 2
        deviance += self.serial.log_determinant(self.data) if self.serial.links_points else 0.0
        return exp(place) * self.weight, deviance - self.basis.log_determinant + 2 * log(self.weight)

    def averaged_covariance(self, smoothing: float, scale: float) -> Array:
        """The band of the covariance about the fit at `smoothing`, if that is itself uncertain.

        Each smoothing counts by its restricted likelihood, under a flat prior on its logarithm.
        """
        centre, chosen = log(smoothing / self.weight), self.at(smoothing)
        total, shares, least = chosen.covariance * scale, 1.0, self._deviance(centre)[0]
        for step in (_FINE_STEPS[0], -_FINE_STEPS[0]):
            for place in centre + step * np.arange(1, _MOST_STEPS):
                share = exp(min(least - self._deviance(place)[0], 0.0) / 2)
                if share < _NEGLIGIBLE or place > self.straightest:
                    break
                other = self.at(exp(place) * self.weight)
                if other.effective_parameters > _MOST_USED * self.n:
                    break
                shift = np.append(other.coefficients - chosen.coefficients, np.zeros(WIDTH - 1))
                windows = np.lib.stride_tricks.sliding_window_view(shift, WIDTH)
                total, shares = (
                    total + share * (other.covariance * scale + windows[:, :1] * windows),
                    shares + share,
                )
        return np.asarray(total / shares)

    def within_reach(self, smoothing: float) -> float:
        """Further out, the curve stays a line or an interpolant, and only rounding errors grow."""
        least = _INTERPOLATING * float(np.median(np.diff(self.basis.knots))) ** 3
        return min(max(smoothing, least * self.weight), _STRAIGHT**2 * self.n * self.weight)

    def at(self, smoothing: float, constraints: tuple[Array, Array] | None = None) -> Smooth:
        """`constraints` are (A, b) with A @ coefficients >= b. They leave the covariance as it is."""
        triangle = penalised(self.triangle, self.basis.penalty, smoothing / self.weight)[0]
        coefficients, band = solved(triangle)
        coefficients += self.level
        rows = np.ascontiguousarray(self.triangle[:, :WIDTH])
        used = float(variances_of(np.arange(len(rows)), rows, band).sum())
        if constraints and (constraints[0] @ coefficients < constraints[1]).any():
            step, lost = _onto_constraints(
                triangle, rows, constraints[0], constraints[1] - constraints[0] @ coefficients
            )
            coefficients, used = coefficients + step, max(used - lost, 0.0)
        return Smooth(coefficients, band / self.weight, used)


def _onto_constraints(triangle: Array, data: Array, matrix: Array, needed: Array) -> tuple[Array, float]:
    """The cheapest step with matrix @ step >= needed, and the effective parameters that it gives up.

    This is Lawson and Hanson's least distance programming.
    """
    from scipy.linalg import orth, solve_triangular
    from scipy.optimize import nnls

    factor = dense(triangle[:, :WIDTH], len(triangle))
    normals = solve_triangular(factor, matrix.T, trans="T", check_finite=False)
    lengths = np.linalg.norm(normals, axis=0)
    normals, needed = normals / lengths, needed / lengths
    system, target = np.vstack([normals, needed / needed.max()]), np.append(np.zeros(len(factor)), 1.0)
    is_active = nnls(system, target, maxiter=100 * len(needed))[0] > 0
    step = np.linalg.lstsq(normals[:, is_active].T, needed[is_active])[0]
    held = solve_triangular(factor, orth(normals[:, is_active]))
    return solve_triangular(factor, step), float(((dense(data, len(data)) @ held) ** 2).sum())
