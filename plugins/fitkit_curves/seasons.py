"""Which sums of a trend and waves the data call for, judged by linear regression alone."""

from math import log

import numpy as np

from fitkit.plugin import Array, Data, even_scatter, weigh_noises
from fitkit_curves.features import CurveFeatures

TRENDS = ("constant", "linear", "quadratic", "cubic")
_MOST_WAVES, _FEWEST_CYCLES, _POINTS_A_WAVE = 3, 2.0, 12
_SUMS_TRIED = 2


def seasonal_sums(data: Data) -> list[list[str]]:
    """The parts of the few sums that promise most, if they beat every trend without a wave."""
    x, levels = data.x[0], len(np.unique(data.x[0]))
    if levels < 2 * _POINTS_A_WAVE:
        return []
    places = (x - x.min()) / np.ptp(x) - 0.5
    powers = [places**power for power in range(len(TRENDS))]
    waves: list[Array] = []
    while len(waves) < 2 * min(_MOST_WAVES, levels // _POINTS_A_WAVE - 1):
        left = data.y - _fitted([*powers, *waves], data.y)
        # Slow drift is the trend's or the noise's, and would hide a season.
        slow = [np.cos(np.pi * turns * (places + 0.5)) for turns in range(int(2 * _FEWEST_CYCLES) + 1)]
        cycles = CurveFeatures(places, left - _fitted(slow, left)).wave[0]
        near = cycles + np.linspace(-0.1, 0.1, 11)
        cycles = min(near, key=lambda one: np.var(left - _fitted([*powers, *_wave(one, places)], left)))
        waves += _wave(cycles, places)
    scores, even = {}, even_scatter(data)
    for count in range(len(waves) // 2 + 1):
        for terms, trend in enumerate(TRENDS, 1):
            fitted = _fitted([*powers[:terms], *waves[: 2 * count]], data.y)
            if (fitted != data.y).any():
                misfit = weigh_noises(data, fitted, like=even).deviance
                scores[(trend, *["sine"] * count)] = misfit + (terms + 3 * count) * log(data.n)
    plain = min((score for parts, score in scores.items() if len(parts) == 1), default=-np.inf)
    better = [parts for parts in sorted(scores, key=scores.__getitem__) if scores[parts] < plain]
    # A constant and one wave is the named curve `sine`.
    return [list(parts) for parts in better[:_SUMS_TRIED] if parts != ("constant", "sine")]


def _wave(cycles: float, places: Array) -> list[Array]:
    return [np.sin(2 * np.pi * cycles * places), np.cos(2 * np.pi * cycles * places)]


def _fitted(terms: list[Array], y: Array) -> Array:
    design = np.array(terms).T
    return np.asarray(design @ np.linalg.lstsq(design, y)[0])
