"""The local solvers on nonlinear problems, and the engine's judgement of them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit, least_squares, linprog, minimize

import fitkit
from fitkit.engine import fit_data, resolve_solver
from fitkit.plugin import Data, Solution, Solver

LOCAL = ["levenberg_marquardt", "gauss_newton", "gradient_descent", "curve_fit", "nelder_mead"]
DECAY = "a*exp(-k*x) + c"
START = {"a": 2, "k": 1, "c": 0.3}
X = np.linspace(0, 5, 30)


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def opaque_decay(x, a, k, c):
    return decay(np.ascontiguousarray(x), a, k, c)


def noisy(seed=0):
    return decay(X, 3, 1.2, 0.5) + 0.05 * np.random.default_rng(seed).normal(size=len(X))


@pytest.mark.parametrize("solver", LOCAL)
@pytest.mark.parametrize("model", [DECAY, opaque_decay])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1), (1e9, 1e-9), (1e-9, 1e9)])
def test_weighted_fits_match_scipy_in_any_units(solver, model, x_unit, y_unit):
    sigma = 0.05 + 0.01 * X
    values, covariance = curve_fit(decay, X, noisy(), [2, 1, 0.3], sigma, True, xtol=1e-14, ftol=1e-14)
    units = np.array([y_unit, 1 / x_unit, y_unit])
    params = dict(zip("akc", units * [2, 1, 0.3]))
    fit = fitkit.fit(model, X * x_unit, noisy() * y_unit, solver=solver, sigma=sigma * y_unit, params=params)
    assert (fit.status, fit.warnings) == ("converged", ())
    assert list(fit.params.values()) / units == pytest.approx(values, rel=1e-6)
    assert list(fit.stderr.values()) / units == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-5)


@pytest.mark.parametrize("solver", LOCAL)
@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_bounds_hold_and_are_reported(solver, seed):
    y = noisy(seed)
    params = {"a": {"min": 0}, "k": {"min": 0.1, "max": 0.9}, "c": {"start": 0, "min": 0}}
    fit = fitkit.fit(DECAY, X, y, solver=solver, params=params)
    bounds = ([0, 0.1, 0], [np.inf, 0.9, np.inf])
    expected = least_squares(lambda p: decay(X, *p) - y, [2, 0.5, 0.3], bounds=bounds, xtol=1e-15, ftol=1e-15)
    assert fit.status == "converged"
    assert fit.rss == pytest.approx(2 * expected.cost, rel=1e-8)
    assert "k ended on its upper bound 0.9" in fit.warnings[0]
    assert np.isnan(fit.stderr["k"])
    assert fit.stderr["a"] > 0


@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_a_minimum_on_a_kink(seed, opaque):
    x = np.arange(15.0)
    y = np.abs(x - 7) + 0.3 * np.random.default_rng(seed).normal(size=15) - 1.5 * (x == 7)

    def vee(x, a, b, c):
        return a + b * np.abs(np.ascontiguousarray(x) - c)

    start = {"a": 0.5, "b": 0.8, "c": 6.7}
    fit = fitkit.fit(vee if opaque else "a + b*abs(x - c)", x, y, solver="levenberg_marquardt", params=start)
    found = list(fit.params.values())
    polished = minimize(lambda p: np.sum((vee(x, *p) - y) ** 2), found, method="Nelder-Mead", tol=1e-12)
    assert fit.status == "converged"
    assert fit.rss <= polished.fun * (1 + 1e-5 if opaque else 1 + 1e-8)


class Boaster(Solver):
    name = "boaster"

    def solve(self, problem):
        return Solution(problem.start)


@pytest.mark.parametrize("model", [DECAY, opaque_decay, "a*exp(-k*abs(x)) + c"])
def test_a_solvers_word_is_not_enough(model):
    with pytest.warns(fitkit.FitWarning, match="did not converge"):
        assert fitkit.fit(model, X, noisy(), solver=Boaster, params=START).status == "not_converged"
    near = {
        name: value * 1.0001 for name, value in fitkit.fit(DECAY, X, noisy(), params=START).params.items()
    }
    assert fitkit.fit(model, X, noisy(), solver=Boaster, params=near).status == "not_converged"


@pytest.mark.parametrize("solver", LOCAL)
@pytest.mark.parametrize(
    "model",
    ["a*exp(-(x - m)^2) + c", lambda x, a, m, c: a * np.exp(-((np.ascontiguousarray(x) - m) ** 2)) + c],
)
@pytest.mark.parametrize("centre", [12, 20, 500])
def test_a_plateau_is_never_a_clean_convergence(solver, model, centre):
    y = 5 * np.exp(-((X - 2) ** 2)) + noisy() / 20
    fit = fitkit.fit(
        model, X, y, solver={"name": solver, "max_iterations": 300}, params={"a": 1, "m": centre, "c": 1}
    )
    said = " ".join(fit.warnings)
    assert 0 < fit.params["m"] < 5 or "did not converge" in said or "cannot determine" in said


def test_a_solver_that_cannot_keep_to_bounds_refuses():
    with pytest.raises(fitkit.FitError, match="boaster cannot keep to bounds"):
        fitkit.fit(DECAY, X, noisy(), solver=Boaster, params={"k": {"min": 0}})


@pytest.mark.parametrize("solver", LOCAL)
def test_an_undefined_start_names_the_rows(solver):
    with pytest.raises(fitkit.FitError, match="in data rows 1, 2, 3, 4, 5 and 6 at a=1 and b=1"):
        fitkit.fit("a*log(x - b)", X, noisy(), solver=solver)


def recorded(model, solver, x, y):
    return fit_data(model, Data(("x",), x[None], y), resolve_solver(solver), record=True)


def test_plain_gradient_descent_is_the_textbook_method():
    x, y = np.arange(5.0), np.array([1.0, 3, 4, 8, 9])
    fit = recorded(fitkit.model("linear"), {"name": "gradient_descent", "learning_rate": 0.05}, x, y)
    design, theta = np.column_stack([x**0, x]), np.zeros(2)
    path = {step["iteration"]: list(step["params"].values()) for step in fit.history}
    assert len([iteration for iteration in path if iteration < 20]) >= 10
    for iteration in range(20):
        assert iteration not in path or path[iteration] == pytest.approx(theta)
        theta = theta - 0.05 * design.T @ (design @ theta - y) / 5
    assert fit.status == "converged"
    assert len(fit.history) <= 1002


def test_divergence_is_reported():
    fit = fitkit.fit("linear", X, noisy(), solver={"name": "gradient_descent", "learning_rate": 5})
    assert fit.status == "not_converged"
    assert "diverged" in fit.reason


@pytest.mark.parametrize("solver", LOCAL)
def test_recording_gives_the_path_and_changes_nothing(solver):
    model = fitkit.model(DECAY, params=START)
    fit = recorded(model, solver, X, noisy())
    assert fit.history[0]["params"] == START
    assert fit.history[-1]["cost"] == pytest.approx(fit.rss)
    assert fit.params == fitkit.fit(model, X, noisy(), solver=solver).params


@pytest.mark.parametrize("count", [25, 6000])
def test_least_absolute_deviations_are_exact(count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 2))
    y = 1 + x @ [2, -1] + rng.standard_cauchy(count)
    fit = fitkit.fit("linear", x, y, loss="absolute")
    dual = linprog(-y, A_eq=np.vstack([np.ones(count), x.T]), b_eq=np.zeros(3), bounds=(-1, 1))
    assert fit.status == "converged"
    assert fit.cost == pytest.approx(-dual.fun, rel=1e-10)
    assert np.sort(np.abs(fit.residuals))[2] < 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_least_absolute_deviations_of_a_curve(seed):
    y = noisy(seed) + 3 * (np.arange(len(X)) == 9)
    fit = fitkit.fit(DECAY, X, y, loss="absolute", solver="levenberg_marquardt", params=START)
    polished = minimize(
        lambda p: np.abs(decay(X, *p) - y).sum(), list(fit.params.values()), method="Nelder-Mead", tol=1e-12
    )
    assert fit.status == "converged"
    assert fit.cost <= polished.fun * (1 + 1e-8)
    assert 10 in fit.details["downweighted"]


def test_a_narrow_peak_survives_the_first_steps_on_a_sample():
    x = np.linspace(0, 1000, 80_000)
    y = 5 * np.exp(-(((x - 400) / 0.05) ** 2)) + 0.1 * np.random.default_rng(0).normal(size=len(x))
    params = {"a": 4, "m": 400.01, "s": 0.06}
    fit = fitkit.fit("a*exp(-((x - m)/s)^2)", x, y, solver="levenberg_marquardt", params=params)
    assert fit.params == pytest.approx({"a": 5, "m": 400, "s": 0.05}, rel=0.05)
