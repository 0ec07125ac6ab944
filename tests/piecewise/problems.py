"""Seeded broken-line problems, shared by the tests and the studies."""

import numpy as np

KINDS = ("noisy", "tied", "clustered", "outliers")


def draw(rng, n, segments, kind):
    """A broken line of about `segments` segments, with noise from slight to overwhelming."""
    x = rng.uniform(0, 10, n)
    if kind == "tied":
        levels = max(3 * segments, n // int(rng.integers(2, 12)))
        x = rng.permutation(np.arange(n) % levels) * 10 / levels
    elif kind == "clustered":
        centres = rng.uniform(0, 10, int(rng.integers(3, 12)))
        x = rng.choice(centres, n) + rng.normal(0, 10 ** rng.uniform(-2.5, -0.5), n)
    true_segments = max(1, segments + int(rng.integers(-2, 3)))
    knots = np.r_[0, np.sort(rng.uniform(0, 10, true_segments - 1)), 10]
    noise = 10 ** rng.uniform(-2, 0.3)
    y = np.interp(x, knots, rng.normal(0, 1, len(knots))) + rng.normal(0, noise, n)
    if kind == "outliers":
        wild = rng.choice(n, max(1, n // 40), replace=False)
        y[wild] += rng.normal(0, 12 * noise, len(wild))
    return x, y


def small_problem(seed):
    """Up to 40 points and 4 segments: x, y, weights (or None) and the segment count."""
    rng = np.random.default_rng([1, seed])
    segments = int(rng.integers(2, 5))
    x, y = draw(rng, int(rng.integers(2 * segments, 41)), segments, KINDS[seed % 4])
    return x, y, rng.uniform(0.1, 5, len(x)) if seed % 3 == 0 else None, segments


def large_problem(seed):
    """Up to 5,000 points and 10 segments: x, y and the segment count."""
    rng = np.random.default_rng([2, seed])
    segments = int(rng.integers(2, 11))
    n = int(np.exp(rng.uniform(np.log(60), np.log(5001))))
    return *draw(rng, n, segments, KINDS[seed % 4]), segments


def straight_series(rng, n, correlation=0.0):
    """A line with unit noise whose neighbours have this correlation."""
    noise = rng.normal(size=n)
    for index in range(1, n):
        noise[index] = correlation * noise[index - 1] + np.sqrt(1 - correlation**2) * noise[index]
    x = np.linspace(0, 1, n)
    return x, 2 * x + noise


def clear_kinks(rng, segments, points_each, known=False):
    """A line with unit noise whose changes of slope are 10 standard errors each, up or down.

    Errors that take the breakpoints as `known` are smaller, and so are the kinks.
    """
    x, breaks = np.linspace(0, segments, segments * points_each), np.arange(1, segments)
    hinges = np.maximum(x[:, None] - breaks, 0)
    jacobian = np.column_stack([hinges, np.ones(len(x)), x, *([] if known else [hinges > 0])])
    errors = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))[: segments - 1]
    return x, hinges @ (10 * errors * rng.choice([-1, 1], segments - 1)) + rng.normal(size=len(x))


def long_series(segments, points_each, degree, seed=0):
    """x, a zigzag (degree 1) or staircase (degree 0) that is clear under unit noise, and its breaks."""
    rng = np.random.default_rng(seed)
    x = np.arange(float(segments * points_each))
    breaks = (np.arange(1, segments) + rng.uniform(-0.25, 0.25, segments - 1)) * points_each
    heights = np.cumsum((-1) ** np.arange(segments + 1) * rng.uniform(5, 9, segments + 1))
    line = np.interp(x, [0, *breaks, x[-1]], heights) if degree else heights[breaks.searchsorted(x)]
    return x, line, breaks
