"""What the spline takes for noise, and its fits to counts."""

import json

import numpy as np
import pytest

import fitkit
from tests.benchmarks.study_sizes import NOISES, draw

pytestmark = pytest.mark.filterwarnings("ignore::fitkit.FitWarning")


def assert_reloads(fit, path):
    fit.save(path)
    loaded, x = fitkit.load(path), fit.data.x[0]
    assert fit.status == "converged"
    assert loaded.estimate.verdict.converged
    assert np.array_equal(loaded.band(x), fit.band(x))


@pytest.mark.parametrize("count", [16, 60, 400])
@pytest.mark.parametrize("apart", [0.0, 0.02])
def test_repeated_rows_are_not_passed_through(count, apart, tmp_path):
    random, x = np.random.default_rng(1), np.linspace(0, 10, count)
    y = x + random.standard_normal(count)
    again = y[::2] + apart * random.standard_normal(count // 2)
    fit = fitkit.fit("spline", np.append(x, x[::2]), np.append(y, again))
    assert fit.details["effective_parameters"] < 4
    assert any("error that they share" in warning for warning in fit.warnings)
    assert np.diff(fit.band(5.0)) == pytest.approx(np.diff(fitkit.fit("spline", x, y).band(5.0)), rel=0.1)
    assert_reloads(fit, tmp_path / "fit.json")


def test_the_order_of_replicates_does_not_matter():
    random, x = np.random.default_rng(0), np.repeat(np.linspace(1, 6, 20), 5)
    y = np.exp(x / 2) * random.normal(1, 0.1, 100)
    fit, backwards = fitkit.fit("spline", x, y), fitkit.fit("spline", x[::-1], y[::-1])
    assert "uneven_scatter" in fit.details["intervals_allow_for"]
    assert fit.predict(x) == pytest.approx(backwards.predict(x), rel=1e-8)


def test_true_replicates_count_in_full():
    x = np.repeat(np.arange(7.0), 6)
    fit = fitkit.fit("spline", x, np.random.default_rng(0).normal(4 * np.tanh(2 * (x - 3))))
    assert fit.details["effective_parameters"] > 5
    assert "intervals_allow_for" not in fit.details


def test_spikes_are_named_and_not_followed(tmp_path):
    x = np.linspace(6, 0, 100)
    y = np.random.default_rng(0).normal(np.sin(x), 0.2)
    y[[9, 39, 79]] += [4, -6, 20]
    fit = fitkit.fit("spline", x, y)
    assert fit.details["spikes"] == [10, 40, 80]
    assert any("leaves out the spikes" in warning for warning in fit.warnings)
    assert np.std(fit.predict(x) - np.sin(x)) < 0.1
    assert "spikes" not in fitkit.fit("spline", x, y, noise="normal").details
    assert_reloads(fit, tmp_path / "fit.json")


def test_a_narrow_peak_is_not_weighted_away():
    x = np.linspace(0, 1, 100)
    truth = np.exp(-(((x - 0.5) / 0.02) ** 2))
    fit = fitkit.fit("spline", x, truth + 0.05 * np.random.default_rng(19).standard_normal(100))
    assert fit.predict(0.5) > 0.7


@pytest.mark.parametrize("noise", NOISES)
def test_a_bump_is_followed_and_noise_is_not(noise):
    for seed in range(3):
        x, y, further = draw("peak", noise, 0, 200, seed)
        assert fitkit.fit("spline", x, y, **further).details["effective_parameters"] < 5
        x, raised, further = draw("peak", noise, 5, 200, seed)
        curve = fitkit.fit("spline", x, raised, **further).predict(x)
        assert curve.max() - np.median(curve) > 2.5 * np.std(y)


@pytest.mark.parametrize("seed", range(3))
def test_a_histogram_with_empty_bins_keeps_its_peak(seed):
    x = np.linspace(0, 100, 40)
    counts = np.random.default_rng(seed).poisson(10 * np.exp(-(((x - 50) / 4) ** 2) / 2))
    fit = fitkit.fit("spline", x, counts, noise="poisson")
    assert fit.status == "converged"
    assert fit.predict(50.0) > 6
    assert fit.predict(20.0) < 0.1


@pytest.mark.parametrize("seed", range(6))
def test_outcomes_on_skewed_x_converge(seed):
    random = np.random.default_rng(seed)
    x = random.lognormal(0, 3, 300)
    fit = fitkit.fit("spline", x, random.binomial(1, x / (1 + x)), noise="binomial")
    assert fit.status == "converged"
    assert np.std(fit.predict(x) - x / (1 + x)) < 0.1


def test_counts_saved_under_the_old_default_link_predict_as_they_did(tmp_path):
    x, path = np.linspace(0, 6, 60), tmp_path / "fit.json"
    counts = np.random.default_rng(0).poisson(20 + 10 * np.sin(x))
    fit = fitkit.fit("spline", x, counts, noise="poisson", link="identity")
    fit.save(path)
    saved = json.loads(path.read_text())
    del saved["model"]["link"], saved["state"]["curve"]["shared"], saved["state"]["curve"]["spikes"]
    path.write_text(json.dumps(saved))
    assert np.array_equal(fitkit.load(path).band(x), fit.band(x))
