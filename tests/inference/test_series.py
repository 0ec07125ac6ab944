"""Which points are neighbours, and AR(1) noise against its dense covariance matrix."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fitkit
from fitkit.core.covariance import AR1
from fitkit.data.arrays import from_arrays
from fitkit.residuals.correlation import lag_one
from tests.benchmarks.study_coverage import series


def wandering(rng, x, scale):
    """Noise whose correlation falls by e over a distance of `scale`."""
    return np.linalg.cholesky(np.exp(-np.abs(x - x[:, None]) / scale)) @ rng.normal(size=len(x))


def allowed(fit):
    return set(fit.details.get("intervals_allow_for", ()))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(0.05, 0.95), st.floats(1, 30))
def test_every_operation_agrees_with_the_dense_matrix(seed, correlation, excess):
    rng = np.random.default_rng(seed)
    x, group = rng.integers(0, 12, 20) ** 1.5, rng.integers(0, 2, 20)
    data = from_arrays({"x": x, "g": pd.Categorical(group)}, x, None, None, "error")
    covariance = AR1(correlation, replicates=2.0, excess=excess)
    steps = np.abs(x - x[:, None]) / covariance.series(data).median_gap
    is_replicate = (x == x[:, None]) & (group == group[:, None])
    counts, (between, within) = is_replicate.sum(axis=1), covariance.variances
    dense = between * correlation**steps * (group == group[:, None]) / np.sqrt(np.outer(counts, counts))
    dense += within * (np.eye(20) - is_replicate / counts)
    whitened, coloured = covariance.whiten(data, np.eye(20)), covariance.colour(data, np.eye(20))
    assert_allclose(whitened @ whitened.T @ dense, np.eye(20), atol=1e-8)
    assert_allclose(coloured.T @ coloured, dense, atol=1e-10)
    assert_allclose(covariance.of_sums(data, np.eye(20)), dense, atol=1e-10)
    assert covariance.log_determinant(data) == pytest.approx(np.linalg.slogdet(dense)[1], abs=1e-8)


def test_ar1_allows_for_uneven_spacing():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 100, 600))
    y, order, gap = 1 + 0.1 * x + wandering(rng, x, 0.5), rng.permutation(600), np.median(np.diff(x))
    fit = fitkit.fit("linear", x[order], y[order], noise="ar1")
    correlation = fit.details["lag1_correlation"]
    assert -gap / np.log(correlation) == pytest.approx(0.5, rel=0.25)
    peer = sm.GLS(y, sm.add_constant(x), correlation ** (np.abs(x - x[:, None]) / gap)).fit()
    assert_allclose([[*fit.params.values()], [*fit.stderr.values()]], [peer.params, peer.bse], 1e-6)


@pytest.mark.parametrize("options", [{"name": "piecewise", "segments": 2}, {"name": "spline"}])
@pytest.mark.parametrize("copies", [1, 2])
def test_models_with_searches_of_their_own_do_too(options, copies):
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 10, 60))
    y = np.repeat(np.abs(x - 4) + 0.3 * wandering(rng, x, 0.3), copies) + rng.normal(0, 0.02, 60 * copies)
    x, order = np.repeat(x, copies), rng.permutation(60 * copies)
    fit, shuffled = (fitkit.fit(options, x[rows], y[rows], noise="ar1") for rows in (slice(None), order))
    assert fit.status == "converged" and fit.details["lag1_correlation"] > 0.4
    assert_allclose(shuffled.predict(x), fit.predict(x), atol=1e-5)
    if "segments" in options:
        whiten = lambda rows: fit.estimate.objective.covariance.whiten(fit.estimate.data, rows)  # noqa: E731
        designs = (whiten(np.array([x**0, x, np.abs(x - at)])).T for at in np.linspace(1, 9, 800))
        assert fit.cost <= min(np.linalg.lstsq(design, whiten(y))[1][0] for design in designs) * (1 + 1e-9)


def test_rows_prove_no_order_unless_the_user_says_so(tmp_path):
    rng = np.random.default_rng(2)
    x = {"a": rng.normal(size=200), "b": rng.normal(size=200)}
    y = x["a"] + series(rng, 200, 0.8)
    assert not allowed(fitkit.fit("linear", x, y))
    with pytest.raises(fitkit.FitError, match=r"predictor \(a, b\), or ordered_by: row"):
        fitkit.fit("linear", x, y, noise="ar1")
    with pytest.raises(fitkit.FitError, match="'c' is not a predictor"):
        fitkit.fit("linear", x, y, noise="ar1", ordered_by="c")
    with pytest.raises(fitkit.FitError, match="needs noise: ar1"):
        fitkit.fit("linear", x, y, ordered_by="row")
    fit = fitkit.fit("linear", x, y, noise="ar1", ordered_by="row")
    assert fit.details["lag1_correlation"] == pytest.approx(0.8, abs=0.1)
    fit.save(tmp_path / "fit.json")
    assert_allclose(*([*one.interval().values()] for one in (fitkit.load(tmp_path / "fit.json"), fit)))


def test_a_date_orders_the_points_beside_other_predictors():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=200), "rain": rng.normal(size=200)})
    table["flow"] = table.rain + series(rng, 200, 0.7)
    table = table.sample(frac=1, random_state=0)
    assert allowed(fitkit.fit("linear", table[["day", "rain"]], table.flow)) == {"correlation"}


def test_parts_with_predictors_of_their_own_are_series_of_their_own():
    rng, x = np.random.default_rng(4), np.arange(150.0)
    parts = {
        name: {"model": f"a{name} + k*{name}", "x": {name: x}, "y": 0.1 * x + series(rng, 150, 0.7)}
        for name in "tu"
    }
    assert fitkit.fit_joint(parts, noise="ar1").details["lag1_correlation"] == pytest.approx(0.7, abs=0.1)


def test_the_lag_one_test_has_its_stated_moments():
    rng, x = np.random.default_rng(5), {"t": np.tile(np.arange(5.0), 4), "g": np.repeat(list("abcd"), 5)}
    fits = (fitkit.fit("linear", x, rng.normal(size=20)) for _ in range(1500))
    correlations, variances = np.array([lag_one(fit.estimate.analysis.residuals) for fit in fits]).T
    assert abs(correlations.mean()) < 0.015 and correlations.var() == pytest.approx(variances[0], rel=0.1)


@pytest.mark.parametrize("predictors", [1, 2])
def test_the_sample_of_a_large_table_does_not_depend_on_its_order(predictors):
    rng = np.random.default_rng(6)
    x, order = rng.uniform(1, 5, (50_000, predictors)).round(6), rng.permutation(50_000)
    y = x.sum(axis=1) * (1 + 0.1 * rng.normal(size=len(x)))
    fit, shuffled = fitkit.fit("linear", x, y), fitkit.fit("linear", x[order], y[order])
    assert allowed(fit) == {"uneven_scatter"}
    assert shuffled.details["intervals_allow_for"] == pytest.approx(fit.details["intervals_allow_for"])
    assert_allclose([*shuffled.interval().values()], [*fit.interval().values()], 1e-8)


def test_an_error_of_measurement_between_close_points_hides_no_correlation():
    rng = np.random.default_rng(7)
    x = np.sort(rng.uniform(0, 400, 400))
    y = wandering(rng, x, 2) + rng.normal(0, 0.4, 400)
    exact = sm.GLS(y, sm.add_constant(x), np.exp(-np.abs(x - x[:, None]) / 2) + 0.16 * np.eye(400)).fit()
    assert fitkit.fit("linear", x, y, noise="ar1").stderr["x"] == pytest.approx(exact.bse[1], rel=0.25)


def test_a_tiny_median_gap_sets_no_limit_on_the_correlation():
    rng, x = np.random.default_rng(8), np.sort(np.r_[np.arange(400.0), np.arange(400.0) + 0.001])
    y = wandering(rng, x, 2)
    exact = sm.GLS(y, sm.add_constant(x), np.exp(-np.abs(x - x[:, None]) / 2)).fit()
    assert fitkit.fit("linear", x, y, noise="ar1").stderr["x"] == pytest.approx(exact.bse[1], rel=0.25)


def test_a_flag_that_marks_an_event_does_not_cut_the_series():
    rng, t = np.random.default_rng(9), np.arange(80.0)
    x, y = {"t": t, "after": 1.0 * (t > 40)}, (t > 40) + series(rng, 80, 0.8)
    fit, by_row = (fitkit.fit("linear", x, y, noise="ar1", ordered_by=order) for order in (None, "row"))
    assert fit.stderr == pytest.approx(by_row.stderr)


def test_a_long_time_course_in_duplicate_is_a_long_series():
    rng, x = np.random.default_rng(10), np.repeat(np.arange(100.0), 2)
    fit = fitkit.fit("linear", x, np.repeat(series(rng, 100, 0.6), 2) + rng.normal(0, 0.3, 200))
    assert fit.adjusted_stderr["x"] / fit.stderr["x"] == pytest.approx(np.sqrt(8), rel=0.25)


def test_an_exact_line_far_from_zero_shows_no_correlation():
    fit = fitkit.fit("linear", 1e12 + np.arange(8), 2 * np.arange(8) + 1, noise="ar1")
    assert fit.params["x"] == pytest.approx(2)
