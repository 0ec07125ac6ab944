"""peaks, with no start, beside lmfit started near the truth."""

from functools import partial, reduce
from operator import add

import numpy as np
from lmfit.models import LinearModel, VoigtModel
from scipy.special import voigt_profile

import fitkit
from tests.benchmarks.harness import Job
from tests.peaks.spectra import spectrum, voigt_widths

COUNT, POINTS = 12, 3000


def ours(x, y):
    return fitkit.fit("peaks", x, y, count=COUNT, shape="voigt").rss


def starts_near(peaks):
    """Areas and widths within 10% of the truth, and centres within a tenth of a width."""
    rng, starts = np.random.default_rng(0), {"intercept": 20.0, "slope": 0.0}
    for index, (height, centre, fwhm, fraction) in enumerate(peaks):
        sigma, gamma = voigt_widths(fwhm, fraction)
        truth = {"amplitude": height / voigt_profile(0, sigma, gamma), "sigma": sigma, "gamma": gamma}
        starts |= {f"p{index}_{name}": value * rng.uniform(0.9, 1.1) for name, value in truth.items()}
        starts[f"p{index}_center"] = centre + fwhm * rng.uniform(-0.1, 0.1)
    return starts


def with_lmfit(x, y, starts):
    model = reduce(add, [VoigtModel(prefix=f"p{index}_") for index in range(COUNT)], LinearModel())
    params = model.make_params()
    for name, value in starts.items():
        params[name].set(value=value, vary=True, expr="", min=0 if name.endswith("gamma") else None)
    return model.fit(y, params, x=x).chisqr


def jobs():
    for seed, (label, heights) in enumerate(
        {"mixed": (10, 100), "weak": (10, 20), "strong": (100, 3000)}.items()
    ):
        x, y, peaks = spectrum(seed, COUNT, "voigt", POINTS, heights=heights)
        peers = {"lmfit": partial(with_lmfit, x, y, starts_near(peaks))}
        yield Job(f"{COUNT} {label} Voigt peaks on {POINTS:,} points", partial(ours, x, y), peers, target=5)
