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
