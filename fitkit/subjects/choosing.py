"""`random: auto`: the effects with the best BIC, by steps that each change one thing."""

from collections.abc import Iterator, Sequence
from itertools import compress
from math import inf
from typing import Any

import numpy as np

from fitkit.core.convergence import EXACT
from fitkit.core.curve import LinearCurve
from fitkit.core.differences import jacobian_of
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate
from fitkit.selection.criteria import deviance
from fitkit.selection.score import textbook_penalty
from fitkit.subjects.curves import conversions
from fitkit.subjects.effects import MOST_EFFECTS, Effects, parameters_of, stem_of
from fitkit.subjects.estimate import MixedEstimate
from fitkit.subjects.mixed import MixedProblem, NoScatter, SubjectSample
from fitkit.subjects.newton import ROUGH

_WIDE = 0.25
"""An effect's deviation over its parameter. Below it, a lognormal effect is much like a normal one."""
_VERY_STRONG = 10.0
"""The evidence that a lognormal effect needs (Kass and Raftery), as it changes what the deviation means."""


def choose_effects(
    pooled: Estimate, sample: SubjectSample, forms: Sequence[bool]
) -> tuple[Effects, list[dict[str, Any]]]:
    """With each set that was tried, from the best down. `forms` are what `is_correlated` may be."""
    is_exact = pooled.verdict.cost <= EXACT * pooled.verdict.rounding
    best, candidates = Effects(()), [] if is_exact else _candidates(sample)
    # Censored points have no cluster-robust errors, so some effect must allow for the subjects.
    plain = inf if pooled.problem.points.imputes else deviance(pooled)
    scores, wide = {best: plain}, {best: list[str]()}
    while True:
        for effects in _neighbours(best, candidates, forms, wide[best]):
            if effects not in scores:
                scores[effects], wide[effects] = _score(sample, effects)
        last, best = best, min(scores, key=scores.__getitem__)
        if best == last:
            break
    return best, [
        {"random": list(one.names), "correlated": one.is_correlated, "behind": scores[one] - scores[best]}
        | ({"lognormal": list(one.lognormal)} if one.lognormal else {})
        for one in sorted(scores, key=scores.__getitem__)
        if scores[one] < inf
    ]


def _candidates(sample: SubjectSample) -> list[str]:
    """The free parameters. Of a linear model's, not contrasts among levels, nor what describes a subject.

    Of many terms, those are kept whose slopes differ most between subjects, by a score test.
    """
    problem, curve = sample.problem, sample.problem.curve
    stems = list(dict.fromkeys(stem_of(curve.names[place]) for place in problem.free))
    places = {stem: parameters_of(stem, curve.names) for stem in stems}
    stems = [stem for stem in stems if not any(curve.names[at] in problem.layout.ties for at in places[stem])]
    if not isinstance(curve, LinearCurve):
        return stems
    design = jacobian_of(curve, sample.data.x, sample.values, np.arange(len(curve.names)))[0]
    design = conversions(problem, sample.values)[1].T @ design
    residuals = sample.data.y - problem.objective.link.mean(curve.predict(sample.data.x, sample.values))
    promise: dict[str, float] = {}
    for stem in stems:
        column = design[places[stem]].sum(axis=0)
        least = 1e-9 * np.abs(column).max()
        within = column - (np.bincount(sample.subjects, column) / sample.counts)[sample.subjects]
        if np.ptp(column) <= least:
            promise[stem] = inf
        elif len(places[stem]) == 1 and np.abs(within).max() > least:
            scores = np.bincount(sample.subjects, within * residuals)
            promise[curve.names[places[stem][0]]] = float(scores @ scores / (within @ within))
    kept = sorted(promise, key=promise.__getitem__, reverse=True)[:MOST_EFFECTS]
    return [name for name in promise if name in kept]


def _neighbours(
    effects: Effects, candidates: Sequence[str], forms: Sequence[bool], wide: Sequence[str]
) -> Iterator[Effects]:
    """With one effect more or fewer, in each form; and with one of the `wide` ones lognormal."""
    for changed in ("", *candidates):
        names = tuple(name for name in candidates if (name in effects.names) != (name == changed))
        lognormal = tuple(name for name in effects.lognormal if name in names)
        for is_correlated in forms if len(names) <= MOST_EFFECTS else ():
            yield Effects(names, lognormal, is_correlated and len(names) > 1)
    for changed in wide:
        lognormal = tuple(name for name in effects.names if name in (changed, *effects.lognormal))
        yield effects._replace(lognormal=lognormal)


def _score(sample: SubjectSample, effects: Effects) -> tuple[float, list[str]]:
    """BIC, less the penalty that all have; and a curve's effects that are wide beside their parameters."""
    try:
        mixed = MixedProblem(sample, effects)
        mixed.require_identified()
        state, converged, *_ = mixed.solve(False, ROUGH)
    except NoScatter:
        raise
    except FitError:
        converged = False
    if not converged:
        return inf, []
    estimate = MixedEstimate(mixed, state, converged, {})
    places = (parameters_of(name, estimate.curve.names) for name in effects.names)
    sizes = np.array([np.abs(estimate.parameters[own]).min() for own in places])
    is_wide = (np.linalg.norm(estimate.effect_root, axis=1) > _WIDE * sizes) & (not mixed.curves.is_linear)
    penalty = textbook_penalty("bic", effects.variance_count, sample.data.n)
    score = mixed.deviance(state) + penalty + _VERY_STRONG * len(effects.lognormal)
    return score, list(compress(effects.names, is_wide))
