"""The noise that `choose_size` finds, when it is offered smooths from REML's own to the straight line."""

from collections.abc import Callable
from math import exp

import numpy as np

from fitkit.plugin import Array, Candidate, Indices, choose_size
from fitkit_spline.banded import variances_of
from fitkit_spline.basis import distinct, spread_knots
from fitkit_spline.fitting import EVEN, Disturbance, SplineFitter, Trial
from fitkit_spline.smoother import Smoother, Working

FEWEST_FOR_NOISE = 20
"""With fewer points, only replicates tell the noise from the curve."""
_RUNG = 16.0
"""So much more smoothing halves the effective parameters."""
_NEARLY_STRAIGHT = 4.0
"""From a smooth of fewer effective parameters, the next rung is the line."""
_LEAST_LEFT = 0.01
"""A residual that keeps a smaller share of its point's variance is mostly the smooth's own bias."""
_WORSE = 1.3
"""Weights have hidden a feature if, even by them, their fit leaves so many times the first's variance."""
_FAR, _INFLUENTIAL = 3.0, 1.0
"""The customary limits of a point's studentized residual, and of its DFFITS."""
_SCATTER_PLACES = 60
"""The scatter is kept at so many places, which is several to each bend that it can have."""


def under_its_noise(
    fitter: SplineFitter, trial: Trial, refit: Callable[[Disturbance], Trial]
) -> tuple[Trial, bool]:
    """The fit that allows for all of the noise but a lag-1 correlation; and whether there may be one.

    A peak that a stiff smooth has rounded off passes for spikes or uneven scatter. So those are read from
    a rough smooth alone, and the ladder is asked only for correlation.
    """
    data, objective, working = fitter.data, fitter.objective.squared, trial.smoother.working
    has_replicates, is_long = fitter.serial.series(data).has_replicates, data.n >= FEWEST_FOR_NOISE
    if not has_replicates and (trial.is_exact or not is_long):
        return trial, False
    if fitter.objective.loss.is_robust:
        data = data.with_y(working.y)
    choice = choose_size(data, objective, _ladder(trial), "aic", are_smooths=True)
    if choice.is_correlated and has_replicates:
        trial = refit(Disturbance(shared=_shared(fitter, working, choice.candidate)))
    if not is_long or fitter.has_limits:  # a rough smooth would cross those, and feign enormous scatter
        return trial, choice.is_correlated
    if (scatter := choose_size(data, objective, [_rough(trial.smoother, working)], "aic").scatter).is_even:
        return trial, choice.is_correlated
    uneven = _along_x(fitter.places, scatter.variances)
    weighted = refit(trial.setting.noise._replace(scatter=uneven, spikes=scatter.spikes))
    if _variance(weighted, weighted) > _WORSE * _variance(trial, weighted):
        return trial, choice.is_correlated
    if choice.is_correlated:  # either can pass for the other, so it must show with the weights too
        choice = choose_size(scatter.weighted(data), objective, _ladder(weighted), "aic", are_smooths=True)
    spikes = _influential(fitter.under(Disturbance(scatter=uneven), working), weighted)
    if len(spikes) < len(scatter.spikes):
        weighted = refit(weighted.setting.noise._replace(spikes=spikes))
    return weighted, choice.is_correlated


def _candidate(smoother: Smoother, smoothing: float) -> Candidate:
    """With the search penalty that makes its AIC, for independent points, its restricted likelihood.

    A fixed penalty for each parameter would let a curve through every point win, if rows were repeated.
    """
    smooth = smoother.at(smoothing)
    predicted, used = smoother.basis.linear_predictor(smooth.coefficients), smooth.effective_parameters
    penalty = smoother.complexity(smoothing, smoother.residuals(predicted)) - 2 * used
    return Candidate({"effective_parameters": used}, predicted, used, penalty)


def _ladder(trial: Trial) -> list[Candidate]:
    smoother = trial.smoother
    smoothing, straightest = smoother.best[0], exp(smoother.straightest) * smoother.weight
    rungs = [_candidate(smoother, smoothing)]
    while smoothing * _RUNG < straightest:
        smoothing = straightest if rungs[-1].parameters < _NEARLY_STRAIGHT else smoothing * _RUNG
        rungs.append(_candidate(smoother, smoothing))
    # Residuals that are lost in rounding have no likelihood.
    return [rung for rung in rungs[:-1] if not smoother.is_exact(rung.predicted)] + rungs[-1:]


def _rough(smoother: Smoother, working: Working) -> Candidate:
    """One rung rougher than REML's. Lone points draw it close, so it is moved to studentize the residuals."""
    basis, smooth = smoother.basis, smoother.at(smoother.best[0] / _RUNG)
    predicted, used = basis.linear_predictor(smooth.coefficients), smooth.effective_parameters
    leverages = variances_of(basis.starts, basis.rows, smooth.covariance) * smoother.working.root_weights**2
    residuals = (working.y - predicted) / np.sqrt(np.maximum(1 - leverages, _LEAST_LEFT))
    return Candidate({"effective_parameters": used}, working.y - residuals, used)


def _variance(trial: Trial, under: Trial) -> float:
    """Of one fit's residuals, under the weights of another."""
    residuals = under.smoother.residuals(trial.linear_predictor)
    return float(residuals @ residuals) / max(under.smoother.n - trial.used, 1.0)


def _influential(working: Working, without: Trial) -> Indices:
    """The spikes that are far from the fit `without` them, and would move it. To omit more would bias it."""
    (basis, noise), smoother = without.setting, without.smoother
    spikes, roots = noise.spikes, working.root_weights[noise.spikes]
    variance = max(_variance(without, without), working.least_scale)
    sizes = np.abs(working.y[spikes] - without.linear_predictor[spikes]) * roots / np.sqrt(variance)
    # The curve's variance at each spike, over that of the point itself.
    covariance = smoother.at(smoother.best[0]).covariance
    ratios = variances_of(basis.starts[spikes], basis.rows[spikes], covariance) * roots**2
    studentized = sizes / np.sqrt(1 + ratios)
    return np.asarray(spikes[(studentized > _FAR) & (studentized * np.sqrt(ratios) > _INFLUENTIAL)])


def _along_x(places: Array, variances: Array | None) -> Array:
    """As `SplineCurve.scatter`, with a mean variance of 1."""
    if variances is None:
        return EVEN
    kept = spread_knots(distinct(places), _SCATTER_PLACES)
    levels, numbers, counts = np.unique(places, return_inverse=True, return_counts=True)
    logs = np.interp(kept, levels, np.bincount(numbers, np.log(variances)) / counts)
    return np.array([kept, logs - np.log(np.exp(np.interp(places, kept, logs)).mean())])


def _shared(fitter: SplineFitter, working: Working, chosen: Candidate) -> float:
    """The intraclass correlation: the share of the residuals' variance that is not among replicates."""
    y, roots = working.y, working.root_weights
    about_curve, about_means = (
        (y - chosen.predicted) * roots,
        (y - fitter.means_of_replicates(y, roots)) * roots,
    )
    total = about_curve @ about_curve / max(working.points - chosen.parameters, 1)
    within = about_means @ about_means / max(working.points - len(np.unique(fitter.places[roots > 0])), 1)
    return float(1 - within / total) if within < total else 0.0
