"""Trees with logistic and Poisson leaves."""

import numpy as np
import pytest
from scipy.special import expit

import fitkit
from fitkit import FitError, FitWarning


def two_planes(seed, n):
    random = np.random.default_rng(seed)
    x = random.uniform(-2, 2, (n, 3))
    return random, x, np.where(x[:, 0] <= 0.5, 1.2 * x[:, 1], 0.5 - x[:, 1] + 0.5 * x[:, 2])


@pytest.mark.parametrize("noise", ["binomial", "poisson"])
def test_two_planes_are_found(noise, tmp_path):
    random, x, heights = two_planes(0, 2000)
    means = expit(heights) if noise == "binomial" else np.exp(heights)
    y = random.random(len(x)) < means if noise == "binomial" else random.poisson(means)
    fit = fitkit.fit("linear_tree", x, y, noise=noise)
    root, leaves = fit.details["nodes"][0], fit.details["leaves"]
    assert fit.status == "converged" and len(leaves) == 2 and root["predictor"] == "x1"
    assert root["threshold"] == pytest.approx(0.5, abs=0.05)
    left = x[:, 0] <= root["threshold"]
    alone = fitkit.fit("linear", x[left], y[left], noise=noise, link="log" if noise == "poisson" else None)
    assert [leaves[0]["intercept"], *leaves[0]["coefficients"].values()] == pytest.approx(
        list(alone.params.values()), abs=1e-7
    )
    assert fit.predict(x[left]) == pytest.approx(alone.predict(x[left]))
    assert leaves[0]["equation"].startswith("log")
    fit.save(tmp_path / "tree.json")
    assert fitkit.load(tmp_path / "tree.json").predict(x) == pytest.approx(fit.predict(x))


@pytest.mark.parametrize("kind", ["outcomes", "overdispersed"])
def test_one_plane_stays_one_leaf(kind):
    leaves = []
    for seed in range(15):
        random, x, _ = two_planes(seed, 300)
        if kind == "outcomes":
            fit = fitkit.fit("linear_tree", x, random.random(300) < expit(x[:, 0]), noise="binomial")
        else:
            y = random.poisson(10 * np.exp(0.3 * x[:, 0]) * random.gamma(4, 0.25, 300))
            fit = fitkit.fit("linear_tree", x, y, exposure=10)
        leaves.append(len(fit.details["leaves"]))
    assert leaves.count(1) >= 14


def test_separated_leaves_are_named_and_stay_finite():
    x = two_planes(1, 400)[1]
    y = (x[:, 0] > 0) == (x[:, 1] > 0.3)
    with pytest.warns(FitWarning, match="Separation in leaves"):
        fit = fitkit.fit("linear_tree", x, y, noise="binomial")
    assert fit.status == "converged" and np.mean((fit.predict(x) > 0.5) == y) > 0.97
    assert len(fit.details["leaves"]) <= 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "binomial", "leaf": "lasso"}, "leaf: lasso cannot go with noise: binomial"),
        ({"noise": "binomial", "link": "log"}, "only link: logit or probit or cloglog"),
        ({"noise": "negative_binomial"}, "cannot honour noise: negative_binomial"),
    ],
)
def test_refusals(options, message):
    x = two_planes(2, 60)[1]
    with pytest.raises(FitError, match=message):
        fitkit.fit("linear_tree", x, x[:, 0] > 0, **options)
