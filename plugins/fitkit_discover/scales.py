"""Other scales of y, on which a law may be shorter: log(y) turns a product into a sum, and exp(y) back."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import log, pi
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array
from fitkit_discover.grammar import ARCSIN, ARCTAN, BRACKET, EXP, LOG, Factor, Sum, constant
from fitkit_discover.sample import Sample

_POWERS = (2.0, -1.0)
_BASES = (np.e, 10.0)
_LEAST_USABLE = 0.75
"""The share of the points that must have y's usual sign. Noise may carry the others past zero."""
_NO_WEIGHT = 1e-100
_WIDEST = 200.0
"""The largest natural logarithm whose antilogarithm can be squared."""


class Transform(NamedTuple):
    sample: Sample
    restored: Callable[[Sum], Sum]
    """A formula for y, from one on this scale."""


def other_scales(sample: Sample, kinds: frozenset[int]) -> Iterator[Transform]:
    """The weights follow by the delta method, so that each scale is fitted under the same noise."""
    y = sample.y * np.sign(np.median(sample.y))
    if (y > 0).mean() >= _LEAST_USABLE:
        is_usable, y = y > 0, np.where(y > 0, y, 1.0)
        for power in _POWERS:
            yield _scale(sample, y**power, is_usable * y ** (1 - power), BRACKET, 1 / power)
        if EXP in kinds:
            yield _scale(sample, np.log(y), is_usable * y, EXP)
    if np.abs(angles := sample.data.y).max() < pi / 2:
        for kind, y, derivatives in (
            (ARCSIN, np.sin(angles), np.cos(angles)),
            (ARCTAN, np.tan(angles), np.cos(angles) ** -2),
        ):
            if kind in kinds:
                yield _scale(sample, y, 1 / derivatives, kind)
    for base in _BASES if LOG in kinds else ():
        logs = sample.data.y * log(base)
        if np.abs(logs).max() < _WIDEST:
            yield _scale(sample, np.exp(logs), np.exp(-logs), LOG)


def _scale(sample: Sample, y: Array, factors: Array, kind: int, exponent: float = 1.0) -> Transform:
    """The function of this `kind`, to this `exponent`, leads back to the data's own y."""
    weights = sample.weights * factors / factors.mean() + _NO_WEIGHT
    # The plain mean of 1/y may be set by the points that count least.
    size = float(np.average(np.abs(y), weights=np.minimum(weights, np.median(weights)))) or 1.0

    def restored(formula: Sum) -> Sum:
        inner = tuple(term.scaled(size) for term in formula)
        return (constant(1.0, len(sample.x)).with_factors(Factor(kind, inner, exponent)),)

    data = replace(sample.data, y=y, root_weights=weights)
    return Transform(Sample(data, sample.units._replace(y_scale=size), sample.whole), restored)
