"""The divisions of a long series among which its number of segments is chosen: one for each penalty."""

from collections.abc import Iterator
from functools import cached_property
from math import lgamma
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Candidate, Data, Objective, Score, choose_size
from fitkit.plugin.numerics import last_digit
from fitkit_piecewise.long.segmentation import Segmentation
from fitkit_piecewise.options import ALL_TRIED, PiecewiseOptions
from fitkit_piecewise.segmented import Sketch

_RESOLVED = 1e-6
"""The share of y's range below which running sums cannot tell a step from their own rounding."""
_SETTLED = 0.05
"""A change in the noise's variance that is not worth another search."""
_MAD_SQUARED = 0.455
"""The median of a squared normal deviate."""
_ROUGH = 1.5
"""Residuals with this many times the variance that neighbours show have more than noise in them."""
_SHORT = 30
"""Segments of fewer points may have absorbed all that would show of the noise."""
_STEEPER = 2.0
"""Each further division is found at this many times the last one's penalty."""


class _Division(NamedTuple):
    pieces: Segmentation
    breaks: Array
    residuals: Array


class _Divider:
    """`two` and `three` are the scores of so many segments at one cost."""

    def __init__(self, data: Data, options: PiecewiseOptions, two: Score, three: Score, most: int) -> None:
        self.data, self.options, self.two, self.three, self.most = data, options, two, three, most
        self.penalty = three.value() - two.value()
        self.pieces = pieces = Segmentation(data, options)
        spread, sample = float(np.ptp(data.y)), data.y[:: data.n // 200 + 1]
        step = max(float(last_digit(sample, 1e-3 * spread).max()), _RESOLVED * spread, 1e-150)
        self.floor = (step / pieces.series.y_scale.unit) ** 2 / 6 * float(pieces.weights.mean())

    def at_variance(self, variance: float, start: Array | None) -> _Division:
        pieces, penalty = self.pieces, self.penalty * max(variance, self.floor)
        if self.options.degree:
            knots = pieces.search.fine() if start is None else pieces.knots_at(start)
            breaks = pieces.breaks_at(pieces.search.at_price(knots, penalty, self.most))
        else:
            breaks = pieces.series.breaks_before(pieces.steps.at_price(penalty))
        return _Division(pieces, breaks, pieces.residuals(breaks))

    def candidate(self, found: _Division) -> Candidate:
        series, fitted, further = self.pieces.series, np.empty(self.data.n), len(found.breaks) - 1
        fitted[series.order] = series.y_scale.outward(series.by_row(self.pieces.y - found.residuals))
        two, three = self.two, self.three
        # Many jumps can lie in far fewer ways than one can to that power, as their order is no choice.
        orders = 0.0 if self.options.is_joined else 2 * max(lgamma(further + 2) - lgamma(ALL_TRIED), 0.0)
        return Candidate(
            {"segments": len(found.breaks) + 1},
            fitted,
            two.parameters + further * (three.parameters - two.parameters),
            max(two.search_penalty + further * (three.search_penalty - two.search_penalty) - orders, 0.0),
            found,
        )

    def variance(self, found: _Division) -> float:
        if self.data.has_sigma:
            return 1 / self.pieces.series.cost_unit
        used = (len(found.breaks) + 1) * (self.options.degree + 2 - self.options.is_joined)
        return max(self.pieces.rss(found.residuals) / max(self.data.n - used, 1), self.floor)

    @cached_property
    def finest(self) -> _Division:
        """The best under even, independent noise. No other noise would call for more segments."""
        variance = 1 / self.pieces.series.cost_unit if self.data.has_sigma else local_variance(self.pieces)
        found = self.at_variance(variance, None)
        for _ in range(6):
            before, variance = variance, self.variance(found)
            if abs(variance - before) <= _SETTLED * variance:
                break
            found = self.at_variance(variance, found.breaks)
        return found

    def candidates(self, is_open: bool) -> Iterator[Candidate]:
        """Ever coarser ones. Segments that noise has made differ in worth, so each step drops some."""
        found = self.finest
        variance, total = self.variance(found), self.pieces.rss(self.pieces.y - self.pieces.y.mean())
        yield self.candidate(found)
        while is_open and len(found.breaks) > 1 and self.penalty * variance < total:
            variance, count = _STEEPER * variance, len(found.breaks)
            found = self.at_variance(variance, found.breaks)
            if len(found.breaks) < count:
                yield self.candidate(found)
            elif 2 * count > len(self.finest.breaks):
                return


def local_variance(pieces: Segmentation) -> float:
    """The noise's, from how far points lie off the chord of their neighbours. The median ignores breaks."""
    stride = len(pieces.x) // 20_000 + 1
    (x0, x1, x2), (y0, y1, y2), (w0, w1, w2) = (
        (each[:-2:stride], each[1:-1:stride], each[2::stride])
        for each in (pieces.x, pieces.y, pieces.weights)
    )
    share = (x1 - x0) / (x2 - x0)
    squares = (y0 + share * (y2 - y0) - y1) ** 2 / ((1 - share) ** 2 / w0 + 1 / w1 + share**2 / w2)
    return float(np.partition(squares, len(squares) // 2)[len(squares) // 2]) / _MAD_SQUARED


def _is_plainly_short(divider: _Divider) -> bool:
    """Whether a few straight segments leave only noise. That takes none of this package's kernels."""
    from fitkit_piecewise.search.free import FreeSearch

    pieces, tried = divider.pieces, ALL_TRIED - 1
    costs = FreeSearch(pieces.series.sums, 2, tried).greedy_costs(tried) + pieces.pure_error
    costs = np.maximum(costs, divider.floor * divider.data.n)
    best = int(np.argmin(divider.data.n * np.log(costs) + divider.penalty * np.arange(len(costs))))
    noise = max(local_variance(pieces), divider.floor)
    return best < tried - 1 and costs[-1] - pieces.pure_error <= _ROUGH * noise * len(pieces.x)


def long_series(
    data: Data, options: PiecewiseOptions, objective: Objective, two: Score, three: Score, most: int
) -> Sketch | None:
    """None if so few segments are needed that every count can be tried, or if no count up to `most` fits."""
    divider = _Divider(data, options, two, three, most)
    if options.degree == 1 and options.continuous and _is_plainly_short(divider):
        return None
    if len(divider.finest.breaks) + 1 < ALL_TRIED:
        return None

    def candidates(weighted: Data) -> Iterator[Candidate]:
        own = divider if weighted is data else _Divider(weighted, options, two, three, most)
        return own.candidates(objective.is_auto)

    # Each further division takes a search, which is needless if the finest leaves plain noise.
    choice = choose_size(data, objective, [divider.candidate(divider.finest)])
    if "scores_allow_for" in choice.details or len(divider.finest.breaks) * _SHORT > data.n:
        choice = choose_size(data, objective, candidates)
    found: _Division = choice.candidate.fit
    if not ALL_TRIED <= len(found.breaks) + 1 <= most:
        return None
    is_proven = found.pieces is divider.pieces and not options.degree
    details = {**choice.details, "optimality": "proven" if is_proven else "best_found"}
    return Sketch(divider.pieces, found.breaks, details, tuple(choice.warnings))
