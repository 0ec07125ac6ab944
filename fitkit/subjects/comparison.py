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


class Tested(NamedTuple):
    factor: float
    """As `Estimate.allowing` has it, for an average one of the contrasts."""
    dof: float


def with_effects_of(
    fuller: Estimate, options: ModelOptions, simpler: Estimate, refit: Refit
) -> tuple[SubjectEstimate, SubjectEstimate]:
    """The simpler and the fuller fit. Where the simpler chose its effects, it takes the fuller's instead."""
    assert isinstance(simpler, SubjectEstimate)
    assert isinstance(fuller, SubjectEstimate)
    effects = fuller.effects
    if options.random != "auto" or simpler.effects.is_like(effects):
        return simpler, fuller
    names = tuple(name for name in effects.names if len(parameters_of(name, simpler.curve.names)))
    options = options.model_copy(update=effects._replace(names=names).options())
    pooled = Estimate.at(simpler.problem, Solution(simpler.free_values))
    return allowing_for_subjects(options, pooled, refit).estimate, fuller


def contrasts_between(simpler: Estimate, fuller: SubjectEstimate, count: int, order: Indices) -> Tested:
    """Of the fuller fit's values, the `count` combinations that the simpler one holds.

    `order` has the simpler fit's point for each of the fuller's. Several contrasts get Fai and Cornelius's
    degrees of freedom, from uncorrelated ones.
    """
    fuller = fuller.unrestricted if isinstance(fuller, MixedEstimate) else fuller
    root = fuller.information.root
    own = fuller.predictor_jacobian(fuller.data.x) @ root
    others = (simpler.predictor_jacobian(simpler.data.x) @ simpler.information.root)[order]
    embedded = np.linalg.lstsq(own, others)[0]
    held = np.linalg.svd(embedded)[0][:, -count:].T if embedded.size else np.eye(len(embedded))
    factors, dofs = fuller.allowing(held @ np.linalg.pinv(root / (scales := _scales(root))[:, None]) / scales)
    if count == 1 or dofs.min() <= 2:
        return Tested(float(np.mean(factors**2)) ** 0.5, float(dofs.min()))
    mean = float(np.mean(dofs / (dofs - 2)))
    return Tested(float(np.mean(factors**2)) ** 0.5, 2 * mean / (mean - 1))


def _scales(root: Array) -> Array:
    lengths = np.linalg.norm(root, axis=1)
    return np.where(lengths > 0, lengths, 1.0)
