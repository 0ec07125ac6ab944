"""The probit and cloglog links, against R's glm, statsmodels and the likelihood itself."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import fitkit
from fitkit import FitWarning
from fitkit.core.link import LINKS

ROW = np.arange(24)
X, TRIALS = 1 + ROW / 4, 4.0 * (1 + ROW % 3)
Y = np.round(TRIALS * special.expit(X - 4 + np.sin(7 * ROW + 1)))
IN_R = {
    "probit": (
        [-2.09417, 0.5188122],
        [0.28977698, 0.06773746],
        -30.6743898,
        [-2.6787, -1.5445, 0.3907, 0.6548],
        6.506634,
    ),
    "cloglog": (
        [-2.766752, 0.5660686],
        [0.37998237, 0.07725121],
        -31.9070438,
        [-3.5307, -2.0776, 0.4253, 0.7156],
        6.361039,
    ),
}
"""From glm: coef, its errors, logLik, confint, and dose.p at 0.9."""
LAWS = {"probit": stats.norm, "cloglog": stats.gumbel_l}
PEERS = {"probit": sm.families.links.Probit(), "cloglog": sm.families.links.CLogLog()}
pytestmark = pytest.mark.parametrize("link", LAWS)


def log_likelihood(link, predicted, y):
    return np.where(y, LAWS[link].logcdf(predicted), LAWS[link].logsf(predicted)).sum()


def glm(link, x, y, trials):
    family = sm.families.Binomial(PEERS[link])
    return sm.GLM(np.column_stack([y, trials - y]), sm.add_constant(x), family).fit(tol=1e-14)


@pytest.mark.parametrize("solver", ["auto", "levenberg_marquardt"])
def test_it_is_rs_glm_also_after_loading(link, solver, tmp_path):
    values, errors, likelihood, limits, dose = IN_R[link]
    fitkit.fit("linear", X, Y, trials=TRIALS, link=link, solver=solver).save(tmp_path / "fit.json")
    fit = fitkit.load(tmp_path / "fit.json")
    assert fit.status == "converged" and fit.equation.startswith(f"{link}(y/trials) = ")
    assert [*fit.params.values(), *fit.stderr.values()] == pytest.approx(values + errors, rel=1e-5)
    assert fit.log_likelihood == pytest.approx(likelihood)
    assert np.ravel(list(fit.interval().values())) == pytest.approx(limits, rel=1e-3)
    (crossing,) = fit.invert(0.9)
    assert crossing.low < crossing.x == pytest.approx(dose, rel=1e-5) and crossing.x < crossing.high
    band = glm(link, X, Y, TRIALS).get_prediction().conf_int()
    assert np.transpose(fit.band(X, method="wald")) == pytest.approx(band, rel=1e-4)
    assert fit.export("latex").count(rf"\operatorname{{{link}}}") == 1


def test_the_log_odds_and_their_derivatives_keep_their_digits(link):
    predicted, step = np.array([-200, -35, -9, -1, 0, 0.5, 3, 9, 35]), 1e-5
    log_odds, slopes = LINKS[link].log_odds(predicted)
    assert log_odds == pytest.approx(LAWS[link].logcdf(predicted) - LAWS[link].logsf(predicted), rel=1e-12)
    differences = np.subtract(*(LINKS[link].log_odds(predicted + side * step) for side in (1, -1))) / (
        2 * step
    )
    assert slopes == pytest.approx(differences[0], rel=1e-6)
    assert LINKS[link].log_odds_bend(predicted, slopes) == pytest.approx(differences[1], rel=1e-6, abs=1e-8)


def test_a_tiny_probability_keeps_its_digits(link):
    fit = fitkit.fit("linear", X, Y, trials=TRIALS, link=link)
    (intercept, slope), x = fit.params.values(), np.array([-30.0, -15])
    assert fit.predict(x) == pytest.approx(LAWS[link].cdf(intercept + slope * x), rel=1e-9, abs=0)
    assert fit.predict([-1e9, 1e9]) == pytest.approx([0, 1], abs=1e-100)


@pytest.mark.parametrize("far", [-12, 6, 12, 40, 1000])
def test_a_wrong_outcome_far_in_a_tail_counts_in_full(link, far):
    random = np.random.default_rng(1)
    x = np.append(random.normal(size=50_000), far)
    y = np.append(random.random(50_000) < LAWS[link].cdf(2 * x[:-1]), far < 0)
    fit = fitkit.fit("linear", x, y, link=link)
    values, errors = (np.array(list(one.values())) for one in (fit.params, fit.stderr))

    def at(values):
        return log_likelihood(link, values[0] + values[1] * x, y)

    assert fit.status == "converged" and fit.log_likelihood == pytest.approx(at(values), abs=1e-6)
    for step in np.diag(errors / 1000):
        assert max(at(values + step), at(values - step)) < at(values)


def test_separated_outcomes_get_the_limit_of_the_profile(link):
    with pytest.warns(FitWarning, match="Perfect separation"):
        fit = fitkit.fit("linear", X, X > 4, link=link)
    low, high = fit.interval()["x"]
    best = optimize.minimize_scalar(lambda at: -log_likelihood(link, low * (X - at), X > 4), (4, 4.2))
    assert high == np.inf and 2 * best.fun == pytest.approx(stats.chi2.ppf(0.95, 1), rel=0.01)


def test_a_level_of_zeros_spoils_no_other(link):
    x = {"x": np.append(X, X[:4]), "group": ["a"] * 24 + ["b"] * 4}
    with pytest.warns(FitWarning, match=r"Quasi-complete.*group\[b\]"):
        fit = fitkit.fit("linear", x, np.append(Y, [0] * 4), trials=np.append(TRIALS, [5] * 4), link=link)
    assert (fit.params["x"], fit.stderr["x"]) == pytest.approx([own[1] for own in IN_R[link][:2]], rel=1e-4)
    assert fit.interval()["group[b]"][0] == -np.inf


def test_many_curves_are_each_fitted_as_alone(link):
    rows = np.random.default_rng(0).binomial(10, LAWS[link].cdf(X / 2 - 2), (40, 24))
    fits = fitkit.fit_many("polynomial", X, rows, trials=10, link=link, degree=1)
    for at in (0, 39):
        peer = glm(link, X, rows[at], 10)
        assert [*fits[at].params.values(), *fits[at].stderr.values()] == pytest.approx(
            [*peer.params, *peer.bse], rel=1e-5
        )


def test_it_serves_normal_noise(link):
    y = LAWS[link].cdf(X - 4) + np.sin(7 * ROW) / 30
    fit = fitkit.fit("linear", X, y, link=link, noise="normal")
    expected = optimize.curve_fit(lambda x, a, b: LAWS[link].cdf(a + b * x), X, y, (-4, 1), ftol=1e-14)
    assert list(fit.params.values()) == pytest.approx(expected[0], rel=1e-5)
    assert fit.covariance == pytest.approx(expected[1], rel=1e-3)


@pytest.mark.parametrize("model", ["piecewise", "spline", "linear_tree"])
def test_a_bent_curve_is_found_and_saved(link, model, tmp_path):
    x = np.linspace(0, 10, 200)
    truth = LAWS[link].cdf(-2 + 0.6 * x - 1.1 * np.maximum(x - 5, 0))
    y = np.random.default_rng(0).binomial(50, truth)
    fit = fitkit.fit(model, x, y, trials=50, link=link)
    assert fit.status == "converged" and np.abs(fit.predict(x) - truth).max() < 0.06
    assert fit.log_likelihood == pytest.approx(stats.binom.logpmf(y, 50, fit.predict(x)).sum())
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").predict(x) == pytest.approx(fit.predict(x))
    if model == "piecewise":
        terms = np.column_stack([x, np.maximum(x - fit.params["break1"], 0)])
        assert fit.predict(x) == pytest.approx(glm(link, terms, y, 50).fittedvalues, rel=1e-5)
    if model != "linear_tree":
        low, high = fit.band(x)
        assert np.mean((low < truth) & (truth < high)) > 0.7 and len(fit.invert(0.3)) == 2


def test_a_leaf_is_the_regression_and_is_told_if_separated(link):
    fit = fitkit.fit("linear_tree", X, Y, trials=TRIALS, link=link, max_depth=0)
    assert fit.predict(X) == pytest.approx(glm(link, X, Y, TRIALS).fittedvalues, rel=1e-4)
    with pytest.warns(FitWarning, match="Separation in leaf 1"):
        fit = fitkit.fit("linear_tree", X, X > 4, link=link)
    assert np.mean((fit.predict(X) > 0.5) == (X > 4)) > 0.9
