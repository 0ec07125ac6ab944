"""From a pooled fit to the fit that allows for its subjects, and back from a saved one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.model import ModelOptions
from fitkit.errors import FitError
from fitkit.inference.estimate import Estimate
from fitkit.inference.rivals import exchanges
from fitkit.inference.separation import separation
from fitkit.subjects.choosing import choose_effects
from fitkit.subjects.clustered import ClusteredEstimate
from fitkit.subjects.effects import Effects, named_effects, parameters_of
from fitkit.subjects.estimate import MixedEstimate, SubjectEstimate
from fitkit.subjects.likelihood import LaplaceLikelihood
from fitkit.subjects.mixed import MixedProblem, SubjectSample
from fitkit.subjects.newton import ROUGH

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


def allowing_for_subjects(options: ModelOptions, pooled: Estimate, rivals: Sequence[Array] = ()) -> Allowed:
    """`rivals` are other free values that draw the pooled curve."""
    problem, details = pooled.problem, {}
    with np.errstate(all="ignore"):
        # The labels that a pooled fit gives to like terms are arbitrary, but those of the effects are not.
        is_open = not (problem.curve.linear_in(problem.free) or problem.layout.started.any())
        orders = [np.arange(len(pooled.values))]
        if is_open and not rivals and options.random != []:
            orders += exchanges(problem, pooled.values)
            orders.sort(key=lambda order: tuple(-pooled.values[order]))
        sample = SubjectSample(problem, pooled.values[orders[0]], pooled.variance)
        if options.random == "auto":
            forms = [options.correlated] if "correlated" in options.model_fields_set else [False, True]
            effects, details["random_scores"] = choose_effects(pooled, sample, forms)
        else:
            effects = named_effects(options.random, options.correlated, problem)
        if not effects.names:
            if problem.points.imputes:
                raise FitError(
                    "With `censored` there are no cluster-robust errors. Name a parameter in random."
                )
            return Allowed(ClusteredEstimate.of(pooled), details, list(rivals))
        mixed = MixedProblem(sample, effects)
        mixed.require_identified()
        reml = mixed.is_linear if options.reml is None else options.reml
        best, tied = mixed.solve(reml), list[Array]()
        others = [
            *map(problem.expand, rivals),
            *(pooled.values[order] for order in _unlike(orders, pooled, effects)),
        ]
        for values in others if is_open and options.random != "auto" else ():
            other = MixedProblem(SubjectSample(problem, values, pooled.variance), effects)
            found = other.solve(reml, None if rivals else ROUGH)
            behind = found.state.value - best.state.value if found.converged >= best.converged else np.inf
            if behind < -ROUGH:
                mixed, best, tied = (
                    other,
                    other.solve(reml, near=found.state)._replace(is_doubtful=found.is_doubtful),
                    [],
                )
            elif behind < ROUGH and rivals:
                tied.append(found.state.unknowns[mixed.layout.values])
        if not best.state.value < np.inf:
            raise FitError(
                "The likelihood is undefined near the pooled fit. Give starts, or fewer in random."
            )
        estimate = MixedEstimate(
            mixed, mixed.on_edge(best.state), best.converged and not separation(pooled), pooled.derived
        )
        tied = [one for one in tied if not np.allclose(one, estimate.free_values, 1e-2)]
        return Allowed(
            estimate,
            details,
            tied,
            [_SEVERAL_MAXIMA] * best.is_doubtful + [_ALL_OR_NONE] * _is_all_or_none(sample),
        )


def _is_all_or_none(sample: SubjectSample) -> bool:
    y, limits = sample.data.y, sample.problem.objective.noise.limits
    return bool(np.isin(y, limits).all() and (y == y[sample.starts[sample.subjects]]).all())


def _unlike(orders: list[Indices], pooled: Estimate, effects: Effects) -> list[Indices]:
    """Of those after the first, one for each other way to give the values their effects."""
    kinds, found = np.zeros(len(pooled.values)), dict[bytes, Indices]()
    for name in effects.names:
        kinds[parameters_of(name, pooled.curve.names)] = 1 + (name in effects.lognormal)
    for order in orders:
        found.setdefault(kinds[order].tobytes(), order)
    return list(found.values())[1:]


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
