"""Generalised linear models, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit

import fitkit
from fitkit import FitError, FitWarning


def problem(seed, n=120, p=2):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p))
    return random, x, 0.4 + x @ random.normal(size=p) * 0.6


def assert_matches(fit, reference, digits=1e-6):
    count = len(fit.params)
    assert fit.status == "converged" and not fit.warnings
    assert list(fit.params.values()) == pytest.approx(reference.params[:count], rel=digits)
    assert list(fit.stderr.values()) == pytest.approx(reference.bse[:count], rel=digits)


def glm(y, x, family, **more):
    return sm.GLM(y, sm.add_constant(x), family, **more).fit(tol=1e-13)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt", "multistart"])
def test_logistic_regression(seed, solver):
    random, x, heights = problem(seed)
    trials = random.integers(1, 30, len(x))
    y = random.binomial(trials, expit(heights))
    fit = fitkit.fit("linear", x, y, trials=trials, solver=solver)
    reference = glm(np.column_stack([y, trials - y]), x, sm.families.Binomial())
    assert_matches(fit, reference)
    assert (fit.cost, fit.aic) == pytest.approx((reference.deviance, reference.aic))
    assert fit.predict(x) == pytest.approx(reference.fittedvalues)
    assert fit.equation.startswith("logit(y/trials) = ")
    limits = reference.get_prediction(sm.add_constant(x)[:5]).conf_int()
    assert np.transpose(fit.band(x[:5], method="wald")) == pytest.approx(limits, rel=1e-6)


@pytest.mark.parametrize("options", [{"noise": "binomial"}, {"link": "logit"}])
@pytest.mark.parametrize("n", [120, 30_000])
def test_outcomes_may_be_booleans(options, n):
    random, x, heights = problem(3, n)
    y = random.random(n) < expit(heights)
    assert_matches(fitkit.fit("linear", x, y, **options), glm(y * 1.0, x, sm.families.Binomial()))


@pytest.mark.parametrize("unit", [1.0, 1e10])
def test_poisson_regression_in_any_unit_of_exposure(unit):
    random, x, heights = problem(4)
    exposure = random.uniform(0.2, 5, len(x))
    y = random.poisson(exposure * np.exp(heights))
    fit = fitkit.fit("linear", x, y, exposure=exposure * unit)
    reference = glm(y, x, sm.families.Poisson(), exposure=exposure * unit)
    assert_matches(fit, reference)
    assert fit.aic == pytest.approx(reference.aic)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", ["linear", "exp(a + b*x1 + c*x2)"])
def test_negative_binomial_regression(seed, model):
    random, x, heights = problem(seed)
    exposure = random.uniform(1, 9, len(x))
    y = random.poisson(exposure * np.exp(heights) * random.gamma(2, 0.5, len(x)))
    fit = fitkit.fit(model, x, y, exposure=exposure, noise="negative_binomial")
    peer = sm.NegativeBinomial(y, sm.add_constant(x), exposure=exposure)
    reference = peer.fit(peer.fit(disp=0).params, method="newton", disp=0)
    assert_matches(fit, reference, 5e-6)
    assert (fit.details["dispersion"], fit.aic) == pytest.approx(
        (reference.params[-1], reference.aic), rel=1e-5
    )


def test_negative_binomial_without_excess_is_poisson_and_pays_for_its_dispersion():
    x = np.arange(20.0)
    y = np.rint(np.exp(1 + 0.1 * x))
    fit = fitkit.fit("linear", x, y, noise="negative_binomial")
    reference = glm(y, x, sm.families.Poisson())
    assert_matches(fit, reference, 1e-5)
    assert fit.aic == pytest.approx(reference.aic + 2, rel=1e-5)


@pytest.mark.parametrize("noise", ["normal", "proportional"])
def test_a_log_link_serves_measurements_too(noise):
    random, x, heights = problem(5)
    y = 1e-6 * np.exp(heights) * random.gamma(20, 0.05, len(x))
    family = (sm.families.Gaussian if noise == "normal" else sm.families.Gamma)(sm.families.links.Log())
    reference = sm.GLM(y, sm.add_constant(x), family).fit(tol=1e-13, tol_criterion="params")
    assert_matches(fitkit.fit("linear", x, y, link="log", noise=noise), reference)


def test_a_log_link_with_correlated_noise_converges():
    x = np.linspace(0, 4, 60)
    y = np.exp(1 + 0.5 * x) + np.convolve(np.random.default_rng(0).normal(size=62), [0.3] * 3, "valid")
    fit = fitkit.fit("linear", x, y, link="log", noise="ar1")
    assert fit.status == "converged" and abs(fit.params["x"] - 0.5) < 3 * fit.stderr["x"]


def test_plain_poisson_keeps_the_identity_link():
    fit = fitkit.fit("linear", [0, 1, 2, 3], [2, 4, 6, 8], noise="poisson")
    assert list(fit.params.values()) == pytest.approx([2, 2])


@pytest.mark.filterwarnings("ignore:c2 ended")
def test_polynomials_with_held_and_bounded_parameters():
    random, x, heights = problem(6, p=1)
    y, x = random.binomial(10, expit(heights)), x[:, 0]
    counts = np.column_stack([y, 10 - y])
    reference = glm(counts, x, sm.families.Binomial(), offset=0.5 * x**2)
    for c2 in ({"fixed": 0.5}, {"min": 0.5}):
        fit = fitkit.fit("polynomial", x, y, trials=10, params={"c2": c2})
        assert list(fit.params.values()) == pytest.approx([*reference.params, 0.5], rel=1e-6)


def test_intervals_are_the_likelihood_profile():
    random, x, heights = problem(7, n=30, p=1)
    y = 1.0 * (random.random(30) < expit(heights))
    fit = fitkit.fit("linear", x, y, noise="binomial")
    for end in list(fit.interval().values())[1]:
        held = sm.GLM(y, np.ones(30), sm.families.Binomial(), offset=end * x[:, 0]).fit()
        assert held.deviance - fit.cost == pytest.approx(stats.chi2.ppf(0.95, 1), rel=5e-3)


@pytest.mark.parametrize("noise", ["binomial", "poisson", "negative_binomial"])
def test_prediction_limits_are_the_quantiles_of_whole_counts(noise, tmp_path):
    random, x, heights = problem(8, n=4000, p=1)
    role, size = ("trials" if noise == "binomial" else "exposure"), 20
    y = random.binomial(
        size, expit(heights + random.normal(size=len(x)) * (noise == "negative_binomial") * 2)
    )
    fit = fitkit.fit("linear", x, y, noise=noise, **{role: size})
    mean, shape = fit.predict(x[:20]) * size, 1 / fit.details.get("dispersion", 1e-9)
    truth = (
        stats.binom(size, mean / size) if noise == "binomial" else stats.nbinom(shape, shape / (shape + mean))
    )
    limits = np.array(fit.band(x[:20], kind="prediction")) * size
    assert limits == pytest.approx(np.rint(limits))
    assert np.abs(limits - truth.ppf([[0.025], [0.975]])).mean() < 0.15
    fit.save(tmp_path / "fit.json")
    loaded = fitkit.load(tmp_path / "fit.json")
    assert np.array(loaded.band(x[:3])) == pytest.approx(np.array(fit.band(x[:3])))


@pytest.mark.parametrize(
    ("x", "y", "name"),
    [
        ([1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], "Perfect separation"),
        ([1, 2, 3, 3, 5, 6], [0, 0, 0, 1, 1, 1], "Quasi-complete separation.* rows 1, 2, 5 and 6"),
        ([0, 0, 0, 0, 1, 1], [0, 1, 0, 1, 0, 0], "Quasi-complete separation.* no finite estimate of x\\."),
    ],
)
def test_separation_is_named(x, y, name):
    with pytest.warns(FitWarning) as caught:
        fitkit.fit("linear", x, y, noise="binomial")
    with pytest.raises(FitWarning, match=name):
        raise caught[0].message


def test_far_points_are_no_separation():
    x, y = np.array([-400, -2, -1, 0, 1, 2, 500.0]), np.array([0, 0, 1, 0, 1, 1, 1.0])
    assert_matches(
        fitkit.fit("linear", x, y, noise="binomial"), glm(y[1:-1], x[1:-1], sm.families.Binomial())
    )


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2, 6, 3], {"trials": 5}, "no more than its trials.* row 3"),
        ([0.1, 0.2, 0.6, 0.3], {"trials": 5}, "not their proportion"),
        ([0, 1, 2, 1], {"noise": "binomial"}, "0 or 1.* row 3.*trials"),
        ([1, 2, 3, 3], {"trials": 5, "noise": "poisson"}, "takes no `trials`"),
        ([1, 2, 3, 3], {"exposure": 0.3, "noise": "normal"}, "poisson or negative_binomial"),
        ([1, 2, 3.5, 3], {"exposure": 0.5}, "not a whole number in data row 3"),
        ([-1, -2, -3, -3], {"link": "log"}, "no y is positive"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(FitError, match=message):
        fitkit.fit("linear", [1, 2, 3, 4], y, **options)
