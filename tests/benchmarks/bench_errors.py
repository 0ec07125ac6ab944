"""Errors in x. The error is chi-square, to six digits; both sides get the same start and give errors."""

import warnings

import numpy as np

import fitkit
from tests.benchmarks.harness import Job

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    from scipy import odr

CURVES = {
    "line": ("a + b*x", lambda p, x: p[0] + p[1] * x, {"a": 1.0, "b": 2.0}),
    "linear": ("linear", lambda p, x: p[0] + p[1] * x, {"intercept": 1.0, "x": 2.0}),
    "decay": (
        "a*exp(-k*x) + c",
        lambda p, x: p[0] * np.exp(-p[1] * x) + p[2],
        {"a": 5.0, "k": 0.7, "c": 1.0},
    ),
    "peak": (
        "a*exp(-((x - m)/w)^2)",
        lambda p, x: p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2)),
        {"a": 3.0, "m": 2.5, "w": 1.0},
    ),
}


def job(name, count):
    model, function, truth = CURVES[name]
    random, exact = np.random.default_rng(count), np.linspace(0, 6, count)
    sigma_x, sigma = random.uniform(0.02, 0.06, count), random.uniform(0.05, 0.15, count)
    x, y = random.normal(exact, sigma_x), random.normal(function(list(truth.values()), exact), sigma)
    start = {key: 1.2 * value for key, value in truth.items()}

    def ours():
        fit = fitkit.fit(model, x, y, sigma=sigma, sigma_x=sigma_x, params=start)
        assert min(fit.stderr.values()) > 0
        return float(f"{fit.rss:.6g}")

    def by_odrpack():
        found = odr.ODR(odr.RealData(x, y, sigma_x, sigma), odr.Model(function), list(start.values())).run()
        return float(f"{found.sum_square:.6g}")

    return Job(f"errors in x, {name}, {count:,} points", ours, {"ODRPACK": by_odrpack})


def jobs():
    for count in (100, 100_000):
        for name in CURVES:
            yield job(name, count)
