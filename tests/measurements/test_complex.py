"""Complex y, against SciPy on the stacked parts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit

import fitkit
from fitkit.arrays import COMPLEX_PART
from fitkit.formula import parse

X = np.geomspace(1, 1e5, 40)
FORMULA = "r0 + r1/(1 + (1j*x*tau)^n)"
TRUTH = (10, 200, 0.004, 0.8)


def impedance(x, r0, r1, tau, n):
    return r0 + r1 / (1 + (1j * x * tau) ** n)


def opaque(x, r0, r1, tau, n):
    return np.array([impedance(one, r0, r1, tau, n) for one in x])


Y = impedance(X, *TRUTH) + np.random.default_rng(0).normal(0, 0.5, (40, 2)) @ [1, 1j]


@pytest.mark.parametrize("model", [FORMULA, impedance, opaque])
def test_a_complex_fit_equals_scipy(model, tmp_path):
    best, covariance = curve_fit(lambda x, *p: impedance(X, *p).view(float), X, Y.view(float), TRUTH)
    fit = fitkit.fit(model, X, Y)
    assert list(fit.params.values()) == pytest.approx(best, rel=1e-6)
    assert list(fit.stderr.values()) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)
    assert fit.predict(X) == pytest.approx(impedance(X, *best)) and fit.predict(
        X
    ) + fit.residuals == pytest.approx(Y)
    assert (fit.estimate.problem.program() is None) == (model is opaque)
    low, high = fit.band(300.0)
    assert low.real < fit.predict(300.0).real < high.real and low.imag < fit.predict(300.0).imag < high.imag
    assert fit.extrapolates([0, 5]).tolist() == [True, False] and not fit.diagnose()
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json", model=None if model is FORMULA else model)
    assert loaded.band(300.0) == pytest.approx((low, high))


def test_many_complex_curves_with_a_gap():
    gappy = np.where(np.arange(40) == 3, complex(1, np.nan), 2 * Y)
    with pytest.warns(fitkit.FitWarning):
        whole, other = fitkit.fit_many(FORMULA, X, [Y, gappy], missing="drop", sigma=0.5)
    assert (whole.n, other.n) == (80, 78) and other.params["r1"] == pytest.approx(
        2 * whole.params["r1"], rel=0.01
    )


def test_a_complex_formula_with_groups():
    x, y = {"w": np.tile(X, 2), "cell": ["a"] * 40 + ["b"] * 40}, np.append(Y, Y + 5)
    fit = fitkit.fit("r0[cell] + r1/(1 + (1j*w*tau)^n)", x, y)
    assert fit.params["r0[b]"] - fit.params["r0[a]"] == pytest.approx(5)
    assert fit.predict(x) + fit.residuals == pytest.approx(y)


SIZES = st.floats(0.1, 3) | st.floats(-3, -0.1)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(SIZES, SIZES)
@pytest.mark.parametrize(
    "text",
    (
        "exp(z) log(z) log10(z) sqrt(z) z**a 2**z z**z z**-3 a/(1j*b) sin(z) cos(z) tan(z) sinh(z) cosh(z) "
        "tanh(z) arctan(abs(z)) conj(z)*z angle(z) imag(1/z) sqrt(a+0j)"
    ).split(),
)
def test_functions_equal_numpy(text, a, b):
    text = text.replace("z", "(a + 1j*b)")
    found = parse(text).evaluate({"a": a, "b": b, COMPLEX_PART: np.array([0.0, 1.0])})
    assert complex(*np.atleast_1d(found)) == pytest.approx(eval(text, vars(np).copy(), {"a": a, "b": b}))


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        (FORMULA, Y.real, {}, "y is real"),
        ("a*x", Y, {}, "formula is real"),
        (lambda x, a: a * x, Y, {}, "returns real"),
        ("linear", Y, {}, "cannot fit a complex y"),
        ("erf(1j*a*x)", Y, {}, "only real numbers"),
        (FORMULA, Y, {"sigma": 1, "sigma_x": 1}, "sigma_x"),
        (FORMULA, Y, {"noise": "ar1"}, "ar1"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model, y, options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(model, X, y, **options)
