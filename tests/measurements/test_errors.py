"""Errors in x, covariances, censoring and priors, against independent answers."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import fitkit

X = np.linspace(0.5, 6, 40)
DECAY = "a*exp(-k*x) + c"
COVARIANCE = 0.01 * (0.7 ** abs(X[:, None] - X) + 0.3 * np.eye(40)) * np.outer(1 + X / 6, 1 + X / 6)


def decay(x, a, k, c):
    return a * np.exp(-k * np.asarray(x)) + c


def noise(seed, size=0.1):
    return np.random.default_rng(seed).normal(0, size, len(X))


def values(named):
    return list(named.values())


def odrpack(function, x, y, sigma_x, sigma, start):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        odr = pytest.importorskip("scipy.odr")
    model = odr.Model(lambda beta, x: function(x, *beta))
    run = odr.ODR(odr.RealData(x, y, sigma_x, sigma), model, start, sstol=1e-15, partol=1e-15, maxit=500)
    run.set_job(deriv=1)
    return run.run()


def wave(x, a, w):
    return a * np.sin(w * x)


@pytest.mark.parametrize(
    ("model", "function", "truth", "size"),
    [
        (DECAY, decay, (5, 0.7, 1), 0.1),
        (decay, decay, (5, 0.7, 1), 0.1),
        ("linear", lambda x, a, b: a + b * x, (1, 2), 0.3),
        ("a*sin(w*x)", wave, (2, 1.5), 0.15),
        ({"name": "polynomial", "degree": 2}, lambda x, a, b, c: a + b * x + c * x**2, (1, -2, 0.5), 0.1),
    ],
)
def test_errors_in_x_equal_odrpack(model, function, truth, size):
    sigma_x, sigma = size * np.linspace(0.5, 1.5, 40), np.full(40, 0.1)
    x, y = X + noise(1, 1) * sigma_x, function(X, *truth) + noise(2)
    fit, peer = (
        fitkit.fit(model, x, y, sigma=sigma, sigma_x=sigma_x),
        odrpack(function, x, y, sigma_x, sigma, truth),
    )
    assert values(fit.params) == pytest.approx(peer.beta, rel=1e-5)
    assert values(fit.stderr) == pytest.approx(np.sqrt(peer.cov_beta.diagonal()), rel=1e-4)
    assert fit.rss == pytest.approx(peer.sum_square, rel=1e-8)


def test_swapping_the_axes_gives_the_same_line():
    x, y = X + noise(1, 0.4), 1 + 2 * X + noise(2, 0.3)
    slope = fitkit.fit("a + b*x", x, y, sigma=0.3, sigma_x=0.4).interval()["b"]
    inverse = fitkit.fit("a + b*x", y, x, sigma=0.4, sigma_x=0.3).interval()["b"]
    assert slope == pytest.approx((1 / inverse[1], 1 / inverse[0]), rel=1e-4)


@pytest.mark.parametrize("model", ["linear", "a + b*x"])
def test_a_covariance_equals_gls(model):
    y = 1 + 2 * X + np.linalg.cholesky(COVARIANCE) @ noise(3, 1)
    y[5] = np.nan
    kept = np.isfinite(y)
    peer = sm.GLS(y[kept], sm.add_constant(X[kept]), COVARIANCE[kept][:, kept]).fit(cov_type="fixed scale")
    with pytest.warns(fitkit.FitWarning, match="Left out"):
        fit = fitkit.fit(model, X, y, covariance=COVARIANCE, missing="drop")
    assert values(fit.params) == pytest.approx(peer.params, rel=1e-9)
    assert values(fit.stderr) == pytest.approx(peer.bse, rel=1e-9)
    assert (fit.rss, fit.r_squared) == pytest.approx((peer.ssr, peer.rsquared))


def clipped(y, low, high):
    return np.clip(y, low, high), (y > high) * 1 - (y < low)


@pytest.mark.parametrize("spread", [{}, {"sigma": 0.5}, {"weights": 1 + X}])
@pytest.mark.parametrize("limits", [(4, 11), (10, 99)])
def test_censoring_equals_a_direct_maximisation(spread, limits):
    y, sides = clipped(1 + 2 * X + noise(4, 0.5), *limits)

    def misfit(p):
        sd = np.full(40, spread.get("sigma") or np.exp(p[-1])) / np.sqrt(spread.get("weights", 1))
        z = (p[0] + p[1] * X - y) / sd
        return -np.where(sides, stats.norm.logcdf(sides * z), stats.norm.logpdf(z) - np.log(sd)).sum()

    start = [1, 2] if "sigma" in spread else [1, 2, 0]
    best = optimize.minimize(misfit, start, method="Nelder-Mead", tol=1e-11, options={"maxiter": 5000})
    fit = fitkit.fit("linear", X, y, censored=sides, **spread)
    assert values(fit.params) == pytest.approx(best.x[:2], rel=1e-5)
    errors = np.sqrt(np.linalg.inv(approx_hess(best.x, misfit)).diagonal())
    assert values(fit.stderr) == pytest.approx(errors[:2], rel=1e-4)
    if "sigma" not in spread:
        assert fit.details["scale"] == pytest.approx(np.exp(best.x[2]), rel=1e-5)
        assert fit.aic == pytest.approx(2 * best.fun + 6)


def test_a_prior_is_one_more_measurement():
    y, prior = 1 + 2 * X + noise(5), {"x": {"prior": {"mean": 2.02, "sd": 0.01}}}
    for sigma in (0.1, None):
        fit = fitkit.fit("linear", X, y, sigma=sigma, params=prior)
        deviations = np.append(np.full(40, sigma or (fit.rss / fit.dof) ** 0.5), 0.01)
        design = np.vstack([sm.add_constant(X), [0, 1]])
        peer = sm.WLS(np.append(y, 2.02), design, deviations**-2).fit(cov_type="fixed scale")
        assert values(fit.params) == pytest.approx(peer.params, rel=1e-6)
        assert values(fit.stderr) == pytest.approx(peer.bse, rel=1e-6)


def test_a_prior_holds_a_separated_logistic_regression():
    signs = np.sign(X - 3)
    best = optimize.minimize(
        lambda p: np.logaddexp(0, -signs * (p[0] + p[1] * X)).sum() + p[1] ** 2 / 8, [0, 0], tol=1e-9
    )
    fit = fitkit.fit("linear", X, signs > 0, noise="binomial", params={"x": {"prior": {"mean": 0, "sd": 2}}})
    assert values(fit.params) == pytest.approx(best.x, rel=1e-5) and not fit.warnings


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_prior_keeps_its_weight_in_any_unit_of_y(unit):
    y = unit * (decay(X, 5, 0.7, 1) + noise(6))
    plain = fitkit.fit(DECAY, X, y, noise="normal")
    vague, sharp = (
        fitkit.fit(DECAY, X, y, params={"k": {"prior": {"mean": 0.7, "sd": sd}}}) for sd in (1e3, 1e-5)
    )
    assert values(vague.stderr) == pytest.approx(values(plain.stderr), rel=1e-5)
    assert sharp.stderr["k"] == pytest.approx(1e-5, rel=1e-4)
    product = fitkit.fit(
        "a*b*x", X, unit * (6 * X + noise(6)), params={"b": {"prior": {"mean": 2, "sd": 0.1}}}
    )
    assert (product.params["a"], product.stderr["a"]) == pytest.approx((3 * unit, 0.15 * unit), rel=0.01)


Y = decay(X, 5, 0.7, 1) + noise(7)
PRIOR = {"params": {"k": {"prior": {"mean": 0.7, "sd": 0.02}}}}
LIMITED, SIDES = clipped(Y, 1.3, 9)
KINDS = {
    "sigma_x": (Y, {"sigma": 0.1, "sigma_x": 0.03}),
    "covariance": (
        decay(X, 5, 0.7, 1) + np.linalg.cholesky(COVARIANCE) @ noise(7, 1),
        {"covariance": COVARIANCE},
    ),
    "censored": (LIMITED, {"censored": SIDES}),
    "prior": (Y, PRIOR),
    "robust prior": (Y, {"loss": "huber", **PRIOR}),
    "censored prior": (LIMITED, {"censored": SIDES, **PRIOR}),
    "sigma_x prior": (Y, {"sigma": 0.1, "sigma_x": 0.03, **PRIOR}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_methods_agree_and_a_saved_fit_is_the_same(kind, tmp_path):
    y, options = KINDS[kind]
    fit = fitkit.fit(DECAY, X, y, **options)
    profile = np.ptp(values(fit.interval()), axis=1)
    assert np.ptp(values(fit.interval(method="wald")), axis=1) == pytest.approx(profile, rel=0.15)
    assert np.ptp(values(fit.interval(method="bootstrap", resamples=150)), axis=1) == pytest.approx(
        profile, rel=0.4
    )
    assert not fit.diagnose() and "interval" in str(fit)
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert np.allclose(loaded.band(X, kind="prediction"), fit.band(X, kind="prediction"), rtol=1e-9)
    for one in fitkit.fit_many(DECAY, X, [y, y], **options):
        assert one.stderr == pytest.approx(fit.stderr)


@pytest.mark.parametrize("kind", ["covariance", "censored", "prior", "tie"])
def test_parameters_by_group_equal_the_formula_written_out(kind):
    y, options = KINDS.get(kind, (Y, {"params": {"c": {"equals": "k + 0.3"}}}))
    odd = np.arange(40) % 2
    fit = fitkit.fit("a[g]*exp(-k*t) + c", {"t": X, "g": np.array(["p", "q"])[odd]}, y, **options)
    by_hand = fitkit.fit("(p*(1 - g) + q*g)*exp(-k*t) + c", {"t": X, "g": odd}, y, noise="normal", **options)
    assert values(fit.params) == pytest.approx(values(by_hand.params), rel=1e-5)
    assert values(fit.stderr) == pytest.approx(values(by_hand.stderr), rel=1e-4)


def test_censored_fits_are_compared_by_their_likelihoods():
    line, curve = (fitkit.fit(model, X, LIMITED, censored=SIDES) for model in ("linear", DECAY))
    assert fitkit.compare(line, curve).statistic == pytest.approx(line.aic - curve.aic + 2)


def test_curves_with_a_covariance_share_a_parameter():
    y, options = KINDS["covariance"]
    alone, fits = fitkit.fit(DECAY, X, y, **options), fitkit.fit_many(DECAY, X, [y, y], shared="k", **options)
    assert fits[0].params == pytest.approx(alone.params)
    assert fits[0].stderr["k"] == pytest.approx(alone.stderr["k"] / 2**0.5)
    assert fits.joint.stderr["k"] == pytest.approx(fits[0].stderr["k"])


@pytest.mark.parametrize("kind", ["sigma_x", "covariance", "censored"])
def test_a_saved_fit_of_a_function_opens(kind, tmp_path):
    y, options = KINDS[kind]
    fit = fitkit.fit(decay, X, y, **options)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json", model=decay).predict(1) == fit.predict(1)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("linear", {"sigma_x": 0.1}, "needs `sigma`"),
        ("linear", {"sigma_x": -1, "sigma": 1}, "negative"),
        ("piecewise", {"sigma_x": 1, "sigma": 1}, "cannot honour `sigma_x`"),
        ("linear_tree", {"censored": SIDES}, "cannot honour `censored`"),
        (lambda x, a: a * np.cumsum(x), {"sigma_x": 1, "sigma": 1}, "depend on the others"),
        ("linear", {"censored": 2 * SIDES}, "must be -1"),
        ("linear", {"censored": 1}, "0 points not censored"),
        ("linear", {"censored": SIDES, "loss": "huber"}, "loss: huber"),
        ("linear", {"censored": SIDES, "covariance": COVARIANCE}, "in one fit"),
        ("linear", {"covariance": np.ones((40, 40))}, "positive definite"),
        ("linear", {"covariance": np.tril(COVARIANCE)}, "symmetric"),
        ("linear", {"covariance": np.eye(3)}, "40 points"),
        ("linear", {"covariance": COVARIANCE, "sigma": 1}, "place of `sigma`"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(model, options, message):
    with pytest.raises(fitkit.FitError, match=message):
        fitkit.fit(model, X, Y, **options)
