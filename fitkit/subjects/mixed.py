"""A problem with given random effects, and its maximum likelihood."""

from collections.abc import Callable, Iterator
from math import inf, log, pi, sqrt

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.problem import Problem
from fitkit.errors import FitError, counted, listing
from fitkit.subjects.curves import SubjectCurves
from fitkit.subjects.effects import Effects
from fitkit.subjects.likelihood import LaplaceLikelihood, LinearLikelihood, State, UnknownsLayout
from fitkit.subjects.linearised import Inverse, LinearMixedModel, Marginal
from fitkit.subjects.newton import Descent, minimise
from fitkit.subjects.points import CensoredLikelihood, PointLikelihood
from fitkit.subjects.starts import by_em, by_scoring, with_higher_modes

_RESTRICTIONS = 2
"""A curve's restricted likelihood uses its tangent, which is taken anew so often."""
_NEAR_EDGE, _SAME_DEVIANCE = 0.02, 1e-4
"""An eigenvalue of the root below the first is 0, if that costs no more than the second."""
_FAR, _MANY_STEPS = 1.0, 10
"""A descent that gains so much for each subject, in so many steps, shows that its start was misleading."""
_SMALL_EFFECTS = (1.0, 0.3)
"""In the errors that the pooled fit's scatter would give one subject's effects."""
_SAME_MAXIMUM, _MOST_MOVES = 0.2, 5
"""A gap in deviance that changes no conclusion; and how often subjects may move to higher modes."""
_NO_SCATTER = 1e-20
"""A share of the pooled fit's squared residuals."""


class NoScatter(FitError):
    """The likelihood has no maximum."""


class SubjectSample:
    """A problem's points in the order of their subjects, and its pooled fit."""

    def __init__(self, problem: Problem, values: Array, variance: float) -> None:
        """`values` are all the curve's, and `variance` is the scatter about them."""
        self.problem, self.values, self.variance = problem, values, variance
        codes = problem.data.subject_codes
        self.order: Indices = np.argsort(codes, kind="stable")
        is_sorted = bool((codes[1:] >= codes[:-1]).all())
        self.data = data = problem.data if is_sorted else problem.data.take(self.order)
        counts = np.bincount(codes)
        self.counts = counts[counts > 0]
        self.starts = np.append(0, self.counts.cumsum())
        self.subjects = np.repeat(np.arange(len(self.counts)), self.counts)
        if problem.points.imputes:
            self.points: PointLikelihood = CensoredLikelihood(data, sqrt(variance))
        else:
            self.points = PointLikelihood(data, problem.objective)

    @property
    def spare_points(self) -> int:
        """How many effects the fullest subject can show. An unknown scatter takes one of its points."""
        data, noise = self.data, self.problem.objective.noise
        is_binary = noise.limits[1] == 1 and data.root_weights is None
        is_known = self.problem.objective.scale_is_known(data) and not (is_binary or noise.nuisance)
        return int(self.counts.max()) - (not is_known)


class MixedProblem:
    def __init__(self, sample: SubjectSample, effects: Effects, basis: Array | None = None) -> None:
        self.sample, self.effects, problem, points = sample, effects, sample.problem, sample.points
        size, count = len(effects.names), len(sample.counts)
        if size > sample.spare_points:
            raise FitError(
                f"No subject has more than {counted(int(sample.counts.max()), 'point')}, which cannot show "
                f"{counted(size, 'random effect')} beside the noise. Name fewer in random; "
                "random: [] still allows for the subjects."
            )
        self.curves = SubjectCurves(problem, sample.values, effects, sample.data, sample.subjects)
        rows = self.curves.evaluate(sample.values, np.zeros((count, size)))
        points.standardize(rows, points.start)
        if not np.isfinite(rows).all():
            raise FitError("The curve has no derivatives at its pooled fit, so no parameter can be random.")
        self.curves.rebase(self._basis(rows[:size] @ rows[:size].T / count) if basis is None else basis)
        rows[:size] = self.curves.basis.T @ rows[:size]
        self.pooled = LinearMixedModel.of(
            rows, sample.starts, sample.values[problem.free], np.zeros((count, size))
        )
        self.layout = UnknownsLayout.of(len(problem.free), size, effects.is_correlated, points.has_scale)
        self.is_linear = self.curves.is_linear and points.is_normal
        others, least, most = self.layout.scale.stop - len(problem.free), *points.limits
        self.bounds = (
            np.concatenate([problem.lower, np.full(others, -inf), np.full(len(points.start), least)]),
            np.concatenate([problem.upper, np.full(others, inf), np.full(len(points.start), most)]),
        )

    def _basis(self, information: Array) -> Array:
        """That in which an average subject's points tell equally of each effect."""
        inverse, names = Inverse.of(information), np.array(self.effects.names)
        if inverse.null.size:
            is_lost = np.abs(inverse.null * np.where(inverse.lengths, inverse.lengths, 1)[:, None]) > 1e-4
            lost = names[is_lost.any(axis=1)].tolist()
            cause = "change the curve in the same way" if len(lost) > 1 else "does not change the curve here"
            raise FitError(
                f"{listing(lost)} {cause}. Leave {'one' if len(lost) > 1 else 'it'} out of random."
            )
        return inverse.root if self.effects.is_correlated else np.diag(1 / inverse.lengths)

    def require_identified(self) -> None:
        """Fisher's information on the variances has the same rank at any of their values."""
        flat, size = self.layout.flat, len(self.effects.names)
        slopes, information = Marginal(self.pooled, np.eye(size)).information(False)
        if self.layout.has_scale:
            information = information - np.outer(slopes, slopes) / self.sample.data.n
        if np.linalg.eigvalsh(flat @ information @ flat.T)[0] < 1e-12 * len(self.sample.counts):
            advice = ", or set correlated: false" * (self.effects.variance_count > size)
            raise FitError(
                f"The points cannot show the variances of {listing(self.effects.names)} separately. "
                f"Name fewer in random{advice}."
            )

    def likelihood(self, restriction: LinearMixedModel | None = None) -> LinearLikelihood:
        sample = self.sample
        linear = LinearLikelihood(self.pooled, self.layout, sample.data.n, restriction)
        return (
            linear if self.is_linear else LaplaceLikelihood(self.curves, sample.points, sample.starts, linear)
        )

    def solve(self, reml: bool, tolerance: float | None = None, near: State | None = None) -> Descent:
        """From the pooled fit, or from a state that is `near`."""
        likelihood = self.likelihood(self.pooled if reml and self.is_linear else None)

        def descend(state: State) -> Descent:
            return minimise(likelihood, likelihood.with_best_scale(state), self.bounds, tolerance)

        start = likelihood.at(near.unknowns.copy(), near) if near else self._start(likelihood)
        descent = descend(start)
        is_far = start.value - descent.state.value > _FAR * len(self.sample.counts)
        was_misled = not descent.converged or (is_far and descent.steps > _MANY_STEPS)
        if was_misled and isinstance(likelihood, LaplaceLikelihood):
            descent = _best_of([descent, *map(descend, self._cautious_starts(likelihood))])
            descent = descent if tolerance else _at_highest_modes(likelihood, descent, descend)
        for _ in range(_RESTRICTIONS if reml and not self.is_linear and descent.converged else 0):
            likelihood, state = self.likelihood(descent.state.marginal.model), descent.state
            state = likelihood.at(state.unknowns.copy(), state)
            descent = descend(state)._replace(is_doubtful=descent.is_doubtful)
        return descent

    def on_edge(self, state: State) -> State:
        """With a variance that is only nearing 0, or a correlation nearing 1, exactly there."""
        strengths, axes = np.linalg.eigh(state.marginal.root)
        if not (is_near := np.abs(strengths) < _NEAR_EDGE).any():
            return state
        unknowns, root = state.unknowns.copy(), axes * np.where(is_near, 0.0, np.abs(strengths)) @ axes.T
        unknowns[self.layout.entries] = self.layout.flat @ root.ravel()
        found = self.likelihood(state.restriction.model if state.restriction else None).at(unknowns, state)
        return found if found.value < state.value + _SAME_DEVIANCE else state

    def deviance(self, state: State) -> float:
        """-2 log likelihood, restricted if the state is, with the constants of `Noise.deviance`."""
        n, layout = self.sample.data.n, self.layout
        rank = state.restriction.inverse.root.shape[1] if state.restriction else 0
        cost = state.cost * n / (n - rank) if layout.has_scale else state.cost
        total = self.sample.points.deviance(cost, state.unknowns[layout.nuisance])
        total += state.restriction.inverse.log_determinant if state.restriction else 0.0
        total -= rank * (log(2 * pi * layout.variance(state.unknowns)) + layout.has_scale)
        return total + state.marginal.log_determinant

    def _start(self, likelihood: LinearLikelihood) -> State:
        layout = self.layout
        if layout.has_scale and not self.pooled.within[-1, -1] > _NO_SCATTER * self.sample.variance > 0:
            raise NoScatter("The subjects' points do not scatter about their curves, so there is no noise.")
        unknowns = by_scoring(likelihood, self.sample.points.start)
        if not self.is_linear:  # a tangent at the pooled fit says little of where a curve's values lie
            unknowns[layout.values] = self.pooled.origin
        return likelihood.at(np.clip(unknowns, *self.bounds))

    def _cautious_starts(self, likelihood: LinearLikelihood) -> Iterator[State]:
        """Where the tangent misleads, large effects at once put some subjects into poor modes."""
        layout, sample = self.layout, self.sample
        scale = [log(sample.variance) / 2] * layout.has_scale
        for size in _SMALL_EFFECTS:
            entries = size * layout.patterns.trace(0, 1, 2)
            state = likelihood.at(np.concatenate([self.pooled.origin, entries, scale, sample.points.start]))
            yield by_em(likelihood, likelihood.with_best_scale(state), self.bounds)
            yield state


def _at_highest_modes(
    likelihood: LaplaceLikelihood, best: Descent, descend: Callable[[State], Descent]
) -> Descent:
    for _ in range(_MOST_MOVES if best.converged else 0):
        found = (moved := with_higher_modes(likelihood, best.state)) and descend(moved)
        if not (found and found.converged and found.state.value < best.state.value - _SAME_MAXIMUM):
            break
        best = found._replace(is_doubtful=True)
    return best


def _best_of(descents: list[Descent]) -> Descent:
    """It is in doubt unless most of those that converged agree with it."""
    best = min(descents, key=lambda one: (not one.converged, one.state.value))
    agree = [one.state.value < best.state.value + _SAME_MAXIMUM for one in descents if one.converged]
    return best._replace(is_doubtful=best.converged and 2 * sum(agree) <= len(agree))
