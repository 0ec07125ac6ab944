"""The spline beside SciPy's, which chooses its smoothing by GCV. The error is from the true curve."""

import numpy as np
from scipy.interpolate import make_smoothing_spline

import fitkit
from tests.benchmarks.harness import Job
from tests.benchmarks.study_spline import GU_WAHBA

CURVES = {"two bumps": GU_WAHBA["f2"], "20 waves": lambda x: 3 * np.sin(40 * np.pi * x)}


def job(name, count):
    random = np.random.default_rng(0)
    x = np.arange(count) + random.uniform(-0.3, 0.3, count)  # SciPy's search suits steps of about 1
    truth = CURVES[name](x / count)
    y = random.normal(truth, 1.0)

    def error(curve):
        return float(np.mean((curve(x) - truth) ** 2))

    return Job(
        f"spline, {name}, {count:,} points (error from the truth)",
        lambda: error(fitkit.fit("spline", x, y).predict),
        {"make_smoothing_spline": lambda: error(make_smoothing_spline(x, y))},
    )


def jobs():
    yield from (job(name, 500) for name in CURVES)
    yield job("two bumps", 100_000)
