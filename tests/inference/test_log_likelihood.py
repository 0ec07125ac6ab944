"""The figures are those of R's logLik, for the calls beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import fitkit
from fitkit.engine import fit_data
from fitkit.registry import registry
from fitkit.runs.reproducing import compare
from fitkit.selection.criteria import counted_parameters
from fitkit.selection.score import search_penalty
from fitkit.testing.specimens import Specimen

SAVED = Path(__file__).parents[1] / "saving"
ROW = np.arange(24)
X, NOISE, W = 1 + ROW / 4, np.sin(7 * ROW + 1), 1.0 + ROW % 3
Y, SIZES = 2 + X / 2 + NOISE, np.exp(0.3 * X + NOISE / 2)
COUNTS = np.round(np.exp(0.3 * X + 1.2 * NOISE) * W)
SUCCESSES = np.round(4 * W / (1 + np.exp(4 - X - NOISE)))
CENSORED = {"y": np.maximum(Y, 3.2), "censored": -1.0 * (Y <= 3.2)}
IN_R = {
    "lm(y ~ x)": (-25.8685892776, {"y": Y}),
    "lm, weights": (-27.183276118, {"y": Y, "weights": W}),
    "nls": (-43.2550969886, {"model": "a*exp(b*x)", "y": SIZES}),
    "nls, weights": (-44.1070018784, {"model": "a*exp(b*x)", "y": SIZES, "weights": W}),
    "glm, gaussian(log)": (-43.2550969887, {"y": SIZES, "link": "log"}),
    "glm, poisson, offset": (-109.815930644, {"y": COUNTS, "exposure": W}),
    "glm, binomial": (-30.522737114, {"y": SUCCESSES, "trials": 4 * W}),
    "glm, 0 and 1": (-8.79470555912, {"y": Y > 4, "noise": "binomial"}),
    "glm.nb, offset": (-74.4937561205, {"y": COUNTS, "exposure": W, "noise": "negative_binomial"}),
    "dgamma at gamma.shape": (-37.3372779086, {"y": SIZES, "noise": "proportional", "link": "log"}),
    "survreg": (-23.8487450734, CENSORED),
    "survreg, scale = 0.7": (-23.850319392, CENSORED | {"sigma": 0.7}),
}


def normal(residuals, sigma=None):
    return stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2)) if sigma is None else sigma).sum()


@pytest.mark.parametrize("call", IN_R)
def test_it_is_rs_and_is_saved(call, tmp_path):
    expected, arguments = IN_R[call]
    fit = fitkit.fit(**{"model": "linear", "x": X} | arguments)
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").log_likelihood == fit.to_dict()["log_likelihood"]


def test_stated_errors_give_the_whole_density():
    fit = fitkit.fit("linear", X, Y, sigma=W / 2)
    assert fit.log_likelihood == pytest.approx(normal(fit.residuals, W / 2))
    covariance = 0.5 ** np.abs(ROW[:, None] - ROW) * np.outer(W, W)
    fit = fitkit.fit("linear", X, Y, covariance=covariance)
    assert fit.log_likelihood == pytest.approx(
        stats.multivariate_normal.logpdf(fit.residuals, cov=covariance)
    )
    both = fitkit.fit_many("linear", X, [Y, Y + 1], covariance=covariance).joint
    assert both.log_likelihood == pytest.approx(2 * fit.log_likelihood)


def test_errors_in_x_give_the_density_of_both():
    fit = fitkit.fit("linear", X, Y, sigma=0.5, sigma_x=0.3)
    slope = fit.params["x"]
    shifts = fit.residuals * slope * 0.3**2 / (0.5**2 + (slope * 0.3) ** 2)
    assert fit.log_likelihood == pytest.approx(
        normal(shifts, 0.3) + normal(fit.residuals - slope * shifts, 0.5)
    )


def test_a_series_has_the_density_at_its_correlation():
    fit = fitkit.fit("linear", X, Y, noise="ar1")
    correlations = fit.details["lag1_correlation"] ** np.abs(ROW[:, None] - ROW)
    variance = fit.residuals @ np.linalg.solve(correlations, fit.residuals) / fit.n
    expected = stats.multivariate_normal.logpdf(fit.residuals, cov=variance * correlations)
    assert fit.log_likelihood == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [None, 0.7])
def test_a_prior_is_no_part_of_it(sigma):
    fit = fitkit.fit("a + b*x", X, Y, sigma=sigma, params={"b": {"prior": {"mean": 0.8, "sd": 0.05}}})
    assert fit.log_likelihood == pytest.approx(normal(fit.residuals, sigma))


def test_every_built_in_model_has_that_of_its_residuals():
    for entry in registry().entries("model"):
        specimen = Specimen(entry.cls, {})
        fit = fit_data(specimen.model(), specimen.noisy)
        assert fit.log_likelihood == pytest.approx(normal(fit.residuals)), entry.cls.name


@pytest.mark.parametrize("loss", ["huber", "cauchy", "absolute", "maximum"])
def test_a_robust_loss_has_none(loss):
    fit = fitkit.fit("linear", X, Y, sigma=0.7, loss=loss)
    assert np.isnan(fit.log_likelihood) and fit.to_dict()["log_likelihood"] is None


@pytest.mark.filterwarnings("ignore::fitkit.FitWarning")
def test_a_curve_that_failed_has_none():
    assert np.isnan(fitkit.fit_many("linear", X, [Y, Y * np.nan])[1].log_likelihood)


@pytest.mark.parametrize("path", sorted(SAVED.glob("format[12]/*.json")), ids=lambda path: path.stem)
def test_fits_that_were_saved_without_it_give_it(path):
    fit = fitkit.load(path)
    if path.stem == "function" or fit.estimate.objective.loss.is_robust:
        assert np.isnan(fit.log_likelihood)
        return
    assert fit.to_dict()["log_likelihood"] == fit.log_likelihood < np.inf
    if not (fit.data.has_sigma or fit.estimate.problem.priors):
        penalty = counted_parameters(fit.estimate) * np.log(fit.n)
        penalty += search_penalty(fit.estimate.curve, "bic", fit.n)
        assert penalty - 2 * fit.log_likelihood == pytest.approx(fit.bic)


def test_a_run_that_did_not_record_it_has_not_moved(tmp_path):
    folder = shutil.copytree(SAVED.parent / "runs" / "format2", tmp_path / "run")
    assert all(np.isfinite(fit.log_likelihood) for fit in fitkit.Run.open(folder).fits)
    now = fitkit.run({"data": {"columns": {"x": X.tolist(), "y": Y.tolist()}}, "models": "linear"}).results
    before = json.loads(json.dumps(now))
    assert before["fits"][0].pop("log_likelihood") == pytest.approx(IN_R["lm(y ~ x)"][0])
    assert compare(before, now).verdict == "identical"
