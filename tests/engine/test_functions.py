"""Functions, in the styles in which people write them for SciPy and lmfit."""

import functools
import math

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.optimize import curve_fit

import fitkit

X = np.linspace(0, 5, 40)
Y = 3 * np.exp(-1.2 * X) + 0.5 + np.random.default_rng(0).normal(0, 0.03, 40)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


@functools.wraps(decay)
def decorated(x, *values):
    return decay(x, *values)


def with_settings(x, a, kind="decay", k=1.0, flip=False, c=0, extra=None, *, gain=1.0):
    assert (kind, flip, extra, gain) == ("decay", False, None, 1.0)
    return decay(x, a, k, c)


def changes_x(x, a, k, c):
    x *= -k
    return a * np.exp(x) + c


class Holder:
    def starred(self, x, a, *rest):
        return decay(x, a, *rest)


@pytest.mark.parametrize(
    "function",
    [
        decorated,
        with_settings,
        changes_x,
        lambda x, *, a, k, c: decay(x, a, k, c),
        np.vectorize(lambda x, a, k, c: a * math.exp(-k * x) + c),
        functools.partial(lambda x, a, gain, k, c=0.0: gain * decay(x, a, k, c), gain=1),
        Holder().starred,
    ],
)
def test_each_style_gives_the_same_fit(function):
    fit = fitkit.fit(function, X, Y, params={"k": 1, "c": 0, "a": 2})
    expected, covariance = curve_fit(decay, X, Y)
    assert (list(fit.params), fit.status) == (["a", "k", "c"], "converged")
    assert list(fit.params.values()) == pytest.approx(expected, rel=1e-6)
    assert list(fit.stderr.values()) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)
    assert (fit.data.x[0] == X).all()


def test_an_integrator_may_return_a_column():
    def integrated(x, a, k, c):
        return odeint(lambda u, t: k * (c - u), a + c, x)

    fit = fitkit.fit(integrated, X, Y, solver="levenberg_marquardt")
    assert list(fit.params.values()) == pytest.approx(curve_fit(decay, X, Y)[0], rel=1e-4)


@pytest.mark.parametrize("prepare", [lambda x: x, np.ascontiguousarray])
def test_a_local_solver_starts_from_the_defaults(prepare):
    def wave(x, a=1.0, w=8.9):
        return a * np.sin(w * prepare(x))

    fit = fitkit.fit(wave, X, 2 * np.sin(9 * X), solver="levenberg_marquardt")
    assert fit.params == pytest.approx({"a": 2, "w": 9})


def test_a_function_that_needs_all_the_points_is_not_given_a_sample():
    x = np.linspace(0, 5, 60_000)
    background = np.sin(x)
    y = 3 * np.exp(-1.2 * x) + background
    fit = fitkit.fit(lambda x, a, k: a * np.exp(-k * x) + background, x, y, solver="levenberg_marquardt")
    assert fit.params == pytest.approx({"a": 3, "k": 1.2})


def test_a_function_of_one_number_is_told_what_to_do():
    with pytest.raises(fitkit.FitError, match="vectorize"):
        fitkit.fit(lambda x, a: a * math.exp(x), X, Y, solver="levenberg_marquardt")
