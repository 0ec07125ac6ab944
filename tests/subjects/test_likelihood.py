"""The mixed likelihood against dense algebra, quadrature and differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, logsumexp

import fitkit
from tests.benchmarks.study_subjects import DESIGNS, LOGISTIC


def ragged_lines(seed, subjects=9):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(subjects), [1, 6, *random.integers(1, 8, subjects - 2)]))
    x, weights = random.uniform(0, 5, len(labels)), random.uniform(0.5, 2, len(labels))
    y = random.normal(3, 1, subjects)[labels] + random.normal(1, 0.5, subjects)[labels] * x
    return x, random.normal(y, 0.5 / weights**0.5), labels, weights


def dense_log_likelihood(x, y, labels, weights, root, sigma, reml):
    design = np.column_stack([np.ones(len(x)), x])
    covariance = design @ root @ root.T @ design.T * (labels == labels[:, None]) + np.diag(sigma**2 / weights)
    information = design.T @ np.linalg.solve(covariance, design)
    mean = design @ np.linalg.solve(information, design.T @ np.linalg.solve(covariance, y))
    restriction = np.linalg.slogdet(information / (2 * np.pi))[1] / 2
    return stats.multivariate_normal.logpdf(y, mean, covariance) - reml * restriction


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.booleans(), st.booleans())
def test_no_covariance_is_likelier_than_a_linear_fits(seed, reml, correlated):
    x, y, labels, weights = ragged_lines(seed)
    options = {"random": ["intercept", "x"], "reml": reml, "correlated": correlated}
    fit = fitkit.fit("linear", x, y, weights=weights, subject=labels, **options)
    sample = x, y, labels, weights
    own = dense_log_likelihood(*sample, fit.estimate.effect_root, fit.details["sigma"], reml)
    assert fit.log_likelihood == pytest.approx(own, abs=1e-7)

    def cost(values):
        root = np.array([[values[0], 0], [values[1] * correlated, values[2]]])
        return -dense_log_likelihood(*sample, root, np.exp(values[3]), reml)

    assert own > -optimize.minimize(cost, [1, 0, 0.5, -0.5], bounds=[(-9, 9)] * 3 + [(-4, 2)]).fun - 1e-5


def test_units_offsets_and_the_order_of_rows_change_nothing():
    x, y, labels, _ = ragged_lines(3, 20)
    fit = fitkit.fit("linear", x, y, subject=labels, random=["intercept", "x"])
    moved = fitkit.fit(
        "linear", x[::-1] + 2000, 1e-9 * y[::-1], subject=labels[::-1], random=["intercept", "x"]
    )
    assert 1e9 * moved.stderr["x"] == pytest.approx(fit.stderr["x"], rel=1e-5)
    assert 1e9 * moved.details["random_sd"]["x"] == pytest.approx(fit.details["random_sd"]["x"], rel=1e-5)


def decays(noise, random, subjects=12):
    x, labels = np.tile(np.linspace(0, 4, 9), subjects), np.repeat(np.arange(subjects), 9)
    mean = 40 * np.exp(random.normal(0, 0.3, subjects)[labels] - 0.5 * x)
    if noise == "censored":
        y = random.normal(mean, 2)
        return x, np.maximum(y, 8), labels, {"censored": -1 * (y < 8)}
    y = {
        "normal": lambda: random.normal(mean, 2),
        "proportional": lambda: random.gamma(100, mean / 100),
        "poisson": lambda: random.poisson(mean),
        "negative_binomial": lambda: random.poisson(random.gamma(10, mean / 10)),
    }[noise]()
    return x, y, labels, {"noise": noise}


def log_densities(noise, fit, y, mean):
    sigma, size = fit.details["sigma"], 1 / fit.details.get("dispersion", 1)
    return {
        "normal": lambda: stats.norm.logpdf(y, mean, sigma),
        "censored": lambda: np.where(
            y > 8, stats.norm.logpdf(y, mean, sigma), stats.norm.logcdf(y, mean, sigma)
        ),
        "proportional": lambda: stats.gamma.logpdf(y, sigma**-2, scale=mean * sigma**2),
        "poisson": lambda: stats.poisson.logpmf(y, mean),
        "negative_binomial": lambda: stats.nbinom.logpmf(y, size, size / (size + mean)),
    }[noise]()


NOISES = ["normal", "censored", "proportional", "poisson", "negative_binomial"]


@pytest.mark.parametrize("noise", NOISES)
def test_laplaces_approximation_is_near_the_integral(noise):
    x, y, labels, options = decays(noise, np.random.default_rng(1))
    fit = fitkit.fit("a*exp(-k*x)", x, y, subject=labels, random={"a": "lognormal"}, **options)
    assert fit.status == "converged"
    effects = np.linspace(-6, 6, 3001)[:, None]
    mean = fit.predict(x) * np.exp(fit.details["random_sd"]["a"] * effects)
    by_subject = log_densities(noise, fit, y, mean).reshape(len(effects), -1, 9).sum(axis=2)
    integral = logsumexp(by_subject + stats.norm.logpdf(effects) + np.log(12 / 3000), axis=0).sum()
    assert fit.log_likelihood == pytest.approx(integral, abs=0.1)
    assert abs(fit.params["k"] - 0.5) < 3 * fit.stderr["k"]
    low, high = fit.random_interval()["a"]
    assert 0 <= low < fit.details["random_sd"]["a"] < high < 0.4


@pytest.mark.parametrize("noise", NOISES)
def test_the_gradient_is_that_of_the_likelihood(noise):
    x, y, labels, options = decays(noise, np.random.default_rng(2))
    estimate = fitkit.fit(
        "a*exp(-k*x)", x, y, subject=labels, random={"a": "lognormal", "k": "normal"}, **options
    ).estimate
    likelihood, unknowns = estimate.mixed.likelihood(), 1.03 * estimate.state.unknowns + 0.02
    gradient = likelihood.derivatives(likelihood.at(unknowns))[0]
    steps = np.diag(1e-3 * np.maximum(np.abs(unknowns), 0.3))
    slopes = [
        (likelihood.at(unknowns + one).value - likelihood.at(unknowns - one).value) / 2 / one.sum()
        for one in steps
    ]
    assert gradient == pytest.approx(slopes, rel=5e-3, abs=5e-3)


def test_every_way_to_write_a_curve_gives_one_fit():
    x, y, labels = DESIGNS["logistic"].sample(10, 0)

    def traced(x, top, middle, width):
        return top / (1 + np.exp((middle - x) / width))

    def opaque(x, top, middle, width):
        return np.array([top * expit((float(one) - float(middle)) / float(width)) for one in x])

    system = {
        "name": "ode",
        "equations": {"y": "y*(1 - y/top)/width"},
        "initial": {"y": "top/(1 + exp(middle/width))"},
    }
    fit, *others = (
        fitkit.fit(model, x, y, subject=labels, random=["top", "middle"])
        for model in (LOGISTIC, traced, opaque, system)
    )
    for other in others:
        assert other.status == "converged"
        assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)
        assert other.stderr == pytest.approx(fit.stderr, rel=2e-3)


def test_a_line_as_a_formula_a_polynomial_or_terms_gives_one_fit():
    x, y, labels, _ = ragged_lines(5, 15)
    fit, *others = (
        fitkit.fit(model, x, y, subject=labels, random=random)
        for model, random in (
            ("linear", ["intercept", "x"]),
            ("a + b*x", ["a", "b"]),
            ({"name": "polynomial", "degree": 1}, ["c0", "c1"]),
        )
    )
    for other in others:
        assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-7)
        assert [*other.details["random_sd"].values()] == pytest.approx(
            [*fit.details["random_sd"].values()], rel=1e-4
        )


def test_a_lognormal_effect_is_a_normal_one_on_the_logarithm():
    x, y, labels, _ = decays("normal", np.random.default_rng(3))
    fit = fitkit.fit("a*exp(-k*x)", x, y, subject=labels, random={"a": "lognormal"})
    logged = fitkit.fit("exp(b - k*x)", x, y, subject=labels, random=["b"], derived={"a": "exp(b)"})
    assert fit.log_likelihood == pytest.approx(logged.log_likelihood, abs=1e-4)
    assert fit.stderr["a"] == pytest.approx(logged.derived_stderr["a"], rel=1e-3)
    assert fit.subjects["a"] == pytest.approx(np.exp(logged.subjects["b"]), rel=1e-4)


def test_ties_bounds_and_fixed_values_hold():
    x, y, labels = DESIGNS["logistic"].sample(10, 1)

    def fit(model=LOGISTIC, **params):
        return fitkit.fit(model, x, y, subject=labels, random=["top", "middle"], params=params)

    tied, written = fit(width={"equals": "middle/4"}), fit("top/(1 + exp((middle - x)/(middle/4)))")
    assert tied.log_likelihood == pytest.approx(written.log_likelihood, abs=1e-4)
    assert tied.subjects["width"] == pytest.approx(tied.subjects["middle"] / 4)
    with pytest.warns(fitkit.FitWarning, match="upper bound"):
        bounded = fit(top={"max": 90})
    assert bounded.params["top"] == 90
    assert bounded.log_likelihood == pytest.approx(fit(top={"fixed": 90}).log_likelihood, abs=1e-4)


@pytest.mark.parametrize("end", ["low", "high"])
@pytest.mark.parametrize("skew", ["", "^s"])
def test_the_ends_of_a_sigmoid_take_the_labels_that_suit_their_effects(end, skew):
    random, x, labels = (
        np.random.default_rng(1),
        np.tile(np.linspace(0.1, 12, 20), 10),
        np.repeat(range(10), 20),
    )
    y = random.normal(1 + random.normal(9, 1, 10)[labels] / (1 + (x / 3) ** 3), 0.2)
    fit = fitkit.fit(f"low + (high - low)/(1 + (x/c)^n){skew}", x, y, subject=labels, random=[end])
    assert fit.params[end] == pytest.approx(10, abs=1)


def test_groups_whose_peaks_lie_far_apart_are_each_found():
    random, x, labels = np.random.default_rng(0), np.tile(np.arange(40.0), 12), np.repeat(range(12), 40)
    centres = np.array([6, 20, 33])[labels % 3]
    y = random.normal(random.normal(10, 2, 12)[labels] * np.exp(-((x - centres) ** 2) / 4), 0.3)
    fit = fitkit.fit("a*exp(-(x - c[g])^2/w)", {"x": x, "g": labels % 3}, y, subject=labels, random=["a"])
    assert [fit.params[f"c[{level}]"] for level in range(3)] == pytest.approx([6, 20, 33], abs=0.1)


def test_like_terms_take_the_labels_that_suit_their_effects():
    random, x, labels = (
        np.random.default_rng(0),
        np.tile(np.geomspace(0.1, 12, 12), 10),
        np.repeat(range(10), 12),
    )
    y = random.normal(10 * np.exp(-2 * x) + random.normal(3, 1, 10)[labels] * np.exp(-0.2 * x), 0.1)
    for name, rate in (("a", "k"), ("b", "m")):
        fit = fitkit.fit("a*exp(-k*x) + b*exp(-m*x)", x, y, subject=labels, random=[name])
        assert fit.params[rate] == pytest.approx(0.2, rel=0.1)
