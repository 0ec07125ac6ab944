"""Seeded spectra, drawn without fitkit."""

import numpy as np
from scipy.optimize import brentq
from scipy.signal import lfilter
from scipy.special import voigt_profile

SHAPES = ("gaussian", "lorentzian", "pseudo_voigt", "voigt")


def voigt_widths(fwhm, fraction):
    """sigma and gamma."""
    gamma = fraction / 2
    sigma = brentq(
        lambda s: voigt_profile(0.5, s, gamma) / voigt_profile(0, s, gamma) - 0.5, 1e-9, 1, xtol=1e-15
    )
    return sigma * fwhm, gamma * fwhm


def peak(shape, x, height, centre, fwhm, fraction=0.5):
    if shape == "voigt":
        widths = voigt_widths(fwhm, fraction)
        return height * voigt_profile(x - centre, *widths) / voigt_profile(0, *widths)
    share, squares = {"gaussian": 0, "lorentzian": 1}.get(shape, fraction), 4 * ((x - centre) / fwhm) ** 2
    return height * (share / (1 + squares) + (1 - share) * 0.5**squares)


def spectrum(seed, count, shape="gaussian", n=None, noise="even", heights=(10, 100)):
    """x, y and the peaks' rows. The noise is 1, and neighbours are 1 to 5 of the wider one's widths apart."""
    rng = np.random.default_rng(seed)
    widths = rng.uniform(0.6, 1.4, count)
    gaps = np.maximum(widths, np.roll(widths, 1)) * 5 ** rng.random(count)
    centres = 3 + np.cumsum(gaps)
    span = (centres[-1] if count else 20) + 5
    x = np.linspace(0, span, n or int(span * rng.uniform(15, 30)))
    sizes = np.exp(rng.uniform(*np.log(heights), count))
    peaks = np.column_stack([sizes, centres, widths, rng.uniform(0.2, 0.8, count)])
    curve = 20 + rng.uniform(-10, 10) * x / span + sum(peak(shape, x, *row) for row in peaks)
    errors = rng.standard_normal(len(x))
    if noise == "correlated":
        errors = lfilter([0.8], [1, -0.6], errors)
    elif noise == "growing":
        errors *= np.sqrt(curve / 30) if count else 0.3 + 2 * x / span
    return x, curve + errors, peaks
