"""Fringes, fast waves between uneven points, jumps, integrators: what once misled or stalled the search."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

import fitkit
from tests.benchmarks.study_faults import KINDS, fault
from tests.search.test_search import PEAK, X, noise, simulate

CASES = [
    "uneven_short_period",
    "etalon_fringes",
    "ode_bounded_with_starts",
    "step_formula",
    "ramp_formula",
    "square_wave",
    "notch_stacked_mhz",
    "epoch_years",
]


@pytest.mark.parametrize("name", CASES)
def test_a_recorded_fault(shared_data, name):
    folder = shared_data("faults")
    (case,) = [case for case in json.loads((folder / "cases.json").read_text()) if case["name"] == name]
    columns = {key: column.to_numpy() for key, column in pd.read_csv(folder / case["file"]).items()}
    models = type("Models", (), runpy.run_path(str(folder / "models.py")))
    fit, right = eval(case["call"], columns | {"fitkit": fitkit, "models": models}), case["right"]
    assert (fit.status, fit.warnings) == ("converged", ())
    assert fit.rss <= right["rss_at_most"]
    assert np.isfinite(list(fit.stderr.values())).all()
    for key, value in fit.params.items():
        known = right.get(key, {})
        if "tolerance" in known and key != "t0":
            assert value == pytest.approx(known["value"], abs=known["tolerance"])
        if "stderr" in known:
            assert fit.stderr[key] == pytest.approx(known["stderr"], rel=0.1)
    if name == "step_formula":
        low, high = fit.interval()["edge"]
        assert low <= 7.0 < 7.2 <= high <= low + 0.6
    if name == "square_wave":
        assert 1e-4 < fit.stderr["hertz"] < 2e-2
    if name == "epoch_years":
        assert fit.stderr["t0"] < fit.params["P"] / 20


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ode"])
def test_a_seeded_variant(kind):
    assert fault(kind, 0) is None


def test_a_function_is_never_called_outside_its_bounds():
    seen = []

    def peak(x, a, m, s, c):
        seen.append(x.strides and [a, m, s, c])  # which no tracing can follow
        return a * np.exp(-((x - m) ** 2) / (2 * s**2)) + c

    bounds = {"a": (1, 10), "m": (0, 10), "s": (0.1, 3), "c": (-5, -0.5)}
    params = {name: {"min": low, "max": high} for name, (low, high) in bounds.items()}
    fit = fitkit.fit(peak, X, simulate(PEAK, X, 0.05, a=3, m=6, s=0.5, c=-1), params=params)
    assert fit.params == pytest.approx({"a": 3, "m": 6, "s": 0.5, "c": -1}, rel=0.05)
    low, high = np.transpose(list(bounds.values()))
    assert ((low <= seen) & (seen <= high)).all()


def test_an_integrator_with_no_start_and_no_bounds_does_not_stall():
    def decay(t, k):
        return solve_ivp(lambda _, c: -k * c, (0, t[-1]), [1.0], t_eval=t, rtol=1e-6).y[0]

    fit = fitkit.fit(decay, X[1:30], np.exp(-0.7 * X[1:30]) + 0.005 * noise(29))
    assert fit.params["k"] == pytest.approx(0.7, rel=0.03)


def test_a_rounded_function_is_not_said_to_have_a_frequency():
    def coarse(x, a, k):
        return (x.strides and a * np.exp(-k * x)).astype(np.float32)

    fit = fitkit.fit(coarse, X, simulate("3*exp(-x/2)", X, 0.02))
    assert not any("frequency" in warning for warning in fit.warnings)
    assert fit.params["k"] == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize("seed", range(6))
def test_a_sound_minimum_is_not_traded_for_a_degenerate_one(seed):
    u, v = (grid.ravel() * 1.0 for grid in np.indices((7, 7)))
    spot, truth = "h*exp(-((u - p)^2 + (v - q)^2)/(2*s^2)) + c", {"h": 5, "p": 3, "q": 3, "s": 1.2, "c": 1}
    y = simulate(spot, {"u": u, "v": v}, 0, **truth) + 0.3 * noise(49, seed)
    y[[5, 6]] -= 12
    fit = fitkit.fit(spot, {"u": u, "v": v}, y, params=truth)
    assert fit.status == "converged"
    assert abs(fit.params["h"]) < 1e3


def test_the_error_of_an_edge_does_not_depend_on_how_the_curve_is_given():
    formula = "a + b*(x > m)"
    y = simulate(formula, X, 0.1, a=1, b=2, m=6.25)
    for fit in (
        fitkit.fit(formula, X, y),
        fitkit.fit(lambda x, a, b, m: x.strides and a + b * (x > m), X, y),
    ):
        assert fit.stderr["m"] == pytest.approx(1.2 * 0.1 / np.sqrt(12), rel=0.3)  # uniform in the gap


@pytest.mark.parametrize("shift", [0, 1e6])
def test_a_function_with_a_good_start_takes_about_as_many_calls_as_in_curve_fit(shift):
    calls = []

    def peak(x, a, m, s, c):
        calls.append(x.strides)
        return a * np.exp(-((x - m) ** 2) / (2 * s**2)) + c

    y, start = simulate(PEAK, X, 0.05, a=3, m=6, s=0.5, c=1), {"a": 2.5, "m": 6.2 + shift, "s": 0.6, "c": 0.8}
    fit, ours = fitkit.fit(peak, X + shift, y, params=start), len(calls)
    curve_fit(peak, X + shift, y, list(start.values()))
    assert shift or ours <= 1.3 * (len(calls) - ours)  # far from 0, curve_fit stops short
    exact = fitkit.fit(PEAK, X + shift, y, params=start)
    assert fit.params == pytest.approx(exact.params, rel=1e-5)
    assert fit.stderr == pytest.approx(exact.stderr, rel=1e-4)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"noise": "poisson"}, None], ids=str)
def test_an_edge_has_the_error_of_its_gap_under_any_objective_and_in_exact_data(options):
    y = np.where(X < 6.25, 20.0, 200.0)
    y = y if options is None else np.random.default_rng(0).poisson(y)
    fit = fitkit.fit("where(x < edge, before, after)", X, y, **options or {})
    assert 0.02 < fit.stderr["edge"] < 0.07
