"""Limits where counts leave the best fit at infinity, against R, closed forms and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitkit

INF, RISE = np.inf, stats.chi2.ppf(0.95, 1)
GROUP = np.repeat(list("abcd"), 6)
X = np.tile([-1.0, -0.5, 0, 0.25, 0.5, 1], 4)
COUNTS = np.array([2, 4, 3, 6, 5, 7, 1, 2, 4, 2, 5, 4, 5, 4, 8, 7, 11, 10, 3, 1, 3, 4, 3, 6])
SCATTERED = np.array([0, 9, 1, 14, 2, 7, 1, 0, 8, 2, 12, 3, 5, 1, 18, 3, 25, 9, 3, 0, 1, 9, 2, 14])
DOSES = np.array([1.0, 2, 4, 8, 16])
LOG_LINEAR = {"noise": "poisson", "link": "log"}


def separated(*arguments, **options):
    fit = fitkit.fit(*arguments, **options)
    assert len(fit.warnings) == 1 and "separation" in fit.warnings[0]
    return fit


def emptied(levels, y=COUNTS):
    return np.where(np.isin(GROUP, list(levels)), 0, y)


def binomial_deviance(logits, y, trials):
    misses = y * np.logaddexp(0, -logits) + (trials - y) * np.logaddexp(0, logits)
    return 2 * (misses + special.xlogy(y, y / trials) + special.xlogy(trials - y, 1 - y / trials)).sum()


def least(function, low, high):
    return optimize.minimize_scalar(function, bounds=(low, high), options={"xatol": 1e-9}).fun


@pytest.mark.parametrize(
    ("model", "columns", "options", "names"),
    [
        ("linear", {"g": GROUP}, LOG_LINEAR, ("intercept", "x", "g[c]")),
        (
            "linear",
            {level: 1.0 * np.isin(GROUP, level) for level in "bcd"},
            LOG_LINEAR,
            ("intercept", "x", "c"),
        ),
        ("exp(p[g] + b*x)", {"g": GROUP}, {"noise": "poisson"}, ("p[a]", "b", "p[c]")),
    ],
)
def test_an_empty_group_leaves_the_others_their_limits(model, columns, options, names):
    fit = separated(model, {"x": X, **columns}, emptied("c"), **options)
    intercept, slope, empty = (fit.interval()[name] for name in names)
    # R: confint(glm(y ~ x + g, poisson, subset = g != "c"))
    assert_allclose([intercept, slope], [[1.0033, 1.7885], [0.1555, 0.9513]], atol=1e-3)
    assert empty[0] == -INF and -4 < empty[1] < -1
    assert np.isnan(fit.stderr[names[2]]) and fit.p_values[names[2]] < 1e-3


def test_a_group_of_successes_and_one_of_failures():
    y = np.where(GROUP == "a", 12, emptied("c"))
    limits = separated("linear", {"x": X, "g": GROUP}, y, trials=12).interval()
    # R: confint(glm(cbind(y, 12 - y) ~ x + g, binomial, subset = g %in% c("b", "d")))
    assert_allclose(limits["x"], [0.1544, 1.3928], atol=1e-3)
    assert limits["intercept"][1] == INF and limits["g[c]"][0] == -INF
    assert 0 < limits["intercept"][0] < 10 and -20 < limits["g[c]"][1] < 0


@pytest.mark.parametrize("options", [LOG_LINEAR, {"noise": "negative_binomial"}])
@pytest.mark.parametrize("levels", ["a", "c", "ac"])
def test_empty_groups_say_nothing_of_the_dispersion(levels, options):
    rest = ~np.isin(GROUP, list(levels))
    fit = separated("linear", {"x": X, "g": GROUP}, emptied(levels, SCATTERED), **options)
    alone = fitkit.fit("linear", {"x": X[rest], "g": GROUP[rest]}, SCATTERED[rest], **options)
    assert_allclose(fit.interval()["x"], alone.interval()["x"], atol=5e-3)
    assert fit.stderr["x"] == pytest.approx(alone.stderr["x"], rel=1e-3)
    assert fit.p_values["x"] == pytest.approx(alone.p_values["x"], rel=0.02)
    assert all(abs(end) < 30 or np.isinf(end) for ends in fit.interval().values() for end in ends)


@pytest.mark.parametrize("level", [0.68, 0.95, 0.999])
def test_the_rate_of_an_empty_group_has_its_closed_form(level):
    most = stats.chi2.ppf(level, 1) / 12  # the deviance of 6 zeros is 12 times their mean
    fit = separated(
        "linear", {"g": GROUP}, emptied("c"), derived={"rate": "exp(intercept + g[c])"}, **LOG_LINEAR
    )
    assert_allclose(fit.interval(level)["rate"], [0, most], 2e-3, 1e-9)
    assert_allclose(np.ravel(fit.band({"g": ["c"]}, level)), [0, most], 0.03, 1e-9)
    by_level = separated("exp(p[g])", {"g": GROUP}, emptied("bc"), noise="poisson")
    assert_allclose(
        [by_level.interval(level)[f"p[{g}]"] for g in "bc"], [[-INF, np.log(most)]] * 2, atol=2e-3
    )


def test_an_empty_baseline_leaves_the_other_contrasts():
    derived = {"d_by_b": "g[d] - g[b]"}
    fit = separated("linear", {"x": X, "g": GROUP}, emptied("ac"), derived=derived, **LOG_LINEAR)
    # R: confint(glm(y ~ x + g, poisson, subset = g %in% c("b", "d")))
    assert_allclose(fit.interval()["d_by_b"], [-0.5332, 0.7512], atol=1e-3)
    assert fit.interval()["g[c]"] == (-INF, INF) and fit.p_values["g[c]"] > 0.99
    assert fit.interval()["g[b]"][1] == INF and fit.derived_stderr["d_by_b"] < 1


@pytest.mark.parametrize(
    "x", [[1.0, 2, 3, 4, 5, 6], [1.0, 2, 3, 3, 5, 6], [2001.0, 2002, 2003, 2004, 2005, 2006]]
)
def test_a_separated_slope_has_a_least_value(x):
    centred, y = np.array(x) - np.mean(x), np.array([0, 0, 0, 1, 1, 1])
    fit = separated("linear", x, y, noise="binomial")

    def rise(slope):
        return least(lambda level: binomial_deviance(level + slope * centred, y, 1), -9, 9) - fit.cost

    assert_allclose(fit.interval()["x"], [optimize.brentq(lambda b: rise(b) - RISE, 0, 5), INF], 2e-3)
    assert fit.p_values["x"] == pytest.approx(stats.chi2.sf(rise(0), 1), rel=0.01)


ASSAYS = [
    ("dose_response", {}, "ec50", np.log),
    ("1/(1 + (m/x)^b)", {}, "m", np.log),
    ("logistic", {}, "midpoint", np.array),
    ("1/(1 + exp(-(x - m)/s))", {}, "m", np.array),
    ("1/(1 + exp(-a - b*x))", {"derived": {"ld50": "-a/b"}}, "ld50", np.array),
    ("linear", {"derived": {"ld50": "-intercept/x"}}, "ld50", np.array),
]


@pytest.mark.parametrize(("model", "options", "name", "_"), ASSAYS)
@pytest.mark.parametrize(
    ("doses", "dead", "bracket"),
    [
        (DOSES, [0, 0, 0, 10, 10], (4, 8)),
        (np.repeat([0, 1e-9, 1e-8, 1e-7, 1e-6], 2), np.repeat([0, 0, 10, 10, 10], 2), (1e-9, 1e-8)),
        (DOSES, [10, 10, 0, 0, 0], (2, 4)),
    ],
)
def test_with_no_partial_kill_the_limits_are_the_bracketing_doses(
    model, options, name, _, doses, dead, bracket
):
    assert_allclose(separated(model, doses, dead, trials=10, **options).interval()[name], bracket, 2e-3)


@pytest.mark.parametrize(("model", "options", "name", "scale"), ASSAYS)
@pytest.mark.parametrize("partial", [3, 5])
def test_one_partial_kill(model, options, name, scale, partial):
    dead = np.array([0, 0, partial, 10, 10])

    def excess(dose):
        gaps = scale(DOSES) - scale(dose)
        return least(lambda slope: binomial_deviance(slope * gaps, dead, 10), 0, 1000) - RISE

    expected = optimize.brentq(excess, 2, 4), optimize.brentq(excess, 4.1, 8)
    assert_allclose(separated(model, DOSES, dead, trials=10, **options).interval()[name], expected, 1e-3)


def test_the_band_of_an_assay_reaches_the_profile_limits():
    dead = np.array([0, 0, 0, 10, 10])
    fit = separated("dose_response", DOSES, dead, trials=10)

    def excess(logit):
        return (
            least(lambda slope: binomial_deviance(logit + slope * np.log(DOSES / 2), dead, 10), 0, 99) - RISE
        )

    low, high = fit.band([2, 4, 6, 8])
    assert high[0] == pytest.approx(special.expit(optimize.brentq(excess, -20, 0)), rel=0.1)
    assert [high[1], 1 - low[3]] == pytest.approx([1 - np.exp(-RISE / 20)] * 2, rel=0.05)
    assert low[2] < 0.01 and high[2] > 0.99
    assert_allclose(fit.band([1, 6, 16], kind="prediction"), [[0, 0, 1], [0, 1, 1]], atol=0.11)


@pytest.mark.parametrize("dead", [0, 10])
def test_an_assay_with_one_outcome_has_no_limits(dead):
    limits = separated("dose_response", DOSES, [dead] * 5, trials=10).interval()
    assert limits["ec50"] == (0, INF) and limits["hill"] == (-INF, INF)


@pytest.mark.parametrize("dead", [0, 10])
def test_a_potency_beyond_the_doses_has_one_limit(dead):
    x = {"x": np.tile(DOSES, 2), "g": np.repeat(["u", "v"], 5)}
    low, high = separated("1/(1 + (m[g]/x)^b)", x, [dead] * 5 + [1, 3, 5, 8, 9], trials=10).interval()["m[u]"]
    assert (low == 0 and 0.1 < high < 1) if dead else (16 < low < 160 and high == INF)


def test_a_rate_that_is_zero_at_finite_values_is_no_separation():
    assert not fitkit.fit("p[g]*exp(b*x)", {"x": X, "g": GROUP}, emptied("c"), noise="poisson").warnings


@pytest.mark.parametrize("noise", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("count", [0, 3])
def test_a_huge_mean_is_never_a_good_fit(noise, count):
    objective = fitkit.fit("exp(a*x)", X, SCATTERED, noise=noise).estimate.objective
    data = fitkit.fit("a*x", [1.0], [count]).estimate.data
    costs = [objective.cost(data, np.array([mean])) for mean in np.geomspace(10, 1e200, 200)]
    assert (np.diff(costs) > 0).all()


def test_the_limits_are_printed_and_saved(tmp_path):
    fit = separated("linear", DOSES, [0, 0, 0, 10, 10], trials=10, derived={"ld50": "-intercept/x"})
    assert "above 1.1" in str(fit) and "e+0" not in str(fit)
    fit.save(tmp_path / "fit.json")
    assert_allclose(
        list(fitkit.load(tmp_path / "fit.json").interval().values()), list(fit.interval().values()), 1e-3
    )


def test_an_assay_with_one_outcome_claims_no_certain_band():
    low, high = fitkit.fit("dose_response", [1, 2, 4, 8, 16, 32], [0] * 6, trials=20).band([3.0])
    assert low[0] == 0 and high[0] > 0.02
