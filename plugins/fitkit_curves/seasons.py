"""Which sums of a trend and waves the data call for, judged by linear regression alone."""

from itertools import takewhile
from math import inf, log

import numpy as np
from numpy.linalg import norm

from fitkit.plugin import Array, Candidate, Data, Objective, choose_size
from fitkit_curves.features import CurveFeatures

TRENDS = ("constant", "linear", "quadratic", "cubic")
_MOST_WAVES, _FEWEST_CYCLES, _POINTS_A_WAVE = 3, 2, 12
_SUMS_TRIED, _FALSE_WAVES = 2, 0.003
_SAME_CYCLE, _BAND, _CLEAR_OF_BAND = 0.25, 4, 60.0
"""A wave whose frequency is within this share of another's must gain so many times the power of so many
frequencies on each side. The strongest few of a flat band gain up to half that."""
_OPEN = Objective(is_auto=True)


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
    # A wave must not owe its gain to the noisiest points.
    scatter = choose_size(data, _OPEN, [Candidate({}, trend, len(powers))]).scatter
    weights = Objective().weigh(scatter.weighted(data), np.ones(data.n))

    def left_by(terms: list[Array]) -> Array:
        return (data.y - _fitted(terms, data.y, weights)) * weights

    # Slow drift is the trend's or the noise's, and would hide a season.
    slow = [np.cos(np.pi * turns * (places + 0.5)) for turns in range(1, 2 * _FEWEST_CYCLES + 1)]
    waves: list[Array] = []
    frequencies: list[float] = []
    finest = CurveFeatures(places, data.y).least_half_period
    penalty = max(3 * log(data.n), 2 * log(0.5 / finest / _FALSE_WAVES))  # Scargle's false-alarm level
    while len(waves) < 2 * min(_MOST_WAVES, levels // _POINTS_A_WAVE - 1):
        cycles = CurveFeatures(places, left_by([*powers, *slow, *waves]) * weights).wave_down_to(finest)[0]
        near = (cycles + np.linspace(-0.1, 0.1, 11)).tolist()
        frequencies.append(min(near, key=lambda one: norm(left_by([*powers, *waves, *_wave(one, places)]))))
        waves += _wave(frequencies[-1], places)
    left = left_by([*powers, *waves])
    for count, cycles in enumerate(frequencies[1:], 1):
        # An irregular cycle spreads over a band, in which further waves would each gain much.
        gain = norm(left_by([*powers, *waves[: 2 * count], *waves[2 * count + 2 :]])) ** 2 - left @ left
        band = [_wave(cycles + side * step, places) for side in (-1, 1) for step in range(1, _BAND + 1)]
        background = np.mean(
            [(left @ (term * weights)) ** 2 / norm(term * weights) ** 2 for one in band for term in one]
        )
        is_sideband = min(abs(cycles / earlier - 1) for earlier in frequencies[:count]) < _SAME_CYCLE
        if is_sideband and gain < _CLEAR_OF_BAND * background:
            del waves[2 * count :]
            break
    candidates = [
        Candidate(
            {"parts": [name, *["sine"] * count]},
            _fitted([*powers[:terms], *waves[: 2 * count]], data.y, weights),
            terms + 3 * count,
            count * (penalty - 3 * log(data.n)),
        )
        for count in range(len(waves) // 2 + 1)
        for terms, name in enumerate(TRENDS, 1)
    ]
    scores = choose_size(data, _OPEN, candidates).details["scores"]
    ranked = [
        row["parts"] for row in sorted(scores, key=lambda row: inf if row["score"] is None else row["score"])
    ]
    # A wave that does not outweigh its penalty here would be found again in the fit, at a lower one.
    better = list(takewhile(lambda parts: len(parts) > 1, ranked))
    return [parts for parts in better if len(parts) <= len(better[0])][:_SUMS_TRIED]


def _wave(cycles: float, places: Array) -> list[Array]:
    return [np.sin(2 * np.pi * cycles * places), np.cos(2 * np.pi * cycles * places)]


def _fitted(terms: list[Array], y: Array, weights: Array) -> Array:
    design = np.array(terms).T
    return np.asarray(design @ np.linalg.lstsq(design * weights[:, None], y * weights)[0])
