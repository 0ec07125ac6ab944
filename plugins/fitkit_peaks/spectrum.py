"""Least squares for peaks whose number keeps changing, and the places where one more would help.

The normal equations serve here, since the engine's solver finishes whatever is returned.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.linalg.lapack import dposv

from fitkit.plugin import Array, Data, Indices
from fitkit.plugin.numerics import EPSILON
from fitkit_peaks.jacobian import fill_jacobian
from fitkit_peaks.shapes import CENTRE, FWHM, HEIGHT, SHAPES, Baseline

_WIDTH_RATIO = 1.6
"""Between the widths that are scanned. A peak between two of them keeps 97% of its gain."""
_SHORTLIST = 10
_FEWEST_WIDTHS = 20
_MOST_STEPS = 60
_RIDGE = 1e-10
_NARROW = 3
"""Points within the half maximum: a wild one and its two neighbours."""
_LEAST_DOF = 0.1
"""The share of the bumps that counts as left over, even by a fit with a parameter for each."""
_BUMPY = 2.0
"""Independent noise keeps its variance under the matched filter, to within this factor."""


class PeakFit(NamedTuple):
    """The residuals and the Jacobian are weighted."""

    peaks: Array
    coefficients: Array
    residuals: Array
    cost: float

    @property
    def values(self) -> Array:
        """As the curve has them, with the peaks in order."""
        return np.append(self.peaks[np.argsort(self.peaks[:, CENTRE])], self.coefficients)


class Spectrum:
    """The points in order of x. `low` and `high` limit each of a peak's parameters."""

    def __init__(self, data: Data, shape: str, baseline: Baseline) -> None:
        self.order = np.argsort(data.x[0], kind="stable")
        self.data, self.shape, self.size = data, shape, len(SHAPES[shape].parameters)
        self.x, self.y = data.x[0, self.order], data.y[self.order]
        self.weights = np.ones(data.n) if data.root_weights is None else data.root_weights[self.order]
        self.design = baseline.design(self.x) * self.weights
        self.levels, self._firsts = np.unique(self.x, return_index=True)
        self.spacings = np.gradient(self.levels)
        self.low, self.high = np.array([baseline.limits[name] for name in SHAPES[shape].parameters]).T
        self.rounding = max((1e4 * EPSILON) ** 2 * float(np.sum((self.y * self.weights) ** 2)), 1e-300)

    def bare(self) -> PeakFit:
        """The baseline alone."""
        return self._at(np.empty((0, self.size)), self._baseline_through(self.y))[0]

    def _baseline_through(self, y: Array) -> Array:
        sizes = np.maximum(np.abs(self.design).max(axis=1), 1e-300)
        return np.asarray(np.linalg.lstsq(self.design.T / sizes, y * self.weights)[0] / sizes)

    def _at(self, peaks: Array, coefficients: Array) -> tuple[PeakFit, Array]:
        jacobian = np.empty((peaks.size + len(coefficients), len(self.x)))
        fill_jacobian(self.shape, peaks, self.x, jacobian)
        if self.data.root_weights is not None:
            jacobian[: peaks.size] *= self.weights
        jacobian[peaks.size :] = self.design
        fitted = peaks[:, HEIGHT] @ jacobian[: peaks.size : self.size] + coefficients @ self.design
        residuals = self.y * self.weights - fitted
        return PeakFit(peaks, coefficients, residuals, float(residuals @ residuals)), jacobian

    def fitted(self, fit: PeakFit) -> Array:
        """The curve at each point, in the data's own order."""
        fitted = np.empty(len(self.x))
        fitted[self.order] = self.y - fit.residuals / self.weights
        return fitted

    def raised(self, fit: PeakFit, rise: float) -> PeakFit:
        """With the baseline so much higher."""
        return self._at(fit.peaks, fit.coefficients + self._baseline_through(np.full(len(self.x), rise)))[0]

    def limits(self, count: int, sign: int) -> tuple[Array, Array]:
        """For all of the values."""
        low, high, endless = self.low.copy(), self.high.copy(), np.full(len(self.design), np.inf)
        if sign:
            (low if sign > 0 else high)[HEIGHT] = 0.0
        return np.append(np.tile(low, count), -endless), np.append(np.tile(high, count), endless)

    def descend(self, peaks: Array, coefficients: Array, sign: int, tolerance: float) -> PeakFit:
        """Levenberg-Marquardt within bounds, until a step gains less than this share of the cost."""
        low, high = self.limits(len(peaks), sign)
        values, damping = np.clip(np.append(peaks, coefficients), low, high), 1e-3

        def at(values: Array) -> tuple[PeakFit, Array]:
            return self._at(values[: peaks.size].reshape(peaks.shape), values[peaks.size :])

        (fit, jacobian), gram = at(values), None
        for _ in range(_MOST_STEPS if len(values) else 0):
            if gram is None:
                (gram, lengths), downhill = _scaled_gram(jacobian), jacobian @ fit.residuals
                is_free = ~(((values <= low) & (downhill < 0)) | ((values >= high) & (downhill > 0)))
                gram, downhill = gram * np.outer(is_free, is_free), downhill * is_free / lengths
            step = dposv(gram + damping * np.eye(len(values)), downhill)[1]
            moved = np.clip(values + step / lengths, low, high)
            # A linear step says little of a peak that it would shift by its width, or shrink to nothing.
            new, widths = moved[: peaks.size].reshape(peaks.shape), fit.peaks[:, FWHM]
            new[:, CENTRE] = np.clip(new[:, CENTRE], *(fit.peaks[:, CENTRE] + [-widths, widths]))
            new[:, FWHM] = np.clip(new[:, FWHM], widths / 2, widths * 2)
            trial, trial_jacobian = at(moved)
            if trial.cost < fit.cost:
                values, fit, jacobian, gram, gain = moved, trial, trial_jacobian, None, fit.cost - trial.cost
                if max(gain, step @ downhill) < tolerance * fit.cost or fit.cost < self.rounding:
                    break
                damping = max(damping / 8, _RIDGE)
            elif step @ downhill < tolerance * fit.cost:
                break
            else:
                damping = max(8 * damping, 1e-4)
        return fit

    def weakest(self, fit: PeakFit) -> Indices:
        """The peaks' numbers, in order of their heights over the standard errors of those."""
        gram, lengths = _scaled_gram(self._at(fit.peaks, fit.coefficients)[1])
        variances = np.linalg.inv(gram + _RIDGE * np.eye(len(gram))).diagonal() / lengths**2
        return np.argsort(fit.peaks[:, HEIGHT] ** 2 / variances[: fit.peaks.size : self.size])

    @cached_property
    def _filters(self) -> tuple[Array, int, Array, Array]:
        """Widths counted in points, a padded length, each Gaussian's transform, and its length at each x."""
        count = len(self.levels)
        widths = 2 * _WIDTH_RATIO ** np.arange(max(np.log(count / 4) / np.log(_WIDTH_RATIO), 1))
        length = next_fast_len(2 * count, real=True)
        distances = np.minimum(np.arange(length), length - np.arange(length))
        bells = _gaussian(distances / widths[:, None])
        weights = rfft(np.add.reduceat(self.weights**2, self._firsts), length)
        squares = irfft(rfft(bells**2) * weights, length)[:, :count]
        return widths, length, rfft(bells).real, np.sqrt(np.maximum(squares, 1e-14 * squares.max()))

    def _filtered(self, fit: PeakFit) -> Array:
        """The matched filter of the residuals: a row for each width. Independent noise keeps its variance."""
        _, length, filters, norms = self._filters
        signal = rfft(np.add.reduceat(fit.residuals * self.weights, self._firsts), length)
        return np.asarray(irfft(filters * signal, length)[:, : len(self.levels)] / norms)

    def variance_as_peaks(self, fit: PeakFit) -> float:
        """The variance of the filtered noise at its worst width, of those that have room to show it."""
        has_room = self._filters[0] * _FEWEST_WIDTHS < len(self.levels)
        has_room[0] = True
        variance = float(np.mean(self._filtered(fit)[has_room] ** 2, axis=1).max())
        # The residuals hold about cost/variance independent bumps, and each parameter has taken one.
        # A centre counts twice, as it does in the penalty.
        taken = fit.peaks.size + len(fit.peaks)
        return variance / max(1 - taken * variance / fit.cost, _LEAST_DOF)

    def leaves_bumps(self, fit: PeakFit) -> bool:
        """Whether the residuals look more like peaks than independent noise does."""
        return fit.cost > self.rounding and self.variance_as_peaks(fit) > _BUMPY * fit.cost / len(self.x)

    def ends_on_a_spike(self, fit: PeakFit, least_gain: float) -> bool:
        """Whether the weakest peak is narrow, and without its best point gains less than this."""
        if not len(fit.peaks):
            return False
        jacobian = self._at(fit.peaks, fit.coefficients)[1]
        profiles = fit.peaks[:, [HEIGHT]] * jacobian[: fit.peaks.size : self.size]
        gains = profiles * (profiles + 2 * fit.residuals)
        weakest = gains.sum(axis=1).argmin()
        is_narrow = np.sum(abs(profiles[weakest]) > abs(profiles[weakest]).max() / 2) <= _NARROW
        return bool(is_narrow and gains[weakest].sum() - gains[weakest].max() < least_gain)

    def additions(self, fit: PeakFit, sign: int) -> Array:
        """Further peaks to try, best first: what a matched filter finds, and the flanks of those there are.

        They are ranked by what they would gain if all else adapted.
        """
        widths, scores = self._filters[0], self._filtered(fit)
        scores = scores * sign if sign else np.abs(scores)
        best, found = scores.argmax(axis=0), []
        profile = scores.max(axis=0)
        for _ in range(min(_SHORTLIST, len(profile))):
            at = int(profile.argmax())
            reach = int(widths[best[at]] / 2)
            found.append((self.levels[at], widths[best[at]] * self.spacings[at]))
            profile[max(at - reach, 0) : at + reach + 1] = -np.inf
        for centre, fwhm in fit.peaks[:, [CENTRE, FWHM]]:
            found += [(centre - 0.4 * fwhm, 0.5 * fwhm), (centre + 0.4 * fwhm, 0.5 * fwhm)]
        new = np.full((len(found), self.size), np.median(fit.peaks[:, -1]) if len(fit.peaks) else 0.5)
        new[:, [CENTRE, FWHM]] = found
        new = np.clip(new, self.low, self.high)

        bells = _gaussian((self.x - new[:, [CENTRE]]) / new[:, [FWHM]]) * self.weights
        jacobian = self._at(fit.peaks, fit.coefficients)[1]
        gram, lengths = _scaled_gram(jacobian)
        shared = (jacobian @ bells.T) / lengths[:, None]
        adapted = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), shared)
        whole, products = np.einsum("ij,ij->i", bells, bells), bells @ fit.residuals
        own = np.maximum(whole - (shared * adapted).sum(axis=0), 1e-3 * whole)
        gains = (products * sign if sign else np.abs(products)) / np.sqrt(own)
        new[:, HEIGHT] = products / np.sqrt(own * whole)
        return np.asarray(new[np.argsort(-gains)])


def _gaussian(distances: Array) -> Array:
    return np.asarray(np.exp(-np.log(16) * np.minimum(distances * distances, 40.0)))


def _scaled_gram(jacobian: Array) -> tuple[Array, Array]:
    gram = jacobian @ jacobian.T
    lengths = np.sqrt(gram.diagonal())
    lengths[lengths == 0] = 1.0
    return gram / np.outer(lengths, lengths), lengths
