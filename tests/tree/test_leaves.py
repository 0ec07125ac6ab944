import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LinearRegression, Ridge

import fitkit


def standardised(columns, weights):
    centred = columns - np.average(columns, axis=0, weights=weights)
    deviation = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    return centred / deviation, deviation


@given(st.integers(0, 10**6), st.sampled_from(["ols", "ridge", "lasso"]), st.sampled_from([1e-3, 0.05, 0.4]))
def test_each_leaf_agrees_with_scikit_learn(seed, kind, alpha):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(160, 4)) + random.normal(size=(160, 1))) * [1, 100, 0.01, 5] + [0, 7, 1, -30]
    y = np.where(x[:, 0] > 0, 20 + x[:, 1] / 50, -x[:, 3]) + random.normal(size=160)
    weights = random.uniform(0.2, 5, 160)
    options = {} if kind == "ols" else {"alpha": alpha}
    fit = fitkit.fit("linear_tree", x, y, weights=weights, leaf=kind, max_depth=1, **options)
    root = fit.details["nodes"][0]
    left = x[:, fit.data.names.index(root["predictor"])] <= root["threshold"]
    assert fit.status == "converged"
    for side, leaf in zip((left, ~left), fit.details["leaves"], strict=True):
        share = weights[side] / weights[side].sum()
        (z, x_unit), (target, y_unit) = standardised(x[side], share), standardised(y[side], share)
        peers = {
            "ols": LinearRegression(),
            "ridge": Ridge(alpha),
            "lasso": Lasso(alpha, tol=1e-13, max_iter=10**5),
        }
        expected = peers[kind].fit(z, target, sample_weight=share).coef_
        found = np.array(list(leaf["coefficients"].values()))
        assert found * x_unit / y_unit == pytest.approx(expected, abs=1e-8)
        assert list(found == 0) == list(expected == 0)
        assert leaf["intercept"] + x[side] @ found == pytest.approx(fit.predict(x[side]), abs=1e-9)


def test_the_chosen_lasso_penalty_drops_idle_predictors():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 6))
    y = np.where(x[:, 0] > 0, 5 + 2 * x[:, 1], -3 * x[:, 2]) + random.normal(0, 0.2, 1000)
    leaves = fitkit.fit("linear_tree", x, y, leaf="lasso").details["leaves"]
    kept = [{name: value for name, value in leaf["coefficients"].items() if value} for leaf in leaves]
    assert kept == [{"x3": pytest.approx(-3, abs=0.06)}, {"x2": pytest.approx(2, abs=0.06)}]


def test_the_chosen_ridge_penalty_helps_with_correlated_predictors():
    random = np.random.default_rng(0)
    x = random.normal(size=(2040, 1)) + 0.05 * random.normal(size=(2040, 15))
    y = x.mean(axis=1) + random.normal(size=2040)
    ols, ridge = (fitkit.fit("linear_tree", x[:40], y[:40], leaf=leaf) for leaf in ("ols", "ridge"))
    assert np.var(ridge.predict(x[40:]) - y[40:]) < 0.9 * np.var(ols.predict(x[40:]) - y[40:])
    assert ols.dof < ridge.dof < 39


@pytest.mark.parametrize("leaf", ["ridge", "lasso"])
@pytest.mark.parametrize("n", [1, 2, 4, 30])
@pytest.mark.parametrize("noise", [0, 1])
def test_penalised_leaves_take_few_points_and_repeated_columns(leaf, n, noise):
    random = np.random.default_rng(n)
    x = random.normal(size=(n, 5))[:, [0, 1, 2, 3, 4, 0]]
    y = 2 * x[:, 0] + noise * random.normal(size=n)
    fit = fitkit.fit("linear_tree", x, y, leaf=leaf)
    assert fit.status == "converged"
    assert fit.rss <= (n * np.var(y) * 1.000001 if noise or n < 30 else 1e-10)


def test_a_category_that_was_split_on_gets_no_coefficient_and_no_warning():
    random = np.random.default_rng(0)
    x = {"group": random.integers(0, 2, 200) * 0.1 + 0.1, "dose": random.random(200)}
    y = np.where(x["group"] > 0.15, 3, -3) * x["dose"] + random.normal(0, 0.1, 200)
    fit = fitkit.fit("linear_tree", x, y, weights=random.uniform(1, 2, 200))
    assert [leaf["rule"] for leaf in fit.details["leaves"]] == ["group <= 0.15", "group > 0.15"]
    assert [leaf["coefficients"]["group"] for leaf in fit.details["leaves"]] == [0, 0]
    assert not fit.warnings and fit.dof == 200 - 5


def test_predictors_that_move_together_are_named():
    random = np.random.default_rng(0)
    celsius, other = random.normal(20, 5, (2, 300))
    x = {"celsius": celsius, "other": other, "kelvin": celsius + 273.15}
    y = np.abs(other - 20) + celsius + random.normal(0, 0.1, 300)
    fit = fitkit.fit("linear_tree", x, y)
    assert "celsius and kelvin separately in leaves 1 and 2" in fit.warnings[0]
    assert fit.rss == pytest.approx(fitkit.fit("linear_tree", {"c": celsius, "o": other}, y).rss)
