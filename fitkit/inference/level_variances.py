"""A variance for each level of the last predictor: the parts of a joint fit, or a model's responses."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fitkit.arrays import Array
from fitkit.core.responses import with_level_sigma
from fitkit.data.columns import Data
from fitkit.errors import FitError, listing
from fitkit.inference.estimate import Estimate
from fitkit.residuals.dispersion import bartlett

_UNLIKE_NOISE = 0.005
"""The p value of Bartlett's test below which each level gets a variance of its own."""
_SETTLED = 1e-4
_NO_NOISE = 1e-8
"""Residuals below this share of y may be only the error of computing the curve."""


def weighted_by_level(
    estimate: Estimate, again: Callable[[Data, Array], Estimate], is_open: bool, known: Sequence[bool] = ()
) -> tuple[Data, Array] | None:
    """The data with each level's scatter in their weights, and the values for them; None if one serves all.

    Levels may differ in units. One with no sigma gets its own if others are `known`, or if the noise
    `is_open` and others scatter unlike it. `again` fits other data from some values.
    """
    data, objective = estimate.data, estimate.objective
    labels, is_mixed = (data.levels or {})[data.names[-1]], any(known) and not all(known)
    if not is_mixed and (estimate.scale_is_known or not is_open):
        return None
    levels = data.x[-1].astype(np.int64)
    unknown = np.bincount(levels, minlength=len(labels)) > 0
    unknown &= np.logical_not(known) if is_mixed else True
    variances, dofs = _variances(estimate, len(labels))
    sizes = np.bincount(levels, objective.weigh(data, data.y) ** 2, len(labels))
    if not is_mixed and not (
        (variances * dofs > _NO_NOISE**2 * sizes).any() and bartlett(variances, dofs) < _UNLIKE_NOISE
    ):
        return None
    data, deviations = replace(data, has_sigma=is_mixed), np.ones(len(labels))
    for _ in range(20):
        if lacking := [label for label, own, dof in zip(labels, unknown, dofs) if own and not dof > 0]:
            raise FitError(f"{listing(lacking)} has too few points to show its noise. Give its sigma.")
        change = np.where(unknown, np.sqrt(np.maximum(variances, 1e-24 * variances.max())), 1.0)
        if data.level_sigma and np.abs(change - 1).max() < _SETTLED:
            break
        deviations *= change
        data = with_level_sigma(data, tuple(deviations.tolist()))
        estimate = again(data, estimate.values)
        variances, dofs = _variances(estimate, len(labels))
    return data, estimate.values


def _variances(estimate: Estimate, count: int) -> tuple[Array, Array]:
    """Each level's residual variance and degrees of freedom, which are its points less their leverage."""
    estimate = estimate.ordinary
    data, levels = estimate.data, estimate.data.x[-1].astype(np.int64)
    slopes = estimate.curve_slopes(data.x) @ estimate.information.root
    leverages = ((slopes.T * estimate.objective.root_information(data, estimate.fitted)) ** 2).sum(axis=0)
    spare = np.bincount(levels, 1 - leverages, count)
    dofs: Array = np.where(spare > 0.5, spare, 0.0)
    return np.bincount(levels, estimate.standardized**2, count) / np.where(dofs > 0, dofs, np.inf), dofs


def level_details(data: Data, noun: str, known: Sequence[bool] = ()) -> dict[str, object]:
    """What a fit tells of the deviations that were estimated."""
    labels, present = (data.levels or {})[data.names[-1]], np.unique(data.x[-1]).astype(np.int64).tolist()
    found = {labels[at]: data.level_sigma[at] for at in present if not (known and known[at])}
    sizes = listing([f"{label} {size:.3g}" for label, size in found.items()])
    return {
        f"{noun}_sigma": found,
        "note": f"Each {noun} with no sigma is weighted by its own scatter: {sizes}.",
    }


def on_one_scale(datas: Sequence[Data], variances: Sequence[float]) -> list[Data]:
    """Curves that were fitted alone, to be joined. If some have `level_sigma`, the others get their own."""
    own = [data.level_sigma for data in datas if data.level_sigma]
    if not own:
        return list(datas)
    typical = tuple(np.median(own, axis=0).tolist())
    return [
        data
        if data.level_sigma
        else with_level_sigma(data, (variance**0.5,) * len(typical) if 0 < variance < np.inf else typical)
        for data, variance in zip(datas, variances)
    ]
