"""The best peaks of each count: add them one at a time, then drop those that later ones made needless."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from fitkit.plugin import Array
from fitkit_peaks.shapes import CENTRE, FWHM, HEIGHT, PeakForm
from fitkit_peaks.spectrum import PeakFit, Spectrum

_PATIENCE = 2
"""How many peaks to add beyond the best count."""
_ROUGH, _FINE = 3e-3, 0.1
"""When a descent ends: as a share of the cost while much is left to explain, and then in chi-square."""
_MOST_MOVED = 6
_OUTCLASSED, _FAIR_SHARE = 2.0, 0.25
"""A sign is given up if it leaves so many times the other's cost, once it has this share of its peaks."""


class PathScoring(NamedTuple):
    """The deviance of a cost, and the penalty of a count. `is_futile` may end a search early."""

    deviance: Callable[[float], float]
    penalty: Callable[[int], float] = lambda count: 0.0
    is_futile: Callable[["Path"], bool] = lambda path: False


class Path:
    """The best fit yet of each count, for one form and sign."""

    def __init__(self, spectrum: Spectrum, sign: int, scoring: PathScoring) -> None:
        self.spectrum, self.sign = spectrum, sign
        self.deviance, self.penalty, self.is_futile = scoring
        self.fits: dict[int, PeakFit] = {}
        self.scores: dict[int, float] = {}
        self._keep(spectrum.bare())

    def score(self, count: int, cost: float) -> float:
        return self.deviance(max(cost, self.spectrum.rounding)) + self.penalty(count)

    def best(self, least: int = 0, most: float = inf) -> int:
        counts = [count for count in self.scores if least <= count <= most]
        return min(counts, key=self.scores.__getitem__, default=-1)

    def _keep(self, fit: PeakFit) -> bool:
        """Whether it is clearly the best of its count."""
        count = len(fit.peaks)
        before = self.fits[count].cost if count in self.fits else inf
        if fit.cost < before:
            self.fits[count] = fit
            self.scores[count] = self.score(count, fit.cost)
        return fit.cost * (1 + 1 / len(fit.residuals)) < before and before > self.spectrum.rounding

    def _descend(self, peaks: Array, parent: PeakFit, is_rough: bool = False) -> PeakFit:
        tolerance = _ROUGH if is_rough else min(_FINE / len(parent.residuals), _ROUGH)
        return self.spectrum.descend(peaks, parent.coefficients, self.sign, tolerance)

    def is_promising(self, count: int) -> bool:
        """Whether the last peak would pay if all were fitted. Until then, the others pass for noise."""
        fit, fewer = self.fits.get(count), self.fits.get(count - 1)
        if fit is None or fewer is None or not fit.leaves_a_curve:
            return False
        noise = float(np.sum(np.diff(fit.residuals) ** 2)) / 2
        return self.score(count, noise) < self.score(count - 1, noise + fewer.cost - fit.cost)

    def grow(self, count: int, least: int, most: int) -> None:
        """Add peaks to the fit of this count while they pay."""
        while count < most and (count < max(least, self.best() + _PATIENCE) or self.is_promising(count)):
            if count >= least and (self.fits[count].cost <= self.spectrum.rounding or self.is_futile(self)):
                return
            parent = self.fits[count]
            additions = self.spectrum.additions(parent, self.sign)
            self._keep(self._descend(np.vstack([parent.peaks, additions[0]]), parent, is_rough=True))
            count += 1

    def split(self, count: int) -> None:
        """Two peaks may be hiding as one, where the residuals are largest."""
        parent, x = self.fits[count], self.spectrum.x
        near = np.abs(x - parent.peaks[:, [CENTRE]]) < parent.peaks[:, [FWHM]]
        excess = near @ (parent.residuals**2 - parent.cost / len(x)) / np.sqrt(near.sum(axis=1) + 1)
        index = int(excess.argmax())
        halves = np.array([parent.peaks[index]] * 2)
        halves[:, CENTRE] += halves[:, FWHM] * [-0.25, 0.25]
        halves[:, [HEIGHT, FWHM]] *= [0.8, 0.6]
        peaks = np.vstack([np.delete(parent.peaks, index, axis=0), halves])
        self._keep(self._descend(peaks, parent, is_rough=True))

    def exchange(self, count: int) -> None:
        """Where a curve is left, another arrangement may be far better: move each weak peak in turn."""
        for rank in range(min(count, _MOST_MOVED)):
            parent = self.fits[count]
            if not self.spectrum.leaves_bumps(parent):
                return
            rest = np.delete(parent.peaks, self.spectrum.weakest(parent)[rank], axis=0)
            self._keep(fewer := self._descend(rest, parent, is_rough=True))
            for new in self.spectrum.additions(fewer, self.sign)[:2]:
                self._keep(self._descend(np.vstack([fewer.peaks, new]), fewer))

    def prune(self, count: int, lowest: int) -> None:
        """Drop the weakest peak in turn, down to `lowest`, and further while that finds better fits."""
        while count > 0:
            parent = self.fits[count]
            peaks = np.delete(parent.peaks, self.spectrum.weakest(parent)[0], axis=0)
            count -= 1
            is_new = self._keep(self._descend(peaks, parent, is_rough=True))
            if count <= min(lowest, self.best()) and not (is_new and count == self.best()):
                return

    def adopt(self, peaks: Array, parent: PeakFit, goal: float = inf) -> None:
        """Begin from the peaks of another shape, less those that only made up for that shape.

        It gives up if they cannot reach the cost `goal`.
        """
        self._keep(fit := self.spectrum.descend(peaks, parent.coefficients, self.sign, _ROUGH, goal))
        if fit.cost > goal:
            return
        self.prune(len(peaks), len(peaks))

    def polish(self, count: int) -> None:
        self._keep(self._descend(self.fits[count].peaks, self.fits[count]))

    def run(self, count: int, least: int, most: int) -> None:
        """From the fit of this count, add, split and drop peaks until the best score stays."""
        ceiling = min(
            most + most // 2 + _PATIENCE, max(most, len(self.spectrum.x) // (self.spectrum.size + 1))
        )
        self.grow(count, least, ceiling)
        for _ in range(most + 1):
            if self.is_futile(self) and max(self.fits) >= least:
                return
            wanted = self.best(least, most)
            self.polish(wanted)
            before = self.scores[wanted]
            if (top := min(self.best() + _PATIENCE, max(self.fits))) > wanted + 1:
                self.prune(top, wanted)
            if 0 < wanted < ceiling:
                self.split(wanted)
            self.prune(min(wanted + 1, max(self.fits)), wanted)
            if least == most:
                self.exchange(wanted)
            if self.scores[self.best(least, most)] > before - 1:
                return
            self.grow(self.best(least, most), least, ceiling)


class Size(NamedTuple):
    """One count on a path."""

    path: Path
    count: int  # type: ignore[assignment]

    @property
    def form(self) -> PeakForm:
        return self.path.spectrum.form

    @property
    def fit(self) -> PeakFit:
        return self.path.fits[self.count]

    @property
    def score(self) -> float:
        return self.path.scores[self.count]

    @property
    def penalty(self) -> float:
        return self.path.penalty(self.count)


def best_of(sizes: Iterable[Size]) -> Size:
    return min(sizes, key=lambda size: size.score)


def search(
    spectrum: Spectrum, signs: Sequence[int], least: int, most: int, scoring: PathScoring | None = None
) -> Path:
    """The path of the sign that does best with `least` to `most` peaks. By default, more are better."""
    scoring = scoring or PathScoring(lambda cost: len(spectrum.x) * float(np.log(cost)))
    residuals = spectrum.bare().residuals
    skew = np.sum(((residuals - residuals.mean()) / (np.abs(residuals).max() or 1.0)) ** 3)
    first, *others = sorted(signs, key=lambda sign: -sign * skew)
    leader = Path(spectrum, first, scoring)
    leader.run(0, least, most)
    best = leader.best(least, most)

    def is_beaten(path: Path) -> bool:
        count = max(path.fits)
        if count > best + _PATIENCE:
            return path.scores[path.best(least, most)] > leader.scores[best] or leader.is_futile(path)
        is_behind = path.fits[count].cost > _OUTCLASSED * leader.fits[min(count, best)].cost
        return is_behind and count >= max(_FAIR_SHARE * best, _PATIENCE)

    for sign in others:
        rival = Path(spectrum, sign, scoring._replace(is_futile=is_beaten))
        rival.grow(0, 0, most)
        if not is_beaten(rival):
            rival.run(0, least, most)
        if rival.scores.get(rival.best(least, most), inf) < leader.scores[best]:
            return rival
    return leader
