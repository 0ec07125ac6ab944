"""Formulas and functions under levenberg_marquardt from a start, one curve and many."""

import logging
from importlib.util import find_spec

import iminuit
import iminuit.cost
import lmfit
import numpy as np
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.harness import Job

FORMULA = "a*exp(-k*x) + c"
START = {"a": 2.0, "k": 1.0, "c": 0.1}
LOCAL = {"solver": "levenberg_marquardt"}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def opaque_decay(x, a, k, c):
    return a * np.exp(-k * np.ascontiguousarray(x)) + c


def sample(count, curves=1, rate=None):
    rng = np.random.default_rng(count)
    x = np.linspace(0, 5, count)
    a, k, c = rng.uniform([2, 0.6, 0.2], [4, 1.8, 0.8], (curves, 3)).T[:, :, None]
    return x, decay(x, a, rate or k, c) + 0.05 * rng.normal(size=(curves, count))


def ours(model, x, y, **options):
    def job():
        fit = fitkit.fit(model, x, y, **options)
        assert fit.stderr["k"] > 0
        return fit.rss

    return job


def by_curve_fit(x, y, **options):
    def job():
        _, covariance, info, *_ = curve_fit(decay, x, y, list(START.values()), full_output=True, **options)
        np.sqrt(np.diag(covariance))
        return None if "loss" in options else info["fvec"] @ info["fvec"]

    return job


def by_lmfit(x, y):
    model = lmfit.Model(decay)
    params = model.make_params(**START)
    return lambda: model.fit(y, params, x=x).chisqr


def by_iminuit(x, y):
    def job():
        minuit = iminuit.Minuit(iminuit.cost.LeastSquares(x, y, 0.05, decay), **START).migrad()
        return minuit.fval * 0.05**2

    return job


def by_nlsq(x, y):
    """JAX on the CPU, in doubles. Its compilation is left out, as ours is."""
    import jax.numpy as jnp
    import nlsq

    logging.disable()  # it would spend its time describing each step
    fitter = nlsq.CurveFit()

    def curve(x, a, k, c):
        return a * jnp.exp(-k * x) + c

    def job():
        values, _ = fitter.curve_fit(curve, x, y, p0=list(START.values()))
        return np.sum((decay(x, *values) - y) ** 2)

    return job


def one_curve():
    model = fitkit.model(FORMULA, params=START)
    for count, target in ((10, 2), (100, 3), (1000, 2), (1_000_000, 3)):
        x, (y,) = sample(count)
        peers = {"curve_fit": by_curve_fit(x, y), "iminuit": by_iminuit(x, y)}
        if find_spec("nlsq"):  # it needs Python 3.12
            peers["NLSQ"] = by_nlsq(x, y)
        yield Job(f"formula, {count:,} points, model reused", ours(model, x, y, **LOCAL), peers, target)
        if target == 3:
            yield Job("the same, with `auto`", ours(model, x, y), peers, target)
    x, (y,) = sample(100)
    scipy = {"curve_fit": by_curve_fit(x, y)}
    yield Job("formula, 100 points, model reused", ours(model, x, y, **LOCAL), {"lmfit": by_lmfit(x, y)}, 20)
    yield Job("formula as text, 100 points", ours(FORMULA, x, y, params=START, **LOCAL), scipy)
    yield Job("formula, 100 points, no start (the peer has one)", ours(FORMULA, x, y), scipy)
    sigma = 0.05 + 0.01 * x
    peers = {"curve_fit": by_curve_fit(x, y, sigma=sigma, absolute_sigma=True)}
    yield Job("formula, 100 points, sigma", ours(model, x, y, sigma=sigma, **LOCAL), peers)
    bounded = fitkit.model(
        FORMULA, params={name: {"start": start, "min": 0} for name, start in START.items()}
    )
    peers = {"curve_fit": by_curve_fit(x, y, bounds=(0, np.inf))}
    yield Job("formula, 100 points, bounds", ours(bounded, x, y, **LOCAL), peers)
    for count in (100, 100_000):
        x, (y,) = sample(count)
        scipy = {"curve_fit": by_curve_fit(x, y)}
        yield Job(f"NumPy function, {count:,} points", ours(decay, x, y, params=START, **LOCAL), scipy)
        job = ours(opaque_decay, x, y, params=START, **LOCAL)
        yield Job(f"function that cannot be traced, {count:,} points", job, scipy)
        peers = {"curve_fit, told the scale": by_curve_fit(x, y, method="trf", loss="huber", f_scale=0.067)}
        robust = fitkit.model(FORMULA, params=START, loss="huber")
        yield Job(f"formula, {count:,} points, Huber loss", ours(robust, x, y, **LOCAL), peers)
    few, (heights,) = sample(3000)
    peer = by_curve_fit(few, heights, method="trf", loss="huber", f_scale=0.067)
    for name, one in (("a start", robust), ("no start", fitkit.model(FORMULA, loss="huber"))):
        job = ours(one, few, heights)
        yield Job(f"formula, 3,000 points, Huber loss, {name}", job, {"curve_fit, told the scale": peer})
    fit = fitkit.fit(model, x, y)
    grid = np.linspace(0, 5, 1_000_000)
    values = list(fit.params.values())
    peers = {"the NumPy function": lambda: decay(grid, *values)[0] * 0}
    yield Job("prediction, 1,000,000 points", lambda: fit.predict(grid)[0] * 0, peers)


def many_curves():
    x, curves = sample(100, 10_000)

    def loop():
        return np.mean([by_curve_fit(x, y)() for y in curves[:1000]])

    def batch(**options):
        def job():
            fits = fitkit.fit_many(FORMULA, x, curves, threads=1, **options)
            assert np.isfinite(fits.stderr["k"]).all()
            return fits.rss[:1000].mean()

        return job

    peers = {"a loop over curve_fit": loop}
    yield Job("10,000 curves of 100 points, start given", batch(params=START, **LOCAL), peers, 25, 0.1)
    yield Job("the same, no start (the peer has one)", batch(), peers, 3, 0.1)

    x, groups = sample(30, 200, rate=1.2)

    def jointly_by_lmfit():
        params = lmfit.Parameters()
        params.add("k", 1.0)
        for index in range(len(groups)):
            params.add_many((f"a{index}", 2.0), (f"c{index}", 0.1))

        def residuals(params):
            values = np.array(list(params.valuesdict().values()))
            return (decay(x, values[1::2, None], values[0], values[2::2, None]) - groups).ravel()

        return lmfit.minimize(residuals, params).chisqr

    def jointly():
        fits = fitkit.fit_many(FORMULA, x, groups, shared=["k"], params=START, threads=1, **LOCAL)
        assert np.isfinite(fits.stderr["a"]).all()
        return fits.rss.sum()

    yield Job("200 groups of 30 points, one shared parameter", jointly, {"lmfit": jointly_by_lmfit}, 50)


def jobs():
    yield from one_curve()
    yield from many_curves()
