"""Where a search for the maximum likelihood begins."""

from math import log

import numpy as np

from fitkit.arrays import Array
from fitkit.subjects.likelihood import LaplaceLikelihood, LinearLikelihood, State
from fitkit.subjects.linearised import Marginal

_MOST_SCORINGS, _SETTLED, _LEAST_VARIANCE = 12, 0.4, 0.05
"""Scoring ends at that share of change. It leaves each variance at least so, lest it stick at 0."""
_MOST_ROUNDS, _WORTH_A_ROUND = 20, 0.5
"""The gain for each subject below which Newton's method is quicker than EM."""
_MODE_STARTS, _WIDER, _HIGHER = 8, 1.5, 0.1
"""Draws for each subject, how much wider than its prior they are, and the gain that shows another mode."""


def by_scoring(likelihood: LinearLikelihood, nuisance: Array) -> Array:
    """Unknowns near the best for the tangent at the pooled fit, by Fisher's scoring in the covariance."""
    layout, n = likelihood.layout, likelihood.n
    covariance = root = np.eye(layout.patterns.shape[1])
    for _ in range(_MOST_SCORINGS):
        marginal = Marginal(likelihood.model, root)
        values = marginal.best_values()
        variance = max(marginal.cost(values) / n, 1e-300) if layout.has_scale else 1.0
        (slopes, information), scores = marginal.information(False), marginal.scores(values)
        if layout.has_scale:
            information = information - np.outer(slopes, slopes) / n
        gap = layout.flat @ ((scores.T @ scores).ravel() / variance - slopes)
        step = np.linalg.lstsq(layout.flat @ information @ layout.flat.T, gap)[0] @ layout.flat
        if not np.isfinite(step).all():
            break
        before, root = covariance, _root_of(covariance + step.reshape(root.shape))
        covariance = root @ root
        if (np.abs(covariance - before).diagonal() < _SETTLED * (1 + before.diagonal())).all():
            break
    return np.concatenate(
        [values, layout.flat @ root.ravel(), [log(variance) / 2] * layout.has_scale, nuisance]
    )


def _root_of(covariance: Array) -> Array:
    strengths, axes = np.linalg.eigh(covariance)
    return np.asarray(axes * np.sqrt(np.maximum(strengths, _LEAST_VARIANCE)) @ axes.T)


def by_em(likelihood: LinearLikelihood, state: State, bounds: tuple[Array, Array]) -> State:
    """Rounds of the EM algorithm. From small effects, it lets each subject's mode move out by degrees."""
    layout = likelihood.layout
    for _ in range(_MOST_ROUNDS if state.value < np.inf else 0):
        marginal, unknowns = state.marginal, state.unknowns.copy()
        scores, covariance = marginal.scores(unknowns[layout.values]), marginal.root @ marginal.root
        excess = scores.T @ scores / layout.variance(unknowns) - marginal.precisions.sum(axis=0)
        change = layout.flat @ (covariance @ excess @ covariance).ravel() @ layout.flat / len(scores)
        unknowns[layout.entries] = layout.flat @ _root_of(covariance + change.reshape(excess.shape)).ravel()
        unknowns[layout.values] = marginal.best_values()
        found = likelihood.with_best_scale(likelihood.at(np.clip(unknowns, *bounds), state))
        gain, state = state.value - found.value, min(state, found, key=lambda one: one.value)
        if not gain > _WORTH_A_ROUND * len(scores):
            break
    return state


def with_higher_modes(likelihood: LaplaceLikelihood, state: State) -> State | None:
    """If some subjects have a higher mode than the one that they were led to. The starts are the prior's."""
    assert state.modes is not None
    assert state.costs is not None
    variance, generator = likelihood.layout.variance(state.unknowns), np.random.default_rng(0)
    modes, costs = state.modes.copy(), state.costs.copy()
    for _ in range(_MODE_STARTS):
        found = likelihood.from_modes(
            state.unknowns, generator.normal(0, _WIDER * variance**0.5, modes.shape)
        )
        assert found.modes is not None
        assert found.costs is not None
        is_higher = found.costs < costs - _HIGHER * variance
        modes[is_higher], costs[is_higher] = found.modes[is_higher], found.costs[is_higher]
    return likelihood.from_modes(state.unknowns.copy(), modes) if (costs < state.costs).any() else None
