"""`random: auto`: the effects with the best BIC, by steps that each add, drop or correlate."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import Any

import numpy as np

from fitkit.core.curve import LinearCurve
from fitkit.core.differences import jacobian_of
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate
from fitkit.selection.criteria import deviance
from fitkit.selection.score import textbook_penalty
from fitkit.subjects.curves import conversions
from fitkit.subjects.effects import MOST_EFFECTS, Effects, parameters_of, stem_of
from fitkit.subjects.mixed import MixedProblem, SubjectSample
from fitkit.subjects.newton import ROUGH


def choose_effects(
    pooled: Estimate, sample: SubjectSample, forms: Sequence[bool]
) -> tuple[Effects, list[dict[str, Any]]]:
    """With each set that was tried, from the best down. `forms` are what `is_correlated` may be."""
    best, candidates = Effects(()), _candidates(sample)
    scores = {best: deviance(pooled)}
    while True:
        for effects in _neighbours(best, candidates, forms):
            if effects not in scores:
                scores[effects] = _score(sample, effects)
        last, best = best, min(scores, key=scores.__getitem__)
        if best == last:
            break
    return best, [
        {"random": list(one.names), "correlated": one.is_correlated, "behind": scores[one] - scores[best]}
        for one in sorted(scores, key=scores.__getitem__)
        if scores[one] < inf
    ]


def _candidates(sample: SubjectSample) -> list[str]:
    """The free parameters. Of a linear model's, not contrasts among levels, nor what describes a subject."""
    problem, curve = sample.problem, sample.problem.curve
    stems = list(dict.fromkeys(stem_of(curve.names[place]) for place in problem.free))
    places = {stem: parameters_of(stem, curve.names) for stem in stems}
    stems = [stem for stem in stems if not any(curve.names[at] in problem.layout.ties for at in places[stem])]
    if not isinstance(curve, LinearCurve):
        return stems
    design = jacobian_of(curve, sample.data.x, sample.values, np.arange(len(curve.names)))[0]
    design, found = conversions(problem, sample.values)[1].T @ design, []
    for stem in stems:
        column = design[places[stem]].sum(axis=0)
        least = 1e-9 * np.abs(column).max()
        if np.ptp(column) <= least:
            found.append(stem)
        elif (
            len(places[stem]) == 1 and (np.abs(column - column[sample.starts[sample.subjects]]) > least).any()
        ):
            found.append(curve.names[places[stem][0]])
    return found


def _neighbours(effects: Effects, candidates: Sequence[str], forms: Sequence[bool]) -> Iterator[Effects]:
    for changed in ("", *candidates):
        names = tuple(name for name in candidates if (name in effects.names) != (name == changed))
        for is_correlated in forms if len(names) <= MOST_EFFECTS else ():
            yield Effects(names, (), is_correlated and len(names) > 1)


def _score(sample: SubjectSample, effects: Effects) -> float:
    """BIC, less the penalty that all have."""
    with suppress(FitError):
        mixed = MixedProblem(sample, effects)
        mixed.require_identified()
        state, converged, *_ = mixed.solve(False, ROUGH)
        if converged:
            return mixed.deviance(state) + textbook_penalty("bic", effects.variance_count, sample.data.n)
    return inf
