"""Which sums of a trend and waves the data call for, judged by linear regression alone."""

from math import log

import numpy as np

from fitkit.plugin import Array, Data, weigh_noises
from fitkit_curves.features import CurveFeatures

TRENDS = ("constant", "linear", "quadratic", "cubic")
_MOST_WAVES, _FEWEST_CYCLES, _POINTS_A_WAVE = 3, 2, 12
_SUMS_TRIED, _FALSE_WAVES = 2, 0.003


def seasonal_sums(data: Data) -> list[list[str]]:
    """The parts of the few sums that promise most, if they beat every trend without a wave."""
    x, levels = data.x[0], len(np.unique(data.x[0]))
    if levels < 2 * _POINTS_A_WAVE:
        return []
    places = (x - x.min()) / np.ptp(x) - 0.5
    powers = [places**power for power in range(len(TRENDS))]
    trend = _fitted(powers, data.y, np.ones(data.n))
    if np.allclose(trend, data.y, 0, 1e-9 * np.ptp(data.y)):
        return []
    noise = weigh_noises(data, trend)  # a wave must not owe its gain to the noisiest points
    weights = np.ones(data.n) if noise.variances is None else noise.variances**-0.5
    weights = weights if data.root_weights is None else weights * data.root_weights

    def left_by(terms: list[Array]) -> Array:
        return (data.y - _fitted(terms, data.y, weights)) * weights

    # Slow drift is the trend's or the noise's, and would hide a season.
    slow = [np.cos(np.pi * turns * (places + 0.5)) for turns in range(1, 2 * _FEWEST_CYCLES + 1)]
    waves: list[Array] = []
    finest = CurveFeatures(places, data.y).least_half_period
    penalty = max(3 * log(data.n), 2 * log(0.5 / finest / _FALSE_WAVES))  # Scargle's false-alarm level
    while len(waves) < 2 * min(_MOST_WAVES, levels // _POINTS_A_WAVE - 1):
        cycles = CurveFeatures(places, left_by([*powers, *slow, *waves]) * weights).wave_down_to(finest)[0]
        near = (_wave(one, places) for one in cycles + np.linspace(-0.1, 0.1, 11))
        waves += min(near, key=lambda wave: np.linalg.norm(left_by([*powers, *waves, *wave])))
    scores = {}
    for count in range(len(waves) // 2 + 1):
        for terms, name in enumerate(TRENDS, 1):
            fitted = _fitted([*powers[:terms], *waves[: 2 * count]], data.y, weights)
            deviance = weigh_noises(data, fitted, like=noise).deviance
            scores[(name, *["sine"] * count)] = deviance + terms * log(data.n) + count * penalty
    plain = min(scores[(name,)] for name in TRENDS)
    better = [parts for parts in sorted(scores, key=scores.__getitem__) if scores[parts] < plain]
    # A wave that does not outweigh its penalty here would be found again in the fit, at a lower one.
    return [list(parts) for parts in better if len(parts) <= len(better[0])][:_SUMS_TRIED]


def _wave(cycles: float, places: Array) -> list[Array]:
    return [np.sin(2 * np.pi * cycles * places), np.cos(2 * np.pi * cycles * places)]


def _fitted(terms: list[Array], y: Array, weights: Array) -> Array:
    design = np.array(terms).T
    return np.asarray(design @ np.linalg.lstsq(design * weights[:, None], y * weights)[0])
