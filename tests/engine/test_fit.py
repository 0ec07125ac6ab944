"""The public face of one fit."""

import json
import math

import numpy as np
import pytest
from scipy import special

import fitkit
from fitkit.plugin import FormulaCurve

X = np.linspace(0.5, 5, 25)
Y = 3 * np.exp(-1.2 * X) + 0.5 + 0.02 * np.random.default_rng(0).normal(size=25)
DECAY = "a*exp(-k*x) + c"
LOCAL = {"solver": "levenberg_marquardt"}


def test_a_fit_cannot_be_changed_and_owns_its_data():
    x, y = X.copy(), Y.copy()
    fit = fitkit.fit("linear", x, y)
    x[:], y[:] = 0, 0
    assert fit.r_squared == pytest.approx(np.corrcoef(X, Y)[0, 1] ** 2)
    with pytest.raises(AttributeError):
        fit.rss = 0
    with pytest.raises(TypeError):
        fit.params["x"] = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.data.y[0] = 0


def test_every_way_to_name_a_model():
    ways = [
        DECAY,
        "y = " + DECAY,
        {"name": "expression", "formula": DECAY},
        {"formula": DECAY},
        fitkit.model(DECAY, params={"k": {"min": 0}}),
        lambda x, a, k, c: a * np.exp(-k * x) + c,
    ]
    fits = [fitkit.fit(way, X, Y) for way in ways]
    assert all(fit.params == pytest.approx(fits[0].params) for fit in fits)
    assert list(fits[0].params) == ["a", "k", "c"]


def test_sigma_is_absolute_and_weights_are_relative():
    plain, weighted = fitkit.fit("linear", X, Y), fitkit.fit("linear", X, Y, weights=np.full(25, 7.0))
    known = fitkit.fit("linear", X, Y, sigma=2.0)
    assert weighted.stderr == pytest.approx(plain.stderr)
    assert known.stderr["x"] == pytest.approx(2 / np.sqrt(np.sum((X - X.mean()) ** 2)))
    assert known.aic == pytest.approx(plain.rss / 4 + 2 * 2)
    assert plain.bic == pytest.approx(25 * (np.log(2 * np.pi * plain.rss / 25) + 1) + 3 * np.log(25))
    assert weighted.aicc == pytest.approx(plain.aic + 2 * 3 * 4 / (25 - 4))


def test_to_dict_is_strict_json():
    fit = fitkit.fit("a*b*x", X, Y)
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["stderr"] == {"a": None, "b": None}


def test_all_parameters_fixed():
    fit = fitkit.fit("a*x", X, Y, params={"a": {"fixed": 2}})
    assert (fit.status, fit.dof, fit.rss) == ("converged", 25, pytest.approx(np.sum((2 * X - Y) ** 2)))


def test_as_many_parameters_as_points():
    with pytest.warns(fitkit.FitWarning, match="as many parameters"):
        fit = fitkit.fit("linear", [1, 2], [1, 3])
    assert fit.predict(3) == pytest.approx(5)
    assert np.isnan(fit.stderr["x"])


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("polynomal", {}, "Did you mean 'polynomial'"),
        ("linear", {"solver": "nelder-mead"}, "Did you mean 'nelder_mead'"),
        (DECAY, {"params": {"kk": 1}}, "Did you mean 'k'"),
        (DECAY, {"params": {"k": {"min": 2, "max": 1}}}, "params.k: min"),
        (DECAY, {"params": {"k": {"start": 5, "max": 1}}}, "outside its bounds"),
        (DECAY, {"params": {"k": {"fixed": True}}}, "fixed: VALUE"),
        (DECAY, {"loss": "hubber"}, "Did you mean 'huber'"),
        (DECAY, {"derived": {"t": "1/q"}}, "'q', which is not a parameter"),
        (DECAY, {"solver": "qr"}, "linear in its parameters"),
        (DECAY, {"seed": -1}, "seed"),
        (42, {}, "not int"),
        (lambda x: x, {}, "a name for each parameter"),
        (lambda x, a: a * x[:3], {}, "must return 25 real numbers"),
        (lambda x, a: math.exp(a * x), {}, "raised TypeError"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(model, X, Y, **options)


def in_place(x, a, b):
    total = a * x
    alias = total
    total += b
    return alias


def swallows_errors(x, a, b):
    try:
        return a * x / x.max() + b
    except Exception:
        return a * x + b


@pytest.mark.parametrize(
    ("function", "is_traced"),
    [
        (lambda x, a, b: np.where((x > 1) & (x < 4), a * x, b), True),
        (lambda x, a, b: a * special.erf(x / 3) + np.float64(2) * b * np.ones_like(x), True),
        (lambda x, a, b: a * np.clip(x, 1, 2) + b * (x > 3), True),
        (in_place, True),
        (lambda x, a, b: a * (x - x.mean()) + b, False),
        (lambda x, a, b: a * ((x > 1) + (x > 2)) + b, False),
        (lambda x, a, b: a * X**2 + b * x, False),
        (lambda x, a, b: a * x + b if a > -100 else x, False),
        (lambda x, a, b: a * (x**2 if isinstance(x, np.ndarray) else x) + b, False),
        (swallows_errors, False),
    ],
)
def test_a_function_means_the_same_traced_or_not(function, is_traced):
    fit = fitkit.fit(function, X, Y, **LOCAL)
    design = np.column_stack([function(X, 1.0, 0.0), function(X, 0.0, 1.0)])
    assert list(fit.params.values()) == pytest.approx(np.linalg.lstsq(design, Y)[0], rel=1e-7)
    assert isinstance(fit.estimate.curve, FormulaCurve) == is_traced


def test_a_prepared_function_sees_a_changed_global():
    settings = {"power": 1}
    model = fitkit.model(lambda x, a: a * x ** settings["power"])
    fitkit.fit(model, X, X)
    settings["power"] = 2
    assert fitkit.fit(model, X, 3 * X**2).params["a"] == pytest.approx(3)


def test_a_function_of_several_predictors_gets_a_row_for_each():
    columns = np.random.default_rng(0).uniform(1, 2, (20, 2))
    for function in (
        lambda xs, x, b: x * xs[0] ** b * xs[1],
        lambda xs, x, b: x * np.asarray(xs)[0] ** b * xs[1],
    ):
        fit = fitkit.fit(function, columns, 2 * columns[:, 0] ** 1.5 * columns[:, 1], **LOCAL)
        assert (fit.status, fit.params) == ("converged", pytest.approx({"x": 2, "b": 1.5}))


def test_differences_suit_a_peak_far_from_zero_and_a_parameter_at_zero():
    x = 1.7e9 + np.linspace(-50, 50, 41)
    y = np.exp(-(((x - 1.7e9) / 10) ** 2)) + 0.01 * np.cos(x - 1.7e9)
    params = {"a": 1, "m": 1.7e9 + 2, "s": 9, "b": 0}

    def peak(x, a, m, s, b):
        return a * np.exp(-(((np.ascontiguousarray(x) - m) / s) ** 2)) + b * (x - 1.7e9)

    by_differences = fitkit.fit(peak, x, y, params=params, **LOCAL)
    exact = fitkit.fit("a*exp(-((x - m)/s)^2) + b*(x - 1.7e9)", x, y, params=params, **LOCAL)
    assert by_differences.status == "converged"
    assert by_differences.stderr == pytest.approx(exact.stderr, rel=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_numbers_whose_squares_no_double_holds_are_refused(unit):
    with pytest.raises(fitkit.FitError, match="Change its units"):
        fitkit.fit("linear", X, Y * unit)
    with pytest.raises(fitkit.FitError, match="once weighted"):
        fitkit.fit("linear", X, Y, sigma=np.full(25, unit))
