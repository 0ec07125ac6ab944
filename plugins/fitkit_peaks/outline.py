"""Whether data look like peaks at all, which is far quicker to tell than which peaks they are."""

import numpy as np

from fitkit.plugin import Data

_BINS, _FEWEST_POINTS = 200, 30
_STANDS_OUT = 6.0
"""In standard deviations of the noise. The highest of 200 noisy points reaches about 3."""
_LOPSIDED = 0.5
"""The skewness about a line: peaks lie on one side of their baseline, and waves and drift on both."""


def shows_peaks(data: Data) -> bool:
    """Whether y, less its trend, leaves a level to one side, by far more than the noise, and comes back."""
    if len(np.unique(data.x[0])) < _FEWEST_POINTS:
        return False
    order = data.x[0].argsort()
    starts = np.unique(np.linspace(0, data.n, _BINS, endpoint=False).astype(np.int64))
    x, y = (
        np.add.reduceat(row[order], starts) / np.diff(starts, append=data.n) for row in (data.x[0], data.y)
    )
    y = y - np.polynomial.Polynomial.fit(x, y, 1)(x)
    skewness = np.mean((y / (y.std() or 1.0)) ** 3)
    y = y * np.sign(skewness)
    noise = np.median(np.abs(np.diff(y, 2))) / (0.6745 * np.sqrt(6))
    flanks = np.maximum(np.minimum.accumulate(y), np.minimum.accumulate(y[::-1])[::-1])
    rise = (y - flanks).max()
    # Broad bands that fill the range are not lopsided, but stand far out of a spectrum's noise.
    return bool(rise > _STANDS_OUT * noise * (1 if abs(skewness) > _LOPSIDED else _STANDS_OUT))
