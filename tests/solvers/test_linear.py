"""The linear models and direct solvers, against mpmath and SciPy."""

import subprocess
import sys

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares, lsq_linear
from scipy.stats import t as student

import fitkit
from fitkit.formula import parse
from fitkit.plugin.numerics import least_absolute


def exact_polynomial(x, y, degree, weights):
    with mpmath.workdps(200):
        roots = [mpmath.sqrt(weight) for weight in weights]
        design = mpmath.matrix(
            [[mpmath.mpf(at) ** k * root for k in range(degree + 1)] for at, root in zip(x, roots)]
        )
        target = mpmath.matrix([value * root for value, root in zip(y, roots)])
        return [float(value) for value in mpmath.lu_solve(design.T * design, design.T * target)]


@given(
    st.integers(0, 999), st.integers(1, 6), st.sampled_from([0, 2020, 1.7e9]), st.sampled_from([1e-9, 1, 1e9])
)
def test_polynomials_keep_their_digits_in_any_units(seed, degree, offset, unit):
    rng = np.random.default_rng(seed)
    x, y, weights = (
        (offset + rng.uniform(0, 10, 20)) * unit,
        rng.normal(size=20) / unit,
        4.0 ** rng.integers(3, size=20),
    )
    fit = fitkit.fit("polynomial", x, y, degree=degree, weights=weights)
    assert (fit.status, fit.warnings) == ("converged", ())
    assert list(fit.params.values()) == pytest.approx(
        exact_polynomial(x, y, degree, weights), rel=1e-12, abs=0
    )
    drawn = parse(fit.equation.split("=")[1]).evaluate({"x": x})
    assert np.abs(drawn - fit.predict(x)).max() < 1e-3 * np.ptp(y)


@pytest.mark.parametrize(
    "solver", ["normal_equation", "qr", "levenberg_marquardt", "gauss_newton", "curve_fit"]
)
@given(seed=st.integers(0, 999))
def test_bounds_match_scipy(solver, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 2, 15), rng.normal(size=15)
    lower, upper = np.array([-np.inf, 0, -0.3, -np.inf]), np.array([0.2, np.inf, 0.3, np.inf])
    params = {f"c{k}": {"min": lower[k], "max": upper[k]} for k in range(4)}
    fit = fitkit.fit("polynomial", x, y, degree=3, params=params, solver=solver)
    expected = lsq_linear(np.vander(x, 4, increasing=True), y, (lower, upper), method="bvls", tol=1e-14)
    assert fit.status == "converged"
    assert fit.rss == pytest.approx(2 * expected.cost, rel=1e-9)
    assert [np.isnan(error) for error in fit.stderr.values()] == list(expected.active_mask != 0)


def test_a_fixed_coefficient():
    x = np.arange(8.0)
    y = 1 + 2 * x + 0.5 * x**2 + np.sin(x)
    fit = fitkit.fit("polynomial", x, y, params={"c1": {"fixed": 2}})
    c0, c2 = np.linalg.lstsq(np.column_stack([x**0, x**2]), y - 2 * x)[0]
    assert fit.params == pytest.approx({"c0": c0, "c1": 2, "c2": c2})
    assert (fit.params["c1"], fit.stderr["c1"], fit.dof, fit.fixed) == (2, 0, 6, ("c1",))


def test_surface():
    u, v = np.random.default_rng(0).uniform(5, 9, (2, 30))
    fit = fitkit.fit("surface", {"u": u, "v": v}, 1 + 2 * u - v + 3 * u**2 + 4 * u * v - 5 * v**2, degree=2)
    assert fit.params == pytest.approx(
        {"intercept": 1, "u": 2, "v": -1, "u**2": 3, "u*v": 4, "v**2": -5}, rel=1e-9
    )


def test_the_normal_equations_turn_to_qr_and_say_so():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 50))
    x = np.column_stack([a, a + 1e-9 * b])
    fit = fitkit.fit("linear", x, x @ [1, 2] + 1e-13 * noise, solver="normal_equation")
    assert "QR" in fit.details["note"]
    assert [fit.params["x1"], fit.params["x2"]] == pytest.approx([1, 2], rel=1e-3)


@pytest.mark.parametrize("solver", ["normal_equation", "qr", "levenberg_marquardt"])
def test_collinear_predictors_are_named_and_the_rest_keep_their_errors(solver):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 30))
    y = 1 + a + b + noise
    fit = fitkit.fit("linear", {"a": a, "thrice": 3 * a, "b": b}, y, solver=solver)
    reduced = fitkit.fit("linear", {"a": a, "b": b}, y)
    assert fit.status == "converged"
    assert "a and thrice" in fit.warnings[0]
    assert np.isnan([fit.stderr["a"], fit.stderr["thrice"]]).all()
    assert (fit.stderr["b"], fit.rss, fit.dof) == pytest.approx(
        (reduced.stderr["b"], reduced.rss, reduced.dof)
    )


def test_many_blocks_give_what_one_does():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(40_000, 3)), rng.normal(size=40_000), rng.uniform(1, 2, 40_000)
    design = np.column_stack([np.ones(len(y)), x]) * np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(design, y * np.sqrt(weights))[0]
    for solver in ("normal_equation", "qr"):
        fit = fitkit.fit("linear", x, y, weights=weights, solver=solver)
        assert list(fit.params.values()) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "linear", "terms": ["log(x)"]}, r"log\(x\) is undefined or infinite in data row 1"),
        ({"name": "linear", "terms": ["z^2"]}, "'z', which is not a predictor"),
        ({"name": "polynomial", "degree": 5}, "6 free parameters, but the data have only 4 points"),
        ({"name": "polynomial", "degree": 10**6}, "less than or equal to 50"),
        ({"name": "polynomial", "degre": 2}, "Did you mean 'degree'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(options, [0, 1, 2, 3], [1, 3, 2, 5])


def test_a_small_linear_fit_does_not_load_numba():
    script = "import fitkit, sys; fitkit.fit('linear', [1, 2, 3], [1, 3, 4]).to_dict();"
    script += "print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize("kind", ["seconds and hours", "a constant but for rounding"])
def test_centring_does_not_make_rounding_error_into_a_predictor(kind, solver):
    rng = np.random.default_rng(0)
    load, seconds = rng.normal(size=30), 1.7e9 + rng.uniform(0, 600, 30)
    y = 2 * load + 0.01 * (seconds - 1.7e9) + rng.normal(size=30)
    extra = seconds / 3600 if kind == "seconds and hours" else (load + 0.3) - load
    with pytest.warns(fitkit.FitWarning, match="cannot determine .*extra"):
        fit = fitkit.fit("linear", {"load": load, "seconds": seconds, "extra": extra}, y, solver)
    without = fitkit.fit("linear", {"load": load, "seconds": seconds}, y)
    assert (fit.status, fit.dof, fit.rss) == ("converged", without.dof, pytest.approx(without.rss))
    assert fit.stderr["load"] == pytest.approx(without.stderr["load"])
    assert np.isnan(fit.stderr["extra"])


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_polynomial_keeps_its_weights_bounds_and_fixed_values(loss):
    rng = np.random.default_rng(0)
    x, weights = np.linspace(0, 3, 60), rng.uniform(0.5, 2, 60)
    y = 1 + 2 * x - x**2 + 0.3 * x**3 + 0.1 * rng.standard_t(2, 60)
    params = {"c0": {"fixed": 1}, "c3": {"max": 0.25}}
    with pytest.warns(fitkit.FitWarning, match="c3 ended on its upper bound"):
        fit = fitkit.fit("polynomial", x, y, weights=weights, degree=3, loss=loss, params=params)
    expected = least_squares(
        lambda c: (1 + c[0] * x + c[1] * x**2 + 0.25 * x**3 - y) * np.sqrt(weights),
        [2, -1],
        loss=loss,
        f_scale={"huber": 1.345, "cauchy": 2.385}[loss] * fit.details["scale"],
        ftol=1e-15,
    )
    assert list(fit.params.values()) == pytest.approx([1, *expected.x, 0.25], rel=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_matrix_fits_alike_in_either_memory_order_and_saves_exactly(intercept, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(6000, 9)) + 50 * intercept, rng.normal(size=6000)
    by_point = fitkit.fit("linear", x, y, intercept=intercept)
    by_column = fitkit.fit("linear", np.asfortranarray(x), y, intercept=intercept)
    assert by_point.params == pytest.approx(by_column.params, rel=1e-10)
    assert by_point.stderr == pytest.approx(by_column.stderr, rel=1e-12)
    by_point.save(tmp_path / "fit.json")
    assert np.array_equal(fitkit.load(tmp_path / "fit.json").band(x), by_point.band(x))


@pytest.mark.parametrize("order", "CF")
def test_a_table_of_predictors_is_copied(order):
    rng = np.random.default_rng(0)
    x, y = np.array(rng.normal(size=(30, 3)), order=order), rng.normal(size=30)
    fit, listed = fitkit.fit("linear", x, y), fitkit.fit("linear", x.tolist(), y.tolist())
    x[:] = 0
    assert fit.params == pytest.approx(listed.params)
    assert fit.residuals == pytest.approx(listed.residuals)


def test_only_the_best_corner_passes_for_the_least_absolute_deviations():
    rng = np.random.default_rng(0)
    design, y = np.column_stack([np.ones(9), rng.normal(size=9)]), rng.normal(size=9)
    pairs = [[first, second] for first in range(9) for second in range(first)]
    corners = [design @ np.linalg.solve(design[pair], y[pair]) - y for pair in pairs]
    least, endless = min(np.abs(residuals).sum() for residuals in corners), np.full(2, np.inf)
    for residuals in corners:
        step = least_absolute(design, residuals, -endless, endless)
        assert np.abs(residuals + design @ step).sum() == pytest.approx(least)


def test_many_bounded_coefficients_agree_with_scipy():
    rng = np.random.default_rng(0)
    x, y = rng.normal(1, 1, size=(300, 80)), rng.normal(5, 1, size=300)
    fit = fitkit.fit("linear", x, y, params={"*": {"min": 0}})
    expected = lsq_linear(np.column_stack([np.ones(300), x]), y, (0, np.inf), method="bvls").x
    assert list(fit.params.values()) == pytest.approx(expected, abs=1e-9)


def test_many_non_negative_coefficients_all_have_intervals():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 40))
    y = x @ np.maximum(rng.normal(size=40), 0) + rng.normal(size=400)
    fit = fitkit.fit("linear", x, y, intercept=False, params={"*": {"min": 0}}, noise="normal")
    limits, held = np.array(list(fit.interval().values())), list(fit.params.values()).index(0)
    assert (limits >= 0).all()
    refit = lsq_linear(np.delete(x, held, 1), y - limits[held, 1] * x[:, held], (0, np.inf), method="bvls")
    rise = (2 * refit.cost - fit.rss) / (fit.rss / fit.dof)
    assert rise == pytest.approx(student.ppf(0.975, fit.dof) ** 2, rel=1e-3)
