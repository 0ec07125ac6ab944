import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline, make_smoothing_spline
from scipy.optimize import minimize, minimize_scalar

import fitkit
from fitkit import FitError


def wave(n=120, noise=0.2, seed=0):
    random = np.random.default_rng(seed)
    x = np.sort(random.uniform(0, 10, n))
    return x, np.sin(x) + noise * random.standard_normal(n)


def textbook(fit, x):
    """The design and the penalty on the fit's knots, by SciPy and quadrature."""
    knots = np.array(fit.details["knots"])
    splines = BSpline(np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3], np.eye(len(knots) + 2), 3)
    nodes, weights = np.polynomial.legendre.leggauss(3)
    halves = np.diff(knots)[:, None] / 2
    bends = splines((knots[:-1, None] + halves * (1 + nodes)).ravel(), 2)
    return splines(x), bends.T * (halves * weights).ravel() @ bends


def series(n, correlation, random):
    noise = random.standard_normal(n)
    for index in range(1, n):
        noise[index] = correlation * noise[index - 1] + np.sqrt(1 - correlation**2) * noise[index]
    return noise


@pytest.mark.parametrize("smoothing", [1e-3, 0.5, 1e4])
def test_a_given_smoothing_is_scipys(smoothing):
    x, y = wave(35)
    weights = np.linspace(1, 3, 35)
    fit = fitkit.fit("spline", x, y, weights=weights, smoothing=smoothing, noise="normal")
    assert fit.predict(x) == pytest.approx(make_smoothing_spline(x, y, weights, smoothing)(x), abs=1e-5)


@pytest.mark.parametrize("noise", ["normal", "ar1"])
def test_reml_and_bands_match_dense_algebra(noise):
    x, y = wave()
    fit = fitkit.fit("spline", x, y, noise=noise)
    design, penalty = textbook(fit, x)
    whitened = fit.estimate.objective.covariance.whiten(fit.estimate.data, np.eye(len(x)))
    precision = whitened @ whitened.T
    gram, moments = design.T @ precision @ design, design.T @ precision @ y

    def deviance(log_smoothing):
        whole = gram + np.exp(log_smoothing) * penalty
        cost = y @ precision @ y - moments @ np.linalg.solve(whole, moments)
        return (len(x) - 2) * np.log(cost) + np.linalg.slogdet(whole)[1] - (len(gram) - 2) * log_smoothing

    smoothing = fit.details["smoothing"]
    assert smoothing == pytest.approx(np.exp(minimize_scalar(deviance, bounds=(-8, 8)).x), rel=5e-3)
    inverse = np.linalg.inv(gram + smoothing * penalty)
    used = np.trace(inverse @ gram)
    assert fit.details["effective_parameters"] == pytest.approx(used)
    assert fit.dof == pytest.approx(len(x) - used)
    assert fit.predict(x) == pytest.approx(design @ inverse @ moments, abs=1e-7)
    held = fitkit.fit("spline", x, y, noise=noise, smoothing=smoothing)
    design, penalty = textbook(held, x)
    inverse = np.linalg.inv(design.T @ precision @ design + smoothing * penalty)
    variances = np.diag(design @ inverse @ design.T) * held.cost / held.dof
    assert held.estimate.curve_errors(x[None]) == pytest.approx(np.sqrt(variances), rel=1e-6)
    assert 1 < np.mean(fit.estimate.curve_errors(x[None]) ** 2 / variances) < 1.15


@pytest.mark.parametrize(("smoothing", "used"), [(1e-40, 30), (1e300, 2)])
def test_extreme_smoothing_interpolates_or_is_straight(smoothing, used):
    fit = fitkit.fit("spline", np.arange(30.0), wave(30)[1], smoothing=smoothing)
    assert fit.details["effective_parameters"] == pytest.approx(used, abs=1e-3)


def test_one_far_x_leaves_the_rest_alone():
    x, y = wave()
    fit = fitkit.fit("spline", np.append(x, 1e7), np.append(y, 0.0))
    assert fit.predict(x) == pytest.approx(fitkit.fit("spline", x, y).predict(x), abs=0.05)


def test_close_points_may_bend_faster(tmp_path):
    x = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
    truth = 10 * (np.exp(-0.1 * x) - np.exp(-2 * x))
    fit = fitkit.fit("spline", x, truth + 0.4 * np.random.default_rng(0).standard_normal(11))
    assert fit.details["penalty"] == "graded"
    assert np.std(fit.predict(x) - truth) < 0.5
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").estimate.verdict.converged


def test_sparse_noisy_points_are_not_chased(shared_data):
    income, food = np.loadtxt(shared_data("field") / "engel.csv", delimiter=",", skiprows=1).T
    assert fitkit.fit("spline", income, food).details["effective_parameters"] < 7


def test_a_line_scores_as_a_line():
    x = np.arange(40.0)
    y = 2 * x + np.tile([1.0, -1.0, -1.0, 1.0], 10)
    spline, line = fitkit.fit("spline", x, y), fitkit.fit("linear", x, y)
    assert (spline.aicc, spline.bic) == pytest.approx((line.aicc, line.bic), abs=1e-3)
    straight = fitkit.fit("spline", x, y, smoothing=1e12)
    assert np.ravel(straight.band(x)) == pytest.approx(np.ravel(line.band(x)), abs=1e-3)


@pytest.mark.parametrize("slope", [0, 3])
def test_exact_data(slope):
    x = np.linspace(0, 1, 30)
    fit = fitkit.fit("spline", x, 5 + slope * x)
    assert fit.status == "converged"
    assert fit.details["effective_parameters"] == pytest.approx(2, abs=0.01)
    assert fit.predict(2.0) == pytest.approx(5 + 2 * slope)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(-20, 20), st.integers(-20, 20))
def test_units_and_order_do_not_matter(seed, x_power, y_power):
    x, y = wave(50, seed=seed)
    order = np.random.default_rng(seed).permutation(50)
    moved = (x + 1000) * 10.0**x_power
    other = fitkit.fit("spline", moved[order], y[order] * 10.0**y_power)
    assert other.predict(moved) / 10.0**y_power == pytest.approx(
        fitkit.fit("spline", x, y).predict(x), abs=1e-5
    )


def test_pieces_are_the_curve():
    fit = fitkit.fit("spline", *wave())
    knots, pieces = np.array(fit.details["knots"]), np.array(fit.details["pieces"])
    x = np.linspace(knots[0], 14, 300)
    own = knots.searchsorted(x, "right") - 1
    assert (pieces[own] * np.vander(x - knots[own], 4, True)).sum(axis=1) == pytest.approx(fit.predict(x))
    assert fit.predict(knots[0] - 2) == pytest.approx(pieces[0, 0] - 2 * pieces[0, 1])


def test_export_is_the_curve():
    fit, names, x = fitkit.fit("spline", *wave()), {}, np.linspace(-2, 12, 200)
    exec(fit.export("python"), names)
    assert names["f"](x) == pytest.approx(fit.predict(x), abs=1e-12)


@pytest.mark.parametrize(
    ("count", "shape"),
    [
        (100, lambda x: np.exp(-(((x - 0.5) / 0.02) ** 2))),
        (400, lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))),
    ],
)
def test_sharp_features_are_not_taken_for_noise(count, shape):
    x = np.linspace(0, 1, count)
    for seed in range(4):
        y = shape(x) + 0.05 * np.random.default_rng(seed).standard_normal(count)
        assert np.std(fitkit.fit("spline", x, y).predict(x) - shape(x)) < 0.07


def test_many_waves_get_the_knots_they_need():
    x = np.linspace(0, 1, 2000)
    truth = np.sin(120 * np.pi * x)
    fit = fitkit.fit("spline", x, truth + 0.2 * np.random.default_rng(0).standard_normal(2000))
    assert np.std(fit.predict(x) - truth) < 0.1


def test_correlated_noise_is_not_chased():
    x = np.linspace(0, 6, 300)
    y = np.sin(x) + 0.3 * series(300, 0.7, np.random.default_rng(2))
    fit = fitkit.fit("spline", x, y)
    assert fit.details["effective_parameters"] < 12
    assert fitkit.fit("spline", x, y, noise="normal").details["effective_parameters"] > 20
    assert fit.details["intervals_allow_for"]["correlation"] == pytest.approx(0.7, abs=0.12)


def test_bands_follow_growing_scatter():
    x = np.linspace(0, 6, 400)
    deviation = 0.02 * np.exp(x / 1.5)
    fit = fitkit.fit("spline", x, np.sin(x) + deviation * np.random.default_rng(0).standard_normal(400))
    low, high = fit.band(x[[40, 360]], kind="prediction")
    assert (high - low) / 3.92 == pytest.approx(deviation[[40, 360]], rel=0.3)


@pytest.mark.parametrize("kind", ["poisson", "binomial"])
def test_counts_minimise_the_penalised_deviance(kind):
    random, x = np.random.default_rng(0), np.linspace(0, 6, 30)
    if kind == "poisson":
        y, cumulant = random.poisson(20 * np.exp(np.sin(x))), np.exp
        fit = fitkit.fit("spline", x, y, exposure=np.full(30, 20))
    else:
        y, cumulant = random.binomial(20, 1 / (1 + np.exp(-np.sin(x)))), lambda h: np.logaddexp(0, h)
        fit = fitkit.fit("spline", x, y, trials=np.full(30, 20))
    design, penalty = textbook(fit, x)

    def cost(c):
        return (
            2 * (20 * cumulant(design @ c) - y * (design @ c)).sum()
            + fit.details["smoothing"] * c @ penalty @ c
        )

    assert fit.status == "converged"
    assert fit.estimate.linear_predictor == pytest.approx(design @ minimize(cost, np.zeros(32)).x, abs=1e-3)


def test_a_rate_on_its_own_scale_stays_positive():
    x = np.linspace(-6, 6, 100)
    counts = np.random.default_rng(0).poisson(30 * np.exp(-(x**2)))
    fit = fitkit.fit("spline", x, counts, noise="poisson", link="identity")
    assert fit.status == "converged"
    assert fit.predict(np.linspace(-6, 6, 999)).min() >= 0
    assert fit.predict(0.0) == pytest.approx(30, rel=0.25)
    assert "intervals_allow_for" not in fit.details


def test_separation_is_no_fit():
    x = np.arange(30.0)
    fit = fitkit.fit("spline", x, 1.0 * (x > 14), noise="binomial")
    assert fit.status == "not_converged"


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_outliers_are_resisted(loss):
    x, y = wave()
    y[[10, 50, 51, 90]] += [30, -1e4, 20, 50]
    fit = fitkit.fit("spline", x, y, loss=loss)
    assert fit.status == "converged"
    assert np.std(fit.predict(x) - np.sin(x)) < 0.1
    assert {11, 51, 52, 91} <= set(fit.details["downweighted"])


@pytest.mark.parametrize("shape", ["increasing", "decreasing", "convex", ["increasing", "concave"]])
def test_shape_holds_everywhere(shape):
    x, y = wave()
    fit = fitkit.fit("spline", x, y + x / 2, shape=shape)
    curve = fit.predict(np.linspace(-1, 11, 500))
    rules = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}
    for order, sign in map(rules.get, np.atleast_1d(shape)):
        assert (sign * np.diff(curve, order)).min() > -1e-9
    assert fit.status == "converged"
    assert np.mean(fit.residuals) == pytest.approx(0, abs=1e-8)
    assert 1 - 1e-6 < fit.details["effective_parameters"] < 12


def test_a_monotone_spline_is_the_best_one():
    x, y = wave(25)
    fit = fitkit.fit("spline", x, y + x / 2, shape="increasing", smoothing=0.3, noise="normal")
    design, penalty = textbook(fit, x)
    best = minimize(
        lambda c: ((design @ c - y - x / 2) ** 2).sum() + 0.3 * c @ penalty @ c,
        np.zeros(len(penalty)),
        constraints={"type": "ineq", "fun": np.diff},
        options={"maxiter": 500, "ftol": 1e-12},
    )
    assert fit.predict(x) == pytest.approx(design @ best.x, abs=2e-3)


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"noise": "ar1"}, {"noise": "negative_binomial"}])
def test_saving_keeps_curve_and_bands(options, tmp_path):
    x = np.linspace(0, 6, 80)
    y = np.random.default_rng(0).negative_binomial(5, 5 / (5 + 30 * np.exp(np.sin(x))))
    fit = fitkit.fit("spline", x, y, **options)
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert fit.status == "converged"
    assert np.array_equal(loaded.band(x, kind="prediction"), fit.band(x, kind="prediction"))
    assert str(loaded) == str(fit)
    assert len(str(fit).splitlines()) < 16


def test_damaged_knots_are_refused(tmp_path):
    path = tmp_path / "fit.json"
    fitkit.fit("spline", *wave()).save(path)
    saved = json.loads(path.read_text())
    saved["state"]["curve"]["knots"][3] = 7.0
    path.write_text(json.dumps(saved))
    with pytest.raises(FitError, match="damaged"):
        fitkit.load(path)


def test_dates_and_inverse_prediction():
    days = np.datetime64("2020-01-01") + np.arange(200)
    y = np.tanh((np.arange(200) - 100) / 30) + 0.05 * np.random.default_rng(0).standard_normal(200)
    (crossing,) = fitkit.fit("spline", days, y).invert(0.0)
    assert days[96] < crossing.low < crossing.x < crossing.high < days[104]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": "absolute"}, "loss: absolute"),
        ({"loss": "huber", "noise": "ar1"}, "huber together with noise: ar1"),
        ({"params": {"a": 1}}, "no named parameters"),
        ({"shape": ["convex", "concave"]}, "both convex and concave"),
        ({"smoothing": 0}, "smoothing"),
        ({"solver": "qr"}, "reml"),
        ({"sigma": np.ones(120), "sigma_x": np.ones(120)}, "sigma_x"),
        ({"covariance": np.eye(120) + 0.1}, "covariance"),
        ({"censored": np.arange(120) // 119}, "censored"),
    ],
)
def test_refusals_name_the_cause(options, words):
    with pytest.raises(FitError, match=words):
        fitkit.fit("spline", *wave(), **options)


def test_bands_are_bayesian_only():
    with pytest.raises(FitError, match="no bootstrap"):
        fitkit.fit("spline", *wave()).band(1.0, method="bootstrap")
