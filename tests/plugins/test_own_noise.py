"""A third party's noise gets what the built-in ones do. Least squares on log(y) gives the answers."""

import json

import numpy as np
import pytest
from scipy import stats

import fitkit
from fitkit.plugin import FitError, Noise
from fitkit.testing import check_noise

X = np.linspace(0, 10, 60)
Y = 5 * np.exp(0.3 * X + np.random.default_rng(0).normal(0, 0.1, 60))
LINE = stats.linregress(X, np.log(Y))
GROWTH = {"formula": "a*exp(b*x)", "params": {"a": 4, "b": 0.2}}


class LogScatter(Noise):
    """The curve is the median, and not the mean."""

    name, residual, variance, limits = "log_scatter", "log(f/y)", "f^2", (0, np.inf)

    def log_density(self, y, fitted, dispersion):
        return stats.lognorm.logpdf(y, np.sqrt(dispersion), scale=fitted)

    def sample(self, fitted, dispersion, random):
        return fitted * random.lognormal(0, np.sqrt(dispersion))  # its size is that of the dispersion


@pytest.fixture(autouse=True)
def own_registry(install):
    """It lasts one test."""


def test_it_passes_the_checks():
    check_noise(LogScatter)


@pytest.mark.parametrize(("method", "tolerance"), [("wald", 1e-4), ("profile", 1e-2), ("bootstrap", 0.15)])
def test_it_gets_intervals(method, tolerance):
    low, high = fitkit.fit(GROWTH, X, Y, noise=LogScatter).interval(method=method)["b"]
    margin = stats.t.ppf(0.975, 58) * LINE.stderr
    assert [LINE.slope - low, high - LINE.slope] == pytest.approx([margin, margin], rel=tolerance)


def test_wide_weighted_scatter_gives_the_errors_of_the_logarithms():
    weights = 1 + np.arange(60) % 3
    logs = 0.3 * X + np.random.default_rng(1).normal(0, weights**-0.5)
    fit = fitkit.fit(GROWTH, X, np.exp(logs), weights=weights, noise=LogScatter)
    assert fit.stderr["b"] == pytest.approx(np.polyfit(X, logs, 1, w=weights**0.5, cov=True)[1][0, 0] ** 0.5)


def test_it_is_ranked_by_its_likelihood_and_saved(tmp_path):
    fit = fitkit.fit(GROWTH, X, Y, noise=LogScatter)
    medians = np.exp(LINE.intercept + LINE.slope * X)
    likelihood = stats.lognorm.logpdf(Y, np.log(Y / medians).std(), scale=medians).sum()
    assert fit.aic == pytest.approx(6 - 2 * likelihood)
    assert fit.aic < fitkit.fit(GROWTH, X, Y).aic
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").band(X[:2])[0] == pytest.approx(fit.band(X[:2])[0])


def test_it_is_simulated(tmp_path):
    fitkit.model("linear", noise=LogScatter)  # registers it
    simulate = {"model": "a*exp(b*x)", "params": {"a": 5, "b": 0.3}, "x": {"from": 0, "to": 10}, "n": 400}
    simulate |= {"noise": 0.1, "noise_model": "log_scatter"}
    models = [GROWTH | {"label": "plain"}, GROWTH | {"label": "own", "noise": "log_scatter"}]
    (tmp_path / "run.yaml").write_text(json.dumps({"data": {"simulate": simulate}, "models": models}))
    run = fitkit.run(tmp_path / "run.yaml", out=tmp_path / "out")
    best = run.best()
    assert best.model.options.noise == "log_scatter"
    assert np.log(best.data.y / (5 * np.exp(0.3 * best.data.x[0]))).std() == pytest.approx(0.1, 0.1)


@pytest.mark.parametrize("fault", [{"residual": ""}, {"residual": "mu - y"}, {"variance": "y"}])
def test_a_wrong_formula_is_named(fault):
    with pytest.raises(FitError, match=f"Faulty.{next(iter(fault))} must be a formula in"):
        fitkit.fit("linear", X, Y, noise=type("Faulty", (LogScatter,), {"name": "faulty"} | fault))
