"""`random: auto`: the effects with the best BIC, by steps that each change one thing."""

from collections.abc import Iterator, Sequence
from itertools import compress
from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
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

_ROUNDING = 1e-9
_KEEPS_INTERCEPT = 2.7
"""The gain for which the intercept varies beside a slope: a test at 5%. Without it, subjects would be taken
to agree where x is 0. A test between them would then be far too bold, so for that it needs no gain."""
_WIDE = 0.25
"""An effect's deviation over its parameter. Below it, a lognormal effect is much like a normal one."""
_VERY_STRONG = 10.0
"""The evidence that a lognormal effect needs (Kass and Raftery), as it changes what the deviation means."""
_CHANGES_SIGN = 0.5
"""A wider one needs none, since a normal effect would give some new subjects the wrong sign."""


def choose_effects(
    pooled: Estimate, sample: SubjectSample, forms: Sequence[bool]
) -> tuple[Effects, list[dict[str, Any]]]:
    """With each set that was tried, from the best down. `forms` are what `is_correlated` may be."""
    is_exact = pooled.verdict.cost <= EXACT * pooled.verdict.rounding
    best, candidates = Effects(()), _Candidates([]) if is_exact else _candidates(sample)
    # Censored points have no cluster-robust errors, so some effect must allow for the subjects.
    plain = inf if pooled.problem.points.imputes else deviance(pooled)
    scores, wide = {best: plain}, {best: list[str]()}
    while True:
        for effects in _neighbours(best, candidates, forms, wide[best]):
            if effects not in scores:
                scores[effects], wide[effects] = _score(sample, effects)
                if candidates.intercept not in ("", *effects.names):
                    scores[effects] += max(log(sample.data.n) - _KEEPS_INTERCEPT, 0.0)
        last, best = best, min(scores, key=scores.__getitem__)
        if best == last:
            break
    return best, [
        {"random": list(one.names), "correlated": one.is_correlated, "behind": scores[one] - scores[best]}
        | ({"lognormal": list(one.lognormal)} if one.lognormal else {})
        for one in sorted(scores, key=scores.__getitem__)
        if scores[one] < inf
    ]


class _Candidates(NamedTuple):
    units: list[tuple[str, ...]]
    """The effects that come and go together."""
    intercept: str = ""
    compares_subjects: bool = False
    """Whether some term tells subjects apart, as a treatment does."""


def _candidates(sample: SubjectSample) -> _Candidates:
    """The free parameters; and where a subject meets several levels of one, those levels each by itself."""
    problem, curve, names = sample.problem, sample.problem.curve, sample.problem.curve.names
    places = {stem: parameters_of(stem, names) for stem in (stem_of(names[at]) for at in problem.free)}
    places = {
        stem: own
        for stem, own in places.items()
        if problem.layout.ties.keys().isdisjoint(names[at] for at in own)
    }
    is_linear = isinstance(curve, LinearCurve)
    if not is_linear and all(len(own) == 1 for own in places.values()):
        return _Candidates([(stem,) for stem in places])
    jacobian = jacobian_of(curve, sample.data.x, sample.values, np.arange(len(names)))[0]
    jacobian = conversions(problem, sample.values)[1].T @ jacobian
    if is_linear:
        return _terms(sample, jacobian, list(places.values()))
    units: list[tuple[str, ...]] = []
    for stem, own in places.items():
        sizes = np.add.reduceat(np.abs(jacobian[own]), sample.starts[:-1], axis=1)
        is_crossed = ((sizes > _ROUNDING * sizes.max()).sum(axis=0) > 1).any()
        units += [(stem,), *[tuple(names[at] for at in own)] * bool(is_crossed)]
    return _Candidates(units)


def _terms(sample: SubjectSample, design: Array, terms: Sequence[Indices]) -> _Candidates:
    """The intercept, and the terms that change within subjects. Of many, the best by a score test."""
    problem, names, intercept = sample.problem, sample.problem.curve.names, ""
    residuals = sample.data.y - problem.objective.link.mean(
        problem.curve.predict(sample.data.x, sample.values)
    )
    promise: dict[tuple[str, ...], float] = {}
    for places in terms:
        unit, columns = tuple(names[at] for at in places), design[places]
        within = (
            columns - (np.add.reduceat(columns, sample.starts[:-1], 1) / sample.counts)[:, sample.subjects]
        )
        least = _ROUNDING * np.abs(columns).max()
        if np.abs(within).max() > least:
            scores = np.add.reduceat(within * residuals, sample.starts[:-1], 1)
            promise[unit] = float((scores**2).sum() / (within**2).sum())
        elif np.ptp(columns.sum(axis=0)) <= least:
            promise[unit], intercept = inf, unit[0]
    kept = sorted(promise, key=promise.__getitem__, reverse=True)[:MOST_EFFECTS]
    return _Candidates([unit for unit in promise if unit in kept], intercept, len(promise) < len(terms))


def _neighbours(
    effects: Effects, candidates: _Candidates, forms: Sequence[bool], wide: Sequence[str]
) -> Iterator[Effects]:
    """With one unit more or fewer, in each form; and with one of the `wide` ones lognormal."""
    for changed in ((), *candidates.units):
        stems = set(map(stem_of, changed))
        wanted = {name for name in effects.names if stem_of(name) not in stems}
        wanted |= set(changed) - set(effects.names)
        if wanted and candidates.compares_subjects:
            wanted.add(candidates.intercept)
        names = tuple(name for unit in candidates.units for name in unit if name in wanted)
        lognormal = tuple(name for name in effects.lognormal if name in names)
        for is_correlated in forms if len(names) <= MOST_EFFECTS else ():
            yield Effects(names, lognormal, is_correlated and len(names) > 1)
    for stem in dict.fromkeys(map(stem_of, wide)):
        lognormal = tuple(
            name for name in effects.names if name in effects.lognormal or stem_of(name) == stem
        )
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
    deviations = np.linalg.norm(estimate.effect_root, axis=1)
    is_wide = (deviations > _WIDE * sizes) & (not mixed.curves.is_linear)
    penalty = textbook_penalty("bic", effects.variance_count, sample.data.n)
    is_narrow = np.isin(effects.names, effects.lognormal) & (deviations < _CHANGES_SIGN)
    score = mixed.deviance(state) + penalty + _VERY_STRONG * bool(is_narrow.any())
    return score, list(compress(effects.names, is_wide))
