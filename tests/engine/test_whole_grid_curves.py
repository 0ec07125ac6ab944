"""Curves whose height at one x depends on the other x, or on something that changes after the fit."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp

import fitkit
from fitkit.plugin import Curve, LinearCurve, Model

X = np.linspace(0, 10, 41)
NOISE = np.random.default_rng(0).normal(0, 0.02, 41)
Y = 3 * np.exp(-0.5 * X) + NOISE
START = {"params": {"a": 2, "k": 1}, "solver": "levenberg_marquardt"}
KERNEL = np.exp(-((X - 2) ** 2))


def by_odeint(t, a, k):
    return odeint(lambda u, _: -k * u, a, t)


def by_solve_ivp(t, a, k):
    return solve_ivp(lambda _, u: -k * u, (t[0], t[-1]), [a], t_eval=t, rtol=1e-9, atol=1e-12).y[0]


def from_first(t, a, k):
    return a * np.exp(-k * (t - t[0]))


def convolved(t, a, k):
    return np.convolve(KERNEL, a * np.exp(-k * t))[: len(t)]


def stacked(t, a, k):
    half = t[: len(t) // 2]
    return np.concatenate([a * np.exp(-k * half), a - a * np.exp(-k * half)])


def drawn(fit):
    figure = fit.plot()
    plt.close(figure)
    assert [band for band in figure.axes[0].collections if band.get_gid() == "confidence"]
    return next(line for line in figure.axes[0].lines if line.get_gid() == "curve").get_data()


@pytest.mark.parametrize("function", [by_odeint, by_solve_ivp, from_first])
def test_an_integrator_answers_as_its_closed_form_does(function):
    fit, exact = fitkit.fit(function, X, Y, **START), fitkit.fit("a*exp(-k*x)", X, Y)
    new = np.array([7.1, 5.0, 0.3, 12.0, 5.0])
    assert fit.predict(5.0) == pytest.approx(exact.predict(5.0), rel=1e-4)
    assert fit.predict(new) == pytest.approx(exact.predict(new), rel=1e-3)
    assert np.array(fit.band(new)) == pytest.approx(np.array(exact.band(new)), rel=1e-2)
    with pytest.raises(fitkit.FitError, match="only at the data's own x"):
        fit.predict(-1.0)


def test_a_curve_that_counts_from_the_first_x_is_inverted_and_cross_validated():
    fit, exact = fitkit.fit(from_first, X, Y), fitkit.fit("a*exp(-k*x)", X, Y)
    assert fit.invert(1.0)[0][:3] == pytest.approx(exact.invert(1.0)[0][:3], rel=1e-4)
    first, second = fitkit.rank([fit, exact], "cv")
    assert first.score == pytest.approx(second.score, rel=1e-6)


def test_a_convolution_is_known_on_its_own_grid_alone():
    y = convolved(X, 3, 0.5) + NOISE
    fit = fitkit.fit(convolved, X, y)
    truth = convolved(X, *fit.params.values())
    assert fit.predict(X[[9, 3]]) == pytest.approx(truth[[9, 3]])
    assert np.array(drawn(fit)) == pytest.approx(np.array([X, truth]))
    assert fitkit.rank([fitkit.fit("polynomial", X, y, degree=6), fit], "cv")[0].fit is fit
    for refused in (lambda: fit.predict(1.1), lambda: fit.predict(50.0), lambda: fit.band(X + 0.1)):
        with pytest.raises(fitkit.FitError, match="only at the data's own x"):
            refused()


def test_the_plot_of_a_real_lifetime_is_the_fitted_curve(shared_data):
    t, counts, irf = np.loadtxt(shared_data("field") / "lifetime.csv", delimiter=",", skiprows=1).T

    def decays(t, a1, tau1, a2, tau2, dark):
        return np.convolve(irf, a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2))[: len(t)] + dark

    start = {"a1": 1000, "tau1": 1, "a2": 1000, "tau2": 5, "dark": 5}
    fit = fitkit.fit(decays, t, counts, "levenberg_marquardt", params=start, noise="poisson")
    assert np.array(drawn(fit)) == pytest.approx(np.array([t, decays(t, **fit.params)]))


def test_stacked_responses_are_drawn_apart_and_have_no_single_height():
    x = np.tile(X, 2)
    fit = fitkit.fit(stacked, x, stacked(x, 3, 0.5) + np.r_[NOISE, NOISE[::-1]])
    heights = drawn(fit)[1]
    assert np.delete(heights, 41) == pytest.approx(fit.predict(x))
    assert np.isnan(heights[41])
    with pytest.raises(fitkit.FitError, match="several heights"):
        fit.predict(5.0)


class Accumulating(Curve):
    names = ("a", "k")

    def predict(self, x, values):
        return values[0] * np.cumsum(np.exp(-values[1] * x[0])) / 1000


class Centred(LinearCurve):
    names = ("level", "slope")

    def design(self, x):
        return np.array([np.ones(x.shape[1]), x[0] - x[0].mean()])


@pytest.mark.parametrize("kind", [Accumulating, Centred])
def test_a_curve_of_many_points_is_never_cut_into_blocks(kind):
    class Own(Model):
        name = "own"

        def curve(self, data):
            return kind()

    x, truth = np.linspace(0, 10, 45_000), np.array([3, 0.5])
    y = kind().predict(x[None], truth) + np.random.default_rng(1).normal(0, 0.1, len(x))
    fit = fitkit.fit(Own, x, y, "levenberg_marquardt")
    values = np.array(list(fit.params.values()))
    assert values == pytest.approx(truth, rel=2e-3)
    steps = [kind().predict(x[None], values + step) - fit.predict(x) for step in 1e-6 * np.eye(2)]
    slopes = np.transpose(steps) / 1e-6
    low, high = fit.band(x)
    assert (high - low) / 2 == pytest.approx(
        1.96 * np.sqrt(((slopes @ fit.covariance) * slopes).sum(axis=1)), rel=0.02
    )
    for name, (low, high) in fit.interval().items():
        assert (high - low) / 2 == pytest.approx(1.96 * fit.stderr[name], rel=0.02)


@pytest.mark.parametrize("function", [from_first, lambda t, a, k: a * np.exp(-k * np.ascontiguousarray(t))])
def test_a_function_whose_closure_has_changed_is_refused(function):
    gain = 1.0
    fit = fitkit.fit(lambda t, a, k: gain * function(t, a, k), X, Y)
    before, gain = fit.predict(5.0), 2.0
    asked = [fit.interval, fit.diagnose, fit.plot, lambda: fit.band(X), lambda: fit.predict(5.0)]
    for ask in [*asked, lambda: fitkit.rank([fit], "cv")]:
        with pytest.raises(fitkit.FitError, match="has changed since"):
            ask()
    assert fit.residuals == pytest.approx(Y - from_first(X, *fit.params.values()))
    gain = 1.0
    assert fit.predict(5.0) == before


def test_a_function_that_became_a_formula_keeps_what_it_read():
    fits = [fitkit.fit(lambda t, a: a * np.exp(-rate * t), X, Y) for rate in (0.5, 0.2)]  # noqa: B023
    ranking = fitkit.rank({"right": fits[0], "wrong": fits[1]}, "cv")
    assert [entry.label for entry in ranking] == ["right", "wrong"]
    assert ranking[1].score > 100 * ranking[0].score
