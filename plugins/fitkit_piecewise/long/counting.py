"""How many segments a long series has: each must pay its price under BIC, whatever the noise."""

from dataclasses import replace
from math import inf, log
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array, Data, WeighedNoises, last_digit, leaves_a_curve, weigh_noises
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
_DEARER = 2.0
"""Each rival under correlated noise is found at this many times the last one's price."""


class _Division(NamedTuple):
    breaks: Array
    residuals: Array


class _Counter:
    """`price` is what one more segment adds to the deviance."""

    def __init__(self, data: Data, options: PiecewiseOptions, price: float, most: int) -> None:
        self.data, self.options, self.price, self.most = data, options, price, most
        self.pieces = pieces = Segmentation(data, options)
        spread, sample = float(np.ptp(data.y)), data.y[:: data.n // 200 + 1]
        step = max(float(last_digit(sample, 1e-3 * spread).max()), _RESOLVED * spread, 1e-150)
        self.floor = (step / pieces.series.y_scale.unit) ** 2 / 6 * float(pieces.weights.mean())

    def at_variance(self, variance: float, start: Array | None) -> _Division:
        pieces, price = self.pieces, self.price * max(variance, self.floor)
        if self.options.degree:
            knots = pieces.search.fine() if start is None else pieces.knots_at(start)
            breaks = pieces.breaks_at(pieces.search.at_price(knots, price, self.most))
        else:
            breaks = pieces.series.breaks_before(pieces.steps.at_price(price))
        return _Division(breaks, pieces.residuals(breaks))

    def variance(self, found: _Division) -> float:
        if self.data.has_sigma:
            return 1 / self.pieces.series.cost_unit
        used = (len(found.breaks) + 1) * (self.options.degree + 2 - self.options.is_joined)
        return max(self.pieces.rss(found.residuals) / max(self.data.n - used, 1), self.floor)

    def independent(self, start: Array | None = None) -> _Division:
        variance = 1 / self.pieces.series.cost_unit if self.data.has_sigma else local_variance(self.pieces)
        found = self.at_variance(variance, start)
        for _ in range(6):
            before, variance = variance, self.variance(found)
            if abs(variance - before) <= _SETTLED * variance:
                break
            found = self.at_variance(variance, found.breaks)
        return found

    def fitted(self, found: _Division) -> Array:
        series, fitted = self.pieces.series, np.empty(self.data.n)
        fitted[series.order] = series.y_scale.outward(series.by_row(self.pieces.y - found.residuals))
        return fitted

    def may_be_uneven_or_serial(self, found: _Division) -> bool:
        """Score tests, which spare most data the weighing of the noises."""
        pieces = self.pieces
        residuals = found.residuals * np.sqrt(pieces.weights)
        size, total = len(residuals), residuals @ residuals
        if total <= self.floor * size:
            return False
        if pieces.pure_error or residuals[1:] @ residuals[:-1] > total * np.sqrt(log(size) / size):
            return True
        firsts = pieces.firsts(found.breaks)
        sizes = np.diff(firsts, append=size)
        excess = np.add.reduceat(residuals**2, firsts) * (size / total) - sizes
        middles = firsts + sizes // 2
        for along in (pieces.x[middles], pieces.y[middles] - found.residuals[middles]):
            terms = np.vander((along - along.mean()) / (np.ptp(along) or 1.0), 3) * np.sqrt(sizes)[:, None]
            if ((excess / np.sqrt(2 * sizes) @ np.linalg.qr(terms)[0]) ** 2).sum() > log(size):
                return True
        return False

    def correlated(self, found: _Division, data: Data, like: WeighedNoises) -> _Division:
        """The best of ever fewer segments under lag-1 correlation, if that beats independent noise."""
        lowest, best = like.independent + self.price * len(found.breaks), found
        variance, rival, noises = self.variance(found), found, like
        while noises.correlated < noises.independent:
            if (score := noises.correlated + self.price * len(rival.breaks)) < lowest:
                lowest, best = score, rival
            if len(rival.breaks) < 2 or variance > self.pieces.rss(self.pieces.y - self.pieces.y.mean()):
                break
            variance *= _DEARER
            rival = self.at_variance(variance, rival.breaks)
            noises = weigh_noises(data, self.fitted(rival), None, like)
        is_curve = best is not found and leaves_a_curve(best.residuals * np.sqrt(self.pieces.weights))
        return found if is_curve else best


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


def _is_plainly_short(counter: _Counter) -> bool:
    """Whether a few straight segments leave only noise. That takes none of this package's kernels."""
    from fitkit_piecewise.search.free import FreeSearch

    pieces, tried = counter.pieces, ALL_TRIED - 1
    costs = FreeSearch(pieces.series.sums, 2, tried).greedy_costs(tried) + pieces.pure_error
    costs = np.maximum(costs, counter.floor * counter.data.n)
    best = int(np.argmin(counter.data.n * np.log(costs) + counter.price * np.arange(len(costs))))
    noise = max(local_variance(pieces), counter.floor)
    return best < tried - 1 and costs[-1] - pieces.pure_error <= _ROUGH * noise * len(pieces.x)


def long_series(data: Data, options: PiecewiseOptions, price: float, most: int) -> Sketch | None:
    """None if so few segments are needed that every count can be tried, or if no count up to `most` fits."""
    counter = _Counter(data, options, price, most)
    if options.degree == 1 and options.continuous and _is_plainly_short(counter):
        return None
    pieces, found = counter.pieces, counter.independent()
    warnings: tuple[str, ...] = ()
    if len(found.breaks) + 1 < ALL_TRIED:
        return None
    is_least_squares = True
    if options.noise != "normal" and counter.may_be_uneven_or_serial(found):
        noises = weigh_noises(data, counter.fitted(found))
        for _ in range(2):  # a curve that has bent to the noisiest points hides how noisy they are
            if noises.variances is not None:
                roots = noises.variances**-0.5 * (1.0 if data.root_weights is None else data.root_weights)
                counter = _Counter(replace(data, root_weights=roots, has_sigma=False), options, price, most)
                found, is_least_squares = counter.independent(found.breaks), False
                noises = weigh_noises(data, counter.fitted(found))
        if noises.correlated < inf and (rival := counter.correlated(found, data, noises)) is not found:
            warnings = (
                "Correlated noise explains the data better than independent noise, which would have led to "
                f"segments: {len(found.breaks) + 1}. Set noise: normal if the points are independent.",
            )
            found = rival
    if not ALL_TRIED <= len(found.breaks) + 1 <= most:
        return None
    is_proven = is_least_squares and not options.degree
    details = {"criterion": "bic", "optimality": "proven" if is_proven else "best_found"}
    return Sketch(pieces, found.breaks, details, warnings)
