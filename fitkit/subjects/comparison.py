"""What a test of two fits to the same subjects needs to know."""

from typing import NamedTuple

import numpy as np

from fitkit.arrays import Array, Indices
from fitkit.core.model import ModelOptions
from fitkit.core.problem import Solution
from fitkit.inference.estimate import Estimate, Refit
from fitkit.subjects.effects import parameters_of
from fitkit.subjects.estimate import MixedEstimate, SubjectEstimate
from fitkit.subjects.fitting import allowing_for_subjects

_ALIKE = 0.95
"""The cosine between two effects' derivatives from which they are one effect under two names."""


class Contrasts(NamedTuple):
    """The combinations of the fuller fit's values that the simpler one holds."""

    factor: float
    """As `Estimate.allowing` has it, for an average one."""
    dof: float
    wald: float
    """Their F ratio, from the fuller fit alone."""


def with_effects_of(
    fuller: SubjectEstimate, simpler: Estimate, options: ModelOptions, refit: Refit
) -> SubjectEstimate | None:
    """The simpler fit with the fuller's effects. None if it has no parameters of their names."""
    effects = fuller.effects
    if not all(len(parameters_of(name, simpler.curve.names)) for name in effects.names):
        return None
    pooled = Estimate.at(simpler.problem, Solution(simpler.free_values))
    return allowing_for_subjects(options.model_copy(update=effects.options()), pooled, refit).estimate


def have_like_effects(simpler: SubjectEstimate, fuller: SubjectEstimate, order: Indices) -> bool:
    """By their names; or, in models that name them otherwise, by how they change the curve."""
    own, others = simpler.effects, fuller.effects
    if own.is_like(others) or (len(own.names), own.is_correlated) != (
        len(others.names),
        others.is_correlated,
    ):
        return own.is_like(others)
    cosines = np.abs(_effect_columns(simpler)[:, order] @ _effect_columns(fuller).T)
    return bool((cosines.max(axis=0) > _ALIKE).all() and (cosines.max(axis=1) > _ALIKE).all())


def _effect_columns(estimate: SubjectEstimate) -> Array:
    assert isinstance(estimate, MixedEstimate)
    curves, count = estimate.mixed.curves, len(estimate.effects.names)
    columns = np.empty((count, estimate.data.n))
    rows = curves.evaluate(estimate.values, 0 * estimate.modes)[:count]
    columns[:, estimate.mixed.sample.order] = np.linalg.solve(curves.basis.T, rows)
    return np.asarray(columns / np.linalg.norm(columns, axis=1, keepdims=True))


def contrasts_between(simpler: Estimate, fuller: SubjectEstimate, count: int, order: Indices) -> Contrasts:
    """`order` has the simpler fit's point for each of the fuller's.

    Several contrasts get Fai and Cornelius's degrees of freedom, from uncorrelated ones.
    """
    root = fuller.information.root
    others = simpler.predictor_jacobian(simpler.data.x) @ simpler.information.root
    gaps = fuller.linear_predictor_at(fuller.data.x) - simpler.linear_predictor_at(simpler.data.x)[order]
    found = np.linalg.lstsq(
        fuller.predictor_jacobian(fuller.data.x) @ root, np.column_stack([others[order], gaps])
    )[0]
    held = np.linalg.svd(found[:, :-1])[0][:, -count:].T if others.size else np.eye(len(found))
    factors, dofs = fuller.allowing(held @ np.linalg.pinv(root / (scales := _scales(root))[:, None]) / scales)
    mean = float(np.mean(dofs / (dofs - 2))) if count > 1 and dofs.min() > 2 else 0.0
    return Contrasts(
        float(np.mean(factors**2)) ** 0.5,
        2 * mean / (mean - 1) if mean else float(dofs.min()),
        float(np.mean((held @ found[:, -1] / factors) ** 2)) / fuller.variance,
    )


def _scales(root: Array) -> Array:
    lengths = np.linalg.norm(root, axis=1)
    return np.where(lengths > 0, lengths, 1.0)
