"""Broken lines under the robust losses and the noise models."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import xlogy

import fitkit
from tests.piecewise import brute_force
from tests.piecewise.problems import draw


def costs_and_weights(name, y, scale=1.0):
    """Each point's cost and its reweighting, as functions of the fitted values."""
    huber, cauchy = 1.345 * scale, 2.385 * scale
    return {
        "absolute": (lambda f: 1 / np.maximum(abs(f - y), 1e-7), lambda f: abs(f - y)),
        "huber": (
            lambda f: 1 / np.maximum(abs(f - y) / huber, 1),
            lambda f: np.where(abs(f - y) < huber, (f - y) ** 2, huber * (2 * abs(f - y) - huber)),
        ),
        "cauchy": (
            lambda f: 1 / (1 + ((f - y) / cauchy) ** 2),
            lambda f: cauchy**2 * np.log1p(((f - y) / cauchy) ** 2),
        ),
        "poisson": (
            lambda f: 1 / np.maximum(f, 1e-6),
            lambda f: np.where(f >= 0, 2 * (f - y + xlogy(y, y / f)), np.nan),
        ),
        "proportional": (lambda f: 1 / np.maximum(f, 1e-3) ** 2, lambda f: 2 * (y / f - 1 - np.log(y / f))),
    }[name]


def compare_with_grid(name, seed, n, segments):
    """The fit, and the least cost on a fine grid of breakpoints."""
    rng = np.random.default_rng(seed)
    x, y = draw(rng, n, segments, "outliers" if name in ("absolute", "huber", "cauchy") else "noisy")
    if name == "poisson":
        y = rng.poisson(np.maximum(5 + 6 * y, 0.05)).astype(float)
    elif name == "proportional":
        y = np.exp(y / 2)
    option = "noise" if name in ("poisson", "proportional") else "loss"
    fit = fitkit.fit("piecewise", x, y, segments=segments, min_points=2, **{option: name})
    weight_of, cost_of = costs_and_weights(name, y, fit.details.get("scale", 1.0))
    design = brute_force.designs(x, brute_force.grid_of_breakpoints(x, segments))
    assert fit.cost == pytest.approx(
        cost_of(np.maximum(fit.predict(x), 1e-300 if option == "noise" else -np.inf)).sum(), abs=1e-5
    )
    return fit, brute_force.least_reweighted_cost(design, y, weight_of, cost_of)


@pytest.mark.parametrize("name", ["absolute", "huber", "cauchy", "poisson", "proportional"])
@pytest.mark.parametrize("seed", range(4))
def test_no_placement_on_a_fine_grid_has_a_lower_cost(name, seed):
    fit, least = compare_with_grid(name, seed, 20, 2 + seed % 2)
    assert fit.status == "converged"
    assert fit.cost <= least * (1 + 1e-7)


@pytest.mark.parametrize("loss", ["absolute", "huber", "cauchy"])
def test_outliers_neither_move_the_kink_nor_add_segments(loss):
    rng = np.random.default_rng(2)
    x = np.linspace(0, 10, 80)
    y = np.abs(x - 4) + rng.normal(0, 0.1, 80)
    y[[10, 50, 70]] += 6
    fit = fitkit.fit("piecewise", x, y, loss=loss, max_segments=6)
    assert fit.details["breakpoints"] == pytest.approx([4], abs=0.1)
    assert {11, 51, 71} <= set(fit.details["downweighted"])


@pytest.mark.parametrize(("place", "size"), [(20, 15), (59, 15), (0, -15), (33, 3000)])
@pytest.mark.parametrize("heights", [[0, 4, 8, 5, 2], [0, 8, 2, 9, 3]])
def test_cauchy_spends_no_segments_on_an_outlier(heights, place, size, tmp_path):
    x = np.linspace(0, 10, 60)
    line = np.interp(x, np.linspace(0, 10, 5), heights)
    y = line + np.random.default_rng(place).normal(0, 0.3, 60) + size * (np.arange(60) == place)
    fit = fitkit.fit("piecewise", x, y, segments=4, loss="cauchy")
    assert fit.status == "converged"
    assert fit.predict(x) == pytest.approx(line, abs=1)
    fit.save(tmp_path / "fit.json")
    assert fitkit.load(tmp_path / "fit.json").estimate.verdict.converged


def test_cauchy_keeps_a_short_segment_that_neighbours_agree_on():
    x = np.arange(40.0)
    line = np.interp(x, [0, 36, 39], [0, 3, 33])
    y = line + np.random.default_rng(0).normal(0, 0.2, 40)
    fit = fitkit.fit("piecewise", x, y, segments=2, loss="cauchy")
    assert fit.params["break1"] == pytest.approx(36, abs=0.2)


@pytest.mark.parametrize("seed", [15, 19, 21, 26])
def test_many_zero_counts_do_not_pull_the_rate_below_zero(seed):
    fit, least = compare_with_grid("poisson", seed, 24, 2 + seed % 2)
    assert fit.status == "converged"
    assert fit.cost <= least * (1 + 1e-7)


def test_a_rate_may_rest_at_zero():
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).poisson(5 * np.maximum(x - 4, 0))
    fit = fitkit.fit("piecewise", x, y, segments=2, noise="poisson")
    assert fit.status == "converged"
    assert fit.predict(x[:20]) == pytest.approx(0, abs=1e-6)
    assert fit.params["break1"] == pytest.approx(4, abs=0.4)


def test_a_shape_holds_under_the_absolute_loss():
    for seed in range(4):
        x, y = draw(np.random.default_rng(seed), 40, 4, "clustered")
        fit = fitkit.fit("piecewise", x, y, segments=3, loss="absolute", shape="concave")
        assert fit.status == "converged"
        assert np.diff(fit.details["slopes"]).max() <= 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_correlated_noise_reaches_the_generalised_least_squares_optimum(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.integers(0, 25, 40) if seed % 2 else rng.uniform(0, 25, 40)).astype(float)
    root = rng.uniform(0.7, 1.4, 40)
    y = 0.2 * np.abs(x - 9) + lfilter([0.3], [1, -0.6], rng.normal(size=40)) / root
    fit = fitkit.fit("piecewise", x, y, weights=root**2, segments=3, noise="ar1")
    whiten = fit.estimate.objective.covariance.whiten(fit.estimate.data, np.eye(40)).T * root
    design = whiten @ brute_force.designs(x, brute_force.grid_of_breakpoints(x, 3, parts=2))
    projected = (whiten @ y) @ np.linalg.qr(design)[0]
    least = np.sum((whiten @ y) ** 2) - (projected**2).sum(axis=1).max()
    assert fit.cost == pytest.approx(np.sum((whiten @ fit.residuals) ** 2), rel=1e-9)
    assert least * 0.98 < fit.cost <= least * (1 + 1e-9)
    assert (fit.status, fit.details["optimality"]) == ("converged", "proven")
