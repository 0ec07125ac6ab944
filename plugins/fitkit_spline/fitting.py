"""A spline on given knots under any objective, by iterated penalised least squares on working data."""

from dataclasses import replace
from itertools import islice
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, FitError, Indices, Objective, Problem, Verdict, irls, working_data
from fitkit.plugin.numerics import AR1, allowance, within_limits
from fitkit_spline.basis import Basis, dense, derivative_rows
from fitkit_spline.curve import SplineCurve
from fitkit_spline.options import SplineOptions
from fitkit_spline.smoother import Smooth, Smoother, Working

EVEN = np.array([[0.0, 1.0], [0.0, 0.0]])
_MOST_ITERATIONS, _MOST_CHOICES = 200, 25
"""After so many choices the smoothing and the nuisance values are held, as they might go round in a cycle."""
_SETTLED, _CONVERGED = 1e-7, 1e-4
"""The squared length of a step in standard errors: where iterating stops, and what the verdict allows."""
_MOST_HALVINGS = 30
"""A step is then a billionth of its length."""
_MEDIAN_OF, _PILOT_DEGREE = 7, 8


class Disturbance(NamedTuple):
    """How the noise differs from independent points of the given weights. The fields are `SplineCurve`'s."""

    correlation: float = 0.0
    scatter: Array = EVEN
    shared: float = 0.0
    spikes: Indices = np.empty(0, np.int64)

    @property
    def changes_weights(self) -> bool:
        return bool(self.scatter.shape != EVEN.shape or len(self.spikes) or self.shared)

    def is_like(self, other: "Disturbance") -> bool:
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in self._fields)


class Setting(NamedTuple):
    """What is held while the smoothing is chosen."""

    basis: Basis
    noise: Disturbance = Disturbance()


class Trial(NamedTuple):
    """The smooth that REML chooses in one setting."""

    setting: Setting
    smoother: Smoother
    linear_predictor: Array
    used: float

    @property
    def deviance(self) -> float:
        return self.smoother.best[1]

    @property
    def residuals(self) -> Array:
        return self.smoother.residuals(self.linear_predictor)

    @property
    def lag_score(self) -> float:
        """The z of the residuals' lag-1 correlation."""
        residuals = self.residuals
        return float(residuals[1:] @ residuals[:-1] / (residuals @ residuals)) * sqrt(len(residuals))

    @property
    def is_exact(self) -> bool:
        return self.smoother.is_exact(self.linear_predictor)


class Settled(NamedTuple):
    setting: Setting
    smoother: Smoother
    smoothing: float
    smooth: Smooth
    linear_predictor: Array


class SplineFitter:
    """Holds the points in order, and the objective with the nuisance values found so far."""

    def __init__(self, problem: Problem, options: SplineOptions) -> None:
        self.problem, self.options, self.objective = problem, options, problem.objective
        x = problem.data.x[0]
        self.data = data = (
            problem.data if (x[1:] >= x[:-1]).all() else problem.data.take(x.argsort(kind="stable"))
        )
        self.origin, self.span = float(data.x[0, 0]), float(data.x[0, -1] - data.x[0, 0])
        self.places = (data.x[0] - self.origin) / self.span
        self.root_weights = np.ones(data.n) if data.root_weights is None else data.root_weights
        noise, covariance = self.objective.noise, self.objective.covariance
        self.serial = covariance if isinstance(covariance, AR1) else AR1(spacing=0.0)
        if self.serial.ordered_by and (np.diff(np.arange(data.n)[self.serial.series(data).order]) < 0).any():
            raise FitError(f"A spline's noise is correlated along {data.names[0]}. Leave ordered_by out.")
        series = self.serial.series(data) if covariance.parameter_count else None
        if series and (series.starts is not None or not series.is_even):
            self.serial = self._about_polynomial()
        is_binary = noise.is_discrete and bool(np.isin(data.y, noise.limits).all())
        self.is_open = (self.objective.is_auto or noise.is_discrete) and not is_binary
        """Whether the residuals may show more noise than was stated."""
        self.has_limits = self.objective.link.is_identity and bool(np.isfinite(noise.limits).any())

    def _about_polynomial(self) -> AR1:
        """What the replicates and the gaps do to the correlation is found once, from a pilot fit."""
        degree = min(len(self.serial.series(self.data).gaps) // 4, _PILOT_DEGREE)
        columns = np.column_stack(
            [np.polynomial.legendre.legvander(2 * self.places - 1, degree), self.data.y]
        )
        basis, triangle = np.linalg.qr(columns * self.root_weights[:, None])
        basis[:, -1] *= triangle[-1, -1]
        return self.serial.estimated(self.data, basis.T)

    def working(self, predicted: Array, weighted: Data | None = None) -> Working:
        """`weighted` are the working data at this predictor, if they are at hand."""
        objective, data = self.objective, self.data
        known = float(objective.scale_is_known(data))
        if objective.loss.is_robust:  # Huber's pseudo-data, whose scatter is that which the estimate feels
            residuals = (data.y - predicted) * self.root_weights
            scores = objective.loss.scores(residuals) / objective.loss.cost_unit(residuals, 1.0)
            known /= objective.loss.efficiency
            return Working(
                predicted + scores / self.root_weights, self.root_weights, known, self.is_open, data.n
            )
        weighted = weighted or working_data(objective, data, predicted)
        roots = self.root_weights if weighted.root_weights is None else weighted.root_weights
        return Working(weighted.y, roots, known, self.is_open, data.n)

    def sums_of_replicates(self, values: Array) -> Array:
        """For each point, the sum over all the points at its x."""
        starts = self.serial.series(self.data).starts
        if starts is None:
            return values
        return np.repeat(np.add.reduceat(values, starts), np.diff(starts, append=len(values)))

    def means_of_replicates(self, values: Array, root_weights: Array) -> Array:
        totals = self.sums_of_replicates(root_weights**2)
        return np.asarray(
            self.sums_of_replicates(root_weights**2 * values) / np.where(totals > 0, totals, 1.0)
        )

    def _root_factors(self, noise: Disturbance) -> Array:
        """What the noise does to the root weights."""
        factors = np.exp(-np.interp(self.places, *noise.scatter) / 2)
        factors[noise.spikes] = 0.0
        if noise.shared:  # Kish's design effect
            replicates = np.maximum(self.sums_of_replicates(np.sign(factors)), 1)
            factors /= np.sqrt(1 + noise.shared * (replicates - 1))
        return np.asarray(factors)

    def under(self, noise: Disturbance, working: Working) -> Working:
        """The working data that allow for all of the noise but its lag-1 correlation."""
        if noise.changes_weights:
            roots = working.root_weights * self._root_factors(noise)
            working = working._replace(root_weights=roots, points=working.points - len(noise.spikes))
        if noise.shared:  # their scatter about their mean then says nothing of how far the curve may lie
            means = self.means_of_replicates(working.y, working.root_weights)
            places = np.unique(self.places[working.root_weights > 0])
            working = working._replace(y=means, points=len(places))
        return working

    def smoother(self, working: Working, setting: Setting) -> Smoother:
        self.problem.evaluations += 1
        serial = replace(self.serial, correlation=setting.noise.correlation)
        return Smoother(setting.basis, self.under(setting.noise, working), self.data, serial)

    def smoothing(self, smoother: Smoother) -> float:
        given = self.options.smoothing
        return smoother.best[0] if given is None else smoother.within_reach(given / self.span**3)

    def constraints(self, basis: Basis) -> tuple[Array, Array] | None:
        """B-splines keep to any bounds, and any direction, that their coefficients keep to."""
        signs, parts = self.options.signs, []
        for order, sign in signs.items():
            rows = sign * dense(derivative_rows(basis.knots)[order - 1], basis.size)
            if order == 1 and 2 in signs:  # the slope is then least at one end
                rows = rows[[0 if sign == signs[2] else -1]]
            parts.append((rows, np.zeros(len(rows))))
        for sign, limits in (
            zip((1, -1), within_limits(self.objective, self.data, 1e-6)) if self.has_limits else ()
        ):
            if isfinite(limit := (sign * limits).min()):
                parts.append((sign * np.eye(basis.size), np.full(basis.size, limit)))
        return (
            (np.vstack([rows for rows, _ in parts]), np.concatenate([b for _, b in parts])) if parts else None
        )

    def solved(self, setting: Setting, smoother: Smoother, smoothing: float) -> Settled:
        smooth = smoother.at(smoothing, self.constraints(setting.basis))
        predicted = setting.basis.linear_predictor(smooth.coefficients)
        return Settled(setting, smoother, smoothing, smooth, predicted)

    def settle(self, setting: Setting, predicted: Array) -> Settled:
        """Each iteration chooses the smoothing for its own working data (Gu's performance iteration)."""
        number, smoothing, used = 0, 0.0, self.data.n / _MEDIAN_OF
        reached: Array | None = None

        def reestimate(predicted: Array) -> Objective:
            objective, data = self.objective, self.data
            if 0 < number < _MOST_CHOICES:
                objective = objective.with_noise_estimated(data, predicted)
            if number < _MOST_CHOICES:
                objective = objective.with_scale_estimated(
                    data, (data.y - predicted) * self.root_weights, used
                )
            self.objective = objective
            return objective

        def solve(weighted: Data, predicted: Array) -> tuple[Settled, Array]:
            nonlocal smoothing, reached
            smoother = self.smoother(self.working(predicted, weighted), setting)
            smoothing = self.smoothing(smoother) if number < _MOST_CHOICES else smoothing
            found = self.solved(setting, smoother, smoothing)
            reached = self._guarded(found, reached)
            is_whole = reached is found.smooth.coefficients
            return found, found.linear_predictor if is_whole else setting.basis.linear_predictor(reached)

        steps = irls(self.objective, self.data, solve, predicted, reestimate)
        for found, _, before, _ in islice(steps, _MOST_ITERATIONS):
            number, used = number + 1, found.smooth.effective_parameters
            if not self._distance(found.smoother, before, found.linear_predictor) > _SETTLED:
                break
        return found

    def _guarded(self, found: Settled, last: Array | None) -> Array:
        """The coefficients after a step from the `last`, halved until it lowers the penalised deviance.

        Only a link makes a step overshoot, and correlated counts have no deviance by which to tell.
        """
        (basis, noise), coefficients = found.setting, found.smooth.coefficients
        if last is None or self.objective.link.is_identity or noise.correlation:
            return coefficients
        objective, factors = self.objective.independent, self._root_factors(noise)

        def cost(coefficients: Array) -> float:
            residuals = objective.residuals(self.data, basis.linear_predictor(coefficients))[0] * factors
            return float(residuals @ residuals) + found.smoothing * basis.roughness(coefficients)

        most = cost(last) * (1 + _SETTLED)
        for _ in range(_MOST_HALVINGS if most < inf else 0):
            if cost(coefficients) <= most:
                break
            coefficients = (coefficients + last) / 2
        return coefficients

    @staticmethod
    def _distance(smoother: Smoother, predicted: Array, found: Array) -> float:
        """The squared length of a step, in standard errors. A step lost in rounding has none."""
        y, roots, known, _, count = smoother.working
        step, residuals = (found - predicted) * roots, (y - found) * roots
        variance = max(float(residuals @ residuals) / count, known, 1e-300)
        return max(float(step @ step) - smoother.lost_in_rounding, 0.0) / variance

    def innovations(self, smoother: Smoother, predicted: Array) -> Array:
        """The working residuals, whitened."""
        return smoother.serial.whiten(self.data, smoother.residuals(predicted))

    def judge(self, curve: SplineCurve) -> Verdict:
        """The curve is a minimum if a further step, at its own smoothing and noise, leaves it where it is."""
        data, objective, basis = self.data, self.objective, Basis(curve.knots, self.places, curve.stiffness)
        predicted = basis.linear_predictor(curve.coefficients)
        cost, reason = objective.cost(data, predicted), ""
        if basis.starts[-1] + 4 != basis.size or np.diff(basis.starts, prepend=0).max() > 1:
            reason = "its knots are not among the data's points"
        elif cost < inf:
            correlation = curve.correlation or objective.covariance.correlation
            setting = Setting(basis, Disturbance(correlation, curve.scatter, curve.shared, curve.spikes))
            smoother = self.smoother(self.working(predicted), setting)
            found = basis.linear_predictor(smoother.at(curve.smoothing, self.constraints(basis)).coefficients)
            if not self._distance(smoother, predicted, found) <= _CONVERGED:
                reason = "a further step would still move the spline"
            elif (
                objective.noise.is_discrete
                and not objective.link.is_identity
                and self._is_separated(predicted)
            ):
                reason = (
                    f"it predicts every {data.y_name} exactly (separation), and so has no finite best fit"
                )
        else:
            reason = "the spline is undefined for this noise"
        size = np.nan_to_num(objective.size_of_y(data), nan=data.n**0.5)
        return Verdict(
            not reason, cost, np.empty((0, 0)), reason, rounding=allowance(cost, 8 * size, data.n)[1]
        )

    def _is_separated(self, predicted: Array) -> bool:
        is_at_limit = np.isin(self.data.y, self.objective.noise.limits).all()
        return bool(is_at_limit and np.abs(self.objective.link.mean(predicted) - self.data.y).max() < 1e-3)
