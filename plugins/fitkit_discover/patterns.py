"""Along which combinations of the predictors residuals still vary smoothly.

A formula that lacks sin(k*d) leaves residuals that look like noise along k and along d, but not along k*d.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, permutations, product
from math import sqrt
from statistics import NormalDist

import numpy as np

from fitkit.plugin import Array
from fitkit.plugin.numerics import Leftover, leftover_in
from fitkit_discover.grammar import BRACKET, Factor, Term, axes, evaluate
from fitkit_discover.sample import Contender, Sample

_REACHES = (1, 4, 12)
"""How many neighbours each point is compared with: one for fast waves, and more for faint, slow patterns."""
_POINTS_PER_REACH = 8
"""With fewer, the statistic is too far from normal."""
_FALSE_ALARMS = 1e-3
"""The share of fits with only noise left in which some direction shows a pattern."""
_CLIP = 2.0
"""In standard deviations. A few large residuals would hide the pattern of the rest."""
_STRIP = 1.5
"""A strip holds so many times the root of n points, so that it is about as wide as their spacing along it."""
_SLANTS = (-1.001, 1.001, -0.5, 0.5, -2.0, 2.0)
"""Of one predictor against another, each in units of its spread. The difference comes first."""


class Patterns:
    """The directions are products and ratios of the predictors, and sums of two."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._terms = [Term(1.0, powers) for powers in _products(len(sample.x)) if sample.allows(powers)]
        self._terms += _sums(sample)
        # Tied points are shuffled, in a way that does not depend on the order of the rows.
        shuffled = np.lexsort((sample.y, *sample.x))[np.random.default_rng(0).permutation(sample.n)]
        x = sample.x[:, shuffled]
        places = [evaluate((term,), x) for term in self._terms]
        self._orders = shuffled[np.argsort([*places, *_strips(x)], kind="stable")]
        self._limit = -NormalDist().inv_cdf(_FALSE_ALARMS / (len(self._orders) * len(_REACHES)))

    def left_by(self, candidate: Contender) -> Leftover:
        """Only along a lone predictor can a pattern be put down to correlated noise."""
        sample = self.sample
        if candidate.cost <= sample.floor:
            return Leftover.NOISE
        if (linear := sample.linearised(candidate.formula)) is None:
            return Leftover.STRUCTURE
        if len(sample.x) == 1:
            return leftover_in(linear.residuals.copy(), sample.data.x, candidate.parameters)
        is_patterned = self._deviates(linear.residuals).max() > self._limit
        return Leftover.STRUCTURE if is_patterned else Leftover.NOISE

    def directions(self, candidate: Contender) -> list[Term]:
        """Those along which its neighbouring residuals are more alike than chance allows, clearest first."""
        linear = self.sample.linearised(candidate.formula)
        if linear is None or candidate.cost <= self.sample.floor:
            return []
        deviates = self._deviates(linear.residuals)[: len(self._terms)]
        return [
            self._terms[row] for row in np.argsort(-deviates, kind="stable") if deviates[row] > self._limit
        ]

    def _deviates(self, residuals: Array) -> Array:
        """How clear the pattern is in each order of the points."""
        limit, signs = _CLIP * residuals.std(), np.sign(self.sample.y - residuals / self.sample.weights)
        clipped, deviates = np.clip(residuals, -limit, limit), np.zeros(len(self._orders))
        # What a missing factor leaves changes its sign with the curve.
        for values in (clipped, clipped * signs) if np.ptp(signs) else (clipped,):
            ordered = (values - values.mean())[self._orders]
            for reach in _REACHES:
                if _POINTS_PER_REACH * reach <= self.sample.n:
                    deviates = np.fmax(deviates, _moran(ordered, reach))
        return deviates


def _strips(x: Array) -> Iterator[Array]:
    """For each two predictors, places along one within strips of the other. They show a chequered pattern."""
    count = x.shape[1]
    ranks = x.argsort(kind="stable").argsort()
    for across, along in permutations(ranks, 2):
        yield across // (_STRIP * sqrt(count)) * count + along


def _moran(rows: Array, reach: int) -> Array:
    """Moran's statistic of each row as a normal deviate, with a variance that allows for uneven scatter."""

    def sum_of_products(values: Array) -> Array:
        totals = values.cumsum(axis=1)
        following = totals[:, reach:] - totals[:, :-reach]
        return np.asarray(np.einsum("ij,ij->i", values[:, :-reach], following))

    deviates = sum_of_products(rows) / np.sqrt(sum_of_products(rows**2))
    if reach == 1:
        return np.asarray(deviates)
    # Wilson and Hilferty's cube root removes the skewness of a quadratic form with this band.
    skewness = 3 * (reach - 1) / np.sqrt(rows.shape[1] * reach)
    return np.asarray(6 / skewness * (np.cbrt(1 + skewness * deviates / 2) - 1) + skewness / 6)


@cache
def _products(predictors: int) -> list[tuple[float, ...]]:
    """Powers of 1 and -1, and in a product of two or three also one square. No two order the points alike."""
    found = []
    for powers in product((0.0, 1.0, -1.0, 2.0, -2.0), repeat=predictors):
        used = [power for power in powers if power]
        squares = sum(abs(power) == 2 for power in used)
        if used and used[0] > 0 and (not squares or (squares == 1 and len(used) in (2, 3))):
            found.append(powers)
    return found


def _sums(sample: Sample) -> Iterator[Term]:
    """Each sum of two, and their difference times a third."""
    each, spreads = axes(len(sample.x)), sample.x.std(axis=1)
    varying = np.flatnonzero(spreads).tolist()
    for first, second in combinations(varying, 2):
        ratio = float(spreads[first] / spreads[second])
        sums = [Factor(BRACKET, (each[first], each[second].scaled(slant * ratio))) for slant in _SLANTS]
        yield from (Term(1.0, (0.0,) * len(each), (one,)) for one in sums)
        yield from (each[third].with_factors(sums[0]) for third in varying if third not in (first, second))
