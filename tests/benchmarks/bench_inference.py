"""Profile intervals beside lmfit's, and the bootstrap beside a loop over curve_fit."""

import lmfit
import numpy as np
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.harness import Job

X = np.linspace(0, 10, 100)
STARTS = {"a": 4.0, "k": 0.4, "c": 0.5}
RESAMPLES = 1000


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


Y = decay(X, 5, 0.5, 1) + 0.2 * np.random.default_rng(0).normal(size=len(X))


def jobs():
    model = fitkit.model("a*exp(-k*x) + c", params=STARTS)

    # A fit keeps its intervals, so each call makes its fit again, on both sides.
    def fit():
        return fitkit.fit(model, X, Y, solver="levenberg_marquardt")

    def profile():
        fit().interval(method="profile")

    def lmfit_profile():
        minimizer = lmfit.Minimizer(lambda p: decay(X, **p.valuesdict()) - Y, lmfit.create_params(**STARTS))
        lmfit.conf_interval(minimizer, minimizer.leastsq(), sigmas=[0.95])

    def bootstrap():
        fit().interval(method="bootstrap", resamples=RESAMPLES)

    def curve_fit_loop():
        best = curve_fit(decay, X, Y, list(STARTS.values()))[0]
        fitted, rng = decay(X, *best), np.random.default_rng(0)
        residuals = Y - fitted
        refits = [
            curve_fit(decay, X, fitted + rng.choice(residuals, len(X)), best)[0] for _ in range(RESAMPLES)
        ]
        np.percentile(refits, [2.5, 97.5], axis=0)

    yield Job("95% profile intervals, 3 parameters", profile, {"lmfit": lmfit_profile}, target=20)
    yield Job("1,000 bootstrap refits of 100 points", bootstrap, {"curve_fit": curve_fit_loop}, target=20)
