"""What a piecewise fit reports, and what the model refuses."""

import json
from datetime import date

import numpy as np
import pytest

import fitkit
from tests.piecewise import brute_force

X = np.linspace(0, 10, 60)
Y = np.interp(X, [0, 3, 7, 10], [1, 4, 2, 2.5]) + np.random.default_rng(0).normal(0, 0.1, 60)


def test_the_reported_forms_are_one_line():
    fit = fitkit.fit("piecewise", X + 100, Y, segments=3)
    details = fit.details
    assert list(fit.params) == ["intercept", "slope1", "slope2", "slope3", "break1", "break2"]
    assert np.interp(X + 100, *np.transpose(details["knots"])) == pytest.approx(fit.predict(X + 100))
    for x, j in ((90.0, 0), (105.0, 1), (120.0, 2)):
        assert fit.predict(x) == pytest.approx(details["intercepts"][j] + details["slopes"][j] * x)
    assert details["intercepts"] == pytest.approx([fit.params["intercept"], *fit.derived.values()])
    assert fit.equation.splitlines() == list(details["equations"])
    assert not fit.warnings
    json.dumps(fit.to_dict(), allow_nan=False)


@pytest.mark.parametrize("solver", ["auto", "normal_equation", "qr", "curve_fit"])
@pytest.mark.parametrize("continuous", [True, False])
def test_given_breakpoints_are_a_linear_problem(solver, continuous):
    statsmodels = pytest.importorskip("statsmodels.regression.linear_model")
    weights = np.linspace(1, 3, 60)
    fit = fitkit.fit(
        "piecewise", X, Y, solver=solver, weights=weights, breakpoints=[7, 3], continuous=continuous
    )
    peer = statsmodels.WLS(Y, brute_force.designs(X, np.array([[3.0, 7.0]]), continuous)[0], weights).fit()
    names = [name for name in fit.params if name not in fit.fixed]
    assert [fit.params[name] for name in names] == pytest.approx(peer.params, rel=1e-6)
    assert [fit.stderr[name] for name in names] == pytest.approx(peer.bse, rel=1e-6)
    second_intercept = np.r_[1, 3, -3, 0, [] if continuous else [1, 0]]
    assert fit.details["intercept_stderr"][1] == pytest.approx(
        peer.t_test(second_intercept).sd.item(), rel=1e-6
    )
    assert (fit.status, fit.fixed) == ("converged", ("break1", "break2"))


def test_a_breakpoint_on_a_point_takes_the_larger_error():
    x = np.arange(20.0)
    y = np.abs(x - 6) + 0.05 * (-1) ** x - 0.5 * (x == 6)
    fit = fitkit.fit("piecewise", x, y, segments=2)
    errors = []
    for step in (x > 6, x >= 6):
        jacobian = np.column_stack(
            [brute_force.designs(x, np.array([[6.0]]))[0], step * np.diff(fit.details["slopes"])]
        )
        errors.append(np.sqrt(np.linalg.inv(jacobian.T @ jacobian)[-1, -1] * fit.rss / fit.dof))
    assert (fit.params["break1"], fit.status) == (6, "converged")
    assert fit.stderr["break1"] == pytest.approx(max(errors))


def test_the_jacobian_holds_with_breakpoints_out_of_order():
    curve = fitkit.fit("piecewise", {"x": X, "z": X**2}, Y, segments=3).estimate.curve
    x, values = np.array([X, X**2]), np.array([1.0, 2.0, -1.0, 0.5, 6.9, 3.1, 0.2])
    differences = [
        (curve.predict(x, values + step) - curve.predict(x, values)) / 1e-6 for step in np.eye(7) * 1e-6
    ]
    assert curve.jacobian(x, values, np.arange(7)) == pytest.approx(np.array(differences), abs=1e-6)


def test_a_thin_segment_draws_a_warning():
    y = np.where(np.arange(60) == 30, 9.0, Y)
    assert "rests on only 2 points" in " ".join(fitkit.fit("piecewise", X, y, segments=6).warnings)


def test_dates():
    days = np.datetime64("2024-03-01") + np.arange(60)
    fit = fitkit.fit("piecewise", {"day": days}, np.abs(np.arange(60) - 20.0), segments=2)
    assert fit.details["breakpoint_dates"] == ["2024-03-21"]
    assert fit.details["slope_unit"] == "y per day"
    assert "day <= 2024-03-21" in fit.equation and "days since 2024-03-01" in fit.equation


@pytest.mark.parametrize(
    "given", ["2024-03-21", [np.datetime64("2024-03-21")], [date(2024, 3, 21)], np.array([20])]
)
def test_breakpoints_may_be_given_as_dates(given, tmp_path):
    days = np.datetime64("2024-03-01") + np.arange(60)
    fitkit.fit("piecewise", days, np.abs(np.arange(60) - 20.0), breakpoints=given).save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").details["slopes"] == pytest.approx([-1, 1])
    with pytest.raises(fitkit.FitError, match="from 2024-03-01 to 2024-04-29; 2025-01-01 does not"):
        fitkit.fit("piecewise", days, Y, breakpoints="2025-01-01")


@pytest.mark.parametrize(
    "options", [{}, {"continuous": False}, {"breakpoints": [3, 7]}, {"segments": 3, "through": [0, 1]}]
)
def test_a_saved_fit_comes_back(options, tmp_path):
    fit = fitkit.fit("piecewise", X, Y, **options)
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert loaded.to_dict() == fit.to_dict()
    assert (loaded.predict(X) == fit.predict(X)).all()


def test_a_start_holds_unless_another_minimum_is_clearly_better():
    x = np.linspace(0, 10, 101)
    noise = np.random.default_rng(0).normal(0, 0.02, 101)
    even = np.minimum(x, 2) + np.maximum(x - 8, 0) + (noise - noise[::-1])
    for start in (2.5, 7.5):
        fit = fitkit.fit("piecewise", x, even + 1e-4 * np.abs(x - 3), segments=2, params={"break1": start})
        assert abs(fit.params["break1"] - start) < 2
        assert not fit.warnings
    fit = fitkit.fit("piecewise", x, even + np.maximum(x - 8, 0), segments=2, params={"break1": 2.5})
    assert fit.params["break1"] > 6
    assert "nearest to the start" in fit.warnings[0]


@pytest.mark.parametrize(
    "x, options, words",
    [
        (np.arange(60) % 4, {"segments": 5}, "5 segments cannot be fitted: x has only 4 distinct values"),
        (np.arange(60) % 5, {"segments": 3, "continuous": False}, "takes 6. Use at most 2 segments"),
        (np.ones(60), {}, "only 1 distinct value"),
        (X, {"segments": 4, "min_points": 20}, "takes 77"),
        (X, {"breakpoints": [3, 12]}, "runs from 0 to 10; 12 does not"),
        (X, {"breakpoints": [0, 5, 10]}, "0 and 10 do not"),
        (X, {"segments": 2, "params": {"break1": {"fixed": -1}}}, "-1 does not"),
        (X, {"breakpoints": [3, 3]}, "3 is listed twice"),
        (X, {"breakpoints": [3, 7], "segments": 2}, "would make 3"),
        (X, {"breakpoints": [3, 3.3], "min_points": 5}, "holds 2 distinct values"),
        (X, {"breakpoints": ["2024-03-21"]}, "is a date, but x holds numbers"),
        (X, {"breakpoints": [float("nan")]}, "neither a finite number nor a date"),
        (X, {"segments": 0}, "segments"),
        (X, {"segments": True}, "not true or false"),
        (X, {"segments": 3001}, "3000"),
        (X, {"segments": 2, "params": {"slope3": 0}}, "slope3"),
        (X, {"max_segments": 2, "params": {"slope3": 0}}, "needs 3 segments"),
        (X, {"along": "time"}, "'time', which is no predictor"),
        ({"x": X, "slope1": Y}, {}, "slope1 is named like a parameter"),
    ],
)
def test_impossible_requests_are_refused_with_the_numbers(x, options, words):
    with pytest.raises(fitkit.FitError, match=words):
        fitkit.fit("piecewise", x, Y, **options)


def test_as_many_segments_as_the_points_allow():
    fit = fitkit.fit("piecewise", X[:9], Y[:9], segments=8)
    assert fit.details["breakpoints"] == X[1:8].tolist()
    assert fit.rss < 1e-25


@pytest.mark.parametrize("degree", [1, 2])
def test_an_equation_quotes_a_name_that_would_read_as_arithmetic(degree):
    x = np.arange(30.0)
    y = np.abs(x - 12.5) + np.random.default_rng(0).normal(0, 0.1, 30)
    fit = fitkit.fit({"name": "piecewise", "segments": 2, "degree": degree}, {"a - b": x}, y)
    first = fit.equation.splitlines()[0].removeprefix("y = ").partition("  for ")[0]
    assert fitkit.formula.parse(first).evaluate({"a - b": 5.0}) == pytest.approx(fit.predict(5.0), rel=1e-4)
