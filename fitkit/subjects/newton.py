"""Newton's method in a trust region, for a likelihood that is no sum of squares."""

from collections.abc import Callable
from math import hypot, inf
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.subjects.likelihood import LinearLikelihood, State

EXACT, APPROXIMATE, ROUGH = 1e-9, 1e-5, 1e-2
"""Gains in deviance that count as none: under an exact Hessian, under an estimated one, and for a choice.
A value is off by the root of the gain, in standard errors."""
_LOST_IN_ROUNDING = 5e-3
"""A gain that no step can find is put down to the modes' own error, if it is smaller."""
_MOST_STEPS, _MOST_TRIALS = 200, 14
_FIRST_RADIUS = 3.0
"""Times the root of the number of subjects, in standard errors: about as far as the subjects lie apart."""
_FLAT, _SADDLE = 1e-10, 1e-4
"""Curvatures, in a Hessian with a unit diagonal."""

Penalty = Callable[[Array], tuple[float, Array]]
"""A residual whose square is added to the likelihood, and its gradient."""


class Descent(NamedTuple):
    state: State
    converged: bool
    correction: Array
    """What the secants have shown the Hessian to lack."""
    steps: int = 0
    is_doubtful: bool = False
    """Whether other starts led to other minima."""


def minimise(
    likelihood: LinearLikelihood,
    state: State,
    bounds: tuple[Array, Array],
    tolerance: float | None = None,
    penalty: Penalty | None = None,
    correction: Array | None = None,
) -> Descent:
    """Where the Hessian is that of the linear model only, symmetric rank-one updates supply the rest."""
    size, (low, high), subjects = len(state.unknowns), bounds, len(state.marginal.model.triangles)
    is_exact = likelihood.is_exact and not penalty
    tolerance = tolerance or (EXACT if is_exact else APPROXIMATE)
    correction = np.zeros((size, size)) if correction is None else correction
    radius, last = _FIRST_RADIUS * subjects**0.5, None

    def value_of(state: State) -> float:
        return state.value + (penalty(state.unknowns)[0] ** 2 if penalty and state.value < inf else 0.0)

    for steps in range(_MOST_STEPS if state.value < inf else 0):
        here, value = state.unknowns, value_of(state)
        gradient, hessian = likelihood.derivatives(state)
        scales = _scales(likelihood, state, hessian)
        if penalty:
            residual, slopes = penalty(here)
            gradient, hessian = gradient + 2 * residual * slopes, hessian + 2 * np.outer(slopes, slopes)
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            break
        if last and not is_exact:
            correction = _updated(correction, hessian, here - last[0], gradient - last[1], scales)
        is_moving = ~(((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))
        model = _Quadratic(gradient, hessian + correction, is_moving / scales)
        if model.gain < tolerance and correction.any() and model.is_saddle:
            correction = 0 * correction
            model = _Quadratic(gradient, hessian, is_moving / scales)
        if model.gain < tolerance and not model.is_saddle:
            return Descent(state, True, correction, steps)
        for trial in range(_MOST_TRIALS):
            step, length, promised = model.step(radius, is_stalled=model.gain < tolerance)
            found = likelihood.at(np.minimum(np.maximum(here + step, low), high), state)
            found = found if penalty else likelihood.with_best_scale(found)
            gained = value - value_of(found)
            radius = max(radius, 2.5 * length) if gained > promised / 2 else length / (1 if gained > 0 else 3)
            if gained > 0 or (model.gain < _LOST_IN_ROUNDING and trial >= (0 if is_exact else 2)):
                break
        if not gained > 0:
            if model.gain < _LOST_IN_ROUNDING or not correction.any():
                return Descent(state, model.gain < _LOST_IN_ROUNDING, correction, steps)
            correction, radius, last = 0 * correction, 1.0, None
            continue
        state, last = found, (here, gradient)
    return Descent(state, False, correction)


def _scales(likelihood: LinearLikelihood, state: State, hessian: Array) -> Array:
    """One over a rough standard error of each unknown."""
    scales, layout = np.sqrt(np.abs(hessian.diagonal())), likelihood.layout
    # The curvature in an entry of the root passes through 0 on the way to a minimum.
    sizes = 1 + np.abs(layout.patterns).sum(axis=1) @ np.abs(state.marginal.root).max(axis=0) ** 2
    scales[layout.entries] = np.maximum(scales[layout.entries], np.sqrt(1 / sizes))
    scales[layout.nuisance] = np.maximum(scales[layout.nuisance], 1e-2)
    return np.where(scales > 0, scales, 1.0)


def _updated(correction: Array, hessian: Array, step: Array, change: Array, scales: Array) -> Array:
    missed = change - (hessian + correction) @ step
    along = float(missed @ step)
    is_sound = abs(along) > 1e-2 * hypot(*(missed / scales).tolist()) * hypot(*(step * scales).tolist())
    return correction + np.outer(missed, missed / along) if is_sound else correction


class _Quadratic:
    """With each curvature made positive, so that a step leads away from a saddle."""

    def __init__(self, gradient: Array, hessian: Array, units: Array) -> None:
        curvatures, axes = np.linalg.eigh(hessian * units * units[:, None])
        self._axes, self._curvatures = axes * units[:, None], np.maximum(np.abs(curvatures), _FLAT)
        self._slopes, self.is_saddle = gradient @ self._axes, bool(curvatures[0] < -_SADDLE)
        self.gain = float(self._slopes**2 @ (1 / self._curvatures)) / 2

    def step(self, radius: float, is_stalled: bool) -> tuple[Array, float, float]:
        """With its length and the gain that it promises."""
        if is_stalled:
            return self._axes[:, 0] * min(radius, 1.0), min(radius, 1.0), 0.0
        damping = 0.0
        while (length := hypot(*(step := self._slopes / (self._curvatures + damping)).tolist())) > radius:
            damping = max(2 * damping, float(self._curvatures.min()) / 4)
        return -self._axes @ step, length, float(step @ (self._slopes - self._curvatures * step / 2))
