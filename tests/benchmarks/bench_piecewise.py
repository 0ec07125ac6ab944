"""Broken lines beside pwlf, and beside a sort of the points."""

import numpy as np
import pwlf

import fitkit
from tests.benchmarks.harness import Job


def broken_line(n, segments):
    rng = np.random.default_rng(n)
    x = rng.uniform(0, 10, n)
    knots = np.linspace(0, 10, segments + 1) + np.r_[0, rng.uniform(-3, 3, segments - 1) / segments, 0]
    return x, np.interp(x, knots, rng.normal(0, 1, segments + 1)) + rng.normal(0, 0.1, n)


def against_pwlf(n, segments, method, target):
    x, y = broken_line(n, segments)

    def peer():
        model = pwlf.PiecewiseLinFit(x, y, seed=0)
        getattr(model, method)(segments)
        return float(np.sum((y - model.predict(x)) ** 2))

    def ours():
        return fitkit.fit("piecewise", x, y, segments=segments).rss

    return Job(f"{n:,} points, {segments} segments, against {method}", ours, {f"pwlf {method}": peer}, target)


def jobs():
    yield against_pwlf(2000, 8, "fit", 1000)
    yield against_pwlf(2000, 8, "fitfast", 20)
    yield against_pwlf(200, 3, "fit", 50)

    x, y = broken_line(1_000_000, 8)

    def ours():
        assert fitkit.fit("piecewise", x, y, segments=8).status == "converged"

    def sort():
        np.argsort(x)

    yield Job("1,000,000 points, 8 segments", ours, {"numpy.argsort of x": sort}, target=0.1)
