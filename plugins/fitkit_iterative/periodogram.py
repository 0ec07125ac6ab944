"""The classical periodogram of points at any spacing, by an FFT of their sums in narrow bins.

Frequencies are angular. Other plugins import this module, so it must not import numba.
"""

import numpy as np

from fitkit.plugin import Array

MOST_FREQUENCIES = 1 << 15
"""Independent ones in a scan that takes milliseconds."""
_MOST_CELLS = 1 << 21
_PEAKS = 12


def highest_peaks(x: Array, signal: Array, lowest: float, highest: float) -> tuple[Array, Array]:
    """The frequencies of the highest peaks in a range, in ascending order, and their powers."""
    first = x.min()
    span = float(x.max() - first)
    if not (span and highest > 0):
        return np.empty(0), np.empty(0)
    is_large = len(x) > 20_000
    is_long = is_large or highest * span > np.pi * MOST_FREQUENCIES / 8
    cell = max(np.pi / highest / (1 if is_large else 2 if is_long else 3), span / _MOST_CELLS)
    cells = np.rint((x - first) / cell).astype(np.int64)
    size = 1 << int((2 if is_long else 4) * (span / cell + 2)).bit_length()
    moduli = np.abs(np.fft.rfft(np.bincount(cells, signal), size))
    unit = 2 * np.pi / (size * cell)
    moduli = np.append(moduli, moduli[-2])[: int(highest / unit) + 3]
    peaks = np.flatnonzero((moduli[1:-1] > moduli[:-2]) & (moduli[1:-1] >= moduli[2:])) + 1
    peaks = peaks[peaks >= lowest / unit - 1]
    if len(peaks) > _PEAKS:
        peaks = np.sort(peaks[np.argpartition(-moduli[peaks], _PEAKS)[:_PEAKS]])
    before, top, after = moduli[peaks - 1], moduli[peaks], moduli[peaks + 1]
    found = (peaks + 0.5 * (before - after) / (before - 2 * top + after)) * unit  # a parabola's vertex
    return np.minimum(found, highest - unit / 8), top**2


def strongest_sine(x: Array, signal: Array, lowest: float, highest: float) -> tuple[float, float] | None:
    """The w and p of sin(w*x + p) at the highest peak in a range, if there is a peak."""
    frequencies, powers = highest_peaks(x, signal, lowest, highest)
    if not len(frequencies):
        return None
    frequency = float(frequencies[powers.argmax()])
    return frequency, float(np.angle(1j * (signal @ np.exp(-1j * frequency * x))))
