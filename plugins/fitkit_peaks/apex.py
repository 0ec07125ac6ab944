"""The top and the width of a tailing peak, which have no closed form."""

from math import exp, log, pi, sqrt
from typing import NamedTuple

_SIGMAS_IN_FWHM = sqrt(log(256))


class Apex(NamedTuple):
    height: float
    position: float
    fwhm: float


def apex_of_tailing(height: float, centre: float, fwhm: float, tail: float) -> Apex:
    """From the parameters, of which the first three are those of the Gaussian before it is drawn out."""
    from scipy.optimize import brentq  # slow to load
    from scipy.special import log_ndtr

    def log_profile(u: float) -> float:
        """Relative to the Gaussian's height, at u of its standard deviations from its centre."""
        return log(sqrt(2 * pi) / tail) + (0.5 / tail - u) / tail + float(log_ndtr(u - 1 / tail))

    # The profile relaxes towards the Gaussian, so it turns where the two cross.
    top = brentq(lambda u: log_profile(u) + u**2 / 2, -1, 1 + tail)
    half = log_profile(top) - log(2)
    left, right = (brentq(lambda u: log_profile(u) - half, top, end) for end in (-3, top + 3 + 2 * tail))
    sigma = fwhm / _SIGMAS_IN_FWHM
    return Apex(height * exp(log_profile(top)), centre + top * sigma, (right - left) * sigma)
