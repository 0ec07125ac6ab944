"""One search for all the counts and shapes, and which of its fits are offered to the engine's choice."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import log

import numpy as np
from scipy.ndimage import uniform_filter1d

from fitkit.plugin import Array, Candidate, Data, Problem, choose_size, pilot, score_of, working_data
from fitkit_peaks.curve import SIGNS
from fitkit_peaks.problem import Found, PeaksProblem
from fitkit_peaks.search import Path, search
from fitkit_peaks.shapes import CENTRE, FWHM, HEIGHT
from fitkit_peaks.spectrum import PeakFit, Spectrum

_NEIGHBOURS = 5
"""Points whose median or mean stands in for the curve before there is one."""
_WILD = 8.0
"""An outlier is this many median steps between neighbours away from their median."""
_LONG_PATIENCE = 6
"""How many peaks to add beyond the count that the engine would choose."""
_FRUITFUL = 0.6
"""If that many peaks leave less than this share of the cost, the engine need not be asked, which is slow."""
_UNDERSTATED = 1.5
"""A margin on the variance of correlated residuals, whose largest bumps have been fitted as peaks."""
_HOPELESS = 10.0
"""A fit that a rough descent leaves this far behind in BIC cannot win by being finished."""
_ABOVE_ZERO = 0.02
"""Squares may take the curve below 0, which counts forbid. It then starts at this share of their mean."""

Size = tuple[str, int]
"""A shape and a count."""


class Candidates:
    """The first problem's shape is searched from nothing. Each other begins from the best fit so far."""

    def __init__(self, problems: Sequence[PeaksProblem]) -> None:
        self.problems = {(one.untied.shape, one.untied.count): one for one in problems}
        self.first = first = problems[0]
        self.data, stated = _as_squares(first), first.posed[1]
        is_counted = any(count != first.untied.count for _, count in self.problems)
        self.is_noise_open = is_counted and (stated.is_open or stated.links_points)
        self._penalties: dict[Size, float] = {}
        self._futile: dict[tuple[Path, int], bool] = {}
        self._counts: dict[str, list[int]] = {}
        for shape, count in self.problems:
            self._counts.setdefault(shape, []).append(count)

        shape, *others = self._counts
        spectrum, signs = self._spectrum(shape)
        path = search(spectrum, signs, *self._range(shape), partial(self._score, shape), self._is_futile)
        self.paths = {shape: path}
        for shape in others:
            self._try_shape(shape)

    def _range(self, shape: str) -> tuple[int, int]:
        return self._counts[shape][0], self._counts[shape][-1]

    def _spectrum(self, shape: str) -> tuple[Spectrum, Sequence[int]]:
        """With the signs to try. The limits that all the peaks keep to hold for the search too."""
        largest = self.problems[shape, self._counts[shape][-1]]
        curve, layout = largest.untied, largest.layout
        spectrum = Spectrum(self.data, shape, curve.baseline)
        if not curve.count:
            return spectrum, SIGNS[curve.sign]
        is_held = ~layout.is_free & [name not in layout.ties for name in curve.names]
        low = curve.peaks(np.where(is_held, layout.given, layout.low)).min(axis=0)
        high = curve.peaks(np.where(is_held, layout.given, layout.high)).max(axis=0)
        spectrum.low[1:], spectrum.high[1:] = np.clip([spectrum.low, spectrum.high], low, high)[:, 1:]
        return spectrum, (1,) if low[HEIGHT] >= 0 else (-1,) if high[HEIGHT] <= 0 else SIGNS[curve.sign]

    def _penalty(self, shape: str, count: int) -> float:
        """Counts that are no candidates are only steps on the way, and cost what a free peak does."""
        if (shape, count) not in self._penalties:
            least, most = self._range(shape)
            nearest = self.problems[shape, min(max(count, least), most)]
            further = (count - nearest.untied.count) * (nearest.untied.size + 1) * log(self.data.n)
            self._penalties[shape, count] = score_of(nearest, 1.0)._replace(deviance=0.0).value() + further
        return self._penalties[shape, count]

    def _score(self, shape: str, fit: PeakFit) -> float:
        return score_of(self.first, fit.cost).deviance + self._penalty(shape, len(fit.peaks))

    def _fit(self, size: Size) -> PeakFit:
        return self.paths[size[0]].fits[size[1]]

    def _score_at(self, size: Size) -> float:
        return self.paths[size[0]].scores[size[1]]

    def _is_futile(self, path: Path) -> bool:
        """Whether the last peaks have only followed the noise. That is asked once in so many peaks."""
        least, top = self._range(path.spectrum.shape)[0], max(path.fits)
        rounds = (top - least - 1) // _LONG_PATIENCE
        if not self.is_noise_open or rounds < 1:
            return False
        earlier = path.fits.get(top - _LONG_PATIENCE)
        if earlier is None or path.fits[top].cost < _FRUITFUL * earlier.cost:
            return False
        if (path, rounds) not in self._futile:
            self._futile[path, rounds] = top >= self._chosen_count(path, least) + _LONG_PATIENCE
        return self._futile[path, rounds]

    def _chosen_count(self, path: Path, least: int) -> int:
        """By the engine, on the search's own data, whose noise is normal."""
        stated, normal = self.first.posed[1], self.first.plain().objective.noise
        objective = stated.squared._replace(noise=normal, is_auto=stated.is_open)
        fits = [
            Candidate({"count": count}, path.spectrum.fitted(fit), fit.values.size, count * log(self.data.n))
            for count, fit in path.fits.items()
            if count >= least
        ]
        return int(choose_size(self.data, objective, fits).candidate.size["count"])

    def _try_shape(self, shape: str) -> None:
        """It gets a search of its own only if it does about as well with the same peaks, or with fewer."""
        least, most = self._range(shape)
        leader = min([size for size in self.sizes() if size[1]] or self.sizes(), key=self._score_at)
        is_ahead = self._score_at(leader) < min(map(self._score_at, self.sizes())) + _HOPELESS
        if not (leader[1] and is_ahead):
            return
        parent, sign = self._fit(leader), self.paths[leader[0]].sign
        path = Path(self._spectrum(shape)[0], sign, partial(self._score, shape), self._is_futile)
        path.adopt(_reshaped(parent.peaks, shape), parent)
        count = path.best(least, most)
        if count < 0:
            return
        if path.scores[count] < self._score_at(leader) + _HOPELESS:
            path.polish(count)
        if path.scores[count] < self._score_at(leader):
            path.run(count, least, most)
            path.prune(min(path.fits.keys() - {0}), least)  # fewer may win under another noise
        self.paths[shape] = path

    def sizes(self) -> list[Size]:
        """Those that have a fit, less any with more peaks than stand out from the noise."""
        sizes = [(shape, count) for shape, path in self.paths.items() for count in path.fits]
        sizes = [size for size in sizes if size in self.problems]
        while self.is_noise_open:
            best = min(sizes, key=self._score_at)
            sizes = self._above_noise(sizes, best) or sizes
            if best in sizes:
                break
        return sizes

    def _above_noise(self, sizes: list[Size], best: Size) -> list[Size]:
        """Two kinds of noise draw peaks so well that no score tells them apart: a spike, and smoothing."""
        (shape, count), fit = best, self._fit(best)
        spectrum = self.paths[shape].spectrum
        penalty = self._penalty(shape, count) - self._penalty(shape, count - 1)
        if spectrum.ends_on_a_spike(fit, penalty * fit.cost / self.data.n):
            return [size for size in sizes if size[1] < count]
        if not spectrum.leaves_bumps(fit):
            return sizes
        variance = _UNDERSTATED * spectrum.variance_as_peaks(fit)
        clear = min(sizes, key=lambda size: self._fit(size).cost + variance * self._penalty(*size))
        return [size for size in sizes if self._penalty(*size) <= self._penalty(*clear)]

    def contenders(self) -> list[Size]:
        """The sizes that are worth a close fit: those near the best count of each shape that may win,
        and the smallest, which win if the rest is noise.
        """
        sizes = self.sizes()
        lowest, found = min(map(self._score_at, sizes)), []
        for shape in self.paths:
            own = [size for size in sizes if size[0] == shape]
            if own and self._score_at(best := min(own, key=self._score_at)) < lowest + _HOPELESS:
                found += [size for size in own if abs(size[1] - best[1]) <= 1]
        return found + [size for size in sizes if size[1] <= 1 and size not in found]

    def is_final(self, size: Size) -> bool:
        """Whether the search has solved that very problem, and not only to the digits of normal equations."""
        problem, spectrum = self.problems[size], self.paths[size[0]].spectrum
        is_plain = problem.is_least_squares and problem.layout.all_free and not problem.layout.started.any()
        return is_plain and self.data is problem.data and self._fit(size).cost > spectrum.rounding

    def found(self, size: Size) -> Found:
        path, problem, fit = self.paths[size[0]], self.problems[size], self._fit(size)
        spectrum, layout = path.spectrum, problem.layout
        lowest = spectrum.fitted(fit).min()
        if lowest <= 0 <= spectrum.y.min() and not problem.objective.noise.is_additive:
            fit = spectrum.raised(fit, _ABOVE_ZERO * spectrum.y.mean() - lowest)
        low, high = np.clip(spectrum.limits(size[1], path.sign), layout.low, layout.high)
        return Found(fit.values, low, high)


def _reshaped(peaks: Array, shape: str) -> Array:
    """Peaks of this shape that draw about the same."""
    common = peaks[:, [HEIGHT, CENTRE, FWHM]]
    if shape == "pseudo_voigt":
        return np.column_stack([common, np.full(len(peaks), 0.3)])
    if shape == "tailing":  # a tail of one sigma lowers, delays and widens the Gaussian by so much
        common[:, CENTRE] -= 0.24 * common[:, FWHM]
        return np.column_stack([common / [0.78, 1.0, 1.23], np.ones(len(peaks))])
    return common


def _as_squares(problem: Problem) -> Data:
    """Data whose least squares stand in for the problem's loss and noise."""
    data, objective = problem.data, problem.objective
    order = np.argsort(data.x[0], kind="stable")
    if objective.loss.is_robust:
        y, cleaned = data.y[order], data.y.copy()
        medians = pilot(objective, data.take(order), _NEIGHBOURS // 2)
        cleaned[order] = np.where(abs(y - medians) > _WILD * np.median(abs(np.diff(y))) / 2, medians, y)
        data = replace(data, y=cleaned)
    if objective.noise.is_additive:
        return data
    # Weights that followed each point's own noise would make peaks of it.
    means = np.empty(data.n)
    means[order] = uniform_filter1d(data.y[order], _NEIGHBOURS)
    return replace(working_data(objective.squared, data, means), has_sigma=False)
