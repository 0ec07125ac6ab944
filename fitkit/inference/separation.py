"""Separation: counts that are all or none where the curve can say so, which leaves it no finite best fit."""

from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Mask
from fitkit.core.convergence import Verdict
from fitkit.core.curve import blocks_of
from fitkit.core.design import triangular_factor
from fitkit.core.problem import Solution
from fitkit.errors import listing, named_rows
from fitkit.inference.estimate import Estimate
from fitkit.inference.sandwich import Sandwich
from fitkit.lazy import lazy
from fitkit.residuals.analysis import Analysis
from fitkit.residuals.dispersion import Dispersion

_CERTAIN = 1e-3
"""Points are taken as certain when, among them all, fewer counts than this are expected on the other side."""
_NUDGE = 1e-9
"""The rank is taken this far off the fit, where no slope is 0 by chance, as at a curve's midpoint."""
_RANK_TOLERANCE = 1e-7


class Separation(NamedTuple):
    warning: str
    is_certain: Mask
    """The points that the curve predicts exactly."""
    null: Array
    lengths: Array
    """As in a `Verdict`, for the other points."""
    is_aliased: bool
    """Whether some terms also repeat each other at all the points."""


def separation(estimate: Estimate) -> Separation | None:
    """None unless some parameters rest only on points that the curve predicts with certainty."""
    data, objective, count = estimate.data, estimate.objective, len(estimate.problem.free)
    if not (objective.noise.is_discrete and count and estimate.stands_alone):
        return None
    if estimate.problem.priors and estimate.verdict.converged and estimate.information.null is None:
        return None  # the usual remedy
    is_certain = _is_certain(estimate, estimate.fitted)
    if not is_certain.any() or not (is_certain.all() or estimate.is_pointwise):
        return None
    null, lengths = _null_space(estimate, ~is_certain)
    if not null.size or null.shape[1] <= (aliased := _aliased(estimate)):
        return None
    if objective.link.is_identity and not _has_run_off(estimate, _moves(np.eye(count), null, lengths)):
        return None
    if is_certain.all():
        fact = (
            f"Perfect separation: the curve predicts every {data.y_name} exactly, and fits better the "
            "further its parameters go, so they have no finite estimates."
        )
    else:
        is_lost = _moves(estimate.parameter_jacobian, null, lengths)
        lost = listing([name for name, lost in zip(estimate.curve.names, is_lost) if lost], 30)
        fact = (
            f"Quasi-complete separation: the curve predicts {data.y_name} exactly in data "
            f"{named_rows(data.row_numbers[is_certain].tolist())}, so there is no finite estimate of {lost}."
        )
    advice = "Use" if data.subjects else "Report the profile limits, use"
    advice += " fewer terms, merge levels, or add data where the outcome is in doubt."
    return Separation(f"{fact} {advice}", is_certain, null, lengths, aliased > 0)


def _is_certain(estimate: Estimate, fitted: Array) -> Mask:
    data, (low, high) = estimate.data, estimate.objective.noise.limits
    weights = 1.0 if data.root_weights is None else data.root_weights**2
    misses = np.where((data.y == low) | (data.y == high), np.abs(fitted - data.y) * weights, inf)
    least = np.sort(misses[misses < _CERTAIN])
    return np.asarray(misses < least[least.cumsum() >= _CERTAIN].min(initial=_CERTAIN))


def _null_space(estimate: Estimate, points: Mask) -> tuple[Array, Array]:
    """The changes of the free values that leave the curve as it is at some points, and their units."""
    x, count = estimate.data.x[:, points], len(estimate.problem.free)
    if not points.any():
        return np.eye(count), np.ones(count)
    values = estimate.free_values
    nudged = Solution(values + _NUDGE * np.where(values, values, 1.0))
    beside = Estimate(estimate.problem, nudged, estimate.verdict, {})
    jacobian = (
        beside.predictor_jacobian(np.ascontiguousarray(x[:, some])).T for some in blocks_of(x.shape[1], count)
    )
    triangle = triangular_factor((rows, np.zeros(rows.shape[1])) for rows in jacobian)[:-1, :-1]
    if not np.isfinite(triangle).all():
        return np.empty((count, 0)), np.ones(count)
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1.0
    _, singular, directions = np.linalg.svd(triangle / lengths)
    return (directions[singular <= _RANK_TOLERANCE * singular[0]] / lengths).T, lengths


def _moves(jacobian: Array, null: Array, lengths: Array) -> Mask:
    """For rows of derivatives by the free values, whether that quantity changes in the null space."""
    return np.asarray(
        np.linalg.norm(jacobian @ null, axis=1) > 1e-6 * np.linalg.norm(jacobian / lengths, axis=1)
    )


def _aliased(estimate: Estimate) -> int:
    """How many of a linear curve's terms are mixes of the others, at all the points."""
    problem = estimate.problem
    if estimate.verdict.null is None or not estimate.curve.linear_in(problem.free):
        return 0
    plain = problem.plain().design_in_blocks()
    return len(problem.free) - int(np.linalg.matrix_rank(plain.qr_inverse * plain.units[:, None]))


def _has_run_off(estimate: Estimate, is_lost: Mask) -> bool:
    """Without a link, a mean can reach its limit at finite values, as where an amplitude is 0.

    So certainty must rest on values that the curve is not linear in: it ends if they are 0, or reversed.
    """
    curve, lost = estimate.curve, estimate.problem.free[is_lost].tolist()
    bending = [at for at in lost if at not in curve.positions and not curve.linear_in(np.array([at]))]
    trials = np.tile(estimate.values, (2, 1))
    trials[:, bending] *= [[0.0], [-1.0]]
    with np.errstate(all="ignore"):
        still = [_is_certain(estimate, curve.predict(estimate.data.x, values)) for values in trials]
    return bool(bending) and bool((_is_certain(estimate, estimate.fitted) & ~np.array(still)).any())


class SeparatedEstimate(Estimate):
    """Only the points in doubt give errors, degrees of freedom and a dispersion.

    At the others, the information and the rank say no more than where the solver happened to stop.
    """

    def __init__(self, estimate: Estimate, found: Separation) -> None:
        verdict = replace(estimate.verdict, inflation=1.0)
        verdict.null = verdict.null if found.is_aliased else None
        self.separation, self._solution = found, Solution(estimate.free_values)
        super().__init__(estimate.problem, self._solution, verdict, estimate.derived)

    @lazy
    def _in_doubt(self) -> Estimate | None:
        if self.separation.is_certain.all():
            return None
        problem = self.problem.replace(data=self.data.take(~self.separation.is_certain))
        return Estimate.at(problem, self._solution)

    @lazy
    def information(self) -> Verdict:
        root = self._in_doubt.information.root if self._in_doubt else np.zeros((len(self.free_values), 0))
        return replace(self.verdict, root=root, null=self.separation.null, lengths=self.separation.lengths)

    @lazy
    def error_dof(self) -> float:
        return self._in_doubt.error_dof if self._in_doubt else inf

    @lazy
    def analysis(self) -> Analysis | None:
        return self._in_doubt.analysis if self._in_doubt else None

    @lazy
    def dispersion(self) -> Dispersion | None:
        return self._in_doubt.dispersion if self._in_doubt else None

    @lazy
    def sandwich(self) -> Sandwich | None:
        return self._in_doubt.sandwich if self._in_doubt else None


def allowing_for(estimate: Estimate, found: Separation | None) -> Estimate:
    """The estimate for inference. A curve with breakpoints or constraints keeps its own way of profiling."""
    curve, problem = estimate.curve, estimate.problem
    if found is None or curve.positions or curve.hidden_parameters > 0 or problem.obstacle():
        return estimate
    return SeparatedEstimate(estimate, found) if estimate.objective.loss.is_smooth else estimate
