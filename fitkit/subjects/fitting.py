"""From a pooled fit to the fit that allows for its subjects, and back from a saved one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array
from fitkit.core.model import ModelOptions
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate, Refit
from fitkit.inference.separation import separation
from fitkit.subjects.choosing import choose_effects
from fitkit.subjects.clustered import ClusteredEstimate
from fitkit.subjects.effects import named_effects
from fitkit.subjects.estimate import MixedEstimate, SubjectEstimate
from fitkit.subjects.labellings import Relabellings
from fitkit.subjects.likelihood import LaplaceLikelihood
from fitkit.subjects.mixed import MixedProblem, SubjectSample
from fitkit.subjects.newton import ROUGH, Descent

_SEVERAL_MAXIMA = (
    "The likelihood has several maxima, of which this is the highest that was found. The points say "
    "too little of some subjects' curves: name fewer effects in random, or make a positive one lognormal."
)
_ALL_OR_NONE = (
    "Each subject has only one outcome, so the likelihood rises without end as they are drawn apart. "
    "Do not trust these values. Fit one row for each subject, or set random: []."
)


class Allowed(NamedTuple):
    estimate: SubjectEstimate
    details: dict[str, Any]
    """Of any choice of the effects."""
    rivals: list[Array]
    """Other free values that are as likely, and mean something else."""
    warnings: Sequence[str] = ()


def allowing_for_subjects(
    options: ModelOptions, pooled: Estimate, refit: Refit, rivals: Sequence[Array] = ()
) -> Allowed:
    """`rivals` are other free values that draw the pooled curve."""
    problem, details, is_chosen = pooled.problem, {}, options.random == "auto"
    is_open = not (problem.curve.linear_in(problem.free) or problem.layout.started.any())
    with np.errstate(all="ignore"):
        labellings = Relabellings([pooled.values], [])
        if is_open and not rivals and options.random != []:
            labellings = Relabellings.of(pooled)
        sample = SubjectSample(problem, labellings.exact[0], pooled.variance)
        if options.random == "auto":
            forms = [options.correlated] if "correlated" in options.model_fields_set else [False, True]
            effects, details["random_scores"] = choose_effects(pooled, sample, forms)
        else:
            effects = named_effects(options.random, options.correlated, problem)
        if not effects.names:
            if problem.points.imputes:
                raise FitError(
                    "With `censored` there are no cluster-robust errors. Name an effect in random."
                )
            return Allowed(ClusteredEstimate.of(pooled), details, list(rivals))
        mixed = MixedProblem(sample, effects)
        mixed.require_identified()
        others = [] if is_chosen else labellings.others(pooled, effects, refit)
        others += [problem.expand(values) for values in rivals if is_open]
        mixed, best, tied = _likeliest(mixed, others, options.reml, bool(rivals))
        converged = best.converged and not separation(pooled)
        estimate = MixedEstimate(mixed, mixed.on_edge(best.state), converged, pooled.derived)
    tied = [one for one in tied if not np.allclose(one, estimate.free_values, 1e-2)]
    warnings = [_SEVERAL_MAXIMA] * best.is_doubtful + [_ALL_OR_NONE] * _is_all_or_none(sample)
    return Allowed(estimate, details, tied, warnings)


def _likeliest(
    mixed: MixedProblem, others: Sequence[Array], reml: bool | None, keeps_ties: bool
) -> tuple[MixedProblem, Descent, list[Array]]:
    """From its own pooled values, or from `others`; and the free values of those that do as well."""
    reml = mixed.is_linear if reml is None else reml
    best, tied, sample = mixed.solve(reml), list[Array](), mixed.sample
    for values in others:
        try:
            other = MixedProblem(SubjectSample(sample.problem, values, sample.variance), mixed.effects)
        except FitError:
            continue
        found = other.solve(reml, None if keeps_ties else ROUGH)
        behind = found.state.value - best.state.value if found.converged >= best.converged else np.inf
        if behind < -ROUGH:
            mixed, best, tied = other, other.solve(reml, near=found.state), []
            best = best._replace(is_doubtful=found.is_doubtful)
        elif behind < ROUGH and keeps_ties:
            tied.append(found.state.unknowns[mixed.layout.values])
    if not best.state.value < np.inf:
        raise FitError("The likelihood is undefined near the pooled fit. Give starts, or fewer in random.")
    return mixed, best, tied


def _is_all_or_none(sample: SubjectSample) -> bool:
    y, limits = sample.data.y, sample.problem.objective.noise.limits
    return bool(np.isin(y, limits).all() and (y == y[sample.starts[sample.subjects]]).all())


def restored(pooled: Estimate, saved: Mapping[str, Any], converged: bool) -> SubjectEstimate:
    """`pooled` is at the saved values."""
    if not saved["random"]:
        return ClusteredEstimate.of(pooled)
    kinds = {name: "lognormal" if name in saved["lognormal"] else "normal" for name in saved["random"]}
    effects = named_effects(kinds, saved["correlated"], pooled.problem)
    size, unknowns = len(effects.names), np.array(saved["unknowns"], np.float64)
    with np.errstate(all="ignore"):
        sample = SubjectSample(pooled.problem, pooled.values, pooled.variance)
        mixed = MixedProblem(sample, effects, np.array(saved["basis"], np.float64).reshape(size, size))
        unknowns = unknowns.reshape(mixed.bounds[0].shape)
        likelihood = mixed.likelihood(mixed.pooled if saved["reml"] else None)
        if not isinstance(likelihood, LaplaceLikelihood):
            return MixedEstimate(mixed, likelihood.at(unknowns), converged, pooled.derived)
        modes = np.array(saved["modes"], np.float64).reshape(len(sample.counts), size)
        state = likelihood.from_modes(unknowns, modes.copy())
        if saved["reml"]:
            likelihood.restriction = state.marginal.model
            state = likelihood.from_modes(unknowns, modes)
        return MixedEstimate(mixed, state, converged, pooled.derived)
