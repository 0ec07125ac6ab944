"""The slopes of the Voigt profile, in NumPy.

The profile is the real part of F(u) = w(u / (sigma sqrt 2)) / (sigma sqrt(2 pi)), where u = x + i gamma and w
is Faddeeva's function. Its slopes by x, sigma and gamma are the real parts of F', sigma F'' and i F'.
Far from the centre the recurrence for w' cancels, so the asymptotic series is used, which holds at sigma = 0:
F = i/(pi u) * sum of (2k - 1)!! (sigma/u)^2k.
"""

import math
from typing import Any

import numpy as np

FAR = 128.0
"""|u/sigma|^2 from which `WING_SERIES` gives full precision."""
WING_SERIES = tuple(float(math.prod(range(2 * k + 3, 0, -2))) for k in range(16, -1, -1))


def voigt_slope(which: int, x: Any, sigma: Any, gamma: Any) -> Any:
    """The slope by the first, second or third argument, as `which` is 0, 1 or 2."""
    from scipy.special import wofz

    u, sigma = np.broadcast_arrays(x + 1j * gamma, sigma)
    ratio = (sigma / u) ** 2
    tail = np.polyval(WING_SERIES, ratio)
    middle = 1 + ratio * tail
    is_near = np.abs(u) ** 2 < FAR * sigma**2
    wing = sigma * 1j / np.pi * (tail - middle) / u**3 if which == 1 else -1j / np.pi * middle / u**2
    slope = np.where(is_near | np.isinf(u), 0, wing)

    # The series lacks the Gaussian itself, which shows where gamma vanishes or has the wrong sign.
    has_core = is_near | (u.imag * sigma < 1e-9 * sigma**2)
    scale, is_near = math.sqrt(0.5) / sigma[has_core], is_near[has_core]
    z = u[has_core] * scale
    w = np.exp(-z * z) * np.where(z.imag < -1, 2, 1)
    w[is_near] = wofz(z[is_near])
    rise = 2j / math.sqrt(math.pi) * is_near - 2 * z * w
    core = -math.sqrt(2) * (w + z * rise) if which == 1 else rise
    slope[has_core] += core * scale**2 / math.sqrt(math.pi)
    return -slope.imag if which == 2 else slope.real
