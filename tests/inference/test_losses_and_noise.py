import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitkit
from fitkit.plugin import Data, Objective

pytestmark = pytest.mark.filterwarnings("ignore:The Identity link")

RNG = np.random.default_rng(2)
X = np.linspace(0, 10, 200)
DESIGN = sm.add_constant(X)
DIRTY = 1 + 0.5 * X + 0.3 * RNG.normal(size=200)
DIRTY[[20, 90, 150]] += 8
COUNTS = RNG.poisson(20 * np.exp(-0.5 * X))
POSITIVE = 20 * np.exp(-0.3 * X) * RNG.gamma(25, 1 / 25, 200)
LINKS = sm.families.links


def values(named):
    return np.array(list(named.values()))


def opaque(x, a, b):
    return np.exp(a + b * np.ascontiguousarray(x))


@pytest.mark.parametrize("model", ["exp(a + b*x)", opaque])
def test_counts_with_zeros_match_a_poisson_glm(model):
    assert (COUNTS == 0).sum() > 20
    fit = fitkit.fit(model, X, COUNTS, noise="poisson")
    peer = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose(values(fit.params), peer.params, 1e-6)
    assert_allclose(values(fit.stderr), peer.bse, 1e-6)
    assert_allclose([fit.cost, fit.aic], [peer.deviance, peer.aic], 1e-6)
    assert_allclose(np.transpose(fit.band(X)), peer.get_prediction().conf_int(), 1e-6)


def test_a_line_through_counts_matches_the_identity_link():
    counts = np.random.default_rng(3).poisson(2 + X)
    fit = fitkit.fit("linear", X, counts, noise="poisson")
    peer = sm.GLM(counts, DESIGN, sm.families.Poisson(LINKS.Identity())).fit(tol=1e-13)
    assert_allclose(values(fit.params), peer.params, 1e-6)
    assert_allclose(values(fit.stderr), peer.bse, 1e-6)


def test_prediction_band_of_counts_has_poisson_quantiles_where_the_curve_is_sure():
    counts = np.random.default_rng(3).poisson(6.0, 100_000)
    fit = fitkit.fit("linear", np.linspace(0, 1, len(counts)), counts, noise="poisson")
    assert fit.band(0.5, kind="prediction") == stats.poisson(6).interval(0.95)


@pytest.mark.parametrize("sign", [1, -1])
def test_proportional_noise_matches_a_gamma_glm(sign):
    fit = fitkit.fit(f"{sign}*exp(a + b*x)", X, sign * POSITIVE, noise="proportional")
    peer = sm.GLM(POSITIVE, DESIGN, sm.families.Gamma(LINKS.Log())).fit(tol=1e-13)
    assert_allclose(values(fit.params), peer.params, 1e-7)
    assert_allclose(values(fit.stderr), peer.bse, 1e-6)
    assert_allclose(fit.cost, peer.deviance, 1e-9)
    assert fit.aic == pytest.approx(peer.aic + 2, abs=1.5)


def test_ar1_matches_generalised_least_squares_in_any_row_order():
    lags = np.abs(np.subtract.outer(np.arange(200), np.arange(200)))
    y = 1 + X + np.linalg.cholesky(0.6**lags) @ np.random.default_rng(4).normal(size=200)
    order = np.random.default_rng(5).permutation(200)
    fit = fitkit.fit("linear", X[order], y[order], noise="ar1")
    rho = fit.details["lag1_correlation"]
    peer = sm.GLS(y, DESIGN, rho**lags).fit()
    assert_allclose(values(fit.params), peer.params, 1e-9)
    assert_allclose(values(fit.stderr), peer.bse, 1e-9)
    assert_allclose(fit.aic, peer.aic + 4, 1e-9)

    def restricted(rho):
        gls = sm.GLS(y, DESIGN, rho**lags).fit()
        spread = np.linalg.slogdet(rho**lags)[1] - np.linalg.slogdet(gls.normalized_cov_params)[1]
        return 198 * np.log(gls.ssr) + spread

    assert rho == pytest.approx(optimize.minimize_scalar(restricted, bounds=(0, 0.9)).x, abs=2e-3)


def test_huber_matches_rlm():
    fit = fitkit.fit("linear", X, DIRTY, loss="huber")
    peer = sm.RLM(DIRTY, DESIGN, sm.robust.norms.HuberT()).fit()
    assert_allclose(fit.details["scale"], peer.scale, 0.02)
    assert_allclose(values(fit.params), peer.params, 1e-3)
    assert_allclose(values(fit.stderr), peer.bse, 0.02)
    assert {21, 91, 151} <= set(fit.details["downweighted"])


@pytest.mark.parametrize(("loss", "tuning"), [("huber", 1.345), ("cauchy", 2.385)])
@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt", "nelder_mead"])
def test_robust_minimum_matches_scipy_at_one_scale_for_every_solver(loss, tuning, solver):
    fit = fitkit.fit("linear", X, DIRTY, loss=loss, solver=solver)
    scale = fitkit.fit("linear", X, DIRTY, loss=loss).details["scale"]
    peer = optimize.least_squares(
        lambda p: DESIGN @ p - DIRTY, [1, 0.5], loss=loss, f_scale=tuning * scale, xtol=1e-14, ftol=1e-14
    )
    assert fit.details["scale"] == scale
    assert_allclose(fit.cost, 2 * peer.cost, 1e-8)
    assert_allclose(values(fit.params), peer.x, 1e-4)


def test_absolute_loss_matches_median_regression():
    fit = fitkit.fit("linear", X, DIRTY, loss="absolute")
    peer = sm.QuantReg(DIRTY, DESIGN).fit(vcov="iid", p_tol=1e-10, max_iter=5000)
    assert fit.cost <= np.abs(peer.resid).sum() * (1 + 1e-12)
    assert_allclose(values(fit.params), peer.params, 1e-4)
    assert_allclose(values(fit.stderr), peer.bse, 0.25)  # the two estimate the density differently


@pytest.mark.parametrize("loss", ["absolute", "huber", "cauchy"])
@pytest.mark.parametrize(
    ("model", "curve"),
    [("a*exp(-k*x)", 5 * np.exp(-0.4 * X)), ({"name": "piecewise", "segments": 2}, np.maximum(X - 4, 0))],
    ids=["formula", "piecewise"],
)
def test_outliers_neither_move_a_robust_fit_nor_swell_its_errors(loss, model, curve):
    dirty = curve + DIRTY - 1 - 0.5 * X
    clean = np.delete(np.arange(200), [20, 90, 150])
    fit, reference = fitkit.fit(model, X, dirty, loss=loss), fitkit.fit(model, X[clean], dirty[clean])
    assert (np.abs(values(fit.params) - values(reference.params)) < 2 * values(reference.stderr)).all()
    assert_allclose(values(fit.stderr), values(reference.stderr) * (1.25 if loss == "absolute" else 1), 0.3)
    assert {21, 91, 151} <= set(fit.details["downweighted"])


@pytest.mark.parametrize("loss", ["absolute", "huber", "cauchy"])
@pytest.mark.parametrize(
    ("model", "curve"),
    [
        ("linear", 2 + 3 * X[::10]),
        ("a*exp(-k*x)", 4 * np.exp(-X[::10] / 3)),
        ({"name": "piecewise", "segments": 2}, np.maximum(X[::10] - 6.2, 0)),
    ],
    ids=["line", "formula", "piecewise"],
)
def test_robust_fit_of_points_that_are_exact_but_for_one(loss, model, curve):
    fit = fitkit.fit(model, X[::10], curve + 5 * (np.arange(20) == 7), loss=loss)
    assert fit.status == "converged"
    assert_allclose(fit.predict(X[::10]), curve, atol=1e-6)
    assert fit.details["downweighted"] == [8]


@given(
    st.integers(0, 10**6), st.floats(-12, 12), st.floats(-5, 5), st.sampled_from(["poisson", "proportional"])
)
def test_residuals_square_to_the_deviance_and_have_its_slope(count, power, gap, noise):
    y = float(count) if noise == "poisson" else 10.0**power
    fitted = (y or 1.0) * np.exp(gap**3 / 25)
    data = Data(("x",), np.zeros((1, 1)), np.array([y]))
    (residual,), ((slope,),) = Objective.named("squared", noise).residuals(
        data, np.array([fitted]), np.ones((1, 1))
    )
    deviance = 2 * (special.kl_div(y, fitted) if noise == "poisson" else special.kl_div(1.0, y / fitted))
    assert residual**2 == pytest.approx(deviance, rel=1e-5, abs=1e-14 * (1 + count))
    pull = (fitted - y) / fitted ** (1 if noise == "poisson" else 2)
    assert residual * slope == pytest.approx(pull, rel=1e-5, abs=1e-14 / (1 if noise == "poisson" else y))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"noise": "poisson"}, "negative in data row 2"),
        ({"noise": "proportional"}, "one sign"),
        ({"noise": "poisson", "sigma": 1.0}, "Give one of them"),
    ],
)
def test_data_that_the_noise_cannot_have_made_are_refused(options, words):
    with pytest.raises(fitkit.FitError, match=words):
        fitkit.fit("linear", [1, 2, 3, 4], [1, -2, 3, 4], **options)


@given(st.lists(st.integers(-2, 2), min_size=3, max_size=3), st.integers(5, 8))
def test_a_series_that_the_curve_fits_exactly(coefficients, count):
    x = np.arange(count) / 3
    fit = fitkit.fit("polynomial", x, np.polyval(coefficients, x), degree=2, noise="ar1")
    assert_allclose(values(fit.params), coefficients[::-1], atol=1e-9)
    assert {finding.kind for finding in fit.diagnose()} <= {"flat"}


@pytest.mark.parametrize("y", [[1, 2.5, 3, 4.2], [0, 1e-5, 0, 3e-5], [1e6, 1e6 + 0.5, 2e6, 3e6 + 0.1]])
@pytest.mark.parametrize("weights", [None, [1, 3, 1, 3]])
def test_fractions_are_not_counts(y, weights):
    with pytest.raises(fitkit.FitError, match=r"not a whole number in data rows 2 and 4.*proportional"):
        fitkit.fit("linear", [1, 2, 3, 4], y, weights=weights, noise="poisson")


def test_counts_may_be_exported_inexactly_or_given_as_rates():
    plain = values(fitkit.fit("a*exp(-k*x)", X, COUNTS, noise="poisson").stderr)
    inexact = fitkit.fit("a*exp(-k*x)", X, COUNTS * 1.00002, noise="poisson")
    rates = fitkit.fit("a*exp(-k*x)/7", X, COUNTS / 7, weights=np.full(200, 7), noise="poisson")
    assert_allclose([values(inexact.stderr), values(rates.stderr)], [plain, plain], 1e-4)


def test_a_saved_fit_of_fractional_counts_still_opens(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("fitkit_noise.Poisson.check", lambda noise, data: None)
        fit = fitkit.fit("a*exp(-k*x)", X, POSITIVE, noise="poisson")
        fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").interval()["k"] == pytest.approx(fit.interval()["k"])


@pytest.mark.parametrize("shape", [0.3, 4, 3000])
@pytest.mark.parametrize("weights", [None, 1 + X])
def test_the_aic_of_proportional_noise_is_the_gamma_likelihoods(shape, weights):
    y = 20 * np.exp(-0.3 * X) * np.random.default_rng(0).gamma(shape, 1 / shape, 200)
    fit = fitkit.fit("a*exp(-k*x)", X, y, weights=weights, noise="proportional")

    def deviance(log_shape):
        k = np.exp(log_shape) * (1 if weights is None else weights)
        return -2 * stats.gamma.logpdf(y, k, scale=fit.predict(X) / k).sum()

    assert fit.aic == pytest.approx(optimize.minimize_scalar(deviance, (0, 1)).fun + 2 * 3, abs=1e-6)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
@pytest.mark.parametrize("model", ["a*sin(w*x + p) + c", "a*exp(-k*x) + c", "polynomial"])
def test_the_search_for_a_robust_scale_also_finds_the_fit(model, loss):
    rng, x = np.random.default_rng(0), np.linspace(0, 5, 300)
    y = (2 * np.sin(4 * x + 1) if "sin" in model else 3 * np.exp(-x)) + 0.1 * rng.standard_t(2, 300)
    solver = "levenberg_marquardt" if model == "polynomial" else "multistart"
    fit, anew = fitkit.fit(model, x, y, loss=loss), fitkit.fit(model, x, y, solver, loss=loss)
    assert fit.status == "converged"
    assert fit.params == pytest.approx(anew.params, rel=1e-6)
    assert fit.stderr == pytest.approx(anew.stderr, rel=1e-6)
