"""Other scales of y, on which a law may be shorter: log(y) turns a product into a sum, and exp(y) back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Mask
from fitkit_discover.grammar import BRACKET, EXP, LOG, Factor, Sum, constant
from fitkit_discover.sample import Sample

_POWERS = (2.0, -1.0)
_BASES = (np.e, 10.0)
_LEAST_USABLE = 0.75
"""The share of the points that must have y's usual sign. Noise may carry the others past zero."""
_WIDEST = 200.0
"""The largest natural logarithm whose antilogarithm can be squared."""


class Scale(NamedTuple):
    sample: Sample
    restored: Callable[[Sum], Sum]
    """A formula for y, from one on this scale."""


def other_scales(sample: Sample, kinds: frozenset[int]) -> Iterator[Scale]:
    """The weights follow by the delta method, so that each scale is fitted under the same noise."""
    y = sample.y * np.sign(np.median(sample.y))
    if (y > 0).mean() >= _LEAST_USABLE:
        is_usable, y = y > 0, np.where(y > 0, y, 1.0)
        for power in _POWERS:
            rescaled = _rescaled(sample, y**power, y ** (1 - power), is_usable)
            yield Scale(rescaled, partial(_within, BRACKET, 1 / power, rescaled.units.y_scale))
        if EXP in kinds:
            rescaled = _rescaled(sample, np.log(y), y, is_usable)
            yield Scale(rescaled, partial(_within, EXP, 1.0, rescaled.units.y_scale))
    for base in _BASES if LOG in kinds else ():
        logs = sample.data.y * log(base)
        if np.abs(logs).max() < _WIDEST:
            rescaled = _rescaled(sample, np.exp(logs), np.exp(-logs), np.isfinite(logs))
            yield Scale(rescaled, partial(_within, LOG, 1.0, rescaled.units.y_scale))


def _rescaled(sample: Sample, y: Array, factors: Array, is_usable: Mask) -> Sample:
    weights = sample.weights * factors * is_usable + 1e-100
    data = replace(sample.data, y=y, root_weights=weights)
    # The mean of 1/y may be set by the points that count least.
    size = float(np.average(np.abs(y), weights=np.minimum(weights, np.median(weights)))) or 1.0
    return Sample(data, sample.units._replace(y_scale=size), sample.whole)


def _within(kind: int, exponent: float, size: float, formula: Sum) -> Sum:
    inner = tuple(term.scaled(size) for term in formula)
    return (constant(1.0, len(formula[0].powers)).with_factors(Factor(kind, inner, exponent)),)
