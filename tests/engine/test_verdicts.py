"""Points at which derivatives mislead: terms that have vanished, cusps and jumps."""

import numpy as np
import pytest

import fitkit

X = np.linspace(0, 5, 21)
LOCAL = "levenberg_marquardt"


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
@pytest.mark.parametrize("solver", ["auto", LOCAL, "gauss_newton"])
def test_the_rate_of_a_term_that_is_only_rounding_has_no_error(solver):
    flat = np.full(len(X), 0.7)
    fits = fitkit.fit_many("a*exp(-k*x) + c", X, [flat] * 11 + [np.exp(-X)], solver=solver)
    for fit in (fitkit.fit("a*exp(-k*x) + c", X, flat, solver=solver), fits[0], fits[5]):
        assert np.isnan(fit.stderr["k"])
        assert "cannot determine" in fit.warnings[0]
    assert fits.troubled == list(range(11))


@pytest.mark.parametrize(
    "model",
    [
        "one_compartment_absorption",
        {"name": "ode", "equations": {"G": "-ka*G", "y": "ka*G - ke*y"}, "initial": {"G": "c0", "y": 0}},
    ],
)
def test_a_minimum_at_which_two_rates_meet_has_converged(model):
    t = np.linspace(0.2, 8, 15)
    y = 5 * t * np.exp(-t) + np.random.default_rng(0).normal(0, 0.05, 15)
    fit, limit = fitkit.fit(model, t, y), fitkit.fit("c0*k*x*exp(-k*x)", t, y)
    assert (fit.status, fit.rss) == ("converged", pytest.approx(limit.rss, rel=1e-6))
    low, high = fit.interval()["ka"]
    assert 0.5 < low < limit.params["k"] < high < 2


def test_a_parameter_that_is_exactly_zero_is_still_determined():
    fit = fitkit.fit("a*sin(w*x + p) + c", X, 3 * np.sin(2 * X))
    assert not fit.warnings
    assert max(fit.stderr.values()) < 1e-14


def test_a_start_with_its_threshold_on_a_point_moves_on():
    y = 2 * np.maximum(X - 2.1, 0) ** 0.6 + 1
    fit = fitkit.fit("a*max(x - m, 0)^b + c", X, y, LOCAL, params={"a": 1, "m": 2, "b": 0.5, "c": 0})
    assert fit.params == pytest.approx({"a": 2, "m": 2.1, "b": 0.6, "c": 1})


@pytest.mark.parametrize("formula", ["a*sqrt(max(x - m, 0)) + c", "where(x > m, a*sqrt(x - m), 0) + c"])
def test_a_minimum_at_a_cusp_has_converged(formula):
    y = np.sqrt(np.maximum(X - 2.2, 0)) + 0.6 + np.random.default_rng(3).normal(0, 0.2, len(X))
    fit = fitkit.fit(formula, X, y)
    designs = [np.column_stack([np.sqrt(np.maximum(X - m, 0)), X**0]) for m in np.arange(100, 300) / 100]
    assert (fit.status, fit.params["m"]) == ("converged", pytest.approx(2))
    assert fit.rss == pytest.approx(min(np.linalg.lstsq(design, y)[1][0] for design in designs), rel=1e-8)


def test_naming_the_predictor_twice_draws_a_warning():
    with pytest.warns(fitkit.FitWarning, match="both x and t"):
        fitkit.fit("a*exp(-x/t)", {"t": X + 1}, np.exp(-X))


def test_an_equation_keeps_the_constant_e_beside_a_parameter_e():
    assert fitkit.fit("a*e^x + e", X, 2 * np.exp(X) + 3).equation == "y = 2*e^x + 3"


def test_an_exact_fit_with_no_finite_slope_is_reported():
    with pytest.warns(fitkit.FitWarning, match="no finite slope"):
        fitkit.fit("sqrt(x - m)", X, np.sqrt(X), LOCAL, params={"m": 0})
