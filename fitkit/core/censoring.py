"""Points of which only a limit is known: Tobit's maximum likelihood.

An unknown scale is solved for at every evaluation, and the cost is the function of that likelihood which
would be the sum of squares if no point were censored. So fits and profiles are joint ones with the scale.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import inf, log, nan, pi, sqrt
from typing import Any, Self

import numpy as np

from fitkit.arrays import Array
from fitkit.core.abstract_problem import AbstractProblem
from fitkit.core.blocks import AnyProblem, Points, Scatter
from fitkit.core.covariance import Covariance
from fitkit.core.distributions import special
from fitkit.core.objective import LEAST_SQUARES, Objective
from fitkit.data.columns import Data
from fitkit.errors import FitError, counted

_MOST_STEPS = 60
_LEAST_SHARE = 0.01
"""The count that divides the deviance is at least this share of the points, lest the cost overflow."""
_EXACT = 1e-6
"""A share of the range of y. A curve that meets every point so closely drives the scale to 0."""
_T_GROWTH = 1.21
"""Student's t at 95% exceeds the normal quantile by this share over its degrees of freedom."""


def hazard(z: Array) -> tuple[Array, Array]:
    """The first and second derivative of -log Phi(z), the first without its sign."""
    ratio = sqrt(2 / pi) / special().erfcx(-z / sqrt(2))
    return ratio, np.clip(ratio * (ratio + z), 0.0, 1.0)


def _holding_the_scale(sides: Array) -> int:
    """How many points tell the scatter: those that were measured, and pairs censored on opposite sides."""
    return int(np.count_nonzero(sides == 0) + min(np.count_nonzero(sides < 0), np.count_nonzero(sides > 0)))


class _Likelihood:
    """At some weighted gaps (curve minus y), and at the best scale for them unless it is known."""

    def __init__(self, data: Data, gaps: Array, scale: float | None) -> None:
        sides = data.extra("censored")
        self.gaps, self.censored, self.is_known = gaps, np.flatnonzero(sides), scale is not None
        self.sides, self.measured = sides[self.censored], data.n - len(self.censored)
        self.held = _holding_the_scale(sides)
        margins = self.sides * gaps[self.censored]
        self.scale = scale or self._best_scale(margins, float(gaps**2 @ (sides == 0)))
        self.z = margins / self.scale
        self.deviates = gaps / self.scale
        """Signed roots of each point's -2 log likelihood, but for constants."""
        self.deviates[self.censored] = -self.sides * np.sqrt(-2 * special().log_ndtr(self.z))
        self.squares: Any = self.deviates @ self.deviates
        self.deviance = 2 * self.measured * np.log(self.scale) + self.squares
        self.count = max(self.held, _LEAST_SHARE * data.n)
        self.cost = float(
            self.squares if self.is_known else self.count * np.exp(self.deviance / self.count - 1)
        )

    def _best_scale(self, margins: Array, squares: float) -> float:
        """By Newton's method in its inverse, in which the deviance is convex."""
        misses = np.minimum(margins, 0.0)
        inverse = np.sqrt(max(self.measured, 1) / max(squares + misses @ misses, np.float64(1e-280)))
        for _ in range(_MOST_STEPS):
            z = inverse * margins
            ratio, bend = hazard(z)
            own = inverse**2 * squares
            share = (self.measured - own + ratio @ z) / (self.measured + own + (bend * z) @ z)
            inverse *= 1 + max(share, -0.75)
            if not abs(share) > 1e-7:
                break
        return float(1 / inverse)

    @property
    def residuals(self) -> Array:
        return self.deviates * (np.sqrt(self.cost / self.squares) if self.squares else 0.0)


@dataclass(frozen=True, eq=False)
class _ScaleTakenOut(Covariance):
    """Removes the information that goes into the scale: I - v v', for a v no longer than 1."""

    direction: Array = field(default_factory=lambda: np.empty(0))

    @property
    def links_points(self) -> bool:
        return True

    def is_separable(self, data: Data, blocks: Callable[[], Iterable[Data]]) -> bool:
        return False

    def whiten(self, data: Data, rows: Array) -> Array:
        v = self.direction
        return np.asarray(rows - (rows @ v)[..., None] * v / (1 + sqrt(max(1 - float(v @ v), 0.0))))


def _no_scale(problem: AbstractProblem) -> FitError:
    measured = int(np.count_nonzero(problem.data.extra("censored") == 0))
    return FitError(
        f"With {counted(measured, 'point')} not censored, the scatter cannot be estimated beside "
        f"{counted(len(problem.free), 'parameter')}. Give sigma, or use a simpler model."
    )


@dataclass(frozen=True)
class CensoredPoints(Points):
    name, links_points, is_chi_square, imputes = "`censored`", True, False, True

    scale: float | None = None
    """If it is held, as in one curve of many, with its `error_dof`."""
    error_dof: float = inf

    def require_enough(self, problem: AbstractProblem) -> None:
        sides = problem.data.extra("censored")
        if not problem.data.has_sigma and _holding_the_scale(sides) <= len(problem.free):
            raise _no_scale(problem)
        if sides.all() and not np.ptp(sides):
            raise FitError("Every point is censored on the same side, so nothing holds the curve.")

    def _known_scale(self, data: Data) -> float | None:
        return 1.0 if data.has_sigma else self.scale

    def is_separable(self, data: Data) -> bool:
        return self._known_scale(data) is not None

    def separable_at(self, problem: AbstractProblem, values: Array, used: float) -> Points:
        if self.is_separable(problem.data):
            return self
        scatter = self.scatter(problem, values, used)
        return replace(self, scale=sqrt(scatter.variance), error_dof=scatter.error_dof)

    def saved(self) -> dict[str, Any]:
        return {} if self.scale is None else {"scale": self.scale, "error_dof": self.error_dof}

    def restored(self, saved: Mapping[str, Any]) -> Self:
        return replace(self, scale=saved.get("scale"), error_dof=saved.get("error_dof", inf))

    def refined(self, problem: AbstractProblem, values: Array) -> None:
        """With so few measured points, only the fit shows whether the likelihood has a maximum."""
        data = problem.data
        if data.has_sigma or np.count_nonzero(data.extra("censored") == 0) > len(values):
            return
        at, spread = self._at(problem, values), np.ptp(LEAST_SQUARES.weigh(data, data.y - data.y.mean()))
        misses = np.concatenate([np.abs(np.delete(at.gaps, at.censored)), -at.z * at.scale])
        if misses.max() <= _EXACT * spread or not spread > _EXACT**0.5 * at.scale:
            raise _no_scale(problem)

    def _at(self, problem: AbstractProblem, values: Array) -> _Likelihood:
        problem.evaluations += 1
        fitted = problem.curve.predict(problem.data.x, problem.expand(values))
        with np.errstate(all="ignore"):
            gaps = LEAST_SQUARES.weigh(problem.data, fitted - problem.data.y)
            return _Likelihood(problem.data, gaps, self._known_scale(problem.data))

    def residuals(self, problem: AbstractProblem, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._at(problem, values).residuals

    def linearize(self, problem: AbstractProblem, values: Array) -> tuple[Array, Array]:
        gaps, jacobian = super().linearize(problem, values)
        with np.errstate(all="ignore"):
            at = _Likelihood(problem.data, gaps, self._known_scale(problem.data))
            sizes, factors = np.abs(at.deviates[at.censored]), np.ones(len(gaps))
            factors[at.censored] = np.where(sizes > 0, hazard(at.z)[0] / sizes, 0.0)
            jacobian = jacobian * (factors / at.scale)[:, None]
            if not at.is_known:
                # The factor between deviates and residuals changes too, which acts along the residuals.
                along = (np.sqrt(at.squares / at.count) - 1) / at.squares if at.squares else 0.0
                jacobian += np.outer(at.deviates, along * at.deviates @ jacobian)
                jacobian *= np.sqrt(at.cost / at.count)
            return at.residuals, jacobian

    def as_squares(self, problem: AnyProblem, values: Array, predicted: Array) -> AnyProblem:
        """The observed information, less what the scale takes."""
        at, data = self._at(problem, values), problem.data
        roots = np.ones(data.n)
        roots[at.censored] = np.sqrt(hazard(at.z)[1])
        by_scale = roots * at.gaps / at.scale
        covariance = _ScaleTakenOut(direction=by_scale / np.sqrt(at.measured + by_scale @ by_scale))
        exact = replace(data, y=predicted, root_weights=LEAST_SQUARES.weigh(data, roots), extras=None)
        return problem.plain(exact, None if at.is_known else Objective(covariance=covariance))

    def scatter(self, problem: AbstractProblem, values: Array, used: float) -> Scatter:
        at, data = self._at(problem, values), problem.data
        if data.has_sigma:
            return Scatter(1.0, 1.0, inf, at.cost, at.cost)
        stretch = LEAST_SQUARES.weigh(data, np.ones(data.n))[data.extra("censored") == 0]
        deviance = at.deviance + at.measured * log(2 * pi) - 2 * float(np.log(stretch).sum())
        if at.is_known:
            return Scatter(at.scale**2, 1.0, self.error_dof, at.scale**2 * at.squares, deviance)
        # Maximum likelihood's scale is too small by the share that the parameters use up. Fewer degrees of
        # freedom widen the intervals by as much, and leave the standard errors those of other programs.
        dof = at.held - used
        growth = (1 + _T_GROWTH / dof) * sqrt(at.held / dof) - 1 if dof > 0 else nan
        error_dof = max(_T_GROWTH / growth, min(dof, 2.0))
        return Scatter(at.scale**2, at.cost / at.count, error_dof, at.scale**2 * at.squares, deviance)

    def ordinary(self, problem: AbstractProblem, values: Array) -> Data:
        """Each censored point is drawn from beyond its limit, as for Dunn and Smyth's quantile residuals."""
        at, data = self._at(problem, values), problem.data
        shares = np.empty(len(at.z))
        order = np.lexsort((at.z, data.x[0, at.censored]))  # so that the order of the rows plays no part
        shares[order] = np.random.default_rng(0).random(len(order))
        depths = at.z - special().ndtri_exp(special().log_ndtr(at.z) + np.log(shares))
        y, weights = data.y.copy(), LEAST_SQUARES.weigh(data, np.ones(data.n))
        y[at.censored] += at.sides * depths * at.scale / weights[at.censored]
        return replace(data, y=y, extras=None)

    def redrawn(self, problem: AbstractProblem, values: Array, random: np.random.Generator) -> Data:
        """Noise, cut off as the data are. Where the points' own limits are unknown, whole points instead."""
        data, at = problem.data, self._at(problem, values)
        sides = data.extra("censored")
        low, high = data.y[sides < 0].max(initial=-inf), data.y[sides > 0].min(initial=inf)
        if (np.choose(sides.astype(int) + 1, [low, np.clip(data.y, low, high), high]) != data.y).any():
            return data.take(random.integers(data.n, size=data.n))
        weights = LEAST_SQUARES.weigh(data, np.ones(data.n))
        y = data.y + (at.gaps + at.scale * random.standard_normal(data.n)) / weights
        return replace(data, y=np.clip(y, low, high), extras={"censored": 1.0 * (y > high) - (y < low)})
