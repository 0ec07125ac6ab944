"""Python functions that are traced, as people write them for curve_fit, from the same start."""

import math

import numpy as np
from scipy import special, stats
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.harness import Job

TEMPLATE_X = np.linspace(-10, 10, 500)
TEMPLATE_Y = np.exp(-(TEMPLATE_X**2)) + 0.3 / (1 + (TEMPLATE_X - 1) ** 2)


def kink(x, x0, y0, k1, k2):
    return np.piecewise(x, [x < x0], [lambda u: y0 + k1 * (u - x0), lambda u: y0 + k2 * (u - x0)])


def delayed_rise(x, a, k, t0, c):
    y = np.zeros(len(x))
    y[x > t0] = a * (1 - np.exp(-k * (x[x > t0] - t0)))
    return y + c


def voigt(x, area, m, s, g):
    return area * special.voigt_profile(x - m, s, g)


def voigt_by_wofz(x, area, m, s, g):
    return area * special.wofz((x - m + 1j * g) / (s * math.sqrt(2))).real / (s * math.sqrt(2 * math.pi))


def template(x, a, shift, width):
    return a * np.interp((np.asarray(x) - shift) / width, TEMPLATE_X, TEMPLATE_Y)


def probit(x, top, m, s):
    return top * stats.norm.cdf(x, m, s)


def airy(x, a, k, m):
    u = k * (x - m)
    return a * (2 * special.j1(u) / u) ** 2


CASES = [
    (kink, (4.2, 1, 0.8, -0.5)),
    (delayed_rise, (3, 0.7, 2.4, 0.5)),
    (voigt, (5, 4.6, 0.5, 0.3)),
    (voigt_by_wofz, (5, 4.6, 0.5, 0.3)),
    (template, (2, 4.4, 1.2)),
    (probit, (2, 4.7, 1.1)),
    (airy, (3, 1.7, 4.9)),
]


def job(function, truth, count, **options):
    x = np.linspace(0, 10, count)
    y = function(x, *truth) + 0.03 * np.random.default_rng(count).normal(size=count)
    start = dict(zip(function.__code__.co_varnames[1:], 1.08 * np.array(truth)))

    def ours():
        fit = fitkit.fit(function, x, y, params=start, **options)
        assert min(fit.stderr.values()) > 0
        return fit.rss

    def peer():
        _, covariance, info, *_ = curve_fit(function, x, y, list(start.values()), full_output=True)
        np.sqrt(np.diag(covariance))
        return info["fvec"] @ info["fvec"]

    return Job(f"traced {function.__name__}, {count:,} points", ours, {"curve_fit": peer})


def jobs():
    for function, truth in CASES:
        for count in (200, 3000):
            yield job(function, truth, count)
