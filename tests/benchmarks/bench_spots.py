"""Many tiny images with the default solver, beside a loop over curve_fit that has a good start."""

import numpy as np
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.harness import Job

SPOTS, LOOPED = 20_000, 1_000
FORMULA = "a*exp(-((u - u0)^2 + (v - v0)^2)/(2*s^2)) + c"
START = {"a": 200, "u0": 3, "v0": 3, "s": 1.2, "c": 10}


def spot(grids, a, u0, v0, s, c):
    return a * np.exp(-((grids[0] - u0) ** 2 + (grids[1] - v0) ** 2) / (2 * s**2)) + c


def jobs():
    rng = np.random.default_rng(0)
    v, u = np.mgrid[:7.0, :7.0]
    truths = rng.uniform([100, 2.3, 2.3, 1, 5], [400, 3.7, 3.7, 1.5, 15], (SPOTS, 5))
    means, flat = spot((u, v), *truths.T[:, :, None, None]), np.array([u.ravel(), v.ravel()])

    def job(name, stack, target, **options):
        def miss(centres):
            return float(np.mean((centres[:LOOPED] - truths[:LOOPED, 1]) ** 2))

        def ours():
            return miss(fitkit.fit_many(FORMULA, {"u": u, "v": v}, stack, threads=1, **options).params["u0"])

        def loop():
            start = list(START.values())
            return miss(np.array([curve_fit(spot, flat, one.ravel(), start)[0][1] for one in stack[:LOOPED]]))

        return Job(f"20,000 spots of 7 x 7, {name}", ours, {"curve_fit": loop}, target, LOOPED / SPOTS)

    yield job("same start", means + rng.normal(0, 5, means.shape), 40, params=START)
    yield job("Poisson noise, no start", rng.poisson(means).astype(float), 10, noise="poisson")
