"""Other values that draw the same curve, and a best fit at infinity."""

import math

import numpy as np
import pytest
from scipy import optimize, stats

import fitkit

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")

T = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
BATEMAN = "ka/(V*(ka - ke))*(exp(-ke*x) - exp(-ka*x))"


def untraced(x, V, ka, ke):
    return ka / (V * (ka - ke)) * np.array([np.exp(-ke * t) - np.exp(-ka * t) for t in x.tolist()])


def subjects(count):
    rng = np.random.default_rng(0)
    truths = rng.uniform([0.05, 0.7, 0.05], [0.2, 3, 0.12], (count, 3))
    return np.array([untraced(T, *truth) for truth in truths]) + rng.normal(0, 0.1, (count, len(T)))


def test_both_answers_are_given_with_their_derived_quantities():
    with pytest.warns(fitkit.FitWarning, match="exactly the same curve: ka=0.0"):
        fit = fitkit.fit(BATEMAN, T, subjects(1)[0], derived={"half_life": "log(2)/ke"})
    first, other = fit.details["rivals"]
    V, ka, ke = (fit.params[name] for name in ("V", "ka", "ke"))
    assert first == pytest.approx({**fit.params, **fit.derived})
    assert other == pytest.approx({"ka": ke, "ke": ka, "V": V * ke / ka, "half_life": math.log(2) / ka})


@pytest.mark.parametrize(
    "model",
    [BATEMAN, "ke*ka/(CL*(ka - ke))*(exp(-ke*x) - exp(-ka*x))", BATEMAN.replace("ke", "CL/V"), untraced],
)
def test_every_curve_gets_the_same_choice(model):
    fits = fitkit.fit_many(model, T, subjects(12))
    assert (fits.params["ka"] > 0.5).all()
    assert [len(fit.details["rivals"]) for fit in fits] == [2] * 12
    assert fits.troubled == list(range(12))


@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt"])
def test_starts_make_the_choice(solver):
    fits = fitkit.fit_many(BATEMAN, T, subjects(12), solver, params={"ka": 0.1, "ke": 1, "V": 0.01})
    assert (fits.params["ka"] < fits.params["ke"]).all()
    assert all("rivals" in fit.details for fit in fits)


def test_a_bound_rules_a_rival_out():
    fit = fitkit.fit(BATEMAN, T, subjects(1)[0], params={"ke": {"max": 0.3}})
    assert not fit.warnings


def test_an_exchange_that_turns_a_sign_is_settled_without_a_word():
    fits = fitkit.fit_many("a*(exp(-ke*x) - exp(-ka*x))", T, subjects(16))
    assert (fits.params["a"] > 0).all() and not fits.troubled


@pytest.mark.parametrize(
    "model",
    [
        "a*exp(-b*x) + c*exp(-d*x)",
        "c*(b*exp(-a*x) + (1 - b)*exp(-d*x))",
        "a*(x - b)*(x - c)",
        "a + (b - a)/(1 + (x/c)^d)",
        "a*exp(-((x - b)/c)^2) + d",
    ],
)
def test_signs_and_like_terms_are_no_rivals(model):
    x = np.linspace(0.1, 8, 60)
    y = fitkit.formula.parse(model).evaluate({"x": x, "a": 0.3, "b": 0.6, "c": 2.0, "d": 3.0})
    fit = fitkit.fit(model, x, y + np.random.default_rng(0).normal(0, 0.002, len(x)))
    assert not fit.warnings


DOSES = np.repeat([0.1, 0.3, 1, 3, 10, 30, 100], 3)
STEP = np.repeat([99.0, 99, 100, 103, 60, 7, 10], 3) + np.tile([-4, 0, 4], 7)


def test_a_steep_response_gets_a_one_sided_limit(tmp_path):
    fit = fitkit.fit("dose_response", DOSES, STEP)
    assert "at infinity" in fit.warnings[0] and "hill < -" in fit.warnings[0]
    assert np.isnan([fit.stderr["hill"], fit.stderr["ec50"]]).all() and fit.stderr["top"] < 2
    low, high = fit.details["limits"]["hill"]
    assert low == -np.inf

    def curve(x, bottom, top, ec50):
        return bottom + (top - bottom) / (1 + (x / ec50) ** -high)

    rss = ((curve(DOSES, *optimize.curve_fit(curve, DOSES, STEP, [8, 100, 10])[0]) - STEP) ** 2).sum()
    assert rss / fit.rss - 1 == pytest.approx(stats.f.ppf(0.95, 1, fit.dof) / fit.dof, rel=0.01)
    assert "below -" in str(fit) and "e+0" not in str(fit)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").interval()["hill"] == pytest.approx(fit.interval()["hill"])


def test_a_saturation_that_never_sets_in_is_at_infinity():
    x = np.arange(1.0, 13)
    fit = fitkit.fit("michaelis_menten", x, x + 0.002 * x**2 + 0.2 * (-1) ** x)
    assert "at infinity" in fit.warnings[0]
    assert [high for _, high in fit.details["limits"].values()] == [np.inf] * 2
    assert fit.details["limits"]["km"][0] > 12


def test_parameters_that_only_act_together_are_not_at_infinity():
    fit = fitkit.fit("a*exp(b*x + c)", T, np.exp(-T / 5) + 0.01 * (-1) ** np.arange(len(T)))
    assert "limits" not in fit.details and "separately" in fit.warnings[0]


def test_a_function_that_cannot_be_traced_gets_its_limit_too():
    def response(x, bottom, top, ec50, hill):
        return bottom + (top - bottom) / (1 + (np.array(x.tolist()) / ec50) ** hill)

    fit = fitkit.fit(response, DOSES, STEP, params={"bottom": 5, "top": 100, "ec50": 10, "hill": 3})
    expected = fitkit.fit("dose_response", DOSES, STEP).details["limits"]["hill"][1]
    # Differences cannot tell ec50 from hill, which leaves one more degree of freedom.
    assert fit.details["limits"]["hill"] == pytest.approx([-expected, np.inf], rel=0.02)
