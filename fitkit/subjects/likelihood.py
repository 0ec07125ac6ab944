"""-2 log likelihood with the effects integrated out, and its exact gradient.

Its unknowns are one vector: the free values, the entries of the effects' `root`, the logarithm of an unknown
standard deviation, and the noise's nuisance values.
"""

from dataclasses import dataclass
from functools import cache
from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.subjects.curves import SubjectCurves, kernels
from fitkit.subjects.linearised import LinearMixedModel, Marginal
from fitkit.subjects.points import PointLikelihood

_MODE_TOLERANCE, _MOST_MODE_STEPS = 1e-10, 60
"""The gain, in variances, that a subject may leave. The log determinant is off by about its root."""
_DIFFERENCE = 1e-4
"""In an effect's standard deviations, given its subject's points."""
_KINK = 100 * _DIFFERENCE
"""A log determinant that changes so much over that difference has jumped, and has no slope."""
_NUISANCE_STEP = 0.02


class UnknownsLayout(NamedTuple):
    """Where each kind lies in the vector."""

    values: slice
    entries: slice
    scale: slice
    nuisance: slice
    patterns: Array
    """For each entry, its part of the root."""
    flat: Array
    """The same with a row for each."""

    @classmethod
    @cache
    def of(cls, free: int, size: int, is_correlated: bool, has_scale: bool) -> "UnknownsLayout":
        pairs = [(a, b) for a in range(size) for b in range(a + 1) if a == b or is_correlated]
        patterns = np.zeros((len(pairs), size, size))
        for pattern, (a, b) in zip(patterns, pairs):
            pattern[a, b] = pattern[b, a] = 1.0 if a == b else 0.5**0.5
        entries, scale = free + len(pairs), free + len(pairs) + has_scale
        return cls(
            slice(free),
            slice(free, entries),
            slice(entries, scale),
            slice(scale, None),
            patterns,
            patterns.reshape(len(pairs), -1),
        )

    @property
    def has_scale(self) -> bool:
        return bool(self.scale.stop > self.scale.start)

    def root(self, unknowns: Array) -> Array:
        return np.asarray((unknowns[self.entries] @ self.flat).reshape(self.patterns.shape[1:]))

    def variance(self, unknowns: Array) -> float:
        return exp(2 * unknowns[self.scale.start]) if self.has_scale else 1.0

    def chain(self, root: Array) -> Array:
        """For each entry, the derivative of D, flat."""
        half = self.patterns @ root
        return np.asarray((half + half.transpose(0, 2, 1)).reshape(len(half), -1))


@dataclass(slots=True)
class State:
    unknowns: Array
    value: float
    cost: float
    """The points' deviances and the squared modes."""
    marginal: Marginal
    restriction: Marginal | None
    modes: Array | None = None
    rows: Array | None = None
    costs: Array | None = None
    """Each subject's part of `cost`."""


class LinearLikelihood:
    """With a `restriction`, it is the restricted likelihood (REML), with that model's information."""

    is_exact = True
    """Whether the Hessian is."""

    def __init__(
        self, model: LinearMixedModel, layout: UnknownsLayout, n: int, restriction: LinearMixedModel | None
    ) -> None:
        self.model, self.layout, self.n, self.restriction = model, layout, n, restriction

    def at(self, unknowns: Array, near: State | None = None) -> State:
        marginal = Marginal(self.model, self.layout.root(unknowns))
        return self._state(unknowns, marginal, marginal.cost(unknowns[self.layout.values]))

    def _state(self, unknowns: Array, marginal: Marginal, cost: float, constant: float = 0.0) -> State:
        state, variance = State(unknowns, inf, cost, marginal, None), self.layout.variance(unknowns)
        if not (0 <= cost < inf and marginal.log_determinant < inf and variance > 0):
            return state
        if self.restriction:
            is_own = self.restriction is marginal.model
            state.restriction = marginal if is_own else Marginal(self.restriction, marginal.root)
            constant += state.restriction.inverse.log_determinant
        state.value = cost / variance + self.dof(state) * log(variance) + marginal.log_determinant + constant
        return state

    def dof(self, state: State) -> int:
        return self.n - (state.restriction.inverse.root.shape[1] if state.restriction else 0)

    def with_best_scale(self, state: State) -> State:
        if not (self.layout.has_scale and state.value < inf and state.cost > 0):
            return state
        old, dof = self.layout.variance(state.unknowns), self.dof(state)
        state.unknowns[self.layout.scale] = log(state.cost / dof) / 2
        state.value += dof * (1 + log(state.cost / dof / old)) - state.cost / old
        return state

    def derivatives(self, state: State) -> tuple[Array, Array]:
        """The gradient, and the Hessian of the linear model."""
        layout, marginal, unknowns = self.layout, state.marginal, state.unknowns
        values, entries, scale = layout.values, layout.entries, layout.scale
        precision, scores = 1 / layout.variance(unknowns), marginal.scores(unknowns[values])
        outer = scores[:, :, None] * (precision * scores[:, None, :])
        explained = outer.sum(axis=0).ravel()
        slopes = marginal.precisions.sum(axis=0).ravel() - explained
        bends = marginal.paired(marginal.precisions, 2 * outer - marginal.precisions)
        if state.restriction:
            slopes, bends = slopes + state.restriction.restricted[0], bends + state.restriction.restricted[1]
        by_values, by_covariance = self._through_curvature(state, scores)
        slopes += by_covariance
        chain, size = layout.chain(marginal.root), marginal.size
        gradient, hessian = np.zeros(len(unknowns)), np.zeros((len(unknowns), len(unknowns)))
        own = 2 * precision * marginal.gradient(unknowns[values])
        gradient[values], gradient[entries] = own + by_values, chain @ slopes
        hessian[values, values] = 2 * precision * marginal.gram[:-1, :-1]
        crossed = scores.T @ marginal.products[:, :, size:-1].reshape(len(scores), -1)
        hessian[entries, values] = -2 * precision * chain @ crossed.reshape(size * size, -1)
        square = slopes.reshape(size, size)
        turned = (layout.patterns @ (square + square.T)).reshape(len(chain), -1)
        hessian[entries, entries] = chain @ bends @ chain.T + turned @ layout.flat.T
        if layout.has_scale:
            gradient[scale] = 2 * (self.dof(state) - precision * state.cost)
            hessian[scale, values], hessian[scale, entries] = -2 * own, 2 * chain @ explained
            hessian[scale, scale] = 4 * precision * state.cost
            hessian[:, scale] = hessian[scale].T
        hessian[values, entries] = hessian[entries, values].T
        return gradient, hessian

    def _through_curvature(self, state: State, scores: Array) -> tuple[Array | float, Array | float]:
        """What the curve's second derivatives add to the gradient by the values and by D."""
        return 0.0, 0.0


class LaplaceLikelihood(LinearLikelihood):
    """Laplace's approximation at each subject's modes, with Gauss and Newton's curvature (FOCE)."""

    is_exact = False

    def __init__(
        self, curves: SubjectCurves, points: PointLikelihood, starts: Indices, linear: LinearLikelihood
    ) -> None:
        super().__init__(linear.model, linear.layout, linear.n, linear.restriction)
        self.curves, self.points, self.starts = curves, points, starts
        size = len(curves.basis)
        self._bends = np.zeros((len(starts) - 1, size, size))

    def at(self, unknowns: Array, near: State | None = None) -> State:
        """The modes start from where the linear model of the state `near` puts them."""
        root, free = self.layout.root(unknowns), unknowns[self.layout.values]
        guide = Marginal(near.marginal.model if near else self.model, root)
        return self.from_modes(unknowns, -guide.scores(free) @ root)

    def from_modes(self, unknowns: Array, steps: Array) -> State:
        layout, count = self.layout, len(steps)
        root, free, nuisance = layout.root(unknowns), unknowns[layout.values], unknowns[layout.nuisance]
        values, steps = self.curves.problem.expand(free), np.where(np.isfinite(steps), steps, 0.0)
        modes, costs, shrinks = np.zeros(steps.shape), np.full(count, inf), np.zeros(count, np.int64)
        is_active, tolerance = np.ones(count, bool), _MODE_TOLERANCE * layout.variance(unknowns)
        for left in range(_MOST_MODE_STEPS, -1, -1):
            if not left:  # the rows must be those of the modes
                steps[:] = 0.0
            rows = self.curves.evaluate(values, (modes + steps) @ root, is_active)
            deviances = self.points.standardize(rows, nuisance)
            fixed = rows, deviances, self.starts, root, self._bends, tolerance
            if not kernels().step_modes(*fixed, modes, steps, costs, shrinks, is_active):
                break
        marginal = Marginal(LinearMixedModel.of(rows, self.starts, free, modes @ root), root)
        cost = float(costs.sum()) if np.isfinite(marginal.model.within).all() else inf
        state = self._state(unknowns, marginal, cost, self.points.constant(nuisance))
        state.modes, state.rows, state.costs = modes, rows, costs
        return state

    def derivatives(self, state: State) -> tuple[Array, Array]:
        gradient, hessian = super().derivatives(state)
        for place in range(len(gradient))[self.layout.nuisance]:
            step = _NUISANCE_STEP * np.eye(len(gradient))[place]
            below, above = (self.at(state.unknowns + side * step, state).value for side in (-1, 1))
            gradient[place] = (above - below) / 2 / _NUISANCE_STEP
            hessian[place, place] = abs(above + below - 2 * state.value) / _NUISANCE_STEP**2
        return gradient, hessian

    def _through_curvature(self, state: State, scores: Array) -> tuple[Array, Array]:
        """The log determinant moves with the values, and with the modes: those by the adjoint method."""
        assert state.modes is not None
        assert state.rows is not None
        layout, root, rows, size = self.layout, state.marginal.root, state.rows, state.marginal.size
        grams, covariances, identity = state.marginal.grams, state.marginal.covariances, np.eye(size)
        values, effects = self.curves.problem.expand(state.unknowns[layout.values]), state.modes @ root
        # In the effects' basis, an average subject's points give each a variance of 1.
        sizes = _DIFFERENCE * np.sqrt(layout.variance(state.unknowns) / (1 + grams.diagonal(0, 1, 2).T))
        curvatures, slopes = (
            np.zeros((len(grams), size, len(rows) - 1)),
            np.zeros((len(grams), len(rows) - 1)),
        )
        for effect, own in enumerate(np.ascontiguousarray(sizes)):
            moved = self.curves.evaluate(values, effects + own[:, None] * identity[effect])
            self.points.standardize(moved, state.unknowns[layout.nuisance])
            kernels().add_differences(rows, moved, self.starts, effect, own, covariances, curvatures, slopes)
        is_smooth = np.abs(slopes[:, :size] * sizes.T).sum(axis=1) < _KINK
        is_smooth &= np.isfinite(slopes.sum(axis=1) + curvatures.sum(axis=(1, 2)))
        if not is_smooth.all():
            slopes[~is_smooth] = curvatures[~is_smooth] = 0.0
            curvatures[~is_smooth, :, :size] = grams[~is_smooth]
        exact = curvatures[:, :, :size]
        self._bends = exact - grams
        followed = root @ np.linalg.solve(identity + root @ exact @ root, root @ slopes[:, :size, None])
        adjoint = slopes[:, :size] - (exact @ followed)[:, :, 0]
        by_values = (
            slopes[:, size:].sum(axis=0) - followed.ravel() @ curvatures.reshape(followed.size, -1)[:, size:]
        )
        return by_values, -(adjoint.T @ scores).ravel()
